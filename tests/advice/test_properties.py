"""The planner on random machines."""

from itertools import permutations

from hypothesis import Phase, assume, given, settings
from hypothesis import strategies as st

from tests.advice.support import Planned, host, port, server
from tuitune.advice.request import GOALS
from tuitune.advice.suggest.planner import suggest
from tuitune.engine.consent import FULL_CONSENT
from tuitune.engine.executor import apply_layout
from tuitune.engine.resolve import make_plan
from tuitune.layouts.layout_file import dump_layout, parse_layout
from tuitune.simulator.demos.qemu import Busy, Guest, Qemu

# Far from what counts as busy, so that a pin never changes a thread's standing.
LOADS = st.sampled_from([0.0, 0.9])


@st.composite
def machines(draw):
    packages, domains, cores, threads = (draw(st.integers(1, most)) for most in (2, 3, 6, 2))
    count = packages * domains * cores * threads
    cpus = st.integers(0, count - 1)
    isolated = str(count - 1) if count > 2 and draw(st.booleans()) else ""
    kernel = host(packages=packages, domains=domains, cores=cores, threads=threads, isolated=isolated)
    nics = [f"eth{number}" for number in range(draw(st.integers(1, 2)))]
    for nic in nics:
        options = {"channels": draw(st.integers(1, 8)), "node": draw(st.integers(-1, packages - 1))}
        driver = draw(st.sampled_from(["mlx5_core", "igb", "bnxt_en"]))
        port(kernel, nic, draw(st.sampled_from([0, 20_000])), draw(st.none() | cpus), driver=driver, **options)
        kernel.netdevs.stack(f"br-{nic}", "bridge", nic)
    targets = [{}, *({"nic": nic} for nic in nics)]
    for number in range(draw(st.integers(0, 3))):
        siblings = draw(st.integers(1, 2))
        vcpus = [Busy(draw(LOADS)) for _ in range(siblings * draw(st.integers(1, 3)))]
        manager, iothread = draw(st.sampled_from(["proxmox", "libvirt", None])), draw(st.none() | LOADS.map(Busy))
        bridge = f"br-{draw(st.sampled_from(nics))}"
        guest = Guest(f"vm{number}", vcpus, manager, 100 + number, siblings, iothread, bridge=bridge)
        Qemu(kernel, guest._replace(vhost=Busy(draw(LOADS)))).pin_vcpus(draw(st.lists(cpus, max_size=6, unique=True)))
        targets.append({"vm": guest.name})
    if draw(st.booleans()):
        task = server(kernel, draw(cpus), load=draw(LOADS), pinned=draw(st.booleans()), nic=draw(st.sampled_from(nics)))
        kernel.tasks.set_cpuset("/box", draw(st.none() | st.frozensets(cpus, min_size=1)))
        kernel.tasks.move(task, "/box")
        targets.append({"process": "server"})
    if draw(st.booleans()):
        kernel.irqbalance.has_socket = draw(st.booleans())
        kernel.irqbalance.start()
    return kernel, draw(st.sampled_from(list(GOALS))), draw(st.sampled_from(targets))


@settings(max_examples=100, phases=[Phase.generate])
@given(machines())
def test_a_suggestion_is_applicable_deterministic_and_a_no_op_the_second_time(case):
    kernel, goal, target = case
    first = Planned(kernel.system, goal, **target)
    assert suggest(first.inventory, first.rates, first.request) == first.suggestion
    assert parse_layout(dump_layout(first.layout), "suggestion") == first.layout
    assert first.layout.reasons.keys() == {*first.layout.pins, *first.layout.settings}
    plan = make_plan(first.layout, first.inventory)
    assert plan.problems + plan.absent == []
    assert apply_layout(kernel.system, first.layout, consent=FULL_CONSENT).ok
    # With the same load: in the simulation, threads that had to share a CPU now get more of one.
    inventory = Planned(kernel.system, goal, **target).inventory
    second = suggest(inventory, first.rates, first.request).layout
    assert not second, dump_layout(first.layout) + dump_layout(second)


@st.composite
def small_machines(draw):
    packages, domains, cores = draw(st.sampled_from([(1, 1, 6), (1, 2, 3), (1, 2, 4), (2, 1, 3), (2, 2, 2), (1, 4, 2)]))
    kernel = host(packages=packages, domains=domains, cores=cores)
    order = draw(st.permutations(range(packages * domains * cores)))
    node = draw(st.integers(-1, packages - 1))
    port(kernel, on=draw(st.sampled_from(order)), node=node)
    kernel.netdevs.stack("br0", "bridge", "eth0")
    reserved = order[: draw(st.integers(0, 3))]
    for cpu in reserved:
        server(kernel, cpu, f"other{cpu}", load=0.0, nic=None)
    vcpus = draw(st.integers(1, 3))
    pins = draw(st.lists(st.sampled_from(order), max_size=vcpus, unique=True))
    Qemu(kernel, Guest("db", [Busy(0.9)] * vcpus, "proxmox", bridge="br0", mib=16)).pin_vcpus(pins)
    return kernel, node, [cpu for cpu in order if cpu not in reserved], vcpus, pins


@settings(max_examples=150, phases=[Phase.generate])
@given(small_machines())
def test_on_a_small_machine_no_placement_is_better(case):
    kernel, node, free, vcpus, pins = case
    assume(len(free) > vcpus)

    def badness(cpus):
        """For the vCPUs and then the IRQs."""
        domains = list(map(kernel.cpus.domain_of, cpus))
        remote = sum(node not in (-1, kernel.cpus.node_of(cpu)) for cpu in cpus)
        moved = sum(now != then for now, then in zip(pins, cpus, strict=False))
        together = len(set(domains)) == 1
        return remote, -max(map(domains.count, domains)), len(set(domains)), together and (moved, 0 in cpus)

    planned = Planned(kernel.system, "latency", vm="db")
    chosen = [*map(min, planned.masks("vm:db/vcpu")), *planned.cpus("nic:eth0")]
    assert len(set(chosen)) == vcpus + 1
    assert set(chosen) <= set(free)
    assert badness(chosen) == min(map(badness, permutations(free, vcpus + 1)))
