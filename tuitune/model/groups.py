"""systemd units and containers: cgroups that have a name."""

from typing import Literal, NamedTuple

from tuitune.model.cpus import CpuSet

CGROUP_ROOT = "/sys/fs/cgroup"

Manager = Literal["systemd", "lxc", "proxmox", "docker", "podman", "kubernetes"]


class Group(NamedTuple):
    kind: Literal["unit", "container"]
    name: str  # a user's own starts with user@UID/, so that it can never pass for root's
    cgroup: str
    manager: Manager = "systemd"
    id: str | None = None  # a Proxmox CT id, or the first 12 characters of another's id; it serves as the name too
    unit: str | None = None  # under which the system's systemd knows this very cgroup
    uid: int = 0  # the user who made it
    is_rebalanced: bool = False  # its manager writes its cpuset again and again
    takes_cpuset: bool = False  # cgroup v2's controller is there for it, or can be turned on

    @property
    def is_slice(self) -> bool:
        return self.kind == "unit" and self.name.endswith(".slice")


class CpusetLimit(NamedTuple):
    """A cgroup that has the cpuset controller."""

    cgroup: str
    cpus: CpuSet  # as written in cpuset.cpus: none is as many as its parent has


def user_prefix(uid: int) -> str:
    return f"user@{uid}/" if uid else ""


def is_within(cgroup: str, ancestor: str) -> bool:
    return f"{cgroup}/".startswith(f"{ancestor.rstrip('/')}/")
