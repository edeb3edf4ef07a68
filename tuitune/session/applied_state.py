"""What the journal says is applied, and where the machine has drifted from it."""

from tuitune.engine.applied import Drift, find_drift, layout_of
from tuitune.engine.journal.entry import Entry
from tuitune.engine.journal.store import Journal, JournalError
from tuitune.engine.resolve import make_plan
from tuitune.model.assignment import combine
from tuitune.model.errors import InputError
from tuitune.model.inventory import Inventory
from tuitune.model.layout import Layout
from tuitune.system.base import System


class AppliedState:
    """Follows the journal, whoever writes it. Cheap for as long as neither it nor the inventory changes."""

    def __init__(self, system: System) -> None:
        self.journal = Journal(system)
        self.entries: list[Entry] = []
        self.layouts: list[Layout] = []
        self.applied = Layout()
        self.drift: list[Drift] = []
        self.problem: str | None = None
        self.rolled_back: frozenset[int] = frozenset()
        self._uid = system.uid
        self._stamp: object = object()
        self._compared: Inventory | None = None

    def read(self) -> None:
        stamp = self.journal.stamp()
        # An apply in another process may be killed without a trace in the stamp.
        if stamp == self._stamp and all(entry.state != "applying" for entry in self.entries):
            return
        self._stamp, self._compared = stamp, None
        try:
            entries = self.journal.open_entries()
            self._note_rollbacks(entries)
            self.entries, self.problem = entries, None
            self.layouts = [layout_of(entry) for entry in self.entries if entry.is_in_force]
        except (JournalError, InputError) as error:
            self.entries, self.layouts, self.problem = [], [], str(error)

    def _note_rollbacks(self, entries: list[Entry]) -> None:
        """A confirmed reapply is closed too, so only the history can tell."""
        was_waiting = {entry.id for entry in self.entries if entry.state == "unconfirmed" or entry.is_reverting}
        if closed := was_waiting - {entry.id for entry in entries}:
            self.rolled_back |= closed - {entry.id for entry in self.journal.entries() if entry.state == "merged"}

    def compare(self, inventory: Inventory) -> bool:
        """Returns whether there was anything new to compare."""
        if self._compared is inventory:
            return False
        self._compared, self.applied = inventory, combine(self.layouts, inventory)
        self.drift = find_drift(make_plan(self.applied, inventory, uid=self._uid).changes, inventory, self.entries)
        return True
