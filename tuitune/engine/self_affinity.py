"""Keeps tuitune's own threads off the cores that it has pinned things to."""

import os
from collections.abc import Iterable
from contextlib import suppress

from tuitune.model.assignment import assign
from tuitune.model.cpus import CpuSet
from tuitune.model.errors import InputError
from tuitune.model.inventory import Inventory
from tuitune.model.layout import Layout
from tuitune.model.tasks import Thread
from tuitune.settings.planning import has_placing_setting


def cpus_to_run_on(applied: Layout, inventory: Inventory, given: CpuSet, pid: int) -> CpuSet | None:
    """None where the layout places this process itself, since moving it then would be drift."""
    topology = inventory.topology
    try:
        assignments = assign(applied.pins, inventory).values()
    except InputError:
        return None
    if has_placing_setting(applied) or any(isinstance(hop, Thread) and hop.pid == pid for hop, _, _ in assignments):
        return None
    masks = {cpus for _, cpus, _ in assignments if not topology.is_unpinned(cpus)}
    taken = {sibling for mask in masks for cpu in mask for sibling in topology.core_of.get(cpu, ())}
    return (given & topology.online) - taken or given


class SelfAffinity:
    def __init__(self) -> None:
        self._applied = Layout()
        self._given = frozenset(os.sched_getaffinity(0))

    def follow(self, applied: Layout, inventory: Inventory) -> None:
        if applied == self._applied:
            return
        self._applied = applied
        if cpus := cpus_to_run_on(applied, inventory, self._given, os.getpid()):
            move_own_threads(cpus)


def move_own_threads(cpus: Iterable[int]) -> None:
    for tid in os.listdir("/proc/self/task"):
        # A thread may have ended, and a cpuset may forbid those CPUs.
        with suppress(OSError):
            os.sched_setaffinity(int(tid), cpus)
