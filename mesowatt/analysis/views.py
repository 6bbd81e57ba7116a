"""The catalogue of views. Most are defined in sql/; those that need a loop are computed in Python."""

import functools
import re
from importlib import resources
from pathlib import Path

from mesowatt.analysis import colocation, costs, gpus, rates, slots
from mesowatt.analysis.database import Computed, Database, Sql
from mesowatt.analysis.trace import EVENTS
from mesowatt.analysis.why import waits

_HEADING = re.compile(r"^-- (table|view) (\w+): (.*)\n", re.MULTILINE)


def open_database(source: Path) -> Database:
    return Database(source, catalogue())


@functools.cache
def catalogue() -> dict[str, Sql | Computed]:
    """Every view but the events' own. A name with a leading underscore is not for users."""
    views: dict[str, Sql | Computed] = {}
    for file in sorted((resources.files(__package__) / "sql").iterdir(), key=lambda file: file.name):
        _, *parts = _HEADING.split(file.read_text(encoding="utf-8"))
        for at in range(0, len(parts), 4):
            kind, name, description, text = parts[at : at + 4]
            views[name] = Sql(description, kind, text.strip())
    union = " UNION ALL BY NAME ".join(f"SELECT '{name}' AS event, * FROM {name}" for name in EVENTS)
    return views | {
        "hourly_cost": Computed("the bill for each hour", costs.Hour, costs.hourly_cost),
        "best_commitments": Computed(
            "the savings plans that would have cost least", costs.Commitment, costs.best_commitments
        ),
        "kind_colocation": Computed(
            "for each pair of kinds, once, the seconds that pairs of their tasks ran side by side",
            colocation.KindPair,
            colocation.kind_colocation,
        ),
        "packing": Computed(
            "GPU allocation, fragmentation and power after each arrival", gpus.Sample, gpus.packing
        ),
        "_rates": Computed("what a joule comes to, for each figure", rates.Step, rates.steps),
        "wait_reasons": Computed(
            "each stretch of each job's wait, with its reason", waits.ReasonRow, waits.wait_reasons
        ),
        "wait_totals": Computed("those reasons, summed over the run", waits.TotalRow, waits.wait_totals),
        "slots": Computed("each task's runs of adjacent cores and GPUs", slots.Slot, slots.slots),
        "events": Sql(
            "every line of the trace, with a column for every field", "view", f"{union} ORDER BY t"
        ),
    }
