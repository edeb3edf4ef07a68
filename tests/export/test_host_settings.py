"""Settings that the lab's kernel lacks, on scratch files and with stand-ins for the programs."""

import os
import re
from dataclasses import replace
from functools import partial

import pytest

from tests.export.support import EXAMPLES, confined, demo, run
from tuitune.export.formats import render
from tuitune.layouts.layout_file import load_layout, parse_layout
from tuitune.model.host import CpuPower

CPU = "sys/devices/system/cpu"
PORTS = ("enp45s0f0np0", "enp45s0f1np1")

# It keeps each value in a file. Like Intel's drivers, it takes no delay while adaptive coalescing is on.
INTEL_ETHTOOL = """#!/bin/sh
case $1 in
-c) printf 'Adaptive RX: %s  TX: on\\nrx-usecs: %s\\nrx-frames: n/a\\n' $(cat $2/adaptive-rx $2/rx-usecs) ;;
-C) [ "$3 $(cat $2/adaptive-rx)" != 'rx-usecs on' ] && echo $4 >$2/$3 ;;
*) cat per-queue ;;
esac"""


@pytest.fixture
def root(tmp_path):
    """Writes files under a scratch root, and returns a function that reads them."""

    def root(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")
            (tmp_path / name).chmod(0o755)
        return lambda: [(tmp_path / name).read_text().strip() for name in files]

    root({f"bin/{name}": "#!/bin/sh\nexit 1" for name in ("modprobe", "systemctl", "ethtool", "pidof", "taskset")})
    root({"proc/sys/kernel/random/boot_id": "b", "proc/uptime": "100.00 1.00"})
    return root


@pytest.fixture
def script(tmp_path):
    """Exports for the demo with these parts of its inventory replaced. The scratch root has no topology to check."""

    def script(layout, format_name="sh", **parts):
        system, inventory = demo("proxmox")
        layout = parse_layout(f"version = 1\n{layout}", "test") if isinstance(layout, str) else layout
        text = confined(render(format_name, layout, replace(inventory, **parts), system.files).text)
        assert not re.search(r"""[\s"'<=]/(sys|proc)/""", text)
        (tmp_path / "tune.sh").write_text(re.sub(r"topology=.*\n.*\n.*\n", "", text))
        environment = {**os.environ, "PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}
        return partial(run, "dash", "tune.sh", cwd=tmp_path, env=environment)

    return script


def intel_ports(root, driver):
    root({"bin/ethtool": INTEL_ETHTOOL, "per-queue": "", **{f"sys/class/net/{port}/mtu": 1500 for port in PORTS}})
    state = root({f"{port}/{name}": was for port in PORTS for name, was in (("adaptive-rx", "on"), ("rx-usecs", 50))})
    return state, tuple(nic._replace(driver=driver) if nic.name in PORTS else nic for nic in demo("proxmox")[1].nics)


@pytest.mark.parametrize("driver", ["i40e", "ice", "iavf", "idpf"])
def test_the_delay_is_restored_before_adaptive_coalescing_is_turned_on(root, script, driver):
    state, nics = intel_ports(root, driver)
    settings = load_layout(str(EXAMPLES / "proxmox.toml")).settings
    layout = replace(parse_layout("version = 1"), settings={k: v for k, v in settings.items() if k.section == "nic"})
    tune = script(layout, nics=nics)
    tune()
    tune()
    assert state() == ["off", "1"] * 2
    tune("revert")
    assert state() == ["on", "50"] * 2


def test_a_revert_that_reads_back_another_value_fails_and_keeps_the_original(root, script):
    state, nics = intel_ports(root, "mlx5_core")
    root({f"{port}/adaptive-rx": "off" for port in PORTS})
    tune = script("[nic.bond0]\nadaptive-rx = false\nrx-usecs = 3", nics=nics)
    tune()
    root({"bin/ethtool": INTEL_ETHTOOL.replace("echo $4", "echo 20")})
    assert "reads 20, and was 50" in tune("revert", status=1).stderr
    root({"bin/ethtool": INTEL_ETHTOOL})
    tune("revert", "--force")
    assert state() == ["off", "50"] * 2


def test_a_threads_cpuset_is_found_without_the_file_that_newer_kernels_lack(root, script):
    root({"proc/irq/default_smp_affinity": "fffffffd", "sys/fs/cgroup/a.slice/cpuset.cpus.effective": "1-2"})
    root({"proc/8/task/8/comm": "boxed", "proc/8/task/8/stat": "8 (boxed) S" + " 0" * 40})
    root({"proc/8/status": "Cpus_allowed_list: 1", "proc/8/cgroup": "0::/a.slice/b.service"})
    assert script("[cpu.1]\nclear = true")("--dry-run").stdout == "clearing 1, thread 8: 1 -> 2\n"


def test_delays_that_were_set_queue_by_queue_are_not_overwritten(root, script):
    state, nics = intel_ports(root, "ice")
    root({"per-queue": "\n".join(f"Adaptive RX: off  TX: off\nrx-usecs: {usecs}" for usecs in (50, 8))})
    tune = script("[nic.bond0]\nadaptive-rx = false", nics=nics)
    assert "differ in their coalescing" in tune(status=1).stderr
    assert state() == ["on", "50"] * 2


@pytest.mark.parametrize(
    ("table", "is_refused"),
    [("0 1 2 3 0 1 2 3", False), ("0 0 1 1 2 2 3 3", False), ("0 1 0 1 0 1 0 1", False), ("0 0 0 1 2 3 3 3", True)],
)
def test_channels_change_under_any_rss_table_that_a_driver_makes(root, script, table, is_refused):
    shown = f"table for eth0 with 4 RX ring(s):\\n    0: {table}\\nCombined: 4\\n"
    root({"bin/ethtool": f"#!/bin/sh\nprintf '{shown}'", "sys/class/net/eth0/mtu": 1500})
    said = script("[nic.eth0]\ncombined = 2")("--dry-run", status=int(is_refused))
    assert ("set by hand" in said.stderr, "combined: 4 -> 2" in said.stdout) == (is_refused, not is_refused)


def test_an_absent_port_stops_it_unless_skipped(root, script):
    tune = script("[nic.bond0]\nrx-usecs = 1")
    assert f"there is no interface {PORTS[0]}; nothing was changed" in tune(status=1).stderr
    assert tune("--skip-absent").stderr.count("there is no interface") == 2


def test_the_governor_is_restored_before_the_energy_preference(root, script):
    policy = f"{CPU}/cpu1/cpufreq"
    state = root(
        {f"{policy}/scaling_governor": "performance", f"{policy}/energy_performance_preference": "performance"}
    )
    power = {1: CpuPower(governor="performance", energy_preference="performance")}
    tune = script('[cpu.1]\nenergy-preference = "balance-power"\ngovernor = "powersave"', power=power)
    tune()
    assert state() == ["powersave", "balance_power"]
    assert re.findall(r"cpufreq/(\w+?)_", tune("revert").stdout) == ["scaling", "energy"]
    assert state() == ["performance", "performance"]


def test_haltpoll_comes_and_goes_with_its_governor(root, script):
    state = root({f"{CPU}/cpuidle/current_driver": "none", f"{CPU}/cpuidle/current_governor": "menu"})
    tune = script(
        "[haltpoll]\nenabled = true", host=demo("proxmox")[1].host._replace(hypervisor="kvm", idle_driver=None)
    )
    assert "cpuidle-haltpoll cannot be set" in tune(status=1).stderr
    root(
        {"bin/modprobe": f'#!/bin/sh\n{{ [ "$1" = -r ] && echo none || echo haltpoll; }} >{CPU}/cpuidle/current_driver'}
    )
    tune()
    assert state() == ["haltpoll", "haltpoll"]
    tune("revert")
    assert state() == ["none", "menu"]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root's irqbalance counts")
def test_irqbalance_is_stopped_and_started_again(root, script):
    root({"bin/systemctl": '#!/bin/sh\n{ [ "$1" = stop ] || echo 7; } >daemon', "bin/pidof": "#!/bin/sh\ncat daemon"})
    state = root({"daemon": 7, "proc/7/comm": "irqbalance"})
    tune = script('[host]\nirqbalance = "stop"')
    assert tune().stdout == "irqbalance: running -> stopped\n"
    tune("revert")
    assert state() == ["7", "irqbalance"]


def test_clearing_a_core_leaves_open_vswitchs_pmd_there(root, script):
    root({"proc/irq/default_smp_affinity": "fffffffd"})
    for tid, name in ((7, "pmd-c01/id:8"), (8, "bystander")):
        root({f"proc/{tid}/task/{tid}/comm": name, f"proc/{tid}/task/{tid}/stat": f"{tid} ({name}) S" + " 0" * 40})
        root({f"proc/{tid}/status": "Cpus_allowed_list: 1"})
    planned = script("[cpu.1]\nclear = true")("--dry-run").stdout
    assert planned == f"clearing 1, thread 8: 1 -> {','.join(map(str, [0, *range(2, 32)]))}\n"


@pytest.mark.parametrize(("in_use", "pool"), [(500, "500"), (0, "0")])
def test_the_hook_goes_on_when_proxmox_has_dropped_the_hugepage_pool(root, script, in_use, pool):
    """The VM's pages are surplus then, and the node has no room for as many again."""
    node = "sys/devices/system/node/node0"
    pages = f"{node}/hugepages/hugepages-2048kB"
    root({f"{node}/meminfo": "Node 0 MemFree: 100000 kB", f"{pages}/surplus_hugepages": in_use})
    state = root({f"{pages}/nr_hugepages": in_use, "sys/module/kvm/parameters/halt_poll_ns": 200000})
    said = script("[hugepages.node0]\n2M = 500\n[host]\nhalt-poll-ns = 0", "proxmox")("--skip-absent").stderr
    assert state() == [pool, "0"]
    assert ("going on without those hugepages" in said) == (not in_use)
