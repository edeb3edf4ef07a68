import gzip
import json
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.engine.bench import Bench
from tuitune.cli.completion import selectors_starting_with
from tuitune.discover.groups.cgroup_paths import cgroup_in, groups_on
from tuitune.discover.inventory import discover
from tuitune.discover.scope import scope_of
from tuitune.model.errors import InputError
from tuitune.model.groups import is_within
from tuitune.model.matching import match, why_absent
from tuitune.model.naming import label_for, selector_for_process
from tuitune.model.selectors import parse_selector
from tuitune.recordings.capture.recorder import take_capture
from tuitune.recordings.capture.replay import open_capture
from tuitune.sampling.monitor import Monitor
from tuitune.simulator.demos.containers import add_veth, oci_container, proxmox_container
from tuitune.system.files import FileStat, LiveFiles

ID = "ab12cd34ef56" + "7" * 52
POD = "0f9e8d7c-1111-2222-3333-444455556666"
USER = "/user.slice/user-1000.slice/user@1000.service"
POD_SLICE = f"kubepods-burstable-pod{POD.replace('-', '_')}.slice"
PODMAN_LIST = json.dumps([{"id": "other", "names": []}, {"id": ID, "names": ["cache"]}])
FILES = {
    "/var/lib/lxc/105/config": "lxc.arch = amd64\nlxc.uts.name = dns\n",
    "/var/lib/lxc/mail/config": "",
    f"/var/lib/docker/containers/{ID}/config.v2.json": json.dumps({"Config": {"Env": ["SECRET"]}, "Name": "/web"}),
    "/var/lib/containers/storage/overlay-containers/volatile-containers.json": PODMAN_LIST,
    f"/var/log/pods/shop_api-0_{POD}/api/0.log": "SECRET",
    "/etc/passwd": "root:x:0:0::/root:/bin/sh\nSECRET:x:1000:1000::/home/SECRET:/bin/sh\n",
    "/home/SECRET/.local/share/containers/storage/overlay-containers/containers.json": PODMAN_LIST,
    f"/home/SECRET/.local/share/docker/containers/{ID}/config.v2.json": json.dumps({"Name": "/web"}),
}
CGROUPS = {
    "/": (None, None),
    "/init.scope": ("init.scope", None),
    "/system.slice/system-postgresql.slice/postgresql@16-main.service": ("postgresql@16-main.service", None),
    "/system.slice/_cpu.service/SECRET/fake.service": ("cpu.service", None),
    r"/machine.slice/machine-my\x2dbox.scope/payload": (r"machine-my\x2dbox.scope", None),
    f"{USER}/app.slice/sshd.service": ("user@1000/sshd.service", None),
    "/lxc/105/ns/system.slice/unbound.service": (None, "dns"),
    "/lxc/106/ns": (None, "106"),
    "/lxc.monitor.mail": (None, None),
    f"/lxc.payload.mail-1/system.slice/docker-{ID}.scope": (None, "mail"),
    "/lxc.payload.build-2": (None, "build-2"),
    f"/system.slice/docker-{ID}.scope": (f"docker-{ID}.scope", "web"),
    f"/docker/{ID}": (None, "web"),
    f"/docker/{'9' * 64}": (None, "9" * 12),
    f"/machine.slice/libpod-{ID}.scope/container": (f"libpod-{ID}.scope", "cache"),
    f"/machine.slice/libpod-conmon-{ID}.scope": (f"libpod-conmon-{ID}.scope", None),
    f"/libpod_parent/libpod-{ID}": (None, "cache"),
    f"/system.slice/cache.service/libpod-payload-{ID}": ("cache.service", "cache"),
    f"{USER}/user.slice/libpod-{ID}.scope": (f"user@1000/libpod-{ID}.scope", "user@1000/cache"),
    f"{USER}/user.slice/docker-{ID}.scope": (f"user@1000/docker-{ID}.scope", "user@1000/web"),
    f"/kubepods.slice/kubepods-burstable.slice/{POD_SLICE}/cri-containerd-{ID}.scope": (None, "shop/api-0"),
    f"/kubepods.slice/kubepods-burstable.slice/{POD_SLICE}/crio-{ID}.scope": (None, "shop/api-0"),
    f"/kubepods/burstable/pod{POD}/{ID}": (None, "shop/api-0"),
    f"/kubepods/pod{POD}/crio-{ID}": (None, "shop/api-0"),
}


@pytest.fixture
def kernel():
    kernel = Bench().kernel
    for path, text in FILES.items():
        kernel.files.put(path, text, FileStat(0o600, 1000 if path.startswith("/home") else 0))
    return kernel


def pids_of(text, kernel):
    selector = parse_selector(text)
    return [thread.pid for thread in match(selector, discover(kernel.system, scope_of([selector])))]


def test_each_managers_cgroups_are_named_and_a_capture_keeps_only_the_names(kernel, tmp_path):
    pids = {cgroup: kernel.tasks.spawn("app", cgroup=cgroup).pid for cgroup in CGROUPS}
    processes = discover(kernel.system).process_by_pid
    assert {cgroup: (processes[pid].unit, processes[pid].container) for cgroup, pid in pids.items()} == CGROUPS

    (tmp_path / "c").write_bytes(take_capture(kernel.system, 1, lambda topology: {}).data)
    text = gzip.decompress((tmp_path / "c").read_bytes()).decode()
    assert "SECRET" not in text
    assert POD not in text
    replayed = discover(open_capture(str(tmp_path / "c"))).process_by_pid
    for cgroup, (unit, container) in CGROUPS.items():
        assert replayed[pids[cgroup]].container == container
        assert container or replayed[pids[cgroup]].unit == unit


@pytest.mark.parametrize(
    ("config", "listing"),
    [
        ("transient_store = true", "/run/containers/storage/overlay-containers/volatile-containers.json"),
        ('transient_store = true\nrunroot = "/run/c"', "/run/c/overlay-containers/volatile-containers.json"),
        ("# graphroot = \"/old\"\ngraphroot\t= '/tank/c'", "/tank/c/zfs-containers/containers.json"),
    ],
)
def test_podmans_store_is_found_where_its_configuration_puts_it(kernel, config, listing):
    kernel.files.put("/etc/containers/storage.conf", f"[storage]\n{config}\n")
    kernel.files.put(listing, json.dumps([{"id": "5" * 64, "names": ["queue"]}]))
    pid = kernel.tasks.spawn("app", cgroup=f"/machine.slice/libpod-{'5' * 64}.scope/container").pid
    assert pids_of("container:queue", kernel) == [pid]


def test_a_user_cannot_capture_roots_selector(kernel):
    real = kernel.tasks.spawn("app", cgroup=f"/docker/{ID}").pid
    service = "/system.slice/runner.service"
    forged = [
        f"{USER}/x.scope/docker/{ID}",
        f"{USER}/lxc.payload.web",
        f"{service}/lxc.payload.web",
        f"{USER}/a.service",
    ]
    pids = [kernel.tasks.spawn("app", cgroup=cgroup, uid=1000).pid for cgroup in forged]
    kernel.files.stats[f"/sys/fs/cgroup{service}"] = FileStat(0o755, 1000)
    for text in ("container:web", "container:*", "container:*web", f"container:{ID[:12]}"):
        assert pids_of(text, kernel) == [real]
    assert pids_of("unit:a", kernel) == pids_of("unit:*a.service", kernel) == []
    assert sorted(pids_of("container:user@*/web", kernel)) == pids[:3]
    assert why_absent(parse_selector("unit:a"), discover(kernel.system)).endswith("unit:user@1000/a.service")


@pytest.mark.parametrize("text", ['{"Name": "/\\u001b[2J"}', "[" * 100_000, '{"Name": 7}', "[]", ""])
def test_a_bad_file_leaves_the_short_id(kernel, text):
    kernel.files.put(f"/var/lib/docker/containers/{ID}/config.v2.json", text)
    pid = kernel.tasks.spawn("app", cgroup=f"/docker/{ID}").pid
    assert discover(kernel.system).process_by_pid[pid].container == ID[:12]


def test_an_untrusted_file_is_read_only_if_it_is_plain_small_and_its_owners(tmp_path):
    (tmp_path / "plain").write_text("12345\n")
    os.mkfifo(tmp_path / "pipe")
    read, uid = LiveFiles().untrusted_text, os.getuid()
    assert read(f"{tmp_path}/plain", 6, owner=uid) == "12345"
    assert read(f"{tmp_path}/plain", 5) is read(f"{tmp_path}/plain", 6, owner=uid + 1) is None
    assert read(f"{tmp_path}/pipe", 6) is read(f"{tmp_path}/absent", 6) is read(str(tmp_path), 6) is None


_NAMES = ["a.slice", "b.service", "user@7.service", "lxc", "105", "docker", ID, f"docker-{ID}.scope", "lxc.payload.x"]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(_NAMES) | st.text(max_size=6), max_size=8))
def test_any_path_gives_nested_groups_and_a_users_stay_that_users(names):
    cgroup = cgroup_in("0::/" + "/".join(names))
    groups = list(groups_on(cgroup or "/", lambda _: 0))
    assert all(is_within(cgroup, group.cgroup) for group in groups)
    assert "container" not in [group.kind for group in groups[:-1]]
    for place, group in enumerate(groups):
        if group.name == "user@7.service":
            assert all((inner.uid, inner.unit) == (7, None) for inner in groups[place + 1 :])


def test_cgroup_v1_names_its_units_too():
    assert cgroup_in("3:cpuset:/\n1:name=systemd:/system.slice/a.service\n0::/") == "/system.slice/a.service"
    assert cgroup_in("0::/../outside") is None


def test_two_instances_are_told_apart(kernel):
    tasks = [kernel.tasks.spawn("postgres", load=0.5, cgroup=f"/system.slice/pg{n}.service") for n in (15, 16)]
    inventory = discover(kernel.system, scope_of([parse_selector("unit:pg*")]))
    assert [label_for(inventory.hops["thread", task.tid], inventory) for task in tasks] == [
        "postgres in pg15.service",
        "postgres in pg16.service",
    ]
    assert str(selector_for_process(inventory.process_by_pid[tasks[1].pid], inventory)) == "unit:pg16.service"


def test_two_containers_of_one_name_need_their_ids(kernel):
    first, _ = (proxmox_container(kernel, ctid, "dns", "br0") for ctid in (105, 106))
    with pytest.raises(InputError, match="say container:105 or container:106"):
        pids_of("container:dns", kernel)
    assert pids_of("container:105", kernel) == [first.pid]


def test_a_veth_gives_a_path_over_its_bridge_or_by_the_default_route(kernel):
    proxmox_container(kernel, 105, "dns", "br0")
    kernel.netdevs.stack("docker0", "bridge")
    kernel.files.put("/proc/net/route", "Iface\tDestination\ndocker0\t000011AC\t0\nbond0\t00000000\t0\n")
    for name in ("one", "two"):
        task = kernel.tasks.spawn("nginx", cpus=frozenset({1}), cgroup=oci_container(kernel, "docker", name))
        add_veth(kernel, task, f"veth-{name}", "docker0")
    paths = [path for path in discover(kernel.system).paths if path.consumer.startswith("container:")]
    assert [path[:3] for path in paths] == [
        ("br0", "container:dns", "veth105i0 on br0"),
        ("bond0", "container:one", "veth-one, routed"),
        ("bond0", "container:two", "veth-two, routed"),
    ]
    assert paths[-1].stages[-1] == (("thread", task.tid),)


def test_neither_a_tick_nor_a_pin_by_pid_reads_a_processs_cgroup(kernel, monkeypatch):
    task = kernel.tasks.spawn("app", cgroup=f"/docker/{ID}")
    monitor = Monitor(kernel.system)
    monitor.tick()
    read, paths = kernel.files.read, []
    monkeypatch.setattr(kernel.files, "read", lambda path: paths.append(path) or read(path))
    for _ in range(3):
        kernel.system.sleep(1)
        monitor.tick()
    discover(kernel.system, scope_of([parse_selector(f"pid:{task.pid}")]))
    assert f"/proc/{task.pid}/stat" in paths
    assert [path for path in paths if path == f"/proc/{task.pid}/cgroup" or path.startswith("/var/lib")] == []


def test_the_shell_is_offered_units_and_pods(kernel):
    kernel.tasks.spawn("app", cgroup=f"/kubepods/pod{POD}/{ID}")
    assert selectors_starting_with("container:sh", kernel.system) == ["container:shop/api-0"]
    assert selectors_starting_with("unit:q", kernel.system) == ["unit:qemu.slice"]
