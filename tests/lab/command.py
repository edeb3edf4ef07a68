"""The `tuitune` command, in a new process each time."""

import gc
import json
import multiprocessing
import os
import pkgutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from functools import cache
from importlib import import_module
from pathlib import Path

import tuitune
from tests.lab.shell import PATIENCE, require_guest, run
from tuitune.cli.main import main

_NEEDED_FOR_A_CHANGE = ("engine", "settings", "system", "discover", "cli.apply", "cli.pin", "cli.revert")


@cache
def _preload():
    for module in pkgutil.walk_packages(tuitune.__path__, "tuitune."):
        if module.name.removeprefix("tuitune.").startswith(_NEEDED_FOR_A_CHANGE):
            import_module(module.name)
    gc.freeze()


def _become_tuitune(words, streams):
    for number, stream in enumerate(streams):
        os.dup2(stream.fileno(), number)
    sys.stdin, sys.stdout, sys.stderr = (open(n, mode, closefd=False) for n, mode in enumerate("rww"))  # noqa: SIM115
    Path("/proc/self/comm").write_text("tuitune")
    sys.argv = words
    main()


def run_forked(*arguments):
    """Like the installed command, without the seconds that its imports take under emulation."""
    require_guest()
    _preload()
    words = ["tuitune", *map(str, arguments)]
    with ExitStack() as stack:
        streams = [stack.enter_context(tempfile.TemporaryFile()) for _ in range(3)]
        process = multiprocessing.get_context("fork").Process(target=_become_tuitune, args=(words, streams))
        process.start()
        process.join(PATIENCE)
        process.kill()
        outputs = [os.pread(stream.fileno(), 1 << 26, 0).decode() for stream in streams[1:]]
    return subprocess.CompletedProcess(words, process.exitcode, *outputs)


class Tuitune:
    def __init__(self, folder):
        self.folder = folder

    def __call__(self, *arguments, status=0, installed=False, **options):
        """Runs the installed program with `installed`, or with any option of `subprocess.run`."""
        if installed or options:
            result = run("tuitune", *arguments, status=None, **{"input": ""} | options)
        else:
            result = run_forked(*arguments)
        output = f"{result.args} exited {result.returncode}:\n{result.stdout}{result.stderr}"
        assert status in (None, result.returncode), output
        assert "Traceback" not in result.stderr, output
        return result

    def json(self, *arguments, status=0):
        return json.loads(self(*arguments, "--json", status=status).stdout)

    def layout(self, body, name="layout.toml"):
        """Write a layout file and return its path."""
        path = self.folder / name
        path.write_text(f"version = 1\n{body}\n")
        return path

    def pins(self, pins, name="layout.toml"):
        """The same, from {selector: CPU list}."""
        return self.layout("\n".join(["[pin]", *(f'"{selector}" = "{cpus}"' for selector, cpus in pins.items())]), name)
