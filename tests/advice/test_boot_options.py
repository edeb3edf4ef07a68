"""The kernel's command line beside a layout that clears cores."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tuitune.advice.rules.table import find
from tuitune.layouts.layout_file import parse_layout
from tuitune.model.boot_options import disagreements, missing_options, options_to_quieten, parse_boot_options
from tuitune.model.layout import Layout
from tuitune.sampling.monitor import observe
from tuitune.simulator.demos.catalog import open_demo

CLEAR = parse_layout('version = 1\n[cpu."4-5"]\nclear = true', "test")
RIGHT = "nohz_full=4-5 rcu_nocbs=4-5 isolcpus=managed_irq,4-5 irqaffinity=0-3,6-11"


def findings(cmdline, **layouts):
    system = open_demo("lab100g", clock=lambda: 0.0)
    system.files.put("/proc/cmdline", cmdline)
    return [each for each in find(*observe(system), **layouts) if each.rule == "boot-options"]


@pytest.mark.parametrize("which", ["layout", "applied"])
def test_absent_options_are_a_remark_that_gives_them(which):
    (found,) = findings("ro quiet", **{which: CLEAR})
    assert found.severity == "info"
    assert RIGHT in found.fixes[0]
    assert "update-grub" in found.fixes[0]
    assert "proxmox-boot-tool refresh" in found.fixes[0]


def test_options_for_other_cpus_are_a_warning():
    (found,) = findings("nohz_full=2-4 irqaffinity=0-1,5", applied=CLEAR)
    assert found.severity == "warning"
    assert "nohz_full=2-4 leaves out CPU 5; irqaffinity=0-1,5 includes CPU 5" in found.evidence


def test_nothing_is_said_where_they_agree_or_nothing_is_cleared():
    assert findings(RIGHT, layout=CLEAR) == findings("nohz_full=2-3", layout=Layout()) == []
    assert findings("nohz_full=2-N isolcpus=managed_irq,domain,2-7 irqaffinity=0 -- nohz_full=1", layout=CLEAR) == []


def test_cpus_that_are_isolated_now_stay_as_quiet():
    (found,) = findings("isolcpus=8-11 nohz_full=8-11", layout=CLEAR)
    quiet = "4-5,8-11"
    options = (
        f"nohz_full={quiet} rcu_nocbs={quiet} isolcpus=domain,8-11 isolcpus=managed_irq,{quiet} irqaffinity=0-3,6-7"
    )
    assert options in found.fixes[0]


def test_repeated_options_count_as_the_kernel_counts_them():
    booted = parse_boot_options("isolcpus=nohz,2 nohz_full=3 isolcpus=domain,4 isolcpus=5 irqaffinity=0 irqaffinity=1")
    assert (booted.nohz_full, booted.domain, booted.managed_irq, booted.irqaffinity) == ({2}, {4}, None, {1})


@given(st.frozensets(st.integers(1, 30), min_size=1), st.text("isolcpu=,-12N ", max_size=30))
def test_the_options_that_are_given_satisfy_the_rule(cleared, cmdline):
    booted = parse_boot_options(options_to_quieten(cleared, frozenset(range(32)), parse_boot_options(cmdline)))
    assert disagreements(cleared, booted) == missing_options(booted) == []
