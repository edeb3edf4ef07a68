"""Pins and their reverts, beside the kernel's refusals and the other programs that pin."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.lab import daemons, kernel
from tests.lab.shell import background, run, sh, wait_until, write


@pytest.mark.both_kernels
def test_revert_returns_an_irq_to_its_effective_cpu(tuitune, igb):
    queue = kernel.irq("eth0-TxRx-3")
    write(f"/proc/irq/{queue}/smp_affinity_list", 2)
    write(f"/proc/irq/{queue}/smp_affinity_list", "0-7")
    tuitune("pin", "nic:eth0/queue:3", 5)
    assert (kernel.allowed(queue), kernel.effective(queue)) == ({5}, {5})
    tuitune("revert")
    assert (kernel.allowed(queue), kernel.effective(queue)) == (kernel.ALL_CPUS, {2})


@pytest.mark.both_kernels
def test_a_managed_irq_is_refused_and_nothing_else_changes(tuitune, igb):
    before = kernel.affinities()
    result = tuitune("apply", tuitune.pins({"nic:eth0": "3", "irq:nvme0q2": "5"}), status=1)
    assert "nvme0q2" in result.stderr
    assert "managed" in result.stderr
    assert kernel.affinities() == before


@pytest.mark.both_kernels
def test_a_group_skips_its_managed_members(tuitune):
    before, admin_queue = kernel.affinities(), kernel.irq("nvme0q0")
    result = tuitune("pin", f"pci:{Path('/sys/class/nvme/nvme0/device').resolve().name}", 5)
    assert "managed" in result.stdout + result.stderr
    assert kernel.affinities() == before | {"irq nvme0q0 allowed": {5}, "irq nvme0q0 effective": {5}}
    tuitune("revert")
    assert kernel.affinities() == before
    assert kernel.allowed(admin_queue) != {5}


def test_a_read_only_proc_rolls_back_and_says_so(tuitune, igb, vm, cleanup):
    before, folder = kernel.affinities(vm.pid), f"/proc/irq/{kernel.irq('eth0-TxRx-5')}"
    sh(f"mount --bind -o ro {folder} {folder}")
    cleanup.callback(sh, f"umount {folder}")
    result = tuitune("apply", tuitune.pins({"vm:guest": "1", "nic:eth0": "3"}), status=1)
    assert "read-only" in result.stderr.lower()
    assert kernel.affinities(vm.pid) == before


@pytest.fixture
def confined():
    """A process in a cpuset of CPUs 2 and 3."""
    group = Path("/sys/fs/cgroup/confined")
    group.mkdir()
    write(group / "cpuset.cpus", "2-3")
    with background("sleep", "infinity") as process:
        write(group / "cgroup.procs", process.pid)
        yield process.pid
    group.rmdir()


@pytest.mark.both_kernels
def test_a_cpuset_refuses_or_narrows_a_pin(tuitune, confined):
    assert "cpuset" in tuitune("pin", f"pid:{confined}", 5, status=1).stderr
    assert kernel.affinity(confined) == {2, 3}
    result = tuitune("pin", f"pid:{confined}", "3-5")
    assert "narrow" in result.stdout + result.stderr
    assert kernel.affinity(confined) == {3}
    tuitune("revert")
    assert kernel.affinity(confined) == {2, 3}


def test_threads_born_from_a_pinned_thread_are_released(tuitune, vm):
    tuitune("pin", "vm:guest", 4)
    vm.ask("object-add", **{"qom-type": "iothread", "id": "late"})
    assert [kernel.affinity(tid) for tid, name in kernel.threads(vm.pid).items() if name == "IO late"] == [{4}]
    tuitune("revert")
    assert all(kernel.affinity(tid) == kernel.ALL_CPUS for tid in kernel.threads(vm.pid))


def test_a_reused_process_id_is_left_alone(tuitune):
    with background("sleep", "infinity") as first:
        tuitune("pin", f"pid:{first.pid}", 4)
    write("/proc/sys/kernel/ns_last_pid", first.pid - 1)
    with background("taskset", "--cpu-list", 4, "sleep", "infinity") as second:
        assert second.pid == first.pid
        wait_until(lambda: kernel.affinity(second.pid) == {4}, "taskset")
        tuitune("revert")
        assert kernel.affinity(second.pid) == {4}


def test_revert_keeps_an_outside_change_unless_forced(tuitune, vm):
    tuitune("pin", "vm:guest/vcpu", 4)
    os.sched_setaffinity(vm.vcpus[1], {6})
    tuitune("revert", status=1)
    assert [kernel.affinity(tid) for tid in vm.vcpus] == [kernel.ALL_CPUS, {6}]
    tuitune("revert", "--force")
    assert kernel.affinity(vm.vcpus[1]) == kernel.ALL_CPUS


def test_two_applies_at_once_do_not_lose_the_originals(tuitune, igb):
    before = kernel.affinities()
    with background("tuitune", "pin", "nic:eth0", 1) as first, background("tuitune", "pin", "nic:eth0", 6) as second:
        assert 0 in (first.wait(), second.wait())
    assert len({frozenset(kernel.allowed(number)) for number in kernel.queue_irqs(igb).values()}) == 1
    tuitune("revert", "--all")
    assert kernel.affinities() == before


def test_without_root_everything_but_apply_works(tuitune, igb, vm, cleanup):
    # The guest's copy of these folders only.
    for folder in {*Path(sys.executable).resolve().parents, *Path(__file__).parents}:
        folder.chmod(folder.stat().st_mode | 0o005)
    nobody = {"user": 65534, "group": 65534, "env": os.environ | {"TUITUNE_STATE_DIR": "/run/tmp/nobody"}}
    layout = "\n".join(["version = 1", "[pin]", '"nic:eth0" = "3"', '"vm:guest/vcpu" = "2"'])
    before = kernel.affinities(vm.pid)
    assert "guest" in tuitune("show", **nobody).stdout
    assert tuitune("export", "-", input=layout, **nobody).stdout.startswith("#!/bin/sh")
    assert "root" in tuitune("apply", "-", input=layout, status=1, **nobody).stderr
    assert kernel.affinities(vm.pid) == before


def test_pins_hold_beside_irqbalance(tuitune, igb):
    own_ban, bystander = kernel.irq("nvme0q0"), kernel.irq("eth0-TxRx-7")
    pinned = {kernel.irq(f"eth0-TxRx-{queue}") for queue in (0, 1)}
    with daemons.irqbalance(f"--banirq={own_ban}") as daemon:
        wait_until(lambda: kernel.allowed(bystander) != kernel.ALL_CPUS, "irqbalance's first round")
        # A mask across both packages is one that irqbalance would never choose.
        tuitune("apply", tuitune.pins({"nic:eth0/queue:0": "1,6", "nic:eth0/queue:1": "1,6"}))
        assert daemon.banned() == pinned | {own_ban}
        for _ in range(2):
            write(f"/proc/irq/{bystander}/smp_affinity_list", "1,6")
            daemon.rescan()
            wait_until(lambda: kernel.allowed(bystander) != {1, 6}, "irqbalance to overwrite a pin made by hand")
        assert [kernel.allowed(number) for number in pinned] == [{1, 6}, {1, 6}]
        tuitune("revert")
        assert daemon.banned() == {own_ban}


@pytest.mark.real_host
def test_irqbalance_without_a_socket_is_stopped_only_on_request(tuitune, igb, irqbalance_service):
    def is_running():
        return run("systemctl", "is-active", "irqbalance", status=None).returncode == 0

    queue, pin = kernel.irq("eth0-TxRx-0"), ("pin", "nic:eth0/queue:0", "1,6")
    irqbalance_service.socket.unlink()
    assert "--stop-irqbalance" in tuitune(*pin, status=1).stderr
    assert is_running()
    assert kernel.allowed(queue) != {1, 6}
    tuitune(*pin, "--stop-irqbalance")
    assert not is_running()
    assert kernel.allowed(queue) == {1, 6}
    tuitune("revert")
    assert is_running()


@pytest.mark.both_kernels
def test_a_libvirt_guest_is_pinned_and_restored(tuitune, domain):
    before = kernel.affinities(domain.pid), domain.pins()
    tuitune(
        "apply", tuitune.pins({"vm:db/vcpu:0": "4", "vm:db/vcpu:1": "5", "vm:db/iothread": "6", "vm:db/emulator": "7"})
    )
    assert [kernel.affinity(tid) for tid in (*domain.vcpus, domain.iothread, domain.pid)] == [{4}, {5}, {6}, {7}]
    assert domain.pins().split() == ["0", "4", "1", "5", "1", "6", "7"]
    tuitune("revert")
    assert (kernel.affinities(domain.pid), domain.pins()) == before


def test_verify_sees_drift(tuitune, igb, vm):
    layout = tuitune.pins({"nic:eth0": "3", "vm:guest/vcpu": "5"})
    tuitune("apply", layout)
    tuitune("verify", layout)
    write(f"/proc/irq/{kernel.irq('eth0-TxRx-4')}/smp_affinity_list", 0)
    os.sched_setaffinity(vm.vcpus[1], {7})
    report = tuitune("verify", layout, status=1).stdout
    assert "queue 4" in report
    assert "vCPU 1" in report
    assert "queue 5" not in report


def test_watch_keeps_a_layout_in_force_until_a_revert(tuitune, igb, vm):
    def queues_pinned():
        numbers = kernel.queue_irqs(igb).values()
        return numbers and all(kernel.allowed(number) == {3} for number in numbers)

    vm.stop()
    layout = tuitune.pins({"nic:eth0": "3", "vm:guest/vcpu": "5", "vm:guest/iothread": "6"})
    with background("tuitune", "apply", layout, "--watch", stdin=subprocess.DEVNULL) as watch:
        wait_until(queues_pinned, "the first apply")
        vm.start()
        wait_until(lambda: all(kernel.affinity(tid) == {5} for tid in vm.vcpus), "the VM that started")
        vm.ask("object-add", **{"qom-type": "iothread", "id": "late"})
        late = next(tid for tid, name in kernel.threads(vm.pid).items() if name == "IO late")
        wait_until(lambda: kernel.affinity(late) == {6}, "the new thread")
        sh("ethtool --set-channels eth0 combined 2")
        wait_until(queues_pinned, "the new queues")
        sh("ip link set eth0 down; ethtool --set-channels eth0 combined 8; ip link set eth0 up")
        wait_until(queues_pinned, "the link that came back")
        tuitune("revert")
        wait_until(lambda: watch.poll() is not None, "the watch to end")
        assert watch.returncode == 0
    assert all(kernel.allowed(number) == kernel.ALL_CPUS for number in kernel.queue_irqs(igb).values())
    assert all(kernel.affinity(tid) == kernel.ALL_CPUS for tid in kernel.threads(vm.pid))
