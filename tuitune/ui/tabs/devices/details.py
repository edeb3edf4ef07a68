"""What the details pane says about an interface, a VF or a CPU."""

from collections.abc import Iterable, Iterator, Sequence

from tuitune.model.cpus import format_cpus
from tuitune.model.devices import Irq, Nic, VirtualFunction
from tuitune.model.host import CpuPower
from tuitune.model.layout import SettingKey
from tuitune.model.naming import label_for
from tuitune.model.rates import ACTIVE_LOAD
from tuitune.model.subjects import targets_of
from tuitune.model.text import binary_size, counted, printable, rough_size
from tuitune.session.session import Session
from tuitune.settings.values import show_value
from tuitune.ui.toolkit.lines import PLAIN, Line, labelled, level, meter, pad
from tuitune.ui.toolkit.palette import Palette
from tuitune.wording.cpu_rates import frequency, local_interrupts, steal
from tuitune.wording.facts import Fact, cpu_marks, delivered_to, hardware_facts, joined, link_state, percent, role_of
from tuitune.wording.interface_tree import Branch
from tuitune.wording.memory import hugepage_facts
from tuitune.wording.numbers import compact

_LABEL = 12
_SPARK = 8
_MOST_NAMED = 8


class DeviceDetails:
    def __init__(self, session: Session, palette: Palette, width: int) -> None:
        self._session, self._palette, self._width = session, palette, width
        self._inventory, self._rates = session.inventory, session.rates

    def of_interface(self, branch: Branch) -> list[Line]:
        nic = branch.nic
        staged = (key for key in self._session.staged.settings if key.section in ("nic", "vf"))
        return [
            *self._staged(key for key in staged if key.subject in (branch.key, branch.name)),
            *self._facts(self._function(branch.vf) if branch.vf else ()),
            *self._facts(self._interface(branch, nic) if nic else ()),
            *self._queues(branch.name),
        ]

    def of_cpu(self, cpu: int) -> list[Line]:
        staged = (key for key in self._session.staged.settings if key.section == "cpu")
        return [
            *self._staged(key for key in staged if str(cpu) in targets_of(key, self._session.inventory)),
            *self._facts(self._cpu(cpu)),
            *self._idle_states(cpu),
        ]

    def _facts(self, facts: Iterable[Fact]) -> Iterator[Line]:
        for label, text, is_alarming in facts:
            style = self._palette.error if is_alarming else PLAIN
            yield from labelled((pad(label, _LABEL), self._palette.muted), text, style, self._width)

    def _staged(self, keys: Iterable[SettingKey]) -> Iterator[Line]:
        changes = joined(*(f"{key.name} → {show_value(self._session.staged.settings[key])}" for key in keys))
        for label, (text, _) in self._facts([Fact("Staged", changes)]):
            yield [label, (text, self._palette.staged)]

    def _function(self, vf: VirtualFunction) -> Iterator[Fact]:
        if vf.nic is None:
            yield Fact("Device", joined(vf.pci, vf.driver or "no driver"))
        yield Fact("Held by", f"VM {vf.vm}" if vf.vm else "the host" if vf.nic else "no running VM")
        yield Fact("VLAN", "" if vf.vlan is None else str(vf.vlan or "none"))
        yield Fact("Representor", vf.representor or "")
        irqs = [irq for irq in self._inventory.irqs if irq.pci == vf.pci and irq.name.startswith("vfio-")]
        if irqs:
            yield Fact("vfio IRQs", joined(f"{len(irqs)} on {self._place(irqs)}", self._irq_rate(irqs)))
            yield Fact("", "those posted straight to a vCPU are not counted")

    def _interface(self, branch: Branch, nic: Nic) -> Iterator[Fact]:
        inventory = self._inventory
        role = not nic.is_hardware and role_of(branch, inventory)
        yield Fact("Link", joined(role, link_state(nic), nic.mtu and f"MTU {nic.mtu}"))
        if rates := self._rates.nics.get(nic.name):
            yield Fact(
                "Traffic",
                joined(
                    f"rx {_bits(rates.rx_bits)}, {compact(rates.rx_packets)} pkt/s",
                    f"tx {_bits(rates.tx_bits)}, {compact(rates.tx_packets)} pkt/s",
                ),
            )
            yield Fact("Drops", f"{compact(max(rates.drops, 1))} a second" if rates.drops else "", is_alarming=True)
        if not nic.is_hardware:
            ports = inventory.ports_of(nic.name)
            yield Fact("Ports", _some([f"{port} (active)" if port == nic.active_port else port for port in ports]))
        yield from hardware_facts(nic, inventory, self._rates)
        fed = (path.consumer for path in inventory.paths if nic.name in (path.nic, *inventory.ports_of(path.nic)))
        yield Fact("Feeds", _some(list(dict.fromkeys(fed))))

    def _queues(self, nic: str) -> Iterator[Line]:
        queues = self._inventory.queues.get(nic, {})
        if queues:
            yield []
            yield [(f"queue    IRQ  {'on CPU':<8}{'irq/s':>6}", self._palette.muted)]
        irqs = [irq for own in queues.values() for irq in own]
        peak = max((rate for irq in irqs for rate in self._recent(irq)), default=0)
        for irq in irqs:
            rate, palette = self._rates.irqs.get(irq.number, 0), self._palette
            cpus = format_cpus(delivered_to([irq], self._rates)) or "?"
            figure = compact(max(rate, 1)) if rate else "·" if self._rates.seconds else "?"
            recent = self._recent(irq)
            yield [
                (f"{irq.queue:>3} {irq.direction or '':<2}", palette.strong),
                (f"{irq.number:>6}  ", palette.muted),
                (pad(cpus, 8), PLAIN),
                (f"{figure:>6}  ", PLAIN if rate else palette.faint),
                (
                    "".join(level(each / peak) for each in recent) if any(recent) else "",
                    palette.glow(rate / (peak or 1) / 2),
                ),
                (" polling" if irq.number in self._rates.polled else "", palette.warning),
            ]

    def _recent(self, irq: Irq) -> Sequence[float]:
        return list(self._session.history.of(irq.key))[-_SPARK:]

    def _cpu(self, cpu: int) -> Iterator[Fact]:
        inventory, topology = self._inventory, self._inventory.topology
        domain, node = topology.domain_of[cpu], topology.by_id[cpu].node
        siblings = set(topology.core_of[cpu]) - {cpu}
        yield Fact(
            "Place",
            joined(
                domain.l3 is not None and domain.label,
                domain.l3_bytes and binary_size(domain.l3_bytes),
                node is not None and f"node {node}",
                siblings and f"core shared with {format_cpus(siblings)}",
                cpu_marks(cpu, inventory),
            )
            or "unknown",
        )
        if own := self._rates.cpus.get(cpu):
            yield Fact("Load", joined(percent(own.load), f"{percent(own.softirq_load)} in softirqs", steal([own])))
            yield Fact("Interrupts", joined(f"{compact(own.irqs)}/s from devices", *local_interrupts([own])))
            yield Fact("Softirqs", f"NET_RX {compact(own.net_rx)}/s · NET_TX {compact(own.net_tx)}/s")
            softnet = f"{compact(own.drops)} drops/s · {compact(own.squeezes)} squeezes/s"
            yield Fact("Softnet", softnet, bool(own.drops or own.squeezes))
        power = inventory.power.get(cpu, CpuPower())
        governor = power.governor and f"{power.governor} governor"
        yield Fact("Frequency", joined(own and frequency([own]), governor, power.energy_preference))
        yield Fact("IRQs", self._irqs_on(cpu))
        yield Fact("Threads", _some(self._threads_on(cpu)))
        yield from self._memory(node)

    def _threads_on(self, cpu: int) -> list[str]:
        here = [(own, tid) for tid, own in self._rates.threads.items() if own.cpu == cpu and own.demand >= 0.01]
        here.sort(key=lambda each: -each[0].demand)
        return [
            f"{label_for(hop, self._inventory)} at {percent(own.load)}"
            + (f", waiting {percent(own.wait)}" if (own.wait or 0) >= ACTIVE_LOAD else "")
            for own, tid in here
            if (hop := self._inventory.hops.get(("thread", tid)))
        ]

    def _memory(self, own_node: int | None) -> Iterator[Fact]:
        """Of its node, and of those that have no CPU to be listed under."""
        for node in self._inventory.nodes:
            if node.total and node.free is not None and (node.id == own_node or not node.cpus):
                pools = hugepage_facts(node.id, self._inventory)
                room = f"{rough_size(node.free)} free of {rough_size(node.total)}"
                yield Fact(
                    f"Node {node.id}", joined(not node.cpus and "no CPUs", room, pools and f"hugepages: {pools}")
                )

    def _irqs_on(self, cpu: int) -> str:
        rates, alone = self._rates, frozenset({cpu})
        here = [irq for irq in self._inventory.irqs if irq.effective == alone or rates.irq_cpu.get(irq.number) == cpu]
        busy = sorted((irq for irq in here if irq.number in rates.irqs), key=lambda irq: -rates.irqs[irq.number])
        named = _some([f"{label_for(irq, self._inventory)} at {self._irq_rate([irq])}" for irq in busy])
        quiet = len(here) - len(busy)
        return joined(named, quiet and counted(quiet, "quiet IRQ" if rates.seconds else "IRQ"))

    def _idle_states(self, cpu: int) -> Iterator[Line]:
        states, palette = self._inventory.power.get(cpu, CpuPower()).idle_states, self._palette
        shares = self._rates.cpus[cpu].idle_residency if cpu in self._rates.cpus else {}
        if states:
            yield []
            yield [(f"{'idle state':<{_LABEL}}{'to leave':>8}  time in it", palette.muted)]
        for state in states:
            share = shares.get(state.name)
            line = [(pad(printable(state.name), _LABEL), palette.strong), (f"{state.latency_us:>5} µs  ", PLAIN)]
            if state.disabled:
                yield [*line, ("disabled", palette.warning)]
            else:
                yield [*line, *meter(share or 0, 10, palette), (f"{percent(share):>5}", PLAIN)]

    def _place(self, irqs: Sequence[Irq]) -> str:
        return f"CPUs {format_cpus(delivered_to(irqs, self._rates)) or '?'}"

    def _irq_rate(self, irqs: Sequence[Irq]) -> str:
        return f"{compact(sum(self._rates.irqs.get(irq.number, 0) for irq in irqs))}/s" if self._rates.seconds else ""


def _some(names: Sequence[str]) -> str:
    return joined(*names[:_MOST_NAMED], len(names) > _MOST_NAMED and f"{len(names) - _MOST_NAMED} more")


def _bits(rate: float) -> str:
    figure = compact(rate)
    return f"{figure} b/s" if figure[-1].isdigit() else f"{figure[:-1]} {figure[-1]}b/s"
