"""Findings and suggestions under real traffic."""

import os

from tests.lab import kernel, network
from tests.lab.shell import wait_until, write

PLACEMENT_RULES = {"irq-shares-core", "path-crosses-l3", "pins-overlap"}


def raised(tuitune):
    findings = tuitune.json("check", status=None)["findings"]
    return {finding["rule"] for finding in findings} & PLACEMENT_RULES


def test_a_bad_placement_is_found_and_the_suggestion_clears_it(tuitune, peer, tmp_path):
    with network.traffic(tmp_path, streams=1, rate="20M") as server:
        queues = kernel.queue_irqs("eth0").values()
        for tid in kernel.threads(server.pid):
            os.sched_setaffinity(tid, {5})
        for number in queues:
            write(f"/proc/irq/{number}/smp_affinity_list", 4)
        wait_until(lambda: raised(tuitune) == {"irq-shares-core"}, "the finding")

        suggestion = tuitune("suggest", "--goal", "throughput", "--process", "iperf3").stdout
        (tmp_path / "suggestion.toml").write_text(suggestion)
        tuitune("apply", tmp_path / "suggestion.toml", "--yes")

        assert kernel.affinity(server.pid) == {5}
        assert all(kernel.effective(number) <= {6, 7} for number in queues)
        assert not raised(tuitune)
        tuitune("revert")
