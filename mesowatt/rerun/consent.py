"""What a stored folder may do only if the user trusts it."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from mesowatt.launch.options import LiveOptions
from mesowatt.study.settings import LIVE_OPTIONS
from mesowatt_core.cluster import Cluster
from mesowatt_core.errors import InputError

# Any other option of a live run needs consent, so one that is added later is safe until it is listed here.
_HARMLESS = ("speed", "restarts", "agent_processes", "wake_timeout")
_MOST_NAMED = 5


def risks_of(settings: Mapping[str, Iterable[Any]]) -> Iterator[str]:
    """From the values that each option may have."""
    for files in settings.get("plugin", ()):
        yield from (f"run the plugin {Path(file).name}" for file in files)
    defaults = LiveOptions()
    for key in (*LIVE_OPTIONS, "http", "outside"):
        for value in () if key in _HARMLESS else settings.get(key, ()):
            if value != getattr(defaults, key) and (key, value) != ("broker", "none"):
                what = "run the jobs' commands with" if key == "executor" else "use"
                yield f"{what} --{key.replace('_', '-')} {value!r:.100}"


def remote_risks(cluster: Cluster) -> list[str]:
    return [f"run commands over SSH on {each.destination}" for each in cluster.remotes.values()]


def require_consent(folder: Path, risks: Iterable[str], trust: bool) -> None:
    if not trust and (found := list(dict.fromkeys(risks))):
        more = f"; and {len(found) - _MOST_NAMED:,} more" * (len(found) > _MOST_NAMED)
        raise InputError(
            f"{folder} would {'; '.join(found[:_MOST_NAMED])}{more}.\n"
            "Nothing was run. If you trust the folder and its inputs/ as you would a program, add --trust."
        )
