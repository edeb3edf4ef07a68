"""The results of this boot, so that one from before a change can stand beside one from after it."""

import json
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from tuitune.model.cpus import format_cpus
from tuitune.noise.result import CpuNoise, Gaps, Noise, Source, Tally
from tuitune.system.base import System

_FILE = "noise.json"
_RESULTS_KEPT = 12
_SOURCES_KEPT = 40


class Earlier(NamedTuple):
    noise: Noise  # without remedies
    age: float  # seconds
    applies: tuple[int, ...]  # those that were in force


def swap_for_earlier(system: System, noise: Noise, applies: Sequence[int]) -> Earlier | None:
    """Stores this result. Returns the last like it under other applies, or else simply the last like it."""
    path = system.state_dir / _FILE
    kind = [system.files.text("/proc/sys/kernel/random/boot_id"), format_cpus(noise.watched), noise.method]
    stored, earlier = [], None
    # One that is damaged counts as none.
    with suppress(OSError, ValueError, TypeError, KeyError):
        readable = [(each, _loaded(each)) for each in json.loads(path.read_text()) if each["kind"][0] == kind[0]]
        alike = [loaded for each, loaded in readable if each["kind"] == kind]
        earlier = next(reversed([each for each in alike if each.applies != tuple(applies)] or alike), None)
        stored = [each for each, _ in readable if (each["kind"], each["applies"]) != (kind, list(applies))]
    stored.append({"kind": kind, "applies": list(applies), "time": time.time(), **_dumped(noise)})
    with suppress(OSError):
        system.state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.write_text(json.dumps(stored[-_RESULTS_KEPT:]))
    return earlier


def _dumped(noise: Noise) -> dict[str, Any]:
    cpus = [
        [each.cpu, [source[:4] for source in each.sources[:_SOURCES_KEPT]], each.lost_events, each.gaps]
        for each in noise.cpus
    ]
    return {"seconds": noise.seconds, "cpus": cpus}


def _loaded(stored: dict[str, Any]) -> Earlier:
    cpus = tuple(
        CpuNoise(
            cpu,
            tuple(Source(kind, name, Tally(*tally), owner) for kind, name, tally, owner in sources),
            lost_events=lost_events,
            gaps=gaps and Gaps(*gaps),
        )
        for cpu, sources, lost_events, gaps in stored["cpus"]
    )
    noise = Noise(stored["kind"][2], stored["seconds"], cpus)
    return Earlier(noise, time.time() - stored["time"], tuple(stored["applies"]))
