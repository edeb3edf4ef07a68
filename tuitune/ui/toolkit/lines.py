"""Rows of styled text. They are never parsed as markup, so a name stays a name."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from textwrap import wrap

from rich.cells import cell_len, set_cell_size
from rich.style import Style
from rich.text import Text

from tuitune.model.text import printable
from tuitune.ui.toolkit.palette import Palette

Span = tuple[str, Style]
Line = list[Span]

PLAIN = Style.null()
LEVELS = "▁▂▃▄▅▆▇█"
_NARROWEST_PARAGRAPH = 10


def width_of(line: Iterable[Span]) -> int:
    return cell_len("".join([text for text, _ in line]))


def widest(texts: Iterable[str]) -> int:
    return max(map(cell_len, texts), default=0)


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def clip(text: str, width: int) -> str:
    if cell_len(text) <= width:
        return text
    return set_cell_size(text, width - 1) + "…" if width > 0 else ""


def clip_middle(text: str, width: int) -> str:
    """For names that differ at the end, such as a unit's instances."""
    if cell_len(text) <= width or width < 8:
        return clip(text, width)
    return clip(text, width // 2) + set_cell_size(text[::-1], width - width // 2)[::-1]


def pad(text: str, width: int) -> str:
    """Exactly `width` cells."""
    return set_cell_size(clip(text, width), width)


def fit(line: Line, width: int) -> Line:
    """Exactly `width` cells: padded, or cut with an ellipsis."""
    if (spare := width - width_of(line)) >= 0:
        return [*line, (" " * spare, PLAIN)] if spare else line
    fitted: Line = []
    for text, style in line:
        size = cell_len(text)
        if size > width:
            return [*fitted, (clip(text, width), style)]
        fitted.append((text, style))
        width -= size
    return fitted


def justify(left: Line, right: Line, width: int) -> Line:
    """The left side gives way."""
    return fit([*fit(left, max(width - width_of(right), 0)), *right], width)


def over(line: Iterable[Span], style: Style) -> Line:
    return [(text, own + style) for text, own in line]


def under(line: Iterable[Span], style: Style) -> Line:
    return [(text, style + own) for text, own in line]


def first_that_fits(choices: Sequence[Line], width: int) -> Line:
    return next((line for line in choices if width_of(line) <= width), choices[-1])


def paragraph(text: str, style: Style, width: int, lead: Sequence[Span] = ()) -> list[Line]:
    """Untrusted text, wrapped. The first line starts with `lead`, and the rest hang under it."""
    indent = width_of(lead)
    rows = wrap(printable(text), max(width - indent, _NARROWEST_PARAGRAPH), break_on_hyphens=False)
    return [[*([(" " * indent, PLAIN)] if index else lead), (row, style)] for index, row in enumerate(rows)]


def labelled(label: Span, facts: str, style: Style, width: int) -> list[Line]:
    """Untrusted text, hanging under a label. It breaks at each " · " where it can, and elsewhere only where it must."""
    indent = cell_len(label[0])
    room, rows = max(width - indent, _NARROWEST_PARAGRAPH), list[str]()
    for part in printable(facts).split(" · "):
        if rows and len(rows[-1]) + len(part) + 3 <= room:
            rows[-1] += f" · {part}"
        else:
            rows += wrap(part, room)
    return [[(" " * indent, PLAIN) if index else label, (row, style)] for index, row in enumerate(rows)]


def plain(text: str) -> Text:
    """Untrusted text for Textual's own widgets: neither markup nor escape sequences."""
    return Text("\n".join(map(printable, text.split("\n"))))


def as_text(*lines: Line) -> Text:
    """For Textual's own widgets."""
    return Text("\n").join(Text.assemble(*line) for line in lines)


def level(fraction: float) -> str:
    return LEVELS[min(max(int(fraction * len(LEVELS)), 0), len(LEVELS) - 1)]


def meter(fraction: float, width: int, palette: Palette) -> Line:
    filled = min(round(fraction * width), width)
    return [("━" * filled, palette.glow(fraction)), ("─" * (width - filled), palette.faint)]


def key_hints(hints: Iterable[tuple[str, str]], palette: Palette) -> Line:
    return [span for key, label in hints for span in ((key, palette.accent), (f" {label}  ", palette.muted))]


@lru_cache(maxsize=512)
def _rule(title: tuple[Span, ...], note: tuple[Span, ...], width: int, style: Style, ends: str) -> Line:
    """A border with text set into it. The right text goes first when there is no room."""
    left = [("─ ", style), *title, (" ", style)] if title else []
    right = [(" ", style), *note, (" ─", style)] if note else []
    if width_of(left) + width_of(right) > width - 2:
        right = []
    if width_of(left) > width - 2:
        left = [(" ", style), *fit(left[1:-1], min(width_of(left) - 3, width - 4)), (" ", style)]
    dashes = "─" * (width - 2 - width_of(left) - width_of(right))
    return [(ends[0], style), *left, (dashes, style), *right, (ends[1], style)]


def framed(body: Sequence[Line], width: int, height: int, border: Style, title: Line, footnote: Line) -> list[Line]:
    """A rounded box around rows that are already `width` - 2 wide."""
    side = ("│", border)
    blank: Line = [side, (" " * (width - 2), PLAIN), side]
    rows = [[side, *line, side] for line in body[: height - 2]]
    rows += [blank] * (height - 2 - len(rows))
    return [_rule(tuple(title), (), width, border, "╭╮"), *rows, _rule((), tuple(footnote), width, border, "╰╯")]
