"""The settings that go with a suggestion's pins."""

from dataclasses import replace

from tuitune.advice.finding import joined
from tuitune.advice.rules import interrupts
from tuitune.advice.situation import Situation
from tuitune.model.assignment import Assignment
from tuitune.model.devices import Irq
from tuitune.model.layout import Layout
from tuitune.model.tasks import Thread
from tuitune.settings.knobs.irqbalance import STOP_IRQBALANCE, fits_one_command

_WHY = {
    "adaptive-rx": "Adaptive coalescing holds interrupts back just when traffic rises",
    "rx-usecs": "Interrupt as soon as a frame is in",
}


def explained(layout: Layout, reason: str) -> Layout:
    return Layout(layout.pins, layout.settings, reasons=dict.fromkeys(layout.settings, reason))


def port_settings(situation: Situation, ports: frozenset[str]) -> Layout:
    nics = [nic for nic in situation.inventory.nics if nic.name in ports]
    layouts = [
        explained(interrupts.more_channels(situation, nic), "With one channel, one core takes every packet")
        for nic in nics
    ]
    if situation.goal == "latency":
        prompt = joined(interrupts.prompt_interrupts(situation, nic) for nic in nics)
        return joined([*layouts, replace(prompt, reasons={key: _WHY[key.name] for key in prompt.settings})])
    for each in (*interrupts.irq_per_frame(situation), *interrupts.irq_rate_capped(situation)):
        fix = each.fix
        if isinstance(fix, Layout) and each.severity != "info" and any(key.subject in ports for key in fix.settings):
            layouts.append(explained(fix, "Covers two full frames, and ends before the ring can run out"))
    return joined(layouts)


def idle_settings(situation: Situation, pins: Layout, placed: list[Assignment]) -> Layout:
    queues = [cpu for selector, placement in pins.pins.items() if selector.kind == "nic" for cpu in placement.cpus]
    iothreads = [cpu for hop, cpus, _ in placed if isinstance(hop, Thread) and hop.role == "iothread" for cpu in cpus]
    layout = interrupts.stay_awake(situation, {*queues, *iothreads} if situation.goal == "latency" else ())
    return explained(layout, "The IRQ and IOThread cores stay out of idle states that are slow to leave")


def irqbalance_settings(situation: Situation, placed: list[Assignment], uid: int) -> Layout:
    """An apply bans what it pins, where it can. Only root can learn whether it can."""
    daemon = situation.inventory.host.irqbalance
    pinned = {hop.number for hop, _, _ in placed if isinstance(hop, Irq)}
    if not daemon or not pinned:
        return Layout()
    if not fits_one_command(pinned | (daemon.banned or set())):
        return explained(STOP_IRQBALANCE, "irqbalance would undo the pins, and they are too many to ban in it")
    if daemon.banned is None and uid == 0:
        return explained(STOP_IRQBALANCE, "irqbalance would undo the pins, and its socket does not answer")
    return Layout()
