"""`tuitune capture`."""

import os
import stat
import sys
from functools import partial

import click

from tuitune.cli.options import from_option
from tuitune.cli.output import say, show_file
from tuitune.cli.sources import open_system
from tuitune.latency.cache import carried_files
from tuitune.model.errors import InputError, TuituneError
from tuitune.model.text import binary_size, counted
from tuitune.recordings.capture.recorder import take_capture

_EXAMPLES = """\b
Examples:
  sudo tuitune capture pve1.capture                  record five seconds
  tuitune --from pve1.capture                        replay them anywhere
  ssh root@pve1 tuitune capture - > pve1.capture     record another machine
"""


@click.command("capture", epilog=_EXAMPLES)
@click.argument("path", type=click.Path(dir_okay=False, allow_dash=True, readable=False))
@click.option("--seconds", type=click.IntRange(1, 30), default=5, metavar="N", help="How long to sample; 5 by default.")
@click.option("--force", is_flag=True, help="Replace a file that exists.")
@from_option
def command(path: str, seconds: int, force: bool, source: str | None) -> None:
    """Record this machine into one file, with a few seconds of samples and any measured latency.

    It keeps the names of the host and of its interfaces, processes and VMs. It holds no addresses, serial numbers,
    environments or command lines.
    """

    _check_destination(path, force)
    system = open_system(source, read_only=True)
    if system.provenance == "recorded":
        raise InputError(f"{source} is a recording already; only this machine or a demo can be captured")
    say(f"Sampling for {counted(seconds, 'second')}...")
    data, inventory = take_capture(system, seconds, partial(carried_files, system))
    if path == "-":
        show_file(data)
    else:
        _save(data, path, force)
    sizes = {"CPU": inventory.topology.cpus, "IRQ": inventory.irqs, "interface": inventory.nics, "VM": inventory.vms}
    summary = ", ".join(counted(len(things), noun) for noun, things in sizes.items())
    say(f"Wrote {'the capture' if path == '-' else path} ({binary_size(len(data))}): {summary}.")
    if system.uid != 0:
        say("Note: without root, some VM threads' roles, taps and sockets cannot be seen.")


def _check_destination(path: str, force: bool) -> None:
    """Before the wait, not after it."""
    if path == "-":
        if sys.stdout.isatty():
            raise InputError("a capture is not text; name a file or redirect standard output")
    elif not os.path.isdir(folder := os.path.dirname(path) or ".") or not path:
        raise InputError(f"cannot write {path or 'a file without a name'}: there is no folder {folder}")
    elif os.path.lexists(path):
        if not stat.S_ISREG(os.lstat(path).st_mode):
            raise InputError(f"{path} is not a plain file; write - for standard output")
        if not force:
            raise TuituneError(f"{path} exists; --force replaces it")


def _save(data: bytes, path: str, force: bool) -> None:
    """An older capture is replaced only by a whole one."""
    draft = f"{path}.{os.getpid()}.part" if force else path
    try:
        descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
        try:
            with open(descriptor, "wb") as file:
                file.write(data)
            os.replace(draft, path)
        except BaseException:
            os.unlink(draft)
            raise
    except OSError as error:
        raise TuituneError(f"cannot write {path}: {error.strerror}") from None
