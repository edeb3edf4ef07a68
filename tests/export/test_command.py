import os
import resource

import pytest
from click.testing import CliRunner

from tests.export.support import CPUS, EXAMPLES, cpus_of, export_demo, needs_two_cpus, run, worker
from tuitune.cli.export import command
from tuitune.cli.main import tuitune
from tuitune.export.formats import FORMATS
from tuitune.export.saving import save
from tuitune.model.errors import TuituneError

PROXMOX = ("export", EXAMPLES / "proxmox.toml", "--from", "demo:proxmox")


def invoke(*arguments, status=0):
    result = CliRunner().invoke(tuitune, [str(word) for word in arguments], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def test_offers_every_format():
    (option,) = (option for option in command.params if option.name == "format_name")
    assert list(option.type.choices) == list(FORMATS)


def test_the_export_goes_to_standard_output_and_its_notices_beside_it():
    result = invoke(*PROXMOX, "--format", "Libvirt")
    assert result.stdout.startswith("<!-- vm:pg -->\n<cputune>\n")
    assert "cannot express nic:bond0" in result.stderr


def test_no_file_is_replaced_silently(tmp_path):
    path = tmp_path / "tune.sh"
    path.write_text("mine")
    assert "--force" in invoke(*PROXMOX, "-o", path, status=1).stderr
    assert path.read_text() == "mine"
    assert invoke(*PROXMOX, "-o", path, "--force").stdout == ""
    assert os.access(path, os.X_OK)
    assert "sh tune.sh revert" in path.read_text()
    assert "cannot write" in invoke(*PROXMOX, "-o", tmp_path / "no/such/file", status=1).stderr


def test_a_folder_gets_the_units_as_files(tmp_path):
    invoke(*PROXMOX, "--format", "systemd", "-o", f"{tmp_path}/units/")
    assert {"tuitune-install.sh", "tuitune-layout", "tuitune-layout.service"} < set(os.listdir(tmp_path / "units"))


@needs_two_cpus
def test_without_a_file_it_exports_what_is_applied(tmp_path):
    assert "nothing is applied" in invoke("export", status=1).stderr
    with worker() as own:
        invoke("pin", f"process:{own.name}", CPUS[-1])
        invoke("export", "-o", tmp_path / "tune.sh")
        invoke("revert")
        assert cpus_of(own.pid) == CPUS
        run(tmp_path / "tune.sh")
        assert cpus_of(own.pid) == [CPUS[-1]]


def test_a_link_is_followed_only_with_force(tmp_path):
    link, target = tmp_path / "link", tmp_path / "target"
    link.symlink_to(target)
    assert "--force" in invoke(*PROXMOX, "-o", link, status=1).stderr
    assert not target.exists()
    target.write_text("mine")
    target.chmod(0o600)
    invoke(*PROXMOX, "-o", link, status=1)
    invoke(*PROXMOX, "-o", link, "--force")
    assert link.is_symlink()
    assert (target.read_text()[:2], target.stat().st_mode & 0o777) == ("#!", 0o700)


def test_a_folder_gets_all_of_the_files_or_none(tmp_path):
    (tmp_path / "units/tuitune-layout.service").mkdir(parents=True)
    said = invoke(*PROXMOX, "--format", "systemd", "-o", tmp_path / "units", "--force", status=1).stderr
    assert "tuitune-layout.service: Is a directory" in said
    assert os.listdir(tmp_path / "units") == ["tuitune-layout.service"]


def test_a_full_disk_leaves_the_old_file_whole(tmp_path):
    path = tmp_path / "out/tune.sh"
    path.parent.mkdir()
    path.write_text("mine")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    export = export_demo("proxmox", "sh")
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(TuituneError, match=f"cannot write {path}"):
            save(export, str(path), path.name, replace=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [(file, file.read_text()) for file in path.parent.iterdir()] == [(path, "mine")]


def test_it_says_when_only_pids_were_left_out(tmp_path):
    (tmp_path / "pid.toml").write_text('version = 1\n[pin]\n"pid:1" = "0"')
    assert "changes nothing" in invoke("export", tmp_path / "pid.toml", "--from", "demo:proxmox").stderr
