"""The kernel's command line, as far as it keeps work off CPUs. tuitune reads it, and never writes it."""

from contextlib import suppress
from typing import NamedTuple

from tuitune.model.cpus import CpuSet, format_cpus, parse_cpus
from tuitune.model.errors import InputError

WHERE_THEY_GO = (
    "Under GRUB they go in GRUB_CMDLINE_LINUX_DEFAULT of /etc/default/grub, then run update-grub. Where "
    "`proxmox-boot-tool status` says uefi, they go in /etc/kernel/cmdline, then run `proxmox-boot-tool refresh`."
)
_BOOT_CPU = 0  # it keeps the time, so its tick never stops


class CpuOption(NamedTuple):
    flags: frozenset[str]
    cpus: CpuSet | None  # None for a list in a form that tuitune does not read, such as 2-N or 0-15:2/4

    @property
    def isolates(self) -> bool:
        """For isolcpus. With only other flags, such as managed_irq, the scheduler still balances those CPUs."""
        return not self.flags or "domain" in self.flags


def cpu_option(cmdline: str, name: str) -> CpuOption | None:
    """The last one of this name. What follows `--` is for init."""
    words = (word.partition("=") for word in f"{cmdline} ".partition(" -- ")[0].split())
    values = [value.strip('"') for key, _, value in words if key.replace("-", "_") == name]
    if not values:
        return None
    parts, cpus = values[-1].split(","), None
    flags = frozenset(part for part in parts if part.isidentifier() and part not in ("N", "all"))
    with suppress(InputError):
        cpus = parse_cpus(",".join(part for part in parts if part not in flags))
    return CpuOption(flags, cpus)


def options_to_quieten(cleared: CpuSet, online: CpuSet, cmdline: str) -> str:
    """What keeps the tick, RCU's callbacks, kernel-managed IRQs and the boot's own IRQs off these CPUs."""
    isolation = cpu_option(cmdline, "isolcpus")
    # CPUs that are taken from the scheduler now stay so.
    is_kept = isolation and isolation.isolates and cleared <= (isolation.cpus or frozenset())
    isolcpus = f"domain,managed_irq,{format_cpus(isolation.cpus or ())}" if isolation and is_kept else None
    options = {
        "nohz_full": format_cpus(cleared - {_BOOT_CPU}),
        "rcu_nocbs": format_cpus(cleared),
        "isolcpus": isolcpus or f"managed_irq,{format_cpus(cleared)}",
        "irqaffinity": format_cpus(online - cleared),
    }
    return " ".join(f"{name}={value}" for name, value in options.items() if value)


def disagreements(cleared: CpuSet, cmdline: str) -> list[str]:
    """The options of a running kernel that were meant for other CPUs."""
    found = []
    for name in ("nohz_full", "rcu_nocbs", "isolcpus", "irqaffinity"):
        if (option := cpu_option(cmdline, name)) and (cpus := option.cpus):
            if name == "irqaffinity":
                wrong, verb = cleared & cpus, "includes"
            else:
                wrong, verb = cleared - cpus - ({_BOOT_CPU} if name == "nohz_full" else set()), "leaves out"
            found += [f"{name}={format_cpus(cpus)} {verb} CPU {format_cpus(wrong)}"] if wrong else []
    return found


def missing_options(cmdline: str) -> list[str]:
    """nohz_full offloads RCU's callbacks too."""
    isolation = cpu_option(cmdline, "isolcpus")
    present = {
        "nohz_full": cpu_option(cmdline, "nohz_full"),
        "rcu_nocbs": cpu_option(cmdline, "rcu_nocbs") or cpu_option(cmdline, "nohz_full"),
        "isolcpus=managed_irq": isolation and "managed_irq" in isolation.flags,
        "irqaffinity": cpu_option(cmdline, "irqaffinity"),
    }
    return [name for name, is_there in present.items() if not is_there]
