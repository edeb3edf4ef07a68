"""ethtool's ioctl. The numbers and structures are those of linux/ethtool.h."""

import errno
import fcntl
import os
import struct
from array import array
from collections.abc import Iterable, Mapping, Sequence

from tuitune.model.ethtool import COALESCING_GROUP, FIELDS, GROUPS, fields_of, values_in

_SIOCETHTOOL = 0x8946
_GPFLAGS, _SPFLAGS = 0x27, 0x28
_GRXCLSRLCNT = 0x2E
_GRXFHINDIR, _SRXFHINDIR = 0x38, 0x39
_GFEATURES, _SFEATURES = 0x3A, 0x3B
_GRSSH, _SRSSH = 0x46, 0x47
_PERQUEUE = 0x4B

_KEEP_THE_TABLE = 0xFFFFFFFF
_RSS_HEADER_WORDS = 6
_FEATURE_BLOCKS = 8
_QUEUE_MASK_WORDS = 128
_PRIVATE_FLAGS, _RSS_KEY, _FEATURES = "private flags", "RSS key", "features"

Words = Sequence[int]


def set_ethtool(nic: str, values: Mapping[str, int]) -> None:
    for group in GROUPS:
        if wanted := values_in(group, values):
            words = _with_values(_call(nic, [group.ioctl_get, *[0] * (group.words - 1)]), wanted)
            _call(nic, [group.ioctl_set, *words[1:]])


def read_rss_table(nic: str) -> list[int]:
    size = _query(nic, [_GRXFHINDIR, 0])
    return list(_call(nic, [_GRXFHINDIR, size[1], *[0] * size[1]])[2:]) if size else []


def set_rss_table(nic: str, table: Sequence[int]) -> None:
    _call(nic, [_SRXFHINDIR, len(table), *table])


def count_ntuple_rules(nic: str) -> int:
    # struct ethtool_rxnfc: four words, then a flow of 42, and then the count.
    answer = _query(nic, [_GRXCLSRLCNT, *[0] * 47])
    return answer[46] if answer else 0


def read_queue_coalescing(nic: str, queue: int) -> dict[str, int]:
    group = COALESCING_GROUP
    words = _query(nic, _for_queue(group.ioctl_get, queue, [0] * group.words))
    return {field.name: words[field.position - group.words] for field in fields_of(group)} if words else {}


def set_queue_coalescing(nic: str, queue: int, values: Mapping[str, int]) -> None:
    group = COALESCING_GROUP
    words = _call(nic, _for_queue(group.ioctl_get, queue, [0] * group.words))[-group.words :]
    _call(nic, _for_queue(group.ioctl_set, queue, _with_values(words, values)))


def read_driver_options(nic: str) -> dict[str, str]:
    """In hexadecimal. Their meaning is the driver's, and holds until it is reloaded."""
    options = {}
    if flags := _query(nic, [_GPFLAGS, 0]):
        options[_PRIVATE_FLAGS] = _as_hex(flags[1:])
    if (sizes := _query(nic, [_GRSSH, 0, 0, 0, 0, 0])) and sizes[3]:
        answer = _call(nic, [_GRSSH, 0, 0, sizes[3], 0, 0, *[0] * -(-sizes[3] // 4)])
        options[_RSS_KEY] = _as_hex(answer[_RSS_HEADER_WORDS:])[: 2 * sizes[3]]
    options[_FEATURES] = _as_hex(available & requested for available, requested in _features(nic))
    return options


def set_driver_option(nic: str, name: str, value: str) -> None:
    data = bytes.fromhex(value)
    words = array("I", data + bytes(-len(data) % 4))
    if name == _PRIVATE_FLAGS:
        _call(nic, [_SPFLAGS, *words])
    elif name == _RSS_KEY:
        _call(nic, [_SRSSH, 0, _KEEP_THE_TABLE, len(data), 0, 0, *words])
    else:
        blocks = zip((available for available, _ in _features(nic)), words, strict=True)
        _call(nic, [_SFEATURES, len(words), *(word for block in blocks for word in block)])


def _with_values(structure: Words, values: Mapping[str, int]) -> Words:
    words = list(structure)
    for name, value in values.items():
        words[FIELDS[name].position] = value
    return words


def _features(nic: str) -> list[tuple[int, int]]:
    """For each 32 offloads, those that can be switched and those that have been asked for."""
    words = _call(nic, [_GFEATURES, _FEATURE_BLOCKS, *[0] * 4 * _FEATURE_BLOCKS])
    return [(words[2 + 4 * block], words[3 + 4 * block]) for block in range(words[1])]


def _for_queue(command: int, queue: int, data: Words) -> Words:
    mask = [0] * _QUEUE_MASK_WORDS
    mask[queue // 32] = 1 << queue % 32
    return [_PERQUEUE, command, *mask, *data]


def _as_hex(words: Iterable[int]) -> str:
    return array("I", words).tobytes().hex()


def _query(nic: str, request: Words) -> Words | None:
    """None where the driver has no such thing."""
    try:
        return _call(nic, request)
    except OSError as error:
        if error.errno in (errno.EOPNOTSUPP, errno.EINVAL):
            return None
        raise


def _call(nic: str, request: Words) -> Words:
    import socket  # noqa: PLC0415

    words = array("I", request)
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as handle:
        fcntl.ioctl(handle, _SIOCETHTOOL, struct.pack("16sP16x", os.fsencode(nic), words.buffer_info()[0]))
    return words
