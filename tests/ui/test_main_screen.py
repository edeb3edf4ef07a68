"""The main screen, and a machine that changes or lies while it is watched."""

from pathlib import Path

import pytest
from textual import events

from tests.ui.support import app_on, cpu_point, demo_app, find, mouse, press, running, screen_text, settle, tick
from tuitune.model.text import printable
from tuitune.recordings.opening import open_recording
from tuitune.simulator.demos.catalog import DEMOS, open_demo
from tuitune.simulator.kernel.machine import kernel_of


@pytest.mark.parametrize("name", DEMOS)
async def test_every_demo_fits_the_smallest_terminal_in_ascii(name):
    async with running(demo_app(name, samples=1, ascii_only=True), size=(80, 24)) as pilot:
        chip = pilot.app.tab.view.chip
        assert chip.arrangement.height < chip.size.height
        text = screen_text(pilot.app)
        assert text.isascii()
        assert text.count("?") == text.count("? help") == 1


async def test_recordings_open_and_can_be_walked(machines):
    for path in sorted([*machines.glob("xml/*"), *machines.glob("interrupts/*.txt"), *machines.glob("sysroots/*")]):
        async with running(app_on(open_recording(str(path)), samples=0), size=(80, 24)) as pilot:
            for key in ("down", "right", "tab", "end", "o", "o", "a"):
                pilot.app.post_message(events.Key(key, None))
            await settle(pilot)
            assert "RECORDED" in screen_text(pilot.app), path
            assert "Nothing can be changed: this is a recording" in screen_text(pilot.app), path


async def test_a_small_terminal_says_what_it_needs_and_takes_no_edits():
    async with running(demo_app(), size=(60, 15)) as pilot:
        await pilot.press("x")
        assert "tuitune needs 80×24" in screen_text(pilot.app)
        assert not pilot.app.session.staged
        await pilot.resize_terminal(100, 30)
        await settle(pilot)
        assert "CCD 1" in screen_text(pilot.app)


async def test_a_disabled_action_gives_its_reason_and_the_palette_runs_the_others():
    async with running(demo_app()) as pilot:
        await pilot.press("r")
        assert "Nothing is applied." in screen_text(pilot.app)
        assert "Pause or resume" in await press(pilot, "ctrl+p", *"pause or")
        await press(pilot, "enter")
        assert pilot.app.context.sampler.is_paused


async def test_the_keys_page_has_every_key_and_mark():
    page = (Path(__file__).parents[2] / "docs" / "keys.md").read_text()
    async with running(demo_app(samples=0)) as pilot:
        names = {name for action in pilot.app.keymap.actions() for name in action.key_names}
        marks = {line[0][0] for line, _ in pilot.app.tab.legend()}
    assert [name for name in names | marks if f"`{name}`" not in page] == []


@pytest.mark.parametrize("name", ["[/][red]x", "\x1b[2J\x07\n", "日本語日本"])
async def test_a_hostile_name_stays_text(name):
    system = open_demo("proxmox", clock=lambda: 0.0)
    kernel_of(system).tasks.spawn(name, load=0.9, home=7)
    async with running(app_on(system)) as pilot:
        app, shown = pilot.app, printable(name)
        assert f"~{shown}" in screen_text(app)
        app.tab.view.sources.cursor = next(
            index for index, row in enumerate(app.tab.view.sources.rows) if row.source.pids
        )
        await tick(pilot)
        await pilot.press("t")
        await settle(pilot)
        assert f"CPUs for {shown}" in screen_text(app)
        await pilot.press("3", "enter")
        await settle(pilot)
        assert f"Staged: {shown} → 3" in screen_text(app)
        assert all(line.isprintable() for line in screen_text(app).split("\n"))


async def test_the_selection_survives_changes_and_a_move_survives_its_subject():
    system = open_demo("lab100g", clock=lambda: 0.0)
    kernel = kernel_of(system)
    async with running(app_on(system)) as pilot:
        app = pilot.app
        await mouse(pilot, "down", find(app, "iperf3", app.tab.view.sources))
        with kernel.outside():
            for name in ("aaa", "bbb"):
                kernel.tasks.spawn(name, load=1, home=2)
            kernel.set_online(11, False)
        await tick(pilot, 6)
        assert app.tab.view.state.title == "iperf3.service"
        assert "1 offline" in screen_text(app)
        await mouse(pilot, "move", cpu_point(app, 4))
        rows = app.tab.view.sources.rows
        with kernel.outside():
            kernel.tasks.exit(kernel.tasks.named("iperf3"))
            kernel.set_online(4, False)
        await tick(pilot, 3)
        assert app.tab.view.sources.rows == rows
        await mouse(pilot, "up", cpu_point(app, 3))
        await tick(pilot)
        assert not app.session.staged
        assert "iperf3" not in [row.source.label for row in app.tab.view.sources.rows]
