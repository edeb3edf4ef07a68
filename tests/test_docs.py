"""The commands in the docs and in --help: those on a demo are run, and those on a live machine only parsed."""

import re
import shlex
from itertools import takewhile
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

from tuitune.cli.main import COMMANDS, tuitune
from tuitune.simulator.demos.catalog import DEMOS

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def subcommand(name):
    return tuitune.get_command(click.Context(tuitune), name)


def commands_in(text):
    for line in text.splitlines():
        # In --help, an example's explanation follows a gap.
        for command in re.findall(r"(?:^|\| )\s*(?:sudo )?tuitune\b(.*?)(?=\s{3}| \|+ |$)", line):
            words = shlex.split(command, comments=True)
            yield tuple(takewhile(lambda word: word not in (">", ">>"), words))


def documented_commands():
    blocks = [block for page in PAGES for block in re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL)]
    helps = [command.epilog for command in (tuitune, *map(subcommand, COMMANDS))]
    return sorted({words for text in blocks + helps for words in commands_in(text)})


EXAMPLES = documented_commands()
ON_DEMOS = [words for words in EXAMPLES if words and words[0] in COMMANDS and " --from demo:" in " ".join(words)]


@pytest.mark.parametrize("words", EXAMPLES, ids=" ".join)
def test_each_command_parses(words):
    command, arguments = (subcommand(words[0]), words[1:]) if words and words[0] in COMMANDS else (tuitune, words)
    with command.make_context("tuitune", list(arguments)) as context:
        assert not context.args
    if command.name == "demo" and arguments:
        assert arguments[0] in DEMOS
    assert all((ROOT / word).exists() for word in words if word.startswith("examples/"))


@pytest.mark.parametrize("words", ON_DEMOS, ids=" ".join)
def test_each_command_on_a_demo_runs(words, tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(tuitune, words, catch_exceptions=False)
    assert result.exit_code in ((0, 1) if words[0] == "check" else (0,)), result.output
    assert result.output
    assert "tuitune: " not in result.stderr


def test_every_command_has_an_example():
    assert {words[0] for words in EXAMPLES if words} >= set(COMMANDS)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
