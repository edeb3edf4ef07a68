"""A VM's disks, joined from its -drive, -blockdev and -device options."""

import re
from collections.abc import Mapping, Sequence
from posixpath import basename, splitext
from typing import NamedTuple

from tuitune.discover.vm.qemu_options import Option, Properties, parse_json
from tuitune.model.tasks import Disk

_PLAIN_DISKS = ("hda", "hdb", "hdc", "hdd")
_NOT_DISKS = ("ide-cd", "scsi-cd", "floppy")
_MAX_LAYERS = 16
# Whatever comes before an @ is a user and a password, and a query may be a token.
_URL = re.compile(r"([a-z]+)(?:\+[a-z]+)?://(?:[^@?]*@)*+(\[[^]/]*\]|[\w.-]*)[^/?]*([^?]*)")
_RBD = re.compile(r"rbd:([^:]*)(?:.*?:mon_host=([0-9.]+))?")
_NBD = re.compile(r"nbd:(?!unix:)([^:]+):")
_PORT = re.compile(r":[0-9]+$")


class _Image(NamedTuple):
    """What lies beneath a disk."""

    title: str = ""
    source: str | None = None
    aio: str | None = None


def read_disks(options: Sequence[Option]) -> tuple[tuple[Disk, ...], str | None]:
    """The disks in the order of the command line, and the name of the first one's image."""
    parsed = [(option, option.properties()) for option in options if option.name in ("drive", "blockdev", "device")]
    devices = {properties.get("id"): properties for option, properties in parsed if option.name == "device"}
    nodes = {
        properties.get("id", properties.get("node-name", "")): properties
        for option, properties in parsed
        if option.name != "device"
    }
    found = [
        entry for option in options if option.name in (*_PLAIN_DISKS, "drive", "device")
        if (entry := _disk(option, nodes, devices))
    ]  # fmt: skip
    disks = tuple(
        disk._replace(name=disk.name or f"disk{number}", aio=image.aio, source=image.source)
        for number, (disk, image) in enumerate(found)
    )
    return disks, next((image.title for _, image in found if image.title), None)


def _disk(
    option: Option, nodes: Mapping[str, Properties], devices: Mapping[str | None, Properties]
) -> tuple[Disk, _Image] | None:
    if option.name in _PLAIN_DISKS:
        return Disk("", virtio=False), _image({"file": option.text}, {})
    own = option.properties()
    if option.name == "drive":
        if own.get("if") in ("none", "pflash", "floppy") or own.get("media") == "cdrom":
            return None
        return Disk(own.get("id", ""), virtio=own.get("if") == "virtio"), _image(own, nodes)
    node = nodes.get(own.get("drive", ""), {})
    if "drive" not in own or own.get("driver") in _NOT_DISKS or node.get("media") == "cdrom":
        return None
    carrier = _controller(own, devices) if own.get("driver", "").startswith("scsi-") else own
    disk = Disk(
        name=own.get("id", own["drive"]),
        virtio=carrier.get("driver", "").startswith("virtio-"),
        iothread=carrier.get("iothread", carrier.get("iothread-vq-mapping.0.iothread")),
    )
    return disk, _image(node, nodes)


def _controller(disk: Properties, devices: Mapping[str | None, Properties]) -> Properties:
    if "bus" in disk:
        return devices.get(disk["bus"].rpartition(".")[0], {})
    return next((device for device in devices.values() if device.get("driver", "").startswith("virtio-scsi")), {})


def _image(node: Properties, nodes: Mapping[str, Properties]) -> _Image:
    """Descends through format and throttle layers, nested or named, to the protocol."""
    aio = None
    for _ in range(_MAX_LAYERS):
        aio = node.get("aio", aio)
        location = node.get("filename", node.get("file", ""))
        if location.startswith("json:"):
            node = parse_json(location.removeprefix("json:"))
        elif location in nodes and "node-name" in node and "filename" not in node:
            node = nodes[location]
        elif location:
            return _locate(location)._replace(aio=aio)
        elif inner := {key[5:]: value for key, value in node.items() if key.startswith("file.")}:
            node = inner
        else:
            break
    return _remote(node)._replace(aio=aio)


def _remote(node: Properties) -> _Image:
    if "url" in node:
        return _locate(node["url"])
    host = node.get("server.host") or node.get("server.0.host") or _PORT.sub("", node.get("portal", ""))
    title = _title(node.get("image") or node.get("export") or "")
    return _Image(title, f"{node.get('driver')}://{host.strip('[]')}" if host else None)


def _locate(location: str) -> _Image:
    if url := _URL.match(location):
        return _Image(_title(url[3]), f"{url[1]}://{url[2].strip('[]')}" if url[2] else None)
    if rbd := _RBD.match(location):
        return _Image(_title(rbd[1]), f"rbd://{rbd[2]}" if rbd[2] else None)
    if nbd := _NBD.match(location):
        return _Image("", f"nbd://{nbd[1]}")
    # QEMU takes a colon before any slash for a protocol, whose options may hold anything.
    return _Image() if ":" in location.partition("/")[0] else _Image(_title(location), location)


def _title(path: str) -> str:
    return splitext(basename(path))[0]
