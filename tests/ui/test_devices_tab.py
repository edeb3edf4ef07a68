import pytest

from tests.discover.sysroot import CARD, Sysroot
from tests.ui.support import app_on, click, demo_app, find, press, running, screen_text, settle, tick
from tuitune.model.layout import Layout, SettingKey
from tuitune.simulator.kernel.machine import kernel_of
from tuitune.ui.dialogs.settings.editor import SettingsEditor

SMALL, WIDE = (80, 24), (140, 38)


def title(app):
    return app.query_one("TextPane").border_title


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
        assert (title(app), app.context.selection.name_of("nic")) == ("enp45s0f0np0", "enp45s0f0np0")
        assert "rx adaptive, 8 µs" in screen_text(app)
        await press(pilot, "k")
        assert title(app) == "bond0"
        await click(pilot, find(app, "tap101i0"))
        await settle(pilot)
        assert title(app) == "tap101i0"
        await press(pilot, "v", "o")
        assert (title(app), app.context.selection.cpus) == ("CPU 3", {3})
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
        pilot.app.context.stage(
            Layout(settings={SettingKey("nic", "enp45s0f0np0", "adaptive-rx"): False}), "coalescing"
        )
        await settle(pilot)
        assert "enp45s0f0np0 *" in screen_text(pilot.app)
        assert find(pilot.app, "adaptive-rx → off", pilot.app.query_one("TextPane"))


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


async def test_of_512_cpus_those_in_view_are_live_and_a_sample_moves_nothing():
    async with running(demo_app("epyc", samples=1), size=WIDE) as pilot:
        await press(pilot, "3", "v", "end", "up")
        table, drawn = pilot.app.focused, []
        top, cells = table.scroll_y, table._cells_of
        table._cells_of = lambda cpu: drawn.append(cpu) or cells(cpu)
        pilot.app.session.rates.cpus[511] = pilot.app.session.rates.cpus[511]._replace(irqs=123_000)
        pilot.app.context.changed()
        await settle(pilot)
        assert find(pilot.app, "123k", table)[1] == find(pilot.app, " 511 ", table)[1]
        assert (title(pilot.app), table.scroll_y) == ("CPU 510", top)
        assert 0 < len(drawn) <= table.size.height


async def test_a_click_in_a_scrolled_list_leaves_the_row_under_the_pointer():
    async with running(demo_app("proxmox"), size=SMALL) as pilot:
        await press(pilot, "3", "v")
        pilot.app.focused.scroll_to(y=20, animate=False)
        await settle(pilot)
        await click(pilot, point := find(pilot.app, "  22  "))
        assert (title(pilot.app), find(pilot.app, "  22  ")) == ("CPU 22", point)
