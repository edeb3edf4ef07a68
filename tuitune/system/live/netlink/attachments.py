"""Reads what has been configured on an interface, leaving out what the kernel makes by itself."""

from collections.abc import AsyncIterator
from ipaddress import IPv6Address
from pathlib import Path
from socket import AF_INET, AF_INET6, if_nametoindex
from typing import Any

from pyroute2 import AsyncIPRoute

from tuitune.system.live.ethtool_ioctl import count_ntuple_rules
from tuitune.system.live.netlink.sockets import Message
from tuitune.system.network import Attachment

_RTPROT_KERNEL = 2
_RTAX_MTU_LOCKED = 1 << 2
_NUD_PERMANENT, _NTF_PROXY = 0x80, 0x08
_IFA_F_STABLE_PRIVACY = 0x800
_LINK_LOCAL_PREFIX = bytes.fromhex("fe80000000000000")
_NO_ADDRESS_IS_MADE = "1"


async def read_attachments(nic: str) -> list[Attachment]:
    index = if_nametoindex(nic)
    async with AsyncIPRoute() as kernel:
        (link,) = await kernel.link("get", index=index)
        found = [each async for each in _addresses(kernel, link)]
        for family in (AF_INET, AF_INET6):
            found += [each async for each in _routes(kernel, index, family)]
            found += [each async for each in _neighbours(kernel, index, family)]
        # The kernel's default queueing has no handle.
        qdiscs = [qdisc async for qdisc in await kernel.get_qdiscs(index) if qdisc["handle"]]
    found += [Attachment(f"the qdisc {qdisc.get_attr('TCA_KIND')}") for qdisc in qdiscs]
    if (token := link.get_nested("IFLA_AF_SPEC", "AF_INET6", "IFLA_INET6_TOKEN")) and token.strip("0:"):
        found.append(Attachment("an IPv6 token", is_ipv6=True))
    if link.get_nested("IFLA_XDP", "IFLA_XDP_PROG_ID"):
        found.append(Attachment("an XDP program"))
    if count_ntuple_rules(nic):
        found.append(Attachment("ntuple rules"))
    return found


async def read_route_mtus(nic: str) -> dict[str, int]:
    index = if_nametoindex(nic)
    found = {}
    async with AsyncIPRoute() as kernel:
        async for route in await kernel.route("dump", family=AF_INET6):
            mtu, locks = (route.get_nested("RTA_METRICS", name) or 0 for name in ("RTAX_MTU", "RTAX_LOCK"))
            if mtu and not locks & _RTAX_MTU_LOCKED and _leaves_by(route, index):
                found[_destination(route)] = mtu
    return found


async def _addresses(kernel: Any, link: Message) -> AsyncIterator[Attachment]:
    async for address in await kernel.addr("dump", index=link["index"]):
        text = address.get_attr("IFA_LOCAL") or address.get_attr("IFA_ADDRESS")
        is_ipv6 = address["family"] == AF_INET6
        if not (is_ipv6 and _is_made_by_the_kernel(IPv6Address(text), address.get_attr("IFA_FLAGS"), link)):
            yield Attachment(f"the address {text}/{address['prefixlen']}", is_ipv6)


def _is_made_by_the_kernel(address: IPv6Address, flags: int, link: Message) -> bool:
    """Whether it is the link-local address that the interface would get again."""
    mode = Path(f"/proc/sys/net/ipv6/conf/{link.get_attr('IFLA_IFNAME')}/addr_gen_mode").read_text().strip()
    if not address.packed.startswith(_LINK_LOCAL_PREFIX) or mode == _NO_ADDRESS_IS_MADE:
        return False
    mac = bytes.fromhex((link.get_attr("IFLA_ADDRESS") or "00").replace(":", ""))
    eui64 = bytes([mac[0] ^ 2]) + mac[1:3] + b"\xff\xfe" + mac[3:]
    return bool(flags & _IFA_F_STABLE_PRIVACY) or address.packed.endswith(eui64)


async def _routes(kernel: Any, index: int, family: int) -> AsyncIterator[Attachment]:
    async for route in await kernel.route("dump", family=family):
        if route["proto"] != _RTPROT_KERNEL and _leaves_by(route, index):
            yield Attachment(f"the route to {_destination(route)}", family == AF_INET6)
            return  # a router may have a million


async def _neighbours(kernel: Any, index: int, family: int) -> AsyncIterator[Attachment]:
    for flags in (0, _NTF_PROXY):
        # Without a filter of our own, pyroute2 would filter by the flags and not send them.
        dump = await kernel.neigh("dump", family=family, flags=flags, dump_filter=lambda each: each["ifindex"] == index)
        async for neighbour in dump:
            if neighbour["state"] & _NUD_PERMANENT or neighbour["flags"] & _NTF_PROXY:
                yield Attachment(f"the neighbour entry {neighbour.get_attr('NDA_DST')}", family == AF_INET6)


def _leaves_by(route: Message, index: int) -> bool:
    hops = route.get_attr("RTA_MULTIPATH") or ()
    return route.get_attr("RTA_OIF") == index or any(hop["oif"] == index for hop in hops)


def _destination(route: Message) -> str:
    return f"{route.get_attr('RTA_DST')}/{route['dst_len']}" if route["dst_len"] else "default"
