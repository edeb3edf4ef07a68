"""What of a machine may leave it. Outside sysfs, nothing that is not named here is kept."""

import re
from collections.abc import Callable
from posixpath import basename

from tuitune.discover.paths import DEFAULT_ROUTE
from tuitune.discover.vm.storage import TARGET_ADDRESS
from tuitune.model.cpus import CpuSet, format_cpus
from tuitune.recordings.capture.contents import Contents
from tuitune.system.services import Connection

_KEPT_WHOLE = re.compile(
    r"/sys/(?!fs/cgroup/).*|/proc/(?:irq/.*|interrupts|softirqs|stat|net/dev|net/softnet_stat|sys/kernel/osrelease)"
    r"|/proc/[0-9]+/(?:net/dev|root/sys/class/net/[^/]+/(?:ifindex|iflink))",
    re.DOTALL,
)
_KERNEL_ARGUMENTS = re.compile(
    r"(?:isolcpus|nohz_full|rcu_nocbs|irqaffinity|mitigations|idle|nosmt|(?:intel_idle|processor)\.max_cstate)(?:=[\w,-]*)?"
)
_PROCESSOR_FACTS = re.compile(r"^(?:model name|vendor_id|cpu family|model|cpu)\s*:.*\n", re.MULTILINE)
# As they turn up inside names: an NFS client's 10.0.0.1-manager thread, a cloud host called ip-10-0-0-1.
_ADDRESS = re.compile(
    r"(?:[0-9]{1,3}\.){3}[0-9]{0,3}|(?<=ip-)(?:[0-9]{1,3}-){3}[0-9]{1,3}"
    r"|(?:[0-9a-f]{1,4}:){3,7}[0-9a-f]{1,4}|(?:[0-9a-f]{1,4}:){1,6}(?::[0-9a-f]{1,4}){1,6}",
    re.IGNORECASE,
)
# udev names a USB adapter after its MAC address.
_MAC_NAME = re.compile(r"(?<=enx|wlx|wwx)[0-9a-f]{12}")


class Aliases:
    """Stands numbers in for identifiers, so that equal ones stay equal."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    def number(self, identifier: str) -> int:
        return self._numbers.setdefault(identifier, len(self._numbers) + 1)

    def peer(self, address: str) -> str:
        return f"peer-{self.number(address)}"

    def name(self, name: str) -> str:
        return _ADDRESS.sub(lambda address: self.peer(address[0]), name)

    def interface_names(self, text: str) -> str:
        return _MAC_NAME.sub(lambda mac: f"usb{self.number(mac[0]):09d}", text)


def redact(seen: Contents, aliases: Aliases) -> None:
    """Processes go entirely, to be written afresh from what was parsed of them."""
    filters = _filters(aliases)
    kept = {}
    for path, text in seen.files.items():
        if keep := filters.get(basename(path) if path.startswith("/sys/") else path):
            kept[path] = keep(text)
        elif _KEPT_WHOLE.fullmatch(path):
            kept[path] = text
    seen.files = kept
    seen.entries = set(filter(_KEPT_WHOLE.fullmatch, seen.entries - kept.keys() - seen.links.keys()))
    seen.stats = {path: stat for path, stat in seen.stats.items() if path.startswith("/proc/irq/")}
    routes = seen.network.known_routes
    seen.network.known_routes = {aliases.peer(address): nic for address, nic in routes.items()}
    connections = (
        Connection(each.pid, port, aliases.peer(each.remote_address), port)
        for each in seen.services.known_connections
        for port in [min(each.local_port, each.remote_port)]
        if each.remote_address in routes
    )
    seen.services.known_connections = list(dict.fromkeys(connections))


def own_cpuset_files(cpus: CpuSet) -> dict[str, str]:
    """Say which CPUs were open to tuitune, without the real mounts and cgroup."""
    return {
        "/proc/self/cpuset": "/self",
        "/proc/mounts": "cgroup2 /sys/fs/cgroup cgroup2 rw 0 0",
        "/sys/fs/cgroup/self/cpuset.cpus.effective": format_cpus(cpus),
    }


def _filters(aliases: Aliases) -> dict[str, Callable[[str], str]]:
    """By path, or within sysfs by name."""
    return {
        "/proc/cmdline": lambda text: " ".join(filter(_KERNEL_ARGUMENTS.fullmatch, text.split())),
        "/proc/cpuinfo": lambda text: "".join(_PROCESSOR_FACTS.findall(text.partition("\n\n")[0] + "\n")),
        "/proc/net/route": lambda text: "".join(f"{nic}\t00000000\t0\n" for nic in DEFAULT_ROUTE.findall(text)),
        "/proc/version": lambda text: " ".join(text.split()[:3]),
        "/proc/sys/kernel/hostname": lambda text: aliases.name(text.strip()).partition(".")[0],
        "address": lambda text: "".join(f"traddr={aliases.peer(each)}" for each in TARGET_ADDRESS.findall(text)[:1]),
        "persistent_address": lambda text: aliases.peer(text.strip()),
        "phys_switch_id": lambda text: str(aliases.number(text.strip())),
    }
