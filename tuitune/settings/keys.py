"""The names of settings and of their subjects, as people spell them."""

import re

from tuitune.model.cpus import format_cpus, parse_cpus
from tuitune.model.errors import InputError, did_you_mean
from tuitune.settings.declaration import Setting
from tuitune.settings.table import SECTIONS

SUBJECT_EXAMPLES = {"nic": "eth0", "vf": '"eth0/0"', "cpu": '"1-2"', "hugepages": "node0"}

# What the kernel allows, with the length of an alternative name.
_INTERFACE = re.compile(r"(?!\.\.?\Z)[^/:\s\x00]{1,127}")
_PAGE_SIZE = re.compile(r"([0-9]{1,9})-?([kmg])i?b?")


def parse_subject(section: str, text: str) -> str:
    text = text.strip()
    if section == "cpu":
        if not (cpus := parse_cpus(text)):
            raise InputError("the CPU list is empty")
        return format_cpus(cpus)
    if section == "hugepages":
        if not (node := re.fullmatch(r"(?:node ?)?([0-9]{1,4})", text.lower())):
            raise InputError("name a NUMA node, as in [hugepages.node0]")
        return f"node{int(node[1])}"
    if section == "vf":
        if not (function := re.fullmatch(r"([^/]+)/\s*([0-9]{1,5})", text)):
            raise InputError('name a port and the number of its VF, as in [vf."eth0/0"]')
        return f"{parse_subject('nic', function[1])}/{int(function[2])}"
    if not _INTERFACE.fullmatch(text):
        raise InputError(f"no interface can be named {text[:40]!r}")
    return text


def find_setting(section: str, text: str) -> Setting:
    name = re.sub(r"[\s_-]+", "-", text.strip().lower())
    if size := _PAGE_SIZE.fullmatch(name):
        name = _page_size(int(size[1]) * 1024 ** "kmg".index(size[2]))
    settings = SECTIONS[section]
    if name in settings:
        return settings[name]
    if homes := [other for other in SECTIONS if name in SECTIONS[other]]:
        raise InputError(f"this key belongs under {example_header(homes[0])}")
    hint = did_you_mean(name[:40], settings) or f"; {example_header(section)} takes {', '.join(settings)}"
    raise InputError(f"unknown key{hint}")


def example_header(section: str) -> str:
    return f"[{section}.{SUBJECT_EXAMPLES[section]}]" if section in SUBJECT_EXAMPLES else f"[{section}]"


def _page_size(kib: int) -> str:
    unit = next(unit for unit in (2, 1, 0) if kib % 1024**unit == 0)
    return f"{kib // 1024**unit}{'KMG'[unit]}"
