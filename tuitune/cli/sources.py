"""Opens this machine, or what --from names."""

import os

from tuitune.model.errors import InputError
from tuitune.noise.tracefs import remove_abandoned_instances
from tuitune.system.base import System
from tuitune.system.live.system import LiveSystem


def open_system(source: str | None = None, *, read_only: bool = False) -> System:
    system = LiveSystem() if source is None else _open_source(source)
    if read_only:
        system.why_read_only = "tuitune was started with --read-only"
    elif source is None and system.uid == 0:
        remove_abandoned_instances(system.files)
    return system


def _open_source(source: str) -> System:
    is_demo = source.lower().startswith("demo:")
    if is_demo or not os.path.exists(source):
        from tuitune.simulator.demos.catalog import DEMOS, open_demo  # noqa: PLC0415

        if is_demo:
            return open_demo(source[len("demo:") :])
        if source.lower() in DEMOS:
            raise InputError(f"there is no file {source}; did you mean demo:{source.lower()}?")
    from tuitune.recordings.opening import open_recording  # noqa: PLC0415

    return open_recording(source)
