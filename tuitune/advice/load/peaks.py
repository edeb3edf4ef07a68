"""A longer look than one sample, for a program that has been watching."""

from collections.abc import Sequence
from dataclasses import replace

from tuitune.model.rates import Rates
from tuitune.sampling.history import History

# The highest tenth of the samples are taken to be spikes.
_PERCENTILE = 0.9


def at_recent_peak(rates: Rates, history: History) -> Rates:
    """Each IRQ and thread at the most that it has kept up lately, and at no less than now."""
    if not rates.seconds:
        return rates
    series = {key: history.of(key) for key in history.hops()}
    irqs, threads = dict(rates.irqs), dict(rates.threads)
    for (kind, number), values in series.items():
        if kind == "irq" and _peak(values) > irqs.get(number, 0.0):
            irqs[number] = _peak(values)
        elif kind == "thread" and number in threads and _peak(values) > threads[number].demand:
            threads[number] = threads[number]._replace(load=_peak(values))
    added = dict.fromkeys(rates.cpus, 0.0)
    for number, rate in irqs.items():
        if (cpu := rates.irq_cpu.get(number)) in added:
            added[cpu] += rate - rates.irqs.get(number, 0.0)
    cpus = dict(rates.cpus)
    for cpu, now in rates.cpus.items():
        if now.irqs and now.softirq_load and now.load is not None:
            # An interrupt then is taken to have cost what one does now.
            softirq = min(1.0, now.softirq_load * (1 + added[cpu] / now.irqs))
            cpus[cpu] = now._replace(softirq_load=softirq, load=now.load + softirq - now.softirq_load)
    samples = max(map(len, series.values()), default=1)
    return replace(rates, seconds=rates.seconds * samples, irqs=irqs, threads=threads, cpus=cpus)


def _peak(values: Sequence[float]) -> float:
    return sorted(values)[int(len(values) * _PERCENTILE)] if values else 0.0
