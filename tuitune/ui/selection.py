"""What the operator is pointing at, for the dialogs that act on it."""

from typing import NamedTuple

from tuitune.model.cpus import CpuSet
from tuitune.model.selectors import Selector


class Selection(NamedTuple):
    selectors: tuple[Selector, ...] = ()
    cpus: CpuSet = frozenset()
    is_chosen: bool = True  # False while the cursor merely rests where it opened

    @property
    def nic(self) -> str | None:
        return self._name_of("nic")

    @property
    def vm(self) -> str | None:
        return self._name_of("vm")

    @property
    def process(self) -> str | None:
        return self._name_of("process")

    def _name_of(self, kind: str) -> str | None:
        return next((selector.name for selector in self.selectors if selector.kind == kind), None)
