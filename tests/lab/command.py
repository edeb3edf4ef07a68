"""The installed `tuitune` command, in a new process each time."""

import json

from tests.lab.shell import run


class Tuitune:
    def __init__(self, folder):
        self.folder = folder

    def __call__(self, *arguments, status=0, **options):
        result = run("tuitune", *arguments, status=status, **{"input": ""} | options)
        assert "Traceback" not in result.stderr, result.stderr
        return result

    def json(self, *arguments, status=0):
        return json.loads(self(*arguments, "--json", status=status).stdout)

    def layout(self, body, name="layout.toml"):
        """Write a layout file and return its path."""
        path = self.folder / name
        path.write_text(f"version = 1\n{body}\n")
        return path

    def pins(self, pins, name="layout.toml"):
        """The same, from {selector: CPU list}."""
        return self.layout("\n".join(["[pin]", *(f'"{selector}" = "{cpus}"' for selector, cpus in pins.items())]), name)
