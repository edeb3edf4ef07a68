"""`python -m tests.lab.killed STEP ARGUMENTS...` runs tuitune and sends it SIGKILL at that step, counting from 0.

There is a step before and after each write to the machine, and before each sync of the journal.
"""

import itertools
import os
import signal
import sys

from tests.lab.shell import require_guest
from tuitune.cli.main import main
from tuitune.system.base import Control
from tuitune.system.live.control import LiveControl

require_guest()
fatal_step = int(sys.argv.pop(1))
steps = itertools.count()


def step():
    if next(steps) == fatal_step:
        os.kill(os.getpid(), signal.SIGKILL)


def with_steps(function, *, after):
    def stepping(*arguments):
        step()
        function(*arguments)
        if after:
            step()

    return stepping


for name in Control.__abstractmethods__:
    setattr(LiveControl, name, with_steps(getattr(LiveControl, name), after=True))
for name in ("fsync", "fdatasync"):
    setattr(os, name, with_steps(getattr(os, name), after=False))
main()
