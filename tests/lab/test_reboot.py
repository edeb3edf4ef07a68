"""The lab can boot again in the middle of a test."""

from pathlib import Path

import pytest

from tests.lab import daemons, vms
from tests.lab.shell import read, sh, wait_until

pytestmark = pytest.mark.real_host

BOOT_ID = "/proc/sys/kernel/random/boot_id"
UNIT = f"""
[Unit]
After=multi-user.target
[Service]
Type=oneshot
ExecStart=cp {BOOT_ID} /run/ran-in-boot
[Install]
WantedBy=multi-user.target
"""


@pytest.mark.both_kernels
def test_an_enabled_unit_runs_during_the_next_boot(boot):
    unit, unkept = Path("/etc/systemd/system/proof.service"), Path("/etc/not-kept")
    if boot.number == 1:
        unit.write_text(UNIT)
        unkept.touch()
        sh("systemctl enable proof")
        boot.again(keep=[unit, "/etc/systemd/system/multi-user.target.wants/proof.service"], first=read(BOOT_ID))
    assert read("/run/ran-in-boot") == read(BOOT_ID) != boot.notes["first"]
    assert not unkept.exists()


@pytest.mark.exhaustive
def test_libvirt_starts_a_guest_by_itself_during_the_next_boot(boot, cleanup):
    if boot.number == 1:
        folder = Path("/var/lib/autostart")
        folder.mkdir()
        domain = daemons.Domain(folder, "early", firmware=vms.firmware(folder))
        sh(f"systemctl enable --now libvirtd; virsh define {domain.file}; virsh autostart early")
        links = sh("find /etc/systemd/system -name 'libvirtd*' -o -name 'virtlo*'").split()
        boot.again(keep=[folder, "/etc/libvirt/qemu/early.xml", "/etc/libvirt/qemu/autostart/early.xml", *links])
    cleanup.callback(sh, "virsh destroy early; virsh undefine early")
    # Waiting on the file, since virsh would start libvirtd if the boot had not.
    wait_until(Path("/run/libvirt/qemu/early.pid").exists, "the guest to start")
    wait_until(lambda: daemons.virsh("domstate", "early") == "running", "the guest to run")
