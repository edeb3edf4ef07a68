"""Turns traffic, loads and affinities into the rates of every counter."""

from collections import defaultdict
from dataclasses import dataclass

from tuitune.simulator.kernel.counters import UPTIME, Counter
from tuitune.simulator.kernel.cpus import Cpu
from tuitune.simulator.kernel.netdevs import Netdev, Traffic
from tuitune.simulator.kernel.ports import CoreWithPorts, Port
from tuitune.simulator.kernel.sysfs import Raw
from tuitune.simulator.kernel.tasks import Task

_JITTER = 0.12
_MOST_SOFTIRQ = 0.97
_HZ, _IDLE_TIMERS = 250, 6
_REMOTE_WAKES = 0.4
# Changes closer together than this count as one, so that a long apply does not work everything out at each write.
_BATCH_SECONDS = 0.2
_SOFTIRQS = ("HI", "TIMER", "NET_TX", "NET_RX", "BLOCK", "IRQ_POLL", "TASKLET", "SCHED", "HRTIMER", "RCU")


@dataclass
class _Work:
    """What one CPU is asked to do each second."""

    threads: float = 0.0
    softirq: float = 0.0
    packets: float = 0.0
    polls: float = 0.0
    drops: float = 0.0
    wakes: float = 0.0

    @property
    def busy(self) -> float:
        return min(self.softirq, _MOST_SOFTIRQ) + self.threads

    @property
    def jitter(self) -> float:
        return max(0.0, min(_JITTER, 1 / self.busy - 1)) if self.busy > 0 else 0.0


class Activity:
    def __init__(self, kernel: CoreWithPorts) -> None:
        self._kernel = kernel
        # Whatever is set up before the first reading has been so since boot.
        self._changed_at: float | None = -UPTIME
        self.is_booting = True
        kernel.files.mount(
            "/proc",
            {
                "stat": Raw(self._stat),
                "softirqs": Raw(self._softirqs),
                "uptime": Raw(lambda: f"{UPTIME + self.now():.2f} 0.00\n"),
                "net": {"softnet_stat": Raw(self._softnet)},
            },
        )

    def now(self) -> float:
        """The time at which to read a counter, once all have caught up with what changed."""
        now = self._kernel.system.now()
        self.is_booting = False
        if self._changed_at is not None:
            since, self._changed_at = self._changed_at, None
            self._work_out(since)
        if self._kernel.irqs.finish_moves(now):
            self._work_out(now)
        return now

    def changing(self) -> None:
        """To be called with every change."""
        now = self._kernel.system.now()
        if self.is_booting:
            return
        if self._changed_at is None or now - self._changed_at > _BATCH_SECONDS:
            self._changed_at = self.now()

    def _work_out(self, now: float) -> None:
        kernel = self._kernel
        work: defaultdict[int, _Work] = defaultdict(_Work)
        for port in kernel.ports.values():
            _drive_queues(port, work)
        for irq in kernel.irqs.by_number.values():
            if irq.rate and irq.effective not in irq.counts:
                irq.counts[irq.effective] = Counter()
            for cpu, counter in irq.counts.items():
                counter.set(now, irq.rate if cpu == irq.effective else 0.0, 0.0 if irq.steady else _JITTER, cpu)
            irq.quiet_row = None if irq.rate else irq.quiet_row
        tasks = sorted(kernel.tasks.by_tid.values(), key=lambda task: (len(task.allowed), -task.load))
        for task in tasks:
            self._schedule(task, work)
        softirq = {cpu: min(work[cpu].softirq, _MOST_SOFTIRQ) for cpu in kernel.cpus.possible}
        shares = kernel.scheduler.share(tasks, softirq, now)
        for task in tasks:
            work[task.cpu].threads += shares[task.tid] - task.load
            work[task.cpu].wakes += task.sleeps.rate
        for task in tasks:
            is_behind = task.is_runnable and not task.sleeps.rate
            task.runtime.set(now, shares[task.tid], 0.0 if is_behind else work[task.cpu].jitter, task.cpu)
        for each in kernel.cpus.each:
            self._run(each, work[each.number], now)
        for netdev in kernel.netdevs.by_name.values():
            _count_traffic(netdev, now)

    def _schedule(self, task: Task, work: defaultdict[int, _Work]) -> None:
        online = self._kernel.cpus.online
        home = task.tid * 7 % len(online) if task.home is None else task.home
        if home not in task.allowed or home not in online or (task.load and work[home].threads + task.load > 1):
            home = min(sorted(task.allowed & online or online), key=lambda cpu: work[cpu].threads + work[cpu].softirq)
        task.cpu = home
        work[home].threads += task.load

    def _run(self, cpu: Cpu, work: _Work, now: float) -> None:
        cpu.user.set(now, max(0.0, work.threads), work.jitter, cpu.number)
        cpu.softirq.set(now, min(work.softirq, _MOST_SOFTIRQ), work.jitter, cpu.number)
        cpu.packets.set(now, work.packets, _JITTER, cpu.number)
        cpu.polls.set(now, work.polls, _JITTER, cpu.number)
        cpu.drops.set(now, work.drops)
        # The tick stops on an idle CPU, and on an isolated one whose thread never sleeps.
        is_tickless = cpu.number in self._kernel.cpus.isolated and not work.wakes
        cpu.timers.set(now, 0.0 if is_tickless else _IDLE_TIMERS + _HZ * min(1.0, 2 * work.busy))
        cpu.ipis.set(now, work.wakes * _REMOTE_WAKES, _JITTER, cpu.number)
        cpu.squeezes.set(now, work.polls * max(0.0, 1 - _MOST_SOFTIRQ / work.softirq) if work.softirq else 0.0)
        # It idles in the deepest state that it may use, and in the one above that between bursts of work.
        usable = [state for state in range(len(cpu.residency)) if state not in cpu.disabled_states] or [0]
        shares = dict.fromkeys(usable[-2:], work.busy) | {usable[-1]: 1 - work.busy if len(usable) > 1 else 1.0}
        for state, counter in enumerate(cpu.residency):
            counter.set(now, max(0.0, 1 - work.busy) * shares.get(state, 0.0))

    def _online(self) -> list[Cpu]:
        cpus = self._kernel.cpus
        return [cpu for cpu in cpus.each if cpu.number in cpus.online]

    def _stat(self) -> str:
        now = self.now()
        rows = {}
        for cpu in self._online():
            user, softirq = cpu.user.at(now), cpu.softirq.at(now)
            idle = max(0.0, UPTIME + now - user - softirq)
            rows[f"cpu{cpu.number}"] = (int(user * 100), int(idle * 100), int(softirq * 100))
        total = tuple(map(sum, zip(*rows.values(), strict=True)))
        lines = [
            f"{label} {user} 0 0 {idle} 0 0 {softirq} 0 0 0\n"
            for label, (user, idle, softirq) in {"cpu ": total, **rows}.items()
        ]
        tasks = self._kernel.tasks
        running = sum(task.is_runnable for task in tasks.by_tid.values())
        return f"{''.join(lines)}btime 1700000000\nprocesses {tasks.next_tid}\nprocs_running {running}\n"

    def _softirqs(self) -> str:
        now, cpus = self.now(), self._kernel.cpus.each
        received = "".join(f" {int(cpu.polls.at(now)) % 2**32:>10}" for cpu in cpus)
        zeros = f" {0:>10}" * len(cpus)
        header = " " * 20 + "".join(f"CPU{cpu.number:<8}" for cpu in cpus)
        return header + "".join(f"\n{name:>12}:{received if name == 'NET_RX' else zeros}" for name in _SOFTIRQS) + "\n"

    def _softnet(self) -> str:
        now = self.now()
        return "".join(
            "".join(f"{int(counter.at(now)) % 2**32:08x} " for counter in (cpu.packets, cpu.drops, cpu.squeezes))
            + f"{'00000000 ' * 9}{cpu.number:08x} 00000000 00000000\n"
            for cpu in self._online()
        )


def _drive_queues(port: Port, work: defaultdict[int, _Work]) -> None:
    for irq in port.function.irqs:
        irq.rate, irq.steady = 0.0, False
    # Each IRQ's frames and bursts a second. The flows of a queue that is gone hash to those that are left.
    asked: dict[int, tuple[str, float, float]] = {}
    for queue, traffic in port.netdev.traffic.items() if port.netdev.up else ():
        rx, tx = port.queues[queue % len(port.queues)]
        work[rx.effective].packets += traffic.rx
        work[rx.effective].drops += traffic.drops
        for irq, direction, frames in ((rx, "rx", traffic.rx), (tx, "tx", traffic.tx)):
            first, before, bursts = asked.get(irq.number, (direction, 0.0, 0.0))
            asked[irq.number] = (first, before + frames, bursts + frames / traffic.frames_per_burst)
    for irq in port.function.irqs:
        direction, frames, bursts = asked.get(irq.number, ("rx", 0.0, 0.0))
        ceiling = 1e6 / max(port.driver.delay_us(port.values, direction), 1)
        irq.rate = min(bursts, ceiling)
        irq.steady = bursts >= ceiling and not port.values.get(f"adaptive-{direction}")
        work[irq.effective].polls += irq.rate
        work[irq.effective].softirq += (irq.rate * port.card.cost_per_irq + frames * port.card.cost_per_frame) / 1e6


def _carried(netdev: Netdev) -> list[Traffic]:
    below = [traffic for lower in netdev.lower if lower.kind != "tun" for traffic in _carried(lower)]
    return [*netdev.traffic.values(), *below] if netdev.up else []


def _count_traffic(netdev: Netdev, now: float) -> None:
    flows = _carried(netdev)
    rates = {
        "rx_packets": sum(flow.rx for flow in flows),
        "tx_packets": sum(flow.tx for flow in flows),
        "rx_bytes": sum(flow.rx * flow.frame_bytes for flow in flows),
        "tx_bytes": sum(flow.tx * flow.frame_bytes for flow in flows),
        "rx_dropped": sum(flow.drops for flow in flows),
    }
    for name, rate in rates.items():
        netdev.counters[name].set(now, rate, 0.01, netdev.index)
