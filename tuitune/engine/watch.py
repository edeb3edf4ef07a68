"""Keeps a layout in force. A full look costs too much for every second, so cheap signs say when one is due."""

from collections.abc import Callable
from contextlib import suppress

from tuitune.discover.net.link_state import link_state
from tuitune.discover.scope import Part
from tuitune.discover.sysfs import NET_DIR
from tuitune.discover.tasks.threads import list_ids, read_process_stat
from tuitune.discover.vm.qemu_command import is_qemu
from tuitune.engine.consent import NO_CONSENT, Consent
from tuitune.engine.executor import Resolver
from tuitune.engine.journal.store import Journal, JournalError
from tuitune.engine.reapply import reapply_unattended
from tuitune.engine.report import Report
from tuitune.engine.resolve import scope_for
from tuitune.engine.restoring.offspring import spent_steps
from tuitune.model.errors import TuituneError
from tuitune.model.inventory import Inventory
from tuitune.model.layout import Layout
from tuitune.model.tasks import Process
from tuitune.settings.knobs.base import Outcome
from tuitune.system.base import System

_TICK_SECONDS = 1.0
# Nothing announces another program's write, so a full look comes anyway: less often on a larger machine.
_THINGS_A_SECOND = 100
# What is refused is tried again at longer and longer intervals, up to this.
_LONGEST_WAIT_SECONDS = 60.0
# A new process may yet exec or rename itself, and a new VM be claimed by its manager.
_SETTLING_TICKS = 3
_JOURNAL_SLACK_BYTES = 256 << 10


def watch(
    system: System, layout: Layout, entry_id: int, tell: Callable[[Report], None], consent: Consent = NO_CONSENT
) -> None:
    """Returns once that apply is reverted. It interrupts traffic only where `consent` allows."""
    resolver, signs, journal = Resolver(system, layout), _Signs(system, layout), Journal(system)
    told, backoff, compact_at = Report("Reapplied", entry_id), 0.0, _JOURNAL_SLACK_BYTES
    resolver.look()
    while report := _mend(system, resolver, entry_id, consent):
        is_stuck = any(row.outcome == Outcome.REFUSED for row in report.rows)
        if report.rows and journal.size() > compact_at:
            _compact(system, journal)
            compact_at = 2 * journal.size() + _JOURNAL_SLACK_BYTES
        stamp = journal.stamp()
        if (report.rows or report.notes) and (report != told or (report.rows and not is_stuck)):
            tell(report)
        told = report
        backoff = min(2 * backoff + _TICK_SECONDS, _LONGEST_WAIT_SECONDS) if is_stuck else 0.0
        inventory = resolver.inventory
        due = system.now() + max(backoff, (len(inventory.hops) + len(inventory.processes)) / _THINGS_A_SECOND)
        signs.follow(inventory)
        system.sleep(_TICK_SECONDS)
        while not signs.have_changed() and system.now() < due and journal.stamp() == stamp:
            system.sleep(_TICK_SECONDS)


def _mend(system: System, resolver: Resolver, entry_id: int, consent: Consent) -> Report | None:
    try:
        return reapply_unattended(system, resolver, entry_id, consent)
    except TuituneError as error:
        # A full disk, a held lock or a silent daemon may pass.
        return Report("Reapplied", entry_id, notes=[str(error)])


class _Signs:
    """Link and channel changes, new threads where the layout has pins, and new processes that it may name."""

    def __init__(self, system: System, layout: Layout) -> None:
        self._files = system.files
        self._scope = scope_for(layout)
        self._threads: dict[int, set[int]] = {}
        self._ports: list[str] = []
        self._devices: object = None
        self._ages = dict.fromkeys(list_ids(self._files, "/proc"), _SETTLING_TICKS)

    def follow(self, inventory: Inventory) -> None:
        pids = {process.pid for process in inventory.processes if self._scope.names_process(process)}
        pids.update(vm.pid for vm in inventory.vms if self._scope.names_vm(vm))
        processes = (inventory.process_by_pid[pid] for pid in pids & inventory.process_by_pid.keys())
        self._threads = {process.pid: {thread.tid for thread in process.threads} for process in processes}
        self._ports = [nic.name for nic in inventory.nics if nic.kind in ("port", "bond")]

    def have_changed(self) -> bool:
        """Since the last call, so that a change during a look is not missed."""
        before, self._devices = self._devices, self._read_devices()
        return (
            self._has_new_process()
            or self._devices != before
            or any(list_ids(self._files, f"/proc/{pid}/task") - tids for pid, tids in self._threads.items())
        )

    def _read_devices(self) -> object:
        files = self._files
        online = files.text("/sys/devices/system/cpu/online")
        if not self._scope.parts & (Part.IRQS | Part.NIC_DETAILS):
            return online
        links = [link_state(files, port) for port in self._ports]
        return online, links, set(files.names(NET_DIR)), set(files.names("/proc/irq"))

    def _has_new_process(self) -> bool:
        self._ages = {pid: self._ages.get(pid, 0) + 1 for pid in list_ids(self._files, "/proc")}
        return any(self._matters(pid) for pid, age in self._ages.items() if age <= _SETTLING_TICKS)

    def _matters(self, pid: int) -> bool:
        stat = read_process_stat(self._files, pid)
        if stat is None:
            return False
        is_of_vm = stat.name.startswith("vhost-") or is_qemu(self._files.link(f"/proc/{pid}/exe") or stat.name)
        is_named = self._scope.names_process(Process(pid, stat.name))
        return is_named or stat.name == "irqbalance" or (is_of_vm and Part.VMS in self._scope.parts)


def _compact(system: System, journal: Journal) -> None:
    """Short-lived threads and a fight with another program would grow the journal without end."""
    with suppress(JournalError), journal.locked():
        for entry in journal.open_entries():
            if entry.is_in_force:
                journal.compact(entry, spent_steps(system, entry))
