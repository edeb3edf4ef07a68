"""Units, containers and patterns in exports. The lab runs the scripts; here only their functions that read do."""

import subprocess

import pytest

from tests.discover.test_groups import FILES, ID, POD, POD_SLICE, USER
from tests.engine.bench import pins
from tests.engine.test_cpusets import Host
from tuitune.discover.inventory import discover
from tuitune.export.formats import export_scope, render
from tuitune.export.library import functions_for, needs_of
from tuitune.model.errors import InputError
from tuitune.simulator.demos.qemu import Guest, Qemu

CONTAINERS = {
    "dns": "/lxc/105",
    "mail": "/lxc.payload.mail-1",
    "web": f"/system.slice/docker-{ID}.scope",
    "cache": f"/libpod_parent/libpod-{ID}",
    "shop/api-0": f"/kubepods.slice/kubepods-burstable.slice/{POD_SLICE}",
}
UNITS = ["/system.slice/_cpu.service", r"/system.slice/a.slice/my\x2dapp.service"]
OTHERS = ["/lxc/105/ns/system.slice/cpu.service", "/lxc.payload.mail-1/docker/" + ID, f"{USER}/a.slice/cpu.service"]


def exported(format_name, entries, host=None):
    host = host or Host()
    layout = pins(entries)
    return render(format_name, layout, discover(host.system, export_scope(layout)), host.system.files)


@pytest.fixture
def found(tmp_path):
    """Runs a finder on a copy of the tree."""
    for cgroup in (*CONTAINERS.values(), *UNITS, *OTHERS):
        (tmp_path / f"sys/fs/cgroup{cgroup}").mkdir(parents=True, exist_ok=True)
    for path, text in FILES.items():
        (tmp_path / path[1:]).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path[1:]).write_text(text)

    def found(call):
        code = functions_for(needs_of(f"{call}\n")).replace("-uid 0", f"-uid {tmp_path.stat().st_uid}")
        for folder in ("/sys/fs/", "/var/l", "/etc/"):
            code = code.replace(folder, f"{tmp_path}{folder}")
        output = subprocess.run(["sh", "-c", code + call], capture_output=True, text=True).stdout
        return [line.removeprefix(f"{tmp_path}/sys/fs/cgroup") for line in output.splitlines()]

    return found


def test_the_script_names_containers_as_discovery_does(found):
    assert {name: found(f"containers_named '{name}'") for name in CONTAINERS} == {
        name: [cgroup] for name, cgroup in CONTAINERS.items()
    }
    assert found("containers_named '.*'") == [CONTAINERS[name] for name in sorted(CONTAINERS)]
    assert found("containers_named 105") == ["/lxc/105"]
    assert found(f"containers_named x {POD[:12]}") == [CONTAINERS["shop/api-0"]]
    assert found(f"containers_named '{ID[:3]}.*'") == []


def test_the_script_finds_podmans_transient_store(found, tmp_path):
    (tmp_path / "etc/containers").mkdir(parents=True, exist_ok=True)
    (tmp_path / "etc/containers/storage.conf").write_text(f"runroot\t= '{tmp_path}/transient'\n")
    (tmp_path / "var/lib/containers/storage").rename(tmp_path / "transient")
    assert found("containers_named cache") == [CONTAINERS["cache"]]


def test_the_script_finds_only_the_systems_units(found):
    assert found(r"units_named 'cpu\.service' service") == UNITS[:1]
    assert found(r"units_named 'my\\x2d[^/]*' service") == UNITS[1:]


def test_cpusets_come_first_and_leave_room():
    text = exported("sh", {"unit:api": "l3:1", "process:api/thread:io": "0", "unit:c*": "1"}).text
    lines = [line.strip() for line in text.partition("layout() {\n")[2].splitlines()]
    assert lines[0] == "confine 0,2-3,6-7 /sys/fs/cgroup/system.slice/api.service"
    assert lines[1].startswith("confine 1 $(units_named 'c[^/]*'")
    assert lines[2].startswith("pin process:api/thread:io 0 ")


def test_a_layout_file_keeps_its_patterns_and_domains():
    assert '"vm:p*" = "l3:1"' in exported("toml", {"vm:p*": "l3:1"}).text


def test_a_users_own_is_refused():
    with pytest.raises(InputError, match="trusts nothing that a user has named"):
        exported("sh", {"container:user@1000/web": "1"})


def test_a_pattern_gives_each_vm_its_block_and_its_hook():
    host = Host()
    Qemu(host.kernel, Guest("web2", manager="libvirt", vmid=7))
    block = exported("libvirt", {"vm:web*/vcpu": "spread 4-7", "vm:web2/vcpu:0": "1"}, host).text
    assert [line.split('"')[3] for line in block.splitlines() if "<vcpupin" in line] == ["4", "5", "1", "7"]
    host.kernel.files.put("/etc/pve/qemu-server/102.conf", "name: pg-stopped\n")
    usage = exported("proxmox", {"vm:pg*": "1"}, host).usage
    assert [line.split()[2] for line in usage if line.startswith("qm set")] == ["101", "102"]
