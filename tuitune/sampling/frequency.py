"""Each CPU's clock, where it can be had without disturbing the CPU."""

from collections.abc import Mapping

from tuitune.discover.round_robin import RoundRobin
from tuitune.discover.sysfs import CPU_DIR
from tuitune.model.host import kernel_release
from tuitune.model.inventory import Inventory
from tuitune.system.files import Files

_CPUS_A_TICK = 24
# Since then x86 answers from what the CPU noted at its last tick. Before, it interrupted the CPU and slept.
# `cpuinfo_cur_freq` asks the hardware on every kernel, and /proc/cpuinfo prints far more than is needed.
_PASSIVE_SINCE = (5, 19)


class FrequencySampler:
    """On a large machine the CPUs take turns."""

    def __init__(self, files: Files) -> None:
        self._files = files
        self._round_robin = RoundRobin(_CPUS_A_TICK)
        self._mhz: dict[int, float | None] = {}

    def sample(self, inventory: Inventory) -> Mapping[int, float | None]:
        cpus = [cpu for cpu, power in inventory.power.items() if power.governor]
        if cpus and kernel_release(inventory.host.kernel) >= _PASSIVE_SINCE:
            for cpu in {*self._round_robin.take(cpus), *(cpu for cpu in cpus if cpu not in self._mhz)}:
                khz = self._files.integer(f"{CPU_DIR}/cpu{cpu}/cpufreq/scaling_cur_freq")
                self._mhz[cpu] = khz / 1000 if khz and 0 < khz < 1 << 32 else None
        return self._mhz
