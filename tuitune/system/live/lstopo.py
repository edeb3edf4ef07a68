"""Runs hwloc's lstopo."""

import os
import shutil
import subprocess

_SECONDS = 10
# The x86 backend runs on every CPU in turn, isolated ones too, and the GPU backends are slow or hang.
_COMPONENTS = "-x86,-gl,-opencl,-cuda,-nvml,-rsmi,-levelzero"


def run_lstopo() -> str | None:
    """This machine as XML, or None where hwloc is missing or fails."""
    program = shutil.which("lstopo-no-graphics") or shutil.which("lstopo")
    if program is None:
        return None
    # The caller's own HWLOC_ variables could point it at another machine.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("HWLOC_")}
    try:
        return subprocess.run(
            [program, "--disallowed", "--no-io", "--of", "xml", "-"],
            env={**environment, "HWLOC_COMPONENTS": _COMPONENTS},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=_SECONDS,
            check=True,
        ).stdout
    except (OSError, subprocess.SubprocessError):
        return None
