"""Where each box and each CPU goes: the most detailed cell with which the whole machine stays in view."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from itertools import groupby
from math import ceil
from typing import Literal, NamedTuple

from tuitune.model.cpus import CpuSet
from tuitune.model.topology import Domain, Topology

Reach = Literal["thread", "core", "domain"]


class Target(NamedTuple):
    """A hardware thread, or the core or L3 domain around it."""

    cpu: int
    reach: Reach = "thread"

    def cpus(self, topology: Topology) -> CpuSet:
        if self.reach == "domain":
            return topology.domain_of[self.cpu].cpus
        return frozenset(topology.core_of[self.cpu] if self.reach == "core" else (self.cpu,))

    def wider(self, topology: Topology) -> "Target":
        """After a box comes one thread again."""
        has_siblings = len(topology.core_of[self.cpu]) > 1
        after: dict[Reach, Reach] = {"thread": "core" if has_siblings else "domain", "core": "domain"}
        return self._replace(reach=after.get(self.reach, "thread"))


class Density(IntEnum):
    LABELLED = 0  # number, load and rate for each thread, then what runs on the core
    DETAILED = 1  # the same without what runs there
    NUMBERED = 2  # number and level
    TILES = 3  # level and mark
    DOTS = 4  # level
    BARE = 5  # level, and no border around the box


class CellFormat(NamedTuple):
    density: Density
    width: int
    gap: int  # columns between cores
    label_rows: int = 0
    gap_rows: int = 0
    summary_rows: int = 0  # what runs in the box, where cells have no labels


class Box(NamedTuple):
    domain: Domain
    x: int
    y: int
    width: int
    height: int
    columns: int
    threads: int  # rows for hardware threads in each cell
    inset: int  # columns before the first cell


class Heading(NamedTuple):
    y: int
    text: str
    cpus: CpuSet
    node: int | None  # where all that is under it is on one


class _Group(NamedTuple):
    heading: str
    domains: Sequence[Domain]


@dataclass(frozen=True)
class Arrangement:
    cell: CellFormat
    boxes: tuple[Box, ...]
    headings: tuple[Heading, ...]
    height: int  # more than was offered only when even the densest cell does not fit

    @cached_property
    def positions(self) -> Mapping[int, tuple[int, int]]:
        """The left end of each CPU's row."""
        cell, positions = self.cell, {}
        for box in self.boxes:
            top = box.y + _border(cell)
            for index, core in enumerate(box.domain.cores):
                row, column = divmod(index, box.columns)
                x = box.x + box.inset + column * (cell.width + cell.gap)
                y = top + row * (box.threads + cell.label_rows + cell.gap_rows)
                positions.update({cpu: (x, y + thread) for thread, cpu in enumerate(core)})
        return positions

    def box_at(self, x: int, y: int) -> Box | None:
        return next((box for box in self.boxes if 0 <= x - box.x < box.width and 0 <= y - box.y < box.height), None)

    def target_at(self, x: int, y: int) -> Target | None:
        """A gap belongs to the cell before it, so that a drag does not flicker between a core and its box."""
        box = self.box_at(x, y)
        if box is None:
            return None
        for core in box.domain.cores:
            left, top = self.positions[core[0]]
            if left <= x < min(left + self.cell.width + self.cell.gap, box.x + box.width - 1):
                if 0 <= y - top < len(core):
                    return Target(core[y - top])
                if 0 <= y - top < box.threads + self.cell.label_rows:
                    return Target(core[0], "core")
        return Target(box.domain.cores[0][0], "domain")

    def neighbour(self, cpu: int, right: int, down: int) -> int | None:
        """The nearest CPU in a direction."""
        x, y = self.positions[cpu]
        ahead = [
            (abs(other_y - y), abs(other_x - x), other)
            for other, (other_x, other_y) in self.positions.items()
            if (other_x - x) * right + (other_y - y) * down > 0
        ]
        return min(ahead)[2] if ahead else None


def arrange_above_inspector(domains: Sequence[Domain], digits: int, width: int, height: int) -> Arrangement:
    """Leaves a row for the legend, and room for the inspector if that costs the cells little."""
    whole = arrange(domains, digits, width, height - 1)
    for rows, label_rows in _INSPECTOR_ROWS if height >= 26 else ():
        smaller = arrange(domains, digits, width, height - 1 - rows)
        is_as_good = all(getattr(smaller.cell, name) == getattr(whole.cell, name) for name in _NOT_FOR_THE_INSPECTOR)
        has_labels = smaller.cell.label_rows >= min(whole.cell.label_rows, label_rows)
        if is_as_good and has_labels and smaller.height < height - rows:
            return smaller
    return whole


def arrange(domains: Sequence[Domain], digits: int, width: int, height: int) -> Arrangement:
    """`digits` is the width of the highest CPU number."""
    groupings = _groupings(domains)
    for cell in _cells(digits):
        for groups in groupings:
            if fits := [fit for fit in _fits(groups, cell, width, height) if fit.height <= height]:
                return _place(groups, max(fits, key=_score), width)
    bare, everything = _cells(digits)[-1], [_Group("", domains)]
    return _place(everything, min(_fits(everything, bare, width, height), key=lambda fit: fit.height), width)


def _cells(digits: int) -> list[CellFormat]:
    detailed = digits + 9
    return [
        CellFormat(Density.LABELLED, detailed, 1, label_rows=1),
        CellFormat(Density.DETAILED, detailed, 1),
        CellFormat(Density.NUMBERED, digits + 2, 1),
        CellFormat(Density.TILES, 2, 1),
        CellFormat(Density.DOTS, 1, 0),
        CellFormat(Density.BARE, 1, 0),
    ]


_WIDEST = {Density.LABELLED: 34, Density.DETAILED: 34, Density.NUMBERED: 7, Density.TILES: 4, Density.DOTS: 2}
_MOST_LABEL_ROWS = 4
_NARROWEST_BOX = 10
_FEWEST_NUMBERED_COLUMNS = 4
# A bare box has its number on the left and a space on the right.
BARE_INSET = 3
# Its height, and the rows of labels that the cells must keep for it to have that.
_INSPECTOR_ROWS = ((9, 3), (5, 0))
# What the cells never give up to make room for it.
_NOT_FOR_THE_INSPECTOR = ("density", "gap_rows", "summary_rows")


def _border(cell: CellFormat) -> int:
    return int(cell.density < Density.BARE)


def _groupings(domains: Sequence[Domain]) -> list[list[_Group]]:
    """By node, then by package, wherever those hold several boxes each."""
    packages = len({domain.package for domain in domains})

    def package(domain: Domain) -> str:
        return f"Package {domain.package}" if packages > 1 and domain.package is not None else ""

    def node(domain: Domain) -> str:
        return " · ".join(filter(None, (package(domain), name_nodes(domain))))

    keys: tuple[Callable[[Domain], str], ...] = (node, package)
    groupings = [[_Group(heading, list(members)) for heading, members in groupby(domains, key)] for key in keys]
    return [groups for groups in groupings if 1 < len(groups) < len(domains)] or [[_Group("", domains)]]


def name_nodes(domain: Domain) -> str:
    return f"node{'s' if len(domain.nodes) > 1 else ''} {','.join(map(str, domain.nodes))}" if domain.nodes else ""


class _Fit(NamedTuple):
    cell: CellFormat
    across: int  # boxes
    columns: int  # cores across a box
    height: int
    filled: float  # the share of the grid that holds a core


def _fits(groups: list[_Group], least: CellFormat, width: int, height: int) -> Iterator[_Fit]:
    cores = [len(domain.cores) for group in groups for domain in group.domains]
    frame = 2 if _border(least) else BARE_INSET + 1
    narrowest = _NARROWEST_BOX if _border(least) else frame + 1
    for across in range(1, max(min(max(len(group.domains) for group in groups), width // narrowest), 1) + 1):
        room = width // across - frame + least.gap
        box_rows = list(_box_rows(groups, across))
        # Without labels between them, a tall stack of cores reads as one.
        fewest = min(max(cores), _FEWEST_NUMBERED_COLUMNS) if least.density == Density.NUMBERED else 1
        for columns in range(fewest, min(max(cores), room // (least.width + least.gap)) + 1):
            rows = [max(ceil(len(domain.cores) / columns) for domain in box_row) for box_row in box_rows]
            needed = sum(bool(group.heading) for group in groups)
            needed += sum(max(_box_height(domain, least, columns) for domain in box_row) for box_row in box_rows)
            cell, used = _stretch(
                least, (room - 2 * _border(least)) // columns - least.gap, height - needed, sum(rows), len(box_rows)
            )
            yield _Fit(cell, across, columns, needed + used, sum(cores) / (sum(rows) * columns * across))


def _stretch(cell: CellFormat, width: int, spare: int, rows: int, box_rows: int) -> tuple[CellFormat, int]:
    """Spends spare room on wider cells, then on space between them, then on labels. Returns the rows spent."""
    cell = cell._replace(width=max(min(width, _WIDEST.get(cell.density, 1)), cell.width))
    if cell.density > Density.LABELLED:
        has_summary = cell.density < Density.DOTS and spare >= box_rows
        return cell._replace(summary_rows=int(has_summary)), box_rows * has_summary
    gaps = rows - box_rows
    if spare < gaps:
        return cell, 0
    more = min((spare - gaps) // rows, _MOST_LABEL_ROWS - cell.label_rows)
    return cell._replace(gap_rows=1, label_rows=cell.label_rows + more), gaps + more * rows


def _score(fit: _Fit) -> tuple[float, int, int, int]:
    cell = fit.cell
    rows = 1 + 2 * min(cell.label_rows, 2) + (cell.label_rows > 2) + 2 * cell.gap_rows + cell.summary_rows
    # Dense cells read best with a box's cores side by side, as its hardware threads are stacked.
    breadth = min(cell.width, 15) if cell.density < Density.TILES else min(fit.columns, 8)
    # Boxes stay stacked unless side by side is clearly better, so that a row more or less does not rearrange them.
    stability = 0.9 if fit.across > 1 else 1
    return breadth * rows**0.5 * fit.filled**2 * stability, min(cell.width, 18), -fit.across, fit.columns


def _box_rows(groups: list[_Group], across: int) -> Iterator[Sequence[Domain]]:
    for group in groups:
        for start in range(0, len(group.domains), across):
            yield group.domains[start : start + across]


def _threads(domain: Domain) -> int:
    return max(map(len, domain.cores))


def _box_height(domain: Domain, cell: CellFormat, columns: int) -> int:
    rows = ceil(len(domain.cores) / columns)
    cells = rows * (_threads(domain) + cell.label_rows + cell.gap_rows) - cell.gap_rows
    return cells + cell.summary_rows + 2 * _border(cell)


def _place(groups: list[_Group], fit: _Fit, width: int) -> Arrangement:
    cell, across, columns = fit[:3]
    boxes: list[Box] = []
    headings: list[Heading] = []
    y = 0
    for group in groups:
        if group.heading:
            cpus = frozenset().union(*(domain.cpus for domain in group.domains))
            nodes = {node for domain in group.domains for node in domain.nodes}
            headings.append(Heading(y, group.heading, cpus, nodes.pop() if len(nodes) == 1 else None))
            y += 1
        for box_row in _box_rows([group], across):
            height = max(_box_height(domain, cell, columns) for domain in box_row)
            for index, domain in enumerate(box_row):
                left, right = width * index // across, width * (index + 1) // across
                slack = width // across - columns * (cell.width + cell.gap) + cell.gap
                inset = slack // 2 if _border(cell) else BARE_INSET
                boxes.append(Box(domain, left, y, right - left, height, columns, _threads(domain), inset))
            y += height
    return Arrangement(cell, tuple(boxes), tuple(headings), y)
