"""PCI functions, their links, and binding them to drivers."""

import errno
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from tuitune.model.cpus import CpuSet, format_cpus
from tuitune.simulator.kernel.cpus import Cpus
from tuitune.simulator.kernel.irqs import Irq, Irqs
from tuitune.simulator.kernel.sysfs import Attribute, Entries, Symlink, Sysfs, write_only
from tuitune.system.files import os_error

ETHERNET, NVME, _BRIDGE = "0x020000", "0x010802", "0x060400"
VFIO = "vfio-pci"


class Lanes(NamedTuple):
    speed: float  # GT/s
    width: int


class Slot(NamedTuple):
    """A card's link: what the card offers, and where they differ what the slot offers and what was trained."""

    card: Lanes = Lanes(8.0, 8)
    slot: Lanes | None = None
    trained: Lanes | None = None


@dataclass
class Function:
    address: str
    path: str
    node: int
    native_driver: str
    iommu_group: int
    driver: str | None = None
    override: str | None = None
    held: bool = False  # by a running VM
    irqs: list[Irq] = field(default_factory=list)
    # What its native driver makes and removes.
    probe: Callable[[], None] = lambda: None
    release: Callable[[], None] = lambda: None


class Pci:
    def __init__(self, files: Sysfs, cpus: Cpus, irqs: Irqs) -> None:
        self.functions: dict[str, Function] = {}
        self._files = files
        self._cpus = cpus
        self._irqs = irqs
        self._drivers: set[str] = set()
        self._root_ports: dict[str, str] = {}
        self._groups = 0
        files.mount("/sys/bus/pci", {"drivers_probe": write_only(lambda address: self.probe(self._find(address)))})

    def add(self, address: str, kind: str, ids: tuple[int, int], driver: str, node: int, slot: Slot) -> Function:
        """Unbound, until `probe`."""
        offered = slot.slot or slot.card
        trained = slot.trained or Lanes(min(slot.card.speed, offered.speed), min(slot.card.width, offered.width))
        bus = address[:7]
        if bus not in self._root_ports:
            port = f"0000:00:{len(self._root_ports) // 7 + 1:02x}.{len(self._root_ports) % 7 + 1}"
            self._root_ports[bus] = f"/sys/devices/pci0000:00/{port}"
            self._register(self._root_ports[bus], {"class": _BRIDGE, "numa_node": node, **_link(offered, trained)})
        self._groups += 1
        function = Function(address, f"{self._root_ports[bus]}/{address}", node, driver, self._groups)
        self.functions[address] = function
        self.load_driver(driver)
        group = f"/sys/kernel/iommu_groups/{function.iommu_group}"
        self._files.mount(f"{group}/devices", {address: Symlink(function.path)})
        entries: Entries = {
            "class": kind,
            "vendor": f"{ids[0]:#06x}",
            "device": f"{ids[1]:#06x}",
            "numa_node": node,
            "local_cpulist": format_cpus(self._cpus.on_node(node)),
            "iommu_group": Symlink(group),
            "driver_override": Attribute(lambda: function.override or "(null)", partial(_override, function)),
            **_link(slot.card, trained),
        }
        self._register(function.path, entries)
        return function

    def remove(self, function: Function) -> None:
        self.unbind(function)
        del self.functions[function.address]
        self._files.remove(f"/sys/kernel/iommu_groups/{function.iommu_group}")
        self._files.remove(f"/sys/bus/pci/devices/{function.address}")
        self._files.remove(function.path)

    def load_driver(self, driver: str) -> None:
        if driver not in self._drivers:
            self._drivers.add(driver)
            self._files.put_directory(f"/sys/module/{driver.replace('-', '_')}")
            self._files.mount(
                f"/sys/bus/pci/drivers/{driver}",
                {
                    "bind": write_only(partial(self._bind_to, driver)),
                    "unbind": write_only(partial(self._leave, driver)),
                },
            )

    def unload_driver(self, driver: str) -> None:
        for function in self.functions.values():
            if function.driver == driver:
                self.unbind(function)
        self._drivers.discard(driver)
        self._files.remove(f"/sys/module/{driver.replace('-', '_')}")
        self._files.remove(f"/sys/bus/pci/drivers/{driver}")

    def probe(self, function: Function) -> None:
        """An override neither unbinds nor loads a module."""
        driver = function.override or function.native_driver
        if function.driver or driver not in self._drivers:
            return
        function.driver = driver
        self._files.mount(function.path, {"driver": Symlink(f"/sys/bus/pci/drivers/{driver}")})
        self._files.mount(f"/sys/bus/pci/drivers/{driver}", {function.address: Symlink(function.path)})
        if driver == function.native_driver:
            function.probe()

    def unbind(self, function: Function) -> None:
        if function.held:
            # The real writer would hang until the VM let go, and a simulation must not.
            raise OSError(errno.EDEADLK, f"this write would block until the VM releases {function.address}")
        if function.driver == function.native_driver:
            function.release()
        self.free_irqs(function)
        self._files.remove(f"{function.path}/driver")
        self._files.remove(f"/sys/bus/pci/drivers/{function.driver}/{function.address}")
        function.driver = None

    def hand_to_vfio(self, address: str) -> None:
        function = self.functions[address]
        self.load_driver(VFIO)
        function.override = VFIO
        self.unbind(function)
        self.probe(function)

    def request_irq(self, function: Function, name: str, cpus: CpuSet | None = None, *, managed: bool = False) -> Irq:
        irq = self._irqs.add(name, function.address, len(function.irqs), node=function.node, cpus=cpus, managed=managed)
        function.irqs.append(irq)
        self._files.mount(f"{function.path}/msi_irqs", {str(irq.number): "msix"})
        return irq

    def free_irqs(self, function: Function) -> None:
        for irq in function.irqs:
            self._irqs.remove(irq)
        function.irqs.clear()
        self._files.remove(f"{function.path}/msi_irqs")

    def add_nvme(self, name: str, address: str, *, queues: int, node: int = -1) -> list[Irq]:
        """Gives its I/O queues, whose IRQs the kernel manages."""
        function = self.add(address, NVME, (0x144D, 0xA80A), "nvme", node, Slot(Lanes(16.0, 4)))
        self.probe(function)
        self._files.mount(f"{function.path}/nvme/{name}", {"device": Symlink(function.path), "transport": "pcie"})
        self._files.mount("/sys/class/nvme", {name: Symlink(f"{function.path}/nvme/{name}")})
        self.request_irq(function, f"{name}q0")
        # The kernel deals out whole cores where it can.
        cpus = self._cpus.by_core
        shares = [cpus[queue * len(cpus) // queues : (queue + 1) * len(cpus) // queues] for queue in range(queues)]
        return [
            self.request_irq(function, f"{name}q{queue}", frozenset(share), managed=True)
            for queue, share in enumerate(shares, 1)
        ]

    def _register(self, path: str, entries: Entries) -> None:
        self._files.mount(path, {**entries, "subsystem": Symlink("/sys/bus/pci")})
        self._files.mount("/sys/bus/pci/devices", {path.rpartition("/")[2]: Symlink(path)})

    def _find(self, address: str) -> Function:
        if address not in self.functions:
            raise os_error(errno.ENODEV)
        return self.functions[address]

    def _bind_to(self, driver: str, address: str) -> None:
        function = self._find(address)
        if (function.override or function.native_driver) != driver:
            raise os_error(errno.ENODEV)
        if function.driver:
            raise os_error(errno.EBUSY)
        self.probe(function)

    def _leave(self, driver: str, address: str) -> None:
        function = self._find(address)
        if function.driver != driver:
            raise os_error(errno.ENODEV)
        self.unbind(function)


def _override(function: Function, text: str) -> None:
    function.override = text or None


def _link(offered: Lanes, trained: Lanes) -> Entries:
    return {
        "max_link_speed": f"{offered.speed:.1f} GT/s PCIe",
        "max_link_width": offered.width,
        "current_link_speed": f"{trained.speed:.1f} GT/s PCIe",
        "current_link_width": trained.width,
    }
