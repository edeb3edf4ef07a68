"""What the path of a cgroup says. It is read from the root down, since a cgroup's owner can name what is below it."""

import re
from collections.abc import Callable, Iterator

from tuitune.discover.cgroup_file import is_reachable, path_in
from tuitune.model.groups import Group, Manager, user_prefix

_MAX_DEPTH = 32

# systemd puts an underscore before a name that might clash with one of the kernel's files.
_UNIT = re.compile(r"_?([\w:.@\\-]{1,250}\.(?:slice|service|scope|socket|mount|swap))", re.ASCII)
_USER_MANAGER = re.compile(r"user@([1-9][0-9]{0,9})\.service")
_ID = "([0-9a-f]{64})"
# Each is for the end of a path, with the systemd driver's name first and the cgroupfs driver's second.
_CONTAINERS: tuple[tuple[Manager, re.Pattern[str]], ...] = (
    ("proxmox", re.compile(r"\A/lxc/([1-9][0-9]{2,8})\Z")),
    ("lxc", re.compile(r"/lxc\.payload\.([^/]+)\Z|\A/lxc(?:\.payload)?/([^/]+)\Z")),
    ("kubernetes", re.compile(r"kubepods(?:-\w+)?-pod(\w{8,64})\.slice\Z|/kubepods(?:/\w+)?/pod([\w-]{8,64})\Z")),
    ("docker", re.compile(rf"/docker-{_ID}\.scope\Z|/docker/{_ID}\Z")),
    ("podman", re.compile(rf"/libpod-{_ID}\.scope\Z|/libpod-(?:payload-)?{_ID}\Z")),
)


def cgroup_in(text: str) -> str | None:
    """From a /proc/PID/cgroup. Under cgroup v1, systemd names its units in a hierarchy of its own."""
    path = path_in(text, "name=systemd") or path_in(text)
    return path if path and is_reachable(path) else None


def groups_on(cgroup: str, owner_of: Callable[[str], int]) -> Iterator[Group]:
    """Outermost first. A container has its whole id for a name, and nothing inside it is named.

    `owner_of` gives the user to whom a cgroup is delegated.
    """
    path, uid, holds_units = "", 0, True
    for name in cgroup.split("/")[1 : _MAX_DEPTH + 1]:
        parent, path = path, f"{path}/{name}"
        unit = found[1] if holds_units and (found := _UNIT.fullmatch(name)) else None
        system_unit = None if uid else unit
        if unit:
            yield Group("unit", user_prefix(uid) + unit, path, unit=system_unit, uid=uid)
        if container := _container_at(path):
            manager, identifier = container
            maker = uid or (0 if holds_units else _first_owner(parent, owner_of))
            yield Group("container", identifier, path, manager, unit=system_unit, uid=maker)
            return
        user = _USER_MANAGER.fullmatch(system_unit or "")
        uid = int(user[1]) if user else uid
        holds_units = bool(user) or (unit or "").endswith(".slice")


def _container_at(path: str) -> tuple[Manager, str] | None:
    end = "/".join(path.split("/")[-4:])
    for manager, pattern in _CONTAINERS:
        if found := pattern.search(end if end.startswith("/") else f"./{end}"):
            return manager, found[found.lastindex or 0]
    return None


def _first_owner(cgroup: str, owner_of: Callable[[str], int]) -> int:
    """A service that runs as a user can be given its cgroup, and all below is then that user's word."""
    names = cgroup.split("/")
    return next(filter(None, (owner_of("/".join(names[:depth])) for depth in range(2, len(names) + 1))), 0)
