"""The readers on the real programs, on loopback and on a scratch file."""

import json
import re
import socket
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.latency.support import needs, started
from tuitune.model.errors import InputError, TuituneError
from tuitune.trial.judge import make_judge
from tuitune.trial.metrics import METRICS
from tuitune.trial.readers import read_output
from tuitune.trial.workload import Run, WorkloadCommand


def output_of(*argv, **options):
    return subprocess.run(list(map(str, argv)), capture_output=True, text=True, check=True, **options).stdout


def read(output):
    return {metric.name: value for metric, value in read_output(output).items()}


def judged(output, *argv, errors="", **options):
    return {
        m.name: v
        for m, v in make_judge(**options).read(Run(2.5, output, errors), WorkloadCommand(argv or ("x",))).items()
    }


@needs("fio")
@pytest.mark.parametrize(
    "options",
    [
        ["--rw=randread"],
        ["--rw=randrw", "--numjobs=2", "--fsync=64"],
        ["--rw=randrw", "--unified_rw_reporting=both", "--lat_percentiles=1"],
    ],
)
def test_fio_says_the_same_in_text_and_json(tmp_path, options):
    both = output_of("fio", "--name=t", "--size=1M", "--output-format=normal,json", *options, cwd=tmp_path)
    start = both.index("{\n")
    document, end = json.JSONDecoder().raw_decode(both, start)
    from_json, from_text = read(f"Welcome!\n{both[start:end]}\n"), read(both[:start] + both[end:])
    assert list(from_json) == ["latency", "p99", "iops"]
    # The text has three digits of IOPS, and whole microseconds in its percentiles.
    assert from_text == {**pytest_approx(from_json), "p99": pytest.approx(from_json["p99"], rel=0.02, abs=1e-6)}
    if options == ["--rw=randread"]:
        job = document["jobs"][0]["read"]
        assert (from_json["iops"], from_json["latency"]) == pytest.approx((job["iops"], job["lat_ns"]["mean"] / 1e9))


def pytest_approx(readings):
    return {name: pytest.approx(value, rel=0.02) for name, value in readings.items()}


def iperf3(*options):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with started("iperf3", "-s", "-1", "-B", "127.0.0.1", "-p", port, "--forceflush", stdout=subprocess.PIPE) as server:
        assert any(b"listening" in line for line in server.stdout)
        return output_of("iperf3", "-c", "127.0.0.1", "-p", port, "-n", "8M", *options)


@needs("iperf3")
@pytest.mark.parametrize("options", [[], ["-R"], ["-P", "2", "--get-server-output"], ["-u", "-b", "500M"]])
def test_iperf3_gives_what_the_receiver_got(options):
    text, data = iperf3("-f", "k", *options), iperf3("-J", *options)
    total = re.findall(r"([0-9.]+) Kbits/sec.*receiver", text.partition("Server output")[0])[-1]
    assert read(text) == {"throughput": float(total) * 1000}
    assert read(data) == {"throughput": json.loads(data)["end"]["sum_received"]["bits_per_second"]}


@needs("iperf3")
def test_iperf3_in_both_directions():
    text, data = iperf3("--bidir", "-P", "2", "-f", "m"), iperf3("--bidir", "-J")
    forward, reverse = (float(rate) * 1e6 for rate in re.findall(r"SUM.* ([0-9.]+) Mbits/sec.*receiver", text))
    assert read(text) == {"throughput": forward + reverse, "forward": forward, "reverse": reverse}
    assert read(data)["reverse"] == json.loads(data)["end"]["sum_received_bidir_reverse"]["bits_per_second"]


def test_iperf3s_bytes_are_binary_and_its_errors_are_errors():
    line = "[  5]   0.00-1.00   sec  2.00 MBytes  2.00 MBytes/sec                  receiver\r\n"
    assert read(line) == {"throughput": 2 * 8 * 2**20}
    with pytest.raises(TuituneError, match="iperf3 failed: unable to connect"):
        read('{\n\t"start":\t{},\n\t"end":\t{},\n\t"error":\t"unable to connect"\n}')


@needs("ping")
def test_ping():
    output = output_of("ping", "-q", "-c", "3", "-A", "127.0.0.1")
    _, mean, _, mdev = map(float, output.split(" = ")[1].split()[0].split("/"))
    assert read(output) == {"mean": mean / 1000, "mdev": mdev / 1000}
    assert read("round-trip min/avg/max = 0.1/0.5/0.9 ms") == {"mean": 0.0005}


FRAGMENTS = ['{"start": 1}', '{"fio version": 1, "jobs": [{"read": {"iops": "x"}}]}', '{"event": "end"}', "{", "\n"]
FRAGMENTS += ["  read: IOPS=0, ", "  read: IOPS=1k", "[SUM] 1 Gbits/sec  receiver", "min/avg/max = 1/2/3 ms", " "]


@given(st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=5)))
def test_no_output_breaks_a_reader(parts):
    assert all(value >= 0 for value in read("".join(parts)).values())


def test_what_decides():
    ping = "rtt min/avg/max/mdev = 1.0/2.0/3.0/0.5 ms"
    assert judged("done") == {"time": 2.5}
    assert list(judged(ping, "ssh", "guest", "./run")) == ["mean", "mdev"]
    assert list(judged(ping, metric="MDEV")) == ["mdev", "mean"]
    assert judged(ping, metric="time") == {"time": 2.5}
    assert judged("tps = 1\ntps = 1,234.5", regex=r"tps = (\S+)", better="higher") == {"regex": 1234.5}
    assert judged("", errors="took 7", regex=r"[0-9]+", better="lower") == {"regex": 7}


@pytest.mark.parametrize(
    ("argv", "options", "reason"),
    [
        (["ssh", "guest", "fio --minimal a.fio"], {}, "no fio result"),
        (["x"], {"metric": "p99"}, "no fio p99 latency"),
        (["x"], {"regex": "tps", "better": "lower"}, "matches nothing"),
        (["x"], {"regex": "nan", "better": "lower"}, "not a number"),
    ],
)
def test_output_without_a_result_is_an_error(argv, options, reason):
    with pytest.raises(TuituneError, match=reason):
        judged("3;nan", *argv, **options)


@pytest.mark.parametrize(
    "options",
    [
        {"regex": "x"},
        {"better": "lower"},
        {"metric": "iop"},
        *({"regex": r, "better": "lower"} for r in ("(", "(a)(b)")),
    ],
)
def test_bad_ways_to_judge(options):
    with pytest.raises(InputError):
        make_judge(**options)


def test_values_are_shown_in_three_digits():
    shown = [METRICS[name].show(value) for name, value in (("p99", 33.68e-6), ("throughput", 999.7e6), ("iops", 28801))]
    assert shown == ["33.7 µs", "1.00 Gb/s", "28.8k"]
