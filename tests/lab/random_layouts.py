"""Layouts that mostly fit the machine as it is now. Settings that reset a port are rarer, because they are slow."""

import json

from tests.lab import kernel
from tests.lab.shell import read
from tests.lab.tuned_host import PORTS, cpu_list, napi_threads, queue_count, some_cpus

MTUS = (900, 1280, 1400, 1400, 1500, 2000, 9000)


def random_layout(random, host):
    """Table -> key -> value."""
    layout = {"pin": pins(random, host)} if random.random() < 0.7 else {}
    for port in random.sample(PORTS[:2] * 2 + PORTS[2:], random.choice([0, 1, 1, 1, 2])):
        layout |= port_tables(random, port)
    others = [link for link in host.stacked + host.vf_interfaces if kernel_has(link)]
    if others and random.random() < 0.3:
        choices = {"mtu": random.choice(MTUS[:5]), "rps": steering(random), "rx-usecs": 60}
        key = random.choice(["mtu", "mtu", *choices])
        layout[f"nic.{random.choice(others)}"] = {key: choices[key]}
    layout |= host_tables(random)
    return {table: keys for table, keys in layout.items() if keys} or random_layout(random, host)


def as_toml(layout):
    def written(value):
        return f'{{ spread = "{value["spread"]}" }}' if isinstance(value, dict) else json.dumps(value)

    lines = ["version = 1"]
    for table, keys in layout.items():
        lines += [f"[{table}]", *(f'"{key}" = {written(value)}' for key, value in keys.items())]
    return "\n".join(lines) + "\n"


def kernel_has(link):
    return link in read("/proc/net/dev").replace(":", " ").split()


def some(random, share, choices):
    return {key: value for key, value in choices.items() if random.random() < share}


def steering(random):
    return random.choice(["off", cpu_list(some_cpus(random)), cpu_list(some_cpus(random, most=8))])


def placement(random, among=range(8)):
    cpus = cpu_list(some_cpus(random, among))
    return random.choice([cpus, cpus, cpus, {"spread": cpus}, "any"])


def pins(random, host):
    selectors = ["irq:nvme0q0", *(f"pid:{tid}" for tid in napi_threads()[:1])]
    for port in PORTS:
        whole = random.choice([f"nic:{port}", f"pci:{kernel.pci_address(port)}"])
        selectors.append(random.choice([whole, f"nic:{port}/queue:{random.randrange(min(2, queue_count(port)))}"]))
    chosen = some(random, 0.3, {selector: placement(random) for selector in selectors})
    for service in host.services:
        process = random.choice([f"process:{service.name}", f"pid:{service.pid}"])
        parts = {selector: placement(random, service.cpus()) for selector in (process, f"{process}/thread:io")}
        chosen |= some(random, 0.3, parts)
    return chosen


def port_tables(random, port):
    choice = random.choice
    keys = some(random, 0.4, {"rx-usecs": choice([0, 1, 3, 20, 150]), "rps": steering(random)})
    rings = {"rx-ring": choice([128, 1024]), "tx-ring": choice([512, 1024])}
    keys |= some(random, 0.1, rings) | some(random, 0.2, {"mtu": choice(MTUS)})
    if port == "eth2":
        return {"nic.eth2": keys}
    keys |= some(random, 0.3, {"xps": steering(random)}) | some(random, 0.15, {"vfs": random.randint(0, 3)})
    vfs = keys.get("vfs", int(read(f"/sys/class/net/{port}/device/sriov_numvfs")))
    keys |= some(random, 0.25, {"combined": 1 if vfs else random.randint(1, 8)})
    # Above four queues, one IRQ serves both directions.
    if keys.get("combined", queue_count(port)) <= 4 and "vfs" not in keys:
        keys |= some(random, 0.3, {"tx-usecs": choice([1, 30, 100])})
    tables = {f"nic.{port}": keys}
    for number in range(vfs):
        choices = {"vlan": choice([0, 40, 41]), "driver": choice(["vfio-pci", "default"])}
        tables[f'vf."{port}/{number}"'] = some(random, 0.25, choices)
    return tables


def host_tables(random):
    choice = random.choice
    idle = choice([{"max-idle-latency-us": choice([0, 10, 1000])}, {"disable-idle-states": [choice(["C1", "C2"])]}])
    keys = (idle if random.random() < 0.3 else {}) | some(random, 0.2, {"clear": True})
    return {
        f'cpu."{cpu_list(some_cpus(random, most=4))}"': keys,
        "host": some(random, 0.15, {"halt-poll-ns": choice([0, 50000])}),
        "hugepages.node0": some(random, 0.15, {"2M": choice([0, 5, 16])}),
    }
