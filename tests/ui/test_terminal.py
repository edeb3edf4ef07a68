"""The bytes that reach a terminal, and the real program on a pseudo-terminal."""

import os
import re
import signal
import subprocess
import sys
import termios

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len
from rich.console import Console
from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual.strip import Strip

from tests.ui.pseudo_terminal import program
from tuitune.ui.terminal.frames import FrameDiffer

STYLES = [
    Style.parse(text) for text in ("none", "red", "bold #313233 on #3a0102", "reverse on bright_blue", "color(38)")
]
CONSOLE = Console(force_terminal=True, color_system="truecolor")
WIDTH = 12
rows = st.lists(st.builds(Segment, st.text("ab ▇日", min_size=1, max_size=5), st.sampled_from(STYLES)), max_size=6)


def play(screen, output):
    """A terminal, with rich to read the colours."""
    moves = re.sub(r"\x1b\[(\d+;\d+H|\d+C)", r"<\1>", output)
    text, x, y = Text.from_ansi(moves), 0, 0
    for piece in re.finditer(r"<(\d+);(\d+)H>|<(\d+)C>|.", text.plain):
        if piece[1]:
            y, x = int(piece[1]), int(piece[2]) - 1
        elif piece[3]:
            x += int(piece[3])
        else:
            style = text.get_style_at_offset(CONSOLE, piece.start())
            colours = [colour if colour and not colour.is_default else None for colour in (style.color, style.bgcolor)]
            for char in (piece[0], "")[: cell_len(piece[0])]:
                screen[y, x] = (char, *colours, bool(style.bold), bool(style.reverse))
                x += 1


@given(st.lists(st.tuples(st.integers(1, 2), rows, st.booleans()), max_size=8))
def test_the_changes_alone_leave_the_same_screen_as_whole_rows(updates):
    differ, expected, actual = FrameDiffer(), {}, {}
    for y, segments, is_taken in updates:
        frame = f"\x1b[{y};1H{Strip(segments).adjust_cell_length(WIDTH).render(CONSOLE)}"
        differ.feed(frame + "\n\x1b[1;1H")
        play(expected, frame)
        if is_taken:
            play(actual, differ.take())
    play(actual, differ.take())
    assert actual == expected


def test_only_what_changed_is_sent_until_the_terminal_forgets():
    differ = FrameDiffer()
    differ.feed("\x1b[3;1Hrate \x1b[31m96.2k\x1b[0m")
    differ.take()
    differ.feed("\x1b[3;1Hrate \x1b[31m96.4k\x1b[0m")
    assert differ.take() == "\x1b[3;9H\x1b[31m4\x1b[m"
    differ.feed("\x1b[3;1Hrate \x1b[31m96.4k\x1b[0m")
    assert differ.take() == ""
    differ.forget(4, 3)
    assert differ.take() == "\x1b[3;1Hrate\x1b[m"


CRASHING = """
from tuitune.cli.main import main
from tuitune.ui.tabs.map.view import MapView
MapView.next_overlay = lambda self: 1 / 0
main()
"""


@pytest.mark.parametrize(("ending", "status"), [(b"q", 0), (b"o", 1), (signal.SIGTERM, 143), (signal.SIGHUP, 129)])
def test_the_terminal_is_restored_however_it_ends(ending, status):
    with program(sys.executable, "-c", CRASHING, "demo", "gigabit") as tui:
        tui.wait_for(b"Sources")
        assert not termios.tcgetattr(tui.slave)[3] & termios.ECHO
        if isinstance(ending, bytes):
            os.write(tui.master, ending)
        else:
            tui.process.send_signal(ending)
        for restoring in (b"\x1b[?1003l", b"\x1b[?1049l", b"\x1b[?25h", *[b"ZeroDivisionError"] * (status == 1)):
            tui.wait_for(restoring)
        assert tui.process.wait(60) == status
        assert termios.tcgetattr(tui.slave)[3] & termios.ECHO


@pytest.mark.parametrize(
    ("environment", "absent"),
    [({}, rb"[34]8;2;"), ({"TERM": "xterm"}, rb"[34]8;[25];"), ({"NO_COLOR": "1"}, rb"[\[;]([349]|10)[0-8][;0-9]*m")],
)
def test_a_terminal_gets_only_what_it_can_show(environment, absent):
    with program(sys.executable, "-m", "tuitune", "demo", "gigabit", "--ascii", "--no-mouse", **environment) as tui:
        tui.wait_for(b"quit")
        assert not re.search(absent, tui.output)
        assert tui.output.isascii()
        assert b"\x1b[?1003h" not in tui.output


def test_without_a_terminal_it_points_to_show():
    result = subprocess.run([sys.executable, "-m", "tuitune"], stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert result.returncode == 2
    assert "tuitune show" in result.stderr


def test_a_terminal_that_reads_nothing_stops_neither_the_keys_nor_quitting():
    with program(sys.executable, "-m", "tuitune", "demo", "gigabit", "--interval", "0.1") as tui:
        tui.wait_for(b"Sources")
        termios.tcflow(tui.slave, termios.TCOOFF)
        tui.send(b"o\x0c" * 100 + b"q")
        assert tui.process.wait(60) == 0
