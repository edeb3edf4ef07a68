import io
import subprocess
import sys
import tomllib
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.settings.support import layout
from tuitune.layouts.layout_file import MAX_BYTES, dump_layout, load_layout, parse_layout
from tuitune.model.cpus import format_cpus
from tuitune.model.errors import InputError
from tuitune.model.layout import UNPINNED, Layout, Link, Placement, SettingKey
from tuitune.model.selectors import Selector
from tuitune.settings.kinds.memory import NodeList
from tuitune.settings.kinds.priority import PriorityValue
from tuitune.settings.table import SETTINGS
from tuitune.settings.values import CpusOrOff, Names, Number, Switch, show_value

SAMPLE = Path(__file__).parent / "samples" / "version-1.toml"


def test_the_version_1_sample_opens():
    found = load_layout(str(SAMPLE))
    assert found.pins == {
        Selector("nic", "bond0"): Placement((3, 1, 2), spread=True),
        Selector("nic", "eth0", "queue", "3"): Placement((1,)),
        Selector("pci", "0000:2d:00.1", "vector", "2"): UNPINNED,
        Selector("irq", "nvme0q0"): Placement((0, 16)),
        Selector("vm", "pg", "vcpu", "0"): Placement((4,)),
        Selector("process", "a/b", "thread", "io-*"): Placement((6,)),
    }
    assert len(found.settings) == 32
    assert found.settings[SettingKey("nic", "eth0", "adaptive-rx")] is False
    assert found.settings[SettingKey("vf", "eth0/1", "vlan")] == 40
    assert found.settings[SettingKey("cpu", "1-2", "disable-idle-states")] == ("C2", "C3")
    assert found.settings[SettingKey("hugepages", "node0", "1G")] == 2
    assert found.links[1] == Link(Selector("nic", "eth0"), Selector("vm", "pg"))
    assert found.made_for["l3"] == "0-7,16-23 8-15,24-31"
    assert dump_layout(found) == SAMPLE.read_text().split("\n", 1)[1]


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: ("\n\n" + text.replace("\n", "  \n\n\t")).encode(),
        lambda text: text.rstrip().encode(),
    ],
)
def test_a_file_as_editors_save_it_reads_like_a_clean_one(tmp_path, save):
    (tmp_path / "a.toml").write_bytes(save(SAMPLE.read_text()))
    assert load_layout(str(tmp_path / "a.toml")) == load_layout(str(SAMPLE))


@pytest.mark.parametrize(
    ("typed", "clean"),
    [
        ('[PIN]\n" NIC:eth0 / Queue:03 " = 1', '[pin]\n"nic:eth0/queue:3" = "1"'),
        ('[pin]\n"vm:a" = [3, "0-1"]', '[pin]\n"vm:a" = "0-1,3"'),
        ('[pin]\n"vm:a" = { Spread = [2, 1] }', '[pin]\n"vm:a" = { spread = "2,1" }'),
        ('[pin]\n"vm:a" = " Any "', '[pin]\n"vm:a" = "any"'),
        (
            '[NIC.eth0]\nAdaptive_RX = "Off"\n"rx usecs" = "150 us"\nmtu = 9000.0\nrps = 2\nxps = false',
            '[nic.eth0]\nadaptive-rx = false\nrx-usecs = 150\nmtu = 9000\nrps = "2"\nxps = "off"',
        ),
        ("[nic.eth0]\nmtu = 9000\n[nic.eth0.100]\nmtu = 1500", '[nic.eth0]\nmtu=9000\n[nic."eth0.100"]\nmtu=1500'),
        ('[cpu."2, 1"]\ndisable_idle_states = "C2, C3"', '[cpu."1-2"]\ndisable-idle-states = ["C2", "C3"]'),
        ('[cpu.1]\nenergy-preference = "Balance-Power"', '[cpu."1"]\nenergy-preference = "balance_power"'),
        ('[vf.eth0."1/0"]\ndriver = "VFIO_PCI"', '[vf."eth0.1/0"]\ndriver = "vfio-pci"'),
        ("[hugepages.0]\n2048kB = 1\n1GiB = 2", "[hugepages.node0]\n2M = 1\n1G = 2"),
        ("[pin]\n'irq:a 0x1' = 1 # not 0x2", '[pin]\n"irq:a 0x1" = "1"'),
        ('[link]\n"nic:a" = "vm:b"', '[link]\n"nic:a" = ["vm:b"]'),
    ],
)
def test_a_layout_as_people_type_it_reads_like_a_clean_one(typed, clean):
    assert layout(typed) == layout(clean)
    assert layout(typed) != Layout()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[nic.eth0]\nrx-usec = 1", "[nic.eth0] rx-usec: unknown key; did you mean rx-usecs?"),
        ("[nic.eth0]\nzzz = 1", "[nic.eth0] takes adaptive-rx, "),
        ("[nic.eth0]\ngovernor = 'x'", 'this key belongs under [cpu."1-2"]'),
        ("[pins]", "pins: unknown table; did you mean pin?"),
        ('"nic:eth0" = "1"', "a pin belongs under [pin]"),
        ('[pin]\n"nic:eth0" = "3-1"', '[pin] "nic:eth0": the CPU range 3-1 is reversed; did you mean 1-3?'),
        ('[pin]\n"nic:eth0" = 99999', "there is no CPU 99999"),
        ('[pin]\n"nic:eth0" = true', "expected a CPU list"),
        ('[pin]\n"nic:eth0" = 1.3', "is not a CPU list"),
        ('[pin]\n"nic:eth0" = 0x10', "line 3: '0x10' looks like a mask"),
        ("[nic.a]\nmtu = 0x" + "f" * 5000, "looks like a mask"),
        ("[nic.a]\nrps = 0", 'write "off", or "0" for CPU 0'),
        ("[nic.a]\nrx-usecs = 1.000", "not '1.000'"),
        ('[pin]\n"nic:eth0" = -1', "is not a CPU list"),
        ('[pin]\n"nic:eth0" = []', "the CPU list is empty"),
        ('[pin]\n"nic:eth0" = { sprad = "1" }', '{ spread = "1-3" }'),
        ('[pin]\n"nic:eth0" = "spread 1-3"', '{ spread = "1-3" }'),
        ('[pin]\n"nc:eth0" = "1"', "did you mean nic?"),
        ('[pin]\n"nic:a" = "1"\n"NIC:a" = "2"', 'means the same as [pin] "nic:a"'),
        ('[cpu."1,2"]\nclear = true\n[cpu.1-2]\nclear = false', 'means the same as [cpu."1,2"] clear'),
        ("[nic.a]\nrx-usecs = 1\nrx_usecs = 1", "means the same as [nic.a] rx-usecs"),
        ("[nic.a]\nmtu = 1\n[nic.a]", "line 4: [nic.a]: this is already in the file"),
        ("[nic.a]\nrx-usecs = true", "expected a whole number of µs, 0 or more, not true"),
        ("[nic.a]\nrx-usecs = 1.5", "not '1.5'"),
        ("[nic.a]\nrx-usecs = '1 ms'", "not '1 ms'"),
        ("[nic.a]\nrx-usecs = 99999999999", "the most is 4294967295"),
        ("[nic.a]\nadaptive-rx = 2", "expected true or false, not 2"),
        ("[nic.a]\nmtu = { value = 1 }", "[nic.a] mtu: expected a whole number of bytes, 68 or more, not a table"),
        ("[nic]\nmtu = 9000", "[nic] mtu: expected a table that starts with the line [nic.eth0]"),
        ("[[nic.a]]\nmtu = 9000", "expected a table"),
        ('[nic."../lo"]\nmtu = 9000', "no interface can be named"),
        ("[vf.eth0]\nvlan = 1", 'as in [vf."eth0/0"]'),
        ('[vf."eth0/0"]\nvlan = 4095', "0 to 4094"),
        ('[vf."eth0/0"]\ndriver = "vfio"', "did you mean vfio-pci?"),
        ('[cpu.1]\ngovernor = "a\\nb"', "expected a name"),
        ("[hugepages.all]\n2M = 1", "name a NUMA node"),
        ('[made-for]\ncpu = "1"', "did you mean cpus?"),
        ('[link]\n"nic:a" = [1]', "expected selectors"),
        ("[nic.a]\nadaptive-rx = off", "line 3: adaptive-rx = off: write true or false"),
        ("[nic.a]\nadaptive-rx = False", "write true or false, in lower case"),
        ("[nic.a]\nrx-usecs 1", "expected key = value"),
        ('[pin]\n"nic:a" = 1-3', "this value needs quotes"),
        ('[pin]\n"nic:a" = { spread = 1-3 }', "this value needs quotes"),
        ('[pin]\nnic:a = "1"', "a selector needs quotes"),
        ('[pin]\n"process:a\\/b" = "1"', "goes in single quotes"),
        ("[pin]\n“nic:a” = “1”", "curly quotes"),
        ('[pin]\n"nic:a"\u00a0= "1"', "no-break space"),
        ("[cpu.1,3]", "this name needs quotes"),
        ("root@pve1:~# cat pg.toml", "pasted"),
        ("a = " + "[" * 5000, "nested too deeply"),
        ("a = " + "9" * 5000, "too many digits"),
        ("a." * 100_000 + "a = 1", "line 2 has more than 100 dots"),
        ("[pin]\n" + "".join(f'"pid:{n}" = "0-8191"\n' for n in range(600)), "at most 4,096,000 CPUs together"),
    ],
    ids=lambda text: text[:40],
)
def test_a_mistake_gets_the_file_the_place_and_a_suggestion(text, message):
    with pytest.raises(InputError, match=r"^pg\.toml: ") as raised:
        parse_layout(f"version = 1\n{text}", "pg.toml")
    assert message in str(raised.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "starts with the line version = 1"),
        ("[pin]\nversion = 1", "version: missing"),
        ("version = 2\n[future]", "2 is newer than this tuitune"),
        ("version = true", "expected 1, not true"),
    ],
)
def test_the_version_is_checked_first(text, message):
    with pytest.raises(InputError, match=message):
        parse_layout(text)


def test_what_cannot_be_read_is_named(tmp_path):
    (tmp_path / "wide").write_text("version = 1", encoding="utf-16")
    (tmp_path / "huge").write_text("#" * (MAX_BYTES + 1))
    reasons = {"wide": "line 1 is not UTF-8", "huge": "at most 1 MiB", "none": "No such file", ".": "directory"}
    for name, reason in reasons.items():
        with pytest.raises(InputError, match=reason):
            load_layout(str(tmp_path / name))
    with pytest.raises(InputError, match="at most 1 MiB"):
        load_layout("/dev/zero")


def test_a_dash_is_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(SAMPLE.read_bytes())))
    assert load_layout("-") == load_layout(str(SAMPLE))


def test_pins_alone_do_not_load_the_settings():
    program = (
        "import sys; from tuitune.layouts import layout_file; from tuitune.engine import resolve\n"
        "resolve.scope_for(layout_file.parse_layout('version = 1\\n[pin]\\n\"pid:1\" = 1'))\n"
        "assert not {'tuitune.settings.table', 'pyroute2'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


HOSTILE = st.text("ab /\\'\"$()[]#=.*\n\t\x1b\x7f\x9b\u202e\u2028é😀", min_size=1, max_size=8)
CPU_LISTS = st.lists(st.integers(0, 8191), min_size=1, max_size=5, unique=True)
SELECTORS = st.one_of(
    st.builds(Selector, st.sampled_from(["nic", "irq", "vm", "process"]), HOSTILE, st.none(), st.none()),
    st.builds(Selector, st.just("process"), HOSTILE, st.just("thread"), HOSTILE),
)
PLACEMENTS = st.one_of(
    st.just(UNPINNED),
    CPU_LISTS.map(lambda cpus: Placement(tuple(sorted(cpus)))),
    CPU_LISTS.map(lambda cpus: Placement(tuple(cpus), spread=True)),
)
INTERFACES = st.text("ab.\\'\"$[]#=\x1bé", min_size=1, max_size=8).filter(lambda name: name not in (".", ".."))
SUBJECTS = {
    "nic": INTERFACES,
    "vf": st.builds("{}/{}".format, INTERFACES, st.integers(0, 99)),
    "cpu": CPU_LISTS.map(format_cpus),
    "memory": st.builds(Selector, st.sampled_from(["vm", "process"]), HOSTILE, st.none(), st.none()).map(str),
    "priority": st.sampled_from(["vm:pg/vcpu", "process:db", "unit:a.service", "pid:7"]),
    "hugepages": st.integers(0, 7).map("node{}".format),
}


def values_of(kind):
    if isinstance(kind, PriorityValue):
        return st.sampled_from(["fifo:1", "rr:99", "nice:-20"])
    if isinstance(kind, Switch):
        return st.booleans()
    if isinstance(kind, Number):
        return st.integers(kind.low, kind.high)
    if isinstance(kind, Names):
        return st.lists(st.sampled_from(["C1", "C1E", "C6_ACPI", "haltpoll idle"]), unique=True).map(tuple)
    if isinstance(kind, NodeList):
        return st.sets(st.integers(0, 15), min_size=1).map(format_cpus)
    if isinstance(kind, CpusOrOff):
        return st.just("off") | CPU_LISTS.map(format_cpus)
    return st.sampled_from(kind.choices or ["schedutil"])


@st.composite
def entries(draw):
    setting = draw(st.sampled_from(SETTINGS))
    value = draw(values_of(setting.kind))
    assert setting.kind.parse(show_value(value)) == value
    return SettingKey(setting.section, draw(SUBJECTS.get(setting.section, st.just(""))), setting.name), value


@given(
    st.dictionaries(SELECTORS, PLACEMENTS, max_size=5),
    st.lists(entries(), max_size=8).map(dict),
    st.lists(st.builds(Link, SELECTORS, SELECTORS), max_size=3, unique_by=lambda link: link.source),
    HOSTILE,
)
def test_a_dumped_layout_reads_back_and_is_safe_to_print(pins, settings, links, reason):
    original = Layout(pins, settings, tuple(links), reasons=dict.fromkeys([*pins, *settings], reason))
    text = dump_layout(original)
    assert parse_layout(text) == original
    assert text.replace("\n", "").isprintable()


def test_reasons_are_comments():
    selector = Selector("vm", "pg")
    text = dump_layout(Layout({selector: Placement((1,))}, reasons={selector: "near its queue\n[host]"}))
    assert '# near its queue\n# [host]\n"vm:pg" = "1"' in text
    assert "host" not in tomllib.loads(text)


@given(st.data())
def test_a_damaged_file_is_read_or_refused_but_never_crashes(data):
    text = SAMPLE.read_text()
    for _ in range(3):
        start = data.draw(st.integers(0, len(text)))
        patch = data.draw(
            st.sampled_from(["", "[", "]", "{a=1}", "[[x]]", '"', ".", "\n", "=", "-1", "1979-05-27", "²"])
        )
        text = text[:start] + patch + text[start + data.draw(st.integers(0, 12)) :]
    with suppress(InputError):
        found = parse_layout(text)
        assert parse_layout(dump_layout(found)) == found


def test_comments_are_the_reasons_of_the_entries_below_them_and_survive_a_round_trip():
    text = """# About the file.
        version = 1
        [pin]
        # Two
        # lines.
        "nic:eth0" = "1"
        # About nothing.

        "nic:eth1" = "2"
        # The table's.
        [nic.eth0]
        mtu = 9000
        rx-usecs = 1
    """
    layout = parse_layout(text.replace("\n", "\r\n"))
    reasons = {str(key): reason for key, reason in layout.reasons.items()}
    assert reasons == {"nic:eth0": "Two lines.", "nic.eth0.mtu": "The table's."}
    assert parse_layout(dump_layout(layout)).reasons == layout.reasons
