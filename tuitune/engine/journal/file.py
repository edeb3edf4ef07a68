"""One file of the journal, read as an entry. Whatever checks out is used, and the rest is named."""

import os
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from tuitune.discover.sysfs import PCI_DIR
from tuitune.engine.journal.entry import Entry
from tuitune.engine.journal.lines import Event, JournalLine, decode
from tuitune.model.errors import TuituneError
from tuitune.model.port_identity import PortIdentity
from tuitune.model.text import printable
from tuitune.settings.knobs.irq_affinity import IrqAffinity
from tuitune.settings.knobs.net.base import PortKnob

VERSION = 2

_NO_LAYOUT = "version = 1\n"


class JournalError(TuituneError):
    pass


def header_of(entry: Entry) -> Event:
    return {"version": VERSION, "time": entry.time, "boot": entry.boot, "layout": entry.layout, "note": entry.note}


def load_entry(path: Path, boot: str) -> Entry | None:
    """`boot` is the id of this boot, by which a damaged first line is still placed."""
    try:
        with open(path, encoding="ascii", errors="replace", opener=_without_writing) as file:
            lines = list(decode(file.read()))
    except FileNotFoundError:
        return None
    except OSError as error:
        entry = Entry(int(path.stem), 0.0, boot, _NO_LAYOUT)
        entry.add_damaged_step("its changes", f"{path} cannot be read: {error.strerror}")
        return entry
    if not lines:
        return None
    if whole := _from_header(path, lines[0]):
        entry, lines = whole, lines[1:]
    else:
        entry = Entry(int(path.stem), path.stat().st_mtime, _boot_in(lines[0], boot), _NO_LAYOUT)
    for line in lines:
        if not _absorb(entry, line):
            _note_damage(entry, line, printable(f"line {line.number} of {path} is damaged"))
    _identify_ports(entry)
    return entry


def _without_writing(path: str, flags: int) -> int:
    """A new access time is a write, which may wait for a kernel thread that is starved."""
    return os.open(path, flags | os.O_NOATIME)


def _identify_ports(entry: Entry) -> None:
    """Version 1 knows a port by its name alone, but the IRQs that it saved for that name tell the hardware."""
    devices: dict[str | None, str] = {}
    for step in entry.steps:
        if isinstance(irq := step.knob, IrqAffinity) and irq.pci and step.kept_for in range(len(entry.steps)):
            devices[entry.steps[step.kept_for or 0].interrupts] = f"{PCI_DIR}/{irq.pci}"
    for step in entry.steps if devices else ():
        if isinstance(knob := step.knob, PortKnob) and knob.port.is_only_a_name and knob.port.name in devices:
            step.knob = replace(knob, port=PortIdentity(knob.port.name, device=devices[knob.port.name]))


def _from_header(path: Path, line: JournalLine) -> Entry | None:
    with suppress(LookupError, TypeError):
        if header := line.event:
            if header["version"] > VERSION:
                raise JournalError(f"{path} was written by a newer tuitune (journal version {header['version']})")
            return Entry(int(path.stem), header["time"], header["boot"], header["layout"], header["note"])
    return None


def _boot_in(damaged_header: JournalLine, boot: str) -> str:
    """Another boot only on evidence, since that closes the entry. A revert still checks each value before a write."""
    half = len(boot) // 2
    if boot[:half] in damaged_header.text or boot[half:] in damaged_header.text:
        return boot
    other = re.search(r"[0-9a-f]{8}(-[0-9a-f]{4}){2}|[0-9a-f]{4}-[0-9a-f]{12}", damaged_header.text)
    return other[0] if other else boot


def _absorb(entry: Entry, line: JournalLine) -> bool:
    with suppress(LookupError, TypeError, ValueError):
        if line.event:
            entry.absorb(line.event)
            return True
    return False


def _note_damage(entry: Entry, line: JournalLine, description: str) -> None:
    labels = iter(line.labels)
    for _ in range(line.step_count):
        entry.add_damaged_step(printable(next(labels, "a change")), description)
    if not line.step_count:
        entry.damage.append(description)
