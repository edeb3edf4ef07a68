"""Memory on two real NUMA nodes, as numastat and move_pages(2) see it."""

import os
import pty
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.lab import daemons, kernel, vms
from tests.lab.shell import read, run, sh, wait_until, write

pytestmark = pytest.mark.real_host

POOL = "/sys/devices/system/node/node{}/hugepages/hugepages-2048kB/nr_hugepages"
# Private memory that lies on the two nodes in turn, and shared memory that a child maps too.
SPREAD = """
import ctypes, mmap, os, sys
from array import array
ctypes.CDLL(None).prctl(15, b"spread")
data, shared = mmap.mmap(-1, 32 << 20, mmap.MAP_PRIVATE), mmap.mmap(-1, 16 << 20)
data.madvise(mmap.MADV_NOHUGEPAGE)
if not (is_parent := os.fork()):
    shared[::4096] = bytes(4096)
    print(flush=True)
    os.read(os.pipe()[0], 1)
data[::4096], shared[::4096] = bytes(8192), bytes(4096)
starts = [ctypes.addressof(ctypes.c_char.from_buffer(each)) for each in (data, shared)]
pages = array("Q", [*range(starts[0], starts[0] + len(data), 4096), *range(starts[1], starts[1] + len(shared), 4096)])
status = array("i", [0] * len(pages))
def move(nodes):
    words = (279, 0, len(pages), pages.buffer_info()[0], nodes and nodes.buffer_info()[0], status.buffer_info()[0], 2)
    assert ctypes.CDLL(None).syscall(*map(ctypes.c_long, words)) == 0
move(array("i", [page // 100 % 3 % 2 if page < 8192 else 0 for page in range(len(pages))]))
for _ in sys.stdin:
    move(0)
    print("".join(map(str, status)), flush=True)
"""


def numastat(pid):
    """MiB on nodes 0 and 1."""
    return [float(size) for size in re.search(r"\nTotal +(\S+) +(\S+)", run("numastat", "-p", pid).stdout).groups()]


def touched(mib, *options):
    """QEMU's options for memory that it fills on node 0, and that no policy then holds there."""
    backend = ",".join((f"memory-backend-{'memfd' if options else 'ram'},id=ram,size={mib}M,prealloc=on", *options))
    return ("-m", mib, "-object", backend, "-machine", "memory-backend=ram")


def assert_moved(pid, before, least):
    now = numastat(pid)
    assert now[1] - before[1] > least
    assert now[0] < before[0] - least + 12  # its program stays, and it may have grown


def assert_back(pid, before):
    """It may have grown meanwhile."""
    now = numastat(pid)
    assert now[0] > before[0] - 2
    assert now[1] < before[1] + 6


@pytest.fixture
def script(tuitune, tmp_path, monkeypatch):
    def script(text):
        tuitune("export", tuitune.layout(text), "-o", tmp_path / "tune.sh", "--force")
        return tmp_path / "tune.sh"

    monkeypatch.setenv("TUITUNE_RUN_DIR", str(tmp_path / "run"))
    return script


@pytest.fixture
def on_node_0(cleanup):
    """What the test starts takes its memory from there, and only tuitune moves it."""
    cleanup.callback(write, "/proc/sys/kernel/numa_balancing", read("/proc/sys/kernel/numa_balancing"))
    cleanup.callback(os.sched_setaffinity, 0, os.sched_getaffinity(0))
    write("/proc/sys/kernel/numa_balancing", 0)
    os.sched_setaffinity(0, {0, 1, 2, 3})


@pytest.mark.both_kernels
def test_a_running_guest_goes_to_the_other_node_with_its_memory_and_comes_back(
    tuitune, script, on_node_0, start, tmp_path
):
    vm = start(vms.proxmox(101, "pg", *touched(128), engine=vms.kvm(tmp_path))).wait_for_ticks()
    before, masks = numastat(vm.pid), kernel.affinities(vm.pid)
    [shown] = tuitune.json("show")["vms"]
    assert shown["memory_is_estimate"] is False
    assert 128 < {each["node"]: each["bytes"] for each in shown["memory"]}[0] / 2**20 <= numastat(vm.pid)[0] + 2
    assert "remote from its threads on node 1" in tuitune("pin", "vm:pg", "node:1", "--dry-run").stderr

    tuitune("pin", "vm:pg", "node:1", "--memory")
    assert_moved(vm.pid, before, 128)
    assert vms.guest_entries(vm.vcpus[0]) <= {4, 5, 6, 7}
    tuitune("verify", tuitune.layout('[memory]\n"vm:pg" = "1"'))
    tuitune("revert")
    assert_back(vm.pid, before)
    assert kernel.affinities(vm.pid) == masks
    vm.wait_for_ticks()

    tune = script('[memory]\n"vm:pg" = "1"')
    sh("systemctl set-property --runtime 101.scope AllowedMemoryNodes=0")
    masks = kernel.affinities(vm.pid)  # Linux 6.1 resets them with the cpuset
    assert "cpuset.mems holds it to node 0" in tuitune("pin", "vm:pg", "node:1", "--memory", status=1).stderr
    assert "its cpuset.mems holds it" in run(tune, status=1).stderr
    assert kernel.affinities(vm.pid) == masks


def test_a_guest_of_libvirt_moves_through_numatune(tuitune, libvirtd, on_node_0, start, tmp_path):
    placed = (
        "<cputune><emulatorpin cpuset='0-3'/></cputune><memoryBacking><allocation mode='immediate'/></memoryBacking>"
    )
    vm = start(daemons.Domain(tmp_path, "db", placed, vms.firmware(tmp_path)))
    before = numastat(vm.pid)
    for node, pin in ((1, '[pin]\n"vm:db/vcpu:0" = "node:1"'), (0, "")):
        tuitune("apply", tuitune.layout(f'{pin}\n[memory]\n"vm:db" = "{node}"'))
        assert re.findall(r": (\S+)", daemons.virsh("numatune db")) == ["restrictive", str(node)]
        assert numastat(vm.pid)[1 - node] < 2
    tuitune("revert", "--all")
    assert re.findall(r": (\S+)", daemons.virsh("numatune db")) == ["restrictive", "0-1"]
    assert numastat(vm.pid)[0] > 30 < before[0]
    assert "Mems_allowed_list:\t0-1" in read(f"/proc/{vm.vcpus[0]}/status")


@pytest.mark.exhaustive
def test_the_exports_for_a_guest_of_libvirt(tuitune, script, libvirtd, on_node_0, start, tmp_path):
    text = '[memory]\n"vm:db" = "1"'
    block = tuitune("export", tuitune.layout(text.replace('"1"', '"0"')), "--format", "libvirt").stdout
    filled = "<memoryBacking><allocation mode='immediate'/></memoryBacking>"
    vm = start(daemons.Domain(tmp_path, "db", block + filled, vms.firmware(tmp_path)))
    before, tune = numastat(vm.pid), script(text)
    assert before[0] > 30
    run(tune)
    assert (numastat(vm.pid)[0] < 2, re.findall(r": (\S+)", daemons.virsh("numatune db"))) == (
        True,
        ["restrictive", "1"],
    )
    run(tune, "revert")
    assert re.findall(r": (\S+)", daemons.virsh("numatune db")) == ["restrictive", "0"]
    assert_back(vm.pid, before)


@pytest.mark.exhaustive
def test_a_strict_numatune_is_refused_as_libvirt_would(tuitune, libvirtd, start, tmp_path):
    strict = start(daemons.Domain(tmp_path, "strict", "<numatune><memory mode='strict' nodeset='0'/></numatune>"))
    assert "has the mode strict" in tuitune("apply", tuitune.layout('[memory]\n"vm:strict" = "1"'), status=1).stderr
    assert run("virsh", "numatune", strict.name, "--nodeset", 1, "--live", status=None).returncode


@pytest.mark.both_kernels
def test_each_page_of_a_spread_process_goes_back_to_its_own_node(tuitune, script, on_node_0, cleanup):
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "start_new_session": True}
    process = cleanup.enter_context(subprocess.Popen([sys.executable, "-S", "-c", SPREAD], **options))
    cleanup.callback(os.killpg, process.pid, signal.SIGKILL)
    process.stdout.readline()

    def pages():
        print(file=process.stdin, flush=True)
        return process.stdout.readline().strip()

    before = pages()
    assert 2000 < before.count("1") < 3000
    [shown] = [each for each in tuitune.json("show")["processes"] if each["pid"] == process.pid]
    assert shown["memory_is_estimate"] is True
    assert shown["memory"][1]["bytes"] == pytest.approx(before.count("1") * 4096, rel=0.3)
    tuitune("apply", tuitune.layout(f'[memory]\n"pid:{process.pid}" = "1"'))
    assert set(pages()) == {"1"}
    tuitune("revert")
    assert pages() == before

    tune = script('[memory]\n"process:spread" = "1"')
    assert "-> 1" in run(tune).stdout
    assert set(pages()) == {"1"}
    assert run(tune).stdout == ""
    run(tune, "revert")
    assert pages() == before


def test_hugepages_move_only_into_a_pool_and_too_little_room_is_refused(tuitune, on_node_0, cleanup, start, tmp_path):
    for node in (0, 1):
        cleanup.callback(write, POOL.format(node), 0)
    write(POOL.format(0), 16)
    vm = start(vms.plain(tmp_path, "huge", *touched(32, "hugetlb=on"), engine=vms.kvm(tmp_path))).wait_for_ticks()
    before, move = numastat(vm.pid), '[memory]\n"vm:huge" = "1"\n'
    assert "16 free hugepages of 2 MiB on node 1" in tuitune("apply", tuitune.layout(move), status=1).stderr
    refused = tuitune("apply", tuitune.layout(f"{move}[hugepages.node1]\n2M = 1000"), status=1)
    assert "on node 1, where there is room for" in refused.stderr
    assert read(POOL.format(1)) == "0"
    tuitune("apply", tuitune.layout(f"{move}[hugepages.node1]\n2M = 16"))
    assert_moved(vm.pid, before, 32)
    tuitune("revert")
    assert_back(vm.pid, before)
    assert [read(POOL.format(node)) for node in (0, 1)] == ["16", "0"]


@pytest.mark.exhaustive
def test_a_user_moves_their_own_memory_and_no_other(tuitune, on_node_0, cleanup):
    # The guest's copy of these folders only.
    for folder in {*Path(sys.executable).resolve().parents, *Path(__file__).parents}:
        folder.chmod(folder.stat().st_mode | 0o005)
    nobody = {"user": 65534, "group": 65534, "env": os.environ | {"TUITUNE_STATE_DIR": "/run/tmp/nobody-memory"}}
    program = (sys.executable, "-S", "-c", "data = b'x' * (48 << 20); print(flush=True); input()")
    own = cleanup.enter_context(subprocess.Popen(program, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **nobody))
    cleanup.callback(own.kill)
    own.stdout.readline()
    before, text = numastat(own.pid), 'version = 1\n[memory]\n"pid:{}" = "1"'
    assert "needs root" in tuitune("apply", "-", input=text.format(os.getpid()), status=1, **nobody).stderr
    tuitune("apply", "-", input=text.format(own.pid), **nobody)
    assert_moved(own.pid, before, 48)
    tuitune("revert", **nobody)
    assert_back(own.pid, before)


@pytest.mark.exhaustive
def test_a_guest_with_a_passed_through_device_is_refused(tuitune, on_node_0, vfio_vm):
    assert "vfio" in tuitune("apply", tuitune.layout('[memory]\n"vm:router" = "1"'), status=1).stderr


@pytest.mark.exhaustive
def test_ctrl_c_during_the_progress_bar_rolls_back(tuitune, on_node_0, start, tmp_path):
    vm = start(vms.plain(tmp_path, "guest", *touched(768)))
    before, (terminal, other_end) = numastat(vm.pid), pty.openpty()
    command = ("tuitune", "apply", tuitune.layout('[memory]\n"vm:guest" = "1"'))
    with subprocess.Popen(command, stderr=other_end, env={**os.environ, "TERM": "xterm", "COLUMNS": "120"}) as process:
        os.close(other_end)
        said = ""
        while not re.search(r"\d{3} of \d+ MiB[^\r]* moving", said):
            said += os.read(terminal, 4096).decode()
        process.send_signal(signal.SIGINT)
        with suppress(OSError):  # until the terminal closes
            while True:
                said += os.read(terminal, 4096).decode()
    os.close(terminal)
    assert re.search(r"\[#*\.+\] \d+ of \d+ MiB .*moving the memory of guest to node 1", said)
    assert (process.returncode, "was rolled back" in said) == (1, True), said
    assert_back(vm.pid, before)


@pytest.mark.exhaustive
@pytest.mark.both_kernels
def test_pages_that_numa_balancing_has_marked_move_too(tuitune, on_node_0, cleanup):
    write("/proc/sys/kernel/numa_balancing", 1)
    program = "data = b'x' * (96 << 20); print(flush=True)\nwhile True: pass"
    process = cleanup.enter_context(subprocess.Popen([sys.executable, "-S", "-c", program], stdout=subprocess.PIPE))
    cleanup.callback(process.kill)
    process.stdout.readline()

    def marked():
        return int(re.search(r"numa_pte_updates (\d+)", Path("/proc/vmstat").read_text())[1])

    for command in (("apply", tuitune.layout(f'[memory]\n"pid:{process.pid}" = "1"')), ("revert",)):
        earlier = marked()
        process.send_signal(signal.SIGCONT)
        wait_until(lambda earlier=earlier: marked() > earlier + 20_000, "automatic NUMA balancing to mark the pages")
        process.send_signal(signal.SIGSTOP)
        tuitune(*command)
        assert numastat(process.pid)[command[0] == "apply"] > 96
