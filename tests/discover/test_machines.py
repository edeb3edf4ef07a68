"""Recordings of real machines, against the answers in their index."""

import csv
import json
import os
import shutil
import subprocess
from functools import cache

import pytest
from click.testing import CliRunner

from tuitune.cli.main import tuitune
from tuitune.discover.cpu.hwloc import parse_lstopo
from tuitune.discover.inventory import discover
from tuitune.model.cpus import parse_cpus
from tuitune.recordings.opening import open_recording

UNREAD = ("pci0000*", "memory*", "irq", "virtual", "index[01]", "cpuidle", "power", "uevent", "device-tree")
UNREAD += ("*_line_*", "number_of_sets", "ways_of_*", "*_policy", "cpufreq", "acpi_cppc", "block")


@cache
def recorded(path):
    return discover(open_recording(str(path)))


@pytest.fixture
def find(machines):
    return lambda word: recorded(next(path for path in sorted(machines.rglob(f"*{word}*")) if path.is_file()))


@pytest.mark.parametrize("folder", ["sysroots", "xml", "interrupts"])
def test_every_recording_gives_the_answers_of_its_index(machines, folder):
    with open(machines / "INDEX.tsv") as index:
        rows = [row for row in csv.DictReader(index, delimiter="\t") if row["file"].startswith(folder) and row["cpus"]]
    assert rows
    for row in rows:
        result = CliRunner().invoke(tuitune, ["show", "--json", "--from", str(machines / row["file"])])
        data = json.loads(result.stdout)
        found = {
            "cpus": len(data["cpus"]),
            "l3": len({cpu["l3"] for cpu in data["cpus"]} - {None}),
            "irqs": len(data["irqs"]),
            "total": sum(irq["total"] for irq in data["irqs"]),
        }
        expected = {key: int(row[key]) for key in found if row[key]}
        assert {key: found[key] for key in expected} == expected, row["file"]
        assert all(irq["rate"] is None for irq in data["irqs"])


@pytest.mark.skipif(not shutil.which("lstopo-no-graphics"), reason="hwloc is not installed")
def test_lstopo_and_sysfs_agree_on_every_sysroot(machines, tmp_path):
    for archive in sorted((machines / "sysroots").iterdir()):
        folder = tmp_path / archive.name
        folder.mkdir()
        subprocess.run(["tar", "xf", archive, "-C", folder, *(f"--exclude={name}" for name in UNREAD)], check=True)
        root = folder if (folder / "sys").exists() else next(folder.iterdir())
        xml = subprocess.run(
            ["lstopo-no-graphics", "--disallowed", "--no-io", "--of", "xml", "-"],
            env={**os.environ, "HWLOC_FSROOT": str(root), "HWLOC_COMPONENTS": "linux,stop"},
            capture_output=True,
            text=True,
            check=True,
        ).stdout
        theirs, ours = parse_lstopo(xml).topology, recorded(archive).topology
        for field in ("cpus", "model", "l3_word", "l3_bytes", "outside_cpuset"):
            assert getattr(ours, field) == getattr(theirs, field), (archive.name, field)
        shutil.rmtree(folder)


@pytest.mark.parametrize(
    ("word", "l3_word"),
    [("7402", "CCX"), ("7551", "CCX"), ("ryzen-1600", "CCX"), ("9555", "CCD"), ("9V33X", "CCD"), ("cgroup2", "L3")],
)
def test_an_l3_is_called_a_ccd_only_where_it_is_one(find, word, l3_word):
    assert find(word).topology.l3_word == l3_word


def test_big_and_little_cores(find):
    def little(word):
        return {cpu.id for cpu in find(word).topology.cpus if cpu.kind == "E"}

    assert little("hybrid") == parse_cpus("12-19")
    assert little("gb10") == parse_cpus("0-4,10-14")
    assert little("knl") == set()


def test_odd_shapes(find):
    assert {len(core) for core in find("256ppc").topology.core_of.values()} == {4}
    assert [domain.label for domain in find("knl").topology.domains] == [f"Node {node}" for node in range(4)]
    assert find("offlines").topology.offline == {2, 5, 13, 14}
    assert find("cpusets").topology.outside_cpuset
    # Its isolcpus has only the managed_irq flag, which leaves the scheduler alone.
    assert find("isolcpus").topology.isolated == set()
    assert find("isolcpus").topology.nohz_full == parse_cpus("0-4,11-79")


def test_queues_come_from_names_where_a_recording_lists_no_interfaces(find):
    inventory = find("kni-xeon")
    assert list(inventory.queues["ens1f0"]) == list(range(104))
    assert len(inventory.queues["ens3f0v13"]) == 4
    by_name = {irq.name: irq for irq in inventory.irqs}
    assert by_name["i40e-0000:3b:00.0:fdir-TxRx-0"].queue is None
    assert by_name["i40e-ens1f0-TxRx-0"][6:9] == ("0000:3b:00.0", 1, 0)
    assert by_name["nvme0q1"].movable is False


def test_xml_of_each_version_lists_its_nics(find):
    assert find("7551").nic_by_name["eno1"].pci == "0000:11:00.0"
    assert find("9555").nic_by_name["eno6"].node == 0
    assert find("manyVFs").nic_by_name["eth1"].pci == "0000:02:00.1"
    assert "mlx5_0" not in find("7402").nic_by_name
