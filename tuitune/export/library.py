"""The shell functions in shell/, from which a script takes only what it calls.

A line that ends in `#if A B` is kept only where A or B is needed, and one that ends in `#unless A` only where A is not.
Such a word is a function, a variable that a needed function sets, or a feature that the compiler asks for.
"""

import re
from collections.abc import Collection, Iterable
from functools import cache
from importlib.resources import files

# In the order in which a script shows them: from what the layout calls down to the step.
_PARTS = (
    "install",
    "triggers",
    "host",
    "sriov",
    "ports",
    "vms",
    "irqs",
    "memory",
    "priorities",
    "cgroups",
    "threads",
    "steps",
)
_FUNCTION = re.compile(r"^(?:#.*\n)*(\w+)\(\) \{(?: .* |\n(?:.*\n)*?)\}(?: 2>/dev/null)?\n", re.MULTILINE)
_CONDITION = re.compile(r"(.*) #(if|unless) ([\w ]+)")
_COMMENT_OR_STRING = re.compile(r"^\s*#.*|'[^']*'", re.MULTILINE)
_QUOTED_APOSTROPHE = "'\"'\"'"
_WORD = re.compile(r"""(?<![^\s("])(?<!systemctl )\w+(?=[\s);=])""")
_COMMAND_OF_A_STEP = re.compile(r"(?=\b(?:step|keep|carry_over|look|would_change|with_link \S+) (\w+))")


def _source(part: str) -> str:
    return (files(__package__) / "shell" / f"{part}.sh").read_text("utf-8").partition("\n\n")[2]


@cache
def _functions() -> dict[str, str]:
    return {found[1]: found[0] for part in _PARTS for found in _FUNCTION.finditer(_source(part))}


def _chosen_lines(text: str, needed: Collection[str]) -> str:
    lines = []
    for line in text.splitlines():
        condition = _CONDITION.fullmatch(line)
        if condition is None:
            lines.append(line)
        elif any(word in needed for word in condition[3].split()) == (condition[2] == "if"):
            lines.append(condition[1])
    return "\n".join([*lines, ""])


def reader_of(command: str) -> set[str]:
    """What it takes to make a step of a command."""
    return {f"read_{command}"} & _functions().keys()


def _uses(code: str) -> set[str]:
    code = _COMMENT_OR_STRING.sub(" ", code.replace(_QUOTED_APOSTROPHE, ""))
    calls = {word[0] for word in _WORD.finditer(code) if code[word.end()] != "="} & _functions().keys()
    variables = set(re.findall(r"(?<![^\s(])(\w+)=", code)) - _functions().keys()
    return calls.union(variables, *map(reader_of, (*calls, *_COMMAND_OF_A_STEP.findall(code))))


def needs_of(code: str, features: Iterable[str] = ()) -> frozenset[str]:
    """The features, with all that they and this code call."""
    needed = frozenset(features)
    needed = needed.union(*map(reader_of, needed))
    while True:
        texts = [code, *(_functions().get(name, "") for name in needed)]
        more = needed.union(*(_uses(_chosen_lines(text, needed)) for text in texts))
        if more == needed:
            return needed
        needed = more


def functions_for(needed: Collection[str]) -> str:
    text = "\n".join(_chosen_lines(text, needed) for name, text in _functions().items() if name in needed)
    # Functions of one line stand together.
    return re.sub(r"(; \}\n)\n(?=\w+\(\) \{ )", r"\1", text)


def main_program(needed: Collection[str]) -> str:
    return _chosen_lines(_source("main"), needed)


def function(name: str, body: Iterable[str], about: Iterable[str] = ()) -> str:
    return "\n".join([*about, f"{name}() {{", *(f"    {line}".rstrip() for line in body), "}", ""])
