"""The `tuitune` command. Each subcommand is the `command` of the module of that name."""

import atexit
import gc
import os
from typing import Any

import click

from tuitune.cli.options import from_option, screen_options
from tuitune.cli.output import say
from tuitune.model.errors import TuituneError, did_you_mean

# With Python's 700, a short command spends a tenth of its time in search of garbage, and a large apply a third.
GC_THRESHOLD = 20_000

# The summaries are here so that --help imports no command.
COMMANDS = {
    "demo": "Open the map of a simulated machine.",
    "show": "Print the machine once, as text or JSON.",
    "pin": "Move one IRQ, queue, VM thread or process.",
    "apply": "Apply a layout file.",
    "revert": "Undo the last apply, or all of them.",
    "confirm": "Keep a change that would roll back.",
    "history": "List what was applied and reverted.",
    "verify": "Say whether the machine matches a layout.",
    "export": "Write a layout as a script, unit, hook or playbook.",
    "latency": "Measure the latency between every pair of CPUs.",
    "noise": "Rank what disturbs some CPUs.",
    "check": "List what is wrong with the placement.",
    "suggest": "Propose a layout for a goal.",
    "trial": "Compare layouts under a real workload.",
    "capture": "Record this machine into one file.",
}

_EXAMPLES = """\b
Examples:
  tuitune demo                      try it on a simulated Proxmox host
  sudo tuitune                      tune this machine
  tuitune --from host.capture       look at a recording
  tuitune --layout pg.toml          open with a layout staged
"""


def _load(name: str) -> click.Command | None:  # noqa: C901
    """A command loads what it needs here, and no other command pays for that."""
    command: click.Command
    match name:
        case "demo":
            from tuitune.cli.demo import command
        case "show":
            from tuitune.cli.show import command
        case "pin":
            from tuitune.cli.pin import command
        case "apply":
            from tuitune.cli.apply import command
        case "revert":
            from tuitune.cli.revert import command
        case "confirm":
            from tuitune.cli.confirm import command
        case "history":
            from tuitune.cli.history import command
        case "verify":
            from tuitune.cli.verify import command
        case "export":
            from tuitune.cli.export import command
        case "latency":
            from tuitune.cli.latency import command
        case "noise":
            from tuitune.cli.noise import command
        case "check":
            from tuitune.cli.check import command
        case "suggest":
            from tuitune.cli.suggest import command
        case "trial":
            from tuitune.cli.trial import command
        case "capture":
            from tuitune.cli.capture import command
        case _:
            return None
    return command


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return _load(cmd_name)

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[Any]:
        """click would load every command for its summary."""
        from click.shell_completion import CompletionItem

        names = [CompletionItem(name, help=text) for name, text in COMMANDS.items() if name.startswith(incomplete)]
        return names + click.Command.shell_complete(self, ctx, incomplete)

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if args[0] not in COMMANDS and not ctx.resilient_parsing and (hint := did_you_mean(args[0], COMMANDS)):
            ctx.fail(f"No such command {args[0]!r}{hint}")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except TuituneError as error:
            say(f"tuitune: {error}")
            ctx.exit(error.exit_status)
        except KeyboardInterrupt as interrupt:
            for aftermath in getattr(interrupt, "__notes__", ()):
                say(aftermath)
            raise


@click.group(
    "tuitune",
    cls=_Commands,
    invoke_without_command=True,
    epilog=_EXAMPLES,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="tuitune", message="tuitune %(version)s")
@from_option
@screen_options
@click.pass_context
def tuitune(ctx: click.Context, /, **options: Any) -> None:
    """See and move IRQs, NIC queues and VM threads across this machine's cores, with undo."""
    if ctx.invoked_subcommand is None:
        from tuitune.cli.tui import open_tui

        open_tui(**options)
        return
    # Ignoring --read-only or --from here would change a machine that the operator meant to leave alone.
    for option in ctx.command.params:
        if ctx.get_parameter_source(option.name or "") is click.core.ParameterSource.COMMANDLINE:
            raise click.UsageError(f"{option.opts[0]} goes after the name of a command that takes it.")


def main() -> None:
    # Otherwise numpy starts a thread for each core, and tuitune multiplies no matrices.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(GC_THRESHOLD)
    # Or it would search all its modules for garbage at exit.
    atexit.register(gc.freeze)
    if "_TUITUNE_COMPLETE" in os.environ:
        from tuitune.cli import completion  # noqa: F401 - it replaces click's script for bash
    tuitune()
