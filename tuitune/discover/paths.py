"""Which NIC feeds which VM, container or process, and through which IRQs and threads."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, cached_property, partial

from tuitune.discover.groups.veths import End, read_end, read_inner_ends
from tuitune.discover.sysfs import PCI_DIR
from tuitune.discover.vm.storage import Peer, find_peers
from tuitune.model.errors import InputError
from tuitune.model.groups import Group
from tuitune.model.inventory import Hop, HopKey, Inventory, Path
from tuitune.model.layout import Link
from tuitune.model.matching import match
from tuitune.model.naming import selector_for_group, selector_for_process, selector_for_vm
from tuitune.model.selectors import Selector
from tuitune.model.tasks import NAPI_PREFIX, Thread, Vm
from tuitune.system.base import System

Stages = tuple[tuple[HopKey, ...], ...]

# A server's thousands of clients come through the same few interfaces.
_ROUTES_A_PROCESS = 16
_NETWORK_CLASS = "0x02"
DEFAULT_ROUTE = re.compile(r"^(\S+)\t00000000\t", re.MULTILINE)
_SWITCHES = ("bridge", "openvswitch")


class PathFinder:
    """Keeps routes, disks' peers and sockets, which are slow to read, until `find` starts afresh."""

    def __init__(self, system: System) -> None:
        self._system = system
        self._routes: dict[str, str | None] = {}
        self._peers: dict[str, list[Peer]] = {}
        self._remotes: dict[int, dict[str, int]] = {}
        self._inner_ends: dict[Group, list[End]] = {}
        self._end_of = cache(partial(read_end, system.files))

    def find(self, inventory: Inventory, links: Iterable[Link]) -> tuple[Path, ...]:
        self._routes, self._peers, self._remotes, self._inner_ends = {}, {}, {}, {}
        self._end_of.cache_clear()
        return self.update(inventory, links)

    def update(
        self, inventory: Inventory, links: Iterable[Link], *, sockets_of: Iterable[int] = ()
    ) -> tuple[Path, ...]:
        """Reads only what is new, and the sockets of these processes."""
        for pid in sockets_of:
            self._remotes.pop(pid, None)
        interfaces = _Interfaces(self._system, inventory, self._end_of)
        paths = [path for vm in inventory.vms for path in self._to_vm(vm, interfaces)]
        paths += self._to_containers(interfaces)
        paths += self._to_processes(interfaces)
        paths += filter(None, (interfaces.by_hand(link) for link in sorted(links, key=str)))
        return tuple(dict.fromkeys(paths))

    def _to_vm(self, vm: Vm, interfaces: "_Interfaces") -> Iterator[Path]:
        consumer = str(selector_for_vm(vm, interfaces.inventory))
        vcpus = [thread for thread in vm.threads if thread.role == "vcpu"]
        main = [thread for thread in vm.threads if thread.tid == vm.pid]
        vhosts = [thread for thread in vm.threads if thread.role == "vhost"]
        for disk in vm.disks:
            serving = [thread for thread in vm.threads if thread.iothread == disk.iothread] if disk.iothread else main
            for peer in self._peers_of(disk.source):
                if nic := self._uplink(peer.address, interfaces):
                    yield interfaces.path(nic, consumer, peer.protocol, serving, vcpus)
        for tap in vm.taps:
            if nic := interfaces.uplink_of_tap(tap):
                yield interfaces.path(nic, consumer, f"{tap} on {nic}", vhosts or main, vcpus)
        for address in vm.vfio:
            stages = _stages(match(Selector("pci", address), interfaces.inventory), vcpus)
            if function := interfaces.functions.get(address):
                nic, number = function
                yield Path(nic, consumer, f"VF {number} passed through", stages)
            elif (self._system.files.text(f"{PCI_DIR}/{address}/class") or "").startswith(_NETWORK_CLASS):
                yield Path(address, consumer, f"port {address} passed through", stages)

    def _to_containers(self, interfaces: "_Interfaces") -> Iterator[Path]:
        """The last stage has only the threads that are known, which are the busy and the pinned."""
        for container, processes in interfaces.inventory.groups.items():
            if container.kind != "container" or not interfaces.veths_to_namespaces:
                continue
            if container not in self._inner_ends:
                self._inner_ends[container] = read_inner_ends(self._system.files, processes[0].pid)
            consumer = str(selector_for_group(container, interfaces.inventory))
            threads = [thread for process in processes for thread in process.threads]
            for veth in filter(None, map(interfaces.veths_to_namespaces.get, self._inner_ends[container])):
                if nic := interfaces.uplink_of_tap(veth):
                    yield interfaces.path(nic, consumer, f"{veth} on {nic}", threads)
                elif nic := interfaces.default_uplink:
                    yield interfaces.path(nic, consumer, f"{veth}, routed", threads)

    def _to_processes(self, interfaces: "_Interfaces") -> Iterator[Path]:
        inventory = interfaces.inventory
        processes = [
            process
            for process in inventory.processes
            if process.threads and not process.kernel and process.pid not in inventory.vm_of_thread
        ]
        self._read_sockets({process.pid for process in processes})
        for process in processes:
            ports: dict[str | None, int] = {}
            for address, port in self._remotes[process.pid].items():
                ports.setdefault(self._uplink(address, interfaces), port)
            consumer = str(selector_for_process(process, inventory))
            for nic in sorted(filter(None, ports)):
                yield interfaces.path(nic, consumer, f"socket on port {ports[nic]}", process.threads)

    def _read_sockets(self, pids: set[int]) -> None:
        fresh = frozenset(pids - self._remotes.keys())
        self._remotes = {pid: self._remotes.get(pid, {}) for pid in pids}
        for connection in self._system.services.connections(fresh) if fresh else ():
            remotes = self._remotes.get(connection.pid or 0)
            if remotes is not None and len(remotes) < _ROUTES_A_PROCESS:
                # The lower port is the service's; the other changes with every connection.
                remotes.setdefault(connection.remote_address, min(connection.local_port, connection.remote_port))

    def _peers_of(self, source: str | None) -> list[Peer]:
        if source and source not in self._peers:
            self._peers[source] = find_peers(self._system.files, source)
        return self._peers.get(source or "", [])

    def _uplink(self, address: str, interfaces: "_Interfaces") -> str | None:
        if address not in self._routes:
            self._routes[address] = self._system.network.route(address)
        nic = self._routes[address]
        return nic if nic and interfaces.ports(nic) else None


class _Interfaces:
    """One inventory's interfaces, followed down to their ports."""

    def __init__(self, system: System, inventory: Inventory, end_of: Callable[[str], End]) -> None:
        self.inventory = inventory
        self._end_of = end_of
        self._files = system.files
        self._ports: dict[str, tuple[str, ...]] = {}
        self._inbound: dict[str, Stages] = {}

    def ports(self, nic: str) -> tuple[str, ...]:
        if nic not in self._ports:
            self._ports[nic] = self.inventory.ports_of(nic)
        return self._ports[nic]

    def path(self, nic: str, consumer: str, via: str, *stages: Sequence[Thread]) -> Path:
        """Starts with the queues' IRQs and, where NAPI is threaded, its threads."""
        if nic not in self._inbound:
            pollers = [thread for port in self.ports(nic) for thread in self._pollers.get(port, ())]
            self._inbound[nic] = _stages(match(Selector("nic", nic), self.inventory), pollers)
        return Path(nic, consumer, via, self._inbound[nic] + _stages(*stages))

    def uplink_of_tap(self, tap: str) -> str | None:
        """A macvtap rides on its port. Proxmox's firewall puts a bridge of its own and a veth pair in the way."""
        switch = self._switches.get(tap, tap)
        if self.ports(switch):
            return switch
        inner = self.inventory.nic_by_name.get(switch)
        outer = (self._switches.get(self._veth_peers.get(member, "")) for member in (inner.lower if inner else ()))
        return next((bridge for bridge in outer if bridge and self.ports(bridge)), None)

    def by_hand(self, link: Link) -> Path | None:
        try:
            sources, consumers = match(link.source, self.inventory), match(link.consumer, self.inventory)
        except InputError:  # two VMs have come to share the name
            return None
        if not (sources and consumers):
            return None
        roles = [hop.role if isinstance(hop, Thread) else None for hop in consumers]
        carriers = [hop for hop, role in zip(consumers, roles, strict=True) if role in ("vhost", "iothread")]
        vcpus = [hop for hop, role in zip(consumers, roles, strict=True) if role == "vcpu"]
        stages = _stages(sources, carriers, vcpus) if vcpus else _stages(sources, consumers)
        return Path(link.source.name, str(link.consumer), "linked by hand", stages)

    @cached_property
    def functions(self) -> dict[str, tuple[str, int]]:
        """Each virtual function's port and number, by PCI address."""
        return {
            function.pci: (nic.name, function.number)
            for nic in self.inventory.nics
            for function in (nic.sriov.functions if nic.sriov else ())
            if function.pci
        }

    @cached_property
    def _switches(self) -> dict[str, str]:
        return {member: nic.name for nic in self.inventory.nics if nic.kind in _SWITCHES for member in nic.lower}

    @cached_property
    def default_uplink(self) -> str | None:
        """Docker's bridge has no port, and many pods have no bridge: the host routes for them."""
        routes = DEFAULT_ROUTE.findall(self._files.text("/proc/net/route") or "")
        return next(filter(self.ports, routes), None)

    @cached_property
    def veths_to_namespaces(self) -> dict[End, str]:
        """By what their other ends say of themselves."""
        return {(peer, own): name for (own, peer), name in self._veth_ends.items() if name not in self._veth_peers}

    @cached_property
    def _veth_peers(self) -> dict[str, str]:
        ends = self._veth_ends
        # Both ends must agree, because a peer in another namespace is numbered there.
        return {name: ends[peer, own] for (own, peer), name in ends.items() if (peer, own) in ends and own != peer}

    @cached_property
    def _veth_ends(self) -> dict[End, str]:
        ends = {self._end_of(nic.name): nic.name for nic in self.inventory.nics if nic.kind == "veth"}
        return {end: name for end, name in ends.items() if all(end)}

    @cached_property
    def _pollers(self) -> dict[str, list[Thread]]:
        pollers: dict[str, list[Thread]] = {}
        for process in self.inventory.processes:
            if process.kernel and process.name.startswith(NAPI_PREFIX):
                pollers.setdefault(process.name[5:].rpartition("-")[0], []).extend(process.threads)
        return pollers


def _stages(*stages: Sequence[Hop]) -> Stages:
    return tuple(tuple(hop.key for hop in stage) for stage in stages if stage)
