"""Runs the app on the real terminal, and gives the terminal back however it ends."""

import asyncio
import os
import signal

from rich.console import Console

from tuitune.engine.self_affinity import SelfAffinity
from tuitune.session import Session
from tuitune.ui.app import TuituneApp
from tuitune.ui.toolkit.palette import PALETTES

_FIRST_RUN_HINT = "Drag a source onto a core. Nothing changes until you press a, and r undoes it."
_ENDING_SIGNALS = (signal.SIGTERM, signal.SIGHUP, signal.SIGINT)


def run_app(session: Session, *, interval: float, mouse: bool, ascii_only: bool) -> int:
    """Returns the exit status."""
    app = TuituneApp(session, interval=interval, ascii_only=ascii_only, theme=_theme_for_terminal())
    if session.system.provenance != "live" or not os.path.exists(session.system.state_dir):
        app.message = [(_FIRST_RUN_HINT, app.palette.accent)]
    if session.system.provenance == "live":
        app.self_affinity = SelfAffinity()
    try:
        asyncio.run(_run_until_signalled(app, mouse))
    finally:
        # An apply that is under way ends first, even if the terminal has gone.
        for number in _ENDING_SIGNALS:
            signal.signal(number, signal.SIG_IGN)
        app.writer.shutdown()
    return app.return_code or 0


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
