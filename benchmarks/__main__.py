"""Runs the benchmarks that are named, or all of them. The exit status is 1 if a target is missed."""

import gc
import sys
from importlib import import_module

from tuitune.cli.main import GC_THRESHOLD

NAMES = ("sampling", "screen", "commands", "export", "planning", "latency", "noise", "trial")


def main(names: list[str]) -> int:
    if set(names) - set(NAMES):
        print(f"usage: scripts/benchmark [{' | '.join(NAMES)}]...", file=sys.stderr)
        return 2
    gc.set_threshold(GC_THRESHOLD)  # as in every command and the TUI
    is_missed = False
    for name in names or NAMES:
        print(f"== {name}")
        for figure in import_module(name).figures():
            print(figure, flush=True)
            is_missed |= figure.is_missed
    return is_missed


sys.exit(main(sys.argv[1:]))
