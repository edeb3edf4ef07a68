"""What tells a network interface from every other, whatever its name or namespace."""

from dataclasses import dataclass


@dataclass(frozen=True, eq=False)
class PortIdentity:
    """A port is its hardware, and a virtual interface its index. The fields are part of the journal's format."""

    name: str  # as it was when seen
    namespace: str = ""
    index: int | None = None
    parent: int | None = None  # the index of what a virtual interface rides on, or of its peer
    device: str | None = None  # its directory in sysfs
    slot: str | None = None  # tells the ports of one device apart
    driver: str | None = None  # None where the interface can end while its device keeps the driver

    @property
    def is_only_a_name(self) -> bool:
        return self.device is None and self.index is None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PortIdentity) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def _key(self) -> object:
        if self.device:
            return self.device, self.slot
        return self.name if self.index is None else (self.namespace, self.index)
