"""A script is short enough to be read before it is run."""

from dataclasses import replace

import pytest

from tests.export.support import demo, export_demo, pins
from tuitune.export.formats import render

WIDTH = 120


def length(export):
    lines = export.text.splitlines()
    assert max(map(len, lines)) <= WIDTH, max(lines, key=len)
    return len(lines)


@pytest.mark.parametrize("cpus", ["2", "spread 4-7"])
@pytest.mark.parametrize(
    ("selector", "manager", "limit"),
    [
        ("irq:rtc0", None, 185),
        ("nic:bond0", None, 185),
        ("nic:enp45s0f0np0/queue:1", None, 185),
        ("pci:0000:2d:00.0", None, 185),
        ("process:sshd", None, 210),
        ("vm:pg/vcpu", None, 210),
        ("vm:pg/vcpu", "proxmox", 210),
        # These bring a client of QMP, or virsh.
        ("vm:pg/iothread", "proxmox", 225),
        ("vm:pg/vcpu", "libvirt", 225),
    ],
)
def test_one_pin(selector, manager, limit, cpus):
    system, inventory = demo("proxmox")
    inventory = replace(inventory, vms=tuple(vm._replace(manager=manager) for vm in inventory.vms))
    assert length(render("sh", pins({selector: cpus}), inventory, system.files)) <= limit


def test_a_large_machine_adds_nothing():
    assert length(export_demo("epyc", "sh", pins({"process:absent": "spread 0-127"}))) <= 210


def test_the_proxmox_example():
    assert length(export_demo("proxmox", "sh")) <= 390
