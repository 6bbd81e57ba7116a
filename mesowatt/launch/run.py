"""Runs an experiment on real processes, into a run folder."""

import shlex
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from msgspec.structs import replace

from mesowatt.analysis.run import Run
from mesowatt.experiment import run_folder
from mesowatt.experiment.prepare import (
    ClusterLike,
    Experiment,
    WorkloadLike,
    budget_of,
    check_options,
    master_config,
    prepare,
    tariff_inputs,
)
from mesowatt.formats import load_cluster
from mesowatt.interrupts import Interrupts
from mesowatt.launch import commands, locate
from mesowatt.launch.display import Display
from mesowatt.launch.framework import needs_samples
from mesowatt.launch.http import HttpPlan
from mesowatt.launch.options import NOT_FOR_MASTER, LiveOptions
from mesowatt.launch.plans import MasterPlan
from mesowatt.launch.supervisor import Supervisor
from mesowatt.launch.terms import Terms
from mesowatt.options import Options
from mesowatt.run_files import LIVE
from mesowatt.telemetry.startup import Outside, broker_for_run
from mesowatt.terminal import warn
from mesowatt_core.errors import InputError
from mesowatt_protos.access import Address, Credentials


def run_live(
    workload: WorkloadLike,
    cluster: ClusterLike,
    options: Options,
    live: LiveOptions,
    out: Path | None = None,
    force: bool = False,
    say: Callable[[str], None] = warn,
    progress: bool = True,
    on_folder: Callable[[Path], None] | None = None,
) -> Run:
    """`say` is given what the user should know, and `on_folder` the run's folder before the run begins.

    Ctrl-C closes the trace, then goes on up.
    """
    if options.fault:
        raise InputError("--fault is for `simulate`; in a live run, kill a process or cut a link yourself")
    return _run(prepare(workload, cluster, options), live, out, force, say, progress, on_folder)


def serve_cluster(
    cluster: Path,
    options: Options,
    live: LiveOptions,
    out: Path | None = None,
    force: bool = False,
    say: Callable[[str], None] = warn,
) -> Run:
    """A master and its agents with no framework, until a signal stops them. That is their normal end."""
    check_options(options)
    if options.capper and budget_of(options) is None:
        raise InputError("`serve` keeps only a budget: give --capper budget:watts=W")
    machines = load_cluster(cluster, options.set)
    notes = list(machines.notes)
    agents = tuple(
        replace(each, exclusive=False, exclusive_partitions=(), cpu_step=0, consumable_mem=True)
        for each in machines.agents
    )
    if agents != machines.agents:
        notes.append(
            "Mesos gives a task just what it asks for: ignoring exclusive, cpu_step and consumable_mem"
        )
    if machines.elastic:
        notes.append("Mesos frameworks cannot rent instances, so they get only the cluster's fixed agents")
    machines = replace(machines, agents=agents)
    config = replace(master_config(options, machines, 0), serves=True, warnings=tuple(notes))
    inputs = dict.fromkeys(machines.sources, "cluster") | tariff_inputs(options)
    return _run(Experiment(options, machines, [], config, [], notes, inputs), live, out, force, say, True)


def _run(
    experiment: Experiment,
    live: LiveOptions,
    out: Path | None,
    force: bool,
    say: Callable[[str], None],
    progress: bool,
    on_folder: Callable[[Path], None] | None = None,
) -> Run:
    options, serves = experiment.options, experiment.master.serves
    commands.check(experiment.cluster, live)
    plan, credentials = _plan(experiment, live)
    address = Address.parse(plan.listen)
    if plan.http:
        plan.http.check(address, credentials)
    locate.check_free(address, out)
    # What a framework chooses is recorded when it joins.
    recorded = dict.fromkeys(NOT_FOR_MASTER if serves else ()) | live.recorded
    outside = Outside(address.host, live.host_for(address.host), credentials.certificate, credentials.key)
    needed = any(map(needs_samples, experiment.frameworks))
    with (
        broker_for_run(live, outside if experiment.cluster.remotes else None, needed) as brokers,
        Interrupts() as interrupts,
        run_folder.claim(out, "serve" if serves else options.policy) as held,
    ):
        folder = held.folder
        # Nothing says who may read the commands of outside frameworks, which the trace will hold.
        held.prepare(force, "live", options, experiment.inputs, recorded, bool(plan.http), experiment.given)
        for note in experiment.notes + commands.notes(folder, live):
            say(note)
        plan.save(folder)
        credentials.write(folder / LIVE)
        if brokers.here:
            locate.post(folder, locate.BROKER_FILE, brokers.here.public)
        master = commands.master(folder)
        peers = commands.Peers(folder, experiment, live, credentials, brokers, private=bool(held.mask))
        hint = brokers.write_hint(folder / LIVE)
        with closing(Display(say, progress and not options.explain, hint)) as display:
            if progress:
                display.relay(f"to watch the run: mesowatt view {shlex.quote(str(folder))}")
            if on_folder:
                on_folder(folder)
            supervisor = Supervisor(
                held, master, peers, live.restarts, options.log_level, display, interrupts, live.outside > 0
            )
            outcome = supervisor.run()
        interrupted = outcome.reason == "interrupted" and not (serves and supervisor.started)
        run = held.conclude(interrupted, say)
    if interrupts.count and not serves:
        raise KeyboardInterrupt
    return run


def _plan(experiment: Experiment, live: LiveOptions) -> tuple[MasterPlan, Credentials]:
    """gRPC has TLS even on loopback, where another user could take the port of a master that is being restarted."""
    options, cluster, config = experiment.options, experiment.cluster, experiment.master
    address = Address.parse(live.listen or ("0.0.0.0:0" if cluster.remotes else "127.0.0.1:0"))
    config = replace(config, speed=live.speed, expected_frameworks=config.expected_frameworks + live.outside)
    config = live.with_commands(config, cluster.agents)
    plan = MasterPlan(config=config, listen=str(address), log_level=options.log_level)
    if live.http:
        plan.http = HttpPlan(
            listen=live.http,
            insecure=live.insecure,
            advertise=live.advertise,
            kept_names=tuple(each.name for each in experiment.frameworks),
            early=live.outside > 0,
        )
    if config.serves:  # for those of our own frameworks that are started by hand
        shared = replace(cluster, remotes={}, sources=())
        plan.terms = Terms(cluster=shared, set=options.set, until=options.until, timezone=options.timezone)
        plan.options = options
    return plan, Credentials.make(tls=not live.insecure, hosts=plan.http.names() if plan.http else ())
