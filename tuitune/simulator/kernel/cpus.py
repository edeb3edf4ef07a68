"""The processor: topology, hotplug, idle states and frequency scaling."""

import errno
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from tuitune.model.cpus import CpuSet, format_cpus, parse_cpus, parse_mask
from tuitune.model.errors import InputError
from tuitune.simulator.kernel.counters import Counter
from tuitune.simulator.kernel.sysfs import Attribute, Entries, Later, Raw, Symlink, Sysfs, padded_mask, stored_number
from tuitune.system.files import os_error

CPU_DIR = "/sys/devices/system/cpu"

_GOVERNORS = ("performance", "powersave")
_UP_THRESHOLD = 80
_SLOWEST_KHZ, _FASTEST_KHZ = 1_500_000, 4_100_000
_PREFERENCES = ("default", "performance", "balance_performance", "balance_power", "power")


class Processor(NamedTuple):
    """Numbered as x86 does: the first thread of every core, then the second."""

    model: str = "AMD Ryzen 7 5800X 8-Core Processor"
    packages: int = 1
    domains: int = 1  # L3 caches in a package
    cores: int = 8  # under an L3 cache
    threads: int = 1  # in a core
    l3_mib: int = 32  # 0: no L3 cache
    family_and_model: tuple[int, int] = (25, 33)
    idle_states: tuple[tuple[str, int], ...] = (("POLL", 0), ("C1", 1), ("C2", 18), ("C3", 350))
    scaling_driver: str | None = "amd-pstate-epp"
    isolated: str = ""
    is_guest: bool = False
    cpus_per_policy: int = 1
    node_gib: int = 64
    stacked_mib: int = 0  # more L3 cache, on the first domain alone


@dataclass
class Cpu:
    number: int
    governor: str = "powersave"
    preference: str = "balance_performance"
    up_threshold: int = _UP_THRESHOLD  # ondemand's
    disabled_states: set[int] = field(default_factory=set)
    user: Counter = field(default_factory=Counter)  # seconds
    softirq: Counter = field(default_factory=Counter)
    packets: Counter = field(default_factory=Counter)
    polls: Counter = field(default_factory=Counter)
    drops: Counter = field(default_factory=Counter)
    squeezes: Counter = field(default_factory=Counter)
    timers: Counter = field(default_factory=Counter)
    ipis: Counter = field(default_factory=Counter)
    residency: list[Counter] = field(default_factory=list)  # seconds in each idle state


class Cpus:
    def __init__(self, files: Sysfs, processor: Processor, now: Callable[[], float]) -> None:
        self.processor = processor
        self._files = files
        self._now = now
        self._core_count = processor.packages * processor.domains * processor.cores
        self.each = [
            Cpu(number, residency=[Counter() for _ in processor.idle_states])
            for number in range(self._core_count * processor.threads)
        ]
        self.possible = self.online = frozenset(range(len(self.each)))
        self.by_core = sorted(self.possible, key=lambda cpu: cpu % self._core_count)
        self.isolated = parse_cpus(processor.isolated)
        files.mount("/proc", {"cpuinfo": Raw(self._cpuinfo)})
        self._render()

    def set_online(self, cpu: int, online: bool) -> None:
        self.online = self.online | {cpu} if online else self.online - {cpu}
        for number in self.possible:
            self._files.remove(f"{CPU_DIR}/cpu{number}")
        self._render()

    def node_of(self, cpu: int) -> int:
        return cpu % self._core_count // (self.processor.domains * self.processor.cores)

    def domain_of(self, cpu: int) -> int:
        return cpu % self._core_count // self.processor.cores

    def core_of(self, cpu: int) -> CpuSet:
        return self._around(cpu, 1)

    def on_node(self, node: int) -> CpuSet:
        """Node -1 is every CPU."""
        return self.online if node < 0 else self._nodes[node]

    def mask(self, cpus: CpuSet) -> str:
        return padded_mask(cpus, len(self.each))

    def parse_list(self, text: str) -> CpuSet:
        try:
            cpus = parse_cpus(text)
        except InputError:
            raise os_error(errno.EINVAL) from None
        if not cpus <= self.possible:
            raise os_error(errno.ERANGE)
        return cpus

    def parse_mask(self, text: str) -> CpuSet:
        if text.lower().strip("0123456789abcdef,"):
            raise os_error(errno.EINVAL)
        if any(len(word) > 8 for word in text.split(",")) or not parse_mask(text) <= self.possible:
            raise os_error(errno.EOVERFLOW)
        return parse_mask(text)

    def _around(self, cpu: int, cores: int) -> CpuSet:
        first = cpu % self._core_count // cores * cores
        starts = range(first, len(self.each), self._core_count)
        return self.online & {number for start in starts for number in range(start, start + cores)}

    def _render(self) -> None:
        nodes, cores = range(self.processor.packages), self.processor.domains * self.processor.cores
        self._nodes = [self._around(node * cores, cores) for node in nodes]
        self._files.mount(
            CPU_DIR,
            {
                "possible": format_cpus(self.possible),
                "present": format_cpus(self.possible),
                "online": format_cpus(self.online),
                "offline": format_cpus(self.possible - self.online),
                "isolated": format_cpus(self.isolated),
                "nohz_full": format_cpus(self.isolated) or "(null)",
                **{f"cpu{cpu.number}": Later(partial(self._directory, cpu)) for cpu in self.each},
            },
        )
        self._files.mount(
            "/sys/devices/system/node",
            {
                "online": format_cpus(nodes),
                **{
                    f"node{node}": {"cpulist": format_cpus(self.on_node(node)), "cpumap": self.mask(self.on_node(node))}
                    for node in nodes
                },
            },
        )

    def _directory(self, cpu: Cpu) -> Entries:
        if cpu.number not in self.online:
            return {"online": 0}
        node = self.node_of(cpu.number)
        return {
            "online": 1 if cpu.number else None,
            f"node{node}": Symlink(f"/sys/devices/system/node/node{node}"),
            "topology": Later(partial(self._topology, cpu.number)),
            "cache": Later(partial(self._caches, cpu.number)),
            "cpuidle": Later(partial(self._idle_states, cpu)) if self.processor.idle_states else None,
            "cpufreq": Later(partial(self._scaling, cpu)) if self.processor.scaling_driver else None,
        }

    def _topology(self, cpu: int) -> Entries:
        core, package = format_cpus(self.core_of(cpu)), format_cpus(self.on_node(self.node_of(cpu)))
        return {
            "core_id": cpu % (self.processor.domains * self.processor.cores),
            "physical_package_id": self.node_of(cpu),
            "thread_siblings_list": core,
            "core_cpus_list": core,
            "core_siblings_list": package,
            "package_cpus_list": package,
        }

    def _caches(self, cpu: int) -> Entries:
        core, domain = self.core_of(cpu), self._around(cpu, self.processor.cores)
        caches = [(1, "Data", 32, core), (1, "Instruction", 32, core), (2, "Unified", 512, core)]
        if self.processor.l3_mib:
            mib = self.processor.l3_mib + (0 if self.domain_of(cpu) else self.processor.stacked_mib)
            caches.append((3, "Unified", mib * 1024, domain))
        return {
            f"index{index}": {"level": level, "type": kind, "size": f"{kib}K", "shared_cpu_list": format_cpus(cpus)}
            for index, (level, kind, kib, cpus) in enumerate(caches)
        }

    def _idle_states(self, cpu: Cpu) -> Entries:
        return {f"state{state}": self._idle_state(cpu, state) for state in range(len(self.processor.idle_states))}

    def _idle_state(self, cpu: Cpu, state: int) -> Entries:
        def disable(text: str) -> None:
            (cpu.disabled_states.add if stored_number(text) else cpu.disabled_states.discard)(state)

        name, latency = self.processor.idle_states[state]
        return {
            "name": name,
            "latency": latency,
            "disable": Attribute(lambda: int(state in cpu.disabled_states), disable),
            "time": Attribute(lambda: int(cpu.residency[state].at(self._now()) * 1e6)),
        }

    def _scaling(self, member: Cpu) -> Entries:
        size = self.processor.cpus_per_policy
        cpu = self.each[member.number // size * size]  # the first holds the policy's values
        is_passive = self.processor.scaling_driver == "acpi-cpufreq"
        governors = (*_GOVERNORS, "ondemand") if is_passive else _GOVERNORS

        def govern(text: str) -> None:
            if text not in governors:
                raise os_error(errno.EINVAL)
            if text != cpu.governor:
                cpu.governor, cpu.up_threshold = text, _UP_THRESHOLD

        def threshold() -> int:
            if cpu.governor != "ondemand":
                raise os_error(errno.ENOENT)
            return cpu.up_threshold

        def set_threshold(text: str) -> None:
            threshold()
            cpu.up_threshold = stored_number(text)

        def prefer(text: str) -> None:
            if text not in _PREFERENCES:
                raise os_error(errno.EINVAL)
            if cpu.governor != "performance":
                cpu.preference = "balance_performance" if text == "default" else text
            elif text != "performance":
                raise os_error(errno.EBUSY)

        def khz() -> int:
            self._now()
            busy = 1.0 if cpu.governor == "performance" else min(1.0, 2 * (member.user.rate + member.softirq.rate))
            return round(_SLOWEST_KHZ + (_FASTEST_KHZ - _SLOWEST_KHZ) * busy)

        return {
            "scaling_cur_freq": Attribute(khz),
            "scaling_driver": self.processor.scaling_driver,
            "scaling_available_governors": " ".join(governors),
            "ondemand": {"up_threshold": Attribute(threshold, set_threshold)} if is_passive else None,
            "scaling_governor": Attribute(lambda: cpu.governor, govern),
            "related_cpus": " ".join(map(str, range(cpu.number, cpu.number + size))),
            "energy_performance_available_preferences": " ".join(_PREFERENCES) + " ",
            "energy_performance_preference": Attribute(
                lambda: "performance" if cpu.governor == "performance" else cpu.preference, prefer
            ),
        }

    def _cpuinfo(self) -> str:
        processor = self.processor
        family, model = processor.family_and_model
        common = (
            f"vendor_id\t: {'AuthenticAMD' if processor.model.startswith('AMD') else 'GenuineIntel'}\n"
            f"cpu family\t: {family}\nmodel\t\t: {model}\nmodel name\t: {processor.model}\n"
            f"flags\t\t: fpu tsc msr apic sse2 ht lm{' hypervisor' if processor.is_guest else ''}\n"
        )
        return "".join(f"processor\t: {cpu}\n{common}\n" for cpu in sorted(self.online))
