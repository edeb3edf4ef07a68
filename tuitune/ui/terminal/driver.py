"""Textual's Linux driver with its own output: it sends only changed cells, and never makes the app wait."""

import os
from contextlib import suppress
from threading import Condition, Thread
from typing import Any

from textual.drivers.linux_driver import LinuxDriver

from tuitune.ui.terminal.frames import FrameDiffer, is_frame

_SYNC_START, _SYNC_END = "\x1b[?2026h", "\x1b[?2026l"
# How long quitting waits for a terminal that has stopped reading.
_CLOSE_TIMEOUT = 3
_STDOUT = 1


class DiffingDriver(LinuxDriver):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._frames = FrameDiffer()
        self._controls: list[str] = []
        self._can_sync = False
        self._has_output = False
        self._is_closing = False
        self._output = Condition()
        self._sender = Thread(target=self._send_forever, name="terminal", daemon=True)
        self._sender.start()

    def write(self, data: str) -> None:
        if data in (_SYNC_START, _SYNC_END):
            self._can_sync = True
            return
        with self._output:
            if is_frame(data):
                self._frames.feed(data)
            else:
                self._controls += (self._take_frame(), data)
            self._wake()

    def repaint(self) -> None:
        """Sends every cell again."""
        with self._output:
            self._frames.forget(*self._app.size)
            self._wake()

    def start_application_mode(self) -> None:
        super().start_application_mode()  # type: ignore[no-untyped-call]
        self.repaint()

    def close(self) -> None:
        with self._output:
            self._is_closing = True
            self._wake()
        self._sender.join(_CLOSE_TIMEOUT)
        super().close()

    def _wake(self) -> None:
        self._has_output = True
        self._output.notify()

    def _take_frame(self) -> str:
        frame = self._frames.take()
        return _SYNC_START + frame + _SYNC_END if frame and self._can_sync else frame

    def _send_forever(self) -> None:
        is_last = False
        while not is_last:
            with self._output:
                self._output.wait_for(lambda: self._has_output)
                data = ("".join(self._controls) + self._take_frame()).encode(errors="replace")
                self._controls.clear()
                self._has_output, is_last = False, self._is_closing
            # A terminal that has hung up refuses everything; SIGHUP ends the app.
            with suppress(OSError):
                while data:
                    data = data[os.write(_STDOUT, data) :]
