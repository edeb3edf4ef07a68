"""What tuitune assumes of a kernel. The same tests run on the in-memory one and, from tests/lab, on Linux.

A subclass's module supplies `machine`: eight CPUs, an igb port eth0 with eight queues, and an NVMe disk nvme0. It has
`system`, `spawn()`, `end(tid)`, `confine(tid, cpus)`, `offline(cpu)` and `until(condition)`. The module also supplies
`busy` (traffic on eth0), `balancer` (irqbalance's pid) and `guest` (libvirt's domain db, with vCPU 0 on CPU 1).
"""

import errno
from contextlib import contextmanager

import pytest

from tests.sampling.support import irq_totals
from tuitune.discover.inventory import discover
from tuitune.discover.irq.irqs import reread_irq
from tuitune.discover.scope import Part, Scope
from tuitune.discover.tasks.processes import find_pids, read_thread
from tuitune.system.network import VfConfig

ALL = frozenset(range(8))
DEVICE = "/sys/class/net/eth0/device"
IDLE = "/sys/devices/system/cpu/cpu3/cpuidle/state2/disable"


@contextmanager
def refused(*codes):
    with pytest.raises(OSError) as refusal:  # noqa: PT011
        yield
    assert errno.errorcode[refusal.value.errno] in [errno.errorcode[code] for code in codes]


def irqs(system):
    return {irq.name: irq for irq in discover(system, Scope(Part.IRQS)).irqs}


def pin(system, irq, text, file="smp_affinity_list"):
    system.control.write(f"/proc/irq/{irq.number}/{file}", text)
    return reread_irq(system, irq)


def allowed(system, tid):
    return read_thread(system, tid, tid).allowed


class Contract:
    def test_an_irq_is_delivered_to_one_cpu_and_stays_there_while_it_may(self, machine):
        system = machine.system
        queue = irqs(system)["eth0-TxRx-3"]
        assert (queue.nic, queue.queue, queue.movable) == ("eth0", 3, True)
        assert pin(system, queue, "5").effective == {5}
        widened = pin(system, queue, "0-7")
        assert (widened.allowed, widened.effective) == (ALL, {5})
        # x86 defers a move that comes before the vector of the last one has been freed, a timer tick later.
        system.sleep(0.5)
        pin(system, queue, "0c", "smp_affinity")
        machine.until(lambda: reread_irq(system, queue).effective in ({2}, {3}))
        assert system.files.text(f"/proc/irq/{queue.number}/smp_affinity") == "0c"

    def test_a_bad_mask_is_refused_and_changes_nothing(self, machine):
        system = machine.system
        queue = pin(system, irqs(system)["eth0-TxRx-3"], "2")
        for text, file, code in (
            ("", "smp_affinity_list", errno.EINVAL),
            ("x", "smp_affinity_list", errno.EINVAL),
            ("3-1", "smp_affinity_list", errno.EINVAL),
            ("8", "smp_affinity_list", errno.ERANGE),
            ("0", "smp_affinity", errno.EINVAL),
            ("0x4", "smp_affinity", errno.EINVAL),
            ("100", "smp_affinity", errno.EOVERFLOW),
        ):
            with refused(code):
                pin(system, queue, text, file)
        assert reread_irq(system, queue) == queue

    def test_a_managed_irq_is_refused_even_to_root(self, machine):
        system = machine.system
        queue = irqs(system)["nvme0q2"]
        is_old = system.files.text("/proc/sys/kernel/osrelease").startswith("6.1.")
        assert system.files.stat(f"/proc/irq/{queue.number}/smp_affinity_list").mode == (0o644 if is_old else 0o444)
        with refused(errno.EIO if is_old else errno.EPERM):
            pin(system, queue, "0")

    def test_an_offline_cpu_loses_its_irqs_and_takes_nothing_new(self, machine):
        system, tid = machine.system, machine.spawn()
        queue = pin(system, irqs(system)["eth0-TxRx-3"], "7")
        with machine.offline(7):
            assert 7 not in reread_irq(system, queue).effective
            assert "CPU7" not in system.files.read("/proc/interrupts")
            assert "cpu7" not in system.files.read("/proc/stat")
            with refused(errno.EINVAL):
                pin(system, queue, "7")
            with refused(errno.EINVAL):
                system.control.set_affinity(tid, frozenset({7}))

    def test_counts_rise_on_the_effective_cpu(self, machine, busy):
        system = machine.system
        queues = [pin(system, irq, "6") for irq in irqs(system).values() if irq.nic == "eth0" and irq.queue is not None]

        def counts(cpu):
            files = (system.files.read(f"/sys/kernel/irq/{queue.number}/per_cpu_count") for queue in queues)
            return sum(int(text.split(",")[cpu]) for text in files)

        def wait_for_interrupts():
            start = counts(6)
            machine.until(lambda: counts(6) > start + 20)

        wait_for_interrupts()
        elsewhere, totals = [counts(cpu) for cpu in ALL - {6}], irq_totals(system)
        wait_for_interrupts()
        assert [counts(cpu) for cpu in ALL - {6}] == elsewhere
        assert any(irq_totals(system)[queue.number] > totals[queue.number] for queue in queues)

    def test_a_cpuset_narrows_a_mask_silently_and_refuses_one_outside_it(self, machine):
        system, tid = machine.system, machine.spawn()
        system.control.set_affinity(tid, frozenset({1, 5}))
        assert allowed(system, tid) == {1, 5}
        machine.confine(tid, frozenset({0, 1, 2}))
        system.control.set_affinity(tid, frozenset({2, 3}))
        assert (allowed(system, tid), read_thread(system, tid, tid).cpuset) == ({2}, {0, 1, 2})
        with refused(errno.EINVAL):
            system.control.set_affinity(tid, frozenset({6}))

    def test_a_thread_that_is_gone_or_bound_cannot_be_pinned(self, machine):
        system, tid = machine.system, machine.spawn()
        machine.end(tid)
        assert read_thread(system, tid, tid) is None
        with refused(errno.ESRCH):
            system.control.set_affinity(tid, ALL)
        [bound] = find_pids(system, "ksoftirqd/0")
        assert not read_thread(system, bound, bound).movable
        with refused(errno.EINVAL):
            system.control.set_affinity(bound, ALL)

    def test_a_channel_change_recreates_irqs_without_their_pins(self, machine):
        system = machine.system
        pin(system, irqs(system)["eth0-TxRx-0"], "5")
        system.control.set_ethtool("eth0", {"combined": 2})
        queues = {name: irq.allowed for name, irq in irqs(system).items() if name.startswith("eth0-")}
        assert queues == dict.fromkeys(["eth0-rx-0", "eth0-rx-1", "eth0-tx-0", "eth0-tx-1"], ALL)
        assert sorted(system.files.names("/sys/class/net/eth0/queues")) == ["rx-0", "rx-1", "tx-0", "tx-1"]

    def test_rings_and_the_mtu_leave_pins_alone_on_igb(self, machine):
        system = machine.system
        pin(system, irqs(system)["eth0-TxRx-0"], "5")
        system.control.set_ethtool("eth0", {"rx-ring": 509})
        system.control.set_mtu("eth0", 9000)
        assert system.network.ethtool("eth0").values["rx-ring"] == 512
        assert system.files.integer("/sys/class/net/eth0/mtu") == 9000
        assert irqs(system)["eth0-TxRx-0"].allowed == {5}

    def test_a_driver_refuses_what_it_lacks_and_what_is_past_its_limits(self, machine):
        control, ethtool = machine.system.control, machine.system.network.ethtool
        control.set_ethtool("eth0", {"rx-usecs": 100})
        before = ethtool("eth0")
        assert (before.values["rx-usecs"], before.limits["rx-ring"], before.limits["combined"]) == (100, 4096, 8)
        with refused(errno.EOPNOTSUPP):
            control.set_ethtool("eth0", {"adaptive-rx": 1})
        for values in ({"rx-usecs": 5}, {"tx-usecs": 100}, {"rx-ring": 8192}, {"combined": 9}, {"combined": 0}):
            with refused(errno.EINVAL):
                control.set_ethtool("eth0", values)
        with refused(errno.EINVAL):
            control.set_mtu("eth0", 20_000)
        with refused(errno.ENODEV):
            control.set_mtu("nothing0", 1500)
        assert ethtool("eth0") == before

    def test_steering_masks_are_hexadecimal(self, machine):
        system = machine.system
        for path in ("/sys/class/net/eth0/queues/rx-1/rps_cpus", "/sys/class/net/eth0/queues/tx-1/xps_cpus"):
            assert system.files.text(path) == "00"
            system.control.write(path, "c")
            assert system.files.text(path) == "0c"
            with refused(errno.EINVAL):
                system.control.write(path, "2-3")

    def test_vfs_change_only_through_zero(self, machine):
        system = machine.system
        system.control.write(f"{DEVICE}/sriov_numvfs", "2")
        system.control.write(f"{DEVICE}/sriov_numvfs", "2")
        for count, code in (("3", errno.EBUSY), ("99", errno.ERANGE)):
            with refused(code):
                system.control.write(f"{DEVICE}/sriov_numvfs", count)
        system.control.set_vf("eth0", VfConfig(1, 40))
        assert [function.vlan for function in system.network.interfaces()["eth0"].vfs] == [0, 40]
        assert system.network.ethtool("eth0").values["combined"] == 2
        system.control.write(f"{DEVICE}/sriov_numvfs", "0")
        assert not system.files.exists(f"{DEVICE}/virtfn0")
        assert system.network.ethtool("eth0").values["combined"] == 8

    def test_an_override_binds_only_at_the_next_probe(self, machine):
        system, function = machine.system, f"{DEVICE}/virtfn0"
        system.control.write(f"{DEVICE}/sriov_numvfs", "1")
        address = system.files.resolve(function).rpartition("/")[2]
        system.control.run("modprobe", "vfio-pci")
        system.control.write(f"{function}/driver_override", "vfio-pci")
        assert not system.files.resolve(f"{function}/driver").endswith("vfio-pci")
        if system.files.exists(f"{function}/driver"):
            system.control.write(f"{function}/driver/unbind", address)
        system.control.write("/sys/bus/pci/drivers_probe", address)
        system.control.write(f"{function}/driver_override", "")
        assert system.files.resolve(f"{function}/driver") == "/sys/bus/pci/drivers/vfio-pci"
        assert system.files.text(f"{function}/driver_override") == "(null)"
        with refused(errno.ENODEV):
            system.control.write("/sys/bus/pci/drivers_probe", "0000:ff:00.0")

    def test_host_settings_read_back(self, machine):
        system = machine.system
        pages = "/sys/devices/system/node/node0/hugepages/hugepages-2048kB/nr_hugepages"
        for path, value in ((IDLE, "1"), (pages, "2"), ("/proc/irq/default_smp_affinity", "0f")):
            original = system.files.text(path)
            system.control.write(path, value)
            found = system.files.text(path)
            system.control.write(path, original)
            assert found == value != original
            with refused(errno.EINVAL):
                system.control.write(path, "x")
        with refused(errno.EACCES):
            system.control.write(IDLE.replace("disable", "latency"), "0")
        with refused(errno.ENOENT):
            system.control.write(IDLE.replace("state2", "state9"), "0")

    def test_a_ban_list_replaces_the_last(self, machine, balancer):
        system = machine.system
        first, second = (irqs(system)[f"eth0-TxRx-{queue}"].number for queue in (0, 1))
        for bans in ({first}, {second}, set()):
            system.control.set_irqbalance_bans(balancer, frozenset(bans))
            machine.until(lambda bans=bans: system.services.irqbalance_bans(balancer) == bans)

    def test_only_virsh_moves_a_vcpu_that_libvirt_has_pinned(self, machine, guest):
        system = machine.system
        [vm] = discover(system, Scope(Part.VMS)).vms
        [vcpu] = [thread for thread in vm.threads if thread.vcpu == 0]
        assert (vm.name, vm.manager, vcpu.allowed) == ("db", "libvirt", {1})
        with refused(errno.EINVAL):
            system.control.set_affinity(vcpu.tid, frozenset({4}))
        system.control.run("virsh", "vcpupin", "db", "0", "4", "--live")
        moved = read_thread(system, vm.pid, vcpu.tid)
        assert (moved.allowed, moved.cpuset) == ({4}, {4})
        assert "<vcpupin vcpu='0' cpuset='4'/>" in system.files.read("/run/libvirt/qemu/db.xml")
        with refused(errno.ECANCELED):
            system.control.run("virsh", "vcpupin", "db", "7", "4", "--live")
