import time

import pytest

from tests.engine.bench import pins
from tests.ui.support import demo_app, running, screen_text, settle
from tuitune.engine.journal import entry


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
