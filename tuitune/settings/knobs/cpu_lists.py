"""The kernel's own lists of CPUs, which change under a pin. A failed read raises OSError."""

from typing import Literal

from tuitune.model.cpus import CpuSet, parse_cpus
from tuitune.system.base import System

CPU_DIR = "/sys/devices/system/cpu"


def cpu_list(system: System, name: Literal["online", "present", "possible"]) -> CpuSet:
    return parse_cpus(system.files.read(f"{CPU_DIR}/{name}"))
