import pytest

from tests.settings.support import apply, machine, plan_of, state_of
from tuitune.discover.inventory import discover
from tuitune.engine.revert import revert
from tuitune.model.errors import TuituneError
from tuitune.simulator.demos.catalog import open_demo
from tuitune.simulator.demos.qemu import Busy, Guest, Qemu
from tuitune.simulator.kernel.machine import kernel_of

TWO_VFS = '[nic.eth0]\nvfs = 2\n[vf."eth0/0"]\ndriver = "vfio-pci"\n[vf."eth0/1"]\nvlan = 40'


@pytest.fixture
def kernel():
    return machine()


def functions(system, port="eth0"):
    return [(vf.driver, vf.vlan) for vf in discover(system).nic_by_name[port].sriov.functions]


def start_vm(kernel):
    with kernel.outside():
        return Qemu(kernel, Guest("router", [Busy(0.1)], vfio=[kernel.sriov["eth0"].functions[0].address]))


def test_vfs_are_made_and_then_set_up(kernel):
    before = state_of(kernel.system)
    assert plan_of(kernel.system, TWO_VFS).deferred == [
        "eth0 VF 1 vlan: 40, once the VFs exist",
        "eth0 VF 0 driver: vfio-pci, once the VFs exist",
    ]
    apply(kernel.system, f"{TWO_VFS}\n[nic.eth0v1]\nmtu = 1400")
    assert functions(kernel.system) == [("vfio-pci", 0), ("mlx5_core", 40)]
    assert kernel.netdevs.by_name["eth0v1"].mtu == 1400
    assert revert(kernel.system).ok
    assert state_of(kernel.system) == before


def test_a_revert_brings_back_destroyed_vfs_with_their_settings(kernel):
    apply(kernel.system, TWO_VFS)
    before = state_of(kernel.system)
    (note,) = plan_of(kernel.system, "[nic.eth0]\nvfs = 3").notes
    assert "destroys the 2 VFs" in note
    assert "this destroys the 2 VFs there now" in note
    apply(kernel.system, "[nic.eth0]\nvfs = 3")
    assert functions(kernel.system) == [("mlx5_core", 0)] * 3
    assert revert(kernel.system).ok
    assert state_of(kernel.system) == before


def test_the_default_driver_clears_the_override(kernel):
    apply(kernel.system, TWO_VFS)
    override = "/sys/class/net/eth0/device/virtfn0/driver_override"
    apply(kernel.system, '[vf."eth0/0"]\ndriver = "default"')
    assert (functions(kernel.system)[0][0], kernel.files.text(override)) == ("mlx5_core", "(null)")
    revert(kernel.system)
    assert (functions(kernel.system)[0][0], kernel.files.text(override)) == ("vfio-pci", "vfio-pci")


@pytest.mark.parametrize("text", ["[nic.eth0]\nvfs = 0", "[nic.eth0]\nvfs = 4", '[vf."eth0/0"]\ndriver = "default"'])
def test_nothing_is_taken_from_a_running_vm(kernel, text):
    apply(kernel.system, TWO_VFS)
    start_vm(kernel)
    kernel.intercept = lambda *call: pytest.fail(f"wrote {call}")
    with pytest.raises(TuituneError, match="would take VF 0 from the running VM router"):
        apply(kernel.system, f"{text}\n[nic.igb0]\nrx-usecs = 50")


@pytest.mark.parametrize("force", [False, True])
def test_nor_by_a_revert(kernel, force):
    before = state_of(kernel.system)
    apply(kernel.system, TWO_VFS)
    vm = start_vm(kernel)
    report = revert(kernel.system, force=force)
    assert not report.ok
    assert "the running VM router is using" in "\n".join(report.lines)
    assert functions(kernel.system)[0][0] == "vfio-pci"
    with kernel.outside():
        vm.stop()
    assert revert(kernel.system).ok
    assert state_of(kernel.system)["nics"] == before["nics"]


@pytest.mark.parametrize(
    ("text", "kind", "message"),
    [
        ("[nic.eth0]\nvfs = 5", "problems", "0 to 4, not 5"),
        ('[nic.eth0]\nvfs = 1\n[vf."eth0/1"]\nvlan = 2', "problems", "gives eth0 1 VF, numbered from 0"),
        ('[vf."bond0/0"]\nvlan = 2', "problems", "bond0 cannot have VFs"),
        ('[vf."eth0/0"]\nvlan = 2', "absent", "eth0 has 0 VFs; set vfs under [nic.eth0]"),
    ],
)
def test_a_vf_must_be_possible(kernel, text, kind, message):
    assert message in getattr(plan_of(kernel.system, text), kind)[0]


@pytest.fixture
def switchdev():
    system = open_demo("sriov", clock=lambda: 0.0)
    kernel_of(system).sriov["enp3s0f1np1"].lag = "disabled"
    return system


def test_a_vlan_is_refused_in_switchdev_mode(switchdev):
    assert "in switchdev mode" in plan_of(switchdev, '[vf."enp3s0f0np0/1"]\nvlan = 40').problems[0]


def test_vfs_wait_for_the_lag(switchdev):
    port, sleep, made_while = kernel_of(switchdev).sriov["enp3s0f1np1"], switchdev.sleep, []

    def pass_time(seconds):
        sleep(seconds)
        port.lag = "active" if switchdev.now() > 5 else port.lag

    switchdev.sleep = pass_time
    kernel_of(switchdev).intercept = lambda *call: made_while.append(port.lag)
    apply(switchdev, "[nic.enp3s0f1np1]\nvfs = 1")
    assert (made_while, len(port.functions)) == (["active"], 1)


def test_the_wait_for_the_lag_is_bounded(switchdev):
    with pytest.raises(TuituneError, match="LAG of enp3s0f1np1 was not active within 30 s"):
        apply(switchdev, "[nic.enp3s0f1np1]\nvfs = 1")
    assert functions(switchdev, "enp3s0f1np1") == []
