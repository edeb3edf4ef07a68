"""Settings of the host as a whole and of each CPU. None is unknown or absent."""

import re
from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from tuitune.model.cpus import CpuSet


class IdleState(NamedTuple):
    number: int
    name: str
    latency_us: int
    disabled: bool


class CpuPower(NamedTuple):
    idle_states: tuple[IdleState, ...] = ()
    governor: str | None = None
    governors: tuple[str, ...] = ()
    energy_preference: str | None = None
    energy_preferences: tuple[str, ...] = ()
    policy: CpuSet = frozenset()  # the CPUs that share its governor


class Hugepages(NamedTuple):
    node: int
    size_kib: int
    total: int
    free: int
    surplus: int = 0  # of `total`, those that go back to the kernel once they are free


class Irqbalance(NamedTuple):
    pid: int
    banned: frozenset[int] | None  # None where its socket cannot be asked


class Host(NamedTuple):
    name: str | None = None
    kernel: str | None = None
    cmdline: str | None = None
    hypervisor: str | None = None  # "kvm" or another name, when this machine is itself a guest
    default_irq_cpus: CpuSet | None = None
    irqbalance: Irqbalance | None = None
    hugepages: tuple[Hugepages, ...] = ()
    halt_poll_ns: int | None = None
    idle_driver: str | None = None
    idle_governor: str | None = None
    haltpoll: Mapping[str, str] = MappingProxyType({})  # the guest governor's parameters
    mitigations: Mapping[str, str] = MappingProxyType({})  # vulnerability to the kernel's line


def kernel_release(kernel: str | None) -> tuple[int, ...]:
    """(6, 12) for 6.12.9-pve. What is unknown compares as old."""
    return tuple(map(int, re.findall(r"[0-9]{1,4}", kernel or "")[:2]))
