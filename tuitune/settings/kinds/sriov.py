"""The number of VFs, and the kinds of setting under [vf."PF/N"]."""

from collections.abc import Iterable, Iterator

from tuitune.discover.scope import Part
from tuitune.model.devices import Sriov, VirtualFunction
from tuitune.model.drivers import driver_named
from tuitune.model.errors import InputError
from tuitune.model.inventory import Inventory
from tuitune.model.layout import SettingValue
from tuitune.model.text import counted, printable
from tuitune.settings.change import Change, Phase
from tuitune.settings.declaration import (
    AbsentError,
    Command,
    DeferredError,
    Note,
    Planning,
    ResolvedSetting,
    Setting,
    Topic,
    number,
)
from tuitune.settings.kinds.nic import NicSetting, require_nic, vf_count_changes
from tuitune.settings.knobs.base import UNSUPPORTED, Knob, Value
from tuitune.settings.knobs.net.vf import DEFAULT_DRIVER, VFIO, VfDriver, VfVlan, driver_word
from tuitune.settings.knobs.net.vf_count import LAG_SECONDS, VfCount
from tuitune.settings.values import Number, ValueType, Word

_PARTS = Part.IRQS | Part.NIC_DETAILS | Part.VMS


def _sriov(port: str, inventory: Inventory) -> Sriov:
    sriov = inventory.nic_by_name[port].sriov
    if sriov is None:
        raise InputError(UNSUPPORTED)
    return sriov


def _refuse_if_held(functions: Iterable[VirtualFunction]) -> None:
    for function in functions:
        if function.vm is not None:
            raise InputError(f"that would take VF {function.number} from the running VM {function.vm}; stop it first")


class FunctionCount(NicSetting):
    phase = Phase.FUNCTIONS
    parts = _PARTS
    topic = Topic.VFS
    interrupts = True

    def current(self, target: str, inventory: Inventory) -> SettingValue:
        return len(_sriov(target, inventory).functions)

    def offered(self, target: str, inventory: Inventory) -> ValueType:
        return Number(0, _sriov(target, inventory).total)

    def changes(self, entry: ResolvedSetting, planning: Planning) -> Iterator[Change | Note]:
        nic, sriov = planning.inventory.nic_by_name[entry.target], _sriov(entry.target, planning.inventory)
        if entry.value == len(sriov.functions):
            return
        _refuse_if_held(sriov.functions)
        yield self._change(entry, nic, VfCount(nic.port), len(sriov.functions), entry.value)._replace(reshapes=True)
        if sriov.functions:
            yield Note(
                f"this destroys the {counted(len(sriov.functions), 'VF')} there now, and a revert makes them anew"
            )
        is_bonded = any(other.kind == "bond" and nic.name in other.lower for other in planning.inventory.nics)
        if entry.value and is_bonded and sriov.eswitch == "switchdev":
            if sriov.lag is None:
                yield Note("the state of its LAG cannot be read (is debugfs mounted?), so the VFs will not wait for it")
            elif sriov.lag != "active":
                yield Note(f"its LAG is {sriov.lag}; the VFs wait up to {LAG_SECONDS} s for it to be active")

    def shell(self, entry: ResolvedSetting, planning: Planning) -> Iterator[Command]:
        yield ("set_vfs", entry.target, str(entry.value))


def split_function(subject: str) -> tuple[str, int]:
    port, _, index = subject.rpartition("/")
    return port, int(index)


class _FunctionSetting(Setting):
    section = "vf"
    phase = Phase.DEVICES
    parts = _PARTS
    topic = Topic.VFS

    def require(self, target: str, planning: Planning) -> None:
        port, index = split_function(target)
        sriov = require_nic(port, planning).sriov
        if sriov is None:
            raise InputError(f"{port} cannot have VFs")
        if vf_count_changes(port, planning):
            count = number(planning.wanted("nic", port, "vfs"))
            if index >= count:
                raise InputError(f"the layout gives {port} {counted(count, 'VF')}, numbered from 0")
            raise DeferredError("once the VFs exist")
        if index >= len(sriov.functions):
            raise AbsentError(f"{port} has {counted(len(sriov.functions), 'VF')}; set vfs under [nic.{port}]")

    def shell_absence(self, target: str) -> Command:
        return ("lacks_vf", *map(str, split_function(target)))

    def _function(self, target: str, inventory: Inventory) -> VirtualFunction:
        port, index = split_function(target)
        return _sriov(port, inventory).functions[index]

    def _change(self, entry: ResolvedSetting, knob: Knob, before: Value, inventory: Inventory) -> Change:
        (port, index), function = split_function(entry.target), self._function(entry.target, inventory)
        own = inventory.nic_by_name.get(function.nic or "")
        in_use = own.name if own and own.up else port if function.vm is not None else None
        label = printable(f"{port} VF {index} {self.name}")
        return Change(knob, label, before, entry.value, entry.key, self.phase, interrupts=in_use)


class FunctionVlan(_FunctionSetting):
    def current(self, target: str, inventory: Inventory) -> SettingValue:
        vlan = self._function(target, inventory).vlan
        if vlan is None:
            raise InputError(UNSUPPORTED)
        return vlan

    def changes(self, entry: ResolvedSetting, planning: Planning) -> Iterator[Change | Note]:
        (port, index), inventory = split_function(entry.target), planning.inventory
        can_tag = driver_named(inventory.nic_by_name[port].driver).tags_vfs_in_switchdev
        if entry.value and not can_tag and _sriov(port, inventory).eswitch == "switchdev":
            raise InputError(f"{UNSUPPORTED} in switchdev mode; tag the VF's representor in the bridge instead")
        knob = VfVlan(inventory.nic_by_name[port].port, index)
        yield self._change(entry, knob, self.current(entry.target, inventory), inventory)

    def shell(self, entry: ResolvedSetting, planning: Planning) -> Iterator[Command]:
        port, index = split_function(entry.target)
        yield ("step", "ip", "link", "set", "dev", port, "vf", str(index), "vlan", str(entry.value))


class FunctionDriver(_FunctionSetting):
    def current(self, target: str, inventory: Inventory) -> SettingValue:
        return driver_word(self._function(target, inventory).driver)

    def changes(self, entry: ResolvedSetting, planning: Planning) -> Iterator[Change | Note]:
        function = self._function(entry.target, planning.inventory)
        if (before := driver_word(function.driver)) == entry.value:
            return
        _refuse_if_held([function])
        port, index = split_function(entry.target)
        knob = VfDriver(planning.inventory.nic_by_name[port].port, index)
        yield self._change(entry, knob, before, planning.inventory)._replace(reshapes=True)
        if function.nic:
            yield Note(f"this removes the interface {function.nic} until a revert")

    def shell(self, entry: ResolvedSetting, planning: Planning) -> Iterator[Command]:
        yield ("set_vf_driver", *map(str, split_function(entry.target)), str(entry.value))


SETTINGS = (
    FunctionCount("vfs", Number(0, 65535), "The number of SR-IOV virtual functions."),
    FunctionVlan("vlan", Number(0, 4094), "The VLAN that the card puts the VF on; 0 is none."),
    FunctionDriver("driver", Word(VFIO, DEFAULT_DRIVER), "vfio-pci readies the VF for a VM; default is the host's."),
)
