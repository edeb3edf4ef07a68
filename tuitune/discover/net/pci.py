"""A PCI function's place in the machine: its NUMA node and the links between it and the root."""

import re

from tuitune.discover.sysfs import PCI_ADDRESS, PCI_DIR
from tuitune.model.devices import PciLink
from tuitune.system.files import Files

_ADDRESS = re.compile(PCI_ADDRESS)
_SPEED = re.compile(r"[0-9]{1,4}(?:\.[0-9])?(?= ?GT/s)")
_UNKNOWN_WIDTHS = (0, 255)


def functions_on_path(path: str) -> list[str]:
    """The PCI functions that a resolved sysfs path runs through, from the root down."""
    return [part for part in path.split("/") if _ADDRESS.fullmatch(part)]


def numa_node(files: Files, pci: str) -> int | None:
    """None also where the device has no preference, which the kernel writes as -1."""
    node = files.integer(f"{PCI_DIR}/{pci}/numa_node")
    return node if node is not None and node >= 0 else None


def read_links(files: Files, pci: str) -> tuple[PciLink, ...]:
    """From the card to the root. A switch is two functions, and no cable joins those."""
    if files.text(f"{PCI_DIR}/{pci}/power/runtime_status") == "suspended":
        return ()  # asking would wake it
    chain = functions_on_path(files.resolve(f"{PCI_DIR}/{pci}"))[::-1]
    links = []
    for index in range(0, len(chain), 2):
        lower = chain[index]
        slot = _rating(files, chain[index + 1], "max") if index + 1 < len(chain) else (None, None)
        link = PciLink(lower, *_rating(files, lower, "current"), *_rating(files, lower, "max"), *slot)
        if link.speed or link.width:
            links.append(link)
    return tuple(links)


def _rating(files: Files, pci: str, which: str) -> tuple[float | None, int | None]:
    speed = _SPEED.match(files.text(f"{PCI_DIR}/{pci}/{which}_link_speed") or "")
    width = files.integer(f"{PCI_DIR}/{pci}/{which}_link_width")
    return float(speed[0]) if speed else None, None if width in _UNKNOWN_WIDTHS else width
