from pathlib import Path

import pytest

from tests.settings.support import machine, plan_of, state_of
from tuitune.engine.consent import FULL_CONSENT
from tuitune.engine.executor import apply_layout
from tuitune.engine.revert import revert
from tuitune.layouts.layout_file import load_layout
from tuitune.simulator.demos.catalog import DEMOS, open_demo

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_every_field_case_has_an_example():
    assert {path.stem for path in EXAMPLES.glob("*.toml")} == {*DEMOS, "haltpoll-guest"} - {"epyc"}


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.toml")), ids=lambda path: path.stem)
def test_an_example_applies_and_reverts_on_its_demo(path):
    if path.stem in DEMOS:
        system = open_demo(path.stem, clock=lambda: 0.0)
    else:
        system = machine(is_guest=True, idle_states=()).system
    example, before = load_layout(str(path)), state_of(system)

    assert apply_layout(system, example, consent=FULL_CONSENT).ok
    assert state_of(system) != before
    again = plan_of(system, example)
    assert (again.changes, again.deferred, again.problems, again.absent) == ([], [], [], [])

    assert revert(system).ok
    assert state_of(system) == before
