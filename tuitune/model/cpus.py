"""Sets of CPUs in the kernel's two notations: lists (0-3,8) and masks (10f)."""

import re
from collections.abc import Iterable
from functools import lru_cache

from tuitune.model.errors import InputError

CpuSet = frozenset[int]

# The largest NR_CPUS that a kernel can be built with.
MAX_CPUS = 8192

_RANGE = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9}))?")
_MASK_WORD = re.compile(r"0[0-9]{2,}")


def parse_cpu_order(text: str) -> tuple[int, ...]:
    """The CPUs of a list, in the order written and without repeats."""
    cpus: list[int] = []
    parts = re.sub(r" ?[-–] ?", "-", " ".join(text.split())).replace(",", " ").split()
    for part in dict.fromkeys(parts):
        bounds = _RANGE.fullmatch(part)
        if not bounds:
            raise InputError(f"{text.strip()[:40]!r} is not a CPU list; write it like 2 or 0-3,8")
        if _MASK_WORD.fullmatch(part):
            raise InputError(f"{text.strip()[:40]!r} looks like a mask; write a CPU list, like 2 or 0-3,8")
        first, last = int(bounds[1]), int(bounds[2] or bounds[1])
        if first > last:
            raise InputError(f"the CPU range {part} is reversed; did you mean {last}-{first}?")
        if last >= MAX_CPUS:
            raise InputError(f"there is no CPU {last}: Linux numbers CPUs from 0 to at most {MAX_CPUS - 1}")
        cpus += range(first, last + 1)
        if len(cpus) > 2 * MAX_CPUS:
            raise InputError("the CPU list names the same CPUs over and over")
    return tuple(dict.fromkeys(cpus))


# Thousands of IRQs and threads share a few masks, so they also share the sets.
@lru_cache(maxsize=2048)
def parse_cpus(text: str) -> CpuSet:
    return frozenset(parse_cpu_order(text))


def format_cpu_order(cpus: Iterable[int]) -> str:
    runs: list[list[int]] = []
    for cpu in cpus:
        if runs and cpu == runs[-1][1] + 1:
            runs[-1][1] = cpu
        else:
            runs.append([cpu, cpu])
    return ",".join(str(first) if first == last else f"{first}-{last}" for first, last in runs)


@lru_cache(maxsize=2048)
def _format_set(cpus: CpuSet) -> str:
    return format_cpu_order(sorted(cpus))


def format_cpus(cpus: Iterable[int]) -> str:
    return _format_set(frozenset(cpus))


@lru_cache(maxsize=2048)
def parse_mask(text: str) -> CpuSet:
    """Reads the kernel's masks and hwloc's, whose words have 0x in front and may be empty."""
    words = reversed([int(word or "0", 16) for word in text.strip().split(",")])
    return frozenset(
        32 * index + bit for index, word in enumerate(words) for bit in range(word.bit_length()) if word >> bit & 1
    )


def format_mask(cpus: Iterable[int]) -> str:
    digits = f"{sum(1 << cpu for cpu in set(cpus)):x}"
    return ",".join(digits[max(0, end - 8) : end] for end in reversed(range(len(digits), 0, -8)))
