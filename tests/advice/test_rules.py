"""Each rule fires on a small host, and stays quiet on that host with one thing changed."""

import json
import os
from dataclasses import replace

import pytest
from click.testing import CliRunner

from tests.advice.support import findings, host, port, server
from tuitune.advice.finding import describe_fix
from tuitune.advice.request import Request
from tuitune.advice.rules.table import RULES, Harm, find
from tuitune.advice.suggest.planner import suggest
from tuitune.cli.main import tuitune
from tuitune.model.layout import Layout, Placement
from tuitune.model.rates import Throttling
from tuitune.model.selectors import Selector
from tuitune.recordings.opening import open_recording
from tuitune.sampling.monitor import observe
from tuitune.simulator.demos.qemu import Busy, Guest, Qemu
from tuitune.simulator.kernel.netdevs import Traffic
from tuitune.simulator.kernel.pci import Lanes, Slot


def stream(irq=1, consumer=2, frames=50_000, node=-1, card=None, pinned=True, **shape):
    kernel = host(**shape)
    port(kernel, frames=frames, on=irq, node=node, **(card or {}))
    server(kernel, consumer, pinned=pinned)
    return kernel


def quiet_queue_beside(frames):
    kernel = stream(frames=frames)
    kernel.irqs.set_affinity(kernel.ports["eth0"].queues[3][0], frozenset({2}))
    return kernel


def bystander(pinned):
    kernel = stream()
    server(kernel, 1, "encoder", pinned=pinned, nic=None)
    return kernel


def managed_irq_beside():
    kernel = stream()
    kernel.pci.add_nvme("nvme0", "0000:09:00.0", queues=8)[2].rate = 50_000
    return kernel


def guest(load=0.9, pins=(), threads_per_core=1, iothread=Busy(), manager="proxmox", **shape):  # noqa: B008
    kernel = host(**shape)
    qemu = Qemu(kernel, Guest("db", [Busy(load), Busy()], manager, 101, threads_per_core, iothread))
    qemu.pin_vcpus(pins)
    return kernel


def neighbours(cpu, name="encoder", load=0.5):
    kernel = host(threads=2)
    server(kernel, 2, "first", nic=None, load=load)
    server(kernel, cpu, name, nic=None, load=load)
    return kernel


def poller(cpu=3, hugepages=0, load=0.0):
    kernel = host()
    server(kernel, 2, nic=None, load=load)
    pmd = kernel.tasks.clone(kernel.tasks.spawn("ovs-vswitchd"), "pmd-c03/id:9", load=1.0)
    kernel.tasks.set_affinity(pmd.tid, frozenset({cpu}))
    kernel.files.write("/sys/devices/system/node/node0/hugepages/hugepages-2048kB/nr_hugepages", str(hugepages))
    return kernel


def balanced(banned=False, irq=9):
    kernel = stream(irq=irq, node=0, packages=2)
    kernel.irqbalance.start()
    if banned:
        kernel.irqbalance.ban(kernel.irqbalance.task.pid, frozenset(kernel.irqs.by_number))
    return kernel


def tuned(values, driver="mlx5_core"):
    kernel = stream(card={"driver": driver})
    kernel.ports["eth0"].set_ethtool(values)
    return kernel


def router(usecs, frames=13_000, cost=36):
    kernel = host()
    nic = port(kernel, frames=frames, driver="igb", speed=1000, mtu=9000, channels=8, cost_per_irq=cost)
    nic.set_ethtool({"rx-usecs": usecs})
    return kernel


def awake():
    kernel = stream()
    kernel.cpus.each[1].disabled_states = {2, 3}
    return kernel


def card(**options):
    kernel = host()
    port(kernel, **{"speed": 100_000, **options})
    return kernel


def bond(usecs=8, lag="active", switchdev=False, vlan_mtu=1500):
    kernel = host()
    for name in ("eth0", "eth1"):
        port(kernel, name, total_vfs=4, switchdev=switchdev)
        kernel.sriov[name].lag = lag
    kernel.sriov["eth0"].enable(1)
    kernel.ports["eth1"].set_ethtool({"rx-usecs": usecs})
    kernel.netdevs.bond("bond0", "802.3ad", "eth0", "eth1")
    kernel.netdevs.stack("vxlan0", "vxlan", "bond0", mtu=vlan_mtu - 50)
    return kernel


def slowly_interrupted(frames):
    kernel = stream(consumer=1, frames=frames)
    kernel.ports["eth0"].set_ethtool({"adaptive-rx": 0, "rx-usecs": 4000})
    return kernel


def dropping(drops):
    kernel = stream()
    kernel.ports["eth0"].netdev.traffic = {0: Traffic(50_000, drops=drops)}
    return kernel


def haltpolling():
    kernel = host(is_guest=True, idle_states=())
    kernel.host.modprobe("cpuidle-haltpoll", "force=1")
    return kernel


def crowded(load=0.8, pinned=True, nice=0, policy=os.SCHED_OTHER):
    kernel = host()
    server(kernel, 2, "first", nic=None, load=load, pinned=pinned).nice = nice
    second = server(kernel, 2, "second", nic=None, load=0.9, pinned=pinned)
    second.policy, second.priority = policy, 10 * (policy == os.SCHED_FIFO)
    return kernel


def limited(quota):
    kernel = host()
    kernel.tasks.spawn("indexer", load=0.9, home=2, cgroup="/system.slice/indexer.service")
    kernel.scheduler.set_quota("/system.slice/indexer.service", quota)
    return kernel


def far_from_memory(node=1, **options):
    kernel = host(packages=2)
    Qemu(kernel, Guest("db", [Busy(0.8), Busy(0.6)], "proxmox", 101, nodes=[node], **options)).pin_vcpus([1, 2])
    return kernel


def flows(frames=(20_000,) * 4, on=(0, 0, 0, 0), pinned=False, card=None, **shape):
    kernel = host(**shape)
    nic = port(kernel, on=None, **(card or {}))
    nic.netdev.traffic = {queue: Traffic(each) for queue, each in enumerate(frames)}
    for (irq, _), cpu in zip(nic.queues, on, strict=True):
        kernel.irqs.set_affinity(irq, frozenset({cpu}))
        if not pinned:
            kernel.irqs.set_affinity(irq, kernel.cpus.online)
    return kernel


APART, DEAR = (0, 1, 2, 3), {"cost_per_frame": 8}
X16, X8, X4 = Lanes(16.0, 16), Lanes(16.0, 8), Lanes(16.0, 4)

# The rule, the goal, a host where it fires, a part of its evidence, and hosts where it must not.
CASES = [
    (
        "cpu-overcommitted",
        None,
        crowded,
        "of work is on CPU 2: ",
        [lambda: neighbours(2, load=0.42), lambda: crowded(pinned=False)],
    ),
    ("thread-starved", None, crowded, "for CPU 2, behind second", [lambda: crowded(0.02), lambda: neighbours(3)]),
    (
        "thread-starved",
        None,
        lambda: crowded(policy=os.SCHED_FIFO),
        "busy) at fifo:10",
        [lambda: crowded(policy=os.SCHED_FIFO, nice=19), lambda: limited(0.5)],
    ),
    (
        "cpu-throttled",
        None,
        lambda: limited(0.5),
        "0.5 CPUs on the cgroup /system.slice/indexer.service holds back indexer",
        [lambda: limited(2)],
    ),
    ("memory-remote", None, far_from_memory, "db runs on node 0, and has", [lambda: far_from_memory(0)]),
    (
        "irqs-piled",
        None,
        flows,
        "CPU 0, one of 8, takes 4 queues of eth0",
        [
            lambda: flows(on=APART),
            lambda: flows(on=(1,) * 4, pinned=True),
            lambda: flows((20_000, 0, 0, 0)),
            lambda: flows(domains=1, cores=1, threads=2),
        ],
    ),
    ("irqs-piled", None, lambda: flows(on=(1,) * 4, pinned=True, card=DEAR), "% of its time", []),
    (
        "irq-on-isolated",
        None,
        lambda: flows(on=(0, 1, 6, 7), isolated="6-7"),
        "isolated CPUs 6-7",
        [lambda: flows(on=APART, isolated="6-7"), lambda: flows(on=(6, 7, 6, 7), pinned=True, isolated="6-7")],
    ),
    (
        "queue-imbalance",
        None,
        lambda: flows((90_000, 600, 600, 600), APART, card=DEAR),
        "eth0 queue 0, one of 4, takes",
        [lambda: flows((90_000,) * 4, APART, card=DEAR), lambda: flows((90_000, 600, 600, 600), APART)],
    ),
    ("irq-shares-core", None, lambda: slowly_interrupted(5000), "(250/s)", [lambda: slowly_interrupted(400)]),
    ("irq-shares-core", None, lambda: stream(consumer=1), "shares the core of CPU 1 with server", [stream]),
    ("irq-shares-core", None, lambda: stream(consumer=9, threads=2), "CPU 1", [lambda: stream(consumer=10, threads=2)]),
    ("irq-shares-core", None, lambda: quiet_queue_beside(50_000), "queue 3 (quiet", [lambda: quiet_queue_beside(20)]),
    ("irq-shares-core", None, lambda: bystander(True), "encoder", [lambda: bystander(False), managed_irq_beside]),
    (
        "path-crosses-l3",
        None,
        lambda: stream(consumer=6),
        "on CCD 0 → server",
        [stream, lambda: stream(consumer=6, frames=20), lambda: stream(consumer=6, domains=1, cores=8)],
    ),
    (
        "remote-node",
        None,
        lambda: stream(irq=9, node=0, packages=2),
        "eth0 is on node 0",
        [lambda: stream(irq=9, consumer=10, packages=2), lambda: stream(irq=9, node=0, frames=20, packages=2)],
    ),
    (
        "remote-node",
        None,
        lambda: stream(consumer=9, node=0, packages=2),
        "server",
        [lambda: stream(node=0, packages=2)],
    ),
    ("unpinned", None, guest, "db vCPU 0", [lambda: guest(0.05), lambda: guest(pins=[1, 2]), lambda: guest(domains=1)]),
    ("pins-overlap", None, lambda: neighbours(10), "CPU 2,10", [lambda: neighbours(3), lambda: neighbours(2, load=0)]),
    ("pins-overlap", None, lambda: poller(2), "pmd-c03", [poller]),
    (
        "smt-mismatch",
        None,
        lambda: guest(pins=[1, 2], threads_per_core=2, threads=2),
        "CPUs 1 and 2",
        [lambda: guest(pins=[1, 9], threads_per_core=2, threads=2), lambda: guest(pins=[1, 2], threads=2)],
    ),
    ("irqbalance", None, balanced, "pinned to CPU 9", [lambda: balanced(banned=True), lambda: balanced(irq=1)]),
    ("no-iothread", None, lambda: guest(iothread=None), "main thread", [guest]),
    ("coalescing-adds-latency", "latency", stream, "adaptive", [lambda: tuned({"adaptive-rx": 0})]),
    ("coalescing-adds-latency", "latency", lambda: tuned({"adaptive-rx": 0, "rx-usecs": 50}), "50 µs", []),
    (
        "coalescing-adds-latency",
        "latency",
        lambda: tuned({}, "igb"),
        "dynamic",
        [lambda: tuned({"rx-usecs": 0}, "igb")],
    ),
    (
        "irq-per-frame",
        None,
        lambda: router(64),
        "72.3 µs",
        [lambda: router(80), lambda: router(64, cost=1), lambda: router(3)],
    ),
    (
        "irq-rate-capped",
        None,
        lambda: router(125, cost=60),
        "8.00k/s",
        [lambda: router(125, 6000, 60), lambda: router(150, cost=60), lambda: router(125, cost=1)],
    ),
    ("deep-idle", "latency", stream, "350 µs", [awake, lambda: stream(frames=20)]),
    (
        "pcie-degraded",
        None,
        lambda: card(slot=Slot(X16, X16, X4)),
        "x4 where both ends offer 16 GT/s x16",
        [lambda: card(slot=Slot(X16, X4)), lambda: card(slot=Slot(X16, X16, X8))],
    ),
    ("pcie-slot-limited", None, lambda: card(slot=Slot(X16, X4)), "below a 100", [lambda: card(slot=Slot(X16, X8))]),
    ("nic-hot", None, lambda: card(celsius=70), "70 °C", [lambda: card(celsius=69)]),
    (
        "few-channels",
        None,
        lambda: card(channels=1, max_channels=32),
        "1 channel of 32",
        [lambda: card(channels=1), lambda: card(channels=1, max_channels=32, speed=1000)],
    ),
    ("bond-ports-differ", None, lambda: bond(usecs=1), "rx-usecs 8 against 1", [bond]),
    ("mtu-mismatch", None, lambda: bond(vlan_mtu=1501), "1501 with its tunnel's header", [bond]),
    ("softnet-drops", None, lambda: dropping(200), "CPU 1 drops", [lambda: dropping(0)]),
    ("softnet-drops", None, lambda: router(64, cost=90), "budget", [lambda: router(64)]),
    ("no-hugepages", None, poller, "1 PMD thread", [lambda: poller(hugepages=16), host]),
    (
        "vf-lag-inactive",
        None,
        lambda: bond(lag="disabled", switchdev=True),
        "disabled",
        [lambda: bond(switchdev=True), lambda: bond(lag="disabled")],
    ),
    ("guest-haltpoll", "latency", lambda: host(is_guest=True, idle_states=()), "KVM guest", [haltpolling, host]),
]
IDS = [f"{case[0]}-{number}" for number, case in enumerate(CASES)]


def test_every_rule_has_a_case():
    assert {case[0] for case in CASES} | {"mitigations", "boot-options"} == set(RULES)


@pytest.mark.parametrize(("rule", "goal", "faulty", "evidence", "near_misses"), CASES, ids=IDS)
def test_a_rule_fires_and_its_near_misses_do_not(rule, goal, faulty, evidence, near_misses):
    [finding] = findings(faulty(), rule, goal)
    assert finding.is_fault
    assert evidence in finding.evidence
    for build in near_misses:
        assert not [each.evidence for each in findings(build(), rule, goal) if each.is_fault]
    if goal:
        assert not findings(faulty(), rule, "throughput")


@pytest.mark.parametrize(("rule", "goal", "faulty"), [case[:3] for case in CASES], ids=IDS)
def test_a_fix_that_can_be_staged_mends_its_finding(rule, goal, faulty):
    inventory, rates = observe(faulty().system)
    [finding] = [each for each in find(inventory, rates, goal) if each.rule == rule]
    [fix] = finding.fixes
    if isinstance(fix, str):
        assert not finding.can_stage
        return
    layout = suggest(inventory, rates, fix).layout if isinstance(fix, Request) else fix
    assert not [each.evidence for each in find(inventory, rates, goal, layout) if each.rule == rule and each.is_fault]


def test_mitigations_are_a_remark_for_latency_alone_with_the_risk_stated():
    [finding] = findings(host(), "mitigations", "latency")
    assert (finding.severity, finding.can_stage) == ("info", False)
    assert "read the others' memory" in finding.fixes[0]
    assert not findings(host(), "mitigations")
    switched_off = host()
    switched_off.files.put("/proc/cmdline", "ro mitigations=off\n")
    assert not findings(switched_off, "mitigations", "latency")


def test_a_short_delay_is_no_fault_when_latency_is_the_goal():
    assert not findings(router(64), "irq-per-frame", "latency")


@pytest.mark.parametrize(
    ("manager", "advice"),
    [("proxmox", "qm set 101 --scsihw virtio-scsi-single --scsi0"), ("libvirt", "<iothreads>1"), (None, "-object")],
)
def test_the_way_to_add_an_iothread_is_the_managers_own(manager, advice):
    [finding] = findings(guest(iothread=None, manager=manager), "no-iothread")
    assert advice in finding.fixes[0]


def test_irqbalance_threatens_an_applied_pin_that_it_has_no_ban_on():
    snapshot = observe(balanced(irq=1).system)
    applied = Layout({Selector("nic", "eth0", "queue", "2"): Placement((1,))})
    [finding] = [each for each in find(*snapshot, applied=applied) if each.rule == "irqbalance"]
    assert finding.is_fault
    assert "eth0 queue 2" in finding.evidence


def test_a_ban_that_only_root_can_see_raises_no_alarm():
    kernel = balanced(banned=True)
    kernel.system.services.known_irqbalance_bans.clear()
    snapshot = observe(kernel.system)
    severities = [each.severity for uid in (0, 1000) for each in find(*snapshot, uid=uid) if each.rule == "irqbalance"]
    assert severities == ["warning", "info"]


def test_many_of_one_kind_fold_into_one_with_one_fix():
    kernel = host()
    for number in range(5):
        port(kernel, f"eth{number}", speed=100_000, channels=1, max_channels=8)
    [finding] = findings(kernel, "few-channels")
    assert finding.subject == "eth0, eth1 and 3 more"
    assert len(finding.fixes[0].settings) == 5


def test_findings_come_worst_first():
    kernel = stream(consumer=6, card={"speed": 100_000, "slot": Slot(X16, X16, X4)})
    assert [each.severity for each in find(*observe(kernel.system), "latency")][::4] == ["critical", "info"]


def test_a_hostile_name_stays_text():
    kernel = host()
    port(kernel)
    server(kernel, 1, "\x1b[2J$(x)")
    [finding] = findings(kernel, "irq-shares-core")
    assert (finding.subject + finding.evidence).isprintable()
    assert finding.fixes[0].command.endswith("--process '\x1b[2J$(x)'")


def test_a_threaded_irq_does_not_get_in_its_own_way():
    kernel = host()
    port(kernel, on=1)
    for queue, load in enumerate((0.5, 0.0)):
        kernel.tasks.spawn(f"irq/4{queue}-eth0-{queue}", kernel=True, load=load, home=1, cpus=frozenset({1}))
    assert find(*observe(kernel.system)) == ()


def test_within_a_severity_findings_come_in_the_order_of_harm():
    kernel = far_from_memory()
    port(kernel, on=1)
    server(kernel, 6, "reader")
    server(kernel, 3, "first", nic=None, load=0.6)
    kernel.tasks.spawn("second", load=0.6, cgroup="/second")
    kernel.scheduler.set_quota("/second", 0.3)
    harms = [RULES[each.rule].harm for each in find(*observe(kernel.system)) if each.severity == "warning"]
    assert [harm for harm in harms if harm is not None] == list(Harm)


def test_pages_go_to_the_threads_where_they_can_and_otherwise_the_threads_to_the_pages():
    [movable] = findings(far_from_memory(), "memory-remote")
    assert describe_fix(*movable.fixes) == ["[memory]", '"vm:db" = "0"']
    kernel = far_from_memory(mib=40 << 10)
    Qemu(kernel, Guest("other", manager="proxmox", vmid=102, mib=40 << 10, nodes=[0]))
    [held] = findings(kernel, "memory-remote")
    assert "The pages cannot move: it needs 40 GiB on node 0" in held.evidence
    assert held.fixes == [Request("throughput", vm="db")]


def test_a_wait_is_not_held_against_a_layout_that_moves_what_was_in_the_way():
    layout = Layout({Selector("process", "second"): Placement((3,))})
    assert find(*observe(crowded().system), layout=layout) == ()


@pytest.mark.parametrize(
    ("cgroup", "advice"),
    [
        ("/system.slice/a b.service", "systemctl set-property 'a b.service' CPUQuota="),
        ("/qemu.slice/101.scope", "qm set 101 --cpulimit 0"),
        ("/lxc/200", "pct set 200 --cpulimit 0"),
        (f"/system.slice/docker-{'ab' * 32}.scope", "docker update --cpus N abababababab"),
        ("/kubepods.slice/x.scope", "resources.limits.cpu"),
        ("/user.slice/user-1.slice/user@1.service/app.slice/a.service", "cpu.max"),
    ],
)
def test_a_quota_is_lifted_through_whatever_set_it(cgroup, advice):
    inventory, rates = observe(host().system)
    [finding] = find(inventory, replace(rates, throttled=(Throttling(cgroup, 1.0, 0.3, ()),)))
    assert advice in finding.fixes[0]


def test_a_delay_stays_where_the_core_could_not_take_more_interrupts():
    kernel = router(150, frames=60_000, cost=100)
    [finding] = findings(kernel, "coalescing-adds-latency", "latency")
    assert (finding.severity, finding.can_stage) == ("info", False)
    assert not [each for each in findings(kernel, "irq-rate-capped", "latency") if each.can_stage]
    assert not [
        key for key in suggest(*observe(kernel.system), Request("latency")).layout.settings if "usecs" in key.name
    ]


def pasted(tmp_path, rows):
    lines = (f"{40 + n}: {' '.join(map(str, counts))} PCI-MSI {n}-edge {name}" for n, (name, counts) in enumerate(rows))
    (path := tmp_path / "paste").write_text("\n".join(["CPU0 CPU1 CPU2 CPU3", *lines]))
    return str(path)


@pytest.mark.parametrize(
    ("names", "subject"), [([f"eth0-TxRx-{n}" for n in range(4)], "eth0"), (["eth0", "eth1", "ahci"], "CPU 0")]
)
def test_a_bare_paste_shows_a_pile_by_its_counts(tmp_path, names, subject):
    def seen(counts):
        return observe(open_recording(pasted(tmp_path, [(name, counts(n)) for n, name in enumerate(names)])))

    snapshot = seen(lambda n: [10**7, 0, 0, n])
    [finding] = find(*snapshot)
    assert (finding.rule, finding.severity, finding.subject) == ("irqs-piled", "warning", subject)
    [fix] = finding.fixes
    assert find(*snapshot, layout=suggest(*snapshot, fix).layout if isinstance(fix, Request) else fix) == ()
    assert find(*seen(lambda n: [10**7 * (cpu == n) for cpu in range(4)])) == ()
    assert find(*seen(lambda n: [10**7] * 4)) == ()
    assert find(*seen(lambda n: [900, 0, 0, 0])) == ()


def test_show_gives_the_counts_by_cpu(tmp_path):
    result = CliRunner().invoke(tuitune, ["show", "--json", "--from", pasted(tmp_path, [("ahci", [7, 0, 5, 0])])])
    [irq] = json.loads(result.stdout)["irqs"]
    assert (irq["total"], irq["per_cpu"]) == (12, [{"cpu": 0, "total": 7}, {"cpu": 2, "total": 5}])


def test_a_host_that_is_full_does_not_hide_a_pin_that_is_too_tight():
    kernel = host(domains=1, cores=3)
    Qemu(kernel, Guest("db", [Busy(1.0)] * 5))
    for name in ("first", "second"):
        server(kernel, 2, name, nic=None, load=1.0)
    subjects = {(each.rule, part.subject) for each in find(*observe(kernel.system)) for part in each.parts}
    assert {("cpu-overcommitted", "this host"), ("cpu-overcommitted", "CPU 2"), ("thread-starved", "first")} <= subjects
