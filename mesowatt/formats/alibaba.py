"""The pod and node lists of Alibaba's 2023 GPU trace."""

from collections import Counter

from msgspec.structs import replace

from mesowatt.formats import hardware, limits
from mesowatt.formats import values as v
from mesowatt.formats.files import Source
from mesowatt.formats.logs import Log
from mesowatt.formats.table import Row, read_table
from mesowatt_core.cluster import AgentSpec, Cluster
from mesowatt_core.jobs import JobSpec, Workload
from mesowatt_core.power import with_range
from mesowatt_core.units import MILLI

NEVER_SCHEDULED = "pods never scheduled, which run for as long as they existed"
_POD = ("name", "cpu_milli", "memory_mib", "num_gpu", "gpu_milli")
_TIMES = ("creation_time", "deletion_time", "scheduled_time")
_NODE = ("sn", "cpu_milli", "memory_mib", "gpu")
_read_gpus = v.count_of(0, limits.GPUS).read


def read_workload(source: Source) -> Workload:
    log = Log(source)
    unscheduled = 0
    for row in read_table(source, dict.fromkeys((*_POD, "gpu_spec", "qos", *_TIMES), ()), _POD):
        with row.blamed():
            pod = _timed(_read_pod(row), row)
        unscheduled += "scheduled_time" in row.table.columns and pod.recorded_wait_us is None
        log.jobs.append(pod)
    if unscheduled:
        log.notes.append(f"{NEVER_SCHEDULED}: {unscheduled:,}")
    return log.workload()


def read_cluster(source: Source) -> Cluster:
    specs: list[AgentSpec] = []
    lines: dict[str, int] = {}
    for row in read_table(source, dict.fromkeys((*_NODE, "model"), ()), _NODE):
        with row.blamed():
            if len(specs) >= limits.AGENTS:
                raise v.Invalid(f"more than the limit of {limits.AGENTS:,} agents")
            specs.append(_read_node(row, _node_name(row, lines), len(specs)))
    if not specs:
        raise source.error("no nodes")
    unknown = Counter(agent.gpu_model for agent in specs if not agent.device_power)
    notes = (
        f"nodes with no power model, as GPU model {model!r} is unknown: {count:,}"
        for model, count in unknown.items()
    )
    return Cluster(agents=tuple(specs), notes=tuple(notes))


def _node_name(row: Row, lines: dict[str, int]) -> str:
    row.check_width()
    with v.within("sn"):
        name = v.name(row.text("sn"))
        if lines.setdefault(name, row.line) != row.line:
            raise v.Invalid(f"{v.shown(name)} is a duplicate of line {lines[name]}")
    return name


def _read_pod(row: Row) -> JobSpec:
    row.check_width()
    with v.within("name"):
        name = v.name(row.text("name"))
    gpus = row.checked("num_gpu", _read_gpus)
    share = row.checked("gpu_milli", v.count_of(1, MILLI).read) if gpus else MILLI
    if gpus > 1 and share < MILLI:
        raise v.Invalid(f"gpu_milli: a share cannot span devices, so {gpus} GPUs need 1000")
    pod = JobSpec(
        name=name,
        kind="no gpu" if not gpus else "shared gpu" if share < MILLI else f"{gpus} gpu",
        cpus=row.checked("cpu_milli", v.whole),
        mem=row.checked("memory_mib", v.amount),
        gpus=gpus,
        gpu_share=share,
        qos=row.text("qos"),
        # Order and repeats stay, because fragmentation classes compare the list as text.
        gpu_models=tuple(filter(None, map(str.strip, row.text("gpu_spec").split("|")))),
    )
    if not (pod.cpus or pod.mem or pod.gpus):
        raise v.Invalid("the pod asks for nothing")
    return pod


def _timed(pod: JobSpec, row: Row) -> JobSpec:
    if "creation_time" not in row.table.columns:
        return pod
    created = row.checked("creation_time", v.seconds)
    deleted, scheduled = (
        None if row.number(key) is None else row.checked(key, v.seconds) for key in _TIMES[1:]
    )
    started = created if scheduled is None else scheduled
    if started < created:
        raise v.Invalid("scheduled_time is before creation_time")
    if deleted is not None and deleted < started:
        raise v.Invalid("deletion_time is before the pod started")
    return replace(
        pod,
        submit_us=created,
        duration_us=None if deleted is None else deleted - started,
        recorded_wait_us=None if scheduled is None else scheduled - created,
    )


def _read_node(row: Row, name: str, rank: int) -> AgentSpec:
    gpus, model = row.checked("gpu", _read_gpus), row.text("model")
    node = AgentSpec(
        name=name,
        rank=rank,
        cpus=row.checked("cpu_milli", v.count_of(1).read),
        mem=row.checked("memory_mib", v.amount),
        gpus=gpus,
        gpu_model=model,
        device_power=hardware.device_table(gpus, model),
    )
    return with_range(node)
