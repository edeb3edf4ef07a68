import pytest

from tests.engine.bench import Bench, pins
from tuitune.discover.scope import OVERVIEW, Part, Scope
from tuitune.engine.executor import apply_layout
from tuitune.model.errors import TuituneError
from tuitune.session import Session
from tuitune.simulator.demos.catalog import open_demo


@pytest.fixture
def bench():
    return Bench()


@pytest.fixture
def session(bench):
    return Session(bench.system)


def tick(session):
    session.system.sleep(1)
    session.tick()


def test_edits_undo_and_redo(session):
    session.stage(pins({"nic:eth0/queue:0": "1"}))
    session.stage(pins({"nic:eth0": "2"}))
    assert session.staged == pins({"nic:eth0": "2"})
    session.undo()
    assert [change.label for change in session.plan.changes] == ["eth0 queue 0"]
    session.redo()
    session.unstage(*session.staged.pins)
    assert not session.staged
    assert not session.can_redo


def test_apply_and_revert_flip_between_after_and_before(bench, session):
    before = bench.state()
    session.stage(pins({"nic:eth0": "spread 1-2"}))
    for _ in range(2):
        session.apply()
        assert (bench.queue(1).allowed, bool(session.staged)) == ({2}, False)
        session.revert()
        assert bench.state() == before


def test_a_failed_apply_stays_staged(session):
    session.stage(pins({"irq:nvme0q1": "1"}))
    with pytest.raises(TuituneError, match="kernel-managed"):
        session.apply()
    assert session.staged


def test_it_sees_another_tuitunes_apply_and_its_drift(bench, session):
    apply_layout(bench.system, pins({"process:db": "1"}))
    tick(session)
    assert (session.applied, session.drift) == (pins({"process:db": "1"}), [])
    with bench.kernel.outside():
        bench.kernel.tasks.set_affinity(bench.db.tid, frozenset({4}))
    tick(session)
    assert [(drift.change.label, drift.cause) for drift in session.drift] == [("db", "another program changed it")]
    session.reapply()
    assert (bench.db.allowed, session.drift) == ({1}, [])


def test_a_timed_apply_counts_down_and_rolls_back(bench, session):
    session.stage(pins({"nic:eth0": "1"}))
    before = bench.state()
    session.apply(confirm_within=2)
    tick(session)
    assert session.seconds_to_confirm == pytest.approx(1)
    tick(session)
    tick(session)
    assert (bench.state(), session.seconds_to_confirm) == (before, None)


def test_a_narrow_session_has_findings_once_it_watches_the_rest():
    session = Session(open_demo("proxmox", clock=lambda: 0.0), Scope(Part.TOPOLOGY))
    assert (session.inventory.irqs, session.findings) == ((), ())
    session.watch(OVERVIEW)
    tick(session)
    tick(session)
    assert session.inventory.irqs
    assert session.findings
