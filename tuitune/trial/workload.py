"""Runs the operator's command once, and leaves nothing of it behind."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from tempfile import TemporaryFile
from threading import Thread
from typing import IO, NamedTuple

from tuitune.model.cpus import CpuSet, format_cpus
from tuitune.model.errors import InputError, TuituneError
from tuitune.trial.cleanup import GRACE_SECONDS, Cleanup, descendants

MAX_OUTPUT_BYTES = 64 * 2**20

_COMM_BYTES = 15
# It looks often while the command starts its processes, and seldom once looking would only disturb it.
_SHORTEST_WAIT, _LONGEST_WAIT = 0.002, 0.25


class StoppedError(Exception):
    """The operator asked the trial to stop."""


class Run(NamedTuple):
    seconds: float
    output: str
    errors: str

    @property
    def last_words(self) -> str:
        """A suffix for an error message."""
        lines = (self.errors.strip() or self.output.strip())[-2000:].splitlines()[-4:]
        return "".join(f"\n  | {line[:200]}" for line in lines)


@dataclass(frozen=True)
class WorkloadCommand:
    argv: tuple[str, ...]
    timeout: float | None = None

    def __str__(self) -> str:
        return shlex.join(self.argv)

    @cached_property
    def name(self) -> str:
        return _comm(self.argv[0])

    @cached_property
    def names(self) -> frozenset[str]:
        """What its processes may be called: behind `sh -c`, `sudo` or `timeout`, any word can be a program."""
        return frozenset({self.name, *map(_comm, re.findall(r"[^\s;&|()'\"]+", " ".join(self.argv)))})

    def check(self) -> None:
        if not shutil.which(self.argv[0]):
            hint = "; leave out the quotes, or use sh -c '...'" if " " in self.argv[0] else ""
            raise InputError(f"{self.argv[0]!r} is not a program that can be run{hint}")

    def run(self, cpus: CpuSet, watch: Callable[[int], None], cleanup: Cleanup, *, keep_output: bool = True) -> Run:
        """Calls `watch` with the command's pid while it runs; an exception from there ends the command."""
        with TemporaryFile() as output, TemporaryFile() as errors:
            child = _Child(self.argv, cpus, output if keep_output else subprocess.DEVNULL, errors, cleanup.environment)
            try:
                cleanup.follow(child.pid)
                while child.runs_after(min(max(child.age / 10, _SHORTEST_WAIT), _LONGEST_WAIT)):
                    watch(child.pid)
                    _check_size(output, errors)
                    if self.timeout is not None and child.age > self.timeout:
                        raise TuituneError(f"the command did not finish in {self.timeout:g} s")
            finally:
                status = child.end()
                cleanup.follow(None)
            _check_size(output, errors)
            run = Run(child.age, _text(output), _text(errors))
        if status:
            how = f"exited with status {status}" if status > 0 else f"was ended by signal {-status}"
            raise TuituneError(f"the command {how}{run.last_words}")
        return run


class _Child:
    def __init__(
        self,
        argv: tuple[str, ...],
        cpus: CpuSet,
        output: IO[bytes] | int,
        errors: IO[bytes],
        environment: dict[str, str],
    ) -> None:
        try:
            with _running_on(cpus):
                self._started_at = time.perf_counter()
                # In a session of its own, so that all of it can be ended and none of it can write on the screen.
                self._process = subprocess.Popen(
                    argv,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=errors,
                    env=environment,
                    start_new_session=True,
                )
        except (OSError, ValueError) as error:
            raise TuituneError(f"{argv[0]} cannot be run: {getattr(error, 'strerror', error)}") from None
        self.pid = self._process.pid
        self._ended_at: float | None = None
        self._waiter = Thread(target=self._await_exit, daemon=True)
        self._waiter.start()

    @property
    def age(self) -> float:
        return (self._ended_at or time.perf_counter()) - self._started_at

    def runs_after(self, seconds: float) -> bool:
        self._waiter.join(seconds)
        return self._waiter.is_alive()

    def end(self) -> int:
        """Also ends what it left running, which would disturb the next run."""
        family: list[int] = []
        if self.runs_after(0):
            # fio's jobs start sessions of their own.
            family = descendants(self.pid)
            self._signal(signal.SIGTERM, family)
            self.runs_after(GRACE_SECONDS)
        self._signal(signal.SIGKILL, family)
        # One that is stuck in the kernel must not hold up the revert.
        return -signal.SIGKILL if self.runs_after(GRACE_SECONDS) else self._process.wait()

    def _await_exit(self) -> None:
        # It stays a zombie until `end`, so its process group cannot become someone else's.
        os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOWAIT)
        self._ended_at = time.perf_counter()

    def _signal(self, number: int, family: list[int]) -> None:
        for target in (-self.pid, *family):
            with suppress(OSError):
                os.kill(target, number)


@contextmanager
def _running_on(cpus: CpuSet) -> Iterator[None]:
    """A child inherits this thread's mask, and so is in place from its first instruction."""
    before = os.sched_getaffinity(0)
    try:
        os.sched_setaffinity(0, cpus)
    except OSError as error:
        raise TuituneError(f"the command cannot run on CPU {format_cpus(cpus)}: {error.strerror}") from None
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def _comm(word: str) -> str:
    return os.fsencode(os.path.basename(word))[:_COMM_BYTES].decode(errors="replace")


def _check_size(*files: IO[bytes]) -> None:
    if any(os.fstat(file.fileno()).st_size > MAX_OUTPUT_BYTES for file in files):
        raise TuituneError(f"the command printed more than {MAX_OUTPUT_BYTES >> 20} MiB; make it quieter")


def _text(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read().decode(errors="replace")
