import gzip
import io
import os
import subprocess
import tarfile
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tuitune.discover.cpu.hwloc import parse_lstopo
from tuitune.discover.inventory import discover
from tuitune.model.errors import InputError
from tuitune.recordings import archives
from tuitune.recordings.opening import open_recording
from tuitune.recordings.pasted import tidy_interrupts

INTERRUPTS = """\
           CPU0       CPU2
 24:         10 4000000000   PCI-MSI 524289-edge      eth0-TxRx-0
 25:          0          7   PCI-MSI 524290-edge      eth0-TxRx-1
LOC:        500        600   Local timer interrupts
ERR:          0
"""
XML = """<?xml version="1.0" encoding="UTF-8"?>
<topology version="3.0"><object type="Machine" allowed_cpuset="0x1"><object type="Package" os_index="0">
<object type="NUMANode" os_index="2"/><object type="L3Cache" cache_size="1024"><object type="Core">
<object type="PU" os_index="0"/><object type="PU" os_index="1"/></object></object>
<object type="PCIDev" pci_busid="0000:01:00.0"><object type="OSDev" name="eth0" osdev_type="16"/>
<object type="OSDev" name="mlx5_0" osdev_type="48"/><object type="OSDev" name="../x" osdev_type="16"/></object>
</object></object><info name="HostName" value="far"/></topology>
"""


@pytest.fixture
def saved(tmp_path):
    def save(content):
        path = tmp_path / "recording"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return str(path)

    return save


def archive(files, links=(), mode="w:gz"):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=mode) as tar:
        for name, target, kind in links:
            member = tarfile.TarInfo(name)
            member.type, member.linkname = kind, str(target)
            tar.addfile(member)
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text)
            tar.addfile(member, io.BytesIO(text.encode()))
    return buffer.getvalue()


def header(name, size, kind=tarfile.REGTYPE):
    member = tarfile.TarInfo(name)
    member.size, member.type = size, kind
    return gzip.compress(member.tobuf(tarfile.GNU_FORMAT) + bytes(4096))


PLAIN = archive({"proc/interrupts": INTERRUPTS, "proc/cmdline": "quiet"}, mode="w")


@pytest.mark.parametrize(
    "pasted",
    [
        "\ufeff" + INTERRUPTS.replace("\n", "\r\n"),
        f"14:05 root@pve:~# cat /proc/interrupts\n{INTERRUPTS}root@pve:~# ",
        f"Question\n1: why?\n```\n{INTERRUPTS.lstrip()}```\n",
        "".join(f"> {line}\n\n" for line in INTERRUPTS.splitlines()),
        "\n".join("\t".join(line.split()) for line in INTERRUPTS.splitlines()),
        INTERRUPTS.replace(" ", "\xa0").replace("CPU", "cpu"),
    ],
)
def test_a_paste_reads_like_the_clean_file(saved, pasted):
    clean = discover(open_recording(saved(INTERRUPTS)))
    assert clean.topology.online == {0, 2}
    assert [(irq.nic, irq.queue, irq.allowed, irq.movable) for irq in clean.irqs] == [
        ("eth0", queue, None, None) for queue in (0, 1)
    ]
    assert discover(open_recording(saved(pasted))) == clean


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        ("", "it is empty"),
        ("hello\n", "not a capture"),
        (INTERRUPTS.partition("\n")[2], "header .* is missing"),
        (INTERRUPTS * 2, "second table starts at line 6"),
        (INTERRUPTS.replace("10 4", "10\n4"), "line 2 has 1 plain counts for 2 CPUs"),
        (INTERRUPTS.replace("CPU2", ""), "more counts than"),
        (INTERRUPTS.replace(" 25:", " 24:"), "IRQ 24 again"),
        ("CPU0\n NET_RX: 5\n", "softirqs"),
        (INTERRUPTS.encode("utf-16"), "UTF-16"),
        (XML[:300], "not well-formed"),
        (XML.replace('os_index="1"', 'os_index="99999"'), "not a CPU number"),
        ('<?xml version="1.0"?><!DOCTYPE a [<!ENTITY b "c">]><topology/>', "entities"),
        ('<?xml version="1.0"?><!DOCTYPE a [<!ATTLIST object b CDATA "c">]><topology/>', "attributes"),
        (PLAIN[:1024], "cut short"),
        (PLAIN[:1024] + b"?" + PLAIN[1025:], "damaged"),
        (gzip.compress(PLAIN, 0).replace(b"4000000000", b"3000000000"), "damaged"),
        (b"PK\x03\x04", "zip file"),
        (b"\x28\xb5\x2f\xfd", "zstd"),
        ('<?xml version="1.0"?><domain/>', "no hwloc objects"),
        (archive({"etc/motd": "hi"}), "holds neither"),
        (archive({"a/proc/interrupts": INTERRUPTS, "b/proc/interrupts": INTERRUPTS}), "several machines"),
        (archive({"proc/interrupts": INTERRUPTS * 999})[:-90], "cut short"),
        (header("var/log/huge", 1 << 30), "unpacks to more than"),
        (header("proc/interrupts", 65 << 20), "larger than 64 MiB"),
        (header("name", 1 << 30, tarfile.GNUTYPE_LONGNAME), "impossible size"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_bad_input_names_its_cause(saved, content, reason):
    with pytest.raises(InputError, match=f"cannot read .*recording: .*{reason}"):
        open_recording(saved(content))


def test_xml_brings_its_host_and_nics(saved):
    inventory = discover(open_recording(saved(f"\ufeff$ lstopo --of xml\r\n{XML}$ ")))
    assert [cpu[:5] for cpu in inventory.topology.cpus] == [(0, 0, 0, 2, 0), (1, 0, 0, 2, 0)]
    assert [nic[:5] for nic in inventory.nics] == [("eth0", "port", "0000:01:00.0", None, 2)]
    assert (inventory.host.name, inventory.topology.outside_cpuset, inventory.irqs) == ("far", {1}, ())


def test_a_node_is_found_behind_any_number_of_memory_side_caches():
    node = '<object type="NUMANode" os_index="2"/>'
    cached = XML.replace(node, '<object type="MemCache">' * 2 + node + "</object>" * 2)
    assert parse_lstopo(cached).topology == parse_lstopo(XML).topology


@pytest.mark.parametrize(
    ("prefix", "mode"), [("", "w"), ("./", "w:gz"), ("tmp/sosreport-a/", "w:xz"), ("sys/", "w:bz2")]
)
def test_an_archive_and_its_folder_give_the_same_machine(saved, tmp_path, prefix, mode):
    files = {f"{prefix}proc/interrupts": INTERRUPTS, f"{prefix}proc/irq/24/smp_affinity": "4\n", "var/log/x": "noise"}
    for name, text in files.items():
        (tmp_path / "folder" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "folder" / name).write_text(text)
    inventory = discover(open_recording(saved(archive(files, mode=mode))))
    assert [irq.allowed for irq in inventory.irqs] == [{2}, None]
    assert discover(open_recording(str(tmp_path / "folder"))) == inventory


def test_nothing_outside_an_archive_is_read_or_written(saved, tmp_path):
    (tmp_path / "secret").write_text("hunter2")
    links = [
        ("proc/sys/kernel/hostname", tmp_path / "secret", tarfile.SYMTYPE),
        ("proc/cmdline", tmp_path / "secret", tarfile.LNKTYPE),
        ("sys/out", tmp_path, tarfile.SYMTYPE),
        ("sys/class", "class/net", tarfile.SYMTYPE),
    ]
    files = {"proc/interrupts": INTERRUPTS, "sys/out/written": "x", "sys/../../written": "x"}
    host = discover(open_recording(saved(archive(files, links)))).host
    assert (host.name, host.cmdline) == (None, None)
    assert sorted(os.listdir(tmp_path)) == ["recording", "secret"]


def test_a_folders_links_and_pipes_lead_nowhere(tmp_path):
    (tmp_path / "secret").write_text("hunter2")
    proc = tmp_path / "folder/proc"
    proc.mkdir(parents=True)
    (proc / "interrupts").write_text(INTERRUPTS)
    (proc / "cmdline").symlink_to("../../secret")
    os.mkfifo(proc / "cpuinfo")
    (tmp_path / "folder/sys").symlink_to("/sys")
    inventory = discover(open_recording(str(tmp_path / "folder")))
    assert (inventory.host.cmdline, inventory.nics, inventory.topology.online) == (None, (), {0, 2})


def test_too_many_entries_are_refused(saved, monkeypatch):
    monkeypatch.setattr(archives, "MAX_ENTRIES", 5)
    with pytest.raises(InputError, match="more than 5 entries"):
        open_recording(saved(archive({f"junk/{index}": "" for index in range(9)})))


def test_a_long_run_of_entries_is_counted_ahead_of_its_headers(saved, monkeypatch):
    files = {"proc/interrupts": INTERRUPTS, **{f"proc/{'long' * 30}{index}": "" for index in range(8)}}
    monkeypatch.setattr(archives, "_COUNT_AHEAD_FROM", 2)
    monkeypatch.setattr(archives, "MAX_ENTRIES", 9)
    assert len(open_recording(saved(archive(files))).files.names("/proc")) == 9
    monkeypatch.setattr(archives, "MAX_ENTRIES", 8)
    with pytest.raises(InputError, match="more than 8 entries"):
        open_recording(saved(archive({"a": "", "b": "", "proc/c": ""}, mode="w")[:1024] + b"?" * 512 + PLAIN * 4))


def test_cpu_folders_as_tar_copies_them_from_a_running_kernel(saved):
    texts = {"online": "0\n", "cpu0/topology/thread_siblings_list": "0\n", "cpu0/node1/cpulist": "0\n"}
    padded = {f"sys/devices/system/cpu/{name}": text.ljust(4096, "\0") for name, text in texts.items()}
    padded["sys/devices/system/cpu/isolated"] = "0\n".ljust(4096, "\0")
    topology = discover(open_recording(saved(archive(padded)))).topology
    assert (topology.cpus[0].node, topology.isolated) == (1, {0})


def test_a_sparse_file_counts_only_where_it_would_be_read(saved, tmp_path):
    folder = tmp_path / "folder"
    (folder / "proc").mkdir(parents=True)
    (folder / "proc/interrupts").write_text(INTERRUPTS)
    with open(folder / "lastlog", "wb") as file:
        file.truncate(1 << 29)
    packed = subprocess.run(["tar", "cS", "-C", folder, "."], capture_output=True, check=True).stdout
    assert discover(open_recording(saved(packed))).topology.online == {0, 2}
    (folder / "lastlog").rename(folder / "proc/cpuinfo")
    with pytest.raises(InputError, match="larger than 64 MiB"):
        open_recording(str(folder))


def damaged(text):
    spans = st.tuples(st.integers(0, len(text)), st.integers(0, 12), st.text('0 9:\n<>/"CPU-x²', max_size=6))
    return spans.map(lambda span: text[: span[0]] + span[2] + text[span[0] + span[1] :])


@given(damaged(INTERRUPTS))
def test_a_damaged_paste_is_refused_or_stays_as_it_was_tidied(text):
    with suppress(InputError):
        tidy = tidy_interrupts(text)
        try:
            assert tidy_interrupts(tidy) == tidy
        except InputError as error:
            pytest.fail(str(error))


@given(damaged(XML))
def test_damaged_xml_is_refused_or_gives_cpus(text):
    with suppress(InputError):
        assert parse_lstopo(text).topology.domains
