"""Debian packages for the guest, unpacked into a folder. Nothing is installed, so no service can start on the host."""

import platform
import re
import subprocess
import sys
from pathlib import Path

KERNEL_PACKAGES = {"6.12": "linux-image-6.12-amd64/bookworm-security", "6.1": "linux-image-amd64/bookworm-security"}
QEMU = ["qemu-system-x86", "qemu-system-common", "qemu-system-data", "seabios"]
PROGRAMS = [
    "acpica-tools",
    "busybox-static",
    "crun",
    "dbus",
    "ethtool",
    "fio",
    "iperf3",
    "iproute2",
    "iputils-ping",
    "irqbalance",
    "kmod",
    "libvirt-clients",
    "libvirt-daemon",
    "libvirt-daemon-driver-qemu",
    "libvirt-daemon-system",
    "libxml2-utils",
    "lxc",
    "numactl",
    "openvswitch-switch",
    "systemd",
    "systemd-container",
    "udev",
]


def output(*command: str | Path, cwd: Path | None = None) -> str:
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


def mirrors() -> tuple[str, str]:
    """This machine's addresses for Debian's main and security archives."""
    rows = output("apt-get", "indextargets", "--no-release-info", "--format", "$(RELEASE) $(REPO_URI)").splitlines()
    addresses = dict(row.split() for row in rows)
    codename = platform.freedesktop_os_release().get("VERSION_CODENAME")
    # Proxmox and others publish suites named like Debian's; only Debian has the -updates one.
    main = addresses.get(f"{codename}-updates") or addresses.get(str(codename))
    security = addresses.get(f"{codename}-security")
    if platform.freedesktop_os_release()["ID"] != "debian" or not main or not security:
        sys.exit("The lab needs Debian 12 or later, or Proxmox, with Debian's main and security archives in apt.")
    return main, security


class Apt:
    """apt with its own lists and downloads: it needs no root and leaves the host's apt as it was."""

    def __init__(self, folder: Path) -> None:
        self.archives = folder / "archives"
        for partial in (folder / "lists/partial", self.archives / "partial"):
            partial.mkdir(parents=True)
        main, security = mirrors()
        self.codename = platform.freedesktop_os_release()["VERSION_CODENAME"]
        suites = {(main, self.codename), (main, f"{self.codename}-backports")}
        suites |= {(security, f"{self.codename}-security"), (security, "bookworm-security")}
        (folder / "sources.list").write_text("".join(f"deb {address} {suite} main\n" for address, suite in suites))
        settings = {
            "Dir::Etc::sourcelist": folder / "sources.list",
            "Dir::Etc::sourceparts": "-",
            "Dir::State::lists": folder / "lists",
            "Dir::Cache": folder,
            "Debug::NoLocking": "true",
            "APT::Sandbox::User": "root",
        }
        self.options = [f"-o{name}={value}" for name, value in settings.items()]
        self.get("update")

    def get(self, *arguments: str) -> None:
        output("apt-get", "-qq", *self.options, *arguments, cwd=self.archives)

    def download_programs(self) -> None:
        """With whatever they depend on that the host lacks: the guest sees the host's files underneath."""
        # The igb model arrived in QEMU 8, and Debian 12 has 7.2.
        qemu = [f"{name}/bookworm-backports" for name in QEMU] if self.codename == "bookworm" else QEMU
        self.get("install", "--download-only", "--reinstall", "--no-install-recommends", *qemu, *PROGRAMS)

    def download_kernel(self, series: str) -> str:
        """Returns its release, as in `uname -r`."""
        depends = output("apt-cache", *self.options, "depends", KERNEL_PACKAGES[series])
        release: str = re.findall(r"Depends: linux-image-(\S+)", depends)[0]
        self.get("download", f"linux-image-{release}")
        return release

    def unpack(self, root: Path) -> None:
        # A real /lib or /bin here would hide the host's links into /usr.
        for name in ("bin", "sbin", "lib", "lib64"):
            (root / "usr" / name).mkdir(parents=True)
            (root / name).symlink_to(f"usr/{name}")
        for package in self.archives.glob("*.deb"):
            with subprocess.Popen(["dpkg-deb", "--fsys-tarfile", package], stdout=subprocess.PIPE) as contents:
                extract = ["tar", "--extract", "--keep-directory-symlink", "--exclude=./var/run", "--directory", root]
                subprocess.run(extract, stdin=contents.stdout, check=True)
