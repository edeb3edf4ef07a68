"""Single TOML keys and values as text, and TOML's syntax errors in an operator's words.

tomli-w cannot write comments, and leaves some of a terminal's control characters in a string.
"""

import re

from tuitune.model.layout import SettingValue

_BARE_KEY = re.compile(r"[A-Za-z0-9_-]+")
_SHOWN = 80

# What is usually wrong with a line that does not parse. The first match speaks.
_MISTAKES = (
    (r"[“”„‘’]", 'it has curly quotes; use straight ones (")'),
    (r"[^\S \t]|[\u200b-\u200f\u2060\ufeff]", "it has an invisible character, such as a no-break space; retype it"),
    (r"^\s*(```|~~~|\$ |\S+@\S+[$#] |\S+@\S+ \S+[$#] )", "it looks pasted from a terminal or a page; remove it"),
    (r"^\s*(;|//)", "a comment starts with #"),
    (r'^\s*"[^"]*\\[^"\\]', "a key with a backslash goes in single quotes"),
    (r"^\s*\[\s*\w+\.[^\"'\]]*[,/][^\"'\]]*\]", 'this name needs quotes, as in [cpu."1,3"] or [vf."eth0/0"]'),
    (r"^\s*\w+:[^=\s]+\s*=", 'a selector needs quotes, as in "nic:eth0" = "1"'),
    (r"(?i)=\s*(on|off|yes|no|(?!(?-i:true|false))(true|false))\s*(#|$)", "write true or false, in lower case"),
    (r"=\s*(?!(?:true|false|[0-9]+)\s*(?:[#}]|$))\w[^\"'=]*$", 'this value needs quotes, as in "0-3,8" or "any"'),
    (r"^\s*[^=\[#\s][^=]*$", "expected key = value"),
)


def toml_value(value: SettingValue) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(toml_value, value))}]"
    if not isinstance(value, str):
        return str(value).lower()
    if "\\" in value and "'" not in value and value.isprintable():
        return f"'{value}'"
    # Whatever a terminal would obey is escaped too, though TOML allows some of it.
    return '"' + "".join(map(_escaped, value)) + '"'


def toml_key(key: str) -> str:
    return key if _BARE_KEY.fullmatch(key) else toml_value(key)


def explain_syntax(text: str, error: Exception) -> str:
    place = re.fullmatch(r"(.*) \(at (?:line ([0-9]+), column [0-9]+|end of document)\)", str(error), re.DOTALL)
    if not place:
        return "a value is nested too deeply or has too many digits"
    lines = text.split("\n")
    number = int(place[2]) if place[2] else text.rstrip().count("\n") + 1
    line, reason = lines[number - 1][: 4 * _SHOWN], place[1][: 2 * _SHOWN]
    if reason.startswith(("Cannot overwrite", "Cannot declare")):
        reason = "this is already in the file; keep one"
    else:
        reason = next((hint for pattern, hint in _MISTAKES if re.search(pattern, line)), f"not TOML ({reason})")
    return f"line {number}: {line.strip(' ')[:_SHOWN]}: {reason}"


def _escaped(char: str) -> str:
    if char.isprintable():
        return f"\\{char}" if char in '"\\' else char
    return f"\\u{ord(char):04x}" if ord(char) <= 0xFFFF else f"\\U{ord(char):08x}"
