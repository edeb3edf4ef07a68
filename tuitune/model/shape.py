"""The part of a topology that gives CPU numbers their meaning. An export records it, and fits no other."""

from collections.abc import Mapping

from tuitune.model.cpus import format_cpus
from tuitune.model.topology import Topology

SHAPE_WORDS = {"cpus": "online CPUs", "cores": "cores", "l3": "L3 domains", "nodes": "NUMA nodes"}


def shape_of(topology: Topology) -> dict[str, str]:
    """CPU lists with spaces between them, under the keys of SHAPE_WORDS. What is unknown is left out."""
    shape = {"cpus": format_cpus(topology.online)}
    for key, attribute in (("cores", "core"), ("l3", "l3"), ("nodes", "node")):
        groups: dict[int, list[int]] = {}
        for cpu in topology.cpus:
            if (number := getattr(cpu, attribute)) is not None:
                groups.setdefault(number, []).append(cpu.id)
        shape[key] = " ".join(map(format_cpus, sorted(groups.values(), key=min)))
    return {key: groups for key, groups in shape.items() if groups}


def why_different(made_for: Mapping[str, str], topology: Topology) -> str | None:
    for key, here in shape_of(topology).items():
        there = made_for.get(key, here).split()
        if there != here.split():
            return (
                f"the layout was made for another CPU topology: its {SHAPE_WORDS[key]} are "
                f"{_first_apart(there, here.split())}, and here they are {_first_apart(here.split(), there)}; "
                "delete its [made-for] table to use it anyway"
            )
    return None


def _first_apart(groups: list[str], others: list[str]) -> str:
    shared = set(others)
    apart = [group for group in groups if group not in shared] or groups
    return " ".join(apart[:2]) + (" ..." if len(groups) > len(apart[:2]) else "")
