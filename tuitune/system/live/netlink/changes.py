"""Changes to network interfaces, through pyroute2. Not for a thread that runs an asyncio loop."""

import errno
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any

from pyroute2 import IPRoute
from pyroute2.ethtool.ioctl import IoctlEthtool, NoSuchDevice, NotSupportedError
from pyroute2.netlink.exceptions import NetlinkError

from tuitune.system.files import os_error
from tuitune.system.network import IEEE_802_1AD, VfConfig

# Each ioctl, with the fields of its structure under ethtool's words.
_ETHTOOL_FIELDS = {
    "channels": {"combined": "combined_count", "rx-channels": "rx_count", "tx-channels": "tx_count"},
    "rings": {"rx-ring": "rx", "tx-ring": "tx"},
    "coalesce": {
        "adaptive-rx": "use_adaptive_rx_coalesce",
        "adaptive-tx": "use_adaptive_tx_coalesce",
        "rx-usecs": "rx_coalesce_usecs",
        "tx-usecs": "tx_coalesce_usecs",
        "rx-frames": "rx_max_coalesced_frames",
        "tx-frames": "tx_max_coalesced_frames",
    },
}


def set_ethtool(nic: str, values: Mapping[str, int]) -> None:
    with _as_os_error(), closing(IoctlEthtool(nic)) as ethtool:
        for group, fields in _ETHTOOL_FIELDS.items():
            if wanted := {fields[name]: value for name, value in values.items() if name in fields}:
                structure = getattr(ethtool, f"get_{group}")()
                for field, value in wanted.items():
                    setattr(structure, field, value)
                getattr(ethtool, f"set_{group}")(structure)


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
    except NotSupportedError:
        raise os_error(errno.EOPNOTSUPP) from None
    except NoSuchDevice:
        raise os_error(errno.ENODEV) from None
    except NetlinkError as error:
        raise os_error(error.code) from None
