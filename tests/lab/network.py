"""The guest's cards. eth0 and eth1 are igb ports on one cable; eth2 is an e1000e."""

import shutil
from contextlib import contextmanager
from pathlib import Path

from tests.lab import kernel
from tests.lab.shell import QUIET, background, read, run, sh, wait_until, write

ADDRESS, PEER_ADDRESS = "10.0.0.1", "10.0.0.2"
IN_PEER = ("ip", "netns", "exec", "peer")


def wait_for_link(nic):
    wait_until(lambda: read(f"/sys/class/net/{nic}/operstate") == "up", f"{nic}'s link")


def wait_for_peer():
    wait_until(lambda: run("ping", "-c1", "-W1", PEER_ADDRESS, status=None).returncode == 0, "the peer to answer")


@contextmanager
def fresh_driver(module):
    """Reloading a driver undoes whatever a test did to its ports."""
    try:
        yield
    finally:
        for count in Path(f"/sys/bus/pci/drivers/{module}").glob("*/sriov_numvfs"):
            write(count, 0)
        sh(f"modprobe -r {module}; modprobe {module}")


@contextmanager
def peer():
    """eth1 as another machine at the far end of eth0's cable."""
    sh(f"""ip netns add peer; ip link set eth1 netns peer
           ip -n peer address add {PEER_ADDRESS}/24 dev eth1; ip -n peer link set eth1 up
           ip address add {ADDRESS}/24 dev eth0""")
    try:
        wait_for_peer()
        yield
    finally:
        sh("ip -n peer link set eth1 netns 1; ip netns delete peer")


@contextmanager
def traffic(folder, streams=8, rate="100K"):
    """iperf3 streams into eth0, gentle by default, since one emulated CPU does everything. Yields the server."""
    # Under another name, so that process:iperf3 is the server alone.
    sender = folder / "sender"
    sender.symlink_to(shutil.which("iperf3"))
    pace = ("--bitrate", rate, "--length", "1K", "--pacing-timer", 50_000, "--parallel", streams, "--time", 0)
    with background("iperf3", "--server", "--interval", 0, **QUIET) as server:
        wait_until(lambda: sh("ss -Hltn sport = 5201"), "iperf3 to listen")
        with background(*IN_PEER, sender, "--client", ADDRESS, "--interval", 0, *pace, **QUIET):
            wait_until(lambda: len(sh("ss -Htn sport = 5201").splitlines()) > streams, "iperf3's streams")
            yield server


def busiest_queue(nic="eth0"):
    """The index of the queue that takes the most of the next interrupts."""

    def totals():
        return {name: sum(kernel.counts(number)) for name, number in numbers.items()}

    numbers = kernel.queue_irqs(nic)
    before = totals()
    wait_until(lambda: sum(totals().values()) > sum(before.values()) + 200, f"interrupts on {nic}")
    after = totals()
    return int(max(after, key=lambda name: after[name] - before[name]).rpartition("-")[2])


def make_vfs(nic, count):
    """Returns their PCI addresses. No driver takes them."""
    device = Path(f"/sys/class/net/{nic}/device")
    write(device / "sriov_numvfs", count)
    return [(device / f"virtfn{index}").resolve().name for index in range(count)]


def bind(address, driver):
    device = Path(f"/sys/bus/pci/devices/{address}")
    run("modprobe", driver)
    write(device / "driver_override", driver)
    if kernel.driver(address):
        write(device / "driver/unbind", address)
    write("/sys/bus/pci/drivers_probe", address)
