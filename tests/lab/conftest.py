"""Tests that change a real kernel. They are collected only inside the guest: scripts/lab pytest tests/lab"""

import os
from contextlib import ExitStack

import pytest

from tests.lab import daemons, network, reboot, vms
from tests.lab.command import Tuitune
from tests.lab.shell import IN_GUEST, ON_REAL_HOST, sh


def pytest_addoption(parser):
    parser.addoption("--exhaustive", action="store_true", help="also run the lab's slow tests")
    parser.addoption("--share", default="1/1", metavar="I/N", help="run this guest's share of the tests, of N guests")


def pytest_configure(config):
    config.addinivalue_line("markers", "exhaustive: a slow lab test, run only with --exhaustive")
    config.addinivalue_line("markers", "both_kernels: a lab test of something that Linux 6.1 and 6.12 do differently")
    config.addinivalue_line("markers", "own_guest: a lab test that needs a new guest, run only with -m own_guest")
    config.addinivalue_line("markers", "real_host: a lab test that runs only with scripts/lab --machine host")


def pytest_ignore_collect():
    return None if IN_GUEST else True


def pytest_pycollect_makemodule():
    # Files named on the command line get past the hook above.
    if not IN_GUEST:
        pytest.exit("Lab tests change the kernel, so they run only in the guest: scripts/lab pytest tests/lab", 4)


def can_run(item):
    if item.get_closest_marker("real_host") and not ON_REAL_HOST:
        return False
    if item.get_closest_marker("own_guest") and "own_guest" not in item.config.getoption("markexpr"):
        return False
    return item.config.getoption("exhaustive") or not item.get_closest_marker("exhaustive")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    if IN_GUEST:
        wanted = [item for item in items if can_run(item)]
        guest, guests = map(int, config.getoption("share").split("/"))
        # What a test leaves running from its second boot must not meet the tests that expect a plain guest.
        chosen = reboot.remaining(sorted(wanted[guest - 1 :: guests], key=lambda item: "boot" in item.fixturenames))
        config.hook.pytest_deselected(items=[item for item in items if item not in chosen])
        items[:] = chosen


def forbid_skip(report):
    if report.skipped and os.environ.get("TUITUNE_LAB_NO_SKIP"):
        report.outcome, report.longrepr = "failed", f"A lab test may not be skipped here: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return forbid_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return forbid_skip((yield))


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def tuitune(tmp_path):
    return Tuitune(tmp_path)


@pytest.fixture
def igb():
    """eth0, up, with eight queues. Both igb ports are as new afterwards."""
    with network.fresh_driver("igb"):
        sh("ip link set eth0 up")
        yield "eth0"


@pytest.fixture
def e1000e():
    with network.fresh_driver("e1000e"):
        sh("ip link set eth2 up")
        yield "eth2"
    # It comes back as eth1 while that port is in the peer's namespace.
    sh("ip link set $(ls /sys/bus/pci/drivers/e1000e/*/net) name eth2")


@pytest.fixture
def peer(igb):
    with network.peer():
        yield network.PEER_ADDRESS


@pytest.fixture
def traffic(peer, tmp_path):
    """The iperf3 server that receives on eth0."""
    with network.traffic(tmp_path) as server:
        yield server


@pytest.fixture
def bond(igb, e1000e):
    """vmbr0, a bridge, over bond0.10, a VLAN, over bond0, whose active port is eth0 and whose backup is eth2."""
    sh("""modprobe bonding max_bonds=0; ip link add bond0 type bond mode active-backup miimon 100
          for port in eth0 eth2; do ip link set $port down; ip link set $port master bond0; done
          ip link set bond0 type bond primary eth0
          ip link add link bond0 name bond0.10 type vlan id 10
          ip link add vmbr0 type bridge; ip link set bond0.10 master vmbr0
          ip link set bond0.10 type bridge_slave cost 7  # an automatic one lags behind the link's speed
          for link in bond0 bond0.10 vmbr0; do ip link set $link up; done""")
    for port in (igb, e1000e):
        network.wait_for_link(port)
    yield "bond0"
    sh("ip link delete vmbr0; ip link delete bond0")


@pytest.fixture
def vfs(igb):
    """The PCI addresses of two VFs of eth0: the first bound to vfio-pci, the second to nothing."""
    addresses = network.make_vfs(igb, 2)
    network.bind(addresses[0], "vfio-pci")
    return addresses


@pytest.fixture
def start(cleanup):
    """Starts a `vms.Vm` or a `daemons.Domain`, and stops it after the test."""

    def start(vm):
        cleanup.callback(vm.stop)
        return vm.start()

    return start


@pytest.fixture
def vm(start, tmp_path):
    """Plain QEMU named guest: two vCPUs, IOThread io0, and tap0 with a vhost thread."""
    return start(vms.plain(tmp_path, "guest", *vms.tap("tap0")))


@pytest.fixture
def proxmox_vm(start):
    """VM 101, named pg: two vCPUs, an unnamed IOThread, and tap101i0 with a vhost thread."""
    return start(vms.proxmox(101, "pg"))


@pytest.fixture
def vfio_vm(vfs, tmp_path):
    """Plain QEMU named router that holds the first VF. It must go before the VF does."""
    vm = vms.passthrough(tmp_path, "router", vfs[0])
    yield vm
    vm.stop()


@pytest.fixture(scope="session")
def libvirtd():
    with daemons.libvirtd():
        yield


@pytest.fixture
def domain(libvirtd, start, tmp_path):
    """libvirt's domain db: two vCPUs, of which the first is pinned to CPU 1, and an IOThread."""
    return start(daemons.Domain(tmp_path, "db", "<cputune><vcpupin vcpu='0' cpuset='1'/></cputune>"))


@pytest.fixture
def irqbalance():
    with daemons.irqbalance() as daemon:
        yield daemon


# The fixtures below need the real host, so their tests are marked real_host.


@pytest.fixture
def kvm_vm(start, tmp_path):
    """Like `vm`, but under KVM, with vCPUs that wake twenty times a second."""
    return start(vms.plain(tmp_path, "guest", *vms.tap("tap0"), engine=vms.kvm(tmp_path))).wait_for_ticks()


@pytest.fixture
def proxmox_kvm_vm(start, tmp_path):
    """Like `proxmox_vm`, but running under KVM, in qemu.slice/101.scope."""
    return start(vms.proxmox(101, "pg", engine=vms.kvm(tmp_path))).wait_for_ticks()


@pytest.fixture
def kvm_domain(libvirtd, start, tmp_path):
    """libvirt's domain db, running under KVM in machine.slice: two vCPUs and an IOThread."""
    return start(daemons.Domain(tmp_path, "db", firmware=vms.firmware(tmp_path)))


@pytest.fixture
def irqbalance_service():
    """Debian's irqbalance.service."""
    with daemons.irqbalance_service() as daemon:
        yield daemon


@pytest.fixture
def ovs():
    """A `daemons.Switch`, whose PMD thread polls on CPU 2."""
    with daemons.open_vswitch() as switch:
        yield switch


@pytest.fixture
def service():
    """The process id of sleeper.service."""
    with daemons.transient_service("sleeper", "sleep", "infinity") as pid:
        yield pid


@pytest.fixture
def boot(request):
    """Lets a test boot the guest again and go on: see reboot.py."""
    boot = reboot.Boot(request.node)
    yield boot
    boot.finish()
