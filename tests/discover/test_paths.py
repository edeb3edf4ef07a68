import pytest

from tuitune.discover.inventory import discover
from tuitune.discover.paths import PathFinder
from tuitune.discover.scope import OVERVIEW
from tuitune.discover.vm.storage import find_peers
from tuitune.model.devices import Irq, Nic
from tuitune.model.inventory import Inventory
from tuitune.model.layout import Link
from tuitune.model.selectors import parse_selector
from tuitune.model.tasks import Process, Thread, Vm
from tuitune.model.topology import Topology
from tuitune.simulator.demos.catalog import open_demo
from tuitune.system.memory import MemorySystem
from tuitune.system.services import Connection
from tuitune.system.tree import FileTree

QUEUE = Irq(30, "eth0-0", nic="eth0", queue=0)


def describe(inventory):
    def kind(hop):
        return (hop.nic and "queue") or hop.name[:4] if isinstance(hop, Irq) else hop.role or hop.name

    return {
        (path.consumer, path.via): [{kind(inventory.hops[key]) for key in stage} for stage in path.stages]
        for path in inventory.paths
    }


def find_paths(system, inventory, links):
    return PathFinder(system).find(inventory, links)


def demo(name, scope=OVERVIEW):
    return describe(discover(open_demo(name, clock=lambda: 0.0), scope))


def test_a_disk_and_a_tap_take_their_own_ways():
    assert demo("proxmox") == {
        ("vm:pg", "NVMe/TCP"): [{"queue"}, {"iothread"}, {"vcpu"}],
        ("vm:pg", "tap101i0 on vmbr0"): [{"queue"}, {"vhost"}, {"vcpu"}],
        ("container:dns", "veth105i0 on vmbr0"): [{"queue"}],
    }


def test_a_passed_through_function_skips_the_host_s_queues():
    assert demo("sriov")["vm:guest", "VF 0 passed through"] == [{"vfio"}, {"vcpu"}]


def test_a_link_by_hand():
    links = [Link(parse_selector("nic:bond0"), parse_selector(consumer)) for consumer in ("vm:pg", "process:absent")]
    paths = demo("proxmox", OVERVIEW._replace(links=frozenset(links)))
    assert paths["vm:pg", "linked by hand"] == [{"queue"}, {"iothread", "vhost"}, {"vcpu"}]
    assert len(paths) == 4


def test_proxmox_s_firewall_bridge_is_crossed():
    tree = FileTree()
    for name, own, peer in (("fwln1i0", 7, 8), ("fwpr1p0", 8, 7)):
        tree.put(f"/sys/class/net/{name}/ifindex", str(own))
        tree.put(f"/sys/class/net/{name}/iflink", str(peer))
    nics = (
        *(Nic("eth0"), Nic("tap1i0", "tun"), Nic("fwln1i0", "veth"), Nic("fwpr1p0", "veth")),
        Nic("fwbr1i0", "bridge", lower=("fwln1i0", "tap1i0")),
        Nic("vmbr0", "bridge", lower=("eth0", "fwpr1p0")),
    )
    vm = Vm("a", 5, (Thread(5, 5, "kvm", 1, role="emulator"),), taps=("tap1i0", "unattached"))
    (path,) = find_paths(
        MemorySystem(tree, "recorded"), Inventory(Topology(()), irqs=(QUEUE,), nics=nics, vms=(vm,)), ()
    )
    assert (path.nic, path.stages) == ("vmbr0", ((QUEUE.key,), (("thread", 5),)))


def test_sockets_lead_through_napi_threads_and_loopback_leads_nowhere():
    system = MemorySystem(FileTree(), "recorded")
    system.network.known_routes = {"192.0.2.9": "eth0", "192.0.2.10": "eth0", "127.0.0.1": "lo"}
    system.services.known_connections = [Connection(5, 5201, address, 40000) for address in system.network.known_routes]
    processes = (
        Process(5, "iperf3", (Thread(5, 5, "iperf3", 1),)),
        Process(6, "napi/eth0-8193", (Thread(6, 6, "napi/eth0-8193", 1),), kernel=True),
    )
    (path,) = find_paths(system, Inventory(Topology(()), irqs=(QUEUE,), nics=(Nic("eth0"),), processes=processes), ())
    assert path == ("eth0", "process:iperf3", "socket on port 5201", ((QUEUE.key,), (("thread", 6),), (("thread", 5),)))


@pytest.mark.parametrize(
    ("source", "peers"),
    [
        ("/dev/vg/disk", [("NVMe/TCP", "10.0.0.1"), ("NVMe/TCP", "10.0.1.1")]),
        ("/mnt/my san/a.raw", [("iSCSI", "10.0.2.1")]),
        ("/mnt/nas/a.raw", [("NFS", "10.0.3.1")]),
        ("/mnt/nasty/a.raw", []),
        ("rbd://10.0.4.1", [("Ceph RBD", "10.0.4.1")]),
        ("relative.raw", []),
    ],
)
def test_a_disk_is_followed_down_to_its_peers(source, peers):
    tree = FileTree()
    mounts = "/dev/nvme9n1 / ext4 rw 0 0\n/dev/sdb1 /mnt/my\\040san xfs rw 0 0\n"
    tree.put("/proc/mounts", f"{mounts}nas:/x /mnt/nas nfs4 rw,clientaddr=10.0.3.2,addr=10.0.3.1 0 0\n")
    tree.put("/sys/class/block/nvme9n1/device/transport", "pcie\n")
    tree.put_link("/dev/vg/disk", "../dm-3")
    tree.put("/sys/class/block/dm-3/slaves/nvme1n1", "")
    for number in (0, 1):
        controller = f"/sys/class/block/nvme1n1/device/nvme{number}"
        tree.put(f"{controller}/transport", "tcp\n")
        tree.put(f"{controller}/address", f"traddr=10.0.{number}.1,trsvcid=4420,host_traddr=10.9.9.9\n")
    partition = "/sys/devices/platform/host6/session2/target6:0:0/6:0:0:1/block/sdb/sdb1"
    tree.put(f"{partition}/partition", "1")
    tree.put_link("/sys/class/block/sdb1", partition)
    tree.put("/sys/class/iscsi_connection/connection2:0/persistent_address", "10.0.2.1\n")
    assert find_peers(tree, source) == peers


@pytest.mark.parametrize(("kind", "paths"), [("0x020000", 1), ("0x030000", 0)])
def test_a_whole_port_passed_through_has_a_path_and_a_gpu_has_none(kind, paths):
    tree, address = FileTree(), "0000:05:00.0"
    tree.put(f"/sys/bus/pci/devices/{address}/class", kind)
    irq = Irq(40, f"vfio-msix[0]({address})", pci=address)
    vm = Vm("a", 5, (Thread(6, 5, "kvm", 1, role="vcpu", vcpu=0),), vfio=(address,))
    found = find_paths(MemorySystem(tree, "recorded"), Inventory(Topology(()), irqs=(irq,), vms=(vm,)), ())
    assert [path.stages for path in found] == [((irq.key,), (("thread", 6),))] * paths
