"""Rules about cards, their slots, and the interfaces stacked on them."""

from collections.abc import Iterator

from tuitune.advice.finding import Observation, Severity, listed, nic_settings
from tuitune.advice.situation import Situation
from tuitune.model.devices import Nic, PciLink
from tuitune.model.layout import SettingValue
from tuitune.settings.values import show_value

_CRITICAL_MARGIN_CELSIUS = 5
_VXLAN_BYTES = 50
_CARRIES_FRAMES = ("port", "vf", "bond", "vlan", "vxlan", "bridge")


def _cards(situation: Situation) -> list[list[Nic]]:
    """The ports of one card share its link and its heat sink."""
    cards: dict[str, list[Nic]] = {}
    for nic in situation.inventory.nics:
        if nic.kind == "port":
            cards.setdefault(nic.pci.rpartition(".")[0] if nic.pci else nic.name, []).append(nic)
    return list(cards.values())


def _lanes(speed: float | None, width: int | None) -> str:
    return f"{speed or 0:g} GT/s x{width}"


def _room(link: PciLink, speed: float | None, width: int | None) -> float:
    """In Gb/s, had it trained so."""
    return link._replace(speed=speed, width=width).gigabits or 0.0


def _against_line_rate(ports: list[Nic], room: float) -> tuple[bool, str]:
    """Whether one port alone is faster than the link, and the figures."""
    fastest = max(port.speed or 0 for port in ports) / 1000
    verdict = f", {'below' if room < fastest else 'enough for'} a {fastest:g} Gb/s port" if fastest else ""
    return room < fastest, f"{room:.3g} Gb/s{verdict}"


def pcie_degraded(situation: Situation) -> Iterator[Observation]:
    for ports in _cards(situation):
        degraded = [(link.gigabits, link) for link in ports[0].links if link.is_degraded and link.gigabits]
        if degraded:
            room, link = min(degraded, key=lambda pair: pair[0])
            is_short, figures = _against_line_rate(ports, room)
            is_tight = room < sum(port.speed or 0 for port in ports) / 1000
            severity: Severity = "critical" if is_short else "warning" if is_tight else "info"
            evidence = (
                f"{link.address} trained at {_lanes(link.speed, link.width)} where both ends offer "
                f"{_lanes(*link.best)}: {figures}"
            )
            fix = f"Power off and reseat the card and any riser, then check LnkSta in lspci -vv -s {link.address}."
            yield Observation(severity, listed(port.name for port in ports), evidence, fix)


def pcie_slot_limited(situation: Situation) -> Iterator[Observation]:
    for ports in _cards(situation):
        links = [link for link in ports[0].links if link.gigabits]
        if not links:
            continue
        card = links[0].device_speed, links[0].device_width
        narrowest = min(links, key=lambda link: _room(link, *link.best))
        if (room := _room(narrowest, *narrowest.best)) < _room(narrowest, *card):
            is_short, figures = _against_line_rate(ports, room)
            evidence = f"the card offers {_lanes(*card)} and its slot {_lanes(*narrowest.best)}: {figures}"
            move = f"the card to a slot with {_lanes(*card)}."
            fix = f"Move {move}" if is_short else f"Nothing, unless its ports together need more; then move {move}"
            yield Observation("warning" if is_short else "info", listed(port.name for port in ports), evidence, fix)


def nic_hot(situation: Situation) -> Iterator[Observation]:
    for ports in _cards(situation):
        if hot := next((port for port in ports if port.is_hot), None):
            celsius, limit = hot.temperature or 0, hot.temperature_limit
            severity: Severity = "critical" if limit and celsius >= limit - _CRITICAL_MARGIN_CELSIUS else "warning"
            evidence = f"{hot.name} is at {celsius:g} °C" + (f"; its limit is {limit:g} °C" if limit else "")
            fix = "Give the card airflow: a fan on its heat sink, or a free slot beside it."
            yield Observation(severity, listed(port.name for port in ports), evidence, fix)


def _bonds(situation: Situation) -> Iterator[tuple[Nic, list[Nic]]]:
    """Each with its ports, the active one first."""
    nics = situation.inventory.nic_by_name
    for bond in nics.values():
        if bond.kind == "bond" and (ports := [nics[name] for name in bond.lower if name in nics]):
            yield bond, sorted(ports, key=lambda port: port.name != bond.active_port)


def bond_ports_differ(situation: Situation) -> Iterator[Observation]:
    for bond, (first, *others) in _bonds(situation):
        # The same number means different things to different hardware.
        for other in (port for port in others if (port.driver, port.limits) == (first.driver, first.limits)):
            names = [name for name, value in first.ethtool.items() if other.ethtool.get(name, value) != value]
            if names:
                values = {name: _setting(first, name) for name in names}
                differences = (
                    f"{name} {show_value(values[name])} against {show_value(_setting(other, name))}" for name in names
                )
                evidence = f"{first.name} and {other.name} of {bond.name} differ: {listed(differences)}"
                yield Observation("warning", other.name, evidence, nic_settings(other.name, values))


def _setting(nic: Nic, name: str) -> SettingValue:
    return bool(nic.ethtool[name]) if name.startswith("adaptive") else nic.ethtool[name]


def mtu_mismatch(situation: Situation) -> Iterator[Observation]:
    nics = situation.inventory.nic_by_name
    for upper in nics.values():
        needed = (upper.mtu or 0) + (_VXLAN_BYTES if upper.kind == "vxlan" else 0)
        for lower in filter(None, map(nics.get, upper.lower)) if upper.kind in _CARRIES_FRAMES and upper.up else ():
            if lower.kind in _CARRIES_FRAMES and lower.mtu and lower.mtu < needed:
                tunnel = f", {needed} with its tunnel's header," if needed != upper.mtu else ""
                evidence = f"{upper.name} has MTU {upper.mtu}{tunnel} and {lower.name} beneath it has {lower.mtu}"
                if needed <= lower.limits.get("mtu", needed):
                    fix = nic_settings(lower.name, {"mtu": needed})
                else:
                    fix = nic_settings(upper.name, {"mtu": (upper.mtu or 0) - (needed - lower.mtu)})
                yield Observation("warning", f"{upper.name} on {lower.name}", evidence, fix)


def vf_lag_inactive(situation: Situation) -> Iterator[Observation]:
    for bond, ports in _bonds(situation):
        states = [port.sriov for port in ports if port.sriov and port.sriov.eswitch == "switchdev"]
        functions = sum(len(state.functions) for state in states)
        lag = next((state.lag for state in states if state.lag not in (None, "active")), None)
        if len(states) == len(ports) > 1 and functions and lag:
            evidence = f"the switchdev ports of {bond.name} have {functions} VFs, and the state of their LAG is {lag}"
            fix = (
                "Stop the VMs that hold them, remove the VFs, wait until "
                f"/sys/kernel/debug/mlx5/{ports[0].pci}/lag/state reads active, "
                "and make them again. A layout's vfs setting waits for that."
            )
            yield Observation("warning", bond.name, evidence, fix)
