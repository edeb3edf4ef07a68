"""Adds NICs and IRQs to an inventory."""

from dataclasses import replace

from tuitune.discover.host import with_irq_policy
from tuitune.discover.irq.irqs import read_irqs
from tuitune.discover.net.nic_details import with_details, with_holders
from tuitune.discover.net.nics import read_nics
from tuitune.discover.scope import Part
from tuitune.model.inventory import Inventory
from tuitune.system.base import System


def with_devices(system: System, inventory: Inventory, parts: Part) -> Inventory:

    nics = read_nics(system)
    if parts & (Part.IRQS | Part.PATHS):
        daemons = [process.pid for process in inventory.processes if process.name == "irqbalance"]
        host = with_irq_policy(inventory.host, system, daemons)
        inventory = replace(inventory, host=host, irqs=read_irqs(system, nics, host.kernel))
    if Part.NIC_DETAILS in parts:
        nics = with_details(system, nics)
    return replace(inventory, nics=with_holders(nics, inventory.vms))
