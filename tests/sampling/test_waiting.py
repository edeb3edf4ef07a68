import os
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tuitune.discover.scope import Part, Scope
from tuitune.discover.tasks.threads import Stat
from tuitune.recordings.capture import open_capture
from tuitune.recordings.capture.recorder import take_capture
from tuitune.sampling.interrupts import IrqSampler
from tuitune.sampling.monitor import Monitor, observe
from tuitune.sampling.waiting import read_waiting
from tuitune.simulator.demos.catalog import open_demo
from tuitune.simulator.demos.qemu import Busy, Guest, Qemu
from tuitune.simulator.kernel.cpus import Processor
from tuitune.simulator.kernel.machine import Kernel
from tuitune.system.live.system import LiveSystem
from tuitune.system.tree import FileTree

ONE = frozenset({1})


def near(value, margin=0.03):
    return pytest.approx(value, abs=margin)


def machine(release="6.12.0", **shape):
    kernel = Kernel(Processor(**{"cores": 4, **shape}), release=release, clock=lambda: 0.0)
    kernel.scheduler.realtime_share = 1
    return kernel


def hog(kernel, cpus=ONE):
    task = kernel.tasks.spawn("hog", load=1.0, cpus=cpus)
    task.policy, task.priority = os.SCHED_FIFO, 50
    return task


def ticks(monitor, kernel, count):
    for _ in range(count):
        kernel.system.sleep(1)
        rates = monitor.tick().rates
    return rates


def test_two_real_spinners_on_one_cpu_each_wait_while_the_other_runs():
    """A half each on an idle machine. Whatever else runs there only adds to both waits."""
    cpu = max(os.sched_getaffinity(0))
    code = f"import os; os.sched_setaffinity(0, [{cpu}]); print(flush=True)\nwhile True: pass"
    spinners = [subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) for _ in range(2)]
    try:
        for spinner in spinners:
            spinner.stdout.readline()
        rates = observe(LiveSystem(), Scope(Part.NONE, pids=frozenset(each.pid for each in spinners)), 1).rates
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.communicate()
    for spinner in spinners:
        own = rates.threads[spinner.pid]
        assert (own.wait > 0.3, own.demand > 0.7, own.preemptions > 0, own.cpu) == (True, True, True, cpu), own


def test_threads_share_a_cpu_by_weight_and_wait_for_the_rest():
    kernel = machine()
    plain, twin, niced = (kernel.tasks.spawn("spin", load=1.0, cpus=ONE) for _ in range(3))
    niced.nice = 3
    rates = observe(kernel.system, seconds=2).rates
    assert [rates.threads[each.tid].wait for each in (plain, twin, niced)] == [near(0.6), near(0.6), near(0.8)]
    assert rates.threads[plain.tid].preemptions > 50


def test_a_busy_sibling_makes_the_same_work_take_longer():
    kernel = machine(threads=2)
    alone, shared, _ = (kernel.tasks.spawn("job", load=0.6, cpus=frozenset({cpu})) for cpu in (0, 1, 5))
    rates = observe(kernel.system, seconds=20).rates
    assert (rates.threads[alone.tid].load, rates.threads[shared.tid].load) == (near(0.6), near(0.69))


def test_a_vcpu_that_is_starved_as_it_wakes_waits_wholly_and_only_once():
    kernel = machine()
    qemu = Qemu(kernel, Guest("pg", [Busy() for _ in range(40)], "proxmox"))
    qemu.main.load, vcpu = 0.0, qemu.vcpus[-1]
    kernel.tasks.set_affinity(vcpu.tid, ONE)
    other, monitor = hog(kernel), Monitor(kernel.system)
    ticks(monitor, kernel, 4)
    with kernel.outside():
        vcpu.load = 0.3
    rates = ticks(monitor, kernel, 2)
    assert rates.threads[vcpu.tid] == (0, 1, near(1), 0)
    assert rates.vms[qemu.main.pid][:2] == (near(1 / 40, 0.001), near(1))
    ticks(monitor, kernel, 5)
    with kernel.outside():
        kernel.tasks.exit(other)
    ticks(monitor, kernel, 2)
    assert monitor.history.of(("wait", vcpu.tid))[-3:] == (near(1), near(0), near(0))


@pytest.mark.parametrize("is_first_thread", [True, False])
def test_a_starved_process_is_found_though_nothing_points_to_it(is_first_thread):
    kernel = machine(cores=2)
    hog(kernel, frozenset({0})), hog(kernel)
    main = kernel.tasks.spawn("server")
    threads = [main, *(kernel.tasks.clone(main, "worker") for _ in range(5))]
    starved, monitor = threads[0 if is_first_thread else 3], Monitor(kernel.system)
    ticks(monitor, kernel, 4)
    with kernel.outside():
        starved.load = 0.2
    assert ticks(monitor, kernel, 4).threads[starved.tid].wait == near(1)
    assert ticks(monitor, kernel, 40).threads[starved.tid].wait == near(1)
    assert observe(kernel.system).rates.threads[starved.tid].wait == near(1)


@given(st.lists(st.sampled_from("RRWWWWS"), min_size=20, max_size=120), st.integers(1, 9))
def test_waits_never_add_up_to_more_than_the_thread_waited(states, every):
    """Each letter is a tenth of a second of running, waiting or sleeping, counted as the kernel does."""
    files, last, reported = FileTree(), None, 0.0
    ran = counted = pending = arrivals = slept = forced = 0
    before = "S"
    for step, state in enumerate(states):
        state = "R" if (before, state) == ("W", "S") else state
        if state == "R" != before:
            arrivals, counted, pending = arrivals + 1, counted + pending, 0
        slept, forced = slept + (before + state == "RS"), forced + (before + state == "RW")
        ran, pending, before = ran + (state == "R"), pending + (state == "W"), state
        if step % every == 0:
            files.put("/proc/1/task/1/schedstat", f"{ran * 10**8} {counted * 10**8} {arrivals}")
            switches = f"Name:\nvoluntary_ctxt_switches:\t{slept}\nnonvoluntary_ctxt_switches:\t{forced}"
            files.put("/proc/1/task/1/status", switches)
            stat = Stat("a", False, 0, ran * 10, 1, 1, 0, 0, runnable=state != "S")
            last = read_waiting(files, 1, 1, stat, last, step / 10)
            reported += (last.wait or 0) * every / 10
            assert reported <= (counted + pending) / 10 + 1e-9
            if step and pending > every:
                assert last.wait == pytest.approx(1)


def throttled_machine():
    kernel = machine()
    jobs = [kernel.tasks.spawn("job", load=1.0, cgroup="/batch.slice/job.service") for _ in range(2)]
    kernel.tasks.spawn("free", load=0.5, cgroup="/other.service")
    kernel.scheduler.set_quota("/batch.slice", 0.5)
    kernel.scheduler.set_quota("/other.service", 2)
    return kernel, tuple(job.pid for job in jobs)


def test_a_quota_is_named_with_whom_it_holds_back():
    kernel, pids = throttled_machine()
    rates = observe(kernel.system).rates
    assert rates.throttled == (("/batch.slice", 0.5, near(0.75), pids),)
    assert rates.threads[pids[0]].wait == near(0.75)


def test_a_capture_replays_waiting(tmp_path):
    kernel, pids = throttled_machine()
    qemu = Qemu(kernel, Guest("pg", [Busy(0.4), Busy(0.3)], "proxmox"))
    qemu.pin_vcpus([3, 2])
    hog(kernel, frozenset({3}))
    (tmp_path / "c").write_bytes(take_capture(kernel.system, 5, lambda topology: {}).data)
    inventory, rates = observe(open_capture(str(tmp_path / "c")))
    assert [(each.quota, each.pids) for each in rates.throttled] == [(0.5, pids)]
    assert rates.threads[qemu.vcpus[0].tid].wait == near(1)
    assert rates.threads[pids[0]].preemptions > 0
    assert rates.vms[qemu.main.pid].exits > rates.vms[qemu.main.pid].halt_poll_successes > 0
    assert (rates.cpus[3].timers, rates.cpus[3].mhz) == (near(256, 2), 4100)
    assert [(each.policy, each.priority) for each in inventory.processes_by_name["hog"][0].threads] == [("fifo", 50)]


def test_what_cannot_be_read_is_unknown():
    kernel = machine("5.15.0")
    qemu = Qemu(kernel, Guest("pg", [Busy(0.4)], "proxmox"))
    kernel.files.remove("/sys/kernel/debug")
    kernel.files.put(f"/proc/{qemu.main.pid}/task/{qemu.vcpus[0].tid}/schedstat", "0 0 0\n")
    rates = observe(kernel.system).rates
    assert set(rates.vms[qemu.main.pid]) == {None}
    # On that kernel, asking for the frequency would interrupt the CPU.
    assert (rates.cpus[0].mhz, rates.cpus[0].steal) == (None, None)


def test_two_vms_of_the_large_demo_wait():
    inventory, rates = observe(open_demo("epyc", clock=lambda: 0.0))
    assert {vm.name for vm in inventory.vms if rates.vms[vm.pid].wait > 0.1} == {"db05", "db10"}


@pytest.mark.parametrize(
    ("rows", "timers", "ipis"),
    [
        (["LOC: # Local timer", "RES: # Rescheduling", "CAL: # Function call", "TLB: # TLB shootdowns"], 1, 2),
        (["11: # GICv3  27 Level     arch_timer", "IPI0: # Rescheduling", "IPI1: # Function call", "Err: 0"], 1, 2),
        (["16: # XICS   2 Edge      IPI", "LOC: # timer event device", "LOC: # for others", "DBL: # Doorbell"], 2, 2),
        (["5: # IO-APIC 5-edge eth0"], None, None),
    ],
)
def test_timers_and_ipis_of_each_architecture(rows, timers, ipis):
    sampler = IrqSampler()
    sampler.sample("\n".join(["   CPU0   CPU2", *rows]).replace("#", f"{1:>10} {10:>10} "), 0)
    counts = {kind: table.counts[:, 0].tolist() for kind, table in sampler.local_counts().items()}
    assert counts == ({"timers": [timers, 10 * timers], "ipis": [ipis, 10 * ipis]} if timers else {})
