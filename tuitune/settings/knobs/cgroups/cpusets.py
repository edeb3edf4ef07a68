"""A cgroup's CPUs, set through systemd where it is a unit's, and the state of the tree around it."""

import errno
import re
from contextlib import suppress
from dataclasses import dataclass
from posixpath import dirname

from tuitune.discover.sysfs import cpu_list
from tuitune.model.cpus import CpuSet, format_cpus, parse_cpus
from tuitune.model.groups import CGROUP_ROOT
from tuitune.settings.knobs.base import Kept, Knob, Value, VanishedError
from tuitune.settings.knobs.cgroups import tree
from tuitune.settings.knobs.cgroups.own_masks import (
    OwnMask,
    hand_down_masks,
    has_own_mask,
    keeping_own_masks,
    threads_under,
)
from tuitune.settings.knobs.thread_affinity import ticks_since_boot
from tuitune.system.base import System
from tuitune.system.files import Files

ANY = "any"

_SYSTEMD_IS_RUNNING = "/run/systemd/system"
# Where `set-property --runtime` writes, for a unit that has a file and for a transient one.
_DROP_IN_DIRS = ("/run/systemd/system.control", "/run/systemd/transient")
_ALLOWED_CPUS = re.compile(r"^AllowedCPUs=([0-9 ,-]*)$", re.MULTILINE)


def cpuset_value(cpus: CpuSet | None, online: CpuSet) -> str:
    return format_cpus(cpus) if cpus and not online <= cpus else ANY


@dataclass(frozen=True)
class CgroupCpus(Knob):
    kind = "cpuset"
    drift_cause = "it was started since the apply, or its manager changed it"
    cgroup: str
    unit: str | None

    def read(self, system: System) -> Value:
        return cpuset_value(parse_cpus(self._written(system.files)), cpu_list(system.files, "online"))

    def write(self, system: System, value: Value) -> None:
        files = system.files
        if not self._exists(files):
            raise VanishedError
        with keeping_own_masks(system, self._disturbed(files)):
            self._set(system, format_cpus(cpu_list(files, "possible")) if value == ANY else value)

    def original(self, system: System) -> Value:
        files = system.files
        leaders = (thread for thread in threads_under(files, self.cgroup) if thread.tid == thread.pid)
        return {
            "value": self.read(system),
            "cpus": self._written(files),
            "drop_in": self._drop_in(files) is not None,
            "without_cpusets": [each for each in tree.ancestors(self.cgroup) if not tree.gives_cpusets(files, each)],
            "ticks": ticks_since_boot(files),
            "masks": {str(each.pid): format_cpus(each.allowed or ()) for each in leaders if has_own_mask(each)},
        }

    def value_of(self, original: Value) -> Value:
        return original["value"]

    def side_effects(self, system: System, wanted: Value) -> Kept:
        threads = filter(has_own_mask, threads_under(system.files, self._disturbed(system.files)))
        return [(OwnMask(each.pid, each.tid, each.started), f"{each.name} {each.tid}") for each in threads]

    def restore(self, system: System, original: Value) -> None:
        files = system.files
        if not self._exists(files):
            # The unit is stopped, and would start again with the pin.
            if original["drop_in"]:
                self._set(system, original["cpus"])
        else:
            with keeping_own_masks(system, self.cgroup if original["cpus"] or self._has_pinned_sibling(files) else ""):
                if original["cpus"]:
                    self._set(system, original["cpus"])
                else:
                    self._clear(system, original["without_cpusets"])
            hand_down_masks(system, self.cgroup, original["ticks"], original["masks"])
        if not original["drop_in"] and (drop_in := self._drop_in(files)):
            system.control.remove(drop_in)
            with suppress(OSError):  # it holds others
                system.control.remove(dirname(drop_in))

    def differs_in_detail(self, system: System, original: Value) -> bool:
        files = system.files
        if self._written(files) != original["cpus"] or (self._drop_in(files) is not None) != original["drop_in"]:
            return True
        return not self._is_systemds(files) and any(
            tree.gives_cpusets(files, each) for each in original["without_cpusets"]
        )

    def is_halfway(self, original: Value, wanted: Value, found: Value) -> bool:
        return bool(found == ANY)

    def is_kernels_version_of(self, system: System, value: Value, found: Value) -> bool:
        return bool(found == ANY and value != ANY and cpu_list(system.files, "online") <= parse_cpus(value))

    def why_irreversible(self, system: System, wanted: Value) -> str | None:
        """Linux dissolves a partition whose CPUs a sibling lists, and a cpuset is emptied by listing them all."""
        files = system.files
        lists_every_cpu = wanted == ANY or not self._written(files)
        for sibling in self._siblings(files):
            if tree.text_of(files, sibling, "cpuset.cpus.partition") not in ("root", "isolated"):
                continue
            if lists_every_cpu or parse_cpus(wanted) & parse_cpus(tree.text_of(files, sibling, "cpuset.cpus") or ""):
                return f"it would dissolve the cpuset partition {sibling}; pin what is inside it instead"
        return None

    def explain(self, error: OSError) -> str | None:
        return "some of those CPUs belong to a cpuset partition" if error.errno == errno.EINVAL else None

    def _set(self, system: System, cpus: str) -> None:
        if self._is_systemds(system.files):
            _systemctl(system, "set-property", "--runtime", "--", str(self.unit), f"AllowedCPUs={cpus}")
        else:
            tree.give_cpusets(system, tree.ancestors(self.cgroup))
            tree.write(system, self.cgroup, "cpuset.cpus", cpus)

    def _clear(self, system: System, without_cpusets: list[str]) -> None:
        """The kernel will not empty the list of a cgroup that is in use, so it is widened first."""
        files = system.files
        if self._written(files):
            self._set(system, format_cpus(cpu_list(files, "possible")))
        if self._written(files) or self._drop_in(files):
            with tree.unless_busy():
                self._set(system, "")
        # A slice is systemd's, which takes the controller away by itself.
        for cgroup in reversed([each for each in without_cpusets if not each.endswith(".slice")]):
            if tree.gives_cpusets(files, cgroup) and all(
                tree.limits_nothing(files, child) for child in tree.children(files, cgroup)
            ):
                with tree.unless_busy():
                    tree.take_cpusets(system, cgroup)

    def _written(self, files: Files) -> str:
        """Raises VanishedError."""
        if self._exists(files):
            return tree.text_of(files, self.cgroup, "cpuset.cpus") or ""
        if (drop_in := self._drop_in(files)) is None:
            raise VanishedError
        return format_cpus(parse_cpus(["", *_ALLOWED_CPUS.findall(files.strict.text(drop_in) or "")][-1]))

    def _exists(self, files: Files) -> bool:
        return tree.text_of(files, self.cgroup, "cgroup.controllers") is not None

    def _is_systemds(self, files: Files) -> bool:
        return self.unit is not None and files.exists(_SYSTEMD_IS_RUNNING)

    def _drop_in(self, files: Files) -> str | None:
        paths = (f"{folder}/{self.unit}.d/50-AllowedCPUs.conf" for folder in _DROP_IN_DIRS if self.unit)
        return next((path for path in paths if files.strict.text(path) is not None), None)

    def _disturbed(self, files: Files) -> str:
        """Turning the controller on moves every sibling into a new cpuset, at each level."""
        return self.cgroup if tree.gives_cpusets(files, tree.ancestors(self.cgroup)[-1]) else ""

    def _has_pinned_sibling(self, files: Files) -> bool:
        """Then the controller stays."""
        return not all(tree.limits_nothing(files, each) for each in self._siblings(files))

    def _siblings(self, files: Files) -> list[str]:
        return [each for each in tree.children(files, tree.ancestors(self.cgroup)[-1]) if each != self.cgroup]


@dataclass(frozen=True)
class CpusetTree(Knob):
    """Saved with an apply's first cpuset and restored after the last, to finish what no one of them can."""

    kind = "cpuset-tree"
    reloads: bool  # systemd goes on listing a drop-in that is gone, and warns of it, until it reloads

    def read(self, system: System) -> Value:
        return None

    def write(self, system: System, value: Value) -> None:
        """It has no value of its own."""

    def original(self, system: System) -> Value:
        files, cgroups = system.files, tree.subtree(system.files, "")
        return {
            "with_cpusets": [each for each in cgroups if tree.gives_cpusets(files, each)],
            "with_every_cpu": [each for each in cgroups if tree.has_every_cpu(files, each)],
        }

    def value_of(self, original: Value) -> Value:
        return None

    def differs_in_detail(self, system: System, original: Value) -> bool:
        return system.uid == 0

    def restore(self, system: System, original: Value) -> None:
        files, as_found = system.files, set(original["with_every_cpu"])
        with keeping_own_masks(system, ""):
            if self.reloads and files.exists(_SYSTEMD_IS_RUNNING):
                _systemctl(system, "daemon-reload")
            tree.give_cpusets(system, original["with_cpusets"])
            for cgroup in tree.subtree(files, "")[1:]:
                if cgroup not in as_found and tree.has_every_cpu(files, cgroup):
                    _renew_cpusets(system, tree.ancestors(cgroup)[-1], as_found)


def _renew_cpusets(system: System, parent: str, with_every_cpu: set[str]) -> None:
    """Only a new cpuset is empty. They are all made anew, so this is done only where none of them limits anything."""
    files = system.files
    cgroups = tree.subtree(files, parent)
    giving = [each for each in cgroups if tree.gives_cpusets(files, each)]
    # New files would be root's, and no longer those of the user to whom they were delegated.
    owners = (files.stat(f"{CGROUP_ROOT}{each}/cpuset.cpus") for each in cgroups[1:])
    if any(stat and stat.uid for stat in owners) or not all(tree.limits_nothing(files, each) for each in cgroups[1:]):
        return
    full = {each: tree.text_of(files, each, "cpuset.cpus") for each in cgroups[1:] if each in with_every_cpu}
    try:
        with tree.unless_busy():
            for cgroup in reversed(giving):
                tree.take_cpusets(system, cgroup)
    finally:
        tree.give_cpusets(system, giving)
        for cgroup, cpus in full.items():
            with tree.unless_gone():
                tree.write(system, cgroup, "cpuset.cpus", cpus or "")


def _systemctl(system: System, *arguments: str) -> None:
    with tree.keeping_foreign_limits(system):
        system.control.run("systemctl", *arguments)
        # systemd answers first and sees to the other cgroups after, but before it answers again.
        system.control.run("systemctl", "show", "--property=Version")
