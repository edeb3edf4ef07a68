"""The answers of the programs on this machine."""

from tuitune.system.services import Services


class LiveServices(Services):
    def irqbalance_bans(self, pid: int) -> frozenset[int] | None:
        from tuitune.system.irqbalance import read_bans

        return read_bans(pid)
