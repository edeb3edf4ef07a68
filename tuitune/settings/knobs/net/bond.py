"""An active-backup bond fails over when its active port is reset, and without a primary it never fails back."""

from dataclasses import dataclass

from tuitune.discover.sysfs import NET_DIR
from tuitune.model.port_identity import PortIdentity
from tuitune.settings.knobs.base import Kept, Value
from tuitune.settings.knobs.net.base import PortKnob, at_port, with_port
from tuitune.system.base import System


@dataclass(frozen=True)
class ActiveInBond(PortKnob):
    kind = "active-in-bond"

    @at_port
    def read(self, system: System, nic: str) -> Value:
        return _active_port(system, nic) == nic

    @at_port
    def write(self, system: System, nic: str, value: Value) -> None:
        if value:
            system.control.write(_path(nic), nic)

    def reinstate(self, system: System, original: Value) -> None:
        self.write(system, original)

    def is_kernels_version_of(self, system: System, value: Value, found: Value) -> bool:
        """A backup port becomes one again when the active port is restored."""
        return not value

    def with_later_changes(self, system: System, original: Value, left: Value) -> Value:
        now = self.read(system)
        return original if now == left else now

    def show(self, value: Value) -> str:
        return "active" if value else "backup"


def bond_state(system: System, port: PortIdentity) -> Kept:
    has_roles = with_port(system, port, lambda nic: _active_port(system, nic))
    return [(ActiveInBond(port), f"{port.name} in its bond")] if has_roles else []


def _active_port(system: System, nic: str) -> str | None:
    return system.files.strict.text(_path(nic))


def _path(nic: str) -> str:
    return f"{NET_DIR}/{nic}/master/bonding/active_slave"
