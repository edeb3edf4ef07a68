"""The share of its time that each CPU spends in each idle state."""

from collections.abc import Mapping

from tuitune.discover.round_robin import RoundRobin
from tuitune.discover.sysfs import CPU_DIR
from tuitune.model.host import CpuPower
from tuitune.system.files import Files

_CPUS_A_TICK = 24


class IdleSampler:
    """A file for each state of each CPU, so on a large machine the CPUs take turns and their shares span more time."""

    def __init__(self, files: Files) -> None:
        self._files = files
        self._round_robin = RoundRobin(_CPUS_A_TICK)
        self._last: dict[int, tuple[float, dict[str, int]]] = {}
        self._shares: dict[int, Mapping[str, float]] = {}

    def sample(self, power: Mapping[int, CpuPower], now: float) -> Mapping[int, Mapping[str, float]]:
        cpus = [cpu for cpu, settings in power.items() if settings.idle_states]
        for cpu in {*self._round_robin.take(cpus), *(cpu for cpu in cpus if cpu not in self._shares)}:
            directory = f"{CPU_DIR}/cpu{cpu}/cpuidle"
            microseconds = {
                state.name: spent
                for state in power[cpu].idle_states
                if (spent := self._files.integer(f"{directory}/state{state.number}/time")) is not None
                and 0 <= spent < 1 << 64
            }
            then, before = self._last.get(cpu, (now, {}))
            self._last[cpu] = now, microseconds
            if now > then:
                spans = {name: max(spent - before.get(name, spent), 0) for name, spent in microseconds.items()}
                # A state's time is credited on leaving it, so one long sleep can exceed the interval.
                whole = max((now - then) * 1e6, sum(spans.values()))
                self._shares[cpu] = {name: span / whole for name, span in spans.items()}
        return self._shares
