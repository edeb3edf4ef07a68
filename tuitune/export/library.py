"""The shell functions in shell/, from which a script takes only those that it calls."""

import re
from collections.abc import Iterable
from functools import cache
from importlib.resources import files

# In the order in which a script shows them, with their headings.
_PARTS = {
    "install.sh": "The installer",
    "hook.sh": "The hook",
    "main.sh": "Checking, applying and failing",
    "follow.sh": "What the units run",
    "journal.sh": "Keeping and restoring the originals",
    "topology.sh": "CPU lists",
    "pins.sh": "Which selector moves what",
    "threads.sh": "Threads",
    "vms.sh": "VMs",
    "describe_vm.pl": "VMs",
    "libvirt.sh": "libvirt",
    "irqs.sh": "IRQs",
    "nics.sh": "NICs and their queues",
    "irqbalance.sh": "irqbalance",
    "ask_irqbalance.pl": "irqbalance",
    "nic_settings.sh": "NIC settings",
    "sriov.sh": "SR-IOV",
    "host_settings.sh": "CPU and memory settings",
    "words.sh": "Helpers",
}
_FUNCTION = re.compile(r"^(?:#.*\n)*(\w+)\(\) \{\n(?:.*\n)*?\}\n", re.MULTILINE)
_COMMENT = re.compile(r"^\s*#.*", re.MULTILINE)


@cache
def _functions_of(part: str) -> dict[str, str]:
    text = (files(__package__) / "shell" / part).read_text("utf-8")
    if part.endswith(".sh"):
        return {function[1]: function[0] for function in _FUNCTION.finditer(text)}
    name, (about, _, program) = part.removesuffix(".pl"), text.partition("\n")
    return {name: f"{about}\n{name}() {{\n    perl - \"$@\" <<'END_OF_PERL'\n{program}END_OF_PERL\n}}\n"}


def functions_for(entries: Iterable[str], generated: dict[str, dict[str, str]] | None = None) -> str:
    """These functions and all that they call. `generated` adds or replaces functions, by part and name."""
    parts = {part: _functions_of(part) | (generated or {}).get(part, {}) for part in _PARTS}
    library = {name: text for functions in parts.values() for name, text in functions.items()}
    needed: set[str] = set()
    pending = set(entries)
    while pending:
        needed.add(name := pending.pop())
        pending |= set(re.findall(r"\w+", _COMMENT.sub("", library[name]))) & library.keys() - needed
    sections: dict[str, list[str]] = {}
    for part, functions in parts.items():
        sections.setdefault(_PARTS[part], []).extend(text for name, text in functions.items() if name in needed)
    return "\n".join(f"# ---- {heading} ----\n\n" + "\n".join(texts) for heading, texts in sections.items() if texts)


def function(name: str, body: Iterable[str], about: Iterable[str] = ()) -> str:
    return "\n".join([*about, f"{name}() {{", *(f"    {line}" for line in body), "}", ""])
