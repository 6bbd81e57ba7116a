"""`compare` and `search`, for the commands and for scripts."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from mesowatt.paths import out_path
from mesowatt.report.figures import COLUMN_INCHES
from mesowatt.study.definition import Definition, StudyLike, define
from mesowatt.study.results import Comparison
from mesowatt.study.runner import run_study
from mesowatt.study.runs import Runs
from mesowatt.study.scenarios import study_of
from mesowatt.study.search.findings import Findings
from mesowatt.study.search.problem import Problem
from mesowatt.study.search.runner import run_search
from mesowatt_core.errors import InputError


def compare(
    study: StudyLike | Definition,
    out: Path | str = "comparison",
    *,
    workers: int | None = None,
    dask: str | None = None,
    force: bool = False,
    figures: Path | str | None = None,
    figure_width: float = COLUMN_INCHES,
    **settings: Any,
) -> Comparison:
    """As `mesowatt compare`. The study is a file, a workload, or what a study file would hold.

    `settings` replace its top-level keys. Runs that fail raise nothing: see the result's `failed_runs`.
    """
    _check(workers, dask)
    scenarios = study_of(_defined(study, settings))
    return run_study(scenarios, out_path(out), workers, dask, force, _folder(figures), figure_width)


def search(
    study: StudyLike | Definition,
    out: Path | str = "search",
    *,
    trials: int | None = None,
    workers: int | None = None,
    dask: str | None = None,
    force: bool = False,
    figures: Path | str | None = None,
    figure_width: float = COLUMN_INCHES,
    **settings: Any,
) -> Findings:
    """As `mesowatt search`, and otherwise like `compare`."""
    _check(workers, dask)
    definition = _defined(study, settings)
    if trials is not None and isinstance(table := definition.asked.get("search"), Mapping):
        definition = replace(
            definition, asked=definition.asked | {"search": {**table, "trials": int(trials)}}
        )
    runs = Runs(definition.folder, out_path(out), workers, dask, force)
    return run_search(Problem(definition), runs, _folder(figures), figure_width)


def _defined(study: StudyLike | Definition, settings: Mapping[str, Any]) -> Definition:
    if isinstance(study, Definition):
        return define(study.as_table(), settings, study.folder)
    return define(study, settings)


def _check(workers: int | None, dask: str | None) -> None:
    if workers and dask:
        raise InputError("give --workers or --dask, not both")


def _folder(figures: Path | str | None) -> Path | None:
    return None if figures is None else out_path(figures)
