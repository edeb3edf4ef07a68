"""The two ends of a veth, by which a container is matched with its interfaces on the host."""

import re

from tuitune.discover.sysfs import NET_DIR, whole_number
from tuitune.system.files import Files

# An interface's index, with that of its peer.
End = tuple[int | None, int | None]

_INTERFACE = re.compile(r"^ *([^\s:/]{1,15}):", re.MULTILINE)
# Each namespace has these, once their drivers are loaded.
_FALLBACKS = ("lo", "tunl0", "gre0", "gretap0", "erspan0", "sit0", "ip6tnl0", "ip6gre0", "ip_vti0", "ip6_vti0")
_MOST_INTERFACES = 8
_MOST_BYTES = 16


def read_end(files: Files, name: str) -> End:
    return files.integer(f"{NET_DIR}/{name}/ifindex"), files.integer(f"{NET_DIR}/{name}/iflink")


def read_inner_ends(files: Files, pid: int) -> list[End]:
    """The container's own sysfs says so, and may lie."""

    def number(name: str, attribute: str) -> int | None:
        return whole_number(files.untrusted_text(f"/proc/{pid}/root/sys/class/net/{name}/{attribute}", _MOST_BYTES))

    names = [name for name in _INTERFACE.findall(files.text(f"/proc/{pid}/net/dev") or "") if name not in _FALLBACKS]
    return [(number(name, "ifindex"), number(name, "iflink")) for name in names[:_MOST_INTERFACES]]
