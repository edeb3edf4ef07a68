"""The guest's hardware, as QEMU's command line."""

from dataclasses import dataclass
from pathlib import Path

from image import Image

# tests/lab looks for the first word before it touches anything. The timer check fails on a busy host.
KERNEL_OPTIONS = "tuitune_lab console=ttyS0 quiet panic=-1 intel_iommu=on mitigations=off no_timer_check"
# Multi-threaded emulation is no faster on a small host, and now and then hangs while booting.
EMULATION = "tcg,thread=single"


@dataclass(frozen=True)
class Machine:
    cpu: str
    nodes: int
    spare_nics: tuple[str, ...] = ()
    kernel_options: str = ""


# Both CPUs go without AVX and fast string moves, which are slow to emulate.
MACHINES = {
    "small": Machine("Westmere,vendor=GenuineIntel,+x2apic", nodes=1),
    "host": Machine(
        "EPYC-Milan,+svm,+npt,+topoext,-avx,-avx2,-fma,-f16c,-erms,-fsrm,-vaes,-vpclmulqdq",
        nodes=2,
        spare_nics=("virtio-net-pci", "vmxnet3"),
        kernel_options="tuitune_real_host net.ifnames=0",
    ),
}


def share(tag: str, path: Path, *options: str) -> list[str]:
    escaped = str(path).replace(",", ",,")
    return ["-virtfs", ",".join(["local", f"path={escaped}", f"mount_tag={tag}", "security_model=none", *options])]


def memory(machine: Machine) -> list[str]:
    if machine.nodes == 1:
        return ["-m", "3G"]
    return [
        *("-m", "4G"),
        *("-object", "memory-backend-ram,id=m0,size=2G", "-numa", "node,nodeid=0,cpus=0-3,memdev=m0"),
        *("-object", "memory-backend-ram,id=m1,size=2G", "-numa", "node,nodeid=1,cpus=4-7,memdev=m1"),
    ]


def devices(machine: Machine) -> list[str]:
    """Two igb ports on one cable and on the last node, an NVMe disk, and NICs on cables to nowhere.

    None reaches the host.
    """
    cards = ["igb", "igb", "e1000e", "nvme", *machine.spare_nics]
    arguments = ["-blockdev", "null-co,node-name=disk,read-zeroes=on"]
    igb_bus = "pcie.0"
    if machine.nodes > 1:
        igb_bus = "node1"
        arguments += ["-device", "pxb-pcie,id=node1,bus_nr=128,numa_node=1,bus=pcie.0"]
    for slot, card in enumerate(cards, start=1):
        bus, cable = (igb_bus, 0) if card == "igb" else ("pcie.0", slot)
        arguments += ["-device", f"pcie-root-port,id=p{slot},slot={slot},bus={bus}"]
        if card == "nvme":
            arguments += ["-device", f"nvme,drive=disk,serial=lab,bus=p{slot}"]
        else:
            arguments += ["-netdev", f"hubport,id=n{slot},hubid={cable}"]
            arguments += ["-device", f"{card},netdev=n{slot},bus=p{slot},romfile="]
    return arguments


def command_line(image: Image, machine: Machine, series: str, exchange: Path, interactive: bool) -> list[str | Path]:
    kernel_options = f"{KERNEL_OPTIONS} {machine.kernel_options}"
    return [
        image.root / "usr/bin/qemu-system-x86_64",
        *("-L", image.root / "usr/share/qemu", "-L", image.root / "usr/share/seabios"),
        *("-nodefaults", "-no-user-config", "-no-reboot", "-display", "none", "-name", "tuitune-lab"),
        *("-accel", EMULATION, "-machine", "q35,kernel-irqchip=split"),
        *memory(machine),
        *("-cpu", machine.cpu, "-smp", "8,sockets=2,cores=2,threads=2"),
        *("-device", "intel-iommu,intremap=on,caching-mode=on"),
        *("-acpitable", f"file={image.folder / 'idle-states.aml'}"),
        *("-kernel", image.kernel(series), "-initrd", image.initramfs(series), "-append", kernel_options),
        *("-serial", f"file:{exchange / 'console'}"),
        *(("-chardev", "stdio,id=terminal,signal=off", "-serial", "chardev:terminal") if interactive else ()),
        *share("host", Path("/"), "readonly=on", "multidevs=remap"),
        *share("packages", image.root, "readonly=on"),
        *share("exchange", exchange),
        *devices(machine),
    ]
