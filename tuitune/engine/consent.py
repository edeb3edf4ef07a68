"""What the operator has agreed to. The engine compares it with the work in hand, under the journal's lock.

Where it falls short, the engine raises with the lock released and nothing changed. A front end then asks, and calls
again with the error's `consent`.
"""

from collections.abc import Iterable
from typing import NamedTuple

from tuitune.engine.journal.entry import Entry
from tuitune.model.errors import TuituneError
from tuitune.model.scheduling import HIGHEST_PRIORITY
from tuitune.model.text import printable
from tuitune.settings.change import Change, highest_realtime

ROLLBACK_SECONDS = 20


class Consent(NamedTuple):
    ports: frozenset[str] = frozenset()  # whose traffic may be interrupted
    any_port: bool = False
    is_timed: bool = True  # what can lock the operator out rolls back unless it is confirmed
    applies: frozenset[int] = frozenset()  # which may be reverted
    realtime: int = 0  # the highest real-time priority that may be given

    def covers(self, port: str | None) -> bool:
        return port is None or self.any_port or port in self.ports

    def allows(self, change: Change) -> bool:
        return self.covers(change.interrupts) and change.realtime <= self.realtime

    def with_ports(self, ports: Iterable[str]) -> "Consent":
        return self._replace(ports=self.ports.union(ports))

    def require_for_changes(self, changes: Iterable[Change], notes: Iterable[str] = ()) -> None:
        risky = [change for change in changes if change.can_lock_out]
        if not all(map(self.allows, risky)):
            raise InterruptionError(risky, list(notes), self)

    def require_for_revert(self, entries: list[Entry]) -> None:
        if not all(entry.id in self.applies and all(map(self.covers, entry.interrupted_ports)) for entry in entries):
            raise RevertError(entries)


NO_CONSENT = Consent()
# What --yes gives.
FULL_CONSENT = Consent(any_port=True, is_timed=False, realtime=HIGHEST_PRIORITY)


class InterruptionError(TuituneError):
    """The changes would interrupt traffic on a port, or give a real-time priority, beyond what was agreed to."""

    def __init__(self, changes: list[Change], notes: list[str], given: Consent) -> None:
        self.changes, self.notes = changes, notes
        self.ports = list(dict.fromkeys(change.interrupts for change in changes if change.interrupts))
        self.realtime = highest_realtime(changes)
        self.consent = given.with_ports(self.ports)._replace(realtime=max(given.realtime, self.realtime))
        missing = ", ".join(port for port in self.ports if not given.covers(port))
        what = f"interrupt traffic on {missing}" if missing else f"give real-time priority {self.realtime}"
        super().__init__(printable(f"this would {what}, which was not agreed to"))


class RevertError(TuituneError):
    """A revert would take off an apply, or interrupt a port, that the operator has not agreed to."""

    def __init__(self, entries: list[Entry]) -> None:
        self.entries = entries
        self.ports = list(dict.fromkeys(port for entry in entries for port in entry.interrupted_ports))
        self.consent = Consent(frozenset(self.ports), applies=frozenset(entry.id for entry in entries))
        numbers = ", ".join(str(entry.id) for entry in entries)
        super().__init__(f"this would revert apply {numbers}, which was not agreed to")
