from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.advice.support import host, port, server
from tuitune.advice.load.cpus import balance
from tuitune.advice.load.memory import remote_share
from tuitune.advice.load.peaks import at_recent_peak
from tuitune.advice.projection import project
from tuitune.advice.situation import Situation
from tuitune.layouts.layout_file import parse_layout
from tuitune.model.memory import Memory
from tuitune.model.rates import Rates
from tuitune.sampling.history import History
from tuitune.sampling.monitor import observe
from tuitune.simulator.demos.catalog import open_demo


def load_of(snapshot, text=""):
    inventory, rates = snapshot
    return Situation(project(inventory, parse_layout(f"version = 1\n{text}", "test")), rates, None, inventory).predicted


def demo(name):
    return observe(open_demo(name, clock=lambda: 0.0))


@pytest.mark.parametrize("name", ["proxmox", "gigabit", "sriov"])
def test_the_present_load_adds_up_to_what_was_measured(name):
    snapshot = demo(name)
    measured = sum(cpu.load for cpu in snapshot.rates.cpus.values())
    waiting = sum(thread.demand - thread.load for thread in snapshot.rates.threads.values())
    assert sum(cpu.demand for cpu in load_of(snapshot).cpus.values()) == pytest.approx(measured + waiting, abs=0.2)


def test_a_vm_on_one_cpu_overloads_it_and_on_a_ccd_does_not():
    snapshot = demo("proxmox")
    [overload] = load_of(snapshot, '[pin]\n"vm:pg" = "9"').overloads
    assert (overload.cpus, overload.hops[0].vcpu) == ({9}, 0)
    assert overload.demand == pytest.approx(1.9, abs=0.25)
    assert not load_of(snapshot, '[pin]\n"vm:pg" = "8-15"').overloads


def test_waiting_counts_and_busy_siblings_lose_time():
    kernel = host(threads=2)
    one, _ = server(kernel, 1, "one", 1.0, nic=None), server(kernel, 9, "other", 0.5, nic=None)
    inventory, rates = observe(kernel.system)
    rates = replace(rates, threads={**rates.threads, one.tid: rates.threads[one.tid]._replace(load=0.4, wait=0.6)})
    cpus = load_of((inventory, rates)).cpus
    assert cpus[1].demand == pytest.approx(1)
    assert cpus[1].smt_loss + cpus[9].smt_loss == pytest.approx(cpus[9].demand - 0.25)


def test_softirq_time_follows_its_queue_and_grows_without_coalescing():
    snapshot = demo("gigabit")
    moved = load_of(snapshot, '[pin]\n"nic:eth0" = "3"').cpus
    assert (moved[1].softirq, moved[3].softirq) == pytest.approx((0, snapshot.rates.cpus[1].softirq_load))
    assert not load_of(snapshot).overloads
    assert [each.cpus for each in load_of(snapshot, "[nic.eth0]\nrx-usecs = 0").overloads] == [{1}]


def test_without_rates_the_counts_since_boot_move_with_their_irqs():
    inventory, rates = demo("gigabit")
    load = load_of((inventory, Rates(irq_counts=rates.irq_counts)), '[pin]\n"nic:eth0" = "3"')
    assert load.cpus[3].interrupts >= sum(rates.irq_total(irq.number) for irq in inventory.queues["eth0"][0]) > 0
    assert load.workload.assumption == "the interrupts counted since boot"


def test_a_lull_does_not_hide_the_last_minute():
    kernel = host()
    port(kernel, frames=20_000)
    task = server(kernel, 2, load=0.15)
    inventory, rates = observe(kernel.system)
    queue, history = inventory.queues["eth0"][0][0], History()
    for factor in [4] * 20 + [1] * 40:
        history.record({queue.key: factor * rates.irqs[queue.number], ("thread", task.tid): factor * 0.15})
    now, lately = load_of((inventory, rates)), load_of((inventory, at_recent_peak(rates, history)))
    assert lately.cpus[2].demand == pytest.approx(0.6)
    assert lately.cpus[1].softirq == pytest.approx(4 * now.cpus[1].softirq, rel=0.2)
    assert lately.workload.assumption == "the load of the last 30 s"


@pytest.mark.parametrize(
    ("by_node", "cpus", "share"),
    [({0: 8}, {0}, 0), ({0: 8}, {8}, 1), ({0: 8}, {0, 8}, 0.5), ({0: 4, 1: 4}, {0, 8}, 0), ({0: 6, 1: 2}, {1}, 0.25)],
)
def test_remote_memory(by_node, cpus, share):
    topology = observe(host(packages=2).system).inventory.topology
    assert remote_share(Memory(8, by_node), [(frozenset(cpus), 1.0)], topology) == share


@given(st.dictionaries(st.sampled_from([(0, 8), (0, 4), (4, 8), (0, 2), (1, 2), (6, 8)]), st.floats(0, 6)))
def test_balancing_keeps_all_the_work_and_finds_the_tightest_mask(spans):
    demands = {frozenset(range(*span)): demand for span, demand in spans.items()}
    levels = balance(dict.fromkeys(range(8), 0.0), demands)
    needs = [sum(demand for inner, demand in demands.items() if inner <= mask) / len(mask) for mask in demands]
    assert sum(levels.values()) == pytest.approx(sum(demands.values()))
    assert max(levels.values()) == pytest.approx(max(needs, default=0))
