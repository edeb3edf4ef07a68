"""What starts under a pin or a priority inherits it, so a revert releases that too."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from tuitune.discover.sysfs import cpu_list
from tuitune.discover.tasks.threads import read_process_stat, read_thread_stat
from tuitune.engine.journal.entry import Entry, Step
from tuitune.engine.journal.store import Journal, JournalError
from tuitune.engine.report import ReportRow, explain
from tuitune.engine.restoring.heritable import Heritable, Masks, Priorities
from tuitune.engine.restoring.inheritance import Inheritance, InheritedPin
from tuitune.model.cpus import format_cpus, parse_cpus
from tuitune.model.text import printable
from tuitune.settings.knobs.base import Outcome, VanishedError
from tuitune.settings.knobs.cgroups.own_masks import OwnMask
from tuitune.settings.knobs.default_irq_cpus import DefaultIrqCpus
from tuitune.settings.knobs.irq_affinity import IrqAffinity
from tuitune.settings.knobs.thread_affinity import ThreadAffinity
from tuitune.settings.knobs.thread_scheduling import ThreadScheduling
from tuitune.system.base import System


def release_inherited_pins(system: System, journal: Journal, entry: Entry, *, is_retry: bool) -> list[ReportRow]:
    """What other applies pin stays pinned. A doubtful case gives a SKIPPED row, and a failure a REFUSED one."""
    if not any(isinstance(step.knob, ThreadAffinity | DefaultIrqCpus) for step in entry.writes):
        return []

    def release(held: list[Step]) -> list[ReportRow]:
        threads = _rows_of("threads started since", _release_threads(system, Masks, entry.steps, held, is_retry))
        return threads + _rows_of("IRQs created since", _release_irqs(system, entry.writes, held))

    return _beside_other_applies(journal, entry, release)


def release_inherited_priorities(system: System, journal: Journal, entry: Entry, *, is_retry: bool) -> list[ReportRow]:
    if not Priorities.pins(entry.writes):
        return []
    return _beside_other_applies(journal, entry, lambda held: release_priorities(system, entry.writes, held, is_retry))


def release_priorities(system: System, steps: list[Step], held: list[Step], is_retry: bool) -> list[ReportRow]:
    """Needs no journal. `held` are the steps of the applies that stay in force."""
    return _rows_of("threads started since", _release_threads(system, Priorities, steps, held, is_retry))


def steps_in_force(journal: Journal, beside: int) -> list[Step]:
    others = (other for other in journal.open_entries() if other.id != beside and other.is_in_force)
    return [step for other in others for step in other.writes]


def _beside_other_applies(
    journal: Journal, entry: Entry, release: Callable[[list[Step]], list[ReportRow]]
) -> list[ReportRow]:
    try:
        held = steps_in_force(journal, entry.id)
    except JournalError as error:
        return [ReportRow("threads and IRQs started since", "?", "?", Outcome.REFUSED, printable(str(error)))]
    return release(held)


def _rows_of(what: str, releases: Iterator[ReportRow]) -> list[ReportRow]:
    rows: list[ReportRow] = []
    try:
        rows.extend(releases)
    except OSError as error:
        rows.append(ReportRow(what, "?", "?", Outcome.REFUSED, printable(f"they cannot be read: {error.strerror}")))
    return rows


def spent_steps(system: System, entry: Entry) -> set[int]:
    """Those of threads that have ended, except the first of each kind, by which a revert knows their offspring."""
    files, spent = system.files.strict, set()
    seen: set[object] = set()
    for pin in (*Masks.pins(entry.writes), *Priorities.pins(entry.writes)):
        in_process = (pin.thread.pid, pin.step.found)
        in_cgroup = (pin.step.original.get("cgroup"), pin.step.found, pin.step.before)
        with suppress(OSError):
            is_evidence = in_cgroup not in seen or (in_process not in seen and read_process_stat(files, pin.thread.pid))
            if not is_evidence and not read_thread_stat(files, pin.thread.pid, pin.thread.tid):
                spent.add(pin.step.number)
        seen |= {in_process, in_cgroup}
    for step in entry.writes:
        with suppress(OSError):
            spent |= {step.number} if step.knob.is_gone(system) else set()
    return spent


def _release_threads(
    system: System, trait: type[Heritable[Any]], steps: list[Step], held: list[Step], is_retry: bool
) -> Iterator[ReportRow]:
    if not (pins := trait.pins([step for step in steps if step.kept_for is None])):
        return
    # A thread that was pinned inside a new cpuset had its true original saved before that.
    firsts = {step.knob: step for step in reversed(steps) if isinstance(step.knob, OwnMask)}
    named = set()
    for inherited in Inheritance(system, trait, pins, trait.pins(held), is_retry=is_retry).inherited_pins():
        if not inherited.why_unsure:
            step = inherited.pin.step
            if isinstance(step.knob, ThreadAffinity):
                step = firsts.get(OwnMask(step.knob.pid, step.knob.tid, step.knob.started), step)
            yield from _release_thread(system, trait.knob.of(inherited.thread), inherited, step)
        elif inherited.thread.pid not in named:
            named.add(inherited.thread.pid)
            detail = f"it may have inherited {_source(inherited)}, but {inherited.why_unsure}"
            yield _row(inherited)._replace(outcome=Outcome.SKIPPED, detail=detail)


def _release_thread(
    system: System, knob: ThreadAffinity | ThreadScheduling, inherited: InheritedPin, step: Step
) -> Iterator[ReportRow]:
    row = _row(inherited)
    try:
        if isinstance(knob, ThreadScheduling):
            knob.release(system, step.original)
        elif inherited.thread.cpuset and inherited.thread.cpuset.isdisjoint(parse_cpus(step.before)):
            # The original would have given way to this cpuset too.
            knob.write(system, format_cpus(cpu_list(system.files, "possible")))
        else:
            knob.restore(system, step.original)
        now = knob.read(system)
    except VanishedError:
        return
    except OSError as error:
        yield row._replace(after=step.before, outcome=Outcome.REFUSED, detail=explain(knob, error))
        return
    if now != row.before:
        yield row._replace(after=now, outcome=Outcome.RESTORED, detail=f"it had inherited {_source(inherited)}")


def _source(inherited: InheritedPin) -> str:
    step = inherited.pin.step
    return f"the {step.label}" if isinstance(step.knob, ThreadScheduling) else f"the pin of {step.label}"


def _row(inherited: InheritedPin) -> ReportRow:
    thread, is_priority = inherited.thread, isinstance(inherited.pin.step.knob, ThreadScheduling)
    value = str(thread.scheduling) if is_priority else format_cpus(thread.allowed or ())
    return ReportRow(printable(f"{thread.name} {thread.tid}"), value, value)


def _release_irqs(system: System, steps: list[Step], held: list[Step]) -> Iterator[ReportRow]:
    for step in steps:
        if not isinstance(step.knob, DefaultIrqCpus) or step.outcome == Outcome.REFUSED:
            continue
        pinned = set()
        for pin in (*held, *(own for own in steps if not own.is_settled)):
            if isinstance(pin.knob, IrqAffinity):
                with suppress(VanishedError):
                    pinned.add(pin.knob.find(system))
        for knob, mask, released in step.knob.narrowed_irqs(system, step.original, step.wanted):
            if knob.number in pinned:
                continue
            row = ReportRow(printable(f"IRQ {knob.number} {knob.name}".strip()), mask, released or mask)
            if released is None:
                yield row._replace(outcome=Outcome.SKIPPED, detail="it has the cleared default mask, but may be older")
                continue
            try:
                knob.write(system, released)
            except VanishedError:
                continue
            except OSError as error:
                if not knob.is_immovable(error):
                    yield row._replace(outcome=Outcome.REFUSED, detail=explain(knob, error))
                continue
            yield row._replace(outcome=Outcome.RESTORED, detail="it had inherited the default IRQ affinity")
