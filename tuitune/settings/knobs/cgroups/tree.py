"""The cgroup v2 tree, and which controllers each cgroup gives its children. The root is ""."""

import errno
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from tuitune.discover.sysfs import cpu_list
from tuitune.model.groups import CGROUP_ROOT
from tuitune.system.base import System
from tuitune.system.files import GONE, Files

_MAX_PATH = 1000  # any user with a cgroup can make one whose files are too deep to open
_SUBTREE_CONTROL = "cgroup.subtree_control"
_CONTROLLERS = ("cgroup", "cpu", "cpuset", "io", "memory", "pids", "hugetlb", "misc", "rdma", "dmem", "irq")
_UNIT_SUFFIXES = (".slice", ".scope", ".service", ".mount", ".socket", ".swap")
# Those of the controllers that systemd turns off while no unit asks for them.
_LIMITS = ("cpuset.cpus", "cpuset.mems", "cpu.max", "cpu.weight", "io.max", "io.weight")


def text_of(files: Files, cgroup: str, name: str) -> str | None:
    return files.strict.text(f"{CGROUP_ROOT}{cgroup}/{name}")


def write(system: System, cgroup: str, name: str, text: str) -> None:
    system.control.write(f"{CGROUP_ROOT}{cgroup}/{name}", text)


def children(files: Files, cgroup: str) -> list[str]:
    names = sorted(files.strict.names(f"{CGROUP_ROOT}{cgroup}"))
    # The kernel's files are many, so the names that only they should have are not looked at.
    paths = (f"{cgroup}/{name}" for name in names if name.partition(".")[0] not in _CONTROLLERS or "." not in name)
    return [path for path in paths if len(path) <= _MAX_PATH and files.exists(f"{CGROUP_ROOT}{path}/cgroup.procs")]


def subtree(files: Files, cgroup: str) -> list[str]:
    """The cgroup and all below it, each after its parent."""
    found = [cgroup]
    for each in found:
        found += children(files, each)
    return found


def ancestors(cgroup: str) -> list[str]:
    """From the root down."""
    names = cgroup.split("/")
    return ["/".join(names[:depth]) for depth in range(1, len(names))]


def controllers_below(files: Files, cgroup: str) -> list[str]:
    return (text_of(files, cgroup, _SUBTREE_CONTROL) or "").split()


def gives_cpusets(files: Files, cgroup: str) -> bool:
    return "cpuset" in controllers_below(files, cgroup)


def give_cpusets(system: System, cgroups: Iterable[str]) -> None:
    for cgroup in cgroups:
        if not gives_cpusets(system.files, cgroup):
            with unless_gone():
                write(system, cgroup, _SUBTREE_CONTROL, "+cpuset")


def take_cpusets(system: System, cgroup: str) -> None:
    """Its children lose their cpuset files. The kernel refuses while one of them gives cpusets in turn."""
    with unless_gone():
        write(system, cgroup, _SUBTREE_CONTROL, "-cpuset")


def has_every_cpu(files: Files, cgroup: str) -> bool:
    """Which is as near to empty as the kernel lets cpuset.cpus come while anything runs there."""
    return files.strict.cpus(f"{CGROUP_ROOT}{cgroup}/cpuset.cpus") == cpu_list(files, "possible")


def limits_nothing(files: Files, cgroup: str) -> bool:
    if text_of(files, cgroup, "cpuset.mems") or text_of(files, cgroup, "cpuset.cpus.partition") not in (None, "member"):
        return False
    return not text_of(files, cgroup, "cpuset.cpus") or has_every_cpu(files, cgroup)


@contextmanager
def unless_gone() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in GONE:
            raise


@contextmanager
def unless_busy() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.EBUSY, errno.ENOSPC):
            raise


@contextmanager
def keeping_foreign_limits(system: System) -> Iterator[None]:
    """systemd turns off at the root each controller that no unit asks for, whoever else has limits that need it."""
    files = system.files
    foreign = [cgroup for cgroup in children(files, "") if not cgroup.endswith(_UNIT_SUFFIXES)]
    controllers = controllers_below(files, "") if foreign else []
    limits = {(cgroup, name): text for cgroup in foreign for name in _LIMITS if (text := text_of(files, cgroup, name))}
    try:
        yield
    finally:
        if lost := [name for name in controllers if name not in controllers_below(files, "")]:
            write(system, "", _SUBTREE_CONTROL, " ".join(f"+{name}" for name in lost))
            for (cgroup, name), text in limits.items():
                for line in text.splitlines() if text_of(files, cgroup, name) != text else ():
                    with suppress(FileNotFoundError):
                        write(system, cgroup, name, line)
