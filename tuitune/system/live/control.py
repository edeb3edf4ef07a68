"""Writes to the running kernel."""

import errno
import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager

from tuitune.model.cpus import CpuSet
from tuitune.model.memory import NodeSet
from tuitune.system.base import Control
from tuitune.system.live import ethtool_ioctl
from tuitune.system.network import IEEE_802_1AD, VfConfig

_PROGRAM_SECONDS = 60


class LiveControl(Control):
    def write(self, path: str, text: str) -> None:
        # One system call, because the kernel refuses in write() and a buffer would hide that.
        descriptor = os.open(path, os.O_WRONLY)
        try:
            os.write(descriptor, f"{text}\n".encode())
        finally:
            os.close(descriptor)

    def remove(self, path: str) -> None:
        (os.rmdir if os.path.isdir(path) else os.unlink)(path)

    def set_affinity(self, tid: int, cpus: CpuSet) -> None:
        os.sched_setaffinity(tid, cpus)

    def set_scheduling(self, tid: int, policy: int, priority: int, nice: int) -> None:
        os.sched_setscheduler(tid, policy, os.sched_param(priority))
        os.setpriority(os.PRIO_PROCESS, tid, nice)

    def move_pages(self, pid: int, addresses: Sequence[int], node: int, *, shared_too: bool) -> None:
        from tuitune.system.live.pages import move_pages  # noqa: PLC0415

        move_pages(pid, addresses, node, shared_too=shared_too)

    def migrate_pages(self, pid: int, sources: NodeSet, node: int) -> None:
        from tuitune.system.live.pages import migrate_pages  # noqa: PLC0415

        migrate_pages(pid, sources, node)

    def resets_on_fork(self, tid: int) -> bool:
        return bool(os.sched_getscheduler(tid) & os.SCHED_RESET_ON_FORK)

    def outranking(self, priority: int) -> AbstractContextManager[None]:
        from tuitune.system.live.precedence import outranking  # noqa: PLC0415

        return outranking(priority)

    def set_ethtool(self, nic: str, values: Mapping[str, int]) -> None:
        ethtool_ioctl.set_ethtool(nic, values)

    def set_queue_coalescing(self, nic: str, queue: int, values: Mapping[str, int]) -> None:
        ethtool_ioctl.set_queue_coalescing(nic, queue, values)

    def set_rss_table(self, nic: str, table: Sequence[int]) -> None:
        ethtool_ioctl.set_rss_table(nic, table)

    def set_driver_option(self, nic: str, name: str, value: str) -> None:
        ethtool_ioctl.set_driver_option(nic, name, value)

    def set_mtu(self, nic: str, mtu: int) -> None:
        self.set_link(nic, {"mtu": mtu})

    def set_link(self, nic: str, options: Mapping[str, object]) -> None:
        from tuitune.system.live.netlink.links import set_link  # noqa: PLC0415

        set_link(nic, options)

    def set_vf(self, nic: str, config: VfConfig) -> None:
        """A field that is None is left alone."""
        vlan = {"vlan": config.vlan, "qos": config.qos or 0}
        request: dict[str, object] = {"vf": config.number, "vlan": vlan}
        # Only a list of VLANs can say 802.1ad, and not every driver takes one.
        if config.protocol == IEEE_802_1AD:
            request["vlan"] = [{**vlan, "proto": config.protocol}]
        for name in ("mac", "spoofchk", "trust", "link_state", "rss_query_en"):
            if (value := getattr(config, name)) is not None:
                request[name] = value
        if config.min_tx_rate is not None or config.max_tx_rate is not None:
            request["rate"] = {"min_tx_rate": config.min_tx_rate or 0, "max_tx_rate": config.max_tx_rate or 0}
        self.set_link(nic, {"vf": request})

    def set_irqbalance_bans(self, pid: int, irqs: frozenset[int]) -> None:

        from tuitune.system.live.irqbalance import write_bans  # noqa: PLC0415

        write_bans(pid, irqs)

    def run(self, *argv: str) -> None:
        import subprocess  # noqa: PLC0415

        try:
            # In a session of its own, so that Ctrl+C or a hang-up cannot stop it halfway.
            finished = subprocess.run(
                argv,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                errors="replace",
                timeout=_PROGRAM_SECONDS,
                start_new_session=True,
            )
        except FileNotFoundError:
            raise OSError(errno.ENOEXEC, f"{argv[0]} is not installed") from None
        except subprocess.TimeoutExpired:
            raise OSError(errno.ETIMEDOUT, f"{argv[0]} did not finish in {_PROGRAM_SECONDS} s") from None
        if finished.returncode:
            raise OSError(errno.ECANCELED, f"{argv[0]}: {' '.join(finished.stderr.split())}")

    def detach(self, module: str, arguments: Sequence[str]) -> None:

        import subprocess  # noqa: PLC0415

        # The module forks and its first process exits, so nothing is left for this one to reap.
        started = subprocess.run(
            [sys.executable, "-P", "-m", module, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        if not started.stdout:
            raise OSError(errno.ECHILD, f"{module} did not start")
