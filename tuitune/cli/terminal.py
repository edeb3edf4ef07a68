"""What the measuring commands need of a terminal: colour, a progress bar, and a Ctrl+C that lets them finish."""

import os
import signal
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from select import select

from rich.console import Console
from rich.segment import Segment, Segments
from rich.style import Style

from tuitune.cli.output import writing_output
from tuitune.model.text import printable
from tuitune.wording.progress import Progress

_BAR_WIDTH = 20
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
_ASCII = str.maketrans("·×µ…●", ".xu~o")


def output_console() -> Console:
    # A terminal that cannot show a character must not cost the result of a long run.
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="replace")
    return Console()


def has_unicode(console: Console) -> bool:
    return not console.options.ascii_only


def usable_width(console: Console) -> int:
    # A file or a pipe has no edge, and the numbers of 32 CPUs fit in this.
    return console.width if console.is_terminal or "COLUMNS" in os.environ else 160


def show_lines(console: Console, lines: Iterable[Iterable[tuple[str, Style]]]) -> None:
    table = {} if has_unicode(console) else _ASCII
    spans = (span for line in lines for span in (*line, ("\n", Style.null())))
    with writing_output():
        console.print(Segments(Segment(text.translate(table), style) for text, style in spans), crop=False, end="")


class ProgressBar:
    """One line on standard error, if that is a terminal. It is drawn only when told, so nothing runs in between."""

    def __init__(self) -> None:
        self._console = Console(stderr=True)

    def update(self, progress: Progress) -> None:
        filled = round(progress.share * _BAR_WIDTH)
        self._draw(printable(f"[{'#' * filled}{'.' * (_BAR_WIDTH - filled)}] {progress}"))

    def close(self) -> None:
        self._draw("")

    def _draw(self, text: str) -> None:
        # A stalled terminal must not hold up a revert.
        if self._console.is_terminal and not self._console.is_dumb_terminal and select([], [2], [], 0)[1]:
            # After a hang-up there is no terminal, and still work to finish.
            with suppress(OSError):
                print(f"\r{text[: self._console.width - 1]}\x1b[K", end="", file=sys.stderr, flush=True)


@contextmanager
def stop_requests() -> Iterator[list[int]]:
    """Collects the signals that would end the program, so that it can end in order."""
    received: list[int] = []
    # What nohup has silenced stays silent.
    wanted = [
        number for number in _STOP_SIGNALS if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN
    ]
    before = {number: signal.signal(number, lambda number, _: received.append(number)) for number in wanted}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
