"""The knobs of CPUs and of the host as a whole."""

import errno
import re
from dataclasses import dataclass
from posixpath import dirname

from tuitune.discover.memory.nodes import spare_bytes
from tuitune.discover.sysfs import CPU_DIR, NODE_DIR
from tuitune.model.text import binary_size
from tuitune.settings.knobs.base import Knob, Value, VanishedError
from tuitune.settings.knobs.file_table import TableKnob, files_in, read_settable, write_differing
from tuitune.system.base import System

HALTPOLL = "haltpoll"

_HALTPOLL_MODULE = "cpuidle-haltpoll"
_SHARE_OF_MEMORY = 0.95


def _text(system: System, path: str) -> str:
    text = system.files.strict.text(path)
    if text is None:
        raise _absence(system, path)
    return text


def _absence(system: System, path: str) -> Exception:
    """An offline CPU hides its files, and the kernel remembers their values."""
    cpu = re.match(rf"{CPU_DIR}/cpu([0-9]+)/", path)
    if cpu and system.files.strict.text(f"{cpu[0]}online") == "0":
        return OSError(errno.EBUSY, f"CPU {cpu[1]} is offline; revert again once it is online")
    return VanishedError(path)


@dataclass(frozen=True)
class TextFile(Knob):
    kind = "file"
    path: str

    def read(self, system: System) -> Value:
        return _text(system, self.path)

    def write(self, system: System, value: Value) -> None:
        self.read(system)
        system.control.write(self.path, value)

    def show(self, value: Value) -> str:
        return {"Y": "on", "N": "off"}.get(value, str(value))


@dataclass(frozen=True)
class IdleStates(Knob):
    """The names of one CPU's disabled states."""

    kind = "idle-states"
    cpu: int

    def read(self, system: System) -> Value:
        return [name for name, path in self._switches(system) if _text(system, path) != "0"]

    def write(self, system: System, value: Value) -> None:
        for name, path in self._switches(system):
            if (_text(system, path) != "0") != (name in value):
                system.control.write(path, str(int(name in value)))

    def is_halfway(self, original: Value, wanted: Value, found: Value) -> bool:
        return set(original) & set(wanted) <= set(found) <= {*original, *wanted}

    def show(self, value: Value) -> str:
        return f"{', '.join(value)} off" if value else "all on"

    def _switches(self, system: System) -> list[tuple[str, str]]:
        folder = f"{CPU_DIR}/cpu{self.cpu}/cpuidle"
        names = system.files.strict.names(folder)
        numbers = sorted(int(name[5:]) for name in names if name.startswith("state"))
        if not numbers:
            raise _absence(system, folder)
        return [(_text(system, f"{folder}/state{n}/name"), f"{folder}/state{n}/disable") for n in numbers]


@dataclass(frozen=True)
class GovernorTunables(TableKnob):
    """A governor forgets these when its last CPU leaves it."""

    kind = "governor-tunables"
    cpu: int
    governor: str

    def read(self, system: System) -> Value:
        return read_settable(system, self._paths(system))

    def write(self, system: System, value: Value) -> None:
        write_differing(system, self._paths(system), value)

    def _paths(self, system: System) -> dict[str, str]:
        policy = f"{CPU_DIR}/cpu{self.cpu}/cpufreq"
        if _text(system, f"{policy}/scaling_governor") != self.governor:
            return {}
        if self.governor == "userspace":
            return {"scaling_setspeed": f"{policy}/scaling_setspeed"}
        # The driver decides whether each policy has its own.
        return files_in(system, f"{policy}/{self.governor}") or files_in(system, f"{CPU_DIR}/cpufreq/{self.governor}")


@dataclass(frozen=True)
class HaltpollDriver(Knob):
    kind = "haltpoll-driver"

    def read(self, system: System) -> Value:
        return system.files.strict.text(f"{CPU_DIR}/cpuidle/current_driver") == HALTPOLL

    def write(self, system: System, value: Value) -> None:
        system.control.run("modprobe", *((_HALTPOLL_MODULE, "force=1") if value else ("-r", _HALTPOLL_MODULE)))
        # modprobe is content with a driver that is built in, though that declined to start at boot.
        if value and not self.read(system):
            raise OSError(errno.ENODEV, "it is built into this kernel; boot with cpuidle_haltpoll.force=1")


@dataclass(frozen=True)
class HugepagePool(Knob):
    kind = "hugepages"
    revert_turn = 2  # once the memory that was moved into the pool has left it
    node: int
    size_kib: int

    @property
    def path(self) -> str:
        return f"{NODE_DIR}/node{self.node}/hugepages/hugepages-{self.size_kib}kB/nr_hugepages"

    def read(self, system: System) -> Value:
        # Pages that are still in use after a shrink count as surplus, and go when they are freed.
        surplus = int(system.files.strict.text(f"{dirname(self.path)}/surplus_hugepages") or 0)
        return int(_text(system, self.path)) - surplus

    def write(self, system: System, value: Value) -> None:
        # The kernel would take every last page, and leave the rest to the OOM killer.
        needed, spare = (value - self.read(system)) * self.size_kib * 1024, spare_bytes(system.files, self.node)
        if spare is not None and needed > spare * _SHARE_OF_MEMORY:
            more, free = binary_size(needed), binary_size(spare)
            raise OSError(errno.ENOMEM, f"that takes {more} more, and node {self.node} can spare only {free}")
        system.control.write(self.path, str(value))

    def restore(self, system: System, original: Value) -> None:
        system.control.write(self.path, str(original))
        if self.read(system) < original:
            system.control.write(f"{NODE_DIR}/node{self.node}/compact", "1")
            system.control.write(self.path, str(original))

    def is_halfway(self, original: Value, wanted: Value, found: Value) -> bool:
        # A signal stops the kernel's allocation loop where it is.
        return bool(min(original, wanted) <= found <= max(original, wanted))
