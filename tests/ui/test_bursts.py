"""Input that arrives all at once, and windows of any size."""

import random

import pytest
from textual import events

from tests.engine.bench import pins
from tests.settings.support import layout
from tests.ui.support import burst, click_events, demo_app, find, key_events, press, running, settle
from tuitune.ui.control.workers import Operation, OperationKind


@pytest.fixture
async def pilot():
    app = demo_app()
    app.session.stage(pins({"vm:pg/iothread": "2"}))
    app.session.apply()
    async with running(app) as pilot:
        yield pilot


def dialogs(app):
    return [type(screen).__name__ for screen in app.screen_stack[1:]]


async def test_a_double_click_outside_the_command_palette_closes_it_once(pilot):
    await press(pilot, "ctrl+p")
    await burst(pilot, *click_events((1, 0)), *click_events((1, 0)))
    assert dialogs(pilot.app) == []


async def test_the_command_palette_runs_what_was_typed_ahead(pilot):
    assert "PAUSED" in await burst(pilot, *key_events("ctrl+p", *"pause", "enter"))


@pytest.mark.parametrize(
    ("keys", "in_force"), [("enter right enter", [1]), ("right enter enter", []), ("n y", [1]), ("escape escape", [1])]
)
async def test_a_question_takes_one_answer(pilot, keys, in_force):
    await press(pilot, "R")
    await burst(pilot, *key_events(*keys.split()))
    assert (dialogs(pilot.app), pilot.app.session.in_force) == ([], in_force)


async def test_a_click_on_cancel_is_not_overtaken_by_a_key(pilot):
    await press(pilot, "R")
    cancel = find(pilot.app, "Cancel")
    await burst(pilot, *click_events(cancel), *key_events("y"), *click_events(cancel))
    assert (dialogs(pilot.app), pilot.app.session.in_force) == ([], [1])


async def test_a_paste_comes_before_the_enter_that_follows_it(pilot):
    await burst(pilot, *key_events("t"), events.Paste("4-5\n"), *key_events("enter"))
    assert pilot.app.session.staged == pins({"nic:bond0": "4-5"})


async def test_a_tab_and_the_editor_are_opened_and_used_in_one_burst(pilot):
    keys = ["3", "k", "enter", "enter", "j", "j", "enter", "1", "enter", "j", "enter", "2", "enter", "escape"]
    await burst(pilot, *key_events(*keys))
    assert pilot.app.session.staged == layout("[nic.bond0]\nadaptive-rx = false\nrx-usecs = 1\ntx-usecs = 2")
    assert dialogs(pilot.app) == []


async def test_a_question_answered_while_the_machine_is_locked_changes_nothing(pilot):
    await press(pilot, "R")
    trial = pilot.app.context.workers.operation = Operation(OperationKind.TRIAL)
    assert "Wait for the trial" in await press(pilot, "y")
    assert (pilot.app.context.workers.operation, pilot.app.session.in_force) == (trial, [1])


@pytest.mark.parametrize("keys", ["c", "c enter", "s", "e", "R", "t", "f1", "ctrl+p", "2", "3", "4", "5"])
async def test_any_view_survives_any_size(pilot, keys):
    before = await press(pilot, *keys.split())
    for size in ((22, 24), (20, 5), (8, 30), (1, 1), (120, 36)):
        await pilot.resize_terminal(*size)
        await settle(pilot)
    assert await press(pilot) == before


@pytest.mark.parametrize("seed", range(3))
async def test_random_bursts_leave_it_running(pilot, seed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    chance = random.Random(seed)
    keys = [*"12345arRuyctxvowzn", "f1", "slash", "ctrl+p", "tab", "end", *["enter", "escape", "right", "down"] * 3]
    for _ in range(10):
        pending = []
        for _ in range(12):
            point = (chance.randrange(120), chance.randrange(34))
            is_click = chance.random() < 0.2
            pending += click_events(point) + click_events(point) if is_click else key_events(chance.choice(keys))
        await burst(pilot, *pending)
        assert pilot.app.is_running
