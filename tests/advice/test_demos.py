"""The field cases, end to end: found, planned, applied and gone."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from click.testing import CliRunner

from tests.advice.support import Planned
from tuitune.advice.request import GOALS, Request
from tuitune.advice.rules.table import find
from tuitune.advice.suggest.planner import candidates
from tuitune.cli.main import tuitune
from tuitune.discover.inventory import discover
from tuitune.discover.scope import Part, Scope
from tuitune.engine.consent import FULL_CONSENT
from tuitune.engine.executor import apply_layout
from tuitune.latency.cache import load_cached
from tuitune.layouts.layout_file import load_layout, parse_layout
from tuitune.sampling.monitor import observe
from tuitune.simulator.demos.catalog import DEMOS, open_demo

RAISED = {
    "proxmox": ("latency", {"path-crosses-l3", "unpinned", "coalescing-adds-latency", "deep-idle", "mitigations"}),
    "lab100g": ("throughput", {"irq-shares-core"}),
    "newbuild": ("throughput", {"pcie-degraded", "nic-hot"}),
    "sriov": ("throughput", {"pcie-slot-limited", "few-channels"}),
    "dpdk": ("throughput", {"pins-overlap"}),
    "gigabit": ("throughput", {"irq-per-frame", "irq-rate-capped"}),
    "gaming": ("latency", {"unpinned", "cpu-throttled"}),
    "epyc": (
        "throughput",
        {
            "cpu-overcommitted",
            "thread-starved",
            "memory-remote",
            "remote-node",
            "smt-mismatch",
            "irqbalance",
            "no-iothread",
        },
    ),
}


def demo(name):
    return open_demo(name, clock=lambda: 0.0)


def run(*arguments, **options):
    return CliRunner().invoke(tuitune, arguments, **options)


@pytest.mark.parametrize("name", DEMOS)
def test_a_demo_raises_its_rules_at_any_moment(name):
    goal, rules = RAISED[name]
    system = demo(name)
    for _ in range(1 if name == "epyc" else 12):
        assert rules <= {finding.rule for finding in find(*observe(system), goal)}


@pytest.mark.parametrize(
    ("name", "goal"),
    [
        *((name, goal) for name in DEMOS for goal in GOALS if name != "epyc"),
        ("epyc", "latency"),
    ],
)
def test_after_its_suggestion_a_demo_raises_nothing_that_a_layout_can_mend(name, goal):
    system = demo(name)
    planned = Planned(system, goal)
    assert not [each for each in find(planned.inventory, planned.rates, goal, planned.layout) if each.can_stage]
    assert apply_layout(system, planned.layout, consent=FULL_CONSENT).ok
    again = Planned(system, goal)
    assert not [each for each in find(again.inventory, again.rates, goal) if each.can_stage]
    assert not again.layout
    assert again.suggestion.notes[0].startswith("Nothing is better")


@pytest.mark.parametrize("name", sorted(DEMOS.keys() - {"epyc"}))
def test_an_example_leaves_nothing_that_a_layout_can_mend(name):
    system = demo(name)
    assert apply_layout(
        system, load_layout(str(Path(__file__).parents[2] / "examples" / f"{name}.toml")), consent=FULL_CONSENT
    ).ok
    assert not [each for each in find(*observe(system), RAISED[name][0]) if each.can_stage]


def test_proxmox_gets_its_whole_path_on_separate_cores_of_one_ccd():
    planned = Planned(demo("proxmox"), "latency", vm="pg")
    hops = ("nic:bond0", "vm:pg/iothread", "vm:pg/vcpu")
    assert len(planned.masks("nic:bond0")) == 64
    assert [len(planned.cores(hop)) for hop in hops] == [1, 1, 4]
    assert len(set().union(*map(planned.cores, hops))) == 6
    assert len(planned.domains(*hops)) == 1
    [awake] = [key.subject for key in planned.layout.settings if key.section == "cpu"]
    assert awake == ",".join(map(str, sorted(cpu for hop in hops[:2] for core in planned.cores(hop) for cpu in core)))


def test_the_game_gets_six_cleared_cores_of_the_large_ccd():
    system = demo("gaming")
    planned = Planned(system, "latency", vm="game")
    cpus = planned.cpus("vm:game/vcpu")
    assert len(planned.cores("vm:game/vcpu")) == 6
    assert len(cpus) == 12
    assert {planned.inventory.topology.domain_of[cpu].l3_bytes for cpu in cpus} == {96 << 20}
    assert apply_layout(system, planned.layout, consent=FULL_CONSENT).ok
    processes = discover(system, Scope(Part.VMS | Part.ALL_THREADS)).processes
    threads = (each for process in processes if not process.kernel for each in process.threads)
    assert {each.role for each in threads if each.movable and each.allowed & cpus} == {"vcpu"}


def test_lab100g_gives_iperf3_one_core_and_the_queues_the_other_five():
    planned = Planned(demo("lab100g"), "throughput", process="iperf3")
    assert planned.cpus("process:iperf3") == {6}
    assert planned.cpus("nic:enp1s0f0np0") == {7, 8, 9, 10, 11}


def test_iperf3_gets_its_core_even_while_a_slow_link_holds_it_back():
    planned = Planned(demo("newbuild"), "throughput")
    [cpu] = planned.cpus("process:iperf3")
    assert planned.cpus("nic:enp1s0f0np0") == set(range(6, 12)) - {cpu}


def test_candidates_differ_and_begin_with_the_best():
    system = demo("proxmox")
    inventory, rates = observe(system)
    found = candidates(inventory, rates, Request("latency", vm="pg"), load_cached(system, inventory.topology))
    assert [each.title for each in found] == ["latency in CCD 0", "latency in CCD 0, pins only", "latency in CCD 1"]
    assert not found[1].layout.settings


@pytest.mark.parametrize("channels", ["combined", "rx-channels"])
def test_every_candidate_has_the_channels_that_its_pins_need(channels):
    inventory, rates = observe(demo("newbuild"))
    port = inventory.nic_by_name["enp1s0f0np0"]
    changed = port._replace(ethtool={**port.ethtool, "combined": 0, channels: 1}, limits={**port.limits, channels: 16})
    inventory = replace(inventory, nics=tuple(changed if nic is port else nic for nic in inventory.nics))
    found = candidates(inventory, rates, Request("latency"))
    assert any(each.title.endswith("pins only") for each in found)
    assert all(("nic", port.name, channels) in each.layout.settings for each in found)


def test_suggest_prints_a_layout_with_a_reason_above_each_entry():
    result = run("suggest", "--goal", "latency", "--vm", "101", "--from", "demo:proxmox")
    lines = result.stdout.splitlines()
    assert result.exit_code == 0
    assert len(parse_layout(result.stdout, "stdout").pins) == 4
    header = ("#", "version", "goal")
    entries = [index for index, line in enumerate(lines) if " = " in line and not line.startswith(header)]
    assert all(lines[index - 1].startswith("# ") for index in entries)
    assert "from simulated latencies" in result.stdout
    assert "ns (now 1" in result.stdout


def test_a_fix_can_be_pasted_into_a_layout():
    source = ("--goal", "latency", "--from", "demo:proxmox")
    text = run("check", *source, env={"COLUMNS": "70"}).stdout
    assert max(map(len, text.splitlines())) <= 70
    fix = text.partition("[coalescing-adds-latency]")[2].partition("  fix")[2].partition("\n\n")[0]
    after = run("check", "--json", "--layout", "-", *source, input=f"version = 1\n{fix}")
    assert "coalescing-adds-latency" not in {each["rule"] for each in json.loads(after.stdout)["findings"]}


@pytest.mark.parametrize(("name", "rule"), [("sriov", "few-channels"), ("proxmox", "coalescing-adds-latency")])
def test_a_fix_keeps_the_ports_of_a_bond_alike(name, rule):
    snapshot = observe(demo(name))
    [fix] = next(each for each in find(*snapshot, "latency") if each.rule == rule).fixes
    assert {each.rule for each in find(*snapshot, "latency", fix)}.isdisjoint({rule, "bond-ports-differ"})


def test_queues_on_a_pmds_core_have_a_fix_that_moves_them():
    system = demo("dpdk")
    [finding] = [each for each in find(*observe(system)) if each.subject == "ovs-vswitchd"]
    [request] = finding.fixes
    planned = Planned(system, request.goal, **request.targets)
    assert planned.masks("nic:bond0")
    assert planned.cpus("nic:bond0").isdisjoint({2, 18})


def test_a_whole_vm_on_one_cpu_is_overcommitted():
    result = run("check", "--json", "--layout", "-", "--from", "demo:proxmox", input='version = 1\npin."vm:pg" = "9"')
    worst = json.loads(result.stdout)["findings"][0]
    assert (worst["rule"], worst["severity"], worst["subject"]) == ("cpu-overcommitted", "critical", "CPU 9")
    assert worst["fix"] == "tuitune suggest --goal throughput --vm pg"


def test_check_judges_a_proposed_layout():
    source = ("--from", "demo:lab100g")
    before = run("check", "--json", *source)
    [finding] = json.loads(before.stdout)["findings"]
    assert before.exit_code == 1
    assert (finding["rule"], finding["severity"], finding["subject"]) == ("irq-shares-core", "critical", "iperf3")
    assert finding["fix"] == "tuitune suggest --goal throughput --process iperf3"
    after = run("check", "--layout", "-", *source, input=run(*finding["fix"].split()[1:], *source).stdout)
    assert (after.exit_code, after.stdout) == (0, "No findings.\n")


@pytest.mark.parametrize(
    ("arguments", "layout", "message"),
    [
        (["suggest"], None, "--goal latency|throughput|spread"),
        (["suggest", "--goal", "latency", "--vm", "pgg"], None, "did you mean vm:pg"),
        (["suggest", "--goal", "latency", "--vm", "other"], None, "running VMs: pg"),
        (["suggest", "--goal", "latency", "--nic", "bond"], None, "did you mean nic:bond0"),
        (["suggest", "--goal", "latency", "--process", "nothing"], None, "matches nothing"),
        (["suggest", "--goal", "latency", "--process", "kvm"], None, "use --vm pg"),
        (["check", "--layout", "-"], 'version = 1\n[pin]\n"vm:pg" = "99"', "there is no CPU 99"),
        (["check", "--layout", "-"], "version = 1\n[cpu.99]\nclear = true", "CPU 99 clear: not online"),
        (["check", "--layout", "-"], 'version = 1\n[pin]\n"vm:other" = "1"', "matches nothing"),
    ],
)
def test_bad_input_is_named(arguments, layout, message):
    result = run(*arguments, "--from", "demo:proxmox", input=layout)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
