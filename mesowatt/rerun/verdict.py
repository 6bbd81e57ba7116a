"""Whether two sets of results are the same, and if not, why that may be."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from mesowatt_core.version import FORMAT_VERSION, VERSION

_WORDS = ("warnings", "tariffs", "policy")  # these hold wording and paths


@dataclass
class Verdict:
    compared: str  # what was
    differences: list[str]
    causes: list[str] = field(default_factory=list)
    redefined: list[str] = field(default_factory=list)  # figures that the same trace now gives otherwise
    failed_runs: int = 0  # of a study, this time


def differences(before: Any, now: Any, place: str = "") -> Iterator[str]:
    """Between summaries. A figure that only one version reports is no difference."""
    if isinstance(before, Mapping) and isinstance(now, Mapping):
        for key in before:
            if key in now and key not in _WORDS:
                yield from differences(before[key], now[key], f"{place}.{key}" if place else key)
    elif isinstance(before, list) and isinstance(now, list) and len(before) == len(now):
        for number, pair in enumerate(zip(before, now, strict=True)):
            yield from differences(*pair, f"{place}[{number}]")
    elif not (before == now or (_is_number(before) and _is_number(now) and math.isclose(before, now))):
        yield f"{place}: {before!r:.80} before, {now!r:.80} now"


def _is_number(value: object) -> bool:
    return isinstance(value, float) or (isinstance(value, int) and abs(value) < 2**63)


def likely_causes(
    version: str, *, format: int = FORMAT_VERSION, other_code: bool = False, live: bool, plugins: bool
) -> list[str]:
    causes = []
    if live:
        causes.append("a live run takes real time, so no two have the same times")
    if version != VERSION or format != FORMAT_VERSION:
        causes.append(
            f"another version of Mesowatt made it ({version}, trace format {format}; this is {VERSION}, format "
            f"{FORMAT_VERSION}), and the changelog lists corrected results"
        )
    elif other_code:
        causes.append("Mesowatt's source has changed since, though its version has not")
    if plugins:
        causes.append(
            "a plugin may read the clock, a file that was not stored, or other randomness than view.random"
        )
    return causes or [
        "the stored results or options were edited, or Mesowatt's source or libraries have changed"
    ]
