"""A host that someone has already tuned by hand, differently for each seed.

eth0 has whatever is stacked: a bond, a bridge, VLANs, macvlans and VFs. eth1 has nothing above it, so that it can be
taken down and configured again.
"""

import os
import sys
from contextlib import suppress
from glob import glob
from pathlib import Path
from random import Random
from subprocess import PIPE

from tests.lab import forking, kernel, network
from tests.lab.shell import background, read, run, sh, wait_until, write

PORTS = ("eth0", "eth1", "eth2")
SPARE_PORT = "eth1"
NAMESPACE = "tenant"


class Service:
    """A process with a second thread, named io, in a cgroup of its own."""

    def __init__(self, name, cleanup):
        self.name, self.cgroup = name, Path("/sys/fs/cgroup", name)
        self.cgroup.mkdir()
        cleanup.callback(self._remove_cgroup)
        command = (sys.executable, "-IS", forking.__file__, name)
        self._process = cleanup.enter_context(background(*command, stdin=PIPE, stdout=PIPE, text=True, bufsize=1))
        self.pid, self.io_thread = self._process.pid, int(self._process.stdout.readline())
        write(self.cgroup / "cgroup.procs", self.pid)

    def cpus(self):
        return sorted(kernel.cpus(read(self.cgroup / "cpuset.cpus.effective")))

    def fork(self, kind):
        """The id of a new "thread", "child" or "daemon", which is named born."""
        print(kind, file=self._process.stdin)
        return int(self._process.stdout.readline())

    def end_offspring(self):
        self.fork("end")
        wait_until(lambda: len(read(self.cgroup / "cgroup.threads").split()) == 2, f"{self.name}'s offspring to end")

    def _remove_cgroup(self):
        write(self.cgroup / "cgroup.kill", 1)
        wait_until(lambda: "populated 0" in read(self.cgroup / "cgroup.events"), f"{self.name} to end")
        self.cgroup.rmdir()


def some_cpus(random, among=range(8), most=3):
    return sorted(random.sample(list(among), random.randint(1, min(most, len(among)))))


def cpu_list(cpus):
    return ",".join(map(str, cpus))


def napi_threads():
    return [int(pid) for pid in sh("pgrep ^napi/ || true").split()]


def queue_count(port):
    return len(glob(f"/sys/class/net/{port}/queues/rx-*"))


class TunedHost:
    """Needs the `igb` and `e1000e` fixtures, which undo what `cleanup` does not."""

    def __init__(self, seed, cleanup):
        self.random, self.cleanup = Random(f"host {seed}"), cleanup
        self.commands = []  # all that was done, to show with a failure
        self.stacked = []  # the interfaces above ports, in this namespace
        self.vf_interfaces = []
        self.custom_rss = set()
        self.is_bridge_mtu_set = False
        self._configurations = {}
        self._tune_host()
        self._name_ports()
        self._make_vfs()
        for port in PORTS:
            self._tune_port(port)
        self._stack_interfaces()
        self._pin_irqs()
        self._start_services()

    def configure_again(self, link):
        """What taking it down, or to another namespace, has wiped."""
        # IPv6 takes the link's MTU when the link first comes up.
        sh(f"ip link set {link} up")
        wait_until(lambda: read(f"/sys/class/net/{link}/operstate") == "up", f"{link}'s link")
        sh(self._configurations[link])

    def probe_hidden_state(self):
        """Whether an RSS table or a bridge's MTU was set by hand shows only in what a change does. Spoils the host."""
        for port in PORTS:
            if queue_count(port) > 1:
                is_refused = run("ethtool", "-L", port, "combined", 1, status=None).returncode != 0
                assert is_refused == (port in self.custom_rss), f"whether {port}'s RSS table counts as the operator's"
        if "br0" in self.stacked:
            sh("ip link set $(ls /sys/class/net/br0/brif) mtu 1300")
            follows = read("/sys/class/net/br0/mtu") == "1300"
            assert follows != self.is_bridge_mtu_set, "whether br0 follows the MTU of its port"

    def _sometimes(self, share=0.5):
        return self.random.random() < share

    def _some_of(self, *commands, share=0.5):
        return [command for command in commands if self._sometimes(share)]

    def _mask(self):
        return f"{self.random.randrange(1, 256):x}"

    def _do(self, *commands):
        self.commands += commands
        sh("\n".join(commands))

    def _set(self, path, value):
        self.cleanup.callback(write, path, read(path))
        self._do(f"echo {value} >{path}")

    def _tune_host(self):
        self._do("modprobe -a kvm vfio-pci", f"ip netns add {NAMESPACE}")
        self.cleanup.callback(sh, f"modprobe -r kvm; ip netns delete {NAMESPACE}")
        choice = self.random.choice
        self._set("/sys/module/kvm/parameters/halt_poll_ns", choice([0, 80000, 200000]))
        self._set("/sys/devices/system/node/node0/hugepages/hugepages-2048kB/nr_hugepages", choice([0, 3, 8]))
        self._set("/proc/irq/default_smp_affinity", choice(["ff", "ff", "3f", "0f"]))
        for cpu in some_cpus(self.random):
            self._set(f"/sys/devices/system/cpu/cpu{cpu}/cpuidle/state{choice([1, 2])}/disable", 1)

    def _name_ports(self):
        """The kernel remembers for ever that a port was renamed, so a test's own rename must not be the first."""
        steps = "ip link set {0} down; ip link set {0} name new; ip link set new name {0}; ip link set {0} up"
        self._do(*map(steps.format, PORTS))

    def _make_vfs(self):
        has_driver = self._sometimes()
        if has_driver:
            self._do("modprobe igbvf")
            self.cleanup.callback(sh, "modprobe -r igbvf")
        if self._sometimes():
            return
        count = self.random.randint(1, 3)
        self._do(f"echo {count} >/sys/class/net/eth0/device/sriov_numvfs")
        network.wait_for_link("eth0")
        for number in range(count):
            vlan = self.random.choice(["vlan 30", "vlan 31 qos 3"])
            options = self._some_of(vlan, "max_tx_rate 100", "spoofchk off", "trust on")
            options.append(f"mac 02:00:00:00:01:0{number}")
            self._do(*(f"ip link set eth0 vf {number} {option}" for option in options))
            function = Path(f"/sys/class/net/eth0/device/virtfn{number}").resolve()
            if self._sometimes(0.3):
                self.commands.append(f"# VF {number} is bound to vfio-pci")
                network.bind(function.name, "vfio-pci")
            elif has_driver:
                # The driver reads the address that it was given as it binds.
                self._do(*(f"echo {function.name} >/sys/bus/pci/drivers/igbvf/{file}" for file in ("unbind", "bind")))
                self.vf_interfaces += os.listdir(function / "net")
        for link in self.vf_interfaces:
            if self._sometimes(0.4):
                self._do(*self._some_of(f"ethtool -G {link} rx 512", f"ip link set {link} mtu 1400"))
                self._configure(link)

    def _tune_port(self, port):
        choice, folder = self.random.choice, f"/sys/class/net/{port}"
        if queue_count(port) == 8 and self._sometimes(0.4):
            self._do(f"ethtool -L {port} combined {choice([3, 4, 6])}")
        self._do(
            *self._some_of(
                f"ethtool -G {port} rx 512 tx 128",
                f"ethtool -C {port} rx-usecs {choice([1, 40])}",
                f"ethtool -K {port} {choice(['gro off', 'tso off', 'rxhash off', 'rx off'])}",
                # A negotiation that is under way would overrule it until the next reset.
                f"ethtool -A {port} autoneg off rx off tx off; ip link set {port} down; ip link set {port} up",
                f"ip link set {port} txqueuelen 2000",
                f"echo 2 >{folder}/napi_defer_hard_irqs; echo 20000 >{folder}/gro_flush_timeout",
                f"echo 1 >{folder}/threaded",
                share=0.35,
            )
        )
        if port != "eth2":
            self._do(*self._some_of(f"ethtool -N {port} rx-flow-hash udp4 sdfn"))
            if queue_count(port) > 1 and self._sometimes():
                self._do(f"ethtool -X {port} {choice(['equal 2', 'weight 3 1', 'weight 1 2'])}")
                self.custom_rss.add(port)
        for queue in sorted(glob(f"{folder}/queues/rx-*")):
            steering = (f"echo {self._mask()} >{queue}/rps_cpus", f"echo 256 >{queue}/rps_flow_cnt")
            self._do(*self._some_of(*steering, share=0.3))
        for queue in sorted(glob(f"{folder}/queues/tx-*")):
            files = {"byte_queue_limits/limit_max": 30000}
            if port != "eth2":
                files |= {"xps_cpus": self._mask(), "xps_rxqs": 1}
            self._do(*self._some_of(*(f"echo {value} >{queue}/{name}" for name, value in files.items()), share=0.3))

    def _add(self, link, description):
        self._do(f"ip link add name {link} {description}")
        self.cleanup.callback(sh, f"ip link delete {link}")
        self.stacked.append(link)

    def _stack_interfaces(self):
        base, plain = "eth0", [SPARE_PORT, "eth2"]
        if self._sometimes(0.4):
            self._do("modprobe bonding max_bonds=0")
            self._add("bond0", "type bond mode active-backup miimon 100")
            self._do(*(f"ip link set {port} down; ip link set {port} master bond0" for port in ("eth0", "eth2")))
            self._do(*self._some_of("ip link set bond0 type bond primary eth0"))
            base, plain = "bond0", [SPARE_PORT]
        self._do(*self._some_of(f"ip link set {base} mtu 4000", share=0.3), f"ip link set {base} up")
        if self._sometimes():
            self._add("vlan10", f"link {base} type vlan id 10")
            self._do(*self._some_of("ip link set vlan10 mtu 1450", share=0.3))
        if self._sometimes():
            self._add("br0", "type bridge")
            self.is_bridge_mtu_set = self._sometimes(0.3)
            base_or_vlan = "vlan10" if "vlan10" in self.stacked else base
            self._do(f"ip link set {base_or_vlan} master br0")
            # An automatic cost is that of the speed which the kernel last saw, and any link event may refresh it.
            self._do(f"ip link set {base_or_vlan} type bridge_slave cost 7")
            if self.is_bridge_mtu_set:
                self._do("ip link set br0 mtu 1440")
            base = "br0" if base_or_vlan == base else base
        if self._sometimes(0.3):
            self._add("macvlan0", f"link {base} type macvlan mode bridge")
        for link in dict.fromkeys([base, *plain, *self.stacked]):
            self._configure(link)
        for link, kind in self._some_of(("vlan20", "vlan id 20"), ("macvlan1", "macvlan mode bridge"), share=0.4):
            self._do(f"ip link add link {base} name {link} netns {NAMESPACE} type {kind}")
            self.cleanup.callback(sh, f"ip -n {NAMESPACE} link delete {link}")
            self._configure(link, f"ip netns exec {NAMESPACE} ")

    def _configure(self, link, prefix=""):
        """Addresses, routes, sysctls and qdiscs. All of it may be run again."""
        net = len(self._configurations) + 1
        qdiscs = ["root fq", "root handle 1: htb default 1", "root handle 1: prio"]
        if link in PORTS and queue_count(link) > 1:
            last = f"1:{queue_count(link)}"
            qdiscs += 2 * [f"root handle 1: mq; tc qdisc replace dev {link} parent {last} handle 2: pfifo limit 77"]
        commands = [f"ip link set {link} up"]
        commands += self._some_of(
            f"ip address replace 10.{net}.0.1/24 dev {link}; ip route replace 10.{net}.1.0/24 via 10.{net}.0.2 table 7",
            f"ip address replace fd00:{net}::1/64 dev {link} nodad; ip route replace fd01:{net}::/64 via fd00:{net}::2",
            f"ip route replace fd02:{net}::/64 dev {link} table 7 mtu 1350",
            f"ip neighbour replace fd00:{net}::3 lladdr 02:00:00:00:02:03 dev {link}",
            f"ip neighbour replace 10.{net}.0.3 lladdr 02:00:00:00:02:03 dev {link}",
            f"echo 1380 >/proc/sys/net/ipv6/conf/{link}/mtu",
            f"echo 0 >/proc/sys/net/ipv6/conf/{link}/accept_ra",
            f"echo 7 >/proc/sys/net/ipv6/neigh/{link}/ucast_solicit",
            f"echo 2 >/proc/sys/net/ipv4/conf/{link}/rp_filter",
            f"tc qdisc replace dev {link} {self.random.choice(qdiscs)}",
            f"tc qdisc add dev {link} clsact; tc filter add dev {link} egress matchall action pass",
            share=0.4,
        )
        self._configurations[link] = "\n".join(commands)
        self._do(*(f"{prefix}sh -ec '{command}'" if prefix else command for command in commands))

    def _pin_irqs(self):
        for name, number in kernel.irqs(r"eth\d.*|nvme0q0").items():
            path = f"/proc/irq/{number}/smp_affinity_list"
            if name == "nvme0q0":
                self.cleanup.callback(write, path, read(path))
            if self._sometimes(0.3):
                cpus = cpu_list(some_cpus(self.random))
                self.commands.append(f"# IRQ {name} is pinned to {cpus}")
                with suppress(FileNotFoundError):
                    write(path, cpus)
        for tid in napi_threads():
            name = read(f"/proc/{tid}/comm")
            pin = f"taskset -p {self._mask()} {tid}  # {name}"
            self._do(*self._some_of(pin, f"chrt --fifo -p 10 {tid}  # {name}", share=0.4))

    def _start_services(self):
        self.services = [Service(name, self.cleanup) for name in ("db", "web", "cache")]
        for service, share in zip(self.services, (1, 0.5, 0), strict=True):
            if self._sometimes(share):
                self._do(f"echo {self.random.choice(['0-3', '2-5', '1,4-7'])} >{service.cgroup}/cpuset.cpus")
            for tid in (service.pid, service.io_thread):
                cpus, name = cpu_list(some_cpus(self.random, service.cpus())), read(f"/proc/{tid}/comm")
                commands = (f"taskset -pc {cpus} {tid}  # {name} of {service.name}", f"chrt --batch -p 0 {tid}")
                self._do(*self._some_of(*commands, share=0.35))
