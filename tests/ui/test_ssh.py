"""The program through a real sshd on loopback, moving a process that the test owns."""

import getpass
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from tests.ui.pseudo_terminal import program

UNPACKED = Path(sys.prefix, "sshd")  # by scripts/test, on a machine that has no sshd
SSHD = shutil.which("sshd", path=f"{UNPACKED}/usr/sbin:/usr/sbin")
CPUS = sorted(os.sched_getaffinity(0))

pytestmark = pytest.mark.skipif(not SSHD or len(CPUS) < 2, reason="needs sshd and two CPUs")


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def own_accounts(folder):
    """An environment in which sshd finds the account that it needs, and a home without anyone's start-up files."""
    user = f"{getpass.getuser()}:*:{os.getuid()}:{os.getgid()}::{folder}:/bin/sh"
    (folder / "passwd").write_text(f"{user}\nsshd:*:65534:65534::/run/sshd:/bin/false\n")
    return {
        "LD_PRELOAD": "libnss_wrapper.so",
        "NSS_WRAPPER_PASSWD": f"{folder}/passwd",
        "NSS_WRAPPER_GROUP": "/etc/group",
    }


@pytest.fixture(scope="module")
def ssh(tmp_path_factory):
    """The command that logs in."""
    folder = tmp_path_factory.mktemp("ssh")
    key = folder / "key"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (folder / "known").write_text(f"[127.0.0.1]:{port} {key.with_suffix('.pub').read_text()}")
    if os.geteuid() == 0:
        os.makedirs("/run/sshd", exist_ok=True)
    settings = (f"ListenAddress=127.0.0.1:{port}", f"HostKey={key}", f"AuthorizedKeysFile={key}.pub", "PidFile=none")
    settings += ("StrictModes=no", "AuthenticationMethods=publickey")
    helpers = {"SshdSessionPath": "sshd-session", "SshdAuthPath": "sshd-auth"}
    settings += tuple(f"{option}={path}" for option, name in helpers.items() for path in UNPACKED.rglob(name))
    command = [SSHD, "-De", "-f", os.devnull, *(f"-o{setting}" for setting in settings)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, env=own_accounts(folder)) as server:
        try:
            assert b"listening" in server.stderr.readline()
            options = (f"-oUserKnownHostsFile={folder}/known", "-oIdentitiesOnly=yes", "-oBatchMode=yes")
            yield ["ssh", "-tt", "-F", os.devnull, "-i", str(key), "-p", str(port), *options, "127.0.0.1"]
        finally:
            server.terminate()


@pytest.fixture
def sleeper(tmp_path):
    name = f"nap{os.getpid()}"
    (tmp_path / name).symlink_to(shutil.which("sleep"))
    with subprocess.Popen([tmp_path / name, "600"]) as process:
        yield psutil.Process(process.pid)
        process.kill()


@contextmanager
def remote_tuitune(ssh, state_dir, sleeper, wrapper=()):
    """With the sleeper found and selected. Yields the terminal and the remote process."""
    pid_file = state_dir.with_name("pid")
    start = f"echo $$ >{pid_file}; exec env TUITUNE_STATE_DIR={state_dir} {sys.executable} -m tuitune --interval 0.1"
    with program(*ssh, shlex.join([*wrapper, "sh", "-c", start])) as terminal:
        terminal.wait_for(b"irq/s")
        remote = psutil.Process(int(pid_file.read_text()))
        try:
            terminal.send(f"/{sleeper.name()}\r".encode())
            terminal.wait_for(f"process:{sleeper.name()}".encode())
            yield terminal, remote
        finally:
            if remote.is_running():
                remote.kill()


def has_ended(process):
    return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE


@pytest.mark.parametrize("in_tmux", [False, True], ids=["plain", "tmux"])
def test_drag_apply_resize_revert_and_quit(ssh, state_dir, sleeper, tmp_path, in_tmux):
    wrapper = ("tmux", "-u", "-f", os.devnull, "-S", str(tmp_path / "tmux"), "new-session") * in_tmux
    with remote_tuitune(ssh, state_dir, sleeper, wrapper) as (terminal, remote):
        # From the only source to the top border of the first box, and then to one CPU by typing; each in one burst.
        terminal.send(b"\x1b[<0;70;4M\x1b[<32;40;4M\x1b[<32;3;3M\x1b[<0;3;3m")
        terminal.wait_for(b"Staged:")
        terminal.send(f"t{CPUS[0]}\ra".encode())
        until(lambda: sleeper.cpu_affinity() == CPUS[:1])
        terminal.wait_for(b"reverts")
        until(lambda: CPUS[0] not in remote.cpu_affinity())
        terminal.resize(60, 20)
        terminal.wait_for(b"needs")
        terminal.resize(120, 40)
        terminal.wait_for(b"Sources")
        terminal.send(b"r")
        until(lambda: sleeper.cpu_affinity() == CPUS)
        terminal.send(b"q")
        terminal.wait_for(b"\x1b[?1049l", chunk=16)
        until(lambda: has_ended(remote))


def test_a_stalled_link_catches_up_slowly_and_a_dropped_one_ends_it(ssh, state_dir, sleeper):
    with remote_tuitune(ssh, state_dir, sleeper) as (terminal, remote):
        # Each repaint is a whole screen, which nobody reads for now. The ssh client itself may block on them.
        for _ in range(100):
            terminal.send(b"\x0c")
            time.sleep(0.002)
        terminal.send(f"t{CPUS[0]}\ra".encode())
        terminal.wait_for(b"softirq", chunk=256)
        assert sleeper.cpu_affinity() == CPUS[:1]
        terminal.process.send_signal(signal.SIGKILL)
        until(lambda: has_ended(remote))
    subprocess.run([sys.executable, "-m", "tuitune", "revert"], check=True, capture_output=True)
    assert sleeper.cpu_affinity() == CPUS


def test_a_slow_link_still_gets_the_work_done(ssh, state_dir, sleeper):
    with remote_tuitune(ssh, state_dir, sleeper) as (terminal, _):
        terminal.send(f"\x0ct{CPUS[0]}\ra".encode())
        # About 100 kbit/s.
        while b"reverts" not in terminal.output:
            terminal.read(256)
            time.sleep(0.02)
        assert sleeper.cpu_affinity() == CPUS[:1]


def test_inside_tmux_the_staged_work_outlives_a_dropped_link(ssh, state_dir, sleeper, tmp_path):
    tmux = ("tmux", "-u", "-f", os.devnull, "-S", str(tmp_path / "tmux"))
    with remote_tuitune(ssh, state_dir, sleeper, (*tmux, "new-session")) as (terminal, _):
        terminal.send(f"t{CPUS[0]}\r".encode())
        terminal.wait_for(b"Staged:")
        terminal.process.kill()
        with program(*ssh, shlex.join([*tmux, "attach"])) as again:
            again.wait_for(b"Sources")
            again.send(b"a")
            until(lambda: sleeper.cpu_affinity() == CPUS[:1])
