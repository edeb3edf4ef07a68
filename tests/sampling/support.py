from tuitune.discover.irq.interrupts import read_interrupts


def irq_totals(system):
    """Without the sampler's shortcuts."""
    rows = read_interrupts(system).rows
    return {row.number: sum(map(int, row.counts.split())) for row in rows if row.number is not None}
