"""What the in-memory kernel imitates and the lab cannot show. The rest is in the contract suite."""

import errno

import pytest

from tests.advice.support import host, port, server
from tests.contract.suite import refused
from tuitune.discover.inventory import discover
from tuitune.latency.cache import load_cached
from tuitune.model.errors import InputError
from tuitune.sampling.monitor import observe
from tuitune.simulator.demos.catalog import DEMOS, open_demo
from tuitune.system.network import VfConfig

CPUFREQ = "/sys/devices/system/cpu/cpu1/cpufreq"


def pin(kernel, irq, cpus):
    kernel.write(f"/proc/irq/{irq.number}/smp_affinity_list", cpus)


def effective(kernel, irq):
    return kernel.files.text(f"/proc/irq/{irq.number}/effective_affinity_list")


def test_a_full_vector_table_refuses_the_next_irq():
    kernel = host()
    first, second = (rx for rx, _ in port(kernel).queues[:2])
    kernel.irqs.vectors_per_cpu = 1
    pin(kernel, first, "5")
    with refused(errno.ENOSPC):
        pin(kernel, second, "5")
    assert second.allowed == {1}


def test_without_remapping_a_move_waits_for_an_interrupt():
    kernel = host()
    busy, idle = (rx for rx, _ in port(kernel).queues[:2])
    kernel.irqs.remapping = False
    for irq in (busy, idle):
        pin(kernel, irq, "5")
    assert (effective(kernel, busy), effective(kernel, idle)) == ("1", "1")
    kernel.system.sleep(1)
    assert (effective(kernel, busy), effective(kernel, idle)) == ("5", "1")


def test_a_user_moves_only_its_own_threads():
    kernel = host()
    irq, own = port(kernel).queues[0][0], kernel.tasks.spawn("own", uid=1000)
    kernel.system.uid = 1000
    kernel.set_affinity(own.tid, frozenset({2}))
    with refused(errno.EPERM):
        kernel.set_affinity(1, frozenset({2}))
    with refused(errno.EACCES):
        pin(kernel, irq, "2")
    with refused(errno.EPERM):
        kernel.set_mtu("eth0", 9000)


def test_offspring_inherit_a_mask_and_a_request_outlasts_its_cpuset():
    kernel = host()
    parent = kernel.tasks.spawn("parent", cgroup="/box")
    kernel.tasks.set_cpuset("/box", frozenset({2}))
    kernel.set_affinity(parent.tid, frozenset({2, 3}))
    thread, child = kernel.tasks.clone(parent, "a-name-that-is-too-long"), kernel.tasks.fork(parent, "child")
    assert (thread.name, thread.allowed, child.allowed) == ("parent", {2}, {2})
    assert kernel.files.text(f"/proc/{parent.pid}/task/{parent.tid}/children") == str(child.pid)
    kernel.tasks.set_cpuset("/box", None)
    assert parent.allowed == {2, 3}


def test_drivers_differ_in_what_they_wipe():
    kernel = host()
    mlx5, bnxt = port(kernel, "eth0", on=7), port(kernel, "eth1", on=7, driver="bnxt_en")
    kernel.write("/sys/class/net/eth0/queues/tx-0/xps_cpus", "80")
    kernel.set_ethtool("eth0", {"combined": 2})
    kernel.set_mtu("eth1", 9000)
    assert [irq.allowed for irq in mlx5.function.irqs] == [{7}] * 5
    assert kernel.files.text("/sys/class/net/eth0/queues/tx-0/xps_cpus") == "01"
    assert [rx.allowed for rx, _ in bnxt.queues] == [{0}, {1}, {2}, {3}]


def test_the_performance_governor_holds_the_energy_preference():
    kernel = host()
    kernel.write(f"{CPUFREQ}/scaling_governor", "performance")
    with refused(errno.EBUSY):
        kernel.write(f"{CPUFREQ}/energy_performance_preference", "power")


def test_switchdev_refuses_a_vf_vlan():
    kernel = host()
    port(kernel, total_vfs=2, switchdev=True)
    kernel.write("/sys/class/net/eth0/device/sriov_numvfs", "1")
    with refused(errno.EOPNOTSUPP):
        kernel.set_vf("eth0", VfConfig(0, 40))


def test_counters_follow_what_is_applied_and_add_up():
    kernel = host()
    irq, task = port(kernel, frames=200_000).queues[0][0], server(kernel, 2, load=0.4)
    pin(kernel, irq, "6")
    kernel.set_affinity(task.tid, frozenset({6}))
    kernel.set_ethtool("eth0", {"adaptive-rx": 0, "rx-usecs": 100})
    rates = observe(kernel.system, seconds=10).rates
    cpu, thread = rates.cpus[6], rates.threads[task.tid]
    assert (rates.irq_cpu[irq.number], thread.cpu, rates.cpus[1].load, rates.cpus[2].load) == (6, 6, 0, 0)
    assert rates.irqs[irq.number] == pytest.approx(10_000, rel=0.001)
    assert cpu.load == pytest.approx(thread.load + cpu.softirq_load, abs=0.01)
    assert cpu.softirq_load > 0.05


@pytest.mark.parametrize("name", DEMOS)
def test_a_demo_is_alive_and_says_that_it_is_simulated(name):
    system = open_demo(name.upper(), clock=lambda: 0.0)
    inventory, rates = observe(system)
    matrix = load_cached(system, inventory.topology)
    assert (system.provenance, matrix.origin) == ("simulated", "simulated")
    assert matrix.pairs_known == len(matrix.cpus) * (len(matrix.cpus) - 1) // 2
    assert sum(rates.irqs.values()) > (500 if name == "gaming" else 5_000)  # a desktop has no busy NIC


def test_epyc_has_the_size_that_it_claims():
    inventory = discover(open_demo("epyc"))
    sizes = (
        len(inventory.topology.cpus),
        len(inventory.topology.domains),
        len(inventory.vms),
        len(inventory.irqs) // 100,
    )
    assert sizes == (512, 32, 60, 30)
    assert [len(queues) for queues in inventory.queues.values()] == [128] * 4


def test_an_unknown_demo_lists_the_others():
    with pytest.raises(InputError, match=r"proxmox, lab100g.*did you mean epyc"):
        open_demo("epic")
