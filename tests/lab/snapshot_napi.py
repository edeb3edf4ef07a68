"""Names for NAPI threads that last: their own hold an id, and the name that the interface had when they started."""

import os
import re
import socket
import struct
from collections import Counter

from tests.lab.snapshot_files import content

NETLINK_GENERIC, CONTROLLER, GET_FAMILY, NAPI_GET = 16, 16, 3, 11
REQUEST_WITH_ACK, DUMP, ERROR, DONE = 0x5, 0x300, 2, 3
FAMILY_ID, FAMILY_NAME = 1, 2
NAPI_IFINDEX, NAPI_ID, NAPI_PID = 1, 2, 4


def ranked(threads):
    """From thread id -> (interface, NAPI id) to thread id -> "napi/eth0 0" for eth0's first."""
    names, seen = {}, Counter()
    for tid, (link, _) in sorted(threads.items(), key=lambda item: item[1]):
        names[tid] = f"napi/{link} {seen[link]}"
        seen[link] += 1
    return names


def napi_threads_by_name():
    names = {int(pid): content(f"/proc/{pid}/comm") for pid in os.listdir("/proc") if pid.isdigit()}
    matches = {pid: re.fullmatch(r"napi/(.*)-(\d+)", name) for pid, name in names.items()}
    return {pid: (match[1], int(match[2])) for pid, match in matches.items() if match}


def napi_threads_by_netlink(prefix):
    """Those of this namespace's interfaces that are up. Linux 6.1 does not say."""
    families = ask(CONTROLLER, GET_FAMILY, 0, struct.pack("2H8s", 11, FAMILY_NAME, b"netdev"))
    return {
        napi[NAPI_PID]: (prefix + socket.if_indextoname(napi[NAPI_IFINDEX]), napi[NAPI_ID])
        for family in families
        for napi in ask(family[FAMILY_ID], NAPI_GET, DUMP)
        if NAPI_PID in napi
    }


def ask(family, command, flags, attributes=b""):
    """The attributes of each generic netlink answer, as numbers."""
    header = struct.pack("I2H8x2B2x", 20 + len(attributes), family, REQUEST_WITH_ACK | flags, command, 1)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_GENERIC) as connection:
        connection.send(header + attributes)
        while True:
            for kind, message in parts(connection.recv(65536), "IH"):
                if kind in (ERROR, DONE):
                    return
                yield {name: int.from_bytes(value[4:], "little") for name, value in parts(message[20:], "2H")}


def parts(data, header):
    while data:
        length, kind = struct.unpack_from(header, data)
        yield kind, data[:length]
        data = data[(length + 3) // 4 * 4 :]
