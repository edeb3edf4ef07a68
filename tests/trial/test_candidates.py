import pytest

from tuitune.layouts.layout_file import parse_layout
from tuitune.model.errors import InputError
from tuitune.model.layout import SettingKey
from tuitune.settings.declaration import Topic
from tuitune.settings.knobs.irqbalance import STOP_KEY
from tuitune.settings.table import SETTINGS
from tuitune.trial.candidates import Candidate, in_steps, swept

PG = Candidate(
    "pg.toml",
    parse_layout("""version = 1
        cpu."1-2".max-idle-latency-us = 0
        host.irqbalance = "stop"
        nic.eth0 = { adaptive-rx = false, rx-usecs = 1 }
        nic.eth1 = { rx-usecs = 1 }
        pin = { "vm:pg/vcpu" = { spread = "4-7" }, "nic:bond0" = "1", "vm:pg/iothread" = "2" }"""),
)


def test_steps_add_one_kind_each_and_end_at_the_layout():
    steps = in_steps(PG).steps
    assert [step.adds for step in steps] == ["coalescing", "IRQ pins", "thread pins", "idle states"]
    assert [(len(step.layout.settings), len(step.layout.pins)) for step in steps] == [(4, 0), (4, 1), (4, 3), (5, 3)]
    assert STOP_KEY in steps[0].layout.settings
    assert steps[-1].layout == PG.layout


def test_every_setting_has_a_kind():
    assert [setting.name for setting in SETTINGS if setting.topic in (None, Topic.OTHER)] == [STOP_KEY.name]


@pytest.mark.parametrize(
    ("sweep", "key", "values"),
    [
        ("nic.eth0.100.RX_USECS = 1, 8,", ("nic", "eth0.100", "rx-usecs"), [1, 8]),
        ("nic.eth0.adaptive-rx=on,off", ("nic", "eth0", "adaptive-rx"), [True, False]),
        ('cpu."1,2".governor=performance', ("cpu", "1-2", "governor"), ["performance"]),
        ("host.halt-poll-ns=0,200000", ("host", "", "halt-poll-ns"), [0, 200000]),
    ],
)
def test_a_sweep_alone(sweep, key, values):
    assert [found.layout.settings for found in swept([], sweep)] == [{SettingKey(*key): value} for value in values]


def test_a_bare_name_varies_every_place_in_the_layout():
    (found,) = swept([PG], "rx-usecs=64")
    assert found.name == "pg.toml rx-usecs=64"
    assert [value for key, value in found.layout.settings.items() if key.name == "rx-usecs"] == [64, 64]
    assert found.layout.pins == PG.layout.pins


def test_a_swept_spread_stays_a_spread():
    assert [str(next(iter(found.layout.pins.values()))) for found in swept([PG], "vm:pg/vcpu=8-11,any")] == [
        "spread 8-11",
        "any",
    ]


@pytest.mark.parametrize(
    "sweep", ["", "rx-usecs", "rx-usecs=1", "nic.rx-usecs=1", "nic.eth0.rx-usec=1", "nic.eth0.rx-usecs=x", "nik.a.b=1"]
)
def test_bad_sweeps(sweep):
    with pytest.raises(InputError, match="sweep"):
        swept([], sweep)
