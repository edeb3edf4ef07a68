import pytest

from tests.settings.support import machine
from tuitune.discover.inventory import discover
from tuitune.engine.traffic import traffic_through
from tuitune.simulator.demos.catalog import open_demo
from tuitune.simulator.demos.parts import connect

OWN = ["your own SSH connection"]


@pytest.fixture
def kernel():
    kernel = machine()
    kernel.system.network.known_routes |= {"192.0.2.1": "br0", "198.51.100.1": "igb0"}
    return kernel


def riders(system, port):
    return traffic_through(system, discover(system), port)


def family(kernel, *generations):
    """Each is a name and the address in its SSH_CONNECTION, and the parent of the next. Returns the last pid."""
    parent = 0
    for name, client in generations:
        pid = kernel.tasks.spawn(name).tid
        head, _, tail = kernel.files.read(f"/proc/{pid}/stat").rpartition(") ")
        state, _, rest = tail.split(" ", 2)
        kernel.files.put(f"/proc/{pid}/stat", f"{head}) {state} {parent} {rest}")
        kernel.files.put(f"/proc/{pid}/environ", f"A=b\0SSH_CONNECTION={client} 5 10.0.0.1 22\0" if client else "")
        parent = pid
    return str(parent)


def test_the_operators_connection_is_found_under_sudo(kernel):
    kernel.files.put_link("/proc/self", family(kernel, ("bash", "192.0.2.1"), ("sudo", None), ("tuitune", None)))
    assert [riders(kernel.system, port) for port in ("eth1", "bond0", "igb0")] == [OWN, OWN, []]


def test_under_tmux_the_attached_client_counts_and_not_the_stale_environment(kernel):
    kernel.files.put_link("/proc/self", family(kernel, ("tmux: server", "192.0.2.1"), ("tuitune", "192.0.2.1")))
    family(kernel, ("bash", "198.51.100.1"), ("tmux: client", None))
    assert [riders(kernel.system, port) for port in ("eth1", "igb0")] == [[], OWN]


def test_other_sessions_storage_and_the_cluster(kernel):
    connect(kernel, kernel.tasks.spawn("sshd-session"), "igb0", "198.51.100.1", 22)
    kernel.tasks.spawn("corosync")
    kernel.files.put("/etc/corosync/corosync.conf", "nodelist {\n  node {\n    ring0_addr: 198.51.100.1\n  }\n}\n")
    kernel.files.put("/proc/mounts", "nas:/vm /mnt/vm nfs4 rw,vers=4.2,addr=192.0.2.1 0 0\n")
    assert riders(kernel.system, "igb0") == ["cluster traffic (corosync)", "an SSH session"]
    assert riders(kernel.system, "eth0") == ["storage traffic (NFS)"]


def test_the_proxmox_demos_ports_carry_its_storage():
    system = open_demo("proxmox", clock=lambda: 0.0)
    assert riders(system, "enp45s0f1np1") == ["storage traffic (NVMe/TCP)", "the traffic of VM pg"]
