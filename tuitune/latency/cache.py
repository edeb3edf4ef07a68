"""Stored matrices: in the state folder, and inside a capture or a demo."""

import hashlib
import json
import re
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from tuitune.discover.sysfs import CPU_DIR
from tuitune.latency.matrix import METHODS, CacheGroup, Cells, LatencyMatrix, Method, unknown_cells
from tuitune.model.cpus import format_cpus
from tuitune.model.errors import TuituneError
from tuitune.model.topology import Topology
from tuitune.system.base import System

# Where the files of a system in memory hold its matrix, as `dump_matrix` wrote it.
CARRIED_PATH = "/tuitune/latency.json"

_VERSION = 1
_FIRMWARE_FILES = ("/sys/class/dmi/id/bios_version", "/sys/class/dmi/id/bios_date")


def load_cached(system: System, topology: Topology, method: Method | None = None) -> LatencyMatrix | None:
    """The fullest, then the newest, matrix of this machine as it is now. One that is damaged counts as none."""
    paths = map(str, _paths(system, topology).values()) if system.provenance == "live" else [CARRIED_PATH]
    found = (parse_matrix(text) for text in map(system.files.text, paths) if text)
    matrices = [matrix for matrix in found if matrix and method in (None, matrix.method)]
    return max(matrices, key=lambda matrix: (matrix.pairs_known, matrix.taken_at or 0), default=None)


def store(system: System, topology: Topology, matrix: LatencyMatrix, *, whole: bool) -> None:
    """A run that was stopped or kept to a few CPUs is not `whole`, and does not replace a fuller one."""
    assert matrix.method, "only measurements are cached"
    cached = None if whole else load_cached(system, topology, matrix.method)
    if matrix.pairs_known < (cached.pairs_known if cached else 1):
        return
    path = _paths(system, topology)[matrix.method]
    try:
        system.state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        with TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder, path.name)
            draft.write_text(dump_matrix(matrix))
            draft.replace(path)
    except OSError as error:
        raise TuituneError(f"the result could not be cached in {path.parent}: {error.strerror}") from None


def carried_files(system: System, topology: Topology) -> dict[str, str]:
    """What a capture adds to its files in order to carry the machine's matrix."""
    matrix = load_cached(system, topology)
    if matrix and matrix.origin == "measured":
        matrix = replace(matrix, origin="recorded")
    return {CARRIED_PATH: dump_matrix(matrix)} if matrix else {}


def dump_matrix(matrix: LatencyMatrix) -> str:
    stored = {
        "version": _VERSION,
        "method": matrix.method,
        "origin": matrix.origin,
        "model": matrix.model,
        "taken_at": matrix.taken_at,
        "seconds": matrix.seconds,
        "virtual": matrix.virtual,
        "cpus": matrix.cpus,
        "groups": matrix.groups,
        "group_noun": matrix.group_noun,
        "cores": matrix.cores,
        "skipped": matrix.skipped,
        "ps": _triangle(matrix.ns),
        "spread_ps": _triangle(matrix.spread),
    }
    return json.dumps(stored, separators=(",", ":"))


def parse_matrix(text: str) -> LatencyMatrix | None:
    try:
        stored = json.loads(text)
        return _restore(stored) if stored["version"] == _VERSION else None
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError):
        return None


def _restore(stored: dict[str, Any]) -> LatencyMatrix | None:
    cpus = tuple(map(int, stored["cpus"]))
    groups = tuple(
        CacheGroup(str(label), tuple(map(int, members)), None if package is None else int(package))
        for label, members, package in stored["groups"]
    )
    if (
        stored["method"] not in METHODS
        or stored["origin"] not in ("measured", "recorded", "simulated")
        or not (groups and all(group.cpus for group in groups))
        or sorted(cpu for group in groups for cpu in group.cpus) != sorted(cpus)
        or len(set(cpus)) != len(cpus)
        or not all(0 <= (stored[key] or 0) < 2**40 for key in ("taken_at", "seconds"))
        or len(stored["ps"]) != len(cpus) * (len(cpus) - 1) // 2
    ):
        return None
    return LatencyMatrix(
        method=stored["method"],
        origin=stored["origin"],
        cpus=cpus,
        ns=_square(stored["ps"], len(cpus)),
        spread=_square(stored["spread_ps"], len(cpus)),
        groups=groups,
        cores=tuple(tuple(map(int, core)) for core in stored["cores"]),
        group_noun=str(stored["group_noun"]),
        model=stored["model"] and str(stored["model"]),
        skipped={int(cpu): str(why) for cpu, why in stored["skipped"].items()},
        taken_at=None if stored["taken_at"] is None else int(stored["taken_at"]),
        seconds=None if stored["seconds"] is None else float(stored["seconds"]),
        virtual=bool(stored["virtual"]),
    )


def _triangle(cells: Cells) -> list[int]:
    """Whole picoseconds, which JSON reads and writes far faster than fractions; 0 is unknown."""
    values = cells[np.tril_indices(len(cells), -1)]
    picoseconds: list[int] = np.nan_to_num(np.maximum(values * 1000, 1)).round().astype(np.int64).tolist()
    return picoseconds


def _square(picoseconds: list[int], size: int) -> Cells:
    values = np.array(picoseconds, dtype=np.int64)
    cells, below = unknown_cells(size), np.tril_indices(size, -1)
    cells[below] = cells.T[below] = np.where(values > 0, values / 1000, np.nan)
    return cells


def _paths(system: System, topology: Topology) -> dict[Method, Path]:
    machine = [
        topology.model,
        _microcode(system),
        *map(system.files.text, _FIRMWARE_FILES),
        format_cpus(topology.online),
    ]
    key = hashlib.sha256(repr(machine).encode()).hexdigest()[:16]
    return {method: system.state_dir / f"latency-{method}-{key}.json" for method in METHODS}


def _microcode(system: System) -> str | None:
    # /proc/cpuinfo is slow on a large machine, but a guest has the revision nowhere else.
    if version := system.files.text(f"{CPU_DIR}/cpu0/microcode/version"):
        return version
    line = re.search(r"^microcode\s*: (.*)", system.files.text("/proc/cpuinfo") or "", re.MULTILINE)
    return line[1] if line else None
