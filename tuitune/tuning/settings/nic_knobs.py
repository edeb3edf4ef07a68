"""The knobs of a network interface."""

import errno
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from tuitune.model.cpus import CpuSet, format_cpus, format_mask, parse_cpus, parse_mask
from tuitune.system.base import System
from tuitune.tuning.knob import Knob, Value, VanishedError

CHANNELS = ("combined", "rx-channels", "tx-channels")
LINK_SECONDS = 30

_POLL_SECONDS = 0.1
_LACP_SECONDS = 10
_COLLECTING_AND_DISTRIBUTING = 0x30
# Drivers report a lost link from a work queue, a moment after the call that reset it has returned.
_SETTLE_SECONDS = 0.5


def nic_folder(system: System, nic: str) -> str:
    folder = f"/sys/class/net/{nic}"
    if not system.files.exists(folder):
        raise VanishedError(nic)
    return folder


def wait_until(system: System, condition: Callable[[], bool], seconds: float) -> bool:
    deadline = system.now() + seconds
    while not condition():
        if system.now() >= deadline:
            return False
        system.sleep(_POLL_SECONDS)
    return True


@contextmanager
def link_returning(system: System, nic: str, *, insist: bool = True) -> Iterator[None]:
    """Waits for a link that was up, so that the next port of a bond is not reset while this one is down."""
    folder = nic_folder(system, nic)

    def is_up() -> bool:
        in_bond = system.files.text(f"{folder}/bonding_slave/mii_status")
        return system.files.integer(f"{folder}/carrier") == 1 and in_bond in (None, "up")

    def is_aggregated() -> bool:
        state = system.files.integer(f"{folder}/bonding_slave/ad_actor_oper_port_state") or 0
        return state & _COLLECTING_AND_DISTRIBUTING == _COLLECTING_AND_DISTRIBUTING

    was_up, was_aggregated = is_up(), is_aggregated()
    yield
    if was_up:
        system.sleep(_SETTLE_SECONDS)
        if not wait_until(system, is_up, LINK_SECONDS) and insist:
            raise OSError(errno.ENOLINK, f"the link of {nic} did not return within {LINK_SECONDS} s")
    if was_aggregated and is_up():
        # No error: the bond may have chosen another aggregator meanwhile, and then this port is its standby.
        wait_until(system, is_aggregated, _LACP_SECONDS)


@dataclass(frozen=True)
class ResettingKnob(Knob):
    """A link that stays down fails an apply. It never stops a revert."""

    nic: str

    def write(self, system: System, value: Value) -> None:
        self._set(system, value, insist=True)

    def restore(self, system: System, original: Value) -> None:
        self._set(system, original, insist=False)

    @abstractmethod
    def _set(self, system: System, value: Value, *, insist: bool) -> None: ...


def _ethtool(system: System, nic: str) -> Mapping[str, int]:
    nic_folder(system, nic)
    return system.network.ethtool(nic).values


def _ethtool_value(system: System, nic: str, name: str) -> int:
    value = _ethtool(system, nic).get(name)
    if value is None:
        raise VanishedError(f"{nic} {name}")
    return value


def _explain_ethtool(error: OSError) -> str | None:
    reasons = {errno.EOPNOTSUPP: "not supported by this driver", errno.EINVAL: "the driver does not take this value"}
    return reasons.get(error.errno or 0)


@dataclass(frozen=True)
class Coalescing(Knob):
    kind = "coalescing"
    nic: str
    name: str

    def read(self, system: System) -> Value:
        return _ethtool_value(system, self.nic, self.name)

    def write(self, system: System, value: Value) -> None:
        nic_folder(system, self.nic)
        system.control.set_ethtool(self.nic, {self.name: value})

    def show(self, value: Value) -> str:
        return super().show(bool(value) if self.name.startswith("adaptive") else value)

    def explain(self, error: OSError) -> str | None:
        return _explain_ethtool(error)


@dataclass(frozen=True)
class Ring(ResettingKnob):
    kind = "ring"
    name: str

    def read(self, system: System) -> Value:
        return _ethtool_value(system, self.nic, self.name)

    def explain(self, error: OSError) -> str | None:
        return _explain_ethtool(error)

    def _set(self, system: System, value: Value, *, insist: bool) -> None:
        with link_returning(system, self.nic, insist=insist):
            system.control.set_ethtool(self.nic, {self.name: value})


def channels_of(ethtool: Mapping[str, int]) -> dict[str, int]:
    return {name: ethtool[name] for name in CHANNELS if name in ethtool}


@dataclass(frozen=True)
class Channels(ResettingKnob):
    """All three counts at once: a driver may refuse every state between two valid ones."""

    kind = "channels"

    def read(self, system: System) -> Value:
        return channels_of(_ethtool(system, self.nic))

    def show(self, value: Value) -> str:
        if value.keys() == {"combined"}:
            return str(value["combined"])
        return ", ".join(f"{count} {name.removesuffix('-channels')}" for name, count in value.items() if count)

    def explain(self, error: OSError) -> str | None:
        if error.errno == errno.EINVAL:
            return "the driver does not take these counts, or an RSS table or ntuple rule names a queue that would go"
        return _explain_ethtool(error)

    def _set(self, system: System, value: Value, *, insist: bool) -> None:
        with link_returning(system, self.nic, insist=insist):
            system.control.set_ethtool(self.nic, value)


@dataclass(frozen=True)
class Mtu(ResettingKnob):
    kind = "mtu"

    def read(self, system: System) -> Value:
        return system.files.integer(f"{nic_folder(system, self.nic)}/mtu")

    def explain(self, error: OSError) -> str | None:
        is_the_value = error.errno in (errno.EINVAL, errno.ERANGE)
        return "the driver, or the interface beneath, does not take this MTU" if is_the_value else None

    def _set(self, system: System, value: Value, *, insist: bool) -> None:
        # A bond would reset all its ports at once.
        ports = (system.files.text(f"{nic_folder(system, self.nic)}/bonding/slaves") or "").split()
        for nic in (*ports, self.nic):
            if Mtu(nic).read(system) != value:
                with link_returning(system, nic, insist=insist):
                    system.control.set_mtu(nic, value)


def steering_of(masks: Mapping[int, CpuSet]) -> dict[str, str]:
    return {str(queue): format_cpus(cpus) for queue, cpus in sorted(masks.items()) if cpus}


@dataclass(frozen=True)
class Steering(Knob):
    """RPS or XPS: a CPU list for each queue that has one."""

    kind = "steering"
    nic: str
    name: str

    def read(self, system: System) -> Value:
        masks = {queue: system.files.text(path) for queue, path in self._paths(system).items()}
        return steering_of({queue: parse_mask(mask) for queue, mask in masks.items() if mask})

    def write(self, system: System, value: Value) -> None:
        found = self.read(system)
        for queue, path in self._paths(system).items():
            if (cpus := value.get(str(queue), "")) != found.get(str(queue), ""):
                system.control.write(path, format_mask(parse_cpus(cpus)))

    def is_halfway(self, original: Value, wanted: Value, found: Value) -> bool:
        queues = {*original, *wanted, *found}
        return all(found.get(queue) in (original.get(queue), wanted.get(queue)) for queue in queues)

    def show(self, value: Value) -> str:
        lists = set(value.values())
        cpus = format_cpus(cpu for text in lists for cpu in parse_cpus(text))
        return f"spread {cpus}" if len(lists) > 1 else cpus or "off"

    def explain(self, error: OSError) -> str | None:
        return "RPS cannot use isolated CPUs" if (error.errno, self.name) == (errno.EINVAL, "rps") else None

    def _paths(self, system: System) -> dict[int, str]:
        folder, prefix = f"{nic_folder(system, self.nic)}/queues", "rx-" if self.name == "rps" else "tx-"
        queues = sorted(int(name[3:]) for name in system.files.names(folder) if name.startswith(prefix))
        return {queue: f"{folder}/{prefix}{queue}/{self.name}_cpus" for queue in queues}
