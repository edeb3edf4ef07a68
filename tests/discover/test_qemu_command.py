import json
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tuitune.discover.vm.qemu_command import is_qemu, parse_command
from tuitune.model.tasks import Disk


def parse(line):
    return parse_command(shlex.split(line))


def test_proxmox():
    command = parse(
        "-id 101 -name pg,debug-threads=on -no-shutdown -daemonize -smp 4,sockets=1,cores=8,maxcpus=8"
        " -chardev socket,id=qmp,path=/var/run/qemu-server/101.qmp,server=on,wait=off -mon chardev=qmp,mode=control"
        " -chardev socket,id=qmp-event,path=/var/run/qmeventd.sock,reconnect=5 -mon chardev=qmp-event,mode=control"
        " -chardev socket,path=/var/run/qemu-server/101.qga,server=on,wait=off,id=qga0"
        " -drive if=pflash,unit=0,file=/usr/share/OVMF.fd -object iothread,id=iothread-virtioscsi0"
        " -drive if=none,id=drive-ide2,media=cdrom -device ide-cd,bus=ide.1,drive=drive-ide2,id=ide2"
        " -device virtio-scsi-pci,id=virtioscsi0,iothread=iothread-virtioscsi0"
        " -drive file=/dev/pve/vm-101-disk-0,if=none,id=drive-scsi0,aio=io_uring"
        " -device scsi-hd,bus=virtioscsi0.0,drive=drive-scsi0,id=scsi0"
        " -netdev type=tap,id=net0,ifname=tap101i0,vhost=on -device vfio-pci,host=03:00.2"
    )
    assert (command.name, command.vmid, command.vcpus) == ("pg", "101", 4)
    assert command.monitors == ("/var/run/qemu-server/101.qmp",)
    assert command.disks == (Disk("scsi0", True, "iothread-virtioscsi0", "io_uring", "/dev/pve/vm-101-disk-0"),)
    assert (command.taps, command.vfio) == (("tap101i0",), ("0000:03:00.2",))


def test_libvirt_in_json():
    options = [
        ("-object", {"qom-type": "iothread", "id": "iothread1"}),
        ("-blockdev", {"driver": "file", "filename": "/img/db.qcow2", "aio": "native", "node-name": "storage"}),
        ("-blockdev", {"node-name": "format", "driver": "qcow2", "file": "storage", "backing": None}),
        ("-device", {"driver": "virtio-blk-pci", "iothread": "iothread1", "drive": "format", "id": "vda"}),
        ("-device", {"driver": "vfio-pci", "host": "0000:3b:02.0"}),
    ]
    plain = "-S -name guest=db -smp 8,sockets=1,dies=1,cores=4,threads=2 -mon chardev=charmonitor,mode=control"
    monitor = ["-chardev", "socket,id=charmonitor,path=/var/lib/libvirt/qemu/db.monitor,server=on"]
    command = parse_command(
        plain.split() + monitor + [word for name, text in options for word in (name, json.dumps(text))]
    )
    assert (command.name, command.threads_per_core, command.iothreads) == ("db", 2, ("iothread1",))
    assert command.disks == (Disk("vda", True, "iothread1", "native", "/img/db.qcow2"),)
    assert (command.monitors, command.vfio) == ((), ("0000:3b:02.0",))


def test_nested_block_layers():
    node = {"node-name": "top", "driver": "throttle", "file": {"file": {"filename": "/dev/sdb", "aio": "threads"}}}
    command = parse_command(["-blockdev", json.dumps(node), "-device", "ide-hd,drive=top"])
    assert command.disks == (Disk("top", False, None, "threads", "/dev/sdb"),)


@pytest.mark.parametrize(
    ("line", "name", "first_disk"),
    [
        ("--name a,,b,process=c", "a,b", None),
        ("-name a -name guest=b -name debug-threads=on", "b", None),
        ("-append -name -enable-kvm /vm/one.img", None, "one"),
        ("-cdrom x.iso -drive file=y.iso,media=cdrom -drive file=/vm/guest.qcow2,if=virtio -hdb b", None, "guest"),
        ("-name", None, None),
    ],
)
def test_names(line, name, first_disk):
    assert parse(line)[:2] == (name, first_disk)


@pytest.mark.parametrize(
    ("line", "monitors"),
    [
        ("-qmp unix:/run/a.sock,server,nowait", ("/run/a.sock",)),
        ("-qmp unix:/run/client.sock", ()),
        ("-qmp tcp:localhost:4444,server=on", ()),
        ("-monitor unix:/run/human.sock,server=on", ()),
        ("-chardev socket,id=c,path=/run/b,server=on -qmp chardev:c", ("/run/b",)),
        ("-chardev socket,id=c,path=/run/b,server=on -mon chardev=c", ()),
    ],
)
def test_only_qmp_servers_are_monitors(line, monitors):
    assert parse(line).monitors == monitors


@pytest.mark.parametrize(
    ("location", "source"),
    [
        ("iscsi://admin%SECRET@10.0.0.9:3260/iqn.2001-04.org.example/1", "iscsi://10.0.0.9"),
        ("https://user:SEC/RET@SECRET@[fd00::9]/a.img?token=SECRET", "https://fd00::9"),
        ("https://host/a.img?signature=x@SECRET", "https://host"),
        (r"rbd:pool/image:id=admin:key=SECRET:mon_host=10.0.0.7\:6789", "rbd://10.0.0.7"),
        ("nbd:10.0.0.5:10809:exportname=SECRET", "nbd://10.0.0.5"),
        ("strange:SECRET", None),
    ],
)
def test_a_source_holds_no_credentials(location, source):
    command = parse_command(["-drive", f"file={location}"])
    assert command.disks[0].source == source
    assert "SECRET" not in repr(command)


@pytest.mark.parametrize(("smp", "vcpus"), [("3", 3), ("cpus=2,maxcpus=8", 2), ("sockets=2,cores=3,threads=2", 12)])
def test_vcpu_count(smp, vcpus):
    assert parse(f"-smp {smp}").vcpus == vcpus


@given(st.text(min_size=1))
def test_any_name_comes_back(name):
    assert parse_command(["-name", f"guest={name.replace(',', ',,')},debug-threads=on"]).name == name


KEYS = st.sampled_from(["id", "file", "drive", "driver", "node-name", "filename", "bus", "host", "threads", "url"])
VALUES = st.sampled_from(["a", "scsi-hd", "json:{", "vfio-pci", "²", "9" * 5000]) | st.text(max_size=5)
JSON = st.recursive(VALUES | st.none() | st.integers(), lambda inner: st.dictionaries(KEYS, inner) | st.lists(inner))
TEXT = st.dictionaries(KEYS, VALUES).map(lambda pairs: ",".join(map("=".join, pairs.items()))) | JSON.map(json.dumps)
OPTIONS = st.sampled_from(["-drive", "-blockdev", "-device", "-smp", "-name", "-qmp", "-id", "-", ""])


@given(st.lists(st.tuples(OPTIONS, TEXT | st.just('{"a":' * 5000)), max_size=8))
def test_any_command_line_is_survived(options):
    assert parse_command([word for option in options for word in option]).threads_per_core >= 1


def test_which_programs_are_qemu():
    assert all(map(is_qemu, ["/usr/bin/kvm", "/usr/libexec/qemu-kvm", "/usr/bin/qemu-system-aarch64 (deleted)"]))
    assert not any(map(is_qemu, ["/usr/bin/qemu-img", "/usr/sbin/qemu-ga", "/usr/bin/qemu-x86_64", "/kvm/sleep"]))
