"""One apply as the journal has it: the sum of its events. docs/safety.md gives the format."""

from collections.abc import Collection, Iterator
from dataclasses import asdict, dataclass, field, replace
from time import localtime, strftime
from typing import Literal

from tuitune.engine.journal.lines import Event
from tuitune.settings.knobs.base import Knob, Outcome, UnknownKnob, Value
from tuitune.settings.planning import knob_class

State = Literal[
    "applying",
    "interrupted",
    "applied",
    "unconfirmed",
    "partly reverted",
    "reverted",
    "rolled back",
    "timed out",
    "ended by a reboot",
    "merged",
    "note",
]


@dataclass
class Step:
    number: int
    knob: Knob
    label: str
    original: Value
    wanted: Value
    kept_for: int | None = None  # it is not written, only restored after that step, which may reset it
    interrupts: str | None = None
    outcome: Outcome | None = None  # None until the write has been read back
    found: Value = None
    detail: str = ""
    undone: Outcome | None = None
    damage: str = ""  # says why its line in the journal cannot be used

    @property
    def before(self) -> Value:
        return self.knob.value_of(self.original)

    @property
    def is_settled(self) -> bool:
        return self.undone in (Outcome.RESTORED, Outcome.VANISHED, Outcome.ABANDONED)

    def as_event(self) -> Event:
        return {
            "event": "step",
            "number": self.number,
            "kind": self.knob.kind,
            "knob": asdict(self.knob),
            "label": self.label,
            "original": self.original,
            "wanted": self.wanted,
            "kept_for": self.kept_for,
            "interrupts": self.interrupts,
        }

    def outcome_event(self) -> Event:
        return {
            "event": "outcome",
            "step": self.number,
            "outcome": self.outcome,
            "found": self.found,
            "detail": self.detail,
        }


@dataclass
class Entry:
    id: int
    time: float
    boot: str
    layout: str  # as a layout file
    note: str = ""
    state: State = "applying"
    deadline: float | None = None  # on the system's clock
    is_reverting: bool = False  # a revert began and has not ended
    part_of: int | None = None  # of a timed reapply: the apply that it joins when it is confirmed
    steps: list[Step] = field(default_factory=list)
    damage: list[str] = field(default_factory=list)  # names the damaged lines that held no original

    @property
    def when(self) -> str:
        return strftime("%Y-%m-%d %H:%M:%S", localtime(self.time))

    @property
    def writes(self) -> list[Step]:
        return [step for step in self.steps if step.kept_for is None]

    @property
    def is_in_force(self) -> bool:
        return self.state in ("applied", "unconfirmed")

    @property
    def is_open(self) -> bool:
        """Whether it holds originals that a revert has yet to restore."""
        return self.is_in_force or self.state in ("applying", "interrupted", "partly reverted")

    @property
    def is_damaged(self) -> bool:
        return bool(self.damage) or any(step.damage for step in self.steps)

    @property
    def interrupted_ports(self) -> list[str]:
        return list(dict.fromkeys(step.interrupts for step in self.steps if step.interrupts and not step.is_settled))

    def as_events(self, dropped: Collection[int]) -> Iterator[Event]:
        """The fewest that give an entry in force, without these steps and what was kept for them."""
        if self.part_of is not None:
            yield {"event": "part of", "apply": self.part_of}
        yield from self.step_events(dropped)
        yield {"event": "state", "state": self.state, "deadline": self.deadline}

    def step_events(self, dropped: Collection[int], first: int = 0) -> Iterator[Event]:
        """The other steps with their outcomes, numbered anew from `first`."""
        staying = {step.number for step in self.writes if step.number not in dropped}
        steps = [step for step in self.steps if step.number in staying or step.kept_for in staying]
        numbers: dict[int | None, int] = {step.number: number for number, step in enumerate(steps, first)}
        for step in steps:
            renumbered = replace(step, number=numbers[step.number], kept_for=numbers.get(step.kept_for))
            yield from (renumbered.as_event(), renumbered.outcome_event())

    def absorb(self, event: Event) -> None:
        match event["event"]:
            case "step":
                knob = knob_class(event["kind"]).from_journal(dict(event["knob"]))
                details = (event[name] for name in ("label", "original", "wanted", "kept_for", "interrupts"))
                # Version 1 numbers its steps by their place in the file.
                step = Step(event.get("number", len(self.steps)), knob, *details)
                self._step(step.number)
                self.steps[step.number] = step
            case "rewrite":
                step = self._step(event["step"])
                step.wanted, step.outcome = event["wanted"], None
            case "outcome":
                step = self._step(event["step"])
                step.outcome = event["outcome"] and Outcome(event["outcome"])
                step.found, step.detail = event["found"], event["detail"]
            case "part of":
                self.part_of = event["apply"]
            case "amend":
                self._step(event["step"]).original = event["original"]
            case "reverting":
                self.state, self.deadline, self.is_reverting = "applying", None, True
            case "undone":
                self._step(event["step"]).undone = Outcome(event["outcome"])
            case "state":
                self.state, self.deadline, self.is_reverting = event["state"], event.get("deadline"), False

    def add_damaged_step(self, label: str, description: str) -> None:
        self.steps.append(Step(len(self.steps), UnknownKnob(), label, None, None, damage=description))

    def _step(self, number: int) -> Step:
        while len(self.steps) <= number:
            self.add_damaged_step("a change", f"its line is missing from the journal of apply {self.id}")
        return self.steps[number]
