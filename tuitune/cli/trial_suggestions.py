"""The planner's candidates for `tuitune trial --suggest`."""

from dataclasses import replace

from tuitune.advice.request import Request
from tuitune.advice.suggest.planner import candidates
from tuitune.cli.output import say
from tuitune.cli.terminal import stop_requests
from tuitune.latency.cache import load_cached
from tuitune.model.errors import TuituneError
from tuitune.model.layout import Layout
from tuitune.sampling.monitor import Snapshot, observe
from tuitune.system.base import System
from tuitune.system.live.system import STARTING_CPUS
from tuitune.trial.candidates import Candidate
from tuitune.trial.cleanup import descendants, guarded_trial
from tuitune.trial.workload import WorkloadCommand

# For the command to start its processes and open its connections.
_START_SECONDS = 0.5


def suggested(system: System, request: Request, workload: WorkloadCommand) -> list[Candidate]:
    say("Running the command once, for the planner to watch.")
    (inventory, rates), own_pids = _observe_at_work(system, request, workload)
    found = []
    for number, suggestion in enumerate(
        candidates(inventory, rates, request, load_cached(system, inventory.topology)), 1
    ):
        # The command has other pids at each run.
        pins = {
            selector: placement
            for selector, placement in suggestion.layout.pins.items()
            if selector.kind != "pid" or int(selector.name) not in own_pids
        }
        if layout := replace(suggestion.layout, pins=pins):
            found.append(Candidate(f"suggestion {number}", layout))
            say(f"suggestion {number}: {suggestion.title}\n{_listed(layout)}")
    if not found:
        raise TuituneError(
            "the planner found nothing to place, or nothing better; name something with --nic, --vm or --process"
        )
    return found


def _observe_at_work(system: System, request: Request, workload: WorkloadCommand) -> tuple[Snapshot, list[int]]:
    """At rest, the planner would see no busy queue or thread."""
    seen: list[tuple[Snapshot, list[int]]] = []
    look_at = system.now() + _START_SECONDS

    def watch(pid: int) -> None:
        if signals:
            raise TuituneError("the trial was stopped, and nothing was changed")
        if not seen and system.now() >= look_at:
            family = descendants(pid)
            seen.append((observe(system, request.scope), family + descendants(pid)))

    with stop_requests() as signals, guarded_trial(system) as cleanup:
        workload.run(STARTING_CPUS, watch, cleanup, keep_output=False)
    return seen[0] if seen else (observe(system, request.scope), [])


def _listed(layout: Layout) -> str:
    return "\n".join(
        f"  {key} = {value}" for entries in (layout.pins, layout.settings) for key, value in entries.items()
    )
