import fcntl
import os
import time

import pytest

from tests.export.support import CPUS, cpus_of, demo, export_demo, export_here, needs_two_cpus, pins, run, worker
from tuitune.export.formats import render
from tuitune.layouts.layout_file import parse_layout
from tuitune.model.errors import InputError
from tuitune.system.tree import FileTree

CONFIG = "/etc/pve/qemu-server/{}.conf"


def _export(files, name="pg", file_name=""):
    return render("proxmox", pins({f"vm:{name}/vcpu": 1}), demo("proxmox")[1], files, file_name)


def _wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_it_comes_with_its_qm_line_and_leaves_out_what_interrupts_traffic():
    layout = parse_layout('version = 1\n[pin]\n"vm:pg" = "2"\n[nic.bond0]\ncombined = 4\nrx-usecs = 1', "test")
    export = export_demo("proxmox", "proxmox", layout)
    assert "qm set 101 --hookscript local:snippets/tuitune-hook.sh" in export.usage
    assert "nic.bond0.combined: left out" in export.notices[0]
    assert "ethtool -C enp45s0f0np0 rx-usecs 1" in export.text
    assert "requeue" not in export.text


def test_a_stopped_vm_is_found_in_its_configuration_and_snapshots_are_ignored():
    files = FileTree()
    files.put(CONFIG.format(200), "name: web\n\n[before]\nhookscript: local:snippets/old.sh\nname: other\n")
    export = _export(files, "web")
    assert export.usage[-1].startswith("qm set 200 ")
    assert export.notices == ("On this machine now, vm:web/vcpu matches nothing.",)


def test_exporting_again_keeps_the_first_hookscript_in_the_chain():
    files = FileTree()
    files.put(CONFIG.format(101), "hookscript: local:snippets/gpu.pl\nname: pg\n")
    first = _export(files)
    assert "101) echo local:snippets/gpu.pl ;;" in first.text
    with pytest.raises(InputError, match="another name"):
        _export(files, file_name="gpu.pl")
    files.put(CONFIG.format(101), "hookscript: local:snippets/tuitune-hook.sh\nname: pg\n")
    files.put("/var/lib/vz/snippets/tuitune-hook.sh", first.text)
    assert _export(files).text == first.text


@pytest.fixture
def hook(tmp_path):
    def hook(name, **changes):
        text = export_here(pins({f"process:{name}": CPUS[-1]}), "proxmox", **changes).text
        path = tmp_path / "hook.sh"
        path.write_text(text.replace("        *) ;;", "        102) echo local:snippets/old.sh ;;", 1))
        path.chmod(0o755)
        return path

    return hook


@needs_two_cpus
def test_it_applies_only_after_the_start_and_passes_on_the_earlier_hooks_status(hook, tmp_path):
    (tmp_path / "old.sh").write_text('#!/bin/sh\necho "old $*"; [ "$2" != pre-start ]\n')
    (tmp_path / "old.sh").chmod(0o755)
    with worker() as own:
        path = hook(own.name)
        assert run(path, 101, "pre-start").stdout == ""
        assert run(path, 102, "pre-start", status=1).stdout == "old 102 pre-start\n"
        assert cpus_of(own.pid) == CPUS
        assert "old 102 post-start" in run(path, 102, "post-start").stdout
        _wait_for(lambda: cpus_of(own.pid) == [CPUS[-1]])
        run(path, "revert")
        assert cpus_of(own.pid) == CPUS


@needs_two_cpus
def test_it_neither_fails_nor_holds_up_a_start(hook, run_dir):
    with worker() as own:
        run(hook(own.name, shape={"cpus": "0-999"}), 101, "post-start")
        _wait_for(lambda: "another CPU topology" in (run_dir / "hook-101.log").read_text())
        run(hook(own.name), 101, "post-start", env={**os.environ, "TUITUNE_RUN_DIR": "/dev/null/x"})
        with open(run_dir / "lock", "a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            assert "still applying" in run(hook(own.name), 101, "post-start").stderr
            assert cpus_of(own.pid) == CPUS
        _wait_for(lambda: cpus_of(own.pid) == [CPUS[-1]])


def test_a_shared_hookscript_keeps_the_other_vms_chains():
    files = FileTree()
    files.put(CONFIG.format(200), "hookscript: local:snippets/gpu.pl\nname: web\n")
    files.put("/var/lib/vz/snippets/tuitune-hook.sh", _export(files, "web").text)
    files.put(CONFIG.format(200), "hookscript: local:snippets/tuitune-hook.sh\nname: web\n")
    export = _export(files, "pg")
    assert "200) echo local:snippets/gpu.pl ;;" in export.text
    assert "VM 200 uses local:snippets/tuitune-hook.sh too" in " ".join(export.notices)


def test_without_a_vm_it_chains_for_whichever_is_chosen():
    files = FileTree()
    files.put(CONFIG.format(200), "hookscript: nfs:snippets/gpu.pl\n")
    export = render("proxmox", pins({"nic:bond0": 1}), demo("proxmox")[1], files)
    assert "200) echo nfs:snippets/gpu.pl ;;" in export.text


def test_it_warns_that_other_nodes_need_the_file():
    files = FileTree()
    files.put("/etc/pve/corosync.conf", "totem {}")
    assert "every node" in " ".join(_export(files).notices)


def test_a_chain_goes_through_other_exports_and_other_vms_but_not_round(hook, tmp_path):
    first = hook("nothing")
    chain = "        102) echo local:snippets/old.sh ;;"
    second = first.read_text().replace(chain, "102 | 103) echo nfs:snippets/last.sh ;;")
    last = f'#!/bin/sh\necho "last $1"\n[ "$1" = 103 ] || {{ {first} "$@"; {tmp_path}/old.sh 103 "$2"; }}\n'
    for name, text in (("old.sh", second), ("last.sh", last)):
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    assert run(first, 102, "pre-start").stdout == "last 102\nlast 103\n"
