"""What the first release has applied, today's code reverts. That release is taken from git, and really runs."""

import json
import sys
from pathlib import Path

import pytest

from tests.lab import daemons, kernel, network
from tests.lab.shell import background, run, sh, write
from tests.lab.snapshot import assert_unchanged, difference, wide_snapshot

FIRST_RELEASE = "fbfce93"
CHECKOUT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def first_release(tmp_path_factory):
    """The words that run it."""
    folder = tmp_path_factory.mktemp("first-release")
    # The checkout belongs to a user of the host, and the guest runs as root.
    run(
        "git",
        "-c",
        "safe.directory=*",
        "-C",
        CHECKOUT,
        "archive",
        "-o",
        folder / "source.tar",
        FIRST_RELEASE,
        "tuitune",
    )
    run("tar", "-xf", "source.tar", cwd=folder)
    python = ("env", f"PYTHONPATH={folder}", sys.executable, "-P")
    assert run(*python, "-c", "import tuitune; print(tuitune.__file__)").stdout.startswith(str(folder))
    return (*python, "-m", "tuitune")


@pytest.fixture
def kinds_of_step(tmp_path, monkeypatch):
    """Gives the test a journal of its own, and tells what its open entries hold."""
    monkeypatch.setenv("TUITUNE_STATE_DIR", str(tmp_path / "state"))

    def kinds_of_step():
        lines = [line for path in tmp_path.glob("state/journal/*.jsonl") for line in path.read_text().splitlines()]
        return {event["kind"] for event in map(json.loads, filter(None, lines)) if event.get("event") == "step"}

    return kinds_of_step


def test_two_applies_of_pins_and_settings(first_release, kinds_of_step, tuitune, igb, cleanup):
    sh("modprobe kvm")
    cleanup.callback(sh, "modprobe -r kvm")
    write(f"/proc/irq/{kernel.irq('eth0-TxRx-5')}/smp_affinity_list", 3)
    write("/sys/class/net/eth0/queues/rx-6/rps_cpus", "30")
    process = cleanup.enter_context(background("sleep", 600))
    layouts = (
        f"""[pin]
        "nic:eth0/queue:1" = "6"
        "pid:{process.pid}" = "2,7"
        [nic.eth0]
        combined = 6
        rx-ring = 512
        mtu = 9000
        rx-usecs = 150
        rps = "2-3"
        xps = "4-7"
        """,
        """[cpu."7"]
        clear = true
        max-idle-latency-us = 0
        [hugepages.node0]
        2M = 4
        [host]
        halt-poll-ns = 50000
        """,
    )
    before = wide_snapshot()
    for layout in layouts:
        run(*first_release, "apply", tuitune.layout(layout), "--yes")
    of_ports = {"channels", "ring", "mtu", "coalescing", "steering"}
    assert kinds_of_step() == {"irq", "thread", "default-irq-cpus", "idle-states", "hugepages", "file", *of_ports}
    assert kernel.affinity(process.pid) == {2}
    assert len(tuitune.json("history")["applies"]) == 2
    tuitune("revert", "--all")
    assert_unchanged(before)
    assert not kinds_of_step()


@pytest.mark.parametrize(
    ("layout", "kinds"),
    [
        ('[vf."eth0/0"]\ndriver = "default"\n[vf."eth0/1"]\nvlan = 40', {"vf-vlan", "vf-driver", "vf-mac"}),
        ("[nic.eth0]\nvfs = 3", {"vf-count"}),
    ],
    ids=["settings", "number"],
)
def test_vfs(layout, kinds, first_release, kinds_of_step, tuitune, vfs):
    sh("ip link set eth0 vf 1 vlan 7 qos 3 trust on; ip link set eth0 vf 0 mac 02:00:00:00:00:07 spoofchk off")
    network.wait_for_link("eth0")
    before = wide_snapshot()
    run(*first_release, "apply", tuitune.layout(layout), "--yes")
    assert kinds <= kinds_of_step()
    assert difference(before, wide_snapshot())
    tuitune("revert")
    assert_unchanged(before)


def test_irqbalances_bans(first_release, kinds_of_step, tuitune, igb):
    own_ban = kernel.irq("nvme0q0")
    with daemons.irqbalance(f"--banirq={own_ban}") as daemon:
        run(*first_release, "pin", "nic:eth0/queue:0", "1,6")
        assert "irqbalance-bans" in kinds_of_step()
        assert daemon.banned() == {own_ban, kernel.irq("eth0-TxRx-0")}
        tuitune("revert")
        assert daemon.banned() == {own_ban}


@pytest.mark.real_host
def test_a_stopped_irqbalance(first_release, kinds_of_step, tuitune, igb, irqbalance_service):
    run(*first_release, "pin", "nic:eth0/queue:0", "1,6", "--stop-irqbalance")
    assert "irqbalance-service" in kinds_of_step()
    run("systemctl", "is-active", "irqbalance", status=3)
    tuitune("revert")
    run("systemctl", "is-active", "irqbalance")


def test_a_libvirt_guest(first_release, kinds_of_step, tuitune, domain):
    before = kernel.affinities(domain.pid), domain.pins()
    run(*first_release, "apply", tuitune.pins({"vm:db/vcpu": "4", "vm:db/iothread": "6", "vm:db/emulator": "7"}))
    assert "libvirt" in kinds_of_step()
    assert domain.pins().split() == ["0", "4", "1", "4", "1", "6", "7"]
    tuitune("revert")
    assert (kernel.affinities(domain.pid), domain.pins()) == before
