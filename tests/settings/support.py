from tuitune.discover.inventory import discover
from tuitune.discover.scope import Part, Scope
from tuitune.engine.consent import FULL_CONSENT
from tuitune.engine.executor import apply_layout
from tuitune.engine.resolve import make_plan, scope_for
from tuitune.layouts.layout_file import parse_layout
from tuitune.simulator.kernel.cpus import Processor
from tuitune.simulator.kernel.machine import Kernel
from tuitune.simulator.kernel.ports import Card

CPUS = "/sys/devices/system/cpu"


def layout(text):
    return parse_layout(f"version = 1\n{text}")


def machine(**processor):
    """Eight CPUs with siblings N+4; mlx5 ports eth0 and eth1 in bond0 under bond0.10 and br0; igb0 and bnxt0."""
    kernel = Kernel(Processor(**{"domains": 1, "cores": 4, "threads": 2, **processor}), clock=lambda: 0.0)
    for number in (0, 1):
        kernel.add_port(f"eth{number}", f"0000:01:00.{number}", Card(channels=4, max_channels=8, total_vfs=4))
    kernel.add_port("igb0", "0000:02:00.0", Card("igb", 1000, channels=8, total_vfs=7))
    kernel.add_port("bnxt0", "0000:03:00.0", Card("bnxt_en", channels=2))
    kernel.netdevs.bond("bond0", "802.3ad", "eth0", "eth1")
    kernel.netdevs.stack("bond0.10", "vlan", "bond0", vlan=10)
    kernel.netdevs.stack("br0", "bridge", "bond0.10")
    return kernel


def plan_of(system, wanted):
    wanted = layout(wanted) if isinstance(wanted, str) else wanted
    return make_plan(wanted, discover(system, scope_for(wanted)))


def apply(system, text):
    return apply_layout(system, layout(text), consent=FULL_CONSENT)


def state_of(system):
    """All that a layout can change. IRQs go by name, since drivers recreate them."""
    found = discover(system, Scope(~Part.NONE))
    return {
        "host": found.host,
        "power": found.power,
        "nics": {nic.name: nic for nic in found.nics},
        "vfs": {name: interface.vfs for name, interface in system.network.interfaces().items()},
        # mlx5 keeps the IRQs of channels that are gone.
        "irqs": {irq.name: irq.allowed for irq in found.irqs if irq.queue is not None or "_comp" not in irq.name},
        "threads": {thread.tid: thread.allowed for process in found.processes for thread in process.threads},
    }
