"""`tuitune noise` on a real kernel, against counts that are read without it."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from tests.lab import kernel
from tests.lab.shell import QUIET, background, read, run, sh, wait_until, write

TRACING = Path("/sys/kernel/tracing")
PERIODIC = """
import time
open("/proc/self/comm", "w").write("tick ==> er")
while True:
    time.sleep(0.1)
    sum(range(20_000))
"""


@pytest.fixture(autouse=True)
def tracefs():
    if not (TRACING / "instances").exists():
        run("mount", "-t", "tracefs", "tracefs", TRACING)


def instances():
    return os.listdir(TRACING / "instances")


def wait_for_tracing(process):
    def is_tracing():
        assert process.poll() is None
        with suppress(OSError):
            folders = TRACING.glob("instances/tuitune-*")
            return any(read(each / "set_event") and read(each / "tracing_on") == "1" for each in folders)

    wait_until(is_tracing, "the tracing to start")


def watched_beside(counter):
    """The result on CPU 5, and how far the counter rose in each of its seconds, which are the lab's own."""
    with background("tuitune", "noise", "--cpus", 5, "--seconds", 6, "--json", stdout=subprocess.PIPE) as process:
        wait_for_tracing(process)
        started, first = time.monotonic(), counter()
        assert 5 not in kernel.affinity(process.pid)
        time.sleep(4.5)
        rate = (counter() - first) / (time.monotonic() - started)
        return json.loads(process.communicate()[0]), rate


@pytest.mark.both_kernels
def test_a_periodic_thread_comes_first_and_another_tracer_is_left_alone(tuitune, cleanup):
    planted = cleanup.enter_context(background("taskset", "-c", 5, sys.executable, "-S", "-c", PERIODIC))
    wait_until(lambda: read(f"/proc/{planted.pid}/comm") == "tick ==> er")
    write(TRACING / "events/sched/sched_process_fork/enable", 1)
    cleanup.callback(write, TRACING / "events/sched/sched_process_fork/enable", 0)
    theirs = sh(f"cd {TRACING}; cat tracing_on set_event tracing_cpumask buffer_size_kb trace_options")
    result, arrivals = watched_beside(lambda: int(read(f"/proc/{planted.pid}/schedstat").split()[2]))
    first, *others = result["cpus"][0]["workload"] + result["cpus"][0]["sources"]
    assert (result["method"], first["kind"], first["name"]) == ("tracepoints", "thread", "tick ==> er")
    assert first["count"] / result["seconds"] == pytest.approx(arrivals, rel=0.1)
    assert 0 < first["longest"] < first["seconds"] < result["seconds"]
    assert ("timer", "local timer") in {(each["kind"], each["name"]) for each in others}
    assert instances() == []
    assert sh(f"cd {TRACING}; cat tracing_on set_event tracing_cpumask buffer_size_kb trace_options") == theirs


def test_a_planted_irq_comes_first_and_its_remedy_ends_it(tuitune, peer, cleanup):
    irq = kernel.irq("eth0-TxRx-0")
    sh("ethtool -X eth0 equal 1")
    # A hash picks the other queues that the pings pass, on both ports, and those fire as often.
    for other in re.findall(r"^ *(\d+):.*-TxRx-", read("/proc/interrupts"), re.MULTILINE):
        write(f"/proc/irq/{other}/smp_affinity_list", 0)
    write(f"/proc/irq/{irq}/smp_affinity_list", 5)
    cleanup.enter_context(background("taskset", "-c", 1, "ping", "-q", "-i", 0.02, peer, **QUIET))
    result, fired = watched_beside(lambda: kernel.counts(irq)[5])
    sources = {each["name"]: each for each in result["cpus"][0]["sources"]}
    planted = next(each for each in sources.values() if each["kind"] in ("irq", "thread"))
    assert (planted["name"], planted["owner"]) == ("eth0 queue 0", "eth0")
    assert planted["count"] / result["seconds"] == pytest.approx(fired, rel=0.1)
    assert sources["NET_RX"]["count"] > planted["count"] / 2
    tuitune("pin", "nic:eth0/queue:0", planted["remedy"].removeprefix("pin it to "))
    after = tuitune("noise", "--cpus", 5, "--seconds", 1).stdout
    assert "beside the watch before apply 1" in after
    assert re.search(r"eth0 queue 0 +irq +gone", after)


@pytest.mark.both_kernels
def test_after_a_kill_the_next_run_removes_the_instance(tuitune):
    with background("tuitune", "noise", "--cpus", 5, "--seconds", 600) as process:
        wait_for_tracing(process)
        (name,) = instances()
        tuitune("history")
        assert instances() == [name]
        process.send_signal(signal.SIGKILL)
    assert instances() == [name]
    tuitune("history")
    assert instances() == []


def test_lost_events_are_counted(cleanup):
    cleanup.enter_context(background("taskset", "-c", 5, "sh", "-c", "while :; do sleep 0.02; done"))
    with background("tuitune", "noise", "--cpus", 5, "--seconds", 600, stdout=subprocess.PIPE, text=True) as process:
        wait_for_tracing(process)
        process.send_signal(signal.SIGSTOP)
        buffer = TRACING / "instances" / instances()[0] / "per_cpu/cpu5"
        write(buffer / "buffer_size_kb", 8)
        wait_until(lambda: "\noverrun: 0\n" not in read(buffer / "stats"), "the buffer to overflow")
        process.send_signal(signal.SIGCONT)
        process.send_signal(signal.SIGINT)
        assert "events lost, so there was more" in process.communicate()[0]
    assert instances() == []
