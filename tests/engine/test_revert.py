import errno

import pytest

from tests.engine.bench import Bench, pins
from tuitune.engine.applied import applied_layout, find_drift
from tuitune.engine.consent import FULL_CONSENT
from tuitune.engine.executor import Resolver, apply_layout
from tuitune.engine.journal.store import Journal
from tuitune.engine.reapply import reapply_unattended
from tuitune.engine.revert import revert
from tuitune.model.errors import InputError
from tuitune.model.layout import SettingKey
from tuitune.settings.knobs.base import Outcome
from tuitune.system.files import os_error

ALL = frozenset(range(8))
MAIN = "process:db/thread:db"


def test_applies_come_off_one_by_one_or_back_to_any(bench):
    for cpu in "1234":
        apply_layout(bench.system, pins({MAIN: cpu}))
    revert(bench.system)
    assert bench.db.allowed == {3}
    revert(bench.system, back_to=2)
    assert bench.db.allowed == {1}
    with pytest.raises(InputError, match="apply 2 is not in force"):
        revert(bench.system, back_to=2)
    revert(bench.system, everything=True)
    assert bench.db.allowed == ALL
    assert revert(bench.system).summary == "Nothing to revert."


def test_someone_elses_value_is_reported_until_forced(bench):
    apply_layout(bench.system, pins({"process:db": "1"}))
    bench.move(bench.db, 6)
    report = revert(bench.system)
    assert (report.ok, report.summary) == (False, "Reverted 2 changes (1 drifted).")
    assert (bench.db.allowed, bench.workers[0].allowed) == ({6}, ALL)
    assert revert(bench.system, force=True).ok
    assert bench.db.allowed == ALL


def test_a_leftover_does_not_block_older_applies_or_outlive_their_original(bench):
    apply_layout(bench.system, pins({MAIN: "1"}))
    apply_layout(bench.system, pins({MAIN: "2"}))
    bench.move(bench.db, 6)
    assert revert(bench.system).entry_id == 2
    bench.move(bench.db, *ALL)
    assert revert(bench.system).entry_id == 1
    assert revert(bench.system, force=True).entry_id is None
    assert bench.db.allowed == ALL


def test_threads_born_from_a_pinned_one_are_released_and_no_others(bench):
    bench.move(bench.workers[0], 2)
    apply_layout(bench.system, pins({MAIN: "1"}))
    with bench.kernel.outside():
        heir, rebel = (bench.kernel.tasks.clone(bench.db, name) for name in ("heir", "rebel"))
    bench.move(rebel, 4)
    assert revert(bench.system).ok
    assert (heir.allowed, rebel.allowed, bench.workers[0].allowed) == (ALL, {4}, {2})


def test_a_thread_that_an_unpinned_one_may_have_started_is_named_and_left(bench):
    bench.move(bench.workers[0], 1)
    apply_layout(bench.system, pins({MAIN: "1"}))
    born = bench.clone(bench.workers[0], "born")
    report = revert(bench.system)
    assert born.allowed == {1}
    assert "a thread that was not pinned has the same mask" in str(report)


def test_a_reused_id_is_left_alone(bench):
    apply_layout(bench.system, pins({MAIN: "1"}))
    bench.system.sleep(1)
    with bench.kernel.outside():
        bench.kernel.tasks.exit(bench.db)
        bench.kernel.tasks.next_tid = bench.db.tid
        stranger = bench.kernel.tasks.spawn("db", cpus=frozenset({1}))
    assert [row.outcome for row in revert(bench.system).rows] == [Outcome.VANISHED]
    assert stranger.allowed == {1}


def test_nothing_is_replayed_into_another_boot(bench):
    apply_layout(bench.system, pins({"nic:eth0": "1"}))
    bench.kernel.files.put("/proc/sys/kernel/random/boot_id", "another\n")
    assert revert(bench.system, everything=True, force=True).rows == []
    assert bench.queue(0).allowed == {1}
    assert [entry.state for entry in Journal(bench.system).entries()] == ["ended by a reboot"]


def test_what_is_applied_is_the_sum_of_the_applies_in_force(bench):
    for entry in ({"nic:eth0/queue:1": "7"}, {"nic:eth0": "1"}, {"vm:pg": "2"}, {MAIN: "3"}):
        apply_layout(bench.system, pins(entry))
    revert(bench.system)
    assert applied_layout(bench.system) == pins({"nic:eth0": "1", "vm:pg": "2"})


def test_drift_has_a_cause_and_a_reapply_keeps_the_first_originals(bench):
    before, layout = bench.masks(), pins({"nic:eth0/queue:0": "5", "process:db": "1"})
    entry_id = apply_layout(bench.system, layout).entry_id
    bench.move(bench.db, 6)
    with bench.kernel.outside():
        bench.kernel.irqs.set_affinity(bench.queue(0), frozenset({2}))
        late = bench.kernel.tasks.spawn("db")
    resolver = Resolver(bench.system, layout)
    drift = find_drift(resolver.look().changes, resolver.inventory, Journal(bench.system).open_entries())
    assert [each.cause.split()[1] for each in drift] == ["driver", "program", "is"]
    assert reapply_unattended(bench.system, Resolver(bench.system, layout), entry_id).summary == "Reapplied 3 changes."
    assert (bench.queue(0).allowed, bench.db.allowed, late.allowed) == ({5}, {1}, {1})
    assert revert(bench.system).ok
    assert bench.masks() == {**before, late.tid: ALL}


def test_a_reapply_yields_to_later_applies(bench):
    layout = pins({"process:db": "1"})
    entry_id = apply_layout(bench.system, layout).entry_id
    apply_layout(bench.system, pins({MAIN: "2"}))
    assert reapply_unattended(bench.system, Resolver(bench.system, layout), entry_id).rows == []


def test_a_reapply_leaves_new_threads_to_a_later_apply(bench):
    layout = pins({"process:db": "1"})
    entry_id = apply_layout(bench.system, layout).entry_id
    apply_layout(bench.system, pins({"process:db": "2"}))
    heir = bench.clone(bench.db, "heir")
    reapply_unattended(bench.system, Resolver(bench.system, layout), entry_id)
    assert heir.allowed == {2}


def test_a_thread_that_inherited_one_pin_and_was_given_another_is_released(bench):
    layout = pins({"process:db": "spread 1-5"})
    entry_id = apply_layout(bench.system, layout).entry_id
    heir = bench.clone(bench.db, "heir")
    reapply_unattended(bench.system, Resolver(bench.system, layout), entry_id)
    grandchild = bench.clone(heir, "grandchild")
    assert (heir.allowed, grandchild.allowed) == ({4}, {4})
    assert revert(bench.system).ok
    assert (heir.allowed, grandchild.allowed) == (ALL, ALL)


def test_a_reapply_killed_before_its_write_is_no_outside_change(bench):
    entry_id = apply_layout(bench.system, pins({MAIN: "1"})).entry_id
    bench.fail_at(0, KeyboardInterrupt())
    with pytest.raises(KeyboardInterrupt):
        reapply_unattended(bench.system, Resolver(bench.system, pins({MAIN: "2"})), entry_id)
    assert revert(bench.system).ok
    assert bench.db.allowed == ALL


@pytest.mark.parametrize("driver", ["igb", "bnxt_en"])
def test_reverting_a_ring_keeps_an_irq_that_someone_has_pinned_since(driver):
    bench = Bench(driver=driver)
    apply_layout(bench.system, pins({}, {SettingKey("nic", "eth0", "rx-ring"): 512}), consent=FULL_CONSENT)
    with bench.kernel.outside():
        bench.kernel.irqs.set_affinity(bench.queue(0), frozenset({6}))
    assert revert(bench.system).ok
    assert bench.queue(0).allowed == {6}


@pytest.mark.parametrize("handlers", ["", "uart,modem"])
def test_an_irq_line_is_restored_whoever_is_on_it_now(bench, handlers):
    with bench.kernel.outside():
        line = bench.kernel.irqs.add("uart")
    before = line.allowed
    apply_layout(bench.system, pins({"irq:uart": "5"}))
    bench.kernel.files.put("/proc/interrupts", f"CPU0\n{line.number}: 0 IO-APIC 4-edge {handlers}\n")
    bench.kernel.files.put(f"/sys/kernel/irq/{line.number}/actions", handlers)
    assert revert(bench.system).ok
    assert line.allowed == before


def test_a_selector_that_a_wider_one_has_partly_overwritten_keeps_only_the_rest(bench):
    apply_layout(bench.system, pins({"nic:bond0/queue:1": "7"}))
    apply_layout(bench.system, pins({"nic:eth0": "1"}))
    assert applied_layout(bench.system) == pins({"nic:eth1/queue:1": "7", "nic:eth0": "1"})


def test_finishing_an_old_revert_does_not_forget_a_newer_original(bench):
    apply_layout(bench.system, pins({"process:db": "1"}))
    bench.fail_at(0, os_error(errno.EROFS))
    assert not revert(bench.system).ok
    apply_layout(bench.system, pins({MAIN: "2"}))
    bench.move(bench.db, 6)
    assert [revert(bench.system).entry_id for _ in range(2)] == [2, 1]
    revert(bench.system, force=True)
    assert bench.db.allowed == ALL
