"""What Proxmox's configuration says of its VMs, running or not."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from tuitune.system.files import Files

_CONFIGS = "/etc/pve/qemu-server"


class Config(NamedTuple):
    name: str
    hookscript: str | None
    drops_hugepages: bool  # after its start, Proxmox sets the pool back to the kernel command line's
    options: Mapping[str, str]


def read_configs(files: Files) -> dict[str, Config]:
    """By VMID."""
    configs = {}
    for file in files.names(_CONFIGS):
        vmid = file.removesuffix(".conf")
        if vmid.isdecimal() and (text := files.text(f"{_CONFIGS}/{file}")) is not None:
            # Snapshots and pending changes follow in sections of their own.
            options = dict(re.findall(r"^(\w+):[ \t]*(\S+)", text.partition("\n[")[0], re.MULTILINE))
            drops = "hugepages" in options and options.get("keephugepages", "0") == "0"
            configs[vmid] = Config(options.get("name", f"vm{vmid}"), options.get("hookscript"), drops, options)
    return configs
