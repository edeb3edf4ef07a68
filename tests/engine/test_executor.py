import errno

import pytest

from tests.engine.bench import Bench, pins
from tuitune.engine.consent import FULL_CONSENT
from tuitune.engine.executor import IrqbalanceError, apply_layout
from tuitune.engine.guard import guard
from tuitune.engine.journal.store import Journal, JournalError
from tuitune.engine.revert import confirm, revert, roll_back_overdue
from tuitune.model.errors import TuituneError
from tuitune.model.layout import SettingKey
from tuitune.settings.knobs.base import Outcome
from tuitune.settings.knobs.irqbalance import with_irqbalance_stopped
from tuitune.system.files import os_error

MIXED = pins({"nic:eth0": "spread 1-2", "process:db": "3", "vm:pg/vcpu": "spread 4-5", "vm:web": "6"})


def test_apply_writes_and_revert_restores_masks_and_effective_cpus(bench):
    before = bench.state()
    report = apply_layout(bench.system, MIXED)
    assert {row.outcome for row in report.rows} == {Outcome.EFFECTIVE}
    assert (bench.queue(1).effective, bench.db.allowed, bench.web.vcpus[1].allowed) == (2, {3}, {6})
    assert revert(bench.system).ok
    assert bench.state() == before


def test_a_second_apply_changes_and_records_nothing(bench):
    apply_layout(bench.system, MIXED)
    assert apply_layout(bench.system, MIXED).summary == "Nothing to change."
    assert len(Journal(bench.system).entries()) == 1


def test_a_refusal_at_any_write_rolls_everything_back():
    writes = len(apply_layout(Bench().system, MIXED).rows)
    for operation in range(writes):
        bench = Bench()
        before = bench.state()
        bench.fail_at(operation, os_error(errno.EROFS))
        with pytest.raises(TuituneError, match="read-only"):
            apply_layout(bench.system, MIXED)
        assert bench.state() == before
        assert [entry.state for entry in Journal(bench.system).entries()] == ["rolled back"]


def test_ctrl_c_rolls_back(bench):
    before = bench.state()
    bench.fail_at(5, KeyboardInterrupt())
    with pytest.raises(KeyboardInterrupt):
        apply_layout(bench.system, MIXED)
    assert bench.state() == before


def test_a_full_vector_table_is_named(bench):
    bench.kernel.irqs.vectors_per_cpu = 6
    with pytest.raises(TuituneError, match="vector table"):
        apply_layout(bench.system, pins({"nic:bond0": "1"}))


def test_a_managed_irq_that_looks_writable_is_an_error_alone_and_skipped_in_a_group():
    bench = Bench("6.1.0")
    with bench.kernel.outside():
        plain, fixed = (bench.kernel.irqs.add("hba", managed=managed) for managed in (False, True))
        bench.kernel.irqs.add("alone", managed=True)
    with pytest.raises(TuituneError, match="kernel-managed"):
        apply_layout(bench.system, pins({"irq:alone": "5"}))
    assert apply_layout(bench.system, pins({"irq:hba": "5"})).summary == "Applied 1 change (1 skipped)."
    assert plain.allowed == {5}
    fixed.allowed = frozenset({7})  # as the kernel does when a CPU goes offline
    assert revert(bench.system).ok


def test_a_deferred_move_is_pending(bench):
    bench.kernel.irqs.remapping = False
    elsewhere = (bench.queue(0).effective + 1) % 8
    report = apply_layout(bench.system, pins({"nic:eth0/queue:0": str(elsewhere)}))
    assert report.ok
    assert report.summary == "Applied 1 change (1 pending)."


def test_a_cpuset_narrows_or_holds(bench):
    with bench.kernel.outside():
        bench.kernel.tasks.set_cpuset("/db", frozenset({0, 1}))
    with pytest.raises(TuituneError, match="held by its cpuset to 0-1"):
        apply_layout(bench.system, pins({"process:db": "5"}))
    row = apply_layout(bench.system, pins({"process:db": "1-2"})).rows[0]
    assert (row.outcome, row.detail) == (Outcome.NARROWED, "it reads 1")
    assert revert(bench.system).ok
    assert bench.db.allowed == {0, 1}


def test_absent_selectors_stop_an_apply_unless_skipped(bench):
    layout = pins({"process:db": "1", "vm:gone": "2"})
    before = bench.state()
    with pytest.raises(TuituneError, match="vm:gone matches nothing"):
        apply_layout(bench.system, layout)
    assert bench.state() == before
    assert "vm:gone" in apply_layout(bench.system, layout, skip_absent=True).notes[0]
    assert bench.db.allowed == {1}


def test_a_read_only_system_has_no_control_and_gets_no_journal(bench):
    bench.system.why_read_only = "asked for"
    for change in (
        lambda: apply_layout(bench.system, MIXED),
        lambda: revert(bench.system),
        lambda: bench.system.control,
    ):
        with pytest.raises(TuituneError, match="asked for"):
            change()
    assert not Journal(bench.system).folder.exists()


def test_channels_come_first_and_revert_restores_the_pins_that_the_driver_wiped(bench):
    apply_layout(bench.system, pins({"nic:eth0": "spread 4-7"}))
    before = bench.state()
    apply_layout(
        bench.system, pins({"nic:eth0": "spread 1-2"}, {SettingKey("nic", "eth0", "combined"): 2}), consent=FULL_CONSENT
    )
    masks = bench.masks()
    assert [masks[f"eth0-{direction}-{queue}"] for queue in (0, 1) for direction in ("rx", "tx")] == [
        {1},
        {1},
        {2},
        {2},
    ]
    assert revert(bench.system).ok
    assert bench.state() == before


def test_a_driver_that_resets_its_masks_does_not_undo_earlier_pins():
    bench = Bench(driver="bnxt_en")
    apply_layout(bench.system, pins({"nic:eth0": "5"}))
    apply_layout(bench.system, pins({}, {SettingKey("nic", "eth0", "rx-ring"): 512}), consent=FULL_CONSENT)
    assert bench.queue(0).allowed == {5}


def test_libvirt_makes_room_for_vhost_beside_the_emulator(bench):
    before = bench.state()
    apply_layout(bench.system, pins({"vm:web/emulator": "0", "vm:web/vhost": "5"}))
    assert (bench.web.main.allowed, bench.web.vhost.allowed) == ({0}, {5})
    assert revert(bench.system).ok
    assert bench.state() == before


def test_libvirt_threads_that_follow_the_emulator_come_back(bench):
    apply_layout(bench.system, pins({"vm:web/vhost": "5"}))
    before = bench.state()
    assert "confines" in apply_layout(bench.system, pins({"vm:web/emulator": "0"})).notes[0]
    assert revert(bench.system).ok
    assert bench.state() == before


def test_a_worker_in_a_libvirt_iothreads_cpuset_follows_it(bench):
    worker = bench.clone(bench.web.iothreads[0], "worker")
    before = bench.state()
    apply_layout(bench.system, pins({"vm:web/iothread": "2"}))
    assert "moves it with" in apply_layout(bench.system, pins({"vm:web/emulator": "0"})).notes[0]
    assert (bench.web.main.allowed, worker.allowed) == ({0}, {2})
    assert revert(bench.system, everything=True).ok
    assert bench.state() == before


def test_a_thread_born_between_the_look_and_the_pin_is_pinned_too(bench):
    born = []
    bench.kernel.intercept = lambda *_: born or born.append(bench.kernel.tasks.clone(bench.db, "late"))
    apply_layout(bench.system, pins({"process:db": "3"}))
    assert born[0].allowed == {3}
    assert revert(bench.system).ok
    assert len(born[0].allowed) == 8


class TestIrqbalance:
    @pytest.fixture(autouse=True)
    def daemon(self, bench):
        with bench.kernel.outside():
            bench.kernel.irqbalance.start()
        return bench.kernel.irqbalance

    def test_pins_hold_and_its_own_bans_stay(self, bench, daemon):
        daemon.ban(daemon.task.pid, frozenset({7}))
        apply_layout(bench.system, pins({"nic:eth0/queue:0": "5"}))
        assert bench.system.services.irqbalance_bans(daemon.task.pid) == {7, bench.queue(0).number}
        daemon.rebalance()
        assert bench.queue(0).allowed == {5}
        revert(bench.system)
        assert bench.system.services.irqbalance_bans(daemon.task.pid) == {7}

    def test_one_that_falls_silent_is_not_taken_for_gone(self, bench, monkeypatch):
        services, before = bench.system.services, bench.state()
        with monkeypatch.context() as patch:
            answers = [frozenset()]
            patch.setattr(services, "irqbalance_bans", lambda pid: answers.pop() if answers else None)
            with pytest.raises(TuituneError, match="irqbalance does not answer"):
                apply_layout(bench.system, pins({"nic:eth0": "5"}))
        assert bench.state() == before
        apply_layout(bench.system, pins({"nic:eth0": "5"}))
        with monkeypatch.context() as patch:
            patch.setattr(services, "irqbalance_bans", lambda pid: None)
            assert not revert(bench.system).ok
        assert revert(bench.system).ok
        assert list(services.known_irqbalance_bans.values()) == [set()]

    def test_a_start_that_comes_to_nothing_keeps_the_original(self, bench, daemon, monkeypatch):
        apply_layout(bench.system, with_irqbalance_stopped(pins({"nic:eth0": "5"})))
        with monkeypatch.context() as patch:
            patch.setattr(daemon, "start", lambda: None)
            assert not revert(bench.system).ok
        assert revert(bench.system).ok
        assert daemon.task is not None

    def test_a_list_that_it_cuts_is_put_back(self, bench, daemon):
        daemon.command_bytes = 30
        before = bench.state()
        with pytest.raises(IrqbalanceError, match="stop it"):
            apply_layout(bench.system, pins({"nic:bond0": "5"}))
        assert bench.system.services.irqbalance_bans(daemon.task.pid) == set()
        assert bench.state() == before

    def test_without_a_socket_it_is_stopped_and_started_again(self, bench, daemon):
        bench.system.services.known_irqbalance_bans.clear()
        layout = pins({"nic:eth0": "5"})
        with pytest.raises(IrqbalanceError, match="socket"):
            apply_layout(bench.system, layout)
        apply_layout(bench.system, with_irqbalance_stopped(layout))
        assert daemon.task is None
        assert revert(bench.system).ok
        assert daemon.task is not None


class TestTimed:
    def test_it_rolls_back_at_its_deadline_and_no_sooner(self, bench):
        before = bench.state()
        entry_id = apply_layout(bench.system, MIXED, confirm_within=30).entry_id
        bench.system.sleep(29)
        assert roll_back_overdue(bench.system, entry_id) is None
        bench.system.sleep(2)
        assert roll_back_overdue(bench.system, entry_id).ok
        assert bench.state() == before
        with pytest.raises(TuituneError, match="rolled back at its deadline"):
            confirm(bench.system)

    def test_confirmed_it_stays(self, bench):
        entry_id = apply_layout(bench.system, MIXED, confirm_within=30).entry_id
        with pytest.raises(TuituneError, match="waiting to be confirmed"):
            apply_layout(bench.system, pins({"process:db": "1"}))
        confirm(bench.system)
        bench.system.sleep(60)
        assert roll_back_overdue(bench.system, entry_id) is None
        assert bench.db.allowed == {3}

    def test_the_guard_outlasts_a_lock_that_it_cannot_get(self, bench, monkeypatch):
        entry_id = apply_layout(bench.system, MIXED, confirm_within=30).entry_id
        locked, start = Journal.locked, bench.system.now()

        def held_for_a_while(journal):
            if 1 < bench.system.now() - start < 40:
                raise JournalError("held")
            return locked(journal)

        monkeypatch.setattr(Journal, "locked", held_for_a_while)
        guard(bench.system, entry_id, lambda: False)
        assert [entry.state for entry in Journal(bench.system).entries()] == ["timed out"]

    def test_a_guard_that_must_end_rolls_back_first(self, bench):
        before, start = bench.state(), bench.system.now()
        entry_id = apply_layout(bench.system, MIXED, confirm_within=30).entry_id
        guard(bench.system, entry_id, lambda: bench.system.now() > start + 5)
        assert bench.state() == before
        assert bench.system.now() < start + 10


def test_a_cpu_that_does_not_exist_is_not_blamed_on_a_cpuset(bench):
    with pytest.raises(TuituneError, match="there is no CPU 9") as refusal:
        apply_layout(bench.system, pins({"process:db": "9"}))
    assert "cpuset" not in str(refusal.value)
