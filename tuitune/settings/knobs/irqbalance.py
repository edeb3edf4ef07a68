"""Keeps irqbalance off the IRQs that a layout pins."""

import errno
from collections.abc import Iterable
from dataclasses import dataclass, replace

from tuitune.discover.tasks.processes import find_pids, read_thread_unless_gone
from tuitune.model.cpus import format_cpu_order
from tuitune.model.layout import Layout, SettingKey
from tuitune.settings.knobs.base import Knob, Outcome, Value, VanishedError
from tuitune.system.base import System

STOP_KEY = SettingKey("host", "", "irqbalance")
STOP_IRQBALANCE = Layout(settings={STOP_KEY: "stop"})
STOP_ADVICE = 'stop it as part of the apply, with --stop-irqbalance or with irqbalance = "stop" under [host]'

# Up to 1.9.4 the daemon cuts a command here without a word.
_SAFE_COMMAND_BYTES = 500
_START_SECONDS = 2


@dataclass(frozen=True)
class IrqbalanceBans(Knob):
    """The daemon bans numbers, whatever IRQs come and go, so the old numbers are what a revert gives back."""

    kind = "irqbalance-bans"
    if_inexact = Outcome.REFUSED
    pid: int

    def read(self, system: System) -> Value:
        banned = system.services.irqbalance_bans(self.pid)
        if banned is not None:
            return sorted(banned)
        daemon = read_thread_unless_gone(system, self.pid, self.pid)
        if daemon and daemon.name == "irqbalance":
            raise OSError(errno.ETIMEDOUT, "irqbalance does not answer")
        raise VanishedError

    def write(self, system: System, value: Value) -> None:
        system.control.set_irqbalance_bans(self.pid, frozenset(value))

    def is_halfway(self, original: Value, wanted: Value, found: Value) -> bool:
        return not fits_one_command(wanted)

    def show(self, value: Value) -> str:
        return format_cpu_order(value) or "none"


@dataclass(frozen=True)
class IrqbalanceService(Knob):
    kind = "irqbalance-service"
    if_inexact = Outcome.REFUSED

    def read(self, system: System) -> Value:
        daemons = (read_thread_unless_gone(system, pid, pid) for pid in find_pids(system, "irqbalance"))
        return "running" if any(daemon and daemon.uid == 0 for daemon in daemons) else "stopped"

    def write(self, system: System, value: Value) -> None:
        system.control.run("systemctl", "start" if value == "running" else "stop", "irqbalance")
        # systemd calls a simple service started before its program has a name.
        system.wait_until(lambda: self.read(system) == value, _START_SECONDS)


def with_irqbalance_stopped(layout: Layout) -> Layout:
    return replace(layout, settings={**layout.settings, **STOP_IRQBALANCE.settings})


def fits_one_command(irqs: Iterable[int]) -> bool:
    return len("settings ban irqs") + sum(len(f" {irq}") for irq in irqs) < _SAFE_COMMAND_BYTES
