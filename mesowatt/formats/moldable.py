"""Instances of moldable tasks on cores and GPUs, as Bleuse et al. published them."""

from itertools import pairwise
from typing import Any

from mesowatt.formats import limits
from mesowatt.formats import values as v
from mesowatt.formats.files import Source
from mesowatt_core.cluster import AgentSpec, Cluster
from mesowatt_core.jobs import JobSpec, Shape, Workload
from mesowatt_core.units import MILLI

_read_time = v.positive(v.seconds)


def read_workload(source: Source) -> Workload:
    with v.in_file(source.path):
        document = v.keyed(source.json)
        meta = v.field(document, "meta", v.keyed)
        with v.within("meta"):
            count = v.field(meta, "n", v.count_of(1, limits.ENTRIES).read)
            cores = v.field(meta, "m", v.count_of(1, limits.UNITS).read)
            gpus = v.field(meta, "k", v.count_of(0, limits.GPUS).read)
        on_cores = dict(v.field(document, "cpudata", v.keyed))
        on_gpu = v.field(document, "gpudata", v.keyed) if gpus else None
        widths = on_cores.pop("nb_p", None)
        if widths is not None and widths != list(range(1, cores + 1)):
            raise v.Invalid(f"cpudata: nb_p: must list the core counts 1 to m = {cores}")
        jobs = tuple(_read_task(f"t{number}", on_cores, on_gpu, cores) for number in range(1, count + 1))
        for section, times in (("cpudata", on_cores), ("gpudata", on_gpu or {})):
            if surplus := times.keys() - {job.name for job in jobs}:
                raise v.Invalid(f"{section}: {v.shown(min(surplus))} is not one of the n = {count} tasks")
    machine = AgentSpec(name="node", rank=0, cpus=cores * MILLI, mem=0, gpus=gpus)
    return Workload(jobs=jobs, cluster=Cluster(agents=(machine,), format="moldable"), notes=_notes(jobs))


def _notes(jobs: tuple[JobSpec, ...]) -> tuple[str, ...]:
    for job in jobs:
        times = [shape.duration_us for shape in job.shapes if shape.cpus]
        for cores, (fewer, more) in enumerate(pairwise(times), 2):
            if more > fewer or cores * (more + 1) < (cores - 1) * fewer:  # times are rounded to 1 µs
                cause = "takes longer" if more > fewer else "does less work"
                return (f"non-monotone times: {job.name} {cause} on {cores} cores than on {cores - 1}",)
    return ()


def _read_task(name: str, on_cores: dict[str, Any], on_gpu: dict[str, Any] | None, cores: int) -> JobSpec:
    with v.within("cpudata"):
        times = v.field(on_cores, name, lambda value: list(map(_read_time, v.listed(value))))
        if len(times) != cores:
            raise v.Invalid(
                f"{name}: ragged: has {len(times)} times, but needs one for each of {cores} cores"
            )
    shapes = [Shape(width * MILLI, 0, time_us) for width, time_us in enumerate(times, 1)]
    if on_gpu is not None:
        with v.within("gpudata"):
            shapes.append(Shape(0, 1, v.field(on_gpu, name, _read_time)))
    return JobSpec(name=name, kind="moldable", cpus=MILLI, duration_us=times[0], shapes=tuple(shapes))
