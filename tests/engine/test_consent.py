"""Nothing interrupts traffic unasked, whoever calls the engine."""

import pytest

from tests.settings.support import layout, machine, state_of
from tuitune.engine.consent import FULL_CONSENT, NO_CONSENT, ROLLBACK_SECONDS, Consent, InterruptionError, RevertError
from tuitune.engine.executor import Resolver, apply_layout
from tuitune.engine.guard import guard
from tuitune.engine.journal.store import Journal, JournalError
from tuitune.engine.reapply import reapply_unattended
from tuitune.engine.revert import confirm, revert
from tuitune.engine.trial_lock import trial_lock
from tuitune.model.errors import TuituneError
from tuitune.session import Session

RING = "[nic.igb0]\nrx-ring = 512\n"
PIN = '[pin]\n"nic:igb0" = "3"\n'
IGB0 = NO_CONSENT.with_ports(["igb0"])


@pytest.fixture
def kernel():
    return machine()


@pytest.fixture
def system(kernel):
    return kernel.system


@pytest.fixture
def guards(system, monkeypatch):
    """The applies for which a guard was started."""
    started = []
    monkeypatch.setattr(system.control, "detach", lambda module, arguments: started.append(int(arguments[1])))
    return started


def ethtool(system, name="rx-ring", port="igb0"):
    return system.network.ethtool(port).values[name]


def meddle(system, values, port="igb0"):
    system.control.set_ethtool(port, values)


def queue_masks(system):
    return {cpus for name, cpus in state_of(system)["irqs"].items() if name.startswith("igb0-")}


def states(system):
    return [entry.state for entry in Journal(system).entries()]


@pytest.mark.parametrize("consent", [NO_CONSENT, NO_CONSENT.with_ports(["eth0"])])
@pytest.mark.parametrize("setting", ["rx-ring = 512", "mtu = 9000", "combined = 2", "vfs = 1"])
def test_without_consent_for_that_port_nothing_is_written(system, setting, consent):
    before = state_of(system)
    with pytest.raises(InterruptionError, match="on igb0") as raised:
        apply_layout(system, layout(f"[nic.igb0]\n{setting}\n{PIN}"), consent=consent, confirm_within=60)
    assert (state_of(system), states(system)) == (before, [])
    assert raised.value.consent.ports == consent.ports | {"igb0"}


@pytest.mark.parametrize(
    ("text", "consent", "given", "seconds"),
    [
        (RING, IGB0, None, ROLLBACK_SECONDS),
        (RING, IGB0, 60, 60),
        (RING, FULL_CONSENT, None, None),
        (RING, FULL_CONSENT, 60, 60),
        (PIN, IGB0, None, None),
    ],
)
def test_the_engine_sets_the_timer(system, guards, text, consent, given, seconds):
    apply_layout(system, layout(text), consent=consent, confirm_within=given)
    (entry,) = Journal(system).open_entries()
    assert (entry.deadline and round(entry.deadline - system.now()), guards) == (seconds, [1] if seconds else [])


def test_a_cached_plan_decides_nothing(system):
    session = Session(system)
    session.stage(layout(f"[nic.igb0]\nrx-ring = {ethtool(system)}"))
    meddle(system, {"rx-ring": 1024})
    assert not session.plan.changes
    with pytest.raises(InterruptionError):
        session.apply()
    assert ethtool(system) == 1024


def test_an_interruption_that_only_the_second_plan_has_is_not_made_unasked(system, monkeypatch):
    before, look = state_of(system), Resolver.look

    def with_a_late_interruption(resolver):
        plan = look(resolver)
        if ethtool(system) == 512:
            plan.changes[:] = [change._replace(interrupts="eth0") for change in plan.changes]
        return plan

    monkeypatch.setattr(Resolver, "look", with_a_late_interruption)
    wanted = layout(f"{RING}[nic.eth0]\nrx-usecs = 77")
    with pytest.raises(InterruptionError, match="on eth0") as raised:
        apply_layout(system, wanted, consent=IGB0)
    assert state_of(system) == before
    apply_layout(system, wanted, consent=raised.value.consent)
    assert (ethtool(system, "rx-usecs", "eth0"), states(system)) == (77, ["rolled back", "unconfirmed"])


def test_consent_for_a_port_covers_the_vfs_that_the_apply_makes(system):
    system.control.write("/sys/class/net/eth0/device/sriov_numvfs", "1")
    name = state_of(system)["nics"]["eth0"].sriov.functions[0].nic
    system.control.write("/sys/class/net/eth0/device/sriov_numvfs", "0")
    eth0, mtu = Consent(frozenset({"eth0"}), is_timed=False), f"[nic.{name}]\nmtu ="
    apply_layout(system, layout(f"[nic.eth0]\nvfs = 1\n{mtu} 1400"), consent=eth0)
    assert state_of(system)["nics"][name].mtu == 1400
    with pytest.raises(InterruptionError, match=name):
        apply_layout(system, layout(f"[nic.eth0]\nvfs = 1\n{mtu} 1300"), consent=eth0)


@pytest.fixture
def drifted(system):
    """A session whose ring and pins have drifted, as has an MTU that the apply found as it wanted it."""
    session = Session(system)
    session.first = state_of(system)
    session.stage(layout(f"{RING}mtu = 1500\n{PIN}"))
    session.apply(FULL_CONSENT)
    session.wanted = state_of(system)
    meddle(system, {"rx-ring": 1024})
    system.control.write(f"/proc/irq/{session.inventory.queues['igb0'][1][0].number}/smp_affinity_list", "5")
    return session


def test_a_reapply_asks_and_its_deadline_takes_off_only_the_reapply(system, drifted, guards):
    before = state_of(system)
    with pytest.raises(InterruptionError):
        drifted.reapply()
    assert state_of(system) == before
    drifted.reapply(IGB0)
    assert (state_of(system), drifted.drift, guards) == (drifted.wanted, [], [2])
    guard(system, 2, lambda: False)
    assert (state_of(system), states(system)) == (before, ["applied", "timed out"])
    revert(system, force=True)
    assert state_of(system) == drifted.first


@pytest.mark.parametrize("is_confirmed", [True, False])
def test_after_a_reapply_one_revert_returns_to_the_first_originals(system, drifted, is_confirmed):
    drifted.reapply(IGB0)
    if is_confirmed:
        assert confirm(system).id == 1
        guard(system, 2, lambda: False)
        drifted.tick()
        assert (state_of(system), drifted.rolled_back) == (drifted.wanted, frozenset())
    assert revert(system, everything=not is_confirmed).ok
    assert (state_of(system), states(system)) == (drifted.first, ["reverted", "merged"])


def test_a_kept_reapply_hands_over_the_originals_that_only_it_has(system, drifted):
    system.control.set_mtu("igb0", 1400)
    drifted.reapply(IGB0)
    drifted.confirm()
    assert state_of(system) == drifted.wanted
    assert revert(system).ok
    assert state_of(system)["nics"]["igb0"].mtu == 1400
    system.control.set_mtu("igb0", 1500)
    assert state_of(system) == drifted.first


def test_a_confirm_that_fails_halfway_leaves_the_reapply_to_its_deadline(system, drifted, monkeypatch):
    def full(*_):
        raise JournalError("No space left on device")

    before = state_of(system)
    drifted.reapply(IGB0)
    with monkeypatch.context() as patch:
        patch.setattr(Journal, "close", full)
        with pytest.raises(JournalError):
            confirm(system)
    guard(system, 2, lambda: False)
    assert state_of(system) == before


def test_a_reapply_is_of_the_applies_that_were_seen(system, drifted):
    apply_layout(system, layout('[pin]\n"nic:eth0" = "1"'))
    with pytest.raises(TuituneError, match="meanwhile"):
        drifted.reapply(IGB0)
    assert ethtool(system) == 1024


@pytest.mark.parametrize(("consent", "channels"), [(NO_CONSENT, 2), (IGB0, 4), (FULL_CONSENT, 4)])
def test_a_watch_repeats_only_what_was_agreed_and_mends_the_rest(system, consent, channels):
    wanted = layout(f"[nic.igb0]\ncombined = 4\n{PIN}")
    apply_layout(system, wanted, consent=FULL_CONSENT)
    meddle(system, {"combined": 2})
    assert queue_masks(system) != {frozenset({3})}
    report = reapply_unattended(system, Resolver(system, wanted), 1, consent)
    assert (ethtool(system, "combined"), queue_masks(system)) == (channels, {frozenset({3})})
    assert ["igb0 channels has drifted" in note for note in report.notes] == [True] * (channels == 2)
    assert states(system) == ["applied"]


def test_a_watch_mends_the_agreed_port_of_a_bond_and_leaves_the_other(system):
    wanted = layout("[nic.bond0]\nrx-ring = 2048")
    apply_layout(system, wanted, consent=FULL_CONSENT)
    for port in ("eth0", "eth1"):
        meddle(system, {"rx-ring": 512}, port)
    report = reapply_unattended(system, Resolver(system, wanted), 1, NO_CONSENT.with_ports(["eth0"]))
    assert [ethtool(system, port=port) for port in ("eth0", "eth1")] == [2048, 512]
    assert [note.partition(" has")[0] for note in report.notes] == ["eth1 rx-ring"]


def test_a_revert_and_a_confirm_act_only_on_the_apply_that_was_seen(system):
    apply_layout(system, layout(PIN))
    apply_layout(system, layout(RING), consent=IGB0)
    for consent in (IGB0._replace(applies={1}), Consent(applies={1, 2})):
        with pytest.raises(RevertError) as raised:
            revert(system, back_to=1, consent=consent)
    with pytest.raises(TuituneError, match="apply 1 is no longer waiting"):
        confirm(system, 1)
    assert states(system) == ["applied", "unconfirmed"]
    revert(system, back_to=1, consent=raised.value.consent)
    assert states(system) == ["reverted", "reverted"]


def test_a_trials_lock_keeps_out_all_but_a_revert(system, drifted):
    with trial_lock(system) as lock:
        for other in (drifted.reapply, lambda: apply_layout(system, layout(PIN)), trial_lock(system).__enter__):
            with pytest.raises(TuituneError, match="a trial is running"):
                other()
        assert apply_layout(system, layout(PIN), trial=lock).entry_id == lock.first_id
        assert revert(system).ok
    assert apply_layout(system, layout(PIN)).ok
