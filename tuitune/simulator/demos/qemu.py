"""QEMU processes as Proxmox, libvirt and a plain command line start them."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from tuitune.model.cpus import format_cpus
from tuitune.simulator.kernel.daemons import Domain
from tuitune.simulator.kernel.machine import Kernel
from tuitune.simulator.kernel.netdevs import Traffic
from tuitune.simulator.kernel.sysfs import Attribute
from tuitune.simulator.kernel.tasks import Task
from tuitune.system.services import QemuThreads


class Busy(NamedTuple):
    """A thread's load, and the CPU that it tends to run on."""

    load: float = 0.0
    home: int | None = None


class Guest(NamedTuple):
    name: str | None
    vcpus: Sequence[Busy] = (Busy(), Busy())
    manager: Literal["proxmox", "libvirt"] | None = None
    vmid: int = 100
    threads_per_core: int = 1
    iothread: Busy | None = None
    disk: str | None = "/var/lib/images/disk.raw"
    bridge: str | None = None
    vhost: Busy = Busy()
    frames: float = 0.0  # a second through its tap, each way
    vfio: Sequence[str] = ()
    mib: int = 8192
    nodes: Sequence[int] = ()  # of its memory; by default that of its first vCPU


class Qemu:
    """A running guest."""

    def __init__(self, kernel: Kernel, guest: Guest) -> None:
        self.guest = guest
        self._kernel = kernel
        tasks, manager = kernel.tasks, guest.manager
        self._tap = {"proxmox": f"tap{guest.vmid}i0", "libvirt": f"vnet{guest.vmid}", None: f"tap{guest.vmid}"}[manager]
        self._iothread = {"proxmox": "iothread-virtioscsi0", "libvirt": "iothread1", None: "io0"}[manager]
        self._runtime = f"/var/run/qemu-server/{guest.vmid}"
        scope = f"/machine.slice/machine-qemu\\x2d{guest.vmid}\\x2d{guest.name}.scope/libvirt"
        cgroup = {"proxmox": f"/qemu.slice/{guest.vmid}.scope", "libvirt": f"{scope}/emulator", None: "/"}[manager]
        argv = self._command_line()
        self.main = tasks.spawn(argv[0].rpartition("/")[2], argv, load=0.01, cgroup=cgroup)
        tasks.open_file(self.main, "/dev/kvm")
        tasks.clone(self.main, "call_rcu")
        self.iothreads = [self._thread(f"IO {self._iothread}", guest.iothread)] if guest.iothread else []
        self.vhost = self._connect(guest.bridge) if guest.bridge else None
        self.vcpus = [self._thread(f"CPU {index}/KVM", busy) for index, busy in enumerate(guest.vcpus)]
        nodes = guest.nodes or [kernel.cpus.node_of(guest.vcpus[0].home or 0)]
        self.ram = kernel.memory.allocate(self.main, guest.mib << 20, *nodes, pinned=bool(guest.vfio))
        self._debugfs = f"/sys/kernel/debug/kvm/{self.main.pid}-11"
        self._count_exits()
        if guest.disk:
            tasks.open_file(self.main, guest.disk)
        for address in guest.vfio:
            self._take(address)
        if manager == "libvirt":
            domain = Domain(str(guest.name), self.main, scope, self.vcpus, self.iothreads, size=guest.mib << 20)
            kernel.libvirt.manage(domain)
        elif manager == "proxmox":
            self._register_with_proxmox()
        tasks.next_tid += 17

    def pin_vcpus(self, cpus: Sequence[int]) -> None:
        for index, (vcpu, cpu) in enumerate(zip(self.vcpus, cpus, strict=False)):
            if self.guest.manager == "libvirt":
                self._kernel.libvirt.virsh("vcpupin", str(self.guest.name), str(index), format_cpus([cpu]))
            else:
                self._kernel.tasks.set_affinity(vcpu.tid, frozenset({cpu}))

    def stop(self) -> None:
        kernel = self._kernel
        kernel.tasks.exit(self.main)
        kernel.files.remove(self._debugfs)
        kernel.system.services.known_qemu_threads.pop(self.main.pid, None)
        for address in self.guest.vfio:
            kernel.pci.functions[address].held = False
            kernel.pci.free_irqs(kernel.pci.functions[address])
        if self.guest.bridge:
            kernel.netdevs.remove(self._tap)
        if self.guest.manager == "libvirt":
            kernel.libvirt.forget(str(self.guest.name))
        elif self.guest.manager == "proxmox":
            kernel.files.remove(f"{self._runtime}.pid")
            kernel.files.remove(f"{self._runtime}.qmp")

    def _thread(self, name: str, busy: Busy) -> Task:
        return self._kernel.tasks.clone(self.main, name, load=busy.load, home=busy.home)

    def _count_exits(self) -> None:
        def counter(per_halt: float, per_busy_second: float = 0.0) -> Attribute:
            def show() -> int:
                now = self._kernel.activity.now()
                counts = (
                    per_halt * each.sleeps.at(now) + per_busy_second * each.runtime.at(now) for each in self.vcpus
                )
                return int(sum(counts))

            return Attribute(show)

        polls = {"halt_attempted_poll": counter(2.5), "halt_successful_poll": counter(1.5)}
        self._kernel.files.mount(self._debugfs, {"exits": counter(6, 1500), **polls})

    def _connect(self, bridge: str) -> Task:
        netdevs = self._kernel.netdevs
        tap = netdevs.add(self._tap, "tun", mtu=netdevs.by_name[bridge].mtu, speed=10_000)
        tap.traffic[0] = Traffic(self.guest.frames, self.guest.frames)
        netdevs.join(bridge, self._tap)
        descriptor = self._kernel.tasks.open_file(self.main, "/dev/net/tun")
        self._kernel.files.put(f"/proc/{self.main.pid}/fdinfo/{descriptor}", f"pos:\t0\niff:\t{self._tap}\n")
        self._kernel.tasks.open_file(self.main, "/dev/vhost-net")
        return self._thread(f"vhost-{self.main.pid}", self.guest.vhost)

    def _take(self, address: str) -> None:
        pci = self._kernel.pci
        function = pci.functions[address]
        pci.hand_to_vfio(address)
        function.held = True
        self._kernel.tasks.open_file(self.main, f"/dev/vfio/{function.iommu_group}")
        for vector in range(5):
            pci.request_irq(function, f"vfio-msix[{vector}]({address})")

    def _register_with_proxmox(self) -> None:
        self._kernel.files.put(f"{self._runtime}.pid", f"{self.main.pid}\n")
        self._kernel.files.put(f"{self._runtime}.qmp", "")
        configuration = f"cores: {len(self.vcpus)}\nmemory: {self.guest.mib}\nname: {self.guest.name}\n"
        self._kernel.files.put(f"/etc/pve/qemu-server/{self.guest.vmid}.conf", configuration)
        self._kernel.system.services.known_qemu_threads[self.main.pid] = QemuThreads(
            {index: vcpu.tid for index, vcpu in enumerate(self.vcpus)},
            {self._iothread: self.iothreads[0].tid} if self.iothreads else {},
        )

    def _command_line(self) -> list[str]:
        guest, count = self.guest, len(self.guest.vcpus)
        if guest.manager == "proxmox":
            words = ["/usr/bin/kvm", "-id", str(guest.vmid), "-name", f"{guest.name},debug-threads=on"]
            words += ["-chardev", f"socket,id=qmp,path={self._runtime}.qmp,server=on,wait=off"]
            words += ["-mon", "chardev=qmp,mode=control", "-pidfile", f"{self._runtime}.pid"]
        else:
            name = f"guest={guest.name},debug-threads=on" if guest.manager else guest.name
            words = ["/usr/bin/qemu-system-x86_64", "-accel", "kvm", *(["-name", name] if name else [])]
        shape = f"{count},sockets=1,cores={count // guest.threads_per_core},threads={guest.threads_per_core}"
        words += ["-cpu", "host", "-smp", shape, "-m", str(guest.mib), *self._disk_options()]
        if guest.bridge:
            backend = "fd=33,vhostfd=34" if guest.manager == "libvirt" else f"ifname={self._tap}"
            words += ["-netdev", f"type=tap,id=net0,{backend},vhost=on", "-device", "virtio-net-pci,netdev=net0"]
        return words + [word for address in guest.vfio for word in ("-device", f"vfio-pci,host={address}")]

    def _disk_options(self) -> list[str]:
        guest = self.guest
        words = ["-object", f"iothread,id={self._iothread}"] if guest.iothread else []
        served = f",iothread={self._iothread}" if guest.iothread else ""
        if guest.disk is None:
            return words
        if guest.manager != "proxmox":
            drive = f"file={guest.disk},if=none,id=drive-virtio-disk0,format=raw,cache=none,aio=native"
            return [
                *words,
                "-drive",
                drive,
                "-device",
                f"virtio-blk-pci,drive=drive-virtio-disk0,id=virtio-disk0{served}",
            ]
        return [
            *words,
            *("-device", f"virtio-scsi-pci,id=virtioscsi0{served}"),
            *("-drive", f"file={guest.disk},if=none,id=drive-scsi0,format=raw,cache=none,aio=native"),
            *("-device", "scsi-hd,bus=virtioscsi0.0,drive=drive-scsi0,id=scsi0"),
        ]
