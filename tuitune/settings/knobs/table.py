"""Every knob that a setting can put in the journal."""

from tuitune.settings.knobs.base import Knob
from tuitune.settings.knobs.default_irq_cpus import DefaultIrqCpus
from tuitune.settings.knobs.host import GovernorTunables, HaltpollDriver, HugepagePool, IdleStates, TextFile
from tuitune.settings.knobs.net.driver_state import DriverOptions, LinkOptions, QueueCoalescing, RssTable
from tuitune.settings.knobs.net.ethtool import Channels, Coalescing, Ring, Steering
from tuitune.settings.knobs.net.mtu import Mtu
from tuitune.settings.knobs.net.port_files import Ipv6Mtu, LinkFiles, QueueFiles, Sysctls
from tuitune.settings.knobs.net.port_threads import PortThreads
from tuitune.settings.knobs.net.vf import VfDriver, VfioModule, VfMac, VfVlan
from tuitune.settings.knobs.net.vf_count import VfCount

KNOBS: tuple[type[Knob], ...] = (
    Coalescing,
    Ring,
    Channels,
    Mtu,
    Steering,
    VfCount,
    VfVlan,
    VfMac,
    VfDriver,
    VfioModule,
    TextFile,
    IdleStates,
    DefaultIrqCpus,
    HaltpollDriver,
    HugepagePool,
    GovernorTunables,
    RssTable,
    QueueCoalescing,
    QueueFiles,
    PortThreads,
    Ipv6Mtu,
    Sysctls,
    LinkFiles,
    LinkOptions,
    DriverOptions,
)
