"""What the interface costs on a real terminal, beside its peers."""

import os
import pty
import select
import signal
import sys
import termios
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median, quantiles
from tempfile import NamedTemporaryFile, TemporaryDirectory
from threading import Event, Thread

import psutil
from figure import Figure
from sampling import interrupts_texts

TUITUNE = (sys.executable, "-m", "tuitune")
COLUMNS, ROWS = 160, 45

_BARE_APP = """
import numpy
from textual.app import App
from textual.widgets import Static

class Bare(App):
    count = 0
    def compose(self):
        yield Static("ready")
    def on_key(self):
        self.count += 1
        self.query_one(Static).update(f"key {self.count}", layout=False)

Bare().run()
"""
BARE = (sys.executable, "-c", _BARE_APP)


class Terminal:
    def __init__(self, pid: int, descriptor: int) -> None:
        self.process = psutil.Process(pid)
        self._descriptor = descriptor

    def send(self, keys: str) -> None:
        os.write(self._descriptor, keys.encode())

    def read(self, timeout: float) -> bytes:
        return os.read(self._descriptor, 1 << 16) if select.select([self._descriptor], [], [], timeout)[0] else b""

    def wait_for(self, marker: bytes) -> None:
        seen = b""
        while marker not in seen:
            if not (data := self.read(60)):
                raise TimeoutError(f"{marker!r} never appeared")
            seen += data

    def count_bytes(self, seconds: float) -> int:
        total, end = 0, time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            total += len(self.read(left))
        return total

    def cpu_seconds(self) -> float:
        """From the scheduler's nanosecond counters, since ticks are too coarse for htop. With reaped children."""
        times, nanoseconds = self.process.cpu_times(), 0
        for thread in self.process.threads():
            with suppress(OSError), open(f"/proc/{self.process.pid}/task/{thread.id}/schedstat") as file:
                nanoseconds += int(file.read().split()[0])
        return nanoseconds / 1e9 + times.children_user + times.children_system


@contextmanager
def terminal(command: Sequence[str]) -> Iterator[Terminal]:
    with TemporaryDirectory() as home:
        environment = {**os.environ, "TERM": "xterm-256color", "COLORTERM": "truecolor", "LANG": "C.UTF-8"}
        environment |= {"XDG_CONFIG_HOME": home, "TUITUNE_STATE_DIR": home}
        environment.pop("PYTHONDONTWRITEBYTECODE", None)
        Path(home, "btop").mkdir()
        Path(home, "btop", "btop.conf").write_text("update_ms = 1000\n")
        pid, descriptor = pty.fork()
        if pid == 0:
            termios.tcsetwinsize(0, (ROWS, COLUMNS))
            os.execvpe(command[0], command, environment)
        try:
            yield Terminal(pid, descriptor)
        finally:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
            os.close(descriptor)


def steady_state(command: Sequence[str], seconds: float = 20) -> dict[str, float]:
    with terminal(command) as screen:
        screen.wait_for(b"\x1b")
        screen.count_bytes(6)
        before = screen.cpu_seconds()
        sent = screen.count_bytes(seconds)
        return {
            "cpu_ms_per_second": (screen.cpu_seconds() - before) * 1000 / seconds,
            "bytes_per_second": sent / seconds,
            "megabytes": screen.process.memory_info().rss / 1e6,
        }


def on_a_large_file(command: Sequence[str], seconds: int = 12) -> dict[str, float]:
    """With 256 CPUs by 2,000 IRQs over /proc/interrupts in a private mount namespace, and a tenth of the rows rising.

    It needs root. The rest of the machine, and so the map, stays this one's.
    """
    texts, is_over = interrupts_texts(0.1, seconds + 12), Event()
    with NamedTemporaryFile() as file:

        def advance() -> None:
            for text in texts:
                os.pwrite(file.fileno(), text.encode(), 0)
                if is_over.wait(1):
                    return

        os.pwrite(file.fileno(), texts[0].encode(), 0)
        writer = Thread(target=advance)
        writer.start()
        try:
            script = 'mount --bind "$0" /proc/interrupts && exec "$@"'
            return steady_state(("unshare", "--mount", "sh", "-c", script, file.name, *command), seconds)
        finally:
            is_over.set()
            writer.join()


def bytes_while_paused(seconds: float = 3) -> int:
    with terminal((*TUITUNE, "demo")) as screen:
        screen.wait_for(b"Sources")
        screen.send("p")
        screen.wait_for(b"PAUSED")
        screen.count_bytes(1.5)
        return screen.count_bytes(seconds)


def milliseconds_until(command: Sequence[str], marker: bytes) -> float:
    started = time.monotonic()
    with terminal(command) as screen:
        screen.wait_for(marker)
        return (time.monotonic() - started) * 1000


def first_frame(runs: int = 21) -> Iterator[Figure]:
    """They take turns, because the machine's speed drifts by more than the target's margin."""
    starts = ((TUITUNE, b"Sources"), (BARE, b"ready"), (TUITUNE, b"irq/s"))
    turns = [[milliseconds_until(*start) for start in starts] for _ in range(runs)]
    ours, bare, with_rates = map(median, zip(*turns, strict=True))
    ratio = median(one / other for one, other, _ in turns)
    yield Figure("first frame", ours, "ms", "an empty Textual app", bare, 1.5, paired_ratio=ratio)
    yield Figure("first frame with rates", with_rates, "ms")


def repaint(command: Sequence[str], marker: bytes, setup: str, inputs: Sequence[str], count: int = 100) -> float:
    """From each input to the first byte of its frame, which is written whole."""
    with terminal(command) as screen:
        screen.wait_for(marker)
        screen.count_bytes(1.5)
        screen.send(setup)
        screen.count_bytes(1)
        waits = []
        for index in range(count):
            started = time.monotonic()
            screen.send(inputs[index % len(inputs)])
            if screen.read(2):
                waits.append(time.monotonic() - started)
            screen.count_bytes(0.08)
        return quantiles(waits, n=20)[-1] * 1000


def key_to_repaint(demo: str) -> float:
    """Walking the sources, each of which lights another path. Sampling is paused, so that every byte is an answer."""
    return repaint((*TUITUNE, "demo", demo), b"Sources", "p", "j" * 10 + "k" * 10)


def drag_to_repaint(demo: str) -> float:
    press = f"\x1b[<0;{COLUMNS - 36};4M"
    return repaint((*TUITUNE, "demo", demo), b"Sources", "p" + press, [f"\x1b[<32;{x};5M" for x in (8, 36, 64, 92)])


def figures() -> Iterator[Figure]:
    cpu, sent = "cpu_ms_per_second", "bytes_per_second"
    live, htop = steady_state(TUITUNE), steady_state(("htop", "-d", "10"))
    yield Figure("the live TUI", live[cpu], "ms CPU/s", "htop -d 10", htop[cpu], 2)
    yield Figure("its memory", live["megabytes"], "MB", at_most=90)
    ours, irqtop = on_a_large_file((*TUITUNE, "--read-only")), on_a_large_file(("irqtop", "-d", "1"))
    yield Figure("the TUI on 256 CPUs × 2,000 IRQs", ours[cpu], "ms CPU/s", "irqtop", irqtop[cpu], 0.1)
    demo, btop = steady_state((*TUITUNE, "demo")), steady_state(("btop",))
    yield Figure(f"sent by the demo at {COLUMNS}×{ROWS}", demo[sent], "B/s", "btop", btop[sent], 0.5)
    yield Figure("sent while paused", bytes_while_paused(), "B", at_most=0)
    yield from first_frame()
    echo = repaint(BARE, b"ready", "", "j")
    for what, measure in (("key", key_to_repaint), ("drag", drag_to_repaint)):
        small, large = measure("proxmox"), measure("epyc")
        yield Figure(f"{what} to repaint on epyc, 95th percentile", large, "ms", "on proxmox", small, 1.5)
        yield Figure("the same", large, "ms", "a Textual key echo", echo, 3)
