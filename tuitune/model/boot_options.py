"""The kernel's command line, as far as it keeps work off CPUs. tuitune reads it, and never writes it."""

from contextlib import suppress
from typing import NamedTuple

from tuitune.model.cpus import CpuSet, format_cpus, parse_cpus
from tuitune.model.errors import InputError

WHERE_THEY_GO = (
    "Under GRUB they go in GRUB_CMDLINE_LINUX_DEFAULT of /etc/default/grub, then run update-grub. Where "
    '`proxmox-boot-tool status` says "configured with: uefi", they go in /etc/kernel/cmdline, then run '
    "`proxmox-boot-tool refresh`."
)
_BOOT_CPU = frozenset({0})  # it keeps the time, so its tick never stops
_FIRST_ONE_COUNTS = ("nohz_full", "domain", "managed_irq")


class BootOptions(NamedTuple):
    """None where an option is absent. A list in a form that tuitune does not read, such as 2-N, is empty."""

    nohz_full: CpuSet | None = None
    rcu_nocbs: CpuSet | None = None
    irqaffinity: CpuSet | None = None
    domain: CpuSet | None = None  # these two are flags of isolcpus
    managed_irq: CpuSet | None = None


def parse_boot_options(cmdline: str) -> BootOptions:
    """What follows `--` is for init."""
    found: dict[str, CpuSet] = {}
    for key, _, value in (word.partition("=") for word in f"{cmdline} ".partition(" -- ")[0].split()):
        parts, cpus, names = value.strip('"').split(","), CpuSet(), [key.replace("-", "_")]
        flags = [part for part in parts if part.isidentifier() and part not in ("N", "all")]
        with suppress(InputError):
            cpus = parse_cpus(",".join(part for part in parts if part not in flags))
        if key == "isolcpus":
            names = ["nohz_full" if flag == "nohz" else flag for flag in flags] or ["domain"]
        elif key in ("domain", "managed_irq"):
            continue
        for name in filter(BootOptions._fields.__contains__, names):
            found[name] = found.get(name, cpus) if name in _FIRST_ONE_COUNTS else cpus
    return BootOptions(**found)


def options_to_quieten(cleared: CpuSet, online: CpuSet, booted: BootOptions) -> str:
    """What keeps the tick, RCU's callbacks and IRQs off these CPUs. Those that are isolated now stay as quiet."""
    isolated = booted.domain or CpuSet()
    quiet = cleared | isolated
    options = [
        ("nohz_full=", quiet - _BOOT_CPU),
        ("rcu_nocbs=", quiet),
        ("isolcpus=domain,", isolated),
        ("isolcpus=managed_irq,", quiet),
        ("irqaffinity=", online - quiet),
    ]
    return " ".join(start + format_cpus(cpus) for start, cpus in options if cpus)


def disagreements(cleared: CpuSet, booted: BootOptions) -> list[str]:
    """The options of a running kernel that were meant for other CPUs."""
    keeping_off = [
        ("nohz_full=", booted.nohz_full, cleared - _BOOT_CPU),
        ("rcu_nocbs=", booted.rcu_nocbs, cleared - (booted.nohz_full or CpuSet())),
        ("isolcpus=managed_irq,", booted.managed_irq, cleared),
    ]
    found = [
        f"{start}{format_cpus(cpus)} leaves out CPU {format_cpus(wanted - cpus)}"
        for start, cpus, wanted in keeping_off
        if cpus and wanted - cpus
    ]
    if booted.irqaffinity and (included := cleared & booted.irqaffinity):
        found.append(f"irqaffinity={format_cpus(booted.irqaffinity)} includes CPU {format_cpus(included)}")
    return found


def missing_options(booted: BootOptions) -> list[str]:
    """nohz_full offloads RCU's callbacks too."""
    present = {
        "nohz_full": booted.nohz_full,
        "rcu_nocbs": booted.nohz_full if booted.rcu_nocbs is None else booted.rcu_nocbs,
        "isolcpus=managed_irq": booted.managed_irq,
        "irqaffinity": booted.irqaffinity,
    }
    return [name for name, cpus in present.items() if cpus is None]
