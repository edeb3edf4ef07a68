"""What would suffer if an interface went away for a few seconds."""

import re
from collections.abc import Iterator
from functools import cache

from tuitune.discover.vm.storage import find_peers
from tuitune.model.inventory import Inventory
from tuitune.model.text import printable
from tuitune.system.base import System
from tuitune.system.files import Files

_OWN_SSH = "your own SSH connection"
_DAEMONS = {
    "an SSH session": ("sshd", "sshd-session", "dropbear"),
    "the Proxmox web interface": ("pveproxy worker",),
    "storage traffic (Ceph)": ("ceph-osd", "ceph-mon", "ceph-mds"),
    "storage traffic (Gluster)": ("glusterfs", "glusterfsd"),
    "cluster traffic (etcd)": ("etcd",),
    "cluster traffic (Kubernetes)": ("kubelet",),
}
# A multiplexer's server, to its clients.
_MULTIPLEXERS = {"tmux: server": "tmux: client", "screen": "screen", "SCREEN": "screen"}
_SSH_CLIENT = re.compile(r"(?:^|\0)SSH_CONNECTION=([^\s%\0]+)")
_RING_ADDRESS = re.compile(r"^\s*ring[0-9]_addr\s*:\s*(\S+)", re.MULTILINE)
_NAMED_VMS = 3


def describe_interruption(system: System, inventory: Inventory, port: str) -> str:
    """The end of a sentence that begins with the change."""
    users = traffic_through(system, inventory, port)
    return f"interrupts traffic on {port}{', which carries ' if users else ''}{' and '.join(users)}."


def traffic_through(system: System, inventory: Inventory, port: str) -> list[str]:
    """Phrases that are safe to print, the gravest first."""

    def passes(nic: str | None) -> bool:
        return nic is not None and port in _stack(nic, inventory)

    @cache
    def is_behind(address: str) -> bool:
        return passes(system.network.route(address))

    users = [phrase for phrase, address in _peers(system, inventory) if is_behind(address)]
    guests = {path.consumer[3:] for path in inventory.paths if path.consumer.startswith("vm:") and passes(path.nic)}
    if len(guests) > _NAMED_VMS:
        users.append(f"the traffic of {len(guests)} VMs")
    elif guests:
        users.append(f"the traffic of VM {', '.join(sorted(guests))}")
    return [printable(phrase) for phrase in dict.fromkeys(users)]


def _stack(nic: str, inventory: Inventory) -> set[str]:
    """An interface with all that is beneath it, down to the port of a VF."""
    stack = set[str]().union(*inventory.layers_from(nic))
    parents = {vf.nic: port.name for port in inventory.nics if port.sriov for vf in port.sriov.functions}
    return stack | {parents[name] for name in stack if name in parents}


def _peers(system: System, inventory: Inventory) -> Iterator[tuple[str, str]]:
    """Each phrase with an address that it talks to."""
    files = system.files
    own = _own_ssh_clients(files, inventory)
    yield from ((_OWN_SSH, address) for address in own)
    mounts = [line.split() for line in (files.text("/proc/mounts") or "").splitlines()]
    shares = [f"{fields[1]}/" for fields in mounts if len(fields) > 2 and fields[2].startswith("nfs")]
    disks = [disk.source for vm in inventory.vms for disk in vm.disks if disk.source]
    for source in (*(f"/dev/{name}" for name in sorted(files.names("/sys/class/block"))), *shares, *disks):
        yield from ((f"storage traffic ({peer.protocol})", peer.address) for peer in find_peers(files, source))
    if "corosync" in inventory.processes_by_name:
        # Its sockets are not connected, so only its configuration knows the peers.
        rings = _RING_ADDRESS.findall(files.text("/etc/corosync/corosync.conf") or "")
        yield from (("cluster traffic (corosync)", address) for address in rings)
    named = inventory.processes_by_name
    daemons = {each.pid: phrase for phrase, names in _DAEMONS.items() for name in names for each in named.get(name, ())}
    for connection in system.services.connections(frozenset(daemons)) if daemons else ():
        phrase = daemons[connection.pid or 0]
        if not (connection.remote_address in own and "SSH" in phrase):
            yield phrase, connection.remote_address


def _own_ssh_clients(files: Files, inventory: Inventory) -> set[str]:
    """sudo hides SSH_CONNECTION, but an ancestor has it. Inside tmux it is stale, and the attached clients know."""
    chain = _ancestry(files, files.link("/proc/self") or "")
    client_names = {_MULTIPLEXERS.get(files.text(f"/proc/{pid}/comm") or "") for pid in chain}
    clients = [str(each.pid) for name in client_names if name for each in inventory.processes_by_name.get(name, ())]
    if any(client_names):
        chain = [pid for client in clients if client not in chain for pid in _ancestry(files, client)]
    return {address for pid in chain for address in _SSH_CLIENT.findall(files.text(f"/proc/{pid}/environ") or "")}


def _ancestry(files: Files, pid: str) -> list[str]:
    chain: list[str] = []
    while pid and pid not in chain and (stat := files.text(f"/proc/{pid}/stat")):
        chain.append(pid)
        pid = stat.rpartition(")")[2].split()[1]
    return chain
