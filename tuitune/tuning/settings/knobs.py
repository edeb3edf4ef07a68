"""Every knob that a setting can put in the journal."""

from tuitune.tuning.default_irq_cpus import DefaultIrqCpus
from tuitune.tuning.knob import Knob
from tuitune.tuning.settings.driver_state import DriverOptions, LinkOptions, QueueCoalescing, RssTable
from tuitune.tuning.settings.host_knobs import GovernorTunables, HaltpollDriver, HugepagePool, IdleStates, TextFile
from tuitune.tuning.settings.mtu_knob import Mtu
from tuitune.tuning.settings.nic_knobs import Channels, Coalescing, Ring, Steering
from tuitune.tuning.settings.port_files import Ipv6Mtu, LinkFiles, QueueFiles, Sysctls
from tuitune.tuning.settings.port_threads import PortThreads
from tuitune.tuning.settings.vf_count import VfCount
from tuitune.tuning.settings.vf_knobs import VfDriver, VfioModule, VfMac, VfVlan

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
