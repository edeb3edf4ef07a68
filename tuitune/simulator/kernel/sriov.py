"""The virtual functions of one port."""

import errno
import re
from functools import partial

from tuitune.simulator.kernel.pci import ETHERNET, Function
from tuitune.simulator.kernel.ports import CoreWithPorts, Port
from tuitune.simulator.kernel.sysfs import Attribute, Symlink, stored_number
from tuitune.system.files import os_error
from tuitune.system.network import IEEE_802_1Q, VfConfig

_MAX_VLAN = 4095


class Sriov:
    def __init__(self, kernel: CoreWithPorts, port: Port) -> None:
        self.functions: list[Function] = []
        self.lag = "disabled"
        self._kernel = kernel
        self._port = port
        self._configs: list[VfConfig] = []
        address = port.function.address
        self._stem = re.sub(r"np\d+$", "", port.name)
        kernel.files.mount(
            port.function.path,
            {
                "sriov_totalvfs": port.card.total_vfs,
                "sriov_drivers_autoprobe": 1,
                "sriov_numvfs": Attribute(lambda: len(self.functions), lambda text: self.enable(stored_number(text))),
            },
        )
        if port.card.driver == "mlx5_core":
            kernel.system.network.known_eswitch_modes[address] = "switchdev" if port.card.switchdev else "legacy"
            kernel.files.mount(f"/sys/kernel/debug/mlx5/{address}/lag", {"state": Attribute(lambda: self.lag)})
        if port.card.switchdev:
            self._join_switch(port.netdev.path, f"p{address[-1]}")

    def enable(self, count: int) -> None:
        if count > self._port.card.total_vfs:
            raise os_error(errno.ERANGE)
        if count == len(self.functions):
            return
        if count and self.functions:
            raise os_error(errno.EBUSY)
        for number in reversed(range(len(self.functions))):
            self._remove(number)
        self._port.make_room_for_vfs(count)
        for number in range(count):
            self._add(number)
        self._configs = [VfConfig(number) for number in range(count)]
        self._publish()

    def configure(self, config: VfConfig) -> None:
        if not (0 <= config.number < len(self.functions) and 0 <= config.vlan <= _MAX_VLAN):
            raise os_error(errno.EINVAL)
        if config.vlan and self._port.card.switchdev:
            raise os_error(errno.EOPNOTSUPP)
        stated = {name: value for name, value in config._asdict().items() if value is not None}
        stated["protocol"] = (config.protocol or IEEE_802_1Q) if config.vlan else None
        self._configs[config.number] = self._configs[config.number]._replace(**stated)
        self._publish()

    def _add(self, number: int) -> None:
        kernel, port, card = self._kernel, self._port, self._port.card
        physical = port.function
        offset = 2 + int(physical.address[-1]) * card.total_vfs + number
        address = f"{physical.address[:8]}{offset // 8:02x}.{offset % 8}"
        vendor, device = port.driver.ids
        function = kernel.pci.add(address, ETHERNET, (vendor, device + 1), port.driver.vf_driver, card.node, card.slot)
        name = f"{self._stem}v{number}"
        function.probe = partial(self._open, name, function)
        function.release = lambda: kernel.ports[name].remove()
        unknown_link = {"current_link_speed": "Unknown", "current_link_width": "0"}
        kernel.files.mount(function.path, {"physfn": Symlink(physical.path), **unknown_link})
        kernel.files.mount(physical.path, {f"virtfn{number}": Symlink(function.path)})
        self.functions.append(function)
        kernel.pci.probe(function)
        if card.switchdev:
            representor = kernel.netdevs.add(f"{self._stem}r{number}", device=physical.path, mtu=port.netdev.mtu)
            self._join_switch(representor.path, f"pf{physical.address[-1]}vf{number}")

    def _open(self, name: str, function: Function) -> None:
        card = self._port.card._replace(channels=2, max_channels=2, mtu=1500, celsius=None)
        Port(self._kernel, name, function, card)

    def _remove(self, number: int) -> None:
        self._kernel.pci.remove(self.functions[number])
        del self.functions[number]
        self._kernel.files.remove(f"{self._port.function.path}/virtfn{number}")
        if self._port.card.switchdev:
            self._kernel.netdevs.remove(f"{self._stem}r{number}")

    def _join_switch(self, path: str, port_name: str) -> None:
        switch = f"5e2a9f0003a1{self._port.function.address[5:7]}b8"
        self._kernel.files.mount(path, {"phys_port_name": port_name, "phys_switch_id": switch})

    def _publish(self) -> None:
        known, name = self._kernel.system.network.known_interfaces, self._port.name
        known[name] = known[name]._replace(vfs=tuple(self._configs))
