"""Turns the scheduler's and the interrupts' tracepoints into each CPU's timeline."""

import re
from collections.abc import Callable, Mapping

from tuitune.model.cpus import CpuSet
from tuitune.noise.causes import SOFTIRQS, VECTORS, irq_cause
from tuitune.noise.result import Cause, Method, Tallies
from tuitune.noise.ring_buffer import Field, PageFormat, fields_of
from tuitune.noise.timeline import Timeline
from tuitune.noise.tracefs import Instance

_SWITCH = "sched/sched_switch"
_INTERRUPTS = ("irq/irq_handler", "irq/softirq", *(f"irq_vectors/{vector}" for vector in VECTORS))
EVENTS = (_SWITCH, *(f"{name}_{edge}" for name in _INTERRUPTS for edge in ("entry", "exit")))
_TYPE = Field(0, 2)

# Takes a timeline, the time, a page, and where the record starts in it.
Handler = Callable[[Timeline, int, bytes, int], None]


class Decoder:
    def __init__(self, header_page: str, formats: Mapping[str, str]) -> None:
        self._pages = PageFormat(header_page)
        self._handlers = {
            int(re.findall(r"^ID: ([0-9]+)", text, re.MULTILINE)[0]): _handler(event, fields_of(text))
            for event, text in formats.items()
        }

    def feed(self, timeline: Timeline, page: bytes) -> None:
        if self._pages.follows_a_loss(page):
            timeline.break_off()
        for now, start in self._pages.events(page):
            if handler := self._handlers.get(_TYPE.number(page, start)):
                handler(timeline, now, page, start)


def _handler(event: str, fields: Mapping[str, Field]) -> Handler:
    def thread(side: str, page: bytes, start: int) -> Cause:
        return Cause("thread", fields[f"{side}_comm"].text(page, start), fields[f"{side}_pid"].number(page, start))

    def on_switch(timeline: Timeline, now: int, page: bytes, start: int) -> None:
        timeline.switch(now, thread("prev", page, start), thread("next", page, start))

    def on_exit(timeline: Timeline, now: int, page: bytes, start: int) -> None:
        timeline.leave(now)

    def on_entry(timeline: Timeline, now: int, page: bytes, start: int) -> None:
        if "irq" in fields:
            cause = irq_cause(fields["irq"].number(page, start), fields["name"].located_text(page, start))
        elif "vec" in fields:
            cause = SOFTIRQS[fields["vec"].number(page, start)]
        else:
            cause = VECTORS[event.removeprefix("irq_vectors/").removesuffix("_entry")]
        timeline.enter(now, cause, fields["common_pid"].number(page, start))

    return on_switch if event == _SWITCH else on_exit if event.endswith("_exit") else on_entry


class Tracer:
    """Raises OSError."""

    method: Method = "tracepoints"

    def __init__(self, instance: Instance, cpus: CpuSet) -> None:
        self._instance = instance
        formats = instance.enable(EVENTS)
        if _SWITCH not in formats:
            raise OSError(0, "this kernel has no scheduler tracepoints")
        self._decoder = Decoder(instance.text("events/header_page"), formats)
        self._timelines = {cpu: Timeline() for cpu in cpus}

    def start(self) -> None:
        self._instance.switch(True)

    def poll(self) -> None:
        for cpu, timeline in self._timelines.items():
            for page in self._instance.pages(cpu):
                self._decoder.feed(timeline, page)

    def stop(self) -> None:
        self._instance.switch(False)

    def tallies(self) -> dict[int, Tallies]:
        self.poll()
        return {cpu: timeline.tallies() for cpu, timeline in self._timelines.items()}

    def lost_events(self, cpu: int) -> int:
        return self._instance.lost_events(cpu)
