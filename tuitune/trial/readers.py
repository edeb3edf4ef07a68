"""Reads the results of fio, iperf3, ping and `tuitune noise`. The output tells which: the command may be a script."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from tuitune.model.errors import TuituneError
from tuitune.trial.metrics import (
    FIO_IOPS,
    FIO_LATENCY,
    FIO_P99,
    FORWARD,
    GAPS,
    INTERRUPTIONS,
    LONGEST_STAY,
    NOISE,
    PING_MDEV,
    PING_MEAN,
    REVERSE,
    THROUGHPUT,
    Readings,
)

PROGRAMS = ("fio", "iperf3", "ping")

_NUMBER = r"([0-9]{1,30}(?:\.[0-9]+)?)"
_PREFIXES = {"": 1, "k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9, "T": 1e12}
_SECONDS = {"nsec": 1e-9, "usec": 1e-6, "msec": 1e-3}

_FIO_DIRECTION = re.compile(rf"^ *(read|write|trim|mixed) ?: IOPS={_NUMBER}([kMG]?)", re.MULTILINE)
_FIO_MEAN = re.compile(rf"^ +lat \(([num]sec)\): min=\S+, max=\S+, avg= *{_NUMBER}", re.MULTILINE)
_FIO_PERCENTILES = re.compile(r"^ +c?lat percentiles \(([num]sec)\):\n((?: +\|.*\n?)+)", re.MULTILINE)
_IPERF_TOTAL = re.compile(rf"\[ *(SUM|[0-9]+)\](?:\[([TR]X)-C\])? .* {_NUMBER} ([KMGT]?)(bits|Bytes)/sec .* receiver")
_PING = re.compile(rf"min/avg/max(?:/\w+)? = [0-9.]+/{_NUMBER}/[0-9.]+(?:/{_NUMBER})? ms")


class _Io(NamedTuple):
    """One direction of one fio job."""

    direction: str
    iops: float
    mean: float | None
    p99: float | None


def read_output(output: str) -> Readings:
    """Empty where the output is none of these programs'."""
    output = output.replace("\r\n", "\n")  # ssh -t
    # With --status-interval fio prints several reports, and the last covers the whole run.
    for document in reversed(list(_documents(output))):
        with suppress(KeyError, TypeError, AttributeError, ValueError):
            if readings := _noise_json(document) or _fio_json(document) or _iperf_json(document):
                return readings
    return _fio_text(output) or _iperf_text(output) or _ping(output)


def _documents(output: str) -> Iterator[Any]:
    """The JSON objects among warnings and login banners."""
    decoder, end = json.JSONDecoder(), 0
    for start in re.finditer(r'^\{\s*"(?:fio version|start|event|method)"', output, re.MULTILINE):
        if start.start() < end:
            continue
        try:
            document, end = decoder.raw_decode(output, start.start())
        except (ValueError, RecursionError):
            return
        yield document


def _noise_json(document: dict[str, Any]) -> Readings:
    if "method" not in document:
        return {}
    seconds, cpus = document["seconds"], document["cpus"]
    if any(cpu["lost_events"] for cpu in cpus):
        raise TuituneError("`tuitune noise` lost events, so its figures are too low; watch fewer CPUs")
    # Only the busiest pinned thread is spared, or pinning a neighbour beside it would count as a gain.
    sources = [source for cpu in cpus for source in (*cpu["sources"], *cpu["workload"][1:])]
    readings = {}
    if document["method"] == "tracepoints":
        readings[NOISE] = sum(source["seconds"] for source in sources) / seconds
        readings[LONGEST_STAY] = max((source["longest"] or 0.0 for source in sources), default=0.0)
    readings[INTERRUPTIONS] = sum(source["count"] for source in sources) / seconds
    if gaps := [cpu["gaps"]["p99"] for cpu in cpus if "gaps" in cpu]:
        readings[GAPS] = max(gaps)
    return readings


def _fio_json(document: dict[str, Any]) -> Readings:
    # In client mode the last of several entries is their sum.
    jobs = document.get("jobs") or document.get("client_stats", [])[-1:]
    ios = []
    for job, direction in ((job, direction) for job in jobs for direction in ("read", "write", "trim", "mixed")):
        if (io := job.get(direction)) and io["iops"]:
            percentiles = io["clat_ns"].get("percentile") or io["lat_ns"].get("percentile", {})
            mean, p99 = io["lat_ns"]["mean"], percentiles.get("99.000000")
            ios.append(_Io(direction, float(io["iops"]), mean and mean / 1e9, p99 and p99 / 1e9))
    return _fio_totals(ios)


def _fio_text(output: str) -> Readings:
    report = [part for part in output.split("Run status group 0 ") if _FIO_DIRECTION.search(part)][-1:]
    _, *fields = _FIO_DIRECTION.split("".join(report).rpartition("\nAll clients: ")[2])
    ios = []
    for direction, iops, prefix, block in zip(*[iter(fields)] * 4, strict=True):
        # What follows is about fsync, and has percentiles of its own.
        own = block.partition("\n  fsync/")[0]
        mean, table = _FIO_MEAN.search(own), _FIO_PERCENTILES.search(own)
        p99 = table and re.search(r"\b99\.0+th=\[ *([0-9]+)\]", table[2])
        ios.append(
            _Io(
                direction,
                float(iops) * _PREFIXES[prefix],
                float(mean[2]) * _SECONDS[mean[1]] if mean else None,
                float(p99[1]) * _SECONDS[table[1]] if table and p99 else None,
            )
        )
    return _fio_totals(ios)


def _fio_totals(ios: list[_Io]) -> Readings:
    """Percentiles cannot be merged, so the p99 is that of the worst job and direction."""
    # `mixed` sums up the other directions, where those are reported too.
    ios = [io for io in ios if io.direction != "mixed"] or ios
    iops, readings = sum(io.iops for io in ios), {}
    if not iops:
        return {}
    if all(io.mean for io in ios):
        readings[FIO_LATENCY] = sum(io.iops * (io.mean or 0) for io in ios) / iops
    if all(io.p99 for io in ios):
        readings[FIO_P99] = max(io.p99 or 0 for io in ios)
    return {**readings, FIO_IOPS: iops}


def _iperf_json(document: dict[str, Any]) -> Readings:
    event = document.get("event")  # --json-stream
    if error := document["data"] if event == "error" else document.get("error"):
        raise TuituneError(f"iperf3 failed: {error}")
    end = document["data"] if event == "end" else document["end"]
    rates = [end.get("sum_received") or end["sum"], end.get("sum_received_bidir_reverse")]
    return _throughput([float(rate["bits_per_second"]) for rate in rates if rate])


def _iperf_text(output: str) -> Readings:
    by_role: dict[str | None, float] = {}
    for line in output.partition("\nServer output:")[0].splitlines():
        if line.rstrip().endswith(" receiver") and (total := _IPERF_TOTAL.search(line[:200])):
            _, role, rate, prefix, unit = total.groups()
            size = _PREFIXES[prefix] if unit == "bits" else 8 * 1024 ** " KMGT".index(prefix or " ")
            # With several streams, their sum comes last.
            by_role[role] = float(rate) * size
    return _throughput([by_role[role] for role in (None, "TX", "RX") if role in by_role])


def _throughput(rates: list[float]) -> Readings:
    """What the receivers got."""
    if len(rates) == 2:
        return {THROUGHPUT: sum(rates), FORWARD: rates[0], REVERSE: rates[1]}
    return {THROUGHPUT: rates[0]} if rates else {}


def _ping(output: str) -> Readings:
    summaries = _PING.findall(output)
    if not summaries:
        return {}
    # BusyBox's ping has no mdev.
    return {metric: float(ms) / 1000 for metric, ms in zip((PING_MEAN, PING_MDEV), summaries[-1], strict=True) if ms}
