"""Asking the planner, for the Findings tab and the dialog that suggests a layout."""

from tuitune.advice.finding import listed
from tuitune.advice.request import Request
from tuitune.advice.suggest.planner import Suggestion, suggest
from tuitune.model.layout import Layout
from tuitune.model.subjects import selector_of
from tuitune.session.session import Session
from tuitune.settings.values import show_value


def plan_for(session: Session, request: Request) -> Suggestion:
    """Blocks. It plans on top of what is staged."""
    if request.processes:
        # The quiet ones among them have not had their threads read, and they too need room.
        session.watch(request.scope)
    inventory, rates = session.inventory, session.rates
    return suggest(
        inventory,
        rates,
        request,
        session.latency,
        staged=session.staged,
        uid=session.system.uid,
        history=session.history,
    )


def summary(layout: Layout) -> str:
    """What it moves and sets."""
    settings = (
        f"{key.subject or key.section} {key.section if selector_of(key) else key.name} {show_value(value)}"
        for key, value in layout.settings.items()
    )
    return listed([*map(str, layout.pins), *settings])
