"""From an IRQ or a thread back to its selector, and to words."""

from glob import escape as escape_glob

from tuitune.model.devices import Irq
from tuitune.model.groups import Group
from tuitune.model.inventory import Hop, Inventory
from tuitune.model.selectors import Selector
from tuitune.model.tasks import Process, Thread, Vm
from tuitune.model.text import printable


def selector_for(hop: Hop, inventory: Inventory) -> Selector:
    """The narrowest selector that holds this hop. It also holds whatever has no name apart from it."""
    if isinstance(hop, Irq):
        if hop.nic is not None and hop.queue is not None:
            return Selector("nic", hop.nic, "queue", str(hop.queue))
        if hop.pci is not None and hop.vector is not None:
            return Selector("pci", hop.pci, "vector", str(hop.vector))
        return Selector("irq", hop.name)
    vm = inventory.vm_of_thread.get(hop.tid)
    if vm and hop.role != "unknown" and (whole := selector_for_vm(vm, inventory)).kind == "vm":
        return whole._replace(part=hop.role, detail=hop.iothread if hop.vcpu is None else str(hop.vcpu))
    process = inventory.process_by_pid.get(hop.pid, Process(hop.pid, hop.name))
    whole = selector_for_process(process, inventory)
    return whole._replace(part="thread", detail=escape_glob(hop.name)) if len(process.threads) > 1 else whole


def selector_for_vm(vm: Vm, inventory: Inventory) -> Selector:
    namesakes = [other for other in inventory.vms_by_name[vm.name] if other.pid != vm.pid]
    if not namesakes or (vm.manager and not any(other.manager for other in namesakes)):
        return Selector("vm", vm.name)
    return Selector("vm", vm.vmid) if vm.vmid else Selector("pid", str(vm.pid))


def selector_for_process(process: Process, inventory: Inventory) -> Selector:
    if process.name and len(inventory.processes_by_name.get(process.name, ())) == 1:
        return Selector("process", process.name)
    group = group_of(process)
    # A scope has another name the next time.
    if group and not group.name.endswith(".scope") and len(inventory.groups.get(group, ())) == 1:
        return selector_for_group(group, inventory)
    return Selector("pid", str(process.pid))


def group_of(process: Process) -> Group | None:
    """Its container, or else its service or scope."""
    return next((group for group in reversed(process.groups) if not group.is_slice), None)


def selector_for_group(group: Group, inventory: Inventory) -> Selector:
    is_unique = len(inventory.groups_by_name.get((group.kind, group.name), ())) == 1
    return Selector(group.kind, group.name if is_unique else group.id or group.name)


def label_for_group(group: Group) -> str:
    """Safe to print: "postgresql.service", "container web"."""
    return printable(group.name if group.kind == "unit" else f"container {group.name}")


def label_for_process(process: Process, inventory: Inventory) -> str:
    """Safe to print: "iperf3", or "postgres in pg16.service" where another unit or container has one too."""
    return printable(process.name) + _whereabouts(process, inventory)


def _whereabouts(process: Process, inventory: Inventory) -> str:
    group = group_of(process)
    return f" in {printable(group.name)}" if group and process.name in inventory.names_in_several_groups else ""


def label_for_owner(process: Process, inventory: Inventory) -> str:
    """Safe to print: a VM's name, or a process's, with its id where others have that name."""
    if vm := inventory.vm_of_thread.get(process.pid):
        return printable(vm.name)
    is_unique = len(inventory.processes_by_name.get(process.name, ())) == 1
    return printable(process.name if is_unique else f"{process.name} {process.pid}")


def label_for(hop: Hop, inventory: Inventory) -> str:
    """Safe to print: "eth0 queue 3", "pg vCPU 2", "iperf3"."""
    if isinstance(hop, Irq):
        if hop.nic is not None and hop.queue is not None:
            return printable(f"{hop.nic} queue {hop.queue} {hop.direction or ''}".rstrip())
        return printable(hop.name) or f"IRQ {hop.number}"
    if vm := inventory.vm_of_thread.get(hop.tid):
        return printable(f"{vm.name} {_role_label(hop, vm)}")
    process = inventory.process_by_pid.get(hop.pid)
    if process is None:
        return printable(hop.name)
    thread = f"{process.name} thread {hop.tid if hop.name == process.name else hop.name}"
    return printable(hop.name if hop.tid == hop.pid else thread) + _whereabouts(process, inventory)


def _role_label(thread: Thread, vm: Vm) -> str:
    if thread.role == "vcpu":
        return f"vCPU {thread.vcpu}"
    if thread.role == "iothread":
        has_several = sum(other.role == "iothread" for other in vm.threads) > 1
        return f"IOThread {(thread.iothread or '').removeprefix('iothread').lstrip('-')}" if has_several else "IOThread"
    return f"{'thread' if thread.role == 'unknown' else thread.role} {thread.tid}"
