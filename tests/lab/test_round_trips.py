"""Random layouts, applied and reverted on hosts that were tuned by hand, leave the wide snapshot as it was.

A seed's hundreds choose the host. To run one alone:

    scripts/lab env TUITUNE_LAB_SEED=1203 pytest tests/lab/test_round_trips.py
"""

import os
import time

import pytest

from tests.lab.round_trip import RoundTrip
from tests.lab.shell import ON_LINUX_6_1
from tests.lab.snapshot import wide_snapshot
from tests.lab.tuned_host import TunedHost


def cases():
    """The seeds to draw on, and how many of them must get as far as a write."""
    if seed := os.environ.get("TUITUNE_LAB_SEED"):
        return [pytest.param([int(seed)], 0, id=f"seed{seed}")]

    def on_host(host, wanted, *marks):
        return pytest.param(range(100 * host, 100 * host + 2 * wanted + 2), wanted, id=f"host{host:02}", marks=marks)

    # Each of the lab's two kernels takes half of the hosts.
    hosts = range(11, 21) if ON_LINUX_6_1 else range(1, 11)
    return [on_host(0, 5), *(on_host(host, 10, pytest.mark.exhaustive) for host in hosts)]


@pytest.mark.parametrize(("seeds", "wanted"), cases())
def test_a_revert_leaves_no_trace(seeds, wanted, igb, e1000e, cleanup, tmp_path):
    host = TunedHost(seeds[0] // 100, cleanup)
    print("=== The host", *host.commands, sep="\n")
    state, written, failed = wide_snapshot(), 0, []
    for seed in seeds:
        trip, started = RoundTrip(seed, host, tmp_path / str(seed)), time.monotonic()
        state = trip.run(state)
        written += trip.has_written
        outcome = "counted" if trip.has_written else f"not counted: {trip.story[-1].splitlines()[-1]}"
        print(f"=== Seed {seed}, {time.monotonic() - started:.0f} s, {outcome}, {trip.doubtful} doubtful", flush=True)
        if trip.faults:
            failed.append(seed)
            print(*trip.story, *trip.faults, sep="\n", flush=True)
        if written == wanted:
            break
    assert not failed, "see the output; a seed starts from what the one before has left"
    assert written >= wanted, "too many applies were refused"
    host.probe_hidden_state()
