"""Readers of everything that users bring: workloads, clusters, price lists and time series."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from mesowatt.formats import given
from mesowatt.formats.files import Source, open_source
from mesowatt.formats.native_cluster import cluster_document, override_cluster, parse_cluster, read_cluster
from mesowatt.formats.native_workload import parse_workload, workload_document
from mesowatt.formats.recognise import WORKLOAD, cluster_format, format_as, reader
from mesowatt_core.cluster import Cluster
from mesowatt_core.jobs import Workload

__all__ = [
    "cluster_document",
    "load_cluster",
    "load_workload",
    "override_cluster",
    "parse_cluster",
    "parse_workload",
    "workload_document",
]


def load_workload(path: Path | str, format: str | None = None, timezone: str | None = None) -> Workload:
    """Read a workload file, plain or packed. Its format is recognised unless one is given.

    `timezone` is that of the dates in it that name none.
    """
    source = open_source(path, timezone)
    if source.text.startswith(given.OPENING):
        return given.from_file(source, Workload)
    return read_workload(source, format_as(WORKLOAD, source, format))


def load_cluster(path: Path | str, overrides: Sequence[str] = ()) -> Cluster:
    """Read a cluster file, and apply KEY=VALUE settings such as `big.count=4`."""
    source = open_source(path)
    if source.text.startswith(given.OPENING):
        return override_cluster(given.from_file(source, Cluster), overrides)
    return read_cluster(source, cluster_format(source), overrides)


def read_workload(source: Source, format: str) -> Workload:
    workload: Workload = reader(format).read_workload(source)
    return replace(workload, format=format, sources=workload.sources or (str(source.path),))
