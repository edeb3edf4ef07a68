"""Whatever happens to tuitune, its terminal or its disk, the original values come back."""

import itertools
import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.lab import kernel
from tests.lab.shell import background, run, sh, wait_until

MANY_CHANGES = """
[pin]
"nic:eth0" = { spread = "4-7" }
"nic:eth2" = "2-3"
"vm:guest/vcpu" = { spread = "1-2" }
"vm:guest/iothread" = "3"
"vm:guest/vhost" = "5"
"vm:guest/emulator" = "0,6"

[nic.eth0]
rx-usecs = 20

[cpu."1-2"]
max-idle-latency-us = 0
"""


def apply_killed(layout, step):
    """False if the apply had fewer steps, and finished."""
    result = run(sys.executable, "-m", "tests.lab.killed", step, "apply", layout, "--yes", status=None)
    assert result.returncode in (0, -signal.SIGKILL), result.stderr
    return result.returncode != 0


def changed(before, after):
    return {key for key in before if before[key] != after[key] and not key.endswith("effective")}


def kill_and_revert(tuitune, vm, steps):
    """Returns how many values each killed apply had changed."""
    layout, before, progress = tuitune.layout(MANY_CHANGES), kernel.snapshot(vm.pid), []
    for step in steps:
        killed = apply_killed(layout, step)
        progress.append(len(changed(before, kernel.snapshot(vm.pid))))
        # With nothing changed, there may be nothing to revert.
        tuitune("revert", status=0 if progress[-1] else None)
        assert kernel.snapshot(vm.pid) == before, f"after a kill at step {step}"
        if not killed:
            break
    return progress


def test_an_apply_killed_early_midway_or_never_is_restored(tuitune, igb, e1000e, vm):
    early, midway, whole = kill_and_revert(tuitune, vm, [3, 30, 1000])
    assert early < midway < whole
    assert whole >= 20


@pytest.mark.exhaustive
@pytest.mark.parametrize("first", range(4))
def test_an_apply_killed_at_every_step_is_restored(tuitune, igb, e1000e, vm, first):
    """Every fourth step, in four tests, so that several guests can share the work."""
    progress = kill_and_revert(tuitune, vm, itertools.count(first, 4))
    assert progress[0] <= 1
    assert progress[-1] >= 20
    assert all(0 <= later - earlier <= 2 for earlier, later in itertools.pairwise(progress)), progress


@pytest.mark.exhaustive
def test_a_revert_killed_at_every_step_can_be_run_again(tuitune, igb, vm):
    layout = tuitune.pins({"nic:eth0/queue:0": "4-5", "nic:eth0/queue:1": "2", "vm:guest/vcpu": "1"})
    before = kernel.affinities(vm.pid)
    for step in itertools.count():
        tuitune("apply", layout)
        if run(sys.executable, "-m", "tests.lab.killed", step, "revert", status=None).returncode == 0:
            break
        tuitune("revert", status=None)
        assert kernel.affinities(vm.pid) == before, f"after a kill at step {step}"
    assert step > 4, "each of the four changes is at least one step"


def test_the_next_run_says_what_was_interrupted(tuitune, igb):
    before = kernel.affinities()
    assert apply_killed(tuitune.pins({"nic:eth0": "3"}), 12)
    assert kernel.affinities() != before
    assert "interrupted" in tuitune("history").stdout.lower()
    tuitune("revert")
    assert kernel.affinities() == before


@pytest.mark.parametrize("ending", ["hang-up", "SIGKILL"])
def test_a_timed_change_rolls_back_without_its_terminal(tuitune, igb, ending):
    before, queue = kernel.affinities(), kernel.irq("eth0-TxRx-2")
    command = ("tuitune", "apply", tuitune.pins({"nic:eth0": "6"}), "--confirm-within", 8)
    terminal, device = pty.openpty()
    with background("setsid", "--ctty", *command, stdin=device, stdout=device, stderr=device) as process:
        os.close(device)
        wait_until(lambda: kernel.allowed(queue) == {6}, "the pin")
        if ending == "SIGKILL":
            os.killpg(process.pid, signal.SIGKILL)
        os.close(terminal)
        process.wait()
    wait_until(lambda: kernel.affinities() == before, "the rollback")


def guards():
    """Python processes that have left their parents."""
    children = Path("/proc/1/task/1/children").read_text().split()
    return sh(f"cd /proc; grep -las 'tuitune[.]' {' '.join(f'{pid}/cmdline' for pid in children)} || true").split()


def test_a_confirmed_change_stays(tuitune, igb):
    layout = tuitune.pins({"nic:eth0": "6"})
    with background("tuitune", "apply", layout, "--confirm-within", 60, stdin=subprocess.DEVNULL) as process:
        wait_until(lambda: kernel.allowed(kernel.irq("eth0-TxRx-7")) == {6}, "the pin")
        assert guards()
        tuitune("confirm")
        assert process.wait() == 0
    wait_until(lambda: not guards(), "the rollback guard to leave")
    tuitune("verify", layout)


@pytest.fixture
def small_disk(state_dir):
    state_dir.mkdir(mode=0o700)
    run("mount", "-t", "tmpfs", "-o", "size=256k,mode=700", "small", state_dir)
    yield state_dir
    run("umount", state_dir)


def fill(disk):
    assert "No space" in run("dd", "if=/dev/zero", f"of={disk}/filler", "bs=4k", status=1).stderr


def test_a_full_disk_changes_nothing(tuitune, igb, vm, small_disk):
    fill(small_disk)
    before = kernel.affinities(vm.pid)
    refusal = tuitune("apply", tuitune.pins({"nic:eth0": "3", "vm:guest": "2"}), status=1)
    assert "space" in refusal.stderr
    assert kernel.affinities(vm.pid) == before


def test_revert_works_on_a_disk_that_has_filled_since(tuitune, igb, vm, small_disk):
    before = kernel.affinities(vm.pid)
    tuitune("apply", tuitune.pins({"nic:eth0": "3", "vm:guest": "2"}))
    fill(small_disk)
    tuitune("revert", status=None)
    assert kernel.affinities(vm.pid) == before
