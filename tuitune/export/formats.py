"""The formats of `tuitune export`."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from tuitune.discover.scope import Part, Scope
from tuitune.engine.executor import check
from tuitune.engine.irreversible import irreversible_changes
from tuitune.engine.resolve import make_plan, scope_for
from tuitune.export.ansible import playbook
from tuitune.export.libvirt import cputune
from tuitune.export.proxmox import hookscript
from tuitune.export.quoting import comment_head
from tuitune.export.request import Export, ExportRequest
from tuitune.export.script import script
from tuitune.export.systemd import installer
from tuitune.layouts.layout_file import dump_layout
from tuitune.model.inventory import Inventory
from tuitune.model.layout import Layout
from tuitune.model.shape import shape_of
from tuitune.model.subjects import selector_of
from tuitune.model.text import printable
from tuitune.settings.change import Plan
from tuitune.system.base import System
from tuitune.system.files import Files


class Format(NamedTuple):
    summary: str
    file_name: str
    write: Callable[[ExportRequest], Export]
    binds_memory: bool = False  # before a VM starts, when nothing holds it yet


def _layout_file(request: ExportRequest) -> Export:
    head = comment_head(f"A tuitune layout, made for {request.machine}.", (), request.notices)
    return Export("\n".join([*head, dump_layout(replace(request.layout, made_for=request.shape))]), request.notices)


FORMATS = {
    "sh": Format("a shell script that can undo itself", "tuitune-layout.sh", script),
    "toml": Format("a layout file for tuitune apply", "layout.toml", _layout_file),
    "systemd": Format("units that apply it at boot and at link-up", "tuitune-install.sh", installer),
    "proxmox": Format("a hookscript that applies it when a VM starts", "tuitune-hook.sh", hookscript, True),
    "libvirt": Format("a VM's <cputune> and <numatune>", "cputune.xml", cputune, True),
    "ansible": Format("a playbook that installs the units on a fleet", "tuitune-playbook.yml", playbook),
}


def export_scope(layout: Layout) -> Scope:
    return scope_for(layout).union(Scope(Part.TOPOLOGY))


def render(
    format_name: str,
    layout: Layout,
    inventory: Inventory,
    files: Files,
    file_name: str = "",
    *,
    system: System | None = None,
) -> Export:
    """`files` are those of the machine that `inventory` describes. With its `system`, more can be checked."""
    chosen = FORMATS[format_name]
    selectors = [*layout.pins, *filter(None, map(selector_of, layout.settings))]
    passing = dict.fromkeys(selector for selector in selectors if not selector.traits.survives_reboot)
    notices = tuple(
        f"{selector} is left out: a process id does not last. Name it with process:NAME or vm:NAME."
        for selector in passing
    )
    layout = replace(
        layout,
        pins={selector: place for selector, place in layout.pins.items() if selector not in passing},
        settings={key: value for key, value in layout.settings.items() if selector_of(key) not in passing},
    )
    if not layout:
        notices += ("The layout holds nothing to export, so this changes nothing.",)
    plan = _checked_plan(_as_if_restarted(layout, inventory) if chosen.binds_memory else layout, inventory, system)
    shape = shape_of(inventory.topology)
    request = ExportRequest(layout, inventory, files, file_name or chosen.file_name, shape, plan, notices)
    export = chosen.write(request)
    # A slip in a name would be skipped at every boot. This is true only now, so it stays out of the text.
    said = [*export.notices, *(f"On this machine now, {why}." for why in plan.absent)]
    return export._replace(notices=tuple(map(printable, said)), usage=tuple(map(printable, export.usage)))


def _as_if_restarted(layout: Layout, inventory: Inventory) -> Layout:
    """Without its moves of memory, unless one is misspelt."""
    moves = {key: value for key, value in layout.settings.items() if key.section == "memory"}
    if not moves or make_plan(Layout(settings=moves), inventory).is_misspelt:
        return layout
    return replace(layout, settings={key: value for key, value in layout.settings.items() if key not in moves})


def _checked_plan(layout: Layout, inventory: Inventory, system: System | None) -> Plan:
    """Refuses what an apply would, but for what is absent now and for the lack of privileges."""
    plan = make_plan(layout, inventory, uid=system.uid if system else 0)
    if plan.needs_root:
        plan.problems.remove(plan.needs_root)
    if system and system.provenance != "recorded":
        plan.problems += irreversible_changes(system, plan)
    check(plan, skip_absent=True)
    return plan
