import pytest

from tests.tuning.bench import Bench
from tuitune.cli.completion import selectors_starting_with

DB_THREADS = [f"process:db/thread:{name}" for name in ("db", "worker-0", "worker-1")]


@pytest.mark.parametrize(
    ("start", "offered"),
    [
        ("p", ["pci:", "process:", "pid:"]),
        ("nic:b", ["nic:bond0", "nic:br0"]),
        ("vm:", ["vm:pg", "vm:web"]),
        ("v", ["vm:pg", "vm:web"]),
        ("disk:", []),
        ("process:d", ["process:db", *DB_THREADS]),
        ("vm:pg/vc", ["vm:pg/vcpu", "vm:pg/vcpu:0", "vm:pg/vcpu:1"]),
        ("process:db/", DB_THREADS),
    ],
)
def test_selectors_complete(start, offered):
    assert selectors_starting_with(start, Bench().system) == offered


def test_a_name_that_the_shell_would_run_is_not_offered():
    bench = Bench()
    with bench.kernel.outside():
        bench.kernel.tasks.spawn("d$(reboot)")
    assert selectors_starting_with("process:d", bench.system) == ["process:db", *DB_THREADS]
