import gzip
import json
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from tests.engine.bench import Bench
from tuitune.cli.main import tuitune
from tuitune.discover.inventory import discover
from tuitune.latency.cache import load_cached
from tuitune.model.errors import InputError, TuituneError
from tuitune.recordings.capture import file, is_capture, open_capture
from tuitune.recordings.capture.contents import difference, patch
from tuitune.recordings.capture.recorder import take_capture
from tuitune.sampling.monitor import Monitor, observe
from tuitune.simulator.demos.catalog import open_demo
from tuitune.simulator.demos.parts import connect
from tuitune.simulator.kernel.machine import kernel_of
from tuitune.simulator.kernel.ports import Card

SAMPLE = Path(__file__).parent / "samples" / "version-1.capture"


def run(*arguments):
    return CliRunner().invoke(tuitune, list(map(str, arguments)))


def shown(source):
    data = json.loads(run("show", "--json", "--from", source).stdout)
    for irq in data["irqs"]:
        del irq["total"], irq["per_cpu"], irq["rate"]
    return data["irqs"], [(vm["name"], vm["pid"]) for vm in data["vms"]]


def capture(system, path):
    path.write_bytes(take_capture(system, 2, lambda topology: {}).data)
    return path


def rewritten(path, change):
    stored = json.loads(gzip.decompress(SAMPLE.read_bytes()))
    change(stored)
    path.write_text(json.dumps(stored))
    return str(path)


@pytest.mark.parametrize("name", ["proxmox", "newbuild", "sriov", "dpdk", "gigabit"])
def test_a_capture_is_the_same_machine(name, tmp_path):
    assert run("capture", tmp_path / "c", "--from", f"demo:{name}").exit_code == 0
    assert shown(tmp_path / "c") == shown(f"demo:{name}")
    replay = open_capture(str(tmp_path / "c"))
    live, replayed = observe(open_demo(name, clock=lambda: 0.0)).inventory, observe(replay).inventory
    for part in ("topology", "power", "nics", "paths"):
        assert getattr(replayed, part) == getattr(live, part)
    assert [vm._replace(disks=()) for vm in replayed.vms] == [vm._replace(disks=()) for vm in live.vms]
    assert load_cached(replay, replayed.topology).origin == "simulated" == replay.provenance


def test_a_replay_loops_through_the_recorded_rates_and_changes_nothing(tmp_path):
    replay = open_capture(str(capture(open_demo("proxmox", clock=lambda: 0.0), tmp_path / "c")))
    monitor = Monitor(replay)
    first, *rates = (monitor.tick().rates for _ in range(7))
    assert first.seconds == 0
    assert rates[0].irqs != rates[1].irqs
    assert [each.irqs for each in rates] == [each.irqs for each in (rates[0], rates[1], rates[1]) * 2]
    assert all(0.7 < max(thread.load for thread in each.threads.values()) <= 1 for each in rates)
    with pytest.raises(TuituneError, match="recording"):
        replay.control.set_affinity(1, frozenset({0}))


def test_nothing_private_is_kept(tmp_path):
    system = open_demo("proxmox", clock=lambda: 0.0)
    kernel = kernel_of(system)
    qemu = (
        "/usr/bin/kvm -name leaky -uuid SECRET -smbios type=1,serial=SECRET -spice password=SECRET -append SECRET"
        " -object secret,id=s,data=SECRET -device virtio-net-pci,mac=52:54:00:aa:bb:cc -fw_cfg name=a,string=SECRET"
        " -drive file=iscsi://me%SECRET@203.0.113.5/iqn.SECRET/1 -drive file=/dev/disk/by-id/ata-SECRET,serial=SECRET"
        " -drive file=/home/SECRET/a.img -vnc 203.0.113.6:1"
    )
    with kernel.outside():
        kernel.tasks.spawn("kvm", qemu.split())
        task = kernel.tasks.spawn("mysql", ["/opt/SECRET/mysql", "-pSECRET"], load=0.5, cgroup="/docker/SECRET")
        kernel.tasks.open_file(task, "/home/SECRET/notes")
        kernel.tasks.spawn("203.0.113.7-manager", kernel=True)
        kernel.add_port("enx5254aabbccdd", "0000:09:00.0", Card("igb", channels=1))
        connect(kernel, task, "bond0", "203.0.113.8", 3306)
    kernel.files.put_link("/dev/disk/by-id/ata-SECRET", "../../sdb")
    kernel.files.put("/proc/cmdline", "root=UUID=SECRET ip=203.0.113.9 rd.iscsi.password=SECRET isolcpus=3 -- SECRET")
    kernel.files.put("/proc/sys/kernel/hostname", "ip-203-0-113-10.SECRET.example\n")
    kernel.files.put("/proc/mounts", "nas:/SECRET /home nfs rw,addr=203.0.113.11 0 0\n")
    kernel.files.put("/proc/cpuinfo", "model name\t: Chip\nSerial\t: SECRET\n")
    path = capture(system, tmp_path / "c")
    text = gzip.decompress(path.read_bytes()).decode()
    for private in ("SECRET", "203.0.113", "203-0-113", "52:54", "aabbccdd", *system.network.known_routes):
        assert private not in text
    inventory = observe(open_capture(str(path))).inventory
    assert inventory.host.cmdline == "isolcpus=3"
    assert {"vm:pg", "process:mysql"} <= {each.consumer for each in inventory.paths}
    assert [vm.name for vm in inventory.vms] == ["pg", "leaky"]


def test_the_version_1_sample_opens():
    inventory, rates = observe(open_capture(str(SAMPLE)))
    (vm,) = inventory.vms
    assert (len(inventory.topology.cpus), vm.name, vm.vmid) == (32, "pg", "101")
    assert [thread.iothread for thread in vm.threads if thread.role == "iothread"] == ["iothread-virtioscsi0"]
    assert inventory.nic_by_name["enp45s0f0np0"].ethtool["rx-usecs"] == 8
    assert "NVMe/TCP" in [path.via for path in inventory.paths]
    assert rates.seconds == pytest.approx(1, abs=0.1)
    assert max(rates.irqs.values()) > 10_000


def test_an_unpacked_and_reformatted_capture_opens(tmp_path):
    text = json.dumps(json.loads(gzip.decompress(SAMPLE.read_bytes())), indent=2)
    (tmp_path / "c").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert is_capture(str(tmp_path / "c"))
    assert discover(open_capture(str(tmp_path / "c"))) == discover(open_capture(str(SAMPLE)))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda stored: stored.update({"tuitune-capture": 2}), "version 2"),
        (lambda stored: stored.update(files=[]), "damaged"),
        (lambda stored: stored["ethtool"].update(eth0=[{"rx-usecs": "8"}, {}]), "damaged"),
        (lambda stored: stored["files"].update({"/proc/../../etc/x": ""}), "path"),
        (lambda stored: stored["files"].update({"/a" * 5000: ""}), "path"),
        (lambda stored: stored["frames"].append([float("nan"), {}]), "out of order"),
        (lambda stored: stored.update(files={}, entries=[]), "no CPUs"),
    ],
)
def test_a_bad_capture_is_refused(tmp_path, change, reason):
    with pytest.raises(InputError, match=reason):
        open_capture(rewritten(tmp_path / "c", change))


def test_a_cut_or_oversized_capture_is_refused(tmp_path, monkeypatch):
    (tmp_path / "c").write_bytes(SAMPLE.read_bytes()[:3000])
    result = run("show", "--from", tmp_path / "c")
    assert (result.exit_code, "cut short" in result.stderr) == (2, True)
    monkeypatch.setattr(file, "MAX_BYTES", 4096)
    with pytest.raises(InputError, match="at most 4 KiB"):
        open_capture(str(SAMPLE))


def test_a_link_cannot_lead_out_of_a_capture(tmp_path):
    (tmp_path / "outside").write_text("private")
    links = {"/proc/cmdline": str(tmp_path / "outside"), "/sys/class/net/loop": "loop"}
    assert (
        discover(open_capture(rewritten(tmp_path / "c", lambda stored: stored["links"].update(links)))).host.cmdline
        is None
    )


@given(st.text("ab\n"), st.text("ab\n"))
def test_a_difference_restores_the_text(old, new):
    assert patch(old, difference(old, new)) == new


def test_nothing_is_overwritten_unasked(tmp_path):
    path = tmp_path / "c"
    path.write_text("precious")
    result = run("capture", path, "--from", "demo:gigabit")
    assert (result.exit_code, "--force" in result.stderr, path.read_text()) == (1, True, "precious")
    assert run("capture", tmp_path / "no" / "c", "--from", "demo:gigabit").exit_code == 2
    assert run("capture", path, "--force", "--from", "demo:gigabit").exit_code == 0
    assert is_capture(str(path))
    assert list(tmp_path.iterdir()) == [path]


def test_a_worker_that_libvirt_holds_with_its_iothread_is_unmovable_in_the_replay_too(tmp_path):
    bench = Bench()
    worker = bench.clone(bench.web.iothreads[0], "worker")
    (tmp_path / "c").write_bytes(take_capture(bench.system, 1, lambda topology: {}).data)
    for system in (bench.system, open_capture(str(tmp_path / "c"))):
        threads = [thread for vm in discover(system).vms for thread in vm.threads]
        assert [thread.tid for thread in threads if not thread.movable] == [worker.tid]
