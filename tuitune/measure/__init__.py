"""Measurements: core-to-core latency, and trials of layouts."""

import os

# The mask that tuitune was given. The TUI and `trial` import this before they can apply a layout that moves tuitune.
STARTING_CPUS = frozenset(os.sched_getaffinity(0))
