"""A test that spans boots of the guest.

Nothing in memory survives, so scripts/lab runs pytest again, and pytest begins with the test that asked:

    def test_it_lasts(boot):
        if boot.number == 1:
            ...install...
            boot.again(keep=["/etc/systemd/system/my.service"], cpu=5)
        assert ... == boot.notes["cpu"]
"""

import json
from os.path import lexists
from pathlib import Path

import pytest

from tests.lab.shell import run

EXCHANGE = Path("/run/lab")
REQUEST, KEPT, RESUME = EXCHANGE / "reboot", EXCHANGE / "kept.tar", EXCHANGE / "resume.json"


def resumed():
    return json.loads(RESUME.read_text()) if RESUME.exists() else {}


def remaining(items):
    """The tests that no earlier boot has finished."""
    test = resumed().get("test")
    return items[[item.nodeid for item in items].index(test) :] if test else items


class Boot:
    def __init__(self, item):
        self.item = item
        earlier = resumed()
        if earlier.get("test") != item.nodeid:
            earlier = {"number": 0, "notes": {}, "kept": []}
        self.number, self.notes, self.kept = earlier["number"] + 1, earlier["notes"], earlier["kept"]

    def again(self, keep, **notes):
        """Shuts down, boots with these files and folders in place, and starts the test over. Does not return.

        Name only what the test made: it is deleted when the test ends. Fixtures are torn down before the shutdown.
        """
        kept = sorted({*self.kept, *map(str, keep)})
        present = "\n".join(path for path in kept if path not in self.kept or lexists(path))
        run("tar", "--create", "--file", KEPT, "--files-from", "-", input=present)
        state = {"test": self.item.nodeid, "number": self.number, "notes": self.notes | notes, "kept": kept}
        RESUME.write_text(json.dumps(state))
        REQUEST.touch()
        pytest.exit(f"{self.item.name} reboots the guest", 1 if self.item.session.testsfailed else 0)

    def finish(self):
        """Leaves none of the test's files to those that follow."""
        if self.number > 1 and not REQUEST.exists():
            RESUME.unlink()
            KEPT.unlink()
            run("rm", "-rf", "--", *self.kept)
            run("systemctl", "daemon-reload")
