"""Exports on a real kernel. The script must leave it exactly as `apply` does."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from tests.lab import daemons, kernel, network, vms
from tests.lab.shell import background, read, run, sh, wait_until, write
from tests.lab.snapshot import assert_unchanged, wide_snapshot


@pytest.fixture(autouse=True)
def run_dir(tmp_path, monkeypatch):
    monkeypatch.setenv("TUITUNE_RUN_DIR", str(tmp_path / "run"))


@pytest.fixture
def export(tuitune, tmp_path):
    def export(text, format_name="sh", path=None):
        path = path or tmp_path / f"export.{format_name}"
        tuitune("export", tuitune.layout(text), "--format", format_name, "-o", path, "--force")
        return path

    return export


@pytest.fixture
def like_apply(tuitune, export, tmp_path):
    """Applies and reverts a layout with tuitune, then twice with its script."""

    def like_apply(text, state):
        script, before = export(text), state()
        tuitune("apply", tmp_path / "layout.toml", "--yes")
        applied = state()
        tuitune("revert")
        assert applied != before
        before = wide_snapshot()
        run(script)
        assert state() == applied
        assert run(script).stdout == ""
        run(script, "revert")
        assert_unchanged(before)

    return like_apply


def masks(*pids):
    return kernel.affinities(*pids, with_effective=False)


@pytest.mark.both_kernels
def test_bonds_vms_and_managed_irqs(like_apply, bond, vm):
    nvme = Path("/sys/class/nvme/nvme0/device").resolve().name
    layout = f"""[pin]
        "nic:vmbr0" = {{ spread = "3,1-2" }}
        "nic:eth0/queue:3" = "5"
        "pci:{nvme}" = "6"
        "irq:eth2" = "7"
        "vm:guest" = "0-1"
        "vm:guest/vcpu" = {{ spread = "4-7" }}
        "vm:guest/iothread:io0" = "2"
        "vm:guest/vhost" = "3"
    """
    like_apply(layout, lambda: masks(vm.pid, *vm.vhosts))


@pytest.mark.exhaustive
def test_a_managed_irq_alone_is_refused(tuitune):
    assert "cannot move nvme0q1: kernel-managed" in tuitune("export", tuitune.pins({"irq:nvme0q1": 2}), status=1).stderr


@pytest.mark.exhaustive
def test_a_vms_vfio_irqs(like_apply, vfio_vm):
    like_apply('[pin]\n"vm:router/vfio" = "5"', masks)


@pytest.mark.parametrize(
    "pins",
    [
        '"vm:db/vcpu" = { spread = "4-5" }\n"vm:db/iothread:1" = "6"\n"vm:db/emulator" = "2-3"',
        pytest.param('"vm:db" = "2-3"\n"vm:db/vcpu:1" = "7"', marks=pytest.mark.exhaustive),
    ],
    ids=["by role", "whole"],
)
def test_a_libvirt_guest_goes_through_virsh(like_apply, domain, pins):
    like_apply(f"[pin]\n{pins}", lambda: (masks(domain.pid), domain.pins()))


def test_revert_restores_what_the_kernel_reset_and_takes_no_other_port_for_a_renamed_one(export, igb):
    write(f"/proc/irq/{kernel.irq('eth0-TxRx-6')}/smp_affinity_list", 3)
    write("/sys/class/net/eth0/queues/rx-7/rps_flow_cnt", 256)
    write("/proc/sys/net/ipv6/conf/eth0/mtu", 1400)
    script = export('[pin]\n"nic:eth0/queue:1" = "5"\n[nic.eth0]\ncombined = 2\nmtu = 9000')
    sh("ethtool -X eth0 weight 3 1")
    assert "RSS table of eth0 was set by hand" in run(script, status=1).stderr
    swap = "ip link set eth0 name spare; ip link set eth1 name eth0; ip link set spare name eth1"
    # The kernel remembers that a port has been renamed. Linux 6.1 renames only one that is down.
    sh(f"ethtool -X eth0 default; ip link set eth0 down; {swap}; {swap}; ip link set eth0 up")

    before = wide_snapshot()
    run(script)
    assert kernel.allowed(kernel.irq("eth0-rx-1")) == kernel.allowed(kernel.irq("eth0-tx-1")) == {5}
    sh(f"ip link set eth0 down; {swap}")
    assert "eth0 is gone or renamed" in run(script, "revert", status=1).stderr
    sh(f"{swap}; ip link set eth0 up")
    run(script, "revert")
    assert_unchanged(before)


def test_a_thread_and_what_it_started_follow_their_cpuset_again(export, cleanup):
    group = Path("/sys/fs/cgroup/exported")
    write("/sys/fs/cgroup/cgroup.subtree_control", "+cpuset")
    group.mkdir()
    cleanup.callback(group.rmdir)
    write(group / "cpuset.cpus", "0-3")
    program = "printf confined >/proc/$$/comm; echo; read -r _; exec 3<&0; cat <&3 & echo $!; wait"
    with subprocess.Popen(["sh", "-c", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as parent:
        parent.stdout.readline()
        write(group / "cgroup.procs", parent.pid)
        script = export('[pin]\n"process:confined" = "2"')
        run("busybox", "sh", script)
        parent.stdin.write(b"\n")
        child = int(parent.stdout.readline())
        assert os.sched_getaffinity(child) == {2}
        write(group / "cpuset.cpus", "0-5")
        run("busybox", "sh", script, "revert")
        write(group / "cpuset.cpus", "0-7")
        assert os.sched_getaffinity(parent.pid) == os.sched_getaffinity(child) == kernel.ALL_CPUS


def test_a_daemon_that_was_born_pinned_is_released_and_a_stranger_is_not(export, cleanup):
    program = "printf pinned >/proc/$$/comm; echo; read -r _; setsid -f sh -c 'echo $$; exec sleep 600'"
    with subprocess.Popen(["sh", "-c", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as parent:
        parent.stdout.readline()
        script = export('[pin]\n"process:pinned" = "2"')
        run(script)
        parent.stdin.write(b"\n")
        daemon = int(parent.stdout.readline())
        cleanup.callback(os.kill, daemon, signal.SIGKILL)
    stranger = cleanup.enter_context(background("sleep", 600))
    os.sched_setaffinity(stranger.pid, {2})
    assert kernel.affinity(daemon) == {2}
    run(script, "revert")
    assert (kernel.affinity(daemon), kernel.affinity(stranger.pid)) == (kernel.ALL_CPUS, {2})


def test_an_idle_vfs_interface_comes_back_as_it_was(export, igb, cleanup):
    cleanup.callback(sh, "modprobe -r igbvf")
    sh("modprobe -a igbvf vfio-pci")
    (interface,) = os.listdir(f"/sys/bus/pci/devices/{network.make_vfs(igb, 1)[0]}/net")
    sh(f"""ip link set {interface} name idle0 mtu 1400 txqueuelen 77
           ethtool -K idle0 gro off tso off; ethtool -G idle0 rx 512; sysctl net.ipv4.conf.idle0.arp_ignore=2""")
    script, before = export('[vf."eth0/0"]\ndriver = "vfio-pci"'), wide_snapshot()
    run(script)
    assert not os.path.exists("/sys/class/net/idle0")
    run(script, "revert")
    assert_unchanged(before)


@pytest.mark.exhaustive
def test_a_failure_after_a_channel_change_rolls_that_back(export, igb):
    before = kernel.snapshot()
    assert "rolled back" in run(export('[pin]\n"nic:eth0/queue:7" = "5"\n[nic.eth0]\ncombined = 2'), status=1).stderr
    assert kernel.snapshot() == before


def test_it_works_after_the_irqs_are_renumbered(export, igb):
    script, numbers = export('[pin]\n"nic:eth0" = { spread = "4-7" }'), kernel.queue_irqs(igb)
    run(script)
    with network.fresh_driver("e1000e"):
        # The other driver takes the numbers that igb has freed.
        sh("modprobe -r igb e1000e; modprobe e1000e; ip link set eth0 name spare; modprobe igb; ip link set eth0 up")
        assert kernel.queue_irqs(igb) != numbers
        run(script)
        assert [kernel.allowed(kernel.irq(f"eth0-TxRx-{n}")) for n in range(8)] == [{4 + n % 4} for n in range(8)]
        run(script, "revert")
        assert kernel.allowed(kernel.irq("eth0-TxRx-0")) == set(range(8))
        sh("modprobe -r igb e1000e; modprobe igb")


def test_pins_hold_beside_irqbalance_and_its_own_bans_stay(export, igb):
    own, pinned = kernel.irq("eth0-TxRx-0"), kernel.irq("eth0-TxRx-1")
    script = export('[pin]\n"nic:eth0/queue:1" = "2-5"')
    with daemons.irqbalance(f"--banirq={own}") as daemon:
        run(script)
        assert daemon.banned() == {own, pinned}
        other = kernel.irq("eth0-TxRx-2")
        write(f"/proc/irq/{other}/smp_affinity_list", "2-5")
        daemon.rescan()
        wait_until(lambda: kernel.allowed(other) != {2, 3, 4, 5}, "irqbalance to move an IRQ that is not banned")
        assert kernel.allowed(pinned) == {2, 3, 4, 5}
        away = daemon.socket.rename(daemon.socket.with_suffix(".away"))
        assert "cannot be told" in run(script, "revert", status=1).stderr
        away.rename(daemon.socket)
        run(script, "revert")
        assert daemon.banned() == {own}
        daemon.socket.unlink()
        assert 'irqbalance = "stop"' in run(script, status=1).stderr


def test_the_hookscript_pins_the_unnamed_iothread_after_a_restart(export, proxmox_vm, start, tmp_path, cleanup):
    snippets, configs = Path("/var/lib/vz/snippets"), Path("/etc/pve/qemu-server")
    for folder in (snippets, configs):
        folder.mkdir(parents=True)
        cleanup.callback(shutil.rmtree, folder.parent)
    (configs / "101.conf").write_text("hookscript: local:snippets/old.sh\nname: pg\n")
    (snippets / "old.sh").write_text(f'#!/bin/sh\necho "$@" >{tmp_path}/called\n')
    (snippets / "old.sh").chmod(0o755)
    hook = export('[pin]\n"vm:pg/iothread" = "2"\n"vm:101/vcpu" = { spread = "4-5" }', "proxmox", snippets / "pg.sh")
    proxmox_vm.restart()
    namesake = start(vms.plain(tmp_path, "pg"))
    untouched = masks(namesake.pid)
    run(hook, 101, "post-start")
    wait_until(lambda: [kernel.affinity(tid) for tid in proxmox_vm.vcpus] == [{4}, {5}], "the hook")
    assert kernel.affinity(proxmox_vm.iothreads["iothread-virtioscsi0"]) == {2}
    assert kernel.affinity(proxmox_vm.pid) == set(range(8))
    assert masks(namesake.pid) == untouched
    assert read(tmp_path / "called") == "101 post-start"


@pytest.mark.exhaustive
def test_a_look_alike_is_no_vm_and_a_nameless_one_goes_by_its_disk(export, start, tmp_path):
    (tmp_path / "web.img").write_bytes(bytes(512))
    nameless = start(vms.Vm(tmp_path, "nameless", ("-drive", f"file={tmp_path}/web.img,format=raw")))
    look_alike = ["/usr/bin/kvm", "-c", "read -r _", "-name", "web"]
    with subprocess.Popen(look_alike, executable="/bin/sh", stdin=subprocess.PIPE) as process:
        run(export('[pin]\n"vm:web/vcpu" = "3"\n"vm:web" = "1"'))
        assert [kernel.affinity(tid) for tid in (*nameless.vcpus, nameless.pid)] == [{3}, {1}]
        assert kernel.affinity(process.pid) == set(range(8))


def test_libvirt_starts_a_domain_from_the_block(export, libvirtd, start, tmp_path):
    block = export(
        '[pin]\n"vm:new/vcpu" = { spread = "4-5" }\n"vm:new/iothread" = "2"\n"vm:new/emulator" = "0-1"', "libvirt"
    )
    domain = start(daemons.Domain(tmp_path, "new", read(block)))
    threads = (*domain.vcpus, domain.iothread, domain.pid)
    assert [kernel.affinity(tid) for tid in threads] == [{4}, {5}, {2}, {0, 1}]


def test_the_links_unit_applies_the_layout_when_the_nic_comes_up(export, igb, tmp_path):
    script = export('[pin]\n"nic:eth0/queue:1" = "5"', "systemd", f"{tmp_path}/units/") + "tuitune-layout"
    sh("ip link set eth0 down")
    with background(script, "follow") as follower:
        wait_until(lambda: "monitor" in sh(f"ps -o args= --ppid {follower.pid} || true"), "ip monitor")
        sh("ip link set eth0 up")
        wait_until(lambda: kernel.allowed(kernel.irq("eth0-TxRx-1")) == {5}, "the pin")
        follower.terminate()
        follower.wait()


@pytest.mark.real_host
def test_the_units_under_systemd_follow_irqbalance_and_the_link(export, igb, irqbalance_service, monkeypatch):
    installer, irq = export('[pin]\n"nic:eth0/queue:1" = "5"', "systemd"), kernel.irq("eth0-TxRx-1")
    # The units keep their originals in the usual place.
    monkeypatch.delenv("TUITUNE_RUN_DIR")
    run("sh", installer)
    assert kernel.allowed(irq) == {5}

    run("systemctl", "restart", "irqbalance")
    restarted = daemons.irqbalance_of_systemd()
    wait_until(lambda: restarted.banned() == {irq} and kernel.allowed(irq) == {5}, "the ban")
    state = "systemctl show --value --property=ActiveState tuitune-layout-irqbalance"
    wait_until(lambda: sh(state) == "inactive", "the unit to finish")

    sh(f"ip link set eth0 down; echo 2 >/proc/irq/{irq}/smp_affinity_list; ip link set eth0 up")
    wait_until(lambda: kernel.allowed(irq) == {5}, "the pin after link-up")

    run("sh", installer, "remove")
    assert restarted.banned() == set()
    assert not Path("/usr/local/sbin/tuitune-layout").exists()
