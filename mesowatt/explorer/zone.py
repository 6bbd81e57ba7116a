"""The zone in which a run's dates are shown."""

import json
from contextlib import suppress
from datetime import UTC, tzinfo
from pathlib import Path

from mesowatt.formats import zones
from mesowatt.run_files import RECORD
from mesowatt_core.errors import InputError


def zone_of(trace: Path) -> tzinfo:
    """That of its --timezone. A trace without its folder, or with a zone that this machine lacks, has UTC."""
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError, InputError):
        return zones.chosen(json.loads(trace.with_name(RECORD).read_bytes())["options"]["timezone"])
    return UTC
