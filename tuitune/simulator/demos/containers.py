"""Containers as their managers start them: a cgroup, the files that name it, and a veth."""

import json
from hashlib import sha256
from typing import Literal

from tuitune.simulator.kernel.machine import Kernel
from tuitune.simulator.kernel.netdevs import Traffic
from tuitune.simulator.kernel.tasks import Task


def proxmox_container(kernel: Kernel, ctid: int, hostname: str, bridge: str, frames: float = 0.0) -> Task:
    """Gives its first process."""
    kernel.files.put(
        f"/var/lib/lxc/{ctid}/config", f"lxc.cgroup.dir.container = lxc/{ctid}\nlxc.uts.name = {hostname}\n"
    )
    init = kernel.tasks.spawn("systemd", ["/sbin/init"], uid=100_000, cgroup=f"/lxc/{ctid}/ns/init.scope")
    add_veth(kernel, init, f"veth{ctid}i0", bridge, frames)
    return init


def oci_container(kernel: Kernel, manager: Literal["docker", "podman"], name: str) -> str:
    """Gives its cgroup, as the systemd driver makes it."""
    identifier = sha256(name.encode()).hexdigest()
    if manager == "docker":
        kernel.files.put(f"/var/lib/docker/containers/{identifier}/config.v2.json", json.dumps({"Name": f"/{name}"}))
        return f"/system.slice/docker-{identifier}.scope"
    path = "/var/lib/containers/storage/overlay-containers/containers.json"
    known = json.loads(kernel.files.text(path) or "[]")
    kernel.files.put(path, json.dumps([*known, {"id": identifier, "names": [name]}]))
    return f"/machine.slice/libpod-{identifier}.scope/container"


def add_veth(kernel: Kernel, task: Task, name: str, bridge: str | None, frames: float = 0.0) -> None:
    """Its other end is eth0 in the task's namespace, where it is the second interface."""
    veth = kernel.netdevs.add(name, "veth", mtu=kernel.netdevs.by_name[bridge].mtu if bridge else 1500, speed=10_000)
    veth.traffic[0] = Traffic(frames, frames)
    kernel.files.mount(veth.path, {"iflink": 2})
    if bridge:
        kernel.netdevs.join(bridge, name)
    kernel.files.put(f"/proc/{task.pid}/net/dev", "Inter-|\n face |\n    lo: 0\n  eth0: 0\n")
    kernel.files.mount(f"/proc/{task.pid}/root/sys/class/net/eth0", {"ifindex": 2, "iflink": veth.index})
