"""move_pages(2) and migrate_pages(2)."""

from array import array
from collections.abc import Sequence

from tuitune.model.memory import NodeSet
from tuitune.system.live.syscalls import WORD_BITS, syscall
from tuitune.system.services import NO_PAGE

_MPOL_MF_MOVE, _MPOL_MF_MOVE_ALL = 2, 4
_PAGES_IN_A_HUGE_ONE = 512


def page_nodes(pid: int, addresses: Sequence[int]) -> bytes:
    status = array("i", bytes(4 * len(addresses)))
    syscall("move_pages", pid, len(addresses), array("Q", addresses), 0, status, 0)
    codes = {node: node if 0 <= node < NO_PAGE else NO_PAGE for node in set(status)}
    return bytes(map(codes.__getitem__, status))


def move_pages(pid: int, addresses: Sequence[int], node: int, *, shared_too: bool) -> None:
    pages = array("Q", addresses)
    nodes, status = array("i", [node]) * len(pages), array("i", [0]) * len(pages)
    flags = _MPOL_MF_MOVE_ALL if shared_too else _MPOL_MF_MOVE
    # The kernel gives up at a page that will not move, and counts the rest among the failures.
    while pages and (failed := syscall("move_pages", pid, len(pages), pages, nodes, status, flags)):
        pages = pages[max(len(pages) - failed + 1, min(_PAGES_IN_A_HUGE_ONE, len(addresses) // 32), 1) :]


def migrate_pages(pid: int, sources: NodeSet, node: int) -> None:
    words = max(*sources, node) // WORD_BITS + 1
    # The kernel reads one bit less than it is told.
    syscall("migrate_pages", pid, words * WORD_BITS + 1, _mask(sources, words), _mask(frozenset({node}), words))


def _mask(nodes: NodeSet, words: int) -> "array[int]":
    bits = (sum(1 << node % WORD_BITS for node in nodes if node // WORD_BITS == word) for word in range(words))
    return array("Q", bits)
