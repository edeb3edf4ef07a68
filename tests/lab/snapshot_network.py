"""The network's part of the wide snapshot, for every namespace."""

import ctypes
import fcntl
import json
import os
import re
import socket
import struct
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from glob import glob

from tests.lab.shell import run
from tests.lab.snapshot_files import content, tree
from tests.lab.snapshot_napi import napi_threads_by_name, napi_threads_by_netlink, ranked

libc = ctypes.CDLL(None, use_errno=True)
NOT_INTERFACE_SETTINGS = re.compile(
    r"""statistics | carrier_(changes|up_count|down_count) | link_failure_count | runtime_\w+_time   # counters
      | tx_timeout | inflight | stall_cnt | stall_max                                                # a queue's
      | limit                       # byte queue limits work it out from the traffic, within limit_min and limit_max
      | \w+_timer                   # a bridge's running timers
      | brforward                   # addresses that a bridge has learnt; its static ones have their own keys
      | ifindex | iflink | uevent   # ids
    """,
    re.VERBOSE,
)
NOT_SYSCTL_SETTINGS = re.compile(r"nf_conntrack_count")  # a counter
NOT_NETLINK_SETTINGS = re.compile(
    r"""stats(64)? | link_failure_count | used | updated   # counters
      | \w+_timer | expires                                # running timers
      | ifindex | link_netnsid                             # ids
    """,
    re.VERBOSE,
)
FOREVER = 2**32 - 1
IP_TABLES = {
    "route": "route show table all",
    "nexthop": "nexthop show",
    "rule": "rule show",
    "neighbour": "neighbour show nud permanent",
    "proxy neighbour": "neighbour show proxy",
}
ETHTOOL_OPTIONS = ("coalesce", "ring", "channels", "features", "pause", "priv-flags", "eee")
SIOCETHTOOL, ETHTOOL_GRXFH, ETHTOOL_GRSSH = 0x8946, 0x29, 0x46
FLOW_TYPES = {"tcp4": 1, "udp4": 2, "sctp4": 3, "tcp6": 5, "udp6": 6, "sctp6": 7, "ip4": 16, "ip6": 17}


def networks(deadline):
    """The state, each PCI address's interface, and a lasting name for each NAPI thread's id."""
    state, ports, napi_threads = {}, {}, {}
    for namespace, path in namespaces().items():
        with inside(path) as folder:
            prefix = f"netns {namespace} " if namespace else ""
            links = {link: f"{folder}/{link}" for link in os.listdir(folder) if os.path.isdir(f"{folder}/{link}")}
            found = settled_state(folder, links, deadline)
            # Where a VF's address and name came from: a new VF draws them, and is then given its old ones.
            for vf in (link for link, files in links.items() if os.path.islink(f"{files}/device/physfn")):
                for origin in ("sysfs addr_assign_type", "sysfs name_assign_type", "link permaddr"):
                    found.pop(f"{vf} {origin}", None)
            state |= {prefix + key: value for key, value in found.items()}
            napi_threads |= napi_threads_by_netlink(prefix)
            for link, files in links.items():
                if os.path.islink(f"{files}/device"):
                    ports[os.path.basename(os.readlink(f"{files}/device"))] = prefix + link
    return state, ports, ranked(napi_threads_by_name() | napi_threads)


def namespaces():
    """Name -> file. Ours has the empty name, and one that only a process holds is named after its first process."""
    named = [(os.path.basename(path), path) for path in sorted(glob("/run/netns/*"))]
    held = [(f"of {pid}", f"/proc/{pid}/ns/net") for pid in sorted(filter(str.isdigit, os.listdir("/proc")), key=int)]
    found = {}
    for name, path in [("", "/proc/self/ns/net"), *named, *held]:
        with suppress(FileNotFoundError, ProcessLookupError):
            found.setdefault(os.stat(path).st_ino, (name, path))
    return dict(found.values())


def checked(result):
    if result:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


@contextmanager
def inside(namespace):
    """Moves this thread into a network namespace, and yields its /sys/class/net."""
    with ExitStack() as stack:
        home, there = (stack.enter_context(open(path)) for path in ("/proc/thread-self/ns/net", namespace))
        checked(libc.setns(there.fileno(), 0))
        stack.callback(lambda: checked(libc.setns(home.fileno(), 0)))
        folder = tempfile.mkdtemp()
        stack.callback(os.rmdir, folder)
        checked(libc.mount(b"sysfs", folder.encode(), b"sysfs", 0, None))
        stack.callback(lambda: checked(libc.umount(folder.encode())))
        yield f"{folder}/class/net"


def settled_state(folder, links, deadline):
    """A link that is up gets its IPv6 address a moment later, so what was read meanwhile is read again."""
    while True:
        while not is_settled(folder) and time.monotonic() < deadline:
            time.sleep(0.1)
        addresses = content("/proc/thread-self/net/if_inet6")
        state = namespace_state(links)
        is_stable = is_settled(folder) and addresses == content("/proc/thread-self/net/if_inet6")
        if is_stable or time.monotonic() >= deadline:
            return state


def is_settled(folder):
    """Whether each port that is up has its link, and no IPv6 address is tentative."""
    ports = [os.path.dirname(path) for path in glob(f"{folder}/*/device")]
    up = [port for port in ports if int(content(f"{port}/flags"), 16) & 1]
    if any(content(f"{port}/operstate") != "up" for port in up):
        return False
    addresses = [line.split() for line in content("/proc/thread-self/net/if_inet6").splitlines()]
    tentative = [link for *_, flags, link in addresses if int(flags, 16) & 0x48 == 0x40]
    return not any(content(f"{folder}/{link}/carrier") == "1" for link in tentative)


def namespace_state(links):
    state = {f"sysctl net/{name}": value for name, value in tree("/proc/sys/net", NOT_SYSCTL_SETTINGS)}
    for link, folder in links.items():
        state |= {f"{link} sysfs {name}": value for name, value in tree(folder, NOT_INTERFACE_SETTINGS)}
        if os.path.islink(f"{folder}/device"):
            state |= rss(link)
    state |= ip() | traffic_control() | ethtool()
    if any(os.path.isdir(f"{folder}/bridge") for folder in links.values()):
        state |= bridges()
    return state


def flatten(label, value):
    if isinstance(value, list) and any(isinstance(item, dict) for item in value):
        value = {str(index): item for index, item in enumerate(value)}
    if not isinstance(value, dict):
        return {label: value}
    state = {}
    for name, item in value.items():
        if not NOT_NETLINK_SETTINGS.fullmatch(name):
            state |= flatten(f"{label} {name}", item)
    return state


def rows(label, table):
    """A table whose rows have no names: each is a key."""
    return {label + "".join(f"{key} {value}" for key, value in flatten("", row).items()): "present" for row in table}


def batch(program, *commands):
    """The JSON answer to each command."""
    answers = run(program, "-json", "-details", "-batch", "-", input="\n".join(commands) + "\n").stdout
    return [json.loads(line) for line in answers.splitlines()]


def ip():
    links, addresses, *tables = batch("ip", "link show", "address show", *IP_TABLES.values())
    state = rows("IPv6 rule", json.loads(run("ip", "-json", "-6", "rule").stdout))
    for label, table in zip(IP_TABLES, tables, strict=True):
        state |= rows(label, table)
    for link in links:
        state |= flatten(f"{link['ifname']} link", link)
    for link in addresses:
        for address in link["addr_info"]:
            # The time that is left is a timer, but whether there is one is a setting.
            for lifetime in ("valid_life_time", "preferred_life_time"):
                address[lifetime] = {FOREVER: "forever", 0: "over"}.get(address[lifetime], "limited")
        state |= rows(f"{link['ifname']} address", link["addr_info"])
        # Among equals, the first one is the source of new connections.
        state[f"{link['ifname']} order of addresses"] = [address["local"] for address in link["addr_info"]]
    return state


def bridges():
    vlans, entries = batch("bridge", "vlan show", "fdb show")
    # The others are learnt from traffic.
    static = [entry for entry in entries if entry["state"] in ("permanent", "static")]
    return rows("bridge vlan", vlans) | rows("bridge fdb", static)


def traffic_control():
    def without_counters(text):
        return re.sub(r" (refcnt|ref|bind|direct_packets_stat) \d+", "", text).strip()

    state, parents = {}, {}
    for line in run("tc", "-details", "qdisc", "show").stdout.splitlines():
        if qdisc := re.match(r"qdisc (\S+) (\S+) dev (\S+) (root|parent \S+)", line):
            kind, handle, link, place = qdisc.groups()
            state[f"{link} qdisc {place}"] = without_counters(line)
            # The kernel's own qdiscs have the handle 0, and take no filters.
            if handle != "0:":
                hooks = ["ingress", "egress"] if kind == "clsact" else [f"parent {handle}"]
                parents.setdefault(link, []).extend(hooks)
    for link, hooks in parents.items():
        commands = [f"class show dev {link}", *(f"filter show dev {link} {hook}" for hook in hooks)]
        shown = run("tc", "-batch", "-", input="\n".join(commands) + "\n").stdout
        state |= {f"{link} tc {line.strip()}": "present" for line in without_counters(shown).splitlines()}
    return state


def ethtool():
    """`*` asks about every interface at once. The answer has a heading for each one that supports the question."""
    script = "; ".join(["ethtool '*'", *(f"ethtool --show-{option} '*'" for option in ETHTOOL_OPTIONS)])
    state, heading, section = {}, "", ""
    for line in run("sh", "-c", script, status=None).stdout.splitlines():
        name, _, value = (part.strip() for part in line.partition(":"))
        if start := re.fullmatch(r"(\S.*) for (\S+):", line):
            heading, section = f"{start[2]} ethtool {start[1]}:", ""
        elif name in ("Pre-set maximums", "Current hardware settings"):
            section = " maximum" if name == "Pre-set maximums" else ""
        elif name:
            key = f"{heading}{section} {name}"
            state[key] = f"{state[key]}, {value}" if key in state else value
    return state


def rss(link):
    """By ioctl, since `ethtool` would take a process for each of these."""

    def ask(request, room=0):
        buffer = ctypes.create_string_buffer(request, len(request) + room)
        with socket.socket(type=socket.SOCK_DGRAM) as handle:
            fcntl.ioctl(handle, SIOCETHTOOL, struct.pack("16sP16x", link.encode(), ctypes.addressof(buffer)))
        return buffer.raw

    state = {}
    with suppress(OSError):
        entries, key_size = struct.unpack_from("8x2I", ask(struct.pack("I20x", ETHTOOL_GRSSH)))
        answer = ask(struct.pack("4I8x", ETHTOOL_GRSSH, 0, entries, key_size), 4 * entries + key_size)
        function, *table, key = struct.unpack(f"16xB7x{entries}I{key_size}s", answer)
        state[f"{link} RSS table"] = "".join(f"{queue:x}" for queue in table)
        state[f"{link} RSS key and function"] = key.hex(), function
    for flow, number in FLOW_TYPES.items():
        with suppress(OSError):
            answer = ask(struct.pack("2I", ETHTOOL_GRXFH, number), 256)
            state[f"{link} RSS fields of {flow}"] = hex(struct.unpack_from("8xQ", answer)[0])
    return state
