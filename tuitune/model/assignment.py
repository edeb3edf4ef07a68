"""Which CPUs a layout gives to each IRQ and thread."""

from collections.abc import Mapping
from typing import NamedTuple

from tuitune.model.cpus import CpuSet
from tuitune.model.errors import InputError
from tuitune.model.inventory import Hop, HopKey, Inventory
from tuitune.model.layout import Layout, Placement
from tuitune.model.matching import match, match_slots
from tuitune.model.naming import label_for
from tuitune.model.selectors import Selector
from tuitune.model.subjects import overlay_settings


class Assignment(NamedTuple):
    hop: Hop
    cpus: CpuSet
    selector: Selector


def assign(pins: Mapping[Selector, Placement], inventory: Inventory) -> dict[HopKey, Assignment]:
    """Where selectors overlap, the one that matches fewer things wins, and a tie is an error.

    What a spread loses to another selector still uses up its turn, so that moving one queue shifts no other.
    """
    matched = {selector: match_slots(selector, inventory) for selector in pins}
    sizes = {selector: sum(map(len, slots)) for selector, slots in matched.items()}
    assigned: dict[HopKey, Assignment] = {}
    for selector in sorted(pins, key=sizes.__getitem__):
        for turn, slot in enumerate(matched[selector]):
            cpus = pins[selector].for_slot(turn, inventory.topology)
            for hop in slot:
                winner = assigned.setdefault(hop.key, Assignment(hop, cpus, selector)).selector
                if winner != selector and sizes[winner] == sizes[selector]:
                    raise InputError(
                        f"{winner} and {selector} both match {label_for(hop, inventory)}, "
                        "and neither is more specific; remove one"
                    )
    return {hop.key: assigned[hop.key] for slots in matched.values() for slot in slots for hop in slot}


def overlay(base: Layout, top: Layout, inventory: Inventory) -> Layout:
    """The layout that has the effect of `base` followed by `top`."""
    covered = {hop.key for selector in top.pins for hop in match(selector, inventory)}

    def survives(selector: Selector) -> bool:
        keys = {hop.key for hop in match(selector, inventory)}
        return selector not in top.pins and not (keys and keys <= covered)

    replaced = {*top.pins, *top.settings}
    return Layout(
        pins={**{selector: place for selector, place in base.pins.items() if survives(selector)}, **top.pins},
        settings=overlay_settings(base.settings, top.settings, inventory),
        links=tuple(dict.fromkeys(base.links + top.links)),
        reasons={**{key: why for key, why in base.reasons.items() if key not in replaced}, **top.reasons},
        made_for=top.made_for or base.made_for,
    )
