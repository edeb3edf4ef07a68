"""What the editor lists, and what each of its rows says. Nothing here draws."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from tuitune.model.devices import Nic
from tuitune.model.errors import InputError
from tuitune.model.inventory import Inventory
from tuitune.model.layout import Layout, SettingKey, SettingValue
from tuitune.model.matching import match
from tuitune.model.selectors import Selector, parse_selector
from tuitune.model.subjects import OF_EVERY_INTERFACE, Settings, overlay_settings, selector_key, selector_of, targets_of
from tuitune.model.text import natural_key, printable
from tuitune.settings.change import Plan
from tuitune.settings.changes import describe
from tuitune.settings.declaration import ResolvedSetting, Setting
from tuitune.settings.overlaps import resolve
from tuitune.settings.planning import plan_settings
from tuitune.settings.table import SECTIONS, declaration_of
from tuitune.settings.values import ValueType, show_value
from tuitune.ui.control.selection import THREADS
from tuitune.ui.toolkit.lines import capitalised


class SettingsPage(NamedTuple):
    section: str
    subject: str
    title: str
    depth: int = 0

    def holds(self, key: SettingKey) -> bool:
        if self.section == THREADS:
            selector = selector_of(key)
            return selector is not None and self.subject in (str(selector), str(selector.whole))
        return key[:2] == self[:2] or (self.section == "host" and key.section in ("haltpoll", "hugepages"))


class SettingRow(NamedTuple):
    key: SettingKey
    label: str
    setting: Setting
    targets: tuple[str, ...]
    kind: ValueType  # what the first target takes
    now: Mapping[str, SettingValue | None]  # by target
    staged: tuple[ResolvedSetting, ...]
    why_not: str | None

    @property
    def value(self) -> SettingValue | None:
        """What its targets will share once the staged layout is applied."""
        values = set({**self.now, **{entry.target: entry.value for entry in self.staged}}.values())
        return values.pop() if len(values) == 1 else None


def shown(values: Iterable[SettingValue | None]) -> str:
    distinct = list(dict.fromkeys(values))
    if None in distinct:
        return "custom"
    return " / ".join(show_value(value) for value in distinct if value is not None)


def list_pages(
    inventory: Inventory, cpu_lists: Iterable[str], selectors: Iterable[Selector] = ()
) -> list[SettingsPage]:
    nics = sorted(inventory.nics, key=lambda nic: natural_key(nic.name))
    bonds = [nic for nic in nics if nic.kind == "bond"]
    bonded = {port for bond in bonds for port in bond.lower}
    ports = [nic for nic in nics if nic.kind in ("port", "vf") and nic.name not in bonded]
    uppers = [nic for nic in nics if nic.kind in ("vlan", "bridge") and inventory.ports_of(nic.name)]
    return [
        *(SettingsPage(THREADS, text, text.partition(":")[2]) for text in dict.fromkeys(map(str, selectors))),
        *(SettingsPage("cpu", cpus, f"CPU {cpus}") for cpus in dict.fromkeys(cpu_lists)),
        SettingsPage("host", "", "Host"),
        *(page for nic in (*bonds, *ports, *uppers) for page in _nic_pages(nic, inventory, 0)),
    ]


def _nic_pages(nic: Nic, inventory: Inventory, depth: int) -> Iterator[SettingsPage]:
    yield SettingsPage("nic", nic.name, nic.name, depth)
    for function in nic.sriov.functions if nic.sriov else ():
        yield SettingsPage("vf", f"{nic.name}/{function.number}", f"VF {function.number}", depth + 1)
    for port in sorted(nic.lower, key=natural_key) if nic.kind == "bond" else ():
        if port in inventory.nic_by_name:
            yield from _nic_pages(inventory.nic_by_name[port], inventory, depth + 1)


def list_rows(page: SettingsPage, inventory: Inventory, staged: Layout) -> list[SettingRow]:
    """What is not offered comes last."""
    entries: Mapping[SettingKey, ResolvedSetting] = {}
    with suppress(InputError):  # the plan says why
        entries = resolve(staged.settings, inventory)
    rows = [_row(key, label, inventory, entries) for key, label in _keys(page, inventory)]
    return sorted(rows, key=lambda row: row.why_not is not None)


def _keys(page: SettingsPage, inventory: Inventory) -> Iterator[tuple[SettingKey, str]]:
    if page.section == THREADS:
        yield from _thread_keys(parse_selector(page.subject), inventory)
        return
    is_above_ports = page.section == "nic" and inventory.nic_by_name[page.subject].kind in ("vlan", "bridge")
    for name in OF_EVERY_INTERFACE if is_above_ports else SECTIONS[page.section]:
        yield SettingKey(page.section, page.subject, name), name
    if page.section != "host":
        return
    for name in SECTIONS["haltpoll"] if inventory.host.hypervisor == "kvm" else ["enabled"]:
        yield SettingKey("haltpoll", "", name), "haltpoll" if name == "enabled" else name
    for node in sorted({pool.node for pool in inventory.host.hugepages}):
        for name, setting in SECTIONS["hugepages"].items():
            with suppress(InputError):
                setting.current(f"node{node}", inventory)
                yield SettingKey("hugepages", f"node{node}", name), f"node {node} {name} pages"


def _thread_keys(selector: Selector, inventory: Inventory) -> Iterator[tuple[SettingKey, str]]:
    yield selector_key("priority", selector), "priority"
    for part, syntax in selector.traits.parts.items() if selector.part is None else ():
        narrower = selector._replace(part=part)
        with suppress(InputError):  # the plan says why
            if not (syntax.needs_detail or syntax.moves_irqs) and match(narrower, inventory):
                yield selector_key("priority", narrower), f"{part} priority"
    if len(inventory.nodes) > 1:
        yield selector_key("memory", selector.whole), "memory nodes"


def _row(
    key: SettingKey, label: str, inventory: Inventory, entries: Mapping[SettingKey, ResolvedSetting]
) -> SettingRow:
    setting, targets = declaration_of(key), targets_of(key, inventory)
    staged = tuple(entry for target in targets if (entry := entries.get(key._replace(subject=target))))
    if selector_of(key) and len(staged) < len(targets):
        staged = ()  # they are a narrower row's
    try:
        now = {target: setting.current(target, inventory) for target in targets}
        return SettingRow(key, label, setting, targets, setting.offered(targets[0], inventory), now, staged, None)
    except InputError as error:
        return SettingRow(key, label, setting, targets, setting.kind, {}, staged, str(error))


def check_edit(staged: Layout, edit: Settings, inventory: Inventory) -> None:
    """Raises InputError with the first problem that the edit would add to the plan."""
    before, after = Plan(), Plan()
    with suppress(InputError):
        plan_settings(staged, inventory, before)
    plan_settings(Layout(settings=overlay_settings(staged.settings, edit, inventory)), inventory, after)
    for problem in after.problems:
        if problem not in before.problems:
            raise InputError(problem)


def remarks_on(row: SettingRow, texts: Iterable[str]) -> list[str]:
    """Those of a plan's notes or problems that are about this row, without their subject."""
    found = []
    for subject, _, remark in (text.partition(": ") for text in texts if row.staged):
        words = subject.replace(",", "").split()
        if selector_of(row.key):
            is_about_it = subject == printable(describe(row.key, ()))
        else:
            is_about_it = words[-1:] == [row.key.name] and (
                row.key.section != "nic" or not set(words).isdisjoint(row.targets)
            )
        if is_about_it:
            found.append(capitalised(remark))
    return list(dict.fromkeys(found))
