"""Watches some CPUs for a while: through tracepoints where it can, and otherwise through counters."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from tuitune.discover.scope import Part, Scope
from tuitune.engine.realtime import is_realtime_unbounded
from tuitune.engine.self_affinity import move_own_threads
from tuitune.latency.holds import held_cpus
from tuitune.model.cpus import CpuSet, format_cpus
from tuitune.model.errors import InputError, TuituneError
from tuitune.model.inventory import Inventory
from tuitune.model.naming import label_for
from tuitune.noise.counters import CounterReader, ThreadClocks
from tuitune.noise.gaps import spinners
from tuitune.noise.result import Noise
from tuitune.noise.sources import cores_of, name_sources, pinned_threads
from tuitune.noise.tracefs import INSTANCES, private_instance
from tuitune.noise.tracepoints import Tracer
from tuitune.system.base import System
from tuitune.wording.progress import Progress

SCOPE = Scope(Part.TOPOLOGY | Part.HOST | Part.IRQS | Part.VMS | Part.OWNERS | Part.ALL_THREADS)
SECONDS = 5.0
MOST_SECONDS = 3600

_POLL_SECONDS = 0.05
_COUNTERS_LACK = (
    "Interrupts have no times, no stay has a length, a thread counts where it last ran, and one that ended is missed."
)


def measure_noise(
    system: System,
    inventory: Inventory,
    cpus: CpuSet,
    seconds: float = SECONDS,
    *,
    probe: bool = False,
    report: Callable[[Progress], None] = lambda _: None,
    should_stop: Callable[[], bool] = lambda: False,
) -> Noise:
    """`inventory` needs SCOPE. When it is stopped, the result is that of the time until then."""
    _check(system, inventory, cpus, probe)
    notes: list[str] = []
    with ExitStack() as stack:
        if system.provenance == "live" and not stack.enter_context(_staying_off(cpus, inventory)):
            notes.append("tuitune had no other CPU to run on, so it is among the sources.")
        watcher = _watcher(system, inventory, cpus, stack, notes)
        probes = stack.enter_context(spinners(cpus, seconds)) if probe else {}
        pinned = [(thread.pid, thread.tid) for thread in pinned_threads(cores_of(cpus, inventory), inventory)]
        clocks = ThreadClocks(system, cpus, lambda: pinned)
        for each in (watcher, clocks, *probes.values()):
            each.start()
        started = system.now()
        while (left := started + seconds - system.now()) > 1e-6 and not should_stop():
            report(Progress(round(seconds - left), round(seconds), "s", None))
            system.sleep(min(left, _POLL_SECONDS))
            watcher.poll()
        elapsed = max(system.now() - started, 1e-6)
        for each in (*probes.values(), clocks, watcher):
            each.stop()
        gaps = {cpu: each.gaps() for cpu, each in probes.items()}
        found = [
            each._replace(lost_events=watcher.lost_events(each.cpu), gaps=gaps.get(each.cpu))
            for each in name_sources(watcher.tallies(), clocks.tallies, elapsed, inventory)
        ]
    found.sort(key=lambda each: (-(each.gaps.seconds if each.gaps else each.weight), each.cpu))
    return Noise(watcher.method, elapsed, tuple(found), tuple(notes), system.provenance == "simulated")


def _check(system: System, inventory: Inventory, cpus: CpuSet, probe: bool) -> None:
    topology = inventory.topology
    if not cpus:
        raise InputError("name the CPUs to watch, like 2 or 4-7")
    if missing := cpus - topology.online:
        raise InputError(f"CPU {format_cpus(missing)} is not online; this machine has {format_cpus(topology.online)}")
    if system.provenance == "recorded":
        raise TuituneError("a recording cannot be watched; run this on the machine itself")
    if not probe:
        return
    if system.provenance != "live":
        raise TuituneError("the probe needs a real machine, and this one is simulated")
    for thread in pinned_threads(cores_of(cpus, inventory), inventory):
        if thread.pid != os.getpid():
            taken = format_cpus(thread.allowed or ())
            raise TuituneError(f"the probe would take time from {label_for(thread, inventory)}, pinned to CPU {taken}")
    for cpu, why in held_cpus(system, cpus).items():
        raise TuituneError(f"the probe cannot have CPU {cpu}, which is {why}")


def _watcher(
    system: System, inventory: Inventory, cpus: CpuSet, stack: ExitStack, notes: list[str]
) -> Tracer | CounterReader:
    why_not = _why_not_trace(system) or _why_tracing_could_hang(system, inventory)
    if why_not is None:
        try:
            with ExitStack() as attempt:
                tracer = Tracer(attempt.enter_context(private_instance(system.files, cpus)), cpus)
                stack.push(attempt.pop_all())
            return tracer
        except OSError as error:
            why_not = f"tracing was refused ({error.strerror})"
    notes.append(f"This is from counters, since {why_not}. {_COUNTERS_LACK}")
    return CounterReader(system, cpus)


def _why_not_trace(system: System) -> str | None:
    if system.provenance != "live":
        return "a simulated machine has no tracepoints"
    if system.uid:
        return "tracing needs root"
    if sys.byteorder != "little":
        return "tuitune reads only little-endian traces"
    if not system.why_read_only and not system.files.exists(INSTANCES):
        return "tracefs is not mounted (mount -t tracefs tracefs /sys/kernel/tracing)"
    return system.why_read_only


def _why_tracing_could_hang(system: System, inventory: Inventory) -> str | None:
    """The kernel starts and ends a trace with work on every CPU, which an unthrottled real-time thread holds up."""
    if is_realtime_unbounded(system):
        for cpu, why in held_cpus(system, inventory.topology.online, only_realtime=True).items():
            return f"a trace would wait for CPU {cpu}, which is {why}"
    return None


@contextmanager
def _staying_off(cpus: CpuSet, inventory: Inventory) -> Iterator[bool]:
    """Keeps every thread of tuitune's off these CPUs, and off their siblings if it can. Yields whether it could."""
    given = os.sched_getaffinity(0)
    move_own_threads(given - cores_of(cpus, inventory) or given - cpus or inventory.topology.open_cpus - cpus)
    moved_to = os.sched_getaffinity(0)
    try:
        yield cpus.isdisjoint(moved_to)
    finally:
        # Unless an apply has moved it meanwhile.
        if os.sched_getaffinity(0) == moved_to:
            move_own_threads(given)
