"""Which CPUs a layout gives to each IRQ and thread."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from tuitune.model.cpus import CpuSet
from tuitune.model.errors import InputError
from tuitune.model.inventory import Hop, HopKey, Inventory
from tuitune.model.layout import Layout, Placement, SettingKey, SettingValue
from tuitune.model.matching import match_slots, matched_keys
from tuitune.model.naming import label_for, selector_for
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
    return combine((base, top), inventory)


def combine(layouts: Sequence[Layout], inventory: Inventory) -> Layout:
    """The layout that has the effect of these, one after another."""
    settings: dict[SettingKey, SettingValue] = {}
    reasons: dict[Selector | SettingKey, str] = {}
    for layout in layouts:
        if layout.settings:
            settings = overlay_settings(settings, layout.settings, inventory)
        replaced: list[Selector | SettingKey] = [*layout.pins, *layout.settings]
        for key in replaced:
            reasons.pop(key, None)
        reasons.update(layout.reasons)
    return Layout(
        pins=_surviving_pins(layouts, inventory),
        settings=settings,
        links=tuple(dict.fromkeys(link for layout in layouts for link in layout.links)),
        reasons=reasons,
        goal=next((layout.goal for layout in reversed(layouts) if layout and layout.goal), None),
        made_for=next((layout.made_for for layout in reversed(layouts) if layout.made_for), {}),
    )


def _surviving_pins(layouts: Sequence[Layout], inventory: Inventory) -> dict[Selector, Placement]:
    """A selector goes once later layouts have taken all that it matches."""
    taken: dict[HopKey, int] = {}  # with the size of the selector that must win it
    newest_first: dict[Selector, Placement] = {}
    for layout in reversed(layouts):
        held = {selector: matched_keys(selector, inventory) for selector in layout.pins if selector not in newest_first}
        for selector, keys in reversed(held.items()):
            lost = [taken[key] for key in keys if key in taken]
            if max(lost, default=-1) < len(keys) and not 0 < len(lost) == len(keys):
                newest_first[selector] = layout.pins[selector]
            elif len(lost) < len(keys):
                # It would outrank a later selector where they overlap, so what it keeps is named one by one.
                for narrow, placement in _one_by_one(layout, selector, keys.difference(taken), inventory):
                    newest_first.setdefault(narrow, placement)
        for keys in sorted(held.values(), key=len):
            taken.update(dict.fromkeys(keys.difference(taken), len(keys)))
    return dict(reversed(newest_first.items()))


def _one_by_one(
    layout: Layout, selector: Selector, keys: set[HopKey], inventory: Inventory
) -> Iterator[tuple[Selector, Placement]]:
    placement = layout.pins[selector]
    with suppress(InputError):
        for hop, cpus, winner in reversed(assign(layout.pins, inventory).values()):
            if winner == selector and hop.key in keys:
                yield selector_for(hop, inventory), Placement(tuple(cpus)) if placement.spread else placement
