"""From the flags of `master`, `agent` and `framework` to their plans, when no `run` has made any."""

import dataclasses
import os
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import psutil
from msgspec.structs import replace

from mesowatt.formats import load_cluster, parse_cluster
from mesowatt.interrupts import Interrupts
from mesowatt.launch import locate
from mesowatt.launch.host_options import HostOptions
from mesowatt.launch.http import HttpPlan
from mesowatt.launch.options import (
    EMULATED_ONLY,
    NOT_FOR_MASTER,
    AgentOptions,
    ContactOptions,
    MasterOptions,
    PeerOptions,
)
from mesowatt.launch.plans import GroupPlan, MasterPlan
from mesowatt.launch.terms import Terms, ask_terms
from mesowatt.options import Options
from mesowatt.telemetry.broker import Broker
from mesowatt.telemetry.startup import broker_for_component, clear_retained
from mesowatt.terminal import warn
from mesowatt_core.cluster import Cluster
from mesowatt_core.errors import InputError, MesowattError, suggestion
from mesowatt_core.messages.common import Shutdown
from mesowatt_protos.access import DEFAULT_ADDRESS, FILES, Address, Credentials
from mesowatt_protos.client import Contact

if TYPE_CHECKING:
    from mesowatt.analysis.run import Run
    from mesowatt.experiment.run_folder import Claim


def run_master(
    out: Path | None, force: bool, resume: Path | None, own: MasterOptions, options: Options
) -> "Run":
    from mesowatt.experiment import run_folder
    from mesowatt.launch.master import serve

    if resume and (out or force or own != MasterOptions() or options != Options()):
        raise InputError("--resume takes no other option: the run goes on as it was set up")
    if resume:
        MasterPlan.load(resume)

    def give_up() -> None:
        raise KeyboardInterrupt

    with Interrupts() as interrupts:
        interrupts.react = give_up  # until the master is up, and takes the signals over
        with run_folder.claim(resume) if resume else _folder_for(out, force, own, options) as held:
            warn(str(held.folder), label="run folder")
            outcome = serve(held.folder)
            _raise_if_broken(outcome)
            return held.conclude(outcome.reason == "interrupted", warn)


def run_agent(own: AgentOptions, host: HostOptions, options: PeerOptions, log: Path | None) -> None:
    from mesowatt.launch.agent import serve_alone

    if options.insecure and host.is_real:
        raise InputError(EMULATED_ONLY)
    cluster, contact = _agents_from_file(own) if own.cluster else _agents_from_flags(own), _contact(options)
    broker = broker_for_component(options, contact.address.port, contact.credentials.token)
    if own.cluster:
        for note in cluster.notes:
            warn(note)
        if settings := [each for each in ask_terms(contact).set if not each.lstrip().startswith("elastic.")]:
            cluster = _agents_from_file(own, settings)
    plan = GroupPlan(
        agents=list(cluster.agents),
        hosts_instances=bool(cluster.elastic) and host == HostOptions(),
        broker=broker,
        log=str(log) if log else None,
        log_level=own.log_level,
        warnings=tuple(cluster.notes),
    )
    _conclude(serve_alone(plan, host, contact), plan.broker)


def run_framework(
    workload: Path,
    cluster: Path | None,
    options: Options,
    given: dict[str, Any],
    peer: PeerOptions,
    log: Path | None,
) -> None:
    """`given` has whichever of name, role, weight and seed were given."""
    from mesowatt.launch.framework import serve_alone
    from mesowatt.launch.lone_framework import prepare_alone

    config, assignment = prepare_alone(workload, cluster, options, given, peer, _contact(peer), log)
    _conclude(serve_alone(config, assignment), assignment.broker)


@contextmanager
def _folder_for(out: Path | None, force: bool, own: MasterOptions, options: Options) -> Iterator["Claim"]:
    """A new run's, unless the same command left an unfinished one there."""
    from mesowatt.experiment import run_folder
    from mesowatt.experiment.prepare import budget_of, check_options, master_config, tariff_inputs

    check_options(options)
    if options.capper and budget_of(options) is None:
        raise InputError("the master keeps only a budget: give this --capper to `mesowatt framework`")
    if options.set and not own.cluster:
        raise InputError("--set needs --cluster FILE, whose values it changes")
    if own.seed is not None:
        options = dataclasses.replace(options, seed=own.seed)
    cluster = load_cluster(own.cluster, options.set) if own.cluster else Cluster(agents=())
    config = own.with_commands(master_config(options, cluster, own.frameworks), cluster.agents)
    expected = own.agents if own.agents is not None else len(cluster.agents) if own.cluster else 1
    address = Address.parse(own.listen or DEFAULT_ADDRESS)
    http = HttpPlan(listen=own.http, insecure=own.insecure, early=True) if own.http else None
    _make_if_new(own.credentials, http.names() if http else [])
    credentials = locate.credentials_for(address, own.credentials, own.insecure, with_key=True)
    locate.check_free(address, out)
    if http:
        http.check(address, credentials)
    plan = MasterPlan(
        config=replace(
            config,
            expected_agents=expected,
            speed=own.speed,
            adopts_seed=own.seed is None and not options.seed,
            listed_agents=cluster.agents,
            only_listed=bool(cluster.agents) and own.agents is None,
        ),
        terms=Terms(
            cluster=replace(cluster, remotes={}, sources=()) if own.cluster else None,
            set=options.set,
            until=options.until,
            timezone=options.timezone,
        ),
        options=options,
        listen=str(address),
        log_level=options.log_level,
        credentials=own.credentials and os.path.abspath(own.credentials),
        insecure=own.insecure,
        http=http,
    )
    inputs = dict.fromkeys(cluster.sources, "cluster") | tariff_inputs(options)
    # What a framework chooses is recorded when it joins.
    recorded = dict.fromkeys(NOT_FOR_MASTER) | dataclasses.asdict(own) | {"seed": options.seed}
    with run_folder.claim(out, "by-hand") as held:
        if force or not MasterPlan.is_in(held.folder):
            # Private, since a master cannot see who may read its frameworks' workloads.
            held.prepare(force, "live", options, inputs, recorded, private=True)
            plan.save(held.folder)
        elif replace(MasterPlan.load(held.folder), run_id="") != plan:
            raise InputError(
                f"{out} holds an unfinished run with other options or inputs: continue it with "
                "`mesowatt master --resume`, or replace it with --force"
            )
        yield held


def _make_if_new(credentials: str | None, hosts: list[str]) -> None:
    if credentials and not any(Path(credentials, file).exists() for file in FILES.values()):
        Credentials.make(tls=True, hosts=hosts).write(Path(credentials))
        warn(f"made credentials in {credentials}: copy token and master.crt to the other hosts", label="note")


def _agents_from_file(own: AgentOptions, settings: Sequence[str] = ()) -> Cluster:
    assert own.cluster
    if own != AgentOptions(cluster=own.cluster, name=own.name, log_level=own.log_level):
        raise InputError("with --cluster, the file gives the agents' figures; only --name picks among them")
    cluster = load_cluster(own.cluster, settings)
    known = {agent.name: agent for agent in cluster.agents}
    for name in own.name:
        if name not in known:
            raise InputError(f"{own.cluster}: there is no agent {name!r}; {suggestion(name, known)}")
    picked = tuple(known[name] for name in dict.fromkeys(own.name))
    return Cluster(agents=picked, notes=cluster.notes) if own.name else cluster


def _agents_from_flags(own: AgentOptions) -> Cluster:
    entry = {
        "count": own.count,
        "cpus": _usable_cpus() if own.cpus is None else own.cpus,
        "mem": psutil.virtual_memory().total // 2**20 if own.mem is None else own.mem,
        "watts": own.watts,
        "idle_watts": own.idle_watts,
        "class": own.power_class,
        "gpus": own.gpus,
        "gpu_model": own.gpu_model,
        "resources": {name: _number(text) for name, text in _pairs("--resource", own.resource).items()},
        "attributes": _pairs("--attribute", own.attribute),
    }
    given = {key: value for key, value in entry.items() if value is not None}
    entries = [given | {"name": name} for name in own.name or [socket.gethostname()]]
    agents = parse_cluster({"agents": entries}, "the command line").agents
    return Cluster(agents=tuple(replace(agent, rank=None) for agent in agents))  # they are in no file


def _usable_cpus() -> int:
    process = psutil.Process()
    return len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else os.cpu_count() or 1


def _pairs(flag: str, settings: tuple[str, ...]) -> dict[str, str]:
    for setting in settings:
        if "=" not in setting:
            raise InputError(f"{flag}: write NAME=VALUE, not {setting!r}")
    return {name.strip(): value.strip() for name, _, value in (each.partition("=") for each in settings)}


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InputError(f"--resource: {text!r} is not a number") from None


def _contact(options: ContactOptions) -> Contact:
    address, credentials = locate.locate(None, options.master, options.credentials, options.insecure)
    return Contact(address, credentials, options.wait, options.reconnect_for)


def _conclude(outcome: Shutdown | None, broker: Broker | None) -> None:
    if outcome:
        clear_retained(broker)
    _raise_if_broken(outcome)


def _raise_if_broken(outcome: Shutdown | None) -> None:
    if outcome and outcome.reason == "error":
        raise MesowattError(f"the run broke: {outcome.message}")
