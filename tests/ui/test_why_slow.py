"""Waiting, remote memory and owners on the Map."""

import os
import re

from tests.ui.support import (
    app_on,
    burst,
    cpu_point,
    demo_app,
    drag,
    find,
    key_events,
    press,
    running,
    screen_text,
    tick,
)
from tuitune.simulator.demos.containers import add_veth, oci_container
from tuitune.simulator.demos.qemu import Busy, Guest, Qemu
from tuitune.simulator.kernel.cpus import Processor
from tuitune.simulator.kernel.machine import Kernel
from tuitune.simulator.kernel.netdevs import Traffic
from tuitune.simulator.kernel.ports import Card


async def select(pilot, text):
    return await burst(pilot, *key_events("slash", *text, "enter", "escape"))


async def test_threads_that_are_staged_to_share_a_box_are_not_drawn_on_one_cpu():
    async with running(demo_app("epyc"), (180, 50)) as pilot:
        await select(pilot, "db03")
        screen = await press(pilot, "t", *"l3:20", "enter")
        assert "same CPU" not in screen
        assert re.search(r"db03 IOThread +any → l3:20", screen)


async def test_the_smallest_screen_says_why_a_vm_is_slow():
    async with running(demo_app("epyc"), (80, 24)) as pilot:
        screen = await select(pilot, "db03")
        assert re.search(r"node 0 .* free of 384 GiB +memory 16 GiB", screen)
        assert re.search(r"node 1 .* free of 384 GiB +threads", screen)
        assert "VM db03: memory 100% remote" in screen
        assert re.search(r"db03 +remote mem", screen)
        screen = await select(pilot, "db05")
        assert re.search(r"db05 +waits [45]\d%", screen)
        assert re.search(r"VM db05: vCPU \d waits for a CPU [45]\d% of the time", screen)
        screen = await press(pilot, "i")
        for fact in ("% steal", "preemptions/s", "exits/s", "halt polls/s, 60% successful", "local · 16 GiB on node 0"):
            assert fact in screen


async def test_one_node_gains_no_rows_about_memory():
    async with running(demo_app(), (120, 40)) as pilot:
        screen = await select(pilot, "pg")
        assert re.search(r"Memory +8 GiB  ", screen)
        assert "free" not in screen
        assert "runs here" not in screen


async def test_a_wholly_starved_thread_does_not_look_idle():
    kernel = Kernel(Processor("AMD Ryzen 5", cores=4), "one", clock=lambda: 0.0)
    hog, victim = (kernel.tasks.spawn(name, load=1.0) for name in ("hog", "victim"))
    hog.policy, hog.priority = os.SCHED_FIFO, 50
    for task in (hog, victim):
        kernel.tasks.set_affinity(task.tid, frozenset({2}))
    async with running(app_on(kernel.system)) as pilot:
        screen = screen_text(pilot.app)
        assert re.search(r"victim .*waits (9\d|100)%", screen)
        assert " victim waits" in screen
        assert re.search(r"W ?2 ", screen)
        assert re.search("Priority +fifo:50", await select(pilot, "hog"))
        assert "waiting 5%" in await press(pilot, "o", "o")
        state = pilot.app.tab.view.state
        assert list(state.overlay.heat(state.scene)) == [2]


async def test_two_instances_of_one_program_are_told_apart_and_move_as_units():
    kernel = Kernel(Processor("AMD Ryzen 9", domains=2, cores=4), "one", clock=lambda: 0.0)
    for version, home in ((15, 1), (16, 2)):
        main = kernel.tasks.spawn("postgres", load=0.5, home=home)
        kernel.tasks.move(main, f"/system.slice/system-postgresql.slice/postgresql@{version}-main.service")
        for _ in range(4):
            kernel.tasks.fork(main, "postgres")
    async with running(app_on(kernel.system)) as pilot:
        app = pilot.app
        assert "postgres 15-main" in screen_text(app) or "… 15-main" in screen_text(app)
        await drag(pilot, find(app, "postgresql@16-main", app.tab.view.sources), cpu_point(app, 6))
        assert {str(key): str(value) for key, value in app.session.staged.pins.items()} == {
            "unit:postgresql@16-main.service": "6"
        }
        assert "4 quiet processes" in await press(pilot, "right")
        await burst(pilot, *key_events("t", *"l3:1", "enter"))
        assert [
            placement.cpus_on(app.session.inventory.topology) for placement in app.session.staged.pins.values()
        ] == [(4, 5, 6, 7)]
        await press(pilot, "x")
        assert [str(placement) for placement in app.session.staged.pins.values()] == ["any"]
        assert "unit postgresql@16" in await press(pilot, "s")
        await press(pilot, "enter")
        [(selector, placement)] = app.session.staged.pins.items()
        assert (str(selector), len(placement.cpus)) == ("unit:postgresql@16-main.service", 2)


async def test_a_fourth_vm_folds_the_others_but_not_the_one_with_the_cursor():
    kernel = Kernel(Processor("AMD Ryzen 9", cores=8), "one", clock=lambda: 0.0)
    for name in "abc":
        Qemu(kernel, Guest(name, [Busy(0.3), Busy(0.3)]))
    async with running(app := app_on(kernel.system)) as pilot:
        await press(pilot, "down", "down")
        selected = app.context.selection.selectors
        assert selected[0].detail
        Qemu(kernel, Guest("d", [Busy(0.3)]))
        await tick(pilot, 3)
        assert len(app.session.inventory.vms) == 4
        assert app.context.selection.selectors == selected


async def test_nodes_without_cpus_hugepages_and_estimates_are_shown():
    kernel = Kernel(Processor("AMD EPYC 7313", 2, 2, 4, node_gib=32), "two", clock=lambda: 0.0)
    kernel.memory.add_node(2, 64 << 30)
    kernel.files.write("/sys/devices/system/node/node1/hugepages/hugepages-2048kB/nr_hugepages", "512")
    kernel.memory.allocate(kernel.tasks.spawn("redis", load=0.5, home=1), 8 << 30, 0, 2)
    kernel.memory.allocate(kernel.tasks.spawn("neighbour"), 8 << 30, 1)
    async with running(app_on(kernel.system), (160, 45)) as pilot:
        screen = screen_text(pilot.app)
        assert re.search(r"node 1 .* free of 32 GiB · hugepages: 512 of 2 MiB", screen)
        assert re.search(r"node 0 .* redis runs here +its memory, about [\d.]+ GiB", screen)
        assert re.search(r"node 2  no CPUs .* free of 64 GiB +its memory, about [\d.]+ GiB", screen)


async def test_a_container_has_a_path_and_is_pinned_and_unpinned_by_name():
    kernel = Kernel(Processor("AMD Ryzen 9", domains=2, cores=4), "one", clock=lambda: 0.0)
    port = kernel.add_port("eth0", "0000:01:00.0", Card(channels=2))
    port.netdev.traffic = {1: Traffic(20_000, 20_000)}
    kernel.netdevs.stack("br0", "bridge", "eth0")
    nginx = kernel.tasks.spawn("nginx", load=0.5, home=6, cgroup=oci_container(kernel, "docker", "web"))
    add_veth(kernel, nginx, "veth1", "br0", frames=20_000)
    async with running(app := app_on(kernel.system, samples=7)) as pilot:
        screen = await select(pilot, "web")
        assert "web container" in screen
        assert re.search(r"eth0 q1 CPU \d .* → nginx CPU 6  via veth1", screen)
        await burst(pilot, *key_events("t", *"l3:0", "enter"))
        assert list(map(str, app.session.staged.pins)) == ["container:web"]
        await press(pilot, "a")
        assert app.session.inventory.hops["thread", nginx.tid].allowed == {0, 1, 2, 3}
        assert "Staged: container web → l3:1  " in await burst(pilot, *key_events("t", *"l3:1", "enter"))
        await press(pilot, "x", "a")
        assert app.session.inventory.hops["thread", nginx.tid].allowed == set(range(8))
