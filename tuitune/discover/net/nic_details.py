"""What it costs more to learn about a NIC: ethtool's settings, steering, PCIe links, sensors and SR-IOV."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress

from tuitune.discover.net.nics import with_netlink_facts
from tuitune.discover.net.pci import read_links
from tuitune.discover.net.port_identity import read_identity
from tuitune.discover.sysfs import NET_DIR, PCI_DIR, cpu_mask, link_name, numbered
from tuitune.model.cpus import CpuSet
from tuitune.model.devices import Nic, Sriov, VirtualFunction
from tuitune.model.tasks import Vm
from tuitune.system.base import System
from tuitune.system.files import Files
from tuitune.system.network import Interface

_VF_PORT = re.compile(r"(?:c[0-9]+)?pf([0-9]{1,4})vf([0-9]{1,5})")
_UPLINK_PORT = re.compile(r"p([0-9]{1,4})")
_SENSOR = re.compile(r"(temp[0-9]+)_input")
_UNKNOWN_SPEEDS = (0xFFFF, 0xFFFFFFFF)

# Switch id, PF number and VF number, to the representor's name.
_Representors = Mapping[tuple[str | None, int, int], str]


def with_details(system: System, nics: Sequence[Nic]) -> list[Nic]:
    files = system.files
    interfaces = system.network.interfaces()
    representors = _representors(files, nics)
    result = []
    for nic in with_netlink_facts(interfaces, nics):
        nic = nic._replace(
            speed=_speed(files, nic),
            rps=_steering(files, nic.name, "rx-", "rps_cpus"),
            xps=_steering(files, nic.name, "tx-", "xps_cpus"),
        )
        with suppress(OSError):
            nic = nic._replace(identity=read_identity(system, nic.name))
        if nic.kind in ("port", "vf", "representor"):
            ethtool = system.network.ethtool(nic.name)
            nic = nic._replace(ethtool=dict(ethtool.values), limits={**nic.limits, **ethtool.limits})
        if nic.kind == "vf":
            physical = link_name(files, f"{PCI_DIR}/{nic.pci}/physfn")
            nic = nic._replace(links=read_links(files, physical) if physical else ())
        elif nic.kind == "port" and nic.pci:
            temperature, limit = _hottest_sensor(files, nic)
            sriov = _sriov(system, nic, nic.pci, interfaces.get(nic.name, Interface(nic.name)), representors)
            links = read_links(files, nic.pci)
            nic = nic._replace(links=links, temperature=temperature, temperature_limit=limit, sriov=sriov)
        result.append(nic)
    return result


def with_holders(nics: Sequence[Nic], vms: Sequence[Vm]) -> tuple[Nic, ...]:
    """Says which VM holds each VF."""
    holders: dict[str | None, str] = {pci: vm.name for vm in vms for pci in vm.vfio}

    def held(sriov: Sriov) -> Sriov:
        return sriov._replace(functions=tuple(vf._replace(vm=holders.get(vf.pci)) for vf in sriov.functions))

    return tuple(nic._replace(sriov=held(nic.sriov)) if nic.sriov else nic for nic in nics)


def _speed(files: Files, nic: Nic) -> int | None:
    # A tap's or a veth's speed is a constant that means nothing.
    speed = files.integer(f"{NET_DIR}/{nic.name}/speed") if nic.kind in ("port", "vf", "bond") else None
    return speed if speed and speed > 0 and speed not in _UNKNOWN_SPEEDS else None


def _steering(files: Files, nic: str, prefix: str, name: str) -> dict[int, CpuSet]:
    folder = f"{NET_DIR}/{nic}/queues"
    masks = {queue: cpu_mask(files, f"{folder}/{prefix}{queue}/{name}") for queue in numbered(files, folder, prefix)}
    return {queue: cpus for queue, cpus in masks.items() if cpus is not None}


def _hottest_sensor(files: Files, nic: Nic) -> tuple[float | None, float | None]:
    """In whole degrees, with that sensor's own limit."""
    readings = []
    for parent in (f"{PCI_DIR}/{nic.pci}/hwmon", f"{NET_DIR}/{nic.name}"):
        for folder in (f"{parent}/hwmon{number}" for number in numbered(files, parent, "hwmon")):
            sensors = [f"{folder}/{found[1]}" for found in map(_SENSOR.fullmatch, files.names(folder)) if found]
            readings += [(value, sensor) for sensor in sensors if (value := files.integer(f"{sensor}_input"))]
    if not readings:
        return None, None
    value, sensor = max(readings)
    limit = files.integer(f"{sensor}_crit") or files.integer(f"{sensor}_max")
    return (value + 500) // 1000, limit // 1000 if limit else None


def _representors(files: Files, nics: Sequence[Nic]) -> _Representors:
    found = {}
    for name in (nic.name for nic in nics if nic.kind == "representor"):
        if port := _VF_PORT.fullmatch(files.text(f"{NET_DIR}/{name}/phys_port_name") or ""):
            found[files.text(f"{NET_DIR}/{name}/phys_switch_id"), int(port[1]), int(port[2])] = name
    return found


def _sriov(system: System, nic: Nic, pci: str, interface: Interface, representors: _Representors) -> Sriov | None:
    files = system.files
    total = files.integer(f"{PCI_DIR}/{pci}/sriov_totalvfs")
    if not total:
        return None
    uplink = _UPLINK_PORT.fullmatch(files.text(f"{NET_DIR}/{nic.name}/phys_port_name") or "")
    switch, port = files.text(f"{NET_DIR}/{nic.name}/phys_switch_id"), int(uplink[1] if uplink else pci[-1])
    vlans = {config.number: config.vlan for config in interface.vfs}
    functions = tuple(
        _virtual_function(files, pci, number)._replace(
            representor=representors.get((switch, port, number)), vlan=vlans.get(number)
        )
        for number in numbered(files, f"{PCI_DIR}/{pci}", "virtfn")
    )
    # devlink answers only root, but anyone can see representors.
    eswitch = system.network.eswitch_mode(pci) or ("switchdev" if any(vf.representor for vf in functions) else None)
    return Sriov(total, functions, eswitch, files.text(f"/sys/kernel/debug/mlx5/{pci}/lag/state"))


def _virtual_function(files: Files, physical: str, number: int) -> VirtualFunction:
    link = f"{PCI_DIR}/{physical}/virtfn{number}"
    interface = min(files.names(f"{link}/net"), default=None)
    return VirtualFunction(number, link_name(files, link), link_name(files, f"{link}/driver"), interface)
