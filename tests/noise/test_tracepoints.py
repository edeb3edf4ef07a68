"""Pages that are written here as the kernel writes them, and the timeline that they come to."""

import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tuitune.noise.causes import TIMER
from tuitune.noise.result import Cause, Tally
from tuitune.noise.ring_buffer import PageFormat
from tuitune.noise.timeline import Timeline
from tuitune.noise.tracepoints import Decoder


def described(*fields):
    return "".join(f"\tfield:{name};\toffset:{offset};\tsize:{size};\tsigned:0;\n" for name, offset, size in fields)


HEADER = described((" u64 timestamp", 0, 8), (" local_t commit", 8, 8), (" char data", 16, 4080))
COMMON = (("unsigned short common_type", 0, 2), ("int common_pid", 4, 4))
THREADS = (("char prev_comm[16]", 8, 16), ("pid_t prev_pid", 24, 4), ("char next_comm[16]", 28, 16))
EVENTS = {
    "sched/sched_switch": (*THREADS, ("pid_t next_pid", 44, 4)),
    "irq/irq_handler_entry": (("int irq", 8, 4), ("__data_loc char[] name", 12, 4)),
    "irq/irq_handler_exit": (),
    "irq/softirq_entry": (("unsigned int vec", 8, 4),),
    "irq/softirq_exit": (),
    "irq_vectors/local_timer_entry": (("int vector", 8, 4),),
    "irq_vectors/local_timer_exit": (),
}
FORMATS = {name: f"ID: {number}\n{described(*COMMON, *EVENTS[name])}" for number, name in enumerate(EVENTS, 300)}
SWITCH, IRQ, IRQ_END, SOFTIRQ, SOFTIRQ_END, TICK, TICK_END = range(300, 307)


def page(start, records, *, follows_a_loss=False):
    """From (nanoseconds since the one before, bytes)."""
    data = b""
    for delta, record in records:
        record += bytes(-len(record) % 4)
        if delta >> 27:
            data += struct.pack("<II", (delta & (1 << 27) - 1) << 5 | 30, delta >> 27)
            delta = 0
        is_short = len(record) <= 112
        data += struct.pack("<I", delta << 5 | len(record) // 4 * is_short)
        data += (b"" if is_short else struct.pack("<I", len(record) + 4)) + record
    return struct.pack("<Qq", start, len(data) | (-1 << 31 if follows_a_loss else 0)) + data + bytes(64)


def event(kind, payload=b"", pid=0):
    return struct.pack("<HHi", kind, 0, pid) + payload


def switch(old, old_pid, new, new_pid):
    return event(SWITCH, struct.pack("<16si16si", old, old_pid, new, new_pid), old_pid)


def irq(number, name, pid=0):
    return event(IRQ, struct.pack("<iHH", number, 16, len(name) + 1) + name + b"\0", pid)


def tallies_of(*pages):
    decoder, timeline = Decoder(HEADER, FORMATS), Timeline()
    for each in pages:
        decoder.feed(timeline, each)
    return {cause: (tally.times, round(tally.seconds * 1e9)) for cause, tally in timeline.tallies().items()}


@given(st.lists(st.tuples(st.integers(0, 1 << 40), st.binary(min_size=1, max_size=200)), max_size=12))
def test_every_record_is_found_at_its_time(records):
    written, now = page(1 << 50, records), 1 << 50
    found = list(PageFormat(HEADER).events(written))
    for (delta, record), (time, start) in zip(records, found, strict=True):
        now += delta
        assert (time, written[start : start + len(record)]) == (now, record)


def test_an_interrupts_time_is_its_own_and_not_the_threads():
    name = b"a ==> b\n[2J"
    records = [
        (0, switch(b"swapper/5", 0, name, 77)),
        (1000, irq(40, b"eth0-TxRx-0", 77)),
        (200, event(IRQ_END)),
        (10, event(SOFTIRQ, struct.pack("<I", 3))),
        (300, event(TICK, bytes(4))),
        (50, event(TICK_END)),
        (100, event(SOFTIRQ_END)),
        (2000, switch(name, 77, b"swapper/5", 0)),
        (1 << 30, irq(11, b"arch_timer")),
        (70, event(IRQ_END)),
    ]
    assert tallies_of(page(5, records)) == {
        Cause("thread", name.decode(), 77): (1, 3010),
        Cause("irq", "eth0-TxRx-0", 40): (1, 200),
        Cause("softirq", "NET_RX"): (1, 400),
        TIMER: (2, 120),
    }


def test_a_thread_that_never_leaves_is_known_by_what_interrupts_it():
    ticks = [(4000, event(TICK, bytes(4), pid=9)), (10, event(TICK_END))] * 3
    assert tallies_of(page(0, ticks)) == {Cause("thread", "", 9): (1, 8000), TIMER: (3, 30)}


def test_the_time_in_which_events_were_lost_is_nobodys():
    before = page(0, [(0, switch(b"idle", 0, b"one", 1)), (100, event(TICK, bytes(4), pid=1))])
    after = page(10**9, [(0, event(IRQ_END)), (500, switch(b"two", 2, b"idle", 0))], follows_a_loss=True)
    assert tallies_of(before, after) == {
        Cause("thread", "one", 1): (1, 100),
        TIMER: (1, 0),
        Cause("thread", "two", 2): (1, 500),
    }


def test_a_fork_storm_takes_bounded_memory_and_loses_no_stay():
    timeline = Timeline()
    for tid in range(1, 20_001):
        timeline.switch(tid * 10, Cause("thread", f"cc{tid % 5000}", tid), Cause("thread", "", 0))
    tallies = timeline.tallies()
    assert len(tallies) <= 4001
    assert sum(tally.times for tally in tallies.values()) == 20_000
    assert sum(tally.seconds for tally in tallies.values()) == pytest.approx(199_990e-9)


def test_tallies_add_up_as_far_as_they_are_known():
    assert Tally(1, 2.0, 2.0).plus(Tally(3, 4.0, 1.5)) == Tally(4, 6.0, 2.0)
    assert Tally(1, 2.0).plus(Tally(3)) == Tally(4)
