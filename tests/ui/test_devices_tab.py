import pytest

from tests.discover.sysroot import CARD, Sysroot
from tests.ui.support import app_on, click, demo_app, find, running, screen_text, settle, tick
from tuitune.model.layout import Layout, SettingKey
from tuitune.simulator.kernel.machine import kernel_of
from tuitune.ui.dialogs.settings.editor import SettingsEditor
from tuitune.ui.tabs.devices.details import Details

SMALL, WIDE = (80, 24), (140, 38)


async def press(pilot, *keys):
    for key in keys:
        await pilot.press(key)
        await settle(pilot)


def title(app):
    return app.query_one(Details).border_title


@pytest.mark.parametrize(
    ("demo", "size", "keys"),
    [("proxmox", WIDE, "3"), ("newbuild", SMALL, "3"), ("sriov", SMALL, "3 down"), ("proxmox", SMALL, "3 v o")],
    ids=["wide", "faults", "vf", "cpus"],
)
def test_devices_look(snap_compare, demo, size, keys):
    assert snap_compare(demo_app(demo), terminal_size=size, run_before=lambda pilot: press(pilot, *keys.split()))


async def test_it_opens_on_the_busiest_port_and_follows_keys_and_clicks():
    async with running(demo_app("proxmox"), size=WIDE) as pilot:
        app = pilot.app
        await press(pilot, "3")
        assert (title(app), app.selection.nic) == ("enp45s0f0np0", "enp45s0f0np0")
        assert "rx adaptive, 8 µs" in screen_text(app)
        await press(pilot, "k")
        assert title(app) == "bond0"
        await click(pilot, find(app, "tap101i0"))
        await settle(pilot)
        assert title(app) == "tap101i0"
        await press(pilot, "v", "o")
        assert (title(app), app.selection.cpus) == ("CPU 3", {3})
        assert "enp45s0f0np0 queue 3 at" in screen_text(app)


async def test_a_small_screen_reaches_the_last_queue_and_the_cpus():
    async with running(demo_app("proxmox"), size=SMALL) as pilot:
        await press(pilot, "3", "tab", "end")
        assert "│  31 " in screen_text(pilot.app)
        assert "squeezes" not in screen_text(pilot.app)
        await press(pilot, "v")
        assert "squeezes" in screen_text(pilot.app)


@pytest.mark.parametrize(("keys", "subject"), [("enter", "enp3s0f0np0"), ("down c", "VF 0"), ("v down enter", "1,17")])
async def test_the_editor_opens_on_what_is_under_the_cursor(keys, subject):
    async with running(demo_app("sriov"), size=WIDE) as pilot:
        await press(pilot, "3", *keys.split())
        assert isinstance(pilot.app.screen, SettingsEditor)
        assert find(pilot.app, subject, pilot.app.screen.query_one("#heading"))


async def test_staged_settings_are_marked():
    async with running(demo_app("proxmox"), size=WIDE) as pilot:
        await press(pilot, "3")
        pilot.app.stage(Layout(settings={SettingKey("nic", "enp45s0f0np0", "adaptive-rx"): False}), "coalescing")
        await settle(pilot)
        assert "enp45s0f0np0 *" in screen_text(pilot.app)
        assert find(pilot.app, "adaptive-rx → off", pilot.app.query_one(Details))


async def test_the_cursor_keeps_its_place_while_the_machine_changes():
    async with running(demo_app("proxmox"), size=WIDE) as pilot:
        kernel = kernel_of(pilot.app.session.system)
        await press(pilot, "3", "v", *["down"] * 5)
        with kernel.outside():
            kernel.set_online(2, False)
            kernel.ports["enp45s0f1np1"].set_link(False)
        await tick(pilot, 2)
        assert title(pilot.app) == "CPU 5"
        assert " down " in screen_text(pilot.app)


async def test_a_recording_has_no_rates_and_its_names_stay_text():
    root = Sysroot()
    root.nic("[b]\x1bx", root.function(CARD))
    root.irqs("eth0-TxRx-0", pci=CARD)
    async with running(app_on(root.system), size=SMALL) as pilot:
        await press(pilot, "3")
        assert screen_text(pilot.app).count("[b]\\x1bx") == 2
        assert "Rates are unknown" in screen_text(pilot.app)
