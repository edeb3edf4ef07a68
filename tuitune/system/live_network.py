"""The running kernel's answers over netlink."""

from tuitune.system.network import Network


class LiveNetwork(Network):
    pass
