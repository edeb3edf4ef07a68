"""The * in a selector's name. It is held as a character that no real name has, so a name that is read stays literal."""

WILDCARD = "\0"


def name_matches(pattern: str, name: str) -> bool:
    """Each piece takes its first place after the one before, so no input makes this backtrack."""
    first, *pieces = pattern.split(WILDCARD)
    if not pieces:
        return name == first
    last = pieces.pop()
    start, end = len(first), len(name) - len(last)
    if start > end or not (name.startswith(first) and name.endswith(last)):
        return False
    for piece in pieces:
        found = name.find(piece, start, end)
        if found < 0:
            return False
        start = found + len(piece)
    return True
