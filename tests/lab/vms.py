"""QEMU processes inside the guest. They are emulated and stay paused, unless they are given `engine=kvm(...)`."""

import json
import os
import re
import select
import signal
import socket
from pathlib import Path

from tests.lab import kernel
from tests.lab.shell import ON_REAL_HOST, read, require_guest, run, wait_until, write

QEMU = "/usr/bin/qemu-system-x86_64"
BARE = ("-nodefaults", "-display", "none", "-daemonize", "-m", 32)
PAUSED = ("-S", "-accel", "tcg,thread=multi,tb-size=8")
TICKS_ADDRESS = 0x500


def firmware(folder, busy=False):
    """Builds firmware.s. Busy vCPUs slow the whole lab: one emulated CPU does everything."""
    image = folder / ("busy.rom" if busy else "idle.rom")
    run("as", "--32", *(("--defsym", "BUSY=1") if busy else ()), "-o", image, Path(__file__).with_name("firmware.s"))
    run("objcopy", "--output-target=binary", "--only-section=.text", image)
    return image


def kvm(folder, busy=False):
    """vCPUs that really run. Only on the real host."""
    return ("-accel", "kvm", "-bios", firmware(folder, busy))


def guest_entries(tid, count=10):
    """The CPUs on which a vCPU next enters its guest, from KVM's tracepoint."""
    instance = Path(f"/sys/kernel/tracing/instances/vcpu-{tid}")

    def entries():
        return re.findall(rf"-{tid} +\[(\d+)\].* kvm_entry:", read(instance / "trace"))

    require_guest()
    instance.mkdir()
    try:
        write(instance / "events/kvm/kvm_entry/filter", f"common_pid == {tid}")
        write(instance / "events/kvm/kvm_entry/enable", 1)
        wait_until(lambda: len(entries()) >= count, f"thread {tid} to enter its guest")
        write(instance / "tracing_on", 0)
        return set(map(int, entries()))
    finally:
        instance.rmdir()


class Vm:
    """Thread ids come from the monitor at start, which is then left free."""

    def __init__(self, folder, stem, arguments, binary=QEMU, engine=PAUSED):
        self.pid_file, self.monitor = folder / f"{stem}.pid", folder / f"{stem}.qmp"
        control = (
            "-chardev",
            f"socket,id=qmp,path={self.monitor},server=on,wait=off",
            "-mon",
            "chardev=qmp,mode=control",
        )
        self.command = [binary, *BARE, *engine, *control, "-pidfile", self.pid_file, *arguments]
        self.pid = None

    def start(self):
        run(*self.command)
        self.pid = int(read(self.pid_file))
        self.vcpus = [cpu["thread-id"] for cpu in self.ask("query-cpus-fast")]
        self.iothreads = {thread["id"]: thread["thread-id"] for thread in self.ask("query-iothreads")}
        return self

    def stop(self):
        if self.pid:
            handle = os.pidfd_open(self.pid)
            os.kill(self.pid, signal.SIGTERM)
            select.select([handle], [], [])
            os.close(handle)
            self.pid = None

    def restart(self):
        self.stop()
        self.start()

    def ask(self, command, **arguments):
        with socket.socket(socket.AF_UNIX) as monitor, monitor.makefile() as replies:
            monitor.connect(str(self.monitor))
            answers = (message for message in map(json.loads, replies) if message.keys() & {"return", "error"})
            for request in ({"execute": "qmp_capabilities"}, {"execute": command, "arguments": arguments}):
                monitor.sendall(json.dumps(request).encode())
                answer = next(answers)
            assert "return" in answer, answer
            return answer["return"]

    def ticks(self):
        """What each running vCPU has counted in the guest's own memory."""
        dump = self.ask("human-monitor-command", **{"command-line": f"xp /{len(self.vcpus)}wx {TICKS_ADDRESS}"})
        return [int(word, 16) for word in re.findall(r" 0x\w+", dump)]

    def wait_for_ticks(self):
        before = self.ticks()
        wait_until(lambda: all(now > then for now, then in zip(self.ticks(), before, strict=True)), "every vCPU to run")
        return self

    @property
    def vhosts(self):
        """Threads of QEMU in Linux 6.12, and kernel threads of their own in 6.1."""
        processes = [self.pid, *map(int, read("/proc/2/task/2/children").split())]
        alive = (pid for pid in processes if Path(f"/proc/{pid}").exists())
        return [tid for pid in alive for tid, name in kernel.threads(pid).items() if name == f"vhost-{self.pid}"]


class ScopedVm(Vm):
    """In qemu.slice/VMID.scope, where Proxmox puts it. Only on the real host."""

    def __init__(self, folder, vmid, *arguments):
        super().__init__(folder, vmid, *arguments)
        self.scope = f"{vmid}.scope"
        self.command = ["systemd-run", "--quiet", "--scope", "--slice=qemu", f"--unit={self.scope}", *self.command]

    def stop(self):
        super().stop()
        run("systemctl", "stop", self.scope, status=None)


def disk(iothread):
    return (
        *("-object", f"iothread,id={iothread}", "-blockdev", "null-co,node-name=disk"),
        *("-device", f"virtio-blk-pci,drive=disk,iothread={iothread}"),
    )


def tap(name):
    return (
        "-netdev",
        f"tap,id=net0,ifname={name},script=no,downscript=no,vhost=on",
        "-device",
        "virtio-net-pci,netdev=net0",
    )


def plain(folder, name, *extra, vcpus=2, engine=PAUSED):
    return Vm(folder, name, ("-name", f"{name},debug-threads=on", "-smp", vcpus, *disk("io0"), *extra), engine=engine)


def proxmox(vmid, name, *extra, vcpus=2, engine=PAUSED):
    """As qemu-server starts it, less -id, which only Proxmox's build takes. The IOThread's name is too long to set."""
    folder, binary = Path("/var/run/qemu-server"), Path("/usr/bin/kvm")
    folder.mkdir(exist_ok=True)
    arguments = (
        "-name",
        f"{name},debug-threads=on",
        "-smp",
        vcpus,
        *disk("iothread-virtioscsi0"),
        *tap(f"tap{vmid}i0"),
    )
    return (ScopedVm if ON_REAL_HOST else Vm)(folder, vmid, (*arguments, *extra), binary, engine)


def passthrough(folder, name, address):
    """A VM that holds a vfio device, with one MSI-X vector enabled as its guest's driver would."""
    control = folder / f"{name}.qtest"
    device = ("-device", f"vfio-pci,host={address},addr=8", "-qtest", f"unix:{control},server=on,wait=off")
    vm = plain(folder, name, *device, "-qtest-log", "/dev/null").start()
    table = 0xE000_0000
    # igb's VF: BAR 3 holds the vector table, and the MSI-X capability is at 0x70.
    registers = {0x1C: table, 0x04: 0x6, 0x70: 0x8000_0000}
    steps = [f"outl 0xcf8 {0x8000_4000 | at}\noutl 0xcfc {value}" for at, value in registers.items()]
    script = "\n".join([*steps, f"writel {table} 0xfee00000", f"writel {table + 12} 0"])
    with socket.socket(socket.AF_UNIX) as qtest, qtest.makefile() as replies:
        qtest.connect(str(control))
        for line in script.splitlines():
            qtest.sendall(f"{line}\n".encode())
            assert replies.readline().startswith("OK")
    return vm
