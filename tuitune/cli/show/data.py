"""`show --json`. Scripts rely on these names: add to them, and rename none."""

from collections.abc import Mapping
from functools import lru_cache

from tuitune.model.cpus import CpuSet
from tuitune.model.devices import Irq, Nic
from tuitune.model.groups import Group
from tuitune.model.host import CpuPower, Host
from tuitune.model.inventory import Inventory
from tuitune.model.memory import Memory, Node
from tuitune.model.notable import containers_of, notable_processes
from tuitune.model.rates import Rates
from tuitune.model.tasks import Process, Thread, Vm
from tuitune.model.topology import Cpu, Topology

Data = dict[str, object]


def as_data(provenance: str, inventory: Inventory, rates: Rates) -> Data:
    return {
        "source": provenance,
        "host": _host(inventory.host),
        "topology": _topology(inventory.topology),
        "nodes": [_node(node, inventory.host) for node in inventory.nodes],
        "cpus": [_cpu(cpu, inventory.power.get(cpu.id, CpuPower()), rates) for cpu in inventory.topology.cpus],
        "irqs": [_irq(irq, rates) for irq in inventory.irqs],
        "nics": [_nic(nic, inventory, rates) for nic in inventory.nics],
        "vms": [_vm(vm, rates) for vm in inventory.vms],
        "processes": [_process(process, rates) for process in notable_processes(inventory, rates)],
        "throttled": [_rounded(each._asdict()) for each in rates.throttled] if rates.seconds else None,
        "containers": [_container(group, members) for group, members in containers_of(inventory)],
        "paths": [{"nic": path.nic, "consumer": path.consumer, "via": path.via} for path in inventory.paths],
    }


@lru_cache(maxsize=1024)
def _listed(cpus: CpuSet | None) -> list[int] | None:
    return None if cpus is None else sorted(cpus)


def _rounded(values: Mapping[str, object]) -> Data:
    return {key: round(value, 3) if isinstance(value, float) else value for key, value in values.items()}


def _host(host: Host) -> Data:
    daemon = host.irqbalance
    return {
        **{name: value for name, value in host._asdict().items() if name not in ("cmdline", "haltpoll", "mitigations")},
        "default_irq_cpus": _listed(host.default_irq_cpus),
        "irqbalance": daemon and {"pid": daemon.pid, "banned": _listed(daemon.banned)},
        "hugepages": [pool._asdict() for pool in host.hugepages],
    }


def _topology(topology: Topology) -> Data:
    return {
        "model": topology.model,
        "domains": [
            {"label": each.label, "l3": each.l3, "l3_bytes": each.l3_bytes, "cpus": _listed(each.cpus)}
            for each in topology.domains
        ],
        "offline": _listed(topology.offline),
        "isolated": _listed(topology.isolated),
        "nohz_full": _listed(topology.nohz_full),
        "outside_cpuset": _listed(topology.outside_cpuset),
    }


def _node(node: Node, host: Host) -> Data:
    return {
        "node": node.id,
        "cpus": _listed(node.cpus),
        "bytes": node.total,
        "free_bytes": node.free,
        "hugepages": [pool._asdict() for pool in host.hugepages if pool.node == node.id],
    }


def _memory(memory: Memory | None) -> Data:
    sizes = memory.by_node.items() if memory else ()
    return {
        "memory": [{"node": node, "bytes": size} for node, size in sizes] or None,
        "memory_is_estimate": memory.is_estimate if memory and sizes else None,
        "memory_pinned_bytes": memory and memory.pinned,
    }


def _cpu(cpu: Cpu, power: CpuPower, rates: Rates) -> Data:
    own = rates.cpus.get(cpu.id)
    return {
        **cpu._asdict(),
        "governor": power.governor,
        "energy_preference": power.energy_preference,
        "idle_states": [state._asdict() for state in power.idle_states],
        "rates": own and _rounded({**own._asdict(), "idle_residency": _rounded(own.idle_residency)}),
    }


def _irq(irq: Irq, rates: Rates) -> Data:
    counts = rates.irq_counts.get(irq.number)
    return {
        "irq": irq.number,
        "name": irq.name,
        "nic": irq.nic,
        "queue": irq.queue,
        "direction": irq.direction,
        "allowed": _listed(irq.allowed),
        "effective": _listed(irq.effective),
        "movable": irq.movable,
        "total": None if counts is None else sum(counts.values()),
        "per_cpu": None if counts is None else [{"cpu": cpu, "total": total} for cpu, total in counts.items()],
        "rate": round(rates.irqs.get(irq.number, 0.0), 3) if rates.seconds else None,
        "polled": irq.number in rates.polled if rates.seconds else None,
        "device": irq.device,
        "pci": irq.pci,
        "vector": irq.vector,
        "node": irq.node,
    }


def _nic(nic: Nic, inventory: Inventory, rates: Rates) -> Data:
    own, sriov = rates.nics.get(nic.name), nic.sriov
    return {
        **{name: value for name, value in nic._asdict().items() if name != "identity"},
        "ports": inventory.ports_of(nic.name),
        "ethtool": dict(nic.ethtool),
        "limits": dict(nic.limits),
        "rps": {queue: _listed(cpus) for queue, cpus in nic.rps.items()},
        "xps": {queue: _listed(cpus) for queue, cpus in nic.xps.items()},
        "links": [link._asdict() for link in nic.links],
        "sriov": sriov and {**sriov._asdict(), "functions": [vf._asdict() for vf in sriov.functions]},
        "rates": own and _rounded(own._asdict()),
    }


def _vm(vm: Vm, rates: Rates) -> Data:
    iothreads = [thread.tid for thread in vm.threads if thread.role == "iothread"]
    return {
        "name": vm.name,
        "pid": vm.pid,
        "manager": vm.manager,
        "vmid": vm.vmid,
        "threads_per_core": vm.threads_per_core,
        "threads": [_thread(thread, iothreads, rates) for thread in vm.threads],
        "disks": [disk._asdict() for disk in vm.disks],
        "taps": vm.taps,
        "vfio": vm.vfio,
        **_memory(vm.memory),
        "rates": _rounded(rates.vms[vm.pid]._asdict()) if vm.pid in rates.vms else None,
    }


def _container(container: Group, processes: list[Process]) -> Data:
    return {
        "name": container.name,
        "id": container.id,
        "manager": container.manager,
        "cgroup": container.cgroup,
        "pids": [process.pid for process in processes],
    }


def _process(process: Process, rates: Rates) -> Data:
    return {
        "name": process.name,
        "pid": process.pid,
        "unit": process.unit,
        "container": process.container,
        **_memory(process.memory),
        "threads": [_thread(thread, [], rates) for thread in process.threads],
    }


def _thread(thread: Thread, iothreads: list[int], rates: Rates) -> Data:
    own = rates.threads.get(thread.tid)
    return {
        "tid": thread.tid,
        "name": thread.name,
        "role": thread.role,
        "index": iothreads.index(thread.tid) if thread.role == "iothread" else thread.vcpu,
        "iothread": thread.iothread,
        "allowed": _listed(thread.allowed),
        "policy": thread.policy,
        "priority": thread.priority if thread.policy else None,
        "nice": thread.nice if thread.policy else None,
        "rates": own and _rounded(own._asdict()),
    }
