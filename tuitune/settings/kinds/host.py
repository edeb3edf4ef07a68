"""The kinds of setting under [host], [haltpoll] and [hugepages.nodeN]."""

from collections.abc import Iterable, Iterator
from posixpath import dirname

from tuitune.discover.scope import Part
from tuitune.discover.sysfs import CPU_DIR
from tuitune.model.errors import InputError
from tuitune.model.host import Hugepages
from tuitune.model.inventory import Inventory
from tuitune.model.layout import SettingValue
from tuitune.model.text import counted
from tuitune.settings.change import Change, Phase
from tuitune.settings.declaration import (
    Command,
    Note,
    Planning,
    Projection,
    ResolvedSetting,
    Setting,
    Topic,
    number,
)
from tuitune.settings.knobs.base import Kept
from tuitune.settings.knobs.host import HALTPOLL, HaltpollDriver, HugepagePool, IdleStates, TextFile
from tuitune.settings.knobs.irqbalance import STOP_KEY
from tuitune.settings.values import Number, Switch, Word

_NSECS = Number(unit="ns")
_GIGANTIC_KIB = 512 * 1024
_IDLE_GOVERNOR = TextFile(f"{CPU_DIR}/cpuidle/current_governor")


class _HostSetting(Setting):
    section = "host"
    phase = Phase.HOST
    parts = Part.HOST


class _Parameter(_HostSetting):
    """A module's parameter, under the kernel's own name."""

    module: str
    topic = Topic.HALT_POLLING

    def changes(self, entry: ResolvedSetting, planning: Planning) -> Iterator[Change]:
        before = self.current(entry.target, planning.inventory)
        yield Change(TextFile(self._path), self.name, _as_text(before), _as_text(entry.value), entry.key, self.phase)

    def shell(self, entry: ResolvedSetting, planning: Planning) -> Iterator[Command]:
        yield ("step", "sysfs", self._path, _as_text(entry.value))

    @property
    def _parameter(self) -> str:
        return self.name.replace("-", "_")

    @property
    def _path(self) -> str:
        return f"/sys/module/{self.module}/parameters/{self._parameter}"


def _as_text(value: SettingValue | None) -> str:
    return ("Y" if value else "N") if isinstance(value, bool) else str(value)


class HostHaltPolling(_Parameter):
    module = "kvm"

    def current(self, target: str, inventory: Inventory) -> SettingValue:
        if inventory.host.halt_poll_ns is None:
            raise InputError("the kvm module is not loaded")
        return inventory.host.halt_poll_ns


class GuestParameter(_Parameter):
    section = module = HALTPOLL

    def current(self, target: str, inventory: Inventory) -> SettingValue:
        _require_guest(inventory)
        text = inventory.host.haltpoll.get(self._parameter)
        if text is None:
            raise InputError("this kernel has no haltpoll governor")
        return int(text) if text.isdecimal() else text == "Y"


def _require_guest(inventory: Inventory) -> None:
    if inventory.host.hypervisor != "kvm":
        raise InputError("only inside a KVM guest")


class GuestHaltPolling(_HostSetting):
    section = HALTPOLL
    phase = Phase.DEVICES
    parts = Part.TOPOLOGY | Part.HOST
    topic = Topic.HALT_POLLING

    def current(self, target: str, inventory: Inventory) -> SettingValue:
        _require_guest(inventory)
        return inventory.host.idle_driver == HALTPOLL

    def changes(self, entry: ResolvedSetting, planning: Planning) -> Iterator[Change]:
        host = planning.inventory.host
        loaded = host.idle_driver == HALTPOLL
        if entry.value and not loaded:
            if any(word.startswith("idle=") for word in (host.cmdline or "").split()):
                raise InputError("the driver does not load with idle= on the kernel's command line")
            if host.idle_driver not in (None, "none"):
                raise InputError(f"{host.idle_driver} is the idle driver, and there can be only one")
        # The driver brings its own idle states, and may switch the governor as it comes and goes.
        keeps: Kept = [(_IDLE_GOVERNOR, "idle governor")] if host.idle_governor else []
        keeps += [(IdleStates(cpu), f"CPU {cpu} idle states") for cpu in planning.inventory.power if loaded]
        driver = Change(HaltpollDriver(), "cpuidle-haltpoll", loaded, entry.value, entry.key, self.phase)
        yield driver._replace(reshapes=True, keeps=tuple(keeps))
        if entry.value:
            yield Change(_IDLE_GOVERNOR, "idle governor", host.idle_governor, HALTPOLL, entry.key, Phase.HOST)

    def project(self, entry: ResolvedSetting, planning: Planning, machine: Projection) -> None:
        machine.host = machine.host._replace(idle_driver=HALTPOLL if entry.value else "none")

    def shell(self, entry: ResolvedSetting, planning: Planning) -> Iterator[Command]:
        yield ("set_haltpoll", "on" if entry.value else "off")


class StopIrqbalance(_HostSetting):
    """The planner makes this change, with the bans that it replaces."""

    parts = Part.IRQS
    topic = None
    concerns_irqs = True

    def current(self, target: str, inventory: Inventory) -> SettingValue:
        return "running" if inventory.host.irqbalance else "stopped"

    def changes(self, entry: ResolvedSetting, planning: Planning) -> Iterable[Change]:
        return ()

    def project(self, entry: ResolvedSetting, planning: Planning, machine: Projection) -> None:
        machine.host = machine.host._replace(irqbalance=None)

    def shell(self, entry: ResolvedSetting, planning: Planning) -> Iterator[Command]:
        yield ("stop_irqbalance",)


def page_size_name(kib: int) -> str:
    unit = next(unit for unit in (2, 1, 0) if kib % 1024**unit == 0)
    return f"{kib // 1024**unit}{'KMG'[unit]}"


class HugepageCount(_HostSetting):
    section = "hugepages"
    topic = Topic.HUGEPAGES

    def __init__(self, name: str) -> None:
        super().__init__(name, Number(), f"Hugepages of {name[:-1]} {name[-1]}iB on this NUMA node.")
        self.size_kib = int(name[:-1]) * 1024 ** "KMG".index(name[-1])

    def current(self, target: str, inventory: Inventory) -> SettingValue:
        return self._pool(target, inventory).total

    def changes(self, entry: ResolvedSetting, planning: Planning) -> Iterator[Change | Note]:
        pool, count = self._pool(entry.target, planning.inventory), number(entry.value)
        if count < (in_use := pool.total - pool.free):
            raise InputError(f"{counted(in_use, 'page')} of them are in use")
        if count < pool.total and self.size_kib >= _GIGANTIC_KIB:
            raise InputError("pages this large are seldom to be had again once freed, so this could not be reverted")
        yield Change(
            self._knob(entry.target), f"node {pool.node} {self.name} pages", pool.total, count, entry.key, self.phase
        )

    def project(self, entry: ResolvedSetting, planning: Planning, machine: Projection) -> None:
        pool = Hugepages(self._knob(entry.target).node, self.size_kib, number(entry.value), number(entry.value))
        others = (other for other in machine.host.hugepages if other[:2] != pool[:2])
        machine.host = machine.host._replace(hugepages=(*others, pool))

    def shell(self, entry: ResolvedSetting, planning: Planning) -> Iterator[Command]:
        yield ("set_hugepages", dirname(self._knob(entry.target).path), str(entry.value))

    def _knob(self, subject: str) -> HugepagePool:
        return HugepagePool(int(subject.removeprefix("node")), self.size_kib)

    def _pool(self, target: str, inventory: Inventory) -> Hugepages:
        pools = {pool.size_kib: pool for pool in inventory.host.hugepages if f"node{pool.node}" == target}
        if self.size_kib not in pools:
            raise InputError("this machine has no pages of that size" if pools else f"{target} has no hugepages")
        return pools[self.size_kib]


SETTINGS = (
    HostHaltPolling("halt-poll-ns", _NSECS, "How long KVM polls before it lets a halted vCPU sleep."),
    StopIrqbalance(
        STOP_KEY.name, Word("stop"), "Stops irqbalance, where it cannot be told to leave pinned IRQs alone."
    ),
    GuestHaltPolling("enabled", Switch(), "Loads cpuidle-haltpoll and selects its governor: idle vCPUs poll first."),
    GuestParameter("guest-halt-poll-ns", _NSECS, "The longest that an idle vCPU polls."),
    GuestParameter("guest-halt-poll-grow-start", _NSECS, "The polling time that growth starts from."),
    GuestParameter(
        "guest-halt-poll-grow", Number(), "Multiplies the polling time after a wake-up that it just missed."
    ),
    GuestParameter("guest-halt-poll-shrink", Number(), "Divides the polling time after a long sleep."),
    GuestParameter("guest-halt-poll-allow-shrink", Switch(), "Whether the polling time may shrink."),
    *map(HugepageCount, ("2M", "1G", "64K", "16M", "32M", "512M", "16G")),
)
