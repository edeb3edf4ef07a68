"""Rules look at one thing each. Here their fixes are made to agree, and a cause is kept from being told again."""

from collections.abc import Mapping

from tuitune.advice.finding import UNFOLDED, Fix, Observations, joined
from tuitune.advice.request import Request
from tuitune.advice.situation import Owner, Situation
from tuitune.model.inventory import HopKey
from tuitune.model.layout import Layout, SettingKey
from tuitune.model.selectors import Selector

_Claims = dict[Selector | SettingKey, tuple[object, Layout]]


def without_repeats(observations: Observations) -> Observations:
    """Leaves out what a fault about the same IRQs or threads explains."""
    named: dict[str, set[HopKey]] = {}
    for (rule, _), each in observations.items():
        if each.severity != "info":
            named.setdefault(rule, set()).update(each.hops)
    return {
        key: each
        for key, each in observations.items()
        if all(each.hops.isdisjoint(named.get(rule, ())) for rule in each.explained_by)
    }


def with_agreeing_fixes(situation: Situation, observations: Observations) -> Observations:
    """No two fixes give one IRQ, thread or setting different values. Of two layouts, the earlier one wins."""
    moved = _reach(situation, [each.fix for each in observations.values() if isinstance(each.fix, Request)])
    for each in observations.values():
        if isinstance(each.fix, Request):
            moved[each.fix] |= each.hops
    whole = _for_the_whole_host(situation, observations, moved)
    claims: _Claims = {}
    agreed = {}
    for key, each in observations.items():
        fix: Fix = each.fix
        if isinstance(fix, Layout):
            # The planner is about to move what this fix takes to be staying.
            movers = (request for request, hops in moved.items() if each.needs_its_place and hops & each.hops)
            fix = next(movers, None) or _yielding(fix, claims)
        agreed[key] = each._replace(fix=whole if whole and isinstance(fix, Request) else fix)
    return agreed


def _reach(situation: Situation, requests: list[Request]) -> dict[Request, set[HopKey]]:
    """What each suggestion may move: its target, and what feeds it or what it feeds."""
    named: dict[tuple[str | None, str | None], list[Owner]] = {}
    for owner in situation.owners.values() if any(request.targets for request in requests) else ():
        request = situation.request_for(owner)
        named.setdefault((request.vm, request.process), []).append(owner)
    queues = {feed: {irq.key for irq in feed.irqs} for feed in situation.feeds} if requests else {}
    reach = {}
    for request in dict.fromkeys(requests):
        owners = named.get((request.vm, request.process), []) if request.vm or request.process else []
        feeds = [feed for feed in situation.feeds if any(owner.pid in feed.consumers for owner in owners)]
        if request.nic:
            feeds = [feed for feed in situation.feeds if request.nic in (feed.name, *feed.ports)]
            fed = (owner for feed in feeds for owner in situation.busy_consumers(feed))
            owners = [owner for owner in fed if not any(thread.tid in situation.claims for thread in owner.threads)]
        threads = {thread.key for owner in owners for thread in owner.threads}
        reach[request] = threads.union(*(queues[feed] for feed in (feeds if request.targets else situation.busy_feeds)))
    return reach


def _for_the_whole_host(
    situation: Situation, observations: Observations, moved: Mapping[Request, set[HopKey]]
) -> Request | None:
    """The one request that replaces them all, where planning them one by one could place something twice."""
    by_rule: dict[str, list[Fix]] = {}
    for (rule, _), each in observations.items():
        by_rule.setdefault(rule, []).append(each.fix)
    is_folded = any(
        len(fixes) > UNFOLDED and len({fix for fix in fixes if isinstance(fix, Request)}) > 1
        for fixes in by_rule.values()
    )
    overlap = sum(map(len, moved.values())) > len(set().union(*moved.values()))
    if len(moved) < 2 or not (overlap or is_folded or any(not request.targets for request in moved)):
        return None
    goals = {request.goal for request in moved}
    return Request(goals.pop() if len(goals) == 1 else situation.goal or "throughput")


def _yielding(fix: Layout, claims: _Claims) -> Layout:
    """With the earlier fixes that it contradicts laid over it."""

    def entries(layout: Layout) -> list[tuple[Selector | SettingKey, object]]:
        return [*layout.pins.items(), *layout.settings.items()]

    rivals = [claims[key][1] for key, value in entries(fix) if key in claims and claims[key][0] != value]
    fix = joined([fix, *rivals]) if rivals else fix
    for key, value in entries(fix):
        claims.setdefault(key, (value, fix))
    return fix
