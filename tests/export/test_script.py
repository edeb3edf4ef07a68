"""The script, really run on processes of the test's own."""

import os
import re
import shutil
import stat
from fnmatch import fnmatchcase

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.export.support import CPUS, cpus_of, export_here, needs_two_cpus, pins, run, shellcheck, unique_name, worker
from tuitune.export.patterns import glob_pattern
from tuitune.model.errors import InputError
from tuitune.model.selectors import Selector

pytestmark = needs_two_cpus

FIRST, LAST = CPUS[0], CPUS[-1]
NOBODY = 65534
HOSTILE = [
    "$(>p)",
    "`>p`",
    "';>p;'",
    '";>p;"',
    "\n>p\n",
    "\x1b[2J",
    "\\",
    "'s",
    "*",
    "[/]",
    ") Z 1 ",
    "{{7}}",
    "%s\t",
    "é\x85",
]


@pytest.mark.parametrize("shell", ["dash", "bash"])
def test_applies_twice_and_reverts_to_the_first_original(script, shell):
    with worker() as own:
        tune = script({f"process:{own.name}": LAST}, shell)
        assert f"-> {LAST}" in tune().stdout
        assert cpus_of(own.pid) == [LAST]
        assert tune().stdout == ""
        os.sched_setaffinity(own.pid, [FIRST])
        tune()
        assert cpus_of(own.pid) == [LAST]
        tune("revert")
        assert cpus_of(own.pid) == CPUS
        assert "Nothing to revert" in tune("revert").stderr


def test_needs_only_the_tools_that_the_docs_name(script, tmp_path):
    tools = tmp_path / "bin"
    tools.mkdir()
    coreutils = ("id", "ls", "mkdir", "stat", "sort", "cat", "cut", "cp", "mv", "touch", "wc", "sha256sum", "timeout")
    for tool in (*coreutils, "flock", "taskset", "awk", "sed", "grep", "find", "pidof"):
        (tools / tool).symlink_to(shutil.which(tool))
    with worker() as own:
        tune = script({f"process:{own.name}": LAST}, shutil.which("dash"))
        environment = {**os.environ, "PATH": str(tools)}
        assert tune(env=environment).stderr == ""
        assert cpus_of(own.pid) == [LAST]
        assert tune("revert", env=environment).stderr == ""
        assert cpus_of(own.pid) == CPUS


def test_finds_a_restarted_process_and_holds_no_id(script, tmp_path):
    with worker() as own:
        tune = script({f"process:{own.name}": LAST, f"pid:{own.pid}": FIRST})
        tune()
    assert str(own.pid) not in (tmp_path / "tune.sh").read_text().split("\nlayout()")[1]
    with worker(own.name) as again:
        tune()
        assert cpus_of(again.pid) == [LAST]
        tune("revert")
        assert cpus_of(again.pid) == CPUS


def test_what_is_absent_changes_nothing_unless_skipped(script):
    with worker() as own:
        absent = f"process:{unique_name()}"
        tune = script({f"process:{own.name}": LAST, absent: FIRST})
        assert f"{absent} matches nothing" in tune(status=1).stderr
        assert cpus_of(own.pid) == CPUS
        assert tune("--skip-absent").stderr.count("matches nothing") == 1
        assert cpus_of(own.pid) == [LAST]


def test_a_dry_run_and_a_bad_word_write_nothing(script, run_dir):
    with worker() as own:
        tune = script({f"process:{own.name}": LAST})
        assert f"-> {LAST}" in tune("--dry-run").stdout
        assert "usage" in tune("revrt", status=2).stderr
        assert cpus_of(own.pid) == CPUS
        assert not run_dir.exists()


@pytest.mark.parametrize("shape", [{"cpus": "0-999"}, {"cores": f"{FIRST},999"}, {"nodes": f"{FIRST},999"}])
def test_changes_nothing_on_another_topology(script, shape):
    with worker() as own:
        assert "another CPU topology" in script({f"process:{own.name}": LAST}, shape=shape)(status=1).stderr
        assert cpus_of(own.pid) == CPUS


def test_the_narrower_selector_wins_and_a_tie_is_an_error(script):
    with worker(threads=True) as own:
        one, two = own.thread("io-1"), own.thread("io-2")
        whole = f"process:{own.name}"
        with pytest.raises(InputError, match="neither is more specific"):
            script({f"{whole}/thread:io-?": FIRST, f"{whole}/thread:io*": LAST})
        script({whole: f"spread {FIRST},{LAST}", f"{whole}/thread:*-1": FIRST})()
        # What the spread lost has still used up its turn.
        turns = dict(zip(sorted([own.pid, one, two]), [FIRST, LAST, FIRST], strict=True)) | {one: FIRST}
        assert {tid: cpus_of(tid) for tid in turns} == {tid: [cpu] for tid, cpu in turns.items()}


def test_revert_releases_threads_born_pinned(script):
    with worker(threads=True) as own:
        tune = script({f"process:{own.name}": LAST})
        tune()
        born = own.thread("late")
        assert cpus_of(born) == [LAST]
        tune("revert")
        assert cpus_of(born) == CPUS


def test_revert_gives_no_new_thread_the_pin_of_a_worker_that_was_unpinned(script):
    with worker(threads=True) as own:
        os.sched_setaffinity(pinned := own.thread("hot"), [LAST])
        tune = script({f"process:{own.name}": "any"})
        tune()
        born = own.thread("late")
        tune("revert")
        assert (cpus_of(pinned), cpus_of(born)) == ([LAST], CPUS)


def test_revert_leaves_a_new_thread_that_another_script_has_pinned(script, tmp_path):
    with worker(threads=True) as own:
        own.thread("early")
        script({f"process:{own.name}/thread:early": LAST})()
        older = shutil.copy(tmp_path / "tune.sh", tmp_path / "older.sh")
        late = own.thread("late")
        script({f"process:{own.name}/thread:late": LAST})()
        run("sh", older, "revert")
        assert cpus_of(late) == [LAST]


def test_output_that_cannot_be_written_fails_nothing(script, tmp_path):
    with worker() as own:
        script({f"process:{own.name}": LAST})
        run("sh", "-c", "exec dash tune.sh >/dev/full", cwd=tmp_path)
        assert cpus_of(own.pid) == [LAST]


def test_any_unpins(script):
    with worker() as own:
        os.sched_setaffinity(own.pid, [LAST])
        tune = script({f"process:{own.name}": "any"})
        tune()
        assert cpus_of(own.pid) == CPUS
        tune("revert")
        assert cpus_of(own.pid) == [LAST]


def test_revert_leaves_what_someone_else_changed_unless_forced(script):
    with worker() as own:
        tune = script({f"process:{own.name}": LAST})
        tune()
        os.sched_setaffinity(own.pid, [FIRST])
        assert "someone else" in tune("revert", status=1).stderr
        assert cpus_of(own.pid) == [FIRST]
        tune("revert", "--force")
        assert cpus_of(own.pid) == CPUS


def test_revert_leaves_a_reused_id_alone(script, run_dir):
    with worker() as own:
        tune = script({f"process:{own.name}": LAST})
        tune()
        # As if the journal's thread had started earlier.
        (journal,) = (path for path in run_dir.glob("layout-*") if path.suffix != ".sh")
        journal.write_text(re.sub(rf"( {own.pid}) \d+", r"\1 1", journal.read_text()))
        tune("revert", "--force")
        assert cpus_of(own.pid) == [LAST]


def test_a_replaced_script_can_still_be_reverted(script):
    with worker() as own:
        script({f"process:{own.name}": LAST})()
        newer = script({f"process:{own.name}": FIRST})
        newer()
        advice = newer("revert").stderr.partition("to undo it: ")[2]
        assert cpus_of(own.pid) == [LAST]
        run(*advice.split())
        assert cpus_of(own.pid) == CPUS


def test_a_refused_write_rolls_back(script, tmp_path):
    with worker() as one, worker() as two:
        refusing = tmp_path / "taskset"
        refusing.write_text(
            f'#!/bin/sh\n[ "$3" != {two.pid} ] || {{ echo "Invalid argument" >&2; exit 1; }}\n'
            f'exec {shutil.which("taskset")} "$@"\n'
        )
        refusing.chmod(0o755)
        tune = script({f"process:{one.name}": LAST, f"process:{two.name}": LAST})
        failed = tune(status=1, env={**os.environ, "PATH": f"{tmp_path}:{os.environ['PATH']}"})
        assert f"{one.pid}: {LAST} ->" in failed.stdout
        assert "rolled back" in failed.stderr
        assert cpus_of(one.pid) == cpus_of(two.pid) == CPUS
        assert "Nothing to revert" in tune("revert").stderr


def test_a_signal_rolls_back(script, tmp_path):
    with worker() as own:
        (tmp_path / "taskset").write_text(
            f'#!/bin/sh\n{shutil.which("taskset")} "$@"\n[ "$2" != {LAST} ] || kill -TERM "$(cat pid)"\n'
        )
        (tmp_path / "taskset").chmod(0o755)
        script({f"process:{own.name}": LAST})
        environment = {**os.environ, "PATH": f"{tmp_path}:{os.environ['PATH']}"}
        stopped = run("sh", "-c", "echo $$ >pid; exec dash tune.sh", status=1, env=environment, cwd=tmp_path)
        assert "rolled back" in stopped.stderr
        assert cpus_of(own.pid) == CPUS


def test_the_originals_are_private(script, run_dir):
    with worker() as own:
        tune = script({f"process:{own.name}": LAST})
        tune()
        assert {stat.S_IMODE(path.stat().st_mode) & 0o077 for path in (run_dir, *run_dir.iterdir())} == {0}
        run_dir.chmod(0o777)
        assert "only you can write" in tune("revert", status=1).stderr


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
def test_another_user_pins_only_their_own_process(tmp_path):
    tmp_path.chmod(0o777)
    as_nobody = {"user": NOBODY, "cwd": tmp_path, "env": {**os.environ, "TUITUNE_RUN_DIR": "run"}}
    with worker(user=NOBODY) as theirs, worker() as roots:
        both = export_here(pins({f"process:{theirs.name}": LAST, f"process:{roots.name}": LAST})).text
        assert "not permitted" in run("sh", input=both, status=1, **as_nobody).stderr
        assert cpus_of(theirs.pid) == CPUS
        assert "Nothing to revert for this user" in run("sh", "-s", "revert", input=both, **as_nobody).stderr
        run("sh", input=export_here(pins({f"process:{theirs.name}": LAST})).text, **as_nobody)
        assert cpus_of(theirs.pid) == [LAST]


def _hostile_examples(test):
    for name in [*HOSTILE, "ééééé", "a😀😀😀"]:
        test = example(name)(test)
    return test


@settings(max_examples=15)
@_hostile_examples
@given(st.text(st.characters(exclude_characters="\0\ufffd", exclude_categories=["Cs"]), min_size=1, max_size=4))
def test_a_hostile_name_stays_a_name(script, tmp_path, oddity):
    stem = unique_name()
    name = (stem + oddity).encode()[:15].decode(errors="replace")
    with worker(stem + oddity) as own, worker(f"{stem}other") as other:
        selector = Selector("process", name)
        tune = script({selector: LAST}, reasons={selector: f"{oddity} $(>p)\n>p"})
        output = tune().stdout
        assert (cpus_of(own.pid), cpus_of(other.pid)) == ([LAST], CPUS)
        output += tune("revert").stdout
        assert cpus_of(own.pid) == CPUS
    assert not (tmp_path / "p").exists()
    assert (output + (tmp_path / "tune.sh").read_text()).replace("\n", "").isprintable()


def test_shellcheck_accepts_hostile_names(script, tmp_path):
    script({Selector("process", name, "thread", name): LAST for name in [*HOSTILE, "~", "“a’", "-n", "a=b"]})
    shellcheck(tmp_path / "tune.sh")


@settings(max_examples=25)
@given(st.lists(st.tuples(st.text("ab*?[]!^\\", min_size=1, max_size=6), st.text("ab[]!^\\", max_size=3)), max_size=20))
@example([("[a-c]x", "bx"), ("[^a]", "^"), ("[^a]", "b"), ("[!a]", "b"), ("a\\*", "a\\b"), ("[]]", "]"), ("[", "[")])
def test_grep_matches_a_glob_as_tuitune_does(cases):
    program = 'while [ $# != 0 ]; do printf "%s\\n" "$2" | grep -qxE -e "$1" && echo True || echo False; shift 2; done'
    words = [word for glob, name in cases for word in (glob_pattern(glob), name)]
    assert run("sh", "-c", program, "sh", *words).stdout.split() == [str(fnmatchcase(n, glob)) for glob, n in cases]
