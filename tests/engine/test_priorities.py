import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.engine.bench import Bench
from tuitune.advice.projection import project
from tuitune.discover.inventory import discover
from tuitune.engine import priority_guard
from tuitune.engine.consent import FULL_CONSENT, NO_CONSENT, ROLLBACK_SECONDS, Consent, InterruptionError
from tuitune.engine.executor import Resolver, apply_layout
from tuitune.engine.journal.store import Journal
from tuitune.engine.reapply import reapply, reapply_unattended
from tuitune.engine.revert import confirm, postpone, revert
from tuitune.layouts.layout_file import parse_layout
from tuitune.model.errors import InputError, TuituneError
from tuitune.model.scheduling import Scheduling

FIFO, RR = os.SCHED_FIFO, os.SCHED_RR


def priorities(entries, more=""):
    lines = "".join(f'"{selector}" = "{value}"\n' for selector, value in entries.items())
    return parse_layout(f"version = 1\n[priority]\n{lines}{more}", "layout")


def of(task):
    return task.policy, task.priority, task.nice, task.resets_on_fork


def everyone(bench):
    return {tid: of(task) for tid, task in bench.kernel.tasks.by_tid.items()}


def states(bench):
    return [entry.state for entry in Journal(bench.system).entries()]


@pytest.mark.parametrize(("written", "read"), [(" FIFO: 10", "fifo:10"), ("rr 99", "rr:99"), ("Nice:+05", "nice:5")])
def test_a_value_is_read_as_people_type_it(written, read):
    assert list(priorities({"process:db": written}).settings.values()) == [read]


@pytest.mark.parametrize("value", ["fifo:0", "fifo:100", "nice:20", "nice:-21", "fifo", "10", "deadline:1", ""])
def test_a_bad_value_says_what_is_expected(value):
    with pytest.raises(InputError, match=r"fifo:N.*1 to 99.*nice:N"):
        priorities({"process:db": value})


def test_irqs_have_no_priority():
    with pytest.raises(InputError, match="only threads"):
        priorities({"nic:eth0": "fifo:1"})


def test_the_narrower_selector_wins_and_the_projection_agrees(bench):
    layout = priorities({"vm:*/vcpu:0": "rr:1", "vm:pg": "nice:-5", "vm:pg/vcpu": "fifo:10", "vm:pg/vcpu:1": "fifo:20"})
    projected = project(discover(bench.system), layout)
    apply_layout(bench.system, layout, consent=FULL_CONSENT)
    tasks = (bench.pg.main, *bench.pg.vcpus, bench.web.vcpus[0])
    assert [of(task)[:3] for task in tasks] == [(0, 0, -5), (FIFO, 10, 0), (FIFO, 20, 0), (RR, 1, 0)]
    assert projected.vms == discover(bench.system).vms


POLICIES = st.one_of(
    st.tuples(st.sampled_from([0, 3, 5]), st.just(0)), st.tuples(st.sampled_from([FIFO, RR]), st.integers(1, 99))
)
VALUES = st.sampled_from(["fifo:1", "fifo:99", "rr:50", "nice:0", "nice:-3", "nice:7"])


@settings(max_examples=40)
@given(POLICIES, st.integers(-20, 19), st.booleans(), st.lists(VALUES, min_size=1, max_size=2))
def test_a_revert_leaves_all_as_if_it_had_never_been_applied(policy, nice, flag, values):
    def history(values):
        bench = Bench()
        for task in (bench.db, *bench.workers):
            (task.policy, task.priority), task.nice, task.resets_on_fork = policy, nice, flag
        for value in values:
            apply_layout(bench.system, priorities({"process:db": value}), consent=FULL_CONSENT)
        bench.clone(bench.db, "late")
        with bench.kernel.outside():
            bench.kernel.tasks.fork(bench.db, "child")
            bench.kernel.tasks.spawn("stranger")
        assert revert(bench.system, everything=True).ok
        return everyone(bench)

    assert history(values) == history([])


@given(POLICIES, st.integers(-20, 19))
def test_the_journal_s_text_reads_back(policy, nice):
    scheduling = Scheduling({0: "other", 1: "fifo", 2: "rr", 3: "batch", 5: "idle"}[policy[0]], policy[1], nice)
    assert Scheduling.of(str(scheduling)) == scheduling


def test_only_real_time_asks_and_it_rolls_back_unless_confirmed(bench):
    apply_layout(bench.system, priorities({"vm:pg": "nice:-5"}))
    layout = priorities({"process:db": "fifo:10"})
    for consent in (NO_CONSENT, Consent(any_port=True, realtime=9)):
        with pytest.raises(InterruptionError, match="real-time priority 10") as asked:
            apply_layout(bench.system, layout, consent=consent)
    assert bench.db.priority == 0
    entry_id = apply_layout(bench.system, layout, consent=asked.value.consent).entry_id
    assert (states(bench), bench.db.priority) == (["applied", "unconfirmed"], 10)
    bench.system.sleep(ROLLBACK_SECONDS - 1)
    assert postpone(bench.system, entry_id, 5)
    bench.system.sleep(5)
    assert not postpone(bench.system, entry_id, 5)
    with pytest.raises(TuituneError, match="rolled back at its deadline"):
        confirm(bench.system)
    assert bench.db.priority == 0


def test_the_guard_takes_priorities_back_while_another_holds_the_lock(bench):
    before = everyone(bench)
    entry_id = apply_layout(bench.system, priorities({"process:db": "fifo:99"}), consent=Consent(realtime=99)).entry_id
    late, started = bench.clone(bench.db, "late"), bench.system.now()
    with Journal(bench.system).locked():
        assert priority_guard.rescue(bench.system, entry_id, [], lambda: False)
    assert bench.system.now() - started == pytest.approx(ROLLBACK_SECONDS - 2, abs=0.3)
    assert everyone(bench) == before | {late.tid: of(bench.db)}


def test_priorities_are_written_last_and_restored_first(bench):
    operations = []
    bench.kernel.intercept = lambda name, *_: operations.append(name)
    apply_layout(bench.system, priorities({"process:db": "rr:1"}, '[pin]\n"process:db" = "2"'), consent=FULL_CONSENT)
    revert(bench.system)
    assert operations[:10] == ["set_affinity"] * 3 + ["set_scheduling"] * 6 + ["set_affinity"]


def test_drift_is_mended_only_with_consent(bench):
    layout = priorities({"process:db": "fifo:10"})
    entry_id = apply_layout(bench.system, layout, consent=FULL_CONSENT).entry_id
    bench.db.policy = bench.db.priority = 0
    report = reapply_unattended(bench.system, Resolver(bench.system, layout), entry_id)
    assert (bench.db.priority, "a real-time priority was not agreed to" in report.notes[0]) == (0, True)
    with pytest.raises(InterruptionError) as asked:
        reapply(bench.system, layout, [entry_id])
    reapply(bench.system, layout, [entry_id], asked.value.consent)
    assert (states(bench), bench.db.priority) == (["applied", "unconfirmed"], 10)
    confirm(bench.system)
    bench.workers[0].priority = 30
    assert [row.outcome for row in revert(bench.system).rows].count("drifted") == 1
    assert (bench.db.priority, bench.workers[0].priority) == (0, 30)


def test_a_deadline_thread_is_skipped_in_a_group_and_refused_alone(bench):
    bench.pg.vcpus[0].policy = 6
    assert "SCHED_DEADLINE" in apply_layout(bench.system, priorities({"vm:pg/vcpu": "nice:1"})).notes[0]
    assert [of(vcpu)[:3] for vcpu in bench.pg.vcpus] == [(6, 0, 0), (0, 0, 1)]
    with pytest.raises(TuituneError, match="SCHED_DEADLINE"):
        apply_layout(bench.system, priorities({"vm:pg/vcpu:0": "nice:1"}))


@pytest.mark.parametrize(
    ("uid", "value", "cause"),
    [
        (0, "fifo:5", "no real-time budget"),
        (1000, "fifo:5", "RLIMIT_RTPRIO of 5, and its process has 0"),
        (1000, "nice:-1", "RLIMIT_NICE of 21"),
        (1000, "nice:5", "could not be reverted: nice:0 needs root"),
    ],
)
def test_a_refusal_names_its_cause_and_changes_nothing(bench, uid, value, cause):
    bench.kernel.scheduler.without_realtime_budget.add("/job")
    bench.kernel.tasks.spawn("job", uid=1000, cgroup="/job")
    bench.system.uid, before = uid, everyone(bench)
    with pytest.raises(TuituneError, match=cause):
        apply_layout(bench.system, priorities({"process:job": value}), consent=FULL_CONSENT)
    assert everyone(bench) == before
