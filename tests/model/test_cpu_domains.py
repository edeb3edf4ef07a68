from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.engine.bench import Bench
from tuitune.engine.executor import apply_layout
from tuitune.layouts.layout_file import dump_layout, parse_layout
from tuitune.model.cpu_domains import expand_cpu_list, tidy_cpu_list
from tuitune.model.errors import InputError
from tuitune.model.topology import Cpu, Topology

# Siblings are neighbours, and each node has two L3 caches.
TOPOLOGY = Topology(tuple(Cpu(cpu, cpu // 2, cpu // 4, cpu // 8, cpu // 8) for cpu in range(16)))
QUICK = settings(max_examples=200, derandomize=True, deadline=None)
_TERMS = {"3": {3}, "9-10": {9, 10}, "l3:1": set(range(4, 8)), "L3 : 2-3": set(range(8, 16)), "node:0": set(range(8))}


def test_a_domain_gives_whole_cores_first():
    assert expand_cpu_list("15, l3:1", TOPOLOGY) == (15, 4, 6, 5, 7)


@QUICK
@given(st.lists(st.sampled_from(list(_TERMS)), min_size=1), st.booleans())
def test_a_list_is_the_union_of_its_terms_and_keeps_its_meaning(terms, ordered):
    text = ",".join(terms)
    cpus, tidy = expand_cpu_list(text, TOPOLOGY), tidy_cpu_list(text, ordered=ordered)
    assert sorted(cpus) == sorted(set().union(*map(_TERMS.get, terms))) == sorted(expand_cpu_list(tidy, TOPOLOGY))
    assert tidy_cpu_list(tidy, ordered=ordered) == tidy
    assert not ordered or expand_cpu_list(tidy, TOPOLOGY) == cpus


@QUICK
@given(st.text("l3node:-, 019", max_size=12))
def test_any_text_is_a_list_or_an_input_error(text):
    with suppress(InputError):
        assert expand_cpu_list(tidy_cpu_list(text, ordered=True), TOPOLOGY) == expand_cpu_list(text, TOPOLOGY)


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("l3:4", "no online CPU is in l3:4; there are CPUs in l3:0-3"),
        ("ccd:1", "write it like 0-3,8 or l3:1 or node:0"),
        ("node:", "not a CPU list"),
        ("node:1-0", "reversed"),
        ("l3:0-9999", "at most 1024"),
    ],
)
def test_errors_name_the_cause(text, why):
    with pytest.raises(InputError, match=why):
        expand_cpu_list(text, TOPOLOGY)


def test_a_layout_applies_them_and_is_written_back_with_them():
    text = """version = 1

[pin]
"process:db" = "0,l3:1"
"vm:pg/vcpu" = { spread = "l3:1" }

[nic.eth0]
rps = "l3:0"

[cpu."node:0"]
max-idle-latency-us = 0
"""
    bench, layout = Bench(), parse_layout(text)
    assert dump_layout(layout) == text
    apply_layout(bench.system, layout)
    assert bench.db.allowed == {0, 2, 3, 6, 7}
    assert [vcpu.allowed for vcpu in bench.pg.vcpus] == [{2}, {3}]
    assert bench.kernel.files.text("/sys/class/net/eth0/queues/rx-0/rps_cpus") == "33"
    for wrong in (text.replace('"l3:0"', '"l3:7"'), text.replace("node:0", "l3:7"), text.replace("0,l3:1", "l3:7")):
        with pytest.raises(InputError, match="no online CPU is in l3:7"):
            apply_layout(bench.system, parse_layout(wrong))
