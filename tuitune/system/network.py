"""What netlink says, as small records. This base class answers from memory."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple


class VfConfig(NamedTuple):
    """None is unknown in an answer, and left alone in a write."""

    number: int
    vlan: int = 0
    qos: int | None = None
    mac: str | None = None
    spoofchk: bool | None = None
    trust: bool | None = None
    link_state: int | None = None
    min_tx_rate: int | None = None
    max_tx_rate: int | None = None


class Interface(NamedTuple):
    """What sysfs does not tell about an interface."""

    name: str
    kind: str | None = None  # bond, bridge, vlan, vxlan, tun...; None for hardware
    parent: str | None = None  # what a VLAN or VXLAN rides on
    vlan: int | None = None
    min_mtu: int | None = None
    max_mtu: int | None = None
    vfs: tuple[VfConfig, ...] = ()


class Ethtool(NamedTuple):
    """Only what the driver supports, under these names.

    adaptive-rx, adaptive-tx (0 or 1), rx-usecs, tx-usecs, rx-frames, tx-frames, combined, rx-channels, tx-channels,
    rx-ring, tx-ring.
    """

    values: Mapping[str, int] = MappingProxyType({})
    limits: Mapping[str, int] = MappingProxyType({})


class QueueIrq(NamedTuple):
    nic: str
    queue: int
    direction: str  # rx or tx
    irq: int


class Network:
    def __init__(self) -> None:
        self.known_interfaces: dict[str, Interface] = {}
        self.known_ethtool: dict[str, Ethtool] = {}
        self.known_queue_irqs: list[QueueIrq] = []
        self.known_eswitch_modes: dict[str, str] = {}
        self.known_routes: dict[str, str] = {}

    def interfaces(self) -> Mapping[str, Interface]:
        return self.known_interfaces

    def ethtool(self, nic: str) -> Ethtool:
        return self.known_ethtool.get(nic, Ethtool())

    def queue_irqs(self) -> list[QueueIrq]:
        """For the drivers that tell."""
        return self.known_queue_irqs

    def eswitch_mode(self, pci: str) -> str | None:
        return self.known_eswitch_modes.get(pci)

    def route(self, address: str) -> str | None:
        """The interface through which an IP address is reached."""
        return self.known_routes.get(address)
