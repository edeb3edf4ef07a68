import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.sampling.support import irq_totals
from tuitune.sampling.interrupts import IrqSampler
from tuitune.system.memory import MemorySystem
from tuitune.system.tree import FileTree

WRAP = 1 << 32


def table(rows, cpus=(0, 1), width=10, names=None):
    lines = ["     " + "".join(f"CPU{cpu:<8}" for cpu in cpus)]
    for number, counts in rows.items():
        name = (names or {}).get(number, f"eth0-{number}")
        lines.append(f"{number:>4}:" + "".join(f" {count:>{width}}" for count in counts) + f"  PCI-MSI 7-edge  {name}")
    return "\n".join([*lines, " ERR:          0", ""])


def between(before, after, seconds=1.0):
    sampler = IrqSampler()
    sampler.sample(before, 0)
    return sampler.sample(after, seconds)


def cells(values):
    return st.lists(st.lists(values, min_size=3, max_size=3), min_size=4, max_size=4)


@given(
    start=cells(st.integers(0, WRAP - 1) | st.integers(WRAP - 1000, WRAP - 1)),
    steps=st.lists(cells(st.just(0) | st.integers(0, 1_000_000)), min_size=1, max_size=4),
    width=st.sampled_from([1, 10, 12]),
)
def test_rates_are_the_true_rises_across_wraps_at_any_width(start, steps, width):
    cpus, sampler, counts = (0, 2, 5), IrqSampler(), start
    sampler.sample(table(dict(enumerate(counts)), cpus, width), 0)
    for step in steps:
        counts = [[(a + b) % WRAP for a, b in zip(*pair, strict=True)] for pair in zip(counts, step, strict=True)]
        sample = sampler.sample(table(dict(enumerate(counts)), cpus, width), 2.0)
        assert sample.rates == {number: sum(row) / 2 for number, row in enumerate(step) if any(row)}
        assert sample.cpus == {number: cpus[row.index(max(row))] for number, row in enumerate(step) if any(row)}
        assert sum(sample.by_cpu.values()) == sum(map(sum, step)) / 2
        assert not sample.reshaped


@given(st.integers(1000, WRAP - 10_000_000), st.integers(0, 999))
def test_a_restart_is_no_spike(old, new):
    sample = between(table({1: [old, 5], 2: [0, 0]}), table({1: [new, 9], 2: [7, 0]}))
    assert sample.rates == {2: 7}
    assert sample.reshaped


def test_a_new_or_renamed_row_has_no_rate_and_the_others_keep_theirs():
    after = table({1: [900, 0], 2: [15, 0], 3: [5000, 0]}, names={1: "eth9-1"})
    sample = between(table({1: [10, 0], 2: [10, 0]}), after)
    assert (sample.rates, sample.reshaped) == ({2: 5}, True)


def test_a_rename_of_the_same_length_is_noticed():
    sample = between(table({1: [10, 0]}), table({1: [900, 0]}, names={1: "eth9-1"}))
    assert (sample.rates, sample.reshaped) == ({}, True)


def test_columns_follow_their_cpus_through_hotplug():
    three, two = table({1: [10, 5000, 70]}, (0, 1, 2)), table({1: [10, 73]}, (0, 2))
    assert between(three, two)[:2] == ({1: 3}, {1: 2})
    assert between(two, table({1: [11, 5000, 73]}, (0, 1, 2)))[:2] == ({1: 1}, {1: 0})


def test_a_named_row_that_appears_reshapes_nothing():
    sample = between(table({1: [0, 0]}), table({1: [4, 0]}) + " SPU:          1          0   Spurious interrupts\n")
    assert (sample.rates, sample.reshaped) == ({1: 4}, False)


@pytest.mark.parametrize("text", ["", table({1: [3, 4]})])
def test_the_same_text_is_no_change(text):
    assert not between(text, text).changed


@given(st.lists(st.text("CPU012 :\n-xé٣", max_size=80).map("CPU0 CPU1\n1:".__add__) | st.text(), max_size=4))
def test_any_text_is_survived(texts):
    sampler = IrqSampler()
    for text in texts:
        assert all(rate > 0 for rate in sampler.sample(text, 1.0).rates.values())


def test_totals_agree_with_the_sampler_on_real_machines(machines):
    for path in (machines / "interrupts").glob("*.txt"):
        tree, sampler = FileTree(), IrqSampler()
        tree.put("/proc/interrupts", path.read_text())
        sampler.sample(path.read_text(), 0)
        totals = irq_totals(MemorySystem(tree, "recorded"))
        assert totals
        assert {number: sum(sampler.counts[number].values()) for number in sampler.numbers()} == totals


def test_two_readings_of_a_real_machine(machines):
    texts = [path.read_text() for path in sorted((machines / "interrupts" / "series").iterdir())]
    totals = []
    for text in texts:
        tree = FileTree()
        tree.put("/proc/interrupts", text)
        totals.append(irq_totals(MemorySystem(tree, "recorded")))
    risen = {number: total - totals[0][number] for number, total in totals[1].items() if total > totals[0][number]}
    assert between(*texts).rates == risen != {}
