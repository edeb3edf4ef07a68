"""Apply, revert, confirm and drift from the interface, on the in-memory kernel."""

import re

import pytest

from tests.ui.support import app_on, cpu_point, drag, find, press, running, screen_text, settle, tick
from tuitune.cli.tui import farewell
from tuitune.engine.self_affinity import cpus_to_run_on
from tuitune.layouts.layout_file import parse_layout
from tuitune.simulator.demos.catalog import open_demo
from tuitune.simulator.kernel.machine import kernel_of

QUEUE = '[pin]\n"nic:enp45s0f0np0/queue:3" = "1"'
RING = "[nic.enp45s0f0np0]\nrx-ring = 2048"


@pytest.fixture
def system():
    return open_demo("proxmox", clock=lambda: 0.0)


def app_with(system, layout):
    app = app_on(system)
    app.session.stage(parse_layout(f"version = 1\n{layout}"))
    return app


def queue_irq(app):
    return kernel_of(app.session.system).irqs.by_number[app.session.inventory.queues["enp45s0f0np0"][3][0].number]


def ring(app):
    return app.session.system.network.ethtool("enp45s0f0np0").values["rx-ring"]


async def test_a_and_r_flip_between_after_and_before(system):
    async with running(app_on(system)) as pilot:
        app = pilot.app
        await drag(pilot, find(app, "queue 3", app.tab.view.sources), cpu_point(app, 1))
        assert queue_irq(app).effective == 3
        await press(pilot, "a")
        await tick(pilot, 3)
        assert queue_irq(app).effective == 1
        assert find(app, "np0 q3", app.tab.view.chip)[0] < cpu_point(app, 2)[0]
        assert all(word in screen_text(app) for word in ("Applied 1 change", "softirq", "drops/s"))
        assert re.search(r"path +\d+ns → +\d+ns", screen_text(app))
        await press(pilot, "r")
        assert queue_irq(app).effective == 3
        await press(pilot, "a")
        assert queue_irq(app).effective == 1


@pytest.mark.parametrize("key", ["u", "R"])
async def test_undo_with_nothing_staged_and_revert_all_ask_first(system, key):
    async with running(app_with(system, QUEUE)) as pilot:
        await press(pilot, "a", key, "enter")
        assert queue_irq(pilot.app).effective == 1
        await press(pilot, key, "right", "enter")
        assert queue_irq(pilot.app).effective == 3


async def test_interrupting_traffic_asks_with_cancel_focused_and_then_rolls_back(system):
    async with running(app_with(system, RING)) as pilot:
        app = pilot.app
        before = ring(app)
        await press(pilot, "a")
        assert "interrupts traffic on enp45s0f0np0, which carries" in screen_text(app)
        await press(pilot, "enter")
        assert ring(app) == before
        await press(pilot, "a", "y")
        assert ring(app) == 2048
        await tick(pilot, 5)
        assert "Rolling back in 15 s" in screen_text(app)
        await tick(pilot, 16)
        assert ring(app) == before
        assert "was not kept" in screen_text(app)


async def test_y_keeps_it_and_reverting_it_asks_again(system):
    async with running(app_with(system, RING)) as pilot:
        await press(pilot, "a", "y", "y")
        system.sleep(30)
        await tick(pilot)
        await press(pilot, "r")
        assert ring(pilot.app) == 2048
        assert "interrupts traffic" in screen_text(pilot.app)


async def test_drift_is_announced_and_one_key_mends_it(system):
    async with running(app_with(system, QUEUE)) as pilot:
        app, kernel = pilot.app, kernel_of(system)
        await press(pilot, "a")
        with kernel.outside():
            kernel.irqs.set_affinity(queue_irq(app), frozenset({9}))
        await tick(pilot, 2)
        assert "Drifted: enp45s0f0np0 queue 3" in screen_text(app)
        assert "≠ 9" in screen_text(app)
        await press(pilot, "D")
        assert queue_irq(app).effective == 1
        assert "Drifted" not in screen_text(app)


async def test_an_irqbalance_that_cannot_be_told_is_offered_a_stop(system):
    kernel = kernel_of(system)
    with kernel.outside():
        kernel.irqbalance.has_socket = False
        kernel.irqbalance.start()
    async with running(app_with(system, QUEUE)) as pilot:
        await press(pilot, "a")
        assert "Stop irqbalance?" in screen_text(pilot.app)
        await press(pilot, "y")
        assert queue_irq(pilot.app).effective == 1
        assert pilot.app.session.inventory.host.irqbalance is None


@pytest.mark.parametrize(
    ("attribute", "value", "reason"), [("uid", 1000, "root"), ("why_read_only", "a test says so", "a test says so")]
)
async def test_apply_says_what_stands_in_its_way(system, attribute, value, reason):
    app = app_with(system, QUEUE)
    irq = queue_irq(app)
    setattr(system, attribute, value)
    async with running(app) as pilot:
        await press(pilot, "a")
        assert reason in screen_text(pilot.app).splitlines()[-2]
        assert irq.effective == 3


async def test_an_interrupted_apply_is_announced_at_the_start(system):
    session = app_with(system, QUEUE).session
    session.apply()
    journal = max(path for path in system.state_dir.rglob("*.jsonl"))
    journal.write_text("".join(journal.read_text().splitlines(keepends=True)[:-1]))
    async with running(app_on(system)) as pilot:
        assert "was interrupted" in screen_text(pilot.app)
        await press(pilot, "r", "y")
        assert queue_irq(pilot.app).effective == 3


async def test_a_ring_that_changed_since_the_last_sample_is_asked_about(system):
    size = ring(app_on(system))
    async with running(app_with(system, f"[nic.enp45s0f0np0]\nrx-ring = {size}")) as pilot:
        system.control.set_ethtool("enp45s0f0np0", {"rx-ring": 4096})
        await press(pilot, "a")
        assert ring(pilot.app) == 4096
        await press(pilot, "y")
        await tick(pilot, 5)
        assert ring(pilot.app) == size
        assert "Rolling back in 15 s" in screen_text(pilot.app)


@pytest.mark.parametrize(("keys", "size"), [("y", 2048), ("", 4096), ("ry", 4096)])
async def test_a_reapply_that_interrupts_traffic_asks_and_must_be_kept(system, keys, size):
    async with running(app_with(system, RING)) as pilot:
        await press(pilot, "a", "y", "y")
        system.control.set_ethtool("enp45s0f0np0", {"rx-ring": 4096})
        await tick(pilot, 40)
        await press(pilot, "D")
        assert "Reapply and interrupt traffic?" in screen_text(pilot.app)
        await press(pilot, "y")
        assert ring(pilot.app) == 2048
        await press(pilot, *keys)
        await tick(pilot, 21)
        assert (ring(pilot.app), pilot.app.session.in_force) == (size, [1])
        assert ("was not kept" in screen_text(pilot.app)) == (keys == "")


@pytest.mark.parametrize("keys", [("r",), ("R", "y"), ("u", "y"), ("5", "enter", "y")])
async def test_no_revert_takes_off_an_unseen_apply_without_asking(system, keys):
    other = app_with(system, QUEUE.replace('"1"', '"2"')).session
    async with running(app_with(system, QUEUE)) as pilot:
        await press(pilot, "a", *keys[:-1])
        other.apply()
        await press(pilot, keys[-1])
        assert "Apply 2 was not made from this screen" in screen_text(pilot.app)
        assert queue_irq(pilot.app).effective == 2
        await press(pilot, "y")
        assert queue_irq(pilot.app).effective == (1 if keys[0] in "ru" else 3)


async def test_y_does_not_keep_an_apply_that_took_the_place_of_the_one_shown(system):
    other = app_with(system, QUEUE).session
    async with running(app_with(system, RING)) as pilot:
        await press(pilot, "a", "y")
        other.revert()
        other.apply(confirm_within=60)
        await press(pilot, "y")
        assert "Apply 1 is no longer waiting" in screen_text(pilot.app)
        assert pilot.app.session.unconfirmed == 2


async def test_a_link_that_matches_nothing_is_named_and_does_not_hide_what_an_apply_did(system):
    async with running(app_with(system, f'{QUEUE}\n[link]\n"nic:bond0" = ["vm:gp"]')) as pilot:
        assert "the link from nic:bond0" in screen_text(pilot.app)
        await press(pilot, "a")
        assert "vm:gp matches nothing" in screen_text(pilot.app)
        assert "drops/s" in screen_text(pilot.app)


def test_quitting_a_real_machine_says_how_to_revert(system):
    session = app_with(system, QUEUE).session
    session.apply()
    assert farewell(session) == []
    system.provenance = "live"
    assert farewell(session)[0] == "1 change stays applied."
    assert "tuitune revert" in farewell(session)[1]


@pytest.mark.parametrize(
    ("pins", "spared"),
    [
        ('"vm:pg/iothread" = "2"', {2, 18}),
        ('"vm:pg/iothread" = "any"', set()),
        ('"nic:bond0" = { spread = "0-15" }', set()),
    ],
)
def test_its_own_threads_leave_the_pinned_cores_while_any_other_is_left(system, pins, spared):
    session = app_with(system, f"[pin]\n{pins}").session
    online = session.inventory.topology.online
    assert cpus_to_run_on(session.staged, session.inventory, online, pid=0) == online - spared


async def test_a_terminal_that_is_too_small_still_warns_of_a_rollback(system):
    async with running(app_with(system, RING)) as pilot:
        await press(pilot, "a", "y")
        await pilot.resize_terminal(60, 15)
        await settle(pilot)
        assert "rolls back unless you press y" in screen_text(pilot.app)
        await press(pilot, "y")
        assert "q quits" in screen_text(pilot.app)
        assert ring(pilot.app) == 2048


@pytest.mark.parametrize(("keys", "priority"), [("y", 10), ("", 0)])
async def test_a_real_time_priority_asks_and_must_be_kept(system, keys, priority):
    vcpu = kernel_of(system).tasks.named("CPU 0/KVM")
    async with running(app_with(system, '[priority]\n"vm:pg/vcpu" = "fifo:10"')) as pilot:
        await press(pilot, "a")
        assert "Apply real-time priorities?" in screen_text(pilot.app)
        assert vcpu.priority == 0
        await press(pilot, "y")
        assert vcpu.priority == 10
        await press(pilot, *keys)
        await tick(pilot, 21)
        assert vcpu.priority == priority
