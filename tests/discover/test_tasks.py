import os
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tuitune.discover.scope import Part, Scope
from tuitune.discover.task_reader import TaskReader
from tuitune.discover.tasks.processes import find_pids, read_thread, read_threads
from tuitune.discover.tasks.threads import parse_stat, read_cpuset
from tuitune.model.selectors import Selector
from tuitune.simulator.kernel.cpus import Processor
from tuitune.simulator.kernel.machine import Kernel
from tuitune.system.live.system import LiveSystem
from tuitune.system.tree import FileTree

HOSTILE = "a) Z\n(1 [/]"
CHILD = f"""
import sys, threading
with open("/proc/self/comm", "w") as comm:
    comm.write({HOSTILE!r})
threading.Thread(target=sys.stdin.read).start()
print(flush=True)
"""


@given(st.text(max_size=15))
def test_no_name_shifts_the_fields_of_stat(name):
    stat = parse_stat(f"7 ({name}) S " + " ".join(map(str, range(4, 53))))
    assert stat == (name, False, 9, 14 + 15, 20, 22, 39, 41, 4, 6, 40, 19, False)


@given(st.text("0 ()SZ-\n", max_size=200))
def test_a_damaged_stat_is_survived(text):
    stat = parse_stat(text)
    assert stat is None or stat.ticks == 0


def test_a_real_process_is_read_and_is_gone_once_a_zombie():
    system, cpu = LiveSystem(), max(os.sched_getaffinity(0))
    with subprocess.Popen([sys.executable, "-c", CHILD], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        os.sched_setaffinity(child.pid, {cpu})
        main, other = read_threads(system, child.pid)
        assert (main.name, main.allowed, main.uid, main.movable) == (HOSTILE, {cpu}, os.geteuid(), True)
        assert other.allowed >= os.sched_getaffinity(0)
        assert child.pid in find_pids(system, HOSTILE)
        child.stdin.close()
        os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
        assert read_thread(system, child.pid, child.pid) is None


@pytest.mark.parametrize(
    ("cgroups", "cpus"),
    [
        ("0::/a/b/c", {2, 3}),
        ("0::/elsewhere", {0, 1, 2, 3}),
        ("4:cpu,cpuacct:/x\n3:cpuset:/old\n0::/a", {1}),
        ("0::/../outside", None),
        ("", None),
    ],
)
def test_the_cpuset_is_the_nearest_group_s(cgroups, cpus):
    tree = FileTree()
    tree.put("/sys/fs/cgroup/cpuset.cpus.effective", "0-3\n")
    tree.put("/sys/fs/cgroup/a/cpuset.cpus.effective", "2-3\n")
    tree.put("/sys/fs/cgroup/cpuset/old/cpuset.effective_cpus", "1\n")
    assert read_cpuset(tree, cgroups) == cpus


def test_only_processes_in_scope_get_their_threads():
    kernel = Kernel(Processor(domains=1, cores=4, threads=1, isolated="3"), clock=lambda: 0.0)
    for name in ("cron", "named", "ovs-vswitchd", "napi/eth0-1"):
        kernel.tasks.spawn(name)
    kernel.tasks.spawn("pinned", cpus=frozenset({3}))
    kernel.tasks.spawn("napi/eth0-8193", kernel=True)
    kernel.tasks.spawn("ksoftirqd/9", kernel=True, cpus=frozenset({1})).bound = True

    def with_threads(scope):
        return {each.name: each.threads for each in TaskReader(kernel.system).read(scope)[0] if each.threads}

    assert with_threads(Scope(selectors=frozenset({Selector("process", "named")}))).keys() == {"named"}
    assert with_threads(Scope(Part.PLACED)).keys() == {"pinned", "ovs-vswitchd", "napi/eth0-8193"}
    assert not with_threads(Scope(Part.ALL_THREADS))["ksoftirqd/9"][0].movable


def test_finding_one_process_imports_nothing_heavy():
    script = """
import sys
from tuitune.discover.scope import Scope
from tuitune.discover.task_reader import TaskReader
from tuitune.system.live.system import LiveSystem
from tuitune.model.selectors import Selector
TaskReader(LiveSystem()).read(Scope(selectors=frozenset({Selector("process", "x")})))
print(*{"psutil", "asyncio", "qemu.qmp", "numpy", "tuitune.discover.vm.vms"} & sys.modules.keys())
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == []
