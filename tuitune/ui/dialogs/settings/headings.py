"""The line that says what a page of the editor is about."""

from tuitune.model.cpus import format_cpus, parse_cpus
from tuitune.model.inventory import Inventory
from tuitune.model.text import printable
from tuitune.settings.kinds.sriov import split_function
from tuitune.ui.dialogs.settings.pages import Page
from tuitune.ui.toolkit.lines import Line, key_hints
from tuitune.ui.toolkit.palette import Palette


def heading(page: Page, inventory: Inventory, palette: Palette) -> Line:
    title = page.subject.replace("/", " VF ") if page.section == "vf" else page.title
    facts = "".join(f" · {fact}" for fact in _facts(page, inventory) if fact)
    hint = key_hints([("  t", "other CPUs")], palette) if page.section == "cpu" else []
    return [(printable(title), palette.strong), (printable(facts), palette.muted), *hint]


def _facts(page: Page, inventory: Inventory) -> list[str | None]:
    if page.section == "host":
        return [inventory.host.name, inventory.host.kernel]
    if page.section == "cpu":
        cpus, core_of = parse_cpus(page.subject), inventory.topology.core_of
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
    link = "down" if nic.up is False else f"{nic.speed / 1000:g} Gb/s" if nic.speed else None
    return [nic.driver, link, nic.sriov.eswitch if nic.sriov else None]
