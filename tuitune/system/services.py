"""What other programs say, as small records. This base class answers from memory."""

import errno
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tuitune.model.memory import Memory
from tuitune.system.files import os_error

# In place of a node, where an address has no page in memory.
NO_PAGE = 255


class QemuThreads(NamedTuple):
    vcpus: Mapping[int, int]  # vCPU index to thread id
    iothreads: Mapping[str, int]  # IOThread id to thread id


class Connection(NamedTuple):
    """An established TCP connection, or a connected UDP socket."""

    pid: int | None
    local_port: int
    remote_address: str
    remote_port: int


class Services:
    def __init__(self) -> None:
        self.known_lstopo: str | None = None
        self.known_qemu_threads: dict[int, QemuThreads] = {}
        self.known_connections: list[Connection] = []
        self.known_irqbalance_bans: dict[int, frozenset[int]] = {}
        self.known_memory: dict[int, Memory] = {}

    def lstopo(self) -> str | None:
        """hwloc's XML, or None where hwloc is not installed."""
        return self.known_lstopo

    def qemu_threads(self, pid: int, socket_path: str) -> QemuThreads | None:
        """None where the monitor is busy, silent or not this process's."""
        return self.known_qemu_threads.get(pid)

    def connections(self, pids: frozenset[int]) -> list[Connection]:
        return [connection for connection in self.known_connections if connection.pid in pids]

    def irqbalance_bans(self, pid: int) -> frozenset[int] | None:
        """None where the daemon has no socket, or will not answer this user."""
        return self.known_irqbalance_bans.get(pid)

    def page_nodes(self, pid: int, addresses: Sequence[int]) -> bytes:
        """The node of the page at each address, or NO_PAGE. Raises OSError."""
        raise os_error(errno.ENOSYS)

    def recorded_memory(self, pid: int) -> Memory | None:
        """A capture keeps this, in place of the addresses and cgroups that it was worked out from."""
        return self.known_memory.get(pid)
