"""Reading for a revert, which must not take what it cannot read for something that is gone."""

from tuitune.model.cpus import CpuSet, parse_cpus
from tuitune.system.files import Files, FileStat


class StrictFiles(Files):
    """`text`, `names` and `cpus` come back empty only for what is gone, and raise OSError for any other failure."""

    def __init__(self, files: Files) -> None:
        self._files = files

    def text(self, path: str) -> str | None:
        return self._files.text_unless_gone(path)

    def names(self, path: str) -> list[str]:
        return self._files.names_unless_gone(path)

    def cpus(self, path: str) -> CpuSet | None:
        text = self.text(path)
        return None if text is None else parse_cpus(text)

    def read(self, path: str) -> str:
        return self._files.read(path)

    def link(self, path: str) -> str | None:
        return self._files.link(path)

    def stat(self, path: str) -> FileStat | None:
        return self._files.stat(path)

    def resolve(self, path: str) -> str:
        return self._files.resolve(path)
