"""Reads what identifies a network interface. A failed read raises OSError, so that it never looks like another port."""

import errno
import re
from posixpath import basename, dirname, join, normpath

from tuitune.discover.sysfs import NET_DIR
from tuitune.model.port_identity import PortIdentity
from tuitune.system.base import System
from tuitune.system.files import Files

REPRESENTOR = re.compile(r"(?:c[0-9]+)?pf[0-9]+(?:[sv]f[0-9]+)?")


def read_identity(system: System, name: str) -> PortIdentity | None:
    """None where no interface of this namespace has the name."""
    files, folder = system.files, f"{NET_DIR}/{name}"
    target, index = files.strict.link(folder), files.strict.text(f"{folder}/ifindex")
    if target is None or not (index and index.isdecimal()):
        return None
    device = dirname(normpath(join(NET_DIR, target))).removesuffix("/net")
    # An InfiniBand partition has a parent, and shares that port's device.
    if device == "/sys/devices/virtual" or files.exists(f"{folder}/parent"):
        parent = files.strict.text(f"{folder}/iflink") or ""
        rides_on = int(parent) if parent.isdecimal() and parent not in ("0", index) else None
        return PortIdentity(name, system.namespace(), int(index), rides_on)
    port_name = _port_name(files, folder)
    slot = f"{files.strict.text(f'{folder}/dev_port') or 0}/{port_name}"
    driver = None if REPRESENTOR.fullmatch(port_name) else read_driver(files, device)
    return PortIdentity(name, system.namespace(), int(index), None, device, slot, driver)


def read_identities(system: System) -> list[PortIdentity]:
    """Of every interface in this namespace."""
    names = (name for name in system.files.listing(NET_DIR) if name != "bonding_masters")
    return [identity for name in names if (identity := read_identity(system, name))]


def read_driver(files: Files, device: str) -> str | None:
    return basename(files.strict.link(f"{device}/driver") or "") or None


def _port_name(files: Files, folder: str) -> str:
    try:
        return files.strict.text(f"{folder}/phys_port_name") or ""
    except OSError as error:
        if error.errno in (errno.EOPNOTSUPP, errno.EINVAL):
            return ""
        raise
