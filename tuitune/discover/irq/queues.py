"""Gives IRQs their NICs and queues: the owner from sysfs, the index from the name or from netlink."""

from collections.abc import Collection, Mapping, Sequence

from tuitune.discover.irq.queue_names import QueueName, is_control_name, is_usual_interface_name, parse_queue_name
from tuitune.discover.sysfs import NET_DIR, numbered
from tuitune.model.devices import Irq, Nic
from tuitune.model.drivers import DRIVERS, Driver, driver_named
from tuitune.system.base import System
from tuitune.system.files import Files

_DEVICE_PREFIXES = tuple(driver.device_prefix for driver in DRIVERS.values() if driver.device_prefix)
_LONGEST_NAMES = {name: driver.longest_irq_name for name, driver in DRIVERS.items() if driver.longest_irq_name}


def assign_queues(system: System, irqs: Sequence[Irq], nics: Sequence[Nic]) -> list[Irq]:
    """Asks netlink, which is slow to load, only about devices whose names leave the question open."""
    ports = {nic.name: nic for nic in nics if nic.is_hardware and not nic.lower}
    on_device: dict[str | None, list[Nic]] = {}
    for port in ports.values():
        on_device.setdefault(port.pci, []).append(port)
    by_device: dict[str | None, list[Irq]] = {}
    for irq in irqs:
        by_device.setdefault(irq.pci, []).append(irq)
    assigned: list[Irq] = []
    unsettled: set[str] = set()
    for pci, own in by_device.items():
        if pci is not None and pci in on_device:
            own = _of_device(system.files, own, on_device[pci])
            if not _is_settled(own, on_device[pci]):
                unsettled.update(port.name for port in on_device[pci])
        else:
            own = _of_names(system.files, own, ports if nics else None)
        assigned += own
    assigned = _with_lone_vectors(assigned)
    return sorted(_with_netlink(system, assigned, unsettled) if unsettled else assigned, key=lambda irq: irq.number)


def _of_device(files: Files, irqs: Sequence[Irq], ports: Sequence[Nic]) -> list[Irq]:
    """One PCI function's IRQs. Their names may be from before a rename, so they only choose among its ports."""
    names = {port.name for port in ports}
    only = ports[0].name if len(ports) == 1 else None
    channels = _channels(files, only) if only else None
    result = []
    for irq, found in zip(irqs, _queue_names(irqs, ports[0].driver, names, is_nic=True), strict=True):
        nic = only or next((name for name in (found and found.nic, *irq.name.split(", ")) if name in names), None)
        is_spare = found and channels and found.queue >= channels and driver_named(found.naming.driver).keeps_spare_irqs
        result.append(_placed(irq, nic, None if is_spare or nic is None else found))
    return result


def _of_names(files: Files, irqs: Sequence[Irq], ports: Mapping[str, Nic] | None) -> list[Irq]:
    """IRQs that sysfs gives to no interface. `ports` is None where the source lists no interfaces at all."""
    found_names = _queue_names(irqs, None, ports or (), is_nic=False)
    mentioned = {found.nic for found in found_names if found}
    aliases = _aliases(files, ports or {}) if any(irq.name.startswith(_DEVICE_PREFIXES) for irq in irqs) else {}
    result = []
    for irq, found in zip(irqs, found_names, strict=True):
        stem = irq.name.partition("-")[0]
        handlers = [found.nic or stem] if found else [stem] if stem in mentioned else irq.name.split(", ")
        if ports is None:
            names = (name for name in handlers if name in mentioned or is_usual_interface_name(name))
        else:
            known = (aliases.get(name, name) for name in handlers)
            names = (name for name in known if name in ports and None in (irq.pci, ports[name].pci))
        result.append(_placed(irq, next(names, None), found))
    return result


def _queue_names(
    irqs: Sequence[Irq], driver: str | None, ports: Collection[str], *, is_nic: bool
) -> list[QueueName | None]:
    parsed = [parse_queue_name(irq.name, is_nic=is_nic, ports=ports) for irq in irqs]
    named = [found for found in parsed if found]
    blocks = sum(found.naming.numbering == "transmit, then receive" for found in named)
    # Where the driver is unknown its names tell, though others may write the same and count from zero.
    likely = [found for found in named if driver is None and driver_named(found.naming.driver).counts_from_one]
    from_zero = {found.nic for found in likely if found.queue == 0}
    guessed = {found.nic: found.naming.driver for found in likely if found.nic not in from_zero}
    return [
        _as_queue(irq, found, driver_named(guessed.get(found.nic, driver) if found else driver), blocks)
        for irq, found in zip(irqs, parsed, strict=True)
    ]


def _as_queue(irq: Irq, found: QueueName | None, driver: Driver, blocks: int) -> QueueName | None:
    """Some drivers number their vectors, not their queues."""
    longest = _LONGEST_NAMES.get(irq.name.partition("-")[0])
    if longest and len(irq.name) >= longest and irq.vector:
        return (found or QueueName(0))._replace(queue=irq.vector - 1)
    if found is None:
        return QueueName(0) if driver.shared_irq_suffix and irq.name.endswith(driver.shared_irq_suffix) else None
    numbering = "from one" if driver.counts_from_one else found.naming.numbering
    if driver.counts_from_one and found.queue == 0 and found.direction is None and found.naming.driver is None:
        return None
    if numbering == "from one":
        return found._replace(queue=max(found.queue - 1, 0))
    if numbering == "in twos":
        return found._replace(queue=found.queue // 2)
    if numbering == "transmit, then receive" and blocks > 1:
        is_receive, queue = divmod(found.queue, blocks // 2)
        return found._replace(queue=queue, direction="rx" if is_receive else "tx")
    return found


def _placed(irq: Irq, nic: str | None, found: QueueName | None) -> Irq:
    if nic is None and found is None:
        return irq
    queue, direction = (found.queue, found.direction) if found else (None, None)
    return irq._replace(nic=nic, device=nic or irq.device, queue=queue, direction=direction)


def _with_lone_vectors(irqs: list[Irq]) -> list[Irq]:
    """An interface's only IRQ carries its traffic, unless its name gives it another job."""
    own: dict[str | None, list[Irq]] = {}
    for irq in irqs:
        own.setdefault(irq.nic, []).append(irq)
    return [irq._replace(queue=0) if len(own[irq.nic]) == 1 and _is_plain(irq) else irq for irq in irqs]


def _is_plain(irq: Irq) -> bool:
    return irq.nic is not None and irq.queue is None and not is_control_name(irq.name)


def _is_settled(irqs: Sequence[Irq], ports: Sequence[Nic]) -> bool:
    needs_netlink = driver_named(ports[0].driver).needs_netlink
    if needs_netlink and any(needs_netlink(irq.name, irq.direction) for irq in irqs):
        return False
    return len(irqs) == 1 or any(irq.queue is not None for irq in irqs) or all(port.up is False for port in ports)


def _with_netlink(system: System, irqs: list[Irq], ports: set[str]) -> list[Irq]:
    served: dict[int, list[tuple[str, int, str]]] = {}
    for link in system.network.queue_irqs():
        if link.nic in ports:
            served.setdefault(link.irq, []).append((link.nic, link.queue, link.direction))
    answered = {nic for queues in served.values() for nic, _, _ in queues}
    result = []
    for irq in irqs:
        if queues := served.get(irq.number):
            nic, queue, _ = min(queues, key=lambda served: (served[2], served[:2]))
            ways = {direction for _, _, direction in queues}
            found = QueueName(queue, "rx" if ways == {"rx"} else "tx" if ways == {"tx"} else None)
            irq = _placed(irq, nic, found)
        elif irq.nic in answered:
            irq = _placed(irq, irq.nic, None)
        result.append(irq)
    return result


def _channels(files: Files, nic: str) -> int:
    """Zero where it is unknown. Traffic classes multiply transmit queues, and AF_XDP once doubled receive queues."""
    counts = (len(numbered(files, f"{NET_DIR}/{nic}/queues", prefix)) for prefix in ("rx-", "tx-"))
    return min(filter(None, counts), default=0)


def _aliases(files: Files, ports: Collection[str]) -> dict[str, str]:
    """Xen's and virtio's NICs name their IRQs after the device: vif0 for vif-0, virtio2."""
    devices = {name: files.resolve(f"{NET_DIR}/{name}").rpartition("/net/")[0] for name in ports}
    return {device.rpartition("/")[2].replace("-", ""): name for name, device in devices.items()}
