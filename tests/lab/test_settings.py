"""Every setting that the guest offers, by `apply` and by the exported script, confirmed without tuitune."""

import os
import re

import pytest

from tests.lab import kernel, network
from tests.lab.shell import background, read, run, sh, write
from tests.lab.snapshot import assert_unchanged, wide_snapshot

IDLE = "/sys/devices/system/cpu/cpu{}/cpuidle/state{}/disable"


def ethtool(option, nic):
    """The current values, which follow the maxima under the same names."""
    return dict(re.findall(r"^([\w-]+):\s+(\d+)$", sh(f"ethtool {option} {nic}"), re.MULTILINE))


def masks(nic, direction, name):
    return sh(f"cat /sys/class/net/{nic}/queues/{direction}-*/{name}_cpus").split()


def mtus(*nics):
    return [int(re.search(r"mtu (\d+)", sh(f"ip link show {nic}"))[1]) for nic in nics]


def without_macs(state):
    """A driver gives a VF that has no address a random one, so two applies differ there."""
    return state | {"VFs of eth0": [re.sub(r"link/ether \S+", "", line) for line in state["VFs of eth0"]]}


@pytest.fixture
def both_ways(tuitune, tmp_path):
    """Applies and reverts a layout with tuitune and then with its script, which must do exactly the same."""

    def both_ways(text, confirm, *pids, also=dict):
        def state():
            return kernel.snapshot(*pids, with_effective=False) | also()

        layout, script, before = tuitune.layout(text), tmp_path / "tune.sh", state()
        tuitune("export", layout, "-o", script)
        tuitune("apply", layout, "--yes")
        confirm()
        applied = without_macs(state())
        tuitune("verify", layout)
        tuitune("revert")
        assert state() == before

        before = wide_snapshot()
        run("sh", script)
        assert run("sh", script).stdout == ""
        assert without_macs(state()) == applied
        run("sh", script, "revert")
        assert_unchanged(before)

    return both_ways


@pytest.mark.both_kernels
def test_a_ports_settings_come_before_its_pins_and_a_revert_restores_what_the_driver_wiped(both_ways, peer):
    write(f"/proc/irq/{kernel.irq('eth0-TxRx-5')}/smp_affinity_list", 3)
    write("/sys/class/net/eth0/queues/rx-6/rps_cpus", "30")
    write("/sys/class/net/eth0/queues/tx-7/xps_cpus", "01")

    def confirm():
        assert ethtool("-l", "eth0")["Combined"] == "2"
        assert {"RX": "512", "TX": "1024"}.items() <= ethtool("-g", "eth0").items()
        assert {"rx-usecs": "150", "tx-usecs": "100"}.items() <= ethtool("-c", "eth0").items()
        assert mtus("eth0") == [9000]
        assert (masks("eth0", "rx", "rps"), masks("eth0", "tx", "xps")) == (["0c", "0c"], ["50", "a0"])
        assert [kernel.allowed(kernel.irq(f"eth0-{name}")) for name in ("rx-1", "tx-1")] == [{6}, {6}]
        network.wait_for_peer()

    both_ways(
        """[pin]
        "nic:eth0/queue:1" = "6"
        [nic.eth0]
        combined = 2
        rx-ring = 512
        tx-ring = 1024
        mtu = 9000
        rx-usecs = 150
        tx-usecs = 100
        rps = "2-3"
        xps = "4-7"
        """,
        confirm,
    )


def test_a_bond_stands_for_its_ports_and_a_revert_regrows_its_vlan(both_ways, bond):
    def confirm():
        assert [ethtool("-c", port)["rx-usecs"] for port in ("eth0", "eth2")] == ["50", "50"]
        assert mtus("eth0", "eth2", "bond0", "bond0.10", "vmbr0") == [1400] * 5
        assert [read(f"/sys/class/net/{port}/bonding_slave/mii_status") for port in ("eth0", "eth2")] == ["up", "up"]

    def above():
        return {"above": mtus("bond0", "bond0.10", "vmbr0")}

    both_ways("[nic.bond0]\nrx-usecs = 50\nmtu = 1400", confirm, also=above)
    # With one port at a time, the bond always had another to fail over to.
    assert read("/sys/class/net/bond0/carrier_down_count") <= "1"


def test_what_igb_does_not_offer_changes_nothing(tuitune, igb):
    before = kernel.snapshot()
    refused = tuitune("apply", tuitune.layout("[nic.eth0]\nmtu = 9000\nadaptive-rx = false"), "--yes", status=1)
    assert "eth0 adaptive-rx: not supported by this driver" in refused.stderr
    assert kernel.snapshot() == before


def test_vfs_are_made_and_a_revert_brings_back_those_that_were_there(both_ways, vfs):
    sh("ip link set eth0 vf 1 vlan 7 qos 3 mac 02:00:00:00:00:07 spoofchk off; ip link set eth0 vf 0 trust on")

    def confirm():
        assert read("/sys/class/net/eth0/device/sriov_numvfs") == "3"
        assert re.findall(r"vf (\d) .* vlan (\d+)", sh("ip link show eth0")) == [("0", "40")]
        assert kernel.driver(os.path.basename(os.readlink("/sys/class/net/eth0/device/virtfn2"))) == "vfio-pci"

    both_ways('[nic.eth0]\nvfs = 3\n[vf."eth0/0"]\nvlan = 40\n[vf."eth0/2"]\ndriver = "vfio-pci"', confirm)


@pytest.mark.exhaustive
def test_the_first_vfs_cost_igb_its_queues_and_a_revert_returns_them(both_ways, igb):
    sh("ethtool -L eth0 combined 6")
    write(f"/proc/irq/{kernel.irq('eth0-TxRx-5')}/smp_affinity_list", 3)

    def confirm():
        assert (read("/sys/class/net/eth0/device/sriov_numvfs"), ethtool("-l", "eth0")["Combined"]) == ("1", "1")

    both_ways("[nic.eth0]\nvfs = 1\ncombined = 1", confirm)


def test_a_vf_goes_to_vfio_and_back_to_the_hosts_driver(both_ways, vfs, cleanup):
    cleanup.callback(sh, "modprobe -r igbvf")
    sh("modprobe igbvf")

    def confirm():
        assert [kernel.driver(address) for address in vfs] == ["igbvf", "vfio-pci"]

    both_ways('[vf."eth0/0"]\ndriver = "default"\n[vf."eth0/1"]\ndriver = "vfio-pci"', confirm)


def test_nothing_takes_a_vf_from_a_running_vm(tuitune, igb, tmp_path, request):
    tuitune("apply", tuitune.layout('[nic.eth0]\nvfs = 2\n[vf."eth0/0"]\ndriver = "vfio-pci"'), "--yes")
    fewer = tuitune.layout("[nic.eth0]\nvfs = 1")
    tuitune("export", fewer, "-o", tmp_path / "tune.sh")
    vm, before = request.getfixturevalue("vfio_vm"), kernel.settings()
    assert "from the running VM router" in tuitune("apply", fewer, "--yes", status=1).stderr
    refused = tuitune("revert", "--force", status=1)
    assert "the running VM router is using" in refused.stdout + refused.stderr
    assert "from the running VM router" in tuitune("export", fewer, status=1).stderr
    assert "a running VM is using VF 0" in run("sh", tmp_path / "tune.sh", status=1).stderr
    assert kernel.settings() == before
    vm.stop()
    tuitune("revert")
    assert read("/sys/class/net/eth0/device/sriov_numvfs") == "0"


def test_idle_states_hugepages_and_halt_polling(both_ways, cleanup):
    cleanup.callback(sh, "modprobe -r kvm")
    sh("modprobe kvm")

    def confirm():
        off = {(cpu, state) for cpu in range(8) for state in range(3) if read(IDLE.format(cpu, state)) == "1"}
        assert off == {(2, 1), (2, 2), (3, 1), (3, 2), (4, 2), (6, 2)}
        assert re.search(r"HugePages_Total: +16\n", read("/proc/meminfo"))
        assert read("/sys/module/kvm/parameters/halt_poll_ns") == "50000"

    both_ways(
        """[cpu."2-4"]
        max-idle-latency-us = 0
        [cpu."4"]
        max-idle-latency-us = 10
        [cpu."6"]
        disable-idle-states = ["c2"]
        [hugepages.node0]
        2M = 16
        [host]
        halt-poll-ns = 50000
        """,
        confirm,
    )


@pytest.mark.both_kernels
def test_clearing_a_core(both_ways, igb):
    with background("sleep", "600") as pinned:
        os.sched_setaffinity(pinned.pid, {6})

        def confirm():
            rest = set(range(6))
            assert kernel.affinity(pinned.pid) == kernel.affinity(os.getpid()) == kernel.affinity(1) == rest
            assert read("/proc/irq/default_smp_affinity") == "3f"
            assert all(kernel.allowed(number) == rest for number in kernel.queue_irqs("eth0").values())

        both_ways('[cpu."6-7"]\nclear = true', confirm, pinned.pid, os.getpid(), 1)


def test_the_question_names_the_operators_connection(tuitune, peer):
    session = os.environ | {"SSH_CONNECTION": f"{peer} 50000 {network.ADDRESS} 22"}
    # As under sudo: only an ancestor has the variable.
    layout = tuitune.layout("[nic.eth0]\nmtu = 9000")
    line = f"env -u SSH_CONNECTION tuitune apply {layout}; exit $?"
    asked = run("sh", "-c", line, env=session, input="", status=2)
    assert "interrupts traffic on eth0, which carries your own SSH connection" in asked.stderr
    assert mtus("eth0") == [1500]
