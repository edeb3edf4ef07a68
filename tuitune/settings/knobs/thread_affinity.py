"""The CPUs that a thread may run on, set directly or through libvirt."""

import errno
import os
from dataclasses import dataclass

from tuitune.discover.sysfs import cpu_list
from tuitune.discover.tasks.processes import read_thread_unless_gone
from tuitune.discover.tasks.threads import Cpuset, find_cpuset, read_thread_stat
from tuitune.model.cpus import CpuSet, format_cpus, parse_cpus
from tuitune.model.tasks import Thread
from tuitune.settings.knobs.base import Knob, Value, VanishedError
from tuitune.system.base import System
from tuitune.system.files import Files

_REFUSALS = {
    errno.EINVAL: "it is held by its cpuset, or none of those CPUs is online",
    errno.EBUSY: "it is a SCHED_DEADLINE thread, which must keep all its CPUs",
    errno.EPERM: "it belongs to another user, which needs root",
}


@dataclass(frozen=True)
class ThreadAffinity(Knob):
    kind = "thread"
    pid: int
    tid: int
    started: int  # tells it from a later thread with the same id

    @classmethod
    def of(cls, thread: Thread) -> "ThreadAffinity":
        return ThreadAffinity(thread.pid, thread.tid, thread.started)

    def read(self, system: System) -> Value:
        return format_cpus(self._allowed(system))

    def write(self, system: System, value: Value) -> None:
        thread, cpus = self._thread(system), parse_cpus(value)
        try:
            self._request(system, cpus)
        except OSError as error:
            if error.errno == errno.EINVAL and (cgroup := thread.cgroup_against(cpus)):
                raise OSError(errno.ERANGE, f"it is held by its cpuset ({cgroup})") from None
            raise

    def original(self, system: System) -> Value:
        """With its cpuset."""
        thread = self._thread(system)
        return {
            "cpus": format_cpus(thread.allowed or ()),
            "cpuset": format_cpus(thread.cpuset or cpu_list(system.files, "online")),
            **inheritance_clues(system, self.pid, self.tid),
        }

    def value_of(self, original: Value) -> Value:
        return original["cpus"]

    def restore(self, system: System, original: Value) -> None:
        """Linux remembers a request since 6.2, so a thread that had its whole cpuset must ask for every CPU."""
        thread, online, cpus = self._thread(system), cpu_list(system.files, "online"), parse_cpus(original["cpus"])
        cpuset, possible = thread.cpuset or online, cpu_list(system.files, "possible")
        followed = followed_cpuset(original, cpuset, online)
        try:
            if followed or cpus.isdisjoint(cpuset):  # the kernel refuses the latter, but the pin can come off
                self._request(system, possible)
            # Offline CPUs that it had been denied are the one sign of a pin that covers the whole cpuset.
            if not followed or (followed == cpuset and possible != online and not self._allowed(system) <= cpus):
                self._request(system, cpus)
        except OSError as error:
            if thread.allowed != cpus or error.errno == errno.ENOMEM:
                raise
            return  # it never took the pin either
        if offline := (cpus & parse_cpus(original.get("cpuset", ""))) - online:
            self._check_kept(system, offline)

    def differs_in_detail(self, system: System, original: Value) -> bool:
        """A request that a cpuset or an offline CPU overrides does not show, and comes back with the CPU."""
        return True

    def is_kernels_version_of(self, system: System, value: Value, found: Value) -> bool:
        """The whole cpuset is what is left when a mask's CPUs go, and before Linux 6.2 when the cpuset changes."""
        online = cpu_list(system.files, "online")
        cpuset = self._thread(system).cpuset or online
        return parse_cpus(found) & online in (parse_cpus(value) & cpuset, cpuset)

    def is_halfway(self, original: Value, wanted: Value, found: Value) -> bool:
        """A restore on Linux 6.1 leaves offline CPUs out, which are at most half when SMT is turned off."""
        cpus, masks = parse_cpus(found), (parse_cpus(original.get(key, "")) for key in ("cpus", "cpuset"))
        lacks_offline_cpus = any(cpus < mask and 2 * len(cpus) >= len(mask) for mask in masks)
        return cpus < parse_cpus(wanted) or lacks_offline_cpus

    def is_immovable(self, error: OSError) -> bool:
        return error.errno == errno.EBUSY

    def explain(self, error: OSError) -> str | None:
        return _REFUSALS.get(error.errno or 0)

    def _request(self, system: System, cpus: CpuSet) -> None:
        try:
            system.control.set_affinity(self.tid, cpus)
        except ProcessLookupError:
            raise VanishedError from None

    def _check_kept(self, system: System, offline: CpuSet) -> None:
        """A cpuset hands a CPU back when it comes online. The root cpuset does not."""
        cpuset = self._cpuset(system)
        is_root = cpuset is None or (cpuset.is_top and not system.files.exists(f"{cpuset.folder}/cgroup.type"))
        if is_root and (lost := offline - self._allowed(system)):
            cause = f"this kernel leaves offline CPU {format_cpus(lost)} out of a mask; revert again once it is online"
            raise OSError(errno.EAGAIN, cause)

    def _allowed(self, system: System) -> CpuSet:
        return self._thread(system).allowed or frozenset()

    def _cpuset(self, system: System) -> Cpuset | None:
        return find_cpuset(system.files.strict, read_cgroup(system, self.pid, self.tid))

    def _thread(self, system: System) -> Thread:
        thread = read_thread_unless_gone(system, self.pid, self.tid)
        if thread is None or thread.started != self.started:
            raise VanishedError
        return thread


@dataclass(frozen=True)
class LibvirtPin(ThreadAffinity):
    """libvirt keeps each vCPU, each IOThread and all the rest in cpusets, which only it should move."""

    kind = "libvirt"
    domain: str
    role: str  # vcpu, iothread or emulator
    number: str | None

    def write(self, system: System, value: Value) -> None:
        self._thread(system)
        target = [] if self.number is None else [f"--{self.role}", self.number]
        arguments = [f"{self.role}pin", "--domain", self.domain, *target, "--cpulist", value, "--live"]
        system.control.run("virsh", "--connect", "qemu:///system", *arguments)

    def original(self, system: System) -> Value:
        original = super().original(system)
        return {**original, "libvirt": self._pin_in_status(system) or self._lack_of_a_pin(system)}

    def restore(self, system: System, original: Value) -> None:
        self.write(system, original["libvirt"])
        if self.read(system) != original["cpus"]:
            ThreadAffinity(self.pid, self.tid, self.started).restore(system, original)

    def differs_in_detail(self, system: System, original: Value) -> bool:
        return self._pin_in_status(system) not in (None, original["libvirt"])

    def is_halfway(self, original: Value, wanted: Value, found: Value) -> bool:
        return found == original["libvirt"] or super().is_halfway(original, wanted, found)

    def _lack_of_a_pin(self, system: System) -> str:
        """libvirt cannot forget a pin. One to every CPU follows the parent cpuset, as none does."""
        cpuset = self._cpuset(system)
        own = cpuset and not cpuset.is_inherited and system.files.strict.text(f"{cpuset.folder}/cpuset.cpus")
        return own or format_cpus(cpu_list(system.files, "present"))

    def _pin_in_status(self, system: System) -> str | None:
        from xml.etree import ElementTree  # noqa: PLC0415

        text = system.files.strict.text(f"/run/libvirt/qemu/{self.domain}.xml")
        if text is None:
            return None
        try:
            status = ElementTree.fromstring(text)
        except ElementTree.ParseError:
            raise OSError(errno.EBADMSG, "libvirt's status file is not well-formed") from None
        pins = status.iterfind(f"domain/cputune/{self.role}pin")
        return next((pin.get("cpuset") for pin in pins if pin.get(self.role) == self.number), None)


def followed_cpuset(original: Value, cpuset: CpuSet, online: CpuSet) -> CpuSet | None:
    """The cpuset that a thread had all of, if it did. The first release recorded none, so today's stands in."""
    cpus = parse_cpus(original["cpus"])
    if "cpuset" not in original:
        return cpuset if cpus & online == cpuset else None
    then = parse_cpus(original["cpuset"])
    return then if then <= cpus else None


def inheritance_clues(system: System, pid: int, tid: int) -> dict[str, Value]:
    """What a revert will know the threads by that inherit from this one."""
    ticks = ticks_since_boot(system.files)
    stat = read_thread_stat(system.files.strict, pid, tid)
    return {
        "ticks": ticks,
        "cgroup": read_cgroup(system, pid, tid),
        "session": stat and stat.session,
    }


def ticks_since_boot(files: Files) -> int:
    """On the clock of a thread's `started`."""
    return round(float(files.read("/proc/uptime").split()[0]) * os.sysconf("SC_CLK_TCK"))


def read_cgroup(system: System, pid: int, tid: int) -> str:
    return system.files.strict.text(f"/proc/{pid}/task/{tid}/cgroup") or ""
