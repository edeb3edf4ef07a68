"""A system that exists only in this process: a recording or a simulation."""

import time
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from tuitune.system.base import Control, Provenance, System
from tuitune.system.files import Files
from tuitune.system.network import Network
from tuitune.system.services import Services


class MemorySystem(System):
    """Read-only until it is given a kernel. Sleeping moves its clock on at once."""

    def __init__(self, files: Files, provenance: Provenance, clock: Callable[[], float] = time.monotonic) -> None:
        self.files = files
        self.provenance = provenance
        self.network = Network()
        self.services = Services()
        self.uid = 0
        self.why_read_only = "this is a recording"
        self._kernel: Control | None = None
        self._clock = clock
        self._offset = -clock()

    def install(self, kernel: Control) -> None:
        self._kernel = kernel
        self.why_read_only = None

    @property
    def state_dir(self) -> Path:
        return Path(self._scratch.name)

    def now(self) -> float:
        return self._clock() + self._offset

    def sleep(self, seconds: float) -> None:
        self._offset += seconds

    def _control(self) -> Control:
        assert self._kernel, "a system without a kernel is read-only"
        return self._kernel

    @cached_property
    def _scratch(self) -> TemporaryDirectory[str]:
        return TemporaryDirectory(prefix="tuitune-")
