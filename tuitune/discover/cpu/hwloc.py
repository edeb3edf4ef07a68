"""Reads lstopo's XML, versions 1 to 3."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers.expat import ExpatError, ParserCreate

from tuitune.discover.cpu.numbering import CpuModel, CpuPosition, Kind, number_machine
from tuitune.discover.sysfs import whole_number
from tuitune.model.cpus import MAX_CPUS, CpuSet, parse_mask
from tuitune.model.errors import InputError
from tuitune.model.text import binary_size
from tuitune.model.topology import Topology

MAX_XML_BYTES = 16 << 20

_KINDS: dict[str, Kind] = {"IntelCore": "P", "IntelAtom": "E", "IntelLowPower": "E"}
_INSTRUCTION_CACHE = "2"
_NETWORK, _NETWORK_BIT, _OPENFABRICS_BIT = 2, 16, 32
_NODES = ".//object[@type='NUMANode']"
_MASK_WORD = len("0x00000000,")


class ListedNic(NamedTuple):
    name: str
    pci: str | None
    node: int | None


class Machine(NamedTuple):
    topology: Topology
    nics: tuple[ListedNic, ...]
    facts: Mapping[str, str]  # hwloc's infos: HostName, OSRelease


def parse_lstopo(xml: str) -> Machine:
    """Raises InputError, with the reason alone."""
    document, root = _parse(xml)
    facts = {info.get("name", ""): info.get("value", "") for info in reversed(list(document.iter("info")))}
    online = _mask(root, "online_cpuset")
    kinds = {cpu: infos for kind in document.iter("cpukind") for infos in [_infos(kind)] for cpu in _mask(kind) or ()}
    has_type_bits = document.get("version", "1") >= "3"
    placements, nics = {}, []
    for element, place, pci in _walk(root):
        if element.get("type") == "PU":
            cpu = _cpu_number(element)
            infos = kinds.get(cpu, {})
            if online is None or cpu in online:
                kind, capacity = _KINDS.get(infos.get("CoreType", "")), whole_number(infos.get("LinuxCapacity"))
                top_mhz = whole_number(infos.get("FrequencyMaxMHz"))
                placements[cpu] = place._replace(cpu=cpu, kind=kind, capacity=capacity, top_mhz=top_mhz)
        elif element.get("type") == "OSDev" and _is_interface(element, has_type_bits):
            nics.append(ListedNic(element.get("name", ""), pci, place.node))
    if not placements:
        raise InputError("it lists no CPUs")
    family, model = whole_number(facts.get("CPUFamilyNumber")), whole_number(facts.get("CPUModelNumber"))
    processor = CpuModel(facts.get("CPUModel"), facts.get("CPUVendor"), family, model)
    topology = number_machine(placements.values(), processor)
    closed = topology.online - (_mask(root, "allowed_cpuset") or topology.online)
    return Machine(replace(topology, outside_cpuset=closed), tuple(nics), facts)


def _parse(xml: str) -> tuple[Element, Element]:
    if len(xml) > MAX_XML_BYTES:
        raise InputError(f"it is larger than {binary_size(MAX_XML_BYTES)}")
    builder, parser = TreeBuilder(), ParserCreate()
    # An XML editor may have added a namespace.
    parser.StartElementHandler = lambda tag, attributes: builder.start(tag.rpartition(":")[2], attributes)
    parser.EndElementHandler = lambda tag: builder.end(tag.rpartition(":")[2])
    parser.EntityDeclHandler = parser.AttlistDeclHandler = _refuse_declaration
    try:
        parser.Parse(xml, True)
    except (ExpatError, ValueError) as error:
        raise InputError(f"it is not well-formed ({error})") from None
    document = builder.close()
    root = document.find("object")
    if root is None:
        raise InputError(f"it holds <{document.tag[:40]}> and no hwloc objects")
    return document, root


def _refuse_declaration(*_: object) -> None:
    """Either kind lets a small file expand to any size."""
    raise InputError("it declares entities or attributes, which lstopo never does")


def _walk(root: Element) -> Iterator[tuple[Element, CpuPosition, str | None]]:
    """Each object, with what its ancestors say of it and the PCI function that it hangs from."""
    pending: list[tuple[Element, CpuPosition, str | None]] = [(root, CpuPosition(-1), None)]
    while pending:
        element, place, pci = pending.pop()
        children = element.findall("object")
        place = _inside(element, place)
        if (node := _attached_node(children)) is not None:
            place = place._replace(node=node)
        if element.get("type") == "PCIDev":
            pci = element.get("pci_busid")
        yield element, place, pci
        pending += [(child, place, pci) for child in reversed(children)]


def _inside(element: Element, place: CpuPosition) -> CpuPosition:
    kind = element.get("type")
    if kind == "Cache" and element.get("cache_type") != _INSTRUCTION_CACHE:
        kind = f"L{element.get('depth')}Cache"
    match kind:
        case "Package" | "Socket":
            return place._replace(package=element, package_id=whole_number(element.get("os_index")))
        case "NUMANode":
            return place._replace(node=whole_number(element.get("os_index")))
        case "L3Cache":
            return place._replace(l3=element, l3_bytes=whole_number(element.get("cache_size")))
        case "L2Cache":
            return place._replace(l2=element)
        case "Core":
            return place._replace(core=element)
    return place


def _attached_node(children: list[Element]) -> int | None:
    """From version 2 on, memory hangs beside the CPUs near it. Nodes without CPUs (HBM, CXL) are numbered last."""
    memory = [child for child in children if child.get("type") == "NUMANode"]
    memory += [node for child in children if child.get("type") == "MemCache" for node in child.iterfind(_NODES)]
    # In version 1 a node is a parent, and an empty one says that it has no CPUs.
    leaves = [node for node in memory if node.find("object") is None and node.get("cpuset") != "0x0"]
    return min((index for node in leaves if (index := whole_number(node.get("os_index"))) is not None), default=None)


def _is_interface(device: Element, has_type_bits: bool) -> bool:
    kind = whole_number(device.get("osdev_type")) or 0
    return kind & (_NETWORK_BIT | _OPENFABRICS_BIT) == _NETWORK_BIT if has_type_bits else kind == _NETWORK


def _infos(element: Element) -> dict[str, str]:
    return {info.get("name", ""): info.get("value", "") for info in element.findall("info")}


def _cpu_number(element: Element) -> int:
    cpu = whole_number(element.get("os_index"))
    if cpu is None or not 0 <= cpu < MAX_CPUS:
        raise InputError(f"a PU's os_index is not a CPU number from 0 to {MAX_CPUS - 1}")
    return cpu


def _mask(element: Element, attribute: str = "cpuset") -> CpuSet | None:
    text = element.get(attribute, "")
    try:
        # "0xf...f" stands for all CPUs, and is as good as no mask.
        return parse_mask(text) if 0 < len(text) <= MAX_CPUS // 32 * _MASK_WORD else None
    except ValueError:
        return None
