import re

import pytest

from tests.settings.support import CPUS, apply, layout, machine, plan_of, state_of
from tuitune.discover.inventory import discover
from tuitune.engine.revert import revert
from tuitune.export.formats import render
from tuitune.model.assignment import overlay
from tuitune.model.errors import InputError, TuituneError
from tuitune.simulator.demos.qemu import Busy, Guest, Qemu

PAGES = "/sys/devices/system/node/node0/hugepages"


@pytest.fixture
def kernel():
    return machine(idle_states=(("POLL", 0), ("C1", 1), ("C2", 18), ("C3", 350)))


def disabled(kernel):
    power = discover(kernel.system).power
    names = {cpu: [state.name for state in power[cpu].idle_states if state.disabled] for cpu in power}
    return {cpu: off for cpu, off in names.items() if off}


def test_idle_states_go_by_latency_and_by_name_on_the_chosen_cpus_only(kernel):
    apply(kernel.system, '[cpu."1-2"]\nmax-idle-latency-us = 18\n[cpu."2-3"]\ndisable-idle-states = ["c1"]')
    assert disabled(kernel) == {1: ["C3"], 2: ["C1", "C3"], 3: ["C1"]}


def test_a_limit_can_be_loosened(kernel):
    apply(kernel.system, "[cpu.1]\nmax-idle-latency-us = 0")
    assert disabled(kernel) == {1: ["C1", "C2", "C3"]}
    apply(kernel.system, "[cpu.1]\nmax-idle-latency-us = 20")
    assert disabled(kernel) == {1: ["C3"]}


def test_a_sibling_that_undoes_the_effect_is_noted(kernel):
    (note,) = plan_of(kernel.system, '[cpu."1-3,5"]\nmax-idle-latency-us = 1').notes
    assert note.startswith("CPU 2-3 max-idle-latency-us: an SMT sibling keeps these states")


def test_overlapping_cpu_lists(kernel):
    text = '[cpu."2"]\nmax-idle-latency-us = 18\n[cpu."1-3"]\nmax-idle-latency-us = 1\ndisable-idle-states = []'
    apply(kernel.system, text)
    assert disabled(kernel) == {1: ["C2", "C3"], 2: ["C3"], 3: ["C2", "C3"]}
    inventory = discover(kernel.system)
    script = render("sh", layout(text), inventory, kernel.files).text
    assert re.findall(r'for cpu in (.*); do\n +set_idle_states "\$cpu" (.*)', script) == [("2", "18"), ("1 3", "1")]

    first, second = layout('[cpu."1-2"]\ngovernor = "powersave"'), layout('[cpu."2-3"]\ngovernor = "performance"')
    assert [key.subject for key in overlay(first, second, inventory).settings] == ["1", "2-3"]
    with pytest.raises(InputError, match="both cover CPU 2, and neither is narrower"):
        apply(kernel.system, '[cpu."1-2"]\ngovernor = "powersave"\n[cpu."2-3"]\ngovernor = "performance"')


def test_the_governor_and_the_preference_that_it_resets_both_come_back(kernel):
    def cpufreq():
        names = ("scaling_governor", "energy_performance_preference")
        return tuple(kernel.files.text(f"{CPUS}/cpu1/cpufreq/{name}") for name in names)

    apply(kernel.system, '[cpu.1]\nenergy-preference = "power"\ngovernor = "powersave"')
    assert cpufreq() == ("powersave", "power")
    assert (
        "allows only"
        in plan_of(kernel.system, '[cpu.1]\nenergy-preference="power"\ngovernor="performance"').problems[0]
    )
    apply(kernel.system, '[cpu.1]\ngovernor = "performance"')
    assert cpufreq() == ("performance", "performance")
    assert revert(kernel.system).ok
    assert cpufreq() == ("powersave", "power")


@pytest.mark.parametrize(
    ("processor", "text", "problem"),
    [
        ({}, '[cpu."6-9"]\ngovernor = "powersave"', "CPU 8-9 governor: not online; this machine has CPUs 0-7"),
        ({}, '[cpu."0-7"]\nclear = true', "leaves no CPU"),
        ({}, '[cpu.1]\ndisable-idle-states = ["C9"]', "expected any of POLL, C1"),
        ({}, '[cpu.1]\ngovernor = "perfomance"', "did you mean performance?"),
        ({"scaling_driver": None}, '[cpu."0-7"]\ngovernor = "performance"', "CPU 0-7 governor: no frequency driver"),
        ({"idle_states": ()}, "[cpu.1]\nmax-idle-latency-us = 0", "no idle driver"),
        ({}, "[haltpoll]\nenabled = true", "only inside a KVM guest"),
        ({}, "[hugepages.node3]\n2M = 1", "node3 has no hugepages"),
        ({}, "[hugepages.node0]\n32M = 1", "no pages of that size"),
    ],
)
def test_what_the_machine_does_not_offer_is_said_once(processor, text, problem):
    (found,) = plan_of(machine(**processor).system, text).problems
    assert problem in found


def test_host_halt_polling_and_hugepages(kernel):
    apply(kernel.system, "[host]\nhalt-poll-ns = 0\n[hugepages.node0]\n2M = 64\n1G = 1")
    assert kernel.files.text("/sys/module/kvm/parameters/halt_poll_ns") == "0"
    assert [kernel.files.text(f"{PAGES}/hugepages-{size}kB/nr_hugepages") for size in (2048, 1048576)] == ["64", "1"]


def test_hugepages_may_not_take_all_the_memory(kernel):
    kernel.files.put("/sys/devices/system/node/node0/meminfo", "Node 0 MemFree:  1048576 kB\n")
    with pytest.raises(TuituneError, match="takes 2 GiB more, and node 0 can spare only 1 GiB"):
        apply(kernel.system, "[hugepages.node0]\n2M = 1024")


def test_guest_halt_polling():
    kernel = machine(is_guest=True, idle_states=())
    before = state_of(kernel.system)
    apply(kernel.system, "[haltpoll]\nenabled = true\nguest-halt-poll-ns = 5\nguest-halt-poll-allow-shrink = false")
    host = discover(kernel.system).host
    assert (host.idle_driver, host.idle_governor) == ("haltpoll", "haltpoll")
    assert (host.haltpoll["guest_halt_poll_ns"], host.haltpoll["guest_halt_poll_allow_shrink"]) == ("5", "N")
    apply(kernel.system, "[haltpoll]\nenabled = false")
    assert discover(kernel.system).host.idle_driver != "haltpoll"
    assert revert(kernel.system, everything=True).ok
    assert state_of(kernel.system) == before


def test_clearing_leaves_what_libvirt_holds_on_the_core(kernel):
    vm = Qemu(kernel, Guest("db", [Busy(0.5)] * 2, "libvirt"))
    apply(kernel.system, '[pin]\n"vm:db/vcpu:0" = "1"')
    notes = apply(kernel.system, '[cpu."1,5"]\nclear = true').notes
    assert [vcpu.allowed for vcpu in vm.vcpus] == [{1}, {0, 2, 3, 4, 6, 7}]
    assert "db vCPU 0 cannot leave" in notes[0]


def test_one_frequency_policy_cannot_have_two_governors():
    text = '[cpu.1]\ngovernor = "performance"\n[cpu.{}]\ngovernor = "powersave"'
    system = machine(cpus_per_policy=4).system
    assert "CPU 0-3 share one frequency policy" in plan_of(system, text.format(3)).problems[0]
    assert plan_of(system, text.format(4)).problems == []


def test_a_shared_frequency_policy_is_named_and_comes_back_whole():
    system = machine(cpus_per_policy=4).system
    apply(system, '[cpu."0-3"]\nenergy-preference = "power"')
    before = state_of(system)
    [note] = apply(system, '[cpu."1-2"]\ngovernor = "performance"').notes
    assert "also changes CPU 0,3" in note
    assert [cpu for cpu, power in discover(system).power.items() if power.governor == "performance"] == [0, 1, 2, 3]
    assert revert(system).ok
    assert state_of(system) == before


def test_clearing_leaves_a_pmd_on_its_core(kernel):
    switch = kernel.tasks.spawn("ovs-vswitchd")
    pmd = kernel.tasks.clone(switch, "pmd-c01/id:9", load=1.0)
    kernel.tasks.set_affinity(pmd.tid, frozenset({1}))
    [note] = apply(kernel.system, '[cpu."1,5"]\nclear = true').notes
    assert (pmd.allowed, switch.allowed) == ({1}, {0, 2, 3, 4, 6, 7})
    assert "pmd-c01/id:9 stays" in note


def test_clearing_a_core_moves_all_that_can_move(kernel):
    kernel.pci.add_nvme("nvme0", "0000:04:00.0", queues=8)
    floating, pinned, kept = (kernel.tasks.spawn(name) for name in ("floating", "pinned", "kept"))
    fenced = kernel.tasks.spawn("fenced", cgroup="/a")
    kernel.tasks.set_cpuset("/a", frozenset({1}))
    kernel.tasks.set_affinity(pinned.tid, frozenset({1}))
    before = state_of(kernel.system)

    report = apply(kernel.system, '[pin]\n"process:kept" = "5"\n[cpu.1]\nclear = true\n[cpu.5]\nclear = true')
    rest = {0, 2, 3, 4, 6, 7}
    assert [task.allowed for task in (floating, pinned, kept, fenced)] == [rest, rest, {5}, {1}]
    inventory = discover(kernel.system)
    assert inventory.host.default_irq_cpus == rest
    assert {irq.name[:5] for irq in inventory.irqs if irq.allowed - rest} == {"nvme0"}
    (note,) = report.notes
    assert "cannot leave: kernel-managed, or held by the cpuset of /a" in note

    assert revert(kernel.system).ok
    assert state_of(kernel.system) == before
