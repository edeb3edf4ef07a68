"""What a write resets along with its own value, on drivers and hardware that the lab lacks."""

import errno

import pytest

from tests.settings.support import CPUS, apply, machine, plan_of, state_of
from tuitune.engine.journal.store import Journal
from tuitune.engine.revert import revert
from tuitune.model.drivers import coalescing_resets
from tuitune.model.errors import TuituneError
from tuitune.system.files import os_error
from tuitune.system.network import IEEE_802_1AD, Attachment, Ethtool, VfConfig


@pytest.mark.parametrize("change", ["rx-usecs = 1", "adaptive-rx = true", "combined = 2"])
def test_coalescing_comes_back_queue_by_queue(change):
    system = machine().system
    system.control.set_ethtool("eth0", {"adaptive-rx": 0})
    system.control.set_queue_coalescing("eth0", 3, {"rx-usecs": 64})
    before = [dict(system.network.queue_coalescing("eth0", queue)) for queue in range(4)]
    apply(system, f"[nic.eth0]\n{change}")
    assert change == "combined = 2" or system.network.queue_coalescing("eth0", 3) != before[3]
    assert revert(system).ok
    assert [system.network.queue_coalescing("eth0", queue) for queue in range(4)] == before


def test_a_custom_rss_table_stays_in_force_and_comes_back():
    system, table = machine().system, [0, 1, 1, 1] * 32
    system.control.set_rss_table("igb0", table)
    apply(system, "[nic.igb0]\ncombined = 4")
    assert system.network.rss_table("igb0") == table
    assert revert(system).ok
    assert system.network.rss_table("igb0") == table


@pytest.mark.parametrize("change", ['[vf."eth0/0"]\nvlan = 7', "[nic.eth0]\nvfs = 2"])
def test_a_vf_gets_its_802_1ad_tag_back(change):
    system = machine().system
    apply(system, "[nic.eth0]\nvfs = 1")
    system.control.set_vf("eth0", VfConfig(0, 40, qos=3, protocol=IEEE_802_1AD))
    before = system.network.interfaces()["eth0"].vfs
    apply(system, change)
    assert system.network.interfaces()["eth0"].vfs[0].protocol != IEEE_802_1AD
    assert revert(system).ok
    assert system.network.interfaces()["eth0"].vfs == before


def test_a_vf_with_an_address_is_not_destroyed():
    system = machine().system
    apply(system, "[nic.eth0]\nvfs = 1")
    system.network.known_attachments["eth0v0"] = [Attachment("the address 10.0.0.1/24")]
    before = state_of(system)
    with pytest.raises(TuituneError, match=r"could not be reverted: it would remove eth0v0, which has the address 10"):
        apply(system, "[nic.igb0]\nrx-usecs = 50\n[nic.eth0]\nvfs = 2")
    assert (state_of(system), len(Journal(system).entries())) == (before, 1)


def test_a_governor_gets_its_tunables_back():
    system = machine(scaling_driver="acpi-cpufreq").system
    policy = f"{CPUS}/cpu1/cpufreq"
    system.control.write(f"{policy}/scaling_governor", "ondemand")
    system.control.write(f"{policy}/ondemand/up_threshold", "33")
    apply(system, '[cpu."1"]\ngovernor = "performance"')
    assert revert(system).ok
    assert system.files.text(f"{policy}/ondemand/up_threshold") == "33"


def test_the_settings_of_an_offline_cpu_wait_for_it():
    kernel = machine()
    before = state_of(kernel.system)["power"]
    apply(kernel.system, '[cpu."1"]\ngovernor = "performance"\nmax-idle-latency-us = 1')
    kernel.set_online(1, False)
    assert "CPU 1 is offline" in revert(kernel.system).rows[0].detail
    kernel.set_online(1, True)
    assert revert(kernel.system).ok
    assert state_of(kernel.system)["power"] == before


EVERY_KIND = """
[nic.igb0]
combined = 4
rx-ring = 512
mtu = 9000
rx-usecs = 50
rps = "1"
[nic.eth0]
vfs = 2
[vf."eth0/0"]
vlan = 7
driver = "vfio-pci"
[cpu."1"]
governor = "performance"
max-idle-latency-us = 1
[hugepages.node0]
2M = 8
"""


def test_no_failed_read_loses_an_original(monkeypatch):
    """Each file that a revert reads fails in turn, and a second revert then finishes the work."""

    def revert_with(failing):
        system = machine().system
        before, read, seen = state_of(system), system.files.read, []
        apply(system, EVERY_KIND)

        def unreliable(path):
            seen.append(path)
            if path == failing:
                raise os_error(errno.ENOMEM, path)
            return read(path)

        with monkeypatch.context() as patch:
            patch.setattr(system.files, "read", unreliable)
            revert(system)
        assert revert(system).ok, failing
        assert state_of(system) == before, failing
        return seen

    by_name = {path.rpartition("/")[2]: path for path in revert_with(None) if "boot_id" not in path}
    assert len(by_name) > 15
    for path in by_name.values():
        revert_with(path)


@pytest.mark.parametrize("answer", [Ethtool(failure=errno.ENOBUFS), Ethtool()])
def test_a_port_that_does_not_answer_is_not_gone(monkeypatch, answer):
    system = machine().system
    before = state_of(system)
    apply(system, EVERY_KIND)
    with monkeypatch.context() as patch:
        patch.setattr(system.network, "ethtool", lambda nic: answer)
        patch.setattr(system.network, "interfaces", dict)
        report = revert(system)
    assert (report.ok, [row for row in report.rows if row.outcome == "vanished"]) == (False, [])
    assert revert(system).ok
    assert state_of(system) == before


def test_hugepages_that_cannot_be_had_again_fail_the_revert(monkeypatch):
    kernel = machine()
    apply(kernel.system, "[hugepages.node0]\n2M = 8")
    apply(kernel.system, "[hugepages.node0]\n2M = 2")
    write = kernel.files.write
    monkeypatch.setattr(kernel.files, "write", lambda path, text: "compact" in path or write(path, "5"))
    assert [(row.outcome, row.detail) for row in revert(kernel.system).rows] == [("refused", "it reads 5")]
    monkeypatch.undo()
    assert [(row.after, row.outcome) for row in revert(kernel.system).rows] == [("8", "restored")]


def test_gigantic_pages_are_not_given_up():
    system = machine().system
    apply(system, "[hugepages.node0]\n1G = 2")
    assert "could not be reverted" in plan_of(system, "[hugepages.node0]\n1G = 1").problems[0]


@pytest.mark.parametrize(
    ("before", "after", "resets"), [(1, 0, True), (0, 10, True), (9, 1, True), (1, 50, False), (0, 5, False)]
)
def test_ixgbe_restarts_for_some_delays(before, after, resets):
    assert coalescing_resets("ixgbe", "6.12.0", "rx-usecs", before, after) is resets
    assert not coalescing_resets("igb", "6.12.0", "rx-usecs", before, after)


@pytest.mark.parametrize(("release", "ports"), [("6.1.0-30-amd64", ["eth0"]), ("6.12.9", []), ("7.0.1-pve", [])])
def test_mlx5_restarts_for_adaptive_coalescing_on_older_kernels(release, ports):
    kernel = machine()
    kernel.files.put("/proc/sys/kernel/osrelease", release)
    assert plan_of(kernel.system, "[nic.eth0]\nadaptive-rx = false").interrupted_ports == ports
