"""The script resolves selectors as tuitune does. Both read one folder that holds a machine's /proc and /sys."""

import os
import re
from contextlib import suppress
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.discover.test_irqs import DRIVERS
from tests.export.support import confined, demo, export_demo, pins, run
from tuitune.discover.inventory import discover
from tuitune.discover.irq.interrupts import read_irq_tails
from tuitune.discover.scope import Part, Scope
from tuitune.engine.resolve import make_plan
from tuitune.export.formats import render
from tuitune.layouts.layout_file import parse_layout
from tuitune.model.assignment import assign
from tuitune.model.cpus import format_cpus, parse_cpus
from tuitune.model.drivers import NAMINGS
from tuitune.model.errors import TuituneError
from tuitune.model.naming import selector_for
from tuitune.model.selectors import Selector
from tuitune.recordings.opening import open_recording
from tuitune.system.memory import MemorySystem
from tuitune.system.tree import FileTree

# The script lists its steps. A folder has no sockets, so the monitor's answers come from the simulation.
_STAND_INS = """
step() { echo "$@"; }
ban() { :; }
qmp_threads() { sed -n "s/^$1 $2 ${3:-[^ ]*} //p" monitors; }
export LC_ALL"""
_EVERYTHING = Scope(Part.TOPOLOGY | Part.IRQS | Part.VMS | Part.ALL_THREADS)
_QUEUES = ("0", "1", "2", "3", "10")


class Machine:
    def __init__(self, system, folder):
        self.files, self.folder = system.files, folder
        self.inventory = discover(system, _EVERYTHING)
        _write_tree(system, folder)
        (folder / "sys/devices/system/cpu/online").write_text(f"{format_cpus(self.inventory.topology.online)}\n")
        (folder / "proc/uptime").write_text("100.00 1.00\n")
        threads = (each for vm in self.inventory.vms for each in vm.threads if each.iothread)
        answers = (f"{each.pid} query-iothreads {each.iothread} {each.tid}\n" for each in threads)
        (folder / "monitors").write_text("".join(answers))

    def assert_agrees(self, layout):
        """Returns how many IRQs and threads both place, or None where both refuse."""
        if make_plan(layout, self.inventory).problems:
            with pytest.raises(TuituneError):
                render("sh", layout, self.inventory, self.files)
            return None
        text = confined(render("sh", layout, self.inventory, self.files).text).replace("\nexport LC_ALL", _STAND_INS)
        done = run("dash", "-s", "--", "--dry-run", "--skip-absent", input=text, cwd=self.folder)
        assert all(line.endswith("matches nothing") for line in done.stderr.splitlines()), done.stderr
        steps = [line.replace("libvirt", "thread").split() for line in done.stdout.splitlines()]
        assigned = assign(layout.pins, self.inventory)
        movable = {key: cpus for key, (hop, cpus, _) in assigned.items() if hop.movable is not False}
        assert {(step[0], int(step[1])): parse_cpus(step[2]) for step in steps if len(step) == 3} == movable
        return len(movable)


def _write_tree(system, folder):
    files = system.files
    for path in files.directories:
        (folder / path[1:]).mkdir(parents=True, exist_ok=True)
    for path in list(files.contents):
        with suppress(OSError):
            (folder / path[1:]).write_text(files.read(path))
            (folder / path[1:]).chmod(files.stat(path).mode | 0o400)
    for path, target in files.links.items():
        # Only root's scratch files are root's. For anyone else the binary cannot be seen, as on a real machine.
        if os.geteuid() == 0 or not path.endswith("/exe"):
            (folder / path[1:]).symlink_to(f"{folder}{target}" if re.match("/(?!dev)", target) else target)
    for number, tail in read_irq_tails(system).items():
        facts = {"actions": tail.name.replace(", ", ","), "chip_name": tail.chip, "hwirq": tail.hwirq}
        (folder / f"sys/kernel/irq/{number}").mkdir(parents=True, exist_ok=True)
        for name, fact in facts.items():
            (folder / f"sys/kernel/irq/{number}/{name}").write_text("" if fact is None else f"{fact}\n")


@pytest.fixture(scope="module")
def demo_machine(tmp_path_factory):
    @cache
    def demo_machine(name):
        return Machine(demo(name)[0], tmp_path_factory.mktemp(name))

    return demo_machine


def _selectors(inventory):
    found = {selector_for(hop, inventory) for hop in inventory.hops.values()}
    found |= {Selector("nic", nic.name, *part) for nic in inventory.nics for part in ((), ("queue", "1"))}
    found |= {Selector("irq", irq.name) for irq in inventory.irqs[::5]}
    for vm in inventory.vms:
        found |= {Selector("vm", vm.vmid or vm.name, part) for part in ("vcpu", "iothread", "vhost", "vfio")}
    found |= {Selector(selector.kind, selector.name) for selector in found}
    found |= {Selector("vm", vm.name, "emulator") for vm in inventory.vms}
    return sorted((selector for selector in found if selector.kind != "pid"), key=str)


@pytest.mark.parametrize("name", ["proxmox", "sriov", "gigabit"])
def test_each_group_matches_the_same_things_in_the_same_order(demo_machine, name):
    machine = demo_machine(name)
    for kind in ("nic", "pci", "vm", "process"):
        groups = [each for each in _selectors(machine.inventory) if each.kind == kind and each.detail is None]
        matched = [machine.assert_agrees(pins({group: "spread 3,1-2"})) for group in groups[:8]]
        assert any(matched) or (name, kind) == ("gigabit", "vm")


@pytest.mark.parametrize("name", ["proxmox", "sriov"])
@settings(max_examples=15)
@given(data=st.data())
def test_overlapping_selectors_resolve_alike(demo_machine, name, data):
    machine = demo_machine(name)
    choices = _selectors(machine.inventory)
    selectors = st.sampled_from(choices) | st.sampled_from([each for each in choices if each.detail is None])
    placements = st.sampled_from(["1", "2-3,9", "any", "spread 4-6", "spread 7,0"])
    machine.assert_agrees(pins(data.draw(st.dictionaries(selectors, placements, min_size=2, max_size=6))))


def _ports(ports):
    """A machine of ports, from (driver, names of its IRQs)."""
    system, rows = MemorySystem(FileTree(), "recorded"), ["    CPU0 CPU1 CPU2 CPU3"]
    files = system.files
    files.put("/sys/devices/system/cpu/online", "0-3\n")
    for index, (driver, names) in enumerate(ports):
        address, port = f"0000:{index + 1:02x}:00.0", f"eth{index}"
        device = f"/sys/devices/pci0000:00/{address}"
        for queue in range(8 if driver != "any" else 11):
            for way in ("rx", "tx"):
                files.put_directory(f"{device}/net/{port}/queues/{way}-{queue}")
        files.put_link(f"{device}/driver", f"../drivers/{driver}")
        files.put_link(f"{device}/net/{port}/device", device)
        files.put_link(f"/sys/class/net/{port}", f"{device}/net/{port}")
        files.put_link(f"/sys/bus/pci/devices/{address}", device)
        for vector, name in enumerate(names):
            number = 999 - len(rows)
            files.put(f"{device}/msi_irqs/{number}", "msix\n")
            files.put(f"/proc/irq/{number}/smp_affinity_list", "0-3\n")
            rows.insert(1, f"{number}: 0 0 0 0 PCI-MSIX-{address} {vector}-edge {name}")
    files.put("/proc/interrupts", "\n".join([*rows, ""]))
    return system


def test_every_drivers_queue_names(tmp_path):
    ports = [
        ("any", ["eth9", *(naming.template.format(queue=queue, nic="old0", any="7") for queue in _QUEUES)])
        for naming in NAMINGS
    ]
    ports += [(driver.split()[0], list(names)) for driver, names in DRIVERS.items()]
    ports.append(("i40e", ["i40e-0000:01:00.0:misc", "i40e-enp129s0f1np1v1-TxRx-0"]))
    machine = Machine(_ports(ports), tmp_path)
    names = [f"nic:eth{index}" for index in range(len(ports))]
    assert machine.assert_agrees(pins(dict.fromkeys(names, "spread 0-3"))) > 4 * len(NAMINGS)
    assert machine.assert_agrees(pins({f"{name}/queue:1": 2 for name in names})) > len(NAMINGS)


def test_xens_irqs_are_named_after_the_device(tmp_path):
    system, device = MemorySystem(FileTree(), "recorded"), "/sys/devices/vif-0"
    names = ["vif0-q0-tx", "vif0-q0-rx", "vif0-q1-tx", "vif0-q1-rx", "vif01-q0-rx"]
    rows = [f"{number}: 0 0 xen-dyn -event {name}" for number, name in enumerate(names, 60)]
    system.files.put("/proc/interrupts", "\n".join(["    CPU0 CPU1", *rows, ""]))
    system.files.put("/sys/devices/system/cpu/online", "0-1\n")
    system.files.put_directory(f"{device}/net/enX0")
    system.files.put_link(f"{device}/net/enX0/device", device)
    system.files.put_link("/sys/class/net/enX0", f"{device}/net/enX0")
    assert Machine(system, tmp_path).assert_agrees(pins({"nic:enX0": "spread 0-1"})) == 4


@pytest.mark.parametrize(
    "name",
    [
        "kni-xeon6230R-104cpu-i40e-iavf-mlx5.tgz",
        "nto-kvm-12cpu-virtio.tgz",
        "hwloc-16em64t-4s2c2t-offlines.tar.bz2",
        "hwloc-20em64t-hybrid-1p6c2t+2ca4co1t.tar.bz2",
        "hwloc-48amd64-4pa2n6c-sparse.tar.bz2",
    ],
)
def test_real_machines_pass_their_own_topology_check_and_agree(machines, tmp_path, name):
    machine = Machine(open_recording(str(machines / "sysroots" / name)), tmp_path)
    ports = [nic.name for nic in machine.inventory.nics if nic.kind in ("port", "vf")]
    assert machine.assert_agrees(pins({f"nic:{port}": "spread 0-1" for port in [*ports, "absent"]})) is not None


def test_cpus_by_their_domain_are_written_out():
    text = '[pin]\n"vm:pg/vcpu" = "l3:1"\n[nic.bond0]\nrps = "l3:1"\n[cpu."l3:1"]\nmax-idle-latency-us = 0'
    layout = parse_layout(f"version = 1\n{text}")
    script = export_demo("proxmox", "sh", layout).text
    assert "pin vm:pg/vcpu 8-15,24-31 " in script
    assert "set_rps enp45s0f0np0 ff00ff00" in script
    assert "for cpu in 8 9 10 11 12 13 14 15 24 " in script
    assert 'cpuset="8-15,24-31"' in export_demo("proxmox", "libvirt", layout).text
    assert '"l3:1"' in export_demo("proxmox", "toml", layout).text
