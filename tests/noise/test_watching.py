"""The command, the dialog and the trial's reader. Nothing here traces: the lab does."""

import json
import os
import re
import signal
import time
from pathlib import Path

import pytest
from click.testing import CliRunner

from tests.export.support import CPUS, needs_two_cpus, worker
from tests.ui.support import click, cpu_point, demo_app, press, running, screen_text
from tuitune.cli.main import tuitune
from tuitune.discover.inventory import discover
from tuitune.engine.executor import apply_layout
from tuitune.model.errors import TuituneError
from tuitune.model.layout import Layout, Placement
from tuitune.model.selectors import parse_selector
from tuitune.noise.earlier import swap_for_earlier
from tuitune.noise.gaps import spinners
from tuitune.noise.measurement import SCOPE, measure_noise
from tuitune.noise.report import as_data
from tuitune.noise.result import Cause, Gaps, Tally
from tuitune.noise.sources import name_sources, pinned_threads
from tuitune.simulator.demos.catalog import open_demo
from tuitune.simulator.demos.machines import gaming
from tuitune.trial.metrics import INTERRUPTIONS, LONGEST_STAY, NOISE
from tuitune.trial.readers import read_output


def run(*arguments, status=0):
    result = CliRunner().invoke(tuitune, ["noise", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def watch(system, *cpus):
    return measure_noise(system, discover(system, SCOPE), frozenset(cpus), 2)


def sources(noise):
    return {source.name: source for cpu in noise.cpus for source in cpu.sources}


def test_counters_give_a_queues_rate_and_say_what_they_lack():
    result = run("--cpus", "3,l3:1", "--seconds", 2, "--json", "--from", "demo:proxmox")
    data = json.loads(result.stdout)
    queue = next(each for each in data["cpus"] if each["cpu"] == 3)["sources"][0]
    assert (data["method"], data["simulated"], len(data["cpus"])) == ("counters", True, 17)
    assert (queue["kind"], queue["name"], queue["seconds"]) in [
        ("irq", "enp45s0f0np0 queue 3", None),
        ("softirq", "NET_RX", None),
    ]
    assert 40_000 < queue["count"] / 2 < 70_000
    assert "Interrupts have no times" in result.stderr


def test_each_remedy_ends_its_source_and_leaves_the_workload():
    system = open_demo("gaming", clock=lambda: 0.0)
    apply_layout(system, Layout({parse_selector("vm:game/vcpu:11"): Placement((22,))}))
    noise = watch(system, 6, 22)
    assert [each.name for cpu in noise.cpus for each in cpu.workload] == ["game vCPU 11"]
    compiler = sources(noise)["cc1plus"]
    assert (compiler.owner, compiler.remedy.text) == ("session-2.scope", "clear CPU 6,22")
    apply_layout(system, compiler.remedy.layout)
    after = watch(system, 6, 22)
    assert [each.name for cpu in after.cpus for each in cpu.workload] == ["game vCPU 11"]
    assert not [each for each in sources(after).values() if each.kind == "thread"]


def test_an_irq_moves_within_its_l3_and_not_to_a_pinned_core():
    system = open_demo("proxmox", clock=lambda: 0.0)
    apply_layout(system, Layout({parse_selector("vm:pg/iothread"): Placement((2,))}))
    assert sources(watch(system, 3))["enp45s0f0np0 queue 3"].remedy.text == "pin it to 0-1,4-7,16-17,20-23"


def test_the_result_from_before_an_apply_stays_beside_all_after_it():
    system = open_demo("proxmox", clock=lambda: 0.0)
    first = watch(system, 3)
    assert swap_for_earlier(system, first, []) is None
    for _ in range(2):
        earlier = swap_for_earlier(system, watch(system, 3), [1])
        assert (earlier.applies, earlier.noise.cpus[0].sources[0].tally) == ((), first.cpus[0].sources[0].tally)
    assert swap_for_earlier(system, watch(system, 4), [1]) is None


@pytest.mark.parametrize("damage", [{"kind": []}, {"seconds": 0}, {"seconds": None}, {"cpus": []}, {"applies": "x"}])
def test_a_damaged_earlier_result_counts_as_none(damage):
    system = open_demo("proxmox", clock=lambda: 0.0)
    noise, path = watch(system, 3), system.state_dir / "noise.json"
    swap_for_earlier(system, noise, [])
    path.write_text(json.dumps([json.loads(path.read_text())[0] | damage]))
    assert swap_for_earlier(system, noise, []) is None
    assert swap_for_earlier(system, noise, []).noise.cpus[0].taken == noise.cpus[0].taken


def pool_of_workers(*cpus):
    kernel = gaming(lambda: 0.0)
    main = kernel.tasks.spawn("db")
    for cpu in cpus:
        kernel.tasks.set_affinity(kernel.tasks.clone(main, "worker", load=0.9).tid, frozenset({cpu}))
    return kernel.system


def test_no_remedy_drags_a_threads_namesakes_along():
    system = pool_of_workers(22, 12, 13)
    inventory = discover(system, SCOPE)
    stranger = {6: {Cause("thread", "cc1", 99999): Tally(3, 0.1, 0.05)}, 22: {}}
    worker = next(each for each in inventory.hops.values() if each.name == "worker")
    # It has left no event, as on a CPU without a tick.
    counted = {6: {}, 22: {Cause("thread", "worker", worker.tid): Tally(1, 4.9)}}
    quiet, busy = name_sources(stranger, counted, 5, inventory)
    assert [each.name for each in busy.workload] == ["db thread worker"]
    assert quiet.sources[0].remedy == ("clear CPU 6,22", None)


def test_vcpus_that_share_a_few_cores_count_as_pinned_to_each():
    system = open_demo("gaming", clock=lambda: 0.0)
    apply_layout(system, Layout({parse_selector("vm:game/vcpu"): Placement((2, 3, 4, 5))}))
    inventory = discover(system, SCOPE)
    assert len(pinned_threads(frozenset({3, 19}), inventory)) == 12
    assert pinned_threads(frozenset({9, 25}), inventory) == []


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("--cpus 99 --from demo:proxmox", 2, "CPU 99 is not online"),
        ("--cpus 3-1 --from demo:proxmox", 2, "reversed"),
        ("--cpus , --from demo:proxmox", 2, "name the CPUs"),
        ("--cpus 1 --seconds nan --from demo:proxmox", 2, "not a number"),
        ("--cpus 1 --seconds 1e9 --from demo:proxmox", 2, "3600"),
        ("--cpus 1 --probe --from demo:proxmox", 1, "needs a real machine"),
    ],
)
def test_bad_input_is_named(arguments, status, cause):
    assert cause in run(*arguments.split(), status=status).stderr


@needs_two_cpus
def test_the_probe_refuses_a_core_with_a_pinned_thread():
    with worker() as own:
        os.sched_setaffinity(own.pid, CPUS[-1:])
        assert f"pinned to CPU {CPUS[-1]}" in run("--cpus", CPUS[-1], "--probe", "--read-only", status=1).stderr


def test_the_probe_finds_a_planted_gap():
    with spinners(frozenset(CPUS[-1:]), 60) as probes:
        (probe,) = probes.values()
        probe.start()
        while Path(f"/proc/{probe.child.pid}/stat").read_text().split()[13] == "0":  # until it has spun
            time.sleep(0.01)
        probe.child.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, probe.child.pid, os.WSTOPPED)
        time.sleep(0.2)
        probe.child.send_signal(signal.SIGCONT)
        spun = Path(f"/proc/{probe.child.pid}/stat").read_text().split()[13]
        while Path(f"/proc/{probe.child.pid}/stat").read_text().split()[13] == spun:
            time.sleep(0.01)
        probe.stop()
        gaps = probe.gaps()
    assert 0.2 <= gaps.longest <= gaps.seconds
    assert gaps.histogram[-1][0] == pytest.approx(gaps.longest, rel=0.04)


def test_percentiles_come_from_the_histogram():
    gaps = Gaps(((1e-6, 90), (5e-6, 9), (1e-3, 1)), 1.1e-3, 0.98e-3, 1e-8)
    assert [gaps.percentile(percent) for percent in (50, 90, 99, 100)] == [1e-6, 1e-6, 5e-6, 0.98e-3]


def test_a_trial_reads_the_json():
    data = as_data(watch(open_demo("proxmox", clock=lambda: 0.0), 3))
    assert list(read_output(f"a login banner\n{json.dumps(data)}\n")) == [INTERRUPTIONS]
    traced = [{"count": 10, "seconds": 0.004, "longest": 0.001}, {"count": 30, "seconds": 0.002, "longest": 0.0001}]
    cpu = {"sources": traced[:1], "workload": [{"count": 1, "seconds": 1.9}, traced[1]], "lost_events": 0}
    data |= {"method": "tracepoints", "seconds": 2, "cpus": [cpu]}
    assert list(read_output(json.dumps(data)).items()) == [(NOISE, 0.003), (LONGEST_STAY, 0.001), (INTERRUPTIONS, 20)]
    cpu["lost_events"] = 5
    with pytest.raises(TuituneError, match="lost events"):
        read_output(json.dumps(data))


@pytest.mark.parametrize("size", [(80, 24), (140, 40)])
async def test_the_dialog_stages_a_remedy_and_shows_before_beside_after(size):
    async with running(demo_app("gaming"), size) as pilot:
        await click(pilot, cpu_point(pilot.app, 6))
        screen = await press(pilot, "N")
        assert "Noise on CPU 6,22" in screen
        assert "simulated" in screen
        assert "enter stages  clear CPU 6,22" in screen
        assert "Staged: against cc1plus" in await press(pilot, "enter")
        await press(pilot, "a", "N")
        assert "before apply 1" in screen_text(pilot.app)
        assert re.search(r"cc1plus .* gone +\d+ ms", await press(pilot, "end"))


async def test_the_walk_through_of_the_gaming_demo():
    async with running(demo_app("gaming"), (140, 40)) as pilot:
        await click(pilot, cpu_point(pilot.app, 4))
        assert "ffmpeg (container media)" in await press(pilot, "N")
        assert "clear" in await press(pilot, "escape", "s", "left", "down", "down")
        await press(pilot, "a")
        await click(pilot, cpu_point(pilot.app, 4))
        assert re.search(r"ffmpeg .* gone +\d+ ms", await press(pilot, "N"))
        assert "do not match the cleared cores" in await press(pilot, "escape", "4")


def test_a_floating_vcpu_is_not_driven_off_a_core_that_has_no_other_purpose():
    found = sources(watch(open_demo("proxmox", clock=lambda: 0.0), 5))
    assert found["pg vCPU 0"].remedy == ("it floats; suggest pins it", None)
