"""What a run is judged by."""

from typing import NamedTuple

_STEPS = {
    "s": ((1, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")),
    "bit/s": ((1e9, "Gb/s"), (1e6, "Mb/s"), (1e3, "kb/s"), (1, "b/s")),
}
_PLAIN_STEPS = ((1e9, "G"), (1e6, "M"), (1e3, "k"), (1, ""))


class Metric(NamedTuple):
    name: str  # as --metric takes it
    title: str
    unit: str = ""
    higher_is_better: bool = False

    def show(self, value: float) -> str:
        steps = _STEPS.get(self.unit, _PLAIN_STEPS)
        size, suffix = next((step for step in steps if abs(value) >= step[0] * 0.9995), steps[-1])
        scaled = abs(value / size)
        digits = ".0f" if scaled >= 99.95 else ".1f" if scaled >= 9.995 else ".2f" if scaled >= 0.9995 else ".3g"
        return f"{value / size:{digits}}{' ' if self.unit else ''}{suffix}"


# The first is the one that decides, unless the operator names another.
Readings = dict[Metric, float]

WALL_TIME = Metric("time", "wall time", "s")
FIO_LATENCY = Metric("latency", "fio mean latency", "s")
FIO_P99 = Metric("p99", "fio p99 latency", "s")
FIO_IOPS = Metric("iops", "fio IOPS", higher_is_better=True)
THROUGHPUT = Metric("throughput", "iperf3 throughput", "bit/s", higher_is_better=True)
FORWARD = Metric("forward", "iperf3 client to server", "bit/s", higher_is_better=True)
REVERSE = Metric("reverse", "iperf3 server to client", "bit/s", higher_is_better=True)
PING_MEAN = Metric("mean", "ping mean", "s")
PING_MDEV = Metric("mdev", "ping mdev", "s")

METRICS = {
    metric.name: metric
    for metric in (FIO_LATENCY, FIO_P99, FIO_IOPS, THROUGHPUT, FORWARD, REVERSE, PING_MEAN, PING_MDEV, WALL_TIME)
}
