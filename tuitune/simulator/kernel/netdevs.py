"""Network interfaces of any kind, and how they stack."""

import errno
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from tuitune.simulator.kernel.counters import Counter
from tuitune.simulator.kernel.sysfs import Attribute, Entries, Later, Raw, Symlink, Sysfs, stored_number
from tuitune.system.files import os_error
from tuitune.system.network import Interface, Network

_MIN_MTU, _MAX_MTU = 68, 65535
_MASTERS = ("bond", "bridge", "openvswitch")
_DEV_HEADER = (
    "Inter-|   Receive                                                |  Transmit\n"
    " face |bytes    packets errs drop fifo frame compressed multicast|"
    "bytes    packets errs drop fifo colls carrier compressed\n"
)
_DEV_ROW = "{:>6}: {:7} {:7}    0 {:4}    0     0          0         0 {:8} {:7}    0 {:4}    0     0       0    0\n"


class Traffic(NamedTuple):
    """Frames a second on one queue."""

    rx: float = 0.0
    tx: float = 0.0
    frame_bytes: int = 1500
    frames_per_burst: float = 1.0  # those that arrive together share an interrupt even without coalescing
    drops: float = 0.0


@dataclass
class Netdev:
    name: str
    path: str
    kind: str | None
    index: int
    mtu: int
    max_mtu: int
    speed: int | None
    up: bool = True
    lower: list["Netdev"] = field(default_factory=list)
    traffic: dict[int, Traffic] = field(default_factory=dict)  # by queue
    reopen: Callable[[], None] = lambda: None
    counters: dict[str, Counter] = field(
        default_factory=lambda: {
            name: Counter() for name in ("rx_bytes", "rx_packets", "rx_dropped", "tx_bytes", "tx_packets", "tx_dropped")
        }
    )


class Netdevs:
    def __init__(self, files: Sysfs, network: Network, now: Callable[[], float]) -> None:
        self.by_name: dict[str, Netdev] = {}
        self._files = files
        self._network = network
        self._now = now
        self._last_index = 0
        files.mount("/proc/net", {"dev": Raw(self._table)})
        self.add("lo", mtu=65536)
        files.mount("/sys/class/net/lo", {"type": 772, "operstate": "unknown"})

    def add(
        self,
        name: str,
        kind: str | None = None,
        *,
        device: str | None = None,
        mtu: int = 1500,
        max_mtu: int = _MAX_MTU,
        speed: int | None = None,
    ) -> Netdev:
        """`device` is the sysfs directory of the hardware behind it."""
        self._last_index += 1
        path = f"{device or '/sys/devices/virtual'}/net/{name}"
        netdev = self.by_name[name] = Netdev(name, path, kind, self._last_index, mtu, max_mtu, speed)
        devtype = f"DEVTYPE={kind}\n" if kind in ("bond", "bridge", "vlan", "vxlan") else ""
        self._files.mount(
            path,
            {
                "ifindex": netdev.index,
                "iflink": netdev.index,
                "type": 1,
                "uevent": f"{devtype}INTERFACE={name}\nIFINDEX={netdev.index}",
                "flags": "0x1003",
                "operstate": Attribute(lambda: "up" if netdev.up else "down"),
                "carrier": Attribute(lambda: int(netdev.up)),
                "speed": Attribute(lambda: netdev.speed if netdev.up and netdev.speed else -1),
                "mtu": Attribute(lambda: netdev.mtu, lambda text: self.set_mtu(name, stored_number(text))),
                "tun_flags": "0x5002" if kind == "tun" else None,
                "device": Symlink(device) if device else None,
                "statistics": Later(lambda: {name: self._statistic(each) for name, each in netdev.counters.items()}),
            },
        )
        self._files.mount("/sys/class/net", {name: Symlink(path)})
        self._network.known_interfaces[name] = Interface(name, kind, min_mtu=_MIN_MTU, max_mtu=max_mtu)
        return netdev

    def stack(self, name: str, kind: str, *lower: str, mtu: int | None = None, vlan: int | None = None) -> Netdev:
        """Adds a bridge, VLAN, VXLAN or OVS datapath above other interfaces."""
        netdev = self.add(name, kind, mtu=mtu or min((self.by_name[each].mtu for each in lower), default=1500))
        for each in lower:
            self.join(name, each)
        if kind == "bridge":
            self._files.mount(netdev.path, {"bridge": {"vlan_filtering": 0}})
        if kind not in _MASTERS:
            known = self._network.known_interfaces
            known[name] = known[name]._replace(parent=lower[0], vlan=vlan)
        return netdev

    def bond(self, name: str, mode: str, *ports: str) -> Netdev:
        netdev = self.stack(name, "bond", *ports)
        is_failover = mode == "active-backup"
        netdev.speed = sum(port.speed or 0 for port in netdev.lower[: 1 if is_failover else None])
        bonding: Entries = {
            "mode": f"{mode} {1 if is_failover else 4}",
            "slaves": " ".join(ports),
            "active_slave": Attribute(
                lambda: next((port.name for port in netdev.lower if port.up and is_failover), "")
            ),
        }
        self._files.mount(netdev.path, {"bonding": bonding})
        return netdev

    def join(self, upper_name: str, lower_name: str) -> None:
        upper, lower = self.by_name[upper_name], self.by_name[lower_name]
        upper.lower.append(lower)
        self._files.mount(upper.path, {f"lower_{lower.name}": Symlink(lower.path)})
        master = Symlink(upper.path) if upper.kind in _MASTERS else None
        self._files.mount(lower.path, {f"upper_{upper.name}": Symlink(upper.path), "master": master})
        if upper.kind == "bond":
            status = Attribute(lambda: "up" if lower.up else "down")
            self._files.mount(lower.path, {"bonding_slave": {"mii_status": status}})
        if upper.kind == "bridge":
            self._files.mount(f"{upper.path}/brif", {lower.name: Symlink(lower.path)})

    def remove(self, name: str) -> None:
        netdev = self.by_name.pop(name)
        for upper in self.by_name.values():
            if netdev in upper.lower:
                upper.lower.remove(netdev)
                self._files.remove(f"{upper.path}/lower_{name}")
                self._files.remove(f"{upper.path}/brif/{name}")
        del self._network.known_interfaces[name]
        self._files.remove(f"/sys/class/net/{name}")
        self._files.remove(netdev.path)

    def find(self, name: str) -> Netdev:
        if name not in self.by_name:
            raise os_error(errno.ENODEV)
        return self.by_name[name]

    def set_mtu(self, name: str, mtu: int) -> None:
        netdev = self.find(name)
        if mtu == netdev.mtu:
            return
        if not _MIN_MTU <= mtu <= netdev.max_mtu:
            raise os_error(errno.EINVAL)
        if netdev.kind == "vlan" and mtu > netdev.lower[0].mtu:
            raise os_error(errno.ERANGE)
        for port in netdev.lower if netdev.kind == "bond" else ():
            self.set_mtu(port.name, mtu)
        netdev.mtu = mtu
        netdev.reopen()
        for upper in self.by_name.values():
            # A VLAN shrinks with its parent and does not grow back.
            if upper.kind == "vlan" and netdev in upper.lower:
                self.set_mtu(upper.name, min(upper.mtu, mtu))

    def _statistic(self, counter: Counter) -> Attribute:
        return Attribute(lambda: int(counter.at(self._now())))

    def _table(self) -> str:
        now = self._now()
        return _DEV_HEADER + "".join(
            _DEV_ROW.format(netdev.name, *(int(counter.at(now)) for counter in netdev.counters.values()))
            for netdev in self.by_name.values()
        )
