"""Rules about what runs on which core."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

from tuitune.advice.finding import Fix, Observation, Severity, listed
from tuitune.advice.request import Request
from tuitune.advice.rules.queues import send_home
from tuitune.advice.situation import Core, Feed, Owner, Situation
from tuitune.model.cpus import CpuSet, format_cpus
from tuitune.model.devices import Irq
from tuitune.model.inventory import Hop, Path
from tuitune.model.layout import Layout, Placement
from tuitune.model.memory_moves import why_immovable
from tuitune.model.naming import group_of, selector_for
from tuitune.model.rates import ACTIVE_LOAD
from tuitune.model.tasks import Thread
from tuitune.model.text import counted
from tuitune.settings.knobs.irqbalance import STOP_IRQBALANCE

_STARVED_LOAD = 0.9
_MOST = 0.5


def irq_shares_core(situation: Situation) -> Iterator[Observation]:
    if len(situation.cores_in(situation.topology.unpinned)) == 1:
        return
    queues = [irq for feed in situation.busy_feeds for irq in feed.irqs]
    on_core: dict[Core, list[Irq]] = {}
    # A managed IRQ serves the CPU that it fires on, by design.
    for irq in {irq.number: irq for irq in (*situation.busy_irqs, *queues) if irq.movable is not False}.values():
        if (cpu := situation.cpu_of(irq)) is not None:
            on_core.setdefault(situation.topology.core_of[cpu], []).append(irq)
    for owner in situation.owners.values() if on_core else ():
        working = (each for each in owner.threads if each.tid in situation.claims or situation.is_busy(each))
        clashes = [(thread, irq) for thread in working for irq in _irqs_sharing_its_core(situation, thread, on_core)]
        if clashes:
            thread, irq = max(clashes, key=lambda pair: (situation.is_busy(pair[1]), situation.load(pair[0])))
            is_full = situation.load(thread) + situation.softirq_load([irq]) >= _STARVED_LOAD
            cpus = situation.cpus_of(irq) | situation.cpus_of(thread)
            is_starved = is_full and situation.is_busy(irq)
            others = len({other.tid for other, _ in clashes}) - 1
            evidence = (
                f"{situation.describe(irq)} shares the core of CPU {situation.cpu_of(irq)} with "
                f"{situation.describe(thread)}"
                + (", which together keep a CPU full" if is_starved else "")
                + ("" if situation.is_busy(irq) else ", and the next connection may hash to that queue")
                + (f"; likewise {counted(others, 'more thread')}" if others else "")
            )
            severity: Severity = "critical" if is_starved else "warning"
            hops = frozenset({irq.key, thread.key})
            # A PMD stays, so it is the queues that must go.
            can_leave = thread.is_pmd and irq.nic and irq.queue is not None
            fix = Request(situation.goal or "throughput", nic=irq.nic) if can_leave else replan(situation, owner)
            yield Observation(severity, owner.name, evidence, fix, hops, cpus)


def _irqs_sharing_its_core(situation: Situation, thread: Thread, on_core: dict[Core, list[Irq]]) -> list[Irq]:
    is_pinned, is_busy = thread.tid in situation.claims, situation.is_busy(thread)
    if not (is_busy or (is_pinned and situation.load(thread) >= ACTIVE_LOAD)) or not thread.movable:
        return []
    cores = situation.claims[thread.tid] if is_pinned else situation.cores_in(situation.cpus_of(thread))
    irqs = [irq for core in sorted(cores) for irq in on_core.get(core, ())] if is_pinned or len(cores) == 1 else []
    if not is_pinned:
        # One that floats was seen beside the IRQs that were there then, and need not stay beside one that arrives.
        irqs = [irq for irq in irqs if situation.is_as_measured(irq) and situation.is_as_measured(thread)]
    if not irqs or (is_pinned and is_busy):
        return irqs
    pid = situation.owner_of(thread).pid
    paths = (path for feed in situation.feeds for path in feed.consumers.get(pid, ()))
    feeding = [path.stages[0] for path in paths if any(thread.key in stage for stage in path.stages[1:])]
    return [irq for irq in irqs if any(irq.key in stage for stage in feeding)]


def path_crosses_l3(situation: Situation) -> Iterator[Observation]:
    if len({domain.l3 for domain in situation.topology.domains} - {None}) < 2:
        return
    seen = set()
    for feed in situation.busy_feeds:
        # Where a NIC keeps more busy than one domain holds, its first hop must cross, and spread asks for that.
        from_irqs = situation.fits_one_domain(feed) and situation.goal != "spread"
        for owner in situation.busy_consumers(feed):
            if owner.pid in seen or situation.cores_needed(owner) >= situation.widest_domain:
                continue
            crossings = [pair for path in feed.consumers[owner.pid] for pair in _crossings(situation, path, from_irqs)]
            if crossings:
                seen.add(owner.pid)
                hops = list({hop.key: hop for pair in crossings[:2] for hop in pair}.values())
                where = (f"{situation.describe(hop)} on {_domain_label(situation, hop)}" for hop in hops)
                found = _about(situation, "warning", owner.name, " → ".join(where), replan(situation, owner), hops)
                yield found._replace(explained_by=("remote-node",))


def _crossings(situation: Situation, path: Path, from_irqs: bool) -> Iterator[tuple[Hop, Hop]]:
    """The busiest pair of each two neighbouring stages that have no L3 cache in common."""
    stages = [situation.busy_among(stage) for stage in path.stages]
    for senders, receivers in pairwise(stages):
        if senders and (from_irqs or not isinstance(senders[0], Irq)):
            sending, receiving = _by_domains(situation, senders), _by_domains(situation, receivers)
            apart = ((sending[one], receiving[other]) for one in sending for other in receiving if not one & other)
            if pair := next(apart, None):
                yield pair


def _by_domains(situation: Situation, hops: list[Hop]) -> dict[frozenset[int | None], Hop]:
    firsts: dict[frozenset[int | None], Hop] = {}
    for hop in hops:
        if domains := _l3s(situation, situation.cpus_of(hop)):
            firsts.setdefault(domains, hop)
    return firsts


def _l3s(situation: Situation, cpus: CpuSet) -> frozenset[int | None]:
    by_id = situation.topology.by_id
    return frozenset(by_id[cpu].l3 for cpu in cpus if cpu in by_id) - {None}


def _domain_label(situation: Situation, hop: Hop) -> str:
    return situation.topology.domain_of[min(situation.cpus_of(hop))].label


def remote_node(situation: Situation) -> Iterator[Observation]:
    by_device: dict[str, list[Irq]] = {}
    for irq in situation.busy_irqs:
        if irq.movable is not False and _is_off(situation, irq, {situation.preferred_node(irq)}):
            by_device.setdefault(irq.device or irq.name, []).append(irq)
    for device, irqs in by_device.items():
        yield _off_node(situation, device, device, irqs[0].node, irqs, send_home(situation, irqs))
    feeding: dict[int, list[Feed]] = {}
    for feed in situation.busy_feeds:
        for owner in situation.busy_consumers(feed):
            feeding.setdefault(owner.pid, []).append(feed)
    for pid, feeds in feeding.items():
        owner, nodes = situation.owners[pid], {feed.node for feed in feeds}
        busy = situation.busy_among(thread.key for thread in owner.threads)
        fits = len(busy) <= sum(len(situation.nodes.get(node, ())) for node in nodes)
        if fits and (remote := [thread for thread in busy if _is_off(situation, thread, nodes)]):
            found = _off_node(situation, owner.name, feeds[0].name, feeds[0].node, remote, replan(situation, owner))
            yield _unless_stranding(situation, owner, feeds[0].node, found)


def _unless_stranding(situation: Situation, owner: Owner, node: int | None, found: Observation) -> Observation:
    """Nearness to a device is not worth leaving the memory behind."""
    memory = owner.memory
    if node is None or not memory or memory.share_outside({node}) <= _MOST:
        return found
    if why := why_immovable(memory, frozenset({node}), situation.inventory):
        return found._replace(severity="info", fix=f"Nothing while it runs, since its memory could not follow: {why}.")
    return found


def _is_off(situation: Situation, hop: Hop, nodes: set[int | None]) -> bool:
    cpus = situation.cpus_of(hop)
    return bool(cpus) and None not in nodes and all(situation.nodes[node].isdisjoint(cpus) for node in nodes)


def are_nominal(situation: Situation, node: int | None, other: int | None) -> bool:
    """Firmware can call each L3 domain a node, and then a device or memory is no nearer to one than to the next."""
    one, two = (situation.nodes.get(each, frozenset()) for each in (node, other))
    packages = {situation.topology.by_id[cpu].package for cpu in one | two}
    return len(packages) == 1 and len(_l3s(situation, one)) == 1


def _off_node(
    situation: Situation, subject: str, device: str, node: int | None, hops: Iterable[Hop], fix: Fix
) -> Observation:
    first, *others = hops
    cpu = situation.topology.by_id[min(situation.cpus_of(first))]
    is_nominal = are_nominal(situation, node, cpu.node)
    evidence = f"{device} is on node {node}, and {situation.describe(first)} runs on node {cpu.node} (CPU {cpu.id})"
    evidence += f", as do {len(others)} more" if others else ""
    return _about(situation, "info" if is_nominal else "warning", subject, evidence, fix, [first, *others])


def unpinned(situation: Situation) -> Iterator[Observation]:
    floating: dict[int, list[Thread]] = {}
    spans: dict[CpuSet | None, int] = {None: 0}
    for thread in situation.busy_threads:
        if thread.role in ("vcpu", "iothread"):
            if thread.allowed not in spans:
                spans[thread.allowed] = len(_l3s(situation, thread.allowed or frozenset()))
            if spans[thread.allowed] > 1:
                floating.setdefault(situation.owner_of(thread).pid, []).append(thread)
    for pid, threads in floating.items():
        owner, word = situation.owners[pid], situation.topology.l3_word.replace("L3", "L3 domain")
        evidence = (
            f"{listed(map(situation.describe, threads))} can move between {counted(spans[threads[0].allowed], word)}"
        )
        yield _about(situation, "warning", owner.name, evidence, replan(situation, owner), threads)


def pins_overlap(situation: Situation) -> Iterator[Observation]:
    on_core: dict[Core, list[Thread]] = {}
    for owner in situation.owners.values():
        for thread in owner.threads:
            for core in situation.claims.get(thread.tid, ()):
                on_core.setdefault(core, []).append(thread)
    for core, threads in sorted(on_core.items()):
        has_pmd = any(thread.is_pmd for thread in threads)
        # Two PMDs on the two threads of a core are what Open vSwitch's own guide advises.
        owners = {thread.pid if thread.is_pmd else -situation.owner_of(thread).pid for thread in threads}
        if len(owners) < 2:
            continue
        threads.sort(key=lambda thread: (not thread.is_pmd, -situation.load(thread)))
        active = [each for each in threads if each.vcpu is not None or situation.load(each) >= ACTIVE_LOAD]
        if len(active) < 2 and not has_pmd and _are_one_service(situation, threads):
            continue
        busy = {situation.owner_of(each).pid for each in threads if each.is_pmd or situation.is_busy(each)}
        severity: Severity = "critical" if len(busy) > 1 else "warning" if has_pmd or active else "info"
        mover = situation.owner_of(next(thread for thread in reversed(threads) if not thread.is_pmd))
        evidence = f"{listed(map(situation.describe, threads))} are pinned to one core, CPU {format_cpus(core)}"
        found = _about(situation, severity, f"CPU {format_cpus(core)}", evidence, replan(situation, mover), threads)
        yield found._replace(explained_by=() if has_pmd else ("thread-starved",))


def _are_one_service(situation: Situation, threads: list[Thread]) -> bool:
    """A pin of a unit, a container or a name puts its quiet processes with the one that works."""
    if any(thread.role for thread in threads):
        return False
    processes = [situation.inventory.process_by_pid[thread.pid] for thread in threads]
    groups = set(map(group_of, processes))
    return len({each.name for each in processes}) == 1 or (len(groups) == 1 and None not in groups)


def smt_mismatch(situation: Situation) -> Iterator[Observation]:
    for vm in situation.inventory.vms:
        guest_cores: dict[int, list[Thread]] = {}
        for thread in vm.threads:
            if thread.vcpu is not None and len(situation.claims.get(thread.tid, ())) == 1:
                guest_cores.setdefault(thread.vcpu // vm.threads_per_core, []).append(thread)
        split = [
            siblings
            for _, siblings in sorted(guest_cores.items())
            if len({core for thread in siblings for core in situation.claims[thread.tid]}) > 1
        ]
        if split:
            evidence = (
                f"{vm.name} sees vCPUs {listed(str(thread.vcpu) for thread in split[0])} as one core, and they are "
                f"pinned to separate ones, CPUs {listed(format_cpus(thread.allowed or ()) for thread in split[0])}"
            )
            can_pair = situation.widest_core >= vm.threads_per_core
            by_hand = f"Start {vm.name} with threads=1 in its CPU topology: this host's cores have no such siblings."
            fix = replan(situation, situation.owners[vm.pid]) if can_pair else by_hand
            found = _about(situation, "warning", vm.name, evidence, fix, [each for core in split for each in core])
            yield found._replace(explained_by=("cpu-overcommitted",))


def irqbalance(situation: Situation) -> Iterator[Observation]:
    daemon = situation.inventory.host.irqbalance
    if daemon is None:
        return
    hops, banned = situation.inventory.hops, daemon.banned or frozenset()
    named = (hops.get(("irq", number)) for number in sorted(situation.pinned_irqs))
    irqs = {irq.number: irq for irq in (*named, *situation.busy_irqs) if isinstance(irq, Irq)}
    exposed = [
        irq
        for irq in irqs.values()
        if irq.number not in banned and irq.movable is not False and irq.allowed
        if not situation.topology.is_unpinned(irq.allowed)
    ]
    pinned = [irq for irq in exposed if irq.number in situation.pinned_irqs or _is_hand_made(situation, irq)]
    running = f"irqbalance (pid {daemon.pid}) runs"
    if pinned and daemon.banned is None and situation.uid:
        evidence = f"{running}, and only root can ask whether it has a ban on {listed(map(situation.label, pinned))}"
        yield Observation("info", "irqbalance", evidence, "Check again as root. An apply bans the IRQs that it pins.")
    elif pinned:
        cpus = format_cpus(pinned[0].allowed or ())
        ban = "cannot be asked about" if daemon.banned is None else "has no ban on"
        evidence = f"{running} and {ban} {listed(map(situation.label, pinned))}, pinned to CPU {cpus}"
        fix = STOP_IRQBALANCE if daemon.banned is None else _pins_as_they_are(situation, pinned)
        yield _about(situation, "warning", "irqbalance", evidence, fix, pinned)._replace(
            needs_its_place=fix is not STOP_IRQBALANCE
        )
    elif exposed:
        evidence = f"{running} and may move {counted(len(exposed), 'busy IRQ')}, which it or an operator has placed"
        by_hand = "Nothing, if it placed them. Otherwise apply the pins with tuitune, which bans them in irqbalance."
        yield Observation("info", "irqbalance", evidence, by_hand)


def _is_hand_made(situation: Situation, irq: Irq) -> bool:
    """irqbalance narrows masks too, but never to isolated CPUs or off the device's node."""
    is_isolated = (irq.allowed or frozenset()) <= situation.topology.isolated
    return is_isolated or _is_off(situation, irq, {situation.preferred_node(irq)})


def _pins_as_they_are(situation: Situation, irqs: list[Irq]) -> Layout:
    """Applying them bans them."""
    return Layout({selector_for(irq, situation.inventory): Placement(tuple(sorted(irq.allowed or ()))) for irq in irqs})


def replan(situation: Situation, owner: Owner) -> Fix:
    if any(thread.is_pmd for thread in owner.threads):
        return f"Move the IRQs off {owner.name}'s PMD cores, or the PMDs with ovs-vsctl's other_config:pmd-cpu-mask."
    return situation.request_for(owner)


def _about(
    situation: Situation, severity: Severity, subject: str, evidence: str, fix: Fix, hops: Iterable[Hop]
) -> Observation:
    cpus = {hop.key: situation.cpu_of(hop) for hop in hops}
    marked = frozenset(cpu for cpu in cpus.values() if cpu is not None)
    return Observation(severity, subject, evidence, fix, frozenset(cpus), marked)
