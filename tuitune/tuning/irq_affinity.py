"""The CPUs that an IRQ may be delivered to."""

import errno
from dataclasses import dataclass, field

from tuitune.discover.interrupts import read_irq_names
from tuitune.model.cpus import format_cpus, parse_cpus
from tuitune.model.devices import Irq
from tuitune.system.base import System
from tuitune.tuning.knob import Knob, Outcome, Value, VanishedError

_MOVE_SECONDS = 0.25
_POLL_SECONDS = 0.005
_KERNEL_MANAGED = "it is kernel-managed"
_REFUSALS = {
    errno.EPERM: _KERNEL_MANAGED,
    errno.EIO: _KERNEL_MANAGED,
    errno.ENOSPC: "the vector table of those CPUs is full; spread the IRQs over more CPUs",
    errno.EINVAL: "none of those CPUs is online",
}


@dataclass(frozen=True)
class IrqAffinity(Knob):
    """Drivers renumber their IRQs, so the number is only where to look first."""

    kind = "irq"
    name: str
    pci: str | None  # only for MSI
    index: int  # its MSI vector, or else its number
    number: int = field(compare=False)

    @classmethod
    def of(cls, irq: Irq) -> "IrqAffinity":
        if irq.pci is None or irq.vector is None:
            return cls(irq.name, None, irq.number, irq.number)
        return cls(irq.name, irq.pci, irq.vector, irq.number)

    def read(self, system: System) -> Value:
        allowed = system.files.cpus(f"{self._folder(system)}/smp_affinity_list")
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

    def differs_in_detail(self, system: System, original: Value) -> bool:
        home: str = original["effective"]
        return home.isdigit() and int(home) in parse_cpus(original["cpus"]) and home != self._effective(system)

    def judge(self, system: System, wanted: Value, found: Value) -> Outcome:
        if found != wanted:
            return Outcome.NARROWED
        return Outcome.EFFECTIVE if parse_cpus(self._effective(system)) <= parse_cpus(wanted) else Outcome.PENDING

    def is_halfway(self, original: Value, wanted: Value, found: Value) -> bool:
        return bool(found == original["effective"])

    def is_immovable(self, error: OSError) -> bool:
        return self.explain(error) == _KERNEL_MANAGED

    def explain(self, error: OSError) -> str | None:
        return _REFUSALS.get(error.errno or 0)

    def _send_home(self, system: System, home: str) -> None:
        try:
            self.write(system, home)
        except OSError:
            return  # that CPU is offline or full now, and the mask still matters
        deadline = system.now() + _MOVE_SECONDS
        while self._effective(system) != home and system.now() < deadline:
            system.sleep(_POLL_SECONDS)

    def _effective(self, system: System) -> str:
        return system.files.text(f"{self._folder(system)}/effective_affinity_list") or ""

    def _folder(self, system: System) -> str:
        return f"/proc/irq/{self._find(system)}"

    def _find(self, system: System) -> int:
        vectors = f"/sys/bus/pci/devices/{self.pci}/msi_irqs"
        actions = _actions(system, self.number)
        is_owned = self.pci is None or system.files.exists(f"{vectors}/{self.number}")
        # Handlers come and go, as when an interface is down or a line is shared, and the IRQ keeps its mask.
        if is_owned and actions is not None and (not actions or _handlers(actions) & _handlers(self.name)):
            return self.number
        if self.pci and (siblings := system.files.names(vectors)) and _actions(system, int(siblings[0])) is not None:
            named = [int(irq) for irq in siblings if _actions(system, int(irq)) == self.name]
        else:
            named = [irq for irq, name in read_irq_names(system).items() if name == self.name]
        if self.number not in named and len(named) != 1:
            raise VanishedError
        return self.number if self.number in named else named[0]


def _actions(system: System, number: int) -> str | None:
    return system.files.text(f"/sys/kernel/irq/{number}/actions")


def _handlers(names: str) -> set[str]:
    return {name.strip() for name in names.split(",")}
