"""Random work on a simulated host, beside an account of its own of what each revert owes."""

import errno

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from tests.engine.bench import Bench, pins
from tuitune.model.errors import TuituneError
from tuitune.model.layout import SettingKey
from tuitune.session import Session
from tuitune.system.files import os_error

STEPS = 10_000
SELECTORS = ["nic:bond0", "nic:eth0", "nic:eth0/queue:1", "process:db", "process:db/thread:db", "vm:pg", "vm:web/vcpu"]
RX_USECS = SettingKey("nic", "eth0", "rx-usecs")


class Operator(RuleBasedStateMachine):
    steps_taken = 0
    ever_failed = False  # a restore that was refused halfway leaves a value that is neither

    def __init__(self):
        super().__init__()
        self.bench = Bench()
        self.session = Session(self.bench.system)
        self.owed = {}  # by apply: {subject: (before, after)}
        self.is_failing = self.is_failing_for_good = False

    def values(self):
        return {**self.bench.masks(), "rx-usecs": self.bench.system.network.ethtool("eth0").values["rx-usecs"]}

    @rule(selector=st.sampled_from(SELECTORS), cpus=st.sampled_from(["1", "2", "2-5", "spread 4-6", "any"]))
    def stage_a_pin(self, selector, cpus):
        self.session.stage(pins({selector: cpus}))

    @rule(usecs=st.sampled_from([20, 50]))
    def stage_a_setting(self, usecs):
        self.session.stage(pins({}, {RX_USECS: usecs}))

    @rule(redo=st.booleans())
    def undo(self, redo):
        before, staged, could_undo = self.values(), self.session.staged, self.session.can_undo
        self.session.undo()
        if redo and could_undo:
            self.session.redo()
            assert self.session.staged == staged
        assert self.values() == before

    @rule(subject=st.sampled_from(["irq", "thread", "setting"]), cpu=st.integers(1, 3))
    def someone_else_changes(self, subject, cpu):
        kernel = self.bench.kernel
        with kernel.outside():
            if subject == "irq":
                kernel.irqs.set_affinity(self.bench.queue(1), frozenset({cpu}))
            elif subject == "thread":
                kernel.tasks.set_affinity(self.bench.db.tid, frozenset({cpu}))
            else:
                self.bench.eth0.set_ethtool({"rx-usecs": 10 * cpu})

    @rule(operation=st.integers(0, 8), for_good=st.booleans())
    def arm_a_failure(self, operation, for_good):
        self.bench.fail_at(operation, os_error(errno.EROFS), for_good=for_good)
        self.is_failing = self.ever_failed = True
        self.is_failing_for_good = for_good

    @rule()
    def apply(self):
        before, entry_id = self.values(), self.session.journal.next_id()
        try:
            self.session.apply()
            assert not self.session.staged
        except TuituneError:
            assert self.is_failing_for_good or self.values() == before, "neither all nor nothing"
        changed = {key: (before[key], value) for key, value in self.values().items() if value != before[key]}
        if changed:
            assert entry_id in (entry.id for entry in self.session.entries), "a change is not in the journal"
            self.owed[entry_id] = changed
        self.stop_failing()

    @rule()
    def revert(self):
        before = self.values()
        entry_id = self.session.revert().entry_id
        after, owed = self.values(), self.owed.get(entry_id, {})
        assert {key for key in after if after[key] != before[key]} <= set(owed)
        for key, (original, written) in list(owed.items()):
            if after[key] == original:
                for later in (debts for number, debts in self.owed.items() if number >= entry_id):
                    later.pop(key, None)
            else:
                assert self.is_failing or before[key] != written, "ours, and not restored"
            if before[key] not in (original, written) and not self.ever_failed:
                assert after[key] == before[key], "overwrote what someone else had set"
        self.stop_failing()

    @invariant()
    def count(self):
        Operator.steps_taken += 1

    def stop_failing(self):
        self.bench.stop_failing()
        self.is_failing = self.is_failing_for_good = False

    def teardown(self):
        self.stop_failing()
        expected = self.values()
        for number in sorted(self.owed, reverse=True):
            expected |= {key: original for key, (original, _) in self.owed[number].items()}
        assert self.session.revert(everything=True, force=True).ok
        assert self.values() == expected
        assert not self.session.entries


def test_no_original_value_is_ever_lost():
    # Shrinking a run of this length takes five minutes.
    plan = settings(max_examples=115, stateful_step_count=110, phases=[Phase.generate])
    run_state_machine_as_test(Operator, settings=plan)
    assert Operator.steps_taken >= STEPS
