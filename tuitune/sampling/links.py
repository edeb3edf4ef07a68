"""Notices that an interface has changed, from files that cost its driver nothing."""

from tuitune.model.inventory import Inventory
from tuitune.sampling.rota import Rota
from tuitune.system.files import Files

_NET = "/sys/class/net"
_PORTS_A_TICK = 16
_OTHERS_A_TICK = 8


class LinkWatch:
    def __init__(self, files: Files) -> None:
        self._files = files
        self._states: dict[str, object] = {}
        self._ports, self._others = Rota(_PORTS_A_TICK), Rota(_OTHERS_A_TICK)

    def remember(self) -> None:
        """Comes before a discovery, so that a change during it is noticed afterwards."""
        self._states = {name: self._state(name) for name in self._files.names(_NET)}

    def has_changed(self, inventory: Inventory) -> bool:
        if set(self._files.names(_NET)) != self._states.keys():
            return True
        ports = [nic.name for nic in inventory.nics if nic.kind in ("port", "bond")]
        others = [nic.name for nic in inventory.nics if nic.kind not in ("port", "bond")]
        turn = (*self._ports.take(ports), *self._others.take(others))
        return any(self._state(name) != self._states[name] for name in turn if name in self._states)

    def _state(self, name: str) -> object:
        # carrier_changes shows a flap between two ticks, after which some drivers reset their IRQs' affinity.
        # The queues show a channel change where the driver keeps its IRQs, as mlx5 does.
        directory = f"{_NET}/{name}"
        texts = [self._files.text(f"{directory}/{file}") for file in ("operstate", "carrier_changes", "mtu")]
        active_port = self._files.text(f"{directory}/bonding/active_slave")
        return (
            texts,
            active_port,
            self._files.link(f"{directory}/master"),
            len(self._files.names(f"{directory}/queues")),
        )
