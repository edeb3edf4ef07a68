"""A service that forks on request: `python forking.py NAME`. Each line of input is answered with a thread id."""

import os
import signal
import sys
import threading
from pathlib import Path


def start_thread(name):
    def live():
        Path("/proc/thread-self/comm").write_text(name)
        named.set()
        ended.wait()

    named, ended = threading.Event(), threading.Event()
    thread = threading.Thread(target=live, daemon=True)
    thread.start()
    named.wait()
    return thread, ended


def start_process(*, as_daemon):
    """A daemon has its own session, and a parent that has ended."""
    ready, tell = os.pipe()
    if not (child := os.fork()):
        if as_daemon:
            os.setsid()
            if os.fork():
                os._exit(0)
        Path("/proc/self/comm").write_text("born")
        os.write(tell, b"%d" % os.getpid())
        signal.pause()
    if as_daemon:
        os.waitpid(child, 0)
    pid = int(os.read(ready, 16))
    os.close(ready)
    os.close(tell)
    return pid


def serve(name):
    Path("/proc/self/comm").write_text(name)
    threads, processes = [], []
    print(start_thread("io")[0].native_id, flush=True)
    for request in map(str.strip, sys.stdin):
        if request == "thread":
            threads.append(start_thread("born"))
            print(threads[-1][0].native_id, flush=True)
        elif request in ("child", "daemon"):
            processes.append(start_process(as_daemon=request == "daemon"))
            print(processes[-1], flush=True)
        else:
            while threads:
                thread, ended = threads.pop()
                ended.set()
                thread.join()
            while processes:
                os.kill(processes.pop(), signal.SIGKILL)
            print(0, flush=True)


if __name__ == "__main__":
    serve(sys.argv[1])
