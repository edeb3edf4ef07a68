"""Apply, revert, confirm and reapply, for the TUI and the command line alike."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

from tuitune.discover.inventory import discover
from tuitune.engine.consent import NO_CONSENT, Consent
from tuitune.engine.executor import apply_layout
from tuitune.engine.journal.entry import Entry
from tuitune.engine.journal.store import Journal
from tuitune.engine.reapply import reapply
from tuitune.engine.report import Report
from tuitune.engine.revert import confirm, revert
from tuitune.engine.traffic import describe_interruption
from tuitune.model.inventory import Inventory
from tuitune.model.layout import Layout
from tuitune.settings.move_progress import CancelledError, MoveProgress, Observer, observing_moves
from tuitune.system.base import System


class Tuner:
    """One operator's writes. Where the engine needs an answer, its error passes through: see `engine.consent`."""

    def __init__(self, system: System) -> None:
        self.system = system
        self.own_applies: frozenset[int] = frozenset()
        self._is_cancelled = False

    @contextmanager
    def following_moves(self, observer: Observer) -> Iterator[None]:
        """Around a write, in the thread that makes it. The observer is told before each 64 MiB of a move of memory."""

        def observe(move: MoveProgress) -> None:
            if self._is_cancelled and move.can_cancel:
                raise CancelledError("the move was cancelled")
            observer(move)

        self._is_cancelled = False
        with observing_moves(observe):
            yield

    def cancel_move(self) -> None:
        """From any thread. The apply rolls back, and raises CancelledError."""
        self._is_cancelled = True

    def apply(
        self,
        layout: Layout,
        consent: Consent = NO_CONSENT,
        *,
        skip_absent: bool = False,
        confirm_within: float | None = None,
        always_record: bool = False,
    ) -> Report:

        report = apply_layout(
            self.system,
            layout,
            consent=consent,
            skip_absent=skip_absent,
            confirm_within=confirm_within,
            always_record=always_record,
        )
        self._own(report)
        return report

    def reapply(self, layout: Layout, seen: Collection[int], consent: Consent = NO_CONSENT) -> Report:

        report = reapply(self.system, layout, seen, consent)
        if report.entry_id not in seen:
            self._own(report)
        return report

    def revert(
        self,
        consent: Consent | None = None,
        *,
        back_to: int | None = None,
        everything: bool = False,
        force: bool = False,
    ) -> Report:
        return revert(self.system, back_to=back_to, everything=everything, force=force, consent=consent)

    def confirm(self, entry_id: int | None = None) -> Entry:
        return confirm(self.system, entry_id)

    def open_entry(self, entry_id: int | None) -> Entry | None:
        return next((entry for entry in Journal(self.system).open_entries() if entry.id == entry_id), None)

    def describe_interruptions(self, ports: list[str], inventory: Inventory | None = None) -> dict[str, str]:
        """For each port, the end of a sentence that begins with the change."""
        if not ports:
            return {}
        inventory = inventory or discover(self.system)
        return {port: describe_interruption(self.system, inventory, port) for port in ports}

    def _own(self, report: Report) -> None:
        if report.entry_id is not None:
            self.own_applies |= {report.entry_id}
