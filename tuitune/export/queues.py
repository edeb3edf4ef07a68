"""How a script finds a port's queues: by their IRQs' names where those agree with discovery, or else one by one."""

import re
from collections.abc import Callable, Iterable, Sequence

from tuitune.discover.irq.queue_names import parse_queue_name
from tuitune.export.lookup import Lookup, listing
from tuitune.export.patterns import exactly
from tuitune.export.quoting import shell_line
from tuitune.export.request import ExportRequest
from tuitune.model.devices import Irq
from tuitune.model.drivers import NAMINGS, Driver, Naming, driver_named
from tuitune.model.errors import InputError
from tuitune.model.inventory import Inventory
from tuitune.model.selectors import Selector
from tuitune.model.text import printable

# From the number in a name to the queue's, in the shell's arithmetic and in Python.
_NUMBERINGS: dict[str, tuple[str, Callable[[int], int]]] = {
    "from zero": ("", lambda number: number),
    "from one": ("queue ? queue - 1 : 0", lambda number: max(number - 1, 0)),
    "in twos": ("queue / 2", lambda number: number // 2),
}
# With few channels, a driver may give each direction an IRQ of its own.
_EITHER_WAY = ("-TxRx-", "-rx-", "-tx-")


def find_queues(selector: Selector, request: ExportRequest) -> Lookup:
    inventory, queue = request.inventory, selector.detail or ""
    ports = inventory.ports_of(selector.name)
    if not ports:
        return Lookup("irq", listing("queues_beneath", selector.name, _prefixes(NAMINGS), queue))
    lookups = [_find_on_port(port, queue, request) for port in ports]
    return Lookup(
        "irq",
        " ".join(lookup.ids for lookup in lookups),
        features=frozenset().union(*(lookup.features for lookup in lookups)),
        notices=tuple(notice for lookup in lookups for notice in lookup.notices),
    )


def _find_on_port(port: str, queue: str, request: ExportRequest) -> Lookup:
    inventory = request.inventory
    nic = inventory.nic_by_name.get(port)
    driver = driver_named(nic.driver if nic else None)
    irqs = [irq for irqs in inventory.queues.get(port, {}).values() for irq in irqs]
    if not irqs:
        return _while_down(port, queue, driver)
    named = (parse_queue_name(irq.name, is_nic=True, ports=[port]) for irq in irqs)
    prefixes = _prefixes(found.naming for found in named if found)
    for arithmetic, to_queue in _NUMBERINGS.values():
        if prefixes and _names_tell(port, prefixes, to_queue, driver, inventory):
            return _by_name(port, prefixes, queue, arithmetic)
    if any(change.renumbers_queues and change.interrupts == port for change in request.plan.changes):
        raise InputError(
            f"the names of {printable(port)}'s IRQs do not tell their queues, and this layout changes its channels; "
            "apply it first, then export it"
        )
    return _one_by_one(port, [irq for irq in irqs if queue in ("", str(irq.queue))], len(irqs))


def _prefixes(namings: Iterable[Naming]) -> str:
    prefixes: list[str] = []
    for naming in dict.fromkeys(namings):
        if not naming.is_vague:
            start = naming.template.partition("{queue}")[0].removeprefix("{nic}").replace(".", "[.]")
            prefixes.append(start.format(nic=".*", any=".*"))
    if any(prefix.lower() in ("-txrx-", "-rx-", "-tx-") for prefix in prefixes):
        prefixes += _EITHER_WAY
    return "|".join(dict.fromkeys(prefixes))


def _names_tell(port: str, prefixes: str, to_queue: Callable[[int], int], driver: Driver, inventory: Inventory) -> bool:
    """Whether the shell's queues_of would give each IRQ of the port's device the queue that discovery has."""
    queues, nic = inventory.queues[port], inventory.nic_by_name.get(port)
    if nic is None or any(irq.vector is None or irq.pci != nic.pci for irqs in queues.values() for irq in irqs):
        return False
    for irq in inventory.irqs_by_pci[nic.pci]:
        found = re.fullmatch(rf"[^:]*({prefixes})([0-9]+)(@.*|-[rt]x)?", irq.name)
        queue = to_queue(int(found[2])) if found else None
        is_spare = driver.keeps_spare_irqs and queue is not None and queue >= len(queues)
        if (None if is_spare else queue) != (irq.queue if irq.nic == port else None):
            return False
    return True


def _by_name(port: str, prefixes: str, queue: str, arithmetic: str) -> Lookup:
    extra = [queue, arithmetic] if arithmetic else [queue] if queue else []
    features = frozenset({"renumbering"} if arithmetic else ())
    return Lookup("irq", listing("queues_of", port, prefixes, *extra), features=features)


def _while_down(port: str, queue: str, driver: Driver) -> Lookup:
    """Its IRQs have no names yet, so the driver's row says what they will be."""
    numbering = "from one" if driver.counts_from_one else next((n.numbering for n in driver.irq_names), "from zero")
    namings = driver.irq_names or [naming for naming in NAMINGS if naming.driver is None]
    lookup = _by_name(port, _prefixes(namings), queue, _NUMBERINGS.get(numbering, _NUMBERINGS["from zero"])[0])
    if queue not in ("", "0"):
        return lookup
    # An interface's only IRQ carries its traffic.
    lone = shell_line(["irqs_named", exactly(port)])
    return lookup._replace(ids=f"{lookup.ids.removesuffix(')')} | grep . || {lone})")


def _one_by_one(port: str, irqs: Sequence[Irq], total: int) -> Lookup:
    if irqs and all(irq.pci and irq.vector is not None for irq in irqs):
        finder, keys = ["vectors_of", irqs[0].pci or ""], [str(irq.vector) for irq in irqs]
    else:
        finder, keys = ["irqs_named"], [exactly(irq.name.replace(", ", ",")) for irq in irqs]
    shares_turn = (turn > 0 and irqs[turn - 1].queue == irq.queue for turn, irq in enumerate(irqs))
    keys = [f"+{key}" if shares else key for key, shares in zip(keys, shares_turn, strict=True)]
    ids = listing(*finder, *keys) if len(keys) == 1 else listing("each", shell_line(finder), *keys)
    notice = f"{port}: its IRQs' names do not tell their queues. Export again if its channels change."
    return Lookup("irq", ids, notices=(notice,) if total > 1 else ())
