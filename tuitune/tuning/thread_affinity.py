"""The CPUs that a thread may run on, set directly or through libvirt."""

import errno
import os
from dataclasses import dataclass

from tuitune.discover.tasks import read_thread
from tuitune.model.cpus import format_cpus, parse_cpus
from tuitune.model.tasks import Thread
from tuitune.system.base import System
from tuitune.tuning.knob import Knob, Value, VanishedError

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
        return format_cpus(self._thread(system).allowed or ())

    def write(self, system: System, value: Value) -> None:
        self._thread(system)
        try:
            system.control.set_affinity(self.tid, parse_cpus(value))
        except ProcessLookupError:
            raise VanishedError from None

    def original(self, system: System) -> Value:
        """With the time, since whatever the thread starts from now on inherits the new mask."""
        uptime = float(system.files.read("/proc/uptime").split()[0])
        return {"cpus": self.read(system), "ticks": round(uptime * os.sysconf("SC_CLK_TCK"))}

    def value_of(self, original: Value) -> Value:
        return original["cpus"]

    def restore(self, system: System, original: Value) -> None:
        self.write(system, original["cpus"])

    def is_halfway(self, original: Value, wanted: Value, found: Value) -> bool:
        return parse_cpus(found) < parse_cpus(wanted)

    def is_immovable(self, error: OSError) -> bool:
        return error.errno == errno.EBUSY

    def explain(self, error: OSError) -> str | None:
        return _REFUSALS.get(error.errno or 0)

    def _thread(self, system: System) -> Thread:
        thread = read_thread(system, self.pid, self.tid)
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
        fence = self._pin_in_status(system) or format_cpus(self._thread(system).cpuset or ()) or original["cpus"]
        return {**original, "libvirt": fence}

    def restore(self, system: System, original: Value) -> None:
        self.write(system, original["libvirt"])
        if self.read(system) != original["cpus"]:
            super().write(system, original["cpus"])

    def differs_in_detail(self, system: System, original: Value) -> bool:
        return self._pin_in_status(system) not in (None, original["libvirt"])

    def is_halfway(self, original: Value, wanted: Value, found: Value) -> bool:
        return found == original["libvirt"] or super().is_halfway(original, wanted, found)

    def _pin_in_status(self, system: System) -> str | None:
        from xml.etree import ElementTree

        try:
            status = ElementTree.fromstring(system.files.read(f"/run/libvirt/qemu/{self.domain}.xml"))
        except (OSError, ElementTree.ParseError):
            return None
        pins = status.iterfind(f"domain/cputune/{self.role}pin")
        return next((pin.get("cpuset") for pin in pins if pin.get(self.role) == self.number), None)
