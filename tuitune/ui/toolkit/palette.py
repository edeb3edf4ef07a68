"""Colours by meaning, for the dark, light and 16-colour themes.

Greys have little saturation, so that a 256-colour terminal keeps them apart instead of rounding them to black.
"""

from dataclasses import dataclass
from functools import cache
from typing import cast

from rich.style import Style
from textual.content import Content
from textual.theme import BUILTIN_THEMES, Theme
from textual.widget import Widget

from tuitune.model.text import printable


@dataclass(frozen=True, eq=False)
class Palette:
    theme: Theme
    text: Style  # has the screen's background; every other style is laid over it
    strong: Style
    muted: Style
    faint: Style  # borders, empty meters
    accent: Style  # keys, focus, titles
    good: Style
    warning: Style
    error: Style
    staged: Style  # what is not applied yet
    path: Style  # the selection and its path
    tile: Style  # a raised background
    cursor: Style  # the current row of the focused pane
    resting_cursor: Style
    warm: tuple[Style, ...]  # text colours, from idle to saturated
    scale: tuple[Style, ...]  # backgrounds with readable text, from low to high; safe for colour-blind eyes

    def glow(self, fraction: float) -> Style:
        return _step(self.warm, fraction)

    def heat(self, fraction: float) -> Style:
        return _step(self.scale, fraction)

    def heat_text(self, fraction: float) -> Style:
        """The same scale as a text colour."""
        return _as_text_colour(self.heat(fraction))

    def badge(self, style: Style) -> Style:
        return style + _BADGE


_BADGE = Style(reverse=True, bold=True)


@cache
def _as_text_colour(style: Style) -> Style:
    return Style(color=style.bgcolor)


def _step(styles: tuple[Style, ...], fraction: float) -> Style:
    return styles[min(max(int(fraction * len(styles)), 0), len(styles) - 1)]


def _styles(*definitions: str) -> tuple[Style, ...]:
    return tuple(map(Style.parse, definitions))


def _palette_of(name: str, *, dark: bool, warm: str, scale: tuple[Style, ...], **colour: str) -> Palette:
    scrollbars = {f"scrollbar-background{state}": colour["background"] for state in ("", "-hover", "-active")}
    theme = Theme(
        name,
        dark=dark,
        primary=colour["accent"],
        secondary=colour["path"],
        accent=colour["staged"],
        success=colour["good"],
        warning=colour["warning"],
        error=colour["error"],
        foreground=colour["text"],
        background=colour["background"],
        surface=colour["tile"],
        panel=colour["resting"],
        variables={
            **scrollbars,
            "scrollbar": colour["faint"],
            "text-muted": colour["muted"],
            "border": colour["accent"],
            "border-blurred": colour["faint"],
            "block-cursor-background": colour["cursor"],
            "block-cursor-foreground": colour["strong"],
            "block-cursor-text-style": "none",
            "block-cursor-blurred-background": colour["resting"],
        },
    )
    plain = ("muted", "faint", "accent", "good", "warning", "error", "staged", "path")
    return Palette(
        theme,
        text=Style(color=colour["text"], bgcolor=colour["background"]),
        strong=Style(color=colour["strong"], bold=True),
        tile=Style(bgcolor=colour["tile"]),
        cursor=Style(bgcolor=colour["cursor"]),
        resting_cursor=Style(bgcolor=colour["resting"]),
        warm=_styles(*warm.split()),
        scale=scale,
        **{role: Style(color=colour[role]) for role in plain},
    )


DARK = _palette_of(
    "dark",
    dark=True,
    background="#131417",
    tile="#202227",
    resting="#32353d",
    cursor="#1f4470",
    faint="#585c67",
    muted="#8d919b",
    text="#cfd1d6",
    strong="#ffffff",
    accent="#6cb2ff",
    good="#6fd08c",
    warning="#f2c05c",
    error="#ff7070",
    staged="#d79bff",
    path="#5fe0d8",
    warm="#6fb58a #86cc7d #b9d36b #f2c05c #ff9b54 #ff7070",
    scale=_styles(
        *(f"#ffffff on {colour}" for colour in ("#35479c", "#5c47b0", "#8c44a8", "#bd4a85")),
        *(f"#131417 on {colour}" for colour in ("#e8695c", "#fb9b45", "#f9d25a")),
    ),
)

LIGHT = _palette_of(
    "light",
    dark=False,
    background="#fbfbfb",
    tile="#ebebec",
    resting="#dadbdd",
    cursor="#bcdcff",
    faint="#a3a5ab",
    muted="#666a73",
    text="#2a2c31",
    strong="#000000",
    accent="#0a5fc2",
    good="#15793a",
    warning="#9a6200",
    error="#c92a2a",
    staged="#8a2fc4",
    path="#007a80",
    warm="#3d8a5c #2f8a2f #75800a #a86f00 #cc5500 #c92a2a",
    scale=_styles(
        *(f"#000000 on {colour}" for colour in ("#f7dc7a", "#fbc06a", "#fba760", "#f07c62")),
        *(f"#ffffff on {colour}" for colour in ("#c2457a", "#86308f", "#45237a")),
    ),
)

# The terminal's own colours and background. What matters is also reversed or bold, so it reads with NO_COLOR too.
BASIC = Palette(
    Theme(**{**vars(BUILTIN_THEMES["ansi-dark"]), "name": "basic", "accent": "ansi_magenta", "primary": "ansi_cyan"}),
    text=Style.parse("default on default"),
    strong=Style.parse("bold"),
    muted=Style.parse("default"),
    faint=Style.parse("bright_black"),
    accent=Style.parse("bold bright_blue"),
    good=Style.parse("green"),
    warning=Style.parse("yellow"),
    error=Style.parse("red"),
    staged=Style.parse("magenta"),
    path=Style.parse("bold cyan"),
    tile=Style.null(),
    cursor=Style.parse("reverse default"),
    resting_cursor=Style.parse("underline"),
    warm=_styles("green", "green", "green", "yellow", "yellow", "red"),
    scale=_styles(
        *("bright_white on blue",) * 2,
        *("bright_white on magenta",) * 2,
        "bright_white on red",
        *("black on yellow",) * 2,
    ),
)
BASIC.theme.variables = {
    **BASIC.theme.variables,
    "border": "ansi_cyan",
    "border-blurred": "ansi_bright_black",
    "block-cursor-foreground": "ansi_default",
    "block-cursor-background": "ansi_default",
    "block-cursor-text-style": "reverse",
    "block-cursor-blurred-background": "ansi_default",
    "block-cursor-blurred-text-style": "underline",
}

PALETTES = {palette.theme.name: palette for palette in (DARK, LIGHT, BASIC)}


class Themed:
    """Gives a widget the palette of the theme in use."""

    @property
    def palette(self) -> Palette:
        return PALETTES[cast(Widget, self).app.theme]

    def set_title(self, title: str) -> None:
        """As text, and only if it differs: any new border title repaints the whole pane."""
        widget, content = cast(Widget, self), Content(printable(title))
        if widget.border_title != content.markup:
            widget.border_title = content
