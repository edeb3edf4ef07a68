"""Findings and suggestions under real traffic."""

import os
import subprocess
import time

import pytest

from tests.lab import kernel, network, vms
from tests.lab.shell import read, wait_until, write

PLACEMENT_RULES = {"irq-shares-core", "path-crosses-l3", "pins-overlap"}


def raised(tuitune):
    findings = tuitune.json("check", status=None)["findings"]
    return {finding["rule"] for finding in findings} & PLACEMENT_RULES


def test_a_bad_placement_is_found_and_the_suggestion_clears_it(tuitune, peer, tmp_path):
    with network.traffic(tmp_path, streams=1, rate="20M") as server:
        queues = kernel.queue_irqs("eth0").values()
        for tid in kernel.threads(server.pid):
            os.sched_setaffinity(tid, {5})
        for number in queues:
            write(f"/proc/irq/{number}/smp_affinity_list", 4)
        wait_until(lambda: raised(tuitune) == {"irq-shares-core"}, "the finding")

        suggestion = tuitune("suggest", "--goal", "throughput", "--process", "iperf3").stdout
        (tmp_path / "suggestion.toml").write_text(suggestion)
        tuitune("apply", tmp_path / "suggestion.toml", "--yes")

        assert kernel.affinity(server.pid) == {5}
        assert all(kernel.effective(number) <= {6, 7} for number in queues)
        assert not raised(tuitune)
        tuitune("revert")


def waits(tids, seconds=2):
    """The share of the time that each thread spends runnable and not running, by the kernel's own count."""

    def nanoseconds():
        return [int(read(f"/proc/{tid}/schedstat").split()[1]) for tid in tids]

    before, start = nanoseconds(), time.monotonic_ns()
    time.sleep(seconds)
    return [(now - then) / (time.monotonic_ns() - start) for now, then in zip(nanoseconds(), before, strict=True)]


def assert_a_suggestion_ends_their_wait(tuitune, tmp_path, tids):
    for tid in tids:
        os.sched_setaffinity(tid, {2})
    before = waits(tids)
    assert min(before) > 0.35

    (tmp_path / "suggestion.toml").write_text(tuitune("suggest", "--goal", "throughput").stdout)
    tuitune("apply", tmp_path / "suggestion.toml", "--yes")
    assert max(waits(tids)) < min(before) / 3

    tuitune("revert")
    assert [kernel.affinity(tid) for tid in tids] == [{2}, {2}]


@pytest.mark.real_host
@pytest.mark.exhaustive
def test_a_suggestion_for_two_vms_on_one_core_lowers_their_wait(tuitune, start, tmp_path):
    engine = vms.kvm(tmp_path, busy=True)
    guests = [start(vms.Vm(tmp_path, name, ["-name", f"{name},debug-threads=on"], engine=engine)) for name in "ab"]
    assert_a_suggestion_ends_their_wait(tuitune, tmp_path, [guest.vcpus[0] for guest in guests])


def test_so_does_one_for_two_processes(tuitune, cleanup, tmp_path):
    spinners = [subprocess.Popen([shell, "-c", "while :; do :; done"]) for shell in ("sh", "bash")]
    for spinner in spinners:
        cleanup.callback(spinner.wait)
        cleanup.callback(spinner.kill)
    assert_a_suggestion_ends_their_wait(tuitune, tmp_path, [spinner.pid for spinner in spinners])
