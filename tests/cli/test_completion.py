import os
import shutil
import subprocess
import sysconfig

import pytest

from tests.engine.bench import Bench
from tests.ui.pseudo_terminal import program
from tuitune.cli.completion import selectors_starting_with

DB_THREADS = [f"process:db/thread:{name}" for name in ("db", "worker-0", "worker-1")]


@pytest.mark.parametrize(
    ("start", "offered"),
    [
        ("p", ["pci:", "process:", "pid:"]),
        ("nic:b", ["nic:bond0", "nic:br0"]),
        ("vm:", ["vm:pg", "vm:web"]),
        ("v", ["vm:pg", "vm:web"]),
        ("disk:", []),
        ("process:d", ["process:db", *DB_THREADS]),
        ("vm:pg/vc", ["vm:pg/vcpu", "vm:pg/vcpu:0", "vm:pg/vcpu:1"]),
        ("process:db/", DB_THREADS),
    ],
)
def test_selectors_complete(start, offered):
    assert selectors_starting_with(start, Bench().system) == offered


def test_a_name_that_the_shell_would_run_is_not_offered():
    bench = Bench()
    with bench.kernel.outside():
        bench.kernel.tasks.spawn("d$(reboot)")
    assert selectors_starting_with("process:d", bench.system) == ["process:db", *DB_THREADS]


@pytest.fixture(scope="module")
def press_tab(tmp_path_factory):
    """Types a line and Tab into a real bash, and returns the line as it then stands."""
    folder = tmp_path_factory.mktemp("bash")
    (folder / "rc").write_text(f'cd {folder}; eval "$(_TUITUNE_COMPLETE=bash_source tuitune)"')
    (folder / "pg.toml").touch()
    sleeper = folder / f"tab{os.getpid()}nap"
    sleeper.symlink_to(shutil.which("sleep"))
    path = f"{sysconfig.get_path('scripts')}:{os.environ['PATH']}"

    def press_tab(line):
        # ctrl+a and ctrl+e put the line in quotes, to be printed instead of run.
        bash.send(f"{line}\t\x01printf '<%s>%s' '\x05' done\r".encode())
        bash.wait_for(b">done")
        return bash.output.decode().rpartition(">done")[0].rpartition("<")[2]

    with (
        subprocess.Popen([sleeper, "600"]) as process,
        program("bash", "--rcfile", folder / "rc", PATH=path, INPUTRC=os.devnull, HISTFILE="") as bash,
    ):
        yield press_tab
        process.kill()


@pytest.mark.parametrize(
    ("typed", "added"),
    [
        ("tuitune ve", "rify "),
        ("tuitune pin pro", "cess:"),
        ("tuitune pin process:tab{pid}n", "ap "),
        ("tuitune check --from demo:pr", "oxmox "),
        ("tuitune check --from=demo:pr", "oxmox "),
        ("tuitune check --from demo:epyc --goal la", "tency "),
        ("tuitune apply pg", ".toml "),
    ],
)
def test_bash_completes_across_colons(press_tab, typed, added):
    typed = typed.format(pid=os.getpid())
    assert press_tab(typed) == typed + added
