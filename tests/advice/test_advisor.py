import pytest

from tests.advice.support import host, port, server
from tuitune.advice.rules.table import find
from tuitune.export.formats import render
from tuitune.layouts.layout_file import parse_layout
from tuitune.model.errors import InputError
from tuitune.model.layout import Layout, Placement
from tuitune.model.selectors import Selector
from tuitune.session import Session
from tuitune.simulator.demos.catalog import open_demo


def watched(cpu):
    kernel = host()
    port(kernel)
    task = server(kernel, cpu, pinned=False)
    session = Session(kernel.system)

    def sample(load=0.8):
        with kernel.outside():
            task.load = load
        kernel.system.sleep(1)
        session.tick()
        return [finding.rule for finding in session.findings]

    for _ in range(6):
        sample()
    return session, sample


def test_a_noisy_sample_neither_clears_a_finding_nor_raises_one():
    _, sample = watched(6)
    assert [sample(load) for load in (0.1, 0.8, 0.1, 0.1, 0.8)] == [["path-crosses-l3"]] * 5
    assert [sample(0.1) for _ in range(4)][-1] == []
    assert [sample(load) for load in (0.8, 0.1, 0.8, 0.8, 0.1)] == [[]] * 5
    assert [sample() for _ in range(3)][-1] == ["path-crosses-l3"]


def test_an_edit_shows_at_once_what_it_mends_and_breaks():
    session, sample = watched(6)
    session.stage(Layout({Selector("process", "server"): Placement((1,))}))
    assert [finding.rule for finding in session.findings] == sample() == ["irq-shares-core"]
    assert [finding.rule for finding in session.advice.mended] == ["path-crosses-l3"]
    assert session.advice.broken == {("irq-shares-core", "server")}
    session.stage(Layout({Selector("process", "server"): Placement((2,))}))
    assert session.findings == ()
    session.undo()
    session.undo()
    assert [finding.rule for finding in session.findings] == ["path-crosses-l3"]


def test_an_apply_clears_a_finding_at_once_and_a_revert_brings_it_back():
    session, sample = watched(6)
    session.stage(Layout({Selector("process", "server"): Placement((2,))}))
    session.apply()
    assert list(session.findings) == sample() == []
    session.revert(everything=True)
    assert [sample() for _ in range(3)][-1] == ["path-crosses-l3"]


def test_a_busy_process_is_named_as_soon_as_its_load_is_known():
    system = open_demo("lab100g", clock=lambda: 0.0)
    session = Session(system)
    for _ in range(3):
        system.sleep(1)
        session.tick()
    assert [finding.subject for finding in session.findings] == ["iperf3"]


def test_a_layout_keeps_its_goal_through_staging_the_journal_and_an_export():
    session = Session(system := open_demo("proxmox", clock=lambda: 0.0))
    session.stage(parse_layout('version = 1\nGoal = " Latency"\n[pin]\n"vm:pg/iothread" = "2"'))
    session.stage(Layout({Selector("vm", "pg", "emulator"): Placement((3,))}))
    assert "mitigations" in [finding.rule for finding in session.findings]
    session.apply()
    later = Session(system)
    assert later.advice.goal == "latency"
    assert "mitigations" in [each.rule for each in find(later.inventory, later.rates, applied=later.applied)]
    assert parse_layout(render("toml", later.layout, later.inventory, system.files).text).goal == "latency"
    later.advice.goal = None
    assert "mitigations" not in [finding.rule for finding in later.findings]


@pytest.mark.parametrize("value", ['"fast"', "1", "[]"])
def test_an_unknown_goal_is_refused(value):
    with pytest.raises(InputError, match="goal: expected latency, throughput or spread"):
        parse_layout(f"version = 1\ngoal = {value}")


def test_a_wait_from_before_an_apply_raises_nothing_after_it():
    session = Session(system := open_demo("lab100g", clock=lambda: 0.0))
    for _ in range(4):
        system.sleep(1)
        session.tick()
    session.stage(parse_layout('version = 1\n[pin]\n"nic:enp1s0f0np0" = { spread = "7-11" }\n"process:iperf3" = "6"'))
    session.apply()
    for _ in range(3):
        assert session.findings == ()
        system.sleep(1)
        session.tick()
