"""The elements of <cputune> that give priorities. libvirt has none for nice values or for vhost threads."""

from collections.abc import Collection, Iterator, Mapping

from tuitune.model.inventory import Inventory
from tuitune.model.scheduling import Scheduling
from tuitune.model.subjects import Settings, selector_of
from tuitune.model.tasks import Vm
from tuitune.settings.overlaps import resolve


def realtime_priorities(settings: Settings, names: Collection[str | None] | None = None) -> Settings:
    """Those that libvirt can express, for every VM or for the one with these names."""
    return {
        key: value
        for key, value in _priorities_of_vms(settings).items()
        if (selector := selector_of(key)) and not selector.is_pattern and selector.part != "vhost"
        if Scheduling.of(str(value)).priority and (names is None or selector.name in names)
    }


def scheduler_elements(
    vm: Vm, settings: Settings, inventory: Inventory, iothreads: Mapping[str, int], notices: list[str]
) -> Iterator[str]:
    """A thread that a narrower selector gives a nice value gets no element."""
    wanted = {entry.target: str(entry.value) for entry in resolve(_priorities_of_vms(settings), inventory).values()}
    for thread in sorted(vm.threads, key=lambda each: (each.vcpu is None, each.vcpu or 0, each.iothread is None)):
        policy, priority, _ = Scheduling.of(wanted.get(str(thread.tid), ""))
        if not priority:
            continue
        scheduler = f'scheduler="{policy}" priority="{priority}"'
        if thread.role == "vcpu":
            yield f'  <vcpusched vcpus="{thread.vcpu or 0}" {scheduler}/>'
        elif thread.iothread is not None:
            yield f'  <iothreadsched iothreads="{iothreads[thread.iothread]}" {scheduler}/>'
        elif thread.tid == vm.pid:
            notices.append(f"vm:{vm.name}: of the emulator's threads, libvirt gives only the first a priority.")
            yield f"  <emulatorsched {scheduler}/>"


def _priorities_of_vms(settings: Settings) -> Settings:
    return {
        key: value
        for key, value in settings.items()
        if key.section == "priority" and (selector := selector_of(key)) and selector.traits.names_a == "vm"
    }
