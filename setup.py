"""Builds the latency probe. It is a program and not an extension, so one wheel serves every Python version."""

import os
import shlex
import subprocess
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext


class BuildProbe(build_ext):
    def get_ext_filename(self, fullname: str) -> str:
        return fullname.replace(".", os.sep)

    def build_extension(self, ext: Extension) -> None:
        target = Path(self.get_ext_fullpath(ext.name))
        target.parent.mkdir(parents=True, exist_ok=True)
        target.unlink(missing_ok=True)
        compiler = shlex.split(os.environ.get("CC") or "cc")
        command = [*compiler, "-std=c11", "-O2", "-pthread", "-s", "-o", str(target), *ext.sources]
        # A static program also runs where the C library is older, but not every distribution can link one.
        for linking in (["-static"], []):
            try:
                subprocess.run([*command, *linking], check=True)
                return
            except (OSError, subprocess.CalledProcessError) as error:
                failure = error
        self.warn(f"the latency probe was not built ({failure}); everything but measuring will work")


class WheelForEveryPython(bdist_wheel):
    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


setup(
    ext_modules=[Extension("tuitune.latency.tuitune-probe", ["tuitune/latency/probe.c"], optional=True)],
    cmdclass={"build_ext": BuildProbe, "bdist_wheel": WheelForEveryPython},
)
