import os

from click.testing import CliRunner

from tests.export.support import CPUS, EXAMPLES, cpus_of, needs_two_cpus, run, worker
from tuitune.cli.export import command
from tuitune.cli.main import tuitune
from tuitune.tuning.export.formats import FORMATS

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
