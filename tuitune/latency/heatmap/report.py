"""What `tuitune latency` prints."""

from tuitune.latency.heatmap.pictures import Numbers, whole_machine
from tuitune.latency.heatmap.styles import PLAIN, HeatStyles, StyledLine, legend
from tuitune.latency.matrix import LatencyMatrix
from tuitune.latency.summary import Tier, caveats, headline, nanoseconds, subject, tiers
from tuitune.model.cpus import format_cpus
from tuitune.model.text import printable


def report(matrix: LatencyMatrix, styles: HeatStyles, width: int, now: float) -> list[StyledLine]:
    sections: list[list[StyledLine]] = [[[(subject(matrix), styles.strong)], [(headline(matrix, now), PLAIN)]]]
    if matrix.pairs_known:
        picture = whole_machine(matrix, styles, width)
        key = legend(
            picture.scale, styles, numbers=isinstance(picture, Numbers), estimates=bool(matrix.pairs_estimated)
        )
        sections += [picture.lines(), [key] if key else []]
        sections += _group_sections(matrix, styles, width)
        sections.append([_tier_line(tier, styles) for tier in tiers(matrix)])
    sections.append([[(note, PLAIN)] for note in caveats(matrix)])
    return [line for section in sections if section for line in (*section, [])][:-1]


def _group_sections(matrix: LatencyMatrix, styles: HeatStyles, width: int) -> list[list[StyledLine]]:
    if len(matrix.groups) < 2:
        return []
    table = Numbers(matrix, styles, width, None, of_groups=True)
    if not table.fits:
        return []
    lines = table.lines()
    for line, group in zip(lines[1:], matrix.groups, strict=True):
        members = f"  CPU {format_cpus(group.cpus)}"
        if sum(len(text) for text, _ in line) + len(members) <= width:
            line.append((members, styles.muted))
    return [[[(f"Median by {printable(matrix.group_noun)}", styles.strong)], *lines]]


def _tier_line(tier: Tier, styles: HeatStyles) -> StyledLine:
    return [
        (f"{nanoseconds(tier.median):>4} ns  ", styles.strong),
        (tier.wording.ljust(24), PLAIN),
        (f"  {nanoseconds(tier.low)} to {nanoseconds(tier.high)}", styles.muted),
    ]
