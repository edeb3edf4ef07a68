"""A value belongs to a port, so each use first finds the name and the namespace that the port has now."""

import errno
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial, wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from tuitune.discover.net.port_identity import read_driver, read_identities, read_identity
from tuitune.discover.sysfs import NET_DIR
from tuitune.model.port_identity import PortIdentity
from tuitune.settings.knobs.base import Knob, UnidentifiedError, VanishedError
from tuitune.system.base import System

Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")
AnyPortKnob = TypeVar("AnyPortKnob", bound="PortKnob")


@dataclass(frozen=True)
class PortKnob(Knob):
    port: PortIdentity

    @classmethod
    def from_journal(cls, fields: dict[str, Any]) -> Self:
        # Version 1 has only the name, as `nic` or `pf`.
        name = fields.pop("nic", None) or fields.pop("pf", None)
        return cls(PortIdentity(name) if name else PortIdentity(**fields.pop("port")), **fields)


def at_port(
    method: Callable[Concatenate[AnyPortKnob, System, str, Arguments], Result],
) -> Callable[Concatenate[AnyPortKnob, System, Arguments], Result]:
    """Runs a knob's method in its port's namespace, with the port's present name after `system`."""

    @wraps(method)
    def located(knob: AnyPortKnob, system: System, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        return with_port(system, knob.port, lambda nic: method(knob, system, nic, *args, **kwargs))

    return located


def with_port(system: System, port: PortIdentity, work: Callable[[str], Result]) -> Result:
    """Raises VanishedError only where the port is known to be gone."""
    if port.is_only_a_name:
        if system.files.strict.names(f"{NET_DIR}/{port.name}"):
            return work(port.name)
        raise UnidentifiedError(f"no interface is named {port.name} now; if it was renamed, give it back that name")
    named = read_identity(system, port.name)
    if named == port and named and named.index == port.index:
        return work(port.name)
    if name := _name_among(system, port, read_identities(system)):
        return work(name)
    for way_in, others in other_namespaces(system, partial(read_identities, system), first=port.namespace):
        if name := _name_among(system, port, others):
            return system.inside(way_in, partial(work, name))
    driver = read_driver(system.files, port.device) if port.device else None
    if driver and driver == port.driver:
        raise OSError(errno.ENODEV, "its device is there, but its interface is in no namespace that can be entered")
    if driver and port.index is None:
        raise UnidentifiedError(f"no interface of its device can be told to be {port.name}")
    raise VanishedError(port.name)


def other_namespaces(system: System, read: Callable[[], Result], first: str = "") -> Iterator[tuple[str, Result]]:
    """The way into each, with what `read` gives there."""
    here, ways_in = system.namespace(), system.namespaces()
    for namespace in sorted(ways_in.keys() - {here}, key=lambda namespace: namespace != first):
        # It may have ended with its last process.
        with suppress(FileNotFoundError):
            yield ways_in[namespace], system.inside(ways_in[namespace], read)


def identify(system: System, nic: str) -> PortIdentity:
    return read_identity(system, nic) or PortIdentity(nic)


def _name_among(system: System, port: PortIdentity, present: list[PortIdentity]) -> str | None:
    if port.device is None:
        return next((other.name for other in present if other == port or _has_moved(port, other)), None)
    # Version 1 of the journal tells at most the PCI function, and a virtio port hangs below that.
    device = f"{system.files.resolve(port.device)}/"
    on_device = [other for other in present if f"{other.device}/".startswith(device)]
    alike = [other for other in on_device if port.slot in (None, other.slot)]
    if len(alike) == 1:
        return alike[0].name
    same = (other for other in on_device if (other.index == port.index if port.index else other.name == port.name))
    return next((other.name for other in same), None)


def _has_moved(port: PortIdentity, other: PortIdentity) -> bool:
    """A virtual interface keeps its parent in another namespace, and its index unless that is taken there."""
    if other.device or other.namespace == port.namespace or other.parent != port.parent:
        return False
    likenesses = (other.index == port.index, other.name == port.name)
    return any(likenesses) if port.parent else all(likenesses)
