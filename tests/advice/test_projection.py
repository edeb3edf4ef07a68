"""A proposed layout is judged on the machine that applying it would give."""

from dataclasses import replace

import pytest

from tests.settings.support import apply, layout, machine
from tuitune.advice.projection import project
from tuitune.discover.inventory import discover
from tuitune.model.host import Hugepages


def settings_of(inventory):
    idle = {cpu: power.idle_states for cpu, power in inventory.power.items()}
    # The in-memory bridge does not follow its ports as Linux's does.
    return idle, {nic.name: nic.mtu for nic in inventory.nics if nic.kind != "bridge"}


@pytest.mark.parametrize(
    "text",
    [
        "[nic.bond0]\nmtu = 1500",
        "[cpu.1]\nmax-idle-latency-us = 20",
        '[cpu.1]\ndisable-idle-states = ["c2"]',
        '[cpu.2]\nmax-idle-latency-us = 20\ndisable-idle-states = ["C1"]',
        '[cpu.1]\ngovernor = "performance"',
    ],
)
def test_it_agrees_with_an_apply(text):
    system = machine().system
    apply(system, "[nic.bond0]\nmtu = 9000\n[nic.bond0.10]\nmtu = 9000\n[cpu.1]\nmax-idle-latency-us = 0")
    projected = project(discover(system), layout(text))
    apply(system, text)
    assert settings_of(projected) == settings_of(discover(system))


def test_it_takes_hugepages_of_any_size():
    inventory = discover(machine().system)
    arm = replace(inventory, host=inventory.host._replace(hugepages=(Hugepages(0, 32 * 1024, 0, 0),)))
    assert project(arm, layout("[hugepages.node0]\n32M = 4")).host.hugepages == (Hugepages(0, 32 * 1024, 4, 4),)
