"""The real libvirtd, irqbalance and systemd."""

import os
import re
import signal
import socket
import struct
from contextlib import contextmanager
from pathlib import Path

from tests.lab import kernel
from tests.lab.shell import QUIET, background, read, run, sh, wait_until

QEMU_CONF = """
user = "root"
group = "root"
security_driver = "none"
stdio_handler = "file"
namespaces = []
cgroup_controllers = ["cpu", "cpuset"]
"""
IRQBALANCE_UNIT = """
[Unit]
DefaultDependencies=no
[Service]
ExecStart=/usr/sbin/irqbalance --foreground
"""
DOMAIN = """
<domain type='qemu'>
  <name>{name}</name>
  <memory unit='MiB'>32</memory>
  <vcpu>2</vcpu>
  <iothreads>1</iothreads>
  {cputune}
  <os><type arch='x86_64' machine='pc'>hvm</type></os>
  <features><acpi/></features>
  <devices><controller type='usb' model='none'/><memballoon model='none'/></devices>
</domain>
"""


def virsh(*arguments):
    return run("virsh", "--quiet", *arguments).stdout.strip()


@contextmanager
def libvirtd():
    sh("""rm -rf /etc/libvirt; mkdir -p /etc/libvirt /var/log/libvirt/qemu
          echo libvirt-qemu:x:64055:64055::/:/bin/false >>/etc/passwd; echo libvirt-qemu:x:64055: >>/etc/group""")
    Path("/etc/libvirt/qemu.conf").write_text(QEMU_CONF)
    with open("/var/log/libvirt/libvirtd.log", "w") as log, background("libvirtd", stderr=log):
        wait_until(Path("/run/libvirt/libvirt-sock").exists, "libvirtd's socket")
        yield


class Domain:
    def __init__(self, folder, name, cputune=""):
        self.name, self.file = name, folder / f"{name}.xml"
        self.file.write_text(DOMAIN.format(name=name, cputune=cputune))

    def start(self):
        virsh("create", "--paused", "--validate", self.file)
        self.pid = int(read(f"/run/libvirt/qemu/{self.name}.pid"))
        named = {name: tid for tid, name in kernel.threads(self.pid).items()}
        self.vcpus = [named["CPU 0/TCG"], named["CPU 1/TCG"]]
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


@contextmanager
def systemd(unit):
    """systemd as process 1 of a namespace, starting only this unit. Yields the words that run a command in there."""
    start = f"""mount -t tmpfs none /run/systemd; mount -t tmpfs none /etc/systemd/system
                umount /sys/fs/cgroup; mount -t cgroup2 none /sys/fs/cgroup
                exec env container=lab /lib/systemd/systemd --unit={unit}"""
    group = Path("/sys/fs/cgroup/systemd")
    sh(f"mkdir -p /run/systemd {group}")
    unshare = ("unshare", "--pid", "--kill-child", "--mount-proc", "--cgroup", "sh", "-ec", start)
    with background("sh", "-c", f'echo 0 >{group}/cgroup.procs; exec "$@"', "sh", *unshare, **QUIET) as process:
        first = wait_until(lambda: read(f"/proc/{process.pid}/task/{process.pid}/children"), "systemd")
        inside = ("nsenter", "--target", first, "--pid", "--mount", "--cgroup")
        wait_until(lambda: run(*inside, "systemctl", "is-active", unit, status=None).returncode == 0, unit)
        yield inside
    wait_until(lambda: "populated 0" in read(group / "cgroup.events"), "systemd to end")
    sh(f"find {group} -depth -type d -delete")


@contextmanager
def irqbalance_under_systemd():
    # Debian's own unit refuses to start in what looks like a container.
    Path("/lib/systemd/system/irqbalance.service").write_text(IRQBALANCE_UNIT)
    with irqs_released_afterwards(), systemd("irqbalance.service") as inside:
        wait_until(lambda: any(Path("/run/irqbalance").iterdir()), "irqbalance's socket")
        yield inside
