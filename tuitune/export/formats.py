"""The formats of `tuitune export`."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from tuitune.discover.scope import Part, Scope
from tuitune.engine.resolve import scope_for
from tuitune.export.ansible import playbook
from tuitune.export.libvirt import cputune
from tuitune.export.proxmox import hookscript
from tuitune.export.quoting import comment_head
from tuitune.export.request import Export, ExportRequest
from tuitune.export.script import script
from tuitune.export.setting_calls import script_steps
from tuitune.export.systemd import installer
from tuitune.layouts.layout_file import dump_layout
from tuitune.model.cpus import format_cpus, parse_cpus
from tuitune.model.errors import InputError
from tuitune.model.inventory import Inventory
from tuitune.model.layout import Layout
from tuitune.model.matching import match, why_absent
from tuitune.model.shape import shape_of
from tuitune.model.text import printable
from tuitune.system.files import Files


class Format(NamedTuple):
    summary: str
    file_name: str
    write: Callable[[ExportRequest], Export]


def _layout_file(request: ExportRequest) -> Export:
    head = comment_head(f"A tuitune layout, made for {request.machine}.", (), request.notices)
    return Export("\n".join([*head, dump_layout(replace(request.layout, made_for=request.shape))]), request.notices)


FORMATS = {
    "sh": Format("a shell script that can undo itself", "tuitune-layout.sh", script),
    "toml": Format("a layout file for tuitune apply", "layout.toml", _layout_file),
    "systemd": Format("units that apply it at boot and at link-up", "tuitune-install.sh", installer),
    "proxmox": Format("a hookscript that applies it when a VM starts", "tuitune-hook.sh", hookscript),
    "libvirt": Format("a VM's <cputune> block", "cputune.xml", cputune),
    "ansible": Format("a playbook that installs the units on a fleet", "tuitune-playbook.yml", playbook),
}


def export_scope(layout: Layout) -> Scope:
    return scope_for(layout).union(Scope(Part.TOPOLOGY))


def render(format_name: str, layout: Layout, inventory: Inventory, files: Files, file_name: str = "") -> Export:
    """`files` are those of the machine that `inventory` describes."""
    chosen = FORMATS[format_name]
    lasting = {selector: place for selector, place in layout.pins.items() if selector.kind != "pid"}
    notices = tuple(
        f"{selector} is left out: a process id does not last. Name it with process:NAME or vm:NAME."
        for selector in layout.pins
        if selector not in lasting
    )
    if not lasting and not layout.settings:
        notices += ("The layout holds nothing to export, so this changes nothing.",)
    if not layout.made_for:
        _check_cpus(layout, inventory)
    shape = layout.made_for or shape_of(inventory.topology)
    request = ExportRequest(
        replace(layout, pins=lasting), inventory, files, file_name or chosen.file_name, shape, notices
    )
    export = chosen.write(request)
    # A slip in a name would be skipped at every boot. This is true only now, so it stays out of the text.
    absent = [f"{why_absent(selector, inventory)}." for selector in lasting if not match(selector, inventory)]
    said = [*export.notices, *(f"On this machine now, {why}" for why in absent)]
    return export._replace(notices=tuple(map(printable, said)), usage=tuple(map(printable, export.usage)))


def _check_cpus(layout: Layout, inventory: Inventory) -> None:
    """An export runs only on this topology, so one that names other CPUs could never run."""
    online = inventory.topology.online
    named = [(str(selector), frozenset(place.cpus)) for selector, place in layout.pins.items()]
    named += [(str(key), parse_cpus(key.subject)) for key in layout.settings if key.section == "cpu"]
    steering = (step for step in script_steps(layout, inventory) if step.key.name in ("rps", "xps"))
    named += [(str(step.key), parse_cpus(step.arguments[-1])) for step in steering if step.arguments[-1]]
    for entry, cpus in named:
        if missing := cpus - online:
            raise InputError(
                f"{printable(entry)} names CPU {format_cpus(missing)}, but the online CPUs are {format_cpus(online)}; "
                "export on the machine that the layout is for, or with --from and a capture of it"
            )
