"""Which threads have inherited a pin. The kernel keeps no record, so this weighs age, value, parents and cgroup."""

from collections.abc import Hashable, Iterator
from functools import cache
from typing import Any, NamedTuple

from tuitune.discover.sysfs import cpu_list
from tuitune.discover.tasks.threads import Stat, ThreadReader, list_ids, read_process_stat
from tuitune.engine.restoring.heritable import Heritable, Pin, ThreadId
from tuitune.model.cpus import CpuSet
from tuitune.model.tasks import Thread
from tuitune.settings.knobs.base import Outcome
from tuitune.settings.knobs.thread_affinity import read_cgroup
from tuitune.system.base import System


class InheritedPin(NamedTuple):
    thread: Thread
    pin: Pin
    why_unsure: str = ""


class _Evidence(NamedTuple):
    """A mask or a priority whose origin is sought."""

    value: Hashable
    cpuset: CpuSet
    started: int  # only a pin made by this tick can have been inherited


class Inheritance:
    """One look at the machine. Of a process that is older than the pins and has none, it reads one file."""

    def __init__(
        self, system: System, trait: type[Heritable[Any]], pins: list[Pin], held: list[Pin], *, is_retry: bool
    ) -> None:
        self._uid = system.uid
        self._files = system.files.strict
        self._reader = ThreadReader(self._files)
        self._online = cpu_list(system.files, "online")
        self._trait = trait(self._online)
        self._is_retry = is_retry
        self._since = min(pin.ticks for pin in pins)
        self._written = {pin.thread: pin for pin in pins}
        self._pinned_pids = {pin.thread.pid for pin in pins}
        self._held = {pin.thread for pin in held} - self._written.keys()
        self._processes = dict(self._read_processes())
        self._cgroup = cache(lambda pid, tid: read_cgroup(system, pid, tid))
        # Nothing says which thread made which, so the first of a process that was given a mask stands for all.
        firsts: dict[object, Pin] = {}
        for pin in (*(pin._replace(is_held=True) for pin in held if pin.thread in self._held), *pins):
            firsts.setdefault((pin.thread.pid, pin.step.wanted, pin.step.found, pin.is_held), pin)
        self._pins = list(firsts.values())
        self._by_pid: dict[int, list[Pin]] = {}
        for pin in self._pins:
            process = self._processes.get(pin.thread.pid)
            if process and process.started <= pin.thread.started:
                self._by_pid.setdefault(pin.thread.pid, []).append(pin)
        self._with_value = cache(self._pins_with_value)
        self._unpinned_values = cache(self._values_of_older_unpinned)

    def inherited_pins(self) -> list[InheritedPin]:
        """All are found before any is released, since a parent's mask is evidence for its children."""
        inherited_pins = (self._trace(thread) for thread in self._new_threads())
        return [inherited for inherited in inherited_pins if inherited]

    def _read_processes(self) -> Iterator[tuple[int, Stat]]:
        for pid in sorted(list_ids(self._files, "/proc")):
            try:
                stat = read_process_stat(self._files, pid)
            except PermissionError:
                if not self._uid:
                    raise
                continue  # hidepid hides it, so it is another user's
            if stat:
                yield pid, stat

    def _new_threads(self) -> Iterator[Thread]:
        older = {
            thread.tid
            for thread, pin in self._written.items()
            if thread.started < self._since and pin.step.undone != Outcome.VANISHED
        }
        for pid, process in self._processes.items():
            if process.kernel or (process.started < self._since and pid not in self._by_pid):
                continue
            for tid in sorted(list_ids(self._files, f"/proc/{pid}/task") - older):
                thread = self._reader.one(pid, tid)
                if thread and thread.started >= self._since and self._uid in (0, thread.uid):
                    yield thread

    def _trace(self, thread: Thread) -> InheritedPin | None:
        trait, cpuset = self._trait, thread.cpuset or self._online
        identity, value = ThreadId(thread.pid, thread.tid, thread.started), trait.of(thread)
        own = self._written.get(identity)
        if identity in self._held or value is None or (own and not own.step.is_settled):
            return None
        # A clock tick is long: a thread that was pinned in the tick of its birth was there first.
        inherited = self._source(thread, _Evidence(value, cpuset, thread.started - bool(own)))
        if inherited is None or inherited.pin.is_held:
            return None
        if inherited.why_unsure and thread.pid in self._pinned_pids:
            return None  # a reused id has its row already
        if not inherited.why_unsure and value in self._unpinned_values(inherited.pin.thread.pid):
            inherited = inherited._replace(
                why_unsure=f"a thread that was not {trait.changed} has the same {trait.noun}"
            )
        if inherited.why_unsure:
            is_as_released = trait.is_default(value, cpuset) and trait.was_default(inherited.pin, cpuset)
            return None if is_as_released else inherited
        # A thread that was pinned later may itself have inherited its original.
        while True:
            pin = inherited.pin
            earlier = self._source(thread, _Evidence(trait.before(pin), cpuset, pin.thread.started - 1))
            if not earlier or earlier.why_unsure or earlier.pin.is_held or earlier.pin.step.number >= pin.step.number:
                return inherited
            inherited = earlier

    def _source(self, thread: Thread, evidence: _Evidence) -> InheritedPin | None:
        """Goes up through the processes that have started since, until one is pinned or older."""
        if not self._with_value(evidence.value, evidence.cpuset):
            return None
        pid, why_unsure = thread.pid, ""
        for _ in self._processes:  # ids that were reused during the look could form a loop
            process = self._processes[pid]
            if pin := self._pin_in(pid, evidence):
                return InheritedPin(thread, pin, why_unsure)
            if process.started < self._since:
                return None
            if pid != thread.pid and not self._may_have_passed_on(pid, evidence):
                why_unsure = f"a process between them has another {self._trait.noun}"
            evidence = evidence._replace(started=min(evidence.started, process.started))
            parent = self._processes.get(process.parent)
            if parent is None or parent.started < self._since or _is_adopted(pid, process, parent):
                inherited = self._beyond(thread, pid, evidence)
                return inherited and inherited._replace(why_unsure=inherited.why_unsure or why_unsure)
            pid = process.parent
        return None

    def _beyond(self, thread: Thread, pid: int, evidence: _Evidence) -> InheritedPin | None:
        """`pid` is the oldest process of the thread's line that has started since."""
        trait, process = self._trait, self._processes[pid]
        parent = self._processes.get(process.parent)
        is_adopted = parent is None or _is_adopted(pid, process, parent)
        of_parent = self._pin_in(process.parent, evidence)
        if of_parent and not is_adopted:
            return InheritedPin(thread, of_parent)
        pins = [pin for pin in self._with_value(evidence.value, evidence.cpuset) if pin.ticks <= evidence.started]
        cgroup = self._cgroup(pid, pid)
        near = [pin for pin in pins if self._cgroup_of(pin) == cgroup]
        if trait.is_default(evidence.value, evidence.cpuset):  # which any other thread has too, so it must stay
            unpinned = [pin for pin in near if not trait.was_default(pin, evidence.cpuset)]
            if unpinned and is_adopted:
                return InheritedPin(thread, unpinned[-1], f"any new process has the same {trait.noun}")
            pins, near = ([pin for pin in each if trait.was_default(pin, evidence.cpuset)] for each in (pins, near))
        if not is_adopted:
            return InheritedPin(thread, near[-1], f"its parent was not {trait.changed}") if near else None
        in_session = [pin for pin in near if pin.step.original.get("session") == process.session]
        leader = self._processes.get(process.session)
        is_of_older_session = leader is not None and leader.started < self._since
        if in_session or (near and not is_of_older_session):
            # Where several may be the source, one that stays in force keeps it.
            return InheritedPin(thread, max(in_session or near, key=lambda pin: (pin.is_held, trait.harmlessness(pin))))
        if of_parent:
            return InheritedPin(thread, of_parent)
        if near:
            return InheritedPin(thread, near[-1], "it comes from another session")
        return InheritedPin(thread, pins[-1], "it is in another cgroup") if pins else None

    def _pin_in(self, pid: int, evidence: _Evidence) -> Pin | None:
        pins = (pin for pin in self._by_pid.get(pid, ()) if pin.ticks <= evidence.started)
        return next((pin for pin in pins if self._trait.gives(pin, evidence.value, evidence.cpuset)), None)

    def _pins_with_value(self, value: Hashable, cpuset: CpuSet) -> list[Pin]:
        """One of each kind, since `clear` gives thousands of processes the same mask."""
        kinds: dict[object, Pin] = {}
        for pin in self._pins:
            if self._trait.gives(pin, value, cpuset):
                kind = (self._cgroup_of(pin), pin.step.original.get("session"), pin.step.before, pin.is_held)
                kinds.setdefault(kind, pin)
        return list(kinds.values())

    def _values_of_older_unpinned(self, pid: int) -> set[Hashable]:
        tids = list_ids(self._files, f"/proc/{pid}/task") - {thread.tid for thread in self._written}
        threads = (self._reader.one(pid, tid) for tid in tids)
        return {self._trait.of(thread) for thread in threads if thread and thread.started < self._since}

    def _may_have_passed_on(self, pid: int, evidence: _Evidence) -> bool:
        # An earlier attempt may have released it, and so may a later step have moved it.
        if self._is_retry or pid in self._by_pid:
            return True
        pins, threads = self._with_value(evidence.value, evidence.cpuset), self._reader.all(pid)
        return not threads or any(
            self._trait.gives(pin, value, thread.cpuset or self._online)
            for thread in threads
            if (value := self._trait.of(thread)) is not None
            for pin in pins
        )

    def _cgroup_of(self, pin: Pin) -> str | None:
        """The first release did not record it, so there it is known only while the process lives."""
        recorded: str | None = pin.step.original.get("cgroup")
        is_alive = pin.thread.pid in self._by_pid
        return recorded or (self._cgroup(pin.thread.pid, pin.thread.pid) if is_alive else None)


def _is_adopted(pid: int, process: Stat, parent: Stat) -> bool:
    """Orphans go to init or to a subreaper. A true child is in its parent's session or leads its own."""
    return process.parent == 1 or parent.name == "systemd" or process.session not in (parent.session, pid)
