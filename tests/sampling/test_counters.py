import pytest
from hypothesis import given
from hypothesis import strategies as st

from tuitune.discover.round_robin import RoundRobin
from tuitune.model.devices import Irq
from tuitune.model.inventory import Inventory
from tuitune.model.rates import CpuRates, NicRates, Rates
from tuitune.model.topology import Topology
from tuitune.sampling.cpus import CpuSample, cpu_rates, parse_softirqs, parse_softnet, parse_stat
from tuitune.sampling.history import LENGTH, History
from tuitune.sampling.nics import find_polled, nic_rates, parse_net_dev


def cpu_sample(stat, softirqs="", softnet=""):
    times = parse_stat(stat)
    return CpuSample(times, parse_softirqs(softirqs), parse_softnet(softnet, times.cpus))


def softnet_row(drops, squeezes, cpu=None):
    columns = [0, drops, squeezes, *[0] * 8] + ([] if cpu is None else [0, cpu])
    return " ".join(f"{column:08x}" for column in columns) + "\n"


def test_load_counts_guest_time_once_and_iowait_as_idle():
    old = cpu_sample("cpu  0 0 0 0 0 0 0 0 0 0\ncpu3 0 0 0 0 0 0 0 0 0 0\nintr 5")
    new = cpu_sample("cpu  0 0 0 0 0 0 0 0 0 0\ncpu3 40 0 0 30 20 0 10 0 40 0\nintr 5")
    assert cpu_rates(old, new, 1.0, {3: 7.0}, {})[3][:3] == (0.5, 0.1, 7.0)


def test_softirq_columns_are_possible_cpus_and_softnet_rows_online_ones():
    stat = "cpu0 0 0 0 1 0 0 0 0\ncpu2 0 0 0 1 0 0 0 0\n"
    softirqs = "  CPU0 CPU1 CPU2\n NET_TX: 0 0 {}\n NET_RX: 0 0 {}\n"
    old = cpu_sample(stat, softirqs.format(0, 2**32 - 10), softnet_row(0, 0) + softnet_row(1, 2**32 - 1))
    new = cpu_sample(stat, softirqs.format(4, 10), softnet_row(0, 0, 0) + softnet_row(17, 1, 2))
    assert cpu_rates(old, new, 2.0, {}, {})[2][3:7] == (10, 2, 8, 1)


def test_a_cpu_that_has_just_come_online_has_an_unknown_load():
    new = cpu_sample("cpu0 1 0 0 1 0 0 0 0\ncpu1 900 0 0 0 0 0 0 0\n")
    rates = cpu_rates(cpu_sample("cpu0 0 0 0 0 0 0 0 0\n"), new, 1.0, {}, {})
    assert (rates[0].load, rates[1].load) == (0.5, None)


def test_nic_rates_and_a_reset():
    line = "header\nheader\n  eth0:{} {} 0 {} 0 0 0 0 {} {} 0 1 0 0 0 0\n"
    old, new = parse_net_dev(line.format(100, 10, 0, 50, 5)), parse_net_dev(line.format(300, 14, 2, 150, 7))
    assert nic_rates(old, new, 2.0) == {"eth0": NicRates(2, 1, 800, 400, 1)}
    assert nic_rates(new, old, 2.0) == nic_rates({}, new, 2.0) == {"eth0": NicRates()}


@given(st.lists(st.text("cpuCPU019af :\nNET_RX-", max_size=120), min_size=2, max_size=2))
def test_any_text_is_survived(texts):
    old, new = (cpu_sample(text, text, text) for text in texts)
    assert all(0 <= (cpu.load or 0) <= 1 for cpu in cpu_rates(old, new, 1.0, {}, {}).values())
    assert all(min(nic) >= 0 for nic in nic_rates(*map(parse_net_dev, texts), 1.0).values())


@pytest.mark.parametrize(
    ("packets", "irq_rate", "softirqs", "polled"),
    [(900_000, 0, 3000, {11}), (900_000, 40_000, 40_000, set()), (10, 0, 3000, set()), (900_000, 0, 0, set())],
    ids=["polled", "interrupting", "loopback traffic", "no softirqs"],
)
def test_a_polled_queue_is_told_from_an_idle_one(packets, irq_rate, softirqs, polled):
    homes = {10: 1, 11: 1, 12: 0}
    irqs = tuple(Irq(number, "", effective=frozenset({cpu}), nic="eth0", queue=number) for number, cpu in homes.items())
    cpus = {0: CpuRates(), 1: CpuRates(irqs=irq_rate, net_rx=softirqs)}
    rates = Rates(1.0, {11: irq_rate}, cpus=cpus, nics={"eth0": NicRates(rx_packets=packets)})
    assert find_polled(Inventory(Topology(()), irqs=irqs), rates, lambda irq: (irq.number,)) == polled


@given(st.lists(st.tuples(st.sampled_from([0.0, 1.0, 2.5]), st.integers(1, 70)), max_size=6))
def test_history_is_the_last_values(runs):
    history, values = History(), [value for value, count in runs for _ in range(count)]
    for value in values:
        history.record({("irq", 1): value})
    assert list(history.of(("irq", 1))) == values[-LENGTH:]
    assert list(history.of(("irq", 2))) == [0.0] * len(values[-LENGTH:])


@given(st.integers(1, 9), st.integers(0, 40))
def test_a_rota_reaches_everything_in_one_round(size, count):
    round_robin = RoundRobin(size)
    turns = [round_robin.take(range(count)) for _ in range(-(-count // size))]
    assert all(len(turn) <= size for turn in turns)
    assert {item for turn in turns for item in turn} == set(range(count))


def test_real_softirqs_with_more_possible_cpus_than_online(machines):
    table = parse_softirqs((machines / "interrupts" / "softirqs" / "jc-128-possible.txt").read_text())
    assert table.cpus == tuple(range(128))
    assert table.counts[0, 0] > 0 == table.counts[127, 0]
