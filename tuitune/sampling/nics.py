"""Each interface's traffic, and the queues that are busy without interrupting."""

from collections.abc import Callable, Mapping
from operator import sub

from tuitune.model.devices import Irq
from tuitune.model.inventory import Inventory
from tuitune.model.rates import NicRates, Rates

NicCounts = tuple[int, int, int, int, int]  # in the order of NicRates

_NAPI_BUDGET = 64  # the most packets that one poll takes
_BUSY_PACKETS = 1000
_QUIET_IRQS = 100
_LONGEST_LINE = 300
_IDLE = NicRates()


def parse_net_dev(text: str) -> dict[str, NicCounts]:
    counts = {}
    for line in text.split("\n")[2:]:
        name, _, rest = line[:_LONGEST_LINE].rpartition(":")
        try:
            rx_bytes, rx_packets, _errors, rx_drops, *_rest, tx_bytes, tx_packets, _errors, tx_drops = rest.split()[:12]
            drops = int(rx_drops) + int(tx_drops)
            counts[name.strip()] = int(rx_packets), int(tx_packets), 8 * int(rx_bytes), 8 * int(tx_bytes), drops
        except ValueError:
            continue
    return counts


def nic_rates(old: Mapping[str, NicCounts], new: Mapping[str, NicCounts], seconds: float) -> dict[str, NicRates]:
    """These counters have 64 bits, so a fall is always a reset."""
    rates = {}
    for name, counts in new.items():
        before = old.get(name, counts)
        is_idle = before == counts
        rates[name] = _IDLE if is_idle else NicRates(*(max(risen, 0) / seconds for risen in map(sub, counts, before)))
    return rates


def find_polled(inventory: Inventory, rates: Rates, likelihood: Callable[[Irq], tuple[float, ...]]) -> frozenset[int]:
    """NAPI masks a queue's IRQ for as long as every poll uses up its budget.

    The signs are a port with more packets than its interrupts could have fetched, and a CPU with far more receive
    softirqs than interrupts. Of that port's quiet queues on that CPU, the likeliest is the one being polled.
    """
    polled = set()
    for port, queues in inventory.queues.items():
        traffic = rates.nics.get(port, _IDLE)
        packets = max(traffic.rx_packets, traffic.tx_packets)
        if packets < _BUSY_PACKETS:
            continue
        irqs = [irq for queue in queues.values() for irq in queue]
        if packets - _NAPI_BUDGET * sum(rates.irqs.get(irq.number, 0.0) for irq in irqs) < _BUSY_PACKETS:
            continue
        quiet_by_cpu: dict[int, list[Irq]] = {}
        for irq in irqs:
            cpus = irq.effective or irq.allowed or ()
            if len(cpus) == 1 and rates.irqs.get(irq.number, 0.0) < _QUIET_IRQS and _polls(rates, min(cpus)):
                quiet_by_cpu.setdefault(min(cpus), []).append(irq)
        polled |= {max(on_cpu, key=likelihood).number for on_cpu in quiet_by_cpu.values()}
    return frozenset(polled)


def _polls(rates: Rates, cpu: int) -> bool:
    load = rates.cpus.get(cpu)
    return load is not None and max(load.net_rx, load.squeezes) > 2 * load.irqs + _QUIET_IRQS
