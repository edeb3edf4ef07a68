"""`tuitune export`."""

import click

from tuitune.cli.options import LAYOUT_FILE, from_option
from tuitune.cli.output import say, show_file
from tuitune.cli.sources import open_system
from tuitune.discover.inventory import discover
from tuitune.engine.applied import applied_layout
from tuitune.export.formats import FORMATS, export_scope, render
from tuitune.export.saving import ExistsError, name_for, save
from tuitune.layouts.layout_file import load_layout
from tuitune.model.errors import TuituneError

_EXAMPLES = """\b
Formats:
  sh        a shell script that needs no Python and undoes itself with `revert`
  toml      a layout file
  systemd   an installer of units that apply it at boot and when a NIC comes up
  proxmox   a hookscript that applies it when a VM starts
  libvirt   a VM's <cputune> block
  ansible   a playbook that installs the systemd units on a fleet

\b
Examples:
  tuitune export -o tune.sh                     what is applied now, as a script
  tuitune export pg.toml --format proxmox -o /var/lib/vz/snippets/
  tuitune export pg.toml --format systemd --from pve1.capture -o units/
"""


@click.command("export", epilog=_EXAMPLES)
@click.argument("file", type=LAYOUT_FILE, required=False)
@click.option(
    "--format",
    "format_name",
    type=click.Choice(["sh", "toml", "systemd", "proxmox", "libvirt", "ansible"], case_sensitive=False),
    default="sh",
    metavar="FORMAT",
    help="One of the formats below; sh by default.",
)
@click.option("-o", "--output", metavar="PATH", default="-", help="A file or a folder, instead of standard output.")
@click.option("--force", is_flag=True, help="Replace a file that exists.")
@from_option
def command(file: str | None, format_name: str, output: str, force: bool, source: str | None) -> None:
    """Write the layout in FILE, or what is applied now, in a form that lasts without tuitune."""
    system = open_system(source, read_only=True)
    layout = applied_layout(system) if file is None else load_layout(file)
    if file is None and not layout:
        raise TuituneError("nothing is applied now; give a layout file to export")
    name = "" if output == "-" else name_for(output, FORMATS[format_name].file_name)
    inventory = discover(system, export_scope(layout))
    export = render(format_name, layout, inventory, system.files, name, system=system)
    if output == "-":
        show_file(export.text.encode())
    else:
        try:
            say(f"Wrote {', '.join(map(str, save(export, output, name, replace=force)))}.")
        except ExistsError as error:
            raise TuituneError(f"{error}; --force replaces it") from None
    for notice in export.notices:
        say(f"Note: {notice}")
    if export.usage:
        say("\n  ".join(["To use it:", *export.usage]))
