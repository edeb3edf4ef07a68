"""The script when it is edited, cut short, piped or starved. No original is lost, and no failure is silent."""

import os
import shutil
from pathlib import Path

import pytest

from tests.export.support import CPUS, cpus_of, export_demo, needs_two_cpus, pins, run, worker

pytestmark = needs_two_cpus

FIRST, LAST = CPUS[0], CPUS[-1]


@pytest.fixture
def edit(tmp_path):
    def edit(old, new):
        text = (tmp_path / "tune.sh").read_text()
        assert old in text
        (tmp_path / "tune.sh").write_text(text.replace(old, new, 1))

    return edit


@pytest.fixture
def stand_in(tmp_path):
    """Returns an environment in which a program is this shell code."""

    def stand_in(name, code):
        (tmp_path / name).write_text(f"#!/bin/sh\n{code}\n")
        (tmp_path / name).chmod(0o755)
        return {**os.environ, "PATH": f"{tmp_path}:{os.environ['PATH']}"}

    return stand_in


def _journal(run_dir):
    (journal,) = (path for path in run_dir.glob("layout-*") if len(path.suffixes) == 1)
    return journal


def test_edited_cpus_keep_the_first_original(script, edit):
    with worker() as own:
        tune = script({f"process:{own.name}": LAST})
        tune()
        edit(f"{own.name} {LAST}", f"{own.name} {FIRST}")
        tune()
        assert cpus_of(own.pid) == [FIRST]
        edit(f"{own.name} {FIRST}", f"{own.name} {LAST},{FIRST}")
        assert tune().stderr == ""
        assert tune().stdout == ""
        edit(f"{own.name} {LAST},{FIRST}", f"{own.name} {LAST}")
        tune()
        tune("revert")
        assert cpus_of(own.pid) == CPUS


@pytest.mark.parametrize("cpus", ["", "0, 1", "0 1", "1-0", "0,", "0-1-2", "all", "9999"])
def test_a_slip_in_a_cpu_list_changes_nothing(script, edit, cpus):
    with worker() as one, worker() as two:
        tune = script({f"process:{one.name}": LAST, f"process:{two.name}": LAST})
        edit(f"{two.name} {LAST}", f"{two.name} {cpus}")
        assert "nothing was changed" in tune(status=1).stderr
        assert cpus_of(one.pid) == cpus_of(two.pid) == CPUS


def test_a_run_that_was_killed_is_reverted(script, stand_in, tmp_path):
    killing = stand_in("taskset", f'{shutil.which("taskset")} "$@"; kill -KILL -"$(cat pid)"')
    with worker() as one, worker() as two:
        tune = script({f"process:{one.name}": LAST, f"process:{two.name}": LAST})
        run("sh", "-c", "echo $$ >pid; exec dash tune.sh", status=-9, env=killing, cwd=tmp_path, start_new_session=True)
        assert (cpus_of(one.pid), cpus_of(two.pid)) == ([LAST], CPUS)
        tune()
        tune("revert")
        assert cpus_of(one.pid) == cpus_of(two.pid) == CPUS


def test_a_record_that_a_full_disk_cut_short_does_not_hide_the_next(script, run_dir):
    with worker() as own:
        tune = script({f"process:{own.name}": LAST})
        tune()
        journal = _journal(run_dir)
        whole = journal.read_text()
        journal.write_text(whole.rsplit("\t", 2)[0] + whole)
        tune("revert")
        assert cpus_of(own.pid) == CPUS


def test_nothing_changes_without_room_for_the_originals(script, tmp_path):
    with worker() as own:
        script({f"process:{own.name}": LAST})
        full = run("sh", "-c", "trap '' XFSZ; ulimit -f 0; exec dash tune.sh", status=1, cwd=tmp_path)
        assert "cannot write" in full.stderr
        assert cpus_of(own.pid) == CPUS


def test_a_full_disk_does_not_ruin_the_copy_that_reverts(script, run_dir, tmp_path):
    with worker() as own:
        script({f"process:{own.name}": LAST})()
        run("sh", "-c", "trap '' XFSZ; ulimit -f 4; exec dash tune.sh", cwd=tmp_path)
        run("dash", f"{_journal(run_dir)}.sh", "revert")
        assert cpus_of(own.pid) == CPUS


def test_a_revert_that_cannot_read_its_journal_keeps_it(script, stand_in, edit):
    with worker() as own:
        tune = script({f"process:{own.name}": LAST})
        tune()
        tune("revert", env=stand_in("awk", "exit 1"), status=1)
        edit("\nread_thread() {", "\nanother() {")
        assert "cannot be read" in tune("revert", status=1).stderr
        edit("\nanother() {", "\nread_thread() {")
        tune("revert")
        assert cpus_of(own.pid) == CPUS


def test_a_partial_revert_forgets_what_it_has_restored(script):
    with worker() as drifted, worker() as restored:
        tune = script({f"process:{restored.name}": LAST, f"process:{drifted.name}": LAST})
        tune()
        os.sched_setaffinity(drifted.pid, [FIRST])
        tune("revert", status=1)
        os.sched_setaffinity(restored.pid, [FIRST])
        tune()
        tune("revert")
        assert (cpus_of(drifted.pid), cpus_of(restored.pid)) == (CPUS, [FIRST])


def test_of_two_scripts_the_older_names_the_one_in_its_way(script, tmp_path):
    with worker() as own:
        script({f"process:{own.name}": LAST})()
        older = shutil.copy(tmp_path / "tune.sh", tmp_path / "older.sh")
        script({f"process:{own.name}": FIRST})()
        run(*run("sh", older, "revert", status=1).stderr.partition("to undo it: ")[2].split()[:3])
        run("sh", older, "revert")
        assert cpus_of(own.pid) == CPUS


def test_a_revert_names_what_a_script_of_the_first_release_has_left_applied(script, run_dir):
    run_dir.mkdir(0o700)
    journal = run_dir / f"layout-0123456789ab.{Path('/proc/sys/kernel/random/boot_id').read_text().strip()}"
    journal.write_text(originals := "\nthread_knob\t/proc/7/task/7 100\t0-1\t1\tiperf3 7\n")
    assert f"sh {journal}.sh revert" in script({"process:absent": LAST})("revert").stderr
    assert journal.read_text() == originals


def test_a_piped_script_copies_no_namesake_of_the_shell_and_is_not_forgotten(script, run_dir, tmp_path):
    (tmp_path / "sh").write_text("something else")
    with worker() as own:
        script({f"process:{own.name}": LAST})
        text = (tmp_path / "tune.sh").read_text()
        run("sh", input=text, cwd=tmp_path)
        assert not list(run_dir.glob("*.sh"))
        assert "Still applied" in script({f"process:{own.name}": FIRST})("revert").stderr
        run("sh", "-s", "revert", input=text)
        assert cpus_of(own.pid) == CPUS


def test_only_a_vm_that_is_not_proxmoxs_brings_the_libvirt_functions():
    assert "virsh" not in export_demo("proxmox", "sh", pins({"vm:pg": 1})).text
    assert "virsh" in export_demo("proxmox", "sh", pins({"vm:pg": 1, "vm:stopped": 1})).text
