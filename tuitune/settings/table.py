"""Every setting. Within a phase they are applied in this order."""

import re

from tuitune.model.errors import InputError, did_you_mean
from tuitune.model.layout import SettingKey
from tuitune.model.subjects import SUBJECT_KINDS, example_header
from tuitune.settings.declaration import Setting
from tuitune.settings.kinds import clear, cpu, ethtool, host, memory, nic, priority, sriov

_PAGE_SIZE = re.compile(r"([0-9]{1,9})-?([kmg])i?b?")

SETTINGS = (
    *ethtool.SETTINGS,
    *nic.SETTINGS,
    *sriov.SETTINGS,
    *cpu.SETTINGS,
    *clear.SETTINGS,
    *host.SETTINGS,
    *memory.SETTINGS,
    *priority.SETTINGS,
)

SECTIONS: dict[str, dict[str, Setting]] = {
    section: {setting.name: setting for setting in SETTINGS if setting.section == section} for section in SUBJECT_KINDS
}


def declaration_of(key: SettingKey) -> Setting:
    return SECTIONS[key.section][key.name]


def find_setting(section: str, text: str) -> Setting:
    """By its name as people spell it."""
    name = re.sub(r"[\s_-]+", "-", text.strip().lower())
    if size := _PAGE_SIZE.fullmatch(name):
        name = host.page_size_name(int(size[1]) * 1024 ** "kmg".index(size[2]))
    settings = SECTIONS[section]
    if name in settings:
        return settings[name]
    if homes := [other for other in SECTIONS if name in SECTIONS[other]]:
        raise InputError(f"this key belongs under {example_header(homes[0])}")
    hint = did_you_mean(name[:40], settings) or f"; {example_header(section)} takes {', '.join(settings)}"
    raise InputError(f"unknown key{hint}")
