"""The running kernel's answers over netlink. Nothing is cached, and pyroute2 is imported on first use."""

from collections.abc import Mapping

from tuitune.system.network import Ethtool, Interface, Network, QueueIrq


class LiveNetwork(Network):
    def interfaces(self) -> Mapping[str, Interface]:
        from tuitune.system.netlink import ask
        from tuitune.system.netlink_links import read_interfaces

        return ask(read_interfaces, {})

    def ethtool(self, nic: str) -> Ethtool:
        from tuitune.system.netlink import ask
        from tuitune.system.netlink_devices import read_ethtool

        return ask(lambda: read_ethtool(nic), Ethtool())

    def queue_irqs(self) -> list[QueueIrq]:
        from tuitune.system.netlink import ask
        from tuitune.system.netlink_devices import read_queue_irqs

        return ask(read_queue_irqs, [])

    def eswitch_mode(self, pci: str) -> str | None:
        from tuitune.system.netlink import ask
        from tuitune.system.netlink_devices import read_eswitch_mode

        return ask(lambda: read_eswitch_mode(pci), None)

    def route(self, address: str) -> str | None:
        from ipaddress import ip_address

        try:
            literal = str(ip_address(address.partition("%")[0]))
        except ValueError:
            return None
        from tuitune.system.netlink import ask
        from tuitune.system.netlink_links import read_route

        return ask(lambda: read_route(literal), None)
