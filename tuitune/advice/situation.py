"""A machine with its rates: what is busy, where it runs, who owns it and what feeds it."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from tuitune.advice.request import Goal, Request
from tuitune.model.cpus import CpuSet
from tuitune.model.devices import Irq, Nic
from tuitune.model.inventory import Hop, HopKey, Inventory, Path
from tuitune.model.naming import label_for, selector_for_vm
from tuitune.model.rates import BUSY_IRQ_RATE, BUSY_LOAD, CpuRates, NicRates, Rates
from tuitune.model.tasks import Thread, Vm
from tuitune.model.text import natural_key
from tuitune.model.topology import Topology
from tuitune.wording.numbers import compact

Core = tuple[int, ...]

NAPI_PREFIX = "napi/"
_IRQ_THREAD_PREFIX = "irq/"
_FEW_IRQS = 10
_BUSY_PACKETS = 1000
_BUSY_SOFTIRQ = 0.1
# An IRQ core is planned to be half full, which leaves room for bursts.
SOFTIRQ_PER_CORE = 0.5
# Without IRQ time accounting, softirq time can read zero under load.
_LEAST_SECONDS_PER_IRQ = 1e-6
_LASTING = ("owners", "feeds", "nodes", "widest_core", "widest_domain")


class Owner(NamedTuple):
    """A VM, or a process that is not one."""

    pid: int
    name: str
    threads: tuple[Thread, ...]
    vm: Vm | None


@dataclass(eq=False)
class Feed:
    """Ports that are tuned as one: a port alone, or those of one bond on one node."""

    name: str
    node: int | None
    ports: list[str] = field(default_factory=list)
    irqs: list[Irq] = field(default_factory=list)
    consumers: dict[int, list[Path]] = field(default_factory=dict)  # by their owners' pids


@dataclass(frozen=True, eq=False)
class Situation:
    inventory: Inventory  # as a layout would leave it
    rates: Rates
    goal: Goal | None = None
    observed: Inventory | None = None  # the one that the rates were measured on, if it is another
    pinned_irqs: frozenset[int] = frozenset()  # by a layout, staged or applied
    uid: int = 0  # of whoever looked

    @property
    def topology(self) -> Topology:
        return self.inventory.topology

    def later(self, rates: Rates) -> "Situation":
        """With new rates, keeping what was worked out from the inventory alone."""
        situation = replace(self, rates=rates)
        vars(situation).update({name: vars(self)[name] for name in _LASTING if name in vars(self)})
        return situation

    def rate(self, irq: Irq) -> float:
        return self.rates.irqs.get(irq.number, 0.0)

    def load(self, thread: Thread) -> float:
        rates = self.rates.threads.get(thread.tid)
        return rates.load if rates else 0.0

    def is_busy(self, hop: Hop) -> bool:
        return hop.key in self._busy

    def busy_among(self, keys: Iterable[HopKey]) -> list[Hop]:
        """Busiest first."""
        return [self.inventory.hops[key] for key in sorted(self._busy.keys() & keys, key=self._busy.__getitem__)]

    @cached_property
    def busy_irqs(self) -> list[Irq]:
        return [hop for hop in self.busy_among(self._busy) if isinstance(hop, Irq)]

    @cached_property
    def busy_threads(self) -> list[Thread]:
        return [hop for hop in self.busy_among(self._busy) if isinstance(hop, Thread)]

    def cpu_of(self, hop: Hop) -> int | None:
        """Where it runs, or for a staged or pending move where it will. None where that is anyone's guess."""
        if isinstance(hop, Irq):
            is_single = hop.effective and len(hop.effective) == 1
            seen = min(hop.effective or ()) if is_single else self.rates.irq_cpu.get(hop.number)
        else:
            seen = rates.cpu if (rates := self.rates.threads.get(hop.tid)) else None
        online = self.topology.online
        if seen in online and (hop.allowed is None or seen in hop.allowed):
            return seen
        usable = (hop.allowed or frozenset()) & online
        return min(usable) if len(self.cores_in(usable)) == 1 else None

    def cores_in(self, cpus: Iterable[int]) -> set[Core]:
        core_of = self.topology.core_of
        return {core_of[cpu] for cpu in cpus if cpu in core_of}

    def cpus_of(self, hop: Hop) -> CpuSet:
        """Its CPU where that is known, and otherwise all that it may use."""
        cpu = self.cpu_of(hop)
        return (hop.allowed or frozenset()) & self.topology.online if cpu is None else frozenset({cpu})

    def label(self, hop: Hop) -> str:
        return label_for(hop, self.inventory)

    def describe(self, hop: Hop) -> str:
        """With how busy it is: "eth0 queue 3 (96.2k/s)"."""
        if not self.rates.seconds:
            return self.label(hop)
        if isinstance(hop, Thread):
            # A PMD always wants a whole CPU, so its load is what it is left.
            load = f"polls, and gets {self.load(hop):.0%} of a CPU" if hop.is_pmd else f"{self.load(hop):.0%} busy"
            return f"{self.label(hop)} ({load})"
        pace = "polled" if hop.number in self.rates.polled else f"{compact(self.rate(hop))}/s"
        return f"{self.label(hop)} ({pace if self.is_busy(hop) else 'quiet now'})"

    @cached_property
    def owners(self) -> Mapping[int, Owner]:
        inventory = self.inventory
        processes = (process for process in inventory.processes if process.pid not in inventory.vm_of_thread)
        return {
            **{each.pid: Owner(each.pid, each.name, each.threads, None) for each in processes if each.threads},
            **{vm.pid: Owner(vm.pid, vm.name, vm.threads, vm) for vm in inventory.vms},
        }

    def owner_of(self, thread: Thread) -> Owner:
        vm = self.inventory.vm_of_thread.get(thread.tid)
        return self.owners[vm.pid if vm else thread.pid]

    def request_for(self, owner: Owner) -> Request:
        goal = self.goal or "throughput"
        if owner.vm is None:
            return Request(goal, process=owner.name)
        selector = selector_for_vm(owner.vm, self.inventory)
        return Request(goal, vm=selector.name) if selector.kind == "vm" else Request(goal)

    @cached_property
    def claims(self) -> Mapping[int, set[Core]]:
        """The cores that each pinned thread holds, by thread id. Threads that share a mask hold it together."""
        claims: dict[int, set[Core]] = {}
        for owner in self.owners.values():
            threads = [thread for thread in owner.threads if self._may_claim(thread)]
            sharing = Counter(thread.allowed for thread in threads)
            for thread in threads:
                cpus, count = thread.allowed, sharing[thread.allowed]
                if cpus and len(cpus) <= count * self.widest_core and not self.topology.is_unpinned(cpus):
                    cores = self.cores_in(cpus)
                    if 0 < len(cores) <= (count if thread.vcpu is not None or self.is_busy(thread) else 1):
                        claims[thread.tid] = cores
        return claims

    @cached_property
    def feeds(self) -> list[Feed]:
        inventory = self.inventory
        bond_of = {port: nic for nic in inventory.nics if nic.kind == "bond" for port in nic.lower}
        feeds: dict[tuple[str, int | None], Feed] = {}
        feed_of: dict[str, Feed] = {}
        for port in sorted(inventory.queues, key=natural_key):
            irqs = [irq for irqs in inventory.queues[port].values() for irq in irqs]
            node, bond = self.preferred_node(irqs[0]), bond_of.get(port)
            feed = feed_of[port] = feeds.setdefault((bond.name if bond else port, node), Feed(port, node))
            feed.ports.append(port)
            feed.irqs += irqs
            if bond and tuple(feed.ports) == inventory.ports_of(bond.name):
                feed.name = bond.name
        ports_of = {nic: inventory.ports_of(nic) for nic in {path.nic for path in inventory.paths}}
        for path in inventory.paths:
            last = inventory.hops.get(path.stages[-1][0]) if path.stages else None
            if isinstance(last, Thread):
                for feed in dict.fromkeys(feed_of[port] for port in ports_of[path.nic] if port in feed_of):
                    feed.consumers.setdefault(self.owner_of(last).pid, []).append(path)
        return list(feeds.values())

    @cached_property
    def busy_feeds(self) -> list[Feed]:
        ports = {irq.nic for irq in self.busy_irqs if irq.queue is not None}
        return [feed for feed in self.feeds if ports.intersection(feed.ports)]

    def nics_of(self, feed: Feed) -> list[Nic]:
        return [self.inventory.nic_by_name[port] for port in feed.ports if port in self.inventory.nic_by_name]

    def bonded(self, nic: Nic) -> list[Nic]:
        """It and the other ports of its bond, which a fix must keep alike."""
        nics = self.inventory.nic_by_name
        bond = next((each for each in nics.values() if each.kind == "bond" and nic.name in each.lower), None)
        return [nics[name] for name in bond.lower if name in nics] if bond else [nic]

    def busy_consumers(self, feed: Feed) -> list[Owner]:
        return [self.owners[pid] for pid in feed.consumers if pid in self._busy_cores]

    def preferred_node(self, irq: Irq) -> int | None:
        """None where the device has none, or the machine has no choice."""
        return irq.node if len(self.nodes) > 1 and irq.node in self.nodes else None

    @cached_property
    def nodes(self) -> Mapping[int | None, CpuSet]:
        cpus = self.topology.cpus
        return {node: frozenset(cpu.id for cpu in cpus if cpu.node == node) for node in {cpu.node for cpu in cpus}}

    def softirq_load(self, irqs: Iterable[Irq]) -> float:
        """In CPUs. A CPU's softirq time is shared out among the queues that fire on it."""
        return sum(self._softirq_by_irq.get(irq.number, 0.0) for irq in irqs)

    def is_shared(self, feed: Feed) -> bool:
        """Without rates, it may be."""
        return len(feed.consumers) > 1 or not self.rates.seconds

    def irq_cores_needed(self, feed: Feed) -> int:
        return max(2 if self.is_shared(feed) else 1, math.ceil(self.softirq_load(feed.irqs) / SOFTIRQ_PER_CORE))

    def cores_needed(self, owner: Owner) -> int:
        """For its busy threads alone."""
        return self._busy_cores.get(owner.pid, 0)

    def fits_one_domain(self, feed: Feed) -> bool:
        """Whether its IRQs and all that they keep busy can have a core each under one L3 cache."""
        needed = self.irq_cores_needed(feed) + sum(map(self.cores_needed, self.busy_consumers(feed)))
        return needed <= self.widest_domain

    def is_crowded(self, feed: Feed) -> bool:
        """Whether it feeds several owners, and more than one domain holds."""
        return len(self.busy_consumers(feed)) > 1 and not self.fits_one_domain(feed)

    @cached_property
    def widest_domain(self) -> int:
        return max((len(domain.cores) for domain in self.topology.domains), default=0)

    @cached_property
    def widest_core(self) -> int:
        return max(map(len, self.topology.core_of.values()), default=1)

    def _is_hard_at_work(self, number: int, rate: float) -> bool:
        """Coalescing or a slow machine can hide much work behind few interrupts."""
        if not _FEW_IRQS <= rate < BUSY_IRQ_RATE:
            return rate >= BUSY_IRQ_RATE
        irq = self.inventory.hops.get(("irq", number))
        if not isinstance(irq, Irq) or irq.nic is None or irq.queue is None:
            return False
        port, cpu = self.rates.nics.get(irq.nic, NicRates()), self.rates.irq_cpu.get(number, -1)
        share = rate / sum(self.rate(each) for irqs in self.inventory.queues[irq.nic].values() for each in irqs)
        softirq = self.rates.cpus.get(cpu, CpuRates()).softirq_load or 0.0
        return share * (port.rx_packets + port.tx_packets) >= _BUSY_PACKETS or share * softirq >= _BUSY_SOFTIRQ

    def _may_claim(self, thread: Thread) -> bool:
        """Emulator threads are often parked together on a housekeeping core, and some threads follow an IRQ."""
        is_helper = thread.role in ("emulator", "vhost", "unknown")
        follows_an_irq = thread.name.startswith((NAPI_PREFIX, _IRQ_THREAD_PREFIX))
        return thread.movable and not follows_an_irq and (not is_helper or self.is_busy(thread))

    @cached_property
    def _busy(self) -> Mapping[HopKey, tuple[float, int]]:
        """Each busy hop's place in an order from the busiest."""
        rates, hops = self.rates, self.inventory.hops
        busy = {("irq", number): -rate for number, rate in rates.irqs.items() if self._is_hard_at_work(number, rate)}
        busy |= {("irq", number): -math.inf for number in rates.polled}
        busy |= {("thread", tid): -each.load for tid, each in rates.threads.items() if each.load >= BUSY_LOAD}
        return {key: (rank, key[1]) for key, rank in busy.items() if key in hops}

    @cached_property
    def _busy_cores(self) -> Mapping[int, int]:
        cores: dict[int, set[object]] = {}
        for thread in self.busy_threads:
            owner = self.owner_of(thread)
            width = min(owner.vm.threads_per_core, self.widest_core) if owner.vm else 1
            cores.setdefault(owner.pid, set()).add(thread.key if thread.vcpu is None else thread.vcpu // width)
        return {pid: len(each) for pid, each in cores.items()}

    @cached_property
    def _softirq_by_irq(self) -> Mapping[int, float]:
        measured = Situation(self.observed, self.rates) if self.observed else self
        sharing: dict[int | None, dict[int, float]] = {}
        for irq in measured.busy_irqs:
            if irq.queue is not None:
                cpu = self.rates.irq_cpu.get(irq.number, measured.cpu_of(irq))
                sharing.setdefault(cpu, {})[irq.number] = max(self.rate(irq), BUSY_IRQ_RATE)
        loads: dict[int, float] = {}
        for cpu, rates in sharing.items():
            counted = self.rates.cpus.get(-1 if cpu is None else cpu, CpuRates()).softirq_load or 0.0
            per_irq = max(counted / sum(rates.values()), _LEAST_SECONDS_PER_IRQ)
            loads |= {number: rate * per_irq for number, rate in rates.items()}
        return loads
