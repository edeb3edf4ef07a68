"""What only the real host has: AMD's topology, NUMA, KVM, systemd's cgroups and Open vSwitch."""

from pathlib import Path

import pytest

from tests.lab import kernel, vms
from tests.lab.shell import ON_LINUX_6_1, read, sh
from tests.lab.test_discovery import roles, with_role
from tuitune.discover.inventory import discover
from tuitune.system.live.system import LiveSystem

pytestmark = pytest.mark.real_host


@pytest.mark.both_kernels
def test_two_nodes_with_a_ccd_each_and_the_nic_on_the_second(igb):
    inventory = discover(LiveSystem())
    topology = inventory.topology
    # Linux 6.1 learns AMD's SMT siblings only from a CPUID leaf that the emulator lacks.
    threads_a_core = 1 if ON_LINUX_6_1 else 2
    assert len(kernel.cpus(read("/sys/devices/system/cpu/cpu0/topology/thread_siblings_list"))) == threads_a_core
    assert [(cpu.id, cpu.core, cpu.l3, cpu.node, cpu.package) for cpu in topology.cpus] == [
        (cpu, cpu // threads_a_core, cpu // 4, cpu // 4, cpu // 4) for cpu in range(8)
    ]
    assert [(domain.label, domain.cpus, domain.nodes) for domain in topology.domains] == [
        ("CCD 0", {0, 1, 2, 3}, (0,)),
        ("CCD 1", {4, 5, 6, 7}, (1,)),
    ]
    # The firmware gives the other cards no node, which is not node 0.
    assert [inventory.nic_by_name[f"eth{index}"].node for index in range(5)] == [1, 1, None, None, None]
    assert {irq.node for irqs in inventory.queues["eth0"].values() for irq in irqs} == {1}


@pytest.mark.both_kernels
def test_the_queues_of_virtio_and_vmxnet3_are_found(tuitune, cleanup):
    cleanup.callback(sh, "ip link set eth3 down; ip link set eth4 down")
    sh("ip link set eth3 up; ip link set eth4 up")
    shown = tuitune.json("show")
    drivers = {nic["name"]: nic["driver"] for nic in shown["nics"]}
    assert (drivers["eth3"], drivers["eth4"]) == ("virtio_net", "vmxnet3")

    def queues(nic):
        return {irq["name"]: irq["queue"] for irq in shown["irqs"] if irq["nic"] == nic}

    virtio = Path("/sys/class/net/eth3/device").resolve().name
    assert queues("eth3") == {f"{virtio}-config": None, f"{virtio}-input.0": 0, f"{virtio}-output.0": 0}
    assert queues("eth4") == {f"eth4-rxtx-{queue}": queue for queue in range(8)} | {"eth4-event-8": None}


@pytest.mark.both_kernels
def test_the_threads_of_a_running_kvm_guest(tuitune, kvm_vm):
    assert [kernel.threads(kvm_vm.pid)[tid] for tid in kvm_vm.vcpus] == ["CPU 0/KVM", "CPU 1/KVM"]
    threads = roles(tuitune.json("show"), "guest")
    assert [threads[tid] for tid in kvm_vm.vcpus] == [("vcpu", 0), ("vcpu", 1)]
    assert with_role(threads, "iothread") == [kvm_vm.iothreads["io0"]]
    assert with_role(threads, "vhost") == kvm_vm.vhosts != []
    assert with_role(threads, "unknown") == []
    assert int(sh(f"pgrep -x kvm-pit/{kvm_vm.pid}")) in with_role(threads, "emulator")


@pytest.mark.both_kernels
def test_vcpus_without_names_or_a_free_monitor_are_found_through_kvm(start, tmp_path):
    vm = start(vms.Vm(tmp_path, "anonymous", ("-name", "anonymous", "-smp", 3), engine=vms.kvm(tmp_path)))
    vm.wait_for_ticks().monitor.unlink()
    assert not any(name.startswith("CPU") for name in kernel.threads(vm.pid).values())
    (found,) = discover(LiveSystem()).vms
    assert {thread.vcpu: thread.tid for thread in found.threads if thread.role == "vcpu"} == dict(enumerate(vm.vcpus))


@pytest.mark.parametrize(
    ("fixture", "name", "cgroup"),
    [("proxmox_kvm_vm", "pg", "0::/qemu.slice/101.scope"), ("kvm_domain", "db", "0::/machine.slice/machine-qemu")],
    ids=["proxmox", "libvirt"],
)
def test_a_managed_guest_runs_where_it_is_pinned(tuitune, request, fixture, name, cgroup):
    vm = request.getfixturevalue(fixture)
    assert read(f"/proc/{vm.pid}/cgroup").startswith(cgroup)
    before = kernel.affinities(vm.pid)
    tuitune("apply", tuitune.pins({f"vm:{name}/vcpu:0": "6", f"vm:{name}/vcpu:1": "3", f"vm:{name}/emulator": "1"}))
    assert [vms.guest_entries(tid) for tid in vm.vcpus] == [{6}, {3}]
    assert kernel.affinity(vm.pid) == {1}
    tuitune("revert")
    assert kernel.affinities(vm.pid) == before


def test_a_service_is_pinned_only_within_its_allowed_cpus(tuitune, service):
    sh("systemctl set-property --runtime sleeper AllowedCPUs=4-7")
    assert "cpuset" in tuitune("pin", f"pid:{service}", 1, status=1).stderr
    tuitune("pin", f"pid:{service}", 5)
    assert kernel.affinity(service) == {5}
    tuitune("revert")
    assert kernel.affinity(service) == {4, 5, 6, 7}


def test_clear_moves_everything_but_the_pmd_thread(tuitune, ovs, service):
    pmds = [thread for thread in discover(LiveSystem()).hops.values() if getattr(thread, "is_pmd", False)]
    assert [(thread.tid, thread.pid, thread.allowed) for thread in pmds] == [(ovs.pmd, ovs.pid, {ovs.pmd_cpu})]

    before = kernel.affinities(service, 1)
    applied = tuitune("apply", tuitune.layout('[cpu."2-3"]\nclear = true'))
    assert "Open vSwitch places its PMD threads" in applied.stdout + applied.stderr
    assert kernel.affinity(ovs.pmd) == {ovs.pmd_cpu}
    assert [kernel.affinity(pid) for pid in (ovs.pid, service, 1)] == [kernel.ALL_CPUS - {2, 3}] * 3
    tuitune("revert")
    assert kernel.affinities(service, 1) == before
    # Open vSwitch starts and ends threads as it goes.
    narrowed = {name: cpus for name, cpus in kernel.affinities(ovs.pid).items() if cpus != kernel.ALL_CPUS}
    assert [cpus for name, cpus in narrowed.items() if name.startswith("thread")] == [{ovs.pmd_cpu}]
