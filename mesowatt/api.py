"""Runs from a script or a notebook."""

import shutil
import tempfile
import weakref
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, Self, TypedDict, Unpack

from mesowatt.analysis.run import Run
from mesowatt.arguments import Arguments, cluster_from, workload_from
from mesowatt.arguments import options_from as options_from
from mesowatt.experiment.prepare import prepare
from mesowatt.paths import out_path
from mesowatt.simulation.record import run_in_memory, run_virtual
from mesowatt_core.errors import InputError, MesowattError
from mesowatt_framework.api.capper import Capper
from mesowatt_framework.api.gate import Gate
from mesowatt_framework.api.policy import Placement, Policy
from mesowatt_framework.api.priority import Priority
from mesowatt_framework.api.view import View


class Keywords(TypedDict, total=False):
    """The command line's options, with underscores for dashes, and the parts of a policy."""

    policy: Policy | type[Policy] | str
    placement: Placement | type[Placement] | str
    priority: Priority | type[Priority] | str
    gate: Gate | type[Gate] | str | Sequence[Gate | type[Gate] | str]
    plugin: Sequence[Path | str] | Path | str
    capper: Capper | type[Capper] | str | None
    watts_as_resource: bool
    class_map_watts: bool
    default_duration: float | None
    exact_estimates: bool
    until: float | None
    seed: int
    retries: int
    variation: float
    explain: bool
    format: str | None
    set: Sequence[str] | str
    arrival_scale: float
    jobs: str | None
    window: str | None
    join_attempts: bool
    fill: float | None
    fault: Sequence[str] | str
    carbon: Any
    carbon_column: str | None
    carbon_unit: str | None
    electricity_price: Any
    price_column: str | None
    price_unit: str | None
    pue: Any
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
    workload: Any,
    cluster: Any = None,
    *,
    out: Path | str | None = None,
    force: bool = False,
    **options: Unpack[Keywords],
) -> Run:
    """Run a workload in virtual time, as `mesowatt simulate` does.

    The workload and the cluster are each a path, what `load_workload` or `load_cluster` gave, the data that
    the file would hold, or a DataFrame. Without `out`, the run is held in memory. It gets a temporary folder when
    something needs its files, which lasts as long as the result.
    """
    jobs, machines = workload_from(workload), cluster_from(cluster)
    with Arguments() as arguments:
        checked = arguments.options(options)
        if out is None:
            return run_in_memory(jobs, machines, checked)
        return run_virtual(jobs, machines, checked, out_path(out), force)


def run(
    workload: Any,
    cluster: Any = None,
    *,
    out: Path | str | None = None,
    force: bool = False,
    speed: float = 1.0,
    **options: Unpack[Keywords],
) -> Run:
    """Run a workload on local processes with emulated agents, as `mesowatt run` does."""
    from mesowatt.launch.options import LiveOptions
    from mesowatt.launch.run import run_live

    jobs, machines, live = workload_from(workload), cluster_from(cluster), LiveOptions(speed=float(speed))
    with Arguments(sent=True) as arguments:
        checked = arguments.options(options)
        return _in_folder(
            out, lambda folder: run_live(jobs, machines, checked, live, folder, force, progress=False)
        )


class Caller(Policy):
    """Stands for the loop over `Simulation.passes`."""

    whole_pool = True


class Simulation:
    """A run in virtual time whose policy is the caller. It takes what `simulate` does, but for a policy."""

    def __init__(
        self,
        workload: Any,
        cluster: Any = None,
        *,
        out: Path | str | None = None,
        force: bool = False,
        **options: Unpack[Keywords],
    ) -> None:
        from mesowatt.simulation.stepping import Stepping

        for name in options.keys() & {"policy", "priority", "placement"}:
            raise InputError(f"a Simulation takes no {name}, since its caller decides; `simulate` takes one")
        arguments = Arguments()
        self._release = weakref.finalize(self, arguments.close)
        try:
            checked = arguments.options({**options, "policy": Caller}, stored=False)
            experiment = prepare(workload_from(workload), cluster_from(cluster), checked)
            self._played = [
                plan.name for plan in experiment.frameworks if plan.options.policy == checked.policy
            ]
            if not self._played:
                raise InputError(f"{workload}: every framework names a policy; leave it out of the caller's")
        except BaseException:
            self._release()
            raise
        self._stepping = Stepping(experiment, None if out is None else out_path(out), force)
        self._views: weakref.ref[Generator[View, None, None]] | None = None  # weak, so that `break` closes it

    def passes(self) -> Generator[View, None, None]:
        """The view of each pass, as a policy's `schedule` gets it. The clock stands still while the caller has it.

        Leaving the loop ends the run as interrupted, and what was decided in the open pass never happens.
        """
        if self._views:
            raise MesowattError("a Simulation runs once, and its passes were asked for before; make another")
        views = self._each_view()
        self._views = weakref.ref(views)
        return views

    def _each_view(self) -> Generator[View, None, None]:
        try:
            with closing(self._stepping.passes(self._played)) as passes:
                for view, _ in passes:
                    yield view
        finally:
            self._release()

    @property
    def run(self) -> Run:
        """The result, once the loop has ended or was left."""
        if self._stepping.run is None:
            raise MesowattError(
                "the simulation has no result until its passes() have ended, or close() ends them"
            )
        return self._stepping.run

    @property
    def summary(self) -> dict[str, Any]:
        return self.run.summary

    def close(self) -> None:
        """End the run now, if it has begun."""
        if views := self._views and self._views():
            views.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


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
