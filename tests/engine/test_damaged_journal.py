"""Damage costs only what is damaged."""

import errno
import shutil
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.engine.bench import Bench, pins
from tuitune.engine.applied import applied_layout
from tuitune.engine.executor import apply_layout
from tuitune.engine.journal.file import load_entry
from tuitune.engine.journal.store import Journal, JournalError
from tuitune.engine.revert import revert, roll_back_overdue
from tuitune.settings.knobs.base import Outcome
from tuitune.system.files import os_error

VERSION_1 = Path(__file__).with_name("journal-v1.jsonl")
TROUBLESOME_BYTES = b'\n\0\xff{}"\\7 x'


def damage(bench, old, new):
    path = Journal(bench.system).folder / "1.jsonl"
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


def test_the_other_lines_are_restored_and_the_damaged_one_is_named_and_never_written(bench):
    label = apply_layout(bench.system, pins({"process:db": "3"})).rows[0].label
    damage(bench, '"0-7"', '"0-6"')
    report = revert(bench.system)
    assert [len(task.allowed) for task in (bench.db, *bench.workers)] == [1, 8, 8]
    (lost,) = [row for row in report.rows if row.is_failure]
    assert (lost.label, lost.outcome) == (label, Outcome.DAMAGED)
    assert "line 3 of" in lost.detail
    assert not revert(bench.system).ok
    assert revert(bench.system, force=True).ok
    assert (Journal(bench.system).open_entries(), bench.db.allowed) == ([], {3})


def test_a_line_that_is_mended_by_hand_is_restored_after_all(bench):
    before = bench.state()
    apply_layout(bench.system, pins({"process:db": "3"}))
    damage(bench, '"0-7"', '"0-6"')
    assert not revert(bench.system).ok
    damage(bench, '"0-6"', '"0-7"')
    assert revert(bench.system).ok
    assert bench.state() == before


def test_an_older_damaged_entry_stops_no_apply_rollback_or_history(bench):
    apply_layout(bench.system, pins({"process:db": "3"}))
    damage(bench, '"0-7"', '"0-6"')
    before = bench.state()
    apply_layout(bench.system, pins({"nic:eth0": "5"}), confirm_within=10)
    bench.system.sleep(11)
    assert roll_back_overdue(bench.system, 2).ok
    assert bench.state() == before
    assert [entry.state for entry in Journal(bench.system).entries()] == ["applied", "timed out"]


@pytest.mark.parametrize("word", ['"version"', '"boot"', "process:db", '"applied"', '"effective"'])
def test_damage_to_a_line_without_an_original_costs_nothing(bench, word):
    before = bench.state()
    apply_layout(bench.system, pins({"process:db": "3"}))
    damage(bench, word, word.upper())
    applied_layout(bench.system)
    report = revert(bench.system)
    assert (report.ok, bench.state()) == (True, before)
    assert "is damaged, and held no original" in report.notes[0]


def test_a_damaged_first_line_still_tells_the_boot(bench):
    apply_layout(bench.system, pins({"process:db": "3"}))
    damage(bench, '"version"', '"versiom"')
    bench.kernel.files.put("/proc/sys/kernel/random/boot_id", "00000000-1111-4222-8333-444444444444")
    assert [entry.state for entry in Journal(bench.system).entries()] == ["ended by a reboot"]


def test_a_line_that_is_missing_is_named(bench):
    apply_layout(bench.system, pins({"process:db": "3"}))
    path = Journal(bench.system).folder / "1.jsonl"
    lines = path.read_text().split("\n")
    path.write_text("\n".join(lines[:3] + lines[4:]))
    assert [row.outcome for row in revert(bench.system).rows] == ["restored", "damaged", "restored"]


@pytest.mark.parametrize("text", ['{"version": 1}', "[]", "no\nJSON", "\0" * 50])
def test_a_file_of_rubbish_stops_no_revert(bench, text):
    before = bench.state()
    apply_layout(bench.system, pins({"process:db": "3"}))
    (Journal(bench.system).folder / "2.jsonl").write_text(text)
    revert(bench.system, everything=True)
    assert bench.state() == before


def test_a_file_that_cannot_be_read_stays_open_and_stops_no_other(bench):
    before = bench.state()
    apply_layout(bench.system, pins({"process:db": "3"}))
    (Journal(bench.system).folder / "2.jsonl").mkdir()
    assert "cannot be read" in revert(bench.system, everything=True).rows[0].detail
    assert (bench.state(), [entry.id for entry in Journal(bench.system).open_entries()]) == (before, [2])


def test_a_boot_id_that_cannot_be_read_closes_nothing(bench):
    def unreadable():
        raise os_error(errno.EMFILE)

    apply_layout(bench.system, pins({"process:db": "3"}))
    bench.kernel.files.put("/proc/sys/kernel/random/boot_id", unreadable)
    with pytest.raises(JournalError, match="Too many open files"):
        revert(bench.system)
    assert (Journal(bench.system).folder / "1.jsonl").exists()


@pytest.fixture(scope="module", params=["version 1", "this version"])
def sample(request, tmp_path_factory):
    source, bench = VERSION_1, Bench()
    if request.param == "this version":
        apply_layout(bench.system, pins({"process:db": "3", "nic:eth0": "spread 1-2"}))
        source = Journal(bench.system).folder / "1.jsonl"
    path = Path(shutil.copy(source, tmp_path_factory.mktemp("journal") / "1.jsonl"))
    return path, path.read_bytes(), load_entry(path, "")


@settings(max_examples=600)
@given(data=st.data())
def test_one_changed_byte_costs_at_most_one_step_and_shifts_none(sample, data):
    path, whole, intact = sample
    place = data.draw(st.integers(0, len(whole) - 1))
    path.write_bytes(whole[:place] + bytes([data.draw(st.sampled_from(TROUBLESOME_BYTES))]) + whole[place + 1 :])
    entry = load_entry(path, intact.boot)
    assert (entry.boot, len(entry.steps)) == (intact.boot, len(intact.steps))
    assert sum(bool(step.damage) for step in entry.steps) <= 1
    for step, same in zip(entry.steps, intact.steps, strict=True):
        assert step.damage or (step.knob, step.original, step.kept_for) == (same.knob, same.original, same.kept_for)
