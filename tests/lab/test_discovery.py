"""What tuitune finds, against what the kernel, QEMU and libvirt say themselves."""

import json
import shutil
import socket

import pytest

from tests.lab import kernel, vms
from tests.lab.shell import background, run, sh, wait_until
from tuitune.discover.inventory import discover
from tuitune.discover.scope import OVERVIEW
from tuitune.model.selectors import Selector
from tuitune.system.live.system import LiveSystem


def roles(shown, name):
    """Thread id -> role and index, for one VM of `show --json`."""
    (vm,) = [vm for vm in shown["vms"] if vm["name"] == name]
    return {thread["tid"]: (thread["role"], thread["index"]) for thread in vm["threads"]}


def with_role(threads, role):
    return sorted(tid for tid, (its_role, _) in threads.items() if its_role == role)


def paths_to(consumer):
    return [path for path in discover(LiveSystem()).paths if path.consumer == consumer]


@pytest.mark.both_kernels
def test_show_agrees_with_the_kernel(tuitune, igb, e1000e, vm):
    shown = tuitune.json("show")
    assert [(cpu["id"], cpu["core"], cpu["l3"], cpu["package"]) for cpu in shown["cpus"]] == [
        (cpu, cpu // 2, cpu // 4, cpu // 4) for cpu in range(8)
    ]
    irqs = {irq["name"]: irq for irq in shown["irqs"]}
    for name, number in kernel.irqs(r"(eth|nvme)\d.*").items():
        assert irqs[name]["irq"] == number
        assert set(irqs[name]["allowed"]) == kernel.allowed(number)
        assert set(irqs[name]["effective"]) == kernel.effective(number)
    owners = {name: (irq["nic"], irq["queue"]) for name, irq in irqs.items() if irq["nic"]}
    assert owners == {f"eth0-TxRx-{queue}": ("eth0", queue) for queue in range(8)} | {
        "eth0": ("eth0", None),
        "eth2": ("eth2", None),
        "eth2-rx-0": ("eth2", 0),
        "eth2-tx-0": ("eth2", 0),
    }
    assert (irqs["eth0-TxRx-0"]["movable"], irqs["nvme0q1"]["movable"]) == (True, False)
    nics = {nic["name"]: (nic["pci"], nic["driver"]) for nic in shown["nics"]}
    assert nics["eth0"] == (kernel.pci_address("eth0"), "igb")
    assert nics["eth2"] == (kernel.pci_address("eth2"), "e1000e")

    threads = roles(shown, "guest")
    assert [threads[tid] for tid in vm.vcpus] == [("vcpu", 0), ("vcpu", 1)]
    assert with_role(threads, "iothread") == [vm.iothreads["io0"]]
    assert with_role(threads, "vhost") == vm.vhosts != []
    assert vm.pid in with_role(threads, "emulator")


def test_a_renamed_port_keeps_its_queues(igb):
    # Renamed while up, its IRQs keep the old name, which the other port then takes. Linux 6.1 wants it down first.
    sh("ip link set eth0 name eth10 || { ip link set eth0 down; ip link set eth0 name eth10; ip link set eth10 up; }")
    sh("ip link set eth1 name eth0; ip link set eth0 up")
    queues = discover(LiveSystem()).queues
    for nic in ("eth0", "eth10"):
        own = set(map(int, sh(f"ls /sys/class/net/{nic}/device/msi_irqs").split()))
        assert list(queues[nic]) == list(range(8))
        assert {irq.number for irqs in queues[nic].values() for irq in irqs} < own


def test_a_bridge_over_a_vlan_over_a_bond_stands_for_its_ports(tuitune, bond):
    inventory = discover(LiveSystem())
    nics = inventory.nic_by_name
    assert (nics["bond0"].bond_mode, nics["bond0"].active_port) == ("active-backup", "eth0")
    assert (nics["vmbr0"].kind, nics["bond0.10"].vlan) == ("bridge", 10)
    assert inventory.ports_of("vmbr0") == ("eth0", "eth2")

    before = kernel.affinities()
    tuitune("pin", "nic:vmbr0", 6)
    moved = {key.split()[1] for key, cpus in kernel.affinities().items() if cpus != before[key]}
    assert moved == {*kernel.queue_irqs("eth0"), *kernel.queue_irqs("eth2")}
    tuitune("revert")
    assert kernel.affinities() == before


def test_a_vxlan_stands_for_its_port(igb):
    sh("ip link add vx0 type vxlan id 7 dev eth0 dstport 4789")
    assert discover(LiveSystem()).ports_of("vx0") == ("eth0",)


def test_a_passed_through_vf_belongs_to_its_vm(tuitune, vfs, vfio_vm):
    sh("ip link set eth0 vf 0 vlan 42")
    inventory = discover(LiveSystem())
    functions = [(vf.pci, vf.driver, vf.vlan or 0, vf.vm) for vf in inventory.nic_by_name["eth0"].sriov.functions]
    assert functions == [(vfs[0], "vfio-pci", 42, "router"), (vfs[1], None, 0, None)]
    assert paths_to("vm:router")

    before, vector = kernel.affinities(), f"vfio-msix[0]({vfs[0]})"
    tuitune("pin", "vm:router/vfio", 7)
    assert kernel.affinities() == before | {f"irq {vector} allowed": {7}, f"irq {vector} effective": {7}}
    tuitune("revert")
    assert kernel.affinities() == before


def test_a_proxmox_vm_has_its_unnamed_iothread_and_its_path(tuitune, bond, proxmox_vm):
    sh("ip link set tap101i0 master vmbr0 up")
    (iothread,) = proxmox_vm.iothreads.values()
    assert kernel.threads(proxmox_vm.pid)[iothread] == "kvm"
    assert with_role(roles(tuitune.json("show"), "pg"), "iothread") == [iothread]

    (path,) = paths_to("vm:pg")
    hops = [{number for _, number in stage} for stage in path.stages]
    assert set(kernel.queue_irqs("eth0").values()) <= hops[0]
    assert hops[1:] == [set(proxmox_vm.vhosts), set(proxmox_vm.vcpus)]

    tuitune("pin", "vm:101/iothread", 2)
    assert (kernel.affinity(iothread), kernel.affinity(proxmox_vm.pid)) == ({2}, kernel.ALL_CPUS)


def test_a_busy_monitor_leaves_the_iothread_unknown(tuitune, proxmox_vm):
    (iothread,) = proxmox_vm.iothreads.values()
    with socket.socket(socket.AF_UNIX) as other_client:
        other_client.connect(str(proxmox_vm.monitor))
        assert b"QMP" in other_client.recv(4096)
        threads = roles(tuitune.json("show"), "pg")
    assert threads[iothread] == ("unknown", None)
    assert with_role(threads, "vcpu") == proxmox_vm.vcpus
    assert proxmox_vm.ask("query-status")["running"] is False


def test_a_libvirt_domain_is_read_without_its_monitor(tuitune, domain):
    shown = tuitune.json("show")
    threads = roles(shown, "db")
    assert (with_role(threads, "vcpu"), with_role(threads, "iothread")) == (domain.vcpus, [domain.iothread])
    assert [vm.manager for vm in discover(LiveSystem()).vms] == ["libvirt"]
    assert "custom-monitor" not in sh("cat /var/log/libvirt/qemu/db.log")


def test_a_look_alike_cannot_capture_a_vm(tuitune, vm, start, tmp_path):
    impostor = "/run/tmp/qemu-system-x86_64"
    shutil.copy("/bin/dash", impostor)
    shutil.chown(impostor, 65534)
    command = (impostor, "-c", "kill -STOP $$", "-name", "guest,debug-threads=on")
    hostile = start(vms.plain(tmp_path, "$(reboot)[bold]\x1b[2J"))
    with background(*command, user=65534, cwd="/") as process:
        assert {found["pid"] for found in tuitune.json("show")["vms"]} == {vm.pid, hostile.pid}
        assert "\x1b[2J" not in tuitune("show").stdout
        tuitune("pin", "vm:guest", 3)
        assert (kernel.affinity(vm.pid), kernel.affinity(process.pid)) == ({3}, kernel.ALL_CPUS)


def test_established_sockets_link_a_process_to_its_nic(traffic):
    inventory = discover(LiveSystem(), OVERVIEW._replace(selectors=frozenset({Selector("process", "iperf3")})))
    assert [path.nic for path in inventory.paths if path.consumer == "process:iperf3"] == ["eth0"]


def test_threaded_napi_can_be_pinned(tuitune, igb):
    sh("echo 1 >/sys/class/net/eth0/threaded")
    processes = discover(LiveSystem()).processes
    pollers = [process for process in processes if process.name.startswith("napi/eth0-")]
    assert [len(process.threads) for process in pollers] == [1] * 8
    tuitune("pin", "process:" + pollers[0].name.replace("/", r"\/"), 2)
    wait_until(lambda: kernel.affinity(pollers[0].pid) == {2})


# These differ from one look to the next. Which processes are listed depends on their load.
MEASURED = ("total", "per_cpu", "rate", "rates", "free_bytes", "memory", "processes")


def without_counters(shown):
    if isinstance(shown, list):
        return [without_counters(item) for item in shown]
    if isinstance(shown, dict):
        return {key: without_counters(value) for key, value in shown.items() if key not in MEASURED}
    return shown


def test_a_capture_shows_the_same_machine_once_that_is_gone(tuitune, bond, proxmox_vm, domain, tmp_path):
    sh("ip link set tap101i0 master vmbr0 up; ip address add 192.0.2.77/24 dev vmbr0")
    tuitune("pin", "vm:pg/iothread", 2)
    # QEMU's pool workers would leave between the two readings.
    wait_until(lambda: all("worker" not in kernel.threads(vm.pid).values() for vm in (proxmox_vm, domain)))
    tuitune("capture", tmp_path / "capture")
    live = tuitune.json("show")
    proxmox_vm.stop()
    domain.stop()
    replay = f"mount -t tmpfs none /sys; mount -t tmpfs none /proc/irq; tuitune show --json --from {tmp_path}/capture"
    replayed = json.loads(run("unshare", "--mount", "--net", "sh", "-ec", replay).stdout)
    assert without_counters(replayed) == without_counters(live) | {"source": "recorded"}
    assert {vm["name"] for vm in live["vms"]} == {"pg", "db"}
    assert all(vm["memory"][0]["bytes"] > 0 for vm in replayed["vms"])
