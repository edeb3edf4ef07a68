"""What `check` offers on a machine, taken together."""

from collections import Counter
from itertools import combinations
from pathlib import Path

import pytest

from tests.advice.support import host, port, server
from tests.advice.test_rules import CASES, balanced, bond, neighbours, poller
from tuitune.advice.projection import project
from tuitune.advice.request import GOALS, Request
from tuitune.advice.rules.table import find
from tuitune.advice.situation import Situation
from tuitune.advice.suggest.planner import suggest
from tuitune.model.assignment import assign
from tuitune.model.layout import Layout
from tuitune.recordings.opening import open_recording
from tuitune.sampling.monitor import observe
from tuitune.settings.overlaps import resolve
from tuitune.simulator.demos.catalog import DEMOS, open_demo


def outcomes(layout, inventory):
    places = {key: each.cpus for key, each in assign(layout.pins, inventory).items()}
    return places | {key: each.value for key, each in resolve(layout.settings, inventory).items()}


def assert_fixes_are_sound(inventory, rates):
    before = Situation(inventory, rates)
    for goal in (None, *GOALS):
        fixes = [fix for finding in find(inventory, rates, goal) for fix in finding.fixes]
        requests = {fix for fix in fixes if isinstance(fix, Request)}
        layouts = [fix for fix in fixes if isinstance(fix, Layout)]
        layouts += [suggest(inventory, rates, request).layout for request in requests]
        for one, other in combinations([outcomes(layout, inventory) for layout in layouts], 2):
            assert {key: (one[key], other[key]) for key in one.keys() & other.keys() if one[key] != other[key]} == {}
        for layout in layouts:
            after = Situation(project(inventory, layout), rates, observed=inventory)
            full = {cpu for cpu, load in after.predicted.cpus.items() if load.is_overcommitted}
            assert all(before.predicted.cpus[cpu].is_overcommitted for cpu in full), (goal, layout)
            for pid, owner in after.owners.items():
                was = before.remote_memory(before.owners[pid]) or 0
                assert (after.remote_memory(owner) or 0) <= max(was, 0.25), (goal, owner.name)


@pytest.mark.parametrize("name", DEMOS)
def test_on_a_demo_fixes_agree_and_neither_overload_a_cpu_nor_strand_memory(name):
    assert_fixes_are_sound(*observe(open_demo(name, clock=lambda: 0.0)))


def test_so_do_those_of_each_rules_host():
    for build in dict.fromkeys(case[2] for case in CASES):
        assert_fixes_are_sound(*observe(build().system))


def test_so_do_those_of_the_recordings(machines):
    for path in [*Path(machines, "sysroots").iterdir(), *machines.glob("interrupts/*.txt")]:
        assert_fixes_are_sound(*observe(open_recording(str(path))))


def test_irqbalance_is_not_asked_to_keep_a_queue_where_another_fix_takes_it_from():
    fixes = {each.rule: each.fixes for each in find(*observe(balanced().system))}
    assert fixes["irqbalance"] == fixes["remote-node"] == [Request("throughput", nic="eth0")]


def test_a_bonds_ports_are_made_alike_at_the_value_that_the_goal_asks_for():
    kernel = bond(usecs=30)
    server(kernel, 2, nic="bond0")
    found = {each.rule: each.fixes[0] for each in find(*observe(kernel.system), "latency")}
    delays = {
        key.subject: value for key, value in found["bond-ports-differ"].settings.items() if key.name == "rx-usecs"
    }
    assert delays == {"eth0": 1, "eth1": 1}


def test_two_owners_of_one_nic_are_planned_together_and_those_of_two_apart():
    def requests(second_nic):
        kernel = host()
        port(kernel, "eth0", on=1)
        port(kernel, "eth1", on=5, frames=50_000 if second_nic == "eth1" else 0)
        server(kernel, 1, "first")
        server(kernel, 5 if second_nic == "eth1" else 6, "second", nic=second_nic)
        return {fix for each in find(*observe(kernel.system)) for fix in each.fixes if isinstance(fix, Request)}

    assert requests("eth0") == {Request("throughput")}
    assert requests("eth1") == {Request("throughput", process=name) for name in ("first", "second")}


@pytest.mark.parametrize(
    ("build", "rules"),
    [
        (lambda: neighbours(2, load=1.0), ["cpu-overcommitted", "thread-starved"]),
        (lambda: poller(2, hugepages=16, load=0.8), ["cpu-overcommitted", "pins-overlap"]),
    ],
)
def test_one_cause_is_told_as_cause_and_effect_at_most(build, rules):
    assert Counter(each.rule for each in find(*observe(build().system))) == Counter(rules)
