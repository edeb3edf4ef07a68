"""The [memory] entries that go with pins: an owner's memory follows its threads to another node."""

from dataclasses import replace
from typing import NamedTuple

from tuitune.model.assignment import assign, overlay
from tuitune.model.cpus import format_cpus, parse_cpus
from tuitune.model.inventory import Inventory
from tuitune.model.layout import Layout, SettingKey
from tuitune.model.remote_memory import left_behind, placed_memory, working_nodes
from tuitune.model.subjects import selector_key, targets_of
from tuitune.model.tasks import Thread


class Following(NamedTuple):
    layout: Layout  # all that is then staged
    added: tuple[SettingKey, ...]  # its new [memory] entries
    remarks: tuple[str, ...]  # what becomes remote and does not follow, and why; safe to print
    strands_memory: bool = False  # some of that cannot move


def with_memory_following(staged: Layout, drop: Layout, inventory: Inventory) -> Following:
    """`drop` on top of `staged`. A staged move that the drop makes wrong is taken out. Raises InputError."""
    layout = overlay(staged, drop, inventory)
    if len(inventory.nodes) < 2:
        return Following(layout, (), ())
    dropped = {hop.pid for hop, _, _ in assign(drop.pins, inventory).values() if isinstance(hop, Thread)}
    assignments, earlier = assign(layout.pins, inventory), assign(staged.pins, inventory)

    def is_outdated(key: SettingKey) -> bool:
        """Whether it followed threads that this drop takes elsewhere."""
        targets = targets_of(key, inventory) if key.section == "memory" and key not in drop.settings else ()
        processes = [
            inventory.process_by_pid[int(each)] for each in targets if each.isdecimal() and int(each) in dropped
        ]
        return 0 < len(processes) == len(targets) and all(
            working_nodes(each, earlier, inventory)
            == parse_cpus(str(layout.settings[key]))
            != working_nodes(each, assignments, inventory)
            for each in processes
        )

    layout = replace(layout, settings={key: value for key, value in layout.settings.items() if not is_outdated(key)})
    others = {process.pid for process in inventory.processes} - dropped
    found = left_behind(assignments, inventory, others | placed_memory(layout, inventory))
    moves = {selector_key("memory", each.selector): each for each in found if not each.obstacle}
    return Following(
        replace(
            layout,
            settings={**layout.settings, **{key: format_cpus(each.nodes) for key, each in moves.items()}},
            reasons={**layout.reasons, **dict.fromkeys(moves, "follows its threads")},
        ),
        tuple(moves),
        tuple(each.advice for each in found if each.obstacle),
        any(each.is_held for each in found),
    )
