"""The lines with which a script refuses a machine whose CPUs are grouped differently."""

import textwrap
from hashlib import sha256
from posixpath import basename

from tuitune.export.quoting import WIDTH
from tuitune.export.request import ExportRequest
from tuitune.model.cpus import parse_cpus
from tuitune.model.shape import SHAPE_WORDS

_SYSTEM = "/sys/devices/system"
_CACHES_A_CPU = 8
_DIGITS = 16


def topology_check(request: ExportRequest) -> list[str]:
    """A digest of sysfs's CPU lists stands for them, since a large machine's would fill a page."""
    files, shape = request.files, request.shape
    cpu = f"cpu/cpu{min(parse_cpus(shape['cpus']), default=0)}"
    caches = (f"cache/index{index}" for index in range(_CACHES_A_CPU))
    l3 = next((cache for cache in caches if files.text(f"{_SYSTEM}/{cpu}/{cache}/level") == "3"), "cache/index3")
    sources = {
        "cpus": "cpu/online",
        "nodes": "node/node*/cpulist",
        "cores": "cpu/cpu*/topology/thread_siblings_list",
        "l3": f"cpu/cpu*/{l3}/shared_cpu_list",
    }
    # hwloc may know more than sysfs shows. Of a source without sysfs, all that is known is checked.
    node = next((name for name in files.names(f"{_SYSTEM}/node") if name.startswith("node")), "node0")
    samples = {key: path.replace("cpu/cpu*", cpu).replace("node*", node) for key, path in sources.items()}
    has_sysfs = files.exists(f"{_SYSTEM}/{cpu}/topology")
    hidden = {key for key, path in samples.items() if has_sysfs and not files.exists(f"{_SYSTEM}/{path}")} - {"cpus"}
    checked = [key for key in sources if key in shape and key not in hidden]
    lists = [f"{basename(sources[key])}:{group}\n" for key in checked for group in shape[key].split()]
    digest = sha256("".join(sorted(lists)).encode()).hexdigest()[:_DIGITS]
    groups = "; ".join(f"{SHAPE_WORDS[key]} {shape[key]}" for key in ("cpus", "nodes", "l3", "cores") if key in shape)
    *first, last = (sources[key] for key in checked)
    return [
        f"# {textwrap.shorten(f'Made for {groups}', WIDTH, placeholder=' ...', break_on_hyphens=False)}",
        f"topology=$(cd {_SYSTEM} && grep -Hs . {' '.join(first)} \\",
        f"    {last} | sed 's,.*/,,' | sort -u | sha256sum | cut -c -{_DIGITS})",
        f'[ "$action" = revert ] || [ "$topology" = {digest} ] || fail \'made for another CPU topology\'',
    ]
