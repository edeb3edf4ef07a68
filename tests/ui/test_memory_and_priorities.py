"""Staging, applying and cancelling moves of memory, and priorities, from the screen."""

import re
from threading import Event

from tests.ui.support import app_on, burst, drag, find, key_events, press, running, screen_text, settle, tick
from tuitune.simulator.demos.qemu import Busy, Guest, Qemu
from tuitune.simulator.kernel.cpus import Processor
from tuitune.simulator.kernel.machine import Kernel

GIB = 1 << 30


def two_nodes(mib=1024):
    kernel = Kernel(Processor("AMD EPYC 7313", 2, 1, 4, 2, node_gib=32), "two", clock=lambda: 0.0)
    Qemu(kernel, Guest("pg", [Busy(0.6, 1), Busy(0.5, 2)], "proxmox", 101, mib=mib))
    return kernel


def settings(app):
    return {str(key): value for key, value in app.session.staged.settings.items()}


def memory_node(app):
    return app.session.inventory.vms[0].memory.main_node


async def drag_pg_to(pilot, box):
    app = pilot.app
    await drag(pilot, find(app, "pg VM", app.tab.view.sources), find(app, box, app.tab.view.chip))
    return screen_text(app)


async def test_memory_follows_a_drop_as_a_row_of_its_own_and_comes_back():
    async with running(app := app_on(two_nodes().system)) as pilot:
        screen = await drag_pg_to(pilot, "CCD 1")
        assert settings(app) == {"memory.vm:pg.nodes": "1"}
        assert "and its memory to node 1, or it would be remote" in screen
        assert re.search(r"pg memory +1 GiB on node 0 → node 1", screen)
        assert re.search(r"node 1 .* pg runs here +its memory, 1 GiB\*", screen)
        await press(pilot, "u")
        assert not app.session.staged
        await press(pilot, "U", "a")
        assert memory_node(app) == 1
        assert re.search(r"pg memory +1 GiB on node 0 → node 1", await press(pilot, "5"))
        await press(pilot, "r")
        assert memory_node(app) == 0


async def test_the_row_can_be_dropped_and_a_drop_back_takes_it_out():
    async with running(app := app_on(two_nodes().system)) as pilot:
        await drag_pg_to(pilot, "CCD 1")
        await drag_pg_to(pilot, "CCD 0")
        assert settings(app) == {}
        await burst(pilot, *key_events("t", *"node:1", "enter"))
        assert settings(app) == {"memory.vm:pg.nodes": "1"}
        screen = await press(pilot, "shift+tab", "end", "x")
        assert settings(app) == {}
        assert "100% remote" in screen


async def test_pages_that_cannot_move_are_named_before_anything_is_staged():
    kernel = two_nodes(mib=8192)
    kernel.memory.allocate(kernel.tasks.spawn("cache"), 28 * GIB, 1)
    async with running(app := app_on(kernel.system)) as pilot:
        screen = await drag_pg_to(pilot, "CCD 1")
        assert "Leave its memory behind?" in screen
        assert "it cannot move: it needs 8 GiB on node 1" in screen
        await press(pilot, "escape")
        assert not app.session.staged
        await drag_pg_to(pilot, "CCD 1")
        await press(pilot, "y")
        assert app.session.staged.pins
        assert settings(app) == {}


async def test_a_move_shows_its_progress_and_control_c_rolls_it_back(monkeypatch):
    async with running(app := app_on(two_nodes().system), (80, 24)) as pilot:
        before, workers, go_on = app.session.inventory.vms[0].threads, app.context.workers, Event()
        report = workers.report
        monkeypatch.setattr("tuitune.ui.control.applier._SECONDS_BETWEEN_FRAMES", 0)
        monkeypatch.setattr(workers, "report", lambda *each: (report(*each), each[1].done > 500 and go_on.wait(60)))
        await burst(pilot, *key_events("t", *"node:1", "enter"))
        await pilot.press("a")
        try:
            while workers.operation and "512 of 1,024 MiB" not in screen_text(app):
                await pilot.pause(0.01)
            assert re.search(r"Moving the memory of pg to node 1 +━+─+ 512 of", screen_text(app))
            assert "esc cancel" in screen_text(app)
            await pilot.press("ctrl+c")
        finally:
            go_on.set()
        await settle(pilot)
        assert app.is_running
        assert "cancelled" in screen_text(app)
        assert app.session.inventory.vms[0].memory.by_node.get(1, 0) == 0
        assert app.session.inventory.vms[0].threads == before
        assert not app.session.entries
        assert settings(app) == {"memory.vm:pg.nodes": "1"}


async def test_the_editor_sets_the_priority_and_the_memory_of_the_selection():
    async with running(app := app_on(two_nodes().system)) as pilot:
        screen = await press(pilot, "c")
        assert re.search(r"vcpu priority +nice:0", screen)
        await burst(pilot, *key_events("down", "enter", *"fifo:100", "enter"))
        assert "1 to 99" in screen_text(app)
        await burst(pilot, *key_events("backspace", "enter", "end", "enter", "1", "enter"))
        assert screen_text(app).count("nice:0 → fifo:10") == 1
        assert settings(app) == {"priority.vm:pg/vcpu.policy": "fifo:10", "memory.vm:pg.nodes": "1"}
        screen = await press(pilot, "escape")
        assert re.search(r"! pg vCPU priority ×2 +nice:0 → fifo:10", screen)
        screen = await press(pilot, "a")
        assert "Apply real-time priorities?" in screen
        assert "interrupt traffic" not in screen
        assert "Rolling back in" in await press(pilot, "y")
        assert {thread.priority for thread in app.session.inventory.vms[0].threads} == {0, 10}
        await tick(pilot, 22)
        assert {thread.priority for thread in app.session.inventory.vms[0].threads} == {0}
        assert memory_node(app) == 0


async def test_a_priority_that_someone_else_changes_shows_as_drift():
    kernel = two_nodes()
    async with running(app := app_on(kernel.system)) as pilot:
        await burst(pilot, *key_events("c", "down", "enter", *"nice:-5", "enter", "a"))
        kernel.tasks.named("CPU 1/KVM").nice = 3
        await tick(pilot, 22)
        assert "Drifted: pg vCPU 1 priority" in screen_text(app)
        await press(pilot, "D")
        assert kernel.tasks.named("CPU 1/KVM").nice == -5
