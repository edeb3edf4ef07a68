"""What a NIC driver's name for an IRQ says about its interface and queue. Exported scripts use the same table."""

import re
from collections.abc import Collection
from functools import cache
from typing import Literal, NamedTuple

Direction = Literal["rx", "tx"]


class Naming(NamedTuple):
    template: str  # {queue} is digits, {nic} an interface's name when the IRQ was requested, {any} any text
    direction: Direction | None = None
    family: str | None = None  # set where the number needs more than the name to become a queue's
    is_vague: bool = False  # other devices name their IRQs like this too


class QueueName(NamedTuple):
    queue: int
    direction: Direction | None = None
    nic: str | None = None
    family: str | None = None


# The first that matches wins.
NAMINGS = (
    Naming("mlx5_comp{queue}@{any}", family="mlx5"),
    Naming("mlx5_comp{queue}", family="mlx5"),
    Naming("mlx5_combined{queue}@{any}", family="mlx5"),
    Naming("mlx4-{queue}@{any}", family="mlx4"),
    Naming("mlx4-comp-{queue}@{any}"),
    Naming("mana_q{queue}@{any}"),
    Naming("gve-ntfy-blk{queue}@{any}", family="gve"),
    Naming("virtio{any}-input.{queue}", "rx", "virtio"),
    Naming("virtio{any}-output.{queue}", "tx", "virtio"),
    Naming("{nic}-TxRx-{queue}"),
    Naming("hns3-{any}-TxRx-{queue}", family="hns3"),
    Naming("idpf-{any}-TxRx-{queue}"),
    Naming("ionic-{nic}-L0-rx{queue}"),
    Naming("ionic-{nic}-L0-tx{queue}", "tx"),
    Naming("{nic}-Tx-Rx-{queue}"),
    Naming("{nic}-txrx-{queue}", family="tg3"),
    Naming("{nic}-rxtx-{queue}"),
    Naming("{nic}-fp-{queue}"),
    Naming("{nic}-rx-{queue}", "rx"),
    Naming("{nic}-tx-{queue}", "tx"),
    Naming("{nic}-Rx-{queue}", "rx"),
    Naming("{nic}-Tx-{queue}", "tx"),
    Naming("{nic}:rx-{queue}", "rx"),
    Naming("{nic}:tx-{queue}", "tx"),
    Naming("{nic}-q{queue}-rx", "rx"),
    Naming("{nic}-q{queue}-tx", "tx"),
    Naming("{nic}-q{queue}", is_vague=True),
    Naming("{nic}-Rx{queue}", is_vague=True),
    Naming("{nic}-rxq{queue}", "rx", is_vague=True),
    Naming("{nic}-rx{queue}", "rx", is_vague=True),
    Naming("{nic}-tx{queue}", "tx", is_vague=True),
    Naming("{nic} (queue {queue})", is_vague=True),
    Naming("{nic}-{queue}", is_vague=True),
)
# A name that holds one of these is no data queue's, whatever else it looks like.
CONTROL_WORDS = (
    ":fdir",
    ":ctrl",
    ":misc",
    ":mbx",
    "-xdp-",
    "async",
    "-mgmnt",
    "-config",
    "Mailbox",
    "mana_hwc",
    "ocrdma",
)

_FIELDS = {
    "queue": r"(?P<queue>[0-9]{1,5})",
    "nic": r"(?:(?:i40e|i40evf|iavf|ice|idpf)-)?(?P<nic>[^\s:/]{1,15})",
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
                return QueueName(int(found["queue"]), naming.direction, nic, naming.family)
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
