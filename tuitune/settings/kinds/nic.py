"""What all settings under [nic.NAME] share, and those that are files of the interface."""

from collections.abc import Iterable, Iterator, Mapping

from tuitune.discover.scope import Part
from tuitune.model.cpus import CpuSet, format_cpus, format_mask
from tuitune.model.devices import Nic
from tuitune.model.errors import InputError, did_you_mean
from tuitune.model.inventory import Inventory
from tuitune.model.layout import SettingValue
from tuitune.model.text import printable
from tuitune.settings.change import Change, Phase
from tuitune.settings.declaration import (
    AbsentError,
    Command,
    DeferredError,
    Note,
    Planning,
    Projection,
    ResolvedSetting,
    Setting,
    Topic,
    number,
)
from tuitune.settings.knobs.base import Knob, Value
from tuitune.settings.knobs.net.ethtool import Steering, channels_of, steering_of
from tuitune.settings.knobs.net.mtu import Mtu
from tuitune.settings.values import OFF, U32_MAX, CpusOrOff, Number, ValueType

_SMALLEST_MTU = 68
_DEFAULT_MTU = 1500
_NAMED_PORTS = 4


def require_nic(name: str, planning: Planning) -> Nic:
    nics = planning.inventory.nic_by_name
    if name in nics:
        return nics[name]
    if any(vf_count_changes(port, planning) for port in nics):
        raise DeferredError("if the new VFs bring this interface")
    raise AbsentError(f"there is no interface {name}{did_you_mean(name, nics)}")


def vf_count_changes(port: str, planning: Planning) -> bool:
    nic = planning.inventory.nic_by_name.get(port)
    return bool(nic and nic.sriov and planning.wanted("nic", port, "vfs") not in (None, len(nic.sriov.functions)))


def channels_change(nic: Nic, planning: Planning) -> bool:
    wanted = [(planning.wanted("nic", nic.name, name), count) for name, count in channels_of(nic.ethtool).items()]
    return vf_count_changes(nic.name, planning) or any(entry not in (None, count) for entry, count in wanted)


class NicSetting(Setting):
    section = "nic"
    parts = Part.IRQS | Part.NIC_DETAILS
    phase = Phase.DEVICES

    def require(self, target: str, planning: Planning) -> None:
        require_nic(target, planning)

    def shell_absence(self, target: str) -> Command:
        return ("lacks_port", target)

    def _change(self, entry: ResolvedSetting, nic: Nic, knob: Knob, before: Value, after: Value) -> Change:
        change = Change(knob, printable(f"{nic.name} {self.name}"), before, after, entry.key, self.phase)
        return change._replace(interrupts=nic.name) if self.interrupts else change


class MtuSize(NicSetting):
    topic = Topic.MTU
    phase = Phase.PORTS
    interrupts = True

    def current(self, target: str, inventory: Inventory) -> SettingValue:
        mtu = inventory.nic_by_name[target].mtu
        if mtu is None:
            raise InputError("unknown: this source has no MTU")
        return mtu

    def offered(self, target: str, inventory: Inventory) -> ValueType:
        limits = inventory.nic_by_name[target].limits
        return Number(limits.get("min-mtu") or _SMALLEST_MTU, limits.get("mtu") or U32_MAX, "bytes")

    def changes(self, entry: ResolvedSetting, planning: Planning) -> Iterator[Change | Note]:
        nics, mtu = planning.inventory.nic_by_name, number(entry.value)
        nic = nics[entry.target]
        lower = [nics[name] for name in nic.lower if name in nics]
        for parent in lower if nic.kind == "vlan" else ():
            if (room := number(planning.wanted("nic", parent.name, "mtu") or parent.mtu or mtu)) < mtu:
                raise InputError(f"{parent.name} beneath it has MTU {room}; raise that too")
        if nic.kind == "bond" and any(planning.wanted("nic", port.name, "mtu") not in (None, mtu) for port in lower):
            raise InputError("a bond gives its MTU to every port, and the layout gives one of them another")
        if nic.kind == "bridge":
            _refuse_to_fix_a_bridge(nic, mtu, lower, planning)
        # Restoring a bond's MTU gives it to every port, also to one that had another.
        odd_ports = [port for port in lower if nic.kind == "bond" and port.mtu != nic.mtu]
        keeps = tuple((Mtu(port.port), f"{port.name} mtu") for port in odd_ports)
        yield self._change(entry, nic, Mtu(nic.port), nic.mtu, mtu)._replace(keeps=keeps)
        # A bridge follows its ports both ways by itself.
        if shrunk := [upper for upper in _shrinking_above(nic, mtu, nics.values()) if upper.kind != "bridge"]:
            yield Note(f"the kernel also lowers {', '.join(vlan.name for vlan in shrunk)}")

    def project(self, entry: ResolvedSetting, planning: Planning, machine: Projection) -> None:
        nics, mtu = machine.nics, number(entry.value)
        if nic := nics.get(entry.target):
            shrunk = [upper.name for upper in _shrinking_above(nic, mtu, nics.values())]
            for name in nics.keys() & {nic.name, *(nic.lower if nic.kind == "bond" else ()), *shrunk}:
                nics[name] = nics[name]._replace(mtu=mtu)

    def shell(self, entry: ResolvedSetting, planning: Planning) -> Iterator[Command]:
        yield ("set_mtu", entry.target, str(entry.value))


def _refuse_to_fix_a_bridge(bridge: Nic, mtu: int, ports: list[Nic], planning: Planning) -> None:
    """A bridge has the smallest MTU of its ports until it is given one. Nothing shows that, and nothing undoes it."""
    before = min((port.mtu or _DEFAULT_MTU for port in ports), default=_DEFAULT_MTU)
    wanted = (planning.wanted("nic", port.name, "mtu") or port.mtu or _DEFAULT_MTU for port in ports)
    if bridge.mtu == before and mtu not in (before, min(map(number, wanted), default=_DEFAULT_MTU)):
        raise InputError(
            "a bridge that is given an MTU never follows its ports again, so this could not be reverted; "
            f"set it on {', '.join(port.name for port in ports[:_NAMED_PORTS]) or 'its ports'}"
            f"{' and its other ports' if len(ports) > _NAMED_PORTS else ''} instead"
        )


def _shrinking_above(nic: Nic, mtu: int, nics: Iterable[Nic]) -> Iterator[Nic]:
    """Those that an MTU this low shrinks, lowest first."""
    for upper in nics:
        if nic.name in upper.lower and upper.kind in ("vlan", "macvlan", "bridge") and (upper.mtu or 0) > mtu:
            yield upper
            yield from _shrinking_above(upper, mtu, nics)


class PacketSteering(NicSetting):
    """RPS gives every queue the whole list. XPS deals it out, since one list on every queue steers nothing."""

    topic = Topic.STEERING

    def current(self, target: str, inventory: Inventory) -> SettingValue | None:
        masks = self._masks(inventory.nic_by_name[target])
        if not masks:
            raise InputError("needs several transmit queues" if self.name == "xps" else "not offered by this kernel")
        cpus = frozenset().union(*masks.values())
        return (format_cpus(cpus) or OFF) if self._deal(cpus, masks) == masks else None

    def require(self, target: str, planning: Planning) -> None:
        if channels_change(require_nic(target, planning), planning):
            raise DeferredError("once its channels have changed")

    def changes(self, entry: ResolvedSetting, planning: Planning) -> Iterator[Change]:
        nic, topology = planning.inventory.nic_by_name[entry.target], planning.inventory.topology
        cpus = self.kind.cpus(entry.value)
        if missing := cpus - topology.online:
            raise InputError(f"CPU {format_cpus(missing)} is not online")
        if self.name == "rps" and (isolated := cpus & (topology.isolated | topology.nohz_full)):
            raise InputError(f"the kernel keeps RPS off the isolated CPU {format_cpus(isolated)}")
        masks = self._masks(nic)
        knob = Steering(nic.port, self.name)
        yield self._change(entry, nic, knob, steering_of(masks), steering_of(self._deal(cpus, masks)))

    def shell(self, entry: ResolvedSetting, planning: Planning) -> Iterator[Command]:
        cpus = sorted(self.kind.cpus(entry.value))
        yield (f"set_{self.name}", entry.target, *([format_mask(cpus)] if self.name == "rps" else map(str, cpus)))

    def _masks(self, nic: Nic) -> Mapping[int, CpuSet]:
        return nic.rps if self.name == "rps" else nic.xps

    def _deal(self, cpus: CpuSet, queues: Mapping[int, CpuSet]) -> dict[int, CpuSet]:
        if self.name == "rps" or not cpus:
            return dict.fromkeys(queues, cpus)
        ordered, hands = sorted(cpus), min(len(cpus), len(queues))
        return {queue: frozenset(ordered[queue % hands :: hands]) for queue in queues}


SETTINGS = (
    MtuSize("mtu", Number(68, unit="bytes"), "The largest packet."),
    PacketSteering("rps", CpusOrOff(), "CPUs that share the protocol work of every receive queue."),
    PacketSteering("xps", CpusOrOff(), "CPUs that are dealt out to the transmit queues, each to send on its own."),
)
