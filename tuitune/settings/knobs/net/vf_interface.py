"""An interface that ends with its VF, or with the VF's driver: what is saved of it, and what forbids that."""

from collections.abc import Iterator
from functools import partial

from tuitune.discover.net.port_identity import read_identities
from tuitune.discover.sysfs import NET_DIR
from tuitune.model.ethtool import RING_GROUP, values_in
from tuitune.model.port_identity import PortIdentity
from tuitune.settings.knobs.base import Kept
from tuitune.settings.knobs.net.base import other_namespaces
from tuitune.settings.knobs.net.driver_state import DriverOptions, LinkOptions
from tuitune.settings.knobs.net.ethtool import Channels, Ring, channels_of, coalescing_state, queue_state, read_ethtool
from tuitune.settings.knobs.net.mtu import Mtu, stacked_elsewhere
from tuitune.settings.knobs.net.port_files import Ipv6Mtu, LinkFiles, Sysctls
from tuitune.system.base import System


def interface_state(system: System, port: PortIdentity) -> Kept:
    """In the order in which a new interface is given it."""
    nic = port.name
    ethtool = read_ethtool(system, nic)
    kept: Kept = [(LinkOptions(port), f"{nic} link"), (DriverOptions(port), f"{nic} offloads")]
    kept += [(Channels(port), f"{nic} channels")] if channels_of(ethtool) else []
    kept += [(Ring(port, name), f"{nic} {name}") for name in values_in(RING_GROUP, ethtool)]
    kept += [(Mtu(port), f"{nic} mtu"), (Sysctls(port), f"{nic} sysctls"), (LinkFiles(port), f"{nic} link")]
    return [*kept, (Ipv6Mtu(port), f"{nic} IPv6 mtu"), *coalescing_state(system, nic, port), *queue_state(system, port)]


def why_interfaces_must_stay(system: System, ports: list[PortIdentity], devices: list[str]) -> str | None:
    """`ports` would end, and so would any interface of `devices` in another namespace."""
    return next(_uses(system, ports, devices), None)


def _uses(system: System, ports: list[PortIdentity], devices: list[str]) -> Iterator[str]:
    for port in ports:
        for attachment in system.network.attachments(port.name):
            yield f"it would remove {port.name}, which has {attachment.description}"
        for entry in system.files.listing(f"{NET_DIR}/{port.name}"):
            if entry.startswith("upper_"):
                yield f"it would remove {port.name}, which {entry.removeprefix('upper_')} is built on"
        for name in stacked_elsewhere(system, port):
            yield f"it would remove {port.name}, which {name} in another namespace is built on"
    for _, others in other_namespaces(system, partial(read_identities, system)):
        for other in others:
            if other.device in devices:
                yield f"it would remove {other.name}, which is in use in another network namespace"
