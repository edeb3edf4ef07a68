import pytest

from tests.advice.support import host, port
from tests.advice.test_planner import with_vm
from tuitune.advice.rules.table import find
from tuitune.advice.situation import Situation
from tuitune.advice.suggest.drops import default_target, misfit, plan_drop
from tuitune.model.assignment import assign
from tuitune.model.cpus import parse_cpus
from tuitune.model.matching import match
from tuitune.model.selectors import parse_selector
from tuitune.sampling.monitor import observe
from tuitune.simulator.demos.catalog import open_demo
from tuitune.simulator.demos.qemu import Busy


@pytest.fixture(scope="module")
def proxmox():
    return Situation(*observe(open_demo("proxmox", clock=lambda: 0.0)))


@pytest.fixture(scope="module")
def epyc():
    return Situation(*observe(open_demo("epyc", clock=lambda: 0.0)))


def selectors(text):
    return list(map(parse_selector, text.split()))


def masks(situation, layout, selector):
    assigned = assign(layout.pins, situation.inventory)
    return [assigned[hop.key].cpus for hop in match(parse_selector(selector), situation.inventory)]


@pytest.mark.parametrize("dropped", ["vm:db02", "vm:db02/vcpu"])
def test_a_guests_siblings_stay_siblings(epyc, dropped):
    box = epyc.topology.domains[20].cpus
    layout = plan_drop(epyc, selectors(dropped), box)
    first, second, third, fourth = map(min, masks(epyc, layout, "vm:db02/vcpu"))
    assert (second, fourth) == (first + 256, third + 256)
    assert all(mask <= box for mask in masks(epyc, layout, dropped))
    mismatches = [each for each in find(epyc.inventory, epyc.rates, None, layout) if each.rule == "smt-mismatch"]
    assert [each.subject for each in mismatches] == ["web01"]


def test_a_vm_and_its_nic_on_one_box_share_no_core(proxmox):
    layout = plan_drop(proxmox, selectors("nic:bond0 vm:pg"), parse_cpus("8-15,24-31"))
    hops = [
        proxmox.cores_in(set().union(*masks(proxmox, layout, each)))
        for each in ("vm:pg/vcpu", "vm:pg/iothread", "nic:bond0")
    ]
    assert list(map(len, hops)) == [4, 1, 3]
    assert len(set().union(*hops)) == 8


def test_one_core_is_taken_as_it_is(proxmox):
    layout = plan_drop(proxmox, selectors("vm:pg/vcpu nic:bond0"), parse_cpus("9,25"))
    assert list(map(str, layout.pins.values())) == ["9,25", "9,25"]


def test_vcpus_keep_off_their_own_iothread_and_share_a_box_that_is_too_small():
    kernel = host()
    port(kernel)
    with_vm(kernel, vcpus=3, iothread=Busy(0.5))
    [iothread] = match(parse_selector("vm:db/iothread"), observe(kernel.system).inventory)
    kernel.tasks.set_affinity(iothread.tid, frozenset({5}))
    situation = Situation(*observe(kernel.system))
    assert masks(situation, plan_drop(situation, selectors("vm:db/vcpu"), parse_cpus("4-7")), "vm:db/vcpu") == [
        {4},
        {6},
        {7},
    ]
    assert (
        masks(situation, plan_drop(situation, selectors("vm:db/vcpu"), parse_cpus("6-7")), "vm:db/vcpu") == [{6, 7}] * 3
    )


@pytest.mark.parametrize(
    ("dropped", "cpus", "words"),
    [
        ("vm:pg", "9", "% of work on 1 CPU"),
        ("vm:pg/vcpu", "9-10", "4 vCPUs on 2 CPUs"),
        ("vm:pg nic:bond0", "8-15", None),
    ],
)
def test_what_would_not_fit_is_said(proxmox, dropped, cpus, words):
    said = misfit(proxmox, selectors(dropped), parse_cpus(cpus))
    assert said.endswith(words) if words else said is None


def test_a_fast_nic_does_not_fit_one_core_or_the_other_node(epyc):
    assert misfit(epyc, selectors("nic:ens1np0"), parse_cpus("3")) == "ens1np0 needs 8 cores for its link and load"
    assert misfit(epyc, selectors("nic:ens1np0"), epyc.topology.domains[20].cpus) == "ens1np0 is on node 0"


def test_memory_that_cannot_follow_does_not_fit():
    kernel = host(packages=2)
    port(kernel)
    with_vm(kernel, nodes=[0])
    situation = Situation(*observe(kernel.system))
    assert misfit(situation, selectors("vm:db"), parse_cpus("8-11")) is None
    kernel = host(packages=2, node_gib=12)
    port(kernel)
    with_vm(kernel, nodes=[0])
    with_vm(kernel, "web", nodes=[1])
    situation = Situation(*observe(kernel.system))
    assert misfit(situation, selectors("vm:db"), parse_cpus("8-11")) == "the memory of db stays on node 0"


def test_the_default_target_is_a_box_near_the_memory_or_the_device(epyc):
    [vm] = epyc.inventory.vms_by_name["db02"]
    assert default_target(epyc, selectors("vm:db02")).nodes == (vm.memory.main_node,)
    assert default_target(epyc, selectors("nic:ens3np0")).nodes == (1,)
    assert default_target(epyc, selectors("vm:db02/vcpu:1")) is None
