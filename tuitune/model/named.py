"""Which VMs, units and containers a name or a pattern stands for."""

from tuitune.model.errors import InputError
from tuitune.model.groups import Group
from tuitune.model.inventory import Inventory
from tuitune.model.tasks import Vm
from tuitune.model.text import natural_key
from tuitune.model.wildcards import WILDCARD, name_matches


def find_vms(name: str, inventory: Inventory) -> list[Vm]:
    """In the order of their names."""
    if WILDCARD not in name:
        return list(filter(None, [find_vm(name, inventory)]))
    names = (each for each in inventory.vms_by_name if name_matches(name, each))
    vms = {vm.pid: vm for each in names for vm in _called(each, inventory)}
    return sorted(vms.values(), key=lambda vm: (natural_key(vm.name), vm.pid))


def find_vm(name: str, inventory: Inventory) -> Vm | None:
    candidates = _called(name, inventory)
    if len(candidates) > 1:
        choices = " or ".join(f"vm:{vm.vmid}" if vm.vmid else f"pid:{vm.pid}" for vm in candidates)
        raise InputError(f"{len(candidates)} VMs are named {name!r}; say {choices}")
    return candidates[0] if candidates else None


def _called(name: str, inventory: Inventory) -> list[Vm]:
    """Any user can start a VM of any name, so a manager's comes first."""
    named = inventory.vms_by_name.get(name, [])
    return [vm for vm in named if vm.manager] or named


def pattern_covers(pattern: str, group: Group) -> bool:
    """A wildcard reaches slices, and what users have made, only where the pattern says so."""
    if group.is_slice != (group.kind == "unit" and pattern.endswith(".slice")):
        return False
    if group.uid and not (pattern.startswith("user@") and "/" in pattern):
        return False
    return name_matches(pattern, group.name) or (group.manager == "proxmox" and name_matches(pattern, group.id or ""))
