"""Apps on simulated machines whose clock moves only when a test says so."""

import asyncio
from contextlib import asynccontextmanager

from textual import events

from tuitune.session.session import Session
from tuitune.simulator.demos.catalog import open_demo
from tuitune.ui.app import TuituneApp


def app_on(system, samples=3, **options):
    session = Session(system)
    for _ in range(samples):
        system.sleep(1)
        session.tick()
    return TuituneApp(session, samples=False, **options)


def demo_app(name="proxmox", **options):
    return app_on(open_demo(name, clock=lambda: 0.0), **options)


@asynccontextmanager
async def running(app, size=(120, 36)):
    async with app.run_test(size=size) as pilot:
        await settle(pilot)
        yield pilot


async def settle(pilot):
    """Waits for the work in other threads, and for the screen."""
    await pilot.pause(0)
    while pilot.app.context.workers.pending and pilot.app.is_running:
        await pilot.pause(0.005)
    await pilot.pause(0)
    # Layout waits for Textual's frame timer, and a new size may ask for another.
    for _ in range(2):
        drawn = asyncio.Event()
        if pilot.app.is_running and pilot.app.call_after_refresh(drawn.set):
            await asyncio.wait_for(drawn.wait(), 60)


async def press(pilot, *keys):
    for key in keys:
        await pilot.press(key)
        await settle(pilot)
    return screen_text(pilot.app)


def key_events(*keys):
    return [events.Key(key, key if len(key) == 1 else None) for key in keys]


def click_events(point):
    return [kind(None, *point, 0, 0, 1, False, False, False) for kind in (events.MouseDown, events.MouseUp)]


async def burst(pilot, *input_events):
    """All at once, as a slow link delivers them."""
    for event in input_events:
        pilot.app.post_message(event)
    await settle(pilot)
    return screen_text(pilot.app)


async def tick(pilot, seconds=1):
    for _ in range(seconds):
        pilot.app.session.system.sleep(1)
        pilot.app.session.tick()
        pilot.app.context.sampled()
    await settle(pilot)


def screen_text(app):
    return "\n".join(strip.text for strip in app.screen._compositor.render_strips())


async def mouse(pilot, what, point):
    """Sends "down", "move" or "up" the way that a terminal does. Pilot's own mouse skips the app."""
    kind = {"down": events.MouseDown, "move": events.MouseMove, "up": events.MouseUp}[what]
    pilot.app.post_message(kind(None, *point, 0, 0, 1, False, False, False))
    await settle(pilot)


async def click(pilot, point):
    await mouse(pilot, "down", point)
    await mouse(pilot, "up", point)


async def drag(pilot, start, end):
    await mouse(pilot, "down", start)
    await mouse(pilot, "move", end)
    await mouse(pilot, "up", end)


def find(app, text, within=None):
    """Where `text` starts on the screen, or in one widget."""
    x, y, width, height = (within or app.screen).region
    for row, line in enumerate(screen_text(app).splitlines()[y : y + height], y):
        if text in line[x : x + width]:
            return line.index(text, x), row
    raise AssertionError(f"{text!r} is not in view:\n{screen_text(app)}")


def cpu_point(app, cpu, rows_below=0):
    chip = app.tab.view.chip
    x, y = chip.arrangement.positions[cpu]
    return chip.region.x + x, chip.region.y + y + rows_below
