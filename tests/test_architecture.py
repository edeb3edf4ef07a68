"""docs/architecture.md stays true: its paths exist, and its diff really adds a setting."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGE = (ROOT / "docs/architecture.md").read_text()
(DIFF,) = re.findall(r"```diff\n(.*?)```", PAGE, re.DOTALL)

LAYOUT = "version = 1\n[host]\nhalt-poll-ns-grow = 4\n"
FILE = "/sys/module/kvm/parameters/halt_poll_ns_grow"
ROUND_TRIP = f"""
from tuitune.engine.executor import apply_layout
from tuitune.engine.revert import revert
from tuitune.layouts.layout_file import load_layout
from tuitune.simulator.demos.catalog import open_demo

system = open_demo("gigabit")
for step in (lambda: apply_layout(system, load_layout("grow.toml")), lambda: revert(system)):
    assert step().ok
    print(system.files.text({FILE!r}))
"""


@pytest.fixture(scope="module")
def patched(tmp_path_factory):
    """Runs Python beside a copy of the source that has the page's diff."""
    folder = tmp_path_factory.mktemp("patched")
    shutil.copytree(ROOT / "tuitune", folder / "tuitune")
    subprocess.run(["git", "apply"], input=DIFF, text=True, cwd=folder, check=True)
    (folder / "grow.toml").write_text(LAYOUT)
    return lambda *arguments: subprocess.check_output([sys.executable, *arguments], cwd=folder, text=True)


def test_the_diff_is_of_three_files():
    assert len(re.findall(r"^\+\+\+ b/tuitune/", DIFF, re.MULTILINE)) == DIFF.count("\n+++ ") == 3


def test_the_new_setting_is_applied_and_reverted(patched):
    assert patched("-c", ROUND_TRIP).split() == ["4", "2"]


def test_the_new_setting_is_shown_and_exported(patched):
    shown = patched("-m", "tuitune", "show", "--json", "--from", "demo:gigabit")
    assert json.loads(shown)["host"]["halt_poll_ns_grow"] == 2
    script = patched("-m", "tuitune", "export", "grow.toml", "--from", "demo:gigabit")
    assert [line for line in script.splitlines() if {FILE, "4"} <= set(line.split())]


def test_the_page_names_every_package_and_only_paths_that_exist():
    packages = {path.parent.name for path in ROOT.glob("tuitune/*/__init__.py")}
    assert {name for name in packages if f"| `{name}` |" not in PAGE} == set()
    paths = re.findall(rf"`((?:{'|'.join(packages)})/[\w/.]*)`", PAGE)
    assert paths
    assert [path for path in paths if not (ROOT / "tuitune" / path).exists()] == []
