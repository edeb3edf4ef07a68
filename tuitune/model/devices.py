"""IRQs, network interfaces and the PCI functions behind them. None is unknown."""

import re
from collections.abc import Mapping
from types import MappingProxyType
from typing import Literal, NamedTuple

from tuitune.model.cpus import CpuSet
from tuitune.model.port_identity import PortIdentity

HOT_CELSIUS = 70

Direction = Literal["rx", "tx"]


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
    direction: Direction | None = None  # None where one IRQ serves both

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

    @property
    def best(self) -> tuple[float | None, int | None]:
        """The speed and width that both ends offer. Where either end is unknown, the link's own."""
        speed = min(self.device_speed, self.slot_speed) if self.device_speed and self.slot_speed else self.speed
        width = min(self.device_width, self.slot_width) if self.device_width and self.slot_width else self.width
        return speed, width

    @property
    def is_degraded(self) -> bool:
        pairs = zip((self.speed, self.width), self.best, strict=True)
        return any(now < best for now, best in pairs if now and best)

    @property
    def is_slot_limited(self) -> bool:
        pairs = ((self.slot_speed, self.device_speed), (self.slot_width, self.device_width))
        return any(slot < device for slot, device in pairs if slot and device)

    @property
    def gigabits(self) -> float | None:
        """Each way, after line coding and before packet headers."""
        if not (self.speed and self.width):
            return None
        return self.speed * self.width * (8 / 10 if self.speed <= 5 else 128 / 130)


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
    # Under the names of ethtool.FIELDS, and only what the driver supports.
    ethtool: Mapping[str, int] = MappingProxyType({})
    limits: Mapping[str, int] = MappingProxyType({})  # maxima under the same words, with mtu and min-mtu
    rps: Mapping[int, CpuSet] = MappingProxyType({})  # by receive queue
    xps: Mapping[int, CpuSet] = MappingProxyType({})  # by transmit queue
    links: tuple[PciLink, ...] = ()  # from the card to the root
    temperature: float | None = None
    temperature_limit: float | None = None
    sriov: Sriov | None = None
    identity: PortIdentity | None = None

    @property
    def port(self) -> PortIdentity:
        return self.identity or PortIdentity(self.name)

    @property
    def is_hardware(self) -> bool:
        return self.kind in ("port", "vf")

    @property
    def is_hot(self) -> bool:
        limit = self.temperature_limit
        return self.temperature is not None and self.temperature >= min(
            HOT_CELSIUS, limit - 10 if limit else HOT_CELSIUS
        )


def full_pci_address(text: str) -> str | None:
    """With its domain, which people and QEMU may leave out."""
    address = re.fullmatch(r"([0-9a-f]{4,8}:)?([0-9a-f]{2}:[0-9a-f]{2}\.[0-7])", text.lower())
    return address and (address[1] or "0000:") + address[2]
