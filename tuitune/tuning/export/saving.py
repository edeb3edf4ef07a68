"""Writing an export to disk. No file is replaced unless the operator says so."""

import os
from pathlib import Path

from tuitune.model.errors import TuituneError
from tuitune.tuning.export.job import Export


class ExistsError(TuituneError):
    """A file with other contents is in the way."""


def _is_folder(target: str) -> bool:
    return target.endswith("/") or os.path.isdir(os.path.expanduser(target))


def name_for(target: str, usual_name: str) -> str:
    return usual_name if _is_folder(target) else os.path.basename(target)


def save(export: Export, target: str, file_name: str, *, replace: bool = False) -> list[Path]:
    """In a folder, the export gets `file_name`, and the files that it installs are written beside it."""
    path = Path(os.path.expanduser(target))
    texts = {path: export.text}
    if _is_folder(target):
        texts = {path / name: text for name, text in {file_name: export.text, **export.parts}.items()}
    try:
        for file, text in texts.items():
            if not replace and file.is_file() and file.read_bytes() != text.encode():
                raise ExistsError(f"{file} exists")
        if _is_folder(target):
            path.mkdir(exist_ok=True)
        for file, text in texts.items():
            _write(file, text)
    except OSError as error:
        raise TuituneError(f"cannot write {error.filename or path}: {error.strerror}") from None
    return list(texts)


def _write(file: Path, text: str) -> None:
    file.write_text(text, "utf-8")
    if text.startswith("#!") and file.is_file():
        mode = file.stat().st_mode
        file.chmod(mode | (mode & 0o444) >> 2)
