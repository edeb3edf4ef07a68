"""Reads the ethtool, netdev and devlink families. The numbers are those of the kernel's uapi headers."""

import errno
from socket import if_nameindex

from pyroute2.netlink.exceptions import NetlinkError

from tuitune.system.live.netlink.sockets import Attributes, message_type, open_family
from tuitune.system.network import Ethtool, QueueIrq

_HEADER: Attributes = {1: ("header", {2: ("name", "asciiz")})}
_LIMIT = "most "

# Each "get" command's attributes, in ethtool's words. The kernel leaves out what a driver does not support.
_ETHTOOL_WORDS = {
    15: {2: "most rx-ring", 5: "most tx-ring", 6: "rx-ring", 9: "tx-ring"},
    17: {
        2: "most rx-channels",
        3: "most tx-channels",
        5: "most combined",
        6: "rx-channels",
        7: "tx-channels",
        9: "combined",
    },
    19: {2: "rx-usecs", 3: "rx-frames", 6: "tx-usecs", 7: "tx-frames", 11: "adaptive-rx", 12: "adaptive-tx"},
}
_ETHTOOL_MESSAGES = {
    command: message_type(
        {**_HEADER, **{number: (word, "uint8" if "adaptive" in word else "uint32") for number, word in words.items()}}
    )
    for command, words in _ETHTOOL_WORDS.items()
}

_QUEUE_GET, _NAPI_GET = 10, 11
_QUEUE = message_type({1: ("id", "uint32"), 2: ("ifindex", "uint32"), 3: ("type", "uint32"), 4: ("napi", "uint32")})
_NAPI = message_type({2: ("id", "uint32"), 3: ("irq", "uint32")})

_ESWITCH_GET = 29
_ESWITCH = message_type({1: ("bus", "asciiz"), 2: ("device", "asciiz"), 25: ("mode", "uint16")})
_ESWITCH_MODES = {0: "legacy", 1: "switchdev", 2: "switchdev"}


async def read_ethtool(nic: str) -> Ethtool:
    found: dict[str, int] = {}
    failure = None
    async with open_family("ethtool") as ethtool:
        for command, words in _ETHTOOL_WORDS.items():
            try:
                header = {"header": {"attrs": [("name", nic)]}}
                reply = await ethtool.request(_ETHTOOL_MESSAGES[command], command, header)
                found.update({word: value for word in words.values() if (value := reply.get_attr(word)) is not None})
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


async def read_eswitch_mode(pci: str) -> str | None:
    async with open_family("devlink") as devlink:
        reply = await devlink.request(_ESWITCH, _ESWITCH_GET, {"bus": "pci", "device": pci})
    return _ESWITCH_MODES.get(reply.get_attr("mode"))
