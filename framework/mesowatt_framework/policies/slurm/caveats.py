"""What a user must know before trusting a run: above all, the settings that are not modelled."""

from collections.abc import Iterator, Sequence

from mesowatt_core import slurm
from mesowatt_core.cluster import AgentSpec
from mesowatt_core.errors import InputError, suggestion
from mesowatt_core.jobs import JobSpec
from mesowatt_framework.policies.slurm.accounts import Limits
from mesowatt_framework.policies.slurm.runner import allowed_run_us
from mesowatt_framework.policies.slurm.site import Site, is_logged
from mesowatt_framework.policies.slurm.values import Values, rows_of

_OFF = (
    "",
    "no",
    "0",
    "0 sec",
    "-1",
    "all",
    "unlimited",
    "infinite",
    "now",
    "topology/flat",
    "topology/default",
)
_PRIORITY_FLAGS = (
    "accrue_always calculate_running fair_tree max_tres small_relative_to_time no_normal_all no_normal_assoc "
    "no_normal_part no_normal_qos no_normal_tres"
)
_QOS_FLAGS = "denyonlimit overpartqos partitiontimelimit partitionmaxnodes partitionminnodes"
# These bear on steps, on submission, or on how long the schedulers may take, which here is no time.
_HARMLESS_PARAMETERS = (
    "preempt_youngest_first allow_zero_lic bb_array_stage_cnt bf_continue bf_max_time bf_running_job_reserve "
    "bf_yield_interval bf_yield_sleep bf_yield_rpc_cnt build_queue_timeout correspond_after_task_cnt "
    "disable_job_shrink disable_hetjob_steps enable_hetjob_steps enable_user_top ignore_numa "
    "ignore_prefer_validation kill_invalid_depend max_array_tasks max_depend_depth max_rpc_cnt max_sched_time "
    "max_script_size max_submit_line_size no_backup_scheduling no_env_cache nohold_on_prolog_fail "
    "requeue_setup_env_fail salloc_wait_nodes sbatch_wait_nodes spec_cores_first step_retry_count "
    "step_retry_time whole_hetjob preempt_strict_order"
)
_LONGEST_SHOWN = 4  # of the owners of one setting


def caveats(site: Site, jobs: Sequence[JobSpec], agents: Sequence[AgentSpec]) -> list[str]:
    site.take_in(jobs)
    if agents:
        _check_names(site, agents)
    notes = [f"slurm does not model {setting}" for setting in dict.fromkeys(_unmodelled(site))]
    return notes + [f"slurm: {note}" for note in (*_of_files(site), *_of_jobs(site, jobs, agents))]


def _check_names(site: Site, agents: Sequence[AgentSpec]) -> None:
    """A what-if with a misspelt name would change nothing, and seem to show that the change has no effect."""
    accounts = site.accounts
    known = {
        "account": set(accounts.accounts),
        "user": {user for _, user, _ in accounts.users},
        "qos": site.listed_qos
        | _qos_in_use(site)
        | {name for qos in site.qos.values() for name in qos.preempts},
    }
    partitions = {name for agent in agents for name in agent.partitions}
    partitions |= {name for owner in site.owners for name in owner[3]}
    partitions |= {name for name, row in rows_of(site.conf, "partition").items() if "state" in row}
    for table, names in (known | {"partition": partitions}).items():
        for name in rows_of(site.conf, table):
            if name not in names:
                raise InputError(
                    f"slurm.{table}.{name}: no file or job has that {table}; {suggestion(name, sorted(names)[:50])}"
                )


def _qos_in_use(site: Site) -> set[str]:
    own = {terms.qos.name for terms in site.owners.values()}
    return own | {partition.qos for partition in site.settings.partitions.values() if partition.qos}


def _unmodelled(site: Site) -> Iterator[str]:
    settings, values = site.settings, site.settings.values
    yield from _set_among([values], slurm.CLUSTER_UNMODELLED)
    for key, value in settings.parameters.items():
        is_brief = key == "sched_min_interval" and len(value) < 7  # under a second
        if not (key in slurm.PARAMETERS or key in _HARMLESS_PARAMETERS.split() or is_brief):
            yield f"SchedulerParameters={key}" + f"={value}" * bool(value)
    if "cr_lln" in values.words("selecttypeparameters"):
        yield "SelectTypeParameters=CR_LLN"
    if settings.is_multifactor:
        yield from (
            f"PriorityFlags={flag.upper()}" for flag in sorted(settings.flags - set(_PRIORITY_FLAGS.split()))
        )
    for word in values.words("preemptparameters"):
        if word.partition("=")[0] not in ("youngest_first", "strict_order", "send_user_signal"):
            yield f"PreemptParameters={word}"

    partitions = [partition.values for partition in settings.partitions.values()]
    qos = [site.qos[name] for name in sorted(_qos_in_use(site)) if name in site.qos]
    accounting = [each.values for each in qos] + [each.values for each in site.associations()]
    yield from _set_among(partitions, slurm.PARTITION_UNMODELLED)
    if settings.enforces_limits:
        yield from _set_among(accounting, slurm.ACCOUNTING_UNMODELLED)
    for each in qos:
        yield from (
            f"Flags={flag} of QOS {each.name}" for flag in sorted(each.flags - set(_QOS_FLAGS.split()))
        )
    deciding = {"none": [], "qos": [each.values for each in qos], "partition_prio": partitions}[
        settings.preempt_by
    ]
    for owner in (values, *deciding):
        if {"suspend", "gang", "within"} & set(owner.words("preemptmode")):
            yield f"{owner.shown('preemptmode')}: only CANCEL and REQUEUE stop a job, and only for another QOS or tier"
    unknown = [name for owner in (values, *partitions, *accounting) for name in owner.unknown_resources]
    if unknown:
        yield _some(unknown)


def _set_among(owners: list[Values], names: slurm.Names) -> Iterator[str]:
    for key in map(str.lower, names):
        if found := [
            owner.shown(key)
            for owner in owners
            if key in owner.pairs
            and (owner.text(key) not in _OFF or (owner.text(key) == "0" and key.startswith("grp")))
            and not owner.text(key).endswith("/none")
        ]:
            yield _some(found)


def _of_files(site: Site) -> Iterator[str]:
    settings, accounts = site.settings, site.accounts
    by_shares = settings.is_multifactor and settings.weights["fairshare"]
    if not settings.enforces_limits and any(_limits(site)):
        yield "limits of accounts and QOS are not enforced without AccountingStorageEnforce=limits"
    if not by_shares and any(
        "fairshare" in row for table in accounts.changes.values() for row in table.values()
    ):
        yield "shares change nothing without priority/multifactor and a PriorityWeightFairshare"
    if settings.preempt_by != "qos" and any("preempt" in row for row in rows_of(site.conf, "qos").values()):
        yield "a QOS pre-empts nothing without PreemptType=preempt/qos"
    if settings.preempt_by != "none":
        victims = site.qos.values() if settings.preempt_by == "qos" else settings.partitions.values()
        if all(each.preempt_mode == "off" for each in victims):
            yield "nothing is pre-empted, since every PreemptMode is OFF"
    if not site.account_rows:
        if by_shares or settings.enforces_limits:
            yield "without accounts=FILE, every account and user has one share and no limits"
    elif accounts.added:
        added = _some([each.values.owner for each in accounts.added])
        yield f"not in the accounts file, so given one share: {added}"
    if by_shares and not all("parent" in row or row.get("user") for row in site.account_rows):
        yield "the accounts table has no column ParentName, so every account is taken to be below root"
    if (
        settings.enforces_limits
        or settings.preempt_by == "qos"
        or (settings.is_multifactor and settings.weights["qos"])
    ):
        unlisted = _qos_in_use(site) - site.listed_qos - rows_of(site.conf, "qos").keys()
        if unlisted and (site.listed_qos or unlisted != {"normal"}):
            yield f"no qos=FILE lists these, so they have priority 0 and no limits: {_some(sorted(unlisted))}"


def _of_jobs(site: Site, jobs: Sequence[JobSpec], agents: Sequence[AgentSpec]) -> Iterator[str]:
    logged = list(filter(is_logged, jobs))
    over = [
        job for job in jobs if (job.duration_us or 0) > allowed_run_us(job, site.terms(job).partitions[0])
    ]
    if over:
        yield (
            f"jobs that are killed for running past their estimate, which is their time limit: {len(over):,}; "
            "--set slurm.OverTimeLimit=UNLIMITED spares them"
        )
    if count := sum(job.labels.get("state") == "PREEMPTED" and "#" in job.name for job in logged):
        yield (
            f"pre-empted attempts that run as in the log whatever the rules, and count as no pre-emption: {count:,}; "
            "to change the rules, give --join-attempts"
        )
    if count := sum("reservation" in job.labels for job in jobs):
        yield f"jobs that ran in a reservation, which is not modelled: {count:,}"
    if count := sum(job.estimate_us is None for job in logged):
        yield f"jobs whose time limit the log does not give, and which backfill plans by their run time: {count:,}"
    limits = [(*what, name) for each in _limits(site) for what, (_, name) in each.items()]
    if not site.settings.enforces_limits:
        return
    if logged and (found := [name for _, resource, name in limits if resource == "submitted"]):
        yield f"a log holds only the jobs that were accepted, so none is refused for {_some(found)}"
    found = [
        name
        for extent, resource, name in limits
        if resource == "nodes" and extent in ("group", "user", "account")
    ]
    smallest = min((agent.cpus for agent in agents if not agent.exclusive), default=0)
    if found and any(job.cpus < smallest for job in jobs):
        yield f"a node that jobs share counts once for each of them, where Slurm counts it once, in {_some(found)}"


def _limits(site: Site) -> list[Limits]:
    return [each.limits for each in site.qos.values()] + [each.limits for each in site.associations()]


def _some(names: list[str]) -> str:
    more = len(names) - _LONGEST_SHOWN
    return "; ".join(names[:_LONGEST_SHOWN]) + f"; and {more:,} more" * (more > 0)
