"""How long a trial goes on, and how its risk of a false verdict is shared among its looks at the results.

Looking after every round until something shows would find a difference between identical layouts sooner or later. So
there are few looks, fixed beforehand, and each spends a share of the risk.
"""

from typing import NamedTuple

from tuitune.trial.comparison import RISK

# Each comes half again as late as the one before.
LOOKS = (12, 18, 27, 40, 60, 90, 135, 200)
MAX_ROUNDS = LOOKS[-1]
MINUTES = 30


class Budget(NamedTuple):
    rounds: int = MAX_ROUNDS
    minutes: float | None = None  # None is MINUTES, but never less than the first look takes
    is_fixed: bool = False  # all of the rounds, and one look

    @property
    def looks(self) -> list[int]:
        return [*(look for look in LOOKS if look < self.rounds and not self.is_fixed), self.rounds]

    @property
    def seconds(self) -> float:
        return 60 * (self.minutes or MINUTES)

    def next_look(self, rounds: int) -> int:
        return next(look for look in self.looks if look > rounds)

    def is_out_of_time(self, rounds: int, seconds: float) -> bool:
        is_timed = not self.is_fixed and (self.minutes is not None or rounds >= LOOKS[0])
        return is_timed and seconds >= self.seconds

    def risk(self, rounds: int, *, is_last: bool) -> float:
        """The last look has what the earlier ones left."""
        shares = sum(look >= rounds for look in self.looks) if is_last else 1
        return RISK * shares / len(self.looks)
