"""Everything above this package reads a System and writes through its Control."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Literal, TypeVar

from tuitune.model.cpus import CpuSet
from tuitune.model.errors import TuituneError
from tuitune.model.memory import NodeSet
from tuitune.system.files import Files
from tuitune.system.network import LinkOptions, Network, VfConfig
from tuitune.system.services import Services

Provenance = Literal["live", "recorded", "simulated"]
Result = TypeVar("Result")


class Control(ABC):
    """Every way to change a machine. A refusal is an OSError with the kernel's errno."""

    @abstractmethod
    def write(self, path: str, text: str) -> None: ...

    @abstractmethod
    def remove(self, path: str) -> None:
        """A file, or a folder that is empty."""

    @abstractmethod
    def set_affinity(self, tid: int, cpus: CpuSet) -> None: ...

    @abstractmethod
    def set_scheduling(self, tid: int, policy: int, priority: int, nice: int) -> None:
        """`policy` may include SCHED_RESET_ON_FORK."""

    @abstractmethod
    def resets_on_fork(self, tid: int) -> bool:
        """No file shows this flag, and `set_scheduling` always sets or clears it."""

    @abstractmethod
    def outranking(self, priority: int) -> AbstractContextManager[None]:
        """Meanwhile this process runs ahead of real-time threads of this priority."""

    @abstractmethod
    def move_pages(self, pid: int, addresses: Sequence[int], node: int, *, shared_too: bool) -> None:
        """Passes over the pages that will not move. Only root may move those that other processes map too."""

    @abstractmethod
    def migrate_pages(self, pid: int, sources: NodeSet, node: int) -> None:
        """Moves all that lies on `sources`, in one call that cannot be interrupted."""

    @abstractmethod
    def set_ethtool(self, nic: str, values: Mapping[str, int]) -> None:
        """Under the names of `Ethtool.values`."""

    @abstractmethod
    def set_queue_coalescing(self, nic: str, queue: int, values: Mapping[str, int]) -> None: ...

    @abstractmethod
    def set_rss_table(self, nic: str, table: Sequence[int]) -> None:
        """An empty table asks for the default, which follows later channel changes."""

    @abstractmethod
    def set_driver_option(self, nic: str, name: str, value: str) -> None: ...

    @abstractmethod
    def set_mtu(self, nic: str, mtu: int) -> None: ...

    @abstractmethod
    def set_link(self, nic: str, options: LinkOptions) -> None: ...

    @abstractmethod
    def set_vf(self, nic: str, config: VfConfig) -> None: ...

    @abstractmethod
    def set_irqbalance_bans(self, pid: int, irqs: frozenset[int]) -> None:
        """Replaces the whole list."""

    @abstractmethod
    def run(self, *argv: str) -> None:
        """Runs virsh, modprobe or systemctl. When it fails, the OSError's `strerror` is its own message."""

    @abstractmethod
    def detach(self, module: str, arguments: Sequence[str]) -> None:
        """Starts a Python module that outlives this process and its terminal, and waits for it to print a line."""


class System(ABC):
    provenance: Provenance
    files: Files
    network: Network
    services: Services
    uid: int
    why_read_only: str | None

    def require_writable(self) -> None:
        if self.why_read_only:
            raise TuituneError(f"nothing can be changed: {self.why_read_only}")

    @property
    def control(self) -> Control:
        self.require_writable()
        return self._control()

    def namespace(self) -> str:
        """The network namespace that `files` and `network` show to this thread."""
        return ""

    def namespaces(self) -> Mapping[str, str]:
        """Every network namespace that can be entered, with the way in. Raises OSError."""
        return {"": ""}

    def inside(self, way_in: str, work: Callable[[], Result]) -> Result:
        """Does the work in another network namespace. Raises OSError."""
        return work()

    def wait_until(self, condition: Callable[[], bool], seconds: float, every: float = 0.1) -> bool:
        deadline = self.now() + seconds
        while not condition():
            if self.now() >= deadline:
                return False
            self.sleep(every)
        return True

    @property
    @abstractmethod
    def state_dir(self) -> Path:
        """Where the journal and cached measurements live. It may not exist yet."""

    @abstractmethod
    def now(self) -> float:
        """Seconds on a clock that never steps and that every process shares."""

    @abstractmethod
    def sleep(self, seconds: float) -> None: ...

    @abstractmethod
    def _control(self) -> Control: ...
