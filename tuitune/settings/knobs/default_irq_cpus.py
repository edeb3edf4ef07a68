"""The mask that new IRQs start with."""

from collections.abc import Iterator
from dataclasses import dataclass

from tuitune.discover.tasks.threads import list_ids
from tuitune.model.cpus import CpuSet, format_cpus, format_mask, parse_cpus, parse_mask
from tuitune.settings.knobs.base import Knob, Value
from tuitune.settings.knobs.irq_affinity import IrqAffinity, describe_irq, first_mask
from tuitune.system.base import System

_PATH = "/proc/irq/default_smp_affinity"


@dataclass(frozen=True)
class DefaultIrqCpus(Knob):
    kind = "default-irq-cpus"

    def read(self, system: System) -> Value:
        return format_cpus(parse_mask(system.files.read(_PATH)))

    def write(self, system: System, value: Value) -> None:
        system.control.write(_PATH, format_mask(parse_cpus(value)))

    def original(self, system: System) -> Value:
        """With the IRQs that have a mask of their own, which they cannot have inherited."""
        default = self.read(system)
        masks = {number: format_cpus(mask) for number, mask in _masks(system)}
        return {"cpus": default, "irqs": {_line(system, irq): mask for irq, mask in masks.items() if mask != default}}

    def value_of(self, original: Value) -> Value:
        return original if isinstance(original, str) else original["cpus"]

    def restore(self, system: System, original: Value) -> None:
        self.write(system, self.value_of(original))

    def narrowed_irqs(
        self, system: System, original: Value, wanted: Value
    ) -> Iterator[tuple[IrqAffinity, str, str | None]]:
        """Each that started under `wanted`, its mask, and the one that it would have had.

        That is None for a journal of the first release, which does not say what IRQs there were.
        """
        before, narrowed = parse_cpus(self.value_of(original)), parse_cpus(wanted)
        for number, mask in _masks(system):
            if not mask <= narrowed or mask not in (narrowed, first_mask(system, number, narrowed)):
                continue
            hint = system.files.strict.text(f"/proc/irq/{number}/affinity_hint")
            released = first_mask(system, number, before)
            if released == mask or (hint and parse_mask(hint) == mask):
                continue
            knob = IrqAffinity(describe_irq(system, number, "actions") or "", None, number, number)
            if isinstance(original, str):
                yield knob, format_cpus(mask), None
            elif original["irqs"].get(_line(system, number)) != format_cpus(mask):
                yield knob, format_cpus(mask), format_cpus(released)


def _masks(system: System) -> Iterator[tuple[int, CpuSet]]:
    files = system.files.strict
    for number in sorted(list_ids(files, "/proc/irq")):
        if mask := files.cpus(f"/proc/irq/{number}/smp_affinity_list"):
            yield number, mask


def _line(system: System, number: int) -> str:
    """What outlasts an IRQ's number. For MSI, either the chip's name or the hwirq holds the device's address."""
    return f"{describe_irq(system, number, 'chip_name')} {describe_irq(system, number, 'hwirq') or number}"
