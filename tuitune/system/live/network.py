"""The running kernel's answers over netlink. Nothing is cached. Importing this is slow."""

import errno
from collections.abc import Mapping
from ipaddress import ip_address

from tuitune.system.live import ethtool_ioctl
from tuitune.system.live.netlink.attachments import read_attachments, read_route_mtus
from tuitune.system.live.netlink.devices import read_eswitch_mode, read_ethtool, read_napi_threads, read_queue_irqs
from tuitune.system.live.netlink.links import read_interfaces, read_link_options, read_route
from tuitune.system.live.netlink.sockets import ask, converse
from tuitune.system.network import Attachment, Ethtool, Interface, LinkOptions, Network, QueueIrq


class LiveNetwork(Network):
    def interfaces(self) -> Mapping[str, Interface]:
        return ask(read_interfaces, {})

    def ethtool(self, nic: str) -> Ethtool:
        try:
            return converse(lambda: read_ethtool(nic))
        except OSError as error:
            return Ethtool(failure=error.errno or errno.EIO)

    def queue_irqs(self) -> list[QueueIrq]:
        return ask(read_queue_irqs, [])

    def napi_threads(self, nic: str) -> list[int]:
        return converse(lambda: read_napi_threads(nic))

    def eswitch_mode(self, pci: str) -> str | None:
        return ask(lambda: read_eswitch_mode(pci), None)

    def route(self, address: str) -> str | None:
        try:
            literal = str(ip_address(address.partition("%")[0]))
        except ValueError:
            return None

        return ask(lambda: read_route(literal), None)

    def rss_table(self, nic: str) -> list[int]:
        return ethtool_ioctl.read_rss_table(nic)

    def queue_coalescing(self, nic: str, queue: int) -> Mapping[str, int]:
        return ethtool_ioctl.read_queue_coalescing(nic, queue)

    def driver_options(self, nic: str) -> Mapping[str, str]:
        return ethtool_ioctl.read_driver_options(nic)

    def link_options(self, nic: str) -> LinkOptions:
        return converse(lambda: read_link_options(nic))

    def attachments(self, nic: str) -> list[Attachment]:
        return converse(lambda: read_attachments(nic))

    def route_mtus(self, nic: str) -> Mapping[str, int]:
        return converse(lambda: read_route_mtus(nic))
