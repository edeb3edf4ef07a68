"""The answers of the programs on this machine."""

from collections.abc import Sequence
from contextlib import suppress

from tuitune.system.live.irqbalance import read_bans
from tuitune.system.live.lstopo import run_lstopo
from tuitune.system.services import Connection, QemuThreads, Services

# Asking about one process reads the kernel's whole socket table, and asking about all reads every descriptor.
_FEW_PROCESSES = 4


class LiveServices(Services):
    def lstopo(self) -> str | None:

        return run_lstopo()

    def qemu_threads(self, pid: int, socket_path: str) -> QemuThreads | None:
        from tuitune.system.live.qmp import query_threads  # noqa: PLC0415

        return query_threads(pid, socket_path)

    def connections(self, pids: frozenset[int]) -> list[Connection]:
        import psutil  # noqa: PLC0415

        sockets = []
        if len(pids) > _FEW_PROCESSES:
            with suppress(psutil.Error, OSError):
                sockets = [(each.pid, each.laddr, each.raddr, each.status) for each in psutil.net_connections()]
        else:
            for pid in pids:
                with suppress(psutil.Error, OSError):
                    own = psutil.Process(pid).net_connections()
                    sockets += [(pid, each.laddr, each.raddr, each.status) for each in own]
        return [
            Connection(pid, local.port, remote.ip.removeprefix("::ffff:"), remote.port)
            for pid, local, remote, status in sockets
            if pid in pids and local and remote and status in (psutil.CONN_ESTABLISHED, psutil.CONN_NONE)
        ]

    def irqbalance_bans(self, pid: int) -> frozenset[int] | None:

        return read_bans(pid)

    def page_nodes(self, pid: int, addresses: Sequence[int]) -> bytes:
        from tuitune.system.live.pages import page_nodes  # noqa: PLC0415

        return page_nodes(pid, addresses)
