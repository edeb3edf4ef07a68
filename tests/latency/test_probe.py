"""The real probe on this machine. Other work may share its CPUs, so nothing here depends on the numbers."""

import json
import os
import signal
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from click.testing import CliRunner

from tests.latency.support import CPUS, is_gone, needs_probe, needs_two_cpus, own_shell, started, until
from tuitune.cli.main import tuitune
from tuitune.discover.inventory import discover
from tuitune.discover.scope import Scope
from tuitune.latency import measurement as latency
from tuitune.latency import probe
from tuitune.latency.cache import load_cached
from tuitune.latency.holds import held_cpus
from tuitune.latency.matrix import METHODS
from tuitune.latency.measurement import measure_latency
from tuitune.latency.probe import Miss, Probe
from tuitune.model.errors import TuituneError
from tuitune.system.live.system import LiveSystem

pytestmark = [needs_probe, needs_two_cpus]
PAIR = tuple(CPUS)


@pytest.fixture
def patient(monkeypatch):
    """On a loaded machine, both threads can take a while to run at once."""
    monkeypatch.setattr(probe, "DEADLINE_SECONDS", 30)


def threads_of(pid):
    return [int(task.name) for task in Path(f"/proc/{pid}/task").iterdir()]


@pytest.mark.usefixtures("patient")
@pytest.mark.parametrize("method", METHODS)
def test_it_times_bursts_with_a_thread_on_each_cpu(method):
    with closing(Probe(method)) as running:
        running.start()
        readings = running.sample([PAIR, (PAIR[0], 8000), PAIR[::-1]])
        pid = running._child.pid
        masks = [os.sched_getaffinity(tid) for tid in threads_of(pid) if tid != pid]
    assert readings[1] == Miss("refused", 8000)
    assert [len(readings[0]), len(readings[2])] == [32, 32]
    assert min(readings[0] + readings[2]) > 0
    assert sorted(map(tuple, masks)) == [(PAIR[0],), (PAIR[1],)]
    assert is_gone(pid)


def test_a_pair_that_cannot_finish_misses_its_deadline_and_the_probe_starts_again(monkeypatch):
    monkeypatch.setattr(probe, "DEADLINE_SECONDS", 0.05)
    with closing(Probe("cas")) as running:
        running.start()
        pid = running._child.pid
        # Two spinning threads on one CPU pass the line only once a time slice.
        assert running.sample([(PAIR[0], PAIR[0]), PAIR]) in ([Miss(kind, PAIR[0])] for kind in ("late", "held"))
        assert is_gone(pid)
        running.start()
        assert running.sample([(8000, 0)]) == [Miss("refused", 8000)]


def test_it_dies_with_its_parent_in_the_middle_of_a_pair():
    script = (
        "from tuitune.latency import probe; probe.DEADLINE_SECONDS = 600; p = probe.Probe('cas'); p.start();"
        f"print(p._child.pid, flush=True); p.sample([({PAIR[0]}, {PAIR[0]})] * 60)"
    )
    with started(sys.executable, "-c", script, stdout=subprocess.PIPE) as parent:
        pid = int(parent.stdout.readline())
        until(lambda: sum(len(os.sched_getaffinity(tid)) == 1 for tid in threads_of(pid)) >= 2)
    until(lambda: is_gone(pid), seconds=10)


def test_a_probe_that_is_killed_is_an_error():
    with closing(Probe("cas")) as running:
        running.start()
        os.kill(running._child.pid, signal.SIGKILL)
        until(lambda: is_gone(running._child.pid))
        with pytest.raises(TuituneError, match="ended unexpectedly"):
            running.sample([PAIR])


@pytest.mark.parametrize("is_told_to_stop", [True, False])
def test_a_frozen_probe_is_given_up_and_killed(monkeypatch, is_told_to_stop):
    pid = None
    with closing(Probe("cas", lambda: bool(pid) and is_told_to_stop)) as running:
        running.start()
        pid = running._child.pid
        os.kill(pid, signal.SIGSTOP)
        until(lambda: "State:\tT" in Path(f"/proc/{pid}/status").read_text())
        if is_told_to_stop:
            assert running.sample([PAIR]) == []
        else:
            monkeypatch.setattr(probe, "_GRACE_SECONDS", 0)
            with pytest.raises(TuituneError, match="stopped answering"):
                running.sample([PAIR])
    until(lambda: is_gone(pid))


def test_a_thread_that_never_sleeps_holds_the_cpu_that_it_is_pinned_to(tmp_path):
    shell = own_shell(tmp_path, "poll")
    with started(shell, "-c", "read line; while :; do :; done", cpus={PAIR[1]}, stdin=subprocess.PIPE) as poller:
        system = LiveSystem()
        names = system.files.names
        system.files.names = lambda path: [str(poller.pid)] if path == "/proc" else names(path)
        until(lambda: "State:\tS" in Path(f"/proc/{poller.pid}/status").read_text())
        assert held_cpus(system, frozenset(PAIR)) == {}
        poller.stdin.close()
        held = until(lambda: held_cpus(system, frozenset(PAIR)))
    assert held == {PAIR[1]: f"held by the polling thread {shell.name} ({poller.pid})"}


@pytest.mark.usefixtures("patient")
@pytest.mark.parametrize("reason", ["isolated", "polling"])
def test_a_reserved_cpu_is_probed_only_when_named(monkeypatch, reason):
    monkeypatch.setattr(latency, "held_cpus", lambda *_: {PAIR[1]: reason} if reason == "polling" else {})
    system = LiveSystem()
    inventory = discover(system, Scope())
    topology = replace(
        inventory.topology,
        cpus=tuple(inventory.topology.by_id[cpu] for cpu in PAIR),
        isolated=frozenset(PAIR[1:] if reason == "isolated" else ()),
        offline=frozenset({4000}),
    )
    inventory = replace(inventory, topology=topology)
    unnamed = measure_latency(system, inventory, "cas").matrix
    assert (unnamed.pairs_known, unnamed.skipped) == (0, {PAIR[1]: reason, 4000: "offline"})
    assert measure_latency(system, inventory, "cas", named=frozenset(PAIR)).matrix.between(*PAIR) > 0


@pytest.mark.usefixtures("patient")
def test_the_command_measures_and_caches():
    result = CliRunner().invoke(
        tuitune, ["latency", "--json", "--method", "load-store", "--cpus", "{},{}".format(*PAIR)]
    )
    data = json.loads(result.stdout)
    assert (result.exit_code, data["method"], data["cpus"]) == (0, "load-store", CPUS)
    assert data["ns"] == [[None, data["ns"][1][0]], [data["ns"][0][1], None]]
    assert sorted(cpu for group in data["groups"] for cpu in group) == CPUS
    assert data["seconds"] > 0
    system = LiveSystem()
    assert load_cached(system, discover(system).topology).between(*PAIR) == pytest.approx(data["ns"][0][1], abs=0.002)
