"""Priorities and waiting on a real kernel, read back with its own calls."""

import multiprocessing
import os
import signal
import threading
import time
from contextlib import suppress
from pathlib import Path

import pytest

from tests.lab import daemons
from tests.lab.shell import PATIENCE, read, run, sh, wait_until, write
from tests.lab.test_consent import states

ORDINARY = (os.SCHED_OTHER, 0, 0)


def scheduling(tid):
    return os.sched_getscheduler(tid), os.sched_getparam(tid).sched_priority, os.getpriority(os.PRIO_PROCESS, tid)


def children(pid):
    return [int(child) for child in read(f"/proc/{pid}/task/{pid}/children").split()]


@pytest.fixture
def fork(cleanup):
    def fork(name, work, cpus=None):
        def main():
            os.setsid()
            Path("/proc/self/comm").write_text(name)
            os.sched_setaffinity(0, cpus or os.sched_getaffinity(0))
            work()

        process = multiprocessing.get_context("fork").Process(target=main)
        process.start()
        wait_until(lambda: read(f"/proc/{process.pid}/comm") == name)
        cleanup.callback(process.join)
        cleanup.callback(os.killpg, process.pid, signal.SIGKILL)
        return process.pid

    return fork


@pytest.fixture
def no_safety_net(cleanup):
    """Neither real-time throttling nor, from Linux 6.12, the fair server.

    Linux 6.12 may refuse this with EBUSY in a guest that other tests have used, so its tests are marked own_guest.
    """
    sh("mountpoint -q /sys/kernel/debug || mount -t debugfs none /sys/kernel/debug")
    limits = dict.fromkeys(Path("/sys/kernel/debug/sched/fair_server").glob("cpu*/runtime"), 0)
    # In the other order Linux 6.12 subtracts the servers' bandwidth twice, and may refuse to take the limit back.
    for path, value in {**limits, "/proc/sys/kernel/sched_rt_runtime_us": -1}.items():
        cleanup.callback(write, path, read(path))
        write(path, value)


@pytest.fixture
def journal_on_a_disk(tmp_path, monkeypatch, cleanup):
    """Its writes need the loop device's workers and ext4's journal thread."""
    sh(f"""modprobe -a loop ext4 crc32c_generic; cd {tmp_path}; mkdir disk; truncate -s 16M image
           mkfs.ext4 -q image; mount -o loop image disk""")
    cleanup.callback(sh, f"umount -l {tmp_path}/disk")
    monkeypatch.setenv("TUITUNE_STATE_DIR", f"{tmp_path}/disk/state")


def spin():
    end = time.monotonic() + PATIENCE
    while time.monotonic() < end:
        pass


def spin_while_realtime():
    """With a child that inherits the priority, and takes the CPU over if only its parent is reverted."""
    while not os.sched_getscheduler(0):
        time.sleep(0.02)
    os.fork()
    end = time.monotonic() + PATIENCE
    while os.sched_getscheduler(0):
        if time.monotonic() > end:
            os._exit(1)
    signal.pause()


@pytest.mark.own_guest
@pytest.mark.parametrize("priority", ["fifo:99", pytest.param("rr:50", marks=pytest.mark.exhaustive)])
def test_the_guard_ends_a_lock_out(tuitune, no_safety_net, journal_on_a_disk, fork, priority):
    spinners = [fork("spinner", spin_while_realtime, {cpu}) for cpu in range(os.cpu_count())]
    layout = tuitune.layout(f'[priority]\n"process:spinner" = "{priority}"')
    assert "can lock you out. Real-time throttling is off" in tuitune("apply", layout, status=2).stderr
    moments, is_over = [time.monotonic()], threading.Event()

    def witness():
        while not is_over.wait(0.1):
            moments.append(time.monotonic())

    threading.Thread(target=witness).start()
    try:
        tuitune("apply", layout, "--confirm-within", 5)
        wait_until(lambda: states(tuitune) == ["timed out"], "the rollback")
    finally:
        is_over.set()
    assert max(map(float.__sub__, moments[1:], moments)) > 2, "ordinary threads were never locked out"
    family = [pid for spinner in spinners for pid in (spinner, *children(spinner))]
    assert [scheduling(pid) for pid in family] == [ORDINARY] * 2 * len(spinners)
    assert [change["outcome"] for change in tuitune.json("history")["applies"][0]["changes"]] == ["effective"] * 8


@pytest.mark.exhaustive
@pytest.mark.own_guest
def test_a_trial_that_is_locked_out_rolls_back_and_says_so(tuitune, no_safety_net, fork):
    spinners = [fork("spinner", spin_while_realtime, {cpu}) for cpu in range(os.cpu_count())]
    layout = tuitune.layout('[priority]\n"process:spinner" = "fifo:50"')
    result = tuitune("trial", layout, "--yes", "--rounds", 6, "--", "sleep", 1, status=1)
    assert "kept tuitune from running" in result.stderr
    assert list(map(scheduling, spinners)) == [ORDINARY] * len(spinners)


@pytest.mark.exhaustive
def test_libvirt_takes_the_exported_priorities(tuitune, libvirtd, start, tmp_path):
    layout = tuitune.layout(
        '[priority]\n"vm:rt/vcpu:1" = "fifo:3"\n"vm:rt/iothread" = "rr:2"\n"vm:rt/emulator" = "rr:1"'
    )
    start(daemons.Domain(tmp_path, "rt", tuitune("export", layout, "--format", "libvirt").stdout))
    threads = tuitune.json("show")["vms"][0]["threads"]
    found = {(each["role"], each["index"]): scheduling(each["tid"])[:2] for each in reversed(threads)}
    assert [found[key] for key in (("vcpu", 0), ("vcpu", 1), ("iothread", 0), ("emulator", None))] == [
        (os.SCHED_OTHER, 0),
        (os.SCHED_FIFO, 3),
        (os.SCHED_RR, 2),
        (os.SCHED_RR, 1),
    ]


def multiply():
    def more(*_):
        threading.Thread(target=signal.pause).start()
        if not os.fork():
            signal.pause()

    signal.signal(signal.SIGUSR1, more)
    while True:
        signal.pause()


@pytest.mark.both_kernels
@pytest.mark.parametrize("by_script", [False, True])
def test_a_revert_is_exact_and_releases_what_was_born_since(tuitune, fork, by_script, tmp_path, monkeypatch):
    monkeypatch.setenv("TUITUNE_RUN_DIR", str(tmp_path / "run"))
    plain, flagged, realtime, deadline = (fork(name, multiply) for name in ("plain", "flagged", "rt", "dl"))
    os.setpriority(os.PRIO_PROCESS, plain, 3)
    write(f"/proc/{plain}/timerslack_ns", 7000)
    os.sched_setscheduler(flagged, os.SCHED_BATCH | os.SCHED_RESET_ON_FORK, os.sched_param(0))
    os.sched_setscheduler(realtime, os.SCHED_RR, os.sched_param(7))
    run("chrt", "--deadline", "--sched-runtime", 10**6, "--sched-period", 10**8, "--pid", 0, deadline)
    before = {pid: scheduling(pid) for pid in (plain, flagged, realtime)}
    refusal = tuitune("apply", "--yes", tuitune.layout('[priority]\n"process:dl" = "nice:1"'), status=1)
    assert "SCHED_DEADLINE" in refusal.stderr
    layout = tuitune.layout(
        '[priority]\n"process:plain" = "fifo:10"\n"process:flagged" = "rr:5"\n"process:rt" = "nice:-4"'
    )
    if by_script:
        tuitune("export", layout, "-o", tmp_path / "tune.sh")
        run(tmp_path / "tune.sh")
    else:
        tuitune("apply", layout, "--yes")
    wanted = [(os.SCHED_FIFO, 10, 3), (os.SCHED_RR | os.SCHED_RESET_ON_FORK, 5, 0), (os.SCHED_OTHER, 0, -4)]
    assert list(map(scheduling, before)) == wanted
    tuitune("verify", layout)
    born = {}
    for pid in before:
        os.kill(pid, signal.SIGUSR1)
        child = wait_until(lambda pid=pid: children(pid))[0]
        born[pid] = [child, *set(map(int, os.listdir(f"/proc/{pid}/task"))) - {pid}]
    assert list(map(scheduling, born[plain])) == wanted[:1] * 2
    run(tmp_path / "tune.sh", "revert") if by_script else tuitune("revert")
    assert {pid: scheduling(pid) for pid in before} == before
    for pid in (plain, realtime):
        assert list(map(scheduling, born[pid])) == [before[pid]] * 2
    assert list(map(scheduling, born[flagged])) == [(os.SCHED_BATCH, 0, 0)] * 2
    assert {read(f"/proc/{tid}/timerslack_ns") for tid in (plain, *born[plain])} == {"7000"}


@pytest.mark.exhaustive
def test_without_the_capability_nothing_is_changed_that_could_not_be_put_back(tuitune, fork):
    pid = fork("plain", signal.pause)
    for value, cause in (("nice:5", "RLIMIT_NICE of 20"), ("fifo:5", "RLIMIT_RTPRIO")):
        layout = tuitune.layout(f'[priority]\n"pid:{pid}" = "{value}"')
        result = run("setpriv", "--bounding-set", "-sys_nice", "tuitune", "apply", "--yes", layout, status=1)
        assert cause in result.stderr
        assert scheduling(pid) == ORDINARY


@pytest.mark.own_guest
def test_a_starved_thread_and_a_throttled_one_read_as_waiting(tuitune, no_safety_net, fork, cleanup):
    group = Path("/sys/fs/cgroup/limited")
    group.mkdir()
    cleanup.callback(group.rmdir)
    write("/sys/fs/cgroup/cgroup.subtree_control", "+cpu")
    write(group / "cpu.max", "10000 100000")
    limited, starved, hog = fork("limited", spin, {6}), fork("starved", spin, {7}), fork("hog", spin, {7})
    write(group / "cgroup.procs", limited)
    os.sched_setscheduler(hog, os.SCHED_FIFO, os.sched_param(50))
    try:
        shown = tuitune.json("show")
    finally:
        with suppress(ProcessLookupError):
            os.sched_setscheduler(hog, os.SCHED_OTHER, os.sched_param(0))
    threads = {thread["tid"]: thread for process in shown["processes"] for thread in process["threads"]}
    assert threads[starved]["rates"] == {"load": 0, "cpu": 7, "wait": 1, "preemptions": 0}
    assert (threads[hog]["policy"], threads[hog]["priority"]) == ("fifo", 50)
    assert [(each["cgroup"], each["quota"], each["pids"]) for each in shown["throttled"]] == [
        ("/limited", 0.1, [limited])
    ]
    assert shown["cpus"][7]["rates"]["timers"] > 0


@pytest.mark.exhaustive
@pytest.mark.own_guest
def test_noise_does_not_wait_for_a_real_time_thread(tuitune, no_safety_net, fork):
    sh("mountpoint -q /sys/kernel/tracing || mount -t tracefs tracefs /sys/kernel/tracing")
    hog = fork("hog", spin, {7})
    os.sched_setscheduler(hog, os.SCHED_FIFO, os.sched_param(50))
    result = tuitune.json("noise", "--cpus", 7, "--seconds", 1)
    assert "\nState:\tR" in read(f"/proc/{hog}/status"), "it waited until the thread had ended"
    assert result["method"] == "counters"


@pytest.mark.real_host
def test_kvm_s_counters_are_read(tuitune, kvm_vm):
    sh("mountpoint -q /sys/kernel/debug || mount -t debugfs none /sys/kernel/debug")
    rates = wait_until(lambda: (own := tuitune.json("show")["vms"][0]["rates"])["exits"] and own)
    assert None not in rates.values()
