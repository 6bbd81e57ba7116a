"""A study's files for a paper."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from mesowatt.atomic import write_all
from mesowatt.report.folder import update_for
from mesowatt.report.tables import Cell, Table, headline
from mesowatt.study.charts import chief_metrics
from mesowatt.study.results import Comparison
from mesowatt.terminal import warn
from mesowatt_core.errors import InputError


def table_for_paper(comparison: Comparison) -> Table:
    """The ranked metric and the chief others. Where power comes from is in the notes, unless it differs."""
    results = comparison.results
    keys = {comparison.rank_by, *chief_metrics(comparison)}
    if any(each.left_out("finished") for each in comparison.tallies.values()):
        keys.add("finished")
    table = headline(results, keys)
    end = None if len({each.power for each in results if each.figures}) > 1 else -1
    rows = [row[:end] for row in table.rows]
    for row in rows:
        if (name := row[table.names_at]).detail.startswith("baseline"):
            row[table.names_at] = Cell(f"{name.text} (baseline)")
    return table._replace(header=table.header[:end], rows=rows)


def write_figures(figures: Path, files: Mapping[str, bytes], sources: Sequence[Path]) -> None:
    """They come after the tables, and no failure here keeps those from being shown."""
    try:
        update = update_for(figures, files)
        write_all(update.files, sources)
        for path in update.stale:
            path.unlink(missing_ok=True)
    except (InputError, OSError) as error:
        warn(f"no figures were written: {error}")
        return
    for note in update.notes:
        warn(note)
