"""The commands that write, on the real kernel, on a process that the test starts."""

import json
import os
import signal
import subprocess
import sys
import time
import uuid

import pytest

ALL = os.sched_getaffinity(0)
ONE = min(ALL)
pytestmark = pytest.mark.skipif(len(ALL) < 2, reason="a pin changes nothing on one CPU")

_VICTIM = """
import subprocess, sys, threading
open("/proc/self/comm", "w").write(sys.argv[1])
print(flush=True)
for line in sys.stdin:
    thread = threading.Thread(target=threading.Event().wait, daemon=True)
    thread.start()
    print(thread.native_id, subprocess.Popen(["cat"], stdin=subprocess.PIPE).pid, flush=True)
"""


@pytest.fixture
def victim():
    name = f"$(\x1b[{uuid.uuid4().hex[:8]})"
    with subprocess.Popen(
        [sys.executable, "-c", _VICTIM, name], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        process.stdout.readline()
        process.selector = f"process:{name}"
        yield process


def tuitune(*arguments, status=0, stdout=subprocess.PIPE):
    finished = subprocess.run(
        [sys.executable, "-m", "tuitune", *map(str, arguments)],
        stdout=stdout,
        stderr=subprocess.PIPE,
        text=True,
        stdin=subprocess.DEVNULL,
    )
    assert finished.returncode == status, finished.stderr
    assert "Traceback" not in finished.stderr
    assert "\x1b" not in f"{finished.stdout}{finished.stderr}"
    return finished


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture
def layout(victim, tmp_path):
    path = tmp_path / "layout.toml"
    path.write_text(f'version = 1\n[pin]\n{json.dumps(victim.selector)} = "{ONE}"\n')
    return path


@pytest.mark.parametrize("ends", [("nic:no-such-nic", "pid:{}"), ("pid:{}", "process:no-such-name")])
def test_a_link_that_matches_nothing_is_named_by_every_command_and_fails_none(victim, layout, ends):
    source, consumer = (end.format(victim.pid) for end in ends)
    layout.write_text(f'{layout.read_text()}[link]\n"{source}" = ["{consumer}"]\n')
    for command in (["apply", "--dry-run"], ["apply"], ["verify"]):
        (note,) = [line for line in tuitune(*command, layout).stderr.splitlines() if "has no effect" in line]
        assert "no-such" in note.partition("has no effect")[2]
    assert os.sched_getaffinity(victim.pid) == {ONE}


@pytest.mark.parametrize(("arguments", "spared"), [("revert", "tuitune.engine.resolve"), ("pin pid:{} any", "textual")])
def test_writing_loads_only_what_it_needs(victim, arguments, spared):
    argv = [sys.executable, "-X", "importtime", "-m", "tuitune", *arguments.format(victim.pid).split()]
    lines = subprocess.run(argv, capture_output=True, text=True, check=True).stderr.splitlines()
    loaded = {line.rpartition("|")[2].strip() for line in lines}
    assert ("tuitune.engine.revert" if arguments == "revert" else "tuitune.session.tuner") in loaded
    assert not loaded & {"numpy", "tuitune.session.session", spared}


def test_check_names_a_link_that_matches_nothing(tmp_path):
    path = tmp_path / "links.toml"
    path.write_text('version = 1\n[link]\n"nic:bond0" = ["vm:pg", "vm:pgg"]')
    said = tuitune("check", "--layout", path, "--from", "demo:proxmox", status=1).stderr
    assert said.count("has no effect") == 1
    assert "vm:pgg matches nothing; did you mean vm:pg?" in said


def test_pin_then_revert_from_a_new_process_releases_offspring_too(victim):
    tuitune("pin", victim.selector, ONE)
    print(file=victim.stdin, flush=True)
    family = [victim.pid, *map(int, victim.stdout.readline().split())]
    assert [os.sched_getaffinity(tid) for tid in family] == [{ONE}] * 3
    tuitune("revert")
    assert [os.sched_getaffinity(tid) for tid in family] == [ALL] * 3
    (apply,) = json.loads(tuitune("history", "--json").stdout)["applies"]
    assert (apply["state"], apply["changes"][0]["after"]) == ("reverted", str(ONE))


def test_dry_run_apply_verify_and_drift(victim, layout):
    assert f"→ {ONE}" in tuitune("apply", layout, "--dry-run").stdout
    tuitune("verify", layout, status=1)
    tuitune("apply", layout)
    tuitune("verify", layout)
    os.sched_setaffinity(victim.pid, {max(ALL)})
    assert "drifted" in tuitune("verify", layout, status=1).stdout
    assert "--force" in tuitune("revert", status=1).stdout
    tuitune("revert", "--force")
    assert os.sched_getaffinity(victim.pid) == ALL


def test_the_guard_rolls_back_after_tuitune_has_gone(victim, layout):
    assert "rolls back in 1 s" in tuitune("apply", layout, "--confirm-within", 1).stderr
    wait_for(lambda: "timed out" in tuitune("history").stdout)
    assert os.sched_getaffinity(victim.pid) == ALL
    tuitune("confirm", status=1)


def test_confirm_keeps_it(victim, layout):
    tuitune("apply", layout, "--confirm-within", 120)
    tuitune("confirm")
    assert "  applied" in tuitune("history").stdout
    assert os.sched_getaffinity(victim.pid) == {ONE}


def test_a_watch_under_nohup_outlives_its_terminal_and_mends_drift_until_a_revert(victim, layout):
    command = ["nohup", sys.executable, "-m", "tuitune", "apply", layout, "--watch"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as watcher:
        try:
            assert any(line.startswith(b"Watching") for line in watcher.stdout)
            watcher.stdout.close()
            os.sched_setaffinity(victim.pid, {max(ALL)})
            wait_for(lambda: os.sched_getaffinity(victim.pid) == {ONE})
            assert ONE not in os.sched_getaffinity(watcher.pid)
            watcher.send_signal(signal.SIGHUP)
            os.sched_setaffinity(victim.pid, {max(ALL)})
            wait_for(lambda: os.sched_getaffinity(victim.pid) == {ONE})
            tuitune("revert")
            assert watcher.wait(60) == 0
        finally:
            watcher.send_signal(signal.SIGKILL)
    assert os.sched_getaffinity(victim.pid) == ALL


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["pin", "{}", "3-1"], 2, "reversed"),
        (["pin", "{}", "8000"], 2, "there is no CPU 8000"),
        (["pin", "{}/thread:none", "0"], 1, "matches nothing"),
        (["pin", "{}", "0", "--confirm-within", "nan"], 2, "not a number"),
        (["revret"], 2, "did you mean revert?"),
        (["show", "--from", "proxmox"], 2, "did you mean demo:proxmox?"),
        (["--interval", "nan"], 2, "not a number"),
        (["pin", "process:\udcff\udcfe", "0"], 1, "matches nothing"),
        (["--read-only", "pin", "{}", "0"], 2, "--read-only"),
        (["apply", "missing.toml"], 2, "missing.toml"),
    ],
)
def test_bad_input_names_its_cause_and_changes_nothing(victim, arguments, status, cause):
    assert cause in tuitune(*(word.replace("{}", victim.selector) for word in arguments), status=status).stderr
    assert os.sched_getaffinity(victim.pid) == ALL


def test_output_that_cannot_be_written_fails_a_listing_and_not_a_change(victim):
    with open("/dev/full", "w") as full:
        tuitune("pin", victim.selector, ONE, stdout=full)
        assert "No space left" in tuitune("history", stdout=full, status=1).stderr
    assert os.sched_getaffinity(victim.pid) == {ONE}


def test_a_journal_that_cannot_be_written_changes_nothing(victim, state_dir):
    state_dir.write_text("a file in the way")
    assert "cannot be written" in tuitune("pin", victim.selector, ONE, status=1).stderr
    assert os.sched_getaffinity(victim.pid) == ALL


def test_the_quick_commands_load_nothing_heavy(victim):
    for arguments in (["--help"], ["pin", victim.selector, str(ONE)], ["revert"]):
        command = [sys.executable, "-X", "importtime", "-m", "tuitune", *arguments]
        imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        loaded = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
        assert "click" in loaded
        assert not loaded & {"textual", "numpy", "rich", "pyroute2", "psutil", "asyncio"}
