"""The `cgroup` file of a process or a thread: one line for cgroup v2, and one for each hierarchy of v1."""

MAX_PATH = 4096


def path_in(text: str, v1_controller: str = "") -> str | None:
    """The v2 cgroup, or that of a v1 controller such as `cpu` or `name=systemd`."""
    for line in text.split("\n"):
        hierarchy, _, rest = line.partition(":")
        controllers, _, path = rest.partition(":")
        if hierarchy.isdecimal() and v1_controller in controllers.split(",") and path.startswith("/"):
            return path
    return None


def is_reachable(path: str) -> bool:
    """A path with ".." lies outside tuitune's cgroup namespace."""
    return len(path) <= MAX_PATH and ".." not in path.split("/")
