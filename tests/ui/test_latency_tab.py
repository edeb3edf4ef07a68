import time
from threading import Event

import pytest

from tests.latency.support import Replay, ideal
from tests.ui.support import demo_app, running, screen_text, settle
from tuitune.latency import measurement as latency
from tuitune.latency.cache import load_cached
from tuitune.latency.matrix import matrix_for
from tuitune.latency.pair_sampler import PairSampler
from tuitune.model.errors import TuituneError
from tuitune.ui.tabs.latency.heatmap import Heatmap


class HeldProbe(Replay):
    """Answers once, then waits to be let go."""

    def __init__(self, truth):
        super().__init__(truth)
        self.go = Event()
        self.methods = []

    def __call__(self, method, should_stop):
        self.methods.append(method)
        return self

    def sample(self, pairs):
        assert not self.asked or self.go.wait(60)
        return super().sample(pairs)

    def close(self):
        pass


@pytest.fixture
def measurable(monkeypatch):
    """A demo that passes for a live machine, with a stand-in for the probe."""
    app = demo_app("proxmox")
    system = app.session.system
    system.provenance, app.session.latency = "live", None
    system.files.read = lambda path, read=system.files.read: open_or(read, path, str(system.state_dir))
    probe = HeldProbe(ideal(app.session.inventory.topology))
    monkeypatch.setattr(latency, "Probe", probe)
    monkeypatch.setattr(latency, "held_cpus", lambda *_: {})
    yield app, probe
    probe.go.set()


def open_or(read, path, real_folder):
    if not path.startswith(real_folder):
        return read(path)
    with open(path) as file:
        return file.read()


async def until_shown(pilot, text):
    deadline = time.monotonic() + 30
    while time.monotonic() < deadline:
        if text in screen_text(pilot.app):
            return
        await pilot.pause(0.01)
    raise AssertionError(screen_text(pilot.app))


async def test_it_fills_in_live_and_escape_keeps_what_it_has(measurable):
    app, probe = measurable
    async with running(app) as pilot:
        await pilot.press("2")
        await until_shown(pilot, "Nothing has been measured")
        await pilot.press("m")
        await until_shown(pilot, "4 of 496 pairs")
        assert "s left" in screen_text(app)
        assert app.session.latency.is_estimate(2, 13)
        await pilot.press("escape")
        probe.go.set()
        await settle(pilot)
        assert "Stopped after" in screen_text(app)
        assert 4 < app.session.latency.pairs_known < 496
        assert "estimated" in screen_text(app)


async def test_each_method_is_measured_once_and_then_recalled(measurable):
    app, probe = measurable
    probe.go.set()
    async with running(app) as pilot:
        for key, method in (("m", "cas"), ("v", "load-store"), ("v", "cas")):
            await pilot.press(key)
            await settle(pilot)
            assert (app.session.latency.method, app.session.latency.pairs_known) == (method, 496)
            assert f"{method} (" in screen_text(app)
        assert "Measured just now" in screen_text(app)
    assert probe.methods == ["cas", "load-store"]
    assert load_cached(app.session.system, app.session.inventory.topology).pairs_known == 496


async def test_named_cpus(measurable):
    app, probe = measurable
    probe.go.set()
    async with running(app) as pilot:
        await pilot.press("2", "M", *"2-4", "enter")
        await until_shown(pilot, "Measured 3 pairs")
        assert app.session.latency.cpus == (2, 3, 4)


async def test_a_missing_probe_is_explained(measurable, monkeypatch):
    def absent(*_):
        raise TuituneError("no compiler")

    monkeypatch.setattr(latency, "Probe", absent)
    async with running(measurable[0]) as pilot:
        await pilot.press("m")
        await until_shown(pilot, "No compiler")


async def test_a_demo_shows_its_own_matrix_and_never_measures(monkeypatch):
    monkeypatch.setattr(latency, "Probe", None)
    async with running(demo_app("proxmox")) as pilot:
        before = pilot.app.session.latency
        await pilot.press("m")
        await until_shown(pilot, "this machine is simulated")
        assert "Simulated" in screen_text(pilot.app)
        assert pilot.app.session.latency is before


async def test_the_cursor_follows_keys_clicks_and_zooms():
    async with running(demo_app("proxmox")) as pilot:
        await pilot.press("2", "pagedown", "j", "right")
        await until_shown(pilot, "CPU 9 ↔ 2")
        assert f"{pilot.app.session.latency.between(9, 2):.1f} ns" in screen_text(pilot.app)
        await pilot.press("z")
        await until_shown(pilot, f">{pilot.app.session.latency.between(9, 2):.0f}")
        assert "CPU 9 ↔ 2" in screen_text(pilot.app)
        await pilot.press("z")
        await until_shown(pilot, "CPU 8-15,24-31")
        await pilot.click(Heatmap, offset=(16, 2))
        await until_shown(pilot, "CCD 0 ↔ CCD 1")


@pytest.mark.parametrize(("demo", "size"), [("proxmox", (120, 36)), ("epyc", (80, 24))], ids=["proxmox", "epyc"])
def test_latency_looks(snap_compare, demo, size):
    assert snap_compare(demo_app(demo), terminal_size=size, press=["2", "pagedown"])


def test_latency_looks_half_measured(snap_compare):
    app = demo_app("lab100g")
    blank = matrix_for(app.session.inventory.topology, "cas", "simulated", skipped={3: "isolated"})
    survey = PairSampler(blank, Replay(app.session.latency))
    survey.step()
    app.session.latency = survey.matrix()
    assert snap_compare(app, terminal_size=(110, 24), press=["2", "down", "down"])
