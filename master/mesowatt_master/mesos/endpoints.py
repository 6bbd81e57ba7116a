"""Mesos's operator endpoints. They say "slave" for agent, and show our own frameworks too."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from mesowatt_core.ids import escape
from mesowatt_core.units import MILLI, SECOND_US, milli
from mesowatt_core.version import VERSION
from mesowatt_master.mesos.frameworks import master_info
from mesowatt_master.mesos.records import AGENT_PORT, MESOS_VERSION, Agent, ApiState, Framework, Task
from mesowatt_master.mesos.resources import ALL_PORTS, DEFAULT_DISK, Holding, Json, attribute_values, flat
from mesowatt_master.records import AgentRecord, FrameworkRecord, Presence, TaskRecord

_COUNTED = ("finished", "failed", "killed", "lost", "error", "dropped", "gone")


def version(_: ApiState) -> Json:
    return {"version": MESOS_VERSION, "build_user": "mesowatt", "mesowatt_version": VERSION}


def weights(api: ApiState) -> list[Json]:
    given = {each.role: each.info.weight for each in api.master.frameworks.values() if each.info.weight != 1}
    return [{"role": role, "weight": weight} for role, weight in (api.weights | given).items()]


def slaves(api: ApiState) -> Json:
    offered: dict[Agent, Holding] = defaultdict(Holding)
    for framework in api.frameworks.values():
        for offer in framework.offers.values():
            offered[offer.agent] += Holding(ports=offer.holding.ports, disk=offer.holding.disk)
    return {"slaves": [_slave(api, agent, record, offered[agent]) for agent, record in _reachable(api)]}


def frameworks(api: ApiState) -> Json:
    own = _own_frameworks(api)
    return {
        "frameworks": [_outside(api, each) for each in api.frameworks.values()]
        + [_own(api, each) for each in own if not each.ended],
        "completed_frameworks": [_outside(api, each) for each in api.completed]
        + [_own(api, each) for each in own if each.ended],
        "unregistered_frameworks": [],
    }


def state(api: ApiState) -> Json:
    info, config, counts = master_info(api), api.master.config, _slave_counts(api)
    flags = {"allocation_interval": config.allocation_interval_us, "offer_timeout": config.offer_timeout_us}
    return {
        **version(api),
        "id": info["id"],
        "pid": info["pid"],
        "hostname": info["hostname"],
        "leader": info["pid"],
        "leader_info": info,
        "start_time": api.wall_time(api.started_us),
        "elected_time": api.wall_time(api.started_us),
        "activated_slaves": counts["active"],
        "deactivated_slaves": counts["inactive"],
        "unreachable_slaves": counts["unreachable"],
        "flags": {name: f"{us / SECOND_US:g}secs" for name, us in flags.items() if us is not None}
        | {"port": str(api.port)},
        **slaves(api),
        **frameworks(api),
        "recovered_slaves": [],
        "orphan_tasks": [],
    }


def metrics(api: ApiState) -> Json:
    master, own = api.master, _own_frameworks(api)
    figures: dict[str, float] = {
        "elected": 1,
        "uptime_secs": (api.now_us - api.started_us) / SECOND_US / api.speed,
        "outstanding_offers": sum(len(each.offers) for each in master.frameworks.values()),
    }
    total, used = Counter[str](), Counter[str]()
    for agent, record in _reachable(api):
        total.update(_total(agent, record).amounts())
        used.update(_amounts(_used(agent, record)))
    for name in ("cpus", "mem", "disk", "gpus"):
        figures |= {f"{name}_total": total[name] / MILLI, f"{name}_used": used[name] / MILLI}
        figures[f"{name}_percent"] = used[name] / (total[name] or 1)
    figures |= {f"slaves_{name}": count for name, count in _slave_counts(api).items()}
    at_work = [each for each in own if not each.ended]
    here = len(api.streams) + sum(each.peer is not None for each in at_work)
    away = len(api.frameworks) + len(at_work) - here
    figures |= {f"frameworks_{name}": here for name in ("active", "connected")}
    figures |= {f"frameworks_{name}": away for name in ("inactive", "disconnected")}
    states = api.ends + Counter(
        "TASK_UNREACHABLE" if task.unreachable_us is not None else framework.seen_as(task.state)
        for framework in api.frameworks.values()
        for task in framework.tasks.values()
    )
    for each in own:
        states.update(map(_state_of, _tasks_of(each)), TASK_FINISHED=each.finished, TASK_FAILED=each.failed)
    for name in ("staging", "starting", "running", "killing", "unreachable", *_COUNTED):
        figures[f"tasks_{name}"] = states[f"TASK_{name.upper()}"]
    return {f"master/{name}": float(figure) for name, figure in figures.items()}


def _reachable(api: ApiState) -> list[tuple[Agent, AgentRecord]]:
    records = api.master.agents.values() if api.master.started else ()
    return [(api.agents[each.name], each) for each in records if each.presence is not Presence.UNREACHABLE]


def _slave_counts(api: ApiState) -> dict[str, int]:
    reachable = _reachable(api)
    here = sum(record.link is not None for _, record in reachable)
    away = len(reachable) - here
    unreachable = sum(each.presence is Presence.UNREACHABLE for each in api.master.absent)
    return {
        "active": here,
        "connected": here,
        "inactive": away,
        "disconnected": away,
        "unreachable": unreachable,
    }


def _total(agent: Agent, record: AgentRecord) -> Holding:
    return Holding(record.spec.total, ALL_PORTS, 0 if agent.has_disk else DEFAULT_DISK)


def _used(agent: Agent, record: AgentRecord) -> Holding:
    held = [Holding(each.task.resources) for each in record.task_records()] + [
        each.extras for each in agent.tasks
    ]
    return sum(held, Holding())


def _amounts(holding: Holding) -> dict[str, int]:
    """Our own frameworks may hold a share of a GPU."""
    return holding.amounts() | {"gpus": sum(holding.scalars.gpus)}


def _flat(holding: Holding) -> Json:
    return flat(_amounts(holding), holding.ports)


def _sum(holdings: Iterable[tuple[dict[str, int], int]]) -> Json:
    """Over several agents."""
    amounts, all_ports = Counter[str](), 0
    for each, ports in holdings:
        amounts.update(each)
        all_ports |= ports
    return flat(amounts, all_ports)


def _slave(api: ApiState, agent: Agent, record: AgentRecord, offered_extras: Holding) -> Json:
    offered = sum((Holding(offer.resources) for offer in record.offers.values()), offered_extras)
    total = _flat(_total(agent, record))
    return {
        "id": agent.id,
        "hostname": agent.name,
        "port": AGENT_PORT,
        "pid": f"slave(1)@{agent.name}:{AGENT_PORT}",
        "active": record.link is not None,
        "version": MESOS_VERSION,
        "attributes": attribute_values(record.spec),
        "resources": total,
        "unreserved_resources": total,
        "reserved_resources": {},
        "used_resources": _flat(_used(agent, record)),
        "offered_resources": _flat(offered),
    }


def _asked(task: Task) -> tuple[dict[str, int], int]:
    return {name: milli(amount) for name, amount in task.line.resources.items()}, task.extras.ports


def _outside(api: ApiState, framework: Framework) -> Json:
    known, standing = framework.tasks.values(), framework.offers.values()
    reachable = [task for task in known if task.unreachable_us is None]
    multi_role = "MULTI_ROLE" in framework.capabilities
    return {
        "id": framework.id,
        "name": framework.name,
        "user": framework.user,
        "hostname": framework.hostname,
        "webui_url": framework.webui_url,
        **({"roles": framework.roles} if multi_role else {"role": framework.roles[0]}),
        "capabilities": framework.capabilities,
        "failover_timeout": framework.failover_s,
        "checkpoint": framework.checkpoint,
        "registered_time": api.wall_time(framework.registered_us),
        "active": framework.stream is not None,
        "connected": framework.stream is not None,
        "recovered": not framework.streams,
        "used_resources": _sum(_asked(task) for task in reachable if not task.ended),
        "offered_resources": _sum((offer.holding.amounts(), offer.holding.ports) for offer in standing),
        "offers": [
            {
                "id": offer.id,
                "framework_id": framework.id,
                "slave_id": offer.agent.id,
                "allocation_info": {"role": offer.subscription.role},
                "resources": flat(offer.holding.amounts(), offer.holding.ports),
            }
            for offer in standing
        ],
        "tasks": [_task(api, task) for task in reachable],
        "unreachable_tasks": [_task(api, task) for task in known if task.unreachable_us is not None],
        "completed_tasks": [_task(api, task) for task in framework.completed],
        "executors": [],
    }


def _task(api: ApiState, task: Task) -> Json:
    seen_as = task.framework.seen_as
    unreachable = task.unreachable_us is not None and not task.forgotten
    return {
        "id": task.id,
        "name": task.line.name,
        "framework_id": task.framework.id,
        "executor_id": "",
        "slave_id": task.agent.id,
        "role": task.role,
        "state": seen_as("TASK_UNREACHABLE" if unreachable else task.state),
        "resources": flat(*_asked(task)),
        "labels": [{"key": key, "value": value} for key, value in task.line.labels.items()],
        "statuses": [
            {"state": seen_as(each.state), "timestamp": api.wall_time(each.at_us)}
            | ({"healthy": True} if each.healthy else {})
            for each in task.statuses
        ],
    }


def _own_frameworks(api: ApiState) -> list[FrameworkRecord]:
    records = api.master.frameworks.values() if api.master.started else ()
    return [each for each in records if each.name not in api.subscriptions]


def _tasks_of(framework: FrameworkRecord) -> list[TaskRecord]:
    return [record for attempt in framework.live.values() for record in attempt.task_records()]


def _state_of(task: TaskRecord) -> str:
    return "TASK_UNREACHABLE" if task.agent.presence is Presence.UNREACHABLE else f"TASK_{task.state.upper()}"


def _own(api: ApiState, framework: FrameworkRecord) -> Json:
    """The master keeps no record of each of its completed tasks."""
    framework_id, records = f"{api.first_master_id}-{escape(framework.name)}", _tasks_of(framework)
    tasks = [
        {
            "id": record.id,
            "name": record.attempt.launch.job,
            "framework_id": framework_id,
            "executor_id": "",
            "slave_id": api.agents[record.agent.name].id,
            "role": framework.role,
            "state": _state_of(record),
            "resources": _flat(Holding(record.task.resources)),
            "statuses": [],
        }
        for record in records
    ]
    standing = framework.offers.values()
    return {
        "id": framework_id,
        "name": framework.name,
        "user": "",
        "role": framework.role,
        "active": framework.peer is not None and not framework.ended,
        "connected": framework.peer is not None,
        "used_resources": _sum((_amounts(Holding(record.task.resources)), 0) for record in records),
        "offered_resources": _sum((_amounts(Holding(offer.resources)), 0) for offer in standing),
        "offers": [
            {
                "id": f"{api.master_id}-O{offer.id}",
                "framework_id": framework_id,
                "slave_id": api.agents[offer.agent.name].id,
                "resources": _flat(Holding(offer.resources)),
            }
            for offer in standing
        ],
        "tasks": [task for task in tasks if task["state"] != "TASK_UNREACHABLE"],
        "unreachable_tasks": [task for task in tasks if task["state"] == "TASK_UNREACHABLE"],
        "completed_tasks": [],
        "executors": [],
    }
