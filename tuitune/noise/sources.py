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
    """Those that someone has confined to these CPUs. The kernel's own do not count, unless they work for a VM."""
    if inventory.topology.is_unpinned(cpus):
        return [thread for thread in _own_threads(inventory) if thread.allowed and len(thread.allowed) == 1]
    return [thread for thread in _own_threads(inventory) if thread.allowed and thread.allowed <= cpus]


def _own_threads(inventory: Inventory) -> Iterable[Thread]:
    for process in inventory.processes:
        yield from (each for each in process.threads if not process.kernel or each.tid in inventory.vm_of_thread)


def name_sources(tallies: dict[int, Tallies], seconds: float, inventory: Inventory) -> list[CpuNoise]:
    cores = frozenset(sibling for cpu in tallies for sibling in inventory.topology.core_of[cpu])
    pinned = {thread.tid: thread for thread in pinned_threads(cores, inventory)}
    used = dict.fromkeys(pinned, 0.0)
    for cause, tally in (item for each in tallies.values() for item in each.items()):
        if cause.kind == "thread" and cause.id in used:
            used[cause.id] += tally.seconds or 0.0
    workload = {
        tid: thread
        for tid, thread in pinned.items()
        if thread.role in ("vcpu", "iothread") or thread.is_pmd or used[tid] >= BUSY_LOAD * seconds
    }
    remedies = Remedies(inventory, cores, list(workload.values()), set(pinned))

    def on_cpu(cpu: int) -> CpuNoise:
        own = {cause for cause in tallies[cpu] if cause.kind == "thread" and cause.id in workload}
        others = (cause for cause in tallies[cpu] if cause not in own and cause.name != PROBE_NAME)
        sources = (_source(cause, tallies[cpu], inventory, remedies) for cause in others)
        return CpuNoise(cpu, _ranked(sources), _ranked(_source(cause, tallies[cpu], inventory) for cause in own))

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
