"""Selectors for the shell's Tab key."""

import re

from tuitune.discover.inventory import discover
from tuitune.discover.scope import scope_of
from tuitune.model.inventory import Inventory
from tuitune.model.naming import selector_for
from tuitune.model.selectors import PARTS, Selector
from tuitune.system.base import System

# The shell puts a completion on the command line as it is, so a name that it would expand is not offered.
_PLAIN = re.compile(r"[\w:/.@+,=-]+")


def selectors_starting_with(start: str, system: System) -> list[str]:
    kind, colon, rest = start.partition(":")
    if not colon or kind not in PARTS:
        return [f"{kind}:" for kind in PARTS if kind.startswith(start)]
    name = rest.partition("/")[0]
    inventory = discover(system, scope_of([Selector(kind, "0" if kind == "pid" else name, "vfio")]))
    selectors = {str(selector) for selector in _selectors(inventory) if "/" in rest or not selector.part}
    return sorted(text for text in selectors if text.startswith(start) and _PLAIN.fullmatch(text))


def _selectors(inventory: Inventory) -> set[Selector]:
    narrowest = {selector_for(hop, inventory) for hop in inventory.hops.values()}
    return {
        *narrowest,
        *(selector._replace(detail=None) for selector in narrowest if selector.kind == "vm"),
        *(Selector(selector.kind, selector.name) for selector in narrowest),
        *(Selector("nic", nic.name) for nic in inventory.nics if inventory.ports_of(nic.name)),
        *(Selector("irq", irq.name) for irq in inventory.irqs),
        *(Selector("process", process.name) for process in inventory.processes if not process.kernel),
    }
