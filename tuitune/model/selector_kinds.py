"""The kinds of selector: what each takes, and what it matches. Other modules ask for their traits."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping
from fnmatch import fnmatchcase
from types import MappingProxyType
from typing import Literal, NamedTuple

from tuitune.model.devices import Irq, full_pci_address
from tuitune.model.errors import InputError
from tuitune.model.groups import Group
from tuitune.model.inventory import Hop, Inventory
from tuitune.model.named import find_vms, pattern_covers
from tuitune.model.tasks import Process, Thread, Vm
from tuitune.model.text import natural_key
from tuitune.model.wildcards import WILDCARD

# What a spread puts on one CPU: a thread, an IRQ, or a queue's receive and transmit IRQs.
Slot = tuple[Hop, ...]

_ROLE_ORDER = ("vcpu", "iothread", "vhost", "emulator", "unknown")
_COMM_BYTES = 15
_UNIT_SUFFIXES = (".service", ".scope", ".slice", ".socket", ".mount", ".swap")


class PartSyntax(NamedTuple):
    """What may follow a name's slash: `vcpu` in vm:pg/vcpu:2, whose detail is 2."""

    detail: Literal["N", "ID", "GLOB"] | None = None
    needs_detail: bool = False
    moves_irqs: bool = False  # although its kind moves threads


class SelectorKind(ABC):
    word: str
    placeholder = "NAME"
    parts: Mapping[str, PartSyntax] = MappingProxyType({})
    names_a: Literal["device", "vm", "process"]  # which says what discovery must read, and what it moves
    survives_reboot = True
    takes_wildcards = False
    is_a_cgroup = False  # a whole one is pinned by its cpuset

    @abstractmethod
    def slots(self, name: str, part: str | None, detail: str | None, inventory: Inventory) -> list[Slot]:
        """In the order in which a spread deals out its CPUs."""

    def parse_name(self, text: str) -> str:
        return text

    def known_names(self, inventory: Inventory) -> Collection[str]:
        """Those that a misspelt name is compared with."""
        return ()

    def offered_names(self, inventory: Inventory) -> Iterable[str]:
        """For the shell's Tab key, beside the names of the narrowest selectors."""
        return ()

    def ports(self, name: str, inventory: Inventory) -> tuple[str, ...]:
        """Those whose queues it matches, however many they come to have."""
        return ()

    def names_of(self, process: Process) -> Iterable[str]:
        """Those under which this kind would match a process. Its threads have not been read."""
        return ()

    def groups(self, name: str, inventory: Inventory) -> list[Group]:
        """The units or containers that it names."""
        return []

    def breadth(self, name: str) -> tuple[int, ...]:
        """Of two selectors that match the same threads, the lower is the more specific."""
        return ()

    def why_empty(self, name: str, inventory: Inventory) -> str:
        """What follows "matches nothing"."""
        return ""


class _NicKind(SelectorKind):
    word = "nic"
    parts = MappingProxyType({"queue": PartSyntax("N", needs_detail=True)})
    names_a = "device"

    def slots(self, name: str, part: str | None, detail: str | None, inventory: Inventory) -> list[Slot]:
        return [
            irqs
            for port in self.ports(name, inventory)
            for queue, irqs in inventory.queues.get(port, {}).items()
            if detail in (None, str(queue))
        ]

    def known_names(self, inventory: Inventory) -> Collection[str]:
        return [*inventory.nic_by_name, *inventory.queues]

    def offered_names(self, inventory: Inventory) -> Iterable[str]:
        return filter(inventory.ports_of, inventory.nic_by_name)

    def ports(self, name: str, inventory: Inventory) -> tuple[str, ...]:
        return inventory.ports_of(name)

    def why_empty(self, name: str, inventory: Inventory) -> str:
        if not inventory.irqs or name not in self.known_names(inventory):
            return ""
        queues = max((len(inventory.queues.get(port, ())) for port in self.ports(name, inventory)), default=0)
        return f": {name} has {queues or 'no'} queue IRQs{'' if queues else ' (is it down?)'}"


class _PciKind(SelectorKind):
    word = "pci"
    placeholder = "ADDRESS"
    parts = MappingProxyType({"vector": PartSyntax("N", needs_detail=True)})
    names_a = "device"

    def slots(self, name: str, part: str | None, detail: str | None, inventory: Inventory) -> list[Slot]:
        return [(irq,) for irq in _irqs_of([name], inventory) if detail in (None, str(irq.vector))]

    def parse_name(self, text: str) -> str:
        if not (address := full_pci_address(text)):
            raise InputError("a PCI address looks like 0000:2d:00.1")
        return address


class _HandlerKind(SelectorKind):
    word = "irq"
    placeholder = "HANDLER"
    names_a = "device"

    def slots(self, name: str, part: str | None, detail: str | None, inventory: Inventory) -> list[Slot]:
        return [(irq,) for irq in inventory.irqs_by_handler.get(name, ())]

    def known_names(self, inventory: Inventory) -> Collection[str]:
        return inventory.irqs_by_handler

    def offered_names(self, inventory: Inventory) -> Iterable[str]:
        return (irq.name for irq in inventory.irqs)


class _VmKind(SelectorKind):
    word = "vm"
    parts = MappingProxyType(
        {
            "vcpu": PartSyntax("N"),
            "iothread": PartSyntax("ID"),
            "vhost": PartSyntax(),
            "emulator": PartSyntax(),
            "vfio": PartSyntax(moves_irqs=True),
        }
    )
    names_a = "vm"
    takes_wildcards = True

    def slots(self, name: str, part: str | None, detail: str | None, inventory: Inventory) -> list[Slot]:
        return [slot for vm in find_vms(name, inventory) for slot in self._slots_of(vm, part, detail, inventory)]

    def _slots_of(self, vm: Vm, part: str | None, detail: str | None, inventory: Inventory) -> list[Slot]:
        if part == "vfio":
            return [(irq,) for irq in _irqs_of(vm.vfio, inventory)]
        in_role = (thread for thread in vm.threads if part in (None, thread.role))
        chosen = (thread for thread in in_role if detail is None or detail in _ids(thread, vm))
        return [(thread,) for thread in sorted(chosen, key=_place_in_vm)]

    def known_names(self, inventory: Inventory) -> Collection[str]:
        return inventory.vms_by_name

    def why_empty(self, name: str, inventory: Inventory) -> str:
        if any(thread.role == "unknown" for vm in find_vms(name, inventory) for thread in vm.threads):
            return ": some of its threads have no name, and its QMP socket could not be asked"
        return ""


class _ProcessesKind(SelectorKind):
    parts = MappingProxyType({"thread": PartSyntax("GLOB", needs_detail=True)})
    names_a = "process"

    @abstractmethod
    def processes(self, name: str, inventory: Inventory) -> Iterable[Process]: ...

    def slots(self, name: str, part: str | None, detail: str | None, inventory: Inventory) -> list[Slot]:
        threads = sorted(thread for process in self.processes(name, inventory) for thread in process.threads)
        return _thread_slots(threads, detail)


class _ProcessNameKind(_ProcessesKind):
    word = "process"

    def processes(self, name: str, inventory: Inventory) -> Iterable[Process]:
        return inventory.processes_by_name.get(name, ())

    def names_of(self, process: Process) -> Iterable[str]:
        return (process.name,)

    def known_names(self, inventory: Inventory) -> Collection[str]:
        return inventory.processes_by_name

    def offered_names(self, inventory: Inventory) -> Iterable[str]:
        return (process.name for process in inventory.processes if not process.kernel)

    def why_empty(self, name: str, inventory: Inventory) -> str:
        return (
            f" (the kernel keeps {_COMM_BYTES} bytes of a process's name)" if len(name.encode()) > _COMM_BYTES else ""
        )


class _PidKind(_ProcessesKind):
    word = "pid"
    placeholder = "N"
    survives_reboot = False

    def processes(self, name: str, inventory: Inventory) -> Iterable[Process]:
        return filter(None, [inventory.process_by_pid.get(int(name))])

    def names_of(self, process: Process) -> Iterable[str]:
        return (str(process.pid),)

    def parse_name(self, text: str) -> str:
        return parse_number(text, "pid")


class _GroupKind(_ProcessesKind):
    takes_wildcards = is_a_cgroup = True

    def groups(self, name: str, inventory: Inventory) -> list[Group]:
        if WILDCARD in name:
            matching = (group for group in inventory.groups if group.kind == self.word and pattern_covers(name, group))
            return sorted(matching, key=lambda group: natural_key(group.name))
        named = inventory.groups_by_name.get((self.word, name), [])
        candidates = [group for group in named if group.id == name] or named
        if len(candidates) > 1:
            ids = " or ".join(f"{self.word}:{group.id}" for group in candidates if group.id)
            raise InputError(f"{len(candidates)} {self.word}s are named {name!r}" + (f"; say {ids}" if ids else ""))
        return candidates

    def processes(self, name: str, inventory: Inventory) -> Iterable[Process]:
        members = (process for group in self.groups(name, inventory) for process in inventory.groups[group])
        return {process.pid: process for process in members}.values()

    def slots(self, name: str, part: str | None, detail: str | None, inventory: Inventory) -> list[Slot]:
        threads: dict[int, Thread] = {}
        for group in self.groups(name, inventory):
            threads |= sorted((each.tid, each) for process in inventory.groups[group] for each in process.threads)
        return _thread_slots(threads.values(), detail)

    def names_of(self, process: Process) -> Iterable[str]:
        return (name for group in process.groups if group.kind == self.word for name in (group.name, group.id) if name)

    def known_names(self, inventory: Inventory) -> Collection[str]:
        return [name for kind, name in inventory.groups_by_name if kind == self.word]

    def offered_names(self, inventory: Inventory) -> Iterable[str]:
        return (group.name for group in inventory.groups if group.kind == self.word)

    def why_empty(self, name: str, inventory: Inventory) -> str:
        own = (each for each in self.offered_names(inventory) if each.startswith("user@") and each.endswith(f"/{name}"))
        return next((f": a user's own is called {self.word}:{each}" for each in own), "")


class _UnitKind(_GroupKind):
    word = "unit"

    def parse_name(self, text: str) -> str:
        """As systemctl does."""
        return text if text.endswith((*_UNIT_SUFFIXES, WILDCARD)) else f"{text}.service"

    def breadth(self, name: str) -> tuple[int, ...]:
        """A slice's name starts with that of its parent."""
        return 2, -name.count("/"), -len(name) if name.endswith(".slice") else 0


class _ContainerKind(_GroupKind):
    word = "container"

    def breadth(self, name: str) -> tuple[int, ...]:
        return (1,)


KINDS: dict[str, SelectorKind] = {
    kind.word: kind()
    for kind in (_NicKind, _PciKind, _HandlerKind, _VmKind, _ProcessNameKind, _PidKind, _UnitKind, _ContainerKind)
}


def parse_number(text: str, what: str) -> str:
    if not (text.isascii() and text.isdigit()):
        raise InputError(f"a {what} is one number, not {text!r}")
    return str(int(text))


def _thread_slots(threads: Iterable[Thread], glob: str | None) -> list[Slot]:
    return [(thread,) for thread in threads if glob is None or fnmatchcase(thread.name, glob)]


def _irqs_of(addresses: Iterable[str], inventory: Inventory) -> list[Irq]:
    return [irq for address in sorted(addresses) for irq in inventory.irqs_by_pci.get(address, ())]


def _place_in_vm(thread: Thread) -> tuple[int, int, list[str], int]:
    return _ROLE_ORDER.index(thread.role or "unknown"), thread.vcpu or 0, natural_key(thread.iothread or ""), thread.tid


def _ids(thread: Thread, vm: Vm) -> tuple[str, ...]:
    if thread.iothread is None:
        return (str(thread.vcpu),)
    # libvirt's IOThread 1 is "iothread1" to QEMU.
    return (thread.iothread, thread.iothread.removeprefix("iothread") if vm.manager == "libvirt" else thread.iothread)
