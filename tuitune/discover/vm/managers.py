"""Which processes Proxmox and libvirt say are theirs. Only root can write where they say it."""

import re
from collections.abc import Mapping
from types import MappingProxyType
from typing import Literal, NamedTuple

from tuitune.system.files import Files

PROXMOX_RUN = "/var/run/qemu-server"
LIBVIRT_RUN = "/run/libvirt/qemu"

_DOMAIN_PID = re.compile(r"""<domstatus\b[^<>]{0,200}\bpid=['"]([0-9]{1,9})""")
_VCPU = re.compile(r"""<vcpu id=['"]([0-9]{1,5})['"] pid=['"]([0-9]{1,9})""")


class Claim(NamedTuple):
    manager: Literal["proxmox", "libvirt"]
    name: str  # a VMID, or a domain's name
    vcpus: Mapping[int, int] = MappingProxyType({})  # index to thread id


def read_claims(files: Files) -> dict[int, Claim]:
    """By pid."""
    claims = {}
    for vmid in _stems(files, PROXMOX_RUN, ".pid"):
        if vmid.isdecimal() and (pid := files.integer(f"{PROXMOX_RUN}/{vmid}.pid")):
            claims[pid] = Claim("proxmox", vmid)
    for name in _stems(files, LIBVIRT_RUN, ".pid"):
        if pid := files.integer(f"{LIBVIRT_RUN}/{name}.pid"):
            claims[pid] = Claim("libvirt", name)
    for name in _stems(files, LIBVIRT_RUN, ".xml"):
        state = files.text(f"{LIBVIRT_RUN}/{name}.xml") or ""
        if domain := _DOMAIN_PID.search(state):
            vcpus = {int(index): int(tid) for index, tid in _VCPU.findall(state)}
            claims[int(domain[1])] = Claim("libvirt", name, vcpus)
    return claims


def _stems(files: Files, directory: str, suffix: str) -> list[str]:
    return sorted(name.removesuffix(suffix) for name in files.names(directory) if name.endswith(suffix))
