"""What netlink says, as small records. This base class answers from memory."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

IEEE_802_1Q, IEEE_802_1AD = 0x8100, 0x88A8

# Under the names of netlink's attributes: ifname, address, gso_max_size...
LinkOptions = Mapping[str, str | int]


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
    protocol: int | None = None  # of its VLAN
    rss_query_en: bool | None = None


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
    """Only what the driver supports, under the names of `model.ethtool.FIELDS`."""

    values: Mapping[str, int] = MappingProxyType({})
    limits: Mapping[str, int] = MappingProxyType({})
    failure: int | None = None  # an errno, where some values are missing because they could not be read


class Attachment(NamedTuple):
    """Something that has been configured on an interface, and would end with it."""

    description: str  # "the address 10.0.0.1/24"
    is_ipv6: bool = False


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
        self.known_rss_tables: dict[str, list[int]] = {}
        self.known_queue_coalescing: dict[tuple[str, int], dict[str, int]] = {}
        self.known_attachments: dict[str, list[Attachment]] = {}

    def interfaces(self) -> Mapping[str, Interface]:
        return self.known_interfaces

    def ethtool(self, nic: str) -> Ethtool:
        return self.known_ethtool.get(nic, Ethtool())

    def queue_irqs(self) -> list[QueueIrq]:
        """For the drivers that tell."""
        return self.known_queue_irqs

    def napi_threads(self, nic: str) -> list[int]:
        """In the order of their NAPI ids. Linux tells from 6.8, and only of a port that is up."""
        return []

    def eswitch_mode(self, pci: str) -> str | None:
        return self.known_eswitch_modes.get(pci)

    def route(self, address: str) -> str | None:
        """The interface through which an IP address is reached."""
        return self.known_routes.get(address)

    # The rest is for saving what a change may reset. Each raises OSError, and is empty where there is no such thing.

    def rss_table(self, nic: str) -> list[int]:
        """The queue for each hash value."""
        return self.known_rss_tables.get(nic, [])

    def queue_coalescing(self, nic: str, queue: int) -> Mapping[str, int]:
        return self.known_queue_coalescing.get((nic, queue), {})

    def driver_options(self, nic: str) -> Mapping[str, str]:
        """Offloads, private flags and the RSS key, in a form that is only good for writing back."""
        return {}

    def link_options(self, nic: str) -> LinkOptions:
        """Those that sysfs cannot set."""
        return {}

    def attachments(self, nic: str) -> list[Attachment]:
        return self.known_attachments.get(nic, [])

    def route_mtus(self, nic: str) -> Mapping[str, int]:
        """By destination, of the IPv6 routes through it that have an MTU which is not locked."""
        return {}
