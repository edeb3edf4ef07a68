"""Staging that the selected cores be cleared of everything else."""

from tuitune.advice.finding import listed
from tuitune.model.assignment import assign
from tuitune.model.cpus import CpuSet, parse_cpus
from tuitune.model.errors import InputError
from tuitune.model.layout import Layout, Placement, SettingKey
from tuitune.model.matching import match
from tuitune.model.naming import selector_for
from tuitune.model.selectors import Selector
from tuitune.ui.control.context import Context
from tuitune.ui.dialogs.settings.pages import check_edit


def clear_cores(context: Context) -> None:
    cores = context.selection.cores(context.session.inventory.topology)
    edit = {SettingKey("cpu", cores, "clear"): True}
    try:
        check_edit(context.session.staged, edit, context.session.inventory)
    except InputError as error:
        context.complain(error)
    else:
        kept = _pins_to_keep(context, parse_cpus(cores))
        but = f" but {listed(map(str, kept))}" if kept else ""
        context.stage(Layout(kept, edit), f"move every IRQ and user thread{but} off CPU {cores}")


def _pins_to_keep(context: Context, cleared: CpuSet) -> dict[Selector, Placement]:
    """Where the selection is pinned to these cores, they are being cleared for it."""
    inventory, pins = context.session.inventory, {}
    staged = assign(context.session.staged.pins, inventory)
    for selector in context.selection.selectors:
        hops = [hop for hop in match(selector, inventory) if hop.key not in staged]
        if all(hop.allowed and hop.allowed <= cleared for hop in hops):
            is_whole = len({hop.allowed for hop in hops}) == 1 and len(hops) == len(match(selector, inventory))
            for hop in hops:
                placement = Placement(tuple(sorted(hop.allowed or ())))
                pins[selector if is_whole else selector_for(hop, inventory)] = placement
    return pins
