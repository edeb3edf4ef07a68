"""What a capture holds, and its form as JSON. Every later release must read what `to_json` once wrote."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from tuitune.model.memory import Memory, Numatune
from tuitune.system.files import FileStat
from tuitune.system.network import Ethtool, Interface, Network, QueueIrq, VfConfig
from tuitune.system.services import Connection, QemuThreads, Services

Value = TypeVar("Value")

# A file's lines, with None for each that is as it was. /proc/interrupts is large and mostly still.
Lines = list[str | None]


class Frame(NamedTuple):
    """The counters that changed since the frame before."""

    seconds: float  # since the start
    changes: dict[str, Lines]


@dataclass
class Contents:
    uid: int = 0
    simulated: bool = False
    files: dict[str, str] = field(default_factory=dict)
    links: dict[str, str] = field(default_factory=dict)
    entries: set[str] = field(default_factory=set)  # known to exist, and never read
    stats: dict[str, FileStat] = field(default_factory=dict)
    network: Network = field(default_factory=Network)
    services: Services = field(default_factory=Services)
    frames: list[Frame] = field(default_factory=list)


def difference(old: str, new: str) -> Lines:
    before = dict(enumerate(old.split("\n")))
    return [None if before.get(index) == line else line for index, line in enumerate(new.split("\n"))]


def patch(old: str, lines: Lines) -> str:
    before = dict(enumerate(old.split("\n")))
    return "\n".join(before.get(index, "") if line is None else line for index, line in enumerate(lines))


def to_json(contents: Contents) -> dict[str, Any]:
    """Each field is named here, so that one added to a record later (a VF's MAC, say) cannot leak by itself."""
    network, services = contents.network, contents.services
    return {
        "uid": contents.uid,
        "simulated": contents.simulated,
        "files": contents.files,
        "links": contents.links,
        "entries": sorted(contents.entries),
        "stats": {path: [stat.mode, stat.uid] for path, stat in contents.stats.items()},
        "interfaces": {
            name: [
                each.kind,
                each.parent,
                each.vlan,
                each.min_mtu,
                each.max_mtu,
                [[vf.number, vf.vlan] for vf in each.vfs],
            ]
            for name, each in network.known_interfaces.items()
        },
        "ethtool": {nic: [dict(each.values), dict(each.limits)] for nic, each in network.known_ethtool.items()},
        "queue_irqs": [[each.nic, each.queue, each.direction, each.irq] for each in network.known_queue_irqs],
        "eswitch_modes": network.known_eswitch_modes,
        "routes": network.known_routes,
        "qemu_threads": {
            pid: [dict(each.vcpus), dict(each.iothreads)] for pid, each in services.known_qemu_threads.items()
        },
        "connections": [[each.pid, each.local_port, each.remote_address] for each in services.known_connections],
        "irqbalance_bans": {pid: sorted(irqs) for pid, irqs in services.known_irqbalance_bans.items()},
        "memory": {pid: _memory_to_json(memory) for pid, memory in services.known_memory.items()},
        "frames": [[frame.seconds, frame.changes] for frame in contents.frames],
    }


def from_json(stored: Mapping[str, Any]) -> Contents:
    """Raises LookupError, TypeError, ValueError or AttributeError where the form is wrong."""
    return Contents(
        uid=_number(stored["uid"]),
        simulated=bool(stored["simulated"]),
        files=_table(stored["files"], _text),
        links=_table(stored["links"], _text),
        entries=set(map(_text, stored["entries"])),
        stats=_table(stored["stats"], lambda stat: FileStat(*map(_number, stat))),
        network=_network(stored),
        services=_services(stored),
        frames=[
            Frame(float(seconds), _table(changes, lambda lines: [_optional(line, _text) for line in lines]))
            for seconds, changes in stored["frames"]
        ],
    )


def _network(stored: Mapping[str, Any]) -> Network:
    network = Network()
    for name, (kind, parent, vlan, min_mtu, max_mtu, vfs) in stored["interfaces"].items():
        network.known_interfaces[name] = Interface(
            name,
            kind=_optional(kind, _text),
            parent=_optional(parent, _text),
            vlan=_optional(vlan, _number),
            min_mtu=_optional(min_mtu, _number),
            max_mtu=_optional(max_mtu, _number),
            vfs=tuple(VfConfig(_number(number), _number(tag)) for number, tag in vfs),
        )
    for nic, (values, limits) in stored["ethtool"].items():
        network.known_ethtool[nic] = Ethtool(_table(values, _number), _table(limits, _number))
    for nic, queue, direction, irq in stored["queue_irqs"]:
        network.known_queue_irqs.append(QueueIrq(_text(nic), _number(queue), _text(direction), _number(irq)))
    network.known_eswitch_modes = _table(stored["eswitch_modes"], _text)
    network.known_routes = _table(stored["routes"], _text)
    return network


def _services(stored: Mapping[str, Any]) -> Services:
    services = Services()
    for pid, (vcpus, iothreads) in stored["qemu_threads"].items():
        by_index = {int(index): _number(tid) for index, tid in vcpus.items()}
        services.known_qemu_threads[int(pid)] = QemuThreads(by_index, _table(iothreads, _number))
    for pid, port, peer in stored["connections"]:
        services.known_connections.append(Connection(_number(pid), _number(port), _text(peer), _number(port)))
    for pid, irqs in stored["irqbalance_bans"].items():
        services.known_irqbalance_bans[int(pid)] = frozenset(map(_number, irqs))
    services.known_memory = {int(pid): _memory(each) for pid, each in stored.get("memory", {}).items()}
    return services


def _memory_to_json(memory: Memory) -> dict[str, Any]:
    numatune = memory.numatune
    return {
        "sizes": [memory.total, memory.shared, memory.hugetlb, memory.pinned],
        "by_node": dict(memory.by_node),
        "estimate": memory.is_estimate,
        "vfio": memory.has_vfio,
        "allowed": None if memory.allowed is None else sorted(memory.allowed),
        "numatune": numatune and [numatune.mode, sorted(numatune.nodes), numatune.guest_size],
    }


def _memory(stored: Mapping[str, Any]) -> Memory:
    def numatune(fields: Any) -> Numatune:
        mode, nodes, guest_size = fields
        return Numatune(_optional(mode, _text), frozenset(map(_number, nodes)), _size(guest_size))

    total, shared, hugetlb, pinned = map(_size, stored["sizes"])
    return Memory(
        total,
        {_number(int(node)): _size(size) for node, size in stored["by_node"].items()},
        bool(stored["estimate"]),
        shared,
        hugetlb,
        pinned,
        has_vfio=bool(stored["vfio"]),
        allowed=_optional(stored["allowed"], lambda nodes: frozenset(map(_number, nodes))),
        numatune=_optional(stored["numatune"], numatune),
    )


def _table(stored: Mapping[str, Any], convert: Callable[[Any], Value]) -> dict[str, Value]:
    return {key: convert(value) for key, value in stored.items()}


def _optional(value: object, convert: Callable[[Any], Value]) -> Value | None:
    return None if value is None else convert(value)


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError("not text")
    return value


def _number(value: object, bits: int = 32) -> int:
    if not isinstance(value, int) or not 0 <= value < 1 << bits:
        raise TypeError(f"not a number of {bits} bits")
    return int(value)


def _size(value: object) -> int:
    return _number(value, 64)
