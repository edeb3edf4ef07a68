"""The kinds of setting under [cpu."LIST"]."""

from collections.abc import Iterator

from tuitune.discover.scope import Part
from tuitune.discover.sysfs import CPU_DIR
from tuitune.model.cpus import format_cpus
from tuitune.model.errors import InputError
from tuitune.model.host import CpuPower, IdleState
from tuitune.model.inventory import Inventory
from tuitune.model.layout import SettingValue
from tuitune.settings.change import Change, Phase
from tuitune.settings.declaration import (
    EACH_CPU,
    Command,
    Note,
    Planning,
    Projection,
    ResolvedSetting,
    Setting,
    Topic,
    number,
)
from tuitune.settings.knobs.host import GovernorTunables, IdleStates, TextFile
from tuitune.settings.values import USECS, Names, ValueType, Word

BY_LATENCY = "max-idle-latency-us"
BY_NAME = "disable-idle-states"

_PERFORMANCE = "performance"
_UNWRITABLE_PREFERENCES = ("custom", "dynamic")
_PREFERENCE_FILE = "energy_performance_preference"


def _power(cpu: str, inventory: Inventory) -> CpuPower:
    return inventory.power.get(int(cpu), CpuPower())


class CpuSetting(Setting):
    section = "cpu"
    phase = Phase.HOST
    parts = Part.TOPOLOGY | Part.HOST

    def require(self, target: str, planning: Planning) -> None:
        online = planning.inventory.topology.online
        if int(target) not in online:
            raise InputError(f"not online; this machine has CPUs {format_cpus(online)}")


class _IdleSetting(CpuSetting):
    """Together the two keys say which states are off. The rest are switched on, so that a limit can be loosened."""

    topic = Topic.IDLE_STATES

    def changes(self, entry: ResolvedSetting, planning: Planning) -> Iterator[Change | Note]:
        if self.name == BY_NAME and planning.wanted("cpu", entry.target, BY_LATENCY) is not None:
            return
        cpu, states = int(entry.target), self._states(entry.target, planning.inventory)
        before, after = [state.name for state in states if state.disabled], disabled_states(cpu, planning)
        yield Change(IdleStates(cpu), f"CPU {cpu} idle states", before, after, entry.key, self.phase)
        siblings = [other for other in planning.inventory.topology.core_of[cpu] if other != cpu]
        if any(set(after) - set(disabled_states(sibling, planning)) for sibling in siblings):
            yield Note(
                "an SMT sibling keeps these states, and a core stays out of a state only if it is disabled on all "
                "its CPUs; add the siblings for the full effect"
            )

    def project(self, entry: ResolvedSetting, planning: Planning, machine: Projection) -> None:
        if power := machine.power.get(cpu := int(entry.target)):
            disabled = disabled_states(cpu, planning)
            states = (state._replace(disabled=state.name in disabled) for state in power.idle_states)
            machine.power[cpu] = power._replace(idle_states=tuple(states))

    def shell(self, entry: ResolvedSetting, planning: Planning) -> Iterator[Command]:
        limit, names = (planning.wanted("cpu", entry.target, name) for name in (BY_LATENCY, BY_NAME))
        if self.name == BY_LATENCY or limit is None:
            yield ("set_idle_states", EACH_CPU, "" if limit is None else str(limit), *_names(names))

    def _states(self, target: str, inventory: Inventory) -> tuple[IdleState, ...]:
        states = _power(target, inventory).idle_states
        if not states:
            raise InputError("no idle driver is loaded")
        return states


def _names(value: SettingValue | None) -> tuple[str, ...]:
    return value if isinstance(value, tuple) else ()


def disabled_states(cpu: int, planning: Planning) -> list[str]:
    """The states that are off on this CPU once the layout is applied."""
    limit, names = (planning.wanted("cpu", str(cpu), name) for name in (BY_LATENCY, BY_NAME))
    states = _power(str(cpu), planning.inventory).idle_states
    if limit is None and names is None:
        return [state.name for state in states if state.disabled]
    named = {name.lower() for name in _names(names)}
    return [
        state.name
        for state in states
        if state.name.lower() in named or (limit is not None and state.latency_us > number(limit))
    ]


class IdleLatency(_IdleSetting):
    def current(self, target: str, inventory: Inventory) -> SettingValue:
        return max((state.latency_us for state in self._states(target, inventory) if not state.disabled), default=0)

    def meaning(self, target: str, value: SettingValue, inventory: Inventory) -> str | None:
        return ", ".join(
            f"{state.name} {state.latency_us} µs{' off' if state.latency_us > number(value) else ''}"
            for state in self._states(target, inventory)
        )


class IdleNames(_IdleSetting):
    def current(self, target: str, inventory: Inventory) -> SettingValue:
        return tuple(state.name for state in self._states(target, inventory) if state.disabled)

    def offered(self, target: str, inventory: Inventory) -> ValueType:
        return Names(*(state.name for state in self._states(target, inventory)))


def _cpufreq(cpu: str, file: str) -> TextFile:
    return TextFile(f"{CPU_DIR}/cpu{cpu}/cpufreq/{file}")


def _check_policy(entry: ResolvedSetting, planning: Planning) -> Iterator[Note]:
    """CPUs that share a cpufreq policy have one governor and one energy preference between them."""
    policy = _power(entry.target, planning.inventory).policy
    wanted = {cpu: planning.wanted("cpu", str(cpu), entry.key.name) for cpu in policy}
    if any(value not in (None, entry.value) for value in wanted.values()):
        raise InputError(f"CPU {format_cpus(policy)} share one frequency policy, so they need the same value")
    if others := [cpu for cpu, value in wanted.items() if value is None]:
        yield Note(f"this also changes CPU {format_cpus(others)}, in the same frequency policy")


class Governor(CpuSetting):
    """The pstate drivers change the energy preference with it, so it goes a phase before that."""

    phase = Phase.DEVICES
    topic = Topic.FREQUENCY

    def current(self, target: str, inventory: Inventory) -> SettingValue:
        governor = _power(target, inventory).governor
        if governor is None:
            raise InputError("no frequency driver is loaded")
        return governor

    def offered(self, target: str, inventory: Inventory) -> ValueType:
        governors = _power(target, inventory).governors
        return Word(*governors) if governors else self.kind

    def changes(self, entry: ResolvedSetting, planning: Planning) -> Iterator[Change | Note]:
        cpu, power = entry.target, _power(entry.target, planning.inventory)
        yield from _check_policy(entry, planning)
        tunables = (GovernorTunables(int(cpu), power.governor or ""), f"CPU {cpu} {power.governor}")
        preference = (_cpufreq(cpu, _PREFERENCE_FILE), f"CPU {cpu} energy-preference")
        yield Change(
            _cpufreq(cpu, "scaling_governor"),
            f"CPU {cpu} governor",
            power.governor,
            entry.value,
            entry.key,
            self.phase,
            reshapes=planning.wanted("cpu", cpu, "energy-preference") is not None,
            keeps=(tunables, preference) if power.energy_preference else (tunables,),
        )

    def shell(self, entry: ResolvedSetting, planning: Planning) -> Iterator[Command]:
        yield ("set_governor", EACH_CPU, str(entry.value))


class EnergyPreference(CpuSetting):
    topic = Topic.FREQUENCY

    def current(self, target: str, inventory: Inventory) -> SettingValue:
        preference = _power(target, inventory).energy_preference
        if preference is None:
            raise InputError("not supported by this frequency driver")
        return preference

    def offered(self, target: str, inventory: Inventory) -> ValueType:
        power = _power(target, inventory)
        # amd-pstate lists only "performance" under that governor, which the same layout may be about to change.
        # "default" reads back as another name, so it could never be verified.
        names = [name for name in power.energy_preferences if name != "default"]
        return Word(*names) if len(names) > 1 else self.kind

    def changes(self, entry: ResolvedSetting, planning: Planning) -> Iterator[Change | Note]:
        cpu, power = entry.target, _power(entry.target, planning.inventory)
        yield from _check_policy(entry, planning)
        if (planning.wanted("cpu", cpu, "governor") or power.governor) == _PERFORMANCE != entry.value:
            raise InputError('the performance governor allows only "performance"; set governor = "powersave" too')
        if (power.energy_preference or "").startswith(_UNWRITABLE_PREFERENCES):
            raise InputError(f"it is {power.energy_preference}, which the driver would not take back at a revert")
        knob, label = _cpufreq(cpu, _PREFERENCE_FILE), f"CPU {cpu} {self.name}"
        yield Change(knob, label, power.energy_preference, entry.value, entry.key, self.phase)

    def shell(self, entry: ResolvedSetting, planning: Planning) -> Iterator[Command]:
        yield ("step", "sysfs", _cpufreq(EACH_CPU, _PREFERENCE_FILE).path, str(entry.value).replace("-", "_"))


SETTINGS = (
    IdleLatency(BY_LATENCY, USECS, "Disables every idle state that takes longer to leave, and enables the rest."),
    IdleNames(BY_NAME, Names(), "Disables these idle states, and enables the rest."),
    Governor("governor", Word(expected='a name such as "performance"'), "The frequency governor."),
    EnergyPreference(
        "energy-preference",
        Word("performance", "balance_performance", "balance_power", "power"),
        "How the processor itself trades speed for power.",
    ),
)
