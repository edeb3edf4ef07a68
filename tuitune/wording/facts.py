"""An interface or a CPU in words, for `show` and the Devices screen. Names in them are not yet printable."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

from tuitune.model.cpus import CpuSet, format_cpus
from tuitune.model.devices import Irq, Nic, PciLink, Sriov
from tuitune.model.ethtool import CHANNEL_GROUP, FIELDS, RING_GROUP, FieldGroup, values_in
from tuitune.model.inventory import Inventory
from tuitune.model.rates import Rates
from tuitune.model.text import counted
from tuitune.wording.interface_tree import Branch
from tuitune.wording.numbers import compact

_LONGEST_CPU_LIST = 24
_KIND_WORDS = {"tun": "tap", "openvswitch": "OVS", "vxlan": "VXLAN", "vlan": "VLAN"}
_BOND_WORDS = {"802.3ad": "LACP"}


class Fact(NamedTuple):
    label: str  # empty where it continues the one before
    text: str
    is_alarming: bool = False


def joined(*parts: object) -> str:
    """Leaves out what is unknown or does not apply."""
    return " · ".join(part for part in parts if part and isinstance(part, str))


def link_state(nic: Nic) -> str:
    if nic.up is False:
        return "down"
    if nic.speed:
        return f"{nic.speed / 1000:g} Gb/s" if nic.speed >= 1000 else f"{nic.speed} Mb/s"
    return "up" if nic.up else ""


def percent(share: float | None) -> str:
    return "?" if share is None else f"{share:.0%}"


def brief_cpus(cpus: CpuSet) -> str:
    """Short even where the firmware deals CPUs out to the packages in turn."""
    text, ordered = format_cpus(cpus), sorted(cpus)
    if len(text) <= _LONGEST_CPU_LIST:
        return text
    if len({after - before for before, after in pairwise(ordered)}) == 1:
        return f"{ordered[0]},{ordered[1]},…,{ordered[-1]}"
    return f"{text[: _LONGEST_CPU_LIST - 8].rpartition(',')[0]},… ({len(cpus)})"


def delivered_to(irqs: Iterable[Irq], rates: Rates) -> CpuSet:
    """Where they really arrive or, failing that, where they may. Empty where neither is known."""
    last = rates.irq_cpu
    places = {irq.effective or (frozenset({last[irq.number]}) if irq.number in last else irq.allowed) for irq in irqs}
    return frozenset().union(*filter(None, places))


def role_of(branch: Branch, inventory: Inventory) -> str:
    """What it is, in a few words."""
    nic, vf, parent = branch.nic, branch.vf, branch.parent
    if vf:
        return joined(
            nic and f"VF {vf.number}", vf.vm and f"VM {vf.vm}", vf.vlan and f"VLAN {vf.vlan}", vf.driver or "no driver"
        )
    assert nic, "a branch is an interface or a VF"
    word = nic.driver or nic.kind if nic.is_hardware else _KIND_WORDS.get(nic.kind, nic.kind)
    if nic.bond_mode or nic.vlan is not None:
        word += f" {_BOND_WORDS.get(nic.bond_mode, nic.bond_mode) if nic.bond_mode else nic.vlan}"
    if nic.kind in ("vlan", "vxlan") and nic.lower:
        word += f" on {nic.lower[0]}"
    if nic.kind == "representor":
        word += _represented(nic.name, inventory)
    owner = nic.kind in ("tun", "macvtap") and _tap_owner(nic.name, inventory)
    return joined(word, owner, parent and parent.active_port == nic.name and "active")


def hardware_facts(nic: Nic, inventory: Inventory, rates: Rates) -> Iterator[Fact]:
    """Only what is known."""
    node = None if nic.node is None else f"node {nic.node}"
    lines = (
        Fact("Device", joined(nic.pci, nic.driver, node)),
        *(_link(link, is_first=link is nic.links[0]) for link in nic.links),
        Fact("Temperature", _temperature(nic), nic.is_hot),
        Fact("Queues", _queues(nic.name, inventory, rates)),
        Fact("Channels", _settings(nic, CHANNEL_GROUP)),
        Fact("Rings", _settings(nic, RING_GROUP)),
        Fact("Coalescing", joined(_coalescing(nic.ethtool, "rx"), _coalescing(nic.ethtool, "tx"))),
        Fact("Steering", joined(_steering("RPS", nic.rps), _steering("XPS", nic.xps))),
        Fact("SR-IOV", _sriov(nic.sriov) if nic.sriov else ""),
    )
    return (fact for fact in lines if fact.text)


def idle_shares(cpu: int, rates: Rates) -> str:
    shares = rates.cpus[cpu].idle_residency if cpu in rates.cpus else {}
    return " ".join(f"{name} {percent(share)}" for name, share in shares.items() if share >= 0.005)


def cpu_marks(cpu: int, inventory: Inventory) -> str:
    topology = inventory.topology
    kind = topology.by_id[cpu].kind
    return joined(
        kind and f"{kind}-core",
        cpu in topology.isolated and "isolated",
        cpu in topology.nohz_full and "nohz_full",
        cpu in topology.outside_cpuset and "outside our cpuset",
    )


def _queues(name: str, inventory: Inventory, rates: Rates) -> str:
    queues = inventory.queues.get(name, {})
    if not queues:
        return ""
    irqs = [irq for own in queues.values() for irq in own]
    cpus = delivered_to(irqs, rates)
    place = f" on CPU{'s' if len(cpus) > 1 else ''} {brief_cpus(cpus)}" if cpus else ""
    rate = rates.seconds and f"{compact(sum(rates.irqs.get(irq.number, 0) for irq in irqs))} irq/s"
    polled = len({irq.queue for irq in irqs if irq.number in rates.polled})
    return joined(f"{len(queues)}{place}", rate, polled and f"{polled} busy with polling")


def _settings(nic: Nic, group: FieldGroup) -> str:
    values = {key: value for key, value in values_in(group, nic.ethtool).items() if value}
    limits = {key: f" of {limit}" for key in values if (limit := nic.limits.get(key))}
    return joined(*(f"{FIELDS[key].argument} {value}{limits.get(key, '')}" for key, value in values.items()))


def _coalescing(values: Mapping[str, int], way: str) -> str:
    usecs, frames = values.get(f"{way}-usecs"), values.get(f"{way}-frames")
    parts = ["adaptive"] if values.get(f"adaptive-{way}") else []
    parts += [f"{usecs} µs"] if usecs is not None else []
    parts += [counted(frames, "frame")] if frames else []
    return f"{way} {', '.join(parts)}" if parts else ""


def _steering(word: str, masks: Mapping[int, CpuSet]) -> str:
    cpus = frozenset().union(*masks.values())
    return f"{word} to {brief_cpus(cpus)}" if cpus else ""


def _rating(speed: float | None, width: int | None) -> str:
    return f"{speed or '?':{'g' if speed else ''}} GT/s x{width or '?'}"


def _link(link: PciLink, *, is_first: bool) -> Fact:
    text = joined(_rating(link.speed, link.width), link.gigabits and f"{link.gigabits:.0f} Gb/s")
    if link.is_degraded:
        text += f" · degraded from {_rating(*link.best)}"
    elif link.is_slot_limited:
        text += f" · the slot's limit; it offers {_rating(link.device_speed, link.device_width)}"
    return (
        Fact("PCIe", text, link.is_degraded) if is_first else Fact("", f"via {link.address}: {text}", link.is_degraded)
    )


def _temperature(nic: Nic) -> str:
    if nic.temperature is None:
        return ""
    limit = nic.temperature_limit
    return joined(f"{nic.temperature:.0f} °C", nic.is_hot and "hot", limit and f"limit {limit:.0f} °C")


def _sriov(sriov: Sriov) -> str:
    return joined(f"{len(sriov.functions)} of {sriov.total} VFs", sriov.eswitch, sriov.lag and f"VF LAG {sriov.lag}")


def _represented(name: str, inventory: Inventory) -> str:
    functions = (vf for nic in inventory.nics if nic.sriov for vf in nic.sriov.functions)
    return next((f" of VF {vf.number}" for vf in functions if vf.representor == name), "")


def _tap_owner(name: str, inventory: Inventory) -> str | None:
    return next((f"VM {vm.name}" for vm in inventory.vms if name in vm.taps), None)
