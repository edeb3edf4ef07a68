"""What every format is given, and what it gives back."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from tuitune.model.inventory import Inventory
from tuitune.model.layout import Layout, Placement
from tuitune.model.selectors import Selector
from tuitune.model.subjects import selector_of
from tuitune.settings.change import Plan
from tuitune.system.files import Files


class ExportRequest(NamedTuple):
    layout: Layout  # without pid: selectors
    inventory: Inventory
    files: Files
    file_name: str  # what the export will be saved as
    shape: Mapping[str, str]  # the topology that it is made for
    plan: Plan  # what an apply would do now
    notices: tuple[str, ...]  # so far

    def noting(self, *notices: str) -> "ExportRequest":
        return self._replace(notices=(*self.notices, *notices))

    @property
    def pins(self) -> dict[Selector, Placement]:
        """With every CPU by number."""
        return {selector: place.on(self.inventory.topology) for selector, place in self.layout.pins.items()}

    @property
    def selectors(self) -> list[Selector]:
        """Of the pins, and of the settings whose keys are selectors."""
        return list(dict.fromkeys([*self.layout.pins, *filter(None, map(selector_of, self.layout.settings))]))

    @property
    def machine(self) -> str:
        return self.inventory.topology.model or "a machine of unknown model"


class Export(NamedTuple):
    text: str
    notices: tuple[str, ...]  # what it could not express; the text has them as comments too
    usage: tuple[str, ...] = ()  # how to put it to work
    parts: Mapping[str, str] = MappingProxyType({})  # by file name, where the text installs several files
