"""A report on runs that already exist."""

import os
from collections import Counter
from collections.abc import Sequence
from copy import copy
from pathlib import Path

from mesowatt.analysis.run import Run
from mesowatt.report.document import MOST_DRAWN, Document, compose, read_profile
from mesowatt.report.metrics import figures_of
from mesowatt.report.profile import setup_of
from mesowatt.report.tables import Estimate, Result
from mesowatt.report.vega import distinct, visible
from mesowatt_core.errors import InputError

MODES = {"virtual": "simulated", "live": "live", "elektron": "Elektron's logs"}


def document_of(runs: Sequence[Run], labels: Sequence[str] | None = None) -> Document:
    if not runs:
        raise InputError("a report needs at least one run")
    if labels and len(labels) != len(runs):
        raise InputError(f"give one label for each run: there are {len(labels)} for {len(runs)}")
    profiles = [read_profile(run, len(runs)) for run in runs[:MOST_DRAWN]]
    facts = [(each.summary, each.warnings, each.setup) for each in profiles]
    facts += [(run.summary, run.warnings, setup_of(run)) for run in map(copy, runs[MOST_DRAWN:])]
    folders = [Path(os.path.abspath(run.folder)).name for run in runs]
    setups = Counter(setup for _, _, setup in facts)
    names = labels or [
        setup if setups[setup] == 1 else f"{setup} ({folder})"
        for (_, _, setup), folder in zip(facts, folders, strict=True)
    ]
    results = [
        Result(
            label=label,
            figures={key: Estimate(value) for key, value in figures_of(summary).items()},
            power=summary["power"],
            about=f"{MODES.get(summary['mode'], summary['mode'])}, {setup if labels else folder}",
            notes=warnings,
        )
        for label, folder, (summary, warnings, setup) in zip(
            distinct(visible(names), " #"), folders, facts, strict=True
        )
    ]
    return compose(results, {result.label: each for result, each in zip(results, profiles, strict=False)})
