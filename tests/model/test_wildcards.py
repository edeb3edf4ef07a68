import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.engine.bench import Bench, pins
from tuitune.discover.inventory import discover
from tuitune.model.assignment import assign, overlay
from tuitune.model.errors import InputError
from tuitune.model.naming import selector_for_vm
from tuitune.model.selectors import Selector, parse_selector
from tuitune.model.wildcards import WILDCARD, name_matches
from tuitune.simulator.demos.qemu import Guest, Qemu

QUICK = settings(max_examples=300, derandomize=True, deadline=None)


@QUICK
@given(st.text("ab*", max_size=7), st.text("ab", max_size=8))
def test_a_pattern_matches_as_a_regular_expression_would(pattern, name):
    assert name_matches(pattern.replace("*", WILDCARD), name) == bool(re.fullmatch(pattern.replace("*", ".*"), name))


def test_many_stars_take_no_time():
    assert not name_matches(f"{WILDCARD}a" * 250 + f"{WILDCARD}b{WILDCARD}", "a" * 100_000)


@QUICK
@given(st.sampled_from(["vm", "container"]), st.text("a*\\/ :\0", min_size=1, max_size=8))
def test_a_name_is_written_so_that_it_reads_back(kind, name):
    selector = Selector(kind, re.sub("\0+", "\0", name))
    assert parse_selector(str(selector)) == selector


@pytest.mark.parametrize(
    ("text", "written"),
    [
        ("unit:nginx", "unit:nginx.service"),
        ("UNIT: pg* ", "unit:pg*"),
        (r"unit:a\x2db.scope/thread:io*", r"unit:a\\x2db.scope/thread:io*"),
        ("container:shop/api-0", r"container:shop\/api-0"),
        ("container:shop/api-0/thread:x", r"container:shop\/api-0/thread:x"),
        ("process:a*", "process:a*"),
    ],
)
def test_spellings(text, written):
    assert str(parse_selector(text)) == written


@pytest.mark.parametrize("text", ["vm:a\0", "unit:", "unit:a/thread", "container:a/vcpu:0"])
def test_what_is_no_selector(text):
    with pytest.raises(InputError):
        parse_selector(text)


@pytest.fixture(scope="module")
def inventory():
    bench = Bench()
    for number, name in enumerate(("build10", "build2", "b*")):
        Qemu(bench.kernel, Guest(name, manager="proxmox", vmid=200 + number))
    return discover(bench.system)


def vcpus(entries, inventory):
    assigned = assign(pins(entries).pins, inventory)
    return {
        vm.name: cpus
        for vm in inventory.vms
        if (
            cpus := [
                min(assigned[each.key].cpus) for each in vm.threads if each.role == "vcpu" and each.key in assigned
            ]
        )
    }


def test_a_spread_goes_on_from_one_vm_to_the_next(inventory):
    assert vcpus({"vm:build*/vcpu": "spread 4-7"}, inventory) == {"build2": [4, 5], "build10": [6, 7]}


def test_a_name_beats_a_pattern_and_a_longer_pattern_a_shorter(inventory):
    layout = {"vm:*/vcpu:0": "0", "vm:build*": "1", "vm:build2": "2", "unit:qemu.slice": "3"}
    expected = {"pg": [0, 3], "web": [0], "b*": [0, 3], "build10": [1, 1], "build2": [2, 2]}
    assert vcpus(layout, inventory) == expected


def test_an_escaped_star_is_a_star(inventory):
    assert list(vcpus({r"vm:b\*": "1"}, inventory)) == ["b*"]
    assert str(selector_for_vm(inventory.vms_by_name["b*"][0], inventory)) == r"vm:b\*"


def test_a_pattern_stays_under_later_pins_for_what_starts_later(inventory):
    later = pins({"vm:build2": "2", "vm:build10": "3"})
    assert len(overlay(pins({"vm:build*": "1"}), later, inventory).pins) == 3
    assert list(map(str, overlay(later, pins({"vm:build*": "1"}), inventory).pins)) == ["vm:build*"]
