import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.discover.sysroot import CARD, Sysroot
from tuitune.discover.irq.interrupts import parse_interrupts, split_tail
from tuitune.discover.irq.irqs import reread_irq
from tuitune.discover.scope import Part
from tuitune.system.network import QueueIrq

# Each driver's names in the order of its vectors, with the queue that each serves.
DRIVERS = {
    "mlx5_core": {f"mlx5_async0@pci:{CARD}": None, f"mlx5_comp0@pci:{CARD}": "0", f"mlx5_comp1@pci:{CARD}": "1"},
    "mlx5_core alone": {f"mlx5_combined0@pci:{CARD}": "0"},
    "mlx4_core": {f"mlx4-async@pci:{CARD}": None, f"mlx4-1@{CARD}": "0", f"mlx4-2@{CARD}": "1"},
    "ixgbe": {"old0-TxRx-0": "0", "old0-TxRx-1": "1", "old0": None},
    "igb": {"old0": None, "old0-rx-0": "0rx", "old0-rx-1": "1rx", "old0-tx-0": "0tx"},
    "i40e": {f"i40e-{CARD}:misc": None, "i40e-old0-TxRx-0": "0", f"i40e-{CARD}:fdir-TxRx-0": None},
    "ice": {f"ice-{CARD}:misc": None, "ice-old0-TxRx-0": "0", "ice-old0-rx-1": "1rx", f"ice-{CARD}:ctrl-TxRx-0": None},
    "ice down": {f"ice-{CARD}:misc": None},
    "iavf": {f"iavf-{CARD}:mbx": None, "iavf-old0-TxRx-0": "0", "iavf-enp175s0f0v12-TxRx-": "1"},
    "e1000e": {"old0-rx-0": "0rx", "old0-tx-0": "0tx", "old0": None},
    "ena": {f"ena-mgmnt@pci:{CARD}": None, "old0-Tx-Rx-0": "0", "old0-Tx-Rx-1": "1"},
    "virtio_net": {"virtio3-config": None, "virtio3-input.0": "0rx", "virtio3-output.0": "0tx"},
    "virtio_net shared": {"virtio3-config": None, "virtio3-virtqueues": "0"},
    "sfc": {"old0-0": "0", "old0-rx-1": "1rx", "old0-tx-1": "1tx", "old0-xdp-0": None},
    "tg3": {"old0-0": None, "old0-txrx-1": "0", "old0-txrx-2": "1"},
    "tg3 rss": {"old0-tx-0": "0tx", "old0-rx-1": "0rx", "old0-rx-2": "1rx"},
    "gve": {
        f"gve-ntfy-blk0@pci:{CARD}": "0tx",
        f"gve-ntfy-blk1@pci:{CARD}": "1tx",
        f"gve-ntfy-blk2@pci:{CARD}": "0rx",
        f"gve-ntfy-blk3@pci:{CARD}": "1rx",
        f"gve-mgmnt@pci:{CARD}": None,
    },
    "bnxt_en": {"old0-TxRx-0": "0", "old0-TxRx-1": "1", "bnxt_qplib_nq-0": None},
    "vmxnet3": {"old0-rxtx-0": "0", "old0-rxtx-1": "1", "old0-event-2": None},
    "cxgb4": {CARD: None, "old0-Rx0": "0", "old0-Rx1": "1", "old0-ofld0": None},
    "be2net": {"old0-q0": "0", "old0-q1": "1", "ocrdma0-0": None},
    "enic": {"old0-rx-0": "0rx", "old0-tx-0": "0tx", "old0-err": None, "old0-notify": None},
    "hns3": {f"hclge-misc-{CARD}": None, f"hns3-{CARD}-TxRx-0": "0", f"hns3-{CARD}-TxRx-2": "1"},
    "ionic": {f"ionic-{CARD}-L0-admin": None, "ionic-old0-L0-rx0": "0", "ionic-old0-L0-rx1": "1"},
    "mana down": {f"mana_hwc@pci:{CARD}": None},
    "stmmaceth": {"old0:mac": None, "old0:rx-0": "0rx", "old0:tx-0": "0tx"},
    "r8169": {"old0": "0"},
}


def served(inventory):
    return {irq.name: None if irq.queue is None else f"{irq.queue}{irq.direction or ''}" for irq in inventory.irqs}


def with_card(driver, *names, **nic):
    root = Sysroot()
    root.nic("lan", root.function(CARD, driver=driver), **nic)
    root.irqs(*names, pci=CARD)
    return root


@pytest.mark.parametrize("driver", DRIVERS)
def test_each_drivers_queues_on_a_renamed_port(driver):
    inventory = with_card(driver.split()[0], *DRIVERS[driver]).discover()
    assert served(inventory) == DRIVERS[driver]
    assert [(irq.nic, irq.pci, irq.vector) for irq in inventory.irqs] == [
        ("lan", CARD, vector) for vector in range(len(DRIVERS[driver]))
    ]


def test_ownership_beats_a_name_that_another_port_has_taken():
    root = with_card("igb", "eth1-TxRx-0")
    root.nic("eth1", root.function("0000:02:00.0"))
    root.irqs("eth10-TxRx-0", pci="0000:02:00.0")
    root.function("0000:03:00.0")
    root.irqs("eth1-TxRx-0", pci="0000:03:00.0")  # its port is in another namespace
    assert [irq.nic for irq in root.discover().irqs] == ["lan", "eth1", None]


def test_names_alone_where_there_is_no_sysfs():
    root = Sysroot()
    names = {
        "eth1-TxRx-3": ("eth1", 3),
        "eth10-TxRx-3": ("eth10", 3),
        "eth10": ("eth10", None),
        "i40e-my-lan-TxRx-2": ("my-lan", 2),
        "ens33, uhci_hcd:usb2": ("ens33", 0),
        "eth6-4": ("eth6", 4),
        "mlx5_comp7@pci:0000:04:00.0": (None, 7),
        "em1-0": ("em1", None),
        "em1-txrx-1": ("em1", 0),
        "em2-txrx-0": ("em2", 0),
        "em2-txrx-1": ("em2", 1),
        "dw-dmac-1": (None, None),
        "nvme0q1": (None, None),
        "virtio3-req.0": (None, None),
    }
    root.irqs(*names)
    assert {irq.name: (irq.nic, irq.queue) for irq in root.discover().irqs} == names


def test_irqs_left_over_from_more_channels_are_no_queues():
    names = [f"mlx5_comp{index}@pci:{CARD}" for index in range(4)]
    assert list(served(with_card("mlx5_core", *names, queues=2).discover()).values()) == ["0", "1", None, None]


def test_netlink_settles_what_names_cannot():
    root = with_card("mlx4_core", *(f"mlx4-{vector}@{CARD}" for vector in (1, 2, 3)))
    root.nic("wan", root.function(CARD))
    links = [("lan", 0, "rx", 101), ("lan", 0, "tx", 101), ("wan", 0, "rx", 100)]
    root.system.network.known_queue_irqs = [QueueIrq(*link) for link in links]
    found = [(irq.nic, irq.queue, irq.direction) for irq in root.discover().irqs]
    assert found == [("wan", 0, "rx"), ("lan", 0, None), (None, None, None)]


def test_netlink_numbers_bnxts_separate_vectors():
    root = with_card("bnxt_en", "lan-rx-0", "lan-tx-1")
    root.system.network.known_queue_irqs = [QueueIrq("lan", 0, "rx", 100), QueueIrq("lan", 0, "tx", 101)]
    assert served(root.discover()) == {"lan-rx-0": "0rx", "lan-tx-1": "0tx"}


def test_ports_without_msi_or_a_device_link_are_found_by_name():
    root = Sysroot()
    for name, device in {"eth0": "vif-0", "eth1": "virtio2", "my-lan": "soc"}.items():
        root.files.remove(root.nic(name, f"/sys/devices/{device}") + "/device")
    root.irqs("vif0-q1-rx", "virtio2-input.0", "my-lan-3")
    assert [(irq.nic, irq.queue) for irq in root.discover().irqs] == [("eth0", 1), ("eth1", 0), ("my-lan", 3)]


def test_netlink_is_left_alone_where_names_settle_it():
    root = with_card("igb", *DRIVERS["igb"])
    root.system.network = None
    assert list(root.discover(Part.IRQS).queues["lan"]) == [0, 1]


def test_vfio_and_old_kernels_say_the_function_and_vector_their_own_way():
    root = Sysroot()
    root.rows = ["40: 0 0 IR-PCI-MSI 13107203-edge ahci", "41: 0 0 PCI-MSI-edge vfio-msix[5](0000:03:00.2)"]
    assert [(irq.pci, irq.vector) for irq in root.discover().irqs] == [("0000:19:00.0", 3), ("0000:03:00.2", 5)]


@pytest.mark.parametrize(
    ("kernel", "managed_mode", "expected"),
    [
        ("6.12.0", 0o444, [True, False, True]),
        ("5.14.0-el9", 0o444, [True, False, True]),
        ("6.1.0", 0o644, [True, False, None]),
    ],
)
def test_whether_an_irq_can_move(kernel, managed_mode, expected):
    root = with_card("igb", "lan-TxRx-0")
    root.put("/proc/sys/kernel", osrelease=kernel)
    root.irqs("nvme0q1", mode=managed_mode)
    root.irqs("megasas0-msix9")
    assert [irq.movable for irq in root.discover().irqs] == expected


def test_a_read_only_copy_does_not_make_every_irq_fixed():
    root = Sysroot()
    root.irqs("eth0-TxRx-0", "ahci", mode=0o444)
    assert [irq.movable for irq in root.discover().irqs] == [True, None]


def test_rereading_takes_the_new_masks():
    root = with_card("igb", "lan-TxRx-0")
    [irq] = root.discover().irqs
    root.put("/proc/irq/100", smp_affinity_list="1", effective_affinity="2")
    assert reread_irq(root.system, irq) == irq._replace(allowed={1}, effective={1})


@pytest.mark.parametrize(
    ("tail", "parts"),
    [
        ("IR-IO-APIC-edge      timer", ("IR-IO-APIC-edge", None, "timer")),
        ("IR-IO-APIC-edge", ("IR-IO-APIC-edge", None, "")),
        ("IO-APIC   16-fasteoi   vmwgfx, snd_ens1371", ("IO-APIC", 16, "vmwgfx, snd_ens1371")),
        ("PCI-MSI 344064-edge      PCIe PME, pciehp", ("PCI-MSI", 344064, "PCIe PME, pciehp")),
        ("GICv3  27 Level     arch_timer", ("GICv3", 27, "arch_timer")),
        ("1c20800.pinctrl 3 Edge      1c0f000.mmc cd", ("1c20800.pinctrl", 3, "1c0f000.mmc cd")),
        ("Hyper-V PCIe MSI 134250497-edge  mlx5_comp0", ("Hyper-V PCIe MSI", 134250497, "mlx5_comp0")),
        ("xen-dyn    -event     eth0-q0-tx", ("xen-dyn", None, "eth0-q0-tx")),
        ("XICS Level     IPI", ("XICS", None, "IPI")),
        ("SiFive PLIC  10  ttyS0", ("SiFive PLIC", 10, "ttyS0")),
        ("MIPS GIC Local   1  timer", ("MIPS GIC Local", 1, "timer")),
        ("Hyper-V PCIe MSI-edge      mlx4-1@0001:00:02.0", ("Hyper-V PCIe MSI-edge", None, "mlx4-1@0001:00:02.0")),
        ("XIVE-IRQ 4609 Level     virtio3, virtio0", ("XIVE-IRQ", 4609, "virtio3, virtio0")),
        ("IO-APIC-edge PCIe PME", ("IO-APIC-edge", None, "PCIe PME")),
        ("GPIO  0-0048", ("GPIO", None, "0-0048")),
        ("VMD-MSI    7  nvme0q0", ("VMD-MSI", 7, "nvme0q0")),
        ("PCI-MSI  mlx5_comp0@pci:0001:00:00.0", ("PCI-MSI", None, "mlx5_comp0@pci:0001:00:00.0")),
    ],
)
def test_each_architectures_tail(tail, parts):
    assert split_tail(tail) == parts


@given(
    counts=st.lists(st.integers(0, 2**32 - 1), min_size=1, max_size=9),
    width=st.sampled_from([1, 10, 13]),
    name=st.from_regex(r"([!-~]{1,9}( [!-~]{1,9})?)?", fullmatch=True),
)
def test_a_row_splits_the_same_however_it_is_spaced(counts, width, name):
    header = " ".join(f"CPU{cpu * 2}" for cpu in range(len(counts)))
    cells = "".join(f" {count:{width}}" for count in counts)
    cpus, (row, errors) = parse_interrupts(f"{header}\n  7:{cells}  PCI-MSI 512-edge  {name}\nERR: 3\n")
    assert cpus == tuple(range(0, 2 * len(counts), 2))
    assert (row.number, [int(count) for count in row.counts.split()], split_tail(row.tail).name) == (7, counts, name)
    assert (errors.number, errors.counts.split()) == (None, ["3"])


@given(st.text())
def test_no_handler_name_breaks_discovery(name):
    assert with_card("igb", name.replace("\n", " ")).discover(Part.IRQS).irqs[0].number == 100


def test_partitions_and_subfunctions_leave_a_port_its_queues():
    root = with_card("mlx5_core", *DRIVERS["mlx5_core"])
    root.nic("lan.8001", root.function(CARD), parent="lan")
    root.nic("sf0", root.function(CARD) + "/mlx5_core.sf.2")
    inventory = root.discover()
    assert (list(inventory.queues), inventory.ports_of("lan.8001")) == (["lan"], ("lan",))
