"""What other programs say, as small records. This base class answers from memory."""

from collections.abc import Mapping
from typing import NamedTuple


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
