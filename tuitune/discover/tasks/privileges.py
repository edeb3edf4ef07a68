"""Who may raise a thread's priority."""

import math
import re

from tuitune.system.base import System
from tuitune.system.files import Files

_CAP_SYS_NICE = 1 << 23
_CAPABILITIES = re.compile(r"\nCapEff:\s+([0-9a-f]{1,32})")
_FIRST_USER_NAMESPACE = ["0", "0", "4294967295"]
_LIMITS = {"RLIMIT_NICE": "Max nice priority", "RLIMIT_RTPRIO": "Max realtime priority"}


def may_set_any_priority(system: System) -> bool:
    """Root in a container often may not: the capability counts only in the first user namespace."""
    capabilities = _CAPABILITIES.search(system.files.text("/proc/self/status") or "")
    if capabilities is None:
        return system.uid == 0
    users = (system.files.text("/proc/self/uid_map") or "").split() or _FIRST_USER_NAMESPACE
    return bool(int(capabilities[1], 16) & _CAP_SYS_NICE) and users == _FIRST_USER_NAMESPACE


def read_limit(files: Files, pid: int, name: str) -> float:
    """The soft limit."""
    found = re.search(rf"\n{_LIMITS[name]} +([0-9]{{1,20}}|unlimited)", files.text(f"/proc/{pid}/limits") or "")
    return 0 if found is None else math.inf if found[1] == "unlimited" else int(found[1])
