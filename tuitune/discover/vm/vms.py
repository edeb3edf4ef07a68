"""Which processes are virtual machines, and what they are made of."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from tuitune.discover.scope import Part, Scope
from tuitune.discover.tasks.threads import Stat, ThreadReader
from tuitune.discover.vm.devices import Devices, read_devices
from tuitune.discover.vm.managers import Claim, read_claims
from tuitune.discover.vm.monitor import MonitorQuestion
from tuitune.discover.vm.qemu_command import QemuCommand, is_qemu, parse_command
from tuitune.discover.vm.roles import assign_roles, threads_by_name, vcpus_in_debugfs, with_libvirt_cpuset
from tuitune.model.tasks import Thread, Vm
from tuitune.system.base import System
from tuitune.system.files import Files
from tuitune.system.services import QemuThreads

# Kernel threads that work for a VM, named after the thread that created them.
_HELPER = re.compile(r"(?:vhost-|kvm-pit/)([0-9]{1,9})")
_WRITABLE_BY_OTHERS = 0o002
# Stopped QEMUs must not stall a pass. Those left over are asked in the next.
_MONITOR_SECONDS = 1.5
_THREADS_WHILE_WAITING = 2  # the main one and call_rcu
# With async-teardown, a clone that shares QEMU's binary and arguments waits to free its memory.
_TEARDOWN = re.compile(r"cleanup/[0-9]+")


@dataclass
class _Qemu:
    started: int
    command: QemuCommand
    binary_seen: bool
    question: MonitorQuestion
    devices: Devices | None = None
    vm: Vm | None = None  # without its helpers


def read_arguments(files: Files, pid: int) -> list[str]:
    return (files.text(f"/proc/{pid}/cmdline") or "").removesuffix("\0").split("\0")


class VmReader:
    def __init__(self, system: System) -> None:
        self._system = system
        self._qemus: dict[int, _Qemu] = {}
        self._helpers: dict[int, tuple[int, Thread]] = {}
        self._deadline = 0.0

    def forget_devices(self) -> None:
        for qemu in self._qemus.values():
            qemu.devices = None

    def due(self) -> set[int]:
        return {
            pid
            for pid, qemu in self._qemus.items()
            if qemu.vm and qemu.vm.qmp and qemu.question.is_due and _has_unknown(qemu.vm.threads)
        }

    def update(
        self, scope: Scope, stats: Mapping[int, Stat], pids: Collection[int], threads: ThreadReader
    ) -> dict[int, Vm]:
        """Looks again at these pids, and returns every VM."""
        for pid in pids:
            self._classify(pid, stats.get(pid), threads)
        changed = sorted(self._qemus.keys() & pids)
        claims = read_claims(self._system.files) if changed else {}
        self._deadline = self._system.now() + _MONITOR_SECONDS
        for pid in changed:
            self._qemus[pid].vm = self._read_vm(pid, threads.all(pid), claims.get(pid), scope)
        return self._with_helpers({pid: qemu.vm for pid, qemu in self._qemus.items() if qemu.vm})

    def _classify(self, pid: int, stat: Stat | None, threads: ThreadReader) -> None:
        known = self._qemus.pop(pid, None)
        self._helpers.pop(pid, None)
        if stat is None or _TEARDOWN.fullmatch(stat.name):
            return
        if not stat.kernel:
            if qemu := self._recognise(pid, stat, known):
                self._qemus[pid] = qemu
        elif (helper := _HELPER.fullmatch(stat.name)) and (thread := threads.one(pid, pid)):
            role = thread._replace(role="vhost") if stat.name.startswith("vhost") else thread._replace(role="emulator")
            self._helpers[pid] = int(helper[1]), role

    def _recognise(self, pid: int, stat: Stat, known: _Qemu | None) -> _Qemu | None:
        files = self._system.files
        binary = files.link(f"/proc/{pid}/exe")
        if binary is not None:
            owner = files.stat(f"/proc/{pid}/exe") if is_qemu(binary) else None
            if owner is None or owner.uid != 0 or owner.mode & _WRITABLE_BY_OTHERS:
                return None
        if known and known.started == stat.started:
            return known
        program, *arguments = read_arguments(files, pid)
        # The arguments are empty for an instant during exec.
        if not (is_qemu(program) if binary is None else program):
            return None
        return _Qemu(stat.started, parse_command(arguments), binary is not None, MonitorQuestion(self._system, pid))

    def _read_vm(self, pid: int, threads: tuple[Thread, ...], claim: Claim | None, scope: Scope) -> Vm | None:
        qemu = self._qemus[pid]
        command = qemu.command
        runs_as_root = bool(threads) and not threads[0].uid
        # Proxmox runs QEMU as root, so any other user's process has only inherited a stale file's pid.
        if claim and claim.manager == "proxmox" and not (runs_as_root and command.vmid in (None, claim.name)):
            claim = None
        # Even root cannot see another user's binary from a container, and does not take that user's word for it.
        if not threads or not (qemu.binary_seen or claim or runs_as_root or self._system.uid != 0):
            return None
        vm = _identify(pid, command, claim)
        if claim is None and runs_as_root and self._system.uid != 0:
            vm = vm._replace(vmid=command.vmid)  # only root can read Proxmox's pid files
        qemu.devices = qemu.devices or read_devices(self._system.files, pid, command)
        roles = self._roles(pid, threads, claim)
        if vm.qmp and _has_unknown(roles) and self._ask(vm, threads, scope):
            roles = self._roles(pid, threads, claim)
        if vm.manager == "libvirt":
            roles = tuple(with_libvirt_cpuset(self._system.files, thread) for thread in roles)
        return vm._replace(threads=roles, taps=qemu.devices.taps, vfio=qemu.devices.vfio)

    def _roles(self, pid: int, threads: tuple[Thread, ...], claim: Claim | None) -> tuple[Thread, ...]:
        qemu = self._qemus[pid]
        named, answer = threads_by_name(threads), qemu.question.answer
        vcpus = {**(claim.vcpus if claim else {}), **named.vcpus, **answer.vcpus}
        found = QemuThreads(vcpus or vcpus_in_debugfs(self._system.files, pid), {**named.iothreads, **answer.iothreads})
        return assign_roles(threads, found, qemu.command, qemu.question.cleared(threads))

    def _ask(self, vm: Vm, threads: tuple[Thread, ...], scope: Scope) -> bool:
        qemu = self._qemus[vm.pid]
        is_named = scope.names_vm(vm)
        wants_all = Part.PLACED in scope.parts or not scope.chooses_vms
        if not (qemu.question.is_due and (is_named or (wants_all and self._system.now() < self._deadline))):
            return False
        # A connection would start a VM that is waiting for its owner's.
        if qemu.command.waits and len(threads) <= _THREADS_WHILE_WAITING + len(qemu.command.iothreads):
            return False
        qemu.question.ask(qemu.command.monitors, threads, patient=is_named)
        return True

    def _with_helpers(self, vms: dict[int, Vm]) -> dict[int, Vm]:
        owners = {thread.tid: pid for pid, vm in vms.items() for thread in vm.threads} if self._helpers else {}
        for _, (creator, helper) in sorted(self._helpers.items()):
            if vm := vms.get(owners.get(creator, 0)):
                vms[vm.pid] = vm._replace(threads=(*vm.threads, helper))
        return vms


def _identify(pid: int, command: QemuCommand, claim: Claim | None) -> Vm:
    vm = Vm(
        name=command.name or command.first_disk or "qemu",
        pid=pid,
        qmp=next(iter(command.monitors), None),
        threads_per_core=command.threads_per_core,
        disks=command.disks,
    )
    if claim is None:
        return vm
    if claim.manager == "libvirt":
        return vm._replace(name=claim.name, manager="libvirt", qmp=None)
    return vm._replace(name=command.name or f"vm{claim.name}", manager="proxmox", vmid=claim.name)


def _has_unknown(threads: tuple[Thread, ...]) -> bool:
    return any(thread.role == "unknown" for thread in threads)
