import pytest

from tuitune.advice.request import GOALS, Request
from tuitune.advice.rules.table import find
from tuitune.advice.suggest.planner import suggest
from tuitune.engine.resolve import make_plan
from tuitune.recordings.opening import open_recording
from tuitune.sampling.monitor import observe


@pytest.fixture(scope="module")
def snapshots(machines):
    return {path.name: observe(open_recording(str(path))) for path in sorted((machines / "sysroots").iterdir())}


def test_no_real_machine_raises_a_false_alarm(snapshots):
    faults = {
        name: [each.evidence for each in find(*snapshot) if each.is_fault] for name, snapshot in snapshots.items()
    }
    assert {name: evidence for name, evidence in faults.items() if evidence} == {}


@pytest.mark.parametrize("goal", GOALS)
def test_a_suggestion_for_a_real_machine_applies_and_spares_its_isolated_cpus(snapshots, goal):
    pinned = 0
    for inventory, rates in snapshots.values():
        layout = suggest(inventory, rates, Request(goal)).layout
        plan = make_plan(layout, inventory)
        assert plan.problems + plan.absent == []
        assert all(inventory.topology.isolated.isdisjoint(placement.cpus) for placement in layout.pins.values())
        pinned += len(layout.pins)
    assert pinned


def test_sources_without_devices_or_without_topology_are_planned_as_far_as_they_go(machines):
    tables = [path for path in sorted(machines.glob("interrupts/*/*")) if path.parent.name != "softirqs"]
    paths = [*sorted((machines / "xml").iterdir())[::3], *tables[::3]]
    assert paths
    for path in paths:
        inventory, rates = observe(open_recording(str(path)))
        assert not [each for each in find(inventory, rates) if each.is_fault], path.name
        for goal in GOALS:
            assert not make_plan(suggest(inventory, rates, Request(goal)).layout, inventory).problems, path.name


def test_only_the_pastes_that_have_a_pile_raise_anything(machines):
    found = {path.stem: find(*observe(open_recording(str(path)))) for path in machines.glob("interrupts/*.txt")}
    faults = {(name, each.rule) for name, findings in found.items() for each in findings if each.is_fault}
    assert faults == {("netutils-ixgbe-12cpu", "irqs-piled"), ("netutils-mlx5-4cpu", "irqs-piled")}
