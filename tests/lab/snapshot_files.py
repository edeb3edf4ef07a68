"""Reading thousands of the kernel's small files quickly enough for an emulated CPU."""

import errno
import os


def content(path):
    """A file's text, or the name of the error in brackets: that a file cannot be read is also state."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            return os.read(descriptor, 16384).decode(errors="replace").strip()
        finally:
            os.close(descriptor)
    except OSError as error:
        return f"({errno.errorcode[error.errno]})"


def tree(folder, left_out, prefix=""):
    """Relative path and content of each file below a folder, without links and names that match `left_out`."""
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_symlink() or left_out.fullmatch(entry.name):
                continue
            if entry.is_dir():
                yield from tree(entry.path, left_out, f"{prefix}{entry.name}/")
            else:
                yield prefix + entry.name, content(entry.path)
