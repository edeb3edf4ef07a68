"""A layout as a POSIX shell script: the layout's own lines, the functions that they need, and the main program."""

from collections.abc import Sequence
from hashlib import sha256

from tuitune.export.compiler import Program, compile_layout
from tuitune.export.library import function, functions_for, main_program, needs_of
from tuitune.export.quoting import comment_head, shell_word
from tuitune.export.request import Export, ExportRequest
from tuitune.export.topology_check import topology_check
from tuitune.model.cpus import format_cpus

# Lists are split, quotes hold programs and names, and dash, bash and BusyBox all have `local`.
SHELLCHECK = (
    "# shellcheck disable=SC1003,SC1112,SC2004,SC2010-SC2035,SC2043-SC2047,SC2086-SC2089,SC2145,SC2254,SC2317,SC3043"
)


def script(request: ExportRequest) -> Export:
    program = compile_layout(request)
    request = request.noting(*program.notices)
    return Export(script_text(request, program, "Applies a CPU layout, all or nothing."), request.notices)


def script_text(
    request: ExportRequest,
    program: Program,
    title: str,
    *,
    usage: Sequence[str] = (),
    feature: str = "",
    extra: Sequence[str] = (),
) -> str:
    """`feature` is what starts the script beside the operator, and `extra` are generated functions that this calls."""
    features = {*program.features, feature}
    needed = needs_of(program.code + main_program(features), features)
    command, topology = f"sh {shell_word(request.file_name)}", request.inventory.topology
    # The originals are kept under this name.
    variables = [f"name=layout-{sha256(program.code.encode()).hexdigest()[:12]}"]
    variables += [f"online={format_cpus(topology.online)}"] if needed & {"thread", "clear_cpus"} else []
    variables += [f"unpinned={format_cpus(topology.unpinned)}"] if "unpinned" in needed else []
    synopsis = shell_word(f"usage: {command} [--skip-absent] [--dry-run], or {command} revert [--force]")
    main = main_program(needed).replace("#topology", "\n".join(topology_check(request)))
    return "\n".join(
        [
            "#!/bin/sh",
            *comment_head(f"{title} Exported by tuitune for {request.machine}.", usage, request.notices),
            SHELLCHECK,
            f"usage={synopsis}",
            "",
            function("layout", program.lines or [": nothing to change"]),
            *extra,
            functions_for(needed),
            main.replace("#variables", " ".join(variables)),
        ]
    )
