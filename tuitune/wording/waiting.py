"""Priorities, waiting and KVM's counters in words."""

from tuitune.model.rates import VmRates
from tuitune.model.scheduling import Scheduling
from tuitune.model.tasks import Thread
from tuitune.wording.facts import percent


def priority_of(thread: Thread) -> str:
    """As a layout would say it. Empty for what any thread starts with."""
    return "" if thread.scheduling == Scheduling() else str(thread.scheduling)


def polls_won(rates: VmRates) -> str:
    """The share of halts in which KVM polled and the wake-up came in time."""
    if not rates.halt_polls or rates.halt_poll_successes is None:
        return ""
    return percent(min(rates.halt_poll_successes / rates.halt_polls, 1.0))
