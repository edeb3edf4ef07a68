"""The topology from sysfs alone, for hosts without hwloc and for recordings."""

import re
from collections.abc import Iterable
from dataclasses import replace

from tuitune.discover.cpu.numbering import CpuModel, CpuPosition, Kind, number_machine
from tuitune.discover.sysfs import CPU_DIR, NODE_DIR, cpu_set, numbered, whole_number
from tuitune.discover.tasks.threads import read_cpuset
from tuitune.model.cpus import CpuSet
from tuitune.model.topology import Topology
from tuitune.system.files import Files

_HYBRID_PMUS: dict[str, Kind] = {"cpu_core": "P", "cpu_atom": "E", "cpu_lowpower": "E"}
_CACHE_SIZE = re.compile(r"([0-9]{1,12})([KMG]?)")


class _Groups:
    """The CPUs that share something. One member's file answers for all of them."""

    def __init__(self, files: Files) -> None:
        self._files = files
        self.first_of: dict[int, int] = {}

    def join(self, cpu: int, list_path: str, mask_path: str) -> None:
        members = cpu_set(self._files, list_path, mask_path)
        if members is not None:
            self.first_of.update(dict.fromkeys((members | {cpu}) - self.first_of.keys(), cpu))


def read_sysfs_topology(files: Files, online: CpuSet) -> Topology:
    cores, packages = _Groups(files), _Groups(files)
    caches = {2: _Groups(files), 3: _Groups(files)}
    package_ids, l3_sizes, capacities, top_khz = {}, {}, {}, {}
    for cpu in sorted(online):
        folder = f"{CPU_DIR}/cpu{cpu}"
        if cpu not in packages.first_of:
            packages.join(cpu, f"{folder}/topology/core_siblings_list", f"{folder}/topology/core_siblings")
            package_ids[cpu] = files.integer(f"{folder}/topology/physical_package_id")
        if cpu not in cores.first_of:
            cores.join(cpu, f"{folder}/topology/thread_siblings_list", f"{folder}/topology/thread_siblings")
            capacities[cpu] = files.integer(f"{folder}/cpu_capacity")
            top_khz[cpu] = files.integer(f"{folder}/cpufreq/cpuinfo_max_freq") or 0
        if any(cpu not in cache.first_of for cache in caches.values()):
            l3_sizes[cpu] = _join_caches(files, cpu, caches)
    nodes, kinds = _nodes(files) or _linked_nodes(files, cores.first_of), _stated_kinds(files)
    placements = []
    for cpu in online:
        core, l3, first = cores.first_of.get(cpu), caches[3].first_of.get(cpu), packages.first_of.get(cpu, cpu)
        package_id = package_ids[first]
        placements.append(
            CpuPosition(
                cpu,
                core=core,
                l2=caches[2].first_of.get(cpu),
                l3=l3,
                l3_bytes=None if l3 is None else l3_sizes[l3],
                node=nodes.get(cpu),
                package=package_id if package_id != -1 else ("unnumbered", first),
                package_id=package_id,
                kind=kinds.get(cpu),
                capacity=capacities[cpu if core is None else core],
                top_mhz=top_khz[cpu if core is None else core] // 1000,
            )
        )
    topology = number_machine(placements, _processor(files))
    return replace(topology, outside_cpuset=online - (_own_cpuset(files) or online))


def _join_caches(files: Files, cpu: int, caches: dict[int, _Groups]) -> int | None:
    """Returns the size of an L3 that this CPU is the first to be found in."""
    l3_bytes = None
    for index in numbered(files, f"{CPU_DIR}/cpu{cpu}/cache", "index"):
        folder = f"{CPU_DIR}/cpu{cpu}/cache/index{index}"
        level = files.integer(f"{folder}/level")
        if level in caches and cpu not in caches[level].first_of and files.text(f"{folder}/type") != "Instruction":
            caches[level].join(cpu, f"{folder}/shared_cpu_list", f"{folder}/shared_cpu_map")
            if level == 3 and (size := _CACHE_SIZE.fullmatch(files.text(f"{folder}/size") or "")):
                l3_bytes = int(size[1]) * 1024 ** " KMG".index(size[2] or " ")
    return l3_bytes


def _nodes(files: Files) -> dict[int, int]:
    return {
        cpu: node
        for node in reversed(numbered(files, NODE_DIR, "node"))
        for cpu in cpu_set(files, f"{NODE_DIR}/node{node}/cpulist", f"{NODE_DIR}/node{node}/cpumap") or ()
    }


def _linked_nodes(files: Files, cpus: Iterable[int]) -> dict[int, int]:
    """A recording may hold the CPUs' folders alone. A kernel built without NUMA lists no nodes, and has one."""
    return {cpu: min(numbered(files, f"{CPU_DIR}/cpu{cpu}", "node"), default=0) for cpu in cpus}


def _stated_kinds(files: Files) -> dict[int, Kind]:
    return {cpu: kind for pmu, kind in _HYBRID_PMUS.items() for cpu in files.cpus(f"/sys/devices/{pmu}/cpus") or ()}


def _processor(files: Files) -> CpuModel:
    first = (files.text("/proc/cpuinfo") or "").partition("\n\n")[0]
    fields = {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in first.split("\n"))}
    name = fields.get("model name") or fields.get("cpu")
    family, model = whole_number(fields.get("cpu family")), whole_number(fields.get("model"))
    return CpuModel(name, fields.get("vendor_id"), family, model)


def _own_cpuset(files: Files) -> CpuSet | None:
    group = files.text("/proc/self/cpuset")
    if group is None:  # a kernel without cgroup v1's cpusets may lack that file
        return read_cpuset(files, files.text("/proc/self/cgroup") or "")
    for mount in (files.text("/proc/mounts") or "").split("\n"):
        fields = mount.split()
        if len(fields) > 2 and fields[2] in ("cgroup2", "cgroup", "cpuset"):
            for name in ("cpuset.cpus.effective", "cpuset.effective_cpus", "cpuset.cpus", "cpus"):
                if cpus := files.cpus(f"{fields[1]}{group}/{name}"):
                    return cpus
    return None
