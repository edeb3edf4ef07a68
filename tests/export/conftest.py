from functools import partial

import pytest

from tests.export.support import export_here, pins, run


@pytest.fixture(autouse=True)
def run_dir(tmp_path, monkeypatch):
    path = tmp_path / "run"
    monkeypatch.setenv("TUITUNE_RUN_DIR", str(path))
    return path


@pytest.fixture
def script(tmp_path):
    """Exports pins for this machine, and returns a function that runs the script."""

    def script(placements, shell="dash", **changes):
        path = tmp_path / "tune.sh"
        path.write_text(export_here(pins(placements), **changes).text)
        return partial(run, shell, path, cwd=tmp_path)

    return script
