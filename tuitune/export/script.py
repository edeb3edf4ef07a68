"""A layout as a POSIX shell script: the layout's own lines, then the functions that they need."""

import re
import shlex
from collections.abc import Iterable, Sequence
from hashlib import sha256

from tuitune.export.library import function, functions_for
from tuitune.export.patterns import name_pattern, shell_pattern
from tuitune.export.queue_names import naming_functions, needs_netlink
from tuitune.export.quoting import comment, comment_head, shell_line, spelled, wrapped
from tuitune.export.request import Export, ExportRequest
from tuitune.export.setting_calls import SettingCall, script_steps
from tuitune.model.cpus import format_cpu_order
from tuitune.model.layout import Layout, Placement, SettingKey
from tuitune.model.matching import find_vm, match
from tuitune.model.selectors import Selector

_EDITING = "CPU lists and values may be edited here. Another kind of line needs a new export."
_WITHOUT_LIBVIRT = {
    "found_libvirt_thread": function(
        "found_libvirt_thread", ['fail_with "$selector belongs to libvirt here, not to Proxmox; export it again"']
    )
}


def script(request: ExportRequest) -> Export:
    request = request.noting(*script_limits(request))
    return Export(script_text(request, "Applies a CPU layout.", script_usage(request.file_name)), request.notices)


def script_limits(request: ExportRequest) -> list[str]:
    return [
        f"{selector}: this driver's IRQ names do not tell their queues, and a script cannot ask netlink. "
        "Check with --dry-run, or name the IRQs with pci:ADDRESS/vector:N."
        for selector in request.layout.pins
        if selector.kind == "nic"
        and any(needs_netlink(hop, request.inventory) for hop in match(selector, request.inventory))
    ]


def script_usage(name: str) -> tuple[str, ...]:
    command = f"sh {shlex.quote(name)}"
    return (
        f"{command} [--skip-absent]    apply it, or nothing if any of it is refused",
        f"{command} --dry-run          only list what would change",
        f"{command} revert [--force]   restore what was there before the first run",
    )


def script_text(
    request: ExportRequest, title: str, usage: Sequence[str], *, entry: str = "main", extra: Sequence[str] = ()
) -> str:
    """`entry` is the function that gets the arguments, and `extra` are generated functions that it calls."""
    steps = script_steps(request.layout, request.inventory)
    lines = list(_layout_lines(request.layout, steps))
    orders = "\n".join(line for line in lines if not line.startswith("#"))
    with_libvirt = _may_meet_libvirt(request)
    generated = {"nics.sh": naming_functions(), "libvirt.sh": {} if with_libvirt else _WITHOUT_LIBVIRT}
    stages = ["layout", *_pin_stages(request.layout, steps, with_libvirt=with_libvirt)]
    needed = {entry, "expect_cpus", *stages[1:], *(step.function for step in steps)}
    needed |= set(map(_verb, request.layout.pins.values()))
    needed |= {f"select_{_kind(selector)}" for selector in request.layout.pins}
    head = comment_head(f"{title} Exported by tuitune for {request.machine}.", usage, request.notices)
    return "\n".join(
        [
            "#!/bin/sh",
            *head,
            "# shellcheck disable=SC2015,SC2034 # A && B || C is meant, and not every layout needs every variable.",
            "",
            function("layout", lines or [": nothing to change"], comment(_EDITING)),
            *extra,
            _made_for(request),
            "# The original values are kept under this name in /run, or in $TUITUNE_RUN_DIR.",
            f"layout_name=layout-{sha256(orders.encode()).hexdigest()[:12]}",
            "",
            function("stages", stages),
            functions_for(needed, generated),
            f'{entry} "$@"',
            "",
        ]
    )


def _layout_lines(layout: Layout, steps: Sequence[SettingCall]) -> Iterable[str]:
    entries: list[tuple[Selector | SettingKey, str]] = [
        *((step.key, shell_line([step.function, *step.arguments])) for step in steps),
        *((selector, _pin_line(selector, place)) for selector, place in layout.pins.items()),
    ]
    for key, line in entries:
        yield from comment(layout.reasons.get(key, ""))
        # shellcheck takes $ and ` in single quotes for a slip, and likewise ~, a final \ and curly quotes.
        if re.search(r"[$`~\\]|[^ -~]", line):
            yield "# shellcheck disable=SC1003,SC1112,SC2016,SC2088"
        yield line


def _pin_line(selector: Selector, place: Placement) -> str:
    # sysfs joins the handlers of a shared IRQ with bare commas.
    names = {"process": name_pattern(selector.name), "irq": selector.name.replace(", ", ",")}
    word = f"{selector.kind}:{spelled(names.get(selector.kind, selector.name), also='/')}"
    if selector.part:
        word += f"/{selector.part}"
    if selector.detail is not None:
        word += f":{spelled(shell_pattern(selector.detail) if selector.part == 'thread' else selector.detail)}"
    return f"{_verb(place)} {shlex.quote(word)} {format_cpu_order(place.cpus) or 'any'}"


def _verb(place: Placement) -> str:
    return "spread" if place.spread else "pin"


def _kind(selector: Selector) -> str:
    return "vfio" if selector.part == "vfio" else selector.kind


def _may_meet_libvirt(request: ExportRequest) -> bool:
    vms = (find_vm(selector.name, request.inventory) for selector in request.layout.pins if _kind(selector) == "vm")
    return any(vm is None or vm.manager != "proxmox" for vm in vms)


def _pin_stages(layout: Layout, steps: Sequence[SettingCall], *, with_libvirt: bool) -> list[str]:
    clears = any(step.function == "clear_cpus" for step in steps)
    moves_irqs = any(_kind(selector) in ("nic", "pci", "irq", "vfio") for selector in layout.pins)
    stages = {
        "claim_bystanders": clears,
        "settle_claims": clears or bool(layout.pins),
        "hold_off_irqbalance": clears or moves_irqs,
        "widen_libvirt_cpusets": with_libvirt,
        "move_claimed": clears or bool(layout.pins),
    }
    return [stage for stage, is_needed in stages.items() if is_needed]


def _made_for(request: ExportRequest) -> str:
    body: list[str] = []
    for key, groups in request.shape.items():
        body += (f"expect_cpus {key} {shell_line(line.split())}" for line in wrapped(groups))
    return function("made_for", body, comment("Nothing is changed on a machine whose CPUs are grouped differently."))
