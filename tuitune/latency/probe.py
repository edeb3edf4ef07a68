"""The child process that times pairs of CPUs. probe.c describes what it reads and answers."""

import os
import select
import subprocess
from collections.abc import Callable, Sequence
from contextlib import suppress
from math import ceil
from pathlib import Path
from typing import NamedTuple, Protocol

from tuitune.latency.matrix import Method
from tuitune.model.errors import TuituneError

PROGRAM = Path(__file__).with_name("tuitune-probe")
DEADLINE_SECONDS = 0.3

_NOT_BUILT = (
    "measuring needs the latency probe, which was not built because tuitune was installed without a C compiler; "
    "install one (apt install gcc libc6-dev) and reinstall tuitune, or install a wheel built on another machine"
)
# The probe keeps each pair's deadline itself. This is for a probe that gets no CPU at all.
_GRACE_SECONDS = 10
_POLL_SECONDS = 0.25
# After a missed deadline its threads are stuck, so it exits.
_LAST_WORDS = ("held", "late")

Pair = tuple[int, int]


class Miss(NamedTuple):
    kind: str  # "refused", "moved", "held" or "late"
    cpu: int


# Nanoseconds for each burst, or why there are none.
Reading = list[float] | Miss


class PairTimer(Protocol):
    def start(self) -> None:
        """Gets ready to `sample`, if it is not."""

    def sample(self, pairs: Sequence[Pair]) -> list[Reading]:
        """Times the pairs one after another. It may stop early, after a miss or when it is told to."""


def require_program() -> Path:
    if not PROGRAM.exists():
        raise TuituneError(_NOT_BUILT)
    return PROGRAM


class Probe:
    """Use it from one thread: the kernel kills the child when the thread that started it ends."""

    def __init__(self, method: Method, should_stop: Callable[[], bool] = lambda: False) -> None:
        self._argv = [str(require_program()), method, str(round(DEADLINE_SECONDS * 1000))]
        self._should_stop = should_stop
        self._child: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        if self._child:
            return
        try:
            # In a session of its own, so that Ctrl+C reaches only tuitune, which keeps what it has.
            self._child = subprocess.Popen(
                self._argv,
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        except OSError as error:
            raise TuituneError(f"the latency probe {self._argv[0]} cannot run: {error.strerror}") from None
        if (greeting := self._answers(1)) != ["ready"] and not self._should_stop():
            raise TuituneError(f"the latency probe did not start: {' '.join(greeting)}")

    def sample(self, pairs: Sequence[Pair]) -> list[Reading]:
        assert self._child, "the probe is not started"
        assert self._child.stdin
        with suppress(BrokenPipeError):
            self._child.stdin.write(f"{' '.join(f'{one} {other}' for one, other in pairs)}\n".encode())
        readings: list[Reading] = []
        for kind, *numbers in map(str.split, self._answers(len(pairs))):
            readings.append([int(ps) / 1000 for ps in numbers] if kind == "ok" else Miss(kind, int(numbers[0])))
            if kind in _LAST_WORDS:
                self.close()
        return readings

    def close(self) -> None:
        child, self._child = self._child, None
        if child is None:
            return
        try:
            # At the end of its input it takes its threads off any held CPU, where a kill would leave them waiting.
            child.communicate(timeout=1)
        except subprocess.TimeoutExpired:
            child.kill()
            with suppress(subprocess.TimeoutExpired):
                child.communicate(timeout=1)

    def _answers(self, count: int) -> list[str]:
        assert self._child
        assert self._child.stdout
        descriptor, text = self._child.stdout.fileno(), ""
        polls_left = ceil((count * DEADLINE_SECONDS + _GRACE_SECONDS) / _POLL_SECONDS)
        while not (text.endswith("\n") and (text.count("\n") >= count or any(word in text for word in _LAST_WORDS))):
            if select.select([descriptor], [], [], _POLL_SECONDS)[0]:
                if not (chunk := os.read(descriptor, 1 << 16)):
                    raise TuituneError("the latency probe ended unexpectedly")
                text += chunk.decode(errors="replace")
            elif self._should_stop():
                return []
            elif not (polls_left := polls_left - 1):
                raise TuituneError("the latency probe stopped answering")
        return text.splitlines()
