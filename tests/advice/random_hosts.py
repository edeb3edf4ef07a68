"""Random hosts, built directly as inventories and rates, with arithmetic of their own. Nothing here is advice/'s."""

import random
from collections import Counter
from dataclasses import replace

from tuitune.model.assignment import assign
from tuitune.model.cpus import parse_cpus
from tuitune.model.devices import Irq, Nic
from tuitune.model.inventory import Inventory, Path
from tuitune.model.memory import Memory, Node
from tuitune.model.rates import CpuRates, NicRates, Rates, ThreadRates
from tuitune.model.tasks import Process, Thread, Vm
from tuitune.model.topology import Cpu, Topology

GIB = 1 << 30
_SECONDS_PER_IRQ, _SECONDS_PER_PACKET = 2e-6, 0.5e-6


def random_topology(dice):
    is_hybrid, smt = dice.random() < 0.15, dice.choice([1, 2])
    if is_hybrid:
        cores = [(0, 0, "P", smt)] * dice.randint(2, 6) + [(0, 0, "E", 1)] * dice.choice([4, 8])
        cores += [(0, None, "E", 1)] * dice.choice([0, 2])
    else:
        nodes, each, size = dice.choice([1, 1, 2, 2, 4]), dice.choice([1, 2, 2, 3]), dice.choice([2, 4, 4, 6, 8])
        sizes = [max(1, size - dice.choice([0, 0, 0, 2])) for _ in range(nodes * each)]
        cores = [(l3 // each, l3, None, smt) for l3, count in enumerate(sizes) for _ in range(count)]
    threads = [(number, core) for turn in range(smt) for number, core in enumerate(cores) if turn < core[3]]
    cpus = tuple(Cpu(cpu, number, l3, node, node, kind) for cpu, (number, (node, l3, kind, _)) in enumerate(threads))
    l3_bytes = {cpu.l3: dice.choice([32, 32, 32, 96]) << 20 for cpu in cpus if cpu.l3 is not None}
    isolated = {cpu.id for cpu in cpus if cpu.core == len(cores) - 1} if len(cores) > 3 and dice.random() < 0.1 else ()
    return Topology(cpus, l3_bytes=l3_bytes, isolated=frozenset(isolated))


class RandomHost:
    def __init__(self, seed):
        dice = self._dice = random.Random(seed)
        self.topology = random_topology(dice)
        self.has_rates = dice.random() < 0.75
        self._node_of = {cpu.id: cpu.node for cpu in self.topology.cpus}
        self._free = {node: dice.choice([2, 64, 64]) * GIB for node in sorted(set(self._node_of.values()))}
        self._everywhere = self.topology.online - self.topology.isolated
        self._irqs, self._nics, self._threads, self._owners, self._paths = {}, {}, {}, {}, []
        self._packets, self._wants, self._last_cpu = {}, {}, {}
        for number in range(dice.randint(1, 4)):
            self._add_nic(f"eth{number}")
        for number in range(dice.randint(0, 5)):
            self._add_vm(f"vm{number}")
        for number in range(dice.randint(0, 2)):
            self._add_process(f"server{number}")
        targets = [{"vm" if isinstance(each, Vm) else "process": each.name} for each in self._owners.values()]
        self.target = dice.choice([{}, {}, {"nic": dice.choice(list(self._nics))}, dice.choice(targets or [{}])])
        self.goal = dice.choice(["latency", "throughput", "spread"])

    def observe(self):
        def fresh(owner):
            return owner._replace(threads=tuple(self._threads[thread.tid] for thread in owner.threads))

        owners = list(map(fresh, self._owners.values()))
        inventory = Inventory(
            self.topology,
            irqs=tuple(self._irqs.values()),
            nics=tuple(self._nics.values()),
            processes=tuple(Process(each.pid, each.name, each.threads, memory=each.memory) for each in owners),
            vms=tuple(each for each in owners if isinstance(each, Vm)),
            paths=tuple(self._paths),
            nodes=tuple(Node(node, self._cpus_of(node), 128 * GIB, free) for node, free in self._free.items()),
        )
        counts = {
            number: {min(self._irqs[number].effective): int(each * 500)} for number, each in self._packets.items()
        }
        counts = {number: each for number, each in counts.items() if any(each.values())}
        return inventory, replace(self._rates(), irq_counts=counts) if self.has_rates else Rates(irq_counts=counts)

    def apply(self, layout):
        masks = {key: each.cpus for key, each in assign(layout.pins, self.observe()[0]).items()}
        for key, value in layout.settings.items():
            if key.name == "clear":
                cleared = parse_cpus(key.subject)
                for hop in (*self._irqs.values(), *self._threads.values()):
                    masks.setdefault(hop.key, hop.allowed - cleared or self._everywhere - cleared)
            elif key.section == "memory":
                self._move_memory(key.subject.partition(":")[2], int(value))
            else:
                nic = self._nics[key.subject]
                self._nics[nic.name] = nic._replace(ethtool={**nic.ethtool, key.name: int(value)})
        for (kind, number), cpus in masks.items():
            if kind == "thread":
                self._threads[number] = self._threads[number]._replace(allowed=cpus)
            elif (irq := self._irqs[number]).movable:
                fires_on = irq.effective if irq.effective <= cpus else frozenset({sorted(cpus)[number % len(cpus)]})
                self._irqs[number] = irq._replace(allowed=cpus, effective=fires_on)

    def overloaded(self, capacity):
        """The CPUs to which work is confined that no scheduler could fit, by maximum flow."""
        room = {cpu: capacity - load for cpu, load in self._softirq().items()}
        flow, full = Counter(), {cpu for cpu, left in room.items() if left < 0}
        for tid, wanted in self._wants.items():
            while wanted > 1e-9:
                came_from = dict.fromkeys(self._threads[tid].allowed)
                for cpu in (queue := list(came_from)):
                    if room[cpu] > 1e-9:
                        break
                    for other in (other for other in self._wants if flow[other, cpu] > 1e-9):
                        queue += (fresh := [each for each in self._threads[other].allowed if each not in came_from])
                        came_from |= dict.fromkeys(fresh, (other, cpu))
                else:
                    full.update(came_from)
                    break
                steps, end = [], cpu
                while came_from[cpu]:
                    steps.append((*came_from[cpu], cpu))
                    cpu = came_from[cpu][1]
                amount = min(wanted, room[end], *(flow[other, source] for other, source, _ in steps))
                for other, source, target in steps:
                    flow.update({(other, source): -amount, (other, target): amount})
                flow.update({(tid, cpu): amount})
                room[end], wanted = room[end] - amount, wanted - amount
        return full

    def has_room(self):
        return sum(self._wants.values()) + sum(self._softirq().values()) < 0.85 * len(self._everywhere)

    def stranded(self):
        """For each owner, the share of its memory on nodes where none of its vCPUs, or its threads, may run."""
        shares = {}
        for owner in self._owners.values():
            threads = [self._threads[each.tid] for each in owner.threads if each.role in (None, "vcpu")]
            nodes = {self._node_of[cpu] for thread in threads for cpu in thread.allowed}
            away = sum(size for node, size in owner.memory.by_node.items() if node not in nodes)
            shares[owner.name] = away / owner.memory.total
        return shares

    def most_interrupts(self):
        on_cpu = Counter()
        for number, packets in self._packets.items():
            on_cpu[min(self._irqs[number].effective)] += packets
        return max(on_cpu.values())

    def _rates(self):
        softirq, asked = self._softirq(), Counter()
        for thread in sorted(self._threads.values(), key=lambda each: (len(each.allowed), -self._wants[each.tid])):
            node, wanted = self._node_of[self._last_cpu[thread.tid]], self._wants[thread.tid]
            loads = {cpu: asked[cpu] + softirq[cpu] for cpu in sorted(thread.allowed)}
            cpu = min(loads, key=lambda cpu: (max(1, loads[cpu] + wanted), self._node_of[cpu] != node, loads[cpu]))
            self._last_cpu[thread.tid] = cpu
            asked[cpu] += wanted
        share = {cpu: min(1, max(0, 1 - softirq[cpu]) / asked[cpu]) if asked[cpu] else 1 for cpu in softirq}
        threads = {
            tid: ThreadRates(wanted * share[cpu], cpu, wanted * (1 - share[cpu]))
            for tid, wanted in self._wants.items()
            for cpu in [self._last_cpu[tid]]
        }
        irqs = {number: self._irq_rate(number) for number, packets in self._packets.items() if packets}
        packets = Counter()
        for number, each in self._packets.items():
            packets[self._irqs[number].nic] += each
        return Rates(
            1.0,
            irqs,
            irq_cpu={number: min(self._irqs[number].effective) for number in irqs},
            cpus={cpu: CpuRates(softirq[cpu] + asked[cpu] * share[cpu], softirq[cpu]) for cpu in softirq},
            threads=threads,
            nics={name: NicRates(each) for name, each in packets.items()},
        )

    def _irq_rate(self, number):
        return self._packets[number] / (4 if self._nics[self._irqs[number].nic].ethtool["adaptive-rx"] else 1)

    def _softirq(self):
        loads = dict.fromkeys(self.topology.online, 0.0)
        for number, packets in self._packets.items():
            cpu = min(self._irqs[number].effective)
            loads[cpu] += self._irq_rate(number) * _SECONDS_PER_IRQ + packets * _SECONDS_PER_PACKET
        return loads

    def _move_memory(self, name, node):
        [owner] = [each for each in self._owners.values() if each.name == name]
        assert not owner.memory.has_vfio
        for source, size in owner.memory.by_node.items():
            self._free[source] += size
        self._free[node] -= owner.memory.total
        assert self._free[node] >= 0
        self._owners[owner.pid] = owner._replace(memory=replace(owner.memory, by_node={node: owner.memory.total}))

    def _cpus_of(self, node):
        return frozenset(cpu for cpu, each in self._node_of.items() if each == node)

    def _add_nic(self, name):
        dice, count = self._dice, self._dice.choice([1, 2, 4, 8, 16, 24])
        node, kind = dice.choice([None, *self._free]), dice.choice(["port", "port", "port", "vf"])
        ethtool = {"adaptive-rx": 1, "rx-usecs": 8, "combined": count}
        speed = dice.choice([1000, 10_000, 25_000, 100_000])
        self._nics[name] = Nic(name, kind, None, "mlx5_core", node, True, speed, 1500, ethtool=ethtool)
        cpus, is_managed = sorted(self._everywhere), dice.random() < 0.1
        how, start = dice.choice(["in turn", "in turn", "loose", "piled"]), dice.choice([0, dice.randrange(len(cpus))])
        paces = dice.choice([[0], [0, 0, 0, 300_000], [4000, 20_000], [0, 40_000, 100_000]])
        for queue in range(count):
            cpu = frozenset({cpus[(start + (0 if how == "piled" and not is_managed else queue)) % len(cpus)]})
            number = 100 + len(self._irqs)
            allowed = self._everywhere if how == "loose" and not is_managed else cpu
            self._irqs[number] = Irq(number, f"{name}-{queue}", allowed, cpu, not is_managed, name, node=node)._replace(
                nic=name, queue=queue
            )
            self._packets[number] = dice.choice(paces)

    def _add_vm(self, name):
        dice, pid = self._dice, 1000 + len(self._threads)
        siblings, loads = dice.choice([1, 1, 2]), dice.choice([[0.02], [0.02, 0.9], [0.4, 0.7], [1.0]])
        count, node = siblings * dice.choice([1, 2, 2, 4, 6]), dice.choice(list(self._free))
        whole, masks = self._masks(count, node)
        threads = [self._thread(pid, "qemu", whole, dice.choice([0.0, 0.0, 0.1, 0.5]), node, role="emulator")]
        helpers = [
            self._thread(pid, role, whole, dice.choice([0.0, 0.5]), node, role=role, iothread=io)
            for role, io in (("vhost", None), ("iothread", "io0"))
            if dice.random() < 0.6
        ]
        vcpus = [
            self._thread(pid, f"CPU {index}/KVM", mask, dice.choice(loads), node, role="vcpu", vcpu=index)
            for index, mask in enumerate(masks)
        ]
        memory = self._memory(node, has_vfio=dice.random() < 0.25)
        self._owners[pid] = Vm(name, pid, (*threads, *helpers, *vcpus), threads_per_core=siblings, memory=memory)
        self._connect(f"vm:{name}", helpers[:1] or threads, vcpus)

    def _add_process(self, name):
        dice, pid, node = self._dice, 1000 + len(self._threads), self._dice.choice(list(self._free))
        count = dice.choice([1, 1, 3, 8])
        mask = self._masks(count, node)[0]
        threads = tuple(self._thread(pid, name, mask, dice.choice([0.0, 0.1, 0.9]), node) for _ in range(count))
        self._owners[pid] = Process(pid, name, threads, memory=self._memory(node))
        self._connect(f"process:{name}", threads)

    def _masks(self, count, node):
        """The owner's mask, and each of its vCPUs'."""
        dice, near = self._dice, sorted(self._cpus_of(node) & self._everywhere or self._everywhere)
        how = dice.choice(["floats", "floats", "floats", "node", "few", "one each"])
        few = frozenset(dice.sample(near, min(len(near), dice.randint(1, 4))))
        whole = {"node": frozenset(near), "few": few}.get(how, self._everywhere)
        start = dice.randrange(len(near))
        each = [frozenset({near[(start + index) % len(near)]}) for index in range(count)]
        return whole, each if how == "one each" else [whole] * count

    def _memory(self, node, has_vfio=False):
        other = self._dice.choice(list(self._free))
        by_node = Counter({self._dice.choice([node, node, node, other]): 4 * GIB})
        by_node[self._dice.choice([*by_node, *by_node, *by_node, other])] += 4 * GIB
        return Memory(8 * GIB, dict(by_node), has_vfio=has_vfio)

    def _thread(self, pid, name, mask, wanted, node, **role):
        tid = 1000 + len(self._threads)
        self._threads[tid], self._wants[tid] = Thread(tid, pid, name, 0, mask, **role), wanted
        self._last_cpu[tid] = min(self._cpus_of(node))
        return self._threads[tid]

    def _connect(self, consumer, *stages):
        if self._dice.random() < 0.8:
            nic = self._dice.choice(list(self._nics))
            queues = [irq for irq in self._irqs.values() if irq.nic == nic]
            keys = tuple(tuple(hop.key for hop in stage) for stage in (queues, *stages))
            self._paths.append(Path(nic, consumer, "a test", keys))
