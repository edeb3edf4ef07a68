"""Rules about where interrupts land. Where nothing is busy, as in a paste, they go by the counts since boot."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from tuitune.advice.finding import Fix, Observation, Severity, listed
from tuitune.advice.request import Request
from tuitune.advice.situation import Situation
from tuitune.model.cpus import format_cpus
from tuitune.model.devices import Irq
from tuitune.model.layout import Layout, Placement
from tuitune.model.naming import selector_for
from tuitune.model.text import counted
from tuitune.wording.numbers import compact

_NEARLY_ALL = 0.9
_MOST = 0.75
# Interrupts since boot that show real use: of a device, and of a whole host.
_USED = 100_000
_MUCH_USED = 1_000_000
_SEVERAL_IRQS = 3
_MANY_QUEUES = 4
_NOTABLE_SOFTIRQ = 0.3
_HEAVY_SOFTIRQ = 0.7


def _weights(situation: Situation, irqs: Sequence[Irq], least_total: int) -> dict[Irq, float]:
    """Rates if any is busy, or else the counts since boot. Empty where they have hardly been used."""
    if any(map(situation.is_busy, irqs)):
        return {irq: max(situation.rate(irq), situation.is_busy(irq)) for irq in irqs}
    totals = {irq: float(situation.rates.irq_total(irq.number)) for irq in irqs}
    return totals if sum(totals.values()) >= least_total else {}


def _amount(situation: Situation, weights: Mapping[Irq, float]) -> str:
    total = compact(sum(weights.values()))
    return f"{total} interrupts {'a second' if any(map(situation.is_busy, weights)) else 'since boot'}"


def _home(situation: Situation, irq: Irq) -> int | None:
    """Its CPU or, where only the counts tell, the one that has nearly all of them."""
    if (cpu := situation.cpu_of(irq)) is not None:
        return cpu
    counts = situation.rates.irq_counts.get(irq.number, {})
    cpu = max(counts, key=counts.__getitem__, default=None)
    is_possible = cpu in situation.topology.online and (irq.allowed is None or cpu in irq.allowed)
    return cpu if cpu is not None and is_possible and counts[cpu] >= _NEARLY_ALL * sum(counts.values()) else None


def _ports(situation: Situation) -> Iterator[tuple[str, list[Irq]]]:
    for port, queues in situation.inventory.queues.items():
        yield port, [irq for irqs in queues.values() for irq in irqs if irq.movable is not False]


def _others(situation: Situation) -> list[Irq]:
    """The IRQs in use that are no port's queues. A passed-through device's belong beside its guest's vCPUs."""
    irqs = situation.busy_irqs if situation.rates.seconds else situation.inventory.irqs
    return [
        irq
        for irq in irqs
        if (irq.nic is None or irq.queue is None) and irq.movable is not False
        if not irq.name.startswith(("vfio-", "timer", "arch_timer", "nvme"))
        if situation.rates.seconds or situation.rates.irq_total(irq.number) >= _USED
    ]


def irqs_piled(situation: Situation) -> Iterator[Observation]:
    if len(situation.cores_in(situation.topology.unpinned)) < 2:
        return
    piles = [pile for port, irqs in _ports(situation) if (pile := _piled_port(situation, port, irqs))]
    yield from piles or filter(None, [_piled_host(situation)])


def _pile(situation: Situation, irqs: Sequence[Irq], least_total: int) -> tuple[int, dict[Irq, float]] | None:
    """The CPU that has most of these IRQs and nearly all their interrupts, if spreading them would help."""
    homes = {irq: _home(situation, irq) for irq in irqs}
    placed = Counter(cpu for cpu in homes.values() if cpu is not None)
    cpu, count = next(iter(placed.most_common(1)), (-1, 0))
    if count < max(2, _MOST * placed.total()):
        return None
    weights = _weights(situation, irqs, least_total)
    here = {irq: weight for irq, weight in weights.items() if homes[irq] == cpu}
    total = sum(here.values())
    if not total or total < _NEARLY_ALL * sum(weights.values()) or max(_by_queue(here).values()) > _NEARLY_ALL * total:
        return None
    return None if _is_meant(situation, cpu, here) else (cpu, here)


def _is_meant(situation: Situation, cpu: int, irqs: Iterable[Irq]) -> bool:
    """One core for a NIC's queues is a way to tune for latency, for as long as that core keeps up."""
    is_pinned = all(irq.allowed and len(situation.cores_in(irq.allowed)) == 1 for irq in irqs)
    if not is_pinned or situation.goal == "spread" or situation.softirq_load(irqs) >= _HEAVY_SOFTIRQ:
        return False
    return cpu != 0 or situation.goal is not None or bool(situation.rates.seconds)


def _by_queue(weights: Mapping[Irq, float]) -> dict[object, float]:
    sums: dict[object, float] = {}
    for irq, weight in weights.items():
        queue = irq.key if irq.queue is None else (irq.nic or irq.device, irq.queue)
        sums[queue] = sums.get(queue, 0.0) + weight
    return sums


def _piled_port(situation: Situation, port: str, irqs: list[Irq]) -> Observation | None:
    if not (pile := _pile(situation, irqs, _USED)):
        return None
    cpu, weights = pile
    what = f"{counted(len(_by_queue(weights)), 'queue')} of {port}"
    is_fed = any(situation.busy_consumers(feed) for feed in situation.feeds if port in feed.ports)
    fix = Request(situation.goal or ("throughput" if is_fed else "spread"), nic=port)
    return _about_pile(situation, port, what, cpu, weights, fix)


def _piled_host(situation: Situation) -> Observation | None:
    """Devices with one queue each, and those whose queues cannot be told."""
    lone = [irqs for port, irqs in _ports(situation) if len(situation.inventory.queues[port]) == 1]
    irqs = [*_others(situation), *(irq for irqs in lone if _weights(situation, irqs, _USED) for irq in irqs)]
    pile = _pile(situation, irqs, _MUCH_USED) if len(irqs) >= _SEVERAL_IRQS else None
    if not pile:
        return None
    cpu, weights = pile
    everything = _weights(situation, [irq for irq in situation.inventory.irqs if irq.name != "timer"], 0)
    if sum(weights.values()) < _MOST * sum(everything.values()):
        return None
    order = sorted(weights, key=weights.__getitem__, reverse=True)
    fix = spread_near(situation, order)
    what = f"{len(order)} IRQs of {listed(irq.nic or irq.device or irq.name for irq in order)}"
    return _about_pile(situation, f"CPU {cpu}", what, cpu, weights, fix)


def _about_pile(
    situation: Situation, subject: str, what: str, cpu: int, weights: Mapping[Irq, float], fix: Fix
) -> Observation:
    evidence = f"CPU {cpu}, one of {len(situation.topology.online)}, takes {what}: {_amount(situation, weights)}"
    cost = situation.softirq_load(weights)
    evidence += f", and {cost:.0%} of its time" if cost >= _NOTABLE_SOFTIRQ else ""
    severity: Severity = "critical" if cost >= _NEARLY_ALL else "warning"
    return Observation(severity, subject, evidence, fix, frozenset(irq.key for irq in weights), frozenset({cpu}))


def spread_near(situation: Situation, irqs: Iterable[Irq]) -> Layout:
    """Each on the quietest CPU of its device's node that is not isolated, away from pinned threads if it can be."""
    topology, load = situation.topology, situation.predicted
    claimed = {cpu for cores in situation.claims.values() for core in cores for cpu in core} | topology.nohz_full
    demands = dict(load.demands)
    given: Counter[tuple[int, ...]] = Counter()
    pins = {}
    for irq in irqs:
        node = situation.preferred_node(irq)
        near = topology.unpinned if node is None else situation.nodes[node] & topology.unpinned or topology.unpinned

        def cost(cpu: int, irq: Irq = irq) -> tuple[float, ...]:
            is_full = demands[cpu] + load.demand(irq) > 1
            return (
                is_full,
                cpu in claimed,
                given[topology.core_of[cpu]],
                round(demands[cpu], 1),
                load.interrupts[cpu],
                cpu,
            )

        best = min(near, key=cost)
        demands[best] += load.demand(irq)
        given[topology.core_of[best]] += 1
        pins[selector_for(irq, situation.inventory)] = Placement((best,))
    return Layout(pins)


def irq_on_isolated(situation: Situation) -> Iterator[Observation]:
    topology = situation.topology
    quiet = topology.isolated | topology.nohz_full
    if not quiet or topology.online <= quiet:
        return
    devices = {port: irqs for port, irqs in _ports(situation) if _weights(situation, irqs, _USED)}
    for irq in _others(situation):
        devices.setdefault(irq.nic or irq.device or irq.name, []).append(irq)
    for device, irqs in devices.items():
        homes = {irq: cpu for irq in irqs if (cpu := _home(situation, irq)) is not None and cpu in quiet}
        if not homes:
            continue
        cpus = frozenset(homes.values())
        isolated = cpus & topology.isolated
        # Nobody puts all of a device there by accident.
        is_meant = all(irq.allowed and irq.allowed <= quiet for irq in irqs)
        where = isolated or cpus
        evidence = (
            f"{listed(map(situation.label, homes))} land{'s' * (len(homes) == 1)} on the "
            f"{'isolated' if isolated else 'nohz_full'} CPU{'s' * (len(where) > 1)} {format_cpus(where)}"
        )
        severity: Severity = "warning" if isolated and not is_meant else "info"
        fix: Fix = f"Nothing, if that is meant. Otherwise pin them to CPU {format_cpus(topology.online - quiet)}."
        if severity != "info":
            fix = send_home(situation, [irq for irq, cpu in homes.items() if cpu in isolated])
        yield Observation(severity, device, evidence, fix, frozenset(irq.key for irq in homes), cpus)


def send_home(situation: Situation, irqs: Sequence[Irq]) -> Fix:
    """A port's queues are the planner's to place, with what they feed."""
    port = next((irq.nic for irq in irqs if irq.nic and irq.queue is not None), None)
    return Request(situation.goal or "throughput", nic=port) if port else spread_near(situation, irqs)


def queue_imbalance(situation: Situation) -> Iterator[Observation]:
    for feed in situation.busy_feeds if situation.rates.seconds else situation.feeds:
        for port in feed.ports:
            if found := _imbalance(situation, port, len(feed.consumers)):
                yield found


def _imbalance(situation: Situation, port: str, consumers: int) -> Observation | None:
    queues, nic = situation.inventory.queues[port], situation.inventory.nic_by_name.get(port)
    receiving = [irq for irqs in queues.values() for irq in irqs if irq.direction != "tx"]
    weights = _weights(situation, receiving, _MUCH_USED)
    if len(weights) < 2 or (situation.rates.seconds and not any(map(situation.is_busy, weights))):
        return None
    # NAPI takes few interrupts on a queue that it keeps polling, so the time tells more than the rate.
    times = {irq: situation.predicted.demand(irq) for irq in weights}
    shares = times if sum(times.values()) >= _NOTABLE_SOFTIRQ else weights
    top = max(shares, key=shares.__getitem__)
    share, cost = shares[top] / sum(shares.values()), times[top]
    if share < _NEARLY_ALL or (nic and nic.rps.get(top.queue or 0)):
        return None
    # One connection always takes one queue, and that is no news while its CPU keeps up.
    is_unexpected = consumers > 1 or (not consumers and (cost >= _NOTABLE_SOFTIRQ or not situation.rates.seconds))
    if cost < _HEAVY_SOFTIRQ and not (is_unexpected and len(weights) >= _MANY_QUEUES):
        return None
    evidence = f"{situation.label(top)}, one of {len(weights)}, takes {share:.0%} of " + (
        f"the port's softirq time, which is {cost:.0%} of a CPU" if shares is times else _amount(situation, weights)
    )
    fix = (
        f"If it carries many flows, see that ethtool -x {port} lists every queue, and hash on ports too: ethtool -N "
        f"{port} rx-flow-hash udp4 sdfn. What the NIC cannot hash, such as PPPoE, the rps setting can spread. One "
        "connection always takes one queue."
    )
    severity: Severity = "warning" if cost >= _HEAVY_SOFTIRQ else "info"
    return Observation(
        severity,
        port,
        evidence,
        fix,
        frozenset({top.key}),
        situation.cpus_of(top) if cost else frozenset(),
        ("irq-per-frame", "irq-rate-capped"),
    )
