"""The last word on a plan: the load model's and the rules', on the machine as it would be."""

from weakref import WeakKeyDictionary

from tuitune.advice.finding import Observations, listed
from tuitune.advice.load.cpus import newly_overloaded
from tuitune.advice.load.memory import REMOTE_SHARE
from tuitune.advice.rules.table import RULES, Harm, observe
from tuitune.advice.situation import Situation
from tuitune.model.cpus import format_cpus

# Less coalescing must leave a CPU room for bursts.
_MOST_SOFTIRQ = 0.8
_OBSERVED = WeakKeyDictionary[Situation, Observations]()


def objection(before: Situation, after: Situation) -> str | None:
    """How the host would be worse off, as in "overload CPU 3"."""
    now, then = before.predicted, after.predicted
    if overloaded := newly_overloaded(now.demands, then.demands):
        return f"overload CPU {format_cpus(overloaded)}"
    dearer = (irq for irq in after.busy_irqs if then.demand(irq) > now.demand(before.inventory.hops[irq.key]))
    if tight := [cpu for irq in dearer for cpu in then.shared_over(irq) if then.cpus[cpu].softirq > _MOST_SOFTIRQ]:
        return f"leave CPU {format_cpus(tight)} no room for more interrupts"
    if not before.rates.seconds and max(then.interrupts.values()) > max(now.interrupts.values()) * 1.001:
        return "bring more of the recorded interrupts to one CPU than any has now"
    for pid, owner in before.owners.items() if len(before.nodes) > 1 else ():
        remote = after.remote_memory(after.owners[pid]) if owner.has_much_memory else None
        if remote and remote > max(REMOTE_SHARE, (before.remote_memory(owner) or 0.0) + 0.01):
            return f"take {owner.name} away from its memory"
    faults, new_faults = _faults(before), _faults(after)
    worst_mended = min((harm for key, harm in faults.items() if key not in new_faults), default=len(Harm))
    raised = [key[0] for key, harm in new_faults.items() if key not in faults and harm < worst_mended]
    return f"raise {listed(raised)}" if raised else None


def faults_of(situation: Situation) -> Observations:
    if situation not in _OBSERVED:
        _OBSERVED[situation] = {key: each for key, each in observe(situation).items() if each.severity != "info"}
    return _OBSERVED[situation]


def _faults(situation: Situation) -> dict[tuple[str, str], Harm]:
    harms = {key: RULES[key[0]].harm for key in faults_of(situation)}
    return {key: harm for key, harm in harms.items() if harm is not None}
