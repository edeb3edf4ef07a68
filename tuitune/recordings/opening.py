"""Opens what --from names: a capture, a folder, an archive, lstopo XML or a saved /proc/interrupts."""

import os
import re
import stat
import tarfile

from tuitune.discover.cpu.hwloc import parse_lstopo
from tuitune.discover.cpu.topology import read_online_cpus
from tuitune.discover.irq.interrupts import INTERRUPTS
from tuitune.discover.sysfs import CPU_DIR, NET_DIR, PCI_ADDRESS, PCI_DIR
from tuitune.model.cpus import format_cpus
from tuitune.model.errors import InputError
from tuitune.model.text import binary_size
from tuitune.recordings.archives import is_archive
from tuitune.recordings.capture import is_capture, open_capture
from tuitune.recordings.pasted import tidy_interrupts
from tuitune.recordings.sysroots import MAX_FILE_BYTES, read_archive, read_folder
from tuitune.system.base import System
from tuitune.system.memory import MemorySystem
from tuitune.system.tree import FileTree

_OTHER_FORMATS = {
    b"PK\x03\x04": "it is a zip file; unpack it and name the folder",
    b"\x28\xb5\x2f\xfd": "it is compressed with zstd; unpack it and name the folder",
    b"\xff\xfe": "it is saved as UTF-16; save it as UTF-8",
    b"\xfe\xff": "it is saved as UTF-16; save it as UTF-8",
}
_XML = re.compile(r"<\?xml\s|<(?:\w+:)?topology[\s>]")
_INTERFACE = re.compile(r"(?!\.\.?$)[^\s/:]{1,15}")


def open_recording(path: str) -> System:
    try:
        mode = os.stat(path).st_mode
        if stat.S_ISREG(mode) and is_capture(path):
            return open_capture(path)
        try:
            system = _of(read_folder(path)) if stat.S_ISDIR(mode) else _open_file(path, stat.S_ISREG(mode))
            if not read_online_cpus(system):
                raise InputError("it has neither sys/devices/system/cpu nor proc/interrupts, so no CPU is known")
        except InputError as error:
            raise InputError(f"cannot read {path}: {error}") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    return system


def _of(tree: FileTree) -> MemorySystem:
    return MemorySystem(tree, "recorded")


def _open_file(path: str, is_regular: bool) -> MemorySystem:
    """It may be a pipe, as in --from <(ssh host cat /proc/interrupts), so it is opened once."""
    with open(path, "rb") as file:
        head = file.read(tarfile.BLOCKSIZE)
        if is_archive(head):
            if not is_regular:
                raise InputError("an archive cannot be read from a pipe; save it to a file")
            return _of(read_archive(file))
        if reason := next((reason for magic, reason in _OTHER_FORMATS.items() if head.startswith(magic)), None):
            raise InputError(reason)
        data = head + file.read(MAX_FILE_BYTES)
    if len(data) > MAX_FILE_BYTES:
        raise InputError(f"it is larger than {binary_size(MAX_FILE_BYTES)}")
    text = data.decode("utf-8-sig", errors="replace")
    if start := _XML.search(text):
        return _from_xml(text[start.start() :])
    tree = FileTree()
    tree.put(INTERRUPTS, tidy_interrupts(text))
    return _of(tree)


def _from_xml(text: str) -> MemorySystem:
    """What lstopo says of the host and its NICs goes where sysfs would have it."""
    body, closing, _ = text.rpartition("topology>")
    xml = body + closing or text
    machine = parse_lstopo(xml)
    tree = FileTree()
    tree.put(f"{CPU_DIR}/online", format_cpus(machine.topology.online))
    for name, fact in (("hostname", "HostName"), ("osrelease", "OSRelease")):
        if fact in machine.facts:
            tree.put(f"/proc/sys/kernel/{name}", machine.facts[fact])
    for nic in machine.nics:
        if _INTERFACE.fullmatch(nic.name) and nic.pci and re.fullmatch(PCI_ADDRESS, nic.pci):
            tree.put(f"{PCI_DIR}/{nic.pci}/numa_node", str(-1 if nic.node is None else nic.node))
            tree.put_link(f"{NET_DIR}/{nic.name}/device", f"{PCI_DIR}/{nic.pci}")
    system = _of(tree)
    system.services.known_lstopo = xml
    return system
