"""What the planner must not do to buy a shorter distance, and the kinds of core."""

from collections import Counter
from dataclasses import replace

import pytest

from tests.advice.support import Planned, host, port, server
from tests.advice.test_demos import demo
from tests.advice.test_planner import simple, with_vm
from tuitune.advice.projection import project
from tuitune.advice.request import GOALS, Request
from tuitune.advice.suggest.planner import suggest
from tuitune.model.assignment import assign
from tuitune.model.errors import InputError
from tuitune.model.layout import SettingKey
from tuitune.model.rates import Rates
from tuitune.recordings.opening import open_recording
from tuitune.sampling.history import History
from tuitune.sampling.monitor import observe
from tuitune.simulator.demos.qemu import Busy

MEMORY = SettingKey("memory", "vm:db", "nodes")


def far_from_its_nic(**shape):
    kernel = host(packages=2, **shape)
    port(kernel, node=0)
    with_vm(kernel, nodes=[1]).pin_vcpus([9, 10])
    return kernel


def test_memory_moves_with_the_threads_and_the_layout_says_so():
    planned = Planned(far_from_its_nic().system, "throughput", vm="db")
    assert planned.cpus("vm:db/vcpu") <= set(range(8))
    assert planned.layout.settings[MEMORY] == "0"
    assert "8 GiB of its memory moves" in planned.layout.reasons[MEMORY]


def test_threads_stay_with_memory_that_has_no_room_to_go():
    kernel = far_from_its_nic(node_gib=12)
    with_vm(kernel, "web", load=0.0, nodes=[0])
    planned = Planned(kernel.system, "throughput", vm="db")
    assert planned.cpus("vm:db/vcpu") == {9, 10}
    assert MEMORY not in planned.layout.settings
    assert any(note.startswith("db stays with its memory") for note in planned.suggestion.notes)


def test_threads_stay_on_their_node_where_their_memory_cannot_be_read():
    inventory, rates = observe(far_from_its_nic().system)
    blind = replace(inventory, vms=tuple(vm._replace(memory=None) for vm in inventory.vms))
    [vm] = project(blind, suggest(blind, rates, Request("throughput", vm="db")).layout).vms
    assert [thread.allowed for thread in vm.threads if thread.role == "vcpu"] == [{9}, {10}]


def test_two_busy_vcpus_never_get_one_cores_siblings():
    for cores, pinned in ((4, 2), (2, 0)):
        kernel = host(domains=1, cores=cores, threads=2)
        port(kernel)
        with_vm(kernel, load=1.0, vhost=Busy(0.5))
        assert len(Planned(kernel.system, "latency", vm="db").cores("vm:db/vcpu")) == pinned


def test_a_core_is_called_a_threads_own_only_where_others_are_moved_off_it():
    kernel = host(cores=8)
    port(kernel)
    with_vm(kernel)
    with_vm(kernel, "web")
    for goal in ("latency", "throughput"):
        planned = Planned(kernel.system, goal, vm="db")
        [web] = project(planned.inventory, planned.layout).vms_by_name["web"]
        is_kept = all(thread.allowed.isdisjoint(planned.cpus("vm:db/vcpu")) for thread in web.threads)
        assert any("own" in reason for reason in planned.layout.reasons.values()) == is_kept == (goal == "latency")


def test_cores_are_not_cleared_where_the_rest_would_be_short_of_them():
    kernel = host(domains=1, cores=8)
    port(kernel)
    with_vm(kernel, vcpus=3)
    with_vm(kernel, "web", vcpus=6, load=0.02)
    planned = Planned(kernel.system, "latency", vm="db")
    assert planned.masks("vm:db/vcpu")
    assert "clear" not in {key.name for key in planned.layout.settings}


def test_a_core_that_is_nearly_full_keeps_its_coalescing():
    assert "rx-usecs" not in {key.name for key in Planned(demo("gigabit"), "latency").layout.settings}


@pytest.mark.parametrize("goal", GOALS)
def test_new_channels_get_cores_for_the_link_and_the_guest_one_ccd(goal):
    planned = Planned(demo("sriov"), goal)
    [queues] = [placement.cpus for selector, placement in planned.layout.pins.items() if selector.kind == "nic"]
    assert len({planned.inventory.topology.core_of[cpu] for cpu in queues}) >= 7
    assert len(planned.cpus("vm:guest/vcpu")) == 16
    assert len(planned.domains("vm:guest/vcpu")) == 1


def test_a_quiet_second_takes_no_cores_from_a_shared_fast_nic():
    planned = Planned(demo("epyc"), "latency", vm="db02")
    assert len(planned.cores("nic:ens2np0")) > 100
    assert planned.suggestion.notes[-1].startswith("This assumes the load of the last 0.5 s, with room for")


def test_a_longer_history_counts():
    kernel = simple(domains=1, cores=8)
    workers = [kernel.tasks.clone(kernel.tasks.named("server"), load=0.01) for _ in range(2)]
    inventory, rates = observe(kernel.system)
    history, request = History(), Request("throughput", process="server")
    for load in [0.9] * 30 + [0.01] * 30:
        history.record({("thread", worker.tid): load for worker in workers})
    now, lately = (suggest(inventory, rates, request, history=each) for each in (None, history))
    sizes = [len(assign(each.layout.pins, inventory)["thread", workers[0].tid].cpus) for each in (now, lately)]
    assert sizes == [1, 3]
    assert "the last 30 s" in lately.notes[-1]


def with_topology(kernel, **changes):
    inventory, rates = observe(kernel.system)
    return replace(inventory, topology=replace(inventory.topology, **changes)), rates


def test_threads_get_the_larger_l3_with_that_reason():
    kernel = host(cores=8)
    port(kernel, frames=0)
    with_vm(kernel)
    layout = suggest(*with_topology(kernel, l3_bytes={0: 32 << 20, 1: 96 << 20}), Request("latency", vm="db")).layout
    [vcpus] = [selector for selector in layout.pins if selector.part == "vcpu"]
    assert set(layout.pins[vcpus].cpus) <= set(range(8, 16))
    assert "largest L3 (96 MiB)" in layout.reasons[vcpus]


def test_a_busy_thread_gets_the_core_with_the_highest_clock():
    kernel = host(domains=1, cores=8)
    server(kernel, 1, pinned=False, nic=None)
    snapshot = with_topology(kernel, top_mhz=dict.fromkeys(range(8), 5000) | {6: 5400})
    [placement] = suggest(*snapshot, Request("latency", process="server")).layout.pins.values()
    assert placement.cpus == (6,)


def test_queues_keep_off_low_power_cores_though_they_outnumber_the_others():
    kernel = host(domains=1, cores=8)
    port(kernel, channels=8, on=None)
    cpus = observe(kernel.system).inventory.topology.cpus
    hybrid = tuple(cpu._replace(kind="P" if cpu.id < 2 else "E", l3=0 if cpu.id < 6 else None) for cpu in cpus)
    [placement] = suggest(*with_topology(kernel, cpus=hybrid), Request("spread", nic="eth0")).layout.pins.values()
    assert set(placement.cpus) == set(range(6))


def test_more_nics_than_cores_stay_evenly_spread():
    kernel = host(domains=1, cores=8)
    for number in range(12):
        port(kernel, f"eth{number}", frames=0, channels=2, on=None)
    inventory = observe(kernel.system).inventory
    after = project(inventory, suggest(inventory, Rates(), Request("spread")).layout)
    assert set(Counter(min(irq.allowed) for irq in after.irqs if irq.queue is not None).values()) == {3}


@pytest.mark.parametrize("goal", GOALS)
def test_no_cpu_of_a_real_machine_gets_more_of_its_recorded_interrupts(machines, goal):
    def busiest(inventory):
        counts = Counter()
        for irq in inventory.irqs:
            for cpu in (cpus := irq.effective or irq.allowed or ()):
                counts.update({cpu: rates.irq_total(irq.number) / len(cpus)})
        return max(counts.values())

    inventory, rates = observe(open_recording(str(next((machines / "sysroots").glob("kni-*")))))
    layout = suggest(inventory, rates, Request(goal)).layout
    assert layout.pins
    assert busiest(project(inventory, layout)) <= busiest(inventory)


def two_services():
    kernel = host()
    for name, home in (("one", 1), ("two", 2)):
        main = kernel.tasks.spawn("postgres", load=0.9, home=home)
        kernel.tasks.move(main, f"/system.slice/{name}.service")
        kernel.tasks.fork(main, "helper")
    return kernel


def test_a_unit_is_planned_as_one_and_apart_from_its_namesakes():
    planned = Planned(two_services().system, "throughput", unit="two")
    assert list(map(str, planned.layout.pins)) == ["unit:two.service"]
    assert len(planned.cores("unit:two.service")) == 1
    assert planned.request.command.endswith("--unit two")


@pytest.mark.parametrize(
    ("target", "error"),
    [
        ({"unit": "system.slice"}, "holds other units"),
        ({"unit": "three"}, "matches nothing"),
        ({"container": "two"}, "matches nothing"),
        ({"unit": "two", "process": "postgres"}, "overlaps another target"),
    ],
)
def test_a_group_that_cannot_be_planned_is_refused(target, error):
    with pytest.raises(InputError, match=error):
        Planned(two_services().system, "throughput", **target)
