"""What several simulated machines have in common."""

from tuitune.simulator.kernel.machine import Kernel
from tuitune.simulator.kernel.sysfs import Symlink
from tuitune.simulator.kernel.tasks import Task
from tuitune.system.services import Connection


def add_basics(kernel: Kernel, *, disk_queues: int) -> None:
    """What any server has: a few quiet IRQs and daemons, and a boot disk."""
    kernel.irqs.add("rtc0", number=8)
    kernel.irqs.add("acpi", number=9)
    for name in ("systemd-journal", "sshd", "cron", "chronyd"):
        kernel.tasks.spawn(name, cgroup=f"/system.slice/{name}.service")
    if disk_queues:
        queues = kernel.pci.add_nvme("nvme0", "0000:04:00.0", queues=disk_queues)
        queues[0].rate, queues[-1].rate = 310, 42


def connect(kernel: Kernel, task: Task, nic: str, address: str, port: int) -> None:
    """An established connection to a peer that is reached through this interface."""
    kernel.system.network.known_routes[address] = nic
    kernel.system.services.known_connections.append(Connection(task.pid, port, address, 40_000 + task.pid))


def attach_nvme_tcp(kernel: Kernel, controller: str, nic: str, address: str) -> str:
    """Gives the path of its block device."""
    path, disk = f"/sys/devices/virtual/nvme-fabrics/ctl/{controller}", f"{controller}n1"
    kernel.files.mount(
        path, {"transport": "tcp", "address": f"traddr={address},trsvcid=4420", disk: {"device": Symlink(path)}}
    )
    kernel.files.mount("/sys/class/nvme", {controller: Symlink(path)})
    for listing in ("/sys/block", "/sys/class/block"):
        kernel.files.mount(listing, {disk: Symlink(f"{path}/{disk}")})
    kernel.files.put(f"/dev/{disk}", "")
    kernel.system.network.known_routes[address] = nic
    return f"/dev/{disk}"
