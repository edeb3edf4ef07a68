"""Waiting for a port to come back from a reset."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

from tuitune.discover.sysfs import NET_DIR
from tuitune.system.base import System

LINK_SECONDS = 30

_LACP_SECONDS = 10
_COLLECTING_AND_DISTRIBUTING = 0x30
# Drivers report a lost link from a work queue, a moment after the call that reset it has returned.
_SETTLE_SECONDS = 0.5


@contextmanager
def link_returning(system: System, nic: str, *, insist: bool = True) -> Iterator[None]:
    """Waits for a link that was up, so that the next port of a bond is not reset while this one is down."""
    folder = f"{NET_DIR}/{nic}"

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
        if not system.wait_until(is_up, LINK_SECONDS) and insist:
            raise OSError(errno.ENOLINK, f"the link of {nic} did not return within {LINK_SECONDS} s")
    if was_aggregated and is_up():
        # No error: the bond may have chosen another aggregator meanwhile, and then this port is its standby.
        system.wait_until(is_aggregated, _LACP_SECONDS)
