"""Every setting. Within a phase they are applied in this order."""

from tuitune.model.layout import SettingKey
from tuitune.settings.declaration import Setting
from tuitune.settings.kinds.clear import Clear
from tuitune.settings.kinds.cpu import BY_LATENCY, BY_NAME, EnergyPreference, Governor, IdleLatency, IdleNames
from tuitune.settings.kinds.host import (
    GuestHaltPolling,
    GuestParameter,
    HostHaltPolling,
    HugepageCount,
    StopIrqbalance,
)
from tuitune.settings.kinds.nic import Adaptive, ChannelCount, MtuSize, PacketSteering, RingSize, Timer
from tuitune.settings.kinds.sriov import FunctionCount, FunctionDriver, FunctionVlan
from tuitune.settings.knobs.net.vf import DEFAULT_DRIVER, VFIO
from tuitune.settings.values import CpusOrOff, Names, Number, Switch, Word

_USECS = Number(unit="µs")
_NSECS = Number(unit="ns")

SETTINGS: tuple[Setting, ...] = (
    Adaptive("adaptive-rx", Switch(), "Lets the driver lengthen the receive delay under load."),
    Adaptive("adaptive-tx", Switch(), "Lets the driver lengthen the transmit delay under load."),
    Timer("rx-usecs", _USECS, "How long a received packet may wait for its interrupt."),
    Timer("tx-usecs", _USECS, "How long a sent packet may wait for its interrupt."),
    Timer("rx-frames", Number(unit="packets"), "How many received packets raise an interrupt sooner."),
    Timer("tx-frames", Number(unit="packets"), "How many sent packets raise an interrupt sooner."),
    ChannelCount("combined", Number(), "Channels that both receive and transmit."),
    ChannelCount("rx-channels", Number(), "Channels that only receive."),
    ChannelCount("tx-channels", Number(), "Channels that only transmit."),
    RingSize("rx-ring", Number(1), "Descriptors in each receive ring."),
    RingSize("tx-ring", Number(1), "Descriptors in each transmit ring."),
    MtuSize("mtu", Number(68, unit="bytes"), "The largest packet."),
    PacketSteering("rps", CpusOrOff(), "CPUs that share the protocol work of every receive queue."),
    PacketSteering("xps", CpusOrOff(), "CPUs that are dealt out to the transmit queues, each to send on its own."),
    FunctionCount("vfs", Number(0, 65535), "The number of SR-IOV virtual functions."),
    FunctionVlan("vlan", Number(0, 4094), "The VLAN that the card puts the VF on; 0 is none."),
    FunctionDriver("driver", Word(VFIO, DEFAULT_DRIVER), "vfio-pci readies the VF for a VM; default is the host's."),
    IdleLatency(BY_LATENCY, _USECS, "Disables every idle state that takes longer to leave, and enables the rest."),
    IdleNames(BY_NAME, Names(), "Disables these idle states, and enables the rest."),
    Governor("governor", Word(expected='a name such as "performance"'), "The frequency governor."),
    EnergyPreference(
        "energy-preference",
        Word("performance", "balance_performance", "balance_power", "power"),
        "How the processor itself trades speed for power.",
    ),
    Clear("clear", Switch(), "Moves every movable IRQ and user thread off these CPUs, and keeps new IRQs away."),
    HostHaltPolling("halt-poll-ns", _NSECS, "How long KVM polls before it lets a halted vCPU sleep."),
    StopIrqbalance("irqbalance", Word("stop"), "Stops irqbalance, where it cannot be told to leave pinned IRQs alone."),
    GuestHaltPolling("enabled", Switch(), "Loads cpuidle-haltpoll and selects its governor: idle vCPUs poll first."),
    GuestParameter("guest-halt-poll-ns", _NSECS, "The longest that an idle vCPU polls."),
    GuestParameter("guest-halt-poll-grow-start", _NSECS, "The polling time that growth starts from."),
    GuestParameter(
        "guest-halt-poll-grow", Number(), "Multiplies the polling time after a wake-up that it just missed."
    ),
    GuestParameter("guest-halt-poll-shrink", Number(), "Divides the polling time after a long sleep."),
    GuestParameter("guest-halt-poll-allow-shrink", Switch(), "Whether the polling time may shrink."),
    *map(HugepageCount, ("2M", "1G", "64K", "16M", "32M", "512M", "16G")),
)

SECTIONS: dict[str, dict[str, Setting]] = {
    section: {setting.name: setting for setting in SETTINGS if setting.section == section}
    for section in dict.fromkeys(setting.section for setting in SETTINGS)
}


def declaration_of(key: SettingKey) -> Setting:
    return SECTIONS[key.section][key.name]
