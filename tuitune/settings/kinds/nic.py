"""The kinds of setting under [nic.NAME]."""

from collections.abc import Iterable, Iterator, Mapping

from tuitune.discover.scope import Part
from tuitune.model import drivers
from tuitune.model.cpus import CpuSet, format_cpus, parse_cpus
from tuitune.model.devices import Nic
from tuitune.model.errors import InputError, did_you_mean
from tuitune.model.inventory import Inventory
from tuitune.model.layout import SettingValue
from tuitune.model.text import printable
from tuitune.settings.change import Change, Phase
from tuitune.settings.declaration import AbsentError, DeferredError, Note, Planning, ResolvedSetting, Setting, number
from tuitune.settings.knobs.base import Knob, Value
from tuitune.settings.knobs.net.ethtool import (
    CHANNELS,
    TIMERS,
    Channels,
    Coalescing,
    Ring,
    Steering,
    channels_of,
    steering_of,
)
from tuitune.settings.knobs.net.mtu import Mtu
from tuitune.settings.values import OFF, U32_MAX, Number, ValueType, show_value

UNSUPPORTED = "not supported by this driver"

_SMALLEST_MTU = 68
_DEFAULT_MTU = 1500
_NAMED_PORTS = 4


def require_nic(name: str, planning: Planning) -> Nic:
    nics = planning.inventory.nic_by_name
    if name in nics:
        return nics[name]
    if any(planning.vf_count_changes(port) for port in nics):
        raise DeferredError("if the new VFs bring this interface")
    raise AbsentError(f"there is no interface {name}{did_you_mean(name, nics)}")


def _channels_change(nic: Nic, planning: Planning) -> bool:
    wanted = [(planning.wanted("nic", nic.name, name), count) for name, count in channels_of(nic.ethtool).items()]
    return planning.vf_count_changes(nic.name) or any(entry not in (None, count) for entry, count in wanted)


class NicSetting(Setting):
    section = "nic"
    parts = Part.IRQS | Part.NIC_DETAILS
    phase = Phase.DEVICES

    def require(self, target: str, planning: Planning) -> None:
        require_nic(target, planning)

    def _change(self, entry: ResolvedSetting, nic: Nic, knob: Knob, before: Value, after: Value) -> Change:
        change = Change(knob, printable(f"{nic.name} {self.name}"), before, after, entry.key, self.phase)
        return change._replace(interrupts=nic.name) if self.interrupts else change


class _EthtoolSetting(NicSetting):
    def current(self, target: str, inventory: Inventory) -> SettingValue:
        nic = inventory.nic_by_name[target]
        if self.name not in nic.ethtool:
            # Netlink gives every interface an MTU limit, so without any limit it was never asked.
            raise InputError(UNSUPPORTED if nic.limits or nic.ethtool else "unknown: this source has no ethtool data")
        return nic.ethtool[self.name]

    def offered(self, target: str, inventory: Inventory) -> ValueType:
        limit = inventory.nic_by_name[target].limits.get(self.name)
        return Number(self.kind.low, limit) if limit and isinstance(self.kind, Number) else self.kind


class Timer(_EthtoolSetting):
    """A coalescing time or frame count."""

    def current(self, target: str, inventory: Inventory) -> SettingValue:
        value = super().current(target, inventory)
        is_paired = any(irqs[0].direction is None for irqs in inventory.queues.get(target, {}).values())
        if self.name == "tx-usecs" and is_paired and drivers.pairs_its_timers(inventory.nic_by_name[target].driver):
            raise InputError(f"{UNSUPPORTED} while its queues are paired; rx-usecs covers both directions")
        return value

    def require(self, target: str, planning: Planning) -> None:
        nic = require_nic(target, planning)
        if self.name == "tx-usecs" and drivers.pairs_its_timers(nic.driver) and _channels_change(nic, planning):
            raise DeferredError("once its channels have changed")

    def offered(self, target: str, inventory: Inventory) -> ValueType:
        driver = inventory.nic_by_name[target].driver
        throttle = drivers.THROTTLES.get(driver or "") if self.name.endswith("usecs") else None
        return _Usecs(driver, throttle) if throttle else self.kind

    def meaning(self, target: str, value: SettingValue, inventory: Inventory) -> str | None:
        driver = inventory.nic_by_name[target].driver
        mode = drivers.usecs_mode(driver, number(value)) if self.name.endswith("usecs") else None
        return mode and f"a mode of {driver}, not a time: {mode}"

    def changes(self, entry: ResolvedSetting, planning: Planning) -> Iterator[Change | Note]:
        nic = planning.inventory.nic_by_name[entry.target]
        yield self._coalescing_change(entry, planning.inventory)
        if entry.value and (meaning := self.meaning(nic.name, entry.value, planning.inventory)):
            yield Note(f"{entry.value} is {meaning}")
        adaptive = f"adaptive-{self.name[:2]}"
        if nic.ethtool.get(adaptive) and planning.wanted("nic", nic.name, adaptive) is None:
            yield Note(f"{adaptive} is on, so the driver picks its own value; turn that off too")

    def shell(self, subject: str, values: Mapping[str, SettingValue]) -> tuple[str, ...]:
        return ("set_coalesce", subject, self.name, show_value(values[self.name]))

    def _coalescing_change(self, entry: ResolvedSetting, inventory: Inventory) -> Change:
        nic = inventory.nic_by_name[entry.target]
        before, after = nic.ethtool[self.name], number(entry.value)
        resets = drivers.coalescing_resets(nic.driver, inventory.host.kernel, self.name, before, after)
        change = self._change(entry, nic, Coalescing(nic.port, self.name, resets), before, after)
        return change._replace(interrupts=nic.name) if resets else change


class _Usecs(Number):
    def __init__(self, driver: str | None, throttle: drivers.Throttle) -> None:
        super().__init__(unit="µs")
        self._driver, self._throttle = driver, throttle
        self._times = f"{throttle.shortest} to {throttle.longest} µs"
        modes = ", ".join(f"{value} ({mode})" for value, mode in throttle.modes.items())
        self.expected = f"what {driver} takes: {self._times}, or {modes}"

    @property
    def brief(self) -> str:
        return f"{self._times}, or mode {', '.join(map(str, self._throttle.modes))}"

    def parse(self, raw: object) -> int:
        usecs = super().parse(raw)
        if not drivers.takes_usecs(self._driver, usecs):
            raise self._wrong(usecs)
        return usecs


class Adaptive(Timer):
    """mlx5 resets its timers when this is switched, so it goes a phase before them."""

    phase = Phase.PORTS
    parts = Part.IRQS | Part.NIC_DETAILS | Part.HOST

    def current(self, target: str, inventory: Inventory) -> SettingValue:
        return bool(super().current(target, inventory))

    def changes(self, entry: ResolvedSetting, planning: Planning) -> Iterator[Change]:
        nic = planning.inventory.nic_by_name[entry.target]
        timers = [name for name in TIMERS if name in nic.ethtool and name[:2] == self.name[-2:]]
        has_timers = any(planning.wanted("nic", nic.name, name) is not None for name in timers)
        yield self._coalescing_change(entry, planning.inventory)._replace(reshapes=has_timers)


class RingSize(_EthtoolSetting):
    phase = Phase.PORTS
    interrupts = True

    def changes(self, entry: ResolvedSetting, planning: Planning) -> Iterator[Change]:
        nic, size = planning.inventory.nic_by_name[entry.target], number(entry.value)
        # A size that the driver rounds would never match, and a watch would reset the port again and again.
        if size != nic.ethtool[self.name] and (rounded := drivers.rounded_ring(nic.driver, size)) != size:
            raise InputError(f"{nic.driver} would round {size} up; did you mean {rounded}?")
        yield self._change(entry, nic, Ring(nic.port, self.name), nic.ethtool[self.name], size)

    def shell(self, subject: str, values: Mapping[str, SettingValue]) -> tuple[str, ...]:
        return ("set_ring", subject, self.name[:2], str(values[self.name]))


class ChannelCount(_EthtoolSetting):
    """The counts of one port make one change, which the first of them plans."""

    phase = Phase.PORTS
    interrupts = True

    def require(self, target: str, planning: Planning) -> None:
        if planning.vf_count_changes(require_nic(target, planning).name):
            raise DeferredError("once its VFs have their share of the queues")

    def changes(self, entry: ResolvedSetting, planning: Planning) -> Iterator[Change]:
        nic = planning.inventory.nic_by_name[entry.target]
        before = channels_of(nic.ethtool)
        wanted = {name: count for name in before if (count := planning.wanted("nic", nic.name, name)) is not None}
        if self.name != next(iter(wanted)):
            return
        after = before | {name: number(count) for name, count in wanted.items()}
        if not after.get("combined") and not (after.get("rx-channels") and after.get("tx-channels")):
            raise InputError("that leaves no channel to receive or to transmit on")
        change = self._change(entry, nic, Channels(nic.port), before, after)
        yield change._replace(label=printable(f"{nic.name} channels"))

    def shell(self, subject: str, values: Mapping[str, SettingValue]) -> tuple[str, ...]:
        names = [name for name in CHANNELS if name in values]
        words = [word for name in names for word in (name.removesuffix("-channels"), str(values[name]))]
        return ("set_channels", subject, *words) if self.name == names[0] else ()


class MtuSize(NicSetting):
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
        if shrunk := [upper for upper in shrinking_above(nic, mtu, nics.values()) if upper.kind != "bridge"]:
            yield Note(f"the kernel also lowers {', '.join(vlan.name for vlan in shrunk)}")

    def shell(self, subject: str, values: Mapping[str, SettingValue]) -> tuple[str, ...]:
        return ("set_mtu", subject, str(values[self.name]))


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


def shrinking_above(nic: Nic, mtu: int, nics: Iterable[Nic]) -> Iterator[Nic]:
    """Those that an MTU this low shrinks, lowest first."""
    for upper in nics:
        if nic.name in upper.lower and upper.kind in ("vlan", "macvlan", "bridge") and (upper.mtu or 0) > mtu:
            yield upper
            yield from shrinking_above(upper, mtu, nics)


class PacketSteering(NicSetting):
    """RPS gives every queue the whole list. XPS deals it out, since one list on every queue steers nothing."""

    def current(self, target: str, inventory: Inventory) -> SettingValue | None:
        masks = self._masks(inventory.nic_by_name[target])
        if not masks:
            raise InputError("needs several transmit queues" if self.name == "xps" else "not offered by this kernel")
        cpus = frozenset().union(*masks.values())
        return (format_cpus(cpus) or OFF) if self._deal(cpus, masks) == masks else None

    def require(self, target: str, planning: Planning) -> None:
        if _channels_change(require_nic(target, planning), planning):
            raise DeferredError("once its channels have changed")

    def changes(self, entry: ResolvedSetting, planning: Planning) -> Iterator[Change]:
        nic, topology = planning.inventory.nic_by_name[entry.target], planning.inventory.topology
        cpus = parse_cpus(_cpu_list(entry.value))
        if missing := cpus - topology.online:
            raise InputError(f"CPU {format_cpus(missing)} is not online")
        if self.name == "rps" and (isolated := cpus & (topology.isolated | topology.nohz_full)):
            raise InputError(f"the kernel keeps RPS off the isolated CPU {format_cpus(isolated)}")
        masks = self._masks(nic)
        knob = Steering(nic.port, self.name)
        yield self._change(entry, nic, knob, steering_of(masks), steering_of(self._deal(cpus, masks)))

    def shell(self, subject: str, values: Mapping[str, SettingValue]) -> tuple[str, ...]:
        return (f"set_{self.name}", subject, _cpu_list(values[self.name]))

    def _masks(self, nic: Nic) -> Mapping[int, CpuSet]:
        return nic.rps if self.name == "rps" else nic.xps

    def _deal(self, cpus: CpuSet, queues: Mapping[int, CpuSet]) -> dict[int, CpuSet]:
        if self.name == "rps" or not cpus:
            return dict.fromkeys(queues, cpus)
        ordered, hands = sorted(cpus), min(len(cpus), len(queues))
        return {queue: frozenset(ordered[queue % hands :: hands]) for queue in queues}


def _cpu_list(value: SettingValue) -> str:
    return "" if value == OFF else str(value)
