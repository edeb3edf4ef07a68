import time

import pytest

from tests.engine.bench import pins
from tests.ui.support import demo_app, press, running, screen_text, settle, tick
from tuitune.engine.journal import entry
from tuitune.session.session import Session


@pytest.fixture
def app(monkeypatch):
    monkeypatch.setattr(entry, "localtime", lambda _: time.gmtime(1_800_000_000))
    app = demo_app("proxmox")
    for layout in ({"nic:bond0/queue:3": "1"}, {"vm:pg/iothread": "2"}, {"vm:pg/vcpu": "spread 4-7"}):
        app.session.stage(pins(layout))
        app.session.apply()
    return app


def test_history_look(snap_compare, app):
    async def open_tab(pilot):
        await pilot.press("5")
        await settle(pilot)

    assert snap_compare(app, terminal_size=(80, 24), run_before=open_tab)


async def test_enter_reverts_back_to_the_chosen_apply(app):
    async with running(app, size=(100, 30)) as pilot:
        await pilot.press("5")
        await settle(pilot)
        await pilot.press("down")
        assert "Enter reverts apply 2 and 1 later one." in screen_text(app)
        await pilot.press("enter")
        await settle(pilot)
        await pilot.press("tab", "enter")
        await settle(pilot)
        assert app.session.applied == pins({"nic:bond0/queue:3": "1"})
        assert screen_text(app).count("reverted") >= 2


async def test_an_apply_made_elsewhere_while_paused_is_listed_and_asked_about(app):
    other = Session(app.session.system)
    async with running(app) as pilot:
        await press(pilot, "p")
        other.stage(pins({"vm:pg/iothread": "3"}))
        other.apply()
        assert "Enter reverts apply 3 and 1 later one." in await press(pilot, "5", "down")
        assert "Apply 4 was not made from this screen" in await press(pilot, "up", "enter")
        await press(pilot, "y")
        assert app.session.in_force == [1, 2, 3]


async def test_an_apply_reverted_elsewhere_while_paused_is_refused(app):
    async with running(app) as pilot:
        await press(pilot, "p", "5")
        Session(app.session.system).revert()
        assert "Apply 3 is not in force" in await press(pilot, "enter")
        assert app.session.in_force == [1, 2]


async def test_the_cursor_stays_on_its_apply_when_another_arrives(app):
    async with running(app) as pilot:
        await press(pilot, "5", "down")
        app.session.stage(pins({"vm:pg/iothread": "3"}))
        app.session.apply()
        await tick(pilot)
        assert "Enter reverts apply 2 and 2 later ones." in screen_text(app)
