"""The CPUs that an IRQ may be delivered to."""

import errno
import stat
from dataclasses import dataclass
from posixpath import basename

from tuitune.discover.sysfs import CPU_DIR, NODE_DIR, PCI_DIR, cpu_list
from tuitune.discover.tasks.threads import list_ids
from tuitune.model.cpus import CpuSet, format_cpus, parse_cpus
from tuitune.model.devices import Irq
from tuitune.settings.knobs.base import Knob, Outcome, Value, VanishedError
from tuitune.system.base import System

_MOVE_SECONDS = 0.25
_POLL_SECONDS = 0.005
# Before Linux 6.2, the bits of a hwirq above these hold the device's address.
_VECTORS = 1 << 11
# The chips of wired interrupts, whose numbers last as long as the boot.
_WIRED_CHIPS = ("IO-APIC", "XT-PIC", "GIC", "PLIC")
_KERNEL_MANAGED = "it is kernel-managed"
_REFUSALS = {
    errno.EPERM: _KERNEL_MANAGED,
    errno.EIO: _KERNEL_MANAGED,
    errno.ENOSPC: "the vector table of those CPUs is full; spread the IRQs over more CPUs",
    errno.EINVAL: "none of those CPUs is online",
}


@dataclass(frozen=True, eq=False)
class IrqAffinity(Knob):
    """An IRQ is its device and vector. Drivers renumber it, and rename its handler with the port."""

    kind = "irq"
    name: str
    pci: str | None  # only for MSI
    index: int  # its MSI vector, or else its number
    number: int  # where to look first

    def __eq__(self, other: object) -> bool:
        return isinstance(other, IrqAffinity) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    @property
    def _identity(self) -> tuple[str, int]:
        return self.pci or self.name, self.index

    @classmethod
    def of(cls, irq: Irq) -> "IrqAffinity":
        if irq.pci is None or irq.vector is None:
            return cls(irq.name, None, irq.number, irq.number)
        return cls(irq.name, irq.pci, irq.vector, irq.number)

    def read(self, system: System) -> Value:
        allowed = system.files.strict.cpus(f"{self._folder(system)}/smp_affinity_list")
        if allowed is None:
            raise VanishedError
        return format_cpus(allowed)

    def write(self, system: System, value: Value) -> None:
        system.control.write(f"{self._folder(system)}/smp_affinity_list", value)

    def original(self, system: System) -> Value:
        return {"cpus": self.read(system), "effective": self._effective(system)}

    def value_of(self, original: Value) -> Value:
        return original["cpus"]

    def restore(self, system: System, original: Value) -> None:
        """An IRQ stays where it is while its mask allows that, so it is first sent to its old CPU alone."""
        if self.differs_in_detail(system, original):
            self._send_home(system, original["effective"])
        self.write(system, original["cpus"])

    def reinstate(self, system: System, original: Value) -> None:
        """Some drivers reset their IRQs' masks whenever they restart."""
        self.restore(system, original)

    def differs_in_detail(self, system: System, original: Value) -> bool:
        home: str = original["effective"]
        return home.isdigit() and int(home) in parse_cpus(original["cpus"]) and home != self._effective(system)

    def judge(self, system: System, wanted: Value, found: Value) -> Outcome:
        if found != wanted:
            return Outcome.NARROWED
        return Outcome.EFFECTIVE if parse_cpus(self._effective(system)) <= parse_cpus(wanted) else Outcome.PENDING

    def is_halfway(self, original: Value, wanted: Value, found: Value) -> bool:
        return bool(found == original["effective"])

    def is_kernels_version_of(self, system: System, value: Value, found: Value) -> bool:
        """An IRQ whose last CPU goes offline gets those that are online, and keeps them when that CPU is back."""
        asked, cpus, online = parse_cpus(value), parse_cpus(found), cpu_list(system.files, "online")
        if cpus <= asked:
            return cpus == first_mask(system, self.find(system), asked)
        if asked.isdisjoint(online) and online <= cpus:
            return True
        # Turning SMT off takes other CPUs along, but leaves one of each core.
        cores = (f"{CPU_DIR}/cpu{cpu}/topology/thread_siblings_list" for cpu in online - asked - cpus)
        has_all_others = all(cpus & (system.files.strict.cpus(core) or frozenset()) for core in cores)
        return cpus.isdisjoint(asked) and len(cpus) > len(asked) and has_all_others

    def is_immovable(self, error: OSError) -> bool:
        return self.explain(error) == _KERNEL_MANAGED

    def explain(self, error: OSError) -> str | None:
        return _REFUSALS.get(error.errno or 0)

    def has_handler(self, system: System) -> bool:
        return bool(describe_irq(system, self.find(system), "actions"))

    def _send_home(self, system: System, home: str) -> None:
        try:
            self.write(system, home)
        except OSError:
            return  # that CPU is offline or full now, and the mask still matters
        if not self.has_handler(system):
            return  # it gets a CPU when it gets a handler
        system.wait_until(lambda: self._effective(system) == home, _MOVE_SECONDS, _POLL_SECONDS)

    def _effective(self, system: System) -> str:
        return system.files.strict.text(f"{self._folder(system)}/effective_affinity_list") or ""

    def _folder(self, system: System) -> str:
        return f"/proc/irq/{self.find(system)}"

    def find(self, system: System) -> int:
        """Its number now."""
        numbers = self._on_its_device(system) if self.pci else self._by_handler(system)
        if self.number not in numbers and len(numbers) != 1:
            raise VanishedError
        return self.number if self.number in numbers else numbers[0]

    def _on_its_device(self, system: System) -> list[int]:
        files, folder = system.files.strict, f"{PCI_DIR}/{self.pci}/msi_irqs"
        if files.text(f"{folder}/{self.number}") is not None and _vector(system, self.number) == self.index:
            return [self.number]
        numbers = sorted(list_ids(files, folder))
        same_vector = [number for number in numbers if _vector(system, number) == self.index]
        if len(same_vector) == 1:
            return same_vector
        return [number for number in same_vector or numbers if describe_irq(system, number, "actions") == self.name]

    def _by_handler(self, system: System) -> list[int]:
        actions = describe_irq(system, self.number, "actions")
        # Handlers come and go, as when an interface is down or a line is shared, and the IRQ keeps its mask.
        if actions is not None and (not actions or _handlers(actions) & _handlers(self.name)):
            return [self.number]
        if any(chip in (describe_irq(system, self.number, "chip_name") or "") for chip in _WIRED_CHIPS):
            return [self.number]
        numbers = list_ids(system.files.strict, "/sys/kernel/irq")
        return [irq for irq in numbers if _handlers(describe_irq(system, irq, "actions") or "") == _handlers(self.name)]


def movable_vectors(system: System, device: str) -> list[IrqAffinity]:
    """Of a PCI device, given by its directory. A port that is down has no handlers, and its IRQs keep their masks."""
    knobs = []
    for number in sorted(list_ids(system.files.strict, f"{device}/msi_irqs")):
        mask, vector = system.files.stat(f"/proc/irq/{number}/smp_affinity_list"), _vector(system, number)
        if mask and mask.mode & stat.S_IWUSR and vector is not None:
            knobs.append(IrqAffinity(describe_irq(system, number, "actions") or "", basename(device), vector, number))
    return knobs


def describe_irq(system: System, number: int, attribute: str) -> str | None:
    return system.files.strict.text(f"/sys/kernel/irq/{number}/{attribute}")


def first_mask(system: System, number: int, default: CpuSet) -> CpuSet:
    """What the kernel makes of the default mask when it starts an IRQ: the online part, on its own node if it can."""
    files, online = system.files.strict, cpu_list(system.files, "online")
    usable = default & online or online
    near = files.cpus(f"{NODE_DIR}/node{files.text(f'/proc/irq/{number}/node')}/cpulist")
    return usable & (near or usable) or usable


def _vector(system: System, number: int) -> int | None:
    hwirq = describe_irq(system, number, "hwirq") or ""
    is_told = hwirq.isdecimal() and "MSI" in (describe_irq(system, number, "chip_name") or "")
    return int(hwirq) % _VECTORS if is_told else None


def _handlers(names: str) -> set[str]:
    return {name.strip() for name in names.split(",")}
