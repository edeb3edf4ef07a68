"""The settings that go with a suggestion's pins."""

from dataclasses import replace

from tuitune.advice.finding import joined
from tuitune.advice.rules import interrupts
from tuitune.advice.situation import Situation
from tuitune.advice.suggest.ledger import Ledger
from tuitune.advice.suggest.subjects import Subjects
from tuitune.model.assignment import assign
from tuitune.model.cpus import CpuSet, format_cpus
from tuitune.model.layout import Layout, SettingKey
from tuitune.settings.knobs.irqbalance import STOP_IRQBALANCE, fits_one_command

_WHY = {
    "adaptive-rx": "Adaptive coalescing holds interrupts back just when traffic rises",
    "rx-usecs": "Interrupt as soon as a frame is in",
}
# What a clearing leaves to everything else must be no fuller than this.
_REST_LOAD = 0.6


def explained(layout: Layout, reason: str) -> Layout:
    return Layout(layout.pins, layout.settings, reasons=dict.fromkeys(layout.settings, reason))


def channel_settings(situation: Situation, ports: frozenset[str]) -> Layout:
    more = joined(interrupts.more_channels(situation, nic) for nic in situation.inventory.nics if nic.name in ports)
    return explained(more, "With one channel, one core takes every packet")


def coalescing_settings(situation: Situation, ports: frozenset[str]) -> Layout:
    if situation.goal == "latency":
        nics = (nic for nic in situation.inventory.nics if nic.name in ports)
        prompt = joined(interrupts.prompt_interrupts(situation, nic) for nic in nics)
        return replace(prompt, reasons={key: _WHY[key.name] for key in prompt.settings})
    found = (*interrupts.irq_per_frame(situation), *interrupts.irq_rate_capped(situation))
    fixes = (each.fix for each in found if isinstance(each.fix, Layout) and each.severity != "info")
    longer = joined(fix for fix in fixes if any(key.subject in ports for key in fix.settings))
    return explained(longer, "Covers two full frames, and ends before the ring can run out")


def cores_to_clear(ledger: Ledger) -> CpuSet:
    """For latency: the cores that threads were given, if other VMs or busy threads may run there and can do without."""
    situation, load = ledger.situation, ledger.situation.predicted
    moved = [each for each in ledger.allocations.values() if each.dedicated]
    cores = situation.cores_in(cpu for each in moved for group in each.dedicated for cpu in each.masks[group])
    cleared = frozenset(cpu for core in cores for cpu in core)
    threads = ledger.threads()
    pinned = {thread.tid for each in moved for group in each.dedicated for thread in group.threads}
    pids = {group.owner.pid for each in moved for group in each.dedicated}
    rest = [each for each in threads if each.tid not in pinned]
    pids |= {process.pid for process in situation.inventory.processes if process.kernel}
    rivals = [
        thread
        for thread in rest
        if thread.pid not in pids and (thread.vcpu is not None or situation.is_busy(thread))
        if not load.shared_over(thread).isdisjoint(cleared)
    ]
    # A cpuset or a narrow mask can leave a thread nowhere to go, and then the promise could not be kept.
    is_stuck = any(not each.movable or load.shared_over(each) <= cleared for each in rivals)
    if situation.goal != "latency" or not rivals or is_stuck:
        return frozenset()
    with_a_job = {irq for feed in ledger.queue_cores.values() for irq in feed.irqs}
    for cpus in situation.nodes.values():
        left = ledger.unpinned(cpus & situation.topology.open_cpus).difference(*ledger.queue_cores)
        here = [each for each in rest if load.shared_over(each) & left and situation.cpus_of(each) & cpus]
        irqs = [irq for irq in situation.busy_irqs if situation.cpus_of(irq) & cpus and irq not in with_a_job]
        demand = sum(map(load.demand, here)) + situation.softirq_load(irqs) + sum(load.workload.background.values())
        sizes = [situation.owner_of(each).vcpus for each in rivals if situation.cpus_of(each) & cpus]
        count = len(situation.cores_in(left))
        if cpus & cleared and (demand > _REST_LOAD * count or max([0, *sizes]) >= count):
            return frozenset()
    return cleared


def clearing(cpus: CpuSet) -> Layout:
    layout = Layout(settings={SettingKey("cpu", format_cpus(cpus), "clear"): True} if cpus else {})
    return explained(layout, "Other VMs and processes leave these cores, which makes them the pinned threads' own")


def idle_settings(after: Situation, subjects: Subjects, layout: Layout) -> Layout:
    if after.goal != "latency":
        return Layout()
    # The pins name the CPUs of queues that do not exist yet.
    cpus = {cpu for selector, placement in layout.pins.items() if selector.kind == "nic" for cpu in placement.cpus}
    queues = (irq for feed in subjects.feeds(after) for irq in feed.irqs if irq.movable is not False)
    cpus.update(*(irq.allowed for irq in queues if irq.allowed and len(irq.allowed) == 1))
    for thread in (thread for owner in subjects.owners for thread in owner.threads if thread.role == "iothread"):
        cpus.update(*after.claims.get(thread.tid, ()))
    awake = interrupts.stay_awake(after, cpus)
    return explained(awake, "The IRQ and IOThread cores stay out of idle states that are slow to leave")


def irqbalance_settings(before: Situation, after: Situation, layout: Layout, uid: int) -> Layout:
    """An apply bans the IRQs that it moves, where it can. Only root can learn whether it can."""
    if not (daemon := before.inventory.host.irqbalance):
        return Layout()
    pinned = {number for kind, number in assign(layout.pins, before.inventory) if kind == "irq"}
    pinned |= {irq.number for irq in after.inventory.irqs if irq.allowed != before.inventory.hops[irq.key].allowed}
    if pinned and not fits_one_command(pinned | (daemon.banned or set())):
        return explained(STOP_IRQBALANCE, "irqbalance would undo the pins, and they are too many to ban in it")
    if pinned and daemon.banned is None and uid == 0:
        return explained(STOP_IRQBALANCE, "irqbalance would undo the pins, and its socket does not answer")
    return Layout()
