"""What a revert of pins owes beyond writing a mask back. tests/lab/test_revert_pins.py has the real kernel's word."""

import errno

import pytest

from tests.engine.bench import pins
from tuitune.engine.executor import apply_layout
from tuitune.engine.journal.store import Journal
from tuitune.engine.restoring.inherited_pins import spent_steps
from tuitune.engine.revert import revert
from tuitune.model.layout import SettingKey
from tuitune.settings.knobs.base import Outcome
from tuitune.settings.knobs.default_irq_cpus import DefaultIrqCpus
from tuitune.settings.knobs.thread_affinity import ThreadAffinity
from tuitune.system.files import os_error

ALL = frozenset(range(8))
MAIN = "process:db/thread:db"
QUEUE = "nic:eth0/queue:0"


def clear(*cpus):
    return pins({}, {SettingKey("cpu", str(cpu), "clear"): True for cpu in cpus})


def confine(bench, *cpus, cgroup="/db"):
    with bench.kernel.outside():
        bench.kernel.tasks.set_cpuset(cgroup, frozenset(cpus))


def set_online(bench, cpu, online):
    with bench.kernel.outside():
        bench.kernel.set_online(cpu, online)


def fork(bench, parent, name):
    bench.system.sleep(1)
    with bench.kernel.outside():
        return bench.kernel.tasks.fork(parent, name)


def end(bench, task):
    with bench.kernel.outside():
        bench.kernel.tasks.exit(task)


def daemon(bench, parent, name="daemon"):
    between = fork(bench, parent, "between")
    between.session = None
    child = fork(bench, between, name)
    end(bench, between)
    return child


def named_as_doubtful(report):
    return [row.label.split()[0] for row in report.rows if row.outcome == Outcome.SKIPPED]


@pytest.fixture
def first_release(monkeypatch):
    """Originals as that release wrote them."""
    original = ThreadAffinity.original

    def bare(knob, system):
        return {key: original(knob, system)[key] for key in ("cpus", "ticks")}

    monkeypatch.setattr(ThreadAffinity, "original", bare)
    monkeypatch.setattr(DefaultIrqCpus, "original", DefaultIrqCpus.read)


@pytest.mark.parametrize("is_old", [False, True])
@pytest.mark.parametrize("layout", [pins({"process:db": "3"}), clear(2)], ids=["pin", "clear"])
def test_threads_and_their_offspring_follow_their_cpuset_again(bench, layout, is_old, request):
    if is_old:
        request.getfixturevalue("first_release")
    confine(bench, 0, 1, 2, 3)
    bench.move(bench.workers[1], 2, 3)
    apply_layout(bench.system, layout)
    heirs = [bench.clone(bench.db, "heir"), daemon(bench, bench.db)]
    assert revert(bench.system).ok
    confine(bench, 3, 4, 5, 6)
    assert [task.allowed for task in (bench.db, *heirs)] == [{3, 4, 5, 6}] * 3
    assert bench.workers[1].allowed == {3}


def test_a_container_started_under_clear_loses_a_request_that_does_not_show(bench):
    apply_layout(bench.system, clear(6))
    confine(bench, 0, 1, cgroup="/container")
    inmate = fork(bench, bench.kernel.tasks.by_tid[1], "inmate")
    with bench.kernel.outside():
        bench.kernel.tasks.move(inmate, "/container")
    assert revert(bench.system).ok
    confine(bench, 5, 6, cgroup="/container")
    assert inmate.allowed == {5, 6}


@pytest.mark.parametrize("cpuset", [(3, 4, 5, 6), (4, 5), (0, 1, 2), tuple(ALL)])
def test_a_cpuset_change_under_a_pin_is_nobodys_drift(bench, cpuset):
    confine(bench, 0, 1, 2, 3)
    apply_layout(bench.system, pins({MAIN: "2-3"}))
    confine(bench, *cpuset)
    assert revert(bench.system).ok
    assert bench.db.allowed == set(cpuset)


def test_a_pin_by_hand_that_its_cpuset_now_excludes_is_kept_for_later(bench):
    bench.move(bench.db, 1)
    apply_layout(bench.system, pins({MAIN: "5"}))
    confine(bench, 4, 5)
    [row] = revert(bench.system).rows
    assert (row.outcome, bench.db.allowed) == (Outcome.REFUSED, {4, 5})
    confine(bench, *ALL)
    assert revert(bench.system).ok
    assert bench.db.allowed == {1}


def test_a_child_whose_cpuset_excludes_its_parents_original_is_released(bench):
    bench.move(bench.db, 1)
    apply_layout(bench.system, pins({MAIN: "5"}))
    child = fork(bench, bench.db, "child")
    confine(bench, 4, 5, cgroup="/container")
    with bench.kernel.outside():
        bench.kernel.tasks.move(child, "/container")
    assert revert(bench.system).ok
    assert (bench.db.allowed, child.allowed) == ({1}, {4, 5})


def test_a_pin_by_hand_to_every_online_cpu_stays_one(bench):
    set_online(bench, 7, False)
    bench.move(bench.db, *range(7))
    apply_layout(bench.system, pins({"process:db": "1"}))
    assert revert(bench.system).ok
    assert (bench.db.allowed, bench.workers[0].allowed) == (ALL - {7}, ALL)


@pytest.mark.parametrize("offline", [(7,), (4, 5, 7, 6)], ids=["one", "smt"])
@pytest.mark.parametrize("is_back", [False, True])
def test_a_pinned_cpu_that_goes_offline_is_nobodys_drift(bench, offline, is_back):
    before = bench.masks()
    apply_layout(bench.system, pins({MAIN: "7", QUEUE: "7"}))
    for cpu in offline:
        set_online(bench, cpu, False)
    for cpu in offline if is_back else ():
        set_online(bench, cpu, True)
    assert revert(bench.system).ok
    for cpu in offline:
        set_online(bench, cpu, True)
    assert (bench.db.allowed, bench.queue(0).allowed) == (ALL, before["eth0-TxRx-0"])


def test_an_irq_that_someone_moves_to_the_cleared_cpu_has_drifted(bench):
    apply_layout(bench.system, clear(6))
    with bench.kernel.outside():
        bench.kernel.irqs.set_affinity(bench.queue(0), frozenset({6}))
    assert not revert(bench.system).ok
    assert bench.queue(0).allowed == {6}


def test_daemons_and_the_children_of_an_ended_process_are_released(bench):
    apply_layout(bench.system, pins({"process:db": "4"}))
    server = daemon(bench, bench.db)
    pane, child = fork(bench, server, "pane"), fork(bench, bench.db, "child")
    with bench.kernel.outside():
        bench.kernel.tasks.move(pane, "/scope")
    end(bench, bench.db)
    [entry] = Journal(bench.system).open_entries()
    assert spent_steps(bench.system, entry) == {1, 2}
    Journal(bench.system).compact(entry, {1, 2})
    assert revert(bench.system).ok
    assert [task.allowed for task in (server, pane, child)] == [ALL] * 3


def test_what_someone_else_may_have_pinned_is_named_and_left(bench):
    shell = fork(bench, bench.kernel.tasks.by_tid[1], "shell")
    shell.cgroup, shell.session = "/db", None
    elder = daemon(bench, bench.db, "elder")
    bench.system.sleep(1)
    apply_layout(bench.system, pins({MAIN: "4"}))
    freed, job = fork(bench, bench.db, "freed"), fork(bench, shell, "job")
    bench.move(freed, *ALL)
    strangers = [fork(bench, shell, "taskset"), fork(bench, freed, "repinned"), fork(bench, job, "orphan")]
    end(bench, job)
    with bench.kernel.outside():
        strangers += [bench.kernel.tasks.spawn("service", cgroup="/service"), elder]
    for task in strangers:
        bench.move(task, 4)
    report = revert(bench.system)
    assert report.ok
    assert [task.allowed for task in strangers] == [{4}] * 5
    assert named_as_doubtful(report) == ["taskset", "repinned", "orphan", "service"]


def test_what_another_apply_may_have_pinned_waits_for_that_one(bench):
    other = fork(bench, bench.db, "other")
    bench.system.sleep(1)
    apply_layout(bench.system, pins({MAIN: "4"}))
    apply_layout(bench.system, pins({"process:other": "4"}))
    orphan, child = daemon(bench, bench.db), fork(bench, other, "child")
    assert revert(bench.system).ok
    assert (orphan.allowed, child.allowed) == ({4}, ALL)
    assert revert(bench.system).ok
    assert orphan.allowed == ALL


def test_irqs_created_under_clear_are_released_and_no_others(bench):
    irqs, narrowed = bench.kernel.irqs, ALL - {6}
    with bench.kernel.outside():
        by_hand = irqs.add("by-hand", cpus=narrowed)
    apply_layout(bench.system, clear(6))
    with bench.kernel.outside():
        new, placed = irqs.add("new"), irqs.add("placed", cpus=frozenset({1}))
    assert new.allowed == narrowed
    assert revert(bench.system).ok
    assert [irq.allowed for irq in (new, placed, by_hand)] == [ALL, {1}, narrowed]


def test_the_first_release_cannot_tell_a_new_irq_and_names_it(bench, first_release):
    apply_layout(bench.system, clear(6))
    with bench.kernel.outside():
        new = bench.kernel.irqs.add("new")
    assert named_as_doubtful(revert(bench.system)) == ["IRQ"]
    assert (bench.kernel.irqs.default, new.allowed) == (ALL, ALL - {6})


def recreate_irqs(bench, names):
    """Both ports' IRQs anew, under these names and in this order, so that their numbers change."""
    pci, functions = bench.kernel.pci, {port: bench.kernel.ports[port].function for port in names}
    with bench.kernel.outside():
        old = {port: [(irq.name, irq.allowed) for irq in function.irqs] for port, function in functions.items()}
        for function in functions.values():
            pci.free_irqs(function)
        for port, function in functions.items():
            for name, cpus in old[port]:
                pci.request_irq(function, names[port] and name.replace(port, names[port]), cpus)


@pytest.mark.parametrize(
    "names",
    [
        {"eth0": "lan0", "eth1": "eth1"},
        {"eth0": "eth1", "eth1": "eth0"},
        {"eth1": "eth0", "eth0": "eth1"},
        {"eth1": "eth0", "eth0": ""},
    ],
    ids=["renamed", "swapped", "swapped and renumbered", "down and renumbered"],
)
def test_an_irq_is_its_device_and_vector(bench, names):
    vector, before = bench.queue(0).vector, bench.queue(0).allowed
    with bench.kernel.outside():
        bench.kernel.irqs.set_affinity(bench.queue(0, "eth1"), frozenset({5}))
    apply_layout(bench.system, pins({QUEUE: "5"}))
    recreate_irqs(bench, names)
    assert revert(bench.system).ok
    assert [bench.kernel.ports[port].function.irqs[vector].allowed for port in ("eth0", "eth1")] == [before, {5}]


def test_another_card_does_not_stand_in_for_one_that_is_gone(bench):
    vector = bench.queue(0).vector
    with bench.kernel.outside():
        bench.kernel.irqs.set_affinity(bench.queue(0, "eth1"), frozenset({5}))
    apply_layout(bench.system, pins({QUEUE: "5"}))
    with bench.kernel.outside():
        bench.kernel.pci.free_irqs(bench.eth0.function)
    recreate_irqs(bench, {"eth1": "eth0"})
    assert [row.outcome for row in revert(bench.system).rows] == [Outcome.VANISHED]
    assert bench.kernel.ports["eth1"].function.irqs[vector].allowed == {5}


def test_bans_come_back_as_they_were_when_the_irqs_are_renumbered(bench):
    with bench.kernel.outside():
        bench.kernel.irqbalance.start()
    pid = bench.kernel.irqbalance.task.pid
    bench.kernel.irqbalance.ban(pid, frozenset({3}))
    apply_layout(bench.system, pins({QUEUE: "5"}))
    recreate_irqs(bench, {"eth1": "eth1", "eth0": "eth0"})
    assert revert(bench.system).ok
    assert bench.system.services.irqbalance_bans(pid) == {3}


@pytest.mark.parametrize("fires_after", [1.5, None])
def test_a_quiet_irq_whose_moves_are_deferred_is_waited_for(bench, monkeypatch, fires_after):
    irq, irqs, sleep = bench.queue(0), bench.kernel.irqs, bench.system.sleep
    before = irq.allowed, irq.effective
    apply_layout(bench.system, pins({QUEUE: str(7 - irq.effective)}))
    irqs.remapping, start = False, bench.system.now()

    def sleep_and_fire(seconds):
        sleep(seconds)
        irq.rate = float(bool(fires_after and bench.system.now() > start + fires_after))
        irqs.finish_moves(bench.system.now())

    monkeypatch.setattr(bench.system, "sleep", sleep_and_fire)
    report = revert(bench.system)
    assert report.ok
    assert (irq.allowed, irq.effective == before[1]) == (before[0], bool(fires_after))
    assert named_as_doubtful(report) == ([] if fires_after else ["eth0"])


@pytest.mark.parametrize("code", [errno.EIO, errno.EMFILE, errno.ENOMEM, errno.EACCES])
@pytest.mark.parametrize(
    "part",
    [
        *("/stat", "/status", "/cgroup", "/task", "/proc", "cpuset.cpus.effective", "/online", "/possible", ".xml"),
        *("/smp_affinity_list", "/effective_affinity_list", "/msi_irqs", "/hwirq", "/chip_name", "/proc/irq"),
    ],
)
def test_what_cannot_be_read_is_not_gone(bench, monkeypatch, part, code):
    files, before = bench.system.files, bench.masks()
    with bench.kernel.outside():
        bench.kernel.irqbalance.start()
    settings = {SettingKey("host", "", "irqbalance"): "stop", **clear(6).settings}
    apply_layout(bench.system, pins({MAIN: "1", QUEUE: "5", "vm:web/vcpu:0": "2"}, settings))
    heir = daemon(bench, bench.db)
    recreate_irqs(bench, {"eth1": "eth1", "eth0": "eth0"})

    def failing(read):
        def attempt(path):
            if path.endswith(part):
                raise os_error(code, path)
            return read(path)

        return attempt

    with monkeypatch.context() as patch:
        for name in ("read", "listing"):
            patch.setattr(files, name, failing(getattr(files, name)))
        report = revert(bench.system)
    assert not {row.outcome for row in report.rows} & {Outcome.VANISHED, Outcome.DRIFTED}
    assert report.ok or revert(bench.system).ok
    assert bench.masks() == {**before, heir.tid: ALL, bench.kernel.irqbalance.task.tid: ALL}


def test_a_newborn_is_left_where_an_unpinned_thread_of_its_process_has_the_same_mask(bench):
    bench.move(bench.workers[0], 1, 2)
    apply_layout(bench.system, pins({"process:db/thread:worker-0": "any"}))
    born = bench.clone(bench.db, "born")
    report = revert(bench.system)
    assert (bench.workers[0].allowed, len(born.allowed)) == ({1, 2}, 8)
    assert (report.ok, report.rows[-1].outcome) == (True, Outcome.SKIPPED)
