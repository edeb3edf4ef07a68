"""Knobs that hold many values at once, and are only saved because some other write may reset them."""

import errno
from collections.abc import Iterable, Mapping
from contextlib import suppress

from tuitune.settings.knobs.base import Knob, Value
from tuitune.system.base import System
from tuitune.system.files import GONE

_OWNER_MAY_READ_AND_WRITE = 0o600


class TableKnob(Knob):
    """Its value maps names to values."""

    def differing(self, system: System, value: Value) -> Value:
        """The part of `value` that exists now and reads otherwise."""
        return {name: value[name] for name, now in self.read(system).items() if value.get(name, now) != now}

    def with_later_changes(self, system: System, original: Value, left: Value) -> Value:
        now = self.read(system)
        changed = {name for name in now.keys() | left.keys() if now.get(name) != left.get(name)}
        unchanged = {name: value for name, value in original.items() if name not in changed}
        return unchanged | {name: now[name] for name in changed & now.keys()}

    def is_kernels_version_of(self, system: System, value: Value, found: Value) -> bool:
        """Queues, for one, come and go with the number of channels."""
        return all(value[name] == found[name] for name in value.keys() & found.keys())

    def show_change(self, before: Value, after: Value) -> tuple[str, str]:
        before = before or {}
        names = [name for name in after if before.get(name, after[name]) != after[name]]
        if not names:
            return "?", "as before"
        others = f", and {len(names) - 1} more" if len(names) > 1 else ""
        return f"{names[0]} {before[names[0]]}", f"{after[names[0]]}{others}"


def read_settable(system: System, paths: Mapping[str, str]) -> dict[str, str]:
    """Of these files, by their names, the text of each that root can set."""
    texts = {}
    for name, path in paths.items():
        try:
            text = system.files.read(path).removesuffix("\n")
        except OSError as error:
            # A directory, a file that is only written, or one that means nothing for this device.
            is_unset_secret = error.errno == errno.EIO and name.endswith("stable_secret")
            if is_unset_secret or error.errno in (*GONE, errno.EISDIR, errno.EACCES, errno.EINVAL, errno.EOPNOTSUPP):
                continue
            raise
        status = system.files.stat(path)
        if status and status.mode & _OWNER_MAY_READ_AND_WRITE == _OWNER_MAY_READ_AND_WRITE:
            texts[name] = text
    return texts


def write_differing(system: System, paths: Mapping[str, str], texts: Mapping[str, str]) -> None:
    """In the order of `paths`. What is refused is tried once more, since one file may set the limits of another."""

    def write(name: str) -> None:
        if system.files.text(paths[name]) != texts[name]:
            system.control.write(paths[name], texts[name])

    refused, errors = [], []
    for name in (name for name in paths if name in texts):
        try:
            write(name)
        except OSError:
            refused.append(name)
    for name in refused:
        try:
            write(name)
        except OSError as error:
            errors.append(OSError(error.errno, f"{name}: {error.strerror}"))
    if errors:
        raise errors[0]


def files_in(system: System, folder: str, prefix: str = "", but: Iterable[str] = ()) -> dict[str, str]:
    with suppress(NotADirectoryError):
        names = set(system.files.strict.names(folder)).difference(but)
        return {f"{prefix}{name}": f"{folder}/{name}" for name in sorted(names)}
    return {}
