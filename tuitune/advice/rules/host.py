"""Rules about how the host and its VMs are set up."""

import re
import shlex
from collections.abc import Iterator

from tuitune.advice.finding import Observation, ShellLine, listed
from tuitune.advice.situation import Situation
from tuitune.model.boot_options import (
    WHERE_THEY_GO,
    disagreements,
    missing_options,
    options_to_quieten,
    parse_boot_options,
)
from tuitune.model.cpus import format_cpus
from tuitune.model.layout import Layout, SettingKey
from tuitune.model.tasks import Vm
from tuitune.model.text import counted

_PMD_HUGEPAGES = 1024
_PROXMOX_DRIVE = re.compile(r"(?:scsi|virtio)[0-9]+")


def no_iothread(situation: Situation) -> Iterator[Observation]:
    for vm in situation.inventory.vms:
        disks = [disk.name for disk in vm.disks if disk.virtio]
        if disks and not any(disk.iothread for disk in vm.disks):
            evidence = f"{vm.name} serves {listed(disks)} from QEMU's main thread"
            yield Observation("warning", vm.name, evidence, _how_to_add_one(vm, disks[0]))


def _how_to_add_one(vm: Vm, disk: str) -> str:
    if vm.manager == "proxmox":
        drive = found[0] if (found := _PROXMOX_DRIVE.search(disk)) else "scsi0"
        controller = " --scsihw virtio-scsi-single" if drive.startswith("scsi") else ""
        present = f"$(qm config {vm.vmid} | sed -n 's/^{drive}: //; T; s/,iothread=0//; p')"
        command = f'qm set {vm.vmid}{controller} --{drive} "{present},iothread=1"'
        return ShellLine(f"{command}  # then stop and start the VM")
    if vm.manager == "libvirt":
        return (
            f"In virsh edit {shlex.quote(vm.name)}, add <iothreads>1</iothreads>, and iothread='1' to the "
            "<driver> of the virtio disk or SCSI controller; then shut it down and start it."
        )
    return f"Start {vm.name} with -object iothread,id=io0, and iothread=io0 on its virtio-blk or virtio-scsi device."


def no_hugepages(situation: Situation) -> Iterator[Observation]:
    pools = situation.inventory.host.hugepages
    if not pools or any(pool.total for pool in pools):
        return
    pollers = [thread for owner in situation.owners.values() for thread in owner.threads if thread.is_pmd]
    if pollers:
        cpu = situation.cpu_of(pollers[0])
        node = pools[0].node if cpu is None else situation.topology.by_id[cpu].node or 0
        fix = Layout(settings={SettingKey("hugepages", f"node{node}", "2M"): _PMD_HUGEPAGES})
        evidence = f"{counted(len(pollers), 'PMD thread')} running, and no hugepage of any size is reserved"
        yield Observation("warning", situation.owner_of(pollers[0]).name, evidence, fix)


def guest_haltpoll(situation: Situation) -> Iterator[Observation]:
    host = situation.inventory.host
    if situation.goal == "latency" and host.hypervisor == "kvm" and host.idle_driver != "haltpoll":
        evidence = f"this is a KVM guest, and its idle driver is {host.idle_driver or 'unknown'}"
        fix = Layout(settings={SettingKey("haltpoll", "", "enabled"): True})
        yield Observation("warning" if host.idle_driver else "info", "this guest", evidence, fix)


def boot_options(situation: Situation) -> Iterator[Observation]:
    cleared, cmdline = situation.cleared, situation.inventory.host.cmdline
    if not cleared or cmdline is None:
        return
    booted = parse_boot_options(cmdline)
    wrong, missing = disagreements(cleared, booted), missing_options(booted)
    if wrong or missing:
        options = options_to_quieten(cleared, situation.topology.online, booted)
        fault = "; ".join(wrong) or f"the kernel was booted without {', '.join(missing)}"
        evidence = f"the layout clears CPU {format_cpus(cleared)}, but {fault}"
        fix = f"Boot with {options}, in place of any such options. {WHERE_THEY_GO}"
        yield Observation("warning" if wrong else "info", "this host", evidence, fix)


def mitigations(situation: Situation) -> Iterator[Observation]:
    host = situation.inventory.host
    active = [name for name, state in host.mitigations.items() if "Mitigation" in state]
    # A few cannot be turned off.
    if situation.goal == "latency" and active and "mitigations=off" not in (host.cmdline or "").split():
        fix = (
            "Only where every VM and user is trusted, boot with mitigations=off. The risk: any of them may then read "
            "the others' memory. tuitune never changes this."
        )
        yield Observation("info", "this host", f"the kernel mitigates {listed(active)}", fix)
