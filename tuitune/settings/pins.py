"""The changes that a layout's pins come to."""

from collections import Counter
from collections.abc import Iterable

from tuitune.model.assignment import Assignment
from tuitune.model.cpus import CpuSet, format_cpus
from tuitune.model.devices import Irq
from tuitune.model.host import Irqbalance
from tuitune.model.inventory import Hop, Inventory
from tuitune.model.layout import Layout, SettingKey
from tuitune.model.naming import label_for
from tuitune.model.selectors import Selector
from tuitune.model.tasks import Thread, Vm
from tuitune.model.text import counted, printable
from tuitune.settings.change import Change, Phase, Plan
from tuitune.settings.knobs.base import Knob
from tuitune.settings.knobs.irq_affinity import IrqAffinity
from tuitune.settings.knobs.irqbalance import STOP_ADVICE, STOP_KEY, IrqbalanceBans, IrqbalanceService, fits_one_command
from tuitune.settings.knobs.thread_affinity import LibvirtPin, ThreadAffinity


def why_unmovable(hop: Hop) -> str | None:
    if hop.movable is not False:
        return None
    if isinstance(hop, Irq):
        return "kernel-managed"
    return "libvirt moves it with the vCPU or IOThread that made it" if hop.role else "bound to its CPUs by the kernel"


def affinity_knob(hop: Hop) -> Knob:
    return IrqAffinity.of(hop) if isinstance(hop, Irq) else ThreadAffinity.of(hop)


def pin_change(hop: Hop, cpus: CpuSet, source: Selector | SettingKey, inventory: Inventory) -> Change:
    return Change(
        knob=affinity_knob(hop),
        label=label_for(hop, inventory),
        before=None if hop.allowed is None else format_cpus(hop.allowed),
        after=format_cpus(cpus),
        source=source,
        hop=hop.key,
        owner=None if isinstance(hop, Irq) else hop.uid,
    )


def plan_pins(assignments: Iterable[Assignment], inventory: Inventory, plan: Plan) -> None:
    guests: dict[int, list[Assignment]] = {}
    for assignment in _movable(list(assignments), inventory, plan):
        plan.movable_members[assignment.selector] += 1
        hop = assignment.hop
        vm = inventory.vm_of_thread.get(hop.tid) if isinstance(hop, Thread) else None
        if vm and vm.manager == "libvirt":
            guests.setdefault(vm.pid, []).append(assignment)
        else:
            _plan_directly(assignment, hop.cpuset if isinstance(hop, Thread) else None, inventory, plan)
    for vm in inventory.vms:
        if vm.pid in guests:
            _plan_through_libvirt(vm, guests[vm.pid], inventory, plan)


def _movable(assignments: list[Assignment], inventory: Inventory, plan: Plan) -> list[Assignment]:
    """A group skips its unmovable members. A selector with no others is an error."""
    sizes = Counter(assignment.selector for assignment in assignments)
    stuck: dict[Selector, list[Hop]] = {}
    for hop, _, selector in assignments:
        if why_unmovable(hop):
            stuck.setdefault(selector, []).append(hop)
    for selector, hops in stuck.items():
        others = f" and {len(hops) - 1} more" if len(hops) > 1 else ""
        what = f"{label_for(hops[0], inventory)}{others}: {why_unmovable(hops[0])}"
        if len(hops) == sizes[selector]:
            plan.problems.append(f"cannot move {what}")
        else:
            plan.notes.append(f"{printable(str(selector))} skips {what}")
    return [assignment for assignment in assignments if not why_unmovable(assignment.hop)]


def _is_in_place(assignment: Assignment, cpuset: CpuSet | None, inventory: Inventory) -> bool:
    allowed = assignment.hop.allowed
    reachable = assignment.cpus & cpuset if cpuset else assignment.cpus
    if assignment.cpus == inventory.topology.unpinned:
        return bool(allowed and reachable and reachable <= allowed)
    return allowed == reachable


def _plan_directly(assignment: Assignment, cpuset: CpuSet | None, inventory: Inventory, plan: Plan) -> None:
    hop, cpus, selector = assignment
    if cpuset and cpus == inventory.topology.unpinned:
        cpus = cpus & cpuset or cpuset
    if cpuset and not cpus <= cpuset:
        who = printable(str(selector)) if selector.is_whole_cgroup else label_for(hop, inventory)
        cgroup = hop.cgroup_against(cpus) if isinstance(hop, Thread) else None
        held = f"{who} is held by its cpuset to {format_cpus(cpuset)}" + (f" ({printable(cgroup)})" if cgroup else "")
        if cpus & cpuset:
            _say_once(plan.notes, f"{held}, so {format_cpus(cpus)} is narrowed to {format_cpus(cpus & cpuset)}")
        elif cpus <= inventory.topology.online:  # or else that is the problem, and has been named
            _say_once(plan.problems, f"{held}, so it cannot go to {format_cpus(cpus)}")
    if not _is_in_place(assignment, cpuset, inventory):
        plan.add(pin_change(hop, cpus, selector, inventory))


def _say_once(remarks: list[str], text: str) -> None:
    """A unit's threads come one after another."""
    if remarks[-1:] != [text]:
        remarks.append(text)


def _plan_through_libvirt(vm: Vm, assignments: list[Assignment], inventory: Inventory, plan: Plan) -> None:
    rest = []
    for assignment in assignments:
        thread, cpus, selector = assignment
        assert isinstance(thread, Thread)
        if thread.role not in ("vcpu", "iothread"):
            rest.append(assignment)
        elif not _is_in_place(assignment, None, inventory):
            number = str(thread.vcpu) if thread.iothread is None else thread.iothread.removeprefix("iothread")
            knob = LibvirtPin(thread.pid, thread.tid, thread.started, vm.name, thread.role, number)
            plan.add(pin_change(thread, cpus, selector, inventory)._replace(knob=knob, owner=None))
    if not all(_is_in_place(assignment, None, inventory) for assignment in rest):
        cpuset = _plan_emulator_cpuset(vm, rest, inventory, plan)
        for assignment in rest:
            _plan_directly(assignment, cpuset, inventory, plan)


def _plan_emulator_cpuset(vm: Vm, assignments: list[Assignment], inventory: Inventory, plan: Plan) -> CpuSet | None:
    """The emulator's cpuset also holds the vhost threads, so it must have room for all that is pinned inside it."""
    inside = [thread for thread in vm.threads if thread.movable and thread.role not in ("vcpu", "iothread")]
    main = next((thread for thread in inside if thread.tid == vm.pid), None)
    if main is None:
        return None
    assigned = {assignment.hop.key for assignment in assignments}
    wanted = frozenset[int]().union(*(assignment.cpus for assignment in assignments))
    if main.key not in assigned:
        if not main.cpuset or wanted <= main.cpuset:
            return main.cpuset
        wanted |= main.cpuset
    if followers := [thread for thread in inside if thread.key not in assigned and thread.allowed != wanted]:
        plan.notes.append(
            f"libvirt confines {counted(len(followers), 'more thread')} of {printable(vm.name)} "
            f"to {format_cpus(wanted)} with its emulator"
        )
    plan.add(
        Change(
            knob=LibvirtPin(main.pid, main.tid, main.started, vm.name, "emulator", None),
            label=f"{printable(vm.name)} emulator cpuset",
            before=format_cpus(main.cpuset or ()),
            after=format_cpus(wanted),
            source=assignments[0].selector,
            phase=Phase.FENCES,
            reshapes=True,
            keeps=tuple((affinity_knob(thread), label_for(thread, inventory)) for thread in inside if thread != main),
        )
    )
    return wanted


def plan_irqbalance(layout: Layout, daemon: Irqbalance, pinned: set[int], plan: Plan) -> None:
    if STOP_KEY in layout.settings:
        plan.add(Change(IrqbalanceService(), "irqbalance", "running", "stopped", STOP_KEY, Phase.FENCES))
    elif pinned <= (daemon.banned or set()):
        return
    elif daemon.banned is not None and fits_one_command(daemon.banned):
        before, after = sorted(daemon.banned), sorted(daemon.banned | pinned)
        plan.add(Change(IrqbalanceBans(daemon.pid), "irqbalance bans", before, after, None, Phase.FENCES))
    else:
        cause = "its socket does not answer" if daemon.banned is None else "its ban list is too long to send back"
        plan.problems.append(f"irqbalance would move the pinned IRQs again, and {cause}; {STOP_ADVICE}")
        plan.needs_irqbalance_stopped = True
