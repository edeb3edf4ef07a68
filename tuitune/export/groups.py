"""How a script finds units and containers, and gives them their cpusets."""

from collections.abc import Iterator

from tuitune.export.lookup import Lookup, listing
from tuitune.export.patterns import glob_pattern, wildcard_pattern
from tuitune.export.quoting import shell_word
from tuitune.export.request import ExportRequest
from tuitune.model.assignment import assign, breadth_of
from tuitune.model.cpus import CpuSet, format_cpus
from tuitune.model.errors import InputError
from tuitune.model.groups import CGROUP_ROOT
from tuitune.model.naming import selector_for_group
from tuitune.model.selectors import Selector
from tuitune.model.text import printable
from tuitune.settings.cpusets import group_cpusets
from tuitune.settings.knobs.cgroups.cpusets import ANY


def find_in_group(selector: Selector, request: ExportRequest) -> Lookup:
    threads = shell_word(glob_pattern(selector.detail or "*"))
    return Lookup("thread", f"$(threads_in {threads} {_cgroups(selector)})")


def cpuset_lines(request: ExportRequest) -> Iterator[tuple[Selector, str]]:
    """The first line to name a cgroup sets it. A cpuset with room for the pins inside it therefore comes first."""
    pins, inventory = request.pins, request.inventory
    wholes = sorted((each for each in pins if each.is_whole_cgroup), key=lambda each: breadth_of(each, 0))
    named = set()
    for pin, cpus in group_cpusets(pins, assign(pins, inventory), inventory) if wholes else ():
        group = pin.group
        # By its path, a service gets its cpuset even before it has started.
        is_lasting = not pin.selector.is_pattern and group.kind == "unit" and not group.name.endswith(".scope")
        if is_lasting or cpus != pin.cpus:
            own = selector_for_group(group, inventory)
            named.add(own)
            where = shell_word(CGROUP_ROOT + group.cgroup) if is_lasting else _cgroups(own)
            yield pin.selector, f"confine {_limit(cpus, request)} {where}"
    for selector in (each for each in wholes if each not in named):
        yield selector, f"confine {_limit(frozenset(pins[selector].cpus), request)} {_cgroups(selector)}"


def _limit(cpus: CpuSet, request: ExportRequest) -> str:
    return format_cpus(cpus) if cpus and not request.inventory.topology.is_unpinned(cpus) else ANY


def _cgroups(selector: Selector) -> str:
    name = selector.name
    if name.startswith("user@") and "/" in name:
        raise InputError(
            f"{printable(str(selector))} cannot be exported as a script, which trusts nothing that a user has named; "
            "pin the user's user@UID.service, or use `apply --watch`"
        )
    if selector.kind == "container":
        return listing("containers_named", wildcard_pattern(name), *([] if selector.is_pattern else [name]))
    suffixes = "slice" if name.endswith(".slice") else "service|scope|socket|mount|swap"
    return listing("units_named", wildcard_pattern(name, "[^/]*"), suffixes)
