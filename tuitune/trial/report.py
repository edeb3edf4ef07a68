"""A trial's results as a table and a strip plot, and as a note for the history."""

from collections import Counter
from collections.abc import Iterator
from textwrap import wrap
from typing import NamedTuple

from rich.cells import cell_len, set_cell_size
from rich.style import Style

from tuitune.latency.heatmap.styles import PLAIN, StyledLine
from tuitune.model.text import counted, printable
from tuitune.trial.comparison import Comparison, fewest_rounds, narrow
from tuitune.trial.metrics import Metric
from tuitune.trial.results import Results, Series

_HEADINGS = ("median", "worst", "spread", "change", "95% interval", "verdict")
_WIDEST_PLOT = 80


class Tones(NamedTuple):
    strong: Style = Style(bold=True)
    muted: Style = Style(dim=True)
    better: Style = Style(color="green", bold=True)
    worse: Style = Style(color="red", bold=True)

    def of(self, comparison: Comparison | None) -> Style:
        return {"better": self.better, "worse": self.worse}.get(comparison.verdict if comparison else "", PLAIN)


def report(results: Results, tones: Tones, width: int) -> list[StyledLine]:
    metric = results.metric
    way = f" · {'higher' if metric.higher_is_better else 'lower'} is better · {counted(len(results.rounds), 'round')}"
    rows = [(results.present.name, results.present), *_named_rows(results.layouts)]
    sections: list[list[StyledLine]] = [
        [[(printable(metric.title), tones.strong), (way, tones.muted)]],
        _table(rows, metric, tones, width),
        _strip_plot(rows, metric, tones, width),
        list(_other_metrics(results, tones)),
        [[(line, tones.muted)] for hint in _hints(results) for line in wrap(hint, max(width, 20))],
    ]
    return [line for section in sections if section for line in (*section, [])][:-1]


def outcome(series: Series) -> str:
    """Such as "better, -12.0% (-14.1% to -9.8%)"."""
    assert series.comparison
    verdict = "too noisy to tell" if series.comparison.why_unclear == "noisy" else series.comparison.verdict
    return f"{verdict}, {_percent(series.comparison.change)} ({_interval(series.comparison)})"


def history_note(results: Results) -> str:
    show = results.metric.show
    verdicts = (f"{printable(series.name)} {outcome(series)}" for series in results.layouts)
    return "\n".join(
        [
            f"Trial: {'; '.join(verdicts)}",
            printable(results.command),
            f"{printable(results.metric.title)} over {counted(len(results.rounds), 'round')}",
            f"{results.present.name}: {show(results.present.median)}",
            *(
                f"{name}: {show(series.median)}{'' if series in results.layouts else f', {outcome(series)}'}"
                for name, series in _named_rows(results.layouts)
            ),
        ]
    )


def _named_rows(layouts: list[Series]) -> Iterator[tuple[str, Series]]:
    for series in layouts:
        yield printable(series.name), series
        yield from ((f" + {step.name}", step) for step in series.steps)


def _table(rows: list[tuple[str, Series]], metric: Metric, tones: Tones, width: int) -> list[StyledLine]:
    cells = [_cells(series, metric) for _, series in rows]
    widths = [max(map(len, column)) for column in zip(_HEADINGS, *cells, strict=True)]
    name_width = _name_width(rows, width - sum(widths) - 2 * len(widths))

    def line(name: str, texts: tuple[str, ...], style: Style, verdict_style: Style) -> StyledLine:
        numbers = "".join(f"  {text:>{size}}" for text, size in zip(texts[:-1], widths, strict=False))
        return [(_name(name, name_width) + numbers, style), (f"  {texts[-1]}", verdict_style)]

    body = (
        line(name, texts, PLAIN, tones.of(series.comparison)) for (name, series), texts in zip(rows, cells, strict=True)
    )
    return [line("", _HEADINGS, tones.muted, tones.muted), *body]


def _cells(series: Series, metric: Metric) -> tuple[str, ...]:
    found = series.comparison
    return (
        metric.show(series.median),
        metric.show(series.worst),
        "" if series.spread is None else _percent(series.spread).removeprefix("+"),
        *((_percent(found.change), _interval(found), found.verdict) if found else ("", "", "")),
    )


def _strip_plot(rows: list[tuple[str, Series]], metric: Metric, tones: Tones, width: int) -> list[StyledLine]:
    """A mark for each run on one axis, where a median would hide bands."""
    name_width = _name_width(rows, width // 3)
    size = max(min(width - name_width - 2, _WIDEST_PLOT), 20)
    every_run = [run for _, series in rows for run in series.runs]
    low, high = min(every_run), max(every_run)
    lines: list[StyledLine] = []
    for name, series in rows:
        counts = Counter(round((run - low) / ((high - low) or 1) * (size - 1)) for run in series.runs)
        style = tones.of(series.comparison) or tones.strong
        marks = [(_mark(counts[x]), style) if counts[x] else ("·", tones.muted) for x in range(size)]
        lines.append([(_name(name, name_width) + "  ", PLAIN), *marks])
    ends = metric.show(low), metric.show(high)
    key = "● one run, 2-9 several, # more" if size > 52 else ""
    axis = ends[0] + key.center(size - len(ends[0]) - len(ends[1])) + ends[1]
    return [*lines, [(" " * (name_width + 2) + axis, tones.muted)]]


def _other_metrics(results: Results, tones: Tones) -> Iterator[StyledLine]:
    for metric in results.metrics[1:]:
        for series in results.by(metric):
            assert series.comparison
            which = f"{printable(series.name)}: " if len(results.layouts) > 1 else ""
            figures = f"{metric.show(series.median)}, {_percent(series.comparison.change)}, "
            yield [
                (f"{which}{metric.title} ", tones.muted),
                (figures, PLAIN),
                (series.comparison.verdict, tones.of(series.comparison)),
            ]


def _hints(results: Results) -> Iterator[str]:
    if any(series.steps for series in results.layouts):
        yield "Each + step is compared with the step before it."
    if results.layouts[0].comparison and results.layouts[0].comparison.why_unclear == "few-rounds":
        yield f"A verdict needs at least {fewest_rounds(results.risk_of_each)} rounds."
    unclear: dict[str, list[str]] = {}
    for name, series in _named_rows(results.layouts):
        if series.comparison and series.comparison.interval and series.comparison.why_unclear:
            unclear.setdefault(_explanation(series.comparison, results), []).append(name.strip())
    for explanation, names in unclear.items():
        yield f"{', '.join(names)}: {explanation}."
    if results.ending == "time" and not results.is_settled:
        yield "The time ran out. `tuitune trial --max-minutes` gives more."


def _explanation(comparison: Comparison, results: Results) -> str:
    assert comparison.interval
    if comparison.why_unclear == "noisy":
        return "too noisy to tell"
    low, high = comparison.interval
    least = "nothing" if low <= 0 <= high else f"less than {results.trivial * 100:g}%"
    return f"the change may be {least}, and is at most {narrow(results.trivial) * 100:g}%"


def _name_width(rows: list[tuple[str, Series]], room: int) -> int:
    return min(max(cell_len(name) for name, _ in rows), max(room, 12))


def _name(name: str, width: int) -> str:
    """The end of a name is what tells files in one folder, or a sweep's values, apart."""
    return set_cell_size(name if len(name) <= width else f"…{name[1 - width :]}", width)


def _mark(count: int) -> str:
    return "●" if count == 1 else str(count) if count < 10 else "#"


def _interval(comparison: Comparison) -> str:
    return " to ".join(map(_percent, comparison.interval)) if comparison.interval else "too few rounds"


def _percent(share: float) -> str:
    return f"{share:+.1%}" if abs(share) < 0.9995 else f"{share:+.0%}"
