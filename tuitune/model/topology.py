"""Which CPUs share a core, a cache, a NUMA node and a package."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import Literal, NamedTuple

from tuitune.model.cpus import CpuSet, format_cpus


class Cpu(NamedTuple):
    """An online hardware thread. `core` and `l3` are numbered across the machine; None is unknown or absent."""

    id: int
    core: int | None = None
    l3: int | None = None
    node: int | None = None
    package: int | None = None
    kind: Literal["P", "E"] | None = None


class Domain(NamedTuple):
    """A box on the map: the CPUs of one L3 cache or, where there is none, of one node and package."""

    label: str
    cpus: CpuSet
    cores: tuple[tuple[int, ...], ...]
    l3: int | None
    l3_bytes: int | None
    nodes: tuple[int, ...]
    package: int | None


class Distance(IntEnum):
    SAME_CPU = 0
    SAME_CORE = 1
    SAME_L3 = 2
    SAME_NODE = 3
    REMOTE = 4


@dataclass(frozen=True)
class Topology:
    cpus: tuple[Cpu, ...]
    model: str | None = None
    l3_word: Literal["CCD", "CCX", "L3"] = "L3"
    l3_bytes: Mapping[int, int] = field(default_factory=dict)
    offline: CpuSet = frozenset()
    isolated: CpuSet = frozenset()
    nohz_full: CpuSet = frozenset()
    outside_cpuset: CpuSet = frozenset()  # online, but closed to tuitune's own process
    top_mhz: Mapping[int, int] = field(default_factory=dict, compare=False)  # by CPU, where it is known

    @cached_property
    def by_id(self) -> Mapping[int, Cpu]:
        return {cpu.id: cpu for cpu in self.cpus}

    @cached_property
    def online(self) -> CpuSet:
        return frozenset(self.by_id)

    @cached_property
    def domains(self) -> tuple[Domain, ...]:
        groups: dict[object, list[Cpu]] = {}
        for cpu in self.cpus:
            groups.setdefault((cpu.package, cpu.node) if cpu.l3 is None else cpu.l3, []).append(cpu)
        ordered = sorted(groups.values(), key=lambda cpus: (cpus[0].package or 0, cpus[0].node or 0, cpus[0].id))
        return tuple(self._domain(cpus) for cpus in ordered)

    @cached_property
    def domain_of(self) -> Mapping[int, Domain]:
        return {cpu: domain for domain in self.domains for cpu in domain.cpus}

    @cached_property
    def core_of(self) -> Mapping[int, tuple[int, ...]]:
        """Each CPU's physical core, as its hardware threads."""
        return {cpu: core for domain in self.domains for core in domain.cores for cpu in core}

    @cached_property
    def nodes(self) -> Mapping[int | None, CpuSet]:
        return {
            node: frozenset(cpu.id for cpu in self.cpus if cpu.node == node) for node in {cpu.node for cpu in self.cpus}
        }

    def choice_of(self, node: int | None) -> int | None:
        """A device's node, or None where it has none with CPUs or the machine has no other."""
        return node if len(self.nodes) > 1 and node in self.nodes else None

    @cached_property
    def open_cpus(self) -> CpuSet:
        """Someone has set the others aside for a purpose that tuitune does not know."""
        return self.online - self.isolated - self.nohz_full - self.outside_cpuset or self.online

    @cached_property
    def slow(self) -> CpuSet:
        return frozenset(cpu.id for cpu in self.cpus if cpu.kind == "E")

    @cached_property
    def low_power(self) -> CpuSet:
        """E cores outside the L3 cache that the other cores have, as on Meteor Lake."""
        has_l3 = any(cpu.l3 is not None for cpu in self.cpus)
        return frozenset(cpu.id for cpu in self.cpus if has_l3 and cpu.kind == "E" and cpu.l3 is None)

    def distance(self, one: int, other: int) -> Distance:
        if other in self.core_of[one]:
            return Distance.SAME_CPU if one == other else Distance.SAME_CORE
        first, second = self.by_id[one], self.by_id[other]
        if first.l3 is not None and first.l3 == second.l3:
            return Distance.SAME_L3
        return Distance.SAME_NODE if (first.node, first.package) == (second.node, second.package) else Distance.REMOTE

    def describe(self, cpus: Iterable[int] | None) -> str:
        """A mask in the operator's words: "any" where it holds every CPU that is not isolated."""
        if cpus is None:
            return "?"
        return "any" if self.is_unpinned(frozenset(cpus)) else format_cpus(cpus)

    @cached_property
    def unpinned(self) -> CpuSet:
        """The mask that "any" stands for. Isolated CPUs are not load-balanced, so it leaves them out."""
        return self.online - self.isolated or self.online

    def is_unpinned(self, cpus: CpuSet) -> bool:
        return self.unpinned <= cpus

    def _domain(self, cpus: list[Cpu]) -> Domain:
        cores: dict[object, list[int]] = {}
        for cpu in cpus:
            cores.setdefault(("alone", cpu.id) if cpu.core is None else cpu.core, []).append(cpu.id)
        first = cpus[0]
        if first.l3 is not None:
            label = f"{self.l3_word} {first.l3}"
        else:
            label = "CPUs" if first.node is None else f"Node {first.node}"
        return Domain(
            label=label,
            cpus=frozenset(cpu.id for cpu in cpus),
            cores=tuple(map(tuple, cores.values())),
            l3=first.l3,
            l3_bytes=None if first.l3 is None else self.l3_bytes.get(first.l3),
            nodes=tuple(sorted({cpu.node for cpu in cpus if cpu.node is not None})),
            package=first.package,
        )
