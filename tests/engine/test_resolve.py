import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.engine.bench import Bench, pins
from tuitune.discover.inventory import discover
from tuitune.discover.scope import Part, Scope
from tuitune.engine.resolve import make_plan
from tuitune.model.assignment import assign, overlay
from tuitune.model.layout import SettingKey
from tuitune.model.matching import match
from tuitune.model.naming import selector_for

EVERYTHING = Scope(~Part.NONE)


@pytest.fixture(scope="module")
def inventory():
    return discover(Bench().system, EVERYTHING)


def moves(layout, inventory):
    return {change.label: change.after for change in make_plan(layout, inventory).changes}


def test_a_spread_runs_on_across_a_bonds_ports(inventory):
    moved = moves(pins({"nic:br0": "spread 1-3"}), inventory)
    assert [moved[f"eth{port} queue {queue}"] for port in (0, 1) for queue in range(8)] == list("123" * 6)[:16]


def test_the_narrower_selector_wins_and_shifts_no_other(inventory):
    moved = moves(pins({"nic:eth0/queue:1": "7", "nic:eth0": "spread 3,1"}), inventory)
    assert [moved[f"eth0 queue {queue}"] for queue in range(4)] == ["3", "7", "3", "1"]


def test_a_tie_is_an_error(inventory):
    plan = make_plan(pins({"nic:bond0": "1", "nic:br0": "2"}), inventory)
    assert plan.is_misspelt
    assert "neither is more specific" in plan.problems[0]


def test_a_vm_answers_to_its_proxmox_id(inventory):
    assert moves(pins({"vm:101/vcpu": "spread 4-5"}), inventory) == {"pg vCPU 0": "4", "pg vCPU 1": "5"}


def test_a_glob_picks_threads(inventory):
    assert len(moves(pins({"process:db/thread:worker-*": "2"}), inventory)) == 2


def test_a_group_skips_what_cannot_move_and_one_alone_is_an_error(inventory):
    group = make_plan(pins({"pci:04:00.0": "1"}), inventory)
    assert [change.label for change in group.changes] == ["nvme0q0"]
    assert not group.problems
    assert "kernel-managed" in group.notes[0]
    assert make_plan(pins({"irq:nvme0q1": "1"}), inventory).problems == ["cannot move nvme0q1: kernel-managed"]


@pytest.mark.parametrize(
    ("selector", "hint"), [("vm:pgg", "did you mean vm:pg?"), ("nic:eth0/queue:8", "eth0 has 8 queue IRQs")]
)
def test_what_matches_nothing_is_absent(inventory, selector, hint):
    assert hint in make_plan(pins({selector: "1"}), inventory).absent[0]


def test_a_missing_cpu_is_a_mistake_and_an_offline_one_is_not(bench):
    with bench.kernel.outside():
        bench.kernel.set_online(3, False)
    inventory = discover(bench.system, EVERYTHING)
    offline, missing = (make_plan(pins({"process:db": cpus}), inventory) for cpus in ("3", "64"))
    assert ("CPU 3 is offline" in offline.problems[0], offline.is_misspelt) == (True, False)
    assert ("there is no CPU 64" in missing.problems[0], missing.is_misspelt) == (True, True)


def test_without_root_the_plan_says_what_needs_it(inventory):
    plan = make_plan(pins({"nic:eth0/queue:0": "5"}), inventory, uid=1000)
    assert plan.problems == ["changing eth0 queue 0 needs root; use sudo"]


def test_pins_wait_for_a_channel_change(inventory):
    plan = make_plan(pins({"nic:eth0": "1"}, {SettingKey("nic", "eth0", "combined"): 2}), inventory)
    assert [change.interrupts for change in plan.changes] == ["eth0"]
    assert plan.deferred == ["nic:eth0 → 1, once its IRQs are rebuilt"]


def test_every_hop_is_matched_by_its_own_selector(inventory):
    assert len(inventory.hops) > 30
    for hop in inventory.hops.values():
        assert hop.key in {each.key for each in match(selector_for(hop, inventory), inventory)}


SELECTORS = [
    "nic:bond0",
    "nic:br0",
    "nic:eth0",
    "nic:eth0/queue:2",
    "vm:pg",
    "vm:pg/vcpu",
    "vm:101/vcpu:1",
    "process:db",
]
edits = st.tuples(st.sampled_from(SELECTORS), st.sampled_from(["1", "2-3", "spread 4-6", "any"]))


@given(st.lists(edits, max_size=6))
def test_an_overlay_has_the_effect_of_one_layout_after_another(inventory, sequence):
    combined, expected = pins({}), {}
    for selector, cpus in sequence:
        combined = overlay(combined, pins({selector: cpus}), inventory)
        expected |= {key: each.cpus for key, each in assign(pins({selector: cpus}).pins, inventory).items()}
    assert {key: each.cpus for key, each in assign(combined.pins, inventory).items()} == expected
