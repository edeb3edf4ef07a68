"""Running programs and waiting, inside the lab guest only."""

import os
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

KERNEL_OPTIONS = Path("/proc/cmdline").read_text().split()
IN_GUEST = "tuitune_lab" in KERNEL_OPTIONS
ON_REAL_HOST = "tuitune_real_host" in KERNEL_OPTIONS
ON_LINUX_6_1 = os.uname().release.startswith("6.1.")
# Only a failing test waits this long: emulation on a busy host is very slow.
PATIENCE = 120
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def require_guest():
    if not IN_GUEST:
        raise RuntimeError("This would change the machine. Run it in the lab guest: scripts/lab pytest tests/lab")


def run(*command, status=0, timeout=PATIENCE, **options):
    """Run a program and insist on its exit status, unless that is None."""
    require_guest()
    words = [str(word) for word in command]
    result = subprocess.run(words, capture_output=True, text=True, timeout=timeout, **options)
    assert status in (None, result.returncode), f"{words} exited {result.returncode}:\n{result.stdout}{result.stderr}"
    return result


def sh(script):
    """The output of shell commands that must all succeed."""
    return run("sh", "-ec", script).stdout.strip()


def read(path):
    return Path(path).read_text().strip()


def write(path, value):
    require_guest()
    with open(path, "wb", buffering=0) as file:
        file.write(f"{value}\n".encode())


def wait_until(condition, what="the condition"):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.2)
    return value


@contextmanager
def background(*command, **options):
    """A program that runs until the block ends."""
    require_guest()
    with subprocess.Popen([str(word) for word in command], **options) as process:
        try:
            yield process
        finally:
            process.kill()
