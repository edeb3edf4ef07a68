"""A port's files in sysfs and its sysctls, saved around a change that makes the kernel forget them."""

from abc import abstractmethod
from dataclasses import dataclass

from tuitune.discover.sysfs import NET_DIR
from tuitune.settings.knobs.base import Value, VanishedError
from tuitune.settings.knobs.file_table import TableKnob, files_in, read_settable, write_differing
from tuitune.settings.knobs.net.base import PortKnob, at_port
from tuitune.system.base import System

SMALLEST_IPV6_MTU = 1280

_SYSCTLS = "/proc/sys/net"
_SYSCTL_FOLDERS = ("ipv4/conf", "ipv4/neigh", "ipv6/conf", "ipv6/neigh", "mpls/conf")
# `mtu` has a knob of its own. The others repeat a neighbour's value in coarser units.
_NOT_SAVED = ("mtu", "base_reachable_time", "retrans_time", "unres_qlen")
_SECRET, _ADDRESS_MODE, _DISABLE = (f"ipv6/conf/{name}" for name in ("stable_secret", "addr_gen_mode", "disable_ipv6"))
# The last of them brings the interface up.
_ATTRIBUTES = ("ifalias", "netdev_group", "tx_queue_len", "gro_flush_timeout", "napi_defer_hard_irqs", "flags")


@dataclass(frozen=True)
class _PortFiles(PortKnob, TableKnob):
    @at_port
    def read(self, system: System, nic: str) -> Value:
        return read_settable(system, self._paths(system, nic))

    @at_port
    def write(self, system: System, nic: str, value: Value) -> None:
        write_differing(system, self._paths(system, nic), value)

    @abstractmethod
    def _paths(self, system: System, nic: str) -> dict[str, str]:
        """By names that do not depend on the port's."""


@dataclass(frozen=True)
class QueueFiles(_PortFiles):
    """RPS, RFS, XPS, rate limits and byte queue limits."""

    kind = "queue-files"

    def _paths(self, system: System, nic: str) -> dict[str, str]:
        paths: dict[str, str] = {}
        for queue, folder in files_in(system, f"{NET_DIR}/{nic}/queues").items():
            paths |= files_in(system, folder, f"{queue}/", but=["byte_queue_limits"])
            # The kernel adjusts `limit` all the time, and counts in `stall_max`.
            paths |= files_in(system, f"{folder}/byte_queue_limits", f"{queue}/", but=["limit", "stall_max"])
        return paths


@dataclass(frozen=True)
class LinkFiles(_PortFiles):
    kind = "link-files"

    def _paths(self, system: System, nic: str) -> dict[str, str]:
        # Some drivers have nothing to run in threads until they are up.
        return {name: f"{NET_DIR}/{nic}/{name}" for name in (*_ATTRIBUTES, "threaded")}


@dataclass(frozen=True)
class Sysctls(_PortFiles):
    kind = "sysctls"

    @at_port
    def write(self, system: System, nic: str, value: Value) -> None:
        paths, now = self._paths(system, nic), self.read(system)
        if _DISABLE in now and any(
            value.get(name, now.get(name)) != now.get(name) for name in (_SECRET, _ADDRESS_MODE)
        ):
            # Drops the link-local address that the kernel has just made by its default rule.
            system.control.write(paths[_DISABLE], "1")
        write_differing(system, paths, value)

    def _paths(self, system: System, nic: str) -> dict[str, str]:
        paths: dict[str, str] = {}
        for folder in _SYSCTL_FOLDERS:
            paths |= files_in(system, f"{_SYSCTLS}/{folder}/{nic}", f"{folder}/", but=_NOT_SAVED)
        # Writing the secret changes the mode, and IPv6 must start by the right one.
        for name in (_SECRET, _ADDRESS_MODE, _DISABLE):
            if name in paths:
                paths[name] = paths.pop(name)
        return paths


@dataclass(frozen=True)
class Ipv6Mtu(PortKnob):
    """The kernel sets it to the link's at every change of that."""

    kind = "ipv6-mtu"

    @at_port
    def read(self, system: System, nic: str) -> Value:
        text = system.files.strict.text(f"{_SYSCTLS}/ipv6/conf/{nic}/mtu")
        if text is None:
            raise VanishedError(nic)
        return int(text)

    @at_port
    def write(self, system: System, nic: str, value: Value) -> None:
        system.control.write(f"{_SYSCTLS}/ipv6/conf/{nic}/mtu", str(min(value, read_mtu(system, nic))))

    @at_port
    def original(self, system: System, nic: str) -> Value:
        return {"mtu": self.read(system), "link": read_mtu(system, nic)}

    def value_of(self, original: Value) -> Value:
        return original["mtu"]

    def restore(self, system: System, original: Value) -> None:
        self.write(system, original["mtu"])

    def reinstate(self, system: System, original: Value) -> None:
        if original["mtu"] < original["link"]:
            self.restore(system, original)

    @at_port
    def is_kernels_version_of(self, system: System, nic: str, value: Value, found: Value) -> bool:
        return bool(value > found == read_mtu(system, nic))


def read_mtu(system: System, nic: str) -> int:
    return int(system.files.read(f"{NET_DIR}/{nic}/mtu"))
