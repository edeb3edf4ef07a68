"""The shell functions in shell/, from which a script takes only those that it calls."""

import re
from collections.abc import Iterable
from functools import cache
from importlib.resources import files

# In the order in which a script shows them.
_PARTS = (
    "install",
    "hook",
    "main",
    "follow",
    "journal",
    "topology",
    "pins",
    "threads",
    "vms",
    "libvirt",
    "irqs",
    "nics",
    "irqbalance",
    "nic_settings",
    "sriov",
    "host_settings",
    "words",
)
_PERL_PROGRAMS = ("describe_vm", "ask_irqbalance")
_FUNCTION = re.compile(r"^(?:#.*\n)*(\w+)\(\) \{\n(?:.*\n)*?\}\n", re.MULTILINE)
_COMMENT = re.compile(r"^\s*#.*", re.MULTILINE)


@cache
def _library() -> dict[str, str]:
    folder = files(__package__) / "shell"
    texts = ((folder / f"{part}.sh").read_text("utf-8") for part in _PARTS)
    library = {function[1]: function[0] for text in texts for function in _FUNCTION.finditer(text)}
    for name in _PERL_PROGRAMS:
        about, _, program = (folder / f"{name}.pl").read_text("utf-8").partition("\n")
        library[name] = f"{about}\n{name}() {{\n    perl - \"$@\" <<'END_OF_PERL'\n{program}END_OF_PERL\n}}\n"
    return library


def functions_for(entries: Iterable[str], generated: dict[str, str] | None = None) -> str:
    """These functions and all that they call. `generated` adds functions, by name, that are made from data."""
    library = _library() | (generated or {})
    needed: set[str] = set()
    pending = set(entries)
    while pending:
        needed.add(name := pending.pop())
        pending |= set(re.findall(r"\w+", _COMMENT.sub("", library[name]))) & library.keys() - needed
    return "\n".join(text for name, text in library.items() if name in needed)


def function(name: str, body: Iterable[str], about: Iterable[str] = ()) -> str:
    return "\n".join([*about, f"{name}() {{", *(f"    {line}" for line in body), "}", ""])
