"""Interrupts as x86 handles them: one vector on one CPU, which moves only when it must."""

import errno
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import count

from tuitune.model.cpus import CpuSet, format_cpus
from tuitune.simulator.kernel.counters import Counter
from tuitune.simulator.kernel.cpus import Cpus
from tuitune.simulator.kernel.sysfs import Attribute, Entries, Later, Raw, Sysfs
from tuitune.system.files import os_error

_FIRST_MSI = 32
_COLUMN = 11
_WRAP = 2**32


@dataclass
class Irq:
    number: int
    name: str
    chip: str
    vector: int
    node: int
    managed: bool
    allowed: CpuSet
    effective: int
    rate: float = 0.0  # interrupts a second
    steady: bool = False  # held at a throttle's ceiling
    deferred_at: float | None = None  # when a move that waits for the next interrupt was asked for
    counts: dict[int, Counter] = field(default_factory=dict)  # by CPU
    quiet_row: str | None = None


class Irqs:
    def __init__(self, files: Sysfs, cpus: Cpus, now: Callable[[], float], *, hides_managed: bool) -> None:
        """`hides_managed` is Linux 6.1, where a managed IRQ's files look writable."""
        self.by_number: dict[int, Irq] = {}
        self.default = cpus.possible
        self.vectors_per_cpu = 200
        self.remapping = True  # without it, a move waits for the next interrupt
        self._files = files
        self._cpus = cpus
        self._now = now
        self._hides_managed = hides_managed
        self._vectors = [0] * len(cpus.each)
        self._next_free = _FIRST_MSI
        files.mount("/proc", {"interrupts": Raw(self._table)})
        default = Attribute(lambda: cpus.mask(self.default), self._store_default)
        files.mount("/proc/irq", {"default_smp_affinity": default})

    def add(
        self,
        name: str,
        pci: str | None = None,
        vector: int = 0,
        *,
        node: int = -1,
        cpus: CpuSet | None = None,
        managed: bool = False,
        number: int | None = None,
    ) -> Irq:
        if number is None:
            number = next(free for free in count(self._next_free) if free not in self.by_number)
            self._next_free = number + 1
        allowed = cpus or self.default
        chip = f"{'IR-' if self.remapping else ''}{f'PCI-MSIX-{pci}' if pci else 'IO-APIC'}"
        effective = self._with_fewest_vectors(allowed & self._cpus.online or self._cpus.online, node)
        irq = Irq(number, name, chip, vector if pci else number, node, managed, allowed, effective)
        irq.counts[effective] = Counter(1)
        self._vectors[effective] += 1
        self.by_number[number] = irq
        self._files.mount("/proc/irq", {str(number): Later(partial(self._proc_directory, irq))})
        self._files.mount("/sys/kernel/irq", {str(number): Later(partial(self._sys_directory, irq))})
        return irq

    def remove(self, irq: Irq) -> None:
        del self.by_number[irq.number]
        self._vectors[irq.effective] -= 1
        self._next_free = min(self._next_free, max(irq.number, _FIRST_MSI))
        self._files.remove(f"/proc/irq/{irq.number}")
        self._files.remove(f"/sys/kernel/irq/{irq.number}")

    def named(self, name: str) -> Irq:
        return next(irq for irq in self.by_number.values() if irq.name == name)

    def set_affinity(self, irq: Irq, cpus: CpuSet) -> None:
        usable = cpus & self._cpus.online
        if not usable:
            raise os_error(errno.EINVAL)
        if not self.remapping:
            irq.allowed, irq.deferred_at = cpus, self._now()
        elif self._retarget(irq, usable):
            irq.allowed = cpus
        else:
            raise os_error(errno.ENOSPC)

    def finish_moves(self, now: float) -> bool:
        """Makes the moves that an interrupt has come for. One that finds no vector fails unreported."""
        if self.remapping:
            return False
        due = [irq for irq in self.by_number.values() if irq.deferred_at is not None and irq.deferred_at < now]
        due = [irq for irq in due if irq.rate]
        for irq in due:
            irq.deferred_at = None
            self._retarget(irq, irq.allowed & self._cpus.online or self._cpus.online)
        return bool(due)

    def follow_hotplug(self) -> None:
        online = self._cpus.online
        for irq in self.by_number.values():
            irq.quiet_row = None
            if irq.effective not in online:
                if not irq.allowed & online and not irq.managed:
                    irq.allowed = online
                self._retarget(irq, irq.allowed & online or online)

    def _retarget(self, irq: Irq, usable: CpuSet) -> bool:
        if irq.effective in usable:
            return True
        target = self._with_fewest_vectors(usable, irq.node)
        if self._vectors[target] >= self.vectors_per_cpu:
            return False
        self._vectors[irq.effective] -= 1
        self._vectors[target] += 1
        irq.effective = target
        return True

    def _with_fewest_vectors(self, usable: CpuSet, node: int) -> int:
        near = usable & self._cpus.on_node(node) if len(usable) > 1 else usable
        return min(sorted(near or usable), key=self._vectors.__getitem__)

    def _store_default(self, text: str) -> None:
        cpus = self._cpus.parse_mask(text)
        if not cpus & self._cpus.online:
            raise os_error(errno.EINVAL)
        self.default = cpus

    def _proc_directory(self, irq: Irq) -> Entries:
        def store(parse: Callable[[str], CpuSet], text: str) -> None:
            if irq.managed:
                raise os_error(errno.EIO if self._hides_managed else errno.EPERM)
            self.set_affinity(irq, parse(text))

        def effective() -> CpuSet:
            if not self.remapping:
                self._now()  # which makes the moves that are due
            return frozenset({irq.effective})

        cpus = self._cpus
        mode = 0o444 if irq.managed and not self._hides_managed else None
        return {
            "smp_affinity_list": Attribute(lambda: format_cpus(irq.allowed), partial(store, cpus.parse_list), mode),
            "smp_affinity": Attribute(lambda: cpus.mask(irq.allowed), partial(store, cpus.parse_mask), mode),
            "effective_affinity_list": Attribute(lambda: format_cpus(effective())),
            "effective_affinity": Attribute(lambda: cpus.mask(effective())),
            "node": irq.node,
            irq.name: {},
        }

    def _sys_directory(self, irq: Irq) -> Entries:
        def per_cpu() -> str:
            now = self._now()
            counts = {cpu: int(counter.at(now)) % _WRAP for cpu, counter in irq.counts.items()}
            return ",".join(str(counts.get(cpu, 0)) for cpu in range(len(self._vectors)))

        return {
            "actions": irq.name,
            "chip_name": irq.chip,
            "hwirq": irq.vector,
            "name": "edge",
            "type": "edge",
            "per_cpu_count": Attribute(per_cpu),
        }

    def _table(self) -> str:
        now = self._now()
        column_of = {cpu: column for column, cpu in enumerate(sorted(self._cpus.online))}
        zeros = f"{0:>10} " * len(column_of)
        rows = [" " * 12 + "".join(f"CPU{cpu:<8}" for cpu in column_of) + "\n"]
        for number in sorted(self.by_number):
            irq = self.by_number[number]
            rows.append(irq.quiet_row or _row(irq, now, zeros, column_of))
            irq.quiet_row = None if irq.rate else rows[-1]
        cpus = [self._cpus.each[cpu] for cpu in column_of]
        timers = "".join([f"{int(cpu.timers.at(now)) % _WRAP:>10} " for cpu in cpus])
        ipis = "".join([f"{int(cpu.ipis.at(now)) % _WRAP:>10} " for cpu in cpus])
        rows.append(f" NMI: {zeros}  Non-maskable interrupts\n LOC: {timers}  Local timer interrupts\n")
        rows.append(f" RES: {ipis}  Rescheduling interrupts\n")
        rows.append(f" ERR: {0:>10}\n MIS: {0:>10}\n")
        return "".join(rows)


def _row(irq: Irq, now: float, zeros: str, column_of: dict[int, int]) -> str:
    counts = zeros
    for cpu, counter in irq.counts.items():
        if cpu in column_of:
            start = column_of[cpu] * _COLUMN
            counts = f"{counts[:start]}{int(counter.at(now)) % _WRAP:>10} {counts[start + _COLUMN :]}"
    return f"{irq.number:>4}: {counts} {irq.chip} {irq.vector:>4}-edge      {irq.name}\n"
