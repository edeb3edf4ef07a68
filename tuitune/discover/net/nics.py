"""Network interfaces and how they stack, from sysfs."""

import re
from collections.abc import Collection, Mapping, Sequence

from tuitune.discover.net.pci import functions_on_path, numa_node
from tuitune.discover.net.port_identity import REPRESENTOR
from tuitune.discover.sysfs import NET_DIR, PCI_DIR, link_name
from tuitune.model.devices import Nic
from tuitune.model.text import natural_key
from tuitune.system.base import System
from tuitune.system.files import Files
from tuitune.system.network import Interface

# Only an InfiniBand partition has a parent, and it shares that port's device.
_KIND_OF_ENTRY = {"bonding": "bond", "bridge": "bridge", "brif": "bridge", "tun_flags": "tun", "parent": "ipoib"}
_NOT_INTERFACES = ("lo", "bonding_masters")
_DEVTYPE = re.compile(r"^DEVTYPE=(\w+)$", re.MULTILINE)


def read_nics(system: System) -> list[Nic]:
    files = system.files
    names = sorted((name for name in files.names(NET_DIR) if name not in _NOT_INTERFACES), key=natural_key)
    nics = [_read_nic(files, name) for name in names]
    # A tunnel that names no device rides on whatever its route leaves by, which sysfs does not say.
    if any(nic.kind == "vxlan" and not nic.lower for nic in nics):
        return with_netlink_facts(system.network.interfaces(), nics)
    return nics


def with_netlink_facts(interfaces: Mapping[str, Interface], nics: Sequence[Nic]) -> list[Nic]:
    result = []
    for nic in nics:
        if interface := interfaces.get(nic.name):
            mtus = {"mtu": interface.max_mtu, "min-mtu": interface.min_mtu}
            nic = nic._replace(
                kind=interface.kind or nic.kind if nic.kind == "virtual" else nic.kind,
                lower=nic.lower or ((interface.parent,) if interface.parent else ()),
                vlan=interface.vlan,
                limits={word: limit for word, limit in mtus.items() if limit},
            )
        result.append(nic)
    return result


def _read_nic(files: Files, name: str) -> Nic:
    folder = f"{NET_DIR}/{name}"
    entries = set(files.names(folder))
    path = files.resolve(f"{folder}/device" if "device" in entries else folder)
    pci = _own_function(path)
    lower = {entry.removeprefix("lower_") for entry in entries if entry.startswith("lower_")}
    kind = _kind(files, folder, entries, path, pci)
    nic = Nic(
        name,
        kind,
        pci,
        driver=link_name(files, f"{folder}/device/driver") or (pci and link_name(files, f"{PCI_DIR}/{pci}/driver")),
        node=numa_node(files, pci) if pci else None,
        up=_is_up(files, folder),
        mtu=files.integer(f"{folder}/mtu"),
    )
    if kind == "bond":
        lower.update((files.text(f"{folder}/bonding/slaves") or "").split())
        mode = (files.text(f"{folder}/bonding/mode") or "").partition(" ")[0]
        nic = nic._replace(bond_mode=mode or None, active_port=files.text(f"{folder}/bonding/active_slave") or None)
    elif kind == "bridge":
        lower.update(files.names(f"{folder}/brif"))
    elif kind == "ipoib":
        lower.update((files.text(f"{folder}/parent") or "").split())
    return nic._replace(lower=tuple(sorted(lower, key=natural_key)))


def _own_function(path: str) -> str | None:
    """A virtio NIC hangs one level below its PCI function. A USB NIC or a subfunction owns none."""
    functions = functions_on_path(path)
    return functions[-1] if functions and "/usb" not in path and ".sf." not in path else None


def _kind(files: Files, folder: str, entries: Collection[str], path: str, pci: str | None) -> str:
    for entry, kind in _KIND_OF_ENTRY.items():
        if entry in entries:
            return kind
    if REPRESENTOR.fullmatch(files.text(f"{folder}/phys_port_name") or ""):
        return "representor"
    if "device" in entries or (path.startswith("/sys/devices/") and not path.startswith("/sys/devices/virtual/")):
        return "vf" if pci and files.link(f"{PCI_DIR}/{pci}/physfn") else "port"
    stated = _DEVTYPE.search(files.text(f"{folder}/uevent") or "")
    return stated[1] if stated else "virtual"


def _is_up(files: Files, folder: str) -> bool | None:
    state = files.text(f"{folder}/operstate")
    # Taps and some drivers never report a state. The carrier file can be read only while they are up.
    return None if state is None else state == "up" or (state == "unknown" and files.text(f"{folder}/carrier") != "0")
