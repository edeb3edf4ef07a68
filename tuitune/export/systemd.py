"""The script with the units that keep it in force, and a program that installs them."""

import shlex
from pathlib import PurePosixPath
from typing import NamedTuple

from tuitune.export.compiler import compile_layout
from tuitune.export.library import functions_for, needs_of
from tuitune.export.quoting import comment_head
from tuitune.export.request import Export, ExportRequest
from tuitune.export.script import SHELLCHECK, script_text
from tuitune.model.selectors import Selector
from tuitune.model.subjects import SUBJECT_KINDS
from tuitune.settings.table import declaration_of

SCRIPT = "/usr/local/sbin/tuitune-layout"
UNITS = "/etc/systemd/system"

# All that starts guests at boot. libvirt's autostart runs inside its daemon.
_GUESTS = "pve-guests.service pve-ha-lrm.service libvirt-guests.service libvirtd.service virtqemud.service"
_WAIT_FOR_AUTOSTART = """\
# libvirt counts as started before its guests have, and answers only once they have.
ExecStartPre=-/usr/bin/virsh --quiet --connect qemu:///system list
"""

_AT_BOOT = f"""\
[Unit]
Description=Apply the CPU layout
Wants=network-online.target
After=network-online.target irqbalance.service
# Guests may need the VFs and the hugepages.
Before={_GUESTS}

[Service]
Type=oneshot
ExecStart={SCRIPT} --skip-absent

[Install]
WantedBy=multi-user.target
"""

_AT_LINK_UP = f"""\
[Unit]
Description=Apply the CPU layout again when a NIC comes up
Before=tuitune-layout.service

[Service]
ExecStart={SCRIPT} follow
Restart=on-failure
RestartSec=30

[Install]
WantedBy=multi-user.target
"""

_WITH_IRQBALANCE = f"""\
[Unit]
Description=Keep irqbalance off the CPU layout's IRQs
# irqbalance forgets its bans when it stops, so the IRQs are looked up and banned whenever it starts.
After=irqbalance.service

[Service]
Type=oneshot
# systemd calls irqbalance started before its program runs.
ExecStartPre=/bin/sleep 1
ExecStart={SCRIPT} again

[Install]
WantedBy=irqbalance.service
"""

_AFTER_STARTUP = f"""\
[Unit]
Description=Apply the CPU layout to the services and VMs that started at boot
After=multi-user.target tuitune-layout.service {_GUESTS}

[Service]
Type=oneshot
ExecStart={SCRIPT} again

[Install]
WantedBy=multi-user.target
"""


class Installation(NamedTuple):
    files: dict[str, str]  # by path, the script first
    notices: tuple[str, ...]


def installation(request: ExportRequest) -> Installation:
    program = compile_layout(request)
    pins, settings = request.layout.pins, request.layout.settings
    late = [selector for selector in request.selectors if selector.traits.names_a != "device"]
    request = request.noting(*program.notices, *_late_starters(late))
    moves_irqs = any(selector.moves_irqs for selector in pins)
    moves_irqs |= any(declaration_of(key).concerns_irqs for key in settings)
    units = {"tuitune-layout": _AT_BOOT}
    if moves_irqs or any(SUBJECT_KINDS[key.section].is_on_a_nic for key in settings):
        units["tuitune-layout-links"] = _AT_LINK_UP
    if moves_irqs:
        units["tuitune-layout-irqbalance"] = _WITH_IRQBALANCE
    if late:
        wait = _WAIT_FOR_AUTOSTART if "libvirt" in program.features else ""
        units["tuitune-layout-late"] = _AFTER_STARTUP.replace("ExecStart=", f"{wait}ExecStart=")
    title = "Applies a CPU layout for tuitune-layout.service."
    text = script_text(request._replace(file_name=PurePosixPath(SCRIPT).name), program, title, feature="unit")
    files = {SCRIPT: text} | {f"{UNITS}/{name}.service": unit for name, unit in units.items()}
    return Installation(files, request.notices)


def _late_starters(late: list[Selector]) -> list[str]:
    if not late:
        return []
    names_a_vm = any(selector.traits.names_a == "vm" for selector in late)
    hint = " The proxmox and libvirt formats pin a VM at every start." if names_a_vm else ""
    more = f" and {len(late) - 3} more" if len(late) > 3 else ""
    return [
        f"{', '.join(map(str, late[:3]))}{more}: what starts after boot is pinned only at the next link-up or "
        f"`systemctl start tuitune-layout`.{hint}"
    ]


def installer(request: ExportRequest) -> Export:
    files, notices = installation(request)
    command = f"sh {shlex.quote(request.file_name)}"
    usage = (
        f"{command} [--force]   install, enable and start the units",
        f"{command} remove      revert the layout and remove them",
    )
    title = f"Installs units that apply a CPU layout at boot. Exported by tuitune for {request.machine}."
    lines = ["#!/bin/sh", *comment_head(title, usage, notices), SHELLCHECK, "", "each_file() {"]
    # No line of a file can be the end marker: names are quoted on lines that begin with something else.
    for path, text in reversed(files.items()):
        lines += [f"    \"$1\" {path} <<'END_OF_FILE'", f"{text}END_OF_FILE", ""]
    start = 'run_installer "$@"\n'
    lines += ["}", "", f"script={SCRIPT}", "", functions_for(needs_of(start)), start]
    parts = {PurePosixPath(path).name: text for path, text in files.items()}
    return Export("\n".join(lines), notices, usage, parts)
