"""A Proxmox hookscript that applies the layout after a VM has started."""

import re
import shlex
from dataclasses import replace

from tuitune.export.compiler import compile_layout
from tuitune.export.library import function
from tuitune.export.memory_binding import numa_options, qm_set, vm_nodes, why_no_numa_options
from tuitune.export.proxmox_configs import Config, read_configs
from tuitune.export.quoting import comment
from tuitune.export.request import Export, ExportRequest
from tuitune.export.script import script_text
from tuitune.model.errors import InputError
from tuitune.model.matching import find_vm
from tuitune.model.selectors import Selector
from tuitune.model.text import natural_key
from tuitune.model.wildcards import name_matches
from tuitune.settings.table import declaration_of
from tuitune.system.files import Files

_SNIPPETS = "/var/lib/vz/snippets"
_STORAGE = "local:snippets/"
_TITLE = "A Proxmox hookscript that applies a CPU layout after a VM has started."


def hookscript(request: ExportRequest) -> Export:
    configs = read_configs(request.files)
    nodes = vm_nodes(request)
    selectors = [selector for selector in request.selectors if selector.traits.names_a == "vm"]
    named = [name for selector in selectors for name in _names_under(selector, request, configs)]
    patterns = dict.fromkeys(selector.whole for selector in selectors if selector.is_pattern)
    request = request.noting(*(f"{each}: give the hookscript to each VM that you add, too." for each in patterns))
    names = dict.fromkeys([*named, *nodes])
    vmids = {name: _vmid(name, request, configs) for name in names}
    request = _without_interruptions(request)
    program = compile_layout(request)
    request = request.noting(*program.notices, *_limits(request, vmids, configs))
    known = list(dict.fromkeys(vmid for vmid in vmids.values() if vmid))
    volume, path = _STORAGE + request.file_name, f"{_SNIPPETS}/{request.file_name}"
    sharing = [vmid for vmid, config in configs.items() if config.hookscript == volume and vmid not in known]
    callers = [*known, *sharing] if vmids and all(vmids.values()) else dict.fromkeys([*known, *configs])
    earlier = {vmid: hook for vmid in callers if (hook := _earlier_hook(vmid, request.files, configs))}
    if volume in earlier.values():
        raise InputError(f"{volume} is a hookscript that this one has to chain to; give the export another name")
    usage = (
        "# unless it is in that folder already:",
        f"install -Db {shlex.quote(request.file_name)} {shlex.quote(path)}",
        *(f"qm set {vmid} --hookscript {shlex.quote(volume)}" for vmid in known or ["VMID"]),
    )
    for name, listed in nodes.items():
        vmid = vmids[name] or "VMID"
        present = configs[vmid].options if vmid in configs else {}
        if reason := why_no_numa_options(listed, present):
            request = request.noting(f"vm:{name} gets no numa0 option, as Proxmox would not start it: {reason}.")
            continue
        options = numa_options(listed, present, find_vm(name, request.inventory))
        usage += (qm_set(vmid, options),)
        lines = " and ".join(f"{option}: {value}" for option, value in options.items())
        size = "" if vmid in configs else " MEMORY is its size in MiB."
        request = request.noting(
            f"vm:{name} starts with its memory in place given numa: 1 and {lines}{size and '.' + size}"
        )
    request = request.noting(
        *(f"VM {vmid} already has the hookscript {earlier[vmid]}; it runs first." for vmid in known if vmid in earlier),
        *(f"VM {vmid} uses {volume} too, and gets this layout in place of its own." for vmid in sharing),
    )
    cases = [f"    {vmid}) echo {shlex.quote(hook)} ;;" for vmid, hook in earlier.items()]
    about = comment("A VM has one hookscript, so this one calls the one that it replaces: VMID) echo VOLUME ;;")
    chain = function("earlier_hookscript", ['case "$1" in', *cases, "    *) ;;", "esac"], about)
    text = script_text(request, program, _TITLE, usage=usage, feature="hook", extra=[chain])
    return Export(text, request.notices, usage)


def _names_under(selector: Selector, request: ExportRequest, configs: dict[str, Config]) -> list[str]:
    """For a pattern, the ids of the VMs that it matches, running or not."""
    if not selector.is_pattern:
        return [selector.name]
    known = {vmid: config.name for vmid, config in configs.items()}
    known |= {vm.vmid: vm.name for vm in request.inventory.vms if vm.vmid}
    matching = (vmid for vmid, name in known.items() if any(name_matches(selector.name, each) for each in (vmid, name)))
    return sorted(matching, key=natural_key)


def _vmid(name: str, request: ExportRequest, configs: dict[str, Config]) -> str | None:
    vm = find_vm(name, request.inventory)
    if vm and vm.vmid:
        return vm.vmid
    stopped = [vmid for vmid, config in configs.items() if config.name == name]
    return name if name.isdecimal() else stopped[0] if len(stopped) == 1 else None


def _earlier_hook(vmid: str, files: Files, configs: dict[str, Config]) -> str | None:
    """An earlier export is replaced, not called, and hands on the hookscript that it called."""
    hook = configs[vmid].hookscript if vmid in configs else None
    text = files.text(f"{_SNIPPETS}/{hook.removeprefix(_STORAGE)}") if hook else None
    if not text or _TITLE not in text:
        return hook
    chained = re.search(rf"^ +{vmid}\) echo (\S+) ;;$", text, re.MULTILINE)
    return chained[1].strip("'") if chained else None


def _without_interruptions(request: ExportRequest) -> ExportRequest:
    settings = request.layout.settings
    left_out = [key for key in settings if declaration_of(key).interrupts]
    if not left_out:
        return request
    kept = replace(request.layout, settings={key: value for key, value in settings.items() if key not in left_out})
    return request._replace(layout=kept).noting(
        f"{', '.join(map(str, left_out))}: left out, because a VM's start must not interrupt the host's traffic. "
        "The systemd format applies that at boot."
    )


def _limits(request: ExportRequest, vmids: dict[str, str | None], configs: dict[str, Config]) -> list[str]:
    notices = [] if vmids else ["The layout names no VM: put the VMID whose start shall apply it in the qm set line."]
    if request.files.text("/etc/pve/corosync.conf") is not None:
        notices.append(
            "Proxmox starts no VM whose hookscript is missing: copy it to every node that the VM may move to."
        )
    for name, vmid in vmids.items():
        if vmid is None:
            notices.append(f"vm:{name} is not a Proxmox VM here: run the qm set line with its VMID.")
        if vmid not in configs:
            notices.append(
                f"vm:{name}: its configuration cannot be read. If qm config shows a hookscript, "
                "add that to earlier_hookscript()."
            )
        elif configs[vmid].drops_hugepages:
            notices.append(f"Proxmox drops the hugepage pool when VM {vmid} starts: qm set {vmid} --keephugepages 1")
    return notices + [
        f"{selector} is skipped at start: those IRQs appear only once the guest's driver is up."
        for selector in request.layout.pins
        if selector.traits.names_a == "vm" and selector.moves_irqs
    ]
