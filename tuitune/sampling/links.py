"""Notices that an interface has changed, from files that cost its driver nothing."""

from tuitune.discover.net.link_state import link_state
from tuitune.discover.sysfs import NET_DIR
from tuitune.model.inventory import Inventory
from tuitune.sampling.round_robin import RoundRobin
from tuitune.system.files import Files

_PORTS_A_TICK = 16
_OTHERS_A_TICK = 8


class LinkWatch:
    def __init__(self, files: Files) -> None:
        self._files = files
        self._states: dict[str, object] = {}
        self._ports, self._others = RoundRobin(_PORTS_A_TICK), RoundRobin(_OTHERS_A_TICK)

    def remember(self) -> None:
        """Comes before a discovery, so that a change during it is noticed afterwards."""
        self._states = {name: link_state(self._files, name) for name in self._files.names(NET_DIR)}

    def has_changed(self, inventory: Inventory) -> bool:
        if set(self._files.names(NET_DIR)) != self._states.keys():
            return True
        ports = [nic.name for nic in inventory.nics if nic.kind in ("port", "bond")]
        others = [nic.name for nic in inventory.nics if nic.kind not in ("port", "bond")]
        turn = (*self._ports.take(ports), *self._others.take(others))
        return any(link_state(self._files, name) != self._states[name] for name in turn if name in self._states)
