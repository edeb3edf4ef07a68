"""The cgroup v2 tree with its cpuset controller, and systemd as the manager of its units."""

import errno
from collections.abc import Callable
from contextlib import suppress

from tuitune.model.cpus import CpuSet, format_cpus
from tuitune.simulator.kernel.cpus import Cpus
from tuitune.simulator.kernel.sysfs import Attribute, Raw, Sysfs
from tuitune.system.files import os_error

_ROOT = "/sys/fs/cgroup"
_OTHER_CONTROLLERS = "cpu io memory pids"


class Cgroups:
    """The root is "". Each gives its children cpusets until told otherwise, as on a host that runs containers."""

    def __init__(
        self, files: Sysfs, cpus: Cpus, pids_in: Callable[[str], list[int]], changed: Callable[[str], None]
    ) -> None:
        self.cpusets: dict[str, CpuSet] = {}
        self._files, self._cpus, self._pids_in, self._changed = files, cpus, pids_in, changed
        self._giving: set[str] = set()
        self._known: set[str] = set()

    def make(self, cgroup: str) -> None:
        cgroup = cgroup.rstrip("/")
        if cgroup in self._known and self._files.exists(f"{_ROOT}{cgroup}"):
            return
        parent = cgroup.rpartition("/")[0]
        if cgroup:
            self.make(parent)
            if not self._children(parent):
                self._giving.add(parent)
        self._known.add(cgroup)
        self._files.mount(
            f"{_ROOT}{cgroup}",
            {
                "cgroup.controllers": Attribute(lambda: self._controllers(parent) if cgroup else self._controllers()),
                "cgroup.subtree_control": Attribute(
                    lambda: self._controllers(cgroup), lambda text: self._control(cgroup, text)
                ),
                "cgroup.procs": Raw(lambda: "".join(f"{pid}\n" for pid in self._pids_in(cgroup or "/"))),
            },
        )
        if not cgroup or parent in self._giving:
            self._mount_cpuset(cgroup)

    def remove(self, cgroup: str) -> None:
        self.cpusets.pop(cgroup, None)
        self._known.discard(cgroup)
        self._files.remove(f"{_ROOT}{cgroup}")

    def of_unit(self, unit: str) -> str | None:
        return next((cgroup for cgroup in self._known if cgroup.endswith(f"/{unit}")), None)

    def effective(self, cgroup: str) -> CpuSet:
        if not cgroup.strip("/"):
            return self._cpus.online
        inherited = self.effective(cgroup.rpartition("/")[0])
        return (self.cpusets[cgroup] & inherited or inherited) if cgroup in self.cpusets else inherited

    def _children(self, cgroup: str) -> list[str]:
        return [path for name in self._files.names(f"{_ROOT}{cgroup}") if (path := f"{cgroup}/{name}") in self._known]

    def _controllers(self, giver: str | None = None) -> str:
        return f"cpuset {_OTHER_CONTROLLERS}" if giver is None or giver in self._giving else _OTHER_CONTROLLERS

    def _control(self, cgroup: str, text: str) -> None:
        children = self._children(cgroup)
        if text == "+cpuset":
            if cgroup and cgroup.rpartition("/")[0] not in self._giving:
                raise os_error(errno.ENOENT)
            self._giving.add(cgroup)
            for child in children:
                self._mount_cpuset(child)
        elif text != "-cpuset":
            raise os_error(errno.EINVAL)
        elif self._giving.intersection(children):
            raise os_error(errno.EBUSY)
        else:
            self._giving.discard(cgroup)
            for child in children:
                self.cpusets.pop(child, None)
                self._files.remove(f"{_ROOT}{child}/cpuset.cpus")
                self._files.remove(f"{_ROOT}{child}/cpuset.cpus.effective")
        for child in children:
            self._changed(child)

    def _mount_cpuset(self, cgroup: str) -> None:
        own = Attribute(lambda: format_cpus(self.cpusets.get(cgroup, ())), lambda text: self._store(cgroup, text))
        effective = Attribute(lambda: format_cpus(self.effective(cgroup)))
        self._files.mount(
            f"{_ROOT}{cgroup}", {"cpuset.cpus": own if cgroup else None, "cpuset.cpus.effective": effective}
        )

    def _store(self, cgroup: str, text: str) -> None:
        if text:
            self.cpusets[cgroup] = self._cpus.parse_list(text)
        elif cgroup in self.cpusets and self._is_populated(cgroup):
            raise os_error(errno.ENOSPC)
        else:
            self.cpusets.pop(cgroup, None)
        self._changed(cgroup)

    def _is_populated(self, cgroup: str) -> bool:
        return bool(self._pids_in(cgroup)) or any(map(self._is_populated, self._children(cgroup)))


class Systemd:
    """What `systemctl` does to cpusets. It keeps a unit's AllowedCPUs= while the unit is stopped."""

    def __init__(self, files: Sysfs, cgroups: Cgroups) -> None:
        self.reloads = 0
        self._files, self._cgroups = files, cgroups
        self._allowed: dict[str, str] = {}
        files.put_directory("/run/systemd/system")

    def set_property(self, unit: str, assignment: str) -> None:
        if unit not in self._allowed and not self._cgroups.of_unit(unit):
            raise OSError(errno.ECANCELED, f"systemctl: Failed to set unit properties on {unit}: Unit not found.")
        self._allowed[unit] = assignment.removeprefix("AllowedCPUs=")
        self._files.put(self._drop_in(unit), f"[Service]\n{assignment}\n")
        self.realize(unit)

    def reload(self) -> None:
        self.reloads += 1
        self._allowed = {unit: cpus for unit, cpus in self._allowed.items() if self._files.exists(self._drop_in(unit))}

    def realize(self, unit: str) -> None:
        """As when the unit starts. It only logs what the kernel refuses."""
        if cgroup := self._cgroups.of_unit(unit):
            names = cgroup.split("/")
            for parent in ("/".join(names[:depth]) for depth in range(1, len(names))):
                if "cpuset" not in self._files.read(f"{_ROOT}{parent}/cgroup.subtree_control"):
                    self._files.write(f"{_ROOT}{parent}/cgroup.subtree_control", "+cpuset")
            with suppress(OSError):
                self._files.write(f"{_ROOT}{cgroup}/cpuset.cpus", self._allowed.get(unit, ""))

    def _drop_in(self, unit: str) -> str:
        folder = "transient" if unit.endswith(".scope") else "system.control"
        return f"/run/systemd/{folder}/{unit}.d/50-AllowedCPUs.conf"
