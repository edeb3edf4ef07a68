"""Writes units and containers afresh. Their names stay; other cgroups are numbered, and long ids are cut short."""

import json
import re
from functools import cache

from tuitune.discover.groups.cgroup_paths import groups_on
from tuitune.discover.groups.container_names import (
    CPU_MANAGER_STATE,
    DOCKER_DIR,
    LXC_DIR,
    POD_LOGS_DIR,
    PODMAN_DIR,
    SHORT_ID,
)
from tuitune.model.groups import CGROUP_ROOT, Group, user_prefix
from tuitune.model.inventory import Inventory
from tuitune.recordings.capture.contents import Contents
from tuitune.recordings.capture.privacy import Aliases
from tuitune.system.files import FileStat

_MANAGERS_WORD = re.compile(
    r"lxc|lxc\.payload|ns|docker|container|kubepods|burstable|besteffort|libvirt|emulator|(?:vcpu|iothread)[0-9]+"
)
_ID_LENGTH = 64
_MAX_DEPTH = 20  # a replay refuses a path that is much deeper


class CgroupPaths:
    """Gives a cgroup's path as a capture may hold it."""

    def __init__(self, aliases: Aliases) -> None:
        self._aliases = aliases
        self.public = cache(self._public)

    def _public(self, cgroup: str) -> str:
        cgroup = "/".join(cgroup.split("/")[: _MAX_DEPTH + 1])
        parent, _, name = cgroup.rpartition("/")
        if not name:
            return ""
        here = [group for group in groups_on(cgroup, lambda _: 0) if group.cgroup == cgroup]
        if not here and not _MANAGERS_WORD.fullmatch(name):
            name = f"group{self._aliases.number(cgroup)}"
        elif here and here[-1].manager in ("docker", "podman", "kubernetes"):
            name = name.replace(here[-1].name, _padded(here[-1].name))
        return f"{self.public(parent)}/{self._aliases.name(name)}"


def add_groups(contents: Contents, inventory: Inventory, paths: CgroupPaths, aliases: Aliases) -> None:
    for process in inventory.processes:
        if process.cgroup and process.groups:
            contents.files[f"/proc/{process.pid}/cgroup"] = f"0::{paths.public(process.cgroup)}"
    podman: dict[str, list[object]] = {}
    for group in inventory.groups:
        folder = f"{CGROUP_ROOT}{paths.public(group.cgroup)}"
        if group.takes_cpuset:
            contents.files[f"{folder if group.uid else CGROUP_ROOT}/cgroup.controllers"] = "cpuset"
        if group.kind == "container" and group.uid:
            contents.entries.add(folder)
            contents.stats[folder.rpartition("/")[0]] = FileStat(0o755, group.uid)
        if group.manager == "lxc":
            contents.files[f"{LXC_DIR}/{aliases.name(group.name.removeprefix(user_prefix(group.uid)))}/config"] = ""
        if group.id not in (None, group.name):
            _add_name(contents, group, aliases.name(group.name.removeprefix(user_prefix(group.uid))), podman)
    users = sorted({group.uid for group in inventory.groups if group.id and group.uid})
    contents.files |= {"/etc/passwd": "".join(f"user:x:{uid}:0::/home/{uid}:\n" for uid in users)} if users else {}


def _add_name(contents: Contents, container: Group, name: str, podman: dict[str, list[object]]) -> None:
    uid, short = container.uid, str(container.id).removeprefix(user_prefix(container.uid))
    match container.manager:
        case "proxmox":
            path, text = f"{LXC_DIR}/{short}/config", f"lxc.uts.name = {name}"
        case "kubernetes":
            path, text = f"{POD_LOGS_DIR}/{name.replace('/', '_')}_{_padded(short)}", ""
            if container.is_rebalanced:
                contents.files[CPU_MANAGER_STATE] = json.dumps({"policyName": "static"})
        case "docker":
            folder = f"/home/{uid}/.local/share/docker" if uid else DOCKER_DIR
            path, text = f"{folder}/containers/{_padded(short)}/config.v2.json", json.dumps({"Name": name})
        case _:
            folder = f"/home/{uid}/.local/share/containers/storage" if uid else PODMAN_DIR
            path = f"{folder}/overlay-containers/containers.json"
            podman.setdefault(path, []).append({"id": _padded(short), "names": [name]})
            text = json.dumps(podman[path])
    contents.files[path], contents.stats[path] = text, FileStat(0o644, uid)


def _padded(identifier: str) -> str:
    return identifier[:SHORT_ID].ljust(_ID_LENGTH, "0")
