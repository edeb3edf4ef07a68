import os
from pathlib import Path

import pytest


def pytest_configure(config):
    # The lab loads no plugins, because importing is slow under emulation.
    if not config.pluginmanager.has_plugin("textual-snapshot"):
        return
    from hypothesis import HealthCheck, settings
    from pytest_textual_snapshot import SVGImageExtension

    quick = {"deadline": None, "max_examples": 60, "suppress_health_check": list(HealthCheck)}
    settings.register_profile("seeded", derandomize=True, database=None, **quick)
    settings.load_profile("seeded")
    # syrupy has no option for where snapshots live.
    SVGImageExtension.dirname = classmethod(
        lambda _, *, test_location: str(config.rootpath / "snapshots" / test_location.basename)
    )


@pytest.fixture(autouse=True)
def state_dir(tmp_path, monkeypatch):
    """Keeps every test away from this machine's journal."""
    path = tmp_path / "state"
    monkeypatch.setenv("TUITUNE_STATE_DIR", str(path))
    return path


@pytest.fixture(scope="session")
def machines():
    """Recordings of real machines, which belong to their authors and are not in this repository."""
    folder = os.environ.get("TUITUNE_MACHINES")
    if not folder:
        pytest.skip("TUITUNE_MACHINES names no folder of recorded machines")
    return Path(folder)
