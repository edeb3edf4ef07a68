"""The real libvirtd, irqbalance, Open vSwitch and systemd."""

import os
import re
import signal
import socket
import struct
from contextlib import contextmanager
from pathlib import Path

from tests.lab import kernel
from tests.lab.shell import ON_REAL_HOST, QUIET, background, read, run, sh, wait_until

DOMAIN = """
<domain type='{engine}'>
  <name>{name}</name>
  <memory unit='MiB'>32</memory>
  <vcpu>2</vcpu>
  <iothreads>1</iothreads>
  {cputune}
  <os><type arch='x86_64' machine='pc'>hvm</type>{loader}</os>
  <features><acpi/></features>
  <devices><controller type='usb' model='none'/><memballoon model='none'/></devices>
</domain>
"""


def virsh(*arguments):
    return run("virsh", "--quiet", *arguments).stdout.strip()


def main_pid(unit):
    return int(sh(f"systemctl show --value --property=MainPID {unit}"))


@contextmanager
def started(*units):
    """The packages' own units, on the real host."""
    try:
        run("systemctl", "start", *units)
        yield
    finally:
        run("systemctl", "stop", *units)


@contextmanager
def transient_service(name, *command, properties=()):
    """A program as NAME.service in system.slice, on the real host. Yields its process id."""
    settings = [f"--property={setting}" for setting in ("Type=exec", *properties)]
    run("systemd-run", "--collect", f"--unit={name}", *settings, *command)
    try:
        yield main_pid(name)
    finally:
        run("systemctl", "stop", name, status=None)


@contextmanager
def libvirtd():
    if ON_REAL_HOST:
        with started("libvirtd.socket", "libvirtd.service"):
            yield
        return
    with open("/var/log/libvirt/libvirtd.log", "w") as log, background("libvirtd", stderr=log):
        wait_until(Path("/run/libvirt/libvirt-sock").exists, "libvirtd's socket")
        yield


class Domain:
    """Emulated and paused or, given a `vms.firmware`, running under KVM."""

    def __init__(self, folder, name, cputune="", firmware=None):
        self.name, self.file, self.firmware = name, folder / f"{name}.xml", firmware
        engine, loader = ("kvm", f"<loader type='rom'>{firmware}</loader>") if firmware else ("qemu", "")
        self.file.write_text(DOMAIN.format(name=name, cputune=cputune, engine=engine, loader=loader))

    def start(self):
        virsh("create", *(() if self.firmware else ("--paused",)), "--validate", self.file)
        self.pid = int(read(f"/run/libvirt/qemu/{self.name}.pid"))
        named = {name: tid for tid, name in kernel.threads(self.pid).items()}
        self.vcpus = [named[f"CPU {index}/{'KVM' if self.firmware else 'TCG'}"] for index in range(2)]
        self.iothread = named["IO iothread1"]
        return self

    def stop(self):
        run("virsh", "destroy", self.name, status=None)

    def pins(self):
        """libvirt's own view."""
        return virsh(f"vcpupin {self.name}; iothreadinfo {self.name}; emulatorpin {self.name}")


class Irqbalance:
    def __init__(self, pid):
        self.pid, self.socket = pid, Path(f"/run/irqbalance/irqbalance{pid}.sock")

    def send(self, command):
        credentials = [(socket.SOL_SOCKET, socket.SCM_CREDENTIALS, struct.pack("3i", os.getpid(), 0, 0))]
        with socket.socket(socket.AF_UNIX) as connection, connection.makefile() as reply:
            connection.connect(str(self.socket))
            connection.sendmsg([command.encode()], credentials)
            return reply.read()

    def rescan(self):
        """Makes it place every IRQ again."""
        os.kill(self.pid, signal.SIGHUP)

    def banned(self):
        return {int(number) for number in re.findall(r"IRQ (\d+)", self.send("setup"))}


@contextmanager
def irqs_released_afterwards():
    Path("/run/irqbalance").mkdir(exist_ok=True)
    try:
        yield
    finally:
        sh("rm -f /run/irqbalance/*; for f in /proc/irq/*/smp_affinity_list; do echo 0-7 >$f || true; done")


@contextmanager
def irqbalance(*arguments):
    """Balancing every second."""
    command = ("irqbalance", "--foreground", "--interval=1", *arguments)
    with irqs_released_afterwards(), background(*command, **QUIET) as process:
        daemon = Irqbalance(process.pid)
        wait_until(daemon.socket.exists, "irqbalance's socket")
        yield daemon


def irqbalance_of_systemd():
    """The service's present process, once it listens."""
    daemon = Irqbalance(main_pid("irqbalance"))
    wait_until(daemon.socket.exists, "irqbalance's socket")
    return daemon


@contextmanager
def irqbalance_service():
    with irqs_released_afterwards(), started("irqbalance"):
        yield irqbalance_of_systemd()


class Switch:
    """Open vSwitch's bridge br0 in userspace, with one port that a PMD thread polls."""

    pmd_cpu = 2

    def __init__(self):
        sh(f"""ovs-vsctl set Open_vSwitch . other_config:pmd-cpu-mask={1 << self.pmd_cpu:#x}
               ovs-vsctl add-br br0 -- set bridge br0 datapath_type=netdev
               ovs-vsctl add-port br0 ovs0 -- set interface ovs0 type=afxdp options:xdp-mode=generic""")
        self.pid = int(read("/run/openvswitch/ovs-vswitchd.pid"))
        (self.pmd,) = wait_until(self.pmds, "the PMD thread")
        wait_until(lambda: kernel.affinity(self.pmd) == {self.pmd_cpu}, "the PMD thread to pin itself")

    def pmds(self):
        return [tid for tid, name in kernel.threads(self.pid).items() if name.startswith("pmd-c")]


@contextmanager
def open_vswitch():
    sh("ip link add ovs0 up type veth peer name ovs0-peer; ip link set ovs0-peer up")
    try:
        with started("ovsdb-server", "ovs-vswitchd"):
            try:
                yield Switch()
            finally:
                sh("ovs-vsctl --if-exists del-br br0")
    finally:
        sh("ip link delete ovs0")
