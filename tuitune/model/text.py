"""Names and counts, for labels and error messages."""

import re


def printable(name: str) -> str:
    """An untrusted name with control characters spelled out, so that no terminal obeys them."""
    if name.isprintable():
        return name
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in name)


def binary_size(size: int) -> str:
    unit = min(max(size.bit_length() - 1, 0) // 10, 3)
    return f"{size / 1024**unit:.4g} {('B', 'KiB', 'MiB', 'GiB')[unit]}"


def rough_size(size: int) -> str:
    """To two or three digits: 7.8 GiB, 512 MiB."""
    unit = min(max(size.bit_length() - 1, 0) // 10, 4)
    number = size / 1024**unit
    return f"{round(number, 1 if number < 100 else 0):g} {('B', 'KiB', 'MiB', 'GiB', 'TiB')[unit]}"


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def natural_key(name: str) -> list[str]:
    """Sorts eth2 before eth10."""
    return [part.zfill(20) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", name))]
