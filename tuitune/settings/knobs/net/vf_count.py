"""The number of a port's VFs."""

import errno
from dataclasses import dataclass
from posixpath import basename

from tuitune.discover.net.port_identity import REPRESENTOR
from tuitune.discover.sysfs import NET_DIR
from tuitune.model.port_identity import PortIdentity
from tuitune.settings.knobs.base import UNSUPPORTED, Kept, Outcome, Value
from tuitune.settings.knobs.net.base import PortKnob, at_port
from tuitune.settings.knobs.net.ethtool import (
    Channels,
    channels_of,
    coalescing_state,
    queue_state,
    read_ethtool,
    why_queues_must_stay,
)
from tuitune.settings.knobs.net.link_wait import link_returning
from tuitune.settings.knobs.net.vf import (
    chose_its_address,
    interfaces_of,
    read_binding,
    rebind,
    refuse_if_held,
    vf_configs,
    vf_device,
    wait_for_interfaces,
)
from tuitune.settings.knobs.net.vf_interface import interface_state, why_interfaces_must_stay
from tuitune.system.base import System
from tuitune.system.network import VfConfig

LAG_SECONDS = 30

_RATES = ("min_tx_rate", "max_tx_rate")  # set together


@dataclass(frozen=True)
class VfCount(PortKnob):
    """The kernel goes from one count to another only through zero, which destroys every VF with its settings."""

    kind = "vf-count"
    if_inexact = Outcome.REFUSED

    @at_port
    def read(self, system: System, pf: str) -> Value:
        return _count(system, pf)

    @at_port
    def write(self, system: System, pf: str, value: Value) -> None:
        _recreate(system, pf, value, insist=True)

    @at_port
    def original(self, system: System, pf: str) -> Value:
        configs = vf_configs(system, pf)
        return [
            {
                "binding": read_binding(system, device),
                "config": _saved_config(system, device, configs[number]) if number in configs else None,
            }
            for number, device in enumerate(_devices(system, pf))
        ]

    def value_of(self, original: Value) -> Value:
        return len(original)

    @at_port
    def restore(self, system: System, pf: str, original: Value) -> None:
        _recreate(system, pf, len(original), insist=False)
        devices = _devices(system, pf)
        for number, (device, function) in enumerate(zip(devices, original, strict=False)):
            # A driver takes its address from the card as it binds, and may replace it in doing so.
            if "mac" in _restore_config(system, pf, number, function["config"]):
                rebind(system, device, {"driver": None, "override": ""})
            rebind(system, device, function["binding"])
            _restore_config(system, pf, number, function["config"])
        wait_for_interfaces(system, devices)

    @at_port
    def side_effects(self, system: System, pf: str, wanted: Value) -> Kept:
        # Intel's drivers share the queues out again between the port and its VFs.
        kept: Kept = [(Channels(self.port), f"{pf} channels")] if channels_of(read_ethtool(system, pf)) else []
        kept += coalescing_state(system, pf, self.port) + queue_state(system, self.port)
        for port in self._interfaces(system, pf):
            kept += interface_state(system, port)
        return kept

    @at_port
    def why_irreversible(self, system: System, pf: str, wanted: Value) -> str | None:
        ports, devices = self._interfaces(system, pf), _devices(system, pf)
        return why_queues_must_stay(system, pf) or why_interfaces_must_stay(system, ports, devices)

    def is_halfway(self, original: Value, wanted: Value, found: Value) -> bool:
        return bool(found == 0)

    def differs_in_detail(self, system: System, original: Value) -> bool:
        return bool(self.original(system) != original)

    def explain(self, error: OSError) -> str | None:
        return {
            errno.ENOMEM: "the firmware left no PCI address space or bus numbers for VFs; enable SR-IOV there",
            errno.ENOENT: UNSUPPORTED,
        }.get(error.errno or 0)

    def _interfaces(self, system: System, pf: str) -> list[PortIdentity]:
        """Those of its VFs, and their representors."""
        beside = interfaces_of(system, [system.files.resolve(f"{NET_DIR}/{pf}/device")])
        representors = [port for port in beside if _represents_a_vf(port)]
        return interfaces_of(system, _devices(system, pf)) + representors


def _represents_a_vf(port: PortIdentity) -> bool:
    name = (port.slot or "").partition("/")[2]
    return "vf" in name and bool(REPRESENTOR.fullmatch(name))


def _count(system: System, pf: str) -> int:
    return int(system.files.read(f"{NET_DIR}/{pf}/device/sriov_numvfs"))


def _devices(system: System, pf: str) -> list[str]:
    return [vf_device(system, pf, number) for number in range(_count(system, pf))]


def _recreate(system: System, pf: str, count: int, *, insist: bool) -> None:
    present, path = _devices(system, pf), f"{NET_DIR}/{pf}/device/sriov_numvfs"
    if len(present) == count:
        return
    refuse_if_held(system, [basename(device) for device in present])
    with link_returning(system, pf, insist=insist):
        if present:
            system.control.write(path, "0")
        if count:
            if not system.wait_until(lambda: not _lag_is_due(system, pf), LAG_SECONDS) and insist:
                raise OSError(errno.ETIMEDOUT, f"the LAG of {pf} was not active within {LAG_SECONDS} s")
            system.control.write(path, str(count))


def _lag_is_due(system: System, pf: str) -> bool:
    """VFs that are made before the LAG is active can keep it from forming."""
    address = basename(system.files.resolve(f"{NET_DIR}/{pf}/device"))
    return (
        system.files.exists(f"{NET_DIR}/{pf}/bonding_slave")
        and system.files.text(f"/sys/kernel/debug/mlx5/{address}/lag/state") not in (None, "active")
        and system.network.eswitch_mode(address) == "switchdev"
    )


def _saved_config(system: System, device: str, config: VfConfig) -> Value:
    return (config._replace(mac=None) if chose_its_address(system, device) else config)._asdict()


def _restore_config(system: System, pf: str, number: int, saved: Value) -> set[str]:
    """Returns the fields that it wrote."""
    now = vf_configs(system, pf).get(number) if saved else None
    if now is None:
        return set()
    old = VfConfig(**saved)
    # Only what differs: drivers report fields that they refuse to set.
    if differing := {name: value for name, value in saved.items() if value not in (None, getattr(now, name))}:
        if differing.keys() & _RATES:
            differing |= {name: getattr(old, name) for name in _RATES}
        fields = {"number": number, "vlan": old.vlan, "qos": old.qos, "protocol": old.protocol, **differing}
        system.control.set_vf(pf, VfConfig(**fields))
    return set(differing)
