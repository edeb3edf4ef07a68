import pytest

from tests.settings.support import layout, machine
from tests.ui.support import app_on, demo_app, press, running, screen_text, settle, tick
from tuitune.model.layout import Layout
from tuitune.model.selectors import Selector
from tuitune.simulator.kernel.machine import kernel_of
from tuitune.simulator.kernel.ports import Card
from tuitune.ui.control.selection import Selection
from tuitune.ui.dialogs.settings.editor import SettingsEditor


async def edit(pilot, section, subject, row):
    pilot.app.views.settings(section, subject)
    await pilot.pause()
    await press(pilot, *["down"] * [each.label for each in pilot.app.screen.rows].index(row))


def words(app):
    """The screen as one line, so that wrapping does not matter."""
    frame = app.screen.query_one("#settings").region
    return " ".join(" ".join(line[frame.x : frame.right] for line in screen_text(app).splitlines()).split())


async def test_c_opens_the_selected_nic_or_core():
    async with running(app := demo_app()) as pilot:
        app.context.selection = Selection((Selector("nic", "bond0"),))
        await press(pilot, "c")
        assert app.screen.page.subject == "bond0"
        await press(pilot, "escape")
        app.context.selection = Selection(cpus=frozenset({2}))
        await press(pilot, "c")
        assert app.screen.page.subject == "2,18"


async def test_a_bond_is_edited_applied_and_reverted_from_the_keyboard():
    async with running(app := demo_app()) as pilot:
        ports = kernel_of(app.session.system).ports.values()
        await edit(pilot, "nic", "bond0", "adaptive-rx")
        await press(pilot, "enter", "j", "j", "enter", "1", "enter")
        assert app.session.staged == layout("[nic.bond0]\nadaptive-rx = false\nrx-usecs = 1")
        assert "rx-usecs 8 → 1" in words(app)
        assert [port.values["rx-usecs"] for port in ports] == [8, 8]
        await press(pilot, "a")
        assert [(port.values["adaptive-rx"], port.values["rx-usecs"]) for port in ports] == [(0, 1), (0, 1)]
        await press(pilot, "r")
        assert [(port.values["adaptive-rx"], port.values["rx-usecs"]) for port in ports] == [(1, 8), (1, 8)]


async def test_an_edit_can_be_switched_back_unstaged_and_undone():
    async with running(app := demo_app()) as pilot:
        await edit(pilot, "nic", "bond0", "adaptive-rx")
        for keys, is_staged in [("enter", True), ("enter", False), ("u", True), ("x", False), ("u", True)]:
            await press(pilot, keys)
            assert bool(app.session.staged) == is_staged


async def test_a_value_that_the_driver_does_not_take_is_explained_and_not_staged():
    async with running(app := demo_app("gigabit")) as pilot:
        await edit(pilot, "nic", "eth0", "rx-usecs")
        await press(pilot, "enter", "5", "enter")
        await tick(pilot)
        assert "what igb takes: 10 to 10000 µs" in words(app)
        await press(pilot, "backspace", "3")
        assert "a mode of igb, not a time: dynamic, conservative" in words(app)
        await press(pilot, "escape", "end", "enter")
        assert isinstance(app.screen, SettingsEditor)
        assert "vfs: not supported by this driver" in words(app)
        assert app.session.staged == Layout()


async def test_the_calculator_reproduces_the_gigabit_router_and_follows_typing():
    async with running(app := demo_app("gigabit")) as pilot:
        await edit(pilot, "nic", "eth0", "tx-usecs")
        assert all(part in words(app) for part in ("Full frame 74 µs", "148–172 µs", "an interrupt for every frame"))
        await press(pilot, "w")
        assert app.session.staged == layout("[nic.eth0]\ntx-usecs = 150")
        assert "150 → at most 6.67k irq/s a queue · inside the window" in words(app)
        await press(pilot, *["down"] * 4, "enter", *"1500")
        assert "Full frame 12.3 µs" in words(app)


async def test_the_calculator_offers_no_delay_that_would_interrupt_more_often():
    async with running(app := demo_app("lab100g")) as pilot:
        await edit(pilot, "nic", "enp1s0f0np0", "rx-usecs")
        assert "no saving" in words(app)
        await press(pilot, "w")
        assert "nothing is staged" in words(app)
        assert app.session.staged == Layout()


async def test_a_sibling_that_undoes_an_idle_limit_is_noted():
    async with running(app := demo_app()) as pilot:
        await edit(pilot, "host", "", "halt-poll-ns")
        await press(pilot, "t", *"1-2", "enter", "enter", "0", "enter")
        assert app.session.staged == layout('[cpu."1-2"]\nmax-idle-latency-us = 0')
        assert "An SMT sibling keeps these states" in words(app)


async def test_a_vf_in_a_running_vm_is_refused():
    async with running(app := demo_app("sriov")) as pilot:
        await edit(pilot, "vf", "enp3s0f0np0/0", "driver")
        await press(pilot, "enter")
        await tick(pilot)
        assert "from the running VM guest" in words(app)
        assert app.session.staged == Layout()


async def test_the_mouse_turns_pages_and_edits():
    async with running(app := demo_app()) as pilot:
        await edit(pilot, "host", "", "halt-poll-ns")
        await pilot.click("#pages", offset=(2, 2))
        await pilot.double_click("#settings", offset=(2, 1))
        await settle(pilot)
        assert app.session.staged == layout("[nic.bond0]\nadaptive-tx = false")


async def test_a_page_whose_device_goes_gives_way_and_names_stay_text():
    kernel = machine()
    kernel.add_port("[b]\x1b[2J", "0000:09:00.0", Card(total_vfs=2))
    functions = kernel.sriov["[b]\x1b[2J"]
    functions.enable(1)
    async with running(app := app_on(kernel.system)) as pilot:
        await edit(pilot, "vf", "[b]\x1b[2J/0", "vlan")
        assert "[b]\\x1b[2J VF 0" in screen_text(app)
        with kernel.outside():
            functions.enable(0)
        await tick(pilot, 12)
        assert app.screen.page.section == "cpu"


async def test_the_live_rate_is_that_of_the_timer_above_it():
    async with running(app := demo_app("gigabit")) as pilot:
        app.context.selection = Selection((Selector("nic", "eth0"),))
        await press(pilot, "c")
        assert "125 → at most 8.00k irq/s" in screen_text(app)
        assert "8.00k irq/s on the busiest queue · 1.6 packets" in screen_text(app)


async def test_capital_c_clears_a_core_for_the_thread_that_is_selected():
    async with running(app := demo_app("dpdk")) as pilot:
        app.context.selection = Selection((Selector("vm", "guest", "vcpu", "1"),), frozenset({1}))
        await press(pilot, "C", "a")
        [guest] = app.session.inventory.vms
        assert [thread.vcpu for thread in guest.threads if thread.allowed & {1, 17}] == [1]


async def test_capital_c_clears_whole_cores():
    async with running(app := demo_app()) as pilot:
        app.context.selection = Selection(cpus=frozenset({5}))
        await press(pilot, "C")
        assert app.session.staged == layout('[cpu."5,21"]\nclear = true')
        await press(pilot, "a")
        assert app.session.inventory.host.default_irq_cpus.isdisjoint({5, 21})


@pytest.mark.parametrize(
    ("demo", "size", "page", "keys"),
    [
        pytest.param("gigabit", (112, 32), ("nic", "eth0", "tx-usecs"), ["w"], id="calculator"),
        pytest.param("proxmox", (80, 24), ("nic", "bond0", "rx-usecs"), ["enter", "1"], id="small"),
        pytest.param("proxmox", (100, 30), ("cpu", "1-2", "max-idle-latency-us"), ["enter", "0", "enter"], id="cpus"),
    ],
)
def test_settings_editor(snap_compare, demo, size, page, keys):
    async def prepare(pilot):
        await edit(pilot, *page)
        await press(pilot, *keys)

    assert snap_compare(demo_app(demo), terminal_size=size, run_before=prepare)
