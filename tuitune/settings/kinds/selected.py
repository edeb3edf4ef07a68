"""What the settings have in common whose subjects are selectors."""

from tuitune.discover.scope import Scope, scope_of
from tuitune.model.errors import InputError
from tuitune.model.layout import SettingKey
from tuitune.model.matching import match, why_absent
from tuitune.model.selectors import parse_selector
from tuitune.settings.declaration import AbsentError, MisspeltError, Planning, Setting

# A guess at what was meant compares the name with every other.
_MOST_ENTRIES_TO_GUESS = 50


class SelectorSetting(Setting):
    """The one setting of a `SelectorTable`."""

    def scope(self, key: SettingKey) -> Scope:
        return Scope(self.parts).union(scope_of([parse_selector(key.subject)]))

    def require(self, target: str, planning: Planning) -> None:
        if target.isdecimal():
            return
        selector = parse_selector(target)
        try:
            hops = match(selector, planning.inventory)
        except InputError as error:
            raise MisspeltError(str(error)) from None
        if hops:
            raise AbsentError(f"it matches nothing that has {self.section} of its own")
        guess = len(planning.entries) <= _MOST_ENTRIES_TO_GUESS
        raise AbsentError("it" + why_absent(selector, planning.inventory, guess=guess).removeprefix(target))
