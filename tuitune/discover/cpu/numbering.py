"""From what either topology reader saw to the one model, so that both number a machine alike."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import Literal, NamedTuple

from tuitune.model.topology import Cpu, Topology

Kind = Literal["P", "E"]

# A little core offers well under this share of a big one; cores of one design differ by a few percent.
_LITTLE_CAPACITY = 0.85
_ATOM_CLUSTER_CORES = 3
_FIRST_ZEN = 0x17
# Zen 3 and later have one L3 to a die, except for single-die APUs and Zen 4c. By family, the model's high digit.
_NOT_ONE_L3_A_CCD = {0x19: (0x4, 0x5, 0x7, 0xA), 0x1A: (0x2, 0x6)}


class CpuPosition(NamedTuple):
    """Where a CPU is. `core`, `l2`, `l3` and `package` are any values that CPUs sharing one have in common."""

    cpu: int
    core: Hashable = None
    l2: Hashable = None
    l3: Hashable = None
    l3_bytes: int | None = None
    node: int | None = None
    package: Hashable = None
    package_id: int | None = None
    kind: Kind | None = None
    capacity: int | None = None
    top_mhz: int | None = None


class CpuModel(NamedTuple):
    name: str | None = None
    vendor: str | None = None
    family: int | None = None
    model: int | None = None


def number_machine(placements: Iterable[CpuPosition], processor: CpuModel) -> Topology:
    by_cpu = sorted(placements, key=lambda place: place.cpu)
    packages = _package_numbers(by_cpu)
    in_order = sorted(by_cpu, key=lambda place: (packages.get(place.package, 0), place.node or 0))
    cores = _ranks(place.core for place in in_order)
    l3s = _ranks(place.l3 for place in in_order)
    cpus = tuple(
        Cpu(place.cpu, cores.get(place.core), l3s.get(place.l3), place.node, packages.get(place.package), kind)
        for place, kind in zip(by_cpu, _kinds(by_cpu, processor), strict=True)
    )
    return Topology(
        cpus,
        model=" ".join((processor.name or "").split()) or None,
        l3_word=_l3_word(processor),
        l3_bytes={l3s[place.l3]: place.l3_bytes for place in by_cpu if place.l3 is not None and place.l3_bytes},
        top_mhz={place.cpu: place.top_mhz for place in by_cpu if place.top_mhz},
    )


def _ranks(keys: Iterable[Hashable]) -> dict[Hashable, int]:
    return {key: rank for rank, key in enumerate(dict.fromkeys(key for key in keys if key is not None))}


def _package_numbers(placements: Sequence[CpuPosition]) -> dict[Hashable, int]:
    """The kernel's ids, unless it gives none, as on POWER."""
    ids = {place.package: place.package_id for place in placements if place.package is not None}
    known = {package: number for package, number in ids.items() if number is not None and number >= 0}
    return known if len(known) == len(ids) else _ranks(ids)


def _kinds(placements: Sequence[CpuPosition], processor: CpuModel) -> Sequence[Kind | None]:
    """Clock speeds are no evidence: the best cores of an ordinary processor boost higher too."""
    stated = [place.kind for place in placements]
    if {"P", "E"} <= set(stated):
        return stated
    biggest = max((place.capacity or 0 for place in placements), default=0)
    little = [(place.capacity or biggest) < _LITTLE_CAPACITY * biggest for place in placements]
    if not any(little) and processor.vendor == "GenuineIntel":
        # Before the kernel named the kinds, only this told them apart: Atom cores share their L2.
        cores_in = Counter(l2 for l2, _ in {(place.l2, place.core) for place in placements} if l2 is not None)
        little = [cores_in[place.l2] >= _ATOM_CLUSTER_CORES for place in placements]
    if any(little) and not all(little):
        return ["E" if is_little else "P" for is_little in little]
    return [None] * len(placements)


def _l3_word(processor: CpuModel) -> Literal["CCD", "CCX", "L3"]:
    family = processor.family
    if family is None:
        # Every Zen L3 is a CCX, whether or not it is also a whole die.
        return "CCX" if any(brand in (processor.name or "") for brand in ("AMD EPYC", "AMD Ryzen")) else "L3"
    if processor.vendor != "AuthenticAMD" or family < _FIRST_ZEN:
        return "L3"
    return "CCX" if family == _FIRST_ZEN or (processor.model or 0) >> 4 in _NOT_ONE_L3_A_CCD.get(family, ()) else "CCD"
