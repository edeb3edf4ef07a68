"""The view follows a changing machine within two ticks, with no false spike and no lost selection."""

import asyncio

import pytest

from tests.lab import kernel, network, vms
from tests.lab.shell import read, run, sh, write
from tests.ui.support import click, find, running, screen_text, settle
from tuitune.session import Session
from tuitune.system.live.system import LiveSystem
from tuitune.ui.app import TuituneApp

# Far above what the guest can do, and far below the billions that a counter's restart would seem to be.
SPIKE = 200_000


class Watcher:
    """The Map, with one row selected, ticked by hand."""

    def __init__(self, row):
        self.app, self._row = TuituneApp(Session(LiveSystem()), samples=False), row

    async def select(self, pilot):
        self._pilot = pilot
        await self.two_ticks(selected=False)
        await click(pilot, find(self.app, self._row, self.app.tab.view.sources))
        self._selected = self.app.context.selection.selectors
        assert self._selected

    async def two_ticks(self, selected=True):
        session = self.app.session
        for _ in range(2):
            await asyncio.to_thread(session.tick)
            self.app.context.sampled()
            await settle(self._pilot)
            rates = session.rates
            figures = [*rates.irqs.values(), *(cpu.irqs for cpu in rates.cpus.values())]
            figures += [nic.rx_packets for nic in rates.nics.values()]
            assert all(0 <= figure < SPIKE for figure in figures)
        if selected:
            assert self.app.context.selection.selectors == self._selected
        return session.inventory

    @property
    def screen(self):
        return screen_text(self.app)


def queues_of(inventory, nic):
    return {irq.name: irq.number for irqs in inventory.queues.get(nic, {}).values() for irq in irqs}


async def test_vms_start_and_stop(igb, vm, start, tmp_path):
    watcher = Watcher("vCPU 1")
    async with running(watcher.app) as pilot:
        await watcher.select(pilot)
        other = start(vms.plain(tmp_path, "another"))
        assert {found.pid for found in (await watcher.two_ticks()).vms} == {vm.pid, other.pid}
        assert "another" in watcher.screen
        other.stop()
        assert [found.pid for found in (await watcher.two_ticks()).vms] == [vm.pid]
        assert "another" not in watcher.screen
        vm.restart()
        (found,) = (await watcher.two_ticks()).vms
        assert [thread.tid for thread in found.threads if thread.role == "vcpu"] == vm.vcpus
        vm.stop()
        assert not (await watcher.two_ticks(selected=False)).vms


@pytest.mark.both_kernels
async def test_links_flap_channels_change_and_counters_restart(peer, e1000e):
    run("ping", "-f", "-c", 200, peer)
    watcher = Watcher("queue 1")
    sh("ip link set eth2 down")
    async with running(watcher.app) as pilot:
        await watcher.select(pilot)
        for change in ("ethtool -L eth0 combined 2", "ethtool -L eth0 combined 8", "ip link set eth2 up"):
            sh(change)
            inventory = await watcher.two_ticks()
            for nic in ("eth0", "eth2"):
                assert queues_of(inventory, nic) == kernel.queue_irqs(nic), change
            assert inventory.nic_by_name["eth0"].ethtool["combined"] == (2 if change.endswith("2") else 8)

        sh("ip link set eth0 down")
        inventory = await watcher.two_ticks(selected=False)
        assert (inventory.nic_by_name["eth0"].up, queues_of(inventory, "eth0")) == (False, {})
        sh("ip link set eth0 up")
        network.wait_for_link("eth0")
        inventory = await watcher.two_ticks(selected=False)
        assert inventory.nic_by_name["eth0"].up
        assert queues_of(inventory, "eth0") == kernel.queue_irqs("eth0")


async def test_a_cpu_goes_offline_and_returns(igb, vm, cleanup):
    switch, irq = "/sys/devices/system/cpu/cpu5/online", kernel.irq("eth0-TxRx-3")
    cleanup.callback(write, switch, 1)
    write(f"/proc/irq/{irq}/smp_affinity_list", 5)
    watcher = Watcher("queue 3")
    async with running(watcher.app) as pilot:
        await watcher.select(pilot)
        for online in (0, 1):
            write(switch, online)
            inventory = await watcher.two_ticks()
            present = kernel.cpus(read("/sys/devices/system/cpu/online"))
            assert {cpu.id for cpu in inventory.topology.cpus} == present
            assert set(watcher.app.session.rates.cpus) == present
            assert inventory.hops["irq", irq].effective == kernel.effective(irq)
