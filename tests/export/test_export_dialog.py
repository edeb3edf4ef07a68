import pytest

from tests.export.support import EXAMPLES, export_demo, pins
from tests.ui.support import click, demo_app, find, running, screen_text, settle
from tuitune.layouts.layout_file import load_layout
from tuitune.model.selectors import Selector


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def staged_app(layout=None):
    app = demo_app("proxmox")
    app.session.stage(layout or load_layout(str(EXAMPLES / "proxmox.toml")))
    return app


async def press(pilot, *keys):
    for key in keys:
        await pilot.press(key)
        await settle(pilot)


async def test_previews_scrolls_and_copies_the_chosen_format():
    async with running(staged_app()) as pilot:
        await press(pilot, "e")
        assert "#!/bin/sh" in screen_text(pilot.app)
        await press(pilot, "down")
        assert "#!/bin/sh" not in screen_text(pilot.app)
        await click(pilot, find(pilot.app, "libvirt"))
        await press(pilot, "c")
        assert '<vcpupin vcpu="0" cpuset="4"/>' in screen_text(pilot.app)
        assert pilot.app.clipboard == export_demo("proxmox", "libvirt").text


async def test_saves_what_is_applied_and_asks_before_replacing_a_file(tmp_path):
    path = tmp_path / "tuitune-layout.sh"
    path.write_text("mine")
    async with running(staged_app(pins({"vm:pg/iothread": 2}))) as pilot:
        await press(pilot, "a", "e", "s", "enter")
        assert "Replace the file?" in screen_text(pilot.app)
        await press(pilot, "enter")
        assert path.read_text() == "mine"
        await press(pilot, "s", "enter", "y")
        assert "pin vm:pg/iothread 2" in path.read_text()
        assert "Saved" in screen_text(pilot.app)


async def test_a_hookscript_is_saved_under_the_typed_name_with_its_qm_line(tmp_path):
    async with running(staged_app()) as pilot:
        await press(pilot, "e", "right", "right", "right", "s", *"no/x", "enter")
        assert "cannot write no/x" in screen_text(pilot.app)
        await press(pilot, "escape", "s", *"pg.sh", "enter")
        assert "qm set 101 --hookscript local:snippets/pg.sh" in screen_text(pilot.app)
        assert "local:snippets/pg.sh" in (tmp_path / "pg.sh").read_text()


async def test_says_why_a_format_does_not_fit_and_shows_names_as_text():
    async with running(staged_app(pins({Selector("process", "[b]x"): 2}))) as pilot:
        await press(pilot, "e", "right", "right")
        assert "process:[b]x: what starts after boot" in screen_text(pilot.app)
        await press(pilot, "right", "right", "c", "s")
        assert "this layout pins none" in screen_text(pilot.app)
        assert not pilot.app.clipboard


@pytest.mark.parametrize(
    ("size", "keys"), [((120, 36), ["e"]), ((80, 24), ["e", "left", "left"])], ids=["sh", "libvirt"]
)
def test_look(snap_compare, size, keys):
    layout = pins({"nic:bond0": 1, "vm:pg/vcpu": "spread 4-7", "vm:pg/iothread": 2})
    assert snap_compare(staged_app(layout), terminal_size=size, run_before=lambda pilot: press(pilot, *keys))
