"""Rules about work that does not get the time it asks for."""

import re
import shlex
from collections.abc import Iterator

from tuitune.advice.finding import Fix, Observation, Severity, ShellLine, listed
from tuitune.advice.load.cpus import OVERCOMMITTED
from tuitune.advice.load.prediction import Overload
from tuitune.advice.request import Request
from tuitune.advice.rules.placement import replan
from tuitune.advice.situation import Owner, Situation
from tuitune.model.cpus import CpuSet, format_cpus
from tuitune.model.devices import Irq
from tuitune.model.inventory import Hop
from tuitune.model.rates import ACTIVE_LOAD, STARVED_WAIT, CpuRates, Throttling
from tuitune.model.tasks import Thread
from tuitune.model.text import counted
from tuitune.wording.waiting import priority_of

_FULL = 0.9
_CRITICAL_DEMAND = 1.5
_CRITICAL_WAIT = 0.5
_THROTTLED_SHARE = 0.05
_GUEST_SCOPE = re.compile(r"/(?:qemu\.slice/(?P<qm>[0-9]+)\.scope|lxc/(?P<pct>[0-9]+))")
_ENGINE_SCOPE = re.compile(r"(docker|libpod)[-/]([0-9a-f]{12})")


def cpu_overcommitted(situation: Situation) -> Iterator[Observation]:
    load = situation.predicted
    for overload in (each for each in _overloads(situation) if _is_full(situation, each)):
        count, cpus = len(overload.cpus), format_cpus(overload.cpus)
        is_whole_host = situation.topology.is_unpinned(overload.cpus)
        hops = [hop for hop in overload.hops if load.demand(hop) >= ACTIVE_LOAD] or list(overload.hops)
        subject = "this host" if is_whole_host else f"CPU {cpus}"
        evidence = f"{overload.demand:.0%} of work is on {f'CPU {cpus}' if count == 1 else f'{count} CPUs ({cpus})'}"
        if hops:
            evidence += f": {listed(f'{situation.label(hop)} wants {load.demand(hop):.0%}' for hop in hops)}"
        severity: Severity = "critical" if overload.demand >= _CRITICAL_DEMAND * count else "warning"
        fix: Fix = "Run less on this host, or give it more CPUs: no placement makes room."
        if not is_whole_host:
            fix = _relieve(situation, overload, hops)
        marked = frozenset() if is_whole_host else overload.cpus
        yield Observation(severity, subject, evidence, fix, frozenset(hop.key for hop in hops), marked)


def _overloads(situation: Situation) -> Iterator[Overload]:
    """A host that is full as a whole must not hide pins that would be too tight on an idle one."""
    load = situation.predicted
    for overload in load.overloads:
        yield overload
        by_mask: dict[CpuSet, list[Hop]] = {}
        for hop in overload.hops if situation.topology.is_unpinned(overload.cpus) else ():
            by_mask.setdefault(load.shared_over(hop), []).append(hop)
        for cpus, hops in by_mask.items():
            demand = sum(map(load.demand, hops))
            if not situation.topology.is_unpinned(cpus) and demand > OVERCOMMITTED * len(cpus):
                yield Overload(cpus, demand, tuple(hops))


def _is_full(situation: Situation, overload: Overload) -> bool:
    """Threads that wake together wait for each other even on a CPU that has time to spare."""
    running = sum(
        situation.load(hop) if isinstance(hop, Thread) else situation.predicted.demand(hop) for hop in overload.hops
    )
    measured = sum(situation.rates.cpus.get(cpu, CpuRates()).load or 0.0 for cpu in overload.cpus)
    return max(running, measured) >= _FULL * len(overload.cpus)


def _relieve(situation: Situation, overload: Overload, hops: list[Hop]) -> Fix:
    goal = situation.goal or "throughput"
    threads = [hop for hop in hops if isinstance(hop, Thread) and hop.movable and not hop.is_pmd]
    requests = {situation.request_for(situation.owner_of(thread)) for thread in threads}
    requests = requests or {Request(goal, nic=hop.nic) for hop in hops if isinstance(hop, Irq) and hop.nic}
    if not requests:
        return f"Give what runs on CPU {format_cpus(overload.cpus)} more CPUs; tuitune cannot move it."
    return requests.pop() if len(requests) == 1 else Request(goal)


def thread_starved(situation: Situation) -> Iterator[Observation]:
    throttled = {pid for each in situation.rates.throttled for pid in each.pids}
    starved: dict[int, list[Thread]] = {}
    for thread in situation.busy_threads:
        if _wait(situation, thread) >= STARVED_WAIT and thread.pid not in throttled and _matters(situation, thread):
            starved.setdefault(situation.owner_of(thread).pid, []).append(thread)
    users = _users_by_cpu(situation) if starved else {}
    blamed: set[Hop] = set()
    # Of owners that are in each other's way on the same CPUs, always the same one speaks for all.
    for pid, threads in sorted(starved.items()):
        if blamed.issuperset(threads):
            continue
        worst = max(threads, key=lambda thread: _wait(situation, thread))
        cpu = situation.rates.threads[worst.tid].cpu
        ahead = [hop for hop in users.get(cpu, ()) if hop.key != worst.key]
        # A wait says nothing once a layout, staged or just applied, has moved either side of it.
        if all(situation.is_as_measured(hop) and situation.cpu_of(hop) == cpu for hop in (worst, *ahead[:1])):
            mask = situation.predicted.shared_over(worst)
            blamed.update(hop for hop in ahead if situation.predicted.shared_over(hop) == mask)
            yield _about_starving(situation, situation.owners[pid], worst, threads, ahead)


def _wait(situation: Situation, thread: Thread) -> float:
    rates = situation.rates.threads[thread.tid]
    return rates.demand - min(rates.load, 1.0)


def _matters(situation: Situation, thread: Thread) -> bool:
    """A background job asks to wait, and on a host that is full every thread does."""
    if thread.nice > 0 or thread.policy in ("batch", "idle"):
        return False
    if thread.role or not situation.topology.is_unpinned(situation.predicted.shared_over(thread)):
        return True
    return not any(situation.topology.is_unpinned(each.cpus) for each in situation.predicted.overloads)


def _users_by_cpu(situation: Situation) -> dict[int, list[Hop]]:
    """What used each CPU, the most first."""
    rates, hops, demands = situation.rates, situation.inventory.hops, situation.predicted.workload.demands
    uses = [(each.load, each.cpu, ("thread", tid)) for tid, each in rates.threads.items()]
    uses += [(demands.get(("irq", number), 0.0), cpu, ("irq", number)) for number, cpu in rates.irq_cpu.items()]
    users: dict[int, list[Hop]] = {}
    for _, cpu, key in sorted((use for use in uses if use[0] >= ACTIVE_LOAD and use[2] in hops), reverse=True):
        users.setdefault(cpu, []).append(hops[key])
    return users


def _about_starving(
    situation: Situation, owner: Owner, worst: Thread, threads: list[Thread], ahead: list[Hop]
) -> Observation:
    cpu, wait = situation.rates.threads[worst.tid].cpu, _wait(situation, worst)

    def named(hop: Hop) -> str:
        priority = priority_of(hop) if isinstance(hop, Thread) else ""
        return situation.describe(hop) + (f" at {priority}" if priority else "")

    behind = listed(map(named, ahead)) or "threads that come and go"
    evidence = f"{situation.label(worst)} waits {wait:.0%} of the time for CPU {cpu}, behind {behind}"
    evidence += f"; likewise {counted(len(threads) - 1, 'more thread')}" if len(threads) > 1 else ""
    causes: tuple[str, ...] = ()
    if ahead and isinstance(ahead[0], Irq):
        causes = ("irq-shares-core",)
    elif any(isinstance(hop, Thread) and hop.is_pmd for hop in (worst, *ahead)):
        causes = ("pins-overlap",)
    return Observation(
        "critical" if wait > _CRITICAL_WAIT else "warning",
        owner.name,
        evidence,
        replan(situation, owner),
        frozenset(hop.key for hop in (*threads, *ahead)),
        frozenset(situation.rates.threads[thread.tid].cpu for thread in threads),
        causes,
    )


def cpu_throttled(situation: Situation) -> Iterator[Observation]:
    for each in situation.rates.throttled:
        owners = [situation.owners[pid] for pid in each.pids if pid in situation.owners]
        names = listed(owner.name for owner in owners)
        evidence = (
            f"the quota of {each.quota:.3g} CPU{'' if each.quota == 1 else 's'} on the cgroup {each.label} holds back "
            f"{names or 'its processes'} {each.share:.0%} of the time"
        )
        busy = situation.busy_among(thread.key for owner in owners for thread in owner.threads)
        severity: Severity = "warning" if each.share >= _THROTTLED_SHARE else "info"
        subject = _holder(situation, each, owners)
        yield Observation(severity, subject, evidence, _lift_quota(each.cgroup), frozenset(hop.key for hop in busy))


def _holder(situation: Situation, throttling: Throttling, owners: list[Owner]) -> str:
    processes = situation.inventory.process_by_pid
    names = {owner.name if owner.vm else processes[owner.pid].container for owner in owners}
    return (names.pop() if len(names) == 1 else None) or throttling.cgroup.rpartition("/")[2]


def _lift_quota(cgroup: str) -> str:
    """Through whatever set it, which would otherwise set it again."""
    name = cgroup.rpartition("/")[2]
    if "kubepods" in cgroup:
        return "Raise or remove resources.limits.cpu in the pod's spec."
    if guest := _GUEST_SCOPE.match(cgroup):
        command = f"{guest.lastgroup} set {guest[str(guest.lastgroup)]} --cpulimit 0"
    elif container := _ENGINE_SCOPE.search(cgroup):
        return f"Raise the container's limit: {container[1].replace('libpod', 'podman')} update --cpus N {container[2]}"
    elif "machine-qemu" in cgroup:
        return "Raise or remove the quotas in the guest's <cputune>, with virsh schedinfo or virsh edit."
    elif name.endswith((".service", ".scope", ".slice")) and "/user@" not in cgroup.removesuffix(f"/{name}"):
        command = f"systemctl set-property {shlex.quote(name)} CPUQuota="
    else:
        return "Raise the quota where it was set, or in that cgroup's cpu.max."
    return ShellLine(f"{command}  # lifts the limit")
