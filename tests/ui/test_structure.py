"""Rules for the package that import-linter cannot state."""

import ast
import inspect
import re
import subprocess
import sys
from functools import cache
from importlib import import_module
from pathlib import Path

from tuitune import ui

ROOT = Path(ui.__file__).parent
TREES = {path.relative_to(ROOT): ast.parse(path.read_text()) for path in ROOT.rglob("*.py")}
NAMED_TUPLE = {"_replace", "_asdict", "_fields"}


def is_private(name):
    return name.startswith("_") and not name.startswith("__")


def imported(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            package = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from (package + alias.name for alias in node.names)


@cache
def private_names(textual_class):
    assigned = re.findall(r"self\.(\w+)(?::[^=\n]+)? = ", inspect.getsource(textual_class))
    return set(filter(is_private, [*vars(textual_class), *assigned]))


def internals_used(path):
    module = import_module(".".join(("tuitune.ui", *path.with_suffix("").parts)))
    yield from (name for name in imported(TREES[path]) if re.match(r"textual\b.*\.(_|drivers\b)", name))
    for statement in TREES[path].body:
        bases = getattr(module, statement.name).__mro__ if isinstance(statement, ast.ClassDef) else ()
        inherited = set().union(*(private_names(base) for base in bases if base.__module__.startswith("textual.")))
        for node in ast.walk(statement):
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name in inherited:
                yield node.name
            is_access = isinstance(node, ast.Attribute) and is_private(node.attr) and node.attr not in NAMED_TUPLE
            if is_access and (ast.unparse(node.value) != "self" or node.attr in inherited):
                yield node.attr


def test_only_the_terminal_layer_uses_the_internals_of_textual():
    used = {str(path): names for path in TREES if (names := set(internals_used(path)))}
    assert {"_driver", "_fatal_error", "_check_bindings"} <= used["terminal/app.py"]
    assert "textual._compositor.Compositor" in used["terminal/compositor.py"]
    assert {path: names for path, names in used.items() if not path.startswith("terminal/")} == {}


def test_the_toolkit_knows_nothing_of_machines():
    names = (
        name for path, tree in TREES.items() if path.parts[0] in ("toolkit", "terminal") for name in imported(tree)
    )
    outside = {name.rpartition(".")[0] for name in names if re.match(r"tuitune\.(?!ui\.)", name)}
    assert outside == {"tuitune.model.errors", "tuitune.model.text"}


def test_the_first_frame_loads_no_setting_no_rule_and_no_reader_of_memory():
    script = """
import sys, tuitune.ui.run
from tuitune.cli.tui import Part, Scope, Session, open_system
Session(open_system(read_only=True), Scope(Part.TOPOLOGY))
print(*sys.modules)
"""
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "tuitune.ui.tabs.map.tab" in loaded
    assert not {"tuitune.settings.table", "tuitune.advice.rules", "tuitune.discover.memory.reader"} & set(loaded)


def test_the_first_frame_loads_no_dialog_and_no_tab_but_the_map():
    script = """
import sys
from tests.ui.support import demo_app
async def report(pilot):
    pilot.app.exit(list(sys.modules))
print(*demo_app("gigabit", samples=0).run(headless=True, auto_pilot=report))
"""
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT.parents[1], text=True).split()
    views = {name.split(".")[3] for name in loaded if name.startswith(("tuitune.ui.tabs.", "tuitune.ui.dialogs."))}
    assert views == {"base", "map"}
