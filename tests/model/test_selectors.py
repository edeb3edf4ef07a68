import pytest
from hypothesis import given
from hypothesis import strategies as st

from tuitune.model.devices import Nic
from tuitune.model.errors import InputError
from tuitune.model.inventory import Inventory
from tuitune.model.matching import why_absent
from tuitune.model.selectors import Selector, parse_selector
from tuitune.model.topology import Topology

names = st.text(min_size=1, max_size=20) | st.text("a/\\: \n", min_size=1, max_size=6)


@given(st.sampled_from(["nic", "irq", "vm", "process"]), names)
def test_any_name_round_trips(kind, name):
    assert parse_selector(str(Selector(kind, name))) == Selector(kind, name)


@given(names, names)
def test_any_thread_glob_round_trips(name, glob):
    selector = Selector("process", name, "thread", glob)
    assert parse_selector(str(selector)) == selector


@pytest.mark.parametrize(
    ("typed", "clean"),
    [
        (" NIC: eth0 / Queue: 03 ", "nic:eth0/queue:3"),
        ("pci:2D:00.1/vector:4", "pci:0000:2d:00.1/vector:4"),
        ("VM:pg/vCPU", "vm:pg/vcpu"),
        ("irq:mlx5_comp0@pci:0000:2d:00.0", "irq:mlx5_comp0@pci:0000:2d:00.0"),
        (r"process:napi\/eth0-8193", r"process:napi\/eth0-8193"),
    ],
)
def test_a_selector_as_people_type_it(typed, clean):
    assert str(parse_selector(typed)) == clean


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("eth0", "must start with .* or nic:eth0"),
        ("1584", "did you mean pid:1584"),
        ("proces:x", "did you mean process"),
        ("nic:", "a name must follow"),
        ("nic:eth0/queue", "say which queue"),
        ("nic:eth0/queue:1-3", "one number"),
        ("vm:pg/vcpus", "did you mean vcpu"),
        ("vm:pg/vhost:1", "nothing may follow"),
        ("process:ksoftirqd/0", "a slash inside a name"),
        ("pid:self", "one number"),
        ("pci:eth0", "looks like"),
        ("vm:" + "x" * 600, "at most 512"),
    ],
)
def test_a_bad_selector_names_its_fault(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_selector(text)


def test_a_source_without_irqs_does_not_blame_the_interface():
    inventory = Inventory(Topology(()), nics=(Nic("eth0"),))
    assert why_absent(parse_selector("nic:eth0"), inventory).endswith("lists no IRQs")
