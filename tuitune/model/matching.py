"""What a selector means on a machine now."""

from tuitune.model.errors import InputError, did_you_mean
from tuitune.model.inventory import Hop, HopKey, Inventory
from tuitune.model.named import find_vm as find_vm
from tuitune.model.named import find_vms as find_vms
from tuitune.model.selector_kinds import Slot
from tuitune.model.selectors import Selector


def match_slots(selector: Selector, inventory: Inventory) -> list[Slot]:
    """In the order in which a spread deals out its CPUs."""
    return selector.traits.slots(selector.name, selector.part, selector.detail, inventory)


def match(selector: Selector, inventory: Inventory) -> list[Hop]:
    return [hop for slot in match_slots(selector, inventory) for hop in slot]


def matched_keys(selector: Selector, inventory: Inventory) -> set[HopKey]:
    """None where two VMs share the name, which a plan reports."""
    try:
        return {hop.key for hop in match(selector, inventory)}
    except InputError:
        return set()


def why_absent(selector: Selector, inventory: Inventory, *, guess: bool = True) -> str:
    """Explains a selector that matches nothing. To `guess` what was meant compares it with every name."""
    kind, name = selector.traits, selector.name
    message = f"{selector} matches nothing{kind.why_empty(name, inventory)}"
    if kind.names_a == "device" and not inventory.irqs:
        return f"{message}: this source lists no IRQs"
    if selector.is_pattern or (kind.is_a_cgroup and kind.why_empty(name, inventory)):
        return message
    names = kind.known_names(inventory)
    return message + (did_you_mean(name, names, prefix=f"{kind.word}:") if guess and name not in names else "")
