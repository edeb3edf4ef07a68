"""One seeded round trip: applies, whatever happens meanwhile, and a revert, judged by the wide snapshot."""

import os
import re
import signal
import traceback
from contextlib import ExitStack, contextmanager
from random import Random

from click.testing import CliRunner

from tests.lab import kernel
from tests.lab.random_layouts import as_toml, random_layout
from tests.lab.shell import ON_LINUX_6_1, background, read, sh, wait_until, write
from tests.lab.snapshot import difference, snapshot_once_like, wide_snapshot
from tests.lab.tuned_host import NAMESPACE, PORTS, SPARE_PORT
from tuitune.cli.main import tuitune

RENAMES_WHILE_UP = not ON_LINUX_6_1


class RoundTrip:
    def __init__(self, seed, host, folder):
        self.random, self.host, self.folder = Random(f"trip {seed}"), host, folder
        self.story, self.faults = [], []
        self.has_written, self.doubtful = False, 0
        self._parents = {}  # of what was forked meanwhile, by thread id
        folder.mkdir()

    def run(self, before):
        """Returns the snapshot that it ends with."""
        count, in_force = self.random.choice([1, 1, 1, 1, 2, 2, 3]), 0
        ends_in_failure = self.random.random() < 0.15
        for number in range(count):
            layout = random_layout(self.random, self.host)
            start = wide_snapshot() if number else before
            if self._apply(layout, start, must_fail=ends_in_failure and number == count - 1):
                in_force += 1
                self._fork()
        if not in_force:
            return self._latest if self.faults else before
        with self._disturbance():
            for arguments in self.random.choice([[["--all"]], [[]] * in_force]):
                if status := self._tuitune("revert", *arguments):
                    self.faults.append(f"The revert exited {status}.")
        after = self._compare(before | self._expected_of_offspring(before), "The revert")
        for service in self.host.services if self._parents else ():
            service.end_offspring()
        return {key: value for key, value in after.items() if " born " not in key}

    def _tuitune(self, *arguments):
        """The command line, in this process: starting Python takes seconds here."""
        with ExitStack() as stack:
            for number in (signal.SIGHUP, signal.SIGTERM):
                stack.callback(signal.signal, number, signal.getsignal(number))
            result = CliRunner().invoke(tuitune, arguments, env={"TUITUNE_STATE_DIR": str(self.folder)})
        self.story.append(f"$ tuitune {' '.join(arguments)}\n{result.output}")
        if result.exception and not isinstance(result.exception, SystemExit):
            self.faults.append("".join(traceback.format_exception(result.exception)))
        return result.exit_code

    def _apply(self, layout, start, *, must_fail):
        """Whether it is in force. One that fails must leave the machine as it was at the start."""
        path, entries = self.folder / "layout.toml", set(self.folder.rglob("*.jsonl"))
        with ExitStack() as stack:
            if must_fail:
                layout.setdefault("pin", {})[f"pid:{stack.enter_context(unpinnable_process())}"] = "1"
            path.write_text(as_toml(layout))
            self.story.append(as_toml(layout))
            status = self._tuitune("apply", str(path), "--yes")
        is_recorded = bool(set(self.folder.rglob("*.jsonl")) - entries)
        self.has_written |= is_recorded and (must_fail or status == 0)
        if must_fail and status == 0:
            self.faults.append("The apply succeeded, though the kernel refuses its last pin.")
        if status or not is_recorded:
            self._compare(start, "The rollback" if is_recorded else "An apply that wrote no journal")
        return status == 0 and is_recorded

    def _compare(self, expected, what):
        self._latest = snapshot_once_like(expected)
        if changes := difference(expected, self._latest):
            self.faults.append(f"{what} left (before -> after):\n{changes}")
        return self._latest

    def _fork(self):
        for service in self.host.services:
            if self.random.random() < 0.3:
                kind = self.random.choice(["thread", "child", "daemon"])
                tid = service.fork(kind)
                self._parents[tid] = service
                self.story.append(f"# {service.name} starts the {kind} {tid}")

    def _expected_of_offspring(self, before):
        """Without the applies, each would have inherited what its parent had. One that was named as doubtful stays."""
        expected = {}
        for tid, service in self._parents.items():
            is_doubtful = re.search(rf"^born {tid} .* skipped: it may have inherited", "\n".join(self.story), re.M)
            parent = f"thread {tid} born " if is_doubtful else f"thread {service.pid} {service.name} "
            state = wide_snapshot() if is_doubtful else before
            inherited = {key.removeprefix(parent): value for key, value in state.items() if key.startswith(parent)}
            self.doubtful += bool(is_doubtful)
            expected |= {f"thread {tid} born {key}": value for key, value in inherited.items()}
        return expected

    @contextmanager
    def _disturbance(self):
        kind = self.random.choice(["rename", "swap", "move", *[None] * 7])
        first, second = self.random.sample(PORTS, 2)
        with ExitStack() as undo:
            if kind == "rename" and RENAMES_WHILE_UP:
                self._do(f"ip link set {first} name wan0")
                undo.callback(self._do, f"ip link set wan0 name {first}")
            elif kind == "swap" and RENAMES_WHILE_UP:
                names = ((first, "wan0"), (second, first), ("wan0", second))
                swap = "; ".join(f"ip link set {old} name {new}" for old, new in names)
                self._do(swap)
                undo.callback(self._do, swap)
            elif kind:
                with irqs_staying(SPARE_PORT):
                    self._do(f"ip link set {SPARE_PORT} netns {NAMESPACE}; ip -n {NAMESPACE} link set {SPARE_PORT} up")
                undo.callback(self._bring_back_spare_port)
            yield

    def _bring_back_spare_port(self):
        with irqs_staying(SPARE_PORT):
            self._do(f"ip -n {NAMESPACE} link set {SPARE_PORT} netns {os.getpid()}")
            self.host.configure_again(SPARE_PORT)

    def _do(self, command):
        self.story.append(f"$ {command}")
        sh(command)


@contextmanager
def irqs_staying(port):
    """Taking a port down and up chooses its IRQs' CPUs again, which is no fault of tuitune's."""
    paths = [f"/proc/irq/{number}" for number in kernel.irqs(rf"{port}(-.*)?").values()]
    places = {path: (read(f"{path}/effective_affinity_list"), read(f"{path}/smp_affinity_list")) for path in paths}
    yield
    for path, cpu_then_mask in places.items():
        for cpus in cpu_then_mask:
            write(f"{path}/smp_affinity_list", cpus)


@contextmanager
def unpinnable_process():
    """The kernel answers EBUSY to a pin of a SCHED_DEADLINE thread. Pins are an apply's last steps."""
    with background("sleep", 600) as process:
        wait_until(lambda: read(f"/proc/{process.pid}/stat").split()[1:3] == ["(sleep)", "S"], "sleep to start")
        os.sched_setaffinity(process.pid, kernel.ALL_CPUS)
        sh(f"chrt --deadline --sched-runtime 10000000 --sched-period 100000000 -p 0 {process.pid}")
        yield process.pid
