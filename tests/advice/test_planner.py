from dataclasses import replace

import numpy as np
import pytest

from tests.advice.support import Planned, host, port, server
from tests.settings.support import apply
from tuitune.advice.request import GOALS, Request
from tuitune.advice.rules.table import find
from tuitune.advice.suggest.planner import suggest
from tuitune.discover.inventory import discover
from tuitune.engine.consent import FULL_CONSENT
from tuitune.engine.executor import apply_layout
from tuitune.latency.matrix import matrix_for
from tuitune.model.layout import Layout, Placement
from tuitune.model.selectors import Selector
from tuitune.sampling.monitor import observe
from tuitune.settings.knobs.irqbalance import STOP_KEY
from tuitune.simulator.demos.qemu import Busy, Guest, Qemu
from tuitune.simulator.kernel.netdevs import Traffic


def with_vm(kernel, name="db", vcpus=2, load=0.6, **options):
    if "br0" not in kernel.netdevs.by_name:
        kernel.netdevs.stack("br0", "bridge", "eth0")
    number = 100 + len(kernel.netdevs.by_name)
    return Qemu(kernel, Guest(name, [Busy(load)] * vcpus, "proxmox", number, bridge="br0", **options))


def simple(**shape):
    kernel = host(**shape)
    port(kernel, on=None)
    server(kernel, 1, pinned=False)
    return kernel


def test_irq_cores_grow_with_the_softirq_load():
    kernel = host(cores=8)
    nic = port(kernel, on=None, channels=8, cost_per_frame=5)
    nic.netdev.traffic = dict.fromkeys(range(6), Traffic(32_000))
    with_vm(kernel)
    planned = Planned(kernel.system, "latency", vm="db")
    assert len(planned.cores("nic:eth0")) == 3
    assert len(planned.masks("nic:eth0")) == 8


def test_a_nic_that_others_share_is_never_squeezed_onto_one_core():
    kernel = host(cores=8)
    port(kernel, frames=600)
    with_vm(kernel)
    assert len(Planned(kernel.system, "latency", vm="db").cores("nic:eth0")) == 1
    with kernel.outside():
        with_vm(kernel, "web", load=0.0)
    planned = Planned(kernel.system, "latency", vm="db")
    assert len(planned.cores("nic:eth0")) == 2
    assert not planned.masks("vm:web")


def test_it_keeps_off_pinned_cores_pmd_cores_isolated_cpus_and_cpu_0():
    kernel = simple(domains=1, cores=8, isolated="6-7")
    server(kernel, 1, "other", nic=None, load=0.0)
    pmd = kernel.tasks.clone(kernel.tasks.spawn("ovs-vswitchd"), "pmd-c02/id:9", load=1.0)
    kernel.tasks.set_affinity(pmd.tid, frozenset({2}))
    planned = Planned(kernel.system, "throughput", process="server")
    assert planned.cpus("process:server") | planned.cpus("nic:eth0") == {3, 4, 5}


def test_a_thread_that_is_on_an_isolated_cpu_stays_there():
    kernel = host(isolated="3")
    port(kernel)
    server(kernel, 3)
    assert Planned(kernel.system, "latency", process="server").cpus("process:server") == {3}


def test_the_path_goes_where_the_cpuset_allows():
    kernel = simple()
    kernel.tasks.set_cpuset("/box", frozenset({6, 7}))
    kernel.tasks.move(kernel.tasks.named("server"), "/box")
    planned = Planned(kernel.system, "latency", process="server")
    assert planned.cpus("process:server") <= {6, 7}
    assert planned.domains("process:server", "nic:eth0") == {"CCD 1"}


def test_e_cores_are_the_last_resort():
    inventory, rates = observe(simple(domains=1, cores=8).system)
    cpus = tuple(cpu._replace(kind="P" if cpu.id > 4 else "E") for cpu in inventory.topology.cpus)
    hybrid = replace(inventory, topology=replace(inventory.topology, cpus=cpus))
    pins = suggest(hybrid, rates, Request("throughput", process="server")).layout.pins
    assert {cpu for placement in pins.values() for cpu in placement.cpus} == {5, 6, 7}


def test_managed_queues_are_left_alone():
    kernel = simple()
    for irq in kernel.ports["eth0"].function.irqs:
        irq.managed = irq.vector > 0
    planned = Planned(kernel.system, "latency", process="server")
    assert not planned.masks("nic:eth0")
    assert "kernel manages" in planned.suggestion.notes[0]


def test_a_guests_siblings_get_the_hosts():
    kernel = host(threads=2)
    port(kernel)
    with_vm(kernel, vcpus=4, threads_per_core=2)
    first, second, third, fourth = map(min, Planned(kernel.system, "latency", vm="db").masks("vm:db/vcpu"))
    assert (second, fourth) == (first + 8, third + 8)


def test_a_nic_comes_to_its_pinned_consumer_and_does_not_move_it():
    kernel = host()
    port(kernel, on=1)
    server(kernel, 6)
    planned = Planned(kernel.system, "throughput", nic="eth0")
    assert planned.cpus("nic:eth0") == {4, 5, 7}
    assert not planned.masks("process:server")


def test_spread_uses_every_domain_of_the_nics_node_and_no_other():
    kernel = host(packages=2, domains=3)
    port(kernel, channels=6, node=1)
    planned = Planned(kernel.system, "spread", nic="eth0")
    assert planned.domains("nic:eth0") == {"CCD 3", "CCD 4", "CCD 5"}
    assert len(planned.cores("nic:eth0")) == 6


def test_a_vm_too_large_for_a_domain_spills_into_the_one_measured_nearest():
    kernel = host(domains=4)
    port(kernel, on=5)
    with_vm(kernel, vcpus=6)
    topology = discover(kernel.system).topology
    domain = np.arange(16) // 4
    ns = np.where(domain[:, None] == domain, 20.0, np.where(domain[:, None] + domain == 4, 80.0, 200.0))
    planned = Planned(kernel.system, "latency", matrix_for(topology, "cas", "measured", ns), vm="db")
    assert planned.domains("vm:db/vcpu") == {"CCD 1", "CCD 3"}
    assert "split over CCD 1 and CCD 3" in planned.suggestion.notes[0]
    assert Planned(kernel.system, "latency", vm="db").domains("vm:db/vcpu") == {"CCD 0", "CCD 1"}


def test_it_plans_around_what_is_staged():
    kernel = simple(domains=1)
    server(kernel, 0, "other", nic=None, pinned=False)
    staged = Layout({Selector("process", "other"): Placement((2,))})
    pins = suggest(*observe(kernel.system), Request("latency", process="server"), staged=staged).layout.pins
    assert {placement.cpus for placement in pins.values()} == {(1,), (3,)}


def test_irqbalance_is_stopped_only_where_it_cannot_be_told_to_keep_off():
    for has_socket in (True, False):
        kernel = simple()
        kernel.irqbalance.has_socket = has_socket
        kernel.irqbalance.start()
        assert (STOP_KEY in Planned(kernel.system, "latency").layout.settings) != has_socket


def test_a_process_gets_a_core_for_each_busy_thread():
    kernel = simple(domains=1, cores=8)
    for _ in range(2):
        kernel.tasks.clone(kernel.tasks.named("server"), load=0.7)
    planned = Planned(kernel.system, "throughput", process="server")
    assert len(planned.cpus("process:server")) == 3
    assert planned.cpus("process:server").isdisjoint(planned.cpus("nic:eth0"))


def test_idle_nics_share_irq_cores_rather_than_leave_their_node():
    kernel = host(packages=2, domains=1, cores=3)
    for number in range(5):
        port(kernel, f"eth{number}", frames=0, node=1)
    planned = Planned(kernel.system, "throughput")
    assert all(set() < planned.cpus(f"nic:eth{number}") <= {3, 4, 5} for number in range(5))


def test_threaded_napi_goes_with_its_irqs():
    kernel = simple()
    kernel.tasks.spawn("napi/eth0-8193", kernel=True, load=0.5, home=7)
    planned = Planned(kernel.system, "latency", process="server")
    assert planned.cpus("process:napi\\/eth0-8193") == planned.cpus("nic:eth0")
    assert not [each for each in find(planned.inventory, planned.rates, None, planned.layout) if each.is_fault]


def test_many_light_threads_are_not_squeezed_onto_one_core():
    kernel = simple(domains=1, cores=8)
    for _ in range(12):
        kernel.tasks.clone(kernel.tasks.named("server"), load=0.1)
    assert len(Planned(kernel.system, "throughput", process="server").cpus("process:server")) == 3


def test_vcpus_that_share_a_mask_get_one_of_its_cores_each():
    kernel = host(cores=8)
    port(kernel)
    for vcpu in with_vm(kernel, vcpus=4).vcpus:
        kernel.tasks.set_affinity(vcpu.tid, frozenset({12, 13, 14, 15}))
    assert Planned(kernel.system, "latency", vm="db").masks("vm:db/vcpu") == [{12}, {13}, {14}, {15}]


@pytest.mark.parametrize("frames", [0, 50_000])
@pytest.mark.parametrize("goal", GOALS)
def test_a_vm_as_large_as_the_host_floats_and_leaves_a_shared_nic_its_cores(goal, frames):
    kernel = host(domains=1, cores=8)
    port(kernel, frames=frames)
    with_vm(kernel, vcpus=8)
    with_vm(kernel, "web", load=0.0)
    planned = Planned(kernel.system, goal, vm="db")
    assert len(planned.cores("nic:eth0")) == 4
    assert not planned.masks("vm:db")
    assert not [reason for reason in planned.layout.reasons.values() if "own" in reason]


def test_spread_reaches_both_domains_beside_a_vm_that_could_fill_one():
    kernel = host(threads=2)
    port(kernel)
    with_vm(kernel, vcpus=8)
    assert Planned(kernel.system, "spread", vm="db").domains("nic:eth0") == {"CCD 0", "CCD 1"}


def test_one_port_of_a_bond_is_planned_with_the_other():
    kernel = host(cores=8)
    port(kernel)
    port(kernel, "eth1")
    kernel.netdevs.bond("bond0", "802.3ad", "eth0", "eth1")
    server(kernel, 5, pinned=False, nic="bond0")
    planned = Planned(kernel.system, "latency", nic="eth1")
    assert not [each for each in find(planned.inventory, planned.rates, "latency", planned.layout) if each.is_fault]
    assert "eth1 is bonded with eth0" in planned.suggestion.notes[0]


def test_a_quiet_vhost_thread_is_kept_off_cpu_0():
    kernel = host(domains=1, cores=6)
    port(kernel)
    with_vm(kernel)
    cpus = Planned(kernel.system, "throughput", vm="db").cpus("vm:db/vhost")
    assert cpus
    assert 0 not in cpus


def test_a_stricter_idle_limit_is_not_loosened():
    system = simple().system
    apply(system, '[cpu."0-7"]\nmax-idle-latency-us = 0')
    assert apply_layout(system, Planned(system, "latency").layout, consent=FULL_CONSENT).ok
    states = [state for power in discover(system).power.values() for state in power.idle_states]
    assert all(state.disabled for state in states if state.latency_us)


def test_a_plan_for_an_idle_host_says_that_it_is_one():
    kernel = host()
    port(kernel, frames=0)
    server(kernel, 1, nic=None)
    planned = Planned(kernel.system, "throughput")
    assert planned.masks("nic:eth0")
    assert [note.split(",")[0] for note in planned.suggestion.notes] == [
        "No VM or NIC is busy",
        "This assumes the load of the last 0.5 s",
    ]


def test_throughput_keeps_a_nic_that_feeds_many_domains_spread_over_them():
    kernel = host(domains=4)
    port(kernel, on=None, channels=8)
    for name in ("db", "web", "cache"):
        with_vm(kernel, name)
    planned = Planned(kernel.system, "throughput", vm="db")
    assert len(planned.cores("nic:eth0")) == 8
    assert planned.cores("nic:eth0").isdisjoint(planned.cores("vm:db/vcpu"))
