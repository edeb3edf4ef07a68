"""The probe's spinning loop, which also notices what the kernel cannot: firmware, or a hypervisor."""

import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from tuitune.latency.probe import require_program
from tuitune.model.cpus import CpuSet
from tuitune.model.errors import TuituneError
from tuitune.noise.result import Gaps

SHORTEST_GAP_NS = 500
_GRACE_SECONDS = 10


class Spinner:
    """Use it from one thread: the kernel kills the child when the thread that started it ends."""

    def __init__(self, cpu: int, most_seconds: float) -> None:
        self._cpu = cpu
        argv = [str(require_program()), "gaps", str(cpu), str(SHORTEST_GAP_NS), str(int(most_seconds) + _GRACE_SECONDS)]
        try:
            # In a session of its own, so that Ctrl+C reaches only tuitune, which keeps what it has.
            self.child = subprocess.Popen(
                argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, start_new_session=True
            )
        except OSError as error:
            raise TuituneError(f"the probe {argv[0]} cannot run on CPU {cpu}: {error.strerror}") from None

    def wait_until_ready(self) -> None:
        assert self.child.stdout
        if self.child.stdout.readline() != "ready\n":
            raise TuituneError(f"the probe cannot run on CPU {self._cpu}, which is outside tuitune's cpuset")

    def start(self) -> None:
        assert self.child.stdin
        self.child.stdin.write("\n")
        self.child.stdin.flush()

    def stop(self) -> None:
        self.child.terminate()

    def gaps(self) -> Gaps:
        try:
            answer = self.child.communicate(timeout=_GRACE_SECONDS)[0]
        except subprocess.TimeoutExpired:
            answer = ""
        if not answer:
            raise TuituneError(f"the probe did not get to run on CPU {self._cpu}")
        (total, longest, loop), *buckets = (map(float, line.split()) for line in answer.splitlines())
        return Gaps(tuple((ns / 1e9, int(count)) for ns, count in buckets), total / 1e9, longest / 1e9, loop / 1e9)


@contextmanager
def spinners(cpus: CpuSet, most_seconds: float) -> Iterator[dict[int, Spinner]]:
    """Ready to start."""
    with ExitStack() as stack:
        started = {}
        for cpu in sorted(cpus):
            started[cpu] = spinner = Spinner(cpu, most_seconds)
            stack.enter_context(spinner.child)
            stack.callback(spinner.child.kill)
        for spinner in started.values():
            spinner.wait_until_ready()
        yield started
