"""For each kind of selector, the shell that lists its IRQ numbers or thread ids on the day."""

from collections.abc import Callable

from tuitune.export.groups import find_in_group
from tuitune.export.lookup import Lookup, listing
from tuitune.export.patterns import exactly, glob_pattern, name_pattern
from tuitune.export.queues import find_queues
from tuitune.export.quoting import shell_line
from tuitune.export.request import ExportRequest
from tuitune.export.vm_threads import find_in_vm
from tuitune.model.devices import Irq
from tuitune.model.matching import match
from tuitune.model.selectors import Selector
from tuitune.model.tasks import Thread


def _find_process(selector: Selector, request: ExportRequest) -> Lookup:
    patterns = [name_pattern(selector.name), glob_pattern(selector.detail or "*")]
    if "\n" in str(selector):
        # Only GNU grep can take a name of several lines as a whole.
        patterns = [*(f"{pattern}." for pattern in patterns), "-lszxE"]
    threads = (hop for hop in match(selector, request.inventory) if isinstance(hop, Thread))
    vms = (request.inventory.vm_of_thread.get(thread.tid) for thread in threads)
    is_libvirts = any(vm and vm.manager == "libvirt" for vm in vms)
    return Lookup("libvirt" if is_libvirts else "thread", listing("threads_of", *patterns))


def _find_irq(selector: Selector, request: ExportRequest) -> Lookup:
    # sysfs joins the handlers of a shared IRQ with bare commas.
    return Lookup("irq", listing("irqs_named", exactly(selector.name.replace(", ", ","))))


def _find_vectors(selector: Selector, request: ExportRequest) -> Lookup:
    irqs = [hop for hop in match(selector, request.inventory) if isinstance(hop, Irq)]
    movable = {turn: str(irq.vector or 0) for turn, irq in enumerate(irqs) if irq.movable is not False}
    if len(movable) == len(irqs):
        return Lookup("irq", listing("vectors_of", selector.name, *filter(None, [selector.detail])))
    finder = ("vectors_of", selector.name) if len(movable) == 1 else ("each", shell_line(["vectors_of", selector.name]))
    notice = f"{selector} skips {len(irqs) - len(movable)} of its {len(irqs)} IRQs: kernel-managed."
    return Lookup("irq", listing(*finder, *movable.values()), turns=tuple(movable), notices=(notice,))


FINDERS: dict[str, Callable[[Selector, ExportRequest], Lookup]] = {
    "nic": find_queues,
    "pci": _find_vectors,
    "irq": _find_irq,
    "vm": find_in_vm,
    "process": _find_process,
    "unit": find_in_group,
    "container": find_in_group,
}
