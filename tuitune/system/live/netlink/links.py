"""Links and routes, over rtnetlink."""

from collections.abc import Mapping
from contextlib import suppress
from socket import AF_INET, AF_INET6, if_indextoname
from typing import Any

from pyroute2 import AsyncIPRoute
from pyroute2.netlink.exceptions import NetlinkError

from tuitune.system.live.netlink.sockets import Message, converse
from tuitune.system.network import Interface, LinkOptions, VfConfig

_WITH_VFS, _WITHOUT_VF_STATISTICS = 1, 8
_NOT_REPORTED = 0xFFFFFFFF
_LINK_OPTIONS = ("ifname", "address", "gso_max_size", "gso_max_segs", "gro_max_size")


async def read_interfaces() -> dict[str, Interface]:
    async with AsyncIPRoute() as kernel:
        links = [link async for link in await kernel.link("dump", ext_mask=_WITH_VFS | _WITHOUT_VF_STATISTICS)]
        names = {link["index"]: link.get_attr("IFLA_IFNAME") for link in links}
        return {names[link["index"]]: await _interface(kernel, link, names) for link in links}


async def read_link_options(nic: str) -> LinkOptions:
    async with AsyncIPRoute() as kernel:
        (link,) = await kernel.link("get", ifname=nic)
    return {name: value for name in _LINK_OPTIONS if (value := link.get_attr(f"IFLA_{name.upper()}")) is not None}


def set_link(nic: str, attributes: Mapping[str, object]) -> None:
    async def change() -> None:
        async with AsyncIPRoute() as kernel:
            (link,) = await kernel.link("get", ifname=nic)
            await kernel.link("set", index=link["index"], **attributes)

    converse(change)


async def read_route(address: str) -> str | None:
    async with AsyncIPRoute() as kernel:
        index = await _leaving_by(kernel, address)
    return if_indextoname(index) if index else None


async def _interface(kernel: Any, link: Message, names: Mapping[int, str]) -> Interface:
    kind = link.get_nested("IFLA_LINKINFO", "IFLA_INFO_KIND")
    details = link.get_nested("IFLA_LINKINFO", "IFLA_INFO_DATA")
    parent = vlan = None
    if kind == "vlan":
        parent, vlan = link.get_attr("IFLA_LINK"), details.get_attr("IFLA_VLAN_ID")
    elif kind == "vxlan":
        remote = details.get_attr("IFLA_VXLAN_GROUP") or details.get_attr("IFLA_VXLAN_GROUP6")
        parent = details.get_attr("IFLA_VXLAN_LINK") or (remote and await _leaving_by(kernel, remote))
    # A parent in another namespace has an index that means something else here.
    is_local = parent and link.get_attr("IFLA_LINK_NETNSID") is None
    vfs = link.get_attr("IFLA_VFINFO_LIST")
    return Interface(
        names[link["index"]],
        kind,
        names.get(parent) if parent and is_local else None,
        vlan,
        link.get_attr("IFLA_MIN_MTU"),
        link.get_attr("IFLA_MAX_MTU"),
        tuple(map(_vf_config, vfs.get_attrs("IFLA_VF_INFO"))) if vfs else (),
    )


async def _leaving_by(kernel: Any, address: str) -> int | None:
    with suppress(NetlinkError):
        routes = await kernel.route("get", dst=address, family=AF_INET6 if ":" in address else AF_INET)
        index: int | None = routes[0].get_attr("RTA_OIF")
        return index
    return None


def _vf_config(vf: Message) -> VfConfig:
    def field(attribute: str, name: str) -> Any:
        value = (vf.get_attr(f"IFLA_VF_{attribute}") or {}).get(name)
        return None if value == _NOT_REPORTED else value

    def switch(attribute: str) -> bool | None:
        value = field(attribute, attribute.lower())
        return None if value is None else bool(value)

    tag = vf.get_nested("IFLA_VF_VLAN_LIST", "IFLA_VF_VLAN_INFO")
    return VfConfig(
        field("VLAN", "vf"),
        field("VLAN", "vlan"),
        qos=field("VLAN", "qos"),
        mac=field("MAC", "mac"),
        spoofchk=switch("SPOOFCHK"),
        trust=switch("TRUST"),
        link_state=field("LINK_STATE", "link_state"),
        min_tx_rate=field("RATE", "min_tx_rate"),
        max_tx_rate=field("RATE", "max_tx_rate"),
        protocol=tag["proto"] if tag and tag["vlan"] else None,
        rss_query_en=switch("RSS_QUERY_EN"),
    )
