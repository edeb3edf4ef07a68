import re

from tests.engine.test_priorities import priorities
from tests.export.support import export_demo, shellcheck

LAYOUT = {"vm:pg": "rr:2", "vm:101/vcpu": "fifo:10", "vm:pg/vcpu:3": "nice:1", "pid:1": "nice:2"}


def test_the_script_sets_priorities_last_and_narrowest_first(tmp_path):
    export = export_demo("proxmox", "sh", priorities(LAYOUT, '[pin]\n"vm:pg/iothread" = "2"'))
    assert re.findall(r"^    (pin|prioritise) (vm\S+) (\S+)", export.text, re.MULTILINE) == [
        ("pin", "vm:pg/iothread", "2"),
        ("prioritise", "vm:pg/vcpu:3", "nice:1"),
        ("prioritise", "vm:101/vcpu", "fifo:10"),
        ("prioritise", "vm:pg", "rr:2"),
    ]
    assert "pid:1 is left out" in export.notices[0]
    (tmp_path / "tune.sh").write_text(export.text)
    shellcheck(tmp_path / "tune.sh")


def test_libvirt_gets_the_real_time_ones_and_is_told_of_the_rest():
    export = export_demo("proxmox", "libvirt", priorities(LAYOUT))
    assert re.findall(r"<(\w+sched .*)/>", export.text) == [
        *(f'vcpusched vcpus="{vcpu}" scheduler="fifo" priority="10"' for vcpu in range(3)),
        'iothreadsched iothreads="1" scheduler="rr" priority="2"',
        'emulatorsched scheduler="rr" priority="2"',
    ]
    assert any("cannot express" in notice and "vm:pg/vcpu:3" in notice for notice in export.notices)
    stopped = export_demo("proxmox", "libvirt", priorities({"vm:off/vcpu:1": "rr:4"}))
    assert '<vcpusched vcpus="1" scheduler="rr" priority="4"/>' in stopped.text


def test_priorities_alone_are_applied_at_a_vm_s_start_and_after_boot():
    layout = priorities({"vm:pg/vcpu": "fifo:10"})
    assert "qm set 101 " in export_demo("proxmox", "proxmox", layout).usage[-1]
    assert "tuitune-layout-late.service" in export_demo("proxmox", "systemd", layout).parts
