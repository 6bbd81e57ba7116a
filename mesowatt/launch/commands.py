"""The command lines of a run's processes, here and over SSH, and which agents share one."""

import dataclasses
import os
import pickle
import shlex
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import msgspec

from mesowatt import run_folder
from mesowatt.experiment import Experiment
from mesowatt.host_options import HostOptions
from mesowatt.launch.children import Child
from mesowatt.launch.framework import Assignment
from mesowatt.launch.options import ContactOptions, LiveOptions
from mesowatt.launch.plans import GroupPlan
from mesowatt_core.cluster import AgentSpec, Cluster, Remote
from mesowatt_core.errors import InputError
from mesowatt_core.ids import escape
from mesowatt_protos.access import Address, Credentials
from mesowatt_protos.client import Contact

MOST_PROCESSES = 16  # up to this many agents get one each
MESOWATT = (sys.executable, "-P", "-m", "mesowatt")  # -P: a file in the user's folder must not hide a module
# After the user's own, since OpenSSH keeps the first value that it is given.
SSH_OPTIONS = ("-T", "-o", "BatchMode=yes", "-o", "ConnectTimeout=15")
PATIENCE_S = ContactOptions.reconnect_for


def check(cluster: Cluster, live: LiveOptions) -> None:
    """Refuse now what a child would refuse later."""
    if cluster.remotes and not shutil.which("ssh"):
        raise InputError("the cluster names SSH hosts, but there is no `ssh` program here: install OpenSSH")
    if cluster.elastic and live.is_real:
        raise InputError("elastic instances are emulated: they take neither --executor nor --power-meter")
    if local := _local_agents(cluster):
        live.make_meter(local)


def master(run: Path) -> Child:
    return Child("master", [*MESOWATT, "master", f"--resume={run}", "--supervised"])


def peers(
    run: Path, experiment: Experiment, live: LiveOptions, address: Address, credentials: Credentials
) -> Iterator[Child]:
    """The agents and frameworks of a run whose master is listening at this address."""
    cluster, logs = experiment.cluster, run / run_folder.LOGS
    credentials = dataclasses.replace(credentials, key="")

    def plan(agents: list[AgentSpec], master: Address, log: Path | None, elastic: bool = False) -> bytes:
        group = GroupPlan(
            agents=agents,
            hosts_instances=elastic,
            master=str(master),
            token=credentials.token,
            certificate=credentials.certificate,
            log=str(log) if log else None,
            log_level=experiment.options.log_level,
        )
        return msgspec.json.encode(group) + b"\n"

    advertised = Address(live.advertise.strip("[]"), address.port) if live.advertise else address
    for agent in cluster.agents:
        if remote := cluster.remotes.get(agent.name):
            command = ssh_command(remote, _host_flags(live))
            yield Child(_name([agent]), command, plan([agent], advertised, None), remote.destination)
    contact = Contact(address.from_here, credentials, PATIENCE_S, PATIENCE_S)
    for framework in experiment.frameworks:
        name = framework.log_name
        assignment = pickle.dumps(Assignment(framework, contact, logs / f"{name}.log"))
        yield Child(name, [*MESOWATT, "framework", name, "--supervised"], assignment)
    if live.executor == "process":
        live = dataclasses.replace(live, sandboxes=live.sandboxes or str(run / "sandboxes"))
    for number, agents in enumerate(groups(cluster, live.agent_processes)):
        name, elastic = _name(agents), bool(cluster.elastic) and not number
        command = [*MESOWATT, "agent", "--supervised", f"--wait={PATIENCE_S}", *_host_flags(live)]
        yield Child(name, command, plan(agents, address.from_here, logs / f"{name}.log", elastic))


def groups(cluster: Cluster, processes: int | None) -> list[list[AgentSpec]]:
    """The local agents of each process. An elastic cluster needs one for its instances, even if empty."""
    agents = _local_agents(cluster)
    if not agents:
        return [[]] if cluster.elastic else []
    if processes is None:
        # More processes than cores would only make smaller batches.
        processes = len(agents) if len(agents) <= MOST_PROCESSES else min(os.cpu_count() or 1, MOST_PROCESSES)
    count = min(processes, len(agents))
    return [agents[len(agents) * n // count : len(agents) * (n + 1) // count] for n in range(count)]


def ssh_command(remote: Remote, flags: list[str]) -> list[str]:
    """The remote shell splits the command again, so each word is quoted. A leading ~/ keeps its meaning."""
    words = [*remote.command, "agent", "--supervised", *flags, *remote.agent_options]
    quoted = ["~/" + shlex.quote(word[2:]) if word.startswith("~/") else shlex.quote(word) for word in words]
    return ["ssh", *remote.ssh_options, *SSH_OPTIONS, "--", remote.destination, " ".join(quoted)]


def _local_agents(cluster: Cluster) -> list[AgentSpec]:
    return [agent for agent in cluster.agents if agent.name not in cluster.remotes]


def _name(agents: list[AgentSpec]) -> str:
    if len(agents) == 1:
        return f"agent-{escape(agents[0].name)}"
    return f"agents-{escape(agents[0].name)}..{escape(agents[-1].name)}" if agents else "agents-elastic"


def _host_flags(live: LiveOptions) -> list[str]:
    return [
        f"--{field.name.replace('_', '-')}={value}"
        for field in dataclasses.fields(HostOptions)
        if (value := getattr(live, field.name)) != field.default
    ]
