"""How a script finds a VM and its threads. The evidence that serves here and now is the evidence that it uses."""

from collections.abc import Iterator

from tuitune.export.lookup import Lookup, listing
from tuitune.export.patterns import exactly, wildcard_pattern
from tuitune.export.proxmox_configs import read_configs
from tuitune.export.quoting import shell_line, shell_word
from tuitune.export.request import ExportRequest
from tuitune.model.cpus import format_cpus
from tuitune.model.layout import UNPINNED
from tuitune.model.matching import find_vm
from tuitune.model.selectors import Selector
from tuitune.model.tasks import Vm
from tuitune.model.wildcards import name_matches

_PID = '"$vm"'


def find_in_vm(selector: Selector, request: ExportRequest) -> Lookup:
    if selector.is_pattern:
        return _find_in_each_vm(selector, request)
    vm = find_vm(selector.name, request.inventory)
    manager = (vm.manager or "plain") if vm else _manager_while_stopped(selector.name, request)
    pattern = exactly(selector.name.replace(",", ",,"))
    names = {"libvirt": [selector.name], "any": [selector.name, pattern]}.get(manager, [pattern])
    process = next((thread.name for thread in vm.threads if thread.tid == vm.pid), "") if vm else ""
    if manager == "plain" and not process.startswith(("qemu", "kvm")):
        names.append(exactly(process))
    find_pid = f"$({shell_line([f'{manager}_vm', *names])})"
    may_be_libvirts = manager in ("libvirt", "any")
    ids, before = _ids(
        selector, vm, manager, is_ordered=may_be_libvirts or request.layout.pins.get(selector, UNPINNED).spread
    )
    if may_be_libvirts and selector.part in (None, "emulator", "vhost"):
        before = (*_room_for_the_emulator(selector, vm, request), *before)
    if before:
        before = (f"vm={find_pid}", *before)
    else:
        ids = ids.replace(_PID, f'"{find_pid}"', 1)
    is_nameless = vm is None or "name\0" not in (request.files.text(f"/proc/{vm.pid}/cmdline") or "")
    kind = "irq" if selector.moves_irqs else "libvirt" if may_be_libvirts else "thread"
    return Lookup(kind, ids, before, frozenset({"nameless"} if is_nameless else ()))


def _find_in_each_vm(selector: Selector, request: ExportRequest) -> Lookup:
    """Nothing is known of the VMs that will match, so each is looked at in every way."""
    ids, before = _ids(selector, None, "any", is_ordered=True)
    room = _room_for_the_emulator(selector, None, request) if selector.part in (None, "emulator", "vhost") else ()
    # The emulator of a VM that a narrower selector has placed keeps its cpuset.
    body = [*(f"is_claimed thread {_PID} || {line}" for line in room), *before, f'members="$members {ids}"']
    start = f"for vm in {listing('vms_like', wildcard_pattern(selector.name))}; do"
    loop = ("members=''", start, *(f"    {line}" for line in body), "done")
    return Lookup("irq" if selector.moves_irqs else "libvirt", "$members", loop)


def _manager_while_stopped(name: str, request: ExportRequest) -> str:
    if any(name in (vmid, config.name) for vmid, config in read_configs(request.files).items()):
        return "proxmox"
    return "libvirt" if f"{name}.xml" in request.files.names("/etc/libvirt/qemu") else "any"


def _ids(selector: Selector, vm: Vm | None, manager: str, *, is_ordered: bool) -> tuple[str, tuple[str, ...]]:
    detail = selector.detail or ""
    by_role = {
        "vcpu": _vcpus(vm, manager, detail),
        "iothread": _iothreads(vm, manager, detail),
        "vhost": _call("helpers_of", "vhost-"),
    }
    if selector.moves_irqs:
        return f"$({_call('vfio_irqs')})", ()
    if selector.part in by_role:
        return f"$({by_role[selector.part]})", ()
    if selector.part is None and not is_ordered:
        return f"$({_call('other_threads')})", ()
    rest = f"$({_call('other_threads')} $known)"
    if selector.part is None:
        return f"$known {rest}", (f"known=$({'; '.join(by_role.values())})",)
    # A thread is the emulator's only once it is known to be no other.
    return rest, (f"known=$({' && '.join(by_role.values())}) || vm=''",)


def _call(finder: str, *arguments: str) -> str:
    return " ".join([finder, _PID, *map(shell_word, arguments)]).removesuffix(" ''")


def _vcpus(vm: Vm | None, manager: str, number: str) -> str:
    names = [thread.name for thread in vm.threads if thread.role == "vcpu"] if vm else []
    if manager == "any" or (vm and not names):
        return _call("vcpus_of", number)
    if all(name.startswith("CPU ") for name in names):
        return _call("named_threads", f"CPU {number or '[0-9]+'}/[A-Z]+")
    if names == ["ALL CPUs/TCG"] and number in ("", "0"):
        return _call("named_threads", names[0])
    return _ask_qmp(vm, "query-cpus-fast", number) if vm and vm.qmp else _call("debugfs_vcpus", number)


def _iothreads(vm: Vm | None, manager: str, name: str) -> str:
    if manager == "any":
        return _call("iothreads_of", exactly(name))
    candidates = [thread for thread in vm.threads if thread.role in ("iothread", "unknown")] if vm else []
    if manager == "proxmox" or (manager == "plain" and not all(each.name.startswith("IO ") for each in candidates)):
        return _ask_qmp(vm, "query-iothreads", name)
    # libvirt's IOThread 1 is "iothread1" to QEMU.
    prefix = "(iothread)?" if manager == "libvirt" and name else ""
    return _call("named_threads", f"IO {prefix}{exactly(name) or '.*'}")


def _ask_qmp(vm: Vm | None, query: str, only: str) -> str:
    return _call("qmp_threads", query, only, *([vm.qmp] if vm and vm.qmp and not vm.manager else []))


def _room_for_the_emulator(selector: Selector, vm: Vm | None, request: ExportRequest) -> Iterator[str]:
    names = {selector.name, *((vm.name,) if vm else ())}
    pins = {
        each: frozenset(place.cpus) or request.inventory.topology.unpinned
        for each, place in request.pins.items()
        if each.kind == selector.kind
    }
    own = {each.part: cpus for each, cpus in pins.items() if each.name in names}
    wider = {each.part: cpus for each, cpus in pins.items() if any(name_matches(each.name, name) for name in names)}
    emulator, vhost = (
        own.get(part) or own.get(None) or wider.get(part) or wider.get(None, frozenset())
        for part in ("emulator", "vhost")
    )
    vhost = vhost.union(
        *(pins[each] for each in pins if each.part == "vhost" and name_matches(selector.name, each.name))
    )
    if not emulator:
        cpuset = next((thread.cpuset for thread in vm.threads if thread.tid == vm.pid), None) if vm else None
        if not cpuset or vhost <= cpuset:
            return
        emulator = cpuset
    yield _call("widen_emulator", format_cpus(emulator | vhost))
