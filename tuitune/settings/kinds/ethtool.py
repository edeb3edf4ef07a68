"""The settings under [nic.NAME] that ethtool makes."""

from collections.abc import Iterator

from tuitune.discover.scope import Part
from tuitune.model.devices import Nic
from tuitune.model.drivers import Throttle, coalescing_resets, driver_named, rounded_ring, usecs_mode
from tuitune.model.errors import InputError
from tuitune.model.ethtool import CHANNEL_GROUP, FIELDS, Field, adaptive_switch, fields_of, governed_by
from tuitune.model.inventory import Inventory
from tuitune.model.layout import SettingValue
from tuitune.model.text import printable
from tuitune.settings.change import Change, Phase
from tuitune.settings.declaration import (
    Command,
    DeferredError,
    Note,
    Planning,
    Projection,
    ResolvedSetting,
    Topic,
    number,
)
from tuitune.settings.kinds.nic import NicSetting, channels_change, require_nic, vf_count_changes
from tuitune.settings.knobs.base import UNSUPPORTED
from tuitune.settings.knobs.net.ethtool import Channels, Coalescing, Ring, channels_of
from tuitune.settings.values import USECS, Number, Switch, ValueType, show_value


class _EthtoolSetting(NicSetting):
    @property
    def field(self) -> Field:
        return FIELDS[self.name]

    def current(self, target: str, inventory: Inventory) -> SettingValue:
        nic = inventory.nic_by_name[target]
        if self.name not in nic.ethtool:
            # Netlink gives every interface an MTU limit, so without any limit it was never asked.
            raise InputError(UNSUPPORTED if nic.limits or nic.ethtool else "unknown: this source has no ethtool data")
        return nic.ethtool[self.name]

    def offered(self, target: str, inventory: Inventory) -> ValueType:
        limit = inventory.nic_by_name[target].limits.get(self.name)
        return Number(self.kind.low, limit) if limit and isinstance(self.kind, Number) else self.kind

    def project(self, entry: ResolvedSetting, planning: Planning, machine: Projection) -> None:
        if (nic := machine.nics.get(entry.target)) and self.name in nic.ethtool:
            machine.nics[nic.name] = nic._replace(ethtool={**nic.ethtool, self.name: number(entry.value)})

    def _ethtool(self, port: str) -> Command:
        return ("ethtool", self.field.group.set_option, port, self.field.argument)


class Timer(_EthtoolSetting):
    """A coalescing time or frame count."""

    topic = Topic.COALESCING

    def current(self, target: str, inventory: Inventory) -> SettingValue:
        value = super().current(target, inventory)
        is_paired = any(irqs[0].direction is None for irqs in inventory.queues.get(target, {}).values())
        if is_paired and self._follows_receive(inventory.nic_by_name[target]):
            raise InputError(f"{UNSUPPORTED} while its queues are paired; rx-usecs covers both directions")
        return value

    def require(self, target: str, planning: Planning) -> None:
        nic = require_nic(target, planning)
        if self._follows_receive(nic) and channels_change(nic, planning):
            raise DeferredError("once its channels have changed")

    def offered(self, target: str, inventory: Inventory) -> ValueType:
        driver = inventory.nic_by_name[target].driver
        throttle = driver_named(driver).throttle if self.field.role == "delay" else None
        return _Usecs(driver, throttle) if throttle else self.kind

    def meaning(self, target: str, value: SettingValue, inventory: Inventory) -> str | None:
        driver = inventory.nic_by_name[target].driver
        mode = usecs_mode(driver, number(value)) if self.field.role == "delay" else None
        return mode and f"a mode of {driver}, not a time: {mode}"

    def changes(self, entry: ResolvedSetting, planning: Planning) -> Iterator[Change | Note]:
        nic = planning.inventory.nic_by_name[entry.target]
        switch = adaptive_switch(self.name) or ""
        wanted = planning.wanted("nic", nic.name, switch)
        adapts = nic.ethtool.get(switch) if wanted is None else wanted
        is_new_delay = self.field.role == "delay" and entry.value != nic.ethtool[self.name]
        if adapts and is_new_delay and driver_named(nic.driver).refuses_delay_while_adaptive:
            raise InputError(f"{nic.driver} takes no delay while {switch} is on; turn that off too")
        yield self._coalescing_change(entry, planning.inventory)
        if entry.value and (meaning := self.meaning(nic.name, entry.value, planning.inventory)):
            yield Note(f"{entry.value} is {meaning}")
        if adapts and wanted is None:
            yield Note(f"{switch} is on, so the driver picks its own value; turn that off too")

    def shell(self, entry: ResolvedSetting, planning: Planning) -> Iterator[Command]:
        nic = planning.inventory.nic_by_name.get(entry.target)
        driver, value = driver_named(nic.driver if nic else None), show_value(entry.value)
        # A revert restores what is kept after the switch, and some drivers take no delay once that is on again.
        if nic and self.field.role == "switch" and not driver.refuses_delay_while_adaptive:
            yield ("keep_delays", nic.name, self.field.direction or "", value)
        kernel, after = planning.inventory.host.kernel, number(entry.value)
        # What the value is at boot cannot be known here.
        may_restart = nic and any(coalescing_resets(nic.driver, kernel, self.name, was, after) for was in (0, 1))
        yield (*(("restart", entry.target) if may_restart else ("step",)), *self._ethtool(entry.target), value)

    def _follows_receive(self, nic: Nic) -> bool:
        return (self.field.role, self.field.direction) == ("delay", "tx") and driver_named(nic.driver).pairs_timers

    def _coalescing_change(self, entry: ResolvedSetting, inventory: Inventory) -> Change:
        nic = inventory.nic_by_name[entry.target]
        before, after = nic.ethtool[self.name], number(entry.value)
        resets = coalescing_resets(nic.driver, inventory.host.kernel, self.name, before, after)
        change = self._change(entry, nic, Coalescing(nic.port, self.name, resets), before, after)
        return change._replace(interrupts=nic.name) if resets else change


class _Usecs(Number):
    def __init__(self, driver: str | None, throttle: Throttle) -> None:
        super().__init__(unit="µs")
        self._throttle = throttle
        self._times = f"{throttle.shortest} to {throttle.longest} µs"
        modes = ", ".join(f"{value} ({mode})" for value, mode in throttle.modes.items())
        self.expected = f"what {driver} takes: {self._times}, or {modes}"

    @property
    def brief(self) -> str:
        return f"{self._times}, or mode {', '.join(map(str, self._throttle.modes))}"

    def parse(self, raw: object) -> int:
        usecs = super().parse(raw)
        if not self._throttle.takes(usecs):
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
        timers = governed_by(self.name, nic.ethtool)
        has_timers = any(planning.wanted("nic", nic.name, name) is not None for name in timers)
        yield self._coalescing_change(entry, planning.inventory)._replace(reshapes=has_timers)


class RingSize(_EthtoolSetting):
    topic = Topic.RINGS
    phase = Phase.PORTS
    interrupts = True

    def changes(self, entry: ResolvedSetting, planning: Planning) -> Iterator[Change]:
        nic, size = planning.inventory.nic_by_name[entry.target], number(entry.value)
        # A size that the driver rounds would never match, and a watch would reset the port again and again.
        if size != nic.ethtool[self.name] and (rounded := rounded_ring(nic.driver, size)) != size:
            raise InputError(f"{nic.driver} would round {size} up; did you mean {rounded}?")
        yield self._change(entry, nic, Ring(nic.port, self.name), nic.ethtool[self.name], size)

    def shell(self, entry: ResolvedSetting, planning: Planning) -> Iterator[Command]:
        yield ("restart", entry.target, *self._ethtool(entry.target), str(entry.value))


class ChannelCount(_EthtoolSetting):
    """The counts of one port make one change, which the first of them plans."""

    topic = Topic.CHANNELS
    phase = Phase.PORTS
    interrupts = True

    def require(self, target: str, planning: Planning) -> None:
        if vf_count_changes(require_nic(target, planning).name, planning):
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
        yield change._replace(label=printable(f"{nic.name} channels"), renumbers_queues=True)

    def shell(self, entry: ResolvedSetting, planning: Planning) -> Iterator[Command]:
        nic, fields = planning.inventory.nic_by_name.get(entry.target), fields_of(CHANNEL_GROUP)
        wanted = {field: planning.wanted("nic", entry.target, field.name) for field in fields}
        named = [field for field in fields if wanted[field] is not None]
        if named == [self.field]:
            yield ("requeue", entry.target, *self._ethtool(entry.target), str(entry.value))
        elif named[0] == self.field:
            present = nic.ethtool if nic else {}
            counts = {
                field.argument: wanted[field] if field in named else present.get(field.name, 0) for field in fields
            }
            yield ("requeue", entry.target, "channels", entry.target, "{rx},{tx},{combined}".format_map(counts))


SETTINGS = (
    Adaptive("adaptive-rx", Switch(), "Lets the driver lengthen the receive delay under load."),
    Adaptive("adaptive-tx", Switch(), "Lets the driver lengthen the transmit delay under load."),
    Timer("rx-usecs", USECS, "How long a received packet may wait for its interrupt."),
    Timer("tx-usecs", USECS, "How long a sent packet may wait for its interrupt."),
    Timer("rx-frames", Number(unit="packets"), "How many received packets raise an interrupt sooner."),
    Timer("tx-frames", Number(unit="packets"), "How many sent packets raise an interrupt sooner."),
    ChannelCount("combined", Number(), "Channels that both receive and transmit."),
    ChannelCount("rx-channels", Number(), "Channels that only receive."),
    ChannelCount("tx-channels", Number(), "Channels that only transmit."),
    RingSize("rx-ring", Number(1), "Descriptors in each receive ring."),
    RingSize("tx-ring", Number(1), "Descriptors in each transmit ring."),
)
