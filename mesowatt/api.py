"""Runs from a script or a notebook."""

import dataclasses
import shutil
import tempfile
import weakref
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict, Unpack

from mesowatt.analysis.run import Run
from mesowatt.experiment.prepare import ClusterLike, WorkloadLike
from mesowatt.formats import parse_cluster, parse_workload
from mesowatt.options import Options
from mesowatt.paths import out_path
from mesowatt.simulation.record import run_in_memory, run_virtual
from mesowatt_core.errors import InputError, suggestion


class Keywords(TypedDict, total=False):
    """The command line's options, with underscores for dashes."""

    policy: str
    plugin: Sequence[Path | str] | Path | str
    capper: str | None
    watts_as_resource: bool
    class_map_watts: bool
    default_duration: float | None
    until: float | None
    seed: int
    retries: int
    variation: float
    exact_estimates: bool
    explain: bool
    format: str | None
    set: Sequence[str] | str
    arrival_scale: float
    join_attempts: bool
    jobs: str | None
    window: str | None
    fill: float | None
    fault: Sequence[str] | str
    carbon: Path | str | float | None
    carbon_column: str | None
    carbon_unit: str | None
    electricity_price: Path | str | float | None
    price_column: str | None
    price_unit: str | None
    pue: Path | str | float | None
    pue_column: str | None
    measured: Path | str | None
    measured_column: str | None
    measured_window: str | None
    start_time: str | None
    forecast_error: float
    timezone: str | None
    allocation_interval: float
    offer_timeout: float | None
    unreachable_after: float
    trace: str
    log_level: str


def simulate(
    workload: WorkloadLike | list[dict[str, Any]],
    cluster: ClusterLike | dict[str, Any] = None,
    *,
    out: Path | str | None = None,
    force: bool = False,
    **options: Unpack[Keywords],
) -> Run:
    """Run a workload in virtual time, as `mesowatt simulate` does.

    The workload and the cluster are each a path, what `load_workload` or `load_cluster` gave, or the data
    that the file would hold. Without `out`, the run is held in memory. It gets a temporary folder when
    something needs its files, which lasts as long as the result.
    """
    jobs = parse_workload(workload) if isinstance(workload, list) else workload
    machines = parse_cluster(cluster) if isinstance(cluster, dict) else cluster
    checked = options_from(options)
    if out is None:
        return run_in_memory(jobs, machines, checked)
    return run_virtual(jobs, machines, checked, out_path(out), force)


def run(
    workload: Path | str,
    cluster: Path | str | None = None,
    *,
    out: Path | str | None = None,
    force: bool = False,
    speed: float = 1.0,
    **options: Unpack[Keywords],
) -> Run:
    """Run a workload on local processes with emulated agents, as `mesowatt run` does."""
    from mesowatt.launch.options import LiveOptions
    from mesowatt.launch.run import run_live

    checked, live = options_from(options), LiveOptions(speed=speed)
    return _in_folder(
        out, lambda folder: run_live(workload, cluster, checked, live, folder, force, progress=False)
    )


def options_from(given: Mapping[str, Any]) -> Options:
    """Options from keywords, where a path or a number may stand for text, and one item for a list."""
    fields = {field.name: field for field in dataclasses.fields(Options)}
    values = dict(given)
    for name, value in given.items():
        if name not in fields:
            raise InputError(f"unknown option {name!r}; {suggestion(name, fields)}")
        if fields[name].default == ():
            values[name] = tuple(map(str, [value] if isinstance(value, str | Path) else value))
        elif name in ("carbon", "electricity_price", "pue", "measured") and value is not None:
            values[name] = str(value)
    return Options(**values)


def _in_folder(out: Path | str | None, start: Callable[[Path], Run]) -> Run:
    if out is not None:
        return start(out_path(out))
    folder = Path(tempfile.mkdtemp(prefix="mesowatt-"))
    try:
        result = start(folder)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    weakref.finalize(result, shutil.rmtree, folder, ignore_errors=True)
    return result
