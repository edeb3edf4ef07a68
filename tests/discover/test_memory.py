"""Where memory is, and what it costs to look."""

import subprocess
import sys
from mmap import PAGESIZE

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.settings.test_memory import MIB, Host
from tuitune.cli.show.data import as_data
from tuitune.discover.inventory import discover
from tuitune.discover.memory.mappings import data_by_node, parse_maps, read_resident
from tuitune.discover.memory.placement import read_memory, read_numatune
from tuitune.recordings.capture.recorder import take_capture
from tuitune.recordings.capture.replay import open_capture
from tuitune.sampling.monitor import Monitor, observe
from tuitune.simulator.demos.catalog import open_demo
from tuitune.system.live.system import LiveSystem
from tuitune.system.tree import FileTree


def spy_on(host, monkeypatch):
    """Returns the names of the files that are read from now on, and how many addresses each sample has."""
    names, samples, read, page_nodes = [], [], host.system.files.read, host.system.services.page_nodes
    monkeypatch.setattr(host.system.files, "read", lambda path: names.append(path.rpartition("/")[2]) or read(path))
    monkeypatch.setattr(
        host.system.services, "page_nodes", lambda pid, pages: samples.append(len(pages)) or page_nodes(pid, pages)
    )
    return names, samples


@pytest.mark.parametrize("mib", [64, 2048, 1 << 20])
def test_a_guest_without_a_cgroup_of_its_own_is_sampled_at_one_cost_whatever_its_size(mib, monkeypatch):
    host = Host()
    host.guest("plain", mib=mib, nodes=[0, 1, 1, 1])
    names, samples = spy_on(host, monkeypatch)
    found = {vm.name: vm.memory for vm in discover(host.system).vms}
    assert [(found[name].by_node, found[name].is_estimate) for name in ("pg", "web")] == [({0: 256 * MIB}, False)] * 2
    assert (found["plain"].total, found["plain"].is_estimate) == (mib * MIB, True)
    assert found["plain"].share_outside({1}) == pytest.approx(0.25, abs=0.04)
    assert "numa_maps" not in names
    assert len(samples) == 1
    assert samples[0] <= 1024


def test_a_cgroup_that_holds_more_than_the_guest_is_not_taken_for_it():
    host = Host()
    host.kernel.memory.allocate(host.kernel.tasks.spawn("virtiofsd", cgroup=host.pg.main.cgroup), 128 * MIB, 1)
    [memory] = [vm.memory for vm in discover(host.system).vms_by_name["pg"]]
    assert (memory.by_node, memory.is_estimate) == ({0: 256 * MIB}, True)


def test_one_node_needs_neither_a_cgroup_nor_a_sample(monkeypatch):
    host = Host(packages=1)
    names, samples = spy_on(host, monkeypatch)
    assert [vm.memory.by_node for vm in discover(host.system).vms] == [{0: 256 * MIB}] * 2
    assert not samples
    assert not {"maps", "memory.numa_stat"} & set(names)


def test_a_tick_reads_no_memory_and_the_inventory_changes_only_with_a_real_shift(monkeypatch):
    host = Host()
    monitor = Monitor(host.system)
    for _ in range(3):
        host.system.sleep(1)
        before = monitor.tick().inventory
    names, _ = spy_on(host, monkeypatch)
    host.pg.ram.nodes[:2] = b"\1\1"
    host.system.sleep(1)
    assert monitor.tick().inventory is before
    assert not {"maps", "memory.numa_stat", "meminfo"} & set(names)
    assert monitor.refresh().inventory is before
    host.pg.ram.nodes[:64] = b"\1" * 64
    assert monitor.refresh().inventory.vms[0].memory.by_node == {0: 128 * MIB, 1: 128 * MIB}
    host.pg.ram.nodes[:] = b"\1" * 128
    host.system.sleep(6)
    assert monitor.tick().inventory.vms[0].memory.by_node == {1: 256 * MIB}


def test_show_and_a_capture_have_it(tmp_path):
    host = Host()
    host.guest("plain", nodes=[0, 1])
    live = discover(host.system)
    (path := tmp_path / "host.capture").write_bytes(take_capture(host.system, 1, lambda topology: {}).data)
    inventory, rates = observe(open_capture(str(path)))
    assert ([vm.memory for vm in inventory.vms], inventory.nodes) == ([vm.memory for vm in live.vms], live.nodes)
    data = as_data("simulated", inventory, rates)
    assert data["vms"][0]["memory"] == [{"node": 0, "bytes": 256 * MIB}]
    assert [vm["memory_is_estimate"] for vm in data["vms"]] == [False, False, True]
    assert [(node["node"], node["bytes"]) for node in data["nodes"]] == [(0, 4 << 30), (1, 4 << 30)]


def test_two_busy_guests_of_the_large_demo_have_their_memory_on_the_other_node():
    inventory, rates = observe(open_demo("epyc"))
    first_vcpus = {vm.name: (vm, next(each for each in vm.threads if each.vcpu == 0)) for vm in inventory.vms}
    nodes = {
        name: inventory.topology.by_id[rates.threads[vcpu.tid].cpu].node for name, (_, vcpu) in first_vcpus.items()
    }
    remote = [
        name for name, (vm, _) in first_vcpus.items() if name.startswith("db") and vm.memory.main_node != nodes[name]
    ]
    assert remote == ["db03", "db06"]


def test_a_real_process_is_counted_as_its_page_tables_have_it():
    program = "data = b'x' * (64 << 20); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        system = LiveSystem()
        memory = read_memory(system, child.pid, frozenset({0}))
        has_numa = system.files.exists(f"/proc/{child.pid}/numa_maps")
        walked = data_by_node(read_resident(system.files, child.pid)).total() if has_numa else memory.total
        child.communicate(b"\n")
    assert 64 * MIB < memory.total == pytest.approx(walked, rel=0.05)


@pytest.mark.parametrize(
    ("element", "expected"),
    [
        ("", (None, set())),
        ("<numatune><memory mode='restrictive' nodeset='0,2-3'/></numatune>", ("restrictive", {0, 2, 3})),
        ("<numatune><memory placement='auto'/></numatune>", ("strict", set())),
        ("<numatune><memnode cellid='0' mode='restrictive' nodeset='1'/></numatune>", ("memnode", set())),
    ],
)
def test_libvirts_record(element, expected):
    files = FileTree()
    files.put("/run/libvirt/qemu/db.xml", f"<domain><memory dumpCore='off' unit='KiB'>2048</memory>{element}</domain>")
    assert read_numatune(files, "db") == (*expected, 2 * MIB)


def test_a_file_cannot_forge_counts_with_its_name():
    files = FileTree()
    files.put(
        "/proc/7/maps", "00400000-00402000 rw-s 00000000 08:01 12 /a N1=9\n7f00-8f00 r-xp 00000000 08:01 13 /lib\n"
    )
    files.put("/proc/7/numa_maps", f"00400000 default file=/a\\040N1\\0759 N0=2 kernelpagesize_kB={PAGESIZE >> 10}\n")
    assert data_by_node(read_resident(files, 7)) == {0: 2 * PAGESIZE}


@given(
    st.lists(st.sampled_from([*"0123456789af-, \nrwsp'", "<numatune>", "</numatune>", "<memory ", "nodeset=", "mode="]))
)
def test_damaged_text_is_passed_over(pieces):
    files = FileTree()
    files.put("/run/libvirt/qemu/db.xml", text := "".join(pieces))
    assert all(region.start >= 0 for region in parse_maps(text))
    assert (read_numatune(files, "db").mode is None) == ("</numatune>" not in text.partition("<numatune>")[2])
