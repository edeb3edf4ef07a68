"""Rules about how often a NIC interrupts, and what that costs."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from tuitune.advice.finding import Fix, Observation, Severity, joined, nic_settings
from tuitune.advice.request import Request
from tuitune.advice.situation import Situation
from tuitune.model.cpus import format_cpus
from tuitune.model.devices import Irq, Nic
from tuitune.model.drivers import usecs_mode
from tuitune.model.layout import Layout, SettingKey, SettingValue
from tuitune.model.text import counted
from tuitune.settings.calculator import (
    Window,
    coalescing_window,
    fixed_delay,
    irq_ceiling,
    saving_delay,
    shortest_delay,
)
from tuitune.wording.numbers import compact

SLOW_EXIT_US = 2

_LONG_DELAY_US = 8
_COSTLY_SOFTIRQ = 0.3
_AT_THE_CEILING = 0.03
_FAST_MBPS = 10_000
_MANY_CHANNELS = 4
_ENTERED_SHARE = 0.01
_SQUEEZES = 10
_AFFORDABLE_SOFTIRQ = 0.8
# In CPUs. Traffic that would cost more without a delay is bulk, and gains nothing.
_AFFORDABLE_IN_ALL = 2.0
_TOO_BUSY = "Keep the delay: with more interrupts at this load, the queue's core would fall behind."


def coalescing_adds_latency(situation: Situation) -> Iterator[Observation]:
    for feed in situation.feeds if situation.goal == "latency" else ():
        severity: Severity = "warning" if feed in situation.busy_feeds or situation.busy_consumers(feed) else "info"
        for nic in situation.nics_of(feed):
            if (feed.consumers or severity != "info") and _without_delay(nic):
                usecs = nic.ethtool.get("rx-usecs", 0)
                mode = "adaptive" if nic.ethtool.get("adaptive-rx") else usecs and usecs_mode(nic.driver, usecs)
                state = f"coalescing is {mode} (rx-usecs {usecs})" if mode else f"holds each interrupt for {usecs} µs"
                found = Observation(severity, nic.name, f"{nic.name}{':' if mode else ''} {state}", _TOO_BUSY)
                yield _if_affordable(situation, found, nic, joined(map(_without_delay, situation.bonded(nic))))


def prompt_interrupts(situation: Situation, nic: Nic) -> Layout:
    """Empty where the port's receive interrupts are prompt already, or where a core could not take more of them."""
    whole_bond = joined(map(_without_delay, situation.bonded(nic)))
    return _without_delay(nic) if _is_affordable(situation, _grown(situation, whole_bond)) else Layout()


def _without_delay(nic: Nic) -> Layout:
    usecs = nic.ethtool.get("rx-usecs", 0)
    if not (nic.ethtool.get("adaptive-rx") or usecs > _LONG_DELAY_US or (usecs and usecs_mode(nic.driver, usecs))):
        return Layout()
    values: dict[str, SettingValue] = {"adaptive-rx": False, "rx-usecs": 1 if shortest_delay(nic) == 1 else 0}
    return nic_settings(nic.name, {name: value for name, value in values.items() if name in nic.ethtool})


def _grown(situation: Situation, delays: Layout) -> dict[Irq, float]:
    """The demand of each queue that these delays would make dearer."""
    load, grown = situation.predicted, {}
    for irq in situation.busy_irqs:
        values = {key.name: value for key, value in delays.settings.items() if key.subject == irq.nic}
        if values and irq.nic:
            nic = situation.inventory.nic_by_name[irq.nic]
            changed = {name: int(value) for name, value in values.items() if isinstance(value, int)}
            growth = load.workload.growth(irq, nic._replace(ethtool={**nic.ethtool, **changed}))
            if (demand := load.workload.demands.get(irq.key, 0.0) * growth) > load.demand(irq):
                grown[irq] = demand
    return grown


def _is_affordable(situation: Situation, grown: Mapping[Irq, float]) -> bool:
    """A queue's receive and transmit IRQs are placed together, so one core must carry both."""
    queues = (situation.inventory.queues[irq.nic][irq.queue] for irq in grown if irq.nic and irq.queue is not None)
    demands = (sum(grown.get(irq, situation.predicted.demand(irq)) for irq in queue) for queue in queues)
    return sum(grown.values()) <= _AFFORDABLE_IN_ALL and all(demand <= _AFFORDABLE_SOFTIRQ for demand in demands)


def _if_affordable(situation: Situation, found: Observation, nic: Nic, delays: Layout) -> Observation:
    """With shorter delays as its fix, or the planner's where the queues would then need other cores."""
    grown, load = _grown(situation, delays), situation.predicted
    if not _is_affordable(situation, grown):
        return found._replace(severity="info", fix=_TOO_BUSY)
    added: Counter[int | None] = Counter()
    for irq, demand in grown.items():
        added.update({situation.cpu_of(irq): demand - load.demand(irq)})
    fits = all(cpu is None or load.demands[cpu] + more <= 1 for cpu, more in added.items())
    return found._replace(fix=delays if fits else Request("latency", nic=nic.name))


class _Timer(NamedTuple):
    """A fixed delay, and the busiest IRQ that it holds back."""

    nic: Nic
    setting: str
    usecs: int
    irq: Irq
    window: Window | None
    cost: float  # the softirq load of the port's queues on that IRQ's CPU
    ports: list[Nic]  # with those of its bond

    @property
    def direction(self) -> str:
        return self.setting.removesuffix("-usecs")

    @property
    def alike(self) -> list[Nic]:
        return [port for port in self.ports if port.driver == self.nic.driver and self.setting in port.ethtool]

    def set_to(self, usecs: int, ports: Iterable[Nic]) -> Layout:
        return joined(nic_settings(port.name, {self.setting: usecs}) for port in ports)

    @property
    def fix(self) -> Fix:
        usecs = saving_delay(self.window, self.nic, self.direction, 0) if self.window else None
        if usecs is None:
            return f"Enlarge {self.nic.name}'s ring with ethtool -G: it is too small for a delay of two full frames."
        delays = ((port, fixed_delay(port, self.direction)) for port in self.alike)
        return self.set_to(usecs, (port for port, delay in delays if delay is not None and delay < usecs))


def _timers(situation: Situation) -> Iterator[_Timer]:
    busiest: dict[tuple[str, str], Irq] = {}
    for irq in situation.busy_irqs:
        if irq.nic and irq.nic in situation.inventory.nic_by_name and irq.queue is not None:
            busiest.setdefault((irq.nic, irq.direction or "rx"), irq)
    for (port, direction), irq in busiest.items():
        nic = situation.inventory.nic_by_name[port]
        usecs, ring = fixed_delay(nic, direction), nic.ethtool.get(f"{direction}-ring")
        if usecs is None:
            continue
        window = coalescing_window(nic.speed, nic.mtu, ring) if nic.speed and nic.mtu and ring else None
        cpu = situation.cpu_of(irq)
        beside = [other for other in situation.busy_irqs if other.nic == port and situation.cpu_of(other) == cpu]
        yield _Timer(
            nic, f"{direction}-usecs", usecs, irq, window, situation.softirq_load(beside), situation.bonded(nic)
        )


def irq_per_frame(situation: Situation) -> Iterator[Observation]:
    for timer in _timers(situation) if situation.goal != "latency" else ():
        if timer.window and timer.usecs < timer.window.frame_us and timer.cost >= _COSTLY_SOFTIRQ:
            evidence = (
                f"{timer.setting} is {timer.usecs} and a full frame takes {timer.window.frame_us:.3g} µs; "
                f"{situation.describe(timer.irq)} fires on a CPU that spends {timer.cost:.0%} on {timer.nic.name}"
            )
            yield _about_timer(situation, timer, evidence)


def irq_rate_capped(situation: Situation) -> Iterator[Observation]:
    for timer in _timers(situation):
        # A delay that was chosen to cover two frames is there to cap the rate.
        is_meant = timer.window is None or timer.usecs >= timer.window.shortest_us
        if not timer.usecs or (is_meant and situation.goal != "latency"):
            continue
        ceiling = irq_ceiling(timer.usecs)
        if abs(situation.rate(timer.irq) / ceiling - 1) <= _AT_THE_CEILING:
            evidence = (
                f"{situation.describe(timer.irq)} sits at the {compact(ceiling)}/s that {timer.setting} {timer.usecs} "
                f"allows, on a CPU that spends {timer.cost:.0%} on {timer.nic.name}"
            )
            observation = _about_timer(situation, timer, evidence)
            if situation.goal == "latency":
                prompt = joined(map(_without_delay, timer.alike)) if timer.direction == "rx" else None
                found = _if_affordable(situation, observation, timer.nic, prompt or timer.set_to(0, timer.alike))
                # coalescing-adds-latency says why that delay must stay.
                if not (prompt and found.severity == "info"):
                    yield found
            else:
                yield observation._replace(severity="warning" if timer.cost >= _COSTLY_SOFTIRQ else "info")


def _about_timer(situation: Situation, timer: _Timer, evidence: str) -> Observation:
    subject = f"{timer.nic.name} {timer.setting}"
    return Observation(
        "warning", subject, evidence, timer.fix, frozenset({timer.irq.key}), situation.cpus_of(timer.irq)
    )


def few_channels(situation: Situation) -> Iterator[Observation]:
    for nic in situation.inventory.nics:
        if nic.up and (fix := more_channels(situation, nic)):
            most = nic.limits[next(iter(fix.settings)).name]
            evidence = f"{nic.name} runs at {(nic.speed or 0) / 1000:g} Gb/s on 1 channel of {most}"
            fix = joined(more_channels(situation, port) for port in situation.bonded(nic))
            yield Observation("warning", nic.name, evidence, fix)


def more_channels(situation: Situation, nic: Nic) -> Layout:
    """Empty unless it is a fast port that receives on one channel of many."""
    counts = {name: nic.ethtool.get(name, 0) for name in ("combined", "rx-channels")}
    name = max(counts, key=counts.__getitem__)
    wanted = min(nic.limits.get(name, 0), len(situation.topology.online))
    is_fast = nic.kind in ("port", "vf") and (nic.speed or 0) >= _FAST_MBPS
    is_starved = is_fast and sum(counts.values()) == 1 and wanted >= _MANY_CHANNELS
    return nic_settings(nic.name, {name: wanted} if is_starved else {})


def deep_idle(situation: Situation) -> Iterator[Observation]:
    for feed in situation.busy_feeds if situation.goal == "latency" else ():
        owners = [situation.owners[pid] for pid in feed.consumers]
        iothreads = [thread.key for owner in owners for thread in owner.threads if thread.role == "iothread"]
        hops = situation.busy_among([*(irq.key for irq in feed.irqs), *iothreads]) if owners else []
        cpus = ((hop, situation.cpu_of(hop)) for hop in hops)
        sleepers = [(hop, cpu, how) for hop, cpu in cpus if cpu is not None and (how := _slow_sleep(situation, cpu))]
        if sleepers:
            (hop, cpu, how), marked = sleepers[0], frozenset(cpu for _, cpu, _ in sleepers)
            evidence = f"CPU {cpu}, which serves {situation.describe(hop)}, {how}"
            evidence += f"; likewise {counted(len(marked) - 1, 'more CPU')}" if len(marked) > 1 else ""
            # What floats would soon leave the cores that were kept awake for it.
            floats = any(len(situation.cores_in(hop.allowed or ())) > 1 for hop, _, _ in sleepers)
            replan = situation.request_for(owners[0]) if len(owners) == 1 else Request("latency", nic=feed.name)
            fix = replan if floats else stay_awake(situation, marked)
            yield Observation(
                "warning",
                feed.name,
                evidence,
                fix,
                frozenset(each[0].key for each in sleepers),
                marked,
                needs_its_place=True,
            )


def _slow_sleep(situation: Situation, cpu: int) -> str | None:
    power, rates = situation.inventory.power.get(cpu), situation.rates.cpus.get(cpu)
    residency = rates.idle_residency if rates else {}
    for state in reversed(power.idle_states if power else ()):
        share = residency.get(state.name)
        if state.latency_us > SLOW_EXIT_US and not state.disabled and (share is None or share >= _ENTERED_SHARE):
            where = "may enter" if share is None else f"spends {share:.0%} of its time in"
            return f"{where} {state.name}, which takes {state.latency_us} µs to leave"
    return None


def stay_awake(situation: Situation, cpus: Iterable[int]) -> Layout:
    """For whole cores, because a sibling's setting counts too. A stricter limit is not loosened."""
    power = situation.inventory.power
    sleepy = [
        cpu
        for core in situation.cores_in(cpus)
        for cpu in core
        if cpu in power
        if any(state.latency_us > SLOW_EXIT_US and not state.disabled for state in power[cpu].idle_states)
    ]
    key = SettingKey("cpu", format_cpus(sleepy), "max-idle-latency-us")
    return Layout(settings={key: SLOW_EXIT_US} if sleepy else {})


def softnet_drops(situation: Situation) -> Iterator[Observation]:
    for cpu, rates in situation.rates.cpus.items():
        if not rates.drops and rates.squeezes < _SQUEEZES:
            continue
        queues = [irq for irq in situation.busy_irqs if irq.nic and situation.cpu_of(irq) == cpu]
        if rates.drops:
            evidence = f"CPU {cpu} drops {compact(max(rates.drops, 1))} packets a second from its backlog"
            fix: Fix = "Raise net.core.netdev_max_backlog with sysctl, or give RPS more CPUs."
        else:
            evidence = f"CPU {cpu} runs out of softirq budget {compact(rates.squeezes)} times a second"
            fix = "Raise net.core.netdev_budget and net.core.netdev_budget_usecs with sysctl."
        if len({(irq.nic, irq.queue) for irq in queues}) > 1:
            fix = Request(situation.goal or "spread", nic=queues[0].nic)
        evidence += f", serving {situation.describe(queues[0])}" if queues else ""
        hops = frozenset(irq.key for irq in queues)
        yield Observation("critical" if rates.drops else "warning", f"CPU {cpu}", evidence, fix, hops, frozenset({cpu}))
