"""The native workload format: Elektron's JSON array, with further keys."""

from typing import Any

from mesowatt.formats import limits
from mesowatt.formats import values as v
from mesowatt.formats.dependencies import check_dependencies
from mesowatt.formats.files import Source
from mesowatt_core.jobs import JobSpec, Part, Phase, Shape, Workload
from mesowatt_core.units import MILLI, SECOND_US

_CONDITIONS = ("any", "ok", "notok")  # of a name in two lists, the later holds
_SHAPE: v.Fields = {
    "cpu": ("cpus", v.AMOUNT),
    "gpus": ("gpus", v.count_of(0, limits.GPUS)),
    "duration": ("duration_us", v.SECONDS),
}


_PART: v.Fields = {
    "units": ("units", v.count_of(1, limits.UNITS)),
    "cpu": ("cpus", v.POSITIVE_AMOUNT),
    "ram": ("mem", v.SIZE),
    "gpus": ("gpus", v.count_of(0, limits.GPUS)),
    "duration": ("duration_us", v.SECONDS),
}


def _read_parts(value: Any) -> tuple[Part, ...]:
    parts = []
    for position, entry in enumerate(v.listed(value), 1):
        with v.within(f"part {position}"):
            parts.append(Part(**{"units": 1} | v.read_fields(entry, _PART, ["cpu", "ram"])))
    return tuple(parts)


def _write_parts(parts: tuple[Part, ...]) -> list[dict[str, Any]]:
    return [v.write_fields(part, _PART, Part(1, 0, 0), ["cpu", "ram"]) for part in parts]


def _read_shapes(value: Any) -> tuple[Shape, ...]:
    shapes = []
    for position, entry in enumerate(v.listed(value), 1):
        with v.within(f"shape {position}"):
            shape = Shape(**{"cpus": 0, "gpus": 0} | v.read_fields(entry, _SHAPE, ["duration"]))
            if not (shape.cpus or shape.gpus):
                raise v.Invalid("asks for nothing: give cpu or gpus")
        shapes.append(shape)
    if not shapes:
        raise v.Invalid("must not be empty")
    return tuple(shapes)


def _write_shapes(shapes: tuple[Shape, ...]) -> list[dict[str, Any]]:
    return [v.write_fields(shape, _SHAPE, Shape(0, 0, 0), ["duration"]) for shape in shapes]


def _read_gpus(value: Any) -> int:
    thousandths = v.amount(v.number(value, limits.GPUS))
    if thousandths > MILLI and thousandths % MILLI:
        raise v.wrong(value, "whole devices or a share of one")
    return thousandths


def _read_exponent(value: Any) -> float:
    # At the deepest throttle, speed is 16 ^ (-1 / exponent): much less than this and no job would end.
    if v.number(value) < 0.1:
        raise v.wrong(value, "0.1 or more")
    return float(value)


_PHASE: v.Fields = {
    "duration": ("duration_us", v.Codec(v.positive(v.seconds), v.SECONDS.write)),
    "watts": ("watts", v.AMOUNT),
    "cpu_use": ("cpu_use", v.Codec(lambda value: float(v.number(value, 1)))),
}


def _read_phases(value: Any) -> tuple[Phase, ...]:
    phases = []
    for position, entry in enumerate(v.listed(value), 1):
        with v.within(f"phase {position}"):
            phase = Phase(**v.read_fields(entry, _PHASE, ["duration"]))
            if phase.watts is not None and phase.cpu_use is not None:
                raise v.Invalid("give watts or cpu_use, not both")
        phases.append(phase)
    if not phases:
        raise v.Invalid("must not be empty")
    if sum(phase.duration_us for phase in phases) > limits.SECONDS * SECOND_US:
        raise v.Invalid(f"add up to more than the limit of {limits.SECONDS:,} s")
    return tuple(phases)


def _write_phases(phases: tuple[Phase, ...]) -> list[dict[str, Any]]:
    return [v.write_fields(phase, _PHASE, Phase(0), ["duration"]) for phase in phases]


def _read_after(value: Any) -> dict[str, str]:
    lists = value if isinstance(value, dict) else {"ok": value}
    if unknown := lists.keys() - _CONDITIONS:
        raise v.unknown_key(min(unknown, key=str), _CONDITIONS)
    after: dict[str, str] = {}
    for condition in _CONDITIONS:
        for name in () if lists.get(condition) is None else v.names(lists[condition]):
            if after.get(name) == "ok" and condition == "notok":
                raise v.Invalid(f"{v.shown(name)} cannot be both ok and notok")
            after[name] = condition
    return after


def _write_after(after: dict[str, str]) -> dict[str, list[str]]:
    lists: dict[str, list[str]] = {}
    for name, condition in after.items():
        lists.setdefault(condition, []).append(name)
    return lists


def _read_contention(value: Any) -> float | dict[str, float]:
    return v.each_value(value, v.REAL.read) if isinstance(value, dict) else float(v.REAL.read(value))


_JOB: v.Fields = {
    "name": ("name", v.NAME),
    "kind": ("kind", v.TEXT),
    "inst": ("count", v.count_of(1, limits.JOBS)),
    "cpu": ("cpus", v.AMOUNT),
    "ram": ("mem", v.SIZE),
    "resources": ("other", v.RESOURCES),
    "gpus": ("gpu_thousandths", v.Codec(_read_gpus)),
    "gpu_models": ("gpu_models", v.NAMES),
    "units": ("units", v.count_of(1, limits.UNITS)),
    "one_unit_per_host": ("one_unit_per_host", v.FLAG),
    "parts": ("parts", v.Codec(_read_parts, _write_parts)),
    "group": ("group", v.TEXT),
    "coupled": ("coupled", v.FLAG),
    "shapes": ("shapes", v.Codec(_read_shapes, _write_shapes)),
    "host": ("host", v.TEXT),
    "partition": ("partitions", v.NAMES),
    "submit": ("submit_us", v.SECONDS),
    "duration": ("duration_us", v.SECONDS),
    "estimate": ("estimate_us", v.SECONDS),
    "class_to_duration": ("class_to_duration", v.table_of(v.SECONDS)),
    "watts": ("watts", v.AMOUNT),
    "class_to_watts": ("class_to_watts", v.table_of(v.AMOUNT)),
    "exponent": ("exponent", v.Codec(_read_exponent)),
    "contention": ("contention", v.Codec(_read_contention, float)),
    "burst": ("burst", v.Codec(lambda value: float(v.number(value, 1)))),
    "image": ("image", v.TEXT),
    "cmd": ("cmd", v.TEXT),
    "recorded_wait": ("recorded_wait_us", v.SECONDS),
    "timed_out": ("timed_out", v.FLAG),
    "user": ("user", v.LABEL),
    "account": ("account", v.LABEL),
    "qos": ("qos", v.LABEL),
    "labels": ("labels", v.table_of(v.LABEL)),
    "priority": ("priority", v.Codec(v.signed, lambda value: value if value % 1 else int(value))),
    "deadline": ("deadline_us", v.SECONDS),
    "after": ("after", v.Codec(_read_after, _write_after)),
    "think_time": ("think_us", v.SECONDS),
    "checkpoint": ("checkpoint_us", v.SECONDS),
    "phases": ("phases", v.Codec(_read_phases, _write_phases)),
    "taskID": ("unused", v.TEXT),
}
_BLANK = JobSpec(name="")


def read_workload(source: Source) -> Workload:
    return parse_workload(source.json, str(source.path))


def parse_workload(entries: list[dict[str, Any]], source: str = "workload") -> Workload:
    """A workload from the entries of a native file. `source` stands for the file in errors."""
    with v.in_file(source):
        if not isinstance(entries, list | tuple):
            raise v.Invalid("a workload is a list of entries: [{...}, {...}]")
        if not entries:
            raise v.Invalid("the workload has no entries")
        if len(entries) > limits.ENTRIES:
            raise v.Invalid(f"more than the limit of {limits.ENTRIES:,} entries")
        jobs: list[JobSpec] = []
        try:
            for entry in entries:
                jobs.append(_read_job(entry))
        except v.Invalid as error:
            raise v.Invalid(f"{v.entry_place('entry', len(jobs) + 1, entry)}: {error}") from None
        _check_names(jobs)
        _check_groups(jobs)
        check_dependencies(jobs)
        if sum(job.count for job in jobs) > limits.JOBS:
            raise v.Invalid(f"more than the limit of {limits.JOBS:,} jobs")
    return Workload(jobs=tuple(jobs))


def workload_document(workload: Workload) -> list[dict[str, Any]]:
    """The entries of a native file that holds these jobs."""
    entries = []
    for job in workload.jobs:
        always = ["cpu", "ram", *["inst"] * job.numbered]
        entry = v.write_fields(job, _JOB, _BLANK, always)
        if job.gpus or job.shapes:
            entry["gpus"] = v.unscaled(job.gpus * job.gpu_share)
        if job.contention_by_kind:
            entry["contention"] = job.contention_by_kind | ({"*": job.contention} if job.contention else {})
        if job.phases:
            entry.pop("duration", None)
            entry.pop("watts", None)
        entries.append(entry)
    return entries


def _read_job(entry: Any) -> JobSpec:
    values = v.read_fields(entry, _JOB, ("name",))
    values.pop("unused", None)
    if "shapes" in values:
        first = values["shapes"][0]
        values = {"cpus": first.cpus, "gpus": first.gpus, "duration_us": first.duration_us} | values
    else:
        v.require(entry, ("cpu", "ram"))
    if (thousandths := values.pop("gpu_thousandths", None)) is not None:
        values["gpus"] = -(-thousandths // MILLI)
        values["gpu_share"] = min(thousandths, MILLI) or MILLI
    if isinstance(table := values.get("contention"), dict):
        values["contention"], values["contention_by_kind"] = table.pop("*", 0.0), table
    if "think_us" in values and not values.get("after"):
        raise v.Invalid("think_time: counts from the end of other entries, so it needs after")
    if phases := values.get("phases"):
        _check_beside_phases(entry, values)
        values["duration_us"] = sum(phase.duration_us for phase in phases)
        values["watts"] = max((phase.watts for phase in phases if phase.watts is not None), default=None)
    job = JobSpec(numbered="count" in values, **values)
    if not (job.cpus or job.mem or job.gpus or job.other):
        raise v.Invalid("asks for nothing: cpu, ram, gpus or resources must be above 0")
    if job.shapes and (job.parts or job.group):
        raise v.Invalid("a job with shapes has neither parts nor a group")
    if job.group and job.numbered:
        raise v.Invalid("group: is for single jobs, so leave out inst")
    timed = [part.duration_us for part in job.parts if part.duration_us is not None]
    if timed and (job.coupled or job.class_to_duration or max(timed) > (job.duration_us or 0)):
        raise v.Invalid('parts: a duration needs "coupled": false, and must be within that of the job')
    return job


def _check_beside_phases(entry: dict[str, Any], values: dict[str, Any]) -> None:
    for key in ("duration", "watts", "shapes"):
        if entry.get(key) is not None:
            raise v.Invalid(f"phases: give the run time and the draw, so leave out {key}")
    if any(part.duration_us is not None for part in values.get("parts", ())):
        raise v.Invalid("phases: hold for all parts, so none may have a duration of its own")


def _check_groups(jobs: list[JobSpec]) -> None:
    submits: dict[str, int] = {}
    for position, job in enumerate(jobs, 1):
        if job.group and submits.setdefault(job.group, job.submit_us) != job.submit_us:
            raise v.Invalid(
                f"entry {position} ({v.shown(job.name)}): submit: differs within group {v.shown(job.group)}"
            )


def _check_names(jobs: list[JobSpec]) -> None:
    positions: dict[str, int] = {}
    for position, job in enumerate(jobs, 1):
        if (earlier := positions.setdefault(job.name, position)) != position:
            raise v.Invalid(f"entry {position} ({v.shown(job.name)}): name: duplicate of entry {earlier}")
    counts = {job.name: job.count for job in jobs if job.numbered}
    for position, job in enumerate(jobs if counts else (), 1):
        stem, _, suffix = job.name.rpartition("-")
        if job.numbered or stem not in counts or not suffix.isdecimal() or len(suffix) > 20:
            continue
        if str(int(suffix)) == suffix and 1 <= int(suffix) <= counts[stem]:
            raise v.Invalid(
                f"entry {position} ({v.shown(job.name)}): name: duplicate of an instance of "
                f"entry {positions[stem]} ({v.shown(stem)})"
            )
