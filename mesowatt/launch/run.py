"""Runs an experiment on real processes, into a run folder."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from msgspec.structs import replace

from mesowatt import run_folder
from mesowatt.analysis.run import Run
from mesowatt.experiment import ClusterLike, WorkloadLike, prepare
from mesowatt.launch import commands, locate
from mesowatt.launch.display import Display
from mesowatt.launch.options import LiveOptions
from mesowatt.launch.plans import MasterPlan
from mesowatt.launch.supervisor import Supervisor
from mesowatt.options import Options
from mesowatt.telemetry.provide import Outside, broker_for_run
from mesowatt.terminal import warn
from mesowatt_core.cluster import Cluster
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
) -> Run:
    """`say` is given what the user should know. Ctrl-C closes the trace, then goes on up."""
    if options.fault:
        raise InputError("--fault is for `simulate`; in a live run, kill a process or cut a link yourself")
    experiment = prepare(workload, cluster, options)
    commands.check(experiment.cluster, live)
    address, credentials = _access(experiment.cluster, live)
    config = replace(experiment.master, speed=live.speed)
    plan = MasterPlan(config=config, listen=str(address), log_level=options.log_level)
    locate.check_free(address, out)
    outside = Outside(address.host, live.host_for(address.host), credentials.certificate, credentials.key)
    capped = any(framework.capper for framework in experiment.frameworks)
    with broker_for_run(live, outside if experiment.cluster.remotes else None, capped) as brokers:
        folder = run_folder.create(out, force, "live", options, experiment.inputs, live.recorded)
        for note in experiment.notes:
            say(note)
        plan.save(folder)
        credentials.write(folder / locate.LIVE)
        if brokers.here:
            locate.post(folder, locate.BROKER_FILE, brokers.here.public)
        master, peers = (
            commands.master(folder),
            commands.Peers(folder, experiment, live, credentials, brokers),
        )
        with closing(Display(say, progress and not options.explain, brokers.hint)) as display:
            outcome = Supervisor(folder, master, peers, live.restarts, options.log_level, display).run()
    if outcome.reason != "interrupted":
        return run_folder.finish(folder)
    if (trace := folder / run_folder.TRACE).exists() and trace.stat().st_size:
        run_folder.finish(folder)
    say(f"interrupted; the run so far is in {folder}")
    raise KeyboardInterrupt


def _access(cluster: Cluster, live: LiveOptions) -> tuple[Address, Credentials]:
    """Even on loopback there is a token if things are real, as other users of the machine could connect."""
    address = Address.parse(live.listen or ("0.0.0.0:0" if cluster.remotes else "127.0.0.1:0"))
    if address.is_loopback and not (cluster.remotes or live.is_real):
        return address, Credentials()
    return address, Credentials.make(tls=not (address.is_loopback or live.insecure))
