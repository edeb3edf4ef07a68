"""A matrix in words and as data."""

import time
from typing import Any, NamedTuple

import numpy as np

from tuitune.latency.matrix import LatencyMatrix
from tuitune.model.cpus import format_cpus
from tuitune.model.text import counted, printable

METHOD_WORDS = {
    "cas": "cas (one shared line)",
    "load-store": "load-store (two lines)",
    None: "method not stated",
}
_AGE_UNITS = ((86400, "day"), (3600, "hour"), (60, "minute"))


class Tier(NamedTuple):
    """The measured pairs at one distance."""

    name: str
    median: float
    low: float
    high: float
    penalty: float | None = None  # against the pairs inside one group

    @property
    def wording(self) -> str:
        """Such as "4.2× across CCDs"."""
        return f"{self.penalty:.1f}× {self.name}" if self.penalty else self.name


def nanoseconds(value: float) -> str:
    return f"{value:.1f}" if value < 9.95 else f"{value:.0f}"


def tiers(matrix: LatencyMatrix) -> list[Tier]:
    group = matrix.numbered(group.cpus for group in matrix.groups)
    package = np.array([matrix.group_of[cpu].package or 0 for cpu in matrix.cpus])
    same_group, same_package = group[:, None] == group, package[:, None] == package
    noun, known = printable(matrix.group_noun), np.isfinite(matrix.ns)

    def tier(name: str, cells: Any, base: Tier | None = None) -> Tier | None:
        values = matrix.ns[cells & known]
        if not len(values):
            return None
        median = float(np.median(values))
        return Tier(name, median, float(values.min()), float(values.max()), median / base.median if base else None)

    inside = tier(f"same {noun}", same_group & ~matrix.siblings)
    found = (
        tier("same core", matrix.siblings),
        inside,
        tier(f"across {noun}s", ~same_group & same_package, inside),
        tier("across sockets", ~same_package, inside),
    )
    return [tier for tier in found if tier]


def subject(matrix: LatencyMatrix) -> str:
    counts = f"{counted(len(matrix.cpus), 'CPU')} in {counted(len(matrix.groups), matrix.group_noun)}"
    return printable(" · ".join(filter(None, (matrix.model, counts))))


def provenance(matrix: LatencyMatrix, now: float | None = None) -> str:
    """With its age at `now`; without that, with its date."""
    if matrix.taken_at is None:
        return matrix.origin
    if now is None:
        return f"{matrix.origin} {time.strftime('%Y-%m-%d %H:%M', time.localtime(matrix.taken_at))}"
    return f"{matrix.origin} {_age(now - matrix.taken_at)}"


def headline(matrix: LatencyMatrix, now: float | None = None) -> str:
    """Says which method gave the numbers, and where they are from."""
    return f"{METHOD_WORDS[matrix.method]} · ns, half a round trip · {provenance(matrix, now)}"


def caveats(matrix: LatencyMatrix) -> list[str]:
    by_reason: dict[str, list[int]] = {}
    for cpu, why in matrix.skipped.items():
        by_reason.setdefault(why, []).append(cpu)
    notes = [f"CPU {format_cpus(cpus)} skipped: {printable(why)}" for why, cpus in by_reason.items()]
    if matrix.pairs_estimated:
        notes.append(f"{counted(matrix.pairs_estimated, 'pair')} estimated from {matrix.pairs_known:,} measured")
    if matrix.virtual:
        notes.append("Inside a VM: virtual CPUs may move between the host's cores, and these numbers with them")
    if matrix.origin == "imported":
        notes.append("Groups were found from the numbers alone")
    return notes


def as_data(matrix: LatencyMatrix) -> dict[str, Any]:
    """The JSON of `tuitune latency`. It holds no estimates."""
    return {
        "method": matrix.method,
        "cpus": matrix.cpus,
        "ns": np.where(np.isnan(matrix.ns), np.array(None), matrix.ns.round(3)).tolist(),
        "groups": [group.cpus for group in matrix.groups],
        "seconds": matrix.seconds,
        "spread": np.where(np.isnan(matrix.spread), np.array(None), matrix.spread.round(3)).tolist(),
        "skipped": [{"cpu": cpu, "reason": why} for cpu, why in matrix.skipped.items()],
        "origin": matrix.origin,
        "taken_at": matrix.taken_at,
        "virtual": matrix.virtual,
    }


def _age(seconds: float) -> str:
    for length, unit in _AGE_UNITS:
        if seconds >= length:
            return f"{counted(int(seconds // length), unit)} ago"
    return "just now"
