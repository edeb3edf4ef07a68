"""Gives each process its unit and its container."""

from functools import cache
from typing import Self

from tuitune.discover.groups.cgroup_paths import cgroup_in, groups_on
from tuitune.discover.groups.container_names import ContainerNames
from tuitune.model.groups import CGROUP_ROOT, Group
from tuitune.model.tasks import Process
from tuitune.system.files import Files


class GroupReader:
    """A process costs one small file. A cgroup is worked out once, and a container's name is looked up once."""

    def __init__(self, files: Files) -> None:
        self._files = files
        self._names = ContainerNames(files)
        self._by_cgroup: dict[str, tuple[Group, ...]] = {}
        self._containers: dict[Group, Group] = {}
        self._has_cpusets = cache(self._read_has_cpusets)

    def for_one_pass(self) -> Self:
        self._names = ContainerNames(self._files)
        return self

    def forget(self) -> None:
        """Drops what has ended, and the names that were not found."""
        in_use = {group for groups in self._by_cgroup.values() for group in groups}
        self._containers = {raw: named for raw, named in self._containers.items() if _lasts(named, in_use)}
        self._by_cgroup = {}
        self._has_cpusets.cache_clear()

    def with_groups(self, process: Process) -> Process:
        cgroup = cgroup_in(self._files.text(f"/proc/{process.pid}/cgroup") or "")
        if cgroup is None:
            return process
        if cgroup not in self._by_cgroup:
            self._by_cgroup[cgroup] = tuple(map(self._named, groups_on(cgroup, self._owner_of)))
        groups = self._by_cgroup[cgroup]
        innermost = {group.kind: group.name for group in groups if not group.is_slice}
        return process._replace(
            unit=innermost.get("unit"), container=innermost.get("container"), cgroup=cgroup, groups=groups
        )

    def _named(self, group: Group) -> Group:
        # Only a user's own manager may turn a controller on in the user's cgroups.
        group = group._replace(takes_cpuset=self._has_cpusets(group.cgroup if group.uid else ""))
        if group.kind == "container" and group not in self._containers:
            self._containers[group] = self._names.named(group)
        return self._containers.get(group, group)

    def _read_has_cpusets(self, cgroup: str) -> bool:
        return "cpuset" in (self._files.text(f"{CGROUP_ROOT}{cgroup}/cgroup.controllers") or "").split()

    def _owner_of(self, cgroup: str) -> int:
        stats = (self._files.stat(f"{root}{cgroup}") for root in (CGROUP_ROOT, f"{CGROUP_ROOT}/systemd"))
        return next((stat.uid for stat in stats if stat), 0)


def _lasts(container: Group, in_use: set[Group]) -> bool:
    """Proxmox gives a CT id to the next container, under another name."""
    return container in in_use and container.name != container.id and container.manager != "proxmox"
