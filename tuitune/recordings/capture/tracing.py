"""A system that answers as another does, and notes every answer."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from posixpath import join, normpath, split

from tuitune.model.memory import Memory
from tuitune.recordings.capture.contents import Contents
from tuitune.system.base import Control, System
from tuitune.system.files import Files, FileStat
from tuitune.system.network import Ethtool, Interface, Network, QueueIrq
from tuitune.system.services import Connection, QemuThreads, Services

_MAX_LINKS = 40


class TracedSystem(System):
    """Hides lstopo, whose XML is full of serial numbers, so that the same topology is read from sysfs."""

    def __init__(self, system: System) -> None:
        self.seen = Contents(uid=system.uid, simulated=system.provenance == "simulated")
        self.provenance, self.uid = system.provenance, system.uid
        self.why_read_only = "a capture changes nothing"
        self.files = _TracedFiles(system.files, self.seen)
        self.network = _TracedNetwork(system.network, self.seen.network)
        self.services = _TracedServices(system.services, self.seen.services)
        self._system = system

    @property
    def state_dir(self) -> Path:
        return self._system.state_dir

    def now(self) -> float:
        return self._system.now()

    def sleep(self, seconds: float) -> None:
        self._system.sleep(seconds)

    def _control(self) -> Control:
        return self.control


class _TracedFiles(Files):
    """Notes sysfs by its real paths and the links that lead there, so that a later release may come another way."""

    def __init__(self, files: Files, seen: Contents) -> None:
        self._files = files
        self._seen = seen
        self._real_paths = {"/sys": "/sys", "/": "/"}

    def read(self, path: str) -> str:
        text = self._seen.files[self._real(path)] = self._files.read(path)
        return text

    def untrusted_text(self, path: str, most_bytes: int, *, owner: int | None = None) -> str | None:
        if (text := self._files.untrusted_text(path, most_bytes, owner=owner)) is not None:
            self._seen.files[self._real(path)] = text
        return text

    def names(self, path: str) -> list[str]:
        if names := self._files.names(path):
            directory = self._real(path)
            self._seen.entries.update(f"{directory}/{name}" for name in names)
        return names

    def link(self, path: str) -> str | None:
        if (target := self._files.link(path)) is not None:
            self._real(path)
        return target

    def stat(self, path: str) -> FileStat | None:
        if stat := self._files.stat(path):
            self._seen.entries.add(self._real(path))
            self._seen.stats[self._real(path)] = stat
        return stat

    def resolve(self, path: str) -> str:
        self.stat(path)
        return self._files.resolve(path)

    def _real(self, path: str, followed: int = 0) -> str:
        if not path.startswith("/sys/"):
            return normpath(path)
        if path not in self._real_paths:
            parent, name = split(path)
            parent = self._real(parent, followed)
            real = normpath(join(parent, name))
            if followed < _MAX_LINKS and (target := self._files.link(real)) is not None:
                self._seen.links[real] = target
                real = self._real(normpath(join(parent, target)), followed + 1)
            self._real_paths[path] = real
        return self._real_paths[path]


class _TracedNetwork(Network):
    def __init__(self, network: Network, seen: Network) -> None:
        self._network = network
        self._seen = seen

    def interfaces(self) -> Mapping[str, Interface]:
        self._seen.known_interfaces = dict(self._network.interfaces())
        return self._seen.interfaces()

    def ethtool(self, nic: str) -> Ethtool:
        self._seen.known_ethtool[nic] = self._network.ethtool(nic)
        return self._seen.ethtool(nic)

    def queue_irqs(self) -> list[QueueIrq]:
        self._seen.known_queue_irqs = self._network.queue_irqs()
        return self._seen.queue_irqs()

    def eswitch_mode(self, pci: str) -> str | None:
        if mode := self._network.eswitch_mode(pci):
            self._seen.known_eswitch_modes[pci] = mode
        return mode

    def route(self, address: str) -> str | None:
        if nic := self._network.route(address):
            self._seen.known_routes[address] = nic
        return nic


class _TracedServices(Services):
    def __init__(self, services: Services, seen: Services) -> None:
        self._services = services
        self._seen = seen

    def lstopo(self) -> None:
        return None

    def qemu_threads(self, pid: int, socket_path: str) -> QemuThreads | None:
        if answer := self._services.qemu_threads(pid, socket_path):
            self._seen.known_qemu_threads[pid] = answer
        return answer

    def connections(self, pids: frozenset[int]) -> list[Connection]:
        found = self._services.connections(pids)
        self._seen.known_connections += found
        return found

    def irqbalance_bans(self, pid: int) -> frozenset[int] | None:
        if (bans := self._services.irqbalance_bans(pid)) is not None:
            self._seen.known_irqbalance_bans[pid] = bans
        return bans

    def page_nodes(self, pid: int, addresses: Sequence[int]) -> bytes:
        return self._services.page_nodes(pid, addresses)

    def recorded_memory(self, pid: int) -> Memory | None:
        return self._services.recorded_memory(pid)
