"""Scripts run here change only processes that the test started, under names that nothing else has."""

import os
import re
import secrets
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from unittest.mock import patch

import pytest

from tuitune.discover.inventory import discover
from tuitune.discover.scope import Part, Scope
from tuitune.engine.resolve import scope_for
from tuitune.export.formats import render
from tuitune.layouts.layout_file import load_layout
from tuitune.model.layout import Layout, parse_placement
from tuitune.model.selectors import Selector, parse_selector
from tuitune.model.shape import shape_of
from tuitune.simulator.demos.catalog import open_demo
from tuitune.system.live.system import LiveSystem

EXAMPLES = Path(__file__).parents[2] / "examples"
CPUS = sorted(os.sched_getaffinity(0))
needs_two_cpus = pytest.mark.skipif(len(CPUS) < 2, reason="a pin needs two CPUs to show")

# Each line that it reads starts a thread of that name, and is answered with the thread's id.
_THREADS = """
import sys, threading
def name(text): open("/proc/thread-self/comm", "w").write(text); print(threading.get_native_id(), flush=True)
name(sys.argv[1])
for line in sys.stdin:
    threading.Thread(target=lambda line=line: (name(line.strip()), threading.Event().wait()), daemon=True).start()
"""


def unique_name():
    return f"x{secrets.token_hex(3)}"


class Worker:
    def __init__(self, process, name):
        self.process, self.name, self.pid = process, name, process.pid
        process.stdout.readline()

    def thread(self, name):
        self.process.stdin.write(f"{name}\n".encode())
        self.process.stdin.flush()
        return int(self.process.stdout.readline())


@contextmanager
def worker(name=None, *, threads=False, **options):
    name = name or unique_name()
    program = [sys.executable, "-S", "-c", _THREADS]
    if not threads:
        program = ["sh", "-c", 'printf %s "$0" >/proc/$$/comm; echo; read -r _']
    with subprocess.Popen([*program, name], stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options) as process:
        yield Worker(process, name)


def cpus_of(tid):
    return sorted(os.sched_getaffinity(tid))


def pins(placements):
    """From selectors to "2" or "spread 1-3"."""
    return Layout(
        {
            key if isinstance(key, Selector) else parse_selector(key): parse_placement(
                str(text).removeprefix("spread "), spread=str(text).startswith("spread")
            )
            for key, text in placements.items()
        }
    )


def export_here(layout, format_name="sh", file_name="", shape=None, **changes):
    """`shape` passes this machine off as one with other groups of CPUs."""
    assert not layout.settings
    assert {selector.kind for selector in layout.pins} <= {"process", "pid"}
    inventory = replace(discover(LiveSystem(), scope_for(layout)), topology=_topology())
    with patch("tuitune.export.formats.shape_of", return_value=shape_of(_topology()) | (shape or {})):
        return render(format_name, replace(layout, **changes), inventory, LiveSystem().files, file_name)


@cache
def _topology():
    return discover(LiveSystem(), Scope(Part.TOPOLOGY)).topology


@cache
def demo(name):
    system = open_demo(name, clock=lambda: 0.0)
    return system, discover(system)


def export_demo(name, format_name, layout=None):
    system, inventory = demo(name)
    return render(format_name, layout or load_layout(str(EXAMPLES / f"{name}.toml")), inventory, system.files)


def run(*argv, status=0, **options):
    done = subprocess.run([str(word) for word in argv], capture_output=True, errors="replace", timeout=120, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def confined(script):
    """The script with the working directory in place of the kernel's files."""
    return re.sub(r"(?<![\w$}])/(?=proc\b|sys/|run/libvirt|var/run)", "./", script)


def shellcheck(*paths):
    run("shellcheck", "--shell=sh", *paths)
