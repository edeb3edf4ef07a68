"""[priority]: how the threads of a selector are scheduled."""

import re
from collections.abc import Iterator

from tuitune.discover.scope import Part
from tuitune.model.errors import InputError
from tuitune.model.inventory import Inventory
from tuitune.model.layout import SettingValue
from tuitune.model.naming import label_for
from tuitune.model.scheduling import GUARD_NAME, HIGHEST_PRIORITY, LEAST_NICE, NICEST
from tuitune.model.subjects import targets_of
from tuitune.model.tasks import Thread
from tuitune.model.text import printable
from tuitune.settings.change import Change, Phase
from tuitune.settings.declaration import Command, Note, Planning, Projection, ResolvedSetting, Topic
from tuitune.settings.kinds.selected import SelectorSetting
from tuitune.settings.knobs.thread_scheduling import DEADLINE_THREAD, ThreadScheduling
from tuitune.settings.values import ValueType

_RANGES = {"fifo": (1, HIGHEST_PRIORITY), "rr": (1, HIGHEST_PRIORITY), "nice": (LEAST_NICE, NICEST)}


class PriorityValue(ValueType):
    expected = f'"fifo:N" or "rr:N" (1 to {HIGHEST_PRIORITY}), or "nice:N" ({LEAST_NICE} to {NICEST})'

    @property
    def brief(self) -> str:
        return "fifo:N | rr:N | nice:N"

    def parse(self, raw: object) -> str:
        written = re.fullmatch(r"(?:sched_)?(fifo|rr|nice) *[: ] *([-+]?[0-9]{1,4})", str(raw).strip().lower())
        if not written or not _RANGES[written[1]][0] <= int(written[2]) <= _RANGES[written[1]][1]:
            raise self._wrong(raw)
        return f"{written[1]}:{int(written[2])}"


class Priority(SelectorSetting):
    section = "priority"
    phase = Phase.PRIORITIES
    parts = Part.NONE
    topic = Topic.PRIORITIES
    is_per_thread = True

    def current(self, target: str, inventory: Inventory) -> SettingValue | None:
        thread = _thread(target, inventory)
        if thread is None or thread.policy not in ("other", "fifo", "rr"):
            return None
        return f"{thread.policy}:{thread.priority}" if thread.priority else f"nice:{thread.nice}"

    def changes(self, entry: ResolvedSetting, planning: Planning) -> Iterator[Change | Note]:
        inventory = planning.inventory
        thread = _thread(entry.target, inventory)
        assert thread, "`require` has found it"
        label = label_for(thread, inventory)
        if why := _why_left_alone(thread, inventory):
            others = (_thread(target, inventory) for target in targets_of(entry.key, inventory))
            if all(other is None or _why_left_alone(other, inventory) for other in others):
                raise InputError(f"{label} cannot be changed: {why}")
            yield Note(f"{label} is skipped: {why}")
            return
        after = thread.scheduling.with_priority(str(entry.value))
        yield Change(
            ThreadScheduling.of(thread),
            f"{label} priority",
            str(thread.scheduling),
            str(after),
            entry.key,
            self.phase,
            owner=thread.uid,
            realtime=after.priority,
        )

    def project(self, entry: ResolvedSetting, planning: Planning, machine: Projection) -> None:
        thread = _thread(entry.target, planning.inventory)
        if thread and not _why_left_alone(thread, planning.inventory):
            machine.scheduling[thread.tid] = thread.scheduling.with_priority(str(entry.value))

    def shell(self, entry: ResolvedSetting, planning: Planning) -> Iterator[Command]:
        yield ("prioritise", printable(entry.key.subject), str(entry.value))


def _thread(target: str, inventory: Inventory) -> Thread | None:
    hop = inventory.hops.get(("thread", int(target))) if target.isdecimal() else None
    return hop if isinstance(hop, Thread) else None


def _why_left_alone(thread: Thread, inventory: Inventory) -> str | None:
    process = inventory.process_by_pid.get(thread.pid)
    if process and process.name in ("tuitune", GUARD_NAME):
        return "tuitune must stay able to roll back"
    if thread.policy is None:
        return "its scheduling policy is unknown"
    return DEADLINE_THREAD if thread.policy == "deadline" else None


SETTINGS = (
    Priority("policy", PriorityValue(), "A real-time policy and priority, or a nice value, for these threads."),
)
