"""What shows that an interface has changed, from files that cost its driver nothing."""

from tuitune.discover.sysfs import NET_DIR
from tuitune.system.files import Files


def link_state(files: Files, name: str) -> object:
    # carrier_changes shows a flap between two looks, after which some drivers reset their IRQs' affinity.
    # The queues show a channel change where the driver keeps its IRQs, as mlx5 does.
    directory = f"{NET_DIR}/{name}"
    texts = [
        files.text(f"{directory}/{file}") for file in ("operstate", "carrier_changes", "mtu", "bonding/active_slave")
    ]
    return texts, files.link(f"{directory}/master"), len(files.names(f"{directory}/queues"))
