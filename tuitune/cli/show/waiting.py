"""The tables of `show` about waiting."""

from tuitune.model.inventory import Inventory
from tuitune.model.naming import label_for
from tuitune.model.rates import Rates
from tuitune.model.tasks import Thread
from tuitune.wording.facts import percent
from tuitune.wording.numbers import compact
from tuitune.wording.waiting import polls_won, priority_of

GUESTS = "GUEST|>WAIT|>WORST VCPU|>EXITS/S|>HALT POLLS/S|>POLLS WON"
WAITING = "WAITING THREAD|>TID|>WAIT|>LOAD|>PREEMPTED/S|PRIORITY|>ON CPU"
THROTTLED = "THROTTLED CGROUP|>QUOTA IN CPUS|>HELD BACK|PROCESSES"

_NOTABLE_WAIT = 0.05
_MOST_NAMES = 4


def known(rate: float | None) -> str:
    return "" if rate is None else compact(rate)


def guest_rows(inventory: Inventory, rates: Rates) -> list[list[str]]:
    return [
        [vm.name, percent(own.wait), percent(own.worst_wait), known(own.exits), known(own.halt_polls), polls_won(own)]
        for vm in inventory.vms
        if (own := rates.vms.get(vm.pid))
    ]


def waiting_rows(inventory: Inventory, rates: Rates) -> list[list[str]]:
    waiting = [(tid, own) for tid, own in rates.threads.items() if (own.wait or 0) >= _NOTABLE_WAIT]
    waiting.sort(key=lambda each: (-round(each[1].wait or 0, 2), each[0]))
    return [
        [
            label_for(thread, inventory),
            str(tid),
            percent(own.wait),
            percent(own.load),
            known(own.preemptions),
            priority_of(thread),
            str(own.cpu),
        ]
        for tid, own in waiting
        if isinstance(thread := inventory.hops.get(("thread", tid)), Thread)
    ]


def throttled_rows(inventory: Inventory, rates: Rates) -> list[list[str]]:
    rows = []
    for each in rates.throttled:
        names = sorted({process.name for pid in each.pids if (process := inventory.process_by_pid.get(pid))})
        listed = ", ".join(names[:_MOST_NAMES]) + (", ..." if len(names) > _MOST_NAMES else "")
        rows.append([each.label, f"{each.quota:.3g}", percent(each.share), listed])
    return rows
