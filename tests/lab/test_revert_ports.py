"""After a revert a port is as if the apply had never happened. Where it could not be, the apply is refused."""

import errno
import os
from pathlib import Path

import pytest
from pyroute2.netlink.exceptions import NetlinkError

from tests.lab import kernel, network
from tests.lab.shell import ON_LINUX_6_1, read, run, sh, write
from tests.lab.snapshot import assert_unchanged, wide_snapshot
from tuitune.engine.revert import revert
from tuitune.system.live.netlink import sockets as netlink
from tuitune.system.live.system import LiveSystem

EVERYTHING = '[pin]\n"nic:eth0" = "5"\n[nic.eth0]\nmtu = 9000\nrx-ring = 1024\nrx-usecs = 50\nrps = "2-3"'
SWAP = """ip link set eth0 down; ip link set eth0 name spare; ip link set eth1 name eth0; ip link set spare name eth1"""


@pytest.fixture
def tenant(igb):
    # IPv6 takes the link's MTU when the link first comes up.
    network.wait_for_link(igb)
    sh("ip netns add tenant")
    yield "tenant"
    sh("ip netns delete tenant")


@pytest.fixture
def vf(igb):
    """The interface of eth0's first VF."""
    sh("modprobe -a igbvf vfio" + (" vfio_virqfd" if ON_LINUX_6_1 else ""))
    address = network.make_vfs(igb, 2)[0]
    yield os.listdir(f"/sys/bus/pci/devices/{address}/net")[0]
    sh("modprobe -r igbvf")


def round_trip(tuitune, layout, meanwhile=lambda: None):
    before = wide_snapshot()
    tuitune("apply", tuitune.layout(layout), "--yes")
    meanwhile()
    tuitune("revert")
    assert_unchanged(before)


def assert_refused(tuitune, layout, reason):
    before, history = wide_snapshot(), tuitune.json("history")
    refusal = tuitune("apply", tuitune.layout(layout), "--yes", status=1).stderr
    assert "could not be reverted" in refusal
    assert reason in refusal
    assert tuitune.json("history") == history
    assert_unchanged(before)


def rss_queues(nic):
    rows = [line for line in sh(f"ethtool -x {nic}").splitlines() if line.split(":")[0].strip().isdecimal()]
    return [int(queue) for row in rows for queue in row.split()[1:]]


@pytest.mark.both_kernels
@pytest.mark.parametrize(
    ("away", "back"),
    [
        ("ip link set eth0 down; ip link set eth0 name lan0", "ip link set lan0 name eth0"),
        (SWAP, SWAP.replace("ip link set eth0 down;", "")),
        ("ip link set eth0 netns tenant name lan0", "ip -n tenant link set lan0 netns 1 name eth0"),
    ],
    ids=["renamed", "swapped", "in another namespace"],
)
def test_a_port_is_its_hardware(tuitune, tenant, away, back):
    # The other card already has the values of the layout, so a write to it would pass for a revert.
    sh("ip link set eth1 mtu 9000; ethtool -G eth1 rx 1024; ethtool -C eth1 rx-usecs 50")
    sh(f"{away}; {back}; ip link set eth0 up")
    before = wide_snapshot()
    tuitune("apply", tuitune.layout(EVERYTHING), "--yes")
    sh(away)
    assert "vanished" not in tuitune("revert").stdout
    sh(f"{back}; ip link set eth0 up")
    assert_unchanged(before)


def test_a_renamed_vlan_is_found_and_a_new_one_of_its_name_is_not_touched(tuitune, tenant):
    sh("ip link add link eth0 name v type vlan id 5; ip link add link eth0 name w type vlan id 6")
    tuitune("apply", tuitune.layout("[nic.v]\nmtu = 1400\n[nic.w]\nmtu = 1400"), "--yes")
    sh("""ip link set v netns tenant name inner; ip link delete w
          ip link add link eth0 name v mtu 1400 type vlan id 7; ip link add link eth0 name w mtu 1400 type vlan id 6""")
    assert "1 vanished" in tuitune("revert").stderr
    assert sh("ip netns exec tenant cat /sys/class/net/inner/mtu") == "1500"
    assert (read("/sys/class/net/v/mtu"), read("/sys/class/net/w/mtu")) == ("1400", "1400")


def test_a_port_whose_driver_is_unbound_is_gone(tuitune, igb):
    tuitune("apply", tuitune.layout("[nic.eth0]\nrx-ring = 1024"), "--yes")
    write("/sys/bus/pci/drivers/igb/unbind", kernel.pci_address("eth0"))
    assert "1 vanished" in tuitune("revert").stderr
    assert tuitune.json("history")["applies"][-1]["state"] == "reverted"


def test_a_failed_netlink_read_keeps_the_original(tuitune, igb, monkeypatch):
    async def overrun(*_):
        raise NetlinkError(errno.ENOBUFS)

    before = wide_snapshot()
    tuitune("apply", tuitune.layout(EVERYTHING), "--yes")
    with monkeypatch.context() as patch:
        patch.setattr(netlink.Family, "request", overrun)
        report = revert(LiveSystem())
    assert {row.label for row in report.rows if row.is_failure} == {"eth0 rx-ring", "eth0 rx-usecs"}
    assert tuitune.json("history")["applies"][-1]["state"] == "partly reverted"
    tuitune("revert")
    assert_unchanged(before)


def test_a_changed_byte_costs_one_value_and_stops_no_timed_rollback(tuitune, igb):
    tuitune("apply", tuitune.layout("[nic.eth0]\nrx-usecs = 50\nrx-ring = 1024"), "--yes")
    (path,) = Path(os.environ["TUITUNE_STATE_DIR"], "journal").glob("*.jsonl")
    path.write_text(path.read_text().replace('"original": 256', '"original": 257'))
    before = wide_snapshot()
    tuitune("pin", "nic:eth0/queue:1", 5, "--confirm-within", 1)
    network.wait_until(lambda: tuitune.json("history")["applies"][-1]["state"] == "timed out", "the rollback")
    assert_unchanged(before)
    assert "eth0 rx-ring  " in tuitune("revert", status=1).stdout
    assert "rx-usecs: 3" in sh("ethtool -c eth0").replace("\t", " ")
    tuitune("revert", "--force")
    assert "1024" in sh("ethtool -g eth0").rpartition("Current")[2]


@pytest.mark.both_kernels
def test_an_mtu_change_keeps_ipv6s_own_and_regrows_what_rides_on_the_port(tuitune, tenant):
    sh("""ip link add link eth0 name here type vlan id 4; ip link add br0 type bridge; ip link set here master br0
          ip link add link eth0 name there netns tenant type vlan id 5
          ip link add link eth0 name mac netns tenant type macvlan
          ip -n tenant link add link there name deeper type vlan id 6
          echo 1380 >/proc/sys/net/ipv6/conf/eth0/mtu; echo 1450 >/proc/sys/net/ipv6/conf/br0/mtu
          ip netns exec tenant sh -c 'echo 1460 >/proc/sys/net/ipv6/conf/there/mtu'""")

    def check():
        assert sh("ip netns exec tenant cat /sys/class/net/deeper/mtu") == "1400"
        assert read("/proc/sys/net/ipv6/conf/eth0/mtu") == "1380"

    round_trip(tuitune, "[nic.eth0]\nmtu = 1400", check)
    sh("ip link delete br0")


@pytest.mark.both_kernels
@pytest.mark.parametrize("addresses", ["stable_secret 2001:db8::7", "addr_gen_mode 1", "disable_ipv6 1"])
def test_an_mtu_too_small_for_ipv6_is_reverted_with_its_sysctls(tuitune, igb, addresses):
    name, value = addresses.split()
    sh(f"""ip link set eth0 down; cd /proc/sys/net/ipv6
           echo {value} >conf/eth0/{name}; echo 9 >conf/eth0/hop_limit; echo 0 >conf/eth0/accept_ra
           echo 7 >neigh/eth0/ucast_solicit; ip link set eth0 up""")
    round_trip(tuitune, "[nic.eth0]\nmtu = 900")


@pytest.mark.parametrize(
    ("setup", "mtu", "reason"),
    [
        ("ip address add 2001:db8::1/64 dev eth0", 900, "the address 2001:db8::1/64"),
        ("ip address add fe80::1/64 dev eth0", 900, "the address fe80::1/64"),
        ("ip route add 2001:db8:1::/64 dev eth0 table 7", 900, "the route to 2001:db8:1::/64"),
        ("ip neighbour add proxy 2001:db8::9 dev eth0", 900, "the neighbour entry 2001:db8::9"),
        ("ip token set ::17 dev eth0", 900, "an IPv6 token"),
        (
            "ip link add link eth0 name v netns tenant type vlan id 5; ip -n tenant address add 2001:db8::2/64 dev v",
            900,
            "on v, which has the address 2001:db8::2/64",
        ),
        ("ip route add 2001:db8:1::/64 dev eth0 mtu 1400", 1300, "the route to 2001:db8:1::/64"),
    ],
    ids=["address", "link-local", "route", "proxy", "token", "VLAN elsewhere", "route with an MTU"],
)
def test_an_mtu_that_would_destroy_ipv6_state_is_refused(tuitune, tenant, setup, mtu, reason):
    sh(setup)
    assert_refused(tuitune, f"[nic.eth0]\nmtu = {mtu}", reason)


@pytest.mark.own_guest
def test_a_macvlan_with_its_parents_index_is_regrown(tuitune, tenant):
    """sysfs then shows no parent. Only in a new guest does eth0 have the first index that a namespace gives out."""
    sh("ip link add link eth0 name twin netns tenant type macvlan")
    assert sh("ip netns exec tenant cat /sys/class/net/twin/ifindex") == read("/sys/class/net/eth0/ifindex")
    round_trip(tuitune, "[nic.eth0]\nmtu = 1400")


def test_a_bridge_goes_on_following_its_ports(tuitune, igb, cleanup):
    sh("ip link add br0 type bridge; ip link set eth0 master br0")
    cleanup.callback(sh, "ip link delete br0")
    assert_refused(tuitune, "[nic.br0]\nmtu = 1400", "set it on eth0")
    round_trip(tuitune, "[nic.br0]\nmtu = 9000\n[nic.eth0]\nmtu = 9000")
    sh("ip link set eth0 mtu 4000")
    assert read("/sys/class/net/br0/mtu") == "4000"


@pytest.mark.both_kernels
@pytest.mark.parametrize("layout", ["combined = 4", "vfs = 2"])
def test_the_rss_table_and_the_queues_files_come_back(tuitune, igb, layout):
    sh("""ethtool -X eth0 weight 1 3; cd /sys/class/net/eth0/queues
          echo 1024 >rx-6/rps_flow_cnt; echo 30 >rx-7/rps_cpus; echo 3 >tx-5/xps_cpus; echo 1 >tx-4/xps_rxqs""")
    table = rss_queues("eth0")

    def check():
        assert layout == "vfs = 2" or rss_queues("eth0") == table

    round_trip(tuitune, f"[nic.eth0]\n{layout}", check)


def test_an_even_table_that_was_set_does_not_block_the_way_back(tuitune, igb):
    sh("ethtool -L eth0 combined 4; ethtool -X eth0 equal 4")
    round_trip(tuitune, "[nic.eth0]\ncombined = 8")


def test_a_table_that_nobody_set_still_follows_the_channels(tuitune, igb):
    round_trip(tuitune, "[nic.eth0]\ncombined = 4")
    sh("ethtool -L eth0 combined 2")
    assert set(rss_queues("eth0")) == {0, 1}


def test_what_was_set_since_the_apply_comes_through_the_revert(tuitune, igb):
    sh("echo 512 >/sys/class/net/eth0/queues/rx-6/rps_flow_cnt")
    tuitune("apply", tuitune.layout("[nic.eth0]\ncombined = 4\nmtu = 9000"), "--yes")
    sh("""ethtool -X eth0 weight 0 1 1; echo 1300 >/proc/sys/net/ipv6/conf/eth0/mtu
          echo 256 >/sys/class/net/eth0/queues/rx-1/rps_flow_cnt""")
    tuitune("revert")
    flows = [read(f"/sys/class/net/eth0/queues/rx-{queue}/rps_flow_cnt") for queue in (1, 6)]
    assert (set(rss_queues("eth0")), read("/proc/sys/net/ipv6/conf/eth0/mtu"), flows) == (
        {1, 2},
        "1300",
        ["256", "512"],
    )


@pytest.mark.parametrize("layout", ["[nic.eth0]\nrx-ring = 512", "[nic.bond0]\nmtu = 1400"])
def test_a_bond_keeps_its_active_port(tuitune, bond, layout):
    def check():
        assert read("/sys/class/net/bond0/bonding/active_slave") == "eth0"

    sh("cd /sys/class/net/bond0/bonding; echo >primary; echo eth0 >active_slave")
    round_trip(tuitune, layout, check)


def test_queues_in_traffic_classes_are_not_changed(tuitune, igb):
    sh("tc qdisc add dev eth0 root mqprio num_tc 2 map 0 1 queues 4@0 4@4 hw 0")
    assert_refused(tuitune, "[nic.eth0]\ncombined = 2", "traffic classes")


@pytest.mark.both_kernels
def test_napi_threads_get_their_pins_and_priorities_back(tuitune, igb):
    write("/sys/class/net/eth0/threaded", 1)
    first, second = sh("pgrep napi/eth0").split()[2:4]
    sh(f"taskset -pc 6 {first}; chrt -f -p 5 {first}; renice -n -3 -p {second}")
    round_trip(tuitune, "[nic.eth0]\ncombined = 2")


def test_napi_threads_are_found_under_another_ports_name_and_after_they_were_replaced(tuitune, igb):
    def masks_of(tids):
        return [kernel.affinity(int(tid)) for tid in sorted(tids, key=lambda tid: read(f"/proc/{tid}/comm"))]

    sh("ip link set eth1 up; echo 1 | tee /sys/class/net/eth0/threaded /sys/class/net/eth1/threaded")
    ours, theirs = (sh(f"pgrep napi/{port}").split() for port in ("eth0", "eth1"))
    sh(f"taskset -pc 6 {ours[2]}; taskset -pc 2 {theirs[3]}")
    swap = SWAP.replace("ip link set eth0 down;", "")
    if ON_LINUX_6_1:  # it renames only what is down
        swap = f"ip link set eth1 down; {SWAP}; ip link set eth0 up; ip link set eth1 up"
    sh(f"{swap}; {swap}")  # sysfs remembers that a port was renamed
    before, masks = wide_snapshot(), masks_of(ours)
    tuitune("pin", f"pid:{ours[2]}", 1)
    assert kernel.affinity(int(ours[2])) == {1}
    tuitune("apply", tuitune.layout("[nic.eth0]\ncombined = 4"), "--yes")
    sh(swap)
    tuitune("revert", "--all")
    sh(swap)
    if ON_LINUX_6_1:
        # There the snapshot knows the threads only by name, and the new ones bear the other port's.
        assert kernel.affinity(int(theirs[3])) == {2}
        assert masks_of(set(sh("pgrep napi/").split()) - set(theirs)) == masks
    else:
        assert_unchanged(before)


def test_a_port_that_is_down_keeps_the_pins_of_its_irqs(tuitune, igb):
    write(f"/proc/irq/{kernel.irq('eth0-TxRx-3')}/smp_affinity_list", 6)
    sh("ip link set eth0 down")
    tuitune("apply", tuitune.layout("[nic.eth0]\nrx-ring = 512"), "--yes")
    tuitune("revert")
    sh("ip link set eth0 up")
    assert kernel.allowed(kernel.irq("eth0-TxRx-3")) == {6}


@pytest.mark.parametrize("layout", ["[nic.eth0]\nvfs = 3", "[nic.eth0]\nvfs = 0", '[vf."eth0/0"]\ndriver = "vfio-pci"'])
def test_a_vfs_interface_is_made_anew_as_it_was(tuitune, vf, layout):
    sh(f"""ip link set {vf} name guest0 mtu 1400 txqueuelen 77 alias 'for the guest' gso_max_segs 100
           ethtool -K guest0 tso off gro off; ethtool -G guest0 rx 512; ethtool -C guest0 rx-usecs 100
           echo 2 >/proc/sys/net/ipv4/conf/guest0/rp_filter; ip link set guest0 up
           echo 8 >/sys/class/net/guest0/queues/rx-0/rps_cpus""")
    write(f"/proc/irq/{kernel.irq('guest0-rx-0')}/smp_affinity_list", 6)
    round_trip(tuitune, layout)
    sh("ip link set guest0 address 02:00:00:00:00:09")  # refused once the port has given it one


def test_a_vf_gets_the_address_that_the_port_gave_it(tuitune, vf):
    address = os.path.basename(os.path.realpath(f"/sys/class/net/{vf}/device"))
    sh(f"""ip link set eth0 vf 0 mac 02:00:00:00:00:07; cd /sys/bus/pci/drivers/igbvf
           echo {address} >unbind; echo {address} >bind""")
    round_trip(tuitune, "[nic.eth0]\nvfs = 3")


@pytest.mark.parametrize(
    ("setup", "reason"),
    [
        ("ip address add 10.9.0.1/24 dev {vf}", "the address 10.9.0.1/24"),
        ("tc qdisc add dev {vf} clsact", "the qdisc clsact"),
        # For 802.1Q the VF would have to ask its port for a filter, which may fail while the VF is down.
        ("ip link add link {vf} name v type vlan protocol 802.1ad id 3", "which v is built on"),
        ("ip link add link {vf} name v netns tenant type macvlan", "which v in another namespace is built on"),
        ("ip link set {vf} netns tenant", "in another network namespace"),
    ],
    ids=["address", "qdisc", "VLAN", "macvlan elsewhere", "namespace"],
)
def test_a_vf_that_is_in_use_is_neither_destroyed_nor_rebound(tuitune, tenant, vf, setup, reason):
    sh(setup.format(vf=vf))
    assert_refused(tuitune, "[nic.eth0]\nvfs = 1", reason)
    assert reason in tuitune("apply", tuitune.layout('[vf."eth0/0"]\ndriver = "vfio-pci"'), "--yes", status=1).stderr


def test_the_vfio_driver_is_unloaded_again(tuitune, igb):
    run("modprobe", "-r", "vfio-pci")
    round_trip(tuitune, '[nic.eth0]\nvfs = 2\n[vf."eth0/0"]\ndriver = "vfio-pci"\n[vf."eth0/1"]\ndriver = "vfio-pci"')
    assert not Path("/sys/module/vfio_pci").exists()


@pytest.mark.real_host
def test_coalescing_is_read_and_written_by_queue(cleanup):
    """virtio-net has one value of this kind, on its one queue. In Linux 6.1 it has none."""
    system = LiveSystem()
    if ON_LINUX_6_1:
        assert run("ethtool", "--per-queue", "eth3", "--show-coalesce", status=None).returncode
        assert system.network.queue_coalescing("eth3", 0) == {}
        return
    sh("ip link set eth3 down")
    cleanup.callback(run, "ethtool", "-C", "eth3", "tx-frames", 1)
    assert system.network.queue_coalescing("eth3", 0)["tx-frames"] == 1
    system.control.set_queue_coalescing("eth3", 0, {"tx-frames": 0})
    assert "tx-frames: 0" in sh("ethtool --per-queue eth3 queue_mask 1 --show-coalesce").replace("\t", " ")
