"""Measurements: core-to-core latency, and trials of layouts."""

import os

# The mask that tuitune was given. A session imports this before it can apply a layout that moves tuitune itself.
STARTING_CPUS = frozenset(os.sched_getaffinity(0))
