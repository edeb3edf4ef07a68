"""The styles and glyphs of a heatmap."""

from dataclasses import dataclass
from functools import cache, cached_property
from itertools import pairwise

from rich.color import Color, ColorType, blend_rgb
from rich.style import Style

from tuitune.latency.heatmap.scale import Scale
from tuitune.latency.summary import nanoseconds

StyledLine = list[tuple[str, Style]]

PLAIN = Style.null()
_DIM, _BOLD = Style(dim=True), Style(bold=True)
SHADES = ".:+*#@"
ESTIMATE = "~"
UNKNOWN = "-"

# Steps of viridis. Its lightness only rises, so it reads with any colour blindness and in grey.
VIRIDIS = (
    *(Style.parse(f"#ffffff on {tone}") for tone in ("#440154", "#482173", "#433e85", "#38588c", "#2d708e", "#25858e")),
    *(Style.parse(f"#000000 on {tone}") for tone in ("#1e9b8a", "#2ab07f", "#52c569", "#86d549", "#c2df23", "#fde725")),
)


@dataclass(frozen=True)
class HeatStyles:
    heat: tuple[Style, ...] = VIRIDIS  # backgrounds with readable text, from close to far
    muted: Style = _DIM
    strong: Style = _BOLD
    half_blocks: bool = True  # they need colour and Unicode; without them, glyphs show the heat

    @cached_property
    def estimated(self) -> tuple[Style, ...]:
        """The same lightness without the colour."""
        return tuple(style + Style(bgcolor=_grey(style)) for style in self.heat)


@cache
def smoothed(steps: tuple[Style, ...]) -> tuple[Style, ...]:
    """With two more colours between each pair. In a few steps, nearly equal pairs can look far apart."""
    fine = [steps[0]]
    for lower, upper in pairwise(steps):
        if lower.bgcolor and upper.bgcolor and lower.bgcolor.type == ColorType.TRUECOLOR:
            for nearest, share in ((lower, 1 / 3), (upper, 2 / 3)):
                blend = blend_rgb(lower.bgcolor.get_truecolor(), upper.bgcolor.get_truecolor(), share)
                fine.append(nearest + Style(bgcolor=Color.from_triplet(blend)))
        fine.append(upper)
    return tuple(fine)


def legend(scale: Scale, styles: HeatStyles, *, numbers: bool, estimates: bool) -> StyledLine:
    if styles.half_blocks:
        swatches = [(" " if len(styles.heat) > 12 else "  ", style) for style in styles.heat]
    else:
        swatches = [
            (shade * 2, styles.heat[step * len(styles.heat) // len(SHADES)]) for step, shade in enumerate(SHADES)
        ]
    ends = (f"{nanoseconds(scale.low)} ", PLAIN), (f" {nanoseconds(scale.high)}", PLAIN)
    # Numbers without colour explain themselves.
    line = (
        [] if numbers and not styles.half_blocks else [ends[0], *swatches, ends[1], (" ns, log scale   ", styles.muted)]
    )
    if estimates:
        sample = "  " if styles.half_blocks and not numbers else ESTIMATE
        line += [(sample, styles.estimated[len(styles.heat) // 2]), (" estimated", styles.muted)]
    return line


def _grey(style: Style) -> Color:
    assert style.bgcolor, "a step of the scale has a background"
    red, green, blue = style.bgcolor.get_truecolor()
    lightness = round(0.3 * red + 0.59 * green + 0.11 * blue)
    return Color.from_rgb(lightness, lightness, lightness)
