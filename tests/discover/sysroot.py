"""Small machines written file by file, for what the simulated kernel has no driver or processor for."""

from tuitune.discover.inventory import discover
from tuitune.discover.scope import Part, Scope
from tuitune.model.cpus import format_cpus
from tuitune.system.files import FileStat
from tuitune.system.memory import MemorySystem
from tuitune.system.tree import FileTree

CPU = "/sys/devices/system/cpu"
CARD = "0000:01:00.0"


class Sysroot:
    def __init__(self, cpus=2):
        self.files = FileTree()
        self.system = MemorySystem(self.files, "recorded")
        self.rows = []
        self.files.put(f"{CPU}/online", format_cpus(range(cpus)))
        header = " ".join(f"CPU{cpu}" for cpu in range(cpus))
        self.files.put("/proc/interrupts", lambda: "\n".join([header, *self.rows, ""]))
        self.counts = " 0" * cpus

    def put(self, folder, **files):
        for name, content in files.items():
            self.files.put(f"{folder}/{name}", f"{content}\n")

    def function(self, *chain, driver=None, **files):
        """The last of a chain of PCI addresses that starts at the root."""
        path = "/".join(["/sys/devices/pci0000:00", *chain])
        self.files.put_directory(path)
        self.files.put_link(f"/sys/bus/pci/devices/{chain[-1]}", path)
        if driver:
            self.files.put_link(f"{path}/driver", f"/sys/bus/pci/drivers/{driver}")
        self.put(path, **files)
        return path

    def nic(self, name, device=None, queues=0, **files):
        folder = f"{device or '/sys/devices/virtual'}/net/{name}"
        self.put(folder, **{"operstate": "up", "mtu": 1500, **files})
        self.files.put_link(f"/sys/class/net/{name}", folder)
        if device:
            self.files.put_link(f"{folder}/device", device)
        for queue in range(queues):
            self.files.put_directory(f"{folder}/queues/rx-{queue}")
        return folder

    def irqs(self, *names, pci=None, chip="IO-APIC", mode=0o644):
        """Numbered from 100."""
        for vector, name in enumerate(names):
            number = 100 + len(self.rows)
            self.rows.append(f"{number}:{self.counts} {f'PCI-MSIX-{pci}' if pci else chip} {vector}-edge {name}")
            self.files.put(f"/proc/irq/{number}/smp_affinity_list", "0-1\n", FileStat(mode, 0))
            if pci:
                self.files.put(f"/sys/bus/pci/devices/{pci}/msi_irqs/{number}", "msix\n")

    def discover(self, parts=~Part.NONE):
        return discover(self.system, Scope(parts))
