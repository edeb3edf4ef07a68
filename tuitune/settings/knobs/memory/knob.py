"""The nodes that a process's memory is on, changed directly or together with libvirt's record of them.

What is wanted is a list of nodes. What is read is {"bytes": {NODE: SIZE}}, and under libvirt also "numatune".
"""

import errno
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from tuitune.discover.memory.mappings import data_by_node, read_resident
from tuitune.discover.memory.placement import read_allowed_nodes, read_numatune
from tuitune.discover.tasks.threads import read_process_stat
from tuitune.model.cpus import format_cpus, parse_cpus
from tuitune.model.memory import LIVE_MODE, Memory, NodeSet, Numatune, describe_nodes, describe_sizes
from tuitune.model.memory_moves import is_negligible
from tuitune.model.text import printable
from tuitune.settings.knobs.base import Knob, Outcome, Value, VanishedError
from tuitune.settings.knobs.memory.mover import Mover
from tuitune.settings.knobs.memory.origins import Origins, note_origins
from tuitune.settings.knobs.memory.walk import Walk
from tuitune.system.base import System

# Automatic NUMA balancing and new pages always leave some memory elsewhere.
_DRIFT_SHARE = 0.1
_REFUSALS = {
    errno.EPERM: "the kernel does not let this user move its pages",
    errno.EACCES: "its cpuset.mems does not have that node, or it belongs to another user",
    errno.ENOSYS: "this kernel cannot move pages",
}


def as_value(memory: Memory) -> Value:
    """As `read` would give it."""
    value = {"bytes": _stored(memory.by_node), "estimate": memory.is_estimate}
    return value | {"numatune": _nodeset(memory.numatune)} if memory.numatune else value


@dataclass(frozen=True)
class ProcessMemory(Knob):
    kind = "memory"
    revert_turn = 1
    drift_cause = "new pages follow its threads, and automatic NUMA balancing moves old ones"
    pid: int
    started: int  # tells it from a later process with the same id
    name: str

    def read(self, system: System) -> Value:
        with self._alive(system):
            return {"bytes": _stored(data_by_node(read_resident(system.files, self.pid)))}

    def write(self, system: System, value: Value) -> None:
        with self._alive(system):
            Mover(system, self.pid, self.name).gather(parse_cpus(value))

    def original(self, system: System) -> Value:
        walk = Walk(system, self.pid, f"noting where the memory of {printable(self.name)} is", can_cancel=True)
        with self._alive(system):
            resident = read_resident(system.files, self.pid)
            return {"value": {"bytes": _stored(data_by_node(resident))}, "origins": note_origins(resident, walk)}

    def value_of(self, original: Value) -> Value:
        return original["value"]

    def restore(self, system: System, original: Value) -> None:
        with self._alive(system):
            allowed = read_allowed_nodes(system.files, self.pid)
            origins = Origins(original["origins"], _sizes(original["value"]), allowed)
            Mover(system, self.pid, self.name).send_back(origins)

    def differs_in_detail(self, system: System, original: Value) -> bool:
        return True

    def judge(self, system: System, wanted: Value, found: Value) -> Outcome:
        is_there = is_negligible(_astray(found, wanted), _sizes(found).total())
        return Outcome.EFFECTIVE if is_there else Outcome.NARROWED

    def is_kernels_version_of(self, system: System, value: Value, found: Value) -> bool:
        """Pages come, go and move without anyone's write. `restore` raises if those that it moves do not arrive."""
        return True

    def has_drifted(self, found: Value, wanted: Value, left: Value) -> bool:
        if not found["bytes"]:
            return left is None
        total, astray = _sizes(found).total(), _astray(found, wanted) - (_astray(left, wanted) if left else 0)
        return astray > total * _DRIFT_SHARE and not is_negligible(astray, total)

    def is_gone(self, system: System) -> bool:
        stat = read_process_stat(system.files.strict, self.pid)
        return stat is None or stat.started != self.started

    def show(self, value: Value) -> str:
        if isinstance(value, str):
            return describe_nodes(parse_cpus(value))
        return f"{'about ' if value.get('estimate') else ''}{describe_sizes(_sizes(value))}" or "?"

    def explain(self, error: OSError) -> str | None:
        return _REFUSALS.get(error.errno or 0)

    @contextmanager
    def _alive(self, system: System) -> Iterator[None]:
        if self.is_gone(system):
            raise VanishedError
        try:
            yield
        except OSError:
            if self.is_gone(system):
                raise VanishedError from None
            raise


@dataclass(frozen=True)
class LibvirtMemory(ProcessMemory):
    """`name` is the domain's. `virsh numatune` would move every page in one call, so it is left nothing to move."""

    kind = "libvirt-memory"

    def read(self, system: System) -> Value:
        return {**super().read(system), "numatune": self._nodeset(system)}

    def write(self, system: System, value: Value) -> None:
        self._also_allow(system, parse_cpus(value))
        super().write(system, value)
        self._numatune(system, value)

    def original(self, system: System) -> Value:
        """libvirt cannot forget a <numatune>. One with all the nodes that the guest had does as much as none."""
        original, nodeset = super().original(system), self._nodeset(system)
        original["value"]["numatune"] = nodeset
        with self._alive(system):
            return {**original, "libvirt": nodeset or format_cpus(read_allowed_nodes(system.files, self.pid))}

    def restore(self, system: System, original: Value) -> None:
        self._also_allow(system, parse_cpus(original["libvirt"]))
        super().restore(system, original)
        if self._nodeset(system) is not None:
            self._numatune(system, original["libvirt"])

    def is_kernels_version_of(self, system: System, value: Value, found: Value) -> bool:
        return not isinstance(value, str) or bool(found["numatune"] == value)

    def is_halfway(self, original: Value, wanted: Value, found: Value) -> bool:
        widened = format_cpus(parse_cpus(original["libvirt"]) | parse_cpus(wanted))
        return found["numatune"] in (None, original["libvirt"], widened)

    def has_drifted(self, found: Value, wanted: Value, left: Value) -> bool:
        return found["numatune"] != wanted or super().has_drifted(found, wanted, left)

    def show(self, value: Value) -> str:
        return f"bound to {super().show(value)}" if isinstance(value, str) else super().show(value)

    def _also_allow(self, system: System, nodes: NodeSet) -> None:
        """Adding nodes to its cpuset moves nothing."""
        if (nodeset := self._nodeset(system)) is not None:
            self._numatune(system, format_cpus(parse_cpus(nodeset) | nodes))

    def _numatune(self, system: System, nodeset: str) -> None:
        if nodeset != self._nodeset(system):
            # Without a mode libvirt would take strict, and then refuse the change that reverts this one.
            arguments = ("--domain", self.name, "--mode", LIVE_MODE, "--nodeset", nodeset, "--live")
            with self._alive(system):
                system.control.run("virsh", "--connect", "qemu:///system", "numatune", *arguments)

    def _nodeset(self, system: System) -> str | None:
        with self._alive(system):
            return _nodeset(read_numatune(system.files.strict, self.name))


def _nodeset(numatune: Numatune) -> str | None:
    return format_cpus(numatune.nodes) if numatune.mode else None


def _stored(by_node: Mapping[int, int]) -> dict[str, int]:
    return {str(node): size for node, size in sorted(by_node.items())}


def _sizes(value: Value) -> Counter[int]:
    return Counter({int(node): size for node, size in value["bytes"].items()})


def _astray(value: Value, wanted: str) -> int:
    return sum(size for node, size in _sizes(value).items() if node not in parse_cpus(wanted))
