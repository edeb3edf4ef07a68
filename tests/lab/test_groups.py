"""Units and real containers, pinned by name."""

import os
from glob import glob

import pytest

from tests.lab import containers, kernel, vms
from tests.lab.daemons import main_pid
from tests.lab.shell import sh
from tests.lab.snapshot import assert_unchanged, wide_snapshot

pytestmark = pytest.mark.real_host

NODE_1 = {4, 5, 6, 7}


@pytest.fixture
def serve(cleanup, tmp_path):
    return lambda *arguments: cleanup.enter_context(containers.service(tmp_path, *arguments))


@pytest.fixture
def web(cleanup, tmp_path, igb):
    """An LXC container on a bridge over eth0."""
    cleanup.callback(sh, "ip link delete lxcbr0")
    sh("ip link add lxcbr0 type bridge; ip link set eth0 master lxcbr0; ip link set lxcbr0 up")
    return cleanup.enter_context(containers.lxc(tmp_path, "web", "lxcbr0"))


def masks(shell):
    return [kernel.affinity(pid) for pid in shell.pids()]


def assert_systemd_has_no_trace(unit):
    assert glob("/run/systemd/*/*.d/50-AllowedCPUs.conf") == []
    assert sh(f"systemctl show --property=AllowedCPUs,NeedDaemonReload {unit}").split() == [
        "AllowedCPUs=",
        "NeedDaemonReload=no",
    ]


@pytest.mark.both_kernels
def test_a_service_and_a_container_are_pinned_with_their_forks(tuitune, serve, web):
    db, bystander = serve("db"), serve("bystander", "CPUAffinity=1")
    os.sched_setaffinity(main_pid("db"), {2, 4})
    shown = tuitune.json("show")
    assert [(each["name"], each["manager"], each["pids"]) for each in shown["containers"]] == [
        ("web", "lxc", web.pids())
    ]
    assert {"nic": "lxcbr0", "consumer": "container:web", "via": "vethweb on lxcbr0"} in shown["paths"]
    assert {"db.service", "bystander.service"} <= {process["unit"] for process in shown["processes"]}

    before = wide_snapshot()
    layout = tuitune.pins({"unit:db": "node:1", "container:w*": "l3:0"})
    tuitune("apply", layout)
    forks = db.fork(), web.fork()
    assert (masks(db), masks(web), masks(bystander)) == ([NODE_1] * 2, [{0, 1, 2, 3}] * 2, [{1}])
    assert sh("systemctl show --value --property=AllowedCPUs db") == "4-7"
    tuitune("verify", layout)
    assert "/system.slice/db.service" in tuitune("pin", f"pid:{forks[0]}", 0, status=1).stderr

    tuitune("revert")
    assert (masks(db), masks(web)) == ([{2, 4}] * 2, [kernel.ALL_CPUS] * 2)
    db.end(forks[0])
    web.end(forks[1])
    assert_unchanged(before)
    assert_systemd_has_no_trace("db")


def test_a_pin_outlasts_a_restart_and_is_reverted_while_the_unit_is_stopped(tuitune, serve):
    db, idle = serve("db"), serve("idle")
    before = wide_snapshot()
    tuitune("apply", tuitune.pins({"unit:db": "5", "unit:idle": "6"}))
    sh("systemctl restart db; systemctl stop idle")
    assert masks(db.started()) == [{5}]
    tuitune("revert")
    sh("systemctl start idle")
    assert masks(db) == masks(idle.started()) == [kernel.ALL_CPUS]
    assert without_shells(wide_snapshot()) == without_shells(before)
    assert_systemd_has_no_trace("db")
    assert_systemd_has_no_trace("idle")


def without_shells(snapshot):
    """A restart gives them other ids."""
    return {key: value for key, value in snapshot.items() if not (key.startswith("thread ") and " sh " in key)}


@pytest.mark.exhaustive
def test_a_crun_container_and_a_service_where_cpusets_are_on_already(tuitune, cleanup, serve, tmp_path):
    cache = cleanup.enter_context(containers.podman(tmp_path, "cache"))
    db, runtime = serve("db"), serve("runtime", "Delegate=yes", "CPUAffinity=1")
    before = wide_snapshot()
    assert before["/sys/fs/cgroup/system.slice/db.service/cpuset.cpus"] == ""
    tuitune("apply", tuitune.pins({"container:cache": "2-3", "unit:db": "4-5", f"pid:{db.pids()[0]}": "6"}))
    fork = cache.fork()
    assert (masks(cache), masks(db), masks(runtime)) == ([{2, 3}] * 2, [{6}], [{1}])
    tuitune("revert")
    assert masks(cache) == [kernel.ALL_CPUS] * 2
    cache.end(fork)
    assert_unchanged(before)
    assert_systemd_has_no_trace("db")


def test_the_exported_script_does_the_same(tuitune, cleanup, serve, web, tmp_path):
    cache = cleanup.enter_context(containers.podman(tmp_path, "cache"))
    db, bystander = serve("db"), serve("bystander", "CPUAffinity=1")
    os.sched_setaffinity(main_pid("db"), {2, 4})
    layout = tuitune.pins({"unit:db": "node:1", "container:w*": "l3:0", "container:cache": "6"})
    script = tmp_path / "layout.sh"
    tuitune("export", layout, "-o", script)
    before = wide_snapshot()
    sh(f"sh {script}")
    forks = {shell: shell.fork() for shell in (db, web, cache)}
    assert [masks(shell) for shell in forks] == [[NODE_1] * 2, [{0, 1, 2, 3}] * 2, [{6}] * 2]
    assert masks(bystander) == [{1}]
    tuitune("verify", layout)
    assert sh(f"sh {script}") == ""

    sh(f"sh {script} revert")
    assert [masks(shell) for shell in forks] == [[{2, 4}] * 2, [kernel.ALL_CPUS] * 2, [kernel.ALL_CPUS] * 2]
    for shell, pid in forks.items():
        shell.end(pid)
    assert_unchanged(before)
    assert_systemd_has_no_trace("db")


def test_an_exported_pattern_covers_vms_that_start_later(tuitune, start, tmp_path):
    script = tmp_path / "layout.sh"
    layout = tuitune.layout('[pin]\n"vm:build*/vcpu" = { spread = "4-7" }\n"vm:b*" = "1"\n"vm:build2/vcpu:1" = "2"')
    tuitune("export", layout, "-o", script)
    guests = [*map(start, (vms.proxmox(110, "build10"), vms.plain(tmp_path, "build2"), vms.plain(tmp_path, "db")))]
    before = kernel.affinities(*(vm.pid for vm in guests))
    sh(f"sh {script}")
    assert [[kernel.affinity(tid) for tid in (*vm.vcpus, vm.pid)] for vm in guests] == [
        [{6}, {7}, {1}],
        [{4}, {2}, {1}],
        [kernel.ALL_CPUS] * 3,
    ]
    tuitune("verify", layout)
    sh(f"sh {script} revert")
    assert kernel.affinities(*(vm.pid for vm in guests)) == before
