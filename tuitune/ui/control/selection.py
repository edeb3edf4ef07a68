"""What the operator is pointing at, for the dialogs that act on it."""

from collections.abc import Iterable
from typing import NamedTuple

from tuitune.model.cpus import CpuSet, format_cpus
from tuitune.model.errors import InputError
from tuitune.model.selectors import Selector
from tuitune.model.topology import Topology

# In place of a section: the priority of a selector's threads, and its owner's memory.
THREADS = "threads"


def require_online(cpus: Iterable[int], topology: Topology) -> None:
    if missing := set(cpus) - topology.online:
        raise InputError(f"CPU {format_cpus(missing)} is not online; this machine has {format_cpus(topology.online)}")


class Selection(NamedTuple):
    selectors: tuple[Selector, ...] = ()
    cpus: CpuSet = frozenset()
    is_chosen: bool = True  # False while the cursor merely rests where it opened
    is_on_the_map: bool = False  # the cursor is on `cpus` themselves

    def name_of(self, kind: str) -> str | None:
        return next((selector.name for selector in self.selectors if selector.kind == kind), None)

    def cores(self, topology: Topology) -> str:
        """Its CPUs with their SMT siblings: idle states and clearing work only for a whole core."""
        return format_cpus(sibling for cpu in self.cpus for sibling in topology.core_of.get(cpu, ()))

    @property
    def of_threads(self) -> list[Selector]:
        """Less the parts of what is selected whole."""
        threads = [selector for selector in self.selectors if not selector.moves_irqs]
        return [selector for selector in threads if selector.part is None or selector.whole not in threads]

    def settings_page(self, topology: Topology) -> tuple[str, str]:
        """The section and subject under which a layout has its settings."""
        if nic := self.name_of("nic"):
            return "nic", nic
        if self.of_threads and not self.is_on_the_map:
            return THREADS, str(self.of_threads[0])
        return ("cpu", cores) if (cores := self.cores(topology)) else ("host", "")
