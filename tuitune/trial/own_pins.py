"""The pins that name the command itself.

Its processes do not exist when the layout is applied and are gone when it is reverted, so they need no journal.
"""

from collections.abc import Mapping
from contextlib import suppress

from tuitune.discover.tasks.processes import read_threads
from tuitune.model.assignment import Assignment, assign
from tuitune.model.cpus import CpuSet
from tuitune.model.errors import TuituneError
from tuitune.model.inventory import HopKey, Inventory
from tuitune.model.layout import Layout, Placement
from tuitune.model.matching import match
from tuitune.model.selectors import Selector
from tuitune.model.tasks import Process, Thread
from tuitune.model.topology import Topology
from tuitune.system.base import System
from tuitune.system.live.system import STARTING_CPUS
from tuitune.trial.cleanup import descendants
from tuitune.trial.workload import WorkloadCommand


def pins_of_command(layout: Layout, workload: WorkloadCommand) -> dict[Selector, Placement]:
    return {
        selector: placement
        for selector, placement in layout.pins.items()
        if selector.kind == "process" and selector.name in workload.names
    }


def names_to_watch(pins: Mapping[Selector, Placement], workload: WorkloadCommand) -> set[str]:
    """The processes that inheriting a mask does not place: those behind a wrapper, or dealt out thread by thread."""
    whole = Selector("process", workload.name)
    return {selector.name for selector, placement in pins.items() if selector != whole or placement.spread}


class OwnPins:
    """For one run. Every run of a trial watches the same names, so that looking costs each layout the same."""

    def __init__(
        self,
        system: System,
        topology: Topology,
        pins: Mapping[Selector, Placement],
        workload: WorkloadCommand,
        watched: set[str],
    ) -> None:
        self._system, self._topology, self._pins, self._watched = system, topology, pins, watched
        self._first = Selector("process", workload.name)
        self._seen = {self._first}
        self._placed: dict[int, CpuSet] = {}

    @property
    def starting_cpus(self) -> CpuSet:
        placement = self._pins.get(self._first)
        return STARTING_CPUS if placement is None else placement.for_slot(0, self._topology)

    @property
    def unseen(self) -> list[Selector]:
        return [selector for selector in self._pins if selector not in self._seen]

    def follow(self, pid: int) -> None:
        if not self._watched:
            return
        named = ((child, self._system.files.text(f"/proc/{child}/comm") or "") for child in descendants(pid))
        processes = (
            Process(child, name, read_threads(self._system, child)) for child, name in named if name in self._watched
        )
        inventory = Inventory(self._topology, processes=tuple(processes))
        self._seen.update(selector for selector in self._pins if match(selector, inventory))
        # A process that has not yet started its other threads would make a tie of these.
        specific_last = sorted(self._pins, key=lambda selector: selector.detail is not None)
        wanted: dict[HopKey, Assignment] = {}
        for selector in specific_last:
            wanted |= assign({selector: self._pins[selector]}, inventory)
        for thread, cpus, _ in wanted.values():
            assert isinstance(thread, Thread)
            if self._placed.get(thread.tid) != cpus:
                self._place(thread, cpus)

    def _place(self, thread: Thread, cpus: CpuSet) -> None:
        self._placed[thread.tid] = cpus
        try:
            with suppress(ProcessLookupError):
                self._system.control.set_affinity(thread.tid, cpus)
        except OSError as error:
            raise TuituneError(f"the command's thread {thread.name} cannot be pinned: {error.strerror}") from None
