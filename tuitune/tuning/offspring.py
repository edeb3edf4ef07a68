"""Threads and processes inherit their creator's mask, so a revert releases those born from a pinned thread."""

from collections.abc import Iterator

from tuitune.discover.tasks import read_thread, read_threads
from tuitune.model.cpus import format_cpus
from tuitune.model.tasks import Thread
from tuitune.model.text import printable
from tuitune.system.base import System
from tuitune.tuning.entry import Entry, Step
from tuitune.tuning.knob import Knob, Outcome, VanishedError
from tuitune.tuning.report import Row, explain
from tuitune.tuning.thread_affinity import ThreadAffinity


def release_offspring(system: System, steps: list[Step]) -> list[Row]:
    # Nothing says which thread made which, so the mask does: the first thread that was given it stands as the parent.
    parents: dict[int, dict[str, Step]] = {}
    written: set[Knob] = set()
    for step in steps:
        if isinstance(step.knob, ThreadAffinity) and step.outcome not in (Outcome.REFUSED, Outcome.SKIPPED):
            parents.setdefault(step.knob.pid, {}).setdefault(step.found or step.wanted, step)
            written.add(_plain(step.knob))
    rows = []
    for pid, by_mask in parents.items():
        since = min(step.original["ticks"] for step in by_mask.values())
        leader = read_thread(system, pid, pid)
        if leader is None or leader.started > since:
            continue
        for thread in _family(system, pid, since):
            if ancestor := _ancestor(ThreadAffinity.of(thread), format_cpus(thread.allowed or ()), by_mask, written):
                rows += _release(system, thread, ancestor)
    return rows


def _ancestor(thread: ThreadAffinity, mask: str, by_mask: dict[str, Step], written: set[Knob]) -> Step | None:
    """The pin that a thread has inherited. A thread pinned later may itself have inherited its original."""
    ancestor = None
    while (parent := by_mask.get(mask)) and (ancestor is None or parent.number < ancestor.number):
        # A clock tick is long: a thread that was pinned in the tick of its birth was there first.
        if thread.started < parent.original["ticks"] + (thread in written):
            break
        assert isinstance(parent.knob, ThreadAffinity)
        ancestor, thread, mask = parent, _plain(parent.knob), parent.before
    return ancestor


def _plain(knob: ThreadAffinity) -> ThreadAffinity:
    return ThreadAffinity(knob.pid, knob.tid, knob.started)


def _family(system: System, pid: int, since: int) -> Iterator[Thread]:
    """The threads of a process, and of the descendants that it has started since."""
    pending = [pid]
    while pending:
        threads = read_threads(system, current := pending.pop())
        if current != pid and any(thread.started < since for thread in threads):
            continue
        for thread in threads:
            yield thread
            pending += map(int, (system.files.text(f"/proc/{current}/task/{thread.tid}/children") or "").split())


def _release(system: System, thread: Thread, parent: Step) -> list[Row]:
    knob = ThreadAffinity.of(thread)
    row = Row(printable(f"{thread.name} {thread.tid}"), format_cpus(thread.allowed or ()), parent.before)
    if row.before == row.after:
        return []
    try:
        knob.write(system, parent.before)
    except VanishedError:
        return []
    except OSError as error:
        return [row._replace(outcome=Outcome.REFUSED, detail=explain(knob, error))]
    return [row._replace(outcome=Outcome.RESTORED, detail=f"it had inherited the pin of {parent.label}")]


def spent_steps(system: System, entry: Entry) -> set[int]:
    """Those of threads that have ended, except the first for each mask, by which a revert knows their offspring."""
    spent, masks = set(), set()
    for step in entry.writes:
        if isinstance(knob := step.knob, ThreadAffinity):
            is_first = (knob.pid, step.found) not in masks
            masks.add((knob.pid, step.found))
            if not system.files.exists(f"/proc/{knob.pid}" if is_first else f"/proc/{knob.pid}/task/{knob.tid}"):
                spent.add(step.number)
    return spent
