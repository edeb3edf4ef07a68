"""Which network peers a VM's disk lives on."""

import re
from posixpath import basename, dirname
from typing import NamedTuple

from tuitune.system.files import Files

TARGET_ADDRESS = re.compile(r"(?:^|,)traddr=([^,\s]+)")
_NFS_SERVER = re.compile(r"(?:^|,)addr=([^,]+)")
_ISCSI_SESSION = re.compile(r"/session([0-9]+)/")
_NVME_CONTROLLER = re.compile(r"nvme[0-9]+")
_PROTOCOLS = {"iscsi": "iSCSI", "nbd": "NBD", "nfs": "NFS", "rbd": "Ceph RBD"}
_FABRICS = {"tcp": "NVMe/TCP", "rdma": "NVMe/RDMA"}


class Peer(NamedTuple):
    protocol: str
    address: str


def find_backing(files: Files, source: str) -> str | None:
    """A block device's own node, or `protocol://host`. A file stands for what its file system is on."""
    if not source.startswith("/"):
        return source if "://" in source else None
    path = files.resolve(source) if source.startswith("/dev/") else source
    if path.startswith("/dev/"):
        return path
    lines = (line.split() for line in (files.text("/proc/mounts") or "").splitlines())
    mounts = {fields[1].replace("\\040", " ").rstrip("/") + "/": fields for fields in lines if len(fields) > 3}
    holders = [point for point in mounts if path.startswith(point)]
    if not holders:
        return None
    device, _, kind, options, *_ = mounts[max(holders, key=len)]
    if kind.startswith("nfs") and (server := _NFS_SERVER.search(options)):
        return f"nfs://{server[1]}"
    return files.resolve(device) if device.startswith("/dev/") else None


def find_peers(files: Files, source: str) -> list[Peer]:
    backing = find_backing(files, source) or ""
    if not backing.startswith("/dev/"):
        protocol, _, address = backing.partition("://")
        return [Peer(_PROTOCOLS.get(protocol, protocol), address)] if address else []
    peers: list[Peer] = []
    seen, pending = set(), [basename(backing)]
    while pending:
        if (name := pending.pop()) in seen:
            continue
        seen.add(name)
        directory = files.resolve(f"/sys/class/block/{name}")
        if files.exists(f"{directory}/partition"):
            directory = dirname(directory)
        pending += sorted(files.names(f"{directory}/slaves"))
        peers += _nvme_peers(files, directory) if name.startswith("nvme") else _iscsi_peers(files, directory)
    return peers


def _nvme_peers(files: Files, disk: str) -> list[Peer]:
    """With native multipath a disk's `device` is its subsystem, which holds a controller for each path."""
    device = f"{disk}/device"
    controllers = [f"{device}/{name}" for name in sorted(files.names(device)) if _NVME_CONTROLLER.fullmatch(name)]
    return [
        Peer(fabric, target[1])
        for controller in controllers or [device]
        if (fabric := _FABRICS.get(files.text(f"{controller}/transport") or ""))
        and (target := TARGET_ADDRESS.search(files.text(f"{controller}/address") or ""))
    ]


def _iscsi_peers(files: Files, disk: str) -> list[Peer]:
    session = _ISCSI_SESSION.search(disk)
    address = session and files.text(f"/sys/class/iscsi_connection/connection{session[1]}:0/persistent_address")
    return [Peer("iSCSI", address)] if address else []
