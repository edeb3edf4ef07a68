"""The script with the units that keep it in force, and a program that installs them."""

import shlex
from pathlib import PurePosixPath

from tuitune.export.library import functions_for
from tuitune.export.quoting import comment_head
from tuitune.export.request import Export, ExportRequest
from tuitune.export.script import script_limits, script_text, script_usage

SCRIPT = "/usr/local/sbin/tuitune-layout"
UNITS = "/etc/systemd/system"

_GUESTS = "pve-guests.service libvirt-guests.service"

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


def with_limits_noted(request: ExportRequest) -> ExportRequest:
    request = request.noting(*script_limits(request))
    late = [str(selector) for selector in request.layout.pins if selector.kind in ("vm", "process")]
    if not late:
        return request
    hint = (
        " The proxmox and libvirt formats pin a VM at every start." if any(name[:3] == "vm:" for name in late) else ""
    )
    more = f" and {len(late) - 3} more" if len(late) > 3 else ""
    return request.noting(
        f"{', '.join(late[:3])}{more}: what starts after boot is pinned only at the next link-up or "
        f"`systemctl start tuitune-layout`.{hint}"
    )


def installed_files(request: ExportRequest) -> dict[str, str]:
    """By path, the script first."""
    pins, settings = request.layout.pins, request.layout.settings
    moves_irqs = any(selector.kind not in ("vm", "process") or selector.part == "vfio" for selector in pins)
    moves_irqs |= any(key.name in ("clear", "irqbalance") for key in settings)
    units = {"tuitune-layout": _AT_BOOT}
    if moves_irqs or any(key.section in ("nic", "vf") for key in settings):
        units["tuitune-layout-links"] = _AT_LINK_UP
    if moves_irqs:
        units["tuitune-layout-irqbalance"] = _WITH_IRQBALANCE
    if any(selector.kind in ("vm", "process") for selector in pins):
        units["tuitune-layout-late"] = _AFTER_STARTUP
    usage = script_usage(PurePosixPath(SCRIPT).name)
    text = script_text(request, "Applies a CPU layout for tuitune-layout.service.", usage, entry="serve_unit")
    return {SCRIPT: text} | {f"{UNITS}/{name}.service": unit for name, unit in units.items()}


def installer(request: ExportRequest) -> Export:
    request = with_limits_noted(request)
    files = installed_files(request)
    command = f"sh {shlex.quote(request.file_name)}"
    usage = (
        f"{command} [--force]   install, enable and start the units",
        f"{command} remove      revert the layout and remove them",
    )
    title = f"Installs units that apply a CPU layout at boot. Exported by tuitune for {request.machine}."
    lines = ["#!/bin/sh", *comment_head(title, usage, request.notices), "", "each_file() {"]
    # No line of a file can be the end marker: names are quoted on lines that begin with something else.
    for path, text in reversed(files.items()):
        lines += [f"    \"$1\" {path} <<'END_OF_FILE'", f"{text}END_OF_FILE", ""]
    lines += ["}", "", f"script={SCRIPT}", "", functions_for(["run_installer"]), 'run_installer "$@"', ""]
    parts = {PurePosixPath(path).name: text for path, text in files.items()}
    return Export("\n".join(lines), request.notices, usage, parts)
