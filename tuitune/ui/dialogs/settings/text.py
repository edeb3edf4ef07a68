"""What the editor says: a page's heading, a setting's row, and the explanation beneath."""

from collections.abc import Sequence

from rich.cells import cell_len

from tuitune.model.cpus import format_cpus
from tuitune.model.inventory import Inventory
from tuitune.model.layout import SettingKey, SettingValue
from tuitune.model.selectors import parse_selector
from tuitune.model.subjects import selector_key, targets_of
from tuitune.model.text import counted, printable
from tuitune.settings.change import Plan
from tuitune.settings.kinds.sriov import split_function
from tuitune.ui.control.selection import THREADS
from tuitune.ui.dialogs.settings.pages import SettingRow, SettingsPage, remarks_on, shown
from tuitune.ui.toolkit.lines import PLAIN, Line, Span, capitalised, key_hints, pad, widest
from tuitune.ui.toolkit.palette import Palette
from tuitune.wording.facts import link_state

_NARROWEST_VALUES = 11


def heading(page: SettingsPage, inventory: Inventory, palette: Palette) -> Line:
    title = {"vf": page.subject.replace("/", " VF "), THREADS: page.subject}.get(page.section, page.title)
    facts = "".join(f" · {fact}" for fact in _facts(page, inventory) if fact)
    hint = key_hints([("  t", "other CPUs")], palette) if page.section == "cpu" else []
    return [(printable(title), palette.strong), (printable(facts), palette.muted), *hint]


def _facts(page: SettingsPage, inventory: Inventory) -> list[str | None]:
    if page.section == "host":
        return [inventory.host.name, inventory.host.kernel]
    if page.section == THREADS:
        targets = targets_of(selector_key("priority", parse_selector(page.subject)), inventory)
        return [counted(sum(map(str.isdecimal, targets)), "thread")]
    if page.section == "cpu":
        cpus = set(map(int, targets_of(SettingKey("cpu", page.subject, ""), inventory)))
        core_of = inventory.topology.core_of
        others = {sibling for cpu in cpus for sibling in core_of.get(cpu, ())} - cpus
        return [f"without SMT sibling {format_cpus(others)}" if others else None]
    if page.section == "vf":
        port, number = split_function(page.subject)
        sriov = inventory.nic_by_name[port].sriov
        assert sriov, "a VF has a page only while it exists"
        function = sriov.functions[number]
        return [function.pci, function.driver, function.nic, function.vm and f"in VM {function.vm}"]
    nic = inventory.nic_by_name[page.subject]
    if nic.kind == "bond":
        return [nic.bond_mode, "sets all its ports, one at a time"]
    if nic.lower:
        return [f"{nic.kind} on {', '.join(inventory.ports_of(nic.name))}"]
    return [nic.driver, link_state(nic), nic.sriov.eswitch if nic.sriov else None]


def setting_cells(row: SettingRow, rows: Sequence[SettingRow], palette: Palette) -> list[Line]:
    if row.why_not:
        return [[(row.label, palette.muted)], [(printable(row.why_not), palette.muted)]]
    width = max(widest("".join(_values(each)) for each in rows), _NARROWEST_VALUES) + 2
    now, staged = _values(row)
    facts = (row.kind.brief, "resets the port" if row.setting.interrupts else "")
    values = [(now, palette.muted if staged else palette.strong), (pad(staged, width - cell_len(now)), palette.staged)]
    return [[(row.label, PLAIN)], [*values, (printable(" · ".join(filter(None, facts))), palette.muted)]]


def _values(row: SettingRow) -> tuple[str, str]:
    staged = f" → {shown(entry.value for entry in row.staged)}" if row.staged else ""
    return printable(shown(row.now.values())), printable(staged)


def explain(
    row: SettingRow, value: SettingValue | None, problem: str, plan: Plan, inventory: Inventory, palette: Palette
) -> list[Span]:
    """Paragraphs. What is wrong comes first, since a small screen has room for little."""
    paragraphs = [(text, palette.error) for text in ([problem] if problem else remarks_on(row, plan.problems))]
    paragraphs += [(text, palette.warning) for text in remarks_on(row, plan.notes)]
    meaning = None if row.why_not or value is None else row.setting.meaning(row.targets[0], value, inventory)
    if meaning and not any(meaning in text for text, _ in paragraphs):
        paragraphs.append((f"{shown([value])}: {meaning}", PLAIN))
    if len(set(row.now.values())) > 1 and row.key.section == "nic":
        paragraphs.append((" · ".join(f"{port} {shown([now])}" for port, now in row.now.items()), PLAIN))
    paragraphs.append((row.setting.summary, palette.muted))
    if row.why_not:
        paragraphs.append((f"{capitalised(row.why_not)}.", palette.muted))
    return paragraphs
