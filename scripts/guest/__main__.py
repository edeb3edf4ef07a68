"""Run a command as root in a throwaway QEMU guest that sees this machine's files and can change none of them.

Without a command, open a shell. What the command leaves in /run/lab/out is copied to --out.
If it leaves /run/lab/reboot, the guest boots again, with /run/lab/kept.tar unpacked over its root, and runs it again.
"""

import argparse
import compileall
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from image import HERE, Image, cached_image
from machine import MACHINES, command_line
from packages import KERNEL_PACKAGES

BOOT_SECONDS = 300
INHERITED = ("TERM", "TUITUNE_MACHINES", "TUITUNE_LAB_NO_SKIP")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/lab", description=__doc__)
    parser.add_argument("--kernel", choices=KERNEL_PACKAGES, default="6.12")
    parser.add_argument(
        "--machine",
        choices=MACHINES,
        default="small",
        help="small boots fastest; host has systemd, two AMD NUMA nodes, KVM and more NICs",
    )
    parser.add_argument("--timeout", type=float, default=3600, metavar="S", help="for each boot (default: an hour)")
    parser.add_argument("--out", type=Path, metavar="FOLDER")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    return parser.parse_args()


def guest_script(command: list[str]) -> str:
    environment = {name: os.environ[name] for name in INHERITED if name in os.environ} | {
        "PATH": f"{Path(sys.executable).parent}:/usr/sbin:/usr/bin",
        "HOME": "/root",
        "LANG": "C.UTF-8",
        "TMPDIR": "/run/tmp",
        "TUITUNE_STATE_DIR": "/run/tmp/state",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "PYTEST_ADDOPTS": "-p asyncio -p no:cacheprovider",
    }
    if not command:
        columns, rows = shutil.get_terminal_size()
        command = ["sh", "-c", f"stty columns {columns} rows {rows}; exec bash --norc"]
    assignments = [f"{name}={value}" for name, value in environment.items()]
    return f"cd {shlex.quote(os.getcwd())} && exec {shlex.join(['env', *assignments, *command])}\n"


def prepare(exchange: Path, command: list[str]) -> None:
    for script in ("boot.sh", "systemd.sh", "run.sh"):
        shutil.copy(HERE / script, exchange)
    (exchange / "command").write_text(guest_script(command))
    (exchange / "out").mkdir()
    if not command:
        (exchange / "interactive").touch()


def follow(qemu: subprocess.Popen[bytes], exchange: Path, timeout: float) -> None:
    """Pass the guest's output on until it powers off or misses a deadline."""
    started = time.monotonic()
    with (exchange / "output").open("rb") as output:
        while True:
            finished = qemu.poll() is not None
            sys.stdout.buffer.write(output.read())
            sys.stdout.buffer.flush()
            if finished:
                return
            allowed = timeout if (exchange / "booted").exists() else BOOT_SECONDS
            if time.monotonic() - started > allowed:
                print(f"\nscripts/lab: gave up after {allowed:.0f} s", file=sys.stderr)
                return
            time.sleep(0.1)


def boot(image: Image, exchange: Path, arguments: argparse.Namespace) -> None:
    interactive = not arguments.command
    line = command_line(image, MACHINES[arguments.machine], arguments.kernel, exchange, interactive)
    for name in ("booted", "status", "reboot"):
        (exchange / name).unlink(missing_ok=True)
    for name in ("output", "console"):
        (exchange / name).write_bytes(b"")
    with (exchange / "qemu").open("w") as log:
        stdin = None if interactive else subprocess.DEVNULL
        # The guest must not outlive this process, however that ends.
        qemu = subprocess.Popen(
            ["setpriv", "--pdeathsig", "KILL", *line], env=image.environment, stdin=stdin, stderr=log
        )
    try:
        follow(qemu, exchange, arguments.timeout)
    finally:
        qemu.terminate()
        qemu.wait()


def explain(exchange: Path, problem: str) -> None:
    logs = "".join((exchange / name).read_text(errors="replace")[-3000:] for name in ("qemu", "console"))
    print(f"{logs}\nscripts/lab: {problem}", file=sys.stderr)


def run_once(image: Image, exchange: Path, arguments: argparse.Namespace) -> int:
    """Boot the guest, and return the command's exit status."""
    # Only booting is tried again, never the command.
    for _attempt in range(2):
        boot(image, exchange, arguments)
        if (exchange / "booted").exists():
            break
        explain(exchange, "the guest did not boot")
    else:
        return 1
    if not (exchange / "status").exists():
        explain(exchange, "the guest stopped before the command ended")
        return 1
    return int((exchange / "status").read_text())


def main() -> int:
    arguments = parse_arguments()
    image = cached_image()
    # The guest's bytecode dies with it, and compiling is slow under emulation.
    for package in ("tuitune", "tests"):
        compileall.compile_dir(HERE.parent.parent / package, quiet=2)
    with tempfile.TemporaryDirectory(prefix="tuitune-lab-") as folder:
        exchange = Path(folder)
        prepare(exchange, arguments.command)
        statuses = [run_once(image, exchange, arguments)]
        while (exchange / "reboot").exists() and (exchange / "status").exists():
            statuses.append(run_once(image, exchange, arguments))
        if arguments.out:
            shutil.copytree(exchange / "out", arguments.out, dirs_exist_ok=True)
        return max(statuses)


signal.signal(signal.SIGTERM, signal.default_int_handler)
try:
    sys.exit(main())
except KeyboardInterrupt:
    sys.exit(130)
