"""The probe's build. These use the build hooks directly, so they need no network."""

import os
import platform
import shutil
import subprocess
import sys
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

from tests.latency.support import CPUS, needs, needs_two_cpus
from tuitune.latency import probe
from tuitune.latency.matrix import METHODS

ROOT = Path(__file__).parents[2]
SOURCE = ROOT / "tuitune/latency/probe.c"
STRICT = ("-std=c11", "-O2", "-pthread", "-static", "-Wall", "-Wextra", "-Werror", "-pedantic")


def build_wheel(folder, **environment):
    pytest.importorskip("setuptools", minversion="77")
    for name in ("setup.py", "pyproject.toml", "README.md", "tuitune/__init__.py", "tuitune/latency/probe.c"):
        (folder / name).parent.mkdir(exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    hook = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", hook], cwd=folder, env=os.environ | environment, check=True)
    (wheel,) = folder.glob("dist/*.whl")
    with zipfile.ZipFile(wheel) as archive:
        return wheel.name, {entry.filename: entry.external_attr >> 16 for entry in archive.infolist()}


@needs("cc")
def test_one_wheel_serves_every_python_and_holds_the_program(tmp_path):
    name, modes = build_wheel(tmp_path)
    assert name.endswith(f"-py3-none-linux_{platform.machine()}.whl")
    assert modes["tuitune/latency/tuitune-probe"] & 0o100


@pytest.mark.parametrize("compiler", ["/no/such/cc", "false"])
def test_without_a_working_compiler_the_rest_is_built(tmp_path, compiler):
    _, modes = build_wheel(tmp_path, CC=compiler)
    assert "tuitune/__init__.py" in modes
    assert "tuitune/latency/tuitune-probe" not in modes


@needs("cc")
def test_it_compiles_without_a_warning():
    assert subprocess.run(["cc", *STRICT, "-fsyntax-only", SOURCE]).returncode == 0


@needs("aarch64-linux-gnu-gcc", "qemu-aarch64")
@needs_two_cpus
def test_it_builds_and_answers_on_arm64(tmp_path, monkeypatch):
    monkeypatch.setattr(probe, "DEADLINE_SECONDS", 30)
    subprocess.run(["aarch64-linux-gnu-gcc", *STRICT, "-o", tmp_path / "arm64", SOURCE], check=True)
    wrapper = tmp_path / "probe"
    wrapper.write_text(f'#!/bin/sh\nexec qemu-aarch64 {tmp_path / "arm64"} "$@"\n')
    wrapper.chmod(0o755)
    monkeypatch.setattr(probe, "PROGRAM", wrapper)
    for method in METHODS:
        with closing(probe.Probe(method)) as running:
            running.start()
            assert len(running.sample([tuple(CPUS)])[0]) == 32
