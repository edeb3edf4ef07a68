import pytest

from tests.ui.support import cpu_point, demo_app, find, mouse, settle, tick
from tuitune.layouts.layout_file import load_layout


def test_a_drag(snap_compare):
    async def drag(pilot):
        await settle(pilot)
        await mouse(pilot, "down", find(pilot.app, "IOThread", pilot.app.tab.view.sources))
        await mouse(pilot, "move", cpu_point(pilot.app, 2))

    assert snap_compare(demo_app(), terminal_size=(120, 36), run_before=drag)


def test_after_an_apply(snap_compare, pytestconfig):
    async def apply(pilot):
        await tick(pilot, 3)
        pilot.app.context.stage(load_layout(str(pytestconfig.rootpath / "examples" / "lab100g.toml")), "the example")
        await pilot.press("a")
        await settle(pilot)
        await tick(pilot, 3)

    assert snap_compare(demo_app("lab100g", theme="light"), terminal_size=(112, 30), run_before=apply)


@pytest.mark.parametrize(
    ("demo", "size", "options"),
    [("proxmox", (80, 24), {}), ("lab100g", (80, 24), {"ascii_only": True, "theme": "basic"}), ("epyc", (160, 50), {})],
    ids=["smallest", "ascii", "epyc"],
)
def test_at_rest(snap_compare, demo, size, options):
    assert snap_compare(demo_app(demo, **options), terminal_size=size, run_before=settle)
