"""What a revert of pins owes beyond writing a mask back: cpusets, offspring, CPU hotplug and renamed ports."""

import os
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.lab import daemons, kernel
from tests.lab.shell import ON_LINUX_6_1, background, read, run, sh, wait_until, write

CLEAR_2 = '[cpu."2"]\nclear = true'


class Shell:
    """It runs what it is told, so that what it starts has its mask."""

    def __init__(self, process):
        self.process, self.pid = process, process.pid

    def ask(self, command):
        print(command, file=self.process.stdin, flush=True)
        return int(self.process.stdout.readline())

    def start(self, command="sleep infinity"):
        return self.ask(f"{command} >/dev/null & echo $!")

    def start_daemon(self):
        return self.ask("echo $(setsid sh -c 'sleep infinity >/dev/null & echo $!')")


@pytest.fixture
def cgroup(cleanup):
    """Makes one with a cpuset, and ends what is in it after the test."""

    def remove(group):
        write(group / "cgroup.kill", 1)
        wait_until(lambda: "populated 0" in read(group / "cgroup.events"), "the cgroup to empty")
        group.rmdir()

    def make(name, cpus):
        group = Path("/sys/fs/cgroup", name)
        group.mkdir()
        cleanup.callback(remove, group)
        write(group / "cpuset.cpus", cpus)
        return group

    return make


@pytest.fixture
def shell(cleanup):
    def start(group=None):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        process = cleanup.enter_context(background("sh", start_new_session=True, **pipes))
        if group:
            write(group / "cgroup.procs", process.pid)
        return Shell(process)

    return start


@contextmanager
def offline(cpu):
    write(f"/sys/devices/system/cpu/cpu{cpu}/online", 0)
    try:
        yield
    finally:
        write(f"/sys/devices/system/cpu/cpu{cpu}/online", 1)


def remembers_requests():
    return not ON_LINUX_6_1


@pytest.mark.both_kernels
@pytest.mark.parametrize("how", ["pin", "clear"])
def test_threads_and_their_offspring_follow_their_cpuset_again(tuitune, cgroup, shell, how):
    group = cgroup("box", "0-3")
    parent, by_hand = shell(group), shell(group)
    os.sched_setaffinity(by_hand.pid, {2, 3})
    layout = tuitune.layout(CLEAR_2) if how == "clear" else tuitune.pins({f"pid:{parent.pid}": "3"})
    tuitune("apply", layout)
    family = [parent.pid, parent.start(), parent.start_daemon()]
    assert all(2 not in kernel.affinity(pid) for pid in family)
    tuitune("revert")
    assert kernel.affinity(by_hand.pid) == {2, 3}
    write(group / "cpuset.cpus", "3-6")
    wait_until(lambda: 2 not in kernel.affinity(by_hand.pid), "the new cpuset")
    assert [kernel.affinity(pid) for pid in family] == [{3, 4, 5, 6}] * 3
    assert kernel.affinity(by_hand.pid) == ({3} if remembers_requests() else {3, 4, 5, 6})


@pytest.mark.both_kernels
def test_a_cpuset_change_under_a_pin_is_nobodys_drift(tuitune, cgroup, shell):
    group = cgroup("box", "0-3")
    narrowed, evicted = shell(group), shell(group)
    tuitune("apply", tuitune.pins({f"pid:{narrowed.pid}": "2-3", f"pid:{evicted.pid}": "1"}))
    write(group / "cpuset.cpus", "3-6")
    tuitune("revert")
    write(group / "cpuset.cpus", "0-7")
    assert kernel.affinity(narrowed.pid) == kernel.affinity(evicted.pid) == kernel.ALL_CPUS


@pytest.mark.both_kernels
@pytest.mark.parametrize("is_back", [False, True], ids=["offline", "online again"])
def test_a_pinned_cpu_that_goes_offline_costs_no_original(tuitune, igb, cgroup, shell, is_back):
    free, boxed, by_hand = shell(), shell(cgroup("box", "4-7")), shell()
    os.sched_setaffinity(by_hand.pid, {1})
    shells = free, boxed, by_hand
    before = kernel.affinities(*(each.pid for each in shells), with_effective=False)
    tuitune("apply", tuitune.pins({"nic:eth0/queue:0": "7", **{f"pid:{each.pid}": "7" for each in shells}}))
    with offline(7):
        for each in shells:
            each.ask("echo 0")  # a sleeper keeps its mask until it wakes
        if not is_back:
            assert "someone else" not in tuitune("revert", status=0 if remembers_requests() else 1).stdout
    if is_back or not remembers_requests():
        tuitune("revert")
    wait_until(lambda: 7 in kernel.affinity(boxed.pid), "the cpuset to get its CPU back")
    assert kernel.affinities(*(each.pid for each in shells), with_effective=False) == before


@pytest.mark.both_kernels
def test_a_pin_by_hand_waits_in_the_journal_for_its_cpu(tuitune, shell):
    by_hand = shell()
    os.sched_setaffinity(by_hand.pid, {7})
    tuitune("pin", f"pid:{by_hand.pid}", 4)
    with offline(7):
        assert "online" in tuitune("revert", status=1).stdout
    tuitune("revert")
    assert kernel.affinity(by_hand.pid) == {7}


@pytest.mark.both_kernels
def test_a_cpu_that_was_offline_throughout_is_used_when_it_comes(tuitune, cgroup, shell):
    free, boxed = shell(), shell(cgroup("box", "4-7"))
    with offline(7):
        tuitune("apply", tuitune.pins({f"pid:{free.pid}": "4", f"pid:{boxed.pid}": "4"}))
        tuitune("revert")
    wait_until(lambda: kernel.affinity(boxed.pid) == {4, 5, 6, 7}, "the cpuset to get its CPU back")
    # Linux 6.1 takes no offline CPU into a mask, and never widens one in the root cpuset.
    assert kernel.affinity(free.pid) == kernel.ALL_CPUS - (set() if remembers_requests() else {7})


@pytest.mark.both_kernels
def test_daemons_tmux_and_orphans_are_released_and_strangers_are_named(tuitune, cgroup, shell, tmp_path):
    group = cgroup("login", "0-7")
    pinned, neighbour, elsewhere = shell(group), shell(group), shell(cgroup("service", "0-7"))
    tuitune("pin", f"pid:{pinned.pid}", 4)
    tmux = f"tmux -S {tmp_path}/socket new-session -d -P -F '#{{pid}}' 'sleep infinity'"
    heirs = [pinned.start(), pinned.start_daemon(), server := pinned.ask(tmux)]
    heirs += map(int, read(f"/proc/{server}/task/{server}/children").split())
    strangers = [neighbour.start(), elsewhere.start_daemon()]
    for pid in strangers:
        os.sched_setaffinity(pid, {4})
    pinned.process.send_signal(signal.SIGKILL)
    pinned.process.wait()
    assert [kernel.affinity(pid) for pid in heirs] == [{4}] * 4
    report = tuitune("revert").stdout
    assert [kernel.affinity(pid) for pid in heirs] == [kernel.ALL_CPUS] * 4
    assert [kernel.affinity(pid) for pid in strangers] == [{4}] * 2
    assert [int(line.split()[1]) for line in report.splitlines() if "may have inherited" in line] == strangers


@pytest.mark.both_kernels
def test_irqs_created_under_clear_are_released(tuitune, igb):
    by_hand = kernel.irq("eth0-TxRx-1")
    write(f"/proc/irq/{by_hand}/smp_affinity_list", "0-1,3-7")
    tuitune("apply", tuitune.layout(CLEAR_2))
    sh("ethtool --set-channels eth1 combined 6; ip link set eth1 up")
    new = kernel.queue_irqs("eth1").values()
    assert [kernel.allowed(number) for number in new] == [kernel.ALL_CPUS - {2}] * 6
    tuitune("revert")
    assert [kernel.allowed(number) for number in new] == [kernel.ALL_CPUS] * 6
    assert kernel.allowed(by_hand) == kernel.ALL_CPUS - {2}


@pytest.mark.real_host
def test_what_starts_under_clear_gets_its_node_and_its_cpus_back(tuitune, igb, cleanup):
    def service(name, *options):
        run("systemd-run", "--service-type=exec", f"--unit={name}", *options, "sleep", "infinity")
        cleanup.callback(run, "systemctl", "stop", name)
        return int(sh(f"systemctl show --value --property MainPID {name}"))

    tuitune("apply", tuitune.layout('[cpu."5"]\nclear = true'))
    sh("ethtool --set-channels eth1 combined 6; ip link set eth1 up")
    new = kernel.queue_irqs("eth1").values()
    plain, placed = service("plain"), service("placed", "--property=CPUAffinity=1")
    assert [kernel.allowed(number) for number in new] == [{4, 6, 7}] * 6
    assert kernel.affinity(plain) == kernel.ALL_CPUS - {5}
    tuitune("revert")
    assert [kernel.allowed(number) for number in new] == [{4, 5, 6, 7}] * 6
    assert (kernel.affinity(plain), kernel.affinity(placed)) == (kernel.ALL_CPUS, {1})


@pytest.mark.both_kernels
@pytest.mark.parametrize("is_up", [True, False], ids=["up", "down"])
def test_an_irq_is_found_when_ports_swap_names(tuitune, igb, is_up):
    sh("ip link set eth1 up")
    ours, theirs = kernel.irq("eth0-TxRx-0"), kernel.irq("eth1-TxRx-0")
    write(f"/proc/irq/{theirs}/smp_affinity_list", 5)
    tuitune("pin", "nic:eth0/queue:0", 5)
    sh("""ip link set eth0 down; ip link set eth1 down
          ip link set eth0 name lan0; ip link set eth1 name eth0; ip link set lan0 name eth1; ip link set eth0 up""")
    if is_up:
        sh("ip link set eth1 up")
    assert kernel.irq("eth0-TxRx-0") == theirs
    tuitune("revert")
    sh("ip link set eth1 up")
    assert (kernel.allowed(ours), kernel.allowed(theirs)) == (kernel.ALL_CPUS, {5})


@pytest.mark.both_kernels
def test_an_irq_is_found_when_cards_swap_names_and_numbers(tuitune, igb):
    ours, theirs, number = kernel.pci_address("eth0"), kernel.pci_address("eth1"), kernel.irq("eth0-TxRx-0")
    tuitune("pin", "nic:eth0/queue:0", 5)
    for verb in ("unbind", "bind"):
        for address in (theirs, ours):
            write(f"/sys/bus/pci/drivers/igb/{verb}", address)
    sh("ip link set eth0 up; ip link set eth1 up")
    assert (kernel.pci_address("eth0"), kernel.irq("eth0-TxRx-0")) == (theirs, number)
    both = kernel.irq("eth1-TxRx-0"), number
    for each in both:
        write(f"/proc/irq/{each}/smp_affinity_list", 5)
    tuitune("revert")
    assert [kernel.allowed(each) for each in both] == [kernel.ALL_CPUS, {5}]


def test_bans_come_back_after_a_channel_change(tuitune, igb):
    own_ban = kernel.irq("nvme0q0")
    with daemons.irqbalance(f"--banirq={own_ban}") as daemon:
        tuitune("pin", "nic:eth0/queue:7", "1,6")
        sh("ethtool --set-channels eth0 combined 2")
        daemon.rescan()
        tuitune("revert")
        assert daemon.banned() == {own_ban}


def test_an_unreadable_irq_and_thread_keep_their_originals(tuitune, igb, shell):
    victim, number = shell(), kernel.irq("eth0-TxRx-0")
    before = kernel.affinities(victim.pid)
    tuitune("apply", tuitune.pins({"nic:eth0/queue:0": "5", f"pid:{victim.pid}": "5"}))
    # Reading a process's memory at address 0 fails with EIO.
    paths = f"/proc/irq/{number}/smp_affinity_list", f"/proc/{victim.pid}/task/{victim.pid}/stat"
    for path in paths:
        run("mount", "--bind", f"/proc/{os.getpid()}/mem", path)
    try:
        assert "vanished" not in tuitune("revert", status=1).stdout
    finally:
        run("umount", *paths)
    tuitune("revert")
    assert kernel.affinities(victim.pid) == before


@pytest.mark.both_kernels
def test_a_libvirt_guest_follows_its_parent_cpuset_again(tuitune, domain, cleanup):
    group = read(f"/proc/{domain.pid}/cgroup").partition("::/")[2]
    limit = Path("/sys/fs/cgroup", group.partition("/")[0], "cpuset.cpus")
    cleanup.callback(write, limit, "0-7")
    write(limit, "0-3")
    tuitune("apply", tuitune.pins({"vm:db/vcpu:1": "2", "vm:db/iothread": "2", "vm:db/emulator": "3"}))
    tuitune("revert")
    write(limit, "1-6")
    assert kernel.affinity(domain.vcpus[0]) == {1}
    assert all(kernel.affinity(tid) == set(range(1, 7)) for tid in (domain.vcpus[1], domain.iothread, domain.pid))
