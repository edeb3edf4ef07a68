"""One file that holds a machine and a few seconds of its counters."""

from tuitune.discover.capture.file import is_capture
from tuitune.discover.capture.replay import open_capture

__all__ = ["is_capture", "open_capture"]
