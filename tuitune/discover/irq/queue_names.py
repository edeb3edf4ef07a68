"""What a NIC driver's name for an IRQ says about its interface and queue."""

import re
from collections.abc import Collection
from functools import cache
from typing import NamedTuple

from tuitune.model.devices import Direction
from tuitune.model.drivers import CONTROL_WORDS, DRIVERS, NAMINGS, Naming


class QueueName(NamedTuple):
    queue: int
    direction: Direction | None = None
    nic: str | None = None
    naming: Naming = Naming("")


_PREFIXES = "|".join(name for name, driver in DRIVERS.items() if driver.prefixes_irq_names)
_FIELDS = {
    "queue": r"(?P<queue>[0-9]{1,5})",
    "nic": rf"(?:(?:{_PREFIXES})-)?(?P<nic>[^\s:/]{{1,15}})",
    "any": r".*",
}
_USUAL_NAME = re.compile(
    r"(?:eth|em|ib|lan|wan|nic|net)[0-9]\w{0,11}|p[0-9]+p[0-9]\w{0,9}|(?:en[dopsxPX]|ib[ops])[0-9a-f]\w{0,11}"
)


def parse_queue_name(name: str, *, is_nic: bool = False, ports: Collection[str] = ()) -> QueueName | None:
    """None for a control vector, and for an IRQ that is no NIC's. `is_nic` says that sysfs has shown it to be one."""
    if is_control_name(name):
        return None
    for naming, pattern in _patterns():
        if found := pattern.fullmatch(name):
            nic = found.groupdict().get("nic")
            if not naming.is_vague or nic in ports or _is_likely_interface(nic or "", is_nic):
                return QueueName(int(found["queue"]), naming.direction, nic, naming)
    return None


def is_control_name(name: str) -> bool:
    return any(word in name for word in CONTROL_WORDS)


def is_usual_interface_name(name: str) -> bool:
    """Whether the kernel, udev or biosdevname would call an interface this."""
    return _USUAL_NAME.fullmatch(name) is not None


def _is_likely_interface(name: str, is_nic: bool) -> bool:
    """A NIC's other vectors put their job before the number: eth0-event-4, bnxt_qplib_nq-0."""
    return name.isalnum() if is_nic else is_usual_interface_name(name)


@cache
def _patterns() -> list[tuple[Naming, re.Pattern[str]]]:
    escaped = ((naming, re.sub(r"[.()]", r"\\\g<0>", naming.template)) for naming in NAMINGS)
    return [(naming, re.compile(template.format_map(_FIELDS))) for naming, template in escaped]
