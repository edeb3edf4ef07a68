"""Writing an export to disk. No file is replaced unless the operator says so."""

import errno
import os
import secrets
from contextlib import ExitStack, suppress
from pathlib import Path

from tuitune.export.request import Export
from tuitune.model.errors import TuituneError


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
    file = path
    try:
        for file, text in texts.items():
            if file.is_dir():
                raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
            if not replace and _would_lose(file, text.encode()):
                raise ExistsError(f"{file} exists")
        if _is_folder(target):
            (file := path).mkdir(exist_ok=True)
        # All are written before any is replaced, so a full disk ruins nothing, nor does a shell that reads the old one.
        with ExitStack() as cleanup:
            drafts = {}
            for file, text in texts.items():
                if file.exists() and not file.is_file():
                    file.write_text(text, "utf-8")
                else:
                    drafts[file] = _draft(Path(os.path.realpath(file)), text, cleanup)
            for file, draft in drafts.items():
                draft.replace(os.path.realpath(file))
    except OSError as error:
        raise TuituneError(f"cannot write {file}: {error.strerror}") from None
    return list(texts)


def _would_lose(file: Path, data: bytes) -> bool:
    """A terminal or a pipe loses nothing. A link to nowhere may lead anywhere."""
    if not os.path.lexists(file) or file.is_char_device() or file.is_fifo():
        return False
    return not file.is_file() or file.stat().st_size != len(data) or file.read_bytes() != data


def _draft(file: Path, text: str, cleanup: ExitStack) -> Path:
    draft = file.with_name(f".tuitune-{secrets.token_hex(6)}")
    with draft.open("x", encoding="utf-8") as stream:
        cleanup.callback(draft.unlink, missing_ok=True)
        mode = (file if file.exists() else draft).stat().st_mode & 0o777
        # Proxmox's /etc/pve and FAT refuse a mode.
        with suppress(PermissionError):
            os.fchmod(stream.fileno(), mode | (mode & 0o444) >> 2 if text.startswith("#!") else mode)
        stream.write(text)
    return draft
