"""Plays a capture as a system in memory."""

import re

from tuitune.discover.cpu.topology import read_online_cpus
from tuitune.model.errors import InputError
from tuitune.recordings.capture.contents import Contents, patch
from tuitune.recordings.capture.file import load
from tuitune.system.base import System
from tuitune.system.memory import MemorySystem
from tuitune.system.tree import FileTree

# The first file that every sample reads.
_CPU_TIMES = "/proc/stat"
_PLAIN_PATH = re.compile(r"(?:/(?!\.\.?(?:/|\Z))[^/]{1,255}){1,32}")
_SHORT_TARGET = re.compile(r"[^/]{0,255}(?:/[^/]{0,255}){0,32}")
_MAX_ENTRIES = 1_000_000


def open_capture(path: str) -> System:
    try:
        system = _Replay(load(path))
        if not read_online_cpus(system):
            raise InputError("the capture lists no CPUs")
    except InputError as error:
        raise InputError(f"cannot read {path}: {error}") from None
    return system


class _Replay(MemorySystem):
    """Each sample gets the next frame and that frame's time, so rates are the recorded ones at any interval.

    After the last frame it starts over. The clock then steps back, which tells a monitor to hold its rates for a tick.
    """

    def __init__(self, contents: Contents) -> None:
        self._tree = _build_tree(contents)
        super().__init__(self._tree, "simulated" if contents.simulated else "recorded")
        self.network, self.services, self.uid = contents.network, contents.services, contents.uid
        self._frames = contents.frames
        changing = {path for frame in contents.frames for path in frame.changes if path in self._tree.contents}
        self._first = {path: contents.files[path] for path in changing}
        self._first[_CPU_TIMES] = contents.files.get(_CPU_TIMES, "")
        self._texts = dict(self._first)
        self._played = len(self._frames)
        self._seconds = 0.0
        self._tree.put(_CPU_TIMES, self._next_frame)

    def now(self) -> float:
        return self._seconds

    def _next_frame(self) -> str:
        if self._played == len(self._frames):
            self._played, self._seconds, self._texts = 0, 0.0, dict(self._first)
        else:
            self._seconds, changes = self._frames[self._played]
            self._played += 1
            self._texts |= {path: patch(self._texts[path], changes[path]) for path in changes.keys() & self._texts}
        self._tree.contents.update({path: text for path, text in self._texts.items() if path != _CPU_TIMES})
        return self._texts[_CPU_TIMES]


def _build_tree(contents: Contents) -> FileTree:
    """Every path is the real one, so the links go in last and no entry is reached through one."""
    tree = FileTree()
    for path in {*contents.files, *contents.entries, *contents.links}:
        if not (_PLAIN_PATH.fullmatch(path) and _SHORT_TARGET.fullmatch(contents.links.get(path, ""))):
            raise InputError("the capture holds a path that no machine has")
        if path in contents.entries:
            tree.put_directory(path)
        else:
            tree.put(path, contents.files.get(path, ""))
        if len(tree.directories) + len(tree.contents) > _MAX_ENTRIES:
            raise InputError(f"a capture holds at most {_MAX_ENTRIES:,} files and folders")
    for path, target in contents.links.items():
        tree.contents.pop(path, None)
        tree.links[path] = target
    tree.stats.update(contents.stats)
    return tree
