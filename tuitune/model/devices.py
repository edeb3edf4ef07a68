"""IRQs, network interfaces and the PCI functions behind them. None is unknown."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Literal, NamedTuple

from tuitune.model.cpus import CpuSet


class Irq(NamedTuple):
    number: int
    name: str  # its handlers, joined by ", "
    allowed: CpuSet | None = None
    effective: CpuSet | None = None
    movable: bool | None = None
    device: str | None = None  # what to group it under: eth0, nvme0, a PCI address
    pci: str | None = None
    vector: int | None = None
    node: int | None = None
    nic: str | None = None
    queue: int | None = None  # None on a control vector
    direction: Literal["rx", "tx"] | None = None  # None where one IRQ serves both

    @property
    def key(self) -> tuple[str, int]:
        return ("irq", self.number)


class PciLink(NamedTuple):
    """One link on the way to the root. Speeds are in GT/s."""

    address: str  # the device at its lower end
    speed: float | None
    width: int | None
    device_speed: float | None
    device_width: int | None
    slot_speed: float | None
    slot_width: int | None


class VirtualFunction(NamedTuple):
    number: int
    pci: str | None = None
    driver: str | None = None
    nic: str | None = None
    representor: str | None = None
    vlan: int | None = None
    vm: str | None = None  # the running VM that holds it


class Sriov(NamedTuple):
    total: int
    functions: tuple[VirtualFunction, ...] = ()
    eswitch: str | None = None  # legacy or switchdev
    lag: str | None = None  # the driver's word for the state of VF LAG


class Nic(NamedTuple):
    name: str
    kind: str = "port"  # port, vf, representor, or the kernel's word: bond, bridge, vlan, vxlan, tun, veth, openvswitch
    pci: str | None = None
    driver: str | None = None
    node: int | None = None
    up: bool | None = None
    speed: int | None = None  # Mb/s
    mtu: int | None = None
    lower: tuple[str, ...] = ()  # the interfaces directly beneath it
    bond_mode: str | None = None
    active_port: str | None = None
    vlan: int | None = None
    # In ethtool's words (rx-usecs, adaptive-rx, combined, rx-ring), and only what the driver supports.
    ethtool: Mapping[str, int] = MappingProxyType({})
    limits: Mapping[str, int] = MappingProxyType({})  # maxima under the same words, with mtu and min-mtu
    rps: Mapping[int, CpuSet] = MappingProxyType({})  # by receive queue
    xps: Mapping[int, CpuSet] = MappingProxyType({})  # by transmit queue
    links: tuple[PciLink, ...] = ()  # from the card to the root
    temperature: float | None = None
    temperature_limit: float | None = None
    sriov: Sriov | None = None
