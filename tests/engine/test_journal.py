import errno
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from tests.engine.bench import Bench, pins
from tuitune.engine.consent import FULL_CONSENT
from tuitune.engine.executor import apply_layout
from tuitune.engine.journal import store as journal
from tuitune.engine.journal.file import VERSION
from tuitune.engine.journal.lines import encode
from tuitune.engine.journal.store import Journal, JournalError
from tuitune.engine.report import ReportRow
from tuitune.engine.revert import revert
from tuitune.engine.transaction import Transaction
from tuitune.model.layout import SettingKey
from tuitune.settings.knobs.base import KNOBS, UnknownKnob
from tuitune.system.files import os_error

LAYOUT = pins(
    {"nic:eth0": "spread 1-2", "process:db": "3", "vm:web/vcpu:0": "4"}, {SettingKey("nic", "eth0", "combined"): 2}
)


class Killed(BaseException):
    pass


@pytest.fixture
def no_rollback(monkeypatch):
    """A process that is killed does not get to clean up."""
    monkeypatch.setattr(Transaction, "_roll_back", lambda *_: None)


def test_it_is_private_and_on_disk_before_each_write(bench, monkeypatch):
    seen, synced = [], {}
    monkeypatch.setattr(os, "fsync", lambda fd: synced.update({os.readlink(f"/proc/self/fd/{fd}"): steps_in_journal()}))

    def steps_in_journal():
        return len(Journal(bench.system).entries()[0].steps)

    bench.kernel.intercept = lambda *_: seen.append(synced.get(os.path.realpath(folder / "1.jsonl")))
    folder = Journal(bench.system).folder
    apply_layout(bench.system, pins({"process:db": "3"}))
    assert os.path.realpath(folder) in synced
    assert seen == [3, 3, 3]
    assert (folder.stat().st_mode & 0o777, (folder / "1.jsonl").stat().st_mode & 0o777) == (0o700, 0o600)


def test_an_apply_killed_at_any_write_is_announced_and_restored(no_rollback):
    for operation in range(len(apply_layout(Bench().system, LAYOUT, consent=FULL_CONSENT).rows)):
        bench = Bench()
        before = bench.state()
        bench.fail_at(operation, Killed())
        with pytest.raises(Killed):
            apply_layout(bench.system, LAYOUT, consent=FULL_CONSENT)
        assert [entry.state for entry in Journal(bench.system).open_entries()] == ["interrupted"]
        assert revert(bench.system).ok
        assert bench.state() == before


def test_a_revert_killed_at_any_write_is_finished_by_the_next():
    for operation in range(100):
        bench = Bench()
        before = bench.state()
        apply_layout(bench.system, LAYOUT, consent=FULL_CONSENT)
        bench.fail_at(operation, Killed())
        try:
            revert(bench.system)
        except Killed:
            assert revert(bench.system).ok
            assert bench.state() == before
        else:
            break
    assert operation > 10


def test_a_file_torn_at_any_byte_still_opens(bench):
    apply_layout(bench.system, pins({"process:db/thread:db": "3"}))
    path = Journal(bench.system).folder / "1.jsonl"
    whole = path.read_bytes()
    states = set()
    for length in range(len(whole) - 1):
        path.write_bytes(whole[:length])
        states |= {(entry.state, entry.is_damaged) for entry in Journal(bench.system).entries()}
    assert states == {("interrupted", False)}


def test_a_full_disk_changes_nothing_and_stops_no_revert(bench, monkeypatch):
    def full(*_, **__):
        raise os_error(errno.ENOSPC)

    before = bench.state()
    apply_layout(bench.system, pins({"process:db": "3"}))
    applied = bench.state()
    monkeypatch.setattr(journal, "_append", full)
    with pytest.raises(JournalError, match="No space left"):
        apply_layout(bench.system, LAYOUT, consent=FULL_CONSENT)
    assert bench.state() == applied
    assert revert(bench.system).ok
    assert bench.state() == before
    assert [entry.state for entry in Journal(bench.system).entries()] == ["reverted"]


def test_a_second_tuitune_waits_its_turn(bench):
    second = threading.Thread(target=apply_layout, args=(bench.system, pins({"process:db": "3"})))
    with Journal(bench.system).locked():
        second.start()
        second.join(0.2)
        assert len(bench.db.allowed) == 8
    second.join()
    assert bench.db.allowed == {3}


def test_a_journal_that_others_can_write_is_not_trusted(bench):
    apply_layout(bench.system, pins({"process:db": "3"}))
    os.chmod(Journal(bench.system).folder, 0o777)
    with pytest.raises(JournalError, match="nobody else can write"):
        revert(bench.system)


def test_only_closed_entries_are_ever_dropped(bench, monkeypatch):
    monkeypatch.setattr(journal, "CLOSED_ENTRIES_KEPT", 3)
    apply_layout(bench.system, pins({"process:db": "3"}))
    for number in range(5):
        Journal(bench.system).note(f"note {number}")
    assert [entry.id for entry in Journal(bench.system).entries()] == [1, 4, 5, 6]
    for number in (1, 4):
        Journal(bench.system).forget(number)
    assert [entry.id for entry in Journal(bench.system).entries()] == [1, 5, 6]


def test_a_journal_that_another_user_owns_is_not_trusted(bench, monkeypatch):
    apply_layout(bench.system, pins({"process:db": "3"}))
    owner = Journal(bench.system).folder.stat().st_uid
    monkeypatch.setattr(os, "geteuid", lambda: owner + 1)
    with pytest.raises(JournalError, match="a folder that you own"):
        revert(bench.system)
    assert bench.db.allowed == {3}


def test_a_link_in_place_of_the_journal_is_not_trusted(bench):
    apply_layout(bench.system, pins({"process:db": "3"}))
    folder = Journal(bench.system).folder
    folder.symlink_to(folder.rename(folder.with_name("elsewhere")))
    with pytest.raises(JournalError, match="a folder that you own"):
        revert(bench.system)


def test_a_newer_format_is_named(bench):
    Journal(bench.system).note("makes the folder")
    (Journal(bench.system).folder / "2.jsonl").write_text(encode({"version": VERSION + 1}))
    with pytest.raises(JournalError, match=r"2\.jsonl was written by a newer tuitune"):
        revert(bench.system)


def test_a_disk_that_has_turned_read_only_stops_no_revert(bench, monkeypatch):
    def read_only(*_, **__):
        raise os_error(errno.EROFS)

    before = bench.state()
    for cpu in "12":
        apply_layout(bench.system, pins({"process:db": cpu}))
    for owner, name in ((journal, "_append"), (Path, "rename"), (Path, "unlink")):
        monkeypatch.setattr(owner, name, read_only, raising=False)
    assert revert(bench.system, everything=True).ok
    assert bench.state() == before


def test_whoever_keeps_the_lock_is_named_and_cannot_be_stopped_by_ctrl_z(bench, monkeypatch):
    monkeypatch.setattr(journal, "_LOCK_SECONDS", 0)
    with Journal(bench.system).locked():
        assert signal.SIGTSTP in signal.pthread_sigmask(signal.SIG_BLOCK, ())
        with pytest.raises(JournalError, match=f"process {os.getpid()} has held"):
            revert(bench.system)
    assert signal.SIGTSTP not in signal.pthread_sigmask(signal.SIG_BLOCK, ())


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_a_journal_of_each_version_opens_whole(bench, version):
    sample = Path(__file__).with_name(f"journal-v{version}.jsonl")
    Journal(bench.system).note("makes the folder")
    shutil.copy(sample, Journal(bench.system).folder / "2.jsonl")
    entry = Journal(bench.system).entries()[-1]
    assert len(entry.steps) == sample.read_text().count('"event": "step"')
    assert not entry.is_damaged
    assert all(ReportRow.of_history(step).before for step in entry.writes)
    if version == VERSION:
        assert {type(step.knob) for step in entry.steps} >= set(KNOBS.values()) - {UnknownKnob}


def test_the_guard_knows_every_kind_of_knob_in_a_process_of_its_own():
    program = "import sys, tuitune.engine.guard, tuitune.settings.planning as p; list(map(p.knob_class, sys.argv[1:]))"
    kinds = re.findall(r'"kind": "([\w-]+)"', Path(__file__).with_name(f"journal-v{VERSION}.jsonl").read_text())
    subprocess.run([sys.executable, "-c", program, *kinds], check=True)
