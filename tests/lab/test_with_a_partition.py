"""A partition needs a guest where no cpuset lists its CPU, and runs last: Linux 6.12 may refuse hotplug after one."""

from pathlib import Path

import pytest

from tests.lab.shell import background, read, run, write


@pytest.mark.own_guest
def test_no_pin_dissolves_the_cpuset_partition_beside_it(tuitune, cleanup, tmp_path):
    unit, partition = Path("/sys/fs/cgroup/db.service"), Path("/sys/fs/cgroup/quiet")
    write("/sys/fs/cgroup/cgroup.subtree_control", "+cpuset")
    for group in (unit, partition):
        group.mkdir()
        cleanup.callback(group.rmdir)
    write(unit / "cgroup.procs", cleanup.enter_context(background("sleep", 600)).pid)
    script = tmp_path / "tune.sh"
    tuitune("export", tuitune.pins({"unit:db": 2}), "-o", script)
    write(partition / "cpuset.cpus", "7")
    write(partition / "cpuset.cpus.partition", "root")
    cleanup.callback(write, partition / "cpuset.cpus.partition", "member")
    assert read(partition / "cpuset.cpus.partition") == "root"
    assert "would dissolve the cpuset partition /quiet" in tuitune("pin", "unit:db", 2, status=1).stderr
    assert "would dissolve the cpuset partition" in run(script, status=1).stderr
    assert (read(unit / "cpuset.cpus"), read(partition / "cpuset.cpus.partition")) == ("", "root")
    # What the revert would have had to write.
    write(unit / "cpuset.cpus", "0-7")
    assert "invalid" in read(partition / "cpuset.cpus.partition")
