"""A layout file's comments, which say why its entries are there."""

from collections.abc import Iterator


def commented_entries(text: str) -> Iterator[tuple[str, str]]:
    """Each key that has comments right above it, as a document of its own, with them. A table's go to its first key."""
    header, comments = "", list[str]()
    for line in map(str.strip, text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n").split("\n")):
        if line.startswith("#"):
            comments.append(line[1:].strip())
        elif line.startswith("["):
            header = line
        else:
            if line and any(comments):
                yield f"{header}\n{line}", " ".join(filter(None, comments))
            comments = []
