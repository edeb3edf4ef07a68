"""The knobs of a network interface."""

import errno
import os
from abc import abstractmethod
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field

from tuitune.discover.sysfs import NET_DIR
from tuitune.model.cpus import CpuSet, format_cpus, format_mask, parse_cpus, parse_mask
from tuitune.model.ethtool import CHANNEL_GROUP, FIELDS, governed_by, settable_coalescing, values_in
from tuitune.model.port_identity import PortIdentity
from tuitune.settings.knobs.base import Kept, Value
from tuitune.settings.knobs.irq_affinity import movable_vectors
from tuitune.settings.knobs.net.base import PortKnob, at_port
from tuitune.settings.knobs.net.bond import bond_state
from tuitune.settings.knobs.net.driver_state import QueueCoalescing, RssTable, count_queues, make_room_in_rss_table
from tuitune.settings.knobs.net.link_wait import link_returning
from tuitune.settings.knobs.net.port_files import QueueFiles
from tuitune.settings.knobs.net.port_threads import PortThreads
from tuitune.system.base import System


def queue_state(system: System, port: PortIdentity) -> Kept:
    """What may be lost whenever a driver rebuilds its queues."""
    irqs = movable_vectors(system, port.device) if port.device and port.driver else []
    return [
        (RssTable(port), f"{port.name} RSS table"),
        (QueueFiles(port), f"{port.name} queues"),
        (QueueCoalescing(port), f"{port.name} coalescing"),
        (PortThreads(port), f"{port.name} threads"),
        *((irq, f"{port.name} vector {irq.index}") for irq in irqs),
        *bond_state(system, port),
    ]


def coalescing_state(system: System, nic: str, port: PortIdentity) -> Kept:
    names = settable_coalescing(read_ethtool(system, nic))
    return [(Coalescing(port, name), f"{port.name} {name}") for name in names]


def why_queues_must_stay(system: System, nic: str) -> str | None:
    queues = range(count_queues(system, nic, "tx"))
    classes = {system.files.text(f"{NET_DIR}/{nic}/queues/tx-{queue}/traffic_class") for queue in queues}
    if classes - {None, "", "0"}:
        return f"the kernel would drop the traffic classes of {nic}; remove its mqprio or taprio qdisc first"
    return None


def read_ethtool(system: System, nic: str) -> Mapping[str, int]:
    answer = system.network.ethtool(nic)
    if answer.failure:
        raise OSError(answer.failure, f"ethtool's values cannot be read: {os.strerror(answer.failure)}")
    return answer.values


def _ethtool_value(system: System, nic: str, name: str) -> int:
    value = read_ethtool(system, nic).get(name)
    if value is None:
        raise OSError(errno.ENODATA, "the driver does not report it")
    return value


def _explain_ethtool(error: OSError) -> str | None:
    return "the driver does not take this value" if error.errno == errno.EINVAL else None


@dataclass(frozen=True)
class ResettingKnob(PortKnob):
    """A link that stays down fails an apply. It never stops a revert."""

    def write(self, system: System, value: Value) -> None:
        self._set(system, value, insist=True)

    def restore(self, system: System, original: Value) -> None:
        self._set(system, original, insist=False)

    @abstractmethod
    def _set(self, system: System, value: Value, /, *, insist: bool) -> None: ...


@dataclass(frozen=True)
class Coalescing(ResettingKnob):
    kind = "coalescing"
    name: str
    may_reset: bool = field(default=False, compare=False)  # this driver restarts the port for some values

    @at_port
    def read(self, system: System, nic: str) -> Value:
        return _ethtool_value(system, nic, self.name)

    @at_port
    def side_effects(self, system: System, nic: str, wanted: Value) -> Kept:
        # mlx5 resets its timers when adaptive coalescing is switched.
        timers = governed_by(self.name, read_ethtool(system, nic)) if self._is_switch else []
        kept: Kept = [(Coalescing(self.port, name), f"{nic} {name}") for name in timers]
        return kept + (
            queue_state(system, self.port) if self.may_reset else [(QueueCoalescing(self.port), f"{nic} coalescing")]
        )

    def show(self, value: Value) -> str:
        return super().show(bool(value) if self._is_switch else value)

    def explain(self, error: OSError) -> str | None:
        return _explain_ethtool(error)

    @property
    def _is_switch(self) -> bool:
        return FIELDS[self.name].role == "switch"

    @at_port
    def _set(self, system: System, nic: str, value: Value, *, insist: bool) -> None:
        with link_returning(system, nic, insist=insist) if self.may_reset else nullcontext():
            system.control.set_ethtool(nic, {self.name: value})


@dataclass(frozen=True)
class Ring(ResettingKnob):
    kind = "ring"
    name: str

    @at_port
    def read(self, system: System, nic: str) -> Value:
        return _ethtool_value(system, nic, self.name)

    def side_effects(self, system: System, wanted: Value) -> Kept:
        return queue_state(system, self.port)

    def explain(self, error: OSError) -> str | None:
        return _explain_ethtool(error)

    @at_port
    def _set(self, system: System, nic: str, value: Value, *, insist: bool) -> None:
        with link_returning(system, nic, insist=insist):
            system.control.set_ethtool(nic, {self.name: value})


def channels_of(ethtool: Mapping[str, int]) -> dict[str, int]:
    return values_in(CHANNEL_GROUP, ethtool)


@dataclass(frozen=True)
class Channels(ResettingKnob):
    """All three counts at once: a driver may refuse every state between two valid ones."""

    kind = "channels"

    @at_port
    def read(self, system: System, nic: str) -> Value:
        if not (channels := channels_of(read_ethtool(system, nic))):
            raise OSError(errno.ENODATA, "the driver does not report them")
        return channels

    @at_port
    def side_effects(self, system: System, nic: str, wanted: Value) -> Kept:
        return coalescing_state(system, nic, self.port) + queue_state(system, self.port)

    @at_port
    def why_irreversible(self, system: System, nic: str, wanted: Value) -> str | None:
        return why_queues_must_stay(system, nic)

    @at_port
    def restore(self, system: System, nic: str, original: Value) -> None:
        try:
            self._set(system, original, insist=False)
        except OSError as error:
            if not make_room_in_rss_table(system, nic, error):
                raise
            self._set(system, original, insist=False)

    def show(self, value: Value) -> str:
        if value.keys() == {"combined"}:
            return str(value["combined"])
        return ", ".join(f"{count} {FIELDS[name].argument}" for name, count in value.items() if count)

    def explain(self, error: OSError) -> str | None:
        if error.errno == errno.EINVAL:
            return "the driver does not take these counts, or an RSS table or ntuple rule names a queue that would go"
        return None

    @at_port
    def _set(self, system: System, nic: str, value: Value, *, insist: bool) -> None:
        with link_returning(system, nic, insist=insist):
            system.control.set_ethtool(nic, value)


def steering_of(masks: Mapping[int, CpuSet]) -> dict[str, str]:
    return {str(queue): format_cpus(cpus) for queue, cpus in sorted(masks.items()) if cpus}


@dataclass(frozen=True)
class Steering(PortKnob):
    """RPS or XPS: a CPU list for each queue that has one."""

    kind = "steering"
    name: str

    @at_port
    def read(self, system: System, nic: str) -> Value:
        masks = {queue: system.files.strict.text(path) for queue, path in self._paths(system, nic).items()}
        return steering_of({queue: parse_mask(mask) for queue, mask in masks.items() if mask})

    @at_port
    def write(self, system: System, nic: str, value: Value) -> None:
        found = self.read(system)
        for queue, path in self._paths(system, nic).items():
            if (cpus := value.get(str(queue), "")) != found.get(str(queue), ""):
                system.control.write(path, format_mask(parse_cpus(cpus)))

    @at_port
    def is_kernels_version_of(self, system: System, nic: str, value: Value, found: Value) -> bool:
        """A queue that has gone needs no mask."""
        queues = self._paths(system, nic)
        return bool({queue: cpus for queue, cpus in value.items() if int(queue) in queues} == found)

    def is_halfway(self, original: Value, wanted: Value, found: Value) -> bool:
        queues = {*original, *wanted, *found}
        return all(found.get(queue) in (original.get(queue), wanted.get(queue)) for queue in queues)

    def show(self, value: Value) -> str:
        lists = set(value.values())
        cpus = format_cpus(cpu for text in lists for cpu in parse_cpus(text))
        return f"spread {cpus}" if len(lists) > 1 else cpus or "off"

    def explain(self, error: OSError) -> str | None:
        return "RPS cannot use isolated CPUs" if (error.errno, self.name) == (errno.EINVAL, "rps") else None

    def _paths(self, system: System, nic: str) -> dict[int, str]:
        direction = "rx" if self.name == "rps" else "tx"
        queues = range(count_queues(system, nic, direction))
        return {queue: f"{NET_DIR}/{nic}/queues/{direction}-{queue}/{self.name}_cpus" for queue in queues}
