"""The simulated machines, each as it stands before anyone has tuned it."""

from collections.abc import Callable

from tuitune.simulator.demos.containers import oci_container, proxmox_container
from tuitune.simulator.demos.latency import Latencies, add_latencies
from tuitune.simulator.demos.parts import add_basics, attach_nvme_tcp, connect
from tuitune.simulator.demos.qemu import Busy, Guest, Qemu
from tuitune.simulator.kernel.cpus import Processor
from tuitune.simulator.kernel.machine import Kernel
from tuitune.simulator.kernel.netdevs import Traffic
from tuitune.simulator.kernel.pci import Lanes, Slot
from tuitune.simulator.kernel.ports import Card

Clock = Callable[[], float]

_ZEN5 = (26, 68)
_ZEN5_LATENCIES = Latencies("cas", (7, 8), (18, 23), (206, 228))
_JUMBO = 9014


def proxmox(clock: Clock) -> Kernel:
    processor = Processor("AMD Ryzen 9 5950X 16-Core Processor", domains=2, cores=8, threads=2)
    kernel = Kernel(processor, "pve1", "6.14.8-2-pve", clock)
    add_latencies(kernel, Latencies("load-store", (16, 17), (41, 50), (186, 196)))
    add_basics(kernel, disk_queues=16)
    card = Card(speed=25_000, channels=32, mtu=9000, celsius=52, total_vfs=8)
    ports = [kernel.add_port(f"enp45s0f{number}np{number}", f"0000:2d:00.{number}", card) for number in (0, 1)]
    ports[0].netdev.traffic = {3: Traffic(48_000, 48_000, 2200), 12: Traffic(90, 60, 200), 22: Traffic(30, 20, 200)}
    ports[1].netdev.traffic = {9: Traffic(120, 80, 200)}
    kernel.netdevs.bond("bond0", "802.3ad", *(port.name for port in ports))
    kernel.netdevs.stack("vmbr0", "bridge", "bond0")
    for name in ("pvedaemon", "pveproxy", "pvestatd"):
        kernel.tasks.spawn(name, load=0.01, cgroup=f"/system.slice/{name}.service")
    vcpus = (Busy(0.93, 5), Busy(0.14, 13), Busy(0.09, 6), Busy(0.11, 15))
    disk = attach_nvme_tcp(kernel, "nvme1", "vmbr0", "192.0.2.20")
    Qemu(kernel, Guest("pg", vcpus, "proxmox", 101, iothread=Busy(0.58, 10), disk=disk, bridge="vmbr0", frames=40))
    proxmox_container(kernel, 105, "dns", "vmbr0", frames=12)
    kernel.tasks.spawn("unbound", load=0.01, uid=100_103, cgroup="/lxc/105/ns/system.slice/unbound.service")
    return kernel


def lab100g(clock: Clock) -> Kernel:
    return _iperf_server(clock, "lab-a", Lanes(8.0, 16), celsius=45, gigabits=65, load=1.0, cpu=6)


def newbuild(clock: Clock) -> Kernel:
    return _iperf_server(clock, "lab-new", Lanes(8.0, 4), celsius=74, gigabits=25, load=0.16, cpu=8)


def _iperf_server(
    clock: Clock, name: str, trained: Lanes, *, celsius: int, gigabits: int, load: float, cpu: int
) -> Kernel:
    processor = Processor("AMD Ryzen 9 9900X 12-Core Processor", domains=2, cores=6, family_and_model=_ZEN5)
    kernel = Kernel(processor, name, clock=clock)
    add_latencies(kernel, _ZEN5_LATENCIES)
    add_basics(kernel, disk_queues=12)
    slot = Slot(Lanes(8.0, 16), Lanes(32.0, 16), trained)
    card = Card(speed=100_000, channels=12, mtu=9000, slot=slot, celsius=celsius, cost_per_irq=0.8, total_vfs=8)
    port = kernel.add_port("enp1s0f0np0", "0000:01:00.0", card)
    port.netdev.traffic = {6: Traffic(gigabits * 1e9 / 8 / _JUMBO, 0, _JUMBO, 8), 2: Traffic(20, 20, 200)}
    server = kernel.tasks.spawn(
        "iperf3", ["/usr/bin/iperf3", "-s"], load=load, home=cpu, cgroup="/system.slice/iperf3.service"
    )
    kernel.memory.allocate(server, 6 << 20, 0)
    connect(kernel, server, port.name, "198.51.100.2", 5201)
    return kernel


def sriov(clock: Clock) -> Kernel:
    return _shared_card(clock, "vmhost-tc", channels=1, gigabits=30)[0]


def dpdk(clock: Clock) -> Kernel:
    kernel, qemu = _shared_card(clock, "vmhost-dpdk", channels=32, gigabits=2)
    kernel.files.write("/sys/devices/system/node/node0/hugepages/hugepages-2048kB/nr_hugepages", "1024")
    poller = kernel.tasks.clone(kernel.tasks.named("ovs-vswitchd"), "pmd-c02/id:9", load=1.0)
    kernel.tasks.set_affinity(poller.tid, frozenset({2}))
    qemu.pin_vcpus([*range(8), *range(16, 24)])
    return kernel


def _shared_card(clock: Clock, name: str, *, channels: int, gigabits: int) -> tuple[Kernel, Qemu]:
    processor = Processor("AMD EPYC 4545P 16-Core Processor", domains=2, cores=8, threads=2, family_and_model=_ZEN5)
    kernel = Kernel(processor, name, clock=clock)
    add_latencies(kernel, _ZEN5_LATENCIES)
    add_basics(kernel, disk_queues=16)
    slot = Slot(Lanes(16.0, 16), Lanes(16.0, 8))
    card = Card("mlx5_core", 100_000, channels, 32, 9080, slot=slot, celsius=56, total_vfs=8, switchdev=True)
    ports = [kernel.add_port(f"enp3s0f{number}np{number}", f"0000:03:00.{number}", card) for number in (0, 1)]
    frames = gigabits * 1e9 / 8 / _JUMBO / 6
    ports[0].netdev.traffic = dict.fromkeys((9, 11, 12, 14, 26, 29), Traffic(frames, frames, _JUMBO, 8))
    kernel.netdevs.bond("bond0", "active-backup", *(port.name for port in ports))
    for functions in kernel.sriov.values():
        functions.lag = "active"
    functions = kernel.sriov[ports[0].name]
    functions.enable(2)
    kernel.netdevs.stack("vxlan0", "vxlan", "bond0", mtu=9000)
    kernel.netdevs.stack("ovs-system", "openvswitch", "vxlan0", "enp3s0f0r0", "enp3s0f0r1", mtu=1500)
    kernel.tasks.spawn(
        "ovs-vswitchd", ["/usr/sbin/ovs-vswitchd"], load=0.02, cgroup="/system.slice/ovs-vswitchd.service"
    )
    loads = (0.72, 0.64, 0.55, 0.31, 0.12, 0.08, *[0.03] * 10)
    vcpus = [Busy(load, (1, 10, 4, 13)[index] if index < 4 else None) for index, load in enumerate(loads)]
    held = functions.functions[0].address
    return kernel, Qemu(kernel, Guest(None, vcpus, iothread=Busy(0.01), disk="/srv/vm/guest.raw", vfio=[held]))


def gigabit(clock: Clock) -> Kernel:
    processor = Processor(
        "Intel(R) Atom(TM) CPU C2558 @ 2.40GHz",
        cores=4,
        l3_mib=0,
        family_and_model=(6, 77),
        idle_states=(("POLL", 0), ("C1", 1), ("C6", 51)),
        scaling_driver=None,
    )
    kernel = Kernel(processor, "router", clock=clock)
    add_latencies(kernel, Latencies("cas", (0, 0), (62, 118), (0, 0)))
    add_basics(kernel, disk_queues=0)
    card = Card("igb", 1000, 1, 2, 9216, slot=Slot(Lanes(2.5, 1)), cost_per_irq=36, cost_per_frame=5)
    port = kernel.add_port("eth0", "0000:02:00.0", card)
    port.set_ethtool({"rx-usecs": 125, "tx-usecs": 64})
    port.netdev.traffic = {0: Traffic(13_000, 13_000, 9230)}
    # Both land on one core, and their masks allow any.
    for irq in port.queues[0]:
        kernel.irqs.set_affinity(irq, frozenset({1}))
        kernel.irqs.set_affinity(irq, kernel.irqs.default)
    return kernel


def gaming(clock: Clock) -> Kernel:
    processor = Processor("AMD Ryzen 9 7950X3D 16-Core Processor", domains=2, threads=2, family_and_model=(25, 97))
    kernel = Kernel(processor._replace(stacked_mib=64), "desk", clock=clock)
    add_latencies(kernel, Latencies("cas", (6, 7), (17, 22), (68, 80)))
    add_basics(kernel, disk_queues=16)
    port = kernel.add_port("eno1", "0000:0a:00.0", Card("igb", 1000, 2, 4, 9216, slot=Slot(Lanes(2.5, 1))))
    port.netdev.traffic = {0: Traffic(140, 120, 300)}
    kernel.netdevs.stack("br0", "bridge", port.name)
    gpu = kernel.pci.add("0000:01:00.0", "0x030000", (0x10DE, 0x2684), "nouveau", -1, Slot(Lanes(16.0, 16)))
    usb = kernel.pci.add("0000:0d:00.3", "0x0c0330", (0x1022, 0x15B6), "xhci_hcd", -1, Slot(Lanes(16.0, 16)))
    threads = zip((0.9, 0.3, 0.6, 0.1, 0.5, 0.1, 0.4, 0.1, 0.3, 0.1, 0.2, 0.1), range(3, 32, 2), strict=False)
    game = Guest(
        "game",
        [Busy(load, cpu) for load, cpu in threads],
        "libvirt",
        1,
        threads_per_core=2,
        disk=None,
        bridge="br0",
        frames=130,
        vfio=[gpu.address, usb.address],
        mib=24_576,
    )
    Qemu(kernel, game)
    for cpu in (3, 6, 7, 10):
        login = "/user.slice/user-1000.slice/session-2.scope"
        kernel.memory.allocate(kernel.tasks.spawn("cc1plus", load=0.9, home=cpu, uid=1000, cgroup=login), 400 << 20, 0)
    media = oci_container(kernel, "docker", "media")
    kernel.tasks.spawn("ffmpeg", load=0.8, home=4, cgroup=media)
    kernel.scheduler.set_quota(media, 0.5)
    return kernel


def epyc(clock: Clock, guests: int = 60) -> Kernel:
    processor = Processor("AMD EPYC 9755 128-Core Processor", 2, 16, 8, 2, family_and_model=(26, 2), node_gib=384)
    kernel = Kernel(processor, "epyc1", clock=clock)
    add_latencies(kernel, Latencies("cas", (9, 10), (30, 42), (125, 160), (245, 290)))
    add_basics(kernel, disk_queues=0)
    for number in range(4):
        node, slot = number // 2, Slot(Lanes(16.0, 16))
        card = Card(speed=100_000, channels=128, node=node, slot=slot, celsius=55 + number, total_vfs=16)
        port = kernel.add_port(f"ens{number + 1}np0", f"0000:{0x21 + 0x40 * number:02x}:00.0", card)
        frames = {queue: 1500 + queue * 7919 % 23 * 400 for queue in range(number, 128, 3)}
        port.netdev.traffic = {queue: Traffic(rate, rate, 1100, 2) for queue, rate in frames.items()}
        kernel.netdevs.stack(f"br{number}", "bridge", port.name)
    for disk in range(24):
        address = f"0000:{0x01 + disk % 12 + 0x80 * (disk // 12):02x}:00.0"
        queues = kernel.pci.add_nvme(f"nvme{disk}", address, queues=103, node=disk // 12)
        for turn in range(5):
            queues[disk // 12 * 52 + (disk * 5 + turn * 11) % 51].rate = 1200 + 450 * turn
    for number in range(guests):
        _start_guest(kernel, number)
    # Someone pinned one queue by hand, to the wrong socket, with irqbalance still running.
    kernel.irqs.set_affinity(kernel.ports["ens1np0"].queues[0][0], frozenset({200}))
    kernel.irqbalance.start()
    return kernel


def _start_guest(kernel: Kernel, number: int) -> None:
    """One VM in four is busy. They run on their NIC's node, except the second. Two have left their memory behind."""
    role = ("db", "web", "cache", "build")[number % 4]
    bridge, is_busy = number // 4 % 4, role == "db"
    first = (bridge // 2 ^ (number == 4)) * 128 + (8 + number * 13) % 120
    vcpus = [Busy(0.45 + 0.1 * index if is_busy else 0.02, first + index + 256) for index in range(4 if is_busy else 2)]
    guest = Guest(
        f"{role}{number // 4 + 1:02}",
        vcpus,
        "libvirt",
        number + 1,
        threads_per_core=2,
        iothread=None if number in (7, 27) else Busy(0.3 if is_busy else 0.0, first),
        bridge=f"br{bridge}",
        vhost=Busy(0.35 if is_busy else 0.0, first + 1),
        frames=60_000 if is_busy else 50,
        mib=16_384 if is_busy else 4096,
        nodes=[first // 128 ^ (number in (8, 20))],
    )
    qemu = Qemu(kernel, guest)
    if number == 1:
        qemu.pin_vcpus([120, 121])
    if number in (16, 36):
        # Four busy vCPUs on two CPUs, pinned when the guest had only two.
        qemu.pin_vcpus([first + 256, first + 257] * 2)
