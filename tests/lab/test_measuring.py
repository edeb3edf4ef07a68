"""What cannot be tried on a shared host: real-time threads, CPU hotplug, and a trial that changes a NIC."""

import json

from tests.lab import kernel
from tests.lab.shell import background, read, run, wait_until, write


def test_held_and_offline_cpus_are_marked(tuitune, cleanup):
    """The guest's CPUs take turns on one thread of the host, so no pair has a latency here."""
    for path, value in (("/sys/devices/system/cpu/cpu6/online", "0"), ("/proc/sys/kernel/sched_rt_runtime_us", "-1")):
        cleanup.callback(write, path, read(path))
        write(path, value)
    holder = cleanup.enter_context(
        background("taskset", "-c", "5", "chrt", "-f", "1", "sh", "-c", "while :; do :; done")
    )
    wait_until(lambda: read(f"/proc/{holder.pid}/comm") == "sh")

    def skipped(*options):
        data = tuitune.json("latency", *options, status=None)
        return {entry["cpu"]: entry["reason"] for entry in data["skipped"]}

    assert skipped().items() >= {(5, f"held by the real-time thread sh ({holder.pid})"), (6, "offline")}
    # Naming it overrides the look at its threads, and leaves it to the deadline.
    assert skipped("--cpus", "4,5") == {5: "held by a real-time or polling thread"}
    run("pgrep", "tuitune-probe", status=1)


def test_a_trial_sets_a_nic_step_by_step_and_ends_as_it_began(tuitune, peer, tmp_path):
    queue, log = kernel.irq("eth0-TxRx-0"), tmp_path / "log"
    before = kernel.snapshot()
    layout = tuitune.layout('[pin]\n"nic:eth0/queue:0" = "5"\n[nic.eth0]\nrx-usecs = 20')
    record = f"echo $(cat /proc/irq/{queue}/smp_affinity_list) $(ethtool -c eth0 | grep ^rx-usecs:) >> {log}"
    command = ("sh", "-c", f"{record}; ping -q -A -c 3 10.0.0.2")
    data = json.loads(tuitune("trial", layout, "--each", "--rounds", "2", "--json", "--", *command).stdout)
    assert data["metric"] == "mean"
    assert [step["layout"] for step in data["results"][0]["steps"]] == ["coalescing", "IRQ pins"]
    states = [(cpus == "5", usecs == "20") for cpus, _, usecs in map(str.split, log.read_text().splitlines())]
    assert sorted(states) == [(False, False)] * 3 + [(False, True)] * 2 + [(True, True)] * 2
    assert kernel.snapshot() == before


def test_the_planners_candidates_are_tried(tuitune, peer):
    before = kernel.snapshot()
    options = ("--suggest", "--goal", "latency", "--nic", "eth0", "--rounds", "1", "--warm-up", "0", "--json")
    result = tuitune("trial", *options, "--", "ping", "-q", "-A", "-c", "3", peer)
    assert "nic:eth0 = " in result.stderr
    assert [found["layout"] for found in json.loads(result.stdout)["results"]][:2] == ["suggestion 1", "suggestion 2"]
    assert kernel.snapshot() == before
