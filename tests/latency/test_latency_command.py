import json
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from tests.latency.support import chiplets, ideal, needs_two_cpus
from tuitune.cli.main import tuitune
from tuitune.latency import probe
from tuitune.latency.csv_file import dump_csv
from tuitune.latency.heatmap.pictures import Blocks, Numbers, whole_machine
from tuitune.latency.heatmap.report import report
from tuitune.latency.heatmap.styles import VIRIDIS, HeatStyles
from tuitune.latency.heatmap.svg import render_svg
from tuitune.latency.matrix import CacheGroup


def latency(*arguments, **options):
    return CliRunner().invoke(tuitune, ["latency", *map(str, arguments)], catch_exceptions=False, **options)


def text_of(lines):
    return ["".join(text for text, _ in line) for line in lines]


@pytest.fixture
def saved(tmp_path):
    path = tmp_path / "saved.csv"
    path.write_text(dump_csv(ideal(chiplets())))
    return path


def test_a_loaded_file_is_drawn_grouped_and_labelled(saved):
    output = latency("--load", saved).stdout
    assert "method not stated · ns, half a round trip · imported" in output
    assert "4.2× across groups" in output
    assert "CPU 4-7,12-15" in output
    assert "load-store" in latency("--load", saved, "--method", "load-store").stdout


def test_json_keeps_the_contract(saved):
    data = json.loads(latency("--load", "-", "--json", input=saved.read_text()).stdout)
    assert (data["method"], data["seconds"], data["cpus"]) == (None, None, list(range(16)))
    assert data["ns"][4][:6] == [84, 84, 84, 84, None, 20]
    assert data["groups"] == [[0, 1, 2, 3, 8, 9, 10, 11], [4, 5, 6, 7, 12, 13, 14, 15]]


def test_csv_is_the_reference_tools_and_the_rest_goes_to_standard_error(saved):
    result = latency("--load", saved, "--csv", "--cpus", "0-1,4")
    assert result.stdout == ",,\n20,,\n84,84,\n"
    assert "CPU 0-1,4" in result.stderr


def test_a_demo_shows_its_own_matrix_and_starts_no_probe(monkeypatch, tmp_path):
    monkeypatch.setattr(probe, "PROGRAM", tmp_path / "absent")
    result = latency("--from", "demo:proxmox")
    assert result.exit_code == 0
    assert "simulated" in result.stdout
    assert "× across CCDs" in result.stdout


@needs_two_cpus
def test_without_the_probe_measuring_says_what_it_lacks(monkeypatch, tmp_path):
    monkeypatch.setattr(probe, "PROGRAM", tmp_path / "absent")
    result = latency()
    assert (result.exit_code, result.stdout) == (1, "")
    assert "without a C compiler" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (["--cpus", "0"], "at least two"),
        (["--cpus", "0,8000"], "no CPU 8000"),
        (["--cpus", "3-1"], "reversed"),
        (["--csv", "--json"], "Only one"),
        (["--load", "/no/such.csv"], "No such file"),
        (["--svg", "/no/such/a.svg"], "cannot be written"),
    ],
)
def test_bad_usage(arguments, reason):
    result = latency(*arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert reason in result.stderr


def test_the_picture_replaces_no_other_kind_of_file(saved):
    before = saved.read_text()
    assert latency("--load", saved, "--svg", saved).exit_code == 2
    assert saved.read_text() == before
    assert latency("--load", saved, "--svg", saved.with_suffix(".svg")).exit_code == 0
    assert "84" in ElementTree.parse(saved.with_suffix(".svg")).getroot().itertext()


def test_names_stay_text():
    hostile = "</text><script>\x1b[2J\0"
    matrix = ideal(chiplets(model=hostile), skipped={3: hostile})
    matrix = replace(matrix, groups=(CacheGroup(hostile, matrix.groups[0].cpus), matrix.groups[1]), group_noun=hostile)
    assert not [node for node in ElementTree.fromstring(render_svg(matrix)).iter() if "script" in node.tag]
    assert "".join(text_of(report(matrix, HeatStyles(), 100, 0))).isprintable()


@given(st.integers(1, 12), st.integers(2, 6), st.integers(30, 140), st.integers(8, 50), st.booleans())
def test_the_whole_machine_fits_and_a_click_finds_the_cursor(domains, cores, width, height, half_blocks):
    matrix = ideal(chiplets(domains, cores))
    picture = whole_machine(matrix, HeatStyles(half_blocks=half_blocks), width, height)
    last = len(picture.grid.bins) - 1
    lines = text_of(picture.lines((0, last)))
    assert len(lines) <= height
    assert max(map(len, lines[1:])) <= width
    assert sorted(cpu for cpus in picture.grid.bins for cpu in cpus) == list(matrix.cpus)
    mark = ">" if isinstance(picture, Numbers) else "+" if half_blocks else "["
    y = next(y for y, line in enumerate(lines) if mark in line)
    assert picture.cell_at(lines[y].index(mark), y) == (0, last)


def test_512_cpus_keep_their_domains_apart_on_a_small_terminal():
    picture = whole_machine(ideal(chiplets(32, 8, packages=2)), HeatStyles(), 42, 18)
    assert isinstance(picture, Blocks)
    assert picture.grid.ns[0, [0, 1, 31]].tolist() == [20, 84, 200]
    assert len(picture.grid.bins) == 32


def test_a_row_never_holds_parts_of_two_domains():
    matrix = ideal(chiplets(32, 8))
    picture = whole_machine(matrix, HeatStyles(half_blocks=False), 42, 18)
    assert picture.grid.bins[1] == matrix.groups[2].cpus + matrix.groups[3].cpus


def test_estimates_look_different_with_and_without_colour():
    matrix = ideal(chiplets(2, 4, 1))
    ns = matrix.ns.copy()
    ns[0, 5] = ns[5, 0] = np.nan
    partial = replace(matrix, ns=ns)
    assert "~84" in "".join(text_of(Numbers(partial, HeatStyles(), 100, None).lines()))
    assert "~~" in "".join(text_of(Blocks(partial, HeatStyles(half_blocks=False), 30, None).lines()))
    assert Blocks(partial, HeatStyles(), 20, None).lines() != Blocks(matrix, HeatStyles(), 20, None).lines()


def test_the_scale_only_gets_lighter():
    lightness = [style.bgcolor.get_truecolor().red for style in HeatStyles(VIRIDIS).estimated]
    assert lightness == sorted(set(lightness))
