"""[memory] on a simulated machine of two nodes."""

import errno
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tuitune.advice.projection import project
from tuitune.discover.inventory import discover
from tuitune.engine import watch as watching
from tuitune.engine.applied import find_drift
from tuitune.engine.executor import Resolver, apply_layout
from tuitune.engine.journal.store import Journal
from tuitune.engine.revert import revert, roll_back_overdue
from tuitune.layouts.layout_file import parse_layout
from tuitune.model.errors import InputError, TuituneError
from tuitune.model.layout import Layout, SettingKey
from tuitune.session.following import with_memory_following
from tuitune.session.tuner import Tuner
from tuitune.settings.move_progress import CancelledError
from tuitune.simulator.demos.qemu import Busy, Guest, Qemu
from tuitune.simulator.kernel.cpus import Processor
from tuitune.simulator.kernel.machine import Kernel
from tuitune.simulator.kernel.ports import Card
from tuitune.system.services import NO_PAGE
from tuitune.trial.candidates import swept

MIB = 1 << 20
POOL = "/sys/devices/system/node/node{}/hugepages/hugepages-2048kB/nr_hugepages"


def layout(text):
    return parse_layout(f"version = 1\n{text}")


def memory(**entries):
    return layout("[memory]\n" + "\n".join(f'"{key.replace("_", ":")}" = "{nodes}"' for key, nodes in entries.items()))


class Host:
    """CPUs 0-3 and 4-7, with 4 GiB each. Proxmox's pg, libvirt's web and the process db have their memory on node 0."""

    def __init__(self, packages=2):
        self.kernel = Kernel(Processor(packages=packages, cores=4, node_gib=4), clock=lambda: 0.0)
        self.system = self.kernel.system
        self.pg = self.guest("pg", "proxmox", 101)
        self.web = self.guest("web", "libvirt", 1)
        self.db = self.kernel.tasks.spawn("db", uid=1000)
        self.heap = self.kernel.memory.allocate(self.db, 128 * MIB, 0)

    def guest(self, name, manager=None, vmid=100, mib=256, **more):
        return Qemu(self.kernel, Guest(name, [Busy(0.5, 0)] * 2, manager, vmid, mib=mib, **more))

    def pages(self):
        return {
            pid: [bytes(each.nodes) for each in self.kernel.memory.regions_of(pid)] for pid in self.kernel.tasks.by_tid
        }

    def apply(self, wanted, **options):
        return apply_layout(self.system, wanted, **options)

    def refusal(self, wanted, error=TuituneError):
        writes = []
        self.kernel.intercept = lambda *operation: writes.append(operation)
        with pytest.raises(error) as raised:
            self.apply(wanted)
        assert writes == []
        return str(raised.value)

    def drift(self, wanted):
        resolver = Resolver(self.system, wanted)
        found = find_drift(resolver.look().changes, resolver.inventory, Journal(self.system).open_entries())
        return [each.change.label for each in found]


@pytest.fixture
def host():
    return Host()


@pytest.mark.parametrize("value", ['"1"', "1", "[1]", '"node1"', '" Node:1 "'])
def test_a_node_as_people_write_it(value):
    assert layout(f'[Memory]\n" VM:pg" = {value}').settings == {SettingKey("memory", "vm:pg", "nodes"): "1"}


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ('"nic:eth0" = "1"', "only a VM or a process"),
        ('"vm:pg/vcpu" = "1"', "write vm:pg"),
        *((f'"vm:pg" = {value}', "a list of NUMA nodes") for value in ('"any"', '""', '"1-0"', "true", "{a=1}", "999")),
        ('"vm:pg" = "1"\n"VM:pg" = "0"', "means the same"),
    ],
)
def test_a_wrong_entry_is_named(entry, message):
    with pytest.raises(InputError, match=message):
        layout(f"[memory]\n{entry}")


def test_a_sweep_can_vary_the_node():
    assert [each.layout for each in swept([], "memory.vm:pg=0,1")] == [memory(vm_pg=0), memory(vm_pg=1)]


def test_a_move_is_read_back_and_a_second_apply_has_nothing_to_do(host):
    [row] = host.apply(memory(vm_pg=1)).rows
    assert row == ("pg memory", "256 MiB on node 0", "node 1", "effective", "it reads 256 MiB on node 1")
    assert host.kernel.memory.by_node(host.pg.main.pid) == {1: 256 * MIB}
    assert host.apply(memory(vm_pg=1)).rows == []
    assert revert(host.system).rows == [("pg memory", "256 MiB on node 1", "256 MiB on node 0", "restored", "")]


def test_libvirt_is_told_and_ends_up_with_all_the_nodes_again(host):
    domain = host.kernel.libvirt.domains["web"]
    for node in (1, 0):
        host.apply(memory(vm_web=node))
        assert (domain.numatune, set(host.web.ram.nodes)) == (("restrictive", {node}), {node})
    assert revert(host.system).ok
    assert (domain.numatune, set(host.web.ram.nodes)) == (("restrictive", {1}), {1})
    assert revert(host.system).ok
    assert (domain.numatune, set(host.web.ram.nodes)) == (("restrictive", {0, 1}), {0})


def test_a_numatune_that_someone_else_has_changed_is_drift_and_is_left_alone(host):
    host.apply(memory(vm_web=1))
    host.kernel.libvirt.virsh("numatune", "web", "0-1")
    assert host.drift(memory(vm_web=1)) == ["web memory"]
    assert [row.outcome for row in revert(host.system).rows] == ["drifted"]
    assert revert(host.system, force=True).ok
    assert set(host.web.ram.nodes) == {0}


OWNERS = st.sampled_from(["vm_pg", "vm_web", "process_db"])


@settings(max_examples=25, deadline=None)
@given(
    st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=7), min_size=3, max_size=3),
    st.lists(
        st.dictionaries(OWNERS, st.sampled_from(["0", "1", "2", "0-1", "1-2"]), min_size=1), min_size=1, max_size=3
    ),
    st.none() | st.integers(0, 12),
)
def test_every_page_goes_back_to_its_own_node_even_after_a_failure(patterns, moves, failing):
    host = Host(packages=3)
    for region, pattern in zip((host.pg.ram, host.web.ram, host.heap), patterns, strict=True):
        region.nodes[:] = (bytearray(pattern) * len(region.nodes))[: len(region.nodes)]
    regions = {"vm_pg": host.pg.ram, "vm_web": host.web.ram, "process_db": host.heap}
    operations = iter(range(1 << 20))

    def intercept(*_):
        if next(operations) == failing:
            raise OSError(errno.ENOMEM, "no memory")

    host.kernel.intercept = intercept
    earlier = []
    for entries in moves:
        before = host.pages()
        try:
            earlier += [before] if host.apply(memory(**entries)).entry_id else []
        except TuituneError:
            assert host.pages() == before
            continue
        for owner, nodes in entries.items():
            assert set(regions[owner].nodes) <= set(range(int(nodes[0]), int(nodes[-1]) + 1))
    failing = None
    for before in reversed(earlier):
        assert revert(host.system).ok
        assert host.pages() == before
    assert Journal(host.system).open_entries() == []


def test_what_was_allocated_after_the_move_goes_back_with_the_rest(host):
    host.apply(memory(process_db=1))
    host.kernel.memory.allocate(host.db, 64 * MIB, 1)
    assert revert(host.system).ok
    assert host.kernel.memory.by_node(host.db.pid) == {0: 192 * MIB}


def test_pages_that_the_kernel_hides_from_a_walk_are_swept_along(host, monkeypatch):
    """As Linux 6.1 hides those that automatic NUMA balancing has marked, until they move."""
    page_nodes, hidden = host.system.services.page_nodes, {0}
    monkeypatch.setattr(
        host.system.services,
        "page_nodes",
        lambda *where: bytes(NO_PAGE if node in hidden else node for node in page_nodes(*where)),
    )
    host.apply(memory(process_db=1))
    assert set(host.heap.nodes) == {1}
    hidden = {1}
    assert revert(host.system).ok
    assert set(host.heap.nodes) == {0}


def test_too_little_room_is_refused_before_the_first_write_with_every_entry_counted(host):
    host.guest("big", mib=2200, nodes=[1])
    both = layout('[pin]\n"vm:pg" = "4"\n[memory]\n"vm:pg" = "1"\n"vm:web" = "1"')
    assert host.refusal(both) == "vm:web memory: it needs 256 MiB on node 1, where there is room for 117 MiB"
    assert host.apply(memory(vm_web=1)).ok


def test_a_libvirt_guest_needs_room_for_what_it_has_yet_to_touch(host):
    host.kernel.libvirt.domains["web"].size = 8 << 30
    assert "it needs 8 GiB on node 1" in host.refusal(memory(vm_web=1))


def test_what_cannot_move_is_named(host):
    host.kernel.add_port("eth0", "0000:05:00.0", Card(total_vfs=1))
    host.kernel.sriov["eth0"].enable(1)
    host.guest("router", vfio=[host.kernel.sriov["eth0"].functions[0].address])
    assert "router cannot move: a device is passed through with vfio" in host.refusal(memory(vm_router=1))
    host.kernel.memory.set_mems("/qemu.slice", frozenset({0}))
    assert "its cpuset.mems holds it to node 0" in host.refusal(memory(vm_pg=1))
    report = host.apply(layout('[memory]\n"vm:*" = "1"'))
    assert [row.label for row in report.rows] == ["web memory"]
    assert [note.split(": ")[1] for note in report.notes] == ["skips pg", "skips router"]
    host.kernel.libvirt.domains["web"].numatune = ("strict", frozenset({1}))
    assert "has the mode strict" in host.refusal(memory(vm_web=0))
    assert "there is no node 2; this machine has memory on nodes 0-1" in host.refusal(memory(vm_pg=2), InputError)
    assert "vm:gp memory: it matches nothing" in host.refusal(memory(vm_gp=1))


def test_pages_that_turn_out_to_be_pinned_roll_the_apply_back(host):
    host.heap.pinned = True
    before = host.pages()
    with pytest.raises(TuituneError, match="none of its pages would move"):
        host.apply(memory(vm_pg=1, process_db=1))
    assert host.pages() == before


def test_hugepages_need_a_pool_which_a_revert_keeps_until_they_have_left(host):
    host.kernel.files.write(POOL.format(0), "32")
    huge = host.kernel.memory.allocate(host.db, 64 * MIB, 0, hugetlb=True)
    assert "it needs 32 free hugepages of 2 MiB on node 1, where there are 0" in host.refusal(memory(process_db=1))
    host.apply(layout('[memory]\n"process:db" = "1"\n[hugepages.node1]\n2M = 32'))
    assert set(huge.nodes) == {1}
    assert [row.label for row in revert(host.system).rows] == ["db memory", "node 1 2M pages"]
    assert set(huge.nodes) == {0}
    host.kernel.files.put(POOL.format(0).replace("nr_", "surplus_"), "32")
    host.kernel.files.write(POOL.format(1), "32")
    assert "no pool to go back to" in host.refusal(memory(process_db=1))


def test_a_revert_without_room_keeps_the_originals_for_another_try(host):
    host.apply(memory(vm_pg=1))
    squatter = host.guest("squatter", mib=2300, nodes=[0])
    [row] = revert(host.system).rows
    assert (row.outcome, row.detail) == ("refused", "node 0 has run out of room")
    squatter.stop()
    assert revert(host.system).ok
    assert set(host.pg.ram.nodes) == {0}


def test_a_user_moves_only_their_own(host):
    host.system.uid = 1000
    assert "needs root" in host.refusal(memory(vm_pg=1))
    assert host.apply(memory(process_db=1)).ok
    assert set(host.heap.nodes) == {1}


def test_a_node_without_cpus_takes_memory(host):
    host.kernel.memory.add_node(2, 8 << 30)
    assert [(node.id, len(node.cpus)) for node in discover(host.system).nodes] == [(0, 4), (1, 4), (2, 0)]
    host.apply(memory(process_db=2))
    assert set(host.heap.nodes) == {2}


def test_a_cancelled_move_rolls_back_with_its_pins(host):
    tuner, seen, before = Tuner(host.system), [], host.pages()

    def observe(move):
        seen.append((move.done // MIB, move.total // MIB, move.can_cancel))
        if move.done:
            tuner.cancel_move()

    with tuner.following_moves(observe), pytest.raises(CancelledError, match="was rolled back"):
        tuner.apply(layout('[pin]\n"vm:pg" = "4"\n[memory]\n"vm:pg" = "1"'))
    assert seen == [(0, 256, True), (64, 256, True), *((done, 256, False) for done in (0, 64, 128, 192))]
    assert (host.pages(), len(host.pg.main.allowed)) == (before, 8)


def test_a_timed_rollback_frees_the_threads_before_it_moves_pages(host):
    entry_id = host.apply(layout('[pin]\n"process:db" = "4"\n[memory]\n"process:db" = "1"'), confirm_within=5).entry_id
    host.system.sleep(6)
    assert [row.label for row in roll_back_overdue(host.system, entry_id).rows] == ["db", "db memory"]
    assert set(host.heap.nodes) == {0}


def test_a_few_pages_are_no_drift(host):
    assert host.drift(memory(vm_pg=1)) == ["pg memory"]
    host.apply(memory(vm_pg=1))
    host.pg.ram.nodes[:8] = bytes(8)
    assert host.drift(memory(vm_pg=1)) == []
    host.pg.ram.nodes[:30] = bytes(30)
    assert host.drift(memory(vm_pg=1)) == ["pg memory"]


def test_a_watch_moves_pages_ever_less_often_while_the_kernel_moves_them_back(host, monkeypatch):
    wanted, sleep, moves = memory(process_db=1), host.system.sleep, []
    entry_id = host.apply(wanted).entry_id

    def balance(seconds):
        sleep(20)
        host.heap.nodes[:] = bytes(len(host.heap.nodes))
        if host.system.now() > 1500 and Journal(host.system).open_entries():
            assert revert(host.system).ok

    monkeypatch.setattr(host.system, "sleep", balance)
    watching.watch(host.system, wanted, entry_id, lambda report: moves.append(host.system.now()))
    assert moves == [20, 80, 320, 1280]


@pytest.mark.parametrize(
    ("pins", "note"),
    [
        (
            '"vm:pg/vcpu" = "4-5"',
            "256 MiB of the memory of pg stays on node 0, remote from its threads on node 1; `pin",
        ),
        ('"vm:*" = "node:1"', "512 MiB of the memory of vm:* stays on node 0, remote from its threads on node 1; `pin"),
        (
            '"vm:pg/vcpu:1" = "4"',
            "256 MiB of the memory of pg stays on node 0, remote from pg vCPU 1 on node 1; its other",
        ),
        ('"process:db" = "7"', "about 128 MiB of the memory of db stays on node 0"),
        ('"vm:pg" = "1-2"', None),
        ('"vm:pg" = "3-4"', None),
        ('"vm:pg" = "4"\n[memory]\n"vm:pg" = "1"', None),
    ],
)
def test_a_pin_says_what_it_leaves_behind(host, pins, note):
    notes = host.apply(layout(f"[pin]\n{pins}")).notes
    assert [each[: len(note or "")] for each in notes] == ([note] if note else [])


def test_a_drop_stages_the_move_and_a_drop_back_takes_it_out(host):
    inventory, key = discover(host.system), SettingKey("memory", "vm:pg", "nodes")
    there = with_memory_following(Layout(), layout('[pin]\n"vm:pg" = "4-7"'), inventory)
    assert (there.layout.settings, there.added, there.remarks) == ({key: "1"}, (key,), ())
    projected = project(inventory, there.layout)
    assert projected.vms_by_name["pg"][0].memory.by_node == {1: 256 * MIB}
    assert Counter(node.free - inventory.nodes[node.id].free for node in projected.nodes) == {
        256 * MIB: 1,
        -256 * MIB: 1,
    }
    assert with_memory_following(there.layout, layout('[pin]\n"vm:pg" = "0-3"'), inventory).layout.settings == {}
    host.kernel.memory.set_mems("/qemu.slice", frozenset({0}))
    held = with_memory_following(Layout(), layout('[pin]\n"vm:pg" = "4-7"'), discover(host.system))
    assert held.added == ()
    assert held.remarks[0].endswith("it cannot move: its cpuset.mems holds it to node 0")


def test_stray_pages_on_a_forbidden_node_do_not_stop_a_revert():
    host = Host(packages=3)
    host.kernel.memory.set_mems("/qemu.slice", frozenset({0, 1}))
    host.kernel.memory.allocate(host.pg.main, 2 * MIB, 2)
    host.apply(memory(vm_pg=1))
    revert(host.system)
    assert Journal(host.system).open_entries() == []
    assert host.kernel.memory.by_node(host.pg.main.pid) == {0: 258 * MIB}
