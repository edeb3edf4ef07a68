"""[memory] as libvirt and Proxmox spell it, so that a VM has its memory on those nodes from its start."""

import re
import shlex
from collections.abc import Mapping

from tuitune.export.request import ExportRequest
from tuitune.model.layout import SettingKey
from tuitune.model.memory import LIVE_MODE
from tuitune.model.subjects import selector_of
from tuitune.model.tasks import Vm
from tuitune.settings.overlaps import resolve

_DEFAULT_MIB = 512


def is_of_a_vm(key: SettingKey) -> bool:
    selector = selector_of(key) if key.section == "memory" else None
    return selector is not None and selector.traits.names_a == "vm"


def vm_nodes(request: ExportRequest) -> dict[str, str]:
    """The nodes that the layout gives each VM, under its name. One that is not running is as the layout names it."""
    nodes = {}
    for entry in resolve(request.layout.settings, request.inventory).values():
        selector = selector_of(entry.key)
        if selector and is_of_a_vm(entry.key):
            if entry.target.isdecimal() and (vm := request.inventory.vm_of_thread.get(int(entry.target))):
                nodes[vm.name] = str(entry.value)
            elif not selector.is_pattern:
                nodes[selector.name] = str(entry.value)
    return nodes


def numatune(nodes: str) -> list[str]:
    return ["<numatune>", f'  <memory mode="{LIVE_MODE}" nodeset="{nodes}"/>', "</numatune>"]


def why_no_numa_options(nodes: str, options: Mapping[str, str]) -> str | None:
    """Proxmox would store them, and then refuse to start the VM."""
    if "memory" in re.split("[,;]", options.get("hotplug", "")):
        return "it has memory hotplug"
    if "hugepages" in options and not re.fullmatch("[0-9]", nodes):
        return "with hugepages it takes just one node, from 0 to 9"
    return None


def numa_options(nodes: str, options: Mapping[str, str], vm: Vm | None) -> dict[str, str]:
    """Proxmox's numaN options: those that the VM has, or else one for each socket, as `numa: 1` makes them."""
    binding = f"hostnodes={nodes.replace(',', ';')}"
    if own := {name: value for name, value in options.items() if re.fullmatch(r"numa[0-9]+", name)}:
        kept = {name: re.sub(r",?\b(?:hostnodes|policy)=[^,]*", "", value).lstrip(",") for name, value in own.items()}
        return {name: f"{value},{binding},policy=bind" for name, value in kept.items()}
    running = sum(thread.role == "vcpu" for thread in vm.threads) if vm and not options else 1
    sockets, cores = _number(options, "sockets") or 1, _number(options, "cores") or running or 1
    # The sizes must add up to the VM's.
    mib, odd = divmod(_number(options, "memory") or _DEFAULT_MIB, sockets)
    added = {}
    for socket in range(sockets):
        cpus = f"{socket * cores}-{(socket + 1) * cores - 1}" if cores > 1 else socket
        size = mib + (socket < odd) if options else "MEMORY"
        added[f"numa{socket}"] = f"cpus={cpus},{binding},memory={size},policy=bind"
    return added


def qm_set(vmid: str, options: Mapping[str, str]) -> str:
    return shlex.join(
        ["qm", "set", vmid, "--numa", "1", *(word for name in options for word in (f"--{name}", options[name]))]
    )


def _number(options: Mapping[str, str], name: str) -> int:
    """`memory` may be written as current=8192."""
    found = re.match(r"(?:current=)?([0-9]{1,9})", options.get(name, ""))
    return min(int(found[1]), 8 if name == "sockets" else 1 << 30) if found else 0
