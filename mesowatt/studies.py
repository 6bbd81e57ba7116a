"""`compare` and `search` for a script or a notebook, whose studies may hold data, classes and objects."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mesowatt.analysis.run import Run, dataframe_of
from mesowatt.arguments import SERIES, Arguments, cluster_from, workload_from
from mesowatt.experiment.objects import is_part
from mesowatt.formats.given import as_file, is_frame
from mesowatt.notebook import html_of
from mesowatt.paths import out_path
from mesowatt.report.groups import group_rows
from mesowatt.report.tables import brief, notes_of
from mesowatt.study import api, charts, folder
from mesowatt.study.definition import Definition, define
from mesowatt.study.results import Comparison
from mesowatt.study.search.charts import document_of
from mesowatt.study.search.findings import Findings
from mesowatt.study.settings import Settings, normal
from mesowatt.terminal import warn
from mesowatt_core.cluster import Cluster
from mesowatt_core.errors import InputError, suggestion
from mesowatt_core.jobs import Workload

_GIVEN = "given"  # in the study's folder: the files made of what came from Python
_HOW = ("trials", "workers", "dask", "force", "figures", "figure_width")
_KINDS = ("policy", "capper", "priority", "gate")


class StudyResult:
    """What `compare` or `search` found. Its tables are those of the CSV files in `folder`."""

    def __init__(self, found: Comparison | Findings, out: Path) -> None:
        self._found, self.folder = found, out.absolute()
        self.failed_runs: int = found.failed_runs
        self.remarks: list[str] = list(found.remarks())
        self.warnings: list[str] = notes_of(found.results)
        if isinstance(found, Comparison):
            self._tables = {
                "results": list(found.scenario_rows()),
                "runs": list(found.run_rows(folder.RUNS)),
                "groups": list(group_rows(found.results)),
            }
        else:
            self._tables = {"front": found.front_rows(), "trials": found.trial_rows()}

    def __repr__(self) -> str:
        return f"StudyResult({str(self.folder)!r})"

    def table(self, name: str | None = None) -> list[dict[str, Any]]:
        """A comparison has `results`, `runs` and `groups`, and a search `front` and `trials`. By default the first."""
        if name is not None and name not in self._tables:
            raise InputError(f"no table {name!r}; {suggestion(name, self._tables)}")
        return [dict(row) for row in self._tables[name or next(iter(self._tables))]]

    def dataframe(self, name: str | None = None) -> Any:
        if not (rows := self.table(name)) and name in (None, "front") and "trials" in self._tables:
            return dataframe_of([], list(self._tables["trials"][0]))  # an empty front still has its columns
        return dataframe_of(rows)

    def run(self, name: str) -> Run:
        """By the name of its folder in runs/."""
        return Run(self.folder / folder.RUNS / Path(name).name)

    def _repr_html_(self) -> str:
        found = self._found
        if isinstance(found, Comparison):
            return html_of(
                brief(found.results, found.rank_by), self.remarks, self.warnings, charts.comparing(found)
            )
        return html_of(found.table(), self.remarks, self.warnings, document_of(found).charts)


def compare(study: Any, out: Path | str = "comparison", **settings: Any) -> StudyResult:
    """As `mesowatt compare`. The study is a file, a workload, or a dict of what a study file would hold.

    `settings` replace its top-level keys, or are `workers`, `dask`, `force`, `figures` and `figure_width`.
    """
    return _carry_out(api.compare, study, out_path(out), settings)


def search(study: Any, out: Path | str = "search", **settings: Any) -> StudyResult:
    """As `mesowatt search`, and otherwise like `compare`. It also takes `trials`."""
    return _carry_out(api.search, study, out_path(out), settings)


def _carry_out(command: Any, study: Any, out: Path, settings: dict[str, Any]) -> StudyResult:
    how = {key: settings.pop(key) for key in _HOW if key in settings}
    if not isinstance(study, Path | str | Mapping):
        study = {"workload": study}
    with Arguments(out / _GIVEN, sent=True) as arguments:
        study = _written(study, arguments) if isinstance(study, Mapping) else study
        definition = define(study, _written(settings, arguments))
        result = StudyResult(command(_with_plugins(definition, arguments.plugins()), out, **how), out)
    for warning in result.warnings:
        warn(warning)
    return result


def _written(table: Mapping[Any, Any], arguments: Arguments) -> dict[str, Any]:
    """As a study file would have it."""
    written = {}
    for given, value in table.items():
        key = normal(str(given))
        if key in ("priority", "gate") and not isinstance(value, Mapping):
            given = f"policy.{key}"
        written[given] = _value(key.removeprefix("policy."), value, arguments)
    return written


def _value(key: str, value: Any, arguments: Arguments) -> Any:
    if key in ("workload", "cluster") and _is_data(key, value):
        data = workload_from(value) if key == "workload" else cluster_from(value)
        assert isinstance(data, Workload | Cluster)
        return arguments.file(key, *as_file(data), data.sources)
    if isinstance(value, list | tuple):
        return [_value(key, each, arguments) for each in value]
    if isinstance(value, Mapping):
        if key in _KINDS:  # {"name": ..., "option": ...}
            return {
                name: _value(key if name == "name" else name, each, arguments) for name, each in value.items()
            }
        return _written(value, arguments) if key in ("scenarios", "search", "vary", "holdout") else value
    if key in _KINDS and (is_part(value) or callable(value)):
        return arguments.spec_of(value, key)
    return arguments.series(value, key) if key in SERIES else value


def _is_data(key: str, value: Any) -> bool:
    """And not a path, a way to generate a workload, or a list of choices."""
    if isinstance(value, list | tuple):
        return bool(value) and all(isinstance(each, Mapping) and "name" in each for each in value)
    return (
        isinstance(value, Workload | Cluster)
        or is_frame(value)
        or (key == "cluster" and isinstance(value, Mapping))
    )


def _with_plugins(definition: Definition, plugins: tuple[str, ...]) -> Definition:
    def extended(settings: Settings) -> Settings:
        return settings | {"plugin": [(*files, *plugins) for files in settings.get("plugin", [()])]}

    if not plugins:
        return definition
    named = [(name, extended(own) if "plugin" in own else own) for name, own in definition.named]
    return dataclasses.replace(definition, shared=extended(definition.shared), named=named)
