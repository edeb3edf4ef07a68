"""Reads the ethtool, netdev and devlink families. The numbers are those of the kernel's uapi headers."""

import errno
from socket import if_nameindex, if_nametoindex

from pyroute2.netlink.exceptions import NetlinkError

from tuitune.model.ethtool import GROUPS, FieldGroup, fields_of
from tuitune.system.live.netlink.sockets import Attributes, message_type, open_family
from tuitune.system.network import Ethtool, QueueIrq

_HEADER: Attributes = {1: ("header", {2: ("name", "asciiz")})}
_LIMIT = "most "


def _ethtool_attributes(group: FieldGroup) -> dict[int, tuple[str, str]]:
    """The kernel leaves out what a driver does not support."""
    attributes = {}
    for field in fields_of(group):
        attributes[field.position + 1] = (field.name, "uint8" if field.role == "switch" else "uint32")
        if field.limit_position:
            attributes[field.limit_position + 1] = (_LIMIT + field.name, "uint32")
    return dict(sorted(attributes.items()))


_ETHTOOL_ATTRIBUTES = {group.netlink_get: _ethtool_attributes(group) for group in GROUPS}
_ETHTOOL_MESSAGES = {command: message_type({**_HEADER, **own}) for command, own in _ETHTOOL_ATTRIBUTES.items()}

_QUEUE_GET, _NAPI_GET = 10, 11
_QUEUE = message_type({1: ("id", "uint32"), 2: ("ifindex", "uint32"), 3: ("type", "uint32"), 4: ("napi", "uint32")})
_NAPI = message_type({1: ("ifindex", "uint32"), 2: ("id", "uint32"), 3: ("irq", "uint32"), 4: ("pid", "uint32")})

_ESWITCH_GET = 29
_ESWITCH = message_type({1: ("bus", "asciiz"), 2: ("device", "asciiz"), 25: ("mode", "uint16")})
_ESWITCH_MODES = {0: "legacy", 1: "switchdev", 2: "switchdev"}


async def read_ethtool(nic: str) -> Ethtool:
    found: dict[str, int] = {}
    failure = None
    async with open_family("ethtool") as ethtool:
        for command, attributes in _ETHTOOL_ATTRIBUTES.items():
            try:
                header = {"header": {"attrs": [("name", nic)]}}
                reply = await ethtool.request(_ETHTOOL_MESSAGES[command], command, header)
                values = {word: reply.get_attr(word) for word, _ in attributes.values()}
                found |= {word: value for word, value in values.items() if value is not None}
            except NetlinkError as error:
                if error.code not in (errno.EOPNOTSUPP, errno.EINVAL):
                    failure = error.code
    return Ethtool(
        values={word: value for word, value in found.items() if not word.startswith(_LIMIT)},
        limits={word.removeprefix(_LIMIT): value for word, value in found.items() if word.startswith(_LIMIT)},
        failure=failure,
    )


async def read_queue_irqs() -> list[QueueIrq]:
    async with open_family("netdev") as netdev:
        irq_of = {napi.get_attr("id"): napi.get_attr("irq") for napi in await netdev.dump(_NAPI, _NAPI_GET)}
        queues = await netdev.dump(_QUEUE, _QUEUE_GET)
    names = dict(if_nameindex())
    return [
        QueueIrq(nic, queue.get_attr("id"), "tx" if queue.get_attr("type") else "rx", irq)
        for queue in queues
        if (irq := irq_of.get(queue.get_attr("napi"))) and (nic := names.get(queue.get_attr("ifindex")))
    ]


async def read_napi_threads(nic: str) -> list[int]:
    index = if_nametoindex(nic)
    try:
        async with open_family("netdev") as netdev:
            own = [napi for napi in await netdev.dump(_NAPI, _NAPI_GET) if napi.get_attr("ifindex") == index]
    except NetlinkError as error:
        if error.code in (errno.ENOENT, errno.EOPNOTSUPP):
            return []
        raise
    return [pid for napi in sorted(own, key=lambda napi: napi.get_attr("id")) if (pid := napi.get_attr("pid"))]


async def read_eswitch_mode(pci: str) -> str | None:
    async with open_family("devlink") as devlink:
        reply = await devlink.request(_ESWITCH, _ESWITCH_GET, {"bus": "pci", "device": pci})
    return _ESWITCH_MODES.get(reply.get_attr("mode"))
