"""The grammar of QEMU's command line, which any local user can fill with anything."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

# Every other option takes a value, even one that starts with a dash.
_SWITCHES = re.compile(
    "h|help|version|S|s|daemonize|nodefaults|nodefconfig|nographic|snapshot|usb|mem-prealloc|full-screen|win2k-hack"
    "|only-migratable|preconfig|semihosting|old-param|perfmap|jitdump|singlestep|curses|sdl|portrait|alt-grab|ctrl-grab"
    "|show-cursor|async-teardown|xen-attach|xen-domid-restrict|no-.*|enable-.*"
)
# The key that a first value without one belongs to.
_IMPLIED_KEYS = {
    "name": "guest",
    "smp": "cpus",
    "device": "driver",
    "blockdev": "driver",
    "object": "qom-type",
    "netdev": "type",
    "nic": "type",
    "net": "type",
    "chardev": "backend",
    "mon": "chardev",
    "qmp": "address",
    "qmp-pretty": "address",
}
_FIELD = re.compile(r"(?:[^,]++|,,)++")
_MAX_JSON_DEPTH = 16

Properties = dict[str, str]


class Option(NamedTuple):
    name: str
    text: str

    def properties(self) -> Properties:
        """Both `a=1,b.c=2` and JSON come out as flat text under dotted keys."""
        if self.text.startswith("{") and self.name != "name":
            return parse_json(self.text)
        properties = {}
        for match in _FIELD.finditer(self.text):
            key, equals, value = match[0].replace(",,", ",").partition("=")
            if not equals and match.start() == 0 and self.name in _IMPLIED_KEYS:
                properties[_IMPLIED_KEYS[self.name]] = key
            else:
                properties[key] = value if equals else "on"
        return properties


def split_options(arguments: Sequence[str]) -> list[Option]:
    """A bare argument is the first hard disk, as it is to QEMU."""
    options = []
    remaining = iter(arguments)
    for argument in remaining:
        if not argument.startswith("-"):
            options.append(Option("hda", argument))
        elif not _SWITCHES.fullmatch(name := argument[1:].removeprefix("-")):
            options.append(Option(name, next(remaining, "")))
    return options


def parse_json(text: str) -> Properties:
    try:
        return dict(_flatten(json.loads(text), ()))
    except (ValueError, RecursionError):
        return {}


def is_on(value: str | None) -> bool:
    return value in ("on", "yes", "true", "y")


def _flatten(value: object, keys: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    if isinstance(value, bool):
        yield ".".join(keys), "on" if value else "off"
    elif not isinstance(value, dict | list):
        # JSON can spell half a surrogate pair, which could never be printed.
        yield ".".join(keys), str(value).encode(errors="replace").decode()
    elif len(keys) < _MAX_JSON_DEPTH:
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _flatten(inner, (*keys, str(key)[:64]))
