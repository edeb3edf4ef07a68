"""Settings of the whole host: its identity, hugepages, halt polling and modules."""

import errno
from uuid import NAMESPACE_DNS, uuid5

from tuitune.simulator.kernel.core import Core
from tuitune.simulator.kernel.cpus import CPU_DIR
from tuitune.simulator.kernel.pci import VFIO
from tuitune.simulator.kernel.sysfs import Attribute, Entries, stored_number
from tuitune.system.files import os_error

_HALTPOLL = {
    "guest_halt_poll_ns": 200_000,
    "guest_halt_poll_grow": 2,
    "guest_halt_poll_grow_start": 50_000,
    "guest_halt_poll_shrink": 2,
}
_VULNERABILITIES = {
    "meltdown": "Not affected",
    "spec_store_bypass": "Mitigation: Speculative Store Bypass disabled via prctl",
    "spectre_v1": "Mitigation: usercopy/swapgs barriers and __user pointer sanitization",
    "spectre_v2": "Mitigation: Retpolines; IBPB: conditional; STIBP: always-on; RSB filling; BHI: Not affected",
}


class Host:
    def __init__(self, kernel: Core, name: str, release: str) -> None:
        self._kernel = kernel
        self._is_guest = kernel.cpus.processor.is_guest
        self._first_driver = "acpi_idle" if kernel.cpus.processor.idle_states else "none"
        self._idle_driver, self._idle_governor = self._first_driver, "menu"
        files, isolated = kernel.files, kernel.cpus.processor.isolated
        boot_id = str(uuid5(NAMESPACE_DNS, name))
        files.mount("/proc/sys/kernel", {"hostname": name, "osrelease": release, "random": {"boot_id": boot_id}})
        isolation = f" isolcpus={isolated} nohz_full={isolated}" if isolated else ""
        files.mount("/proc", {"cmdline": f"BOOT_IMAGE=/boot/vmlinuz-{release} ro quiet iommu=pt{isolation}"})
        files.mount(CPU_DIR, {"vulnerabilities": _VULNERABILITIES, "cpuidle": self._cpuidle()})
        clock = "kvm-clock" if self._is_guest else "tsc"
        clocks = {"current_clocksource": clock, "available_clocksource": f"{clock} acpi_pm "}
        files.mount("/sys/devices/system/clocksource/clocksource0", clocks)
        if self._is_guest:
            files.mount("/sys/class/dmi/id", {"sys_vendor": "QEMU", "product_name": "Standard PC (Q35 + ICH9, 2009)"})
            parameters = {name: _number(value) for name, value in _HALTPOLL.items()}
            files.mount("/sys/module/haltpoll/parameters", {**parameters, "guest_halt_poll_allow_shrink": _flag()})
        else:
            files.mount(
                "/sys/module/kvm/parameters", {"halt_poll_ns": _number(200_000), "halt_poll_ns_grow": _number(2)}
            )

    def modprobe(self, *arguments: str) -> None:
        module, *options = (word for word in arguments if not word.startswith("-"))
        module, loading = module.replace("_", "-"), not {"-r", "--remove"} & set(arguments)
        if module == VFIO:
            (self._kernel.pci.load_driver if loading else self._kernel.pci.unload_driver)(VFIO)
        elif module != "cpuidle-haltpoll":
            raise OSError(errno.ECANCELED, f"modprobe: FATAL: Module {module} not found.")
        elif not loading:
            self._kernel.files.remove("/sys/module/cpuidle_haltpoll")
            self._idle_driver, self._idle_governor = self._first_driver, "menu"
        elif self._is_guest and {"force=1", "force=Y"} & set(options):
            self._kernel.files.mount(
                "/sys/module/cpuidle_haltpoll", {"initstate": "live", "parameters": {"force": "Y"}}
            )
            self._idle_driver = self._idle_governor = "haltpoll"
        else:
            raise OSError(errno.ECANCELED, "modprobe: ERROR: could not insert 'cpuidle_haltpoll': No such device")

    def _cpuidle(self) -> Entries:
        governors = ("ladder", "menu", "teo", *(["haltpoll"] if self._is_guest else []))

        def govern(text: str) -> None:
            if text not in governors:
                raise os_error(errno.EINVAL)
            self._idle_governor = text

        return {
            "available_governors": " ".join(governors) + " ",
            "current_driver": Attribute(lambda: self._idle_driver),
            "current_governor": Attribute(lambda: self._idle_governor, govern),
            "current_governor_ro": Attribute(lambda: self._idle_governor),
        }


def _number(value: int) -> Attribute:
    def store(text: str) -> None:
        nonlocal value
        value = stored_number(text)

    return Attribute(lambda: value, store)


def _flag() -> Attribute:
    value = "Y"

    def store(text: str) -> None:
        nonlocal value
        if text.upper() not in ("Y", "N", "1", "0"):
            raise os_error(errno.EINVAL)
        value = "Y" if text.upper() in ("Y", "1") else "N"

    return Attribute(lambda: value, store)
