"""CPU lists that may hold l3:N and node:N. They stay text until a topology says what they stand for."""

import re
from collections.abc import Iterator

from tuitune.model.cpus import CpuSet, format_cpu_order, parse_cpu_order
from tuitune.model.errors import InputError
from tuitune.model.topology import Topology

_DOMAIN = re.compile(r"(l3|node):([0-9]{1,4})(?:-([0-9]{1,4}))?")
_MAX_DOMAINS = 1024


def has_domains(text: str) -> bool:
    return ":" in text


def tidy_cpu_list(text: str, *, ordered: bool = False) -> str:
    """The one spelling of a list. Unless it is `ordered`, numbers come first and all is sorted."""
    terms = list(dict.fromkeys(_terms(text)))
    if not ordered:
        terms.sort(key=lambda term: ("", term) if isinstance(term, int) else term)
    written: list[str] = []
    run: list[int] = []
    for term in terms:
        if isinstance(term, int):
            run.append(term)
        else:
            written += [format_cpu_order(run), "{}:{}".format(*term)]
            run = []
    return ",".join(filter(None, [*written, format_cpu_order(run)]))


def numbered_cpus(text: str) -> tuple[int, ...]:
    """Those that it gives by number."""
    return tuple(dict.fromkeys(term for term in _terms(text) if isinstance(term, int)))


def expand_cpu_list(text: str, topology: Topology) -> tuple[int, ...]:
    """In the order written. A domain gives one thread of each core before any sibling, which is what a spread wants."""
    cpus: list[int] = []
    for term in dict.fromkeys(_terms(text)):
        cpus += [term] if isinstance(term, int) else _cpus_of(*term, topology)
    return tuple(dict.fromkeys(cpus))


def cpus_named(text: str, topology: Topology) -> CpuSet:
    """What an operator's CPU list stands for."""
    return frozenset(expand_cpu_list(text, topology))


def _terms(text: str) -> Iterator[int | tuple[str, int]]:
    if not has_domains(text):
        yield from parse_cpu_order(text)
        return
    words = re.sub(r" ?([-:]) ?", r"\1", " ".join(text.lower().replace("–", "-").split())).replace(",", " ").split()
    # Together, so that its limit on repeats holds for the whole list.
    parse_cpu_order(",".join(word for word in words if not has_domains(word)))
    domains = 0
    for word in dict.fromkeys(words):
        if not has_domains(word):
            yield from parse_cpu_order(word)
            continue
        found = _DOMAIN.fullmatch(word)
        if not found:
            raise InputError(f"{word[:40]!r} is not a CPU list; write it like 0-3,8 or l3:1 or node:0")
        first, last = int(found[2]), int(found[3] or found[2])
        if first > last:
            raise InputError(f"the range {word} is reversed; did you mean {found[1]}:{last}-{first}?")
        if (domains := domains + last - first + 1) > _MAX_DOMAINS:
            raise InputError(f"a CPU list names at most {_MAX_DOMAINS} L3 caches and nodes")
        yield from ((found[1], number) for number in range(first, last + 1))


def _cpus_of(kind: str, number: int, topology: Topology) -> list[int]:
    cpus = [cpu.id for cpu in topology.cpus if getattr(cpu, kind) == number]
    if not cpus:
        known = sorted({getattr(cpu, kind) for cpu in topology.cpus} - {None})
        what = "L3 cache" if kind == "l3" else "NUMA node"
        there = f"there are CPUs in {kind}:{format_cpu_order(known)}" if known else f"no {what} is known here"
        raise InputError(f"no online CPU is in {kind}:{number}; {there}")
    return sorted(cpus, key=lambda cpu: (topology.core_of[cpu].index(cpu), cpu))
