"""A result in words and as JSON, for the command and the TUI alike. Every text is safe to print."""

from collections import Counter
from collections.abc import Iterator, Sequence
from math import floor, log10
from typing import Any, NamedTuple

from tuitune.model.text import counted, printable
from tuitune.noise.earlier import Earlier
from tuitune.noise.gaps import SHORTEST_GAP_NS
from tuitune.noise.result import CpuNoise, Gaps, Noise, Source, Tally
from tuitune.wording.numbers import compact, duration

_BAR_WIDTH = 30
_STEPS = (1, 2, 5, 10)


class SourceRow(NamedTuple):
    """Counts and times are per second, so that watches of different lengths compare."""

    cpu: int
    source: Source
    rate: str
    time: str
    longest: str
    before: str


def headline(noise: Noise, earlier: Earlier | None, applies: Sequence[int]) -> str:
    parts = [f"{noise.seconds:.1f} s of {noise.method}", *(["simulated"] if noise.is_simulated else [])]
    if earlier:
        added, reverted = set(applies) - set(earlier.applies), set(earlier.applies) - set(applies)
        change = f"apply {min(added)}" if added else f"the revert of apply {max(reverted)}" if reverted else ""
        ago = f"{earlier.age:.0f} s ago" if earlier.age < 120 else f"{earlier.age / 60:.0f} min ago"
        parts.append(f"beside the watch {f'before {change}, ' if change else ''}{ago}")
    return " · ".join(parts)


def summary(cpu: CpuNoise, noise: Noise, earlier: Earlier | None) -> str:
    parts = [_totals(cpu, noise)]
    if earlier:
        parts.append(f"before: {_totals(_on(cpu.cpu, earlier.noise), earlier.noise)}")
    parts += [f"{each.name} ran {(each.tally.seconds or 0) / noise.seconds:.0%}" for each in cpu.workload[:2]]
    if cpu.lost_events:
        parts.append(f"{counted(cpu.lost_events, 'event')} lost, so there was more")
    return f"CPU {cpu.cpu}: {' · '.join(parts)}"


def _totals(cpu: CpuNoise, noise: Noise) -> str:
    rate = f"{compact(sum(source.tally.times for source in cpu.sources) / noise.seconds)} times a second"
    return f"{cpu.taken / noise.seconds:.2%} taken, {rate}" if noise.method == "tracepoints" else f"taken {rate}"


def _on(cpu: int, noise: Noise) -> CpuNoise:
    return next(each for each in noise.cpus if each.cpu == cpu)


def source_rows(cpu: CpuNoise, noise: Noise, earlier: Earlier | None) -> Iterator[SourceRow]:
    """Those that are gone since the earlier result come last."""
    before = {source[:2]: source for source in reversed(_on(cpu.cpu, earlier.noise).sources)} if earlier else {}
    names = {source[:2] for source in (*cpu.sources, *cpu.workload)}
    gone = [source._replace(tally=Tally(0)) for key, source in reversed(before.items()) if key not in names]
    for source in (*cpu.sources, *gone):
        tally, was = source.tally, ""
        if earlier:
            old = before[source[:2]].tally if source[:2] in before else None
            was = "none" if old is None else _time(old, earlier.noise) or f"{_rate(old, earlier.noise)}/s"
        longest = "" if tally.longest is None else duration(tally.longest)
        rate = _rate(tally, noise) if tally.times else "gone"
        yield SourceRow(cpu.cpu, source, rate, _time(tally, noise), longest, was)


def _rate(tally: Tally, noise: Noise) -> str:
    rate = tally.times / noise.seconds
    return f"{rate:.1f}" if rate < 9.95 else compact(rate)


def _time(tally: Tally, noise: Noise) -> str:
    return "" if tally.seconds is None else duration(tally.seconds / noise.seconds)


def described(source: Source) -> str:
    is_said = source.owner is None or source.owner.rpartition(" ")[2] in source.name.split()
    return printable(source.name if is_said else f"{source.name} ({source.owner})")


def gap_lines(cpu: CpuNoise, noise: Noise, earlier: Earlier | None) -> list[str]:
    if cpu.gaps is None:
        return []
    lines = [f"Gaps: {_gap_figures(cpu.gaps, noise)}"]
    if earlier and (old := _on(cpu.cpu, earlier.noise).gaps):
        lines.append(f"Before: {_gap_figures(old, earlier.noise)}")
    counts = Counter[float]()
    for bound, count in cpu.gaps.histogram:
        decade = 10.0 ** floor(log10(bound))
        counts[round(next(step for step in _STEPS if bound <= step * decade) * decade, 12)] += count
    for bound, count in sorted(counts.items()):
        # By the logarithm, or the rare long gaps that matter would not show.
        bar = "#" * (1 + round((_BAR_WIDTH - 1) * log10(count) / log10(max(*counts.values(), 2))))
        lines.append(f"  up to {duration(bound):>7} {count:>8,}  {bar}")
    return lines


def _gap_figures(gaps: Gaps, noise: Noise) -> str:
    if not gaps.total:
        return f"none of {SHORTEST_GAP_NS} ns or more"
    figures = [f"p{percent:g} {duration(gaps.percentile(percent))}" for percent in (50, 99, 99.9)]
    share = f"{gaps.total:,}, {gaps.seconds / noise.seconds:.2%} of the time"
    return " · ".join([share, *figures, f"longest {duration(gaps.longest)}"])


def as_data(noise: Noise, earlier: Earlier | None = None) -> dict[str, Any]:
    return {
        "method": noise.method,
        "seconds": noise.seconds,
        "simulated": noise.is_simulated,
        "cpus": [_cpu_data(each) for each in noise.cpus],
        "notes": list(noise.notes),
        "before": earlier and as_data(earlier.noise._replace(is_simulated=noise.is_simulated)),
    }


def _cpu_data(cpu: CpuNoise) -> dict[str, Any]:
    data = {
        "cpu": cpu.cpu,
        "sources": [_source_data(source) for source in cpu.sources],
        "workload": [_source_data(source) for source in cpu.workload],
        "lost_events": cpu.lost_events,
    }
    if gaps := cpu.gaps:
        data["gaps"] = {
            "count": gaps.total,
            "seconds": gaps.seconds,
            "p50": gaps.percentile(50),
            "p99": gaps.percentile(99),
            "longest": gaps.longest,
            "histogram": [{"up_to": bound, "count": count} for bound, count in gaps.histogram],
        }
    return data


def _source_data(source: Source) -> dict[str, Any]:
    return {
        "kind": source.kind,
        "name": source.name,
        "owner": source.owner,
        "count": source.tally.times,
        "seconds": source.tally.seconds,
        "longest": source.tally.longest,
        "remedy": source.remedy and source.remedy.text,
    }
