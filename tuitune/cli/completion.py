"""What the shell's Tab key offers."""

import os
import re
from collections.abc import Iterable
from typing import Any

from click.shell_completion import BashComplete, CompletionItem, add_completion_class, split_arg_string

from tuitune.discover.inventory import discover
from tuitune.discover.scope import scope_of
from tuitune.model.inventory import Inventory
from tuitune.model.naming import selector_for
from tuitune.model.selector_kinds import KINDS
from tuitune.model.selectors import Selector
from tuitune.simulator.demos.catalog import DEMOS
from tuitune.system.base import System
from tuitune.system.live.system import LiveSystem

# The shell puts a completion on the command line as it is, so a name that it would expand is not offered.
_PLAIN = re.compile(r"[\w:/.@+,=-]+")

_BASH_SCRIPT = """\
%(complete_func)s() {
    local type value line=${COMP_LINE:0:COMP_POINT}
    local word=${line##* }
    word=${word#--*=}
    local kept=${word%%"${word##*["${COMP_WORDBREAKS//[^:=]/} "]}"}
    while IFS=, read -r type value; do
        case $type in
        dir) compopt -o dirnames ;;
        file) compopt -o default ;;
        plain) COMPREPLY+=("${value#"$kept"}") ;;
        esac
    done < <(COMP_TYPED=$line %(complete_var)s=bash_complete "$1")
}
complete -o nosort -F %(complete_func)s %(prog_name)s
"""


@add_completion_class
class _Bash(BashComplete):
    """Bash breaks words at a colon: read the line as typed, and answer with what follows the last colon."""

    source_template = _BASH_SCRIPT

    def get_completion_args(self) -> tuple[list[str], str]:
        # The added character keeps an empty last word.
        words = split_arg_string(os.environ["COMP_TYPED"] + "_")
        return words[1:-1], words[-1][:-1]


def offers_for(parameter: str | None, start: str) -> list[Any]:
    if parameter == "selector":
        return selectors_starting_with(start, LiveSystem())
    demos = [f"demo:{name}" for name in DEMOS if start.startswith("demo") and f"demo:{name}".startswith(start)]
    return demos or [CompletionItem(start, type="file")]


def selectors_starting_with(start: str, system: System) -> list[str]:
    """A shell ends a lone match with a space, so a kind or a thing with parts comes with what may follow it."""
    kind, colon, rest = start.partition(":")
    kinds = [f"{kind}:" for kind in KINDS if f"{kind}:".startswith(start) or start.startswith(f"{kind}:")]
    if not colon or not kinds:
        return selectors_starting_with(kinds[0], system) if len(kinds) == 1 else kinds
    name, slash, _ = rest.partition("/")
    inventory = discover(system, scope_of(Selector(kind, name, part) for part in (None, *KINDS[kind].parts)))
    matches = _matching(start, (selector for selector in _selectors(inventory) if slash or not selector.part))
    if len(matches) == 1 and not slash:
        return matches + selectors_starting_with(f"{matches[0]}/", system)
    return matches


def _matching(start: str, selectors: Iterable[Selector]) -> list[str]:
    # A pod's slash needs no backslash, which the shell would take away.
    texts = (str(each).replace("\\/", "/") if each.traits.is_a_cgroup else str(each) for each in selectors)
    return sorted(text for text in texts if text.startswith(start) and _PLAIN.fullmatch(text))


def _selectors(inventory: Inventory) -> set[Selector]:
    narrowest = {selector_for(hop, inventory) for hop in inventory.hops.values()}
    return {
        *narrowest,
        *(
            each._replace(detail=None)
            for each in narrowest
            if each.part and not each.traits.parts[each.part].needs_detail
        ),
        *(selector.whole for selector in narrowest),
        *(Selector(kind.word, name) for kind in KINDS.values() for name in kind.offered_names(inventory)),
    }
