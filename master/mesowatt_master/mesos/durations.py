"""How long an emulated task's shell command takes, judged by its sleeps."""

import re
import shlex
from collections.abc import Iterator
from functools import lru_cache
from math import inf

from mesowatt_core.units import FOREVER_US, micros

LONGEST_S = 1e9  # so that sums stay within the protocol's integers
_LONGEST_COMMAND = 128 << 10  # Linux takes no longer argument, so `sh -c` could not run it
_DEEPEST = 3  # shells within shells

_WORD = r"""(?:[^\s;&|()<>'"\\]++|\\.|'[^']*+'?|"(?:[^"\\]++|\\.)*+"?)++"""
_TOKEN = re.compile(
    rf"\\\n|#[^\n]*+|(?:\d?[<>]++&?|&>++)[ \t]*+(?:{_WORD})?|(?P<end>&&|\|\||[;&|()\n])|(?P<word>{_WORD})",
    re.DOTALL,
)
_TIME = re.compile(r"\+?((?:\d++\.?\d*+|\.\d++)(?:e[-+]?\d++)?)([smhd]?)", re.ASCII | re.IGNORECASE)
_UNIT_S = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
_PRINTERS = {"echo", "printf", "logger"}


def emulated_duration_us(command: str) -> int:
    """With no sleep, one of unknown length or a loop, it runs until it is killed."""
    seconds = _seconds(command, _DEEPEST) if len(command) <= _LONGEST_COMMAND else None
    return FOREVER_US if seconds is None or seconds == inf else micros(min(LONGEST_S, seconds))


@lru_cache(maxsize=64)
def _seconds(script: str, depth: int) -> float | None:
    """None if it has no sleep."""
    now = background = 0.0
    slept = False
    for words, end in _commands(script):
        if words[0] == "do":
            return inf
        if words[0] == "wait":
            now = max(now, background)
        elif (seconds := _sleep_of(words, depth)) is not None:
            slept = True
            if end == "&":
                background = max(background, now + seconds)
            else:
                now += seconds
    return now if slept else None


def _commands(script: str) -> Iterator[tuple[list[str], str]]:
    """The words of each, without redirections and comments, and the operator that ends it."""
    words: list[str] = []
    for token in _TOKEN.finditer(script + "\n"):
        if token["word"]:
            words.append(token["word"])
        elif token["end"] and words:
            yield words, token["end"]
            words = []


def _sleep_of(words: list[str], depth: int) -> float | None:
    """Other words may come first, as in `exec sleep 5` or `nice sh -c 'sleep 5'`."""
    in_shell = False
    for place, word in enumerate(words):
        program, rest = word.strip("'\"").rpartition("/")[2], place + 1
        if program in _PRINTERS:
            break
        if program == "sleep" and rest < len(words):
            times = [_TIME.fullmatch(each.strip("'\"")) for each in words[rest:]]
            return sum(float(time[1]) * _UNIT_S[time[2].lower()] if time else inf for time in times)
        if in_shell and depth and word[0] == "-" and word[-1] == "c" and rest < len(words):
            try:
                return _seconds("".join(shlex.split(words[rest])), depth - 1)
            except ValueError:
                break
        in_shell = in_shell or program in ("sh", "bash", "dash", "ash", "zsh", "ksh")
    return None
