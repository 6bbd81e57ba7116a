"""The catalogue of views. Most are defined in sql/; those that need a loop are computed in Python."""

import functools
import re
from importlib import resources
from typing import NamedTuple

_HEADING = re.compile(r"^-- (table|view|macro) (\w+): (.*)\n", re.MULTILINE)


class View(NamedTuple):
    kind: str  # a `table` is computed once, a `view` at each use; a `macro` is shared by several
    description: str
    sql: str


@functools.cache
def sql_views() -> dict[str, View]:
    """A name that starts with an underscore is a step on the way, and not for users."""
    views = {}
    for file in sorted((resources.files(__package__) / "sql").iterdir(), key=lambda file: file.name):
        _, *parts = _HEADING.split(file.read_text(encoding="utf-8"))
        for at in range(0, len(parts), 4):
            kind, name, description, sql = parts[at : at + 4]
            views[name] = View(kind, description, sql.strip())
    return views
