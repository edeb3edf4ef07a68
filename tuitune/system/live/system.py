"""The machine that tuitune runs on. What a pin of one process does without is loaded on first use."""

import os
import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from tuitune.system.base import Control, Result, System
from tuitune.system.files import LiveFiles
from tuitune.system.live.control import LiveControl
from tuitune.system.network import Network
from tuitune.system.services import Services

# One place for root however it logged in, so that sudo, cron and a root shell share one journal and one lock.
_ROOT_STATE_DIR = "/var/lib/tuitune"
_MOUNTED = re.compile(rb"^\S+ \S+ \S+ (net:\[[0-9]+\]) (\S+) .* - nsfs ", re.MULTILINE)

# The mask that tuitune was given, before any layout could move tuitune itself.
STARTING_CPUS = frozenset(os.sched_getaffinity(0))


class LiveSystem(System):
    def __init__(self, state_dir: Path | None = None) -> None:
        self.provenance = "live"
        self.files = LiveFiles()
        self.uid = os.geteuid()
        self.why_read_only = None
        self._state_dir = state_dir

    @cached_property
    def network(self) -> Network:  # type: ignore[override]
        from tuitune.system.live.network import LiveNetwork  # noqa: PLC0415

        return LiveNetwork()

    @cached_property
    def services(self) -> Services:  # type: ignore[override]
        from tuitune.system.live.services import LiveServices  # noqa: PLC0415

        return LiveServices()

    @property
    def state_dir(self) -> Path:
        if chosen := self._state_dir or os.environ.get("TUITUNE_STATE_DIR"):
            return Path(chosen).absolute()
        if self.uid == 0:
            return Path(_ROOT_STATE_DIR)
        from platformdirs import user_state_path  # noqa: PLC0415

        return user_state_path("tuitune")

    def namespace(self) -> str:
        return self.files.strict.link("/proc/thread-self/ns/net") or ""

    def namespaces(self) -> Mapping[str, str]:
        """Those that a process or a mount holds."""
        found: dict[str, str] = {}
        for pid in filter(str.isdecimal, os.listdir("/proc")):
            with suppress(FileNotFoundError, ProcessLookupError, PermissionError):
                found.setdefault(os.readlink(f"/proc/{pid}/ns/net"), f"/proc/{pid}/ns/net")
        for namespace, escaped in _MOUNTED.findall(Path("/proc/self/mountinfo").read_bytes()):
            path = re.sub(rb"\\([0-7]{3})", lambda octal: bytes([int(octal[1], 8)]), escaped)
            found[namespace.decode()] = os.fsdecode(path)
        return found

    def inside(self, way_in: str, work: Callable[[], Result]) -> Result:

        from tuitune.system.live.setns import run_inside  # noqa: PLC0415

        return run_inside(way_in, work)

    def now(self) -> float:
        return time.monotonic()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def _control(self) -> Control:
        return LiveControl()
