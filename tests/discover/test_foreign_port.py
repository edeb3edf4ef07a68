from tuitune.discover.inventory import discover
from tuitune.simulator.kernel.cpus import Processor
from tuitune.simulator.kernel.machine import Kernel


def test_the_irqs_of_a_port_in_another_namespace_are_one_device():
    kernel = Kernel(Processor(domains=1, cores=2, threads=1), clock=lambda: 0.0)
    for vector, name in enumerate(["eth1", "eth1-TxRx-0", "eth1-TxRx-1", "eth1-rx-2"]):
        kernel.irqs.add(name, "0000:01:00.0", vector)
    assert [irq.device for irq in discover(kernel.system).irqs if irq.pci] == ["eth1"] * 4
