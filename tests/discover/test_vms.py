import pytest

from tuitune.discover.inventory import discover
from tuitune.discover.scope import OVERVIEW, scope_of
from tuitune.discover.task_reader import TaskReader
from tuitune.model.errors import InputError
from tuitune.model.matching import find_vm
from tuitune.model.selectors import parse_selector
from tuitune.sampling.monitor import Monitor
from tuitune.simulator.kernel.cpus import Processor
from tuitune.simulator.kernel.machine import Kernel
from tuitune.system.files import FileStat
from tuitune.system.services import QemuThreads

QEMU = "/usr/bin/qemu-system-x86_64"
QMP = "-qmp unix:/run/a.qmp,server=on,wait=off"


@pytest.fixture
def kernel():
    return Kernel(Processor(domains=1, cores=4, threads=1), clock=lambda: 0.0)


def start(kernel, line, *thread_names, program=QEMU, uid=0):
    main = kernel.tasks.spawn("kvm", [program, *line.split()], uid=uid)
    return [main, *(kernel.tasks.clone(main, name) for name in thread_names)]


def vms(kernel, scope=OVERVIEW):
    return TaskReader(kernel.system).read(scope)[1]


def roles(vm):
    return [thread.role + str(thread.iothread or ("" if thread.vcpu is None else thread.vcpu)) for thread in vm.threads]


def count_questions(kernel):
    asked, answer = [], kernel.system.services.qemu_threads
    kernel.system.services.qemu_threads = lambda pid, path: asked.append(pid) or answer(pid, path)
    return asked


def test_names_give_roles_without_a_question(kernel):
    names = [None, "IO -a", "IO mon_iothread", "CPU 0/KVM", "CPU 1/KVM", "IO -a", "CPU 1/KVM", "vhost-1", "worker"]
    start(kernel, f"-smp 2 -object iothread,id=-a {QMP}", *names)
    asked = count_questions(kernel)
    assert " ".join(roles(vms(kernel)[0])) == (
        "emulator emulator iothread-a emulator vcpu0 vcpu1 emulator emulator vhost emulator"
    )
    assert asked == []


def test_without_evidence_roles_are_unknown(kernel):
    start(kernel, "-smp 2", None, None, None)
    assert roles(vms(kernel)[0]) == ["emulator", "unknown", "unknown", "unknown"]


def test_debugfs_names_vcpus_in_the_order_of_their_apic_ids(kernel):
    main, _, *vcpus = start(kernel, "-smp 3", None, None, None, None)
    for apic_id, vcpu in zip((0, 2, 16), vcpus, strict=True):
        kernel.files.put(f"/sys/kernel/debug/kvm/{main.pid}-11/vcpu{apic_id}/pid", f"{vcpu.tid}\n")
    assert roles(vms(kernel)[0]) == ["emulator", "emulator", "vcpu0", "vcpu1", "vcpu2"]


def test_a_busy_monitor_is_asked_less_and_less_often_until_it_answers(kernel):
    main, iothread, vcpu = start(kernel, f"-object iothread,id=-long {QMP}", None, "CPU 0/KVM")
    asked, monitor = count_questions(kernel), Monitor(kernel.system)

    def run(seconds):
        for _ in range(seconds):
            kernel.system.sleep(1)
            inventory, _ = monitor.tick()
        return roles(inventory.vms[0])

    assert run(20) == ["emulator", "unknown", "vcpu0"]
    assert len(asked) == 5
    kernel.system.services.known_qemu_threads[main.pid] = QemuThreads({0: vcpu.tid}, {"-long": iothread.tid})
    assert run(100) == ["emulator", "iothread-long", "vcpu0"]
    assert len(asked) == 6


def test_a_hot_plugged_iothread_is_not_taken_for_an_emulator_thread(kernel):
    start(kernel, QMP, None, "CPU 0/KVM", None)
    assert roles(vms(kernel)[0]) == ["emulator", "emulator", "vcpu0", "unknown"]


def test_an_answer_from_another_pid_namespace_is_ignored(kernel):
    main, _ = start(kernel, QMP, None)
    kernel.system.services.known_qemu_threads[main.pid] = QemuThreads({0: 2}, {})
    assert roles(vms(kernel)[0]) == ["emulator", "unknown"]


def test_a_command_asks_only_the_vm_that_it_names_and_tries_again(kernel):
    start(kernel, f"-name other {QMP}", None)
    main, _ = start(kernel, f"-name pg {QMP}", None)
    asked = count_questions(kernel)
    vms(kernel, scope_of([parse_selector("vm:pg/iothread")]))
    assert asked == [main.pid] * 4


def test_a_vm_that_waits_for_its_first_client_is_left_waiting(kernel):
    main, _ = start(kernel, "-qmp unix:/run/a.qmp,server=on", None)
    asked = count_questions(kernel)
    vms(kernel)
    assert asked == []
    kernel.tasks.clone(main)
    vms(kernel)
    assert asked == [main.pid]


def test_the_teardown_clone_is_no_second_vm(kernel):
    main, *_ = start(kernel, "-name pg")
    start(kernel, "-name pg")[0].name = f"cleanup/{main.pid}"
    assert [vm.pid for vm in vms(kernel)] == [main.pid]


def test_libvirt_is_read_from_its_state_and_never_asked(kernel):
    main, vcpu, _ = start(kernel, f"-name guest=short -object iothread,id=iothread1 {QMP}", None, None)
    state = f"<domstatus state='running' pid='{main.pid}'><vcpus><vcpu id='0' pid='{vcpu.tid}'/></vcpus></domstatus>"
    kernel.files.put("/run/libvirt/qemu/db.xml", state)
    asked = count_questions(kernel)
    (vm,) = vms(kernel)
    assert (vm.name, vm.manager, vm.qmp, roles(vm), asked) == (
        "db",
        "libvirt",
        None,
        ["emulator", "vcpu0", "unknown"],
        [],
    )


def test_only_kernel_threads_outside_the_process_are_its_helpers(kernel):
    main, vcpu = start(kernel, "", "CPU 0/KVM")
    kernel.tasks.spawn(f"vhost-{main.pid}", uid=1000)
    vhost = kernel.tasks.spawn(f"vhost-{vcpu.tid}", kernel=True)
    pit = kernel.tasks.spawn(f"kvm-pit/{main.pid}", kernel=True)
    helpers = vms(kernel)[0].threads[2:]
    assert [(thread.tid, thread.role) for thread in helpers] == [(vhost.tid, "vhost"), (pit.tid, "emulator")]


def test_look_alikes_capture_nothing(kernel):
    real, *_ = start(kernel, "-id 101 -name pg")
    kernel.files.put("/var/run/qemu-server/101.pid", str(real.pid))
    kernel.files.put("/home/eve/kvm", "", FileStat(0o755, 1000))
    start(kernel, "-name pg", "CPU 0/KVM", program="/home/eve/kvm", uid=1000)
    renamed, *_ = start(kernel, "", program="/usr/bin/sleep", uid=1000)
    kernel.files.put(f"/proc/{renamed.pid}/cmdline", f"{QEMU}\0-name\0pg\0")
    rivals = [start(kernel, f"-id 101 -name {name}", uid=1000)[0] for name in ("pg", "101")]
    kernel.files.put("/var/run/qemu-server/102.pid", str(rivals[0].pid))  # stale
    inventory = discover(kernel.system)
    assert [(vm.pid, vm.manager) for vm in inventory.vms] == [
        (real.pid, "proxmox"),
        *((each.pid, None) for each in rivals),
    ]
    assert find_vm("pg", inventory).pid == find_vm("101", inventory).pid == real.pid


def test_unmanaged_namesakes_are_an_error(kernel):
    for _ in range(2):
        start(kernel, "/vm/guest.qcow2")
    with pytest.raises(InputError, match="2 VMs are named 'guest'"):
        find_vm("guest", discover(kernel.system))


def test_where_the_binary_is_hidden_the_command_line_decides_but_not_for_root(kernel):
    main, *_ = start(kernel, "-name pg", uid=107)
    kernel.files.remove(f"/proc/{main.pid}/exe")
    assert vms(kernel) == ()
    kernel.system.uid = 1000
    assert [vm.name for vm in vms(kernel)] == ["pg"]


def test_descriptors_outrank_the_command_line(kernel):
    main, *_ = start(kernel, "-device vfio-pci,host=09:00.0 -netdev tap,ifname=unplugged")
    kernel.files.put(
        f"/proc/{main.pid}/fdinfo/{kernel.tasks.open_file(main, '/dev/net/tun')}", "pos:\t0\niff:\tvnet3\n"
    )
    for target in ("/dev/vfio/vfio", "/dev/vfio/70", "/dev/vfio/devices/vfio2", "/dev/tap12"):
        kernel.tasks.open_file(main, target)
    for address, driver in (("0000:03:00.2", "vfio-pci"), ("0000:00:01.0", "pcieport")):
        kernel.files.put(f"/sys/kernel/iommu_groups/70/devices/{address}", "")
        kernel.files.put_link(f"/sys/bus/pci/devices/{address}/driver", f"../drivers/{driver}")
    kernel.files.put_link("/sys/class/vfio-dev/vfio2/device", "../../../0000:04:00.1")
    kernel.files.put_link("/sys/class/macvtap/tap12/device", "../../../macvtap0")
    (vm,) = vms(kernel)
    assert (vm.taps, vm.vfio) == (("macvtap0", "vnet3"), ("0000:03:00.2", "0000:04:00.1"))
