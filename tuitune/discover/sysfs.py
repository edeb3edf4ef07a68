"""The folders of sysfs, and the forms that its files take."""

import re
from typing import Literal

from tuitune.model.cpus import MAX_CPUS, CpuSet, parse_cpus, parse_mask
from tuitune.model.errors import InputError
from tuitune.system.files import Files

CPU_DIR = "/sys/devices/system/cpu"
NODE_DIR = "/sys/devices/system/node"
NET_DIR = "/sys/class/net"
KVM_DIR = "/sys/kernel/debug/kvm"
PCI_DIR = "/sys/bus/pci/devices"

PCI_ADDRESS = r"[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]"

_MASK = re.compile(rf"[0-9a-f]{{1,8}}(?:,[0-9a-f]{{8}}){{0,{MAX_CPUS // 32 - 1}}}")


def whole_number(text: str | None) -> int | None:
    return int(text) if text and len(text) < 20 and text.isdecimal() else None


def numbered(files: Files, folder: str, prefix: str = "") -> list[int]:
    """The numbers of the entries named like cpu0 or rx-3, in order."""
    numbers = (whole_number(name[len(prefix) :]) for name in files.names(folder) if name.startswith(prefix))
    return sorted(number for number in numbers if number is not None)


def link_name(files: Files, path: str) -> str | None:
    """The last part of a link's target: a driver, a device."""
    target = files.link(path)
    return target.rstrip("/").rpartition("/")[2] if target else None


def cpu_mask(files: Files, path: str) -> CpuSet | None:
    text = _cpu_text(files, path)
    return parse_mask(text) if text and _MASK.fullmatch(text) else None


def cpu_set(files: Files, list_path: str, mask_path: str) -> CpuSet | None:
    """Old kernels and some recordings have only the mask."""
    text = _cpu_text(files, list_path)
    try:
        return cpu_mask(files, mask_path) if text is None else parse_cpus(text)
    except InputError:
        return None


def _cpu_text(files: Files, path: str) -> str | None:
    """Some 5.15 kernels end these files with a NUL."""
    text = files.text(path)
    return text and text.rstrip("\0\n")


def cpu_list(files: Files, name: Literal["online", "present", "possible"]) -> CpuSet:
    """Raises OSError."""
    return parse_cpus(files.read(f"{CPU_DIR}/{name}"))
