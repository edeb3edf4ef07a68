"""What a run is judged by."""

from typing import NamedTuple

from tuitune.wording.numbers import TIME_UNITS, scaled

_STEPS = {
    "s": TIME_UNITS,
    "bit/s": ((1e9, "Gb/s"), (1e6, "Mb/s"), (1e3, "kb/s"), (1, "b/s")),
}
_PLAIN_STEPS = ((1e9, "G"), (1e6, "M"), (1e3, "k"), (1, ""))


class Metric(NamedTuple):
    name: str  # as --metric takes it
    title: str
    unit: str = ""
    higher_is_better: bool = False

    def show(self, value: float) -> str:
        return scaled(value, _STEPS.get(self.unit, _PLAIN_STEPS), " " if self.unit else "")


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
NOISE = Metric("noise", "time taken from the watched CPUs, a second", "s")
LONGEST_STAY = Metric("longest", "longest stay on the watched CPUs", "s")
INTERRUPTIONS = Metric("interruptions", "interruptions of the watched CPUs a second")
GAPS = Metric("gaps", "p99 of the probe's gaps", "s")

_FIO = (FIO_LATENCY, FIO_P99, FIO_IOPS)
_NETWORK = (THROUGHPUT, FORWARD, REVERSE, PING_MEAN, PING_MDEV)
METRICS = {metric.name: metric for metric in (*_FIO, *_NETWORK, NOISE, LONGEST_STAY, INTERRUPTIONS, GAPS, WALL_TIME)}
