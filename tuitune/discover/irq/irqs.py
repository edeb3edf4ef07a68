"""Every numbered IRQ: whose it is, where it may go, and whether it can move."""

import re
import stat
from collections.abc import Mapping, Sequence

from tuitune.discover.irq.interrupts import Tail, read_irq_tails
from tuitune.discover.irq.queues import assign_queues
from tuitune.discover.net.pci import numa_node
from tuitune.discover.sysfs import PCI_ADDRESS, PCI_DIR, cpu_set, numbered
from tuitune.model.cpus import CpuSet
from tuitune.model.devices import Irq, Nic
from tuitune.model.host import kernel_release
from tuitune.system.base import System
from tuitune.system.files import Files

_ADDRESS = re.compile(PCI_ADDRESS)
_VFIO_VECTOR = re.compile(r"vfio-msix?\[([0-9]{1,4})\]")
# Before Linux 6.2 these chips pack the domain, bus, function and vector into the hwirq.
_PACKING_CHIPS = ("PCI-MSI", "IR-PCI-MSI", "ITS-MSI")
_VECTOR_BITS = 11
_DEVICE = re.compile(
    r"nvme[0-9]+|virtio[0-9]+|megasas[0-9]*|mpt3sas[0-9]*|hpsa[0-9]+"
    r"|\S{1,32}?(?=-(?i:tx-?rx|rx|tx)-[0-9]+$)"  # a port that is in another network namespace
    r"|[^\s,:@\[(]+(?: PME)?"
)
# Queues whose drivers ask the kernel to manage them, and timers that belong to one CPU.
_FIXED = re.compile(
    r"nvme[0-9]+q[1-9][0-9]*|virtio[0-9]+-(?:req\.[0-9]+|request)|timer|hpet[0-9]+|arch_timer|kvm guest [pv]timer|IPI"
)
_MODE_TELLS_FROM = (6, 12)


def read_irqs(system: System, nics: Sequence[Nic], kernel: str | None) -> tuple[Irq, ...]:
    files = system.files
    tails = read_irq_tails(system)
    owners = _msi_owners(files) if tails else {}
    nodes: dict[str | None, int | None] = {None: None}
    irqs = []
    for number, tail in tails.items():
        pci, vector = _locate(tail, owners.get(number))
        if pci is not None and pci not in nodes:
            nodes[pci] = numa_node(files, pci)
        allowed, effective = _affinity(files, number)
        irqs.append(Irq(number, tail.name, allowed, effective, None, _device(tail, pci), pci, vector, nodes[pci]))
    irqs = assign_queues(system, irqs, nics)
    writable = _writable(files, irqs, kernel)
    return tuple(irq._replace(movable=writable.get(irq.number, _likely_movable(irq))) for irq in irqs)


def reread_irq(system: System, irq: Irq) -> Irq:
    allowed, effective = _affinity(system.files, irq.number)
    return irq._replace(allowed=allowed, effective=effective)


def _affinity(files: Files, number: int) -> tuple[CpuSet | None, CpuSet | None]:
    allowed, effective = f"/proc/irq/{number}/smp_affinity", f"/proc/irq/{number}/effective_affinity"
    return cpu_set(files, f"{allowed}_list", allowed), cpu_set(files, f"{effective}_list", effective) or None


def _msi_owners(files: Files) -> dict[int, str]:
    return {number: pci for pci in files.names(PCI_DIR) for number in numbered(files, f"{PCI_DIR}/{pci}/msi_irqs")}


def _locate(tail: Tail, owner: str | None) -> tuple[str | None, int | None]:
    """The PCI function and its MSI vector."""
    named = _ADDRESS.search(tail.chip) or _ADDRESS.search(tail.name)
    pci = owner or (named[0] if named else None)
    if tail.hwirq is None or "MSI" not in tail.chip:
        vfio = _VFIO_VECTOR.match(tail.name)
        return pci, int(vfio[1]) if vfio else None
    function, vector = divmod(tail.hwirq, 1 << _VECTOR_BITS)
    if pci is None and tail.chip in _PACKING_CHIPS:
        pci = f"{function >> 16:04x}:{function >> 8 & 0xFF:02x}:{function >> 3 & 0x1F:02x}.{function & 7}"
    return pci, None if pci is None else vector


def _device(tail: Tail, pci: str | None) -> str | None:
    if pci is not None and pci in tail.name and not tail.name.startswith("ahci"):
        return pci
    stem = _DEVICE.match(tail.name)
    return stem[0] if stem else pci


def _writable(files: Files, irqs: Sequence[Irq], kernel: str | None) -> Mapping[int, bool]:
    """By the files' modes, or nothing where they are all alike: on an old kernel, or in a copy that lost them."""
    stats = {irq.number: files.stat(f"/proc/irq/{irq.number}/smp_affinity_list") for irq in irqs}
    writable = {number: bool(found.mode & stat.S_IWUSR) for number, found in stats.items() if found}
    tells = any(writable.values()) and (not all(writable.values()) or kernel_release(kernel) >= _MODE_TELLS_FROM)
    return writable if tells else {}


def _likely_movable(irq: Irq) -> bool | None:
    """Only a write would prove it, so this answers only for drivers whose habit is known."""
    if irq.allowed is None:
        return None
    if _FIXED.fullmatch(irq.name):
        return False
    return True if irq.nic is not None or irq.queue is not None or irq.name.startswith("vfio-") else None
