"""System calls that the C library does not wrap."""

import ctypes
import errno
import os
from array import array

from tuitune.system.files import os_error

WORD_BITS = 64

_NUMBERS = {
    "x86_64": {"migrate_pages": 256, "move_pages": 279, "sched_setattr": 314},
    "aarch64": {"migrate_pages": 238, "move_pages": 239, "sched_setattr": 274},
    "riscv64": {"migrate_pages": 238, "move_pages": 239, "sched_setattr": 274},
    "ppc64le": {"migrate_pages": 258, "move_pages": 301, "sched_setattr": 355},
    "s390x": {"migrate_pages": 287, "move_pages": 310, "sched_setattr": 345},
}

_syscall = ctypes.CDLL(None, use_errno=True).syscall
_syscall.restype = ctypes.c_long


def syscall(name: str, *arguments: "int | array[int]") -> int:
    numbers = _NUMBERS.get(os.uname().machine)
    if numbers is None or ctypes.sizeof(ctypes.c_long) * 8 != WORD_BITS:
        raise os_error(errno.ENOSYS)
    words = (each if isinstance(each, int) else each.buffer_info()[0] for each in arguments)
    result: int = _syscall(ctypes.c_long(numbers[name]), *map(ctypes.c_long, words))
    if result < 0:
        raise os_error(ctypes.get_errno())
    return result
