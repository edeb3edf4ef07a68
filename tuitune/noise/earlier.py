"""The results of this boot, so that one from before a change can stand beside one from after it."""

import json
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import starmap
from typing import Any, NamedTuple

from tuitune.model.cpus import format_cpus
from tuitune.model.text import printable
from tuitune.noise.result import CpuNoise, Gaps, Kind, Noise, Source, Tally
from tuitune.system.base import System

_FILE = "noise.json"
_RESULTS_KEPT = 12


class Earlier(NamedTuple):
    noise: Noise  # without remedies
    age: float  # seconds
    applies: tuple[int, ...]  # those that were in force


def swap_for_earlier(system: System, noise: Noise, applies: Sequence[int]) -> Earlier | None:
    """Stores this result. Returns the last like it under other applies, or else simply the last like it."""
    path = system.state_dir / _FILE
    kind = [system.files.text("/proc/sys/kernel/random/boot_id"), format_cpus(noise.watched), noise.method]
    kind += ["probe"] if noise.cpus[0].gaps else []
    stored, earlier = [], None
    # One that is damaged counts as none.
    with suppress(OSError, ValueError, TypeError, LookupError, AttributeError):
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
    cpus = [[each.cpu, [source[:4] for source in each.sources], each.lost_events, each.gaps] for each in noise.cpus]
    return {"seconds": noise.seconds, "cpus": cpus}


def _loaded(stored: dict[str, Any]) -> Earlier:
    """Raises ValueError, TypeError or LookupError."""
    cpus = tuple(
        CpuNoise(cpu, tuple(starmap(_source, sources)), (), int(lost_events), gaps and _gaps(*gaps))
        for cpu, sources, lost_events, gaps in stored["cpus"]
    )
    noise = Noise(stored["kind"][2], float(stored["seconds"]), cpus)
    if not noise.seconds > 0 or format_cpus(noise.watched) != stored["kind"][1]:
        raise ValueError
    return Earlier(noise, time.time() - stored["time"], tuple(map(int, stored["applies"])))


def _source(kind: Kind, name: str, tally: list[Any], owner: str | None) -> Source:
    times, *durations = tally
    known = (None if each is None else float(each) for each in durations)
    return Source(kind, printable(name), Tally(int(times), *known), owner and printable(owner))


def _gaps(histogram: list[list[float]], *durations: float) -> Gaps:
    return Gaps(tuple((float(bound), int(count)) for bound, count in histogram), *map(float, durations))
