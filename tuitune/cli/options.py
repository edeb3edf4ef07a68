"""Options that several commands share."""

from collections.abc import Callable
from math import isfinite
from typing import Any, TypeVar

import click

Function = TypeVar("Function", bound=Callable[..., Any])


class FiniteRange(click.FloatRange):
    """NaN compares as inside every range."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        return number if isfinite(number) else self.fail(f"{value} is not a number.", param, ctx)


LAYOUT_FILE = click.Path(dir_okay=False, allow_dash=True, readable=False)


def complete(ctx: click.Context, param: click.Parameter, incomplete: str) -> list[Any]:
    from tuitune.cli.completion import offers_for  # noqa: PLC0415

    return offers_for(param.name, incomplete)


def option_group(*options: Callable[[Any], Any]) -> Callable[[Function], Function]:
    def add_all(function: Function) -> Function:
        for option in reversed(options):
            function = option(function)
        return function

    return add_all


from_option = click.option(
    "--from",
    "source",
    type=click.Path(readable=False),
    shell_complete=complete,
    metavar="SOURCE",
    help="Read demo:NAME, a capture, a folder or tar archive with sys/ and proc/, lstopo XML or a saved "
    "/proc/interrupts instead of this machine.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
skip_absent_option = click.option("--skip-absent", is_flag=True, help="Skip selectors that match nothing.")

screen_options = option_group(
    click.option("--layout", "layout_file", type=LAYOUT_FILE, help="Open with this layout staged."),
    click.option("--read-only", is_flag=True, help="Make writing impossible."),
    click.option("--interval", type=FiniteRange(0.1, 3600), default=1.0, metavar="S", help="Seconds a sample."),
    click.option("--no-mouse", is_flag=True, help="Leave the mouse to the terminal."),
    click.option("--ascii", "ascii_only", is_flag=True, help="Draw with ASCII characters only."),
)
