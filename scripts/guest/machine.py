"""The guest's hardware, as QEMU's command line."""

from pathlib import Path

from image import Image

# tests/lab looks for the first word before it touches anything. The timer check fails on a busy host.
KERNEL_OPTIONS = "tuitune_lab console=ttyS0 quiet panic=-1 intel_iommu=on mitigations=off no_timer_check"
# Multi-threaded emulation is no faster on a small host, and now and then hangs while booting.
EMULATION = "tcg,thread=single"
# Without AVX and fast string moves, both of which are slow to emulate.
CPU = "Westmere,vendor=GenuineIntel,+x2apic"


def share(tag: str, path: Path, *options: str) -> list[str]:
    escaped = str(path).replace(",", ",,")
    return ["-virtfs", ",".join(["local", f"path={escaped}", f"mount_tag={tag}", "security_model=none", *options])]


def devices() -> list[str]:
    """Two igb ports on one cable, an e1000e on a cable to nowhere, and an NVMe disk. None reaches the host."""
    cards = ["igb,netdev=n0", "igb,netdev=n1", "e1000e,netdev=n2", "nvme,drive=disk,serial=lab"]
    arguments = ["-blockdev", "null-co,node-name=disk,read-zeroes=on"]
    for port, hub in enumerate((0, 0, 1)):
        arguments += ["-netdev", f"hubport,id=n{port},hubid={hub}"]
    for slot, card in enumerate(cards, start=1):
        rom = ",romfile=" if "netdev" in card else ""
        arguments += ["-device", f"pcie-root-port,id=p{slot},slot={slot}", "-device", f"{card},bus=p{slot}{rom}"]
    return arguments


def command_line(image: Image, series: str, exchange: Path, interactive: bool) -> list[str | Path]:
    return [
        image.root / "usr/bin/qemu-system-x86_64",
        *("-L", image.root / "usr/share/qemu", "-L", image.root / "usr/share/seabios"),
        *("-nodefaults", "-no-user-config", "-no-reboot", "-display", "none", "-name", "tuitune-lab"),
        *("-accel", EMULATION, "-machine", "q35,kernel-irqchip=split", "-m", "3G"),
        *("-cpu", CPU, "-smp", "8,sockets=2,cores=2,threads=2"),
        *("-device", "intel-iommu,intremap=on,caching-mode=on"),
        *("-acpitable", f"file={image.folder / 'idle-states.aml'}"),
        *("-kernel", image.kernel(series), "-initrd", image.initramfs(series), "-append", KERNEL_OPTIONS),
        *("-serial", f"file:{exchange / 'console'}"),
        *(("-chardev", "stdio,id=terminal,signal=off", "-serial", "chardev:terminal") if interactive else ()),
        *share("host", Path("/"), "readonly=on", "multidevs=remap"),
        *share("packages", image.root, "readonly=on"),
        *share("exchange", exchange),
        *devices(),
    ]
