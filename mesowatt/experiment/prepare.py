"""From files and options to what the state machines are given. Every driver starts here."""

import dataclasses
from collections.abc import Sequence
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from mesowatt.experiment.faults import Fault, parse_fault
from mesowatt.experiment.frameworks_file import FrameworkEntry, read_frameworks
from mesowatt.experiment.plugins import load_plugins
from mesowatt.formats import load_cluster, load_workload, override_cluster
from mesowatt.formats.reshape import reshape
from mesowatt.formats.slurm_options import caveats_of, slurm_readers
from mesowatt.logs import check_level, keeps_info
from mesowatt.options import DEFAULT_DURATION_S, Options
from mesowatt.paths import located
from mesowatt_core.cluster import AgentSpec, Cluster
from mesowatt_core.errors import InputError
from mesowatt_core.events import Event, SavingsPlan
from mesowatt_core.ids import escape
from mesowatt_core.jobs import JobSpec, Workload
from mesowatt_core.units import micros
from mesowatt_framework.api.registry import FileText, build_capper, build_policy
from mesowatt_framework.config import FrameworkConfig
from mesowatt_master.config import MasterConfig
from mesowatt_master.power.scopes import problem_with_budgets

if TYPE_CHECKING:
    from mesowatt_framework.cappers.budget import Budget

WorkloadLike = Path | str | Workload
ClusterLike = Path | str | Cluster | None

DEFAULT_FRAMEWORK = "main"
_MOST_VARIATION = 3
_LARGEST_OPTION = 1e12


@dataclasses.dataclass
class FrameworkPlan:
    """All it takes to start one framework, any number of times."""

    name: str
    workload: Workload  # ready to run
    options: Options
    role: str = ""
    weight: float = 1.0
    workload_as_read: Sequence[JobSpec] | None = None
    expected_agents: Sequence[AgentSpec] = ()
    slurm: dict[str, str] = dataclasses.field(default_factory=dict)  # the cluster's settings
    capper: str | None = None  # unless it is a budget, which is the master's to keep
    files: dict[str, None] = dataclasses.field(default_factory=dict)  # those that its policy's options name
    warnings: tuple[str, ...] = ()  # for the trace

    @property
    def log_name(self) -> str:
        return "framework" if self.name == DEFAULT_FRAMEWORK else f"framework-{escape(self.name)}"

    def build(self) -> FrameworkConfig:
        """With a policy and a capper that have seen nothing yet. The plugins must have been loaded."""
        options = self.options
        readers: dict[Any, Any] = {Workload: self._read_workload, FileText: self._read_text}
        readers |= slurm_readers(self.slurm, options.set, self.files)
        config = FrameworkConfig(
            workload=self.workload,
            policy=build_policy(options.policy, readers),
            policy_spec=options.policy,
            name=self.name,
            role=self.role,
            weight=self.weight,
            workload_as_read=self.workload_as_read,
            expected_agents=self.expected_agents,
            watts_as_resource=options.watts_as_resource,
            class_map_watts=options.class_map_watts,
            capper_spec=options.capper or "",
            retries=options.retries,
            variation=options.variation,
            forecast_error=options.forecast_error,
            seed=options.seed,
            explain=options.explain,
            warnings=self.warnings,
            log_schedule=keeps_info(options.log_level),
        )
        if self.capper:
            from mesowatt_framework.runtime.capping import CapperRunner

            config.capper = CapperRunner(build_capper(self.capper, readers))
        return config

    def _read_workload(self, path: str) -> Workload:
        self.files[path] = None
        return _with_kinds(load_workload(path, None, self.options.timezone))

    def _read_text(self, path: str) -> str:
        self.files[path] = None
        try:
            return located(path).read_text(encoding="utf-8-sig")
        except (OSError, UnicodeError) as error:
            raise InputError(f"{path}: {getattr(error, 'strerror', error)}") from None


@dataclasses.dataclass
class Experiment:
    options: Options
    cluster: Cluster
    frameworks: list[FrameworkPlan]
    master: MasterConfig
    faults: list[Fault]
    notes: list[str]  # to be said once, before the run
    inputs: dict[str, str]  # the role of each file that was read, by path
    given: dict[str, WorkloadLike | ClusterLike] = dataclasses.field(default_factory=dict)  # to `prepare`


def prepare(workload: WorkloadLike, cluster: ClusterLike, options: Options) -> Experiment:
    """Read and check everything, so that bad input is refused before anything starts."""
    plans, inputs = read_plans(workload, options)
    experiment = assemble(plans, inputs, _cluster_for(plans[0].workload, cluster, options), options)
    experiment.given = {"workload": workload, "cluster": cluster}
    return experiment


def read_plans(workload: WorkloadLike, options: Options) -> tuple[list[FrameworkPlan], dict[str, str]]:
    """With their workloads as read, and the role of each other file that was read."""
    check_options(options)
    load_plugins(options.plugin)
    inputs = dict.fromkeys(options.plugin, "plugin")
    if not isinstance(workload, Workload) and Path(workload).suffix.lower() == ".toml":
        inputs[str(workload)] = "frameworks"
        plans = [_plan_for(entry, options) for entry in read_frameworks(Path(workload))]
    else:
        read = (
            workload
            if isinstance(workload, Workload)
            else load_workload(workload, options.format, options.timezone)
        )
        plans = [FrameworkPlan(DEFAULT_FRAMEWORK, read, options)]
    return plans, inputs


def assemble(
    plans: list[FrameworkPlan], inputs: dict[str, str], machines: Cluster, options: Options
) -> Experiment:
    """Makes the plans ready to run on this cluster."""
    if options.fill is not None and len(plans) > 1:
        raise InputError("--fill takes one workload, not several frameworks")
    if all(plan.workload.format == "sacct" for plan in plans) and any(a.cpu_step for a in machines.agents):
        # Slurm has rounded these jobs already, and an equal share of their total need not be whole cores.
        machines = replace(machines, agents=tuple(replace(agent, cpu_step=0) for agent in machines.agents))
    notes = list(machines.notes)
    for plan in plans:
        machines = _shape(plan, machines, notes)
    budget = budget_of(options)
    plans[0].capper = options.capper if budget is None else None
    for plan in plans:
        plan.expected_agents, plan.slurm = machines.agents, machines.slurm
        notes += caveats_of(plan.build().policy, plan.workload.jobs, machines.agents, options.set)
        inputs |= dict.fromkeys(plan.workload.sources, "workload") | dict.fromkeys(plan.files, "policy")
    inputs |= {path: "cluster" for path in machines.sources if path not in inputs}
    inputs |= tariff_inputs(options)
    master = master_config(options, machines, len(plans), plans[0].workload.epoch_s)
    if as_read := plans[0].workload_as_read:
        from mesowatt.experiment.fill import target_lines

        master.preamble += target_lines(as_read)
    notes += _power_notes(plans, machines, options) + _tariff_notes(options)
    faults = [parse_fault(spec, machines.agents, budget is not None) for spec in options.fault]
    for plan in plans:
        plan.warnings = tuple(dict.fromkeys(notes))
    return Experiment(options, machines, plans, master, faults, list(plans[0].warnings), inputs)


def master_config(
    options: Options, cluster: Cluster, frameworks: int, epoch_s: float | None = None
) -> MasterConfig:
    budget = budget_of(options)
    if budget is not None and cluster.elastic:
        raise InputError("a power budget needs a fixed cluster, and this one has an [elastic] section")
    preamble: list[Event] = []
    if (options.carbon, options.electricity_price, options.pue) != (None, None, None):
        from mesowatt.formats.tariffs import load_tariffs

        preamble += load_tariffs(options, epoch_s)
    if options.measured is not None:
        from mesowatt.formats.measured import load_measured

        preamble.append(load_measured(options, epoch_s))
    elif (options.measured_column, options.measured_window) != (None, None):
        raise InputError("--measured-column and --measured-window need a file in --measured")
    if cluster.elastic:
        preamble += [SavingsPlan(0.0, *commitment) for commitment in cluster.elastic.commitments.items()]
    config = MasterConfig(
        expected_agents=len(cluster.agents),
        expected_frameworks=frameworks,
        until_us=None if options.until is None else micros(options.until),
        seed=options.seed,
        elastic=cluster.elastic,
        allocation_interval_us=micros(options.allocation_interval),
        offer_timeout_us=None if options.offer_timeout is None else micros(options.offer_timeout),
        unreachable_after_us=micros(options.unreachable_after),
        fill=options.fill,
        preamble=tuple(preamble),
    )
    if budget is not None:
        from mesowatt.formats.series_budgets import set_budgets

        set_budgets(config, budget, options, epoch_s, cluster.agents)
        if problem := problem_with_budgets(config, cluster.agents):
            raise InputError(problem)
    return config


def tariff_inputs(options: Options) -> dict[str, str]:
    """The role of each series that is a file and not a number, by path."""
    series = {options.carbon: "carbon", options.electricity_price: "electricity price", options.pue: "PUE"}
    series[options.measured] = "measured draw"
    if budget := budget_of(options):
        series |= {budget.watts: "budget", budget.racks: "racks' budgets"}
    return {path: role for path, role in series.items() if path and located(path).is_file()}


def budget_of(options: Options) -> "Budget | None":
    """The options of `--capper budget`, which is the master's to keep."""
    if options.capper is None or options.capper.partition(":")[0].strip().lower() != "budget":
        return None
    budget: Budget = build_capper(options.capper)
    return budget


def check_options(options: Options) -> None:
    least = {"default_duration": 0, "until": 0, "retries": 0, "variation": 0, "allocation_interval": 0}
    least["forecast_error"] = 0
    least_above_zero = dict.fromkeys(("offer_timeout", "unreachable_after", "fill"), 1e-6)
    for name, bound in (least | least_above_zero).items():
        value = getattr(options, name)
        if value is not None and not bound <= value <= _LARGEST_OPTION:
            rule = f"at most {_LARGEST_OPTION:g}" if value > bound else "above 0" if bound else "0 or more"
            raise InputError(f"--{name.replace('_', '-')} must be {rule}, not {value}")
    if options.variation > _MOST_VARIATION:
        raise InputError(f"--variation is a share of at most {_MOST_VARIATION}, so give 0.1 for 10%")
    if options.exact_estimates and options.variation:
        raise InputError(
            "--exact-estimates cannot go with --variation, which changes each run time after it is planned. "
            "Drop one; to plan with the durations before variation, leave the estimates out of the workload"
        )
    check_level(options.log_level)
    if options.trace not in ("plain", "zstd", "none"):
        raise InputError(f"--trace must be plain, zstd or none, not {options.trace!r}")


def _plan_for(entry: FrameworkEntry, options: Options) -> FrameworkPlan:
    own: dict[str, Any] = {
        name: getattr(entry, name) for name in ("policy", "watts_as_resource", "class_map_watts", "retries")
    }
    options = dataclasses.replace(
        options, **{name: value for name, value in own.items() if value is not None}
    )
    return FrameworkPlan(
        entry.name,
        load_workload(entry.workload, entry.format, options.timezone),
        options,
        entry.role,
        entry.weight,
    )


def _cluster_for(workload: Workload, cluster: ClusterLike, options: Options) -> Cluster:
    if isinstance(cluster, Path | str):
        return load_cluster(cluster, options.set)
    if found := cluster or workload.cluster:
        return override_cluster(found, options.set) if options.set else found
    source = workload.sources[0] if workload.sources else "the workload"
    raise InputError(
        f"{source} describes no machine, so --cluster FILE is needed; `mesowatt init DIR` writes one"
    )


def _shape(plan: FrameworkPlan, cluster: Cluster, notes: list[str]) -> Cluster:
    """Make the plan's workload ready to run. Returns the cluster, which --fill shuffles."""
    options = plan.options
    workload = _with_kinds(reshape(plan.workload, cluster, options))
    if options.fill is not None:
        from mesowatt.experiment.fill import fill

        plan.workload_as_read = workload.jobs
        workload, cluster = fill(workload, cluster, options.fill, options.seed)
    notes += workload.notes
    if untimed := [job for job in workload.jobs if job.duration_us is None]:
        seconds = DEFAULT_DURATION_S if options.default_duration is None else options.default_duration
        default_us = micros(seconds)
        workload = replace(workload, jobs=tuple([_timed(job, default_us) for job in workload.jobs]))
        classes = {spec.power_class for spec in cluster.agents} or {""}
        guessed = [job for job in untimed if job.estimate_us is None]
        if names := [job.name for job in guessed if not classes <= job.class_to_duration.keys()]:
            notes.append(f"no duration is given for {_some(names)}: using {seconds:g} s (--default-duration)")
    if options.exact_estimates:
        workload = replace(workload, jobs=tuple([replace(job, estimate_us=None) for job in workload.jobs]))
    plan.workload = workload
    return cluster


def _timed(job: JobSpec, default_us: int) -> JobSpec:
    if job.duration_us is not None:
        return job
    return replace(job, duration_us=default_us if job.estimate_us is None else job.estimate_us)


def _with_kinds(workload: Workload) -> Workload:
    """A job that names no kind is a kind of its own."""
    if all(map(attrgetter("kind"), workload.jobs)):
        return workload
    return replace(
        workload, jobs=tuple([job if job.kind else replace(job, kind=job.name) for job in workload.jobs])
    )


def _power_notes(plans: list[FrameworkPlan], cluster: Cluster, options: Options) -> list[str]:
    notes = []
    unpowered = [spec.name for spec in cluster.agents if spec.watts is None]
    unless_metered = f"no watts are given for {_some(unpowered)}: unless a meter finds them,"
    for plan in plans:
        if plan.options.watts_as_resource:
            if names := [job.name for job in plan.workload.jobs if job.watts is None]:
                notes.append(
                    f"no watts are given for {_some(names)}: reserving their CPUs' share of the agent's"
                )
            if unpowered:
                notes.append(f"{unless_metered} no job that reserves watts fits there")
        elif plan.options.class_map_watts:
            notes.append("--class-map-watts changes nothing without --watts-as-resource")
    if options.capper and unpowered:
        notes.append(f"{unless_metered} a capper cannot model or cap their draw")
    return notes


def _tariff_notes(options: Options) -> list[str]:
    if (options.carbon, options.electricity_price, options.pue) != (None, None, None):
        return []
    if {"budget", "racks' budgets", "measured draw"} & set(tariff_inputs(options).values()):
        options = dataclasses.replace(options, start_time=None)
    return [
        f"--{name.replace('_', '-')} changes nothing without "
        + ("--pue" if name == "pue_column" else "--carbon or --electricity-price")
        for name in ("start_time", "carbon_column", "price_column", "carbon_unit", "price_unit", "pue_column")
        if getattr(options, name) is not None
    ]


def _some(names: list[str]) -> str:
    return ", ".join(map(repr, names[:3])) + (f" and {len(names) - 3:,} more" if len(names) > 3 else "")
