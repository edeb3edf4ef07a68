"""Real trials. They pin only processes that they start, under names that nothing else has."""

import json
import os
import shlex
import signal
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from tests.latency.support import CPUS, TUITUNE, is_gone, needs_two_cpus, own_shell, started, until
from tuitune.cli.main import tuitune
from tuitune.engine.journal.store import Journal
from tuitune.layouts.layout_file import load_layout
from tuitune.model.errors import TuituneError
from tuitune.model.layout import Layout
from tuitune.simulator.demos.catalog import open_demo
from tuitune.system.live.system import LiveSystem
from tuitune.trial.budget import LOOKS
from tuitune.trial.candidates import Candidate
from tuitune.trial.judge import make_judge
from tuitune.trial.runner import Procedure, Trial
from tuitune.trial.workload import WorkloadCommand

pytestmark = needs_two_cpus
FIRST, SECOND = CPUS[0], CPUS[-1]
BY_CPU = ("--regex", r"Cpus_allowed_list:\s*([0-9]+)$", "--better", "higher")


def trial(*arguments):
    return CliRunner().invoke(tuitune, ["trial", *map(str, arguments)], catch_exceptions=False)


def layout(folder, name, pins):
    path = folder / name
    path.write_text("version = 1\n[pin]\n" + "".join(f'"{key}" = "{cpus}"\n' for key, cpus in pins.items()))
    return path


@pytest.fixture
def bystander(tmp_path):
    """A sleeping process on the first CPU, and a layout that moves it to the second."""
    shell = own_shell(tmp_path, "idle")
    with started(shell, "-c", "read line", cpus={FIRST}, stdin=subprocess.PIPE) as process:
        selector = f"process:{shell.name}"
        yield SimpleNamespace(
            selector=selector,
            status=f"/proc/{process.pid}/status",
            cpus=lambda: os.sched_getaffinity(process.pid),
            move=layout(tmp_path, "move.toml", {selector: SECOND}),
        )


def assert_as_it_began(bystander):
    assert bystander.cpus() == {FIRST}
    assert Journal(LiveSystem()).open_entries() == []


def test_each_layout_is_in_force_for_its_own_runs_in_shuffled_rounds(bystander, tmp_path):
    stay, log = layout(tmp_path, "stay.toml", {bystander.selector: FIRST}), tmp_path / "log"
    command = f"grep Cpus_allowed_list {bystander.status} | tee -a {log}"
    result = trial(bystander.move, stay, "--json", *BY_CPU, "--", "sh", "-c", command)
    assert result.exit_code == 0, result.stderr
    data = json.loads(result.stdout)
    assert [(found["layout"], found["median"], found["verdict"]) for found in data["results"]] == [
        (str(bystander.move), SECOND, "better"),
        (str(stay), FIRST, "unclear"),
    ]
    assert all(found["interval"][0] <= found["change"] <= found["interval"][1] for found in data["results"])
    assert "stay.toml: it changes nothing" in result.stderr
    warm_up, *runs = map(int, log.read_text().split()[1::2])
    rounds = list(zip(*[iter(runs)] * 3, strict=True))
    assert (warm_up, len(rounds)) == (FIRST, data["rounds"])
    assert {tuple(sorted(cpus)) for cpus in rounds} == {(FIRST, FIRST, SECOND)}
    assert len(set(rounds)) > 1
    assert_as_it_began(bystander)
    *applies, note = Journal(LiveSystem()).entries()
    assert [entry.state for entry in applies] == ["reverted"]
    assert "move.toml better" in note.note


def test_moving_a_busy_process_off_the_workloads_cpu_is_better(tmp_path):
    """Judged by the busy process's share of that CPU, which other work on the machine cannot turn around."""
    busy, work = own_shell(tmp_path, "busy"), own_shell(tmp_path, "work")
    with started(busy, "-c", "while :; do :; done", cpus={FIRST}) as process:
        away = layout(tmp_path, "away.toml", {f"process:{busy.name}": SECOND, f"process:{work.name}": FIRST})
        script = f"""i=0; while [ $i -lt 3000 ]; do i=$((i + 1)); done
            cpu() {{ cut -d' ' -f39 /proc/$1/stat; }}; echo shared $(($(cpu $$) == $(cpu {process.pid})))"""
        options = ["--json", "--rounds", "6", "--regex", "shared (.)", "--better", "lower"]
        argv = ["taskset", "-c", str(FIRST), *TUITUNE, "trial", away, *options, "--", work, "-c", script]
        data = json.loads(subprocess.run(argv, capture_output=True, check=True).stdout)
        assert os.sched_getaffinity(process.pid) == {FIRST}
    assert (data["present"]["median"], data["results"][0]["median"], data["results"][0]["verdict"]) == (1, 0, "better")


def test_it_goes_on_while_the_answer_is_unclear_and_within_its_budget(bystander, tmp_path):
    # The layout loses its first three rounds.
    script = f"""echo >> {tmp_path}/runs; run=$(wc -l < {tmp_path}/runs)
        moved=$(grep -c 'list:.{SECOND}$' {bystander.status})
        echo score $((run <= 6 ? 100 - moved * 30 : 100 + moved * 20))"""
    judge, steps = make_judge(regex="score (.*)", better="higher"), []
    candidates, workload = [Candidate("a", load_layout(str(bystander.move)))], WorkloadCommand(("sh", "-c", script))
    results = Trial(LiveSystem(), candidates, workload, Procedure(judge, warm_ups=0)).run(steps.append, lambda: False)
    assert (results.ending, results.winner) == ("settled", candidates[0])
    assert {step.total for step in steps} == {2 * look for look in LOOKS if look <= len(results.rounds)}
    assert len(results.rounds) > 12
    assert "more if unclear" in str(steps[0])
    for option, ending, rounds in (["--max-rounds=2", "rounds", 2], ["--max-minutes=1e-9", "time", 1]):
        data = json.loads(trial(bystander.move, option, "--json", "--", "true").stdout)
        assert (data["ending"], data["rounds"]) == (ending, rounds)
    assert_as_it_began(bystander)


@pytest.mark.parametrize("wrapper", [[], ["timeout", "60"]])
def test_a_selector_may_name_the_command(tmp_path, wrapper):
    work = own_shell(tmp_path, "work")
    pins = [layout(tmp_path, f"{cpu}.toml", {f"process:{work.name}": cpu}) for cpu in CPUS]
    # Behind a wrapper it is pinned a moment after it starts. The present state's one run waits in vain.
    script = """for try in $(seq 100); do
            grep -E 'Cpus_allowed_list:\\s*[0-9]+$' /proc/$$/status && exit; sleep 0.01
        done
        echo Cpus_allowed_list: 9999"""
    result = trial(*pins, "--json", "--rounds", 1, "--warm-up", 0, *BY_CPU, "--", *wrapper, work, "-c", script)
    assert result.exit_code == 0, result.stderr
    data = json.loads(result.stdout)
    assert [data["present"]["median"], *(found["median"] for found in data["results"])] == [9999, *CPUS]


def test_the_command_starts_where_tuitune_did_even_if_a_layout_moves_tuitune(tmp_path):
    moved = tmp_path / "moved.toml"
    script = f"""printf 'version = 1\\npin."pid:%s" = "{SECOND}"' $$ > {moved}; exec "$@" """
    arguments = ["trial", moved, "--json", "--rounds", "2", *BY_CPU, "--", "cat", "/proc/self/status"]
    output = subprocess.run(
        ["taskset", "-c", str(FIRST), "sh", "-c", script, "sh", *TUITUNE, *arguments], capture_output=True
    )
    assert json.loads(output.stdout)["results"][0]["runs"] == [FIRST, FIRST]
    assert len(Journal(LiveSystem()).entries()) == 2


def under_the_layout(bystander, then):
    return ["sh", "-c", f"if grep -q 'list:.{SECOND}$' {bystander.status}; then {then}; fi"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_ends_the_command_and_reverts(bystander, tmp_path, number):
    pids = tmp_path / "pids"
    command = under_the_layout(bystander, f"setsid sleep 600 & echo $$ $! > {pids}.new; mv {pids}.new {pids}; wait")
    argv = ["env", "--default-signal", *TUITUNE, "trial", bystander.move, "--keep", "--", *command]
    with started(*argv, stderr=subprocess.PIPE) as process:
        until(pids.exists)
        assert bystander.cpus() == {SECOND}
        process.send_signal(number)
        process.send_signal(number)
        assert b"the machine is as it was" in process.communicate(timeout=60)[1]
    assert process.returncode == 1
    assert_as_it_began(bystander)
    until(lambda: all(map(is_gone, pids.read_text().split())), seconds=10)


@pytest.mark.parametrize(
    ("then", "options", "reason"),
    [
        ("echo broken >&2; exit 3", [], "move.toml: the command exited with status 3\n  | broken"),
        ("kill -9 $$", [], "ended by signal 9"),
        ("sleep 600", ["--timeout", "0.5", "--warm-up", "0"], "did not finish in 0.5 s"),
        ("head -c 70000000 /dev/zero >&2", [], "more than 64 MiB"),
    ],
)
def test_a_failing_command_ends_the_trial_and_reverts(bystander, then, options, reason):
    result = trial(bystander.move, *options, "--", *under_the_layout(bystander, then))
    assert (result.exit_code, result.stdout) == (1, "")
    assert reason in result.stderr
    assert_as_it_began(bystander)


def test_an_earlier_apply_outlives_a_trial(bystander):
    assert CliRunner().invoke(tuitune, ["apply", str(bystander.move)]).exit_code == 0
    result = trial("--sweep", f"{bystander.selector}={FIRST},{SECOND}", "--rounds", 2, "--", "true")
    assert "A verdict needs at least 7 rounds" in result.stdout
    assert bystander.cpus() == {SECOND}
    assert [entry.id for entry in Journal(LiveSystem()).open_entries()] == [1]


@pytest.mark.parametrize(("better", "cpu", "verdict"), [("higher", SECOND, "better"), ("lower", FIRST, "worse")])
def test_only_a_better_layout_is_kept(bystander, better, cpu, verdict):
    result = trial(bystander.move, "--keep", "--rounds", 6, *BY_CPU[:3], better, "--", "cat", bystander.status)
    assert result.exit_code == 0
    assert verdict in next(line for line in result.stdout.splitlines() if "move.toml" in line)
    assert bystander.cpus() == {cpu}
    assert len(Journal(LiveSystem()).open_entries()) == (verdict == "better")


@pytest.mark.parametrize(
    ("pins", "arguments", "status", "reason"),
    [
        ({}, ["touch", "ran"], 2, "after --"),
        ({}, ["fio", "--name=x"], 2, "after --"),
        ({}, ["--", "touch ran"], 2, "leave out the quotes"),
        ({}, ["--rounds", "6", "--max-minutes", "1", "--", "touch", "ran"], 2, "--rounds fixes"),
        ({}, ["--timeout", "nan", "--", "touch", "ran"], 2, "--timeout"),
        ({"process:nothing-so-named": 0}, ["--", "touch", "ran"], 1, "matches nothing"),
        ({"process:nothing-so-named": 8000}, ["--", "touch", "ran", "nothing-so-named"], 2, "no CPU 8000"),
    ],
)
def test_a_mistake_is_found_before_anything_runs(tmp_path, monkeypatch, pins, arguments, status, reason):
    monkeypatch.chdir(tmp_path)
    result = trial(layout(tmp_path, "a.toml", pins), *arguments)
    assert (result.exit_code, Path("ran").exists()) == (status, False)
    assert reason in result.stderr


def test_a_selector_that_names_a_remote_program_is_not_passed_over(tmp_path):
    result = trial(layout(tmp_path, "a.toml", {"process:only-over-there": 0}), "--", "echo", "only-over-there")
    assert result.exit_code == 1
    assert "matched nothing on this machine" in result.stderr


def test_the_planner_watches_no_run_while_a_file_is_bad(bystander, tmp_path):
    bad = layout(tmp_path, "bad.toml", {bystander.selector: 8000})
    result = trial(bad, "--suggest", "--", "touch", tmp_path / "ran")
    assert (result.exit_code, (tmp_path / "ran").exists()) == (2, False)


def test_the_same_file_twice_has_two_results_even_from_standard_input(bystander):
    arguments = ["trial", "-", "-", "--json", "--rounds", "1", "--", "cat"]
    result = CliRunner().invoke(tuitune, arguments, input=bystander.move.read_text())
    assert [found["layout"] for found in json.loads(result.stdout)["results"]] == ["-", "-"]


def test_a_trial_leaves_real_applies_in_the_history(bystander, monkeypatch):
    monkeypatch.setattr("tuitune.engine.journal.store.CLOSED_ENTRIES_KEPT", 4)
    for arguments in (["apply", str(bystander.move)], ["revert"]):
        assert CliRunner().invoke(tuitune, arguments).exit_code == 0
    assert trial(bystander.move, "--rounds", 6, "--", "true").exit_code == 0
    assert [entry.id for entry in Journal(LiveSystem()).entries()] == [1, 7, 8]


def test_an_apply_in_the_middle_of_a_run_is_refused(bystander):
    pin = shlex.join([*TUITUNE, "pin", bystander.selector, f"{FIRST},{SECOND}"])
    result = trial(bystander.move, "--", *under_the_layout(bystander, pin))
    assert (result.exit_code, result.stdout) == (1, "")
    assert "a trial is running" in result.stderr
    assert_as_it_began(bystander)


def test_kill_9_ends_the_command_with_all_its_children_and_reverts(bystander, tmp_path):
    pids = tmp_path / "pids"
    children = ["sleep 600", "setsid env -i sleep 600", "sh -c 'trap \"\" TERM; exec sleep 600'"]
    orphans = ["setsid sleep 600", "env -i sleep 600"]
    starts = [f"{child} & echo $!" for child in children] + [f"({orphan} & echo $!)" for orphan in orphans]
    script = f"{{ echo $$; {'; '.join(starts)}; }} > {pids}.new; mv {pids}.new {pids}; wait"
    with started(*TUITUNE, "trial", bystander.move, "--", *under_the_layout(bystander, script)) as process:
        until(pids.exists)
        family = pids.read_text().split()
        assert (bystander.cpus(), [is_gone(pid) for pid in family]) == ({SECOND}, [False] * 6)
        process.kill()
    until(lambda: not Journal(LiveSystem()).open_entries())
    assert all(map(is_gone, family))
    assert_as_it_began(bystander)


def test_a_demo_has_no_trial():
    with pytest.raises(TuituneError, match="simulated"):
        Trial(open_demo("proxmox"), [Candidate("a", Layout())], WorkloadCommand(("true",)), Procedure())
