"""Plain columns that survive a pipe."""

from collections.abc import Iterable, Sequence

from tuitune.model.text import printable

# A longer cell pushes its own row along, rather than the whole column.
_WIDEST_COLUMN = 34


def table(headings: str, rows: Iterable[Sequence[str]]) -> list[str]:
    """Headings are separated by "|", and ">" aligns one to the right. Columns with nothing in them are left out."""
    body = [[printable(cell) for cell in row] for row in rows]
    columns = []
    for heading, cells in zip(headings.split("|"), zip(*body, strict=True), strict=bool(body)):
        if any(cells):
            texts = (heading.removeprefix(">"), *cells)
            width = min(max(map(len, texts)), _WIDEST_COLUMN)
            columns.append([text.rjust(width) if heading.startswith(">") else text.ljust(width) for text in texts])
    return ["  ".join(cells).rstrip() for cells in zip(*columns, strict=True)]
