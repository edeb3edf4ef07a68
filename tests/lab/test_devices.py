"""tuitune's own readers, against ip, ethtool and lstopo on a real kernel."""

import json
import re
import sys

import pytest

from tests.lab import kernel
from tests.lab.shell import run, sh
from tuitune.discover.cpu.hwloc import parse_lstopo
from tuitune.discover.cpu.sysfs_topology import read_sysfs_topology
from tuitune.discover.inventory import discover
from tuitune.discover.scope import Part, Scope
from tuitune.system.live.lstopo import run_lstopo
from tuitune.system.live.system import LiveSystem

DEVICES = Scope(Part.IRQS | Part.NIC_DETAILS)


def ethtool(option, nic):
    """Each label's numbers: the limit first, where there is one."""
    found = {}
    for label, number in re.findall(r"^([\w -]+):\s+(\d+)$", run("ethtool", option, nic).stdout, re.MULTILINE):
        found.setdefault(label, []).append(int(number))
    return found


def test_both_topology_readers_see_the_guest():
    topology = parse_lstopo(run_lstopo()).topology
    assert [cpu[:3] for cpu in topology.cpus] == [(cpu, cpu // 2, cpu // 4) for cpu in range(8)]
    assert read_sysfs_topology(LiveSystem().files, topology.online) == topology


@pytest.mark.both_kernels
def test_a_port_reads_as_ethtool_and_ip_print_it(igb):
    sh("ethtool -L eth0 combined 3; ethtool -G eth0 rx 512; ethtool -C eth0 rx-usecs 42; ip link set eth0 mtu 4000")
    inventory = discover(LiveSystem(), DEVICES)
    nic = inventory.nic_by_name["eth0"]
    [link] = json.loads(run("ip", "-j", "-d", "link", "show", "eth0").stdout)
    assert (nic.mtu, nic.limits["mtu"], nic.limits["min-mtu"]) == (4000, link["max_mtu"], link["min_mtu"])
    assert [nic.limits["combined"], nic.ethtool["combined"]] == ethtool("-l", "eth0")["Combined"] == [8, 3]
    assert [nic.limits["rx-ring"], nic.ethtool["rx-ring"]] == ethtool("-g", "eth0")["RX"] == [4096, 512]
    coalescing = {word: [nic.ethtool[word]] for word in nic.ethtool if word.endswith(("usecs", "frames"))}
    assert coalescing == ethtool("-c", "eth0")
    assert (nic.ethtool["rx-usecs"], "adaptive-rx" in nic.ethtool) == (42, False)
    assert (nic.pci, nic.driver) == (kernel.pci_address("eth0"), "igb")
    assert [(each.address, each.speed) for each in nic.links] == [(nic.pci, 2.5)]
    assert list(inventory.queues["eth0"]) == [0, 1, 2]


@pytest.mark.both_kernels
def test_managed_irqs_are_known_without_a_write(igb):
    movable = {irq.name: irq.movable for irq in discover(LiveSystem(), DEVICES).irqs}
    assert (movable["nvme0q1"], movable["eth0-TxRx-0"]) == (False, True)


def test_vfs_read_as_ip_prints_them(vfs):
    sh("ip link set eth0 vf 1 mac 02:00:00:00:00:07 vlan 40 qos 3 spoofchk off trust on")
    system = LiveSystem()
    sriov = discover(system, DEVICES).nic_by_name["eth0"].sriov
    assert [(vf.pci, vf.driver, vf.vlan) for vf in sriov.functions] == [(vfs[0], "vfio-pci", 0), (vfs[1], None, 40)]
    config = system.network.interfaces()["eth0"].vfs[1]
    assert (config.mac, config.qos, config.spoofchk, config.trust) == ("02:00:00:00:00:07", 3, False, True)


def test_stacking_and_routes(bond, cleanup):
    sh("ip address add 10.9.0.1/24 dev vmbr0; ip link add vx0 type vxlan id 5 remote 10.9.0.2 dstport 4789")
    cleanup.callback(sh, "ip link delete vx0")
    inventory = discover(LiveSystem(), DEVICES)
    nics = inventory.nic_by_name
    assert [nics[name].kind for name in ("vx0", "vmbr0", "bond0.10", "bond0")] == ["vxlan", "bridge", "vlan", "bond"]
    assert (nics["bond0.10"].vlan, nics["bond0"].bond_mode, nics["bond0"].active_port) == (10, "active-backup", "eth0")
    assert (nics["eth0"].speed, nics["eth0"].up) == (1000, True)
    assert inventory.ports_of("vx0") == ("eth0", "eth2")


def test_finding_a_ports_queues_needs_no_netlink(igb):
    script = """import sys
from tuitune.discover.inventory import discover
from tuitune.discover.scope import Part, Scope
from tuitune.system.live.system import LiveSystem
print(len(discover(LiveSystem(), Scope(Part.IRQS)).queues["eth0"]), "pyroute2" in sys.modules)"""
    assert run(sys.executable, "-c", script).stdout.split() == ["8", "False"]
