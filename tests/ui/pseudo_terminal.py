"""A real program on a pseudo-terminal."""

import os
import select
import signal
import subprocess
import termios
from contextlib import contextmanager


class Program:
    def __init__(self, process, master, slave):
        self.process, self.master, self.slave, self.output = process, master, slave, b""

    def send(self, keys):
        self.output = b""
        os.write(self.master, keys)

    def resize(self, columns, rows):
        self.output = b""
        termios.tcsetwinsize(self.slave, (rows, columns))
        self.process.send_signal(signal.SIGWINCH)

    def read(self, most):
        assert select.select([self.master], [], [], 60)[0], self.output[-2000:]
        self.output += os.read(self.master, most)

    def wait_for(self, marker, chunk=65536):
        while marker not in self.output:
            self.read(chunk)


@contextmanager
def program(*arguments, **environment):
    master, slave = os.openpty()
    termios.tcsetwinsize(slave, (30, 100))
    inherited = {
        name: value for name, value in os.environ.items() if name not in ("COLORTERM", "NO_COLOR", "COLUMNS", "LINES")
    }
    environment = {**inherited, "TERM": "xterm-256color", **environment}
    process = subprocess.Popen(arguments, stdin=slave, stdout=slave, stderr=slave, env=environment)
    try:
        yield Program(process, master, slave)
    finally:
        process.kill()
        process.wait()
        os.close(master)
        os.close(slave)
