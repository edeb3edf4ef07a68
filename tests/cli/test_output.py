import subprocess
import sys

import pytest


@pytest.mark.parametrize("command", ["show", "latency", "suggest --goal latency", "capture - --seconds 1"])
def test_a_full_disk_is_a_message(command):
    with open("/dev/full", "w") as full:
        arguments = [sys.executable, "-m", "tuitune", *command.split(), "--from", "demo:gigabit"]
        finished = subprocess.run(arguments, stdout=full, stderr=subprocess.PIPE, text=True)
    assert finished.returncode == 1
    assert finished.stderr.endswith("cannot write to standard output: No space left on device\n")
