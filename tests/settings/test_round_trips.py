"""Any mix of settings can be applied, verified and reverted, also after a kill between any two operations."""

from itertools import count

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.settings.support import apply, layout, machine, plan_of, state_of
from tuitune.engine.consent import FULL_CONSENT
from tuitune.engine.executor import apply_layout
from tuitune.engine.revert import revert
from tuitune.engine.transaction import Transaction
from tuitune.model.layout import Layout

ENTRIES = [
    "[nic.bond0]\nadaptive-rx = false\nrx-usecs = 1",
    "[nic.bond0]\nadaptive-tx = false\ntx-frames = 4",
    "[nic.eth1]\nrx-usecs = 30",
    "[nic.bond0]\ncombined = 7",
    "[nic.eth0]\ncombined = 1",
    "[nic.igb0]\ncombined = 2",
    "[nic.br0]\nrx-ring = 256",
    "[nic.bond0]\nmtu = 1400",
    "[nic.bnxt0]\nmtu = 9000\ntx-ring = 100",
    '[nic.bond0]\nrps = "2-3"\nxps = "4-6"',
    '[nic.igb0]\nvfs = 2\n[vf."igb0/1"]\nvlan = 7\ndriver = "vfio-pci"',
    "[nic.igb0]\nvfs = 3",
    '[cpu."1-3"]\nmax-idle-latency-us = 0',
    '[cpu."2"]\ndisable-idle-states = ["C2"]',
    '[cpu."0-3"]\ngovernor = "performance"',
    '[cpu."6"]\ngovernor = "powersave"\nenergy-preference = "power"',
    '[cpu."3,7"]\nclear = true',
    "[host]\nhalt-poll-ns = 1",
    "[hugepages.node0]\n2M = 8",
    '[pin]\n"nic:igb0" = { spread = "1-2" }\n"nic:bnxt0" = "5"',
]


def merged(texts):
    layouts = [layout(text) for text in texts]
    return Layout(
        {selector: place for each in layouts for selector, place in each.pins.items()},
        {key: value for each in layouts for key, value in each.settings.items()},
    )


@given(st.lists(st.lists(st.sampled_from(ENTRIES), min_size=1, max_size=5).map(merged), min_size=1, max_size=3))
def test_each_revert_returns_to_the_state_before_its_apply(layouts):
    system, states = machine().system, []
    for wanted in layouts:
        before = state_of(system)
        if apply_layout(system, wanted, consent=FULL_CONSENT).entry_id is not None:
            states.append(before)
        assert plan_of(system, wanted).changes == []
    for before in reversed(states):
        assert revert(system).ok
        assert state_of(system) == before


class Killed(BaseException):
    pass


def kill_at(kernel, operation):
    operations = count()

    def intercept(*_):
        if next(operations) == operation:
            raise Killed

    kernel.intercept = intercept


START = '[nic.igb0]\nvfs = 2\n[vf."igb0/0"]\ndriver = "vfio-pci"\nvlan = 5\n[nic.eth0]\nrps = "1"'


@pytest.mark.parametrize("victim", ["apply", "revert"])
@pytest.mark.parametrize(
    "text",
    [
        '[nic.igb0]\nvfs = 1\n[vf."igb0/0"]\ndriver = "vfio-pci"',
        '[vf."igb0/0"]\ndriver = "default"\n[vf."igb0/1"]\ndriver = "vfio-pci"',
        '[nic.bond0]\nmtu = 1400\n[nic.eth0]\nrps = "2"',
        '[cpu.1]\nmax-idle-latency-us = 0\ngovernor = "performance"',
    ],
)
def test_a_kill_between_any_two_operations_loses_nothing(monkeypatch, text, victim):
    # A process that is killed rolls nothing back.
    monkeypatch.setattr(Transaction, "_roll_back", lambda *_: None)
    for operation in count():
        kernel = machine()
        apply(kernel.system, START)
        before = state_of(kernel.system)
        if victim == "revert":
            apply(kernel.system, text)
        kill_at(kernel, operation)
        try:
            apply(kernel.system, text) if victim == "apply" else revert(kernel.system)
        except Killed:
            assert revert(kernel.system).ok
            assert state_of(kernel.system) == before
        else:
            break
    assert operation > 1
