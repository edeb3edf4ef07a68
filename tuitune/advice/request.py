"""What the operator wants planned."""

import shlex
from typing import NamedTuple

from tuitune.discover.scope import OVERVIEW, Scope
from tuitune.model.layout import Goal as Goal
from tuitune.model.selector_kinds import KINDS
from tuitune.model.selectors import Selector

GOALS: dict[Goal, str] = {
    "latency": "a path in one L3 domain, a core a hop, no coalescing or slow idle states",
    "throughput": "a core for the consumer, the queues over the rest of its domain",
    "spread": "the queues across all the domains of the NIC's node",
}


class Request(NamedTuple):
    """With no target, it is for the whole host."""

    goal: Goal
    nic: str | None = None
    vm: str | None = None
    process: str | None = None
    unit: str | None = None
    container: str | None = None

    @property
    def targets(self) -> dict[str, str]:
        return {kind: name for kind, name in self._asdict().items() if kind != "goal" and name is not None}

    @property
    def processes(self) -> list[Selector]:
        """The targets that are neither a NIC nor a VM."""
        named = ((KINDS[kind], name) for kind, name in self.targets.items())
        return [Selector(kind.word, kind.parse_name(name)) for kind, name in named if kind.names_a == "process"]

    @property
    def scope(self) -> Scope:
        return OVERVIEW._replace(selectors=frozenset(self.processes))

    @property
    def command(self) -> str:
        options = [word for kind, name in self.targets.items() for word in (f"--{kind}", name)]
        return shlex.join(["tuitune", "suggest", "--goal", self.goal, *options])
