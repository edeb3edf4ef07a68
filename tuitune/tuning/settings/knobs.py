"""Every knob that a setting can put in the journal."""

from tuitune.tuning.default_irq_cpus import DefaultIrqCpus
from tuitune.tuning.knob import Knob
from tuitune.tuning.settings.host_knobs import HaltpollDriver, HugepagePool, IdleStates, TextFile
from tuitune.tuning.settings.nic_knobs import Channels, Coalescing, Mtu, Ring, Steering
from tuitune.tuning.settings.vf_knobs import VfCount, VfDriver, VfMac, VfVlan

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
    TextFile,
    IdleStates,
    DefaultIrqCpus,
    HaltpollDriver,
    HugepagePool,
)
