from tests.advice.support import host, port, server
from tests.ui.support import app_on, click, demo_app, find, press, running, screen_text, settle, tick


async def test_one_key_stages_a_fix_and_undo_brings_the_finding_back():
    async with running(demo_app("gigabit")) as pilot:
        assert "a full frame takes 74 µs" in await press(pilot, "4")
        await press(pilot, "f")
        assert {str(key): value for key, value in pilot.app.session.staged.settings.items()} == {
            "nic.eth0.tx-usecs": 150
        }
        assert "mends 1 and breaks 0" in await press(pilot, "down")
        assert "mended" not in await press(pilot, "u")


async def test_a_placement_is_fixed_by_the_planner_and_stays_fixed_once_applied():
    async with running(demo_app("lab100g")) as pilot:
        assert "mended" in await press(pilot, "4", "f")
        await press(pilot, "a")
        await tick(pilot, 5)
        assert "Nothing is wrong" in screen_text(pilot.app)


async def test_a_fault_of_the_hardware_says_what_to_do_and_stages_nothing():
    async with running(demo_app("newbuild")) as pilot:
        text = await press(pilot, "4", "f")
        assert "reseat the card" in text
        assert "No layout can mend this" in text
        assert not pilot.app.session.staged


async def test_the_goal_adds_its_rules():
    async with running(demo_app()) as pilot:
        assert "Coalescing" not in await press(pilot, "4")
        assert "Coalescing adds latency" in await press(pilot, "g")


async def test_a_suggestion_shows_its_reasons_and_is_only_staged():
    async with running(demo_app()) as pilot:
        text = await press(pilot, "s")
        assert "On a core in CCD 0, with the IRQs" in text
        assert "from simulated latencies" in text
        await press(pilot, "enter")
        session = pilot.app.session
        assert (session.advice.goal, session.entries) == ("latency", [])
        assert session.plan.changes
        assert not [finding for finding in session.findings if finding.is_fault]


async def test_s_and_a_mend_the_machine_even_when_typed_ahead():
    async with running(demo_app("lab100g")) as pilot:
        await pilot.press("s", "a")
        await settle(pilot)
        await tick(pilot, 5)
        assert (len(pilot.app.session.entries), pilot.app.session.findings) == (1, ())


async def test_the_goal_and_the_target_can_be_clicked_and_escape_stages_nothing():
    async with running(demo_app()) as pilot:
        await press(pilot, "s")
        await click(pilot, find(pilot.app, "spread", pilot.app.screen.query_one("ChoiceBar")))
        await click(pilot, find(pilot.app, "NIC bond0"))
        assert "Nothing is better than the present placement" in screen_text(pilot.app)
        assert "vm:pg" not in screen_text(pilot.app)
        await press(pilot, "escape")
        assert not pilot.app.session.staged


async def test_a_name_that_looks_like_markup_stays_text():
    kernel = host()
    port(kernel)
    server(kernel, 1, "[/]\x1b[31m")
    async with running(app_on(kernel.system)) as pilot:
        assert "[/]\\x1b[31m" in await press(pilot, "4")
        assert "process [/]\\x1b[31m" in await press(pilot, "s")


def test_the_findings_tab(snap_compare):
    assert snap_compare(demo_app(), terminal_size=(120, 36), run_before=lambda pilot: press(pilot, "4", "g", "down"))


def test_the_suggestion_on_a_small_terminal(snap_compare):
    assert snap_compare(demo_app(), terminal_size=(80, 24), run_before=lambda pilot: press(pilot, "s"))
