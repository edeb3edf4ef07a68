"""The table of rules, and running them."""

from collections.abc import Callable, Iterable
from enum import IntEnum
from typing import NamedTuple

from tuitune.advice.finding import SEVERITIES, UNFOLDED, Finding, Observation, Observations
from tuitune.advice.projection import project
from tuitune.advice.request import Goal, Request
from tuitune.advice.rules import capacity, devices, host, interrupts, memory, placement, queues
from tuitune.advice.rules.agreement import with_agreeing_fixes, without_repeats
from tuitune.advice.situation import Situation
from tuitune.model.assignment import assign
from tuitune.model.inventory import Inventory
from tuitune.model.layout import Layout
from tuitune.model.rates import Rates
from tuitune.model.text import natural_key
from tuitune.settings.planning import cpus_cleared_by

_NOTHING = Layout()


class Harm(IntEnum):
    """The worst first."""

    CAPACITY = 0
    MEMORY = 1
    DISTURBANCE = 2
    DISTANCE = 3


class Rule(NamedTuple):
    observe: Callable[[Situation], Iterable[Observation]]
    title: str
    why: str
    harm: Harm | None = None  # None for hardware and settings, which no placement causes


# Among findings of one severity, this is the order: hardware first, since no placement makes up for it, then
# by harm, then settings.
RULES = {
    "pcie-degraded": Rule(
        devices.pcie_degraded,
        "A PCIe link trained low",
        "The link caps the card whatever the cores do, and no CPU looks busy while it does.",
    ),
    "pcie-slot-limited": Rule(
        devices.pcie_slot_limited,
        "The slot caps the card",
        "A slot that is slower than its card matters only when the ports need more than it carries.",
    ),
    "nic-hot": Rule(
        devices.nic_hot,
        "A NIC runs hot",
        "Server cards expect a server's airflow. Near its limit a card throttles or shuts down.",
    ),
    "mtu-mismatch": Rule(
        devices.mtu_mismatch,
        "Frames do not fit the device below",
        "Small packets pass and full ones are dropped or fragmented, so connections open and then stall.",
    ),
    "vf-lag-inactive": Rule(
        devices.vf_lag_inactive,
        "VF LAG is not active",
        "The VFs then use one port only, and lose the network when it fails.",
    ),
    "cpu-overcommitted": Rule(
        capacity.cpu_overcommitted,
        "More work than the CPU has time for",
        "Work that cannot go elsewhere waits its turn, and a turn takes milliseconds.",
        Harm.CAPACITY,
    ),
    "pins-overlap": Rule(
        placement.pins_overlap,
        "Pins overlap",
        "Pinned threads cannot move out of each other's way, and a PMD thread never stops polling.",
        Harm.CAPACITY,
    ),
    "thread-starved": Rule(
        capacity.thread_starved,
        "A thread waits for its CPU",
        "It is ready to run while something else does, so it looks less busy than it is. A guest sees steal time.",
        Harm.CAPACITY,
    ),
    "cpu-throttled": Rule(
        capacity.cpu_throttled,
        "A quota holds work back",
        "Once the cgroup has used its quota, all its threads stop until the next period, however idle the host.",
        Harm.CAPACITY,
    ),
    "few-channels": Rule(
        interrupts.few_channels,
        "A fast NIC has one channel",
        "One core must then take every packet. Entering switchdev mode can cut the channels without a word.",
        Harm.CAPACITY,
    ),
    "irqs-piled": Rule(
        queues.irqs_piled,
        "Interrupts pile up on one CPU",
        "That CPU then handles every packet, and caps the traffic while the others idle.",
        Harm.CAPACITY,
    ),
    "softnet-drops": Rule(
        interrupts.softnet_drops,
        "A core cannot keep up with packets",
        "What it drops is retransmitted, and what it puts off waits for the next round of softirqs.",
        Harm.CAPACITY,
    ),
    "queue-imbalance": Rule(
        queues.queue_imbalance,
        "One queue takes nearly all the traffic",
        "A queue is served by one CPU at a time, so the other queues and their CPUs cannot help.",
        Harm.CAPACITY,
    ),
    "memory-remote": Rule(
        memory.memory_remote,
        "Memory is on another node",
        "Every cache miss then crosses the link between NUMA nodes, and takes about half as long again.",
        Harm.MEMORY,
    ),
    "irq-shares-core": Rule(
        placement.irq_shares_core,
        "An IRQ shares a busy core",
        "Interrupts and their softirqs come first, so the thread gets only what they leave of the core.",
        Harm.DISTURBANCE,
    ),
    "irq-on-isolated": Rule(
        queues.irq_on_isolated,
        "An IRQ lands on an isolated CPU",
        "Isolation keeps threads and ticks away, but not interrupts, and each one stalls what runs there.",
        Harm.DISTURBANCE,
    ),
    "smt-mismatch": Rule(
        placement.smt_mismatch,
        "Guest siblings are not host siblings",
        "The guest schedules by a topology that is untrue, and treats two whole cores as halves of one.",
        Harm.DISTURBANCE,
    ),
    "remote-node": Rule(
        placement.remote_node,
        "Work is off its device's node",
        "Every packet and descriptor then crosses the link between NUMA nodes.",
        Harm.DISTANCE,
    ),
    "path-crosses-l3": Rule(
        placement.path_crosses_l3,
        "A path crosses L3 domains",
        "Each cache line handed from hop to hop takes several times as long between L3 domains as inside one.",
        Harm.DISTANCE,
    ),
    "unpinned": Rule(
        placement.unpinned,
        "A busy VM thread floats",
        "Each time that the scheduler moves it to another L3 domain, it starts with a cold cache.",
        Harm.DISTANCE,
    ),
    "irq-per-frame": Rule(
        interrupts.irq_per_frame,
        "One interrupt for each frame",
        "A delay shorter than a frame gathers nothing. A good one covers two, and ends before the ring runs out.",
    ),
    "coalescing-adds-latency": Rule(
        interrupts.coalescing_adds_latency,
        "Coalescing adds latency",
        "The NIC holds back an interrupt to gather frames, and a reply of several frames waits for it.",
    ),
    "irq-rate-capped": Rule(
        interrupts.irq_rate_capped,
        "The interrupt rate is at its ceiling",
        "The throttle sets this rate, not the traffic, so the delay decides both the cost and the wait.",
    ),
    "deep-idle": Rule(
        interrupts.deep_idle,
        "A path's core sleeps deeply",
        "An interrupt that finds its core asleep waits for it to wake.",
    ),
    "irqbalance": Rule(
        placement.irqbalance,
        "irqbalance may undo pins",
        "It does not respect an affinity that was set by hand, and may rewrite it at any later cycle.",
    ),
    "bond-ports-differ": Rule(
        devices.bond_ports_differ,
        "A bond's ports are tuned differently",
        "A flow's speed then depends on the port that it hashes to, or changes at a failover.",
    ),
    "no-iothread": Rule(
        host.no_iothread,
        "A VM has no IOThread",
        "Its disk requests queue behind everything else that QEMU's main loop does, and cannot be placed apart.",
    ),
    "no-hugepages": Rule(
        host.no_hugepages,
        "A PMD runs without hugepages",
        "DPDK keeps its packet buffers in hugepages; on small pages it misses the TLB at every turn.",
    ),
    "guest-haltpoll": Rule(
        host.guest_haltpoll,
        "The guest halts without polling",
        "Each idle moment exits to the host, and each wake-up needs an interrupt from it.",
    ),
    "boot-options": Rule(
        host.boot_options,
        "The kernel's options do not match the cleared cores",
        "Only an option at boot stops the timer's tick, RCU's callbacks and kernel-managed IRQs on a core.",
    ),
    "mitigations": Rule(
        host.mitigations,
        "CPU mitigations are on",
        "They add a little to each system call and VM exit, and they keep VMs and users out of each other's memory.",
    ),
}


def find(
    inventory: Inventory,
    rates: Rates,
    goal: Goal | None = None,
    layout: Layout = _NOTHING,
    applied: Layout = _NOTHING,
    *,
    uid: int = 0,
) -> tuple[Finding, ...]:
    """For the machine as the layout would leave it, worst first. Without a goal, the layouts' own counts."""
    goal = goal or layout.goal or applied.goal
    return fold(observe(situation_under(inventory, rates, goal, layout, applied, uid)))


def situation_under(
    inventory: Inventory, rates: Rates, goal: Goal | None, staged: Layout, applied: Layout, uid: int
) -> Situation:
    pinned, cleared = _irqs_pinned_by(inventory, applied, staged), cpus_cleared_by(inventory, applied, staged)
    return Situation(project(inventory, staged), rates, goal, inventory, pinned, uid, cleared)


def _irqs_pinned_by(inventory: Inventory, *layouts: Layout) -> frozenset[int]:
    """Only irqbalance makes it matter."""
    keys = (key for layout in layouts if inventory.host.irqbalance for key in assign(layout.pins, inventory))
    return frozenset(number for kind, number in keys if kind == "irq")


def observe(situation: Situation) -> Observations:
    seen = {(name, each.subject): each for name, rule in RULES.items() for each in _apart(rule.observe(situation))}
    return with_agreeing_fixes(situation, without_repeats(seen))


def _apart(observations: Iterable[Observation]) -> Iterable[Observation]:
    """Two processes can have one name."""
    counts: dict[str, int] = {}
    for each in observations:
        count = counts[each.subject] = counts.get(each.subject, 0) + 1
        yield each if count == 1 else each._replace(subject=f"{each.subject} ({count})")


def fold(observations: Observations) -> tuple[Finding, ...]:
    """Faults and mere remarks are never folded together."""
    kinds: dict[tuple[str, bool], list[Observation]] = {}
    # By name and not by load, so that rows keep their places.
    for (name, _), each in sorted(
        observations.items(), key=lambda item: (SEVERITIES.index(item[1].severity), natural_key(item[1].subject))
    ):
        kinds.setdefault((name, each.severity == "info"), []).append(each)
    findings = [
        Finding(name, RULES[name].title, RULES[name].why, tuple(parts))
        for (name, _), alike in kinds.items()
        for parts in ([alike] if len(alike) > UNFOLDED or _have_one_remedy(alike) else [[each] for each in alike])
    ]
    order = list(RULES)
    return tuple(sorted(findings, key=lambda each: (SEVERITIES.index(each.severity), order.index(each.rule))))


def _have_one_remedy(alike: list[Observation]) -> bool:
    """As the ports of a bond have. One suggestion may mend faults that have nothing else in common."""
    return not isinstance(alike[0].fix, Request) and all(each.fix == alike[0].fix for each in alike)
