import asyncio
import errno
import os

from tests.discover.sysroot import CARD, CPU, Sysroot
from tuitune.discover.inventory import Discoverer, discover
from tuitune.simulator.demos.catalog import open_demo
from tuitune.system.live.network import LiveNetwork
from tuitune.system.network import Ethtool, Interface
from tuitune.wording.interface_tree import interface_tree


def demo(name):
    return discover(open_demo(name, clock=lambda: 0.0))


def rated(speed, width, now=None):
    current = now or (speed, width)
    return {
        "max_link_speed": f"{speed} GT/s PCIe",
        "max_link_width": width,
        "current_link_speed": f"{current[0]} GT/s PCIe",
        "current_link_width": current[1],
    }


def test_stacks_resolve_to_their_ports_and_are_drawn_once():
    root = Sysroot()
    for index, name in enumerate(("eth10", "eth2")):
        root.nic(name, root.function(f"0000:01:00.{index}"))
    root.nic(
        "bond0", **{"bonding/mode": "active-backup 1", "bonding/slaves": "eth10 eth2", "bonding/active_slave": "eth2"}
    )
    root.nic("bond0.7", uevent="DEVTYPE=vlan\nIFINDEX=9", lower_bond0="")
    root.nic("br0", **{"brif/bond0": "", "brif/atap": ""})
    root.nic("atap", tun_flags="0x1002")
    root.nic("vx0", uevent="DEVTYPE=vxlan")
    root.system.network.known_interfaces["vx0"] = Interface("vx0", "vxlan", "bond0.7")
    inventory = root.discover()
    assert {inventory.ports_of(name) for name in ("bond0", "bond0.7", "br0", "vx0")} == {("eth2", "eth10")}
    bond = inventory.nic_by_name["bond0"]
    assert (bond.bond_mode, bond.active_port) == ("active-backup", "eth2")
    drawn = [branch.lines + branch.name for branch in interface_tree(inventory)]
    assert drawn == ["br0", "├ bond0", "│ ├ eth2", "│ └ eth10", "└ atap", "vx0", "└ bond0.7"]


def test_a_loop_in_a_damaged_recording_ends():
    root = Sysroot()
    root.nic("a", lower_b="")
    root.nic("b", lower_a="")
    assert [branch.name for branch in interface_tree(root.discover())] == ["a", "b"]


def test_every_pcie_hop_behind_a_switch():
    root = Sysroot()
    chain = ["0000:00:01.0", "0000:02:00.0", "0000:03:08.0", CARD]
    ratings = [rated(16.0, 16), rated(16.0, 16, now=(2.5, 16)), rated(16.0, 8), rated(16.0, 16, now=(16.0, 8))]
    for depth, rating in enumerate(ratings, 1):
        device = root.function(*chain[:depth], numa_node=-1, **rating)
    root.nic("eth0", device, speed=-1)
    [nic] = root.discover().nics
    found = [(link.address, link.is_slot_limited, link.is_degraded, round(link.gigabits)) for link in nic.links]
    assert found == [(CARD, True, False, 126), ("0000:02:00.0", False, True, 32)]
    assert (nic.node, nic.speed) == (None, None)
    root.put(device, **{"power/runtime_status": "suspended"})
    assert root.discover().nics[0].links == ()


def test_the_hottest_sensor_comes_with_its_own_limit():
    root = Sysroot()
    device = root.function(CARD)
    root.put(f"{device}/hwmon/hwmon3", temp1_input=51000, temp1_crit=105000, temp2_input=61600, temp2_max=70000)
    root.nic("eth0", device)
    [nic] = root.discover().nics
    assert (nic.temperature, nic.temperature_limit, nic.is_hot) == (62, 70, True)


def test_a_usb_nic_does_not_own_its_controllers_irqs():
    root = Sysroot()
    root.nic("enx0", root.function(CARD) + "/usb2/2-1/2-1:1.0")
    root.irqs("xhci_hcd", pci=CARD)
    inventory = root.discover()
    assert (inventory.nics[0].pci, inventory.irqs[0].nic) == (None, None)


def test_switchdev_vfs_have_representors_and_holders():
    inventory = demo("sriov")
    sriov = inventory.nic_by_name["enp3s0f0np0"].sriov
    held, free = sriov.functions
    assert (sriov.eswitch, sriov.lag) == ("switchdev", "active")
    assert (held.driver, held.vm, free.vm) == ("vfio-pci", inventory.vms[0].name, None)
    assert inventory.nic_by_name[held.representor].kind == "representor"
    assert held.representor not in inventory.queues


def test_only_roots_irqbalance_counts():
    root = Sysroot()

    def start(pid, uids):
        root.put(
            f"/proc/{pid}", stat=f"{pid} (irqbalance) S" + " 0" * 50, status=f"Name:\tirqbalance\nUid:\t{uids}\t0\t0"
        )

    start(7, "1000\t1000")
    start(8, "1000\t0")
    assert root.discover().host.irqbalance is None
    start(9, "0\t0")
    root.system.services.known_irqbalance_bans[9] = frozenset({40})
    assert root.discover().host.irqbalance == (9, {40})


def test_a_quiet_look_keeps_the_energy_preference_until_the_governor_changes():
    root = Sysroot(1)
    folder, discoverer = f"{CPU}/cpu0/cpufreq", Discoverer(root.system)
    root.put(folder, scaling_governor="powersave", energy_performance_preference="power")
    discoverer.discover()
    root.put(folder, energy_performance_preference="performance")
    assert discoverer.discover(quiet=True).power[0].energy_preference == "power"
    root.put(folder, scaling_governor="performance")
    assert discoverer.discover(quiet=True).power[0].energy_preference == "performance"


def test_cpus_that_share_a_governor():
    root = Sysroot()
    root.put(f"{CPU}/cpu0/cpufreq", scaling_governor="schedutil", related_cpus="0 1")
    assert [power.policy for power in root.discover().power.values()] == [{0, 1}, set()]


def test_netlink_answers_inside_an_event_loop_and_leaks_nothing():
    network = LiveNetwork()

    async def ask():
        return "lo" in network.interfaces(), network.route("127.0.0.1"), network.ethtool("no-such-nic")

    assert asyncio.run(ask()) == (True, "lo", Ethtool({}, {}, errno.ENODEV))
    before = len(os.listdir("/proc/self/fd"))
    for _ in range(3):
        asyncio.run(ask())
        network.queue_irqs()
        assert network.eswitch_mode("ffff:ff:1f.7") is None
    assert len(os.listdir("/proc/self/fd")) <= before
    assert network.route("localhost") is None
