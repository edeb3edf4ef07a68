"""Exports last through a real boot: systemd starts the units, and then the guests."""

import os
import shlex
import sys
from pathlib import Path

import pytest

from tests.lab import daemons, kernel, vms
from tests.lab.shell import read, run, sh, wait_until

pytestmark = pytest.mark.real_host

FOLDER, UNITS = Path("/var/lib/exported"), Path("/etc/systemd/system")
SCRIPT = Path("/usr/local/sbin/tuitune-layout")
POOL = Path("/sys/devices/system/node/node1/hugepages/hugepages-2048kB")
# More than half of the node, so that a second pool of this size would not fit.
HUGEPAGES = "[hugepages.node1]\n2M = 560"
QUEUE = '[pin]\n"nic:eth0/queue:1" = "5"\n'

# The layout waits for the network. Guests that do not wait for the layout start while this sleeps.
SLOW_NETWORK = """
[Unit]
Before=network-online.target
[Service]
Type=oneshot
ExecStart=sh -c 'sleep 10; ip link set eth0 up'
[Install]
WantedBy=network-online.target
"""
HA_MANAGER = f"""
[Unit]
After=network.target
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=sh -e {FOLDER}/start-101
[Install]
WantedBy=multi-user.target
"""


def units_and_links():
    return sh(f"find {UNITS} ! -type d").split()


def timestamp(unit, event):
    return int(sh(f"systemctl show --value --property={event}TimestampMonotonic {unit}"))


def proxmox_vm():
    return vms.proxmox(101, "pg", "-mem-path", "/dev/hugepages", "-mem-prealloc", engine=vms.kvm(FOLDER))


def set_up_proxmox(tuitune):
    """As Proxmox's HA manager starts a VM with hugepages. The file stands for the memory of a large guest."""
    layout = f'[pin]\n"vm:pg/vcpu" = {{ spread = "2-3" }}\n"vm:pg/iothread" = "1"\n{HUGEPAGES}'
    tuitune("export", tuitune.layout(layout), "--format", "proxmox", "-o", FOLDER / "hook.sh")
    (FOLDER / "start-101").write_text(f"""
        cat /sys/class/net/eth1/device/sriov_numvfs {POOL}/nr_hugepages >/run/seen-by-101
        mkdir -p /run/qemu-server
        {shlex.join(map(str, proxmox_vm().command))}
        fallocate --length 1000M /dev/hugepages/101
        until [ -e /run/libvirt/qemu/early.xml ]; do sleep 1; done
        virsh list
        echo 0 >/proc/sys/vm/nr_hugepages
        {FOLDER}/hook.sh 101 post-start
    """)
    (UNITS / "pve-ha-lrm.service").write_text(HA_MANAGER)


def test_the_layout_comes_before_the_guests_and_pins_them(boot, tuitune, cleanup):
    if boot.number == 1:
        FOLDER.mkdir()
        set_up_proxmox(tuitune)
        backing = "<memoryBacking><hugepages/></memoryBacking>"
        domain = daemons.Domain(FOLDER, "early", backing, firmware=vms.firmware(FOLDER))
        (UNITS / "slow-network.service").write_text(SLOW_NETWORK)
        sh(f"""systemctl enable slow-network pve-ha-lrm; systemctl enable --now libvirtd
               virsh define {domain.file}; virsh autostart early""")
        layout = f'{QUEUE}"vm:early/vcpu" = {{ spread = "6-7" }}\n[nic.eth1]\nvfs = 1\n{HUGEPAGES}'
        tuitune("export", tuitune.layout(layout), "--format", "systemd", "-o", FOLDER / "install.sh")
        run("sh", FOLDER / "install.sh", env=os.environ | {"DESTDIR": "/"})
        domains = ["/etc/libvirt/qemu/early.xml", "/etc/libvirt/qemu/autostart/early.xml"]
        boot.again(keep=[FOLDER, SCRIPT, *domains, *units_and_links()])

    cleanup.callback(sh, "virsh destroy early; virsh undefine early; systemctl stop 101.scope pve-ha-lrm")
    assert sh("systemctl --failed --no-legend") == "", sh("journalctl -b -u 'tuitune*' -u pve-ha-lrm")
    assert read("/run/seen-by-101").split() == ["1", "560"]
    assert 0 < timestamp("tuitune-layout", "ExecMainExit") < timestamp("libvirtd", "InactiveExit")
    assert kernel.allowed(kernel.irq("eth0-TxRx-1")) == {5}

    early = {name: tid for tid, name in kernel.threads(int(read("/run/libvirt/qemu/early.pid"))).items()}
    assert [vms.guest_entries(early[f"CPU {vcpu}/KVM"]) for vcpu in (0, 1)] == [{6}, {7}]
    assert daemons.virsh("vcpupin", "early").split() == ["0", "6", "1", "7"]

    vm, log = proxmox_vm(), Path("/run/tuitune-export/hook-101.log")
    wait_until(lambda: "iothread" in read(log) or "nothing was changed" in read(log), "the hook")
    threads = [each["thread-id"] for query in ("query-cpus-fast", "query-iothreads") for each in vm.ask(query)]
    assert [kernel.affinity(tid) for tid in threads] == [{2}, {3}, {1}], read(log)
    assert (read(POOL / "nr_hugepages"), read(POOL / "surplus_hugepages")) == ("560", "0")

    run(FOLDER / "hook.sh", "revert")
    os.unlink("/dev/hugepages/101")
    run("sh", FOLDER / "install.sh", "remove")
    assert kernel.allowed(kernel.irq("eth0-TxRx-1")) != {5}
    assert {*map(frozenset, map(kernel.affinity, [*threads, early["CPU 0/KVM"]]))} == {kernel.ALL_CPUS}
    assert read("/sys/class/net/eth1/device/sriov_numvfs") == "0"


@pytest.mark.exhaustive
def test_the_playbook_installs_units_that_work_now_and_after_a_boot(boot, tuitune, tmp_path, cleanup):
    def comes_up_pinned():
        sh("ip link set eth0 up")
        return wait_until(lambda: kernel.allowed(kernel.irq("eth0-TxRx-1")) == {5}, "the pin after link-up")

    if boot.number == 1:
        tuitune("export", tuitune.layout(QUEUE), "--format", "ansible", "-o", tmp_path / "play.yml")
        options = ["-i", "localhost,", "-c", "local", "-e", f"ansible_python_interpreter={sys.executable}"]
        environment = os.environ | {"ANSIBLE_HOME": str(tmp_path), "ANSIBLE_PIPELINING": "1", "LC_ALL": "C.UTF-8"}
        said = run("ansible-playbook", *options, tmp_path / "play.yml", env=environment, input="", timeout=900).stdout
        assert "failed=0" in said
        assert sh("systemctl is-active tuitune-layout-links") == "active"
        assert comes_up_pinned()
        boot.again(keep=[SCRIPT, *units_and_links()])

    cleanup.callback(sh, f"systemctl stop tuitune-layout-links; {SCRIPT} revert; ip link set eth0 down")
    assert timestamp("tuitune-layout", "ExecMainExit") > 0
    assert sh("systemctl --failed --no-legend") == ""
    assert comes_up_pinned()
