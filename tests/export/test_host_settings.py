"""Settings that the lab's kernel lacks, on scratch files and with stand-ins for modprobe and systemctl."""

import os
import re
from functools import partial

import pytest

from tests.export.support import confined, export_demo, run
from tuitune.layouts.layout_file import parse_layout

CPU = "sys/devices/system/cpu"


@pytest.fixture
def root(tmp_path):
    """Writes files under a scratch root, and returns a function that reads them."""

    def root(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")
            (tmp_path / name).chmod(0o755)
        return lambda: [(tmp_path / name).read_text().strip() for name in files]

    refuse = "#!/bin/sh\nexit 1"
    root({"proc/sys/kernel/random/boot_id": "b", "bin/modprobe": refuse, "bin/systemctl": refuse})
    return root


@pytest.fixture
def script(tmp_path):
    def script(settings):
        text = confined(export_demo("proxmox", "sh", parse_layout(f"version = 1\n{settings}", "test")).text)
        assert not re.search(r"""[\s"'<=]/(sys|proc)/""", text)
        (tmp_path / "tune.sh").write_text(text.replace('"$user" = 0', "true"))
        environment = {**os.environ, "PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}
        return partial(run, "dash", "tune.sh", cwd=tmp_path, env=environment)

    return script


def test_the_governor_is_restored_before_the_energy_preference(root, script):
    policy = f"{CPU}/cpu1/cpufreq"
    state = root(
        {f"{policy}/scaling_governor": "performance", f"{policy}/energy_performance_preference": "performance"}
    )
    tune = script('[cpu.1]\nenergy-preference = "balance-power"\ngovernor = "powersave"')
    tune()
    assert state() == ["powersave", "balance_power"]
    assert re.findall(r"CPU 1 (\w+?)_", tune("revert").stdout) == ["scaling", "energy"]
    assert state() == ["performance", "performance"]


def test_haltpoll_comes_and_goes_with_its_governor(root, script):
    state = root({f"{CPU}/cpuidle/current_driver": "none", f"{CPU}/cpuidle/current_governor": "menu"})
    tune = script("[haltpoll]\nenabled = true")
    assert "cpuidle-haltpoll cannot be set" in tune(status=1).stderr
    root(
        {"bin/modprobe": f'#!/bin/sh\n{{ [ "$1" = -r ] && echo none || echo haltpoll; }} >{CPU}/cpuidle/current_driver'}
    )
    tune()
    assert state() == ["haltpoll", "haltpoll"]
    tune("revert")
    assert state() == ["none", "menu"]


def test_irqbalance_is_stopped_and_started_again(root, script):
    root({"proc/7/stat": "7 (irqbalance) S" + " 0" * 40, "proc/7/status": "Uid: 0 0\nCpus_allowed_list: 0"})
    root({"bin/systemctl": '#!/bin/sh\n{ [ "$1" = stop ] && echo gone || echo "$2"; } >proc/7/comm'})
    state = root({"proc/7/comm": "irqbalance"})
    tune = script('[host]\nirqbalance = "stop"')
    assert tune().stdout == "irqbalance: running -> stopped\n"
    tune("revert")
    assert state() == ["irqbalance"]


def test_clearing_a_core_leaves_open_vswitchs_pmd_there(root, script):
    root({f"{CPU}/online": "0-31", "proc/irq/default_smp_affinity": "1"})
    for tid, name in ((7, "pmd-c01/id:8"), (8, "bystander")):
        task = f"proc/7/task/{tid}"
        root({f"{task}/comm": name, f"{task}/stat": f"{tid} ({name}) S" + " 0" * 40})
        root({f"{task}/status": "Uid: 0 0\nCpus_allowed_list: 1"})
    planned = script("[cpu.1]\nclear = true")("--dry-run")
    assert planned.stdout == "bystander 8: 1 -> 0,2-31\n"
    assert "thread 7 stays" in planned.stderr
