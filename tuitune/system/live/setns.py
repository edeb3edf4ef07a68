"""Working inside another network namespace. Importing this is slow."""

import ctypes
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from tuitune.system.base import Result
from tuitune.system.files import os_error

_CLONE_NEWNS, _CLONE_NEWNET = 0x20000, 0x40000000
_MS_REC, _MS_SLAVE, _MNT_DETACH = 0x4000, 0x80000, 2


def run_inside(path: str, work: Callable[[], Result]) -> Result:
    """Namespaces belong to a thread, so one is started for this and never has to come back."""

    def enter_and_work() -> Result:
        _enter(path)
        return work()

    with ThreadPoolExecutor(1, "tuitune-netns") as thread:
        return thread.submit(enter_and_work).result()


def _enter(path: str) -> None:
    libc = ctypes.CDLL(None, use_errno=True)

    def check(status: int) -> None:
        if status:
            raise os_error(ctypes.get_errno(), path)

    with open(path, "rb") as namespace:
        check(libc.setns(namespace.fileno(), _CLONE_NEWNET))
    # sysfs shows the interfaces of the namespace that mounted it. Nobody else sees this mount.
    check(libc.unshare(_CLONE_NEWNS))
    check(libc.mount(None, b"/", None, ctypes.c_ulong(_MS_REC | _MS_SLAVE), None))
    check(libc.umount2(b"/sys", _MNT_DETACH))
    check(libc.mount(b"sysfs", b"/sys", b"sysfs", ctypes.c_ulong(0), None))
