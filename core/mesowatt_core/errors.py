"""The errors that users see. Each message is a line or two that names the place and the cause."""

from collections.abc import Iterable
from difflib import get_close_matches


class MesowattError(Exception):
    """A run broke. The command line exits with status 1."""


class InputError(MesowattError):
    """Bad input or usage. The command line exits with status 2."""


class PolicyError(MesowattError):
    """A policy, placement or capper raised, or asked for what cannot be done."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """The tail of an error about an unknown word: the nearest known one, or else all of them."""
    names = {name.lower(): name for name in known}
    nearest = get_close_matches(word.lower(), names, n=1)
    if nearest:
        return f"did you mean {names[nearest[0]]!r}?"
    return "known: " + (", ".join(names.values()) or "none")
