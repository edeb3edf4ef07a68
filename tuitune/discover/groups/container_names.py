"""What containers are called, from the files in which their managers keep that."""

import json
import re
from collections.abc import Iterator
from functools import cache, cached_property
from typing import Any

from tuitune.model.groups import Group, user_prefix
from tuitune.system.files import Files

LXC_DIR = "/var/lib/lxc"
DOCKER_DIR = "/var/lib/docker"
PODMAN_DIR = "/var/lib/containers/storage"
POD_LOGS_DIR = "/var/log/pods"
CPU_MANAGER_STATE = "/var/lib/kubelet/cpu_manager_state"
SHORT_ID = 12

_SNAP_DOCKER_DIR = "/var/snap/docker/common/var-lib-docker"
_PODMAN_RUN_DIR = "/run/containers/storage"
_PODMAN_DRIVERS = ("overlay", "btrfs", "zfs", "vfs")
_MAX_BYTES = 4 << 20
_NAME = re.compile(r"[A-Za-z0-9][\w.-]{0,252}", re.ASCII)
_HOSTNAME = re.compile(r"^lxc\.uts\.?name *= *(\S+)", re.MULTILINE)
_PODMAN_ROOT = re.compile(r"""^[ \t]*(graphroot|runroot)[ \t]*=[ \t]*["'](/[^"'\n\0]*)["']""", re.MULTILINE)


class ContainerNames:
    """Reads each shared file once, so it serves one pass and no longer."""

    def __init__(self, files: Files) -> None:
        self._files = files
        self._podman_names = cache(self._read_podman_names)
        self._docker_dirs = cache(self._read_docker_dirs)

    def named(self, container: Group) -> Group:
        """Takes one that has its whole id for a name. The short id stands in where no file tells."""
        identifier, uid, prefix = container.name, container.uid, user_prefix(container.uid)
        match container.manager:
            case "lxc":
                return container._replace(name=prefix + self._lxc_name(identifier))
            case "proxmox":
                name = self._hostname(identifier)
                container = container._replace(is_rebalanced=True)
            case "kubernetes":
                identifier = identifier.replace("_", "-")
                name = None if uid else self._pods.get(identifier)
                container = container._replace(is_rebalanced=self._has_static_cpu_manager)
            case "docker":
                name = self._docker_name(identifier, uid)
            case _:
                name = self._podman_names(uid).get(identifier)
        short = prefix + identifier[:SHORT_ID]
        return container._replace(name=prefix + name if name else short, id=short)

    def _lxc_name(self, name: str) -> str:
        """LXC adds -1, -2 and so on while the cgroup of an earlier run is left over."""
        stem, _, retry = name.rpartition("-")
        is_retry = stem and retry.isdecimal() and not self._files.exists(f"{LXC_DIR}/{name}")
        return stem if is_retry and self._files.exists(f"{LXC_DIR}/{stem}/config") else name

    def _hostname(self, ctid: str) -> str | None:
        """From the copy that Proxmox makes at each start: /etc/pve is served by a daemon, which can hang."""
        found = _HOSTNAME.search(self._text(f"{LXC_DIR}/{ctid}/config"))
        return found and _valid(found[1])

    def _docker_name(self, identifier: str, uid: int) -> str | None:
        for folder in self._docker_dirs(uid):
            name = self._json(f"{folder}/containers/{identifier}/config.v2.json", dict, uid).get("Name")
            if isinstance(name, str):
                return _valid(name.removeprefix("/"))
        return None

    def _read_docker_dirs(self, uid: int) -> list[str]:
        if uid:
            return [f"{home}/.local/share/docker" for home in self._homes(uid)]
        chosen = self._json("/etc/docker/daemon.json", dict).get("data-root")
        return [chosen] if isinstance(chosen, str) and chosen.startswith("/") else [DOCKER_DIR, _SNAP_DOCKER_DIR]

    def _read_podman_names(self, uid: int) -> dict[str, str | None]:
        """Those that were run with --rm are in a list of their own, which a transient store keeps under `runroot`."""
        if uid:
            folders = [f"{home}/.local/share/containers/storage" for home in self._homes(uid)]
        else:
            chosen = dict(_PODMAN_ROOT.findall(self._text("/etc/containers/storage.conf")))
            folders = [chosen.get("graphroot", PODMAN_DIR), chosen.get("runroot", _PODMAN_RUN_DIR)]
        paths = (
            f"{folder}/{driver}-containers/{name}"
            for folder in folders
            for driver in _PODMAN_DRIVERS
            for name in ("containers.json", "volatile-containers.json")
        )
        names = {}
        for record in (record for path in paths for record in self._json(path, list, uid)):
            match record:
                case {"id": str(identifier), "names": [str(name), *_]}:
                    names[identifier] = _valid(name)
        return names

    @cached_property
    def _pods(self) -> dict[str, str]:
        """The kubelet makes a folder NAMESPACE_POD_UID for each pod's logs, whatever the runtime."""
        folders = (name.split("_") for name in self._files.names(POD_LOGS_DIR))
        return {parts[2]: "/".join(parts[:2]) for parts in folders if len(parts) == 3 and all(map(_valid, parts))}

    @cached_property
    def _has_static_cpu_manager(self) -> bool:
        return bool(self._json(CPU_MANAGER_STATE, dict).get("policyName") == "static")

    def _homes(self, uid: int) -> Iterator[str]:
        """Of local users only: to look up any other would ask a daemon."""
        for fields in (line.split(":") for line in self._text("/etc/passwd").splitlines()):
            if len(fields) == 7 and fields[2] == str(uid) and fields[5].startswith("/"):
                yield fields[5].rstrip("/")
                return

    def _json(self, path: str, expected: type, uid: int = 0) -> Any:
        try:
            document = json.loads(self._text(path, uid))
        except (ValueError, RecursionError):
            return expected()
        return document if isinstance(document, expected) else expected()

    def _text(self, path: str, uid: int = 0) -> str:
        return self._files.untrusted_text(path, _MAX_BYTES, owner=uid or None) or ""


def _valid(name: str) -> str | None:
    return name if _NAME.fullmatch(name) else None
