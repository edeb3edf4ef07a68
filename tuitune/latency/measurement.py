"""Measures the machine that tuitune runs on."""

import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

from tuitune.latency.cache import store
from tuitune.latency.holds import held_cpus
from tuitune.latency.matrix import LatencyMatrix, Method, matrix_for
from tuitune.latency.pair_sampler import PairSampler
from tuitune.latency.probe import Probe
from tuitune.model.cpus import CpuSet, format_cpus
from tuitune.model.errors import InputError, TuituneError
from tuitune.model.inventory import Inventory
from tuitune.model.topology import Topology
from tuitune.system.base import System

_REPORT_SECONDS = 0.25


class Measurement(NamedTuple):
    matrix: LatencyMatrix
    stopped: bool
    cache_problem: str | None


def why_unmeasurable(system: System) -> str | None:
    """A probe or a workload would run on this computer, and say nothing about the machine on the screen."""
    return None if system.provenance == "live" else f"this machine is {system.provenance}"


def measure_latency(
    system: System,
    inventory: Inventory,
    method: Method,
    *,
    named: CpuSet | None = None,
    report: Callable[[PairSampler], None] = lambda _: None,
    should_stop: Callable[[], bool] = lambda: False,
) -> Measurement:
    """Blocks until it is done or stopped, and caches what it has."""
    if why := why_unmeasurable(system):
        raise TuituneError(f"nothing can be measured: {why}")
    stopped, report_at = False, 0.0
    with closing(Probe(method, should_stop)) as probe:
        sampler = PairSampler(_blank_matrix(system, inventory, method, named), probe)
        while sampler.step() and not (stopped := should_stop()):
            if system.now() >= report_at:
                report(sampler)
                report_at = system.now() + _REPORT_SECONDS
    matrix = sampler.matrix()
    try:
        store(system, inventory.topology, matrix, whole=named is None and not stopped)
    except TuituneError as error:
        return Measurement(matrix, stopped, str(error))
    return Measurement(matrix, stopped, None)


def _blank_matrix(system: System, inventory: Inventory, method: Method, named: CpuSet | None) -> LatencyMatrix:
    topology = inventory.topology
    if unknown := (named or frozenset()) - topology.online - topology.offline:
        raise InputError(f"there is no CPU {format_cpus(unknown)}; this machine has {format_cpus(topology.online)}")
    cpus = topology.online if named is None else named & topology.online
    if len(cpus) < 2:
        if named is None:
            raise TuituneError("this machine has one CPU, and a latency is between two")
        raise InputError(f"name at least two online CPUs; this machine has {format_cpus(topology.online)}")
    matrix = matrix_for(topology, method, "measured", taken_at=time.time(), virtual=bool(inventory.host.hypervisor))
    return replace(matrix.only(cpus), skipped=_skipped(system, topology, named))


def _skipped(system: System, topology: Topology, named: CpuSet | None) -> dict[int, str]:
    skipped: dict[int, str] = {}
    if named is None:
        skipped |= held_cpus(system, topology.online - topology.isolated)
        skipped |= dict.fromkeys(topology.isolated | topology.nohz_full, "isolated")
    skipped |= dict.fromkeys(topology.outside_cpuset, "outside the cpuset")
    skipped |= dict.fromkeys(topology.offline, "offline")
    wanted = topology.online | topology.offline if named is None else named
    return {cpu: why for cpu, why in skipped.items() if cpu in wanted}
