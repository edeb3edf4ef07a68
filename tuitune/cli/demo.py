from typing import Any

import click

from tuitune.cli.options import screen_options
from tuitune.cli.tui import open_tui
from tuitune.simulator.demos.catalog import DEMOS

_EXAMPLES = """\b
Examples:
  tuitune demo                      a Proxmox host with a database VM
  tuitune demo epyc                 512 CPUs and 60 VMs
  tuitune demo lab100g --layout examples/lab100g.toml
"""


class _DemoCommand(click.Command):
    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:

        with formatter.section("Machines"):
            formatter.write_dl(list(DEMOS.items()))
        super().format_epilog(ctx, formatter)


def _complete(ctx: click.Context, parameter: click.Parameter, typed: str) -> list[str]:

    return [name for name in DEMOS if name.startswith(typed)]


@click.command("demo", cls=_DemoCommand, epilog=_EXAMPLES)
@click.argument("name", default="proxmox", shell_complete=_complete)
@screen_options
def command(name: str, **options: Any) -> None:
    """Open the map of a simulated machine. It needs no root and changes nothing on this one."""

    open_tui(f"demo:{name}", **options)
