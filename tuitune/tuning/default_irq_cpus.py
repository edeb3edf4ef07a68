"""The mask that new IRQs start with."""

from dataclasses import dataclass

from tuitune.model.cpus import format_cpus, format_mask, parse_cpus, parse_mask
from tuitune.system.base import System
from tuitune.tuning.knob import Knob, Value

_PATH = "/proc/irq/default_smp_affinity"


@dataclass(frozen=True)
class DefaultIrqCpus(Knob):
    kind = "default-irq-cpus"

    def read(self, system: System) -> Value:
        return format_cpus(parse_mask(system.files.read(_PATH)))

    def write(self, system: System, value: Value) -> None:
        system.control.write(_PATH, format_mask(parse_cpus(value)))
