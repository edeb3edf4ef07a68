"""Moving things on the Map with the mouse and the keys."""

import re

import pytest
from textual import events
from textual.geometry import Offset

from tests.ui.support import click, cpu_point, demo_app, drag, find, mouse, press, running, screen_text, settle, tick


@pytest.fixture
async def pilot():
    async with running(demo_app()) as pilot:
        yield pilot


def staged(app):
    return {str(selector): str(placement) for selector, placement in app.session.staged.pins.items()}


def source(app, text):
    return find(app, text, app.tab.view.sources)


async def select(pilot, text):
    await pilot.press("slash", *text, "enter")
    await settle(pilot)


async def test_a_drag_stages_a_hardware_thread_a_core_or_a_box(pilot):
    app = pilot.app
    await drag(pilot, source(app, "queue 3"), cpu_point(app, 17))
    await drag(pilot, source(app, "IOThread"), cpu_point(app, 18, rows_below=2))
    await drag(pilot, source(app, "vCPUs"), find(app, "CCD 0", app.tab.view.chip))
    assert staged(app) == {
        "nic:enp45s0f0np0/queue:3": "17",
        "vm:pg/iothread:iothread-virtioscsi0": "2,18",
        "vm:pg/vcpu": "spread 3-6",
    }
    assert "pg vCPU 3*" in screen_text(app)
    assert "Staged · 6" in screen_text(app)
    assert not app.session.entries


async def test_a_label_on_the_map_can_be_dragged(pilot):
    app = pilot.app
    await drag(pilot, find(app, "pg vCPU 1", app.tab.view.chip), cpu_point(app, 7))
    assert staged(app) == {"vm:pg/vcpu:1": "7"}


async def test_a_drag_shows_the_cost_at_the_pointer_beside_the_present_one(pilot):
    app = pilot.app
    await mouse(pilot, "down", source(app, "IOThread"))
    await mouse(pilot, "move", cpu_point(app, 2))
    there, now = (app.session.latency.between(cpu, 3) for cpu in (2, 10))
    assert f"Moving pg IOThread to CPU 2: {there:.0f} ns from enp45s0f0np0 q3 (now {now:.0f} ns)" in screen_text(app)


async def test_distances_are_words_until_something_is_measured(pilot):
    app = pilot.app
    app.session.latency = None
    await mouse(pilot, "down", source(app, "IOThread"))
    await mouse(pilot, "move", cpu_point(app, 2))
    assert "same L3 to enp45s0f0np0 q3 (now same node)" in screen_text(app)
    assert " ns" not in screen_text(app)


async def test_escape_or_a_release_outside_the_map_stages_nothing(pilot):
    app = pilot.app
    await mouse(pilot, "down", source(app, "queue 3"))
    await mouse(pilot, "move", cpu_point(app, 1))
    await pilot.press("escape")
    await mouse(pilot, "up", cpu_point(app, 1))
    await drag(pilot, source(app, "queue 3"), (5, 0))
    await click(pilot, cpu_point(app, 1))
    assert staged(app) == {}


async def test_click_then_click(pilot):
    app = pilot.app
    await click(pilot, source(app, "vCPU 2"))
    await click(pilot, cpu_point(app, 9))
    await click(pilot, cpu_point(app, 11))
    assert staged(app) == {"vm:pg/vcpu:2": "9"}


async def test_keys_alone_pick_up_widen_and_drop(pilot):
    await pilot.press("j", "j", "enter", "h", "enter")
    assert staged(pilot.app) == {"nic:enp45s0f0np0/queue:3": "2"}
    await pilot.press("enter", "w", "left", "enter")
    assert staged(pilot.app) == {"nic:enp45s0f0np0/queue:3": "1,17"}


async def test_marked_sources_are_dealt_out_together(pilot):
    await select(pilot, "vcpu 0")
    await pilot.press("escape", "space", "space", "t", *"spread 12-15", "enter")
    await settle(pilot)
    assert staged(pilot.app) == {"vm:pg/vcpu:0": "12", "vm:pg/vcpu:1": "13"}


async def test_a_burst_of_keys_keeps_its_order_through_the_filter_and_the_prompt(pilot):
    for key in ("slash", *"iothx", "backspace", "enter", "t", "1", "3", "backspace", "2", "enter", "x", "u"):
        pilot.app.post_message(events.Key(key, key if len(key) == 1 else None))
    await settle(pilot)
    assert list(staged(pilot.app).items()) == [("vm:pg/iothread:iothread-virtioscsi0", "12")]


async def test_a_bad_cpu_list_keeps_the_prompt_open_with_the_reason(pilot):
    await pilot.press("t", *"7-99", "enter")
    await settle(pilot)
    assert "CPU 32-99 is not online" in screen_text(pilot.app)
    assert staged(pilot.app) == {}


async def test_unpin_undo_redo_and_unstage(pilot):
    app = pilot.app
    await pilot.press("x")
    assert staged(app) == {"nic:bond0": "any"}
    await pilot.press("u")
    assert staged(app) == {}
    await pilot.press("U")
    assert staged(app) == {"nic:bond0": "any"}
    await pilot.press("shift+tab", "x")
    assert staged(app) == {}
    await pilot.press("down", "x")
    assert staged(app) == {"nic:enp45s0f0np0": "any"}


async def test_what_cannot_move_says_why_before_a_drag(pilot):
    app = pilot.app
    await select(pilot, "nvme0q1")
    assert "cannot move: kernel-managed" in screen_text(app)
    await drag(pilot, source(app, "  nvme0q1 "), cpu_point(app, 1))
    await pilot.press("enter")
    assert staged(app) == {}
    assert not app.tab.view.state.is_moving


async def test_a_link_by_hand_makes_a_path(pilot):
    app = pilot.app
    await pilot.press("space")
    await select(pilot, "pveproxy")
    await pilot.press("L")
    await tick(pilot, 2)
    assert [(path.nic, path.consumer) for path in app.session.inventory.paths if "hand" in path.via] == [
        ("bond0", "unit:pveproxy.service")
    ]


async def test_epyc_is_all_in_view_and_zooms_to_one_box():
    async with running(demo_app("epyc", samples=1), size=(160, 50)) as pilot:
        app, chip = pilot.app, pilot.app.tab.view.chip
        assert {chip.target_at(Offset(*cpu_point(app, cpu))).cpu for cpu in range(512)} == set(range(512))
        await pilot.press("tab", "home", "pagedown", "z")
        await settle(pilot)
        assert set(chip.arrangement.positions) == app.session.inventory.topology.domains[1].cpus
        await pilot.press("escape")
        assert len(chip.arrangement.positions) == 512


async def test_a_vm_is_picked_up_onto_a_box_and_one_cpu_says_that_it_would_not_fit(pilot):
    app = pilot.app
    await select(pilot, "pg")
    assert "Moving VM pg to CCD 0" in await press(pilot, "enter")
    assert "✗" not in screen_text(app)
    assert re.search(r"to CPU 0.* ✗ \d{3}% of work on 1 CPU", await press(pilot, "w"))
    assert re.search(r"Staged: VM pg → CPU 0, but \d{3}% of work", await press(pilot, "enter"))
    assert "to CCD 1" in await press(pilot, "u", "enter", "end")
    await press(pilot, "enter")
    vcpus = [each.cpus for each in app.session.assignments.values() if each.hop.role == "vcpu"]
    assert len({app.session.inventory.topology.core_of[min(cpus)] for cpus in vcpus}) == 4
    assert "cpu-overcommitted" not in {finding.rule for finding in app.session.findings}


async def test_a_guests_siblings_land_on_the_hosts_and_its_memory_follows():
    async with running(demo_app("epyc", samples=2), size=(160, 50)) as pilot:
        app = pilot.app
        await drag(pilot, source(app, "db02"), find(app, "CCD 2 ", app.tab.view.chip))
        pins = {each.hop.vcpu: each.cpus for each in app.session.assignments.values() if each.hop.role == "vcpu"}
        core_of = app.session.inventory.topology.core_of
        assert [set(core_of[min(pins[first])]) for first in (0, 2)] == [pins[0] | pins[1], pins[2] | pins[3]]
        assert list(app.session.staged.settings.values()) == ["0"]
