"""The knobs of SR-IOV. The kernel would block them, and ask the guest to let go, while a VM holds the device."""

import errno
from dataclasses import dataclass
from posixpath import basename

from tuitune.model.text import printable
from tuitune.system.base import System
from tuitune.system.network import VfConfig
from tuitune.tuning.knob import Knob, Outcome, Value, VanishedError
from tuitune.tuning.settings.nic_knobs import link_returning, nic_folder, wait_until

VFIO = "vfio-pci"
DEFAULT_DRIVER = "default"
LAG_SECONDS = 30

_PCI = "/sys/bus/pci"
_UNBOUND = "unbound"
_RATES = ("min_tx_rate", "max_tx_rate")  # set together


def driver_word(driver: str | None) -> str:
    return _UNBOUND if driver is None else VFIO if driver == VFIO else DEFAULT_DRIVER


def _address(system: System, pf: str, number: int) -> str:
    target = system.files.link(f"{nic_folder(system, pf)}/device/virtfn{number}")
    if target is None:
        raise VanishedError(f"{pf} VF {number}")
    return basename(target)


def _configs(system: System, pf: str) -> dict[int, VfConfig]:
    interface = system.network.interfaces().get(pf)
    return {config.number: config for config in interface.vfs} if interface else {}


def _config(system: System, pf: str, number: int) -> VfConfig:
    config = _configs(system, pf).get(number)
    if config is None:
        raise VanishedError(f"{pf} VF {number}")
    return config


def _refuse_if_held(system: System, addresses: list[str]) -> None:
    """Asked again at each write, because a VM may have started since the plan, or since the apply being reverted."""
    from tuitune.tuning.settings.holders import find_holder

    if holder := find_holder(system, addresses):
        raise OSError(errno.EBUSY, f"{printable(holder)}; stop it first")


@dataclass(frozen=True)
class VfVlan(Knob):
    kind = "vf-vlan"
    pf: str
    number: int

    def read(self, system: System) -> Value:
        return self.value_of(self.original(system))

    def write(self, system: System, value: Value) -> None:
        self.restore(system, {"vlan": value, "qos": 0})

    def original(self, system: System) -> Value:
        config = _config(system, self.pf, self.number)
        return {"vlan": config.vlan, "qos": config.qos}

    def value_of(self, original: Value) -> Value:
        return original["vlan"]

    def restore(self, system: System, original: Value) -> None:
        _address(system, self.pf, self.number)
        system.control.set_vf(self.pf, VfConfig(self.number, **original))

    def show(self, value: Value) -> str:
        return str(value or "none")

    def explain(self, error: OSError) -> str | None:
        return "not supported by this driver in this eswitch mode" if error.errno == errno.EOPNOTSUPP else None


@dataclass(frozen=True)
class VfMac(Knob):
    """No setting of its own. A driver that takes a VF without an address gives it a random one."""

    kind = "vf-mac"
    pf: str
    number: int

    def read(self, system: System) -> Value:
        return _config(system, self.pf, self.number).mac

    def write(self, system: System, value: Value) -> None:
        now = _config(system, self.pf, self.number)
        system.control.set_vf(self.pf, VfConfig(self.number, now.vlan, qos=now.qos, mac=value))


@dataclass(frozen=True)
class VfDriver(Knob):
    """Unbinds first and binds last, so that every state in between reads as unbound."""

    kind = "vf-driver"
    pf: str
    number: int

    def read(self, system: System) -> Value:
        return self.value_of(self.original(system))

    def write(self, system: System, value: Value) -> None:
        address = self._release(system, VFIO if value == VFIO else "")
        system.control.write(f"{_PCI}/drivers_probe", address)

    def original(self, system: System) -> Value:
        device = f"{_PCI}/devices/{_address(system, self.pf, self.number)}"
        driver, override = system.files.link(f"{device}/driver"), system.files.text(f"{device}/driver_override")
        return {"driver": driver and basename(driver), "override": "" if override in (None, "(null)") else override}

    def value_of(self, original: Value) -> Value:
        waiting = original["override"] if original["driver"] is None else ""
        return driver_word(original["driver"]) + (f", reserved for {waiting}" if waiting else "")

    def restore(self, system: System, original: Value) -> None:
        if self.original(system) != original:
            address = self._release(system, original["override"])
            if original["driver"]:
                system.control.write(f"{_PCI}/drivers/{original['driver']}/bind", address)

    def judge(self, system: System, wanted: Value, found: Value) -> Outcome:
        if found == wanted:
            return Outcome.EFFECTIVE
        return Outcome.REFUSED if VFIO in (wanted, found) else Outcome.NARROWED

    def is_halfway(self, original: Value, wanted: Value, found: Value) -> bool:
        return str(found).startswith(_UNBOUND)

    def _release(self, system: System, override: str) -> str:
        address = _address(system, self.pf, self.number)
        _refuse_if_held(system, [address])
        if override == VFIO and not system.files.exists(f"{_PCI}/drivers/{VFIO}"):
            system.control.run("modprobe", VFIO)
        if self.original(system)["driver"]:
            system.control.write(f"{_PCI}/devices/{address}/driver/unbind", address)
        system.control.write(f"{_PCI}/devices/{address}/driver_override", override)
        return address


@dataclass(frozen=True)
class VfCount(Knob):
    """The kernel goes from one count to another only through zero, which destroys every VF with its settings."""

    kind = "vf-count"
    pf: str

    def read(self, system: System) -> Value:
        count = system.files.integer(self._path(system))
        if count is None:
            raise VanishedError(self.pf)
        return count

    def write(self, system: System, value: Value) -> None:
        self._recreate(system, value, insist=True)

    def original(self, system: System) -> Value:
        configs = _configs(system, self.pf)
        return [
            {
                "binding": VfDriver(self.pf, number).original(system),
                "config": configs[number]._asdict() if number in configs else None,
            }
            for number in range(self.read(system))
        ]

    def value_of(self, original: Value) -> Value:
        return len(original)

    def restore(self, system: System, original: Value) -> None:
        self._recreate(system, len(original), insist=False)
        configs = _configs(system, self.pf)
        for number, function in enumerate(original):
            if function["config"] and number in configs:
                self._restore_config(system, VfConfig(**function["config"]), configs[number])
            VfDriver(self.pf, number).restore(system, function["binding"])

    def judge(self, system: System, wanted: Value, found: Value) -> Outcome:
        return Outcome.EFFECTIVE if found == wanted else Outcome.REFUSED

    def is_halfway(self, original: Value, wanted: Value, found: Value) -> bool:
        return bool(found == 0)

    def differs_in_detail(self, system: System, original: Value) -> bool:
        return bool(self.original(system) != original)

    def explain(self, error: OSError) -> str | None:
        return {
            errno.ENOMEM: "the firmware left no PCI address space or bus numbers for VFs; enable SR-IOV there",
            errno.ENOENT: "not supported by this driver",
        }.get(error.errno or 0)

    def _path(self, system: System) -> str:
        return f"{nic_folder(system, self.pf)}/device/sriov_numvfs"

    def _recreate(self, system: System, count: int, *, insist: bool) -> None:
        present = self.read(system)
        if present == count:
            return
        _refuse_if_held(system, [_address(system, self.pf, number) for number in range(present)])
        with link_returning(system, self.pf, insist=insist):
            if present:
                system.control.write(self._path(system), "0")
            if count:
                if not wait_until(system, lambda: not self._lag_is_due(system), LAG_SECONDS) and insist:
                    raise OSError(errno.ETIMEDOUT, f"the LAG of {self.pf} was not active within {LAG_SECONDS} s")
                system.control.write(self._path(system), str(count))

    def _lag_is_due(self, system: System) -> bool:
        """VFs that are made before the LAG is active can keep it from forming."""
        folder = nic_folder(system, self.pf)
        address = basename(system.files.resolve(f"{folder}/device"))
        return (
            system.files.exists(f"{folder}/bonding_slave")
            and system.files.text(f"/sys/kernel/debug/mlx5/{address}/lag/state") not in (None, "active")
            and system.network.eswitch_mode(address) == "switchdev"
        )

    def _restore_config(self, system: System, old: VfConfig, new: VfConfig) -> None:
        # Only what differs: drivers report fields that they refuse to set.
        if differing := {name: value for name, value in old._asdict().items() if value != getattr(new, name)}:
            if differing.keys() & _RATES:
                differing |= {name: getattr(old, name) for name in _RATES}
            fields = {"number": old.number, "vlan": old.vlan, "qos": old.qos, **differing}
            system.control.set_vf(self.pf, VfConfig(**fields))
