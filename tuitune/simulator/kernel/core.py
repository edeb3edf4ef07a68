"""What every machine has, and what its other parts are built on."""

from tuitune.simulator.kernel.cpus import Cpus
from tuitune.simulator.kernel.irqs import Irqs
from tuitune.simulator.kernel.memory import Memory
from tuitune.simulator.kernel.netdevs import Netdevs
from tuitune.simulator.kernel.pci import Pci
from tuitune.simulator.kernel.scheduler import Scheduler
from tuitune.simulator.kernel.sysfs import Sysfs
from tuitune.simulator.kernel.tasks import Tasks
from tuitune.system.memory import MemorySystem


class Core:
    files: Sysfs
    system: MemorySystem
    cpus: Cpus
    irqs: Irqs
    tasks: Tasks
    memory: Memory
    scheduler: Scheduler
    pci: Pci
    netdevs: Netdevs
