"""The one-character marks on a CPU."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from statistics import mode
from typing import NamedTuple

from rich.style import Style

from tuitune.advice.finding import Finding
from tuitune.engine.applied import Drift
from tuitune.model.inventory import HopKey
from tuitune.ui.tabs.map.scene import InventoryIndex, Scene
from tuitune.ui.toolkit.palette import Palette


class Mark(NamedTuple):
    glyph: str
    style: Callable[[Palette], Style]
    word: str
    meaning: str


PATH = Mark("»", lambda palette: palette.path, "path", "On the selection's path, with the cost from the hop before")
FLOATING = Mark(
    "~", lambda palette: palette.muted, "floats", "A thread that is not held to one core, where it last ran"
)
STAGED = Mark("*", lambda palette: palette.staged, "staged", "Where it will be once applied")
FINDING = Mark("!", lambda palette: palette.warning, "finding", "A finding concerns it")
STARVED = Mark("W", lambda palette: palette.error, "waits", "A thread waits for this CPU a fifth of the time or more")
DRIFT = Mark("≠", lambda palette: palette.error, "drifted", "Something has moved since it was applied")
ISOLATED = Mark("i", lambda palette: palette.accent, "isolated", "Isolated from the scheduler, or nohz_full")
OUTSIDE_CPUSET = Mark("x", lambda palette: palette.muted, "outside cpuset", "Outside the cpuset that tuitune runs in")
IDLE_TUNED = Mark("w", lambda palette: palette.good, "idle-tuned", "Wakes quickly: some idle states are disabled")
GOVERNOR = Mark(
    "g", lambda palette: palette.good, "governor", "Has another frequency governor or energy preference than most"
)
PERFORMANCE = Mark("P", lambda palette: palette.muted, "P-core", "A performance core")
EFFICIENCY = Mark("E", lambda palette: palette.muted, "E-core", "An efficiency core")

MARKS = (
    PATH,
    FLOATING,
    STAGED,
    FINDING,
    STARVED,
    DRIFT,
    ISOLATED,
    OUTSIDE_CPUSET,
    IDLE_TUNED,
    GOVERNOR,
    PERFORMANCE,
    EFFICIENCY,
)


@lru_cache(maxsize=1)
def traits_of(index: InventoryIndex) -> dict[int, list[Mark]]:
    """What is special about each CPU, the most telling first."""
    topology, power = index.inventory.topology, index.inventory.power
    policies = {cpu: (settings.governor, settings.energy_preference) for cpu, settings in power.items()}
    usual = mode(policies.values()) if policies else None
    marked: Mapping[Mark, Iterable[int]] = {
        ISOLATED: topology.isolated | topology.nohz_full,
        IDLE_TUNED: (cpu for cpu, settings in power.items() if any(state.disabled for state in settings.idle_states)),
        GOVERNOR: (cpu for cpu, policy in policies.items() if policy != usual),
        OUTSIDE_CPUSET: topology.outside_cpuset,
        PERFORMANCE: (cpu.id for cpu in topology.cpus if cpu.kind == "P"),
        EFFICIENCY: (cpu.id for cpu in topology.cpus if cpu.kind == "E"),
    }
    traits: dict[int, list[Mark]] = {}
    for mark, cpus in marked.items():
        for cpu in cpus:
            traits.setdefault(cpu, []).append(mark)
    return traits


class Alerts(NamedTuple):
    hops: Mapping[HopKey, Mark]
    cpus: Mapping[int, Mark]
    remote: frozenset[HopKey] = frozenset()  # threads that are away from their memory


def alerts_of(faults: Sequence[Finding], drifts: Iterable[Drift], scene: Scene) -> Alerts:
    hops = {key: FINDING for finding in faults for key in finding.hops}
    drifted = [drift.change.hop for drift in drifts if drift.change.hop]
    cpus = {cpu: FINDING for finding in faults for cpu in finding.cpus}
    cpus |= {cpu: STARVED for key in scene.starved - scene.staged.keys() if (cpu := scene.cpu_of(key)) is not None}
    cpus |= {cpu: DRIFT for key in drifted if (cpu := scene.cpu_of(key)) is not None}
    remote = frozenset(key for finding in faults if finding.rule == "memory-remote" for key in finding.hops)
    return Alerts(hops | dict.fromkeys(drifted, DRIFT), cpus, remote)
