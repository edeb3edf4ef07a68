"""The whole job on a real kernel: see, drag, apply, revert, export."""

import asyncio
import time

import pytest

from tests.lab import kernel, network, vms
from tests.lab.shell import PATIENCE, run, wait_until
from tests.lab.test_memory import assert_moved, numastat, on_node_0, touched  # noqa: F401
from tests.ui.support import cpu_point, drag, find, running, screen_text, settle
from tuitune.session import Session
from tuitune.system.live.system import LiveSystem
from tuitune.ui.app import TuituneApp


async def until(pilot, condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert pilot.app.is_running, "the app has stopped"
        assert time.monotonic() < deadline, screen_text(pilot.app)
        await pilot.pause(0.2)


async def press(pilot, *keys):
    await pilot.press(*keys)
    await settle(pilot)


def interrupts_move_to(number, cpu):
    start = kernel.counts(number)
    wait_until(lambda: kernel.counts(number)[cpu] > start[cpu] + 20, f"interrupts on CPU {cpu}")
    rises = [now - then for now, then in zip(kernel.counts(number), start, strict=True)]
    # One may have been on its way to the old CPU.
    return sum(rises) - rises[cpu] <= 1


@pytest.mark.parametrize("engine", ["TCG", pytest.param("KVM", marks=pytest.mark.real_host)])
async def test_drag_apply_revert_and_export(tuitune, traffic, engine, request, tmp_path):
    def runs_only_on(cpu):
        """An emulated VM is paused, and runs nowhere."""
        return engine == "TCG" or vms.guest_entries(vm.wait_for_ticks().vcpus[1]) == {cpu}

    vm = request.getfixturevalue("kvm_vm" if engine == "KVM" else "vm")
    queue = network.busiest_queue()
    irq = kernel.irq(f"eth0-TxRx-{queue}")
    (old_cpu,) = kernel.effective(irq)
    irq_cpu, vcpu_cpu = (old_cpu + 4) % 8, (old_cpu + 2) % 8
    script, before = tmp_path / "layout.sh", kernel.snapshot(vm.pid)
    moved = {
        f"irq eth0-TxRx-{queue} allowed": {irq_cpu},
        f"irq eth0-TxRx-{queue} effective": {irq_cpu},
        f"thread {vm.vcpus[1]} CPU 1/{engine}": {vcpu_cpu},
    }

    app = TuituneApp(Session(LiveSystem()))
    # Tall enough for every source of the real host.
    async with running(app, (120, 60)) as pilot:
        await until(pilot, lambda: app.session.rates.irqs.get(irq))
        assert "LIVE" in screen_text(app)
        # Paused, so that the rows keep their order between finding one and pressing on it.
        await press(pilot, "p")
        await drag(pilot, find(app, f"queue {queue}", app.tab.view.sources), cpu_point(app, irq_cpu))
        await drag(pilot, find(app, "vCPU 1", app.tab.view.sources), cpu_point(app, vcpu_cpu))
        assert kernel.snapshot(vm.pid) == before

        await press(pilot, "p", "a")
        assert kernel.snapshot(vm.pid) == before | moved
        assert interrupts_move_to(irq, irq_cpu)
        assert runs_only_on(vcpu_cpu)
        await until(pilot, lambda: app.session.rates.irq_cpu[irq] == irq_cpu)
        tuitune("export", "-o", script, installed=True)

        await press(pilot, "r")
        assert kernel.snapshot(vm.pid) == before
        assert interrupts_move_to(irq, old_cpu)

    vm.restart()
    before = kernel.snapshot(vm.pid)
    run("env", "PATH=/usr/sbin:/usr/bin", "sh", script)
    assert (kernel.allowed(irq), [kernel.affinity(tid) for tid in vm.vcpus]) == (
        {irq_cpu},
        [kernel.ALL_CPUS, {vcpu_cpu}],
    )
    assert interrupts_move_to(irq, irq_cpu)
    assert runs_only_on(vcpu_cpu)
    run("sh", script, "revert")
    assert kernel.snapshot(vm.pid) == before


@pytest.mark.real_host
async def test_a_guest_is_dragged_to_the_other_node_and_its_memory_follows(on_node_0, start, tmp_path):  # noqa: F811
    vm = start(vms.proxmox(101, "pg", *touched(128), engine=vms.kvm(tmp_path))).wait_for_ticks()
    before, masks = numastat(vm.pid), kernel.affinities(vm.pid)
    # Asking the guest's monitor runs an event loop of its own.
    app = TuituneApp(await asyncio.to_thread(Session, LiveSystem()))
    async with running(app, (120, 60)) as pilot:
        await until(pilot, lambda: app.session.rates.seconds and "pg VM 101" in screen_text(app))
        await press(pilot, "p")
        box = app.session.inventory.topology.domain_of[4].label
        await drag(pilot, find(app, "pg VM 101", app.tab.view.sources), find(app, box, app.tab.view.chip))
        assert "its memory to node 1" in screen_text(app)
        assert find(app, "pg memory", app.tab.view.staged)
        assert numastat(vm.pid)[1] < before[1] + 2

        await press(pilot, "a")
        assert_moved(vm.pid, before, 128)
        assert vms.guest_entries(vm.wait_for_ticks().vcpus[0]) <= {4, 5, 6, 7}

        await press(pilot, "r")
        # QEMU is still growing, so node 0 may hold more than it did.
        back = numastat(vm.pid)
        assert back[0] > before[0] - 2
        assert back[1] == pytest.approx(before[1], abs=2)
        assert kernel.affinities(vm.pid) == masks


async def test_drift_is_shown_and_mended_with_one_key(tuitune, igb):
    irq = kernel.irq("eth0-TxRx-1")
    tuitune("pin", "nic:eth0/queue:1", 5, installed=True)
    app = TuituneApp(Session(LiveSystem()))
    async with running(app) as pilot:
        run("sh", "-c", f"echo 2 >/proc/irq/{irq}/smp_affinity_list")
        await until(pilot, lambda: "drift" in screen_text(app).lower())
        await press(pilot, "D")
        assert kernel.allowed(irq) == {5}
        await until(pilot, lambda: not app.session.drift)
