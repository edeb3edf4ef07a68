"""Roles on a real QEMU, where its names and its monitor are hardest to read."""

import os
import signal
import socket
import subprocess

import pytest

from tests.lab import kernel, vms
from tests.lab.shell import wait_until
from tuitune.discover.scope import Part, Scope
from tuitune.discover.task_reader import TaskReader
from tuitune.system.live.system import LiveSystem


def read_vm():
    (vm,) = TaskReader(LiveSystem()).read(Scope(Part.VMS))[1]
    return vm


def tids(vm, role):
    return [thread.tid for thread in vm.threads if thread.role == role]


@pytest.mark.both_kernels
def test_a_vm_without_any_names(start, tmp_path):
    (tmp_path / "web,1.raw").write_bytes(bytes(1 << 16))
    drive = f"file={tmp_path}/web,,1.raw,format=raw,if=virtio"
    qemu = start(vms.Vm(tmp_path, "x", ("-smp", "4,threads=2", "-drive", drive, *vms.disk("io0"), *vms.tap("tap7"))))
    vm = read_vm()
    assert (vm.name, vm.threads_per_core, vm.taps) == ("web,1", 2, ("tap7",))
    assert tids(vm, "vcpu") == qemu.vcpus
    assert tids(vm, "iothread") == [qemu.iothreads["io0"]]
    assert tids(vm, "vhost") == qemu.vhosts != []
    assert tids(vm, "unknown") == []


def test_a_hot_plugged_iothread_is_found_and_a_stopped_qemu_stalls_nothing(proxmox_vm):
    proxmox_vm.ask("object-add", **{"qom-type": "iothread", "id": "iothread-virtioscsi1"})
    expected = {each["id"]: each["thread-id"] for each in proxmox_vm.ask("query-iothreads")}
    assert {thread.iothread: thread.tid for thread in read_vm().threads if thread.iothread} == expected
    os.kill(proxmox_vm.pid, signal.SIGSTOP)
    try:
        assert set(tids(read_vm(), "unknown")) >= set(expected.values())
    finally:
        os.kill(proxmox_vm.pid, signal.SIGCONT)


def test_a_vm_that_waits_for_its_first_client_is_left_waiting(tmp_path, cleanup):
    monitor = tmp_path / "qmp"
    arguments = [str(word) for word in (*vms.BARE, *vms.disk("io0")) if word != "-daemonize"]
    qemu = subprocess.Popen([vms.QEMU, *arguments, "-qmp", f"unix:{monitor},server=on"], stderr=subprocess.PIPE)
    cleanup.enter_context(qemu)
    cleanup.callback(qemu.kill)
    assert b"waiting for connection" in qemu.stderr.readline()
    waiting = kernel.threads(qemu.pid)
    assert tids(read_vm(), "vcpu") == []
    assert kernel.threads(qemu.pid) == waiting
    with socket.socket(socket.AF_UNIX) as owner:
        owner.connect(str(monitor))
        assert b"QMP" in owner.recv(4096)
    wait_until(lambda: tids(read_vm(), "vcpu"))
