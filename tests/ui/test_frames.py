"""What is kept between frames, and the short way to a frame, must not show."""

import pytest

from tests.ui.support import cpu_point, demo_app, mouse, running, settle, tick
from tuitune.ui.terminal.frames import FrameDiffer


def painted(differ, size):
    differ.forget(*size)
    return differ.take()


@pytest.mark.parametrize(("machine", "ascii_only"), [("epyc", False), ("proxmox", False), ("proxmox", True)])
async def test_the_frames_add_up_to_the_screen_drawn_afresh(machine, ascii_only):
    app, size, sent, kinds = demo_app(machine, ascii_only=ascii_only), (160, 45), FrameDiffer(), []

    def display(screen, update):
        if update:
            kinds.append(type(update).__name__)
            sent.feed(update.render_segments(app.console))

    async def check():
        await settle(pilot)
        before, afresh = painted(sent, size), FrameDiffer()
        app.tab.view.chip._painter = None
        app.context.changed()
        afresh.feed(app.screen._compositor.render_full_update().render_segments(app.console))
        assert before == painted(afresh, size)
        await settle(pilot)
        kinds.clear()

    app._display = display
    async with running(app, size) as pilot:
        await check()
        for key in "jjjjk":
            await pilot.press(key)
            await settle(pilot)
            assert kinds == ["ChopsUpdate" if ascii_only else "_Rows"]
            await check()
        await tick(pilot)
        await check()
        await pilot.press("enter")
        for cpu in (1, 9):
            await mouse(pilot, "move", cpu_point(app, cpu))
            await check()
        for key in ("enter", "tab", "l", "ctrl+t", "j"):
            await pilot.press(key)
            await check()
