"""The knobs of one VF. The kernel would block them, and ask the guest to let go, while a VM holds the device."""

import errno
from dataclasses import dataclass
from posixpath import basename

from tuitune.discover.net.port_identity import read_driver, read_identities
from tuitune.discover.sysfs import NET_DIR
from tuitune.model.port_identity import PortIdentity
from tuitune.model.text import printable
from tuitune.settings.knobs.base import UNSUPPORTED, Kept, Knob, Outcome, Value, VanishedError
from tuitune.settings.knobs.net.base import PortKnob, at_port
from tuitune.settings.knobs.net.holders import find_holder
from tuitune.settings.knobs.net.vf_interface import interface_state, why_interfaces_must_stay
from tuitune.system.base import System
from tuitune.system.network import IEEE_802_1Q, VfConfig

VFIO = "vfio-pci"
DEFAULT_DRIVER = "default"

_PCI = "/sys/bus/pci"
_UNBOUND = "unbound"
_NET_ADDR_PERM = "0"
# iavf makes its interface a moment after it has taken the device.
_INTERFACE_SECONDS = 5


def driver_word(driver: str | None) -> str:
    return _UNBOUND if driver is None else VFIO if driver == VFIO else DEFAULT_DRIVER


def vf_device(system: System, pf: str, number: int) -> str:
    link = f"{NET_DIR}/{pf}/device/virtfn{number}"
    if system.files.strict.link(link) is None:
        raise VanishedError(f"{pf} VF {number}")
    return system.files.resolve(link)


def vf_configs(system: System, pf: str) -> dict[int, VfConfig]:
    interface = system.network.interfaces().get(pf)
    if interface is None:
        raise OSError(errno.EIO, "netlink did not list its VFs")
    return {config.number: config for config in interface.vfs}


def _config(system: System, pf: str, number: int) -> VfConfig:
    vf_device(system, pf, number)
    config = vf_configs(system, pf).get(number)
    if config is None:
        raise OSError(errno.ENODATA, "the driver does not report it")
    return config


def read_binding(system: System, device: str) -> Value:
    override = system.files.strict.text(f"{device}/driver_override")
    return {"driver": read_driver(system.files, device), "override": "" if override in (None, "(null)") else override}


def interfaces_of(system: System, devices: list[str]) -> list[PortIdentity]:
    return [port for port in read_identities(system) if port.device in devices]


def chose_its_address(system: System, device: str) -> bool:
    """Whether its interface has a MAC address that the port did not give it.

    Such an address must come back through that interface. Set through the port, it could never be changed again there.
    """
    kinds = (f"{NET_DIR}/{port.name}/addr_assign_type" for port in interfaces_of(system, [device]))
    return any(system.files.strict.text(path) not in (None, _NET_ADDR_PERM) for path in kinds)


def wait_for_interfaces(system: System, devices: list[str]) -> None:
    awaited = [device for device in devices if driver_word(read_driver(system.files, device)) == DEFAULT_DRIVER]
    system.wait_until(lambda: all(system.files.exists(f"{device}/net") for device in awaited), _INTERFACE_SECONDS)


def refuse_if_held(system: System, addresses: list[str]) -> None:
    """Asked again at each write, because a VM may have started since the plan, or since the apply being reverted."""

    if holder := find_holder(system, addresses):
        raise OSError(errno.EBUSY, f"{printable(holder)}; stop it first")


@dataclass(frozen=True)
class VfVlan(PortKnob):
    kind = "vf-vlan"
    number: int

    def read(self, system: System) -> Value:
        return self.value_of(self.original(system))

    def write(self, system: System, value: Value) -> None:
        self.restore(system, {"vlan": value, "qos": 0, "protocol": IEEE_802_1Q})

    @at_port
    def original(self, system: System, pf: str) -> Value:
        config = _config(system, pf, self.number)
        return {"vlan": config.vlan, "qos": config.qos, "protocol": config.protocol}

    def value_of(self, original: Value) -> Value:
        return original["vlan"]

    @at_port
    def restore(self, system: System, pf: str, original: Value) -> None:
        vf_device(system, pf, self.number)
        system.control.set_vf(pf, VfConfig(self.number, **original))

    def show(self, value: Value) -> str:
        return str(value or "none")

    def explain(self, error: OSError) -> str | None:
        return f"{UNSUPPORTED} in this eswitch mode" if error.errno == errno.EOPNOTSUPP else None


@dataclass(frozen=True)
class VfMac(PortKnob):
    """No setting of its own. A driver that takes a VF without an address gives it a random one."""

    kind = "vf-mac"
    number: int

    @at_port
    def read(self, system: System, pf: str) -> Value:
        return _config(system, pf, self.number).mac

    @at_port
    def write(self, system: System, pf: str, value: Value) -> None:
        now = _config(system, pf, self.number)
        system.control.set_vf(pf, VfConfig(self.number, now.vlan, now.qos, value, protocol=now.protocol))


@dataclass(frozen=True)
class VfDriver(PortKnob):
    """Unbinds first and binds last, so that every state in between reads as unbound."""

    kind = "vf-driver"
    number: int

    def read(self, system: System) -> Value:
        return self.value_of(self.original(system))

    @at_port
    def write(self, system: System, pf: str, value: Value) -> None:
        device = vf_device(system, pf, self.number)
        _release(system, device, VFIO if value == VFIO else "")
        system.control.write(f"{_PCI}/drivers_probe", basename(device))

    @at_port
    def original(self, system: System, pf: str) -> Value:
        return read_binding(system, vf_device(system, pf, self.number))

    def value_of(self, original: Value) -> Value:
        waiting = original["override"] if original["driver"] is None else ""
        return driver_word(original["driver"]) + (f", reserved for {waiting}" if waiting else "")

    @at_port
    def restore(self, system: System, pf: str, original: Value) -> None:
        device = vf_device(system, pf, self.number)
        rebind(system, device, original)
        wait_for_interfaces(system, [device])

    @at_port
    def side_effects(self, system: System, pf: str, wanted: Value) -> Kept:
        device = vf_device(system, pf, self.number)
        kept: Kept = []
        if not chose_its_address(system, device):
            kept.append((VfMac(self.port, self.number), f"{pf} VF {self.number} MAC address"))
        for port in interfaces_of(system, [device]):
            kept += interface_state(system, port)
        return [*kept, (VfioModule(), "the vfio-pci module")]

    @at_port
    def why_irreversible(self, system: System, pf: str, wanted: Value) -> str | None:
        devices = [vf_device(system, pf, self.number)]
        return why_interfaces_must_stay(system, interfaces_of(system, devices), devices)

    def judge(self, system: System, wanted: Value, found: Value) -> Outcome:
        if found == wanted:
            return Outcome.EFFECTIVE
        return Outcome.REFUSED if VFIO in (wanted, found) else Outcome.NARROWED

    def is_halfway(self, original: Value, wanted: Value, found: Value) -> bool:
        return str(found).startswith(_UNBOUND)


@dataclass(frozen=True)
class VfioModule(Knob):
    """Whether it is loaded. With an `ids` option it takes every such device that appears."""

    kind = "vfio-module"

    def read(self, system: System) -> Value:
        return VFIO in system.files.listing(f"{_PCI}/drivers")

    def write(self, system: System, value: Value) -> None:
        if value or not self._is_in_use(system):
            system.control.run("modprobe", *([] if value else ["-r"]), VFIO)

    def is_kernels_version_of(self, system: System, value: Value, found: Value) -> bool:
        return bool(found) and self._is_in_use(system)

    def _is_in_use(self, system: System) -> bool:
        return any(":" in name for name in system.files.strict.names(f"{_PCI}/drivers/{VFIO}"))


def _release(system: System, device: str, override: str) -> None:
    refuse_if_held(system, [basename(device)])
    if override == VFIO and not system.files.exists(f"{_PCI}/drivers/{VFIO}"):
        system.control.run("modprobe", VFIO)
    if read_driver(system.files, device):
        system.control.write(f"{device}/driver/unbind", basename(device))
    system.control.write(f"{device}/driver_override", override)


def rebind(system: System, device: str, binding: Value) -> None:
    if read_binding(system, device) != binding:
        _release(system, device, binding["override"])
        if binding["driver"]:
            system.control.write(f"{_PCI}/drivers/{binding['driver']}/bind", basename(device))
