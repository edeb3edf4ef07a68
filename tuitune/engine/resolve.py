"""Resolves a layout against an inventory. Nothing here touches a machine."""

from collections.abc import Iterator

from tuitune.discover.scope import Part, Scope, scope_of
from tuitune.discover.sysfs import NODE_DIR
from tuitune.model.assignment import assign
from tuitune.model.cpus import format_cpus
from tuitune.model.devices import Irq
from tuitune.model.errors import InputError
from tuitune.model.inventory import HopKey, Inventory
from tuitune.model.layout import Layout, Placement
from tuitune.model.matching import match_slots, why_absent
from tuitune.model.remote_memory import left_behind, placed_memory
from tuitune.model.selectors import Selector
from tuitune.model.shape import why_different
from tuitune.model.text import printable
from tuitune.settings.change import Phase, Plan
from tuitune.settings.pins import plan_irqbalance, plan_pins
from tuitune.settings.planning import plan_groups, plan_settings, setting_scope
from tuitune.system.files import Files

_NAMED_IN_A_MESSAGE = 3


def scope_for(layout: Layout) -> Scope:
    link_ends = [end for link in layout.links for end in link]
    scope = scope_of([*layout.pins, *link_ends]).union(setting_scope(layout))
    return scope.union(Scope(Part.TOPOLOGY)) if layout.made_for or layout.names_domains else scope


def scope_with_memory(layout: Layout, files: Files) -> Scope:
    """Enough to tell what memory its pins leave behind, on a machine where they can."""
    scope = scope_for(layout)
    if all(selector.moves_irqs for selector in layout.pins) or len(files.cpus(f"{NODE_DIR}/online") or ()) < 2:
        return scope
    return scope.union(Scope(Part.MEMORY))


def make_plan(layout: Layout, inventory: Inventory, *, uid: int = 0) -> Plan:
    plan = Plan(unmatched_links=list(_unmatched_links(layout, inventory)))
    if layout.made_for and (difference := why_different(layout.made_for, inventory.topology)):
        plan.problems.append(printable(difference))
    try:
        plan_settings(layout, inventory, plan)
        pinned = _plan_pins(layout, inventory, plan)
    except InputError as error:
        plan.problems.append(printable(str(error)))
        plan.is_misspelt = True
        return plan
    # Its socket answers only root, and nobody else can pin an IRQ.
    if inventory.host.irqbalance and uid == 0:
        plan_irqbalance(layout, inventory.host.irqbalance, pinned, plan)
    plan.changes.sort(key=lambda change: change.phase)
    if uid and (labels := [change.label for change in plan.changes if change.owner != uid]):
        others = f" and {len(labels) - _NAMED_IN_A_MESSAGE} more" if len(labels) > _NAMED_IN_A_MESSAGE else ""
        plan.needs_root = f"changing {', '.join(labels[:_NAMED_IN_A_MESSAGE])}{others} needs root; use sudo"
        plan.problems.append(plan.needs_root)
    return plan


def _unmatched_links(layout: Layout, inventory: Inventory) -> Iterator[str]:
    for number, link in enumerate(layout.links):
        for end in link:
            try:
                if match_slots(end, inventory):
                    continue
                why = why_absent(end, inventory, guess=number < _NAMED_IN_A_MESSAGE)
            except InputError as error:
                why = str(error)
            yield printable(f"the link from {link.source} to {link.consumer} has no effect: {why}")


def _plan_pins(layout: Layout, inventory: Inventory, plan: Plan) -> set[int]:
    """Returns the numbers of the IRQs that must stay where they are put."""
    rebuilt = {change.interrupts for change in plan.changes if change.renumbers_queues}
    pins = {}
    for selector, placement in layout.pins.items():
        try:
            numbered = _on_online_cpus(selector, placement, inventory, plan)
            if _waits_for_irqs(selector, rebuilt, inventory, plan):
                plan.deferred.append(printable(f"{selector} → {placement}, once its IRQs are rebuilt"))
            elif match_slots(selector, inventory):
                pins[selector] = numbered
            else:
                guess = len(plan.absent) < _NAMED_IN_A_MESSAGE
                plan.absent.append(printable(why_absent(selector, inventory, guess=guess)))
        except InputError as error:
            # Any user can start a second VM of a name, and a watch must go on mending the rest.
            plan.problems.append(printable(str(error)))
            plan.is_misspelt = True
    assignments = assign(pins, inventory)
    # A pin outranks the clearing of a core.
    plan.changes = [change for change in plan.changes if change.hop not in assignments]
    cleared: set[HopKey] = {change.hop for change in plan.changes if change.hop}
    plan_pins(plan_groups(pins, assignments, inventory, plan), inventory, plan)
    plan.notes += [each.advice for each in left_behind(assignments, inventory, placed_memory(layout, inventory))]
    return {number for kind, number in cleared if kind == "irq"} | {
        hop.number
        for hop, _, selector in assignments.values()
        if isinstance(hop, Irq) and hop.movable is not False and pins[selector].cpus
    }


def _waits_for_irqs(selector: Selector, rebuilt: set[str | None], inventory: Inventory, plan: Plan) -> bool:
    if rebuilt and rebuilt.intersection(selector.traits.ports(selector.name, inventory)):
        return True
    may_appear = rebuilt or any(change.reshapes and change.phase < Phase.HOST for change in plan.changes)
    return bool(may_appear) and selector.traits.names_a == "device" and not match_slots(selector, inventory)


def _on_online_cpus(selector: Selector, placement: Placement, inventory: Inventory, plan: Plan) -> Placement:
    topology = inventory.topology
    try:
        placement = placement.on(topology)
    except InputError as error:
        raise InputError(f"{selector}: {error}") from None
    if missing := set(placement.cpus) - topology.online:
        is_offline = missing <= topology.offline
        cause = f"CPU {format_cpus(missing)} is offline" if is_offline else f"there is no CPU {format_cpus(missing)}"
        plan.problems.append(printable(f"{selector}: {cause}; the online CPUs are {format_cpus(topology.online)}"))
        plan.is_misspelt |= not is_offline
    return placement
