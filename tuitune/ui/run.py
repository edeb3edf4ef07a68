"""Runs the app on the real terminal, and gives the terminal back however it ends."""

import asyncio
import os
import signal
from functools import partial

from rich.console import Console

from tuitune.engine.self_affinity import SelfAffinity
from tuitune.session.session import Session
from tuitune.ui.app import TuituneApp
from tuitune.ui.control.context import Context
from tuitune.ui.toolkit.palette import PALETTES

_FIRST_RUN_HINT = "Drag a source onto a core. Nothing changes until you press a, and r undoes it."
_ENDING_SIGNALS = (signal.SIGTERM, signal.SIGHUP, signal.SIGINT)


def run_app(session: Session, *, interval: float, mouse: bool, ascii_only: bool) -> int:
    """Returns the exit status."""
    app = TuituneApp(session, interval=interval, ascii_only=ascii_only, theme=_theme_for_terminal())
    context = app.context
    if session.system.provenance != "live" or not os.path.exists(session.system.state_dir):
        context.message = [(_FIRST_RUN_HINT, context.palette.accent)]
    if session.system.provenance == "live":
        context.on_sample.append(partial(_avoid_pinned_cores, SelfAffinity(), context))
    try:
        asyncio.run(_run_until_signalled(app, mouse))
    finally:
        # An apply that is under way ends first, even if the terminal has gone.
        for number in _ENDING_SIGNALS:
            signal.signal(number, signal.SIG_IGN)
        context.workers.wait()
    return app.return_code or 0


def _avoid_pinned_cores(affinity: SelfAffinity, context: Context) -> None:
    # Not during a trial, whose workload must start with the CPUs that tuitune was given.
    if not context.workers.operation:
        affinity.follow(context.session.applied, context.session.inventory)


async def _run_until_signalled(app: TuituneApp, mouse: bool) -> None:
    for number in _ENDING_SIGNALS:
        asyncio.get_running_loop().add_signal_handler(number, app.exit, None, 128 + number)
    await app.run_async(mouse=mouse)


def _theme_for_terminal() -> str:
    if Console(force_terminal=True).color_system not in ("256", "truecolor"):
        return "basic"
    if (chosen := os.environ.get("TUITUNE_THEME", "").strip().lower()) in PALETTES:
        return chosen
    # Some terminals give their colours as "foreground;background".
    return "light" if os.environ.get("COLORFGBG", "").rpartition(";")[2] in ("7", "15") else "dark"
