"""What a suggestion assumed, what it left alone, and where it had to give way."""

from collections.abc import Iterator

from tuitune.advice.finding import listed
from tuitune.advice.request import Request
from tuitune.advice.situation import Situation
from tuitune.advice.suggest.cost import Cost, main_domain
from tuitune.advice.suggest.jobs import Job
from tuitune.advice.suggest.ledger import Ledger
from tuitune.advice.suggest.memory import memory_of, why_not_to
from tuitune.advice.suggest.pins import domain_labels
from tuitune.advice.suggest.subjects import Subjects
from tuitune.model.cpus import format_cpus
from tuitune.model.text import counted


def compromises(ledger: Ledger, job: Job, cost: Cost) -> Iterator[str]:
    situation, allocation = ledger.situation, ledger.allocations[job]
    cpus = [cpu for group in allocation.dedicated for cpu in allocation.masks[group]]
    cpus += [core[0] for cores in allocation.queue_cores.values() for core in cores] if cpus else []
    if len({situation.topology.domain_of[cpu].cpus for cpu in cpus}) > 1:
        home = main_domain(
            situation.topology, [(allocation.masks[each], each.busy > 0) for each in allocation.dedicated]
        )
        needs = counted(len(situation.cores_in(cpus)), "core")
        yield (
            f"The path of {job.name} needs {needs} and no domain has them free, so it is split over "
            + domain_labels(situation, cpus)
            + (f", with its busiest threads in {home.label}." if home else ".")
        )
    if not allocation.dedicated and (cost.floating or any(cost.harm)):
        aside = format_cpus(situation.topology.online - situation.topology.open_cpus)
        fate = "is spread over shared ones" if allocation.masks else "is left as it is"
        near = " near its memory" if any(memory_of(situation, owner) for owner in job.owners) else ""
        yield (
            f"There are not enough free cores for {job.name}{near}, so it {fate}."
            + (f" CPU {aside} is set aside, so only threads that are pinned there use it." if aside else "")
        )
    for owner in job.owners if (cpus or not cost.floating) and cost.off_nic_node else ():
        reason = memory_of(situation, owner) and why_not_to(situation, owner, min(job.nic_nodes), ledger.memory_room)
        if reason:
            yield f"{owner.name} stays with its memory, off its NIC's node: {reason}."
        else:
            yield f"The NIC's node has no room for all of {owner.name}."


def caveats(situation: Situation, subjects: Subjects, request: Request) -> Iterator[str]:
    owners, feeds = subjects.owners, subjects.feeds(situation)
    if managed := [feed.name for feed in feeds if not feed.can_move]:
        yield f"The kernel manages the IRQs of {listed(managed)}, so they stay where they are."
    if vague := [owner.name for owner in owners if any(thread.role == "unknown" for thread in owner.threads)]:
        yield f"Some threads of {listed(vague)} have no name and QMP did not tell, so they are left alone."
    if request.goal != "spread" and (crowded := [feed.name for feed in feeds if situation.is_crowded(feed)]):
        yield f"The queues of {listed(crowded)} favour no consumer: many share them, and need more than one domain."
    if pollers := [owner.name for owner in owners if any(thread.is_pmd for thread in owner.threads)]:
        yield f"The PMD threads of {listed(pollers)} stay where other_config:pmd-cpu-mask puts them."
    if request.nic and (added := sorted(subjects.ports.difference(situation.inventory.ports_of(request.nic)))):
        yield f"{request.nic} is bonded with {listed(added)}, so they are planned together."
    if request.targets and not subjects.ports:
        yield f"No NIC was found that feeds {listed(owner.name for owner in owners)}, so no queues are placed."
    if subjects.all_idle and situation.rates.seconds and (owners or feeds):
        yield "No VM or NIC is busy, so this plans for them all; under its usual load the plan may differ."
    elif situation.rates.seconds and not (request.targets or subjects.all_idle):
        yield "What is idle and not wrongly pinned is left alone."


def assumption(situation: Situation, subjects: Subjects) -> str:
    room = ["each link's speed"] * bool(subjects.ports) + ["every vCPU"] * any(owner.vm for owner in subjects.owners)
    headroom = f", with room for {listed(room)}" if room else ""
    source = "This assumes" if situation.rates.seconds else "The source has no rates, so this assumes"
    return f"{source} {situation.predicted.workload.assumption}{headroom}."
