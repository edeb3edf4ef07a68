"""The wide snapshot notices a change of each kind, and is steady when nothing changes."""

import os
import re

import pytest

from tests.lab import kernel, network
from tests.lab.shell import ON_LINUX_6_1, background, read, sh, wait_until, write
from tests.lab.snapshot import assert_unchanged, difference, wide_snapshot

GROUP = "/sys/fs/cgroup/planted"
# A command, and a line of the difference that only it causes.
PLANTED = {
    "echo 5 >/sys/class/net/eth0/napi_defer_hard_irqs": "eth0 sysfs napi_defer_hard_irqs: 0 -> 5",
    "echo 64 >/sys/class/net/eth0/queues/rx-2/rps_flow_cnt": "eth0 sysfs queues/rx-2/rps_flow_cnt: 0 -> 64",
    "echo 2 >/proc/sys/net/ipv4/conf/eth0/arp_ignore": "sysctl net/ipv4/conf/eth0/arp_ignore: 0 -> 2",
    "echo 1400 >/proc/sys/net/ipv6/conf/eth0/mtu": "sysctl net/ipv6/conf/eth0/mtu: 1500 -> 1400",
    "echo 9 >/proc/sys/net/ipv6/neigh/eth0/ucast_solicit": "sysctl net/ipv6/neigh/eth0/ucast_solicit: 3 -> 9",
    "ethtool -C eth0 rx-usecs 50": "eth0 ethtool Coalesce.* rx-usecs: 3 -> 50",
    "ethtool -G eth2 rx 512": "eth2 ethtool Ring.* RX: 256 -> 512",
    "ethtool -K eth0 gro off": "eth0 ethtool Features: generic-receive-offload: on -> off",
    "ethtool -A eth2 autoneg off": "eth2 ethtool Pause.* Autonegotiate: on -> off",
    "ethtool --set-priv-flags eth0 legacy-rx on": "eth0 ethtool Private flags: legacy-rx: off -> on",
    "ethtool -L eth0 combined 4": "eth0 ethtool Channel.* Combined: 8 -> 4",
    "ethtool -X eth0 equal 2": "eth0 RSS table: .* -> (01)+$",
    "ethtool -N eth0 rx-flow-hash udp4 sdfn": "eth0 RSS fields of udp4: 0x30 -> 0xf0",
    "ip link set eth0 gso_max_segs 100": "eth0 link gso_max_segs: 65535 -> 100",
    "ip link set eth1 vf 0 vlan 7": "eth1 link vfinfo_list 0 vlan_list 0 vlan: .* -> 7",
    "ip address add 10.9.0.1/24 dev eth0": "eth0 address .*10.9.0.1.* -> present",
    "ip route add fd09::/64 dev eth0 table 9": "route .*fd09::/64.* table 9.* -> present",
    "ip rule add fwmark 9 table 9": "rule .*fwmark 0x9.* -> present",
    "ip -6 rule add fwmark 8 table 9": "IPv6 rule .*fwmark 0x8.* -> present",
    "ip neighbour add 10.9.0.2 lladdr 02:00:00:00:00:09 dev eth0": "neighbour .*10.9.0.2.* -> present",
    "tc qdisc replace dev eth2 root pfifo limit 77": "eth2 qdisc root: .* -> .*limit 77p",
    "tc qdisc add dev eth0 clsact; tc filter add dev eth0 egress matchall action pass": "eth0 tc filter .*matchall",
    "bridge -n planted vlan add dev br0 vid 9 self": "netns planted bridge vlan .*vlan 9.* -> present",
    "ip -n planted link set br0 mtu 1300": "netns planted br0 sysfs mtu: 1500 -> 1300",
    "nsenter -t $held -n ip link set lo mtu 1301": r"netns of \d+ lo sysfs mtu: 65536 -> 1301",
    "echo none >/sys/class/net/eth1/device/virtfn0/driver_override": "pci .* driver_override: .* -> none",
    "echo 5 >/proc/irq/$irq/smp_affinity": "irq eth2-rx-0 allowed: .* -> 0,2",
    "echo 7 >/proc/irq/$other_irq/smp_affinity_list": "irq eth2-tx-0 effective: 1 -> 7",
    f"echo 0 >{GROUP}/cpuset.mems": f"{GROUP}/cpuset.mems:  -> 0",
    "taskset -p 3 $held": r"thread \d+ sleep mask: .* -> \[0, 1\]",
    "chrt --batch -p 0 $held; renice 4 $held": "thread .* -> policy 3, priority 0, nice 4",
    "taskset -p f $contained": r"thread \d+ sleep mask in a widened cpuset: .* -> \[0, 1, 2, 3\]",
    "taskset -p 40 $(pgrep napi/eth2)": r"thread napi/eth2 0 mask: .* -> \[6\]",
    "echo 1 >/sys/devices/system/cpu/cpu3/cpuidle/state2/disable": ".*cpu3/cpuidle/state2/disable: 0 -> 1",
    "echo 2 >/proc/sys/vm/nr_hugepages": ".*node0/hugepages/hugepages-2048kB/nr_hugepages: 0 -> 2",
    "echo 31 >/sys/module/nvme_core/parameters/io_timeout": ".*nvme_core/parameters/io_timeout: 30 -> 31",
}


def test_a_planted_change_of_each_kind_is_noticed(igb, e1000e, cleanup):
    sh(f"""mkdir {GROUP}; echo 0-3 >{GROUP}/cpuset.cpus; echo 1 >/sys/class/net/eth2/threaded
           ip netns add planted; ip -n planted link add br0 type bridge vlan_filtering 1""")
    cleanup.callback(
        sh,
        f"""rmdir {GROUP}; ip netns delete planted; ip rule delete fwmark 9; ip -6 rule delete fwmark 8
            echo 0 >/sys/devices/system/cpu/cpu3/cpuidle/state2/disable; echo 0 >/proc/sys/vm/nr_hugepages
            echo 30 >/sys/module/nvme_core/parameters/io_timeout""",
    )
    network.make_vfs("eth1", 1)
    held = cleanup.enter_context(background("unshare", "--net", "sleep", 600))
    contained = cleanup.enter_context(background("sleep", 600))
    wait_until(lambda: read(f"/proc/{held.pid}/comm") == "sleep", "the new namespace")
    write(f"{GROUP}/cgroup.procs", contained.pid)
    write(f"/proc/irq/{kernel.irq('eth2-tx-0')}/smp_affinity_list", 1)
    before = wide_snapshot()
    assert_unchanged(before)

    irqs = f"irq={kernel.irq('eth2-rx-0')} other_irq={kernel.irq('eth2-tx-0')}"
    sh("\n".join([f"held={held.pid} contained={contained.pid} {irqs}", *PLANTED]))
    changes = difference(before, wide_snapshot())
    missed = [command for command, line in PLANTED.items() if not re.search(f"^{line}", changes, re.MULTILINE)]
    # Linux 6.1 does not remember a request for the whole cpuset, so there it changes nothing.
    assert missed == (["taskset -p f $contained"] if ON_LINUX_6_1 else []), f"{missed} not in:\n{changes}"


@pytest.mark.both_kernels
def test_taking_it_leaves_a_pin_inside_a_cpuset(cleanup):
    sh(f"mkdir {GROUP}; echo 0-3 >{GROUP}/cpuset.cpus")
    cleanup.callback(os.rmdir, GROUP)
    with background("sleep", 600) as pinned:
        write(f"{GROUP}/cgroup.procs", pinned.pid)
        os.sched_setaffinity(pinned.pid, {2})
        assert wide_snapshot()[f"thread {pinned.pid} sleep mask"] == [2]
        assert kernel.affinity(pinned.pid) == {2}


def test_a_link_flap_under_a_bond_changes_nothing(bond):
    before = wide_snapshot()
    sh("ethtool --negotiate eth2")
    assert_unchanged(before)
