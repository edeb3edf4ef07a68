"""Whether the selection gets to run, and where its memory is."""

from collections.abc import Iterator, Sequence

from tuitune.model.memory import describe_nodes
from tuitune.model.rates import STARVED_WAIT, ThreadRates
from tuitune.model.tasks import Thread
from tuitune.model.text import counted, rough_size
from tuitune.ui.tabs.map.state import MapState
from tuitune.wording.facts import Fact, joined, percent
from tuitune.wording.numbers import compact
from tuitune.wording.waiting import polls_won, priority_of


def vitals(state: MapState) -> list[Fact]:
    """What is alarming comes first."""
    hops = state.scene.inventory.hops
    threads = [hop for key in sorted(state.keys) if isinstance(hop := hops[key], Thread)]
    facts = [*_waiting(threads, state), _scheduling(threads), *_memory(state), *_kvm(state)] if threads else []
    return sorted((fact for fact in facts if fact.text), key=lambda fact: not fact.is_alarming)


def _waiting(threads: Sequence[Thread], state: MapState) -> Iterator[Fact]:
    scene = state.scene
    seen = {thread: own for thread in threads if (own := scene.rates.threads.get(thread.tid)) and own.wait is not None}
    if not seen:
        return
    worst = max(seen, key=lambda thread: seen[thread].wait or 0)
    wait = seen[worst].wait or 0
    guests = {thread.pid for thread in threads if thread.role == "vcpu"}
    guest = scene.rates.vms.get(guests.pop()) if len(guests) == 1 and len(threads) > 1 else None
    who = f"{scene.name(worst.key)[1] if worst.role else worst.name} " * (len(threads) > 1)
    text = f"{who}waits for a CPU {percent(wait)} of the time"
    if wait < 0.01:
        text = "under 1% of the time"
    steal = guest and guest.wait is not None and f"the guest sees {percent(guest.wait)} steal"
    yield Fact("Waiting", joined(text, steal, _preemptions(list(seen.values()))), wait >= STARVED_WAIT)
    pids = {thread.pid for thread in threads}
    for held in (each for each in scene.rates.throttled if pids.intersection(each.pids)):
        text = f"held back {percent(held.share)} of the time by the quota of {held.label}, {held.quota:.3g} CPUs"
        yield Fact("Throttled", text, is_alarming=True)


def _preemptions(seen: Sequence[ThreadRates]) -> str:
    known = [own.preemptions for own in seen if own.preemptions is not None]
    return f"{compact(sum(known))} preemptions/s" if known else ""


def _memory(state: MapState) -> Iterator[Fact]:
    footprint = state.footprint
    if footprint is None:
        return
    if len(state.scene.inventory.nodes) < 2:
        yield Fact("Memory", rough_size(footprint.memory.total))
        return
    where = f"{footprint.memory}{' once applied' * footprint.is_staged}"
    threads = footprint.runs_on and f"threads on {describe_nodes(footprint.runs_on)}"
    remote = footprint.memory.by_node and (
        f"{percent(footprint.remote)} remote" if footprint.remote >= 0.01 else "local"
    )
    yield Fact("Memory", joined(remote, where, threads), footprint.is_remote)


def _kvm(state: MapState) -> Iterator[Fact]:
    pids = state.scene.owner_pids(state.keys)
    if len(pids) == 1 and (guest := state.scene.rates.vms.get(pids[0])):
        exits = guest.exits is not None and f"{compact(guest.exits)} exits/s"
        polls = guest.halt_polls is not None and f"{compact(guest.halt_polls)} halt polls/s"
        won = polls_won(guest)
        yield Fact("KVM", joined(exits, polls and polls + (f", {won} successful" if won else "")))


def _scheduling(threads: Sequence[Thread]) -> Fact:
    by_priority: dict[str, int] = {}
    for thread in threads:
        if thread.policy:
            priority = priority_of(thread) or "normal, nice 0"
            by_priority[priority] = by_priority.get(priority, 0) + 1
    if len(by_priority) == 1:
        return Fact("Priority", next(iter(by_priority)))
    return Fact("Priority", joined(*(f"{counted(count, 'thread')} {text}" for text, count in by_priority.items())))
