"""What the guest boots from: built once, kept in the user's cache folder."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import platformdirs
from packages import KERNEL_PACKAGES, PROGRAMS, Apt

HERE = Path(__file__).parent
CACHE = platformdirs.user_cache_path("tuitune-lab", ensure_exists=True)
RECIPE = ("image.py", "packages.py", "initramfs.sh", "idle-states.asl")
BOOT_MODULES = ("virtio_pci", "9pnet_virtio", "9p", "overlay")


@dataclass(frozen=True)
class Image:
    folder: Path

    @property
    def root(self) -> Path:
        """The unpacked packages, which the guest lays over the host's root."""
        return self.folder / "root"

    @property
    def environment(self) -> dict[str, str]:
        """For running an unpacked program on the host."""
        libraries = self.root / "usr/lib/x86_64-linux-gnu"
        return os.environ | {"LD_LIBRARY_PATH": str(libraries), "QEMU_MODULE_DIR": str(libraries / "qemu")}

    def kernel(self, series: str) -> Path:
        return self.folder / f"vmlinuz-{series}"

    def initramfs(self, series: str) -> Path:
        return self.folder / f"initramfs-{series}"

    def run(self, program: str, *arguments: str | Path) -> str:
        # kmod picks its job from its name, and its own links point outside the folder.
        binary = self.root / "usr/bin" / ("kmod" if program in ("depmod", "modprobe") else program)
        return subprocess.check_output([program, *arguments], executable=binary, env=self.environment, text=True)


def cached_image() -> Image:
    recipe = hashlib.sha256(b"".join((HERE / name).read_bytes() for name in RECIPE))
    image = Image(CACHE / recipe.hexdigest()[:12])
    with image.folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (image.folder / "complete").exists():
            shutil.rmtree(image.folder, ignore_errors=True)
            build(image)
            (image.folder / "complete").touch()
    return image


def build(image: Image) -> None:
    contents = ", ".join(["Linux " + " and ".join(KERNEL_PACKAGES), "QEMU", *PROGRAMS])
    print(f"Unpacking into {image.folder} (nothing is installed): {contents}", file=sys.stderr)
    apt = Apt(image.folder / "apt")
    apt.download_programs()
    releases = {series: apt.download_kernel(series) for series in KERNEL_PACKAGES}
    apt.unpack(image.root)
    shutil.rmtree(image.folder / "apt")
    image.run("iasl", "-p", image.folder / "idle-states", HERE / "idle-states.asl")
    for series, release in releases.items():
        (image.root / f"boot/vmlinuz-{release}").rename(image.kernel(series))
        image.run("depmod", "--basedir", image.root, release)
        build_initramfs(image, series, release)


def build_initramfs(image: Image, series: str, release: str) -> None:
    tree = image.folder / "initramfs"
    (tree / "modules").mkdir(parents=True)
    shutil.copy(image.root / "usr/bin/busybox", tree)
    shutil.copy(HERE / "initramfs.sh", tree / "init")
    (tree / "init").chmod(0o755)
    steps = image.run("modprobe", "-d", image.root, "-S", release, "--show-depends", "--all", *BOOT_MODULES)
    modules = dict.fromkeys(Path(step[7:].strip()) for step in steps.splitlines() if step.startswith("insmod "))
    for position, module in enumerate(modules):
        shutil.copy(module, tree / "modules" / f"{position:02}-{module.name}")
    names = "\n".join(str(path.relative_to(tree)) for path in sorted(tree.rglob("*")))
    with image.initramfs(series).open("wb") as archive:
        pack = [tree / "busybox", "cpio", "-o", "-H", "newc"]
        subprocess.run(pack, input=names.encode(), cwd=tree, stdout=archive, stderr=subprocess.DEVNULL, check=True)
    shutil.rmtree(tree)
