"""The interfaces as a tree: bridges, VLANs and bonds above their ports, and ports above their VFs."""

from collections.abc import Iterator
from typing import NamedTuple

from tuitune.model.devices import Nic, VirtualFunction
from tuitune.model.inventory import Inventory
from tuitune.model.text import natural_key

# The kernel stacks no deeper. What a damaged recording puts below that starts a tree of its own.
_MAX_DEPTH = 8


class Branch(NamedTuple):
    """An interface, or a VF, which has an interface only while a host driver holds it."""

    nic: Nic | None
    vf: VirtualFunction | None = None
    parent: Nic | None = None  # a VF's is its port
    lines: str = ""  # drawn before its name

    @property
    def name(self) -> str:
        return self.nic.name if self.nic else f"VF {self.vf.number}" if self.vf else ""

    @property
    def key(self) -> str:
        """A VF's is also how layouts name it."""
        return f"{self.parent.name}/{self.vf.number}" if self.parent and self.vf else self.name


def interface_tree(inventory: Inventory) -> list[Branch]:
    """Each interface once, under the first that rests on it. What reaches hardware comes first."""
    # A saved /proc/interrupts knows its ports only by their queues.
    nics = inventory.nics or tuple(map(Nic, sorted(inventory.queues, key=natural_key)))
    reaches_hardware = {nic.name for nic in nics if inventory.ports_of(nic.name)}
    beneath = {name for nic in nics for name in nic.lower}
    placed = {vf.nic for nic in nics if nic.sriov for vf in nic.sriov.functions if vf.nic}

    def children(nic: Nic) -> list[Branch]:
        known = inventory.nic_by_name
        lower = [known[name] for name in nic.lower if name in known and name not in placed]
        placed.update(each.name for each in lower)
        lower.sort(key=lambda each: each.name not in reaches_hardware)
        functions = nic.sriov.functions if nic.sriov else ()
        return [Branch(each, None, nic) for each in lower] + [
            Branch(known.get(vf.nic or ""), vf, nic) for vf in functions
        ]

    def grow(branch: Branch, indent: str, depth: int) -> Iterator[Branch]:
        yield branch
        below = children(branch.nic) if branch.nic and not branch.vf and depth < _MAX_DEPTH else []
        for child in below:
            fork, stem = ("└ ", "  ") if child is below[-1] else ("├ ", "│ ")
            yield from grow(child._replace(lines=indent + fork), indent + stem, depth + 1)

    def rank(nic: Nic) -> tuple[bool, ...]:
        return nic.name in beneath, nic.name not in reaches_hardware, nic.kind in ("vlan", "vxlan"), nic.up is False

    tree: list[Branch] = []
    for nic in sorted(nics, key=rank):
        if nic.name not in placed:
            placed.add(nic.name)
            tree += grow(Branch(nic), "", 0)
    return tree
