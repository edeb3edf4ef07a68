"""A machine with its rates: what is busy, where it runs, who owns it and what feeds it."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from tuitune.advice.load.memory import remote_share
from tuitune.advice.load.prediction import Load
from tuitune.advice.load.workload import Workload
from tuitune.advice.request import Goal, Request
from tuitune.model.cpus import CpuSet
from tuitune.model.devices import Irq, Nic
from tuitune.model.inventory import Hop, HopKey, Inventory, Path
from tuitune.model.memory import Memory
from tuitune.model.naming import label_for, selector_for_vm
from tuitune.model.rates import Rates
from tuitune.model.tasks import Thread, Vm
from tuitune.model.text import natural_key
from tuitune.model.topology import Topology
from tuitune.wording.numbers import compact

Core = tuple[int, ...]

NAPI_PREFIX = "napi/"
_IRQ_THREAD_PREFIX = "irq/"
# An IRQ core is planned to be half full, which leaves room for bursts.
SOFTIRQ_PER_CORE = 0.5
_IDLE_WEIGHT = 0.001
_LASTING = ("owners", "feeds", "widest_core", "widest_domain")


class Owner(NamedTuple):
    """A VM, or a process that is not one."""

    pid: int
    name: str
    threads: tuple[Thread, ...]
    vm: Vm | None
    memory: Memory | None = None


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

    @cached_property
    def predicted(self) -> Load:
        """The load model's answer for this inventory."""
        return Load(Workload(self.observed or self.inventory, self.rates), self.inventory)

    def rate(self, irq: Irq) -> float:
        return self.rates.irqs.get(irq.number, 0.0)

    def load(self, thread: Thread) -> float:
        rates = self.rates.threads.get(thread.tid)
        return rates.load if rates else 0.0

    def is_busy(self, hop: Hop) -> bool:
        return hop.key in self.predicted.workload.busy

    def busy_among(self, keys: Iterable[HopKey]) -> list[Hop]:
        """Busiest first."""
        busy, hops = self.predicted.workload.busy, self.inventory.hops
        return [hops[key] for key in sorted(busy.keys() & keys, key=busy.__getitem__) if key in hops]

    @cached_property
    def busy_irqs(self) -> list[Irq]:
        return [hop for hop in self.busy_among(self.predicted.workload.busy) if isinstance(hop, Irq)]

    @cached_property
    def busy_threads(self) -> list[Thread]:
        return [hop for hop in self.busy_among(self.predicted.workload.busy) if isinstance(hop, Thread)]

    def cpu_of(self, hop: Hop) -> int | None:
        return self.predicted.cpu_of(hop)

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
            **{one.pid: Owner(one.pid, one.name, one.threads, None, one.memory) for one in processes if one.threads},
            **{vm.pid: Owner(vm.pid, vm.name, vm.threads, vm, vm.memory) for vm in inventory.vms},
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

    @property
    def nodes(self) -> Mapping[int | None, CpuSet]:
        return self.topology.nodes

    def remote_memory(self, owner: Owner) -> float | None:
        """From 0 to 1, with its threads where they run now or would be pinned."""
        work = ((self._likely_cpus(thread), self.weight(thread)) for thread in owner.threads)
        return remote_share(owner.memory, (each for each in work if all(each)), self.topology)

    def weight(self, thread: Thread) -> float:
        """Its demand or, while it is idle, a little if it is what does its owner's work."""
        return self.predicted.demand(thread) + (_IDLE_WEIGHT if thread.role in (None, "vcpu", "unknown") else 0.0)

    def softirq_load(self, irqs: Iterable[Irq]) -> float:
        """In CPUs. A CPU's softirq time is shared out among the queues that fire on it."""
        return sum(self.predicted.workload.demands.get(irq.key, 0.0) for irq in irqs)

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

    def _likely_cpus(self, thread: Thread) -> CpuSet:
        """A thread that loses its CPU stays on that CPU's node if it can."""
        cpus, rates = self.cpus_of(thread), self.rates.threads.get(thread.tid)
        last = self.topology.by_id.get(rates.cpu) if rates else None
        return (cpus & self.nodes[last.node] if last else None) or cpus

    def _may_claim(self, thread: Thread) -> bool:
        """Emulator threads are often parked together on a housekeeping core, and some threads follow an IRQ."""
        is_helper = thread.role in ("emulator", "vhost", "unknown")
        follows_an_irq = thread.name.startswith((NAPI_PREFIX, _IRQ_THREAD_PREFIX))
        return thread.movable and not follows_an_irq and (not is_helper or self.is_busy(thread))

    @cached_property
    def _busy_cores(self) -> Mapping[int, int]:
        cores: dict[int, set[object]] = {}
        for thread in self.busy_threads:
            owner = self.owner_of(thread)
            width = min(owner.vm.threads_per_core, self.widest_core) if owner.vm else 1
            cores.setdefault(owner.pid, set()).add(thread.key if thread.vcpu is None else thread.vcpu // width)
        return {pid: len(each) for pid, each in cores.items()}
