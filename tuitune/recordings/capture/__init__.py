"""One file that holds a machine and a few seconds of its counters."""

from tuitune.recordings.capture.file import is_capture
from tuitune.recordings.capture.replay import open_capture

__all__ = ["is_capture", "open_capture"]
