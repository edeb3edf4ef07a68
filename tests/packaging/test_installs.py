"""Each way to install gives a tuitune that does its main job outside the checkout. These need a package index."""

import json
import os
import shutil
import subprocess
import sys
import time
import uuid
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]


def run(*command, status=0, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **{"cwd": "/"} | options)
    assert result.returncode == status, result.stdout + result.stderr
    return result


@pytest.fixture
def source(tmp_path):
    """The working tree as a repository of its own, with nothing built."""
    copy = tmp_path / "source"
    copy.mkdir()
    ignore = shutil.ignore_patterns(".*", "build", "dist", "*.egg-info", "__pycache__", "*.so", "tests", "snapshots")
    shutil.copytree(CHECKOUT, copy, ignore=ignore, dirs_exist_ok=True)
    shutil.copy(CHECKOUT / ".gitignore", copy)
    git = ("git", "-C", copy, "-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false")
    for step in (["init"], ["add", "."], ["commit", "--message", "Copy"]):
        run(*git, *step)
    return copy


@pytest.fixture
def install(tmp_path):
    """Installs into a new environment and returns its `tuitune`."""

    def install(requirement, **environment):
        folder = tmp_path / "environment"
        run(sys.executable, "-m", "venv", "--without-pip", folder)
        pip = (sys.executable, "-m", "pip", "--python", folder / "bin/python")
        run(*pip, "install", "--no-compile", requirement, env=os.environ | environment)
        return folder / "bin/tuitune"

    return install


@pytest.fixture
def sleeper(tmp_path):
    """A process with a name that nothing else has."""
    program = tmp_path / uuid.uuid4().hex[:12]
    shutil.copy("/bin/sh", program)
    with subprocess.Popen([program, "-c", "read line"], stdin=subprocess.PIPE) as process:
        yield program.name, process.pid


def opens_the_demo(tuitune, socket):
    tmux = ("tmux", "-f", "/dev/null", "-S", socket)
    run(*tmux, "new-session", "-d", "-x", 120, "-y", 40, f"{tuitune} demo; read line")
    try:
        deadline = time.monotonic() + 120
        while "CCD 1" not in (screen := run(*tmux, "capture-pane", "-p").stdout):
            assert time.monotonic() < deadline, screen
            time.sleep(0.2)
    finally:
        run(*tmux, "kill-server")


def pins_reverts_and_exports(tuitune, sleeper, folder):
    name, pid = sleeper
    original = os.sched_getaffinity(pid)
    cpu = max(original)
    assert cpu in [entry["id"] for entry in json.loads(run(tuitune, "show", "--json").stdout)["cpus"]]
    run(tuitune, "pin", f"process:{name}", cpu)
    assert os.sched_getaffinity(pid) == {cpu}
    run(tuitune, "export", "-o", folder / "layout.sh")
    run(tuitune, "revert")
    assert os.sched_getaffinity(pid) == original
    script = ("env", f"TUITUNE_RUN_DIR={folder}/run", "sh", folder / "layout.sh")
    run(*script)
    assert os.sched_getaffinity(pid) == {cpu}
    run(*script, "revert")
    assert os.sched_getaffinity(pid) == original


def measures(tuitune):
    pair = sorted(os.sched_getaffinity(0))[:2]
    matrix = json.loads(run(tuitune, "latency", "--json", "--cpus", ",".join(map(str, pair))).stdout)
    assert matrix["cpus"] == pair
    assert matrix["ns"][0][1] > 0


def test_one_wheel_serves_every_python_and_needs_no_compiler(source, install, sleeper, tmp_path):
    # By way of the source archive, which must therefore be complete.
    run(sys.executable, "-m", "build", "--outdir", tmp_path / "dist", source)
    (wheel,) = (tmp_path / "dist").glob("*.whl")
    assert wheel.name.split("-")[2:4] in (["py3", "none"], ["cp311", "abi3"])
    shutil.rmtree(source)
    tuitune = install(wheel, CC="/no/compiler")
    pins_reverts_and_exports(tuitune, sleeper, tmp_path)
    measures(tuitune)
    opens_the_demo(tuitune, tmp_path / "tmux")


def test_an_install_from_git(source, install, sleeper, tmp_path):
    tuitune = install(f"git+file://{source}")
    shutil.rmtree(source)
    pins_reverts_and_exports(tuitune, sleeper, tmp_path)
    measures(tuitune)
    opens_the_demo(tuitune, tmp_path / "tmux")


def test_without_a_compiler_only_measuring_is_missing(source, install, sleeper, tmp_path):
    tuitune = install(source, CC="/no/compiler")
    pins_reverts_and_exports(tuitune, sleeper, tmp_path)
    refusal = run(tuitune, "latency", status=1).stderr
    assert "compiler" in refusal
    assert "Traceback" not in refusal
