"""Who had one CPU when. An interrupt's time counts for the interrupt, and not for what it has interrupted."""

from dataclasses import dataclass

from tuitune.noise.result import Cause, Tallies, Tally

# Beyond these, as in a fork storm, threads are told apart only by name, and then not at all.
_MOST_THREADS = 2000
_MOST_CAUSES = 4000
_OTHERS = Cause("thread", "other short-lived threads")
_IDLE = 0


@dataclass(slots=True)
class _Stay:
    cause: Cause | None  # None for the thread, which is named when it leaves
    nanoseconds: int = 0


class Timeline:
    def __init__(self) -> None:
        self._totals: dict[Cause, list[int]] = {}  # stays, their nanoseconds, and the longest
        self._stack = [_Stay(None)]
        self._thread: Cause | None = None
        self._last: int | None = None

    def enter(self, now: int, cause: Cause, interrupted: int) -> None:
        self._advance(now)
        self._thread = self._thread or Cause("thread", "", interrupted)
        self._stack.append(_Stay(cause))

    def leave(self, now: int) -> None:
        self._advance(now)
        if len(self._stack) > 1:
            self._count(self._stack.pop())
        else:
            self._stack[0].nanoseconds = 0  # the watch began inside it

    def switch(self, now: int, leaving: Cause, arriving: Cause) -> None:
        self._advance(now)
        self._thread = leaving
        self.break_off()
        self._thread, self._last = arriving, now

    def break_off(self) -> None:
        """Ends every stay at the last event, as before a loss of events or at the end."""
        self._stack[0].cause = self._thread
        for stay in self._stack:
            self._count(stay)
        self._stack, self._thread, self._last = [_Stay(None)], None, None

    def tallies(self) -> Tallies:
        self.break_off()
        return {cause: Tally(stays, ns / 1e9, longest / 1e9) for cause, (stays, ns, longest) in self._totals.items()}

    def _advance(self, now: int) -> None:
        if self._last is not None:
            self._stack[-1].nanoseconds += max(now - self._last, 0)
        self._last = now

    def _count(self, stay: _Stay) -> None:
        cause = stay.cause
        if cause is None or (cause.kind == "thread" and cause.id == _IDLE):
            return
        if cause.kind == "thread" and cause not in self._totals and len(self._totals) >= _MOST_THREADS:
            cause = cause._replace(id=None)
            cause = cause if cause in self._totals or len(self._totals) < _MOST_CAUSES else _OTHERS
        totals = self._totals.setdefault(cause, [0, 0, 0])
        totals[0] += 1
        totals[1] += stay.nanoseconds
        totals[2] = max(totals[2], stay.nanoseconds)
