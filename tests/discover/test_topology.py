import os
import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.discover.sysroot import CPU, Sysroot
from tuitune.discover.cpu.hwloc import parse_lstopo
from tuitune.discover.cpu.sysfs_topology import read_sysfs_topology
from tuitune.discover.cpu.topology import read_online_cpus
from tuitune.discover.inventory import Discoverer
from tuitune.discover.scope import Part, Scope
from tuitune.model.cpus import format_cpus, format_mask, parse_cpus
from tuitune.system.live.lstopo import run_lstopo
from tuitune.system.live.system import LiveSystem

needs_hwloc = pytest.mark.skipif(not shutil.which("lstopo-no-graphics"), reason="hwloc is not installed")


def machine(cores, l3s=(), nodes=(), l3_kib=(), cpuinfo=""):
    """Each argument lists groups of CPUs."""
    root = Sysroot(sum(map(len, cores)))
    root.put("/proc", cpuinfo=cpuinfo)
    for core in cores:
        for cpu in core:
            root.put(f"{CPU}/cpu{cpu}/topology", thread_siblings_list=format_cpus(core), physical_package_id=0)
    for index, l3 in enumerate(l3s):
        for cpu in l3:
            size = f"{l3_kib[index] if l3_kib else 1024}K"
            root.put(f"{CPU}/cpu{cpu}/cache/index3", level=3, size=size, shared_cpu_map=format_mask(l3))
    for index, node in enumerate(nodes):
        root.put(f"/sys/devices/system/node/node{index}", cpulist=format_cpus(node) + "\n\0")
    return root


def singles(count):
    return [[cpu] for cpu in range(count)]


def test_x3d_has_unequal_ccds():
    cpuinfo = "vendor_id : AuthenticAMD\ncpu family : 25\nmodel : 97\nmodel name : AMD Ryzen 9  7950X3D "
    topology = machine(singles(4), [[0, 1], [2, 3]], l3_kib=[98304, 32768], cpuinfo=cpuinfo).discover().topology
    assert [(each.label, each.l3_bytes >> 20) for each in topology.domains] == [("CCD 0", 96), ("CCD 1", 32)]
    assert topology.model == "AMD Ryzen 9 7950X3D"


@pytest.mark.parametrize(
    ("family", "model", "word"), [(23, 49, "CCX"), (25, 160, "CCX"), (26, 68, "CCD"), (16, 9, "L3")]
)
def test_what_amd_calls_an_l3(family, model, word):
    cpuinfo = f"vendor_id : AuthenticAMD\ncpu family : {family}\nmodel : {model}"
    assert machine(singles(1), cpuinfo=cpuinfo).discover().topology.l3_word == word


def test_l3s_and_nodes_nest_either_way():
    halves, whole = [[0, 1], [2, 3]], [[0, 1, 2, 3]]
    assert [each.nodes for each in machine(singles(4), halves, halves).discover().topology.domains] == [(0,), (1,)]
    assert [each.nodes for each in machine(singles(4), whole, halves).discover().topology.domains] == [(0, 1)]
    assert [each.label for each in machine(singles(4), [], halves).discover().topology.domains] == ["Node 0", "Node 1"]


def test_the_kernel_names_p_and_e_cores():
    root = machine([[0, 1], [2], [3]])
    root.put("/sys/devices", **{"cpu_core/cpus": "0-1", "cpu_atom/cpus": "2-3"})
    assert [cpu.kind for cpu in root.discover().topology.cpus] == list("PPEE")


@pytest.mark.parametrize(
    ("files", "cmdline", "isolated", "nohz_full"),
    [
        ({"isolated": "2-3", "nohz_full": "(null)"}, "", "2-3", ""),
        ({"isolated": ""}, "isolcpus=1 nohz_full=1", "", ""),
        ({}, "tuned.non_isolcpus=1 isolcpus=domain,managed_irq,2,3 nohz_full=3", "2-3", "3"),
        ({}, "isolcpus=managed_irq,2-3", "", ""),
    ],
)
def test_isolation(files, cmdline, isolated, nohz_full):
    root = machine(singles(4))
    root.put(CPU, **files)
    root.put("/proc", cmdline=cmdline)
    topology = root.discover(Part.NONE).topology
    assert (topology.isolated, topology.nohz_full) == (parse_cpus(isolated), parse_cpus(nohz_full))


def test_lstopo_runs_only_when_wanted_and_again_only_after_a_hotplug():
    root, runs = machine([[0, 1], [2, 3]]), []
    root.system.services.lstopo = lambda: runs.append(1)
    discoverer = Discoverer(root.system)
    discoverer.discover(Scope())
    assert not runs
    assert discoverer.discover().topology is discoverer.discover().topology
    root.put(CPU, online="0-2")
    topology = discoverer.discover().topology
    assert (len(runs), topology.offline, topology.core_of[2]) == (2, {3}, (2,))


@given(st.permutations(range(16)), st.sampled_from([1, 2, 4]), st.sampled_from([4, 8, 16]))
def test_both_readers_number_any_machine_alike(order, threads, l3_size):
    def split(cpus, size):
        return [cpus[start : start + size] for start in range(0, len(cpus), size)]

    def wrap(kind, inside, attributes=""):
        return f'<object type="{kind}" {attributes}>{"".join(inside)}</object>'

    def core(cpus):
        return wrap("Core", [wrap("PU", [], f'os_index="{cpu}"') for cpu in cpus])

    caches = [wrap("L3Cache", map(core, split(l3, threads))) for l3 in split(order, l3_size)]
    package = wrap("Package", [wrap("NUMANode", [], 'os_index="0"'), *caches], 'os_index="0"')
    theirs = parse_lstopo(f'<topology version="2.0">{wrap("Machine", [package])}</topology>').topology
    ours = machine(split(order, threads), split(order, l3_size)).discover().topology
    assert ours.cpus == theirs.cpus
    assert {frozenset(core) for core in ours.core_of.values()} == set(map(frozenset, split(order, threads)))


@needs_hwloc
@pytest.mark.parametrize("flags", [[], ["--export-xml-flags", "v1"]])
def test_lstopos_own_xml(flags):
    command = ["lstopo-no-graphics", "-i", "pack:2 numa:2 l3:2 core:3 pu:2", *flags, "--of", "xml", "-"]
    topology = parse_lstopo(subprocess.run(command, capture_output=True, text=True, check=True).stdout).topology
    assert [cpu[:5] for cpu in topology.cpus] == [(n, n // 2, n // 6, n // 12, n // 24) for n in range(48)]


@needs_hwloc
def test_both_readers_agree_on_this_machine(monkeypatch):
    monkeypatch.setenv("HWLOC_SYNTHETIC", "core:99 pu:1")
    system = LiveSystem()
    ours = read_sysfs_topology(system.files, read_online_cpus(system))
    assert parse_lstopo(run_lstopo()).topology.cpus == ours.cpus
    assert os.sched_getaffinity(0) <= ours.online


def test_without_hwloc_there_is_no_xml(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert run_lstopo() is None
