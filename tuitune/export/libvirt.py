"""The <cputune> and <numatune> blocks of each VM in a layout."""

import re
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import replace

from tuitune.export.libvirt_priorities import realtime_priorities, scheduler_elements
from tuitune.export.memory_binding import is_of_a_vm, numatune, vm_nodes
from tuitune.export.quoting import wrapped
from tuitune.export.request import Export, ExportRequest
from tuitune.model.assignment import assign
from tuitune.model.cpus import format_cpus
from tuitune.model.errors import InputError
from tuitune.model.layout import UNPINNED, Placement
from tuitune.model.matching import find_vm, match
from tuitune.model.naming import selector_for
from tuitune.model.selectors import Selector
from tuitune.model.shape import SHAPE_WORDS
from tuitune.model.subjects import selector_of
from tuitune.model.tasks import Thread, Vm
from tuitune.model.text import natural_key

Pins = Mapping[Selector, Placement]

_UNCHECKED = "libvirt cannot check the CPU topology: use this only on a host like this one."


def cputune(request: ExportRequest) -> Export:
    by_vm: dict[str, dict[Selector, Placement]] = {}
    left_out = []
    for selector, place in _without_patterns(request).items():
        if selector.kind == "vm" and not selector.is_pattern and selector.part not in ("vhost", "vfio"):
            vm = find_vm(selector.name, request.inventory)
            by_vm.setdefault(vm.name if vm else selector.name, {})[selector] = place
        else:
            left_out.append(str(selector))
    priorities = realtime_priorities(request.layout.settings)
    for selector in filter(None, map(selector_of, priorities)):
        vm = find_vm(selector.name, request.inventory)
        by_vm.setdefault(vm.name if vm else selector.name, {})
    nodes = vm_nodes(request)
    if not by_vm and not nodes:
        raise InputError("a <cputune> block pins a VM's vCPUs, IOThreads and emulator, and this layout pins none")
    notices = [*request.notices, _UNCHECKED]
    patterns = dict.fromkeys(each.whole for each in request.pins if each.kind == "vm" and each.is_pattern)
    notices += (f"{each}: only the VMs that run now get a block. The systemd format takes any." for each in patterns)
    if left_out := left_out + [
        str(key) for key in request.layout.settings if key not in priorities and not is_of_a_vm(key)
    ]:
        notices.append(f"This block cannot express {', '.join(left_out)}. The systemd format can.")
    blocks, names = [], dict.fromkeys([*by_vm, *nodes])
    for name in names:
        blocks += _comment([f"vm:{name}"])
        blocks += _block(name, by_vm[name], request, notices) if name in by_vm else ()
        blocks += numatune(nodes[name]) if name in nodes else ()
    about = [
        f"Exported by tuitune for {request.machine}.",
        *(f"{SHAPE_WORDS[key]}: {groups}" for key, groups in request.shape.items()),
        *(f"Note: {notice}" for notice in notices),
    ]
    usage = tuple(f"virsh edit {shlex.quote(name)}  # and put it inside <domain>" for name in names)
    return Export("\n".join([*blocks, *_comment(about), ""]), tuple(notices), usage)


def _without_patterns(request: ExportRequest) -> Pins:
    """What a pattern wins among the running VMs is named thread by thread."""
    inventory, pins = request.inventory, request.pins
    of_vms = {each: place for each, place in pins.items() if each.kind == "vm" and each.part not in ("vhost", "vfio")}
    won: dict[Selector, set[int]] = {}
    for hop, cpus, winner in assign(of_vms, inventory).values():
        if winner.is_pattern and isinstance(hop, Thread) and hop.role in ("vcpu", "iothread", "emulator"):
            won.setdefault(selector_for(hop, inventory), set()).update(cpus if pins[winner].cpus else ())
    others = {each: place for each, place in pins.items() if not (each.is_pattern and each in of_vms)}
    return {selector: Placement(tuple(sorted(cpus))) for selector, cpus in won.items()} | others


def _comment(paragraphs: Iterable[str]) -> list[str]:
    # Only two hyphens in a row can end a comment. Angle brackets go too, for tools that only search the text.
    plain = (re.sub(r"-(?=-)", "- ", text).replace("<", "(").replace(">", ")") for text in paragraphs)
    lines = [line for text in plain for line in wrapped(text)]
    return [f"<!-- {lines[0]} -->"] if len(lines) == 1 else ["<!--", *(f"  {line}" for line in lines), "-->"]


def _block(name: str, pins: Pins, request: ExportRequest, notices: list[str]) -> list[str]:
    vm = find_vm(next(iter(pins)).name if pins else name, request.inventory)
    priorities = realtime_priorities(request.layout.settings, {name, vm.vmid if vm else None})
    prioritised = dict.fromkeys(filter(None, map(selector_of, priorities)), UNPINNED)
    if vm is None:
        vm = _imagined(name, {**prioritised, **pins})
        notices.append(f"vm:{name} is not running, so its vCPUs and IOThreads are counted from the layout alone.")
    inventory = replace(request.inventory, vms=(vm,))
    notices += (
        f"{selector} is left out: the VM has no such thread."
        for selector in {**pins, **prioritised}
        if not match(selector, inventory)
    )
    notices += (
        f'{selector}: "any" has no line, so remove any pin that the domain has for it.'
        for selector, place in pins.items()
        if not place.cpus
    )
    numbers = _iothread_numbers(vm)
    vcpus, iothreads, emulator = {}, {}, set()
    for thread, cpus, selector in assign(pins, inventory).values():
        if isinstance(thread, Thread) and pins[selector].cpus:
            if thread.role == "vcpu":
                vcpus[thread.vcpu or 0] = format_cpus(cpus)
            elif thread.iothread is not None:
                iothreads[numbers[thread.iothread]] = format_cpus(cpus)
            else:
                emulator |= set(pins[selector].cpus)
    if iothreads and vm.manager != "libvirt":
        notices.append(f"vm:{name} is not libvirt's yet: set its domain's iothreads to {len(numbers)}.")
    if any(place.spread and selector.part in (None, "emulator") for selector, place in pins.items()):
        notices.append(f"vm:{name}: libvirt cannot spread emulator threads, so they share those CPUs.")
    if emulator and not any(selector.part is None for selector in pins):
        notices.append(f"vm:{name}: libvirt confines its vhost threads to the emulator's CPUs too.")
    return [
        "<cputune>",
        *(f'  <vcpupin vcpu="{vcpu}" cpuset="{cpus}"/>' for vcpu, cpus in sorted(vcpus.items())),
        *([f'  <emulatorpin cpuset="{format_cpus(emulator)}"/>'] if emulator else []),
        *(f'  <iothreadpin iothread="{number}" cpuset="{cpus}"/>' for number, cpus in sorted(iothreads.items())),
        *scheduler_elements(vm, request.layout.settings, inventory, numbers, notices),
        "</cputune>",
    ]


def _iothread_numbers(vm: Vm) -> dict[str, int]:
    names = sorted((thread.iothread for thread in vm.threads if thread.iothread is not None), key=natural_key)
    if all(re.fullmatch(r"iothread[1-9][0-9]{0,8}", name) for name in names):
        return {name: int(name.removeprefix("iothread")) for name in names}
    return {name: number for number, name in enumerate(names, 1)}


def _imagined(name: str, pins: Pins) -> Vm:
    """A VM with the threads that the layout names, and with one for each CPU of a group's placement."""
    vcpus: set[int] = set()
    iothreads: set[str] = set()
    for (_, _, part, detail), place in pins.items():
        if part in (None, "vcpu"):
            vcpus.update([int(detail)] if detail else range(len(place.cpus)))
        elif part == "iothread":
            ids = [detail] if detail else map(str, range(1, (len(place.cpus) if place.spread else 1) + 1))
            iothreads.update(f"iothread{id_}" if id_.isdecimal() else id_ for id_ in ids)
    blank = Thread(0, 0, name, 0, role="emulator")
    threads = [
        blank,
        *(blank._replace(role="vcpu", vcpu=vcpu) for vcpu in vcpus),
        *(blank._replace(role="iothread", iothread=iothread) for iothread in iothreads),
    ]
    return Vm(name, 0, tuple(thread._replace(tid=tid) for tid, thread in enumerate(threads)), "libvirt")
