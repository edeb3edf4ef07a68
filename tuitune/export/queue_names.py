"""The drivers' names for their queues' IRQs, as shell functions made from the table that discovery uses."""

from shlex import join, quote

from tuitune.discover.irq.queue_names import parse_queue_name
from tuitune.export.library import function
from tuitune.model.devices import Irq
from tuitune.model.drivers import CONTROL_WORDS, NAMINGS, Naming
from tuitune.model.inventory import Hop, Inventory


def naming_functions() -> dict[str, str]:
    tries = [f"    {join(_call(naming))} ||" for naming in NAMINGS]
    control = " | ".join(f"*{quote(word)}*" for word in CONTROL_WORDS)
    return {
        "queue_of_name": function(
            "queue_of_name",
            ["! is_control_name && {", *tries[:-1], tries[-1].removesuffix(" ||"), "}"],
            ["# Sets $queue from $irq_name. The first that matches wins."],
        ),
        "is_control_name": function("is_control_name", [f"case $irq_name in {control}) ;; *) return 1 ;; esac"]),
    }


def needs_netlink(hop: Hop, inventory: Inventory) -> bool:
    """Whether discovery may have had more than the name to go by."""
    if not isinstance(hop, Irq) or hop.nic is None or hop.nic not in inventory.nic_by_name:
        return False
    named = parse_queue_name(hop.name, is_nic=True, ports=[hop.nic])
    if named is None:
        return len(inventory.queues[hop.nic]) > 1 and not hop.name.startswith("iavf-")
    return _family(named.naming) == "mlx4" or (
        inventory.nic_by_name[hop.nic].driver == "bnxt_en" and named.direction is not None
    )


def _call(naming: Naming) -> list[str]:
    before, after = naming.template.format(queue="\n", nic="*", any="*").split("\n")
    matcher = "vaguely_named_like" if naming.is_vague else "named_like"
    return [matcher, before, after, *filter(None, [_family(naming) or naming.direction])]


def _family(naming: Naming) -> str:
    is_plain = naming.numbering == "from zero" and naming.driver not in ("mlx5_core", "virtio_net", "tg3")
    return "" if is_plain else (naming.driver or "").partition("_")[0]
