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
from tuitune.model.wildcards import WILDCARD


class Assignment(NamedTuple):
    hop: Hop
    cpus: CpuSet
    selector: Selector


class Breadth(NamedTuple):
    """Where selectors overlap, the least wins. Each field decides only between those that the earlier leave equal."""

    is_slice: bool
    is_pattern: bool
    vagueness: int  # of a pattern: the more characters it spells out, the less
    matched: int
    kind: tuple[int, ...]


def breadth_of(selector: Selector, matched: int) -> Breadth:
    name = selector.name
    is_slice = selector.is_whole_cgroup and name.endswith(".slice")
    vagueness = -len(name.replace(WILDCARD, "")) if selector.is_pattern else 0
    kind = (*selector.traits.breadth(name), selector.part is None) if selector.traits.is_a_cgroup else ()
    return Breadth(is_slice, selector.is_pattern, vagueness, matched, kind)


def assign(pins: Mapping[Selector, Placement], inventory: Inventory) -> dict[HopKey, Assignment]:
    """Where selectors overlap, the one with the least `Breadth` wins, and a tie is an error.

    What a spread loses to another selector still uses up its turn, so that moving one queue shifts no other.
    """
    matched = {selector: match_slots(selector, inventory) for selector in pins}
    breadths = {selector: breadth_of(selector, sum(map(len, slots))) for selector, slots in matched.items()}
    assigned: dict[HopKey, Assignment] = {}
    for selector in sorted(pins, key=breadths.__getitem__):
        placement = pins[selector].on(inventory.topology)
        for turn, slot in enumerate(matched[selector]):
            cpus = placement.for_slot(turn, inventory.topology)
            for hop in slot:
                winner = assigned.setdefault(hop.key, Assignment(hop, cpus, selector)).selector
                if winner != selector and breadths[winner] == breadths[selector]:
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
    """A selector goes once later layouts have taken all that it matches, unless it is there for what starts later."""
    taken: dict[HopKey, Breadth] = {}  # with that of the selector that must win it
    newest_first: dict[Selector, Placement] = {}
    for layout in reversed(layouts):
        held = {selector: matched_keys(selector, inventory) for selector in layout.pins if selector not in newest_first}
        breadths = {selector: breadth_of(selector, len(keys)) for selector, keys in held.items()}
        for selector, keys in reversed(held.items()):
            lost = [taken[key] for key in keys if key in taken]
            is_spent = 0 < len(lost) == len(keys) and not (selector.is_pattern or selector.is_whole_cgroup)
            if all(winner < breadths[selector] for winner in lost) and not is_spent:
                newest_first[selector] = layout.pins[selector]
            elif len(lost) < len(keys):
                # It would outrank a later selector where they overlap, so what it keeps is named one by one.
                for narrow, placement in _one_by_one(layout, selector, keys.difference(taken), inventory):
                    newest_first.setdefault(narrow, placement)
        for selector in sorted(held, key=breadths.__getitem__):
            taken.update(dict.fromkeys(held[selector].difference(taken), breadths[selector]))
    return dict(reversed(newest_first.items()))


def _one_by_one(
    layout: Layout, selector: Selector, keys: set[HopKey], inventory: Inventory
) -> Iterator[tuple[Selector, Placement]]:
    placement = layout.pins[selector]
    with suppress(InputError):
        for hop, cpus, winner in reversed(assign(layout.pins, inventory).values()):
            if winner == selector and hop.key in keys:
                yield selector_for(hop, inventory), Placement(tuple(cpus)) if placement.spread else placement
