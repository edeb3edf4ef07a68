"""Services and real containers whose first process is a shell that forks when it is told to."""

import json
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.lab.daemons import main_pid
from tests.lab.shell import QUIET, read, run, sh, wait_until

# It blocks in a builtin, so it has no children of its own.
_LOOP = "while read -r command; do eval $command; done <>{pipe}"
PODMAN_ID = "c0ffee" + "5" * 58


class Shell:
    def __init__(self, cgroup, pipe):
        self.cgroup, self.pipe = Path("/sys/fs/cgroup", cgroup), pipe

    def pids(self):
        return sorted(int(pid) for path in self.cgroup.rglob("cgroup.procs") for pid in read(path).split())

    def started(self):
        wait_until(lambda: [read(f"/proc/{pid}/comm") for pid in self.pids()] == ["sh"], f"{self.cgroup.name} to start")
        return self

    def fork(self):
        """Gives the new process's id."""
        before = set(self.pids())
        self.pipe.write_text("sleep 100000 &\n")
        wait_until(lambda: any(read(f"/proc/{pid}/comm") == "sleep" for pid in set(self.pids()) - before), "a fork")
        return (set(self.pids()) - before).pop()

    def end(self, pid):
        self.pipe.write_text("kill $!; wait\n")
        wait_until(lambda: not Path(f"/proc/{pid}").exists(), "the fork to end")


@contextmanager
def service(folder, name, *settings):
    """NAME.service, from a unit file."""
    pipe, unit = folder / f"{name}.pipe", Path(f"/run/systemd/system/{name}.service")
    run("mkfifo", pipe)
    loop = _LOOP.format(pipe=pipe).replace("$", "$$")
    unit.write_text("\n".join(["[Service]", "Type=exec", f"ExecStart=sh -c '{loop}'", *settings]))
    try:
        run("systemctl", "start", name)
        assert main_pid(name)
        yield Shell(f"system.slice/{name}.service", pipe).started()
    finally:
        run("systemctl", "stop", name)
        unit.unlink()


def _root(folder):
    (folder / "bin").mkdir(parents=True)
    for name in ("proc", "sys", "dev"):
        (folder / name).mkdir()
    shutil.copy("/usr/bin/busybox", folder / "bin")
    for name in ("sh", "sleep"):
        (folder / "bin" / name).symlink_to("busybox")
    run("mkfifo", folder / "pipe")
    (folder / "init").write_text(_LOOP.format(pipe="/pipe").replace("$command", "${command/sleep//bin/sleep}"))
    return folder


@contextmanager
def lxc(folder, name, bridge):
    root = _root(folder / name / "rootfs")
    settings = {
        "rootfs.path": root,
        "uts.name": name,
        "init.cmd": "/bin/sh /init",
        "mount.auto": "proc sys",
        "apparmor.profile": "unchanged",
        "net.0.type": "veth",
        "net.0.link": bridge,
        "net.0.flags": "up",
        "net.0.veth.pair": f"veth{name}",
    }
    (folder / name / "config").write_text("".join(f"lxc.{key} = {value}\n" for key, value in settings.items()))
    sh("modprobe veth")
    log = folder / name / "log"
    start = subprocess.run(["lxc-start", "--lxcpath", folder, "--name", name, "--logfile", log], **QUIET)
    assert start.returncode == 0, log.read_text()
    try:
        yield Shell(f"lxc.payload.{name}", root / "pipe").started()
    finally:
        run("lxc-stop", "--lxcpath", folder, "--name", name, "--kill")


@contextmanager
def podman(folder, name):
    """Run by crun as Podman has it run, with the systemd driver, and listed in Podman's store."""
    root, store = _root(folder / name / "rootfs"), Path("/var/lib/containers/storage/overlay-containers")
    spec = {
        "ociVersion": "1.0.0",
        "process": {"args": ["/bin/sh", "/init"], "cwd": "/", "user": {"uid": 0, "gid": 0}},
        "root": {"path": "rootfs"},
        "mounts": [
            {"destination": "/proc", "type": "proc", "source": "proc"},
            {"destination": "/dev", "type": "tmpfs", "source": "tmpfs"},
        ],
        "linux": {
            "cgroupsPath": f"machine.slice:libpod:{PODMAN_ID}",
            "namespaces": [{"type": "pid"}, {"type": "mount"}],
        },
    }
    (root.parent / "config.json").write_text(json.dumps(spec))
    store.mkdir(parents=True, exist_ok=True)
    (store / "containers.json").write_text(json.dumps([{"id": PODMAN_ID, "names": [name]}]))
    crun = ["crun", "--systemd-cgroup"]
    subprocess.run([*crun, "run", "--detach", "--bundle", root.parent, PODMAN_ID], check=True, **QUIET)
    try:
        yield Shell(f"machine.slice/libpod-{PODMAN_ID}.scope", root / "pipe").started()
    finally:
        run(*crun, "delete", "--force", PODMAN_ID)
        (store / "containers.json").unlink()
