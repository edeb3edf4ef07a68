"""move_pages(2) and migrate_pages(2), which the C library does not wrap."""

import ctypes
import errno
import os
from array import array
from collections.abc import Sequence

from tuitune.model.memory import NodeSet
from tuitune.system.files import os_error
from tuitune.system.services import NO_PAGE

_CALL_NUMBERS = {
    "x86_64": {"migrate_pages": 256, "move_pages": 279},
    "aarch64": {"migrate_pages": 238, "move_pages": 239},
    "riscv64": {"migrate_pages": 238, "move_pages": 239},
    "ppc64le": {"migrate_pages": 258, "move_pages": 301},
    "s390x": {"migrate_pages": 287, "move_pages": 310},
}
_MPOL_MF_MOVE, _MPOL_MF_MOVE_ALL = 2, 4
_WORD_BITS = 64
_PAGES_IN_A_HUGE_ONE = 512

_syscall = ctypes.CDLL(None, use_errno=True).syscall
_syscall.restype = ctypes.c_long


def page_nodes(pid: int, addresses: Sequence[int]) -> bytes:
    status = array("i", bytes(4 * len(addresses)))
    _call("move_pages", pid, len(addresses), array("Q", addresses), 0, status, 0)
    codes = {node: node if 0 <= node < NO_PAGE else NO_PAGE for node in set(status)}
    return bytes(map(codes.__getitem__, status))


def move_pages(pid: int, addresses: Sequence[int], node: int, *, shared_too: bool) -> None:
    pages = array("Q", addresses)
    nodes, status = array("i", [node]) * len(pages), array("i", [0]) * len(pages)
    flags = _MPOL_MF_MOVE_ALL if shared_too else _MPOL_MF_MOVE
    # The kernel gives up at a page that will not move, and counts the rest among the failures.
    while pages and (failed := _call("move_pages", pid, len(pages), pages, nodes, status, flags)):
        pages = pages[max(len(pages) - failed + 1, min(_PAGES_IN_A_HUGE_ONE, len(addresses) // 32), 1) :]


def migrate_pages(pid: int, sources: NodeSet, node: int) -> None:
    words = max(*sources, node) // _WORD_BITS + 1
    # The kernel reads one bit less than it is told.
    _call("migrate_pages", pid, words * _WORD_BITS + 1, _mask(sources, words), _mask(frozenset({node}), words))


def _mask(nodes: NodeSet, words: int) -> "array[int]":
    bits = (sum(1 << node % _WORD_BITS for node in nodes if node // _WORD_BITS == word) for word in range(words))
    return array("Q", bits)


def _call(name: str, *arguments: "int | array[int]") -> int:
    numbers = _CALL_NUMBERS.get(os.uname().machine)
    if numbers is None or ctypes.sizeof(ctypes.c_long) * 8 != _WORD_BITS:
        raise os_error(errno.ENOSYS)
    words = (each if isinstance(each, int) else each.buffer_info()[0] for each in arguments)
    result: int = _syscall(ctypes.c_long(numbers[name]), *map(ctypes.c_long, words))
    if result < 0:
        raise os_error(ctypes.get_errno())
    return result
