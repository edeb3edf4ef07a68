"""Opens the interface, for bare `tuitune` and for `tuitune demo`."""

import gc
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from tuitune.cli.output import say
from tuitune.cli.sources import open_system
from tuitune.discover.scope import OVERVIEW, Part, Scope
from tuitune.layouts.layout_file import load_layout
from tuitune.model.errors import InputError
from tuitune.model.text import counted
from tuitune.session import Session

# Textual reads these when it is imported.
_TEXTUAL_DEFAULTS = {"TEXTUAL_ANIMATIONS": "none", "TEXTUAL_SMOOTH_SCROLL": "0"}


def open_tui(
    source: str | None, layout_file: str | None, read_only: bool, interval: float, no_mouse: bool, ascii_only: bool
) -> None:
    # Start-up makes no garbage, and searching its modules for some would take a tenth of the time.
    gc.disable()
    system = open_system(source, read_only=read_only)
    layout = None
    if layout_file:
        layout = load_layout(layout_file)
    if not (os.isatty(0) and os.isatty(1)) or os.environ.get("TERM") == "dumb":
        raise InputError("the map needs a terminal (with ssh, give -t); `tuitune show` prints the machine as text")
    for name, value in _TEXTUAL_DEFAULTS.items():
        os.environ.setdefault(name, value)

    # Discovery waits for lstopo and for the kernel, and Textual loads meanwhile.
    with ThreadPoolExecutor(1) as pool:
        opening = pool.submit(Session, system, Scope(Part.TOPOLOGY) if layout is None else OVERVIEW)
        from tuitune.ui.run import run_app  # noqa: PLC0415
    session = opening.result()
    if layout is not None:
        session.stage(layout)
    status = run_app(session, interval=interval, mouse=not no_mouse, ascii_only=ascii_only)
    # After a hang-up there is nobody to tell.
    with suppress(OSError):
        for line in farewell(session):
            say(line)
    sys.exit(status)


def farewell(session: Session) -> list[str]:
    """What is left in force on a real machine, and the way back."""
    if session.system.provenance != "live" or not session.entries:
        return []
    if (seconds := session.seconds_to_confirm) is not None:
        return [f"The last apply rolls back in {seconds:.0f} s. `tuitune confirm` keeps it."]
    changes = sum(not step.is_settled for entry in session.entries for step in entry.writes)
    way_back = "`tuitune revert` undoes the last apply, and `tuitune revert --all` everything."
    return [f"{counted(changes, 'change stays', 'changes stay')} applied.", way_back]
