"""irqbalance's control socket: one command a connection, and no answer to a setting."""

import errno
import os
import re
import socket
import struct
from contextlib import suppress

from tuitune.system.files import os_error

_CREDENTIALS = struct.Struct("iII")
_ABSTRACT_ADDRESS = b"\0" * 108
# The daemon answers between two scans, and a scan of a large machine takes a while.
_SECONDS = 5


def read_bans(pid: int) -> frozenset[int] | None:
    try:
        setup = _ask(pid, "setup")
    except OSError:
        return None
    return frozenset(map(int, re.findall(r"IRQ (\d+)", setup))) if setup.startswith("SLEEP") else None


def write_bans(pid: int, irqs: frozenset[int]) -> None:
    # In ascending order, because a 0 anywhere but first ends the list.
    _ask(pid, f"settings ban irqs {' '.join(map(str, sorted(irqs))) or 'NONE'}")


def _ask(pid: int, command: str) -> str:
    with _connect(pid) as connection:
        credentials = _CREDENTIALS.pack(os.getpid(), os.geteuid(), os.getegid())
        connection.sendmsg([command.encode()], [(socket.SOL_SOCKET, socket.SCM_CREDENTIALS, credentials)])
        answer = b""
        # Closing on a command that it read only in part resets the connection.
        with suppress(ConnectionResetError):
            while chunk := connection.recv(65536):
                answer += chunk
        return answer.decode(errors="replace")


def _connect(pid: int) -> socket.socket:
    for address in (f"/run/irqbalance/irqbalance{pid}.sock".encode(), _ABSTRACT_ADDRESS):
        connection = socket.socket(socket.AF_UNIX)
        connection.settimeout(_SECONDS)
        if connection.connect_ex(address) == 0:
            # Any user can bind the abstract name.
            peer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
            if _CREDENTIALS.unpack(peer)[0] == pid:
                return connection
        connection.close()
    raise os_error(errno.ECONNREFUSED)
