"""The one-character marks on a CPU."""

from collections.abc import Iterable, Mapping, Sequence
from statistics import mode
from typing import TYPE_CHECKING, NamedTuple

from rich.style import Style

from tuitune.engine.applied import Drift
from tuitune.model.inventory import HopKey, Inventory
from tuitune.ui.tabs.map.scene import Scene
from tuitune.ui.toolkit.palette import Palette

if TYPE_CHECKING:
    from tuitune.advice.finding import Finding


class Mark(NamedTuple):
    glyph: str
    role: str  # a style of the palette
    word: str
    meaning: str

    def style(self, palette: Palette) -> Style:
        style: Style = getattr(palette, self.role)
        return style


PATH = Mark("»", "path", "path", "On the selection's path, with the cost from the hop before")
FLOATING = Mark("~", "muted", "floats", "A thread that is not held to one core, where it last ran")
STAGED = Mark("*", "staged", "staged", "Where it will be once applied")
FINDING = Mark("!", "warning", "finding", "A finding concerns it")
DRIFT = Mark("≠", "error", "drifted", "Something has moved since it was applied")
ISOLATED = Mark("i", "accent", "isolated", "Isolated from the scheduler, or nohz_full")
CLOSED = Mark("x", "muted", "outside cpuset", "Outside the cpuset that tuitune runs in")
AWAKE = Mark("w", "good", "idle-tuned", "Wakes quickly: some idle states are disabled")
TUNED = Mark("g", "good", "governor", "Has another frequency governor or energy preference than most")
PERFORMANCE = Mark("P", "muted", "P-core", "A performance core")
EFFICIENCY = Mark("E", "muted", "E-core", "An efficiency core")

MARKS = (PATH, FLOATING, STAGED, FINDING, DRIFT, ISOLATED, CLOSED, AWAKE, TUNED, PERFORMANCE, EFFICIENCY)


def traits_of(inventory: Inventory) -> dict[int, list[Mark]]:
    """What is special about each CPU, the most telling first."""
    topology, power = inventory.topology, inventory.power
    policies = {cpu: (settings.governor, settings.energy_preference) for cpu, settings in power.items()}
    usual = mode(policies.values()) if policies else None
    holders: Mapping[Mark, Iterable[int]] = {
        ISOLATED: topology.isolated | topology.nohz_full,
        AWAKE: (cpu for cpu, settings in power.items() if any(state.disabled for state in settings.idle_states)),
        TUNED: (cpu for cpu, policy in policies.items() if policy != usual),
        CLOSED: topology.outside_cpuset,
        PERFORMANCE: (cpu.id for cpu in topology.cpus if cpu.kind == "P"),
        EFFICIENCY: (cpu.id for cpu in topology.cpus if cpu.kind == "E"),
    }
    traits: dict[int, list[Mark]] = {}
    for mark, cpus in holders.items():
        for cpu in cpus:
            traits.setdefault(cpu, []).append(mark)
    return traits


class Alerts(NamedTuple):
    hops: Mapping[HopKey, Mark]
    cpus: Mapping[int, Mark]


def alerts_of(faults: Sequence["Finding"], drifts: Iterable[Drift], scene: Scene) -> Alerts:
    hops = {key: FINDING for finding in faults for key in finding.hops}
    drifted = [drift.change.hop for drift in drifts if drift.change.hop]
    cpus = {cpu: FINDING for finding in faults for cpu in finding.cpus}
    cpus |= {cpu: DRIFT for key in drifted if (cpu := scene.cpu_of(key)) is not None}
    return Alerts(hops | dict.fromkeys(drifted, DRIFT), cpus)
