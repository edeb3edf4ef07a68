"""From the kernel's ids to what the operator knows: names, owners, and which thread a CPU is there for."""

from collections.abc import Iterable

from tuitune.model.cpus import CpuSet
from tuitune.model.devices import Irq
from tuitune.model.inventory import Hop, Inventory
from tuitune.model.naming import group_of, label_for, label_for_group
from tuitune.model.rates import BUSY_LOAD
from tuitune.model.tasks import Thread
from tuitune.model.text import printable
from tuitune.noise.remedies import Remedies
from tuitune.noise.result import Cause, CpuNoise, Source, Tallies

PROBE_NAME = "tuitune-probe"


def pinned_threads(cpus: CpuSet, inventory: Inventory) -> list[Thread]:
    """Those that someone has confined to these CPUs, or else the vCPUs that are confined to a few with these."""
    topology, threads = inventory.topology, [each for each in _own_threads(inventory) if each.allowed]
    most = 1 if topology.is_unpinned(cpus) else len(cpus)
    inside = [each for each in threads if each.allowed and each.allowed <= cpus and len(each.allowed) <= most]
    vcpus = (each for each in threads if each.role == "vcpu" and not cpus.isdisjoint(each.allowed or ()))
    return inside or [each for each in vcpus if len(each.allowed or ()) <= len(topology.online) // 2]


def _own_threads(inventory: Inventory) -> Iterable[Thread]:
    """The kernel's do not count, unless they work for a VM."""
    for process in inventory.processes:
        yield from (each for each in process.threads if not process.kernel or each.tid in inventory.vm_of_thread)


def cores_of(cpus: Iterable[int], inventory: Inventory) -> CpuSet:
    return frozenset(sibling for cpu in cpus for sibling in inventory.topology.core_of[cpu])


def name_sources(
    tallies: dict[int, Tallies], counted: dict[int, Tallies], seconds: float, inventory: Inventory
) -> list[CpuNoise]:
    """`counted` has the pinned threads' own clocks. One that is never interrupted leaves no events to go by."""
    cores = cores_of(tallies, inventory)
    pinned = {thread.tid: thread for thread in pinned_threads(cores, inventory)}
    used = {cause.id: tally.seconds or 0.0 for each in counted.values() for cause, tally in each.items()}
    workload = {
        tid: thread
        for tid, thread in pinned.items()
        if thread.role in ("vcpu", "iothread") or thread.is_pmd or used.get(tid, 0.0) >= BUSY_LOAD * seconds
    }
    remedies = Remedies(inventory, cores, list(workload.values()), set(pinned))

    def on_cpu(cpu: int) -> CpuNoise:
        others = (each for each in tallies[cpu] if not (each.kind == "thread" and each.id in workload))
        sources = (_source(each, tallies[cpu], inventory, remedies) for each in others if each.name != PROBE_NAME)
        own = (_source(each, counted[cpu], inventory) for each in counted[cpu] if each.id in workload)
        return CpuNoise(cpu, _ranked(sources), _ranked(own))

    return [on_cpu(cpu) for cpu in tallies]


def _source(cause: Cause, tallies: Tallies, inventory: Inventory, remedies: Remedies | None = None) -> Source:
    hop = None if cause.id is None else inventory.hops.get((cause.kind, cause.id))
    if cause.name.startswith("kworker/"):
        name = printable(cause.name.partition("-")[0])  # the rest is its latest job
    elif hop and cause.name in ("", hop.name):
        name = label_for(hop, inventory)
    else:  # a thread that has started since, or one handler of a shared IRQ
        name = printable(cause.name) or f"{cause.kind} {cause.id}"
    remedy = remedies.against(cause, hop) if remedies else None
    return Source(cause.kind, name, tallies[cause], _owner(hop, inventory), remedy)


def _owner(hop: Hop | None, inventory: Inventory) -> str | None:
    if hop is None:
        return None
    if isinstance(hop, Irq):
        return printable(hop.nic or hop.pci or "") or None
    if vm := inventory.vm_of_thread.get(hop.tid):
        return printable(f"VM {vm.name}")
    process = inventory.process_by_pid[hop.pid]
    group = group_of(process)
    return "kernel" if process.kernel else label_for_group(group) if group else None


def _ranked(sources: Iterable[Source]) -> tuple[Source, ...]:
    """Namesakes with one owner and one remedy, such as the compilers of a build, count as one."""
    merged: dict[tuple[object, ...], Source] = {}
    for source in sources:
        key = source.kind, source.name, source.owner, source.remedy and source.remedy.text
        merged[key] = source._replace(tally=merged[key].tally.plus(source.tally)) if key in merged else source
    return tuple(sorted(merged.values(), key=lambda each: (-each.tally.weight, each.name)))
