"""The planner on a thousand random hosts, judged by their own arithmetic."""

from typing import NamedTuple

import pytest

from tests.advice.random_hosts import RandomHost
from tuitune.advice.request import Request
from tuitune.advice.rules.table import RULES, find
from tuitune.advice.suggest.planner import suggest
from tuitune.model.layout import Layout, Placement
from tuitune.model.selectors import Selector

SEEDS = [*range(1000), 5435]  # on the last, two passes undo each other


class Outcome(NamedTuple):
    proposes: bool
    newly_overloaded: set
    relieved: set
    stranded: list
    concentration: float
    raises_worse: bool
    is_stuck: bool
    proposes_again: bool


def faults(inventory, rates, goal, *layout):
    found = (each for each in find(inventory, rates, goal, *layout) if each.is_fault)
    return {(each.rule, part.subject) for each in found for part in each.parts if RULES[each.rule].harm is not None}


def outcome_of(seed):
    host = RandomHost(seed)
    request, snapshot = Request(host.goal, **host.target), host.observe()
    overloaded, stranded, interrupts = host.overloaded(1.0), host.stranded(), host.most_interrupts()
    suggestion = suggest(*snapshot, request)
    before, after = faults(*snapshot, host.goal), faults(*snapshot, host.goal, suggestion.layout)
    mended, raised = ([RULES[rule].harm for rule, _ in each] for each in (before - after, after - before))
    host.apply(suggestion.layout)
    return Outcome(
        bool(suggestion.layout),
        host.overloaded(1.05) - overloaded if host.has_rates else set(),
        overloaded - host.overloaded(1.0) if host.has_rates else set(),
        [name for name, share in host.stranded().items() if share > stranded[name]],
        host.most_interrupts() / interrupts if interrupts and not host.has_rates else 1.0,
        bool(raised) and (not mended or min(raised) < min(mended)),
        not (suggestion.layout or host.target) and host.has_rates and host.has_room() and bool(host.overloaded(1.1)),
        bool(suggestion.layout and suggest(*host.observe(), request).layout),
    )


@pytest.fixture(scope="module")
def outcomes():
    return {seed: outcome_of(seed) for seed in SEEDS}


def seeds_where(outcomes, condition):
    return [seed for seed, outcome in outcomes.items() if condition(outcome)]


def test_no_cpu_that_was_fine_is_overloaded(outcomes):
    assert seeds_where(outcomes, lambda each: each.newly_overloaded) == []


def test_no_memory_is_stranded(outcomes):
    assert seeds_where(outcomes, lambda each: each.stranded) == []


def test_recorded_interrupts_are_not_concentrated(outcomes):
    assert seeds_where(outcomes, lambda each: each.concentration > 1.001) == []


def test_no_finding_is_raised_of_a_worse_kind_than_is_mended(outcomes):
    assert seeds_where(outcomes, lambda each: each.raises_worse) == []


def test_doing_nothing_would_not_pass(outcomes):
    assert len(seeds_where(outcomes, lambda each: each.proposes)) > 800
    assert len(seeds_where(outcomes, lambda each: each.relieved)) > 50
    assert len(seeds_where(outcomes, lambda each: each.concentration < 1)) > 30


def test_an_overloaded_cpu_on_a_host_with_room_gets_a_suggestion(outcomes):
    assert seeds_where(outcomes, lambda each: each.is_stuck) == []


def test_a_second_suggestion_is_empty(outcomes):
    """The second is for a fresh measurement, in which what floats has moved."""
    assert seeds_where(outcomes, lambda each: each.proposes_again) == []


def test_the_judge_sees_what_it_looks_for():
    host = RandomHost(263)
    inventory, _ = host.observe()
    [far] = [cpu.id for cpu in inventory.topology.cpus if cpu.node not in inventory.vms[0].memory.by_node][:1]
    interrupts = host.most_interrupts()
    names = [*(Selector("vm", vm.name) for vm in inventory.vms), *(Selector("nic", nic.name) for nic in inventory.nics)]
    host.apply(Layout(dict.fromkeys(names, Placement((far,)))))
    assert far in host.overloaded(1.05)
    assert host.stranded()[inventory.vms[0].name] == 1
    assert host.most_interrupts() > interrupts
