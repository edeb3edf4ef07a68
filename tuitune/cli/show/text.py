"""`show` for people: one screenful on a small machine, and still short on a large one."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from tuitune.cli.show.processes import CONTAINERS, PROCESSES, container_rows, process_rows
from tuitune.cli.show.table import table
from tuitune.cli.show.waiting import GUESTS, THROTTLED, WAITING, guest_rows, known, throttled_rows, waiting_rows
from tuitune.model.cpus import CpuSet, format_cpus
from tuitune.model.devices import Irq
from tuitune.model.inventory import Inventory
from tuitune.model.naming import label_for
from tuitune.model.rates import ACTIVE_LOAD, Rates
from tuitune.model.tasks import Thread, Vm
from tuitune.model.text import binary_size, counted, natural_key, printable, rough_size
from tuitune.model.topology import Domain
from tuitune.wording.facts import (
    brief_cpus,
    cpu_marks,
    delivered_to,
    hardware_facts,
    idle_shares,
    joined,
    link_state,
    percent,
    role_of,
)
from tuitune.wording.interface_tree import Branch, interface_tree
from tuitune.wording.memory import hugepage_facts, memory_facts
from tuitune.wording.numbers import compact
from tuitune.wording.waiting import priority_of

_MOST_CPUS = 8
_MOST_COUNTS = 3
_MOST_ROWS = 16
_MOST_VMS = 10
_MOST_WAITING = 4
_MOST_INTERFACES = 24
_NOTABLE_IRQS_PER_CPU = 1000
_PROVENANCE = {"simulated": "SIMULATED", "recorded": "RECORDED"}


@dataclass(frozen=True)
class Overview:
    provenance: str
    inventory: Inventory
    rates: Rates
    everything: bool

    def text(self) -> str:
        tree = interface_tree(self.inventory)
        sections = (
            self._heading(),
            table("DOMAIN|CPUS|>L3|>NODE|>LOAD|>IRQ/S", map(self._domain, self.inventory.topology.domains)),
            self._nodes(),
            self._cpus(),
            self._interfaces(tree) if any(nic.mtu for nic in self.inventory.nics) else [],
            *self._ports(tree),
            self._irqs() if self.everything else self._irq_groups(),
            self._threads() if self.everything else self._vms(),
            self._some(CONTAINERS, container_rows(self.inventory, self.rates), _MOST_VMS),
            self._some(PROCESSES, process_rows(self.inventory, self.rates, self._masks), _MOST_VMS),
            table(GUESTS, guest_rows(self.inventory, self.rates)) if self.everything else [],
            self._some(WAITING, waiting_rows(self.inventory, self.rates), _MOST_WAITING),
            self._some(THROTTLED, throttled_rows(self.inventory, self.rates), _MOST_WAITING),
            self._paths(),
            self._unknowns(),
        )
        return "\n\n".join("\n".join(lines) for lines in sections if lines)

    def _some(self, headings: str, rows: Sequence[Sequence[str]], most: int = _MOST_ROWS) -> list[str]:
        if self.everything or len(rows) <= most + 1:
            return table(headings, rows)
        return [*table(headings, rows[:most]), f"and {len(rows) - most:,} more (--all lists them)"]

    def _rate(self, rate: float) -> str:
        return compact(rate) if self.rates.seconds else ""

    def _heading(self) -> list[str]:
        host, topology = self.inventory.host, self.inventory.topology
        cpus = topology.cpus
        counts = {
            "CPU": topology.online,
            "core": {cpu.core for cpu in cpus},
            topology.l3_word.replace("L3", "L3 cache"): {cpu.l3 for cpu in cpus},
            "node": {cpu.node for cpu in cpus},
            "package": {cpu.package for cpu in cpus},
        }
        groups = {
            "P-cores": [cpu.id for cpu in cpus if cpu.kind == "P"],
            "E-cores": [cpu.id for cpu in cpus if cpu.kind == "E"],
            "offline": topology.offline,
            "isolated": topology.isolated,
            "nohz_full": topology.nohz_full,
            "outside our cpuset": topology.outside_cpuset,
        }
        kernel, guest = host.kernel and f"Linux {host.kernel}", host.hypervisor and f"{host.hypervisor} guest"
        lines = (
            joined(_PROVENANCE.get(self.provenance), host.name, topology.model, kernel, guest),
            joined(*(counted(len(ids), noun) for noun, each in counts.items() if (ids := set(each) - {None}))),
            joined(
                *(f"{word} {format_cpus(ids)}" for word, ids in groups.items() if ids),
                host.irqbalance and "irqbalance is running",
            ),
        )
        return [printable(line) for line in lines if line]

    def _domain(self, domain: Domain) -> list[str]:
        own = [self.rates.cpus[cpu] for cpu in domain.cpus if cpu in self.rates.cpus]
        return [
            domain.label,
            self._cpu_list(domain.cpus),
            binary_size(domain.l3_bytes) if domain.l3_bytes else "",
            format_cpus(domain.nodes),
            percent(fmean(cpu.load or 0 for cpu in own)) if own else "",
            self._rate(sum(cpu.irqs for cpu in own)),
        ]

    def _nodes(self) -> list[str]:
        rows = [
            [
                str(node.id),
                self._cpu_list(node.cpus) if node.cpus else "none",
                rough_size(node.total),
                rough_size(node.free or 0),
                hugepage_facts(node.id, self.inventory),
            ]
            for node in self.inventory.nodes
            if node.total is not None
        ]
        return table("NODE|CPUS|>MEMORY|>FREE|HUGEPAGES", rows)

    def _cpus(self) -> list[str]:
        topology = self.inventory.topology
        sampled = {cpu: own for cpu, own in self.rates.cpus.items() if cpu in topology.online}
        chosen = sorted(sampled)
        if not self.everything and len(chosen) > _MOST_CPUS:
            weights = {
                cpu: (own.drops + own.squeezes > 0, (own.load or 0) + (own.softirq_load or 0))
                for cpu, own in sampled.items()
                if (own.load or 0) >= ACTIVE_LOAD or own.irqs >= _NOTABLE_IRQS_PER_CPU or own.drops or own.squeezes
            }
            chosen = sorted(weights, key=weights.__getitem__, reverse=True)
        rows = [
            [
                str(cpu),
                percent(own.load),
                percent(own.softirq_load),
                "" if own.steal is None else percent(own.steal),
                *map(known, (own.irqs, own.timers, own.ipis, own.net_rx, own.net_tx, own.drops, own.squeezes)),
                f"{own.mhz / 1000:.1f}" if own.mhz else "",
                joined(idle_shares(cpu, self.rates), cpu_marks(cpu, self.inventory)),
            ]
            for cpu, own in ((cpu, sampled[cpu]) for cpu in chosen)
        ]
        first = "CPU" if len(chosen) == len(sampled) else "BUSY CPU"
        headings = f"{first}|>LOAD|>SOFTIRQ|>STEAL|>IRQ/S|>TIMERS|>IPIS|>NET_RX|>NET_TX|>DROPS|>SQUEEZES|>GHZ|IDLE"
        return self._some(headings, rows, _MOST_CPUS)

    def _interfaces(self, tree: Sequence[Branch]) -> list[str]:
        headings = "INTERFACE|KIND|LINK|>MTU|>RX BIT/S|>TX BIT/S|>PKT/S|>DROPS"
        if self.everything or len(tree) <= _MOST_INTERFACES:
            return table(headings, map(self._interface, tree))
        wired = [nic for nic in self.inventory.nics if nic.kind != "vf" and self.inventory.ports_of(nic.name)]
        kept = interface_tree(replace(self.inventory, nics=tuple(nic._replace(sriov=None) for nic in wired)))
        rest = [f"and {len(tree) - len(kept):,} virtual ones (--all lists them)"] if len(kept) < len(tree) else []
        return table(headings, map(self._interface, kept)) + rest

    def _interface(self, branch: Branch) -> list[str]:
        nic, own = branch.nic, self.rates.nics.get(branch.name)
        numbers = (own.rx_bits, own.tx_bits, own.rx_packets + own.tx_packets, own.drops) if own else ()
        return [
            branch.lines + branch.name,
            role_of(branch, self.inventory),
            link_state(nic) if nic else "",
            str(nic.mtu) if nic and nic.mtu else "",
            *(map(compact, numbers) if own else [""] * 4),
        ]

    def _ports(self, tree: Sequence[Branch]) -> Iterator[list[str]]:
        """A paragraph for each port, or only a row where a recording says little about it."""
        rows = []
        for nic in (branch.nic for branch in tree if branch.nic):
            if nic.kind == "port" or (self.everything and nic.is_hardware):
                facts = list(hardware_facts(nic, self.inventory, self.rates))
                texts = {label: text for label, text, _ in facts}
                if texts.keys() <= {"Device", "Queues"}:
                    rows += [[nic.name, texts.get("Device", ""), texts.get("Queues", "")]] if facts else []
                else:
                    yield [printable(nic.name), *(printable(f"  {label:<12} {text}") for label, text, _ in facts)]
        yield self._some("PORT|DEVICE|QUEUES", rows)

    def _cpu_list(self, cpus: CpuSet) -> str:
        return format_cpus(cpus) if self.everything else brief_cpus(cpus)

    def _irq_cells(self, irqs: Sequence[Irq]) -> list[str]:
        fixed = sum(irq.movable is False for irq in irqs)
        return [
            self._rate(sum(self.rates.irqs.get(irq.number, 0) for irq in irqs)),
            compact(sum(self.rates.irq_total(irq.number) for irq in irqs)),
            self._masks(irqs),
            self._cpu_list(delivered_to(irqs, self.rates)),
            joined(
                any(irq.number in self.rates.polled for irq in irqs) and "busy with polling",
                fixed and ("fixed" if fixed == len(irqs) else f"{fixed} fixed"),
            ),
        ]

    def _irq_groups(self) -> list[str]:
        groups: dict[str, list[Irq]] = {}
        for irq in self.inventory.irqs:
            groups.setdefault(irq.device or "no handler", []).append(irq)

        def weight(device: str) -> tuple[float, int, list[str]]:
            numbers = [irq.number for irq in groups[device]]
            rate = sum(self.rates.irqs.get(number, 0) for number in numbers)
            return -rate, -sum(map(self.rates.irq_total, numbers)), natural_key(device)

        rows = [[name, str(len(groups[name])), *self._irq_cells(groups[name])] for name in sorted(groups, key=weight)]
        return self._some("IRQS OF|>COUNT|>IRQ/S|>TOTAL|ALLOWED|ON CPUS|", rows)

    def _irqs(self) -> list[str]:
        def row(irq: Irq) -> list[str]:
            *cells, remarks = self._irq_cells([irq])
            return [str(irq.number), label_for(irq, self.inventory), *cells, self._counts_by_cpu(irq), remarks]

        return table(">IRQ|NAME|>IRQ/S|>TOTAL|ALLOWED|ON CPUS|TOTAL BY CPU|", map(row, self.inventory.irqs))

    def _counts_by_cpu(self, irq: Irq) -> str:
        counts = sorted(self.rates.irq_counts.get(irq.number, {}).items(), key=lambda item: -item[1])
        shown = [f"{cpu}:{compact(count)}" for cpu, count in counts[:_MOST_COUNTS]]
        return " ".join([*shown, f"+{len(counts) - _MOST_COUNTS}"] if len(counts) > _MOST_COUNTS else shown)

    def _masks(self, hops: Iterable[Irq | Thread]) -> str:
        masks = [hop.allowed for hop in hops if hop.allowed is not None]
        pinned = [mask for mask in masks if not self.inventory.topology.is_unpinned(mask)]
        if not pinned:
            return "any" if masks else ""
        cpus = self._cpu_list(frozenset().union(*pinned))
        return cpus if len(pinned) == len(masks) else f"{cpus} ({len(masks) - len(pinned)} any)"

    def _load(self, threads: Iterable[Thread]) -> float:
        return sum(own.load for thread in threads if (own := self.rates.threads.get(thread.tid)))

    def _vms(self) -> list[str]:
        def demand(vm: Vm) -> float:
            return sum(own.demand for thread in vm.threads if (own := self.rates.threads.get(thread.tid)))

        ordered = sorted(self.inventory.vms, key=lambda vm: (-demand(vm), natural_key(vm.name)))
        headings = "VM|>PID|MANAGER|>LOAD|>WAIT|VCPUS|IOTHREADS|VHOST|UNKNOWN|VFIO|MEMORY"
        return self._some(headings, [self._vm(vm) for vm in ordered], _MOST_VMS)

    def _vm(self, vm: Vm) -> list[str]:
        own = self.rates.vms.get(vm.pid)
        roles = (
            [each for each in vm.threads if each.role == role] for role in ("vcpu", "iothread", "vhost", "unknown")
        )
        return [
            vm.name,
            str(vm.pid),
            " ".join(filter(None, (vm.manager, vm.vmid))),
            percent(self._load(vm.threads)) if self.rates.seconds else "",
            percent(own.wait) if own and own.wait is not None else "",
            *(f"{len(threads)} on {self._masks(threads) or '?'}" if threads else "" for threads in roles),
            " ".join(vm.vfio),
            memory_facts(vm, self.inventory, self.rates),
        ]

    def _threads(self) -> list[str]:
        rows = [
            [
                label_for(thread, self.inventory),
                str(thread.tid),
                *((percent(own.load), percent(own.wait), known(own.preemptions)) if own else ("", "", "")),
                priority_of(thread),
                self._masks([thread]),
                str(own.cpu) if own else "",
            ]
            for vm in self.inventory.vms
            for thread in vm.threads
            for own in [self.rates.threads.get(thread.tid)]
        ]
        return table("VM THREAD|>TID|>LOAD|>WAIT|>PREEMPTED/S|PRIORITY|ALLOWED|>LAST CPU", rows)

    def _paths(self) -> list[str]:
        return self._some("PATH FROM|TO|BY", [path[:3] for path in self.inventory.paths], _MOST_CPUS)

    def _unknowns(self) -> list[str]:
        inventory = self.inventory
        missing = {
            "cores and caches": all(cpu.core is None for cpu in inventory.topology.cpus),
            "interfaces' settings": not any(nic.mtu for nic in inventory.nics),
            "IRQs": not inventory.irqs,
            "IRQ affinities": inventory.irqs and all(irq.allowed is None for irq in inventory.irqs),
            "threads": not inventory.processes,
            "rates": not self.rates.seconds,
        }
        lacking = ", ".join(word for word, is_missing in missing.items() if is_missing)
        return [f"Unknown, because the source does not hold them: {lacking}."] if lacking else []
