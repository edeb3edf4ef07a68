"""What a selector means on a machine now."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from tuitune.model.devices import Irq
from tuitune.model.errors import InputError, did_you_mean
from tuitune.model.inventory import Hop, HopKey, Inventory
from tuitune.model.selectors import Selector
from tuitune.model.tasks import Thread, Vm
from tuitune.model.text import natural_key

# What a spread puts on one CPU: a thread, an IRQ, or a queue's receive and transmit IRQs.
Slot = tuple[Hop, ...]

_ROLE_ORDER = ("vcpu", "iothread", "vhost", "emulator", "unknown")
_COMM_BYTES = 15


def match_slots(selector: Selector, inventory: Inventory) -> list[Slot]:
    """In the order in which a spread deals out its CPUs."""
    if selector.kind == "nic":
        return [
            irqs
            for port in inventory.ports_of(selector.name)
            for queue, irqs in inventory.queues.get(port, {}).items()
            if selector.detail in (None, str(queue))
        ]
    return [(hop,) for hop in _match_singly(selector, inventory)]


def match(selector: Selector, inventory: Inventory) -> list[Hop]:
    return [hop for slot in match_slots(selector, inventory) for hop in slot]


def matched_keys(selector: Selector, inventory: Inventory) -> set[HopKey]:
    """None where two VMs share the name, which a plan reports."""
    try:
        return {hop.key for hop in match(selector, inventory)}
    except InputError:
        return set()


def find_vm(name: str, inventory: Inventory) -> Vm | None:
    named = inventory.vms_by_name.get(name, [])
    candidates = [vm for vm in named if vm.manager] or named
    if len(candidates) > 1:
        choices = " or ".join(f"vm:{vm.vmid}" if vm.vmid else f"pid:{vm.pid}" for vm in candidates)
        raise InputError(f"{len(candidates)} VMs are named {name!r}; say {choices}")
    return candidates[0] if candidates else None


def why_absent(selector: Selector, inventory: Inventory, *, guess: bool = True) -> str:
    """Explains a selector that matches nothing. To `guess` what was meant compares it with every name."""
    names: Iterable[str] = {
        "nic": [*inventory.nic_by_name, *inventory.queues],
        "vm": inventory.vms_by_name,
        "process": inventory.processes_by_name,
        "irq": inventory.irqs_by_handler,
    }.get(selector.kind, ())
    message = f"{selector} matches nothing"
    if selector.kind == "process" and len(selector.name.encode()) > _COMM_BYTES:
        message += f" (the kernel keeps {_COMM_BYTES} bytes of a process's name)"
    if selector.kind in ("nic", "pci", "irq") and not inventory.irqs:
        return f"{message}: this source lists no IRQs"
    if selector.name not in names:
        return message + did_you_mean(selector.name, names if guess else (), prefix=f"{selector.kind}:")
    if selector.kind == "nic":
        queues = max((len(inventory.queues.get(port, ())) for port in inventory.ports_of(selector.name)), default=0)
        return f"{message}: {selector.name} has {queues or 'no'} queue IRQs{'' if queues else ' (is it down?)'}"
    vm = find_vm(selector.name, inventory) if selector.kind == "vm" else None
    if vm and any(thread.role == "unknown" for thread in vm.threads):
        return f"{message}: some of its threads have no name, and its QMP socket could not be asked"
    return message


def _match_singly(selector: Selector, inventory: Inventory) -> Iterable[Hop]:
    if selector.kind == "irq":
        return inventory.irqs_by_handler.get(selector.name, ())
    if selector.kind == "pci":
        return [irq for irq in _irqs_of([selector.name], inventory) if selector.detail in (None, str(irq.vector))]
    if selector.kind == "vm":
        vm = find_vm(selector.name, inventory)
        if vm is None:
            return []
        return _irqs_of(vm.vfio, inventory) if selector.part == "vfio" else _vm_threads(selector, vm)
    if selector.kind == "pid":
        process = inventory.process_by_pid.get(int(selector.name))
        processes = [process] if process else []
    else:
        processes = inventory.processes_by_name.get(selector.name, [])
    threads = sorted(thread for process in processes for thread in process.threads)
    return [thread for thread in threads if selector.detail is None or fnmatchcase(thread.name, selector.detail)]


def _irqs_of(addresses: Iterable[str], inventory: Inventory) -> list[Irq]:
    return [irq for address in sorted(addresses) for irq in inventory.irqs_by_pci.get(address, ())]


def _vm_threads(selector: Selector, vm: Vm) -> list[Thread]:
    chosen = [
        thread
        for thread in vm.threads
        if selector.part in (None, thread.role) and (selector.detail is None or selector.detail in _ids(thread, vm))
    ]
    return sorted(
        chosen,
        key=lambda thread: (
            _ROLE_ORDER.index(thread.role or "unknown"),
            thread.vcpu or 0,
            natural_key(thread.iothread or ""),
            thread.tid,
        ),
    )


def _ids(thread: Thread, vm: Vm) -> tuple[str, ...]:
    if thread.iothread is None:
        return (str(thread.vcpu),)
    # libvirt's IOThread 1 is "iothread1" to QEMU.
    return (thread.iothread, thread.iothread.removeprefix("iothread") if vm.manager == "libvirt" else thread.iothread)
