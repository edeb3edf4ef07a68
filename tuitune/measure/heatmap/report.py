"""What `tuitune latency` prints."""

from tuitune.measure.heatmap.inks import PLAIN, Inks, Line, legend
from tuitune.measure.heatmap.pictures import Numbers, whole_machine
from tuitune.measure.matrix import LatencyMatrix
from tuitune.measure.summary import Tier, caveats, headline, nanoseconds, subject, tiers
from tuitune.model.cpus import format_cpus
from tuitune.model.text import printable


def report(matrix: LatencyMatrix, inks: Inks, width: int, now: float) -> list[Line]:
    sections: list[list[Line]] = [[[(subject(matrix), inks.strong)], [(headline(matrix, now), PLAIN)]]]
    if matrix.pairs_known:
        picture = whole_machine(matrix, inks, width)
        key = legend(picture.scale, inks, numbers=isinstance(picture, Numbers), estimates=bool(matrix.pairs_estimated))
        sections += [picture.lines(), [key] if key else []]
        sections += _group_sections(matrix, inks, width)
        sections.append([_tier_line(tier, inks) for tier in tiers(matrix)])
    sections.append([[(note, PLAIN)] for note in caveats(matrix)])
    return [line for section in sections if section for line in (*section, [])][:-1]


def _group_sections(matrix: LatencyMatrix, inks: Inks, width: int) -> list[list[Line]]:
    if len(matrix.groups) < 2:
        return []
    table = Numbers(matrix, inks, width, None, of_groups=True)
    if not table.fits:
        return []
    lines = table.lines()
    for line, group in zip(lines[1:], matrix.groups, strict=True):
        members = f"  CPU {format_cpus(group.cpus)}"
        if sum(len(text) for text, _ in line) + len(members) <= width:
            line.append((members, inks.muted))
    return [[[(f"Median by {printable(matrix.group_noun)}", inks.strong)], *lines]]


def _tier_line(tier: Tier, inks: Inks) -> Line:
    return [
        (f"{nanoseconds(tier.median):>4} ns  ", inks.strong),
        (tier.wording.ljust(24), PLAIN),
        (f"  {nanoseconds(tier.low)} to {nanoseconds(tier.high)}", inks.muted),
    ]
