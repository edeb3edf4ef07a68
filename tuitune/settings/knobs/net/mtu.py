"""An interface's MTU, and all that the kernel changes along with it."""

import errno
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from tuitune.discover.net.port_identity import read_identities
from tuitune.discover.sysfs import NET_DIR
from tuitune.model.port_identity import PortIdentity
from tuitune.settings.knobs.base import Kept, Value
from tuitune.settings.knobs.net.base import at_port, identify, other_namespaces, with_port
from tuitune.settings.knobs.net.ethtool import ResettingKnob, queue_state
from tuitune.settings.knobs.net.link_wait import link_returning
from tuitune.settings.knobs.net.port_files import SMALLEST_IPV6_MTU, Ipv6Mtu, Sysctls, read_mtu
from tuitune.system.base import System

_SHRINK_WITH_THEIR_PARENT = ("vlan", "macvlan", "macvtap", "macsec")
_COPY_THEIR_PARENT = ("ipvlan", "ipvtap")
_FOLLOW_THEIR_PORTS = ("bridge", "openvswitch")
_SET_THEIR_PORTS = ("bond", "team")
_MACSEC_BYTES = 32


class _Link(NamedTuple):
    port: PortIdentity
    kind: str | None
    mtu: int
    lower: list[PortIdentity]


class _Effect(NamedTuple):
    link: _Link
    mtu: int  # what it may get


@dataclass(frozen=True)
class Mtu(ResettingKnob):
    kind = "mtu"

    @at_port
    def read(self, system: System, nic: str) -> Value:
        return read_mtu(system, nic)

    @at_port
    def side_effects(self, system: System, nic: str, wanted: Value) -> Kept:
        effects = _effects(system, nic, wanted)
        # A bridge finds its way back by itself, and would stop following its ports if it were set.
        others = [link.port for link, _ in effects[1:] if link.kind not in _FOLLOW_THEIR_PORTS]
        kept: Kept = [(Mtu(port), f"{port.name} mtu") for port in others]
        for (port, _, _, _), mtu in effects:
            kept += [(Sysctls(port), f"{port.name} sysctls")] if mtu < SMALLEST_IPV6_MTU else []
            kept += [(Ipv6Mtu(port), f"{port.name} IPv6 mtu")]
            kept += queue_state(system, port) if port.device else []
        return kept

    @at_port
    def why_irreversible(self, system: System, nic: str, wanted: Value) -> str | None:
        effects = _effects(system, nic, wanted)
        reasons = (with_port(system, effect.link.port, partial(_ipv6_loss, system, effect)) for effect in effects)
        return next(filter(None, reasons), None)

    def explain(self, error: OSError) -> str | None:
        is_the_value = error.errno in (errno.EINVAL, errno.ERANGE)
        return "the driver, or the interface beneath, does not take this MTU" if is_the_value else None

    @at_port
    def _set(self, system: System, nic: str, value: Value, *, insist: bool) -> None:
        # A bond would reset all its ports at once.
        ports = (system.files.strict.text(f"{NET_DIR}/{nic}/bonding/slaves") or "").split()
        for name in (*ports, nic):
            if read_mtu(system, name) != value:
                with link_returning(system, name, insist=insist):
                    system.control.set_mtu(name, value)


def _ipv6_loss(system: System, effect: _Effect, nic: str) -> str | None:
    if effect.mtu < SMALLEST_IPV6_MTU:
        lost = [each.description for each in system.network.attachments(nic) if each.is_ipv6]
        return f"below {SMALLEST_IPV6_MTU} the kernel ends IPv6 on {nic}, which has {lost[0]}" if lost else None
    # The kernel gives the link's MTU to a route whose own is too large for it, or is the one that IPv6 had.
    ipv6_mtu = system.files.integer(f"/proc/sys/net/ipv6/conf/{nic}/mtu")
    for destination, mtu in system.network.route_mtus(nic).items() if ipv6_mtu else ():
        if mtu != effect.link.mtu and (mtu >= effect.mtu or mtu == ipv6_mtu):
            return (
                f"the kernel would replace the MTU {mtu} of the route to {destination} on {nic}; use `mtu lock` there"
            )
    return None


def _effects(system: System, nic: str, mtu: int) -> list[_Effect]:
    """On this interface, and then on each that its MTU reaches, in any namespace and lowest first."""
    links = _local_links(system)
    links += _foreign_links(system, links)
    port = identify(system, nic)
    effects = {link.port: _Effect(link, mtu) for link in links if link.port == port and link.mtu != mtu}
    pending = list(effects.values())
    while pending:
        for effect in _neighbours_effects(pending.pop(0), links):
            if effect.link.port not in effects and effect.mtu != effect.link.mtu:
                effects[effect.link.port] = effect
                pending.append(effect)
    return list(effects.values())


def _neighbours_effects(effect: _Effect, links: list[_Link]) -> Iterator[_Effect]:
    changed, mtu = effect
    for link in links:
        if link.port in changed.lower and changed.kind in _SET_THEIR_PORTS:
            yield _Effect(link, mtu)
        elif link.kind == changed.kind == "openvswitch":
            yield _Effect(link, mtu)  # its internal ports do not show what they follow
        elif changed.port in link.lower and link.kind in _SHRINK_WITH_THEIR_PARENT:
            yield _Effect(link, min(link.mtu, mtu - (_MACSEC_BYTES if link.kind == "macsec" else 0)))
        elif changed.port in link.lower and link.kind in (*_COPY_THEIR_PARENT, *_FOLLOW_THEIR_PORTS):
            yield _Effect(link, mtu)


def _local_links(system: System) -> list[_Link]:
    ports = {port.name: port for port in read_identities(system)}
    interfaces = system.network.interfaces()
    if not interfaces:
        raise OSError(errno.EIO, "netlink did not list the interfaces")
    links = []
    for name in ports.keys() & interfaces.keys():
        entries = system.files.strict.names(f"{NET_DIR}/{name}")
        names = (entry.removeprefix("lower_") for entry in entries if entry.startswith("lower_"))
        if mtu := system.files.strict.text(f"{NET_DIR}/{name}/mtu"):
            lower = [ports[each] for each in names if each in ports]
            links.append(_Link(ports[name], interfaces[name].kind, int(mtu), lower))
    return sorted(links, key=lambda link: link.port.index or 0)


def _foreign_links(system: System, local: list[_Link]) -> list[_Link]:
    """Those of every other namespace in which something rides on an interface of this one."""
    parents = {link.port.index: link.port for link in local}

    def with_parent(link: _Link) -> _Link:
        # sysfs has no link to a parent in another namespace, only its index, and that may equal the link's own.
        has_parent = link.kind in (*_SHRINK_WITH_THEIR_PARENT, *_COPY_THEIR_PARENT)
        index = link.port.parent or link.port.index
        return link._replace(lower=[parents[index]]) if has_parent and not link.lower and index in parents else link

    def stacked() -> list[_Link]:
        virtual = (port for port in read_identities(system) if not port.device and port.name != "lo")
        if not any((port.parent or port.index) in parents for port in virtual):
            return []
        return [with_parent(link) for link in _local_links(system)]

    return [link for _, links in other_namespaces(system, stacked) for link in links]


def stacked_elsewhere(system: System, port: PortIdentity) -> list[str]:
    """The names of the interfaces in other namespaces that are built on this one."""
    links = _foreign_links(system, [_Link(port, None, 0, [])])
    return [link.port.name for link in links if port in link.lower]
