"""Changes to network interfaces, through pyroute2. Not for a thread that runs an asyncio loop."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from pyroute2 import IPRoute
from pyroute2.netlink.exceptions import NetlinkError

from tuitune.system.files import os_error
from tuitune.system.network import IEEE_802_1AD, VfConfig


def set_vf(nic: str, config: VfConfig) -> None:
    """A field that is None is left alone."""
    vlan = {"vlan": config.vlan, "qos": config.qos or 0}
    request: dict[str, Any] = {"vf": config.number, "vlan": vlan}
    # Only a list of VLANs can say 802.1ad, and not every driver takes one.
    if config.protocol == IEEE_802_1AD:
        request["vlan"] = [{**vlan, "proto": config.protocol}]
    for name in ("mac", "spoofchk", "trust", "link_state", "rss_query_en"):
        if (value := getattr(config, name)) is not None:
            request[name] = value
    if config.min_tx_rate is not None or config.max_tx_rate is not None:
        request["rate"] = {"min_tx_rate": config.min_tx_rate or 0, "max_tx_rate": config.max_tx_rate or 0}
    set_link(nic, {"vf": request})


def set_link(nic: str, attributes: Mapping[str, Any]) -> None:
    with _as_os_error(), IPRoute() as route:
        (link,) = route.link("get", ifname=nic)
        route.link("set", index=link["index"], **attributes)


@contextmanager
def _as_os_error() -> Iterator[None]:
    try:
        yield
    except NetlinkError as error:
        raise os_error(error.code) from None
