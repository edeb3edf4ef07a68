"""One short question to a QEMU's monitor."""

import asyncio
import logging
import os
import socket
import struct
from contextlib import closing
from typing import Any

from qemu.qmp import QMPClient, QMPError

from tuitune.system.files import LiveFiles
from tuitune.system.services import QemuThreads

_SECONDS = 0.5
_PEER_CREDENTIALS = struct.Struct("iII")
_LISTENING = "01"

# A busy monitor is no news, and a log line would land in the middle of the screen.
logging.getLogger("qemu.qmp").addHandler(logging.NullHandler())


def query_threads(pid: int, path: str) -> QemuThreads | None:
    """The path comes from a command line, so nothing is sent until the socket has proved to be this process's."""
    if _socket_states(pid, path) != {_LISTENING}:
        return None
    try:
        with closing(socket.socket(socket.AF_UNIX)) as connection:
            connection.setblocking(False)
            _connect(connection, os.path.join(f"/proc/{pid}/cwd", path))
            credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _PEER_CREDENTIALS.size)
            return asyncio.run(_ask(connection)) if _PEER_CREDENTIALS.unpack(credentials)[0] == pid else None
    except (OSError, EOFError, QMPError, LookupError, TypeError, ValueError):
        return None


def _socket_states(pid: int, path: str) -> set[str]:
    """Of the process's own sockets at this path. A connected one is another client, behind whom tuitune would queue."""
    files = LiveFiles()
    held = {files.link(f"/proc/{pid}/fd/{fd}") for fd in files.names(f"/proc/{pid}/fd")}
    rows = (line.split(None, 7) for line in (files.text(f"/proc/{pid}/net/unix") or "").split("\n"))
    return {row[5] for row in rows if row[7:] == [path] and f"socket:[{row[6]}]" in held}


def _connect(connection: socket.socket, path: str) -> None:
    # Through a descriptor, so that a link put in the socket's place leads nowhere.
    descriptor = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    try:
        connection.connect(f"/proc/self/fd/{descriptor}")
    finally:
        os.close(descriptor)


async def _ask(connection: socket.socket) -> QemuThreads:
    client = QMPClient("tuitune")
    try:
        async with asyncio.timeout(_SECONDS):
            await client.connect(connection)
            vcpus: Any = await client.execute("query-cpus-fast")
            iothreads: Any = await client.execute("query-iothreads")
    finally:
        await asyncio.wait_for(client.disconnect(), _SECONDS)
    return QemuThreads(
        {int(vcpu["cpu-index"]): int(vcpu["thread-id"]) for vcpu in vcpus},
        {str(iothread["id"]): int(iothread["thread-id"]) for iothread in iothreads},
    )
