"""Whole units and containers, which are pinned by their cpusets."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.engine.bench import Bench, pins
from tuitune.advice.projection import project
from tuitune.discover.inventory import discover
from tuitune.engine.applied import applied_layout
from tuitune.engine.executor import Resolver, apply_layout
from tuitune.engine.resolve import scope_for
from tuitune.engine.revert import revert
from tuitune.model.errors import TuituneError
from tuitune.model.layout import SettingKey
from tuitune.simulator.demos.containers import oci_container, proxmox_container

ALL = frozenset(range(8))
API = "/system.slice/api.service"


class Host(Bench):
    """With api.service, whose second thread is pinned to 2 and 4; cron.service, pinned to 1; and containers."""

    def __init__(self, release="6.12.0"):
        super().__init__(release)
        with self.kernel.outside() as kernel:
            self.api = kernel.tasks.spawn("api", cgroup=API)
            self.io = kernel.tasks.clone(self.api, "io")
            self.cron = kernel.tasks.spawn("cron", cgroup="/system.slice/cron.service", cpus=frozenset({1}))
            self.cache = kernel.tasks.spawn("redis", cgroup=oci_container(kernel, "podman", "cache"))
            self.mail = kernel.tasks.spawn("exim", cgroup="/lxc.payload.mail")
        self.move(self.io, 2, 4)
        self.system.sleep(1)

    def everything(self):
        files = self.kernel.files
        watched = [path for path in files.contents if path.endswith(("cpuset.cpus", "subtree_control", "CPUs.conf"))]
        return self.masks(), {path: files.read(path) for path in watched}

    def fork(self, task):
        self.system.sleep(1)
        with self.kernel.outside():
            return self.kernel.tasks.fork(task, "child")

    def plan(self, layout):
        return Resolver(self.system, layout).look()


@pytest.mark.parametrize("release", ["6.1.0", "6.12.0"])
@pytest.mark.parametrize("cpus", [{4, 5}, {6, 7}])
def test_a_unit_is_pinned_through_systemd_and_its_forks_come_back(release, cpus):
    host = Host(release)
    host.move(host.api, 2, 4)
    before = host.everything()
    layout = pins({"unit:api": ",".join(map(str, cpus))})
    apply_layout(host.system, layout)
    child = host.fork(host.api)
    assert host.api.allowed == host.io.allowed == child.allowed == cpus
    assert host.kernel.files.exists("/run/systemd/system.control/api.service.d/50-AllowedCPUs.conf")
    assert host.plan(layout).changes == []
    assert revert(host.system).ok
    assert child.allowed == {2, 4}
    host.kernel.tasks.exit(child)
    assert host.everything() == before
    assert host.kernel.systemd.reloads == 1


def test_turning_the_controller_on_and_off_costs_no_bystander_its_pin():
    host = Host("6.1.0")
    files = host.kernel.files
    for path in sorted((path for path in files.contents if path.endswith("subtree_control")), key=len, reverse=True):
        files.write(path, "-cpuset")
    host.move(host.cron, 1)
    before = host.everything()
    apply_layout(host.system, pins({"container:mail": "6"}))
    assert (host.mail.allowed, host.cron.allowed) == ({6}, {1})
    assert revert(host.system).ok
    assert host.everything() == before


def test_the_cpuset_leaves_room_for_the_pins_inside_it():
    host = Host()
    layout = pins({"unit:system.slice": "0-1", "unit:api": "4-5", "process:api/thread:io": "7"})
    report = apply_layout(host.system, layout)
    assert [task.allowed for task in (host.cron, host.api, host.io)] == [{0, 1}, {4, 5}, {7}]
    assert any("cpuset of api.service is 4-5,7" in note for note in report.notes)
    assert host.plan(layout).changes == []


def test_a_pin_wins_over_clear_and_a_later_pin_inside_leaves_it_applied():
    host = Host()
    apply_layout(host.system, pins({"container:mail": "6-7"}, {SettingKey("cpu", "6-7", "clear"): True}))
    assert (host.mail.allowed, host.db.allowed) == ({6, 7}, ALL - {6, 7})
    apply_layout(host.system, pins({"process:exim": "7"}))
    assert list(map(str, applied_layout(host.system).pins)) == ["container:mail", "process:exim"]
    with pytest.raises(TuituneError, match=r"exim is held by its cpuset to 6-7 \(/lxc.payload.mail\)"):
        apply_layout(host.system, pins({"process:exim": "0"}))


def test_a_parents_cpuset_is_named_once():
    host = Host()
    host.kernel.tasks.set_cpuset("/system.slice", frozenset({0, 1}))
    assert host.plan(pins({"unit:api": "5"})).problems == [
        "unit:api.service is held by its cpuset to 0-1 (/system.slice), so it cannot go to 5"
    ]


def test_a_cpuset_that_cannot_be_emptied_gets_every_cpu():
    host = Host()
    host.kernel.tasks.set_cpuset("/system.slice/cron.service", frozenset({1}))
    apply_layout(host.system, pins({"unit:api": "5"}))
    assert revert(host.system).ok
    assert (host.api.allowed, host.cron.allowed) == (ALL, {1})
    assert host.kernel.files.text(f"/sys/fs/cgroup{API}/cpuset.cpus") == "0-7"


def test_a_preview_takes_a_unit_out_of_its_old_cpuset():
    host, layout = Host(), pins({"unit:api": "0-1"})
    apply_layout(host.system, pins({"unit:api": "5"}))
    inventory = discover(host.system, scope_for(layout))
    assert project(inventory, layout).hops["thread", host.api.tid].allowed == {0, 1}


def test_a_stopped_unit_loses_its_drop_in():
    host = Host()
    apply_layout(host.system, pins({"unit:api": "5"}))
    host.kernel.tasks.exit(host.api)
    host.kernel.tasks.cgroups.remove(API)
    assert revert(host.system).ok
    assert host.kernel.files.names("/run/systemd/system.control") == []


def test_managers_that_would_undo_it_are_named_with_what_to_set():
    host = Host()
    init = proxmox_container(host.kernel, 105, "dns", "br0")
    for cgroup in ("/lxc/105", "/lxc/105/ns"):
        host.kernel.tasks.set_cpuset(cgroup, frozenset({3, 4}))
    host.kernel.tasks.spawn("pause", cgroup="/kubepods/pod12345678/a")
    host.kernel.files.put("/var/lib/kubelet/cpu_manager_state", json.dumps({"policyName": "static"}))
    notes = " ".join(apply_layout(host.system, pins({"container:105": "4-5", "container:12345678": "6"})).notes)
    assert "`lxc.cgroup2.cpuset.cpus: 4-5` in /etc/pve/lxc/105.conf" in notes
    assert "kubelet's static CPU manager" in notes
    assert init.allowed == {4, 5}
    assert revert(host.system).ok
    assert init.allowed == {3, 4}


def test_without_cpusets_it_is_pinned_thread_by_thread():
    host = Host()
    host.kernel.files.put("/sys/fs/cgroup/cgroup.controllers", "memory")
    report = apply_layout(host.system, pins({"unit:api": "5"}))
    assert "thread by thread" in report.notes[0]
    assert (host.api.allowed, host.io.allowed, host.kernel.tasks.cgroups.cpusets) == ({5}, {5}, {})


def test_a_failure_at_any_operation_is_rolled_back():
    for operation in range(8):
        host = Host("6.1.0")
        before = host.everything()
        host.fail_at(operation, OSError(5, "Input/output error"))
        with pytest.raises(TuituneError):
            apply_layout(host.system, pins({"unit:api": "4-5", "container:*": "6", "unit:cron": "1-2"}))
        assert host.everything() == before


_SELECTORS = [
    "unit:api",
    "unit:c*",
    "unit:system.slice",
    "container:cache",
    "container:*",
    "process:api",
    "unit:*.slice",
]
_LAYOUTS = st.dictionaries(
    st.sampled_from(_SELECTORS), st.sampled_from(["1", "2-4", "l3:1", "spread 5-6", "any"]), min_size=1, max_size=4
)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.sampled_from(["6.1.0", "6.12.0"]), st.lists(_LAYOUTS, min_size=1, max_size=2))
def test_any_layouts_hold_and_revert_to_the_same_machine(release, layouts):
    host = Host(release)
    before = host.everything()
    for layout in map(pins, layouts):
        if not host.plan(layout).problems:
            apply_layout(host.system, layout)
            assert host.plan(layout).changes == []
    assert revert(host.system, everything=True).ok
    assert host.everything() == before
