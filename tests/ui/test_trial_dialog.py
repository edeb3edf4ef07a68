"""The trial key on this machine, with a process of the test's own."""

import pytest

from tests.latency.support import needs_two_cpus
from tests.trial.test_trial import FIRST, SECOND, assert_as_it_began, bystander  # noqa: F401
from tests.trial.test_trial_report import stepped
from tests.ui.support import app_on, demo_app, running, screen_text, settle
from tests.ui.test_latency_tab import until_shown
from tuitune.layouts.layout_file import load_layout
from tuitune.system.live.system import LiveSystem
from tuitune.ui.dialogs.trial.controller import TrialController
from tuitune.ui.dialogs.trial.dialog import TrialDialog


@pytest.fixture
def staged(bystander):  # noqa: F811
    app = app_on(LiveSystem(), samples=0)
    app.session.stage(load_layout(str(bystander.move)))
    return app, bystander


async def start(pilot, command, judged_by=""):
    await pilot.press("T")
    for field, text in zip(pilot.app.screen.query("Input"), (command, judged_by), strict=True):
        field.value = text
    await pilot.press("enter")


@needs_two_cpus
async def test_one_key_trials_the_staged_layout(staged):
    app, process = staged
    async with running(app, size=(80, 24)) as pilot:
        await start(pilot, f"cat {process.status}", r"higher Cpus_allowed_list:\s*(\d+)")
        await until_shown(pilot, "95% interval")
        assert "better" in next(line for line in screen_text(app).splitlines() if "staged " in line and "%" in line)
        assert_as_it_began(process)
        assert "staged better" in app.session.journal.entries()[-1].note
        await pilot.press("escape", "a")
        await settle(pilot)
        assert process.cpus() == {SECOND}


@needs_two_cpus
@pytest.mark.parametrize("ending", [["T", "tab", "enter"], ["q"]], ids=["stop", "quit"])
async def test_the_map_stays_usable_and_any_ending_reverts(staged, ending):
    app, process = staged
    async with running(app) as pilot:
        await start(pilot, f"if grep -q 'Cpus_allowed_list:.{SECOND}$' {process.status}; then sleep 600; fi")
        while process.cpus() == {FIRST}:
            assert app.context.workers.pending
            await pilot.pause(0.01)
        await pilot.press("escape", "a")
        await until_shown(pilot, "done, T shows it")
        assert app.session.staged
        await pilot.press(*ending)
        if "T" in ending:
            await until_shown(pilot, "Stopped")
    app.context.workers.wait()
    assert_as_it_began(process)


@needs_two_cpus
@pytest.mark.parametrize(
    ("command", "reason"), [("no-such-[b]program", "'no-such-[b]program' is not"), ("false", "status 1")]
)
async def test_a_failure_stays_in_the_dialog(staged, command, reason):
    async with running(staged[0]) as pilot:
        await start(pilot, command)
        await until_shown(pilot, reason)
        assert pilot.app.context.workers.operation is None


async def test_a_demo_has_no_trial():
    async with running(demo_app()) as pilot:
        await pilot.press("T")
        assert "A trial needs a real machine" in screen_text(pilot.app)


def test_trial_looks(snap_compare):
    app = demo_app()
    trial = TrialController(app.context, app.applier)
    trial.command, trial.results = "ssh guest fio qd1.fio", stepped()

    async def open_dialog(pilot):
        await pilot.press("2")
        await pilot.app.push_screen(TrialDialog(trial))

    assert snap_compare(app, terminal_size=(100, 34), run_before=open_dialog)
