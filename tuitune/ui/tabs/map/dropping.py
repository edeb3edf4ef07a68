"""What a drop means."""

from collections.abc import Sequence
from itertools import cycle, islice

from tuitune.model.inventory import HopKey
from tuitune.model.layout import Placement
from tuitune.model.matching import match_slots
from tuitune.model.selectors import Selector
from tuitune.model.topology import Domain
from tuitune.ui.tabs.map.geometry import Target
from tuitune.ui.tabs.map.scene import Scene


def pins_for_drop(selectors: Sequence[Selector], target: Target, scene: Scene) -> dict[Selector, Placement]:
    """Everything gets the target's CPUs, except that a group on an L3 box is dealt out one to a core."""
    pins = dict.fromkeys(selectors, Placement(tuple(sorted(target.cpus(scene.topology)))))
    if target.reach != "domain":
        return pins
    slots = [slot for selector in filter(_is_dealt, selectors) for slot in match_slots(selector, scene.inventory)]
    if len(slots) < 2:
        return pins
    moving = {hop.key for slot in slots for hop in slot}
    cpus = _freest_cores(scene.topology.domain_of[target.cpu], len(slots), moving, scene)
    return pins | deal(list(filter(_is_dealt, selectors)), cpus, scene)


def deal(selectors: Sequence[Selector], cpus: Sequence[int], scene: Scene) -> dict[Selector, Placement]:
    """One round robin through all of them."""
    turns, pins = cycle(cpus), {}
    for selector in selectors:
        slots = len(match_slots(selector, scene.inventory)) or len(cpus)
        dealt = tuple(islice(turns, slots))[: len(cpus)]
        pins[selector] = Placement(dealt, spread=len(dealt) > 1)
    return pins


def _is_dealt(selector: Selector) -> bool:
    """A whole VM and its emulator have many idle threads, which are better left to share the box."""
    return not (selector.kind == "vm" and selector.part in (None, "emulator")) and (
        selector.kind not in ("process", "pid") or selector.part is not None
    )


def _freest_cores(domain: Domain, wanted: int, moving: set[HopKey], scene: Scene) -> list[int]:
    """The first hardware thread of each, sparing CPU 0 and the cores that something else is held to."""

    def taken(core: tuple[int, ...]) -> tuple[bool, bool]:
        others = (one for one in scene.occupants(core) if not one.floating and moving.isdisjoint(one.keys))
        return any(one.busy or not one.is_irq for one in others), 0 in core

    return sorted(core[0] for core in sorted(domain.cores, key=taken)[:wanted])
