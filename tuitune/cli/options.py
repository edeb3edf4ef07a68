"""Options that several commands share."""

import os
from collections.abc import Callable
from math import isfinite
from typing import TYPE_CHECKING, Any, TypeVar

import click

from tuitune.model.errors import InputError

if TYPE_CHECKING:
    from tuitune.system.base import System

Function = TypeVar("Function", bound=Callable[..., Any])


class FiniteRange(click.FloatRange):
    """NaN compares as inside every range."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        return number if isfinite(number) else self.fail(f"{value} is not a number.", param, ctx)


LAYOUT_FILE = click.Path(dir_okay=False, allow_dash=True, readable=False)


def _complete_source(ctx: click.Context, param: click.Parameter, incomplete: str) -> list[Any]:
    from tuitune.cli.completion import sources_starting_with

    return sources_starting_with(incomplete)


from_option = click.option(
    "--from",
    "source",
    type=click.Path(readable=False),
    shell_complete=_complete_source,
    metavar="SOURCE",
    help="Read demo:NAME, a capture, a folder or tar archive with sys/ and proc/, lstopo XML or a saved "
    "/proc/interrupts instead of this machine.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")

_SCREEN_OPTIONS = (
    click.option("--layout", "layout_file", type=LAYOUT_FILE, help="Open with this layout staged."),
    click.option("--read-only", is_flag=True, help="Make writing impossible."),
    click.option("--interval", type=FiniteRange(0.1, 3600), default=1.0, metavar="S", help="Seconds a sample."),
    click.option("--no-mouse", is_flag=True, help="Leave the mouse to the terminal."),
    click.option("--ascii", "ascii_only", is_flag=True, help="Draw with ASCII characters only."),
)


def screen_options(function: Function) -> Function:
    for option in reversed(_SCREEN_OPTIONS):
        function = option(function)
    return function


def tui_options(function: Function) -> Function:
    return from_option(screen_options(function))


def open_system(source: str | None = None, *, read_only: bool = False) -> "System":
    system: System
    if source is None:
        from tuitune.system.live.system import LiveSystem

        system = LiveSystem()
    elif source.lower().startswith("demo:"):
        from tuitune.simulator.demos.catalog import open_demo

        system = open_demo(source[len("demo:") :])
    else:
        from tuitune.recordings.opening import open_recording

        if not os.path.exists(source):
            from tuitune.simulator.demos.catalog import DEMOS

            if source.lower() in DEMOS:
                raise InputError(f"there is no file {source}; did you mean demo:{source.lower()}?")
        system = open_recording(source)
    if read_only:
        system.why_read_only = "tuitune was started with --read-only"
    return system


def complete_selector(ctx: click.Context, param: click.Parameter, incomplete: str) -> list[str]:
    from tuitune.cli.completion import selectors_starting_with

    return selectors_starting_with(incomplete, open_system())
