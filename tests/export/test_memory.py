"""[memory] in the exports. The script's moves run in the lab."""

import re
from xml.etree import ElementTree

import pytest

from tests.export.support import run, shellcheck
from tests.settings.test_memory import Host, layout, memory
from tuitune.discover.inventory import discover
from tuitune.export.formats import render
from tuitune.model.errors import InputError, TuituneError

CONFIG = "/etc/pve/qemu-server/101.conf"


@pytest.fixture
def host():
    return Host()


def export(host, format_name, wanted):
    return render(format_name, wanted, discover(host.system), host.system.files)


def test_the_script_moves_memory_after_the_pins_and_tells_libvirt_only_of_its_own(host, tmp_path):
    text = export(host, "sh", layout('[memory]\n"vm:web" = "1"\n"pid:1" = "0"\n[pin]\n"vm:web/vcpu" = "4"')).text
    assert re.findall(r"^    (pin|memory_on) (\S+) (\d)", text, re.MULTILINE) == [
        ("pin", "vm:web/vcpu", "4"),
        ("memory_on", "vm:web", "1"),
    ]
    assert "pid:1 is left out" in text
    assert "virsh -qc qemu:///system numatune" in text
    assert "widen_emulator" not in text
    assert "virsh" not in export(host, "sh", memory(vm_pg=1, process_db=1)).text
    (tmp_path / "tune.sh").write_text(text)
    shellcheck(tmp_path / "tune.sh")
    run("perl", "-MList::Util=min", "-c", "-e", re.search(r"min -e '([^']*)'", text)[1])


def test_the_units_wait_for_a_guest_that_only_memory_names(host):
    assert "tuitune-layout-late.service" in export(host, "systemd", memory(vm_web=1)).parts


def test_libvirt_gets_a_numatune_for_each_guest_even_where_nothing_could_move_now(host):
    host.kernel.libvirt.domains["web"].numatune = ("strict", frozenset({0}))
    wanted = layout('[pin]\n"vm:web/vcpu" = "4"\n[memory]\n"vm:w*" = "1"\n"vm:stopped" = "0-1"\n"process:db" = "1"')
    exported = export(host, "libvirt", wanted)
    blocks = ElementTree.fromstring(f"<domain>{exported.text}</domain>")
    assert [block.tag for block in blocks] == ["cputune", "numatune", "numatune"]
    assert [each.attrib for each in blocks.iter("memory")] == [
        {"mode": "restrictive", "nodeset": nodes} for nodes in ("1", "0-1")
    ]
    assert any("cannot express memory.process:db" in notice for notice in exported.notices)
    with pytest.raises(TuituneError, match="mode strict"):
        export(host, "sh", memory(vm_web=1))
    with pytest.raises(InputError, match="there is no node 2"):
        export(host, "libvirt", memory(vm_web=2))


@pytest.mark.parametrize(
    ("config", "options"),
    [
        ("cores: 2\nmemory: 256", "--numa0 cpus=0-1,hostnodes=1,memory=256,policy=bind"),
        (
            "sockets: 2\nmemory: current=256",
            "--numa0 cpus=0,hostnodes=1,memory=128,policy=bind --numa1 cpus=1,hostnodes=1,memory=128,policy=bind",
        ),
        (
            "numa0: cpus=0-1,hostnodes=0,memory=256,policy=preferred",
            "--numa0 cpus=0-1,memory=256,hostnodes=1,policy=bind",
        ),
        (
            "sockets: 2\ncores: 2\nmemory: 257\nhotplug: disk,network",
            "--numa0 cpus=0-1,hostnodes=1,memory=129,policy=bind --numa1 cpus=2-3,hostnodes=1,memory=128,policy=bind",
        ),
        ("memory: 256\nhugepages: 2", "--numa0 cpus=0,hostnodes=1,memory=256,policy=bind"),
        (None, "--numa0 cpus=0-1,hostnodes=1,memory=MEMORY,policy=bind"),
    ],
)
def test_proxmox_gets_its_hostnodes(host, config, options):
    host.kernel.files.put(CONFIG, f"name: pg\n{config}\n") if config else host.kernel.files.remove(CONFIG)
    exported = export(host, "proxmox", memory(vm_pg=1))
    assert exported.usage[-1] == f"qm set 101 --numa 1 {options}"
    assert f"numa0: {options.split()[1]}" in exported.notices[-1]


@pytest.mark.parametrize(
    ("config", "nodes", "reason"),
    [("hotplug: disk,memory", "1", "memory hotplug"), ("hugepages: 2", "0-1", "one node")],
)
def test_proxmox_gets_no_hostnodes_that_would_keep_the_vm_from_starting(host, config, nodes, reason):
    host.kernel.files.put(CONFIG, f"name: pg\nnuma: 1\n{config}\n")
    exported = export(host, "proxmox", memory(vm_pg=nodes))
    assert "--numa" not in exported.text + "".join(exported.usage)
    assert reason in exported.notices[-1]
