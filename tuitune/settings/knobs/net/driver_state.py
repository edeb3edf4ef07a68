"""What a driver holds for a port, saved around a change that makes it start afresh."""

import errno
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from tuitune.discover.sysfs import NET_DIR
from tuitune.model.ethtool import FIELDS, settable_coalescing
from tuitune.settings.knobs.base import Value
from tuitune.settings.knobs.file_table import TableKnob
from tuitune.settings.knobs.net.base import PortKnob, at_port
from tuitune.system.base import System

_DIRECTIONS = ("rx", "tx")


def count_queues(system: System, nic: str, direction: str) -> int:
    return sum(name.startswith(direction) for name in system.files.strict.names(f"{NET_DIR}/{nic}/queues"))


def _round_robin(queues: int, size: int) -> list[int]:
    return [place % queues for place in range(size)]


def _is_even(table: Sequence[int], queues: int) -> bool:
    """As the kernel fills a table that nobody has set, or as igb does."""
    in_blocks = [place * queues // len(table) for place in range(len(table))]
    return bool(queues) and table in (_round_robin(queues, len(table)), in_blocks)


@dataclass(frozen=True)
class RssTable(PortKnob):
    """Written only where the driver has replaced it, since a table that was never set follows the channels."""

    kind = "rss-table"

    @at_port
    def read(self, system: System, nic: str) -> Value:
        return system.network.rss_table(nic)

    @at_port
    def write(self, system: System, nic: str, value: Value) -> None:
        if value == _round_robin(count_queues(system, nic, "rx") or 1, len(value)):
            with suppress(OSError):
                system.control.set_rss_table(nic, [])
        if self.read(system) != value:
            system.control.set_rss_table(nic, value)

    @at_port
    def original(self, system: System, nic: str) -> Value:
        return {"table": self.read(system), "queues": count_queues(system, nic, "rx")}

    def value_of(self, original: Value) -> Value:
        return original["table"]

    def restore(self, system: System, original: Value) -> None:
        self.write(system, original["table"])

    def reinstate(self, system: System, original: Value) -> None:
        if not _is_even(original["table"], original["queues"]):
            self.restore(system, original)

    def show(self, value: Value) -> str:
        queues = sorted(set(value))
        return f"{len(queues)} queues" if len(queues) > 4 else f"queue {', '.join(map(str, queues))}"


def make_room_in_rss_table(system: System, nic: str, error: OSError) -> bool:
    """Once a table has been set, the kernel keeps every queue in it, even after the driver has refilled it."""
    table = system.network.rss_table(nic) if error.errno == errno.EINVAL else []
    if not (table and _is_even(table, count_queues(system, nic, "rx"))):
        return False
    system.control.set_rss_table(nic, [])
    return True


@dataclass(frozen=True)
class QueueCoalescing(PortKnob, TableKnob):
    """What `ethtool --per-queue` sets, under names such as "queue 3 rx-usecs"."""

    kind = "queue-coalescing"

    @at_port
    def read(self, system: System, nic: str) -> Value:
        values: dict[str, int] = {}
        for queue in range(max(count_queues(system, nic, direction) for direction in _DIRECTIONS)):
            if not (own := system.network.queue_coalescing(nic, queue)):
                break
            values |= {f"queue {queue} {name}": value for name, value in settable_coalescing(own).items()}
        return values

    @at_port
    def write(self, system: System, nic: str, value: Value) -> None:
        now = self.read(system)
        # Some drivers take a delay only while adaptive coalescing is off.
        for key in sorted(value, key=lambda key: FIELDS[key.split()[-1]].role != "switch"):
            _, queue, name = key.split()
            if now.get(key) != value[key] and f"queue {queue} adaptive-rx" in now:
                system.control.set_queue_coalescing(nic, int(queue), {name: value[key]})


@dataclass(frozen=True)
class DriverOptions(PortKnob, TableKnob):
    kind = "driver-options"

    @at_port
    def read(self, system: System, nic: str) -> Value:
        return dict(system.network.driver_options(nic))

    @at_port
    def write(self, system: System, nic: str, value: Value) -> None:
        for name, wanted in self.differing(system, value).items():
            system.control.set_driver_option(nic, name, wanted)

    def show_change(self, before: Value, after: Value) -> tuple[str, str]:
        return "the driver's defaults", "as before"


@dataclass(frozen=True)
class LinkOptions(PortKnob, TableKnob):
    """Its name, its MAC address and its limits for large packets."""

    kind = "link-options"

    @at_port
    def read(self, system: System, nic: str) -> Value:
        return dict(system.network.link_options(nic))

    @at_port
    def write(self, system: System, nic: str, value: Value) -> None:
        differing = self.differing(system, value)
        # A driver may refuse the address, and that must not cost the name.
        address = differing.pop("address", None)
        if differing:
            system.control.set_link(nic, differing)
        if address:
            system.control.set_link(str(differing.get("ifname", nic)), {"address": address})
