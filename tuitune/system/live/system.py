"""The machine that tuitune runs on."""

import os
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from tuitune.system.base import Control, Result, System
from tuitune.system.files import LiveFiles
from tuitune.system.live.control import LiveControl
from tuitune.system.live.network import LiveNetwork
from tuitune.system.live.services import LiveServices

# One place for root however it logged in, so that sudo, cron and a root shell share one journal and one lock.
_ROOT_STATE_DIR = "/var/lib/tuitune"

# The mask that tuitune was given, before any layout could move tuitune itself.
STARTING_CPUS = frozenset(os.sched_getaffinity(0))


class LiveSystem(System):
    def __init__(self, state_dir: Path | None = None) -> None:
        self.provenance = "live"
        self.files = LiveFiles()
        self.network = LiveNetwork()
        self.services = LiveServices()
        self.uid = os.geteuid()
        self.why_read_only = None
        self._state_dir = state_dir

    @property
    def state_dir(self) -> Path:
        if chosen := self._state_dir or os.environ.get("TUITUNE_STATE_DIR"):
            return Path(chosen).absolute()
        if self.uid == 0:
            return Path(_ROOT_STATE_DIR)
        from platformdirs import user_state_path

        return user_state_path("tuitune")

    def namespace(self) -> str:
        return self.files.link_unless_gone("/proc/thread-self/ns/net") or ""

    def namespaces(self) -> Mapping[str, str]:
        from tuitune.system.live.namespaces import list_namespaces

        return list_namespaces()

    def inside(self, way_in: str, work: Callable[[], Result]) -> Result:
        from tuitune.system.live.namespaces import run_inside

        return run_inside(way_in, work)

    def now(self) -> float:
        return time.monotonic()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def _control(self) -> Control:
        return LiveControl()
