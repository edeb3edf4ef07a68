import errno
import re
from dataclasses import replace

import pytest

from tests.settings.support import apply, layout, machine, plan_of, state_of
from tuitune.discover.inventory import discover
from tuitune.engine.resolve import make_plan
from tuitune.engine.revert import revert
from tuitune.export.formats import render
from tuitune.model.assignment import overlay
from tuitune.model.errors import TuituneError


@pytest.fixture
def kernel():
    return machine()


def masks(kernel, nic, name):
    return {queue: set(cpus) for queue, cpus in getattr(discover(kernel.system).nic_by_name[nic], name).items()}


def test_a_setting_on_a_bond_or_above_it_goes_to_every_port(kernel):
    apply(kernel.system, "[nic.br0]\nadaptive-rx = false\nrx-usecs = 1\ntx-frames = 7\nrx-ring = 4096\ncombined = 2")
    wanted = {"adaptive-rx": 0, "rx-usecs": 1, "tx-frames": 7, "rx-ring": 4096, "combined": 2}
    for port in ("eth0", "eth1"):
        assert wanted.items() <= kernel.ports[port].values.items()


@pytest.mark.parametrize("setting", ["mtu = 9000", "rx-ring = 4096", "combined = 2"])
def test_the_ports_of_a_bond_are_never_down_together(kernel, setting):
    system, back_at, overlaps = kernel.system, {}, []
    sleep = system.sleep

    def bounce(name, nic=None, *_):
        ports = {"eth0", "eth1"}
        if name in ("set_mtu", "set_ethtool") and nic in ports:
            overlaps.extend(other for other in ports if not kernel.ports[other].netdev.up)
            kernel.ports[nic].netdev.up, back_at[nic] = False, system.now() + 3
        if (name, nic) == ("set_mtu", "bond0"):
            overlaps.extend(port for port in ports if kernel.ports[port].netdev.mtu != _[0])

    def pass_time(seconds):
        sleep(seconds)
        for nic, moment in back_at.items():
            kernel.ports[nic].netdev.up = system.now() >= moment

    kernel.intercept, system.sleep = bounce, pass_time
    before = state_of(system)
    apply(system, f"[nic.bond0]\n{setting}")
    assert back_at.keys() == {"eth0", "eth1"}
    assert revert(system).ok
    assert overlaps == []
    assert state_of(system) == before


def test_the_next_port_also_waits_for_lacp(kernel):
    system, changed_at = kernel.system, {}

    def state():
        return "13" if system.now() < changed_at.get("eth0", -9) + 3 else "61"

    kernel.files.put("/sys/class/net/eth0/bonding_slave/ad_actor_oper_port_state", state)
    kernel.intercept = lambda name, nic, values: changed_at.setdefault(nic, system.now())
    apply(system, "[nic.bond0]\nrx-ring = 4096")
    assert changed_at["eth1"] >= changed_at["eth0"] + 3


def test_a_link_that_stays_down_rolls_back_before_the_next_port(kernel):
    touched = []

    def cut(name, nic, values):
        touched.append(nic)
        kernel.ports[nic].netdev.up = values != {"rx-ring": 4096}

    kernel.intercept = cut
    with pytest.raises(TuituneError, match=r"(?s)link of eth0 did not return within 30 s.*rolled back"):
        apply(kernel.system, "[nic.bond0]\nrx-ring = 4096")
    assert touched == ["eth0", "eth0"]
    assert kernel.ports["eth0"].values["rx-ring"] == 1024


def test_the_narrower_subject_wins_in_any_order(kernel):
    text = "[nic.eth1]\nrx-frames = 5\n[nic.br0]\nrx-frames = 1\n[nic.bond0]\nrx-frames = 9"
    apply(kernel.system, text)
    assert [kernel.ports[port].values["rx-frames"] for port in ("eth0", "eth1")] == [9, 5]
    script = render("sh", layout(text), discover(kernel.system), kernel.files).text
    assert sorted(re.findall(r"step ethtool -C (.*)", script)) == ["eth0 rx-frames 9", "eth1 rx-frames 5"]


def test_a_later_edit_of_a_bond_replaces_that_of_its_port(kernel):
    port, bond = layout("[nic.eth1]\nrx-frames = 5\nmtu = 2000"), layout("[nic.bond0]\nrx-frames = 9")
    inventory = discover(kernel.system)
    assert overlay(port, bond, inventory) == layout("[nic.eth1]\nmtu = 2000\n[nic.bond0]\nrx-frames = 9")
    assert len(overlay(bond, port, inventory).settings) == 3


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("[nic.igb0]\nadaptive-rx = false", "igb0 adaptive-rx: not supported by this driver"),
        ("[nic.bond0]\nrx-channels = 1", "eth0, eth1 rx-channels: not supported by this driver"),
        ("[nic.bnxt0]\nvfs = 1", "bnxt0 vfs: not supported by this driver"),
        ("[nic.igb0]\ntx-usecs = 50", "while its queues are paired"),
        ("[nic.igb0]\nrx-usecs = 2", "10 to 10000 µs, or 0 (no throttling), 1 (dynamic)"),
        ("[nic.eth0]\ncombined = 9", "0 to 8, not 9"),
        ("[nic.eth0]\ncombined = 0", "leaves no channel"),
        ("[nic.eth0]\nrx-ring = 9000", "1 to 8192"),
        ("[nic.eth0]\nrx-ring = 1000", "did you mean 1024?"),
        ("[nic.igb0]\nmtu = 9217", "68 to 9216"),
        ("[nic.bond0]\nmtu = 9000\n[nic.eth1]\nmtu = 4000", "a bond gives its MTU to every port"),
        ("[nic.bond0.10]\nmtu = 9000", "bond0 beneath it has MTU 1500"),
        ('[nic.eth0]\nrps = "7-9"', "CPU 8-9 is not online"),
    ],
)
def test_what_the_driver_does_not_offer_is_refused_before_any_write(kernel, text, problem):
    kernel.intercept = lambda *call: pytest.fail(f"wrote {call}")
    with pytest.raises(TuituneError) as raised:
        apply(kernel.system, text)
    assert problem in str(raised.value)


def test_a_missing_interface_is_absent(kernel):
    assert plan_of(kernel.system, "[nic.Eth0]\nmtu = 9000").absent == [
        "Eth0 mtu: there is no interface Eth0; did you mean eth0?"
    ]


def test_notes_say_when_a_time_is_not_what_it_seems(kernel):
    assert plan_of(kernel.system, "[nic.igb0]\nrx-usecs = 1\n[nic.eth0]\nrx-usecs = 1").notes == [
        "igb0 rx-usecs: 1 is a mode of igb, not a time: dynamic",
        "eth0 rx-usecs: adaptive-rx is on, so the driver picks its own value; turn that off too",
    ]


def test_only_what_resets_a_port_interrupts_traffic(kernel):
    assert plan_of(kernel.system, '[nic.bond0]\nadaptive-rx = false\nrx-usecs = 1\nrps = "1"').interrupted_ports == []
    assert plan_of(kernel.system, "[nic.bond0]\ntx-ring = 256").interrupted_ports == ["eth0", "eth1"]


def test_timers_survive_a_driver_that_resets_them_with_adaptive(kernel):
    port = kernel.ports["eth0"]
    set_ethtool = port.set_ethtool
    port.set_ethtool = lambda values: set_ethtool({**values, "rx-usecs": 16} if "adaptive-rx" in values else values)
    apply(kernel.system, "[nic.eth0]\nadaptive-rx = false\nrx-usecs = 8")
    assert port.values["rx-usecs"] == 8
    revert(kernel.system)
    assert (port.values["adaptive-rx"], port.values["rx-usecs"]) == (1, 8)


def test_rps_gives_every_queue_the_list_and_xps_deals_it_out(kernel):
    apply(kernel.system, '[nic.eth0]\nrps = "2-3"\nxps = "0-5"\n[nic.eth1]\nxps = "6-7"\n[nic.bnxt0]\nxps = "off"')
    assert masks(kernel, "eth0", "rps") == {queue: {2, 3} for queue in range(4)}
    assert masks(kernel, "eth0", "xps") == {0: {0, 4}, 1: {1, 5}, 2: {2}, 3: {3}}
    assert masks(kernel, "eth1", "xps") == {0: {6}, 1: {7}, 2: {6}, 3: {7}}
    assert masks(kernel, "bnxt0", "xps") == {0: set(), 1: set()}


def test_rps_refuses_isolated_cpus():
    assert "isolated CPU 3" in plan_of(machine(isolated="3").system, '[nic.eth0]\nrps = "2-3"').problems[0]


def test_new_queues_are_steered_and_pinned_after_the_channels_change(kernel):
    text = '[pin]\n"nic:eth0/queue:7" = "5"\n[nic.eth0]\nrps = "1"\ncombined = 8'
    assert "eth0 rps: 1, once its channels have changed" in plan_of(kernel.system, text).deferred
    apply(kernel.system, text)
    assert masks(kernel, "eth0", "rps") == {queue: {1} for queue in range(8)}
    assert kernel.ports["eth0"].queues[7][0].allowed == {5}


@pytest.mark.parametrize("text", ["[nic.igb0]\ncombined = 2\ntx-usecs = 50", "[nic.bnxt0]\nmtu = 9000"])
def test_a_revert_restores_the_pins_and_steering_that_the_driver_wiped(kernel, text):
    steering = '[nic.igb0]\nrps = "1"\nxps = "4-7"\n[nic.bnxt0]\nxps = "5"'
    apply(kernel.system, f'[pin]\n"nic:igb0" = {{ spread = "1-3" }}\n"nic:bnxt0" = "6"\n{steering}')
    before = state_of(kernel.system)
    apply(kernel.system, text)
    assert revert(kernel.system).ok
    assert state_of(kernel.system) == before


def test_an_mtu_grows_from_the_ports_upward_and_a_revert_regrows_vlans(kernel):
    def mtus():
        return [kernel.netdevs.by_name[name].mtu for name in ("eth0", "eth1", "bond0", "bond0.10")]

    apply(kernel.system, "[nic.bond0.10]\nmtu = 8000\n[nic.bond0]\nmtu = 9000")
    assert mtus() == [9000, 9000, 9000, 8000]
    assert apply(kernel.system, "[nic.bond0]\nmtu = 1400").notes == ["bond0 mtu: the kernel also lowers bond0.10"]
    assert mtus() == [1400] * 4
    revert(kernel.system)
    assert mtus() == [9000, 9000, 9000, 8000]


def test_a_revert_returns_a_port_to_an_mtu_that_was_not_its_bonds(kernel):
    kernel.netdevs.set_mtu("eth1", 4000)
    before = state_of(kernel.system)
    apply(kernel.system, "[nic.bond0]\nmtu = 9000")
    assert revert(kernel.system).ok
    assert state_of(kernel.system) == before


def test_a_refusal_by_the_driver_is_put_in_words(kernel):
    def refuse(name, nic, values):
        raise OSError(errno.EINVAL, "Invalid argument")

    kernel.intercept = refuse
    with pytest.raises(TuituneError, match="RSS table or ntuple rule"):
        apply(kernel.system, "[nic.eth0]\ncombined = 2")


@pytest.mark.parametrize("driver", ["i40e", "ice", "iavf", "idpf"])
def test_a_delay_that_the_driver_refuses_while_it_adapts_is_refused_first(kernel, driver):
    found = discover(kernel.system)
    inventory = replace(found, nics=tuple(nic._replace(driver=driver) for nic in found.nics))
    (problem,) = make_plan(layout("[nic.eth0]\nrx-usecs = 4"), inventory).problems
    assert problem == f"eth0 rx-usecs: {driver} takes no delay while adaptive-rx is on; turn that off too"
    assert not make_plan(layout("[nic.eth0]\nrx-usecs = 4\nadaptive-rx = false"), inventory).problems
    assert not make_plan(layout("[nic.eth0]\nrx-usecs = 4"), found).problems
