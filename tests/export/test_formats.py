"""Each format, judged by the program that reads it."""

import os
import re
import sys
import tomllib
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.export.support import (
    CPUS,
    EXAMPLES,
    cpus_of,
    demo,
    export_demo,
    export_here,
    needs_two_cpus,
    pins,
    run,
    shellcheck,
    unique_name,
    worker,
)
from tuitune.engine.resolve import make_plan
from tuitune.export.formats import FORMATS, render
from tuitune.layouts.layout_file import load_layout, parse_layout
from tuitune.model.devices import Irq
from tuitune.model.errors import InputError, TuituneError
from tuitune.model.selectors import Selector

SCHEMA = "/usr/share/libvirt/schemas/domain.rng"
EVERYTHING = """
version = 1
[pin]
"nic:bond0" = { spread = "1-3" }
"nic:later" = "1"
"pci:0000:01:00.0/vector:0" = "any"
"irq:rtc0" = "1"
"vm:stopped" = "4-7"
"vm:stopped/emulator" = "4"
"vm:stopped/vfio" = "4"
"process:a/thread:b*" = "4"
[nic.later]
combined = 4
rx-ring = 1024
mtu = 1500
adaptive-rx = false
rps = "1-2"
xps = "1-2"
vfs = 2
[vf."later/0"]
vlan = 40
driver = "vfio-pci"
[cpu.1]
max-idle-latency-us = 0
governor = "performance"
clear = true
[host]
halt-poll-ns = 0
irqbalance = "stop"
[hugepages.node0]
2M = 8
"""


def _saved(folder, name, text):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(text)
    return folder / name


def test_shellcheck_accepts_every_program(tmp_path):
    everything = export_demo("proxmox", "systemd", parse_layout(EVERYTHING, "test"))
    shellcheck(
        _saved(tmp_path, "installer", everything.text),
        _saved(tmp_path, "everything", everything.parts["tuitune-layout"]),
        _saved(tmp_path, "hook", export_demo("proxmox", "proxmox", pins({"vm:pg": 1})).text),
    )


def test_a_script_holds_only_the_functions_that_it_needs():
    text = export_demo("lab100g", "sh", pins({"process:iperf3": 6})).text
    assert "    pin process:iperf3 6 thread $(threads_of iperf3 '.*')" in text.splitlines()[:15]
    assert not re.search("ethtool|perl|virsh|irqbalance|/proc/irq", text)


@pytest.mark.parametrize("name", FORMATS)
def test_each_format_records_the_topology_and_says_what_it_left_out(name):
    export = export_demo("proxmox", name, pins({"vm:pg/vcpu": "spread 4-7", "pid:4242": 1}))
    assert "0-7,16-23 8-15,24-31" in export.text
    assert "pid:4242 is left out" in export.notices[0]
    assert export.text.count("4242") == export.text.count("pid:4242 is left out") > 0


def test_it_says_when_the_names_of_irqs_do_not_tell_the_queues():
    system, inventory = demo("gigabit")
    unnamed = replace(inventory, irqs=tuple(Irq(n, f"vector{n}", nic="eth0", queue=n) for n in range(2)))
    assert "Export again if its channels" in render("sh", pins({"nic:eth0": 1}), unnamed, system.files).notices[0]
    assert render("sh", pins({"nic:eth0": 1}), inventory, system.files).notices == ()


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ('[pin]\n"nic:eth0" = "9"', "there is no CPU 9"),
        ('[nic.eth0]\nrps = "9"', "CPU 9 is not online"),
        ("[nic.eth0]\nrx-ring = 1001", "did you mean 1008"),
        ("[nic.eth0]\ncombined = 64", "eth0 combined"),
        ('[pin]\n"nic:eth0" = "1"\n[made-for]\ncpus = "0-99"', "another CPU topology"),
    ],
)
def test_what_apply_refuses_is_not_exported(name, text, problem):
    with pytest.raises(TuituneError, match=problem):
        export_demo("gigabit", name, parse_layout(f"version = 1\n{text}", "test"))


def test_each_line_stands_under_the_layouts_comment():
    lines = [line.strip() for line in export_demo("proxmox", "sh").text.splitlines()]
    below = dict(pairwise(lines))
    assert below["# It takes each completion from there and hands it to a vCPU."].startswith("pin vm:pg/iothread 2 ")
    assert "adaptive-rx off" in lines[lines.index(next(line for line in lines if line.startswith("# Both ports."))) + 2]


def test_toml_round_trips_and_fits_only_its_topology():
    original = load_layout(str(EXAMPLES / "proxmox.toml"))
    layout = parse_layout(export_demo("proxmox", "toml").text, "export")
    assert layout == original
    assert not make_plan(layout, demo("proxmox")[1]).problems
    assert "another CPU topology" in make_plan(layout, demo("lab100g")[1]).problems[0]


def test_systemd_accepts_the_units(tmp_path):
    parts = export_demo("proxmox", "systemd").parts
    _saved(tmp_path, "usr/local/sbin/tuitune-layout", parts["tuitune-layout"]).chmod(0o755)
    units = [
        _saved(tmp_path, name, text.replace("=/usr/", f"={tmp_path}/usr/"))
        for name, text in parts.items()
        if name.endswith(".service")
    ]
    assert len(units) == 4
    assert "step()" not in export_demo("proxmox", "systemd").text.rpartition("END_OF_FILE")[2]
    starters = re.search(r"^Before=(.*)", parts["tuitune-layout.service"], re.MULTILINE)[1].split()
    assert {"pve-guests.service", "pve-ha-lrm.service", "libvirtd.service", "virtqemud.service"} <= set(starters)
    assert "tuitune" not in run("systemd-analyze", "verify", *units).stderr


@needs_two_cpus
def test_the_installer_replaces_nothing_silently_and_removes_itself(tmp_path):
    root, name = tmp_path / "root", unique_name()
    installed = root / "usr/local/sbin/tuitune-layout"

    def install(cpu, *arguments, status=0, **changes):
        text = export_here(pins({f"process:{name}": cpu}), "systemd", **changes).text
        environment = {**os.environ, "DESTDIR": str(root)}
        return run("sh", _saved(tmp_path, "install.sh", text), *arguments, status=status, env=environment)

    assert "another CPU topology" in install(CPUS[0], status=1, shape={"cpus": "0-999"}).stderr
    assert not root.exists()
    install(CPUS[0])
    install(CPUS[0])
    assert (root / "etc/systemd/system/multi-user.target.wants/tuitune-layout.service").is_symlink()
    assert "--force" in install(CPUS[1], status=1).stderr
    install(CPUS[1], "--force")
    with worker(name) as own:
        run(installed, "again")
        assert cpus_of(own.pid) == [CPUS[1]]
        run(installed, "revert")
        run(installed, "again")
        assert cpus_of(own.pid) == CPUS
    install(CPUS[1], "remove")
    assert not [path for path in root.rglob("*") if not path.is_dir()]


@needs_two_cpus
def test_ansible_checks_installs_and_then_changes_nothing(tmp_path):
    root = tmp_path / "root"
    root.mkdir()
    environment = {
        **os.environ,
        "ANSIBLE_HOME": str(tmp_path),
        "ANSIBLE_REMOTE_TMP": str(tmp_path),
        "LC_ALL": "C.UTF-8",
    }

    def play(*arguments):
        variables = f"tuitune_root={root} tuitune_apply=true ansible_python_interpreter={sys.executable}"
        program = Path(sys.executable).with_name("ansible-playbook")
        options = ("-i", "localhost,", "-c", "local", "-e", variables, *arguments)
        output = run(program, *options, playbook, env=environment | {"ANSIBLE_PIPELINING": "1"}, input="").stdout
        return int(re.search(r"changed=(\d+)", output)[1])

    with worker(unique_name() + "{{7*7}}") as own:
        layout = pins({Selector("process", own.name): CPUS[-1]})
        playbook = _saved(tmp_path, "play.yml", export_here(layout, "ansible").text)
        assert play("--check")
        assert (cpus_of(own.pid), list(root.iterdir())) == (CPUS, [])
        assert play()
        assert cpus_of(own.pid) == [CPUS[-1]]
        assert play() == 0
    installed = root / "usr/local/sbin/tuitune-layout"
    assert installed.read_text() == export_here(layout, "systemd").parts["tuitune-layout"]
    assert (root / "etc/systemd/system/multi-user.target.wants/tuitune-layout.service").is_symlink()


def _cputune(export):
    return [(pin.tag, *pin.attrib.values()) for pin in ElementTree.fromstring(export.text)]


def test_the_cputune_block_is_valid(tmp_path):
    layout = pins({"vm:101/vcpu": "spread 4-7", "vm:pg/vcpu:1": "any", "vm:pg/iothread": 2, "vm:pg/emulator": "0,16"})
    export = export_demo("proxmox", "libvirt", layout)
    assert _cputune(export) == [
        ("vcpupin", "0", "4"),
        ("vcpupin", "2", "6"),
        ("vcpupin", "3", "7"),
        ("emulatorpin", "0,16"),
        ("iothreadpin", "1", "2"),
    ]
    assert 'vm:pg/vcpu:1: "any" has no line' in " ".join(export.notices)
    assert "confines its vhost threads" in " ".join(export.notices)
    domain = f"<domain type='kvm'><name>pg</name><memory>1</memory>{export.text}<os><type>hvm</type></os></domain>"
    run("xmllint", "--noout", "--relaxng", SCHEMA, _saved(tmp_path, "pg.xml", domain))


def test_cputune_of_a_stopped_vm_and_what_it_cannot_say():
    layout = pins({"vm:off/vcpu": "spread 2-3", "vm:off/iothread:2": 1, "vm:off/vhost": 1, "nic:bond0": 1})
    export = export_demo("proxmox", "libvirt", layout)
    assert _cputune(export) == [("vcpupin", "0", "2"), ("vcpupin", "1", "3"), ("iothreadpin", "2", "1")]
    assert "cannot express vm:off/vhost, nic:bond0" in " ".join(export.notices)
    assert "not running" in " ".join(export.notices)
    with pytest.raises(InputError, match="pins none"):
        export_demo("proxmox", "libvirt", pins({"nic:bond0": 1}))


@settings(max_examples=12)
@example("--><x/>-")
@example("\nEND_OF_FILE\n\x85\u2028\ufeff{% raw %}\x1b")
@given(st.text(st.characters(exclude_categories=["Cs"]), min_size=1, max_size=12))
def test_a_hostile_name_stays_text_in_every_format(name):
    selector = Selector("vm", name, "vcpu", "0")
    layout = replace(pins({selector: 1, Selector("pid", "1", "thread", name): 1}), reasons={selector: name})
    exports = {kind: export_demo("proxmox", kind, layout) for kind in FORMATS}
    for export in exports.values():
        assert "".join([export.text, *export.notices, *export.usage]).replace("\n", "").isprintable()
    assert _cputune(exports["libvirt"]) == [("vcpupin", "0", "1")]
    assert tomllib.loads(exports["toml"].text)["pin"] == {str(selector): "1"}
    (play,) = yaml.load(exports["ansible"].text, yaml.CBaseLoader)
    assert [file["text"] for file in play["vars"]["tuitune_files"]] == list(exports["systemd"].parts.values())
    assert exports["systemd"].text.count("\nEND_OF_FILE\n") == len(exports["systemd"].parts)
