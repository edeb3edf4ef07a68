import json

import pytest
from click.testing import CliRunner

from tests.recordings.test_recordings import INTERRUPTS, XML
from tuitune.cli.main import tuitune
from tuitune.model.cpus import parse_cpus
from tuitune.simulator.demos.catalog import DEMOS
from tuitune.wording.facts import brief_cpus


def run(*arguments):
    result = CliRunner().invoke(tuitune, [*map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_the_json_contract():
    data = json.loads(run("show", "--json", "--from", "demo:proxmox"))
    assert data["source"] == "simulated"
    assert data["cpus"][24].items() >= {"id": 24, "core": 8, "l3": 1, "node": 0, "package": 0}.items()
    busiest = max(data["irqs"], key=lambda irq: irq["rate"])
    assert (busiest["nic"], busiest["queue"], busiest["movable"]) == ("enp45s0f0np0", 3, True)
    assert set(busiest["effective"]) <= set(busiest["allowed"])
    assert busiest["total"] > 0
    assert ("enp45s0f0np0", "0000:2d:00.0", "mlx5_core") in [
        (nic["name"], nic["pci"], nic["driver"]) for nic in data["nics"]
    ]
    [vm] = data["vms"]
    roles = [(thread["role"], thread["index"]) for thread in vm["threads"] if thread["role"] in ("vcpu", "iothread")]
    assert sorted(roles) == [("iothread", 0), *(("vcpu", index) for index in range(4))]
    assert vm["threads"][0]["allowed"] == list(range(32))


@pytest.mark.parametrize("name", DEMOS)
def test_the_text_is_short_and_says_that_it_is_simulated(name):
    lines = run("show", "--from", f"demo:{name}").splitlines()
    assert lines[0].startswith("SIMULATED")
    assert len(lines) < 160
    assert max(map(len, lines)) <= 100


def test_faults_are_spelled_out_and_all_lists_everything():
    text = run("show", "--all", "--from", "demo:newbuild")
    assert "x4" in text
    assert "degraded from" in text
    assert "°C · hot" in text
    assert "enp1s0f0np0 queue 11" in text


def test_what_a_source_lacks_is_unknown_and_names_stay_text(tmp_path):
    path = tmp_path / "interrupts"
    path.write_text(INTERRUPTS.replace("eth0-TxRx-1", "\x1b[2Jboo"))
    data = json.loads(run("show", "--json", "--from", path))
    assert [cpu["core"] for cpu in data["cpus"]] == [None, None]
    assert [data["irqs"][0][key] for key in ("allowed", "effective", "movable", "rate")] == [None] * 4
    assert (data["irqs"][0]["total"], data["nics"], data["vms"]) == (4000000010, [], [])
    text = run("show", "--all", "--from", path)
    assert "\\x1b[2Jboo" in text
    assert "Unknown" in text.splitlines()[-1]


def test_a_layout_exports_from_a_bare_recording(tmp_path):
    (tmp_path / "interrupts").write_text(INTERRUPTS)
    (tmp_path / "layout.toml").write_text('version = 1\n[pin]\n"nic:eth0/queue:1" = "2"\n')
    assert "eth0" in run("export", tmp_path / "layout.toml", "--from", tmp_path / "interrupts")


def test_xml_shows_its_nics(tmp_path):
    (tmp_path / "machine.xml").write_text(XML)
    assert "0000:01:00.0 · node 2" in run("show", "--from", tmp_path / "machine.xml")


def test_long_cpu_lists_are_shortened():
    assert brief_cpus(parse_cpus("0-7,256-263")) == "0-7,256-263"
    assert brief_cpus(frozenset(range(1, 104, 2))) == "1,3,…,103"
    assert brief_cpus(frozenset({0, *range(3, 104, 2)})) == "0,3,5,7,9,11,13,… (52)"
