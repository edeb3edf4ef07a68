"""Small simulated hosts, seen through the real discovery and sampling."""

from tuitune.advice.request import Request
from tuitune.advice.rules.table import find
from tuitune.advice.suggest.planner import suggest
from tuitune.model.assignment import assign
from tuitune.model.matching import match
from tuitune.model.selectors import parse_selector
from tuitune.sampling.monitor import observe
from tuitune.simulator.demos.parts import connect
from tuitune.simulator.kernel.cpus import Processor
from tuitune.simulator.kernel.machine import Kernel
from tuitune.simulator.kernel.netdevs import Traffic
from tuitune.simulator.kernel.ports import Card


def host(**shape):
    return Kernel(Processor(**{"domains": 2, "cores": 4, **shape}), clock=lambda: 0.0)


def port(kernel, name="eth0", frames=50_000, on=1, **card):
    """Its queues are all on one CPU, and the first is busy."""
    address = f"0000:{len(kernel.ports) + 1:02x}:00.0"
    added = kernel.add_port(name, address, Card(**{"channels": 4, **card}))
    added.netdev.traffic = {0: Traffic(frames)}
    for irq in added.function.irqs if on is not None else ():
        kernel.irqs.set_affinity(irq, frozenset({on}))
    return added


def server(kernel, cpu, name="server", load=0.8, pinned=True, nic="eth0"):
    task = kernel.tasks.spawn(name, load=load, home=cpu, cpus=frozenset({cpu}) if pinned else None)
    if nic:
        connect(kernel, task, nic, f"192.0.2.{task.pid % 250}", 80)
    return task


def findings(kernel, rule, goal=None):
    return [finding for finding in find(*observe(kernel.system), goal) if finding.rule == rule]


class Planned:
    def __init__(self, system, goal, latency=None, **target):
        self.request = Request(goal, **target)
        self.inventory, self.rates = observe(system, self.request.scope)
        self.suggestion = suggest(self.inventory, self.rates, self.request, latency)
        self.layout = self.suggestion.layout

    def masks(self, selector):
        assigned = assign(self.layout.pins, self.inventory)
        return [
            assigned[hop.key].cpus for hop in match(parse_selector(selector), self.inventory) if hop.key in assigned
        ]

    def cpus(self, selector):
        return set().union(*self.masks(selector))

    def cores(self, selector):
        return {self.inventory.topology.core_of[cpu] for cpu in self.cpus(selector)}

    def domains(self, *selectors):
        return {self.inventory.topology.domain_of[cpu].label for each in selectors for cpu in self.cpus(each)}
