"""Errors that reach the operator as one message, never as a traceback."""

from collections.abc import Iterable


class TuituneError(Exception):
    """The operation failed."""

    exit_status = 1


class InputError(TuituneError):
    """What the operator typed or supplied is wrong."""

    exit_status = 2


def did_you_mean(word: str, choices: Iterable[str], *, prefix: str = "") -> str:
    """A suffix for an error message, or nothing when no choice is close."""

    from difflib import get_close_matches  # noqa: PLC0415

    by_lower_case = {choice.lower(): choice for choice in choices}
    close = get_close_matches(word.lower(), by_lower_case, n=1)
    return f"; did you mean {prefix}{by_lower_case[close[0]]}?" if close else ""
