"""No port is reset unasked, and what was agreed to rolls back by itself. The ring is read with ethtool."""

import os
import pty
import select
import subprocess
from contextlib import contextmanager

import pytest

from tests.lab import kernel
from tests.lab.shell import PATIENCE, background, sh, wait_until, write
from tests.lab.test_settings import ethtool
from tests.ui.support import running, screen_text, settle
from tuitune.layouts.layout_file import load_layout
from tuitune.session import Session
from tuitune.system.live.system import LiveSystem
from tuitune.ui.app import TuituneApp

RING = "[nic.eth0]\nrx-ring = 512"


def ring():
    return int(ethtool("-g", "eth0")["RX"])


def states(tuitune):
    return [entry["state"] for entry in sorted(tuitune.json("history")["applies"], key=lambda entry: entry["id"])]


def tui(layout=None):
    """It takes no samples, so it knows the machine only as it was."""
    session = Session(LiveSystem())
    if layout:
        session.stage(load_layout(str(layout)))
    return running(TuituneApp(session, samples=False))


async def press(pilot, *keys):
    for key in keys:
        await pilot.press(key)
        await settle(pilot)


@contextmanager
def at_a_terminal(*arguments):
    """Yields the process, and a function that waits for a prompt and answers it."""
    ours, theirs = pty.openpty()

    def answer(prompt, text):
        seen = b""
        while prompt.encode() not in seen:
            assert select.select([ours], [], [], PATIENCE)[0], seen
            seen += os.read(ours, 4096)
        os.write(ours, text.encode())

    try:
        with background("tuitune", *arguments, stdin=theirs, stdout=theirs, stderr=theirs) as process:
            yield process, answer
    finally:
        os.close(ours)
        os.close(theirs)


async def test_a_ring_that_changed_after_it_was_staged_is_asked_about_and_rolls_back(tuitune, igb):
    async with tui(tuitune.layout(f"[nic.eth0]\nrx-ring = {ring()}")) as pilot:
        staged = ring()
        sh("ethtool -G eth0 rx 1024")
        assert not pilot.app.session.plan.changes
        await press(pilot, "a")
        assert "interrupts traffic on eth0" in screen_text(pilot.app)
        assert ring() == 1024
        await press(pilot, "y")
        assert ring() == staged
    wait_until(lambda: ring() == 1024, "the guard's rollback")
    wait_until(lambda: states(tuitune) == ["timed out"], "the entry to close")


@pytest.mark.parametrize("is_kept", [True, False])
async def test_a_reapply_asks_has_a_timer_and_keeps_the_first_originals(tuitune, igb, is_kept):
    first = ring()
    tuitune("apply", tuitune.layout(RING), "--yes")
    sh("ethtool -G eth0 rx 1024")
    async with tui() as pilot:
        await press(pilot, "D")
        assert "Reapply and interrupt traffic?" in screen_text(pilot.app)
        assert ring() == 1024
        await press(pilot, "y", *"y" * is_kept)
        assert ring() == 512
    if not is_kept:
        wait_until(lambda: states(tuitune) == ["applied", "timed out"], "the guard's rollback")
        assert ring() == 1024
    tuitune("revert", *["--force"] * (not is_kept))
    assert ring() == first


async def test_r_asks_before_it_reverts_the_apply_of_another(tuitune, igb):
    ours, theirs = kernel.irq("eth0-TxRx-1"), kernel.irq("eth0-TxRx-2")
    before = kernel.allowed(theirs)
    async with tui(tuitune.pins({"nic:eth0/queue:1": 5})) as pilot:
        await press(pilot, "a")
        tuitune("pin", "nic:eth0/queue:2", 6)
        await press(pilot, "r")
        assert "Apply 2 was not made from this screen" in screen_text(pilot.app)
        assert (kernel.allowed(ours), kernel.allowed(theirs)) == ({5}, {6})
        await press(pilot, "y")
        assert (kernel.allowed(ours), kernel.allowed(theirs)) == ({5}, before)
    tuitune("revert")


def test_the_lock_is_free_during_a_question_and_a_second_port_gets_its_own(tuitune, igb, e1000e):
    first = ring()
    with at_a_terminal("apply", tuitune.layout(f"{RING}\n[nic.eth2]\nmtu = 1500")) as (process, answer):
        answer("Go on?", "")
        tuitune("apply", tuitune.layout("[nic.eth2]\nmtu = 1400", "other.toml"), "--yes")
        answer("", "y\n")
        answer("interrupts traffic on eth2", "")
        assert ring() == first
        answer("", "y\n")
        answer("Keep it?", "y\n")
        assert process.wait(PATIENCE) == 0
    assert (ring(), sh("cat /sys/class/net/eth2/mtu").strip(), states(tuitune)) == (512, "1500", ["applied"] * 2)
    tuitune("revert", "--all")
    assert ring() == first


def test_a_watch_leaves_an_interruption_that_was_never_agreed_to(tuitune, igb, tmp_path):
    layout, log = tuitune.layout(f'[nic.eth0]\nrx-ring = {ring()}\n[pin]\n"nic:eth0/queue:1" = "5"'), tmp_path / "log"
    with (
        log.open("w") as errors,
        background("tuitune", "apply", layout, "--watch", stdin=subprocess.DEVNULL, stderr=errors) as watch,
    ):
        wait_until(lambda: "Watching" in log.read_text(), "the watch")
        sh("ethtool -G eth0 rx 1024")
        write(f"/proc/irq/{kernel.irq('eth0-TxRx-1')}/smp_affinity_list", 2)
        wait_until(lambda: "eth0 rx-ring has drifted" in log.read_text(), "the watch to say so")
        wait_until(lambda: kernel.allowed(kernel.irq("eth0-TxRx-1")) == {5}, "the pin")
        assert ring() == 1024
        tuitune("revert")
        assert watch.wait(PATIENCE) == 0


def test_a_killed_trial_leaves_neither_its_command_nor_its_layout(tuitune, igb, tmp_path):
    first, ready = ring(), tmp_path / "ready"
    script = f"if ethtool -g eth0 | grep -q '^RX:.*512'; then (setsid sleep 987 &); touch {ready}; sleep 987; fi"
    with background("tuitune", "trial", tuitune.layout(RING), "--yes", "--", "sh", "-c", script) as trial:
        wait_until(ready.exists, "a run under the layout")
        trial.kill()
    wait_until(lambda: states(tuitune) == ["reverted"], "the revert")
    assert ring() == first
    assert "sleep 987" not in sh("ps -eo args").splitlines()


def test_a_link_that_matches_nothing_is_named_and_the_rest_applies(tuitune, igb):
    layout = tuitune.layout('[pin]\n"nic:eth0/queue:1" = "5"\n[link]\n"nic:eth0" = ["process:nobody-here"]')
    assert "process:nobody-here matches nothing" in tuitune("apply", layout).stderr
    assert kernel.allowed(kernel.irq("eth0-TxRx-1")) == {5}
    tuitune("revert")
