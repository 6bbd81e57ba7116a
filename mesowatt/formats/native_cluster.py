"""The native cluster format: TOML, or JSON of the same shape."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from mesowatt.formats import agents, changes, limits, slurm_settings
from mesowatt.formats import values as v
from mesowatt.formats.elastic import read_elastic, write_elastic
from mesowatt.formats.files import Source
from mesowatt.formats.recognise import cluster_format, is_json, reader
from mesowatt_core.cluster import AgentSpec, Cluster, Remote

_DOCUMENT: v.Fields = {
    "base": ("base", v.NAME),
    "amend": ("amend", v.Codec(v.listed)),
    "agents": ("agents", v.Codec(v.listed)),
    "elastic": ("elastic", v.Codec(v.keyed)),
    "slurm": ("slurm", v.Codec(slurm_settings.read_table)),
    "cpus_per_swf_processor": ("cpus_per_swf_processor", v.count_of(1)),
}


def read_cluster(source: Source, format: str, overrides: Sequence[str] = (), depth: int = 0) -> Cluster:
    """A cluster file of any format."""
    if format == "native":
        document = source.json if is_json(source) else source.toml
        cluster = _build(document, str(source.path), source.path.parent, overrides, depth)
    else:
        cluster = override_cluster(reader(format).read_cluster(source), overrides, str(source.path))
    return replace(cluster, format=format, sources=(str(source.path), *cluster.sources))


def parse_cluster(document: dict[str, Any], source: str = "cluster") -> Cluster:
    """A cluster from the content of a native file. `source` stands for the file in errors."""
    return _build(document, source, Path(), (), 0)


def override_cluster(cluster: Cluster, overrides: Sequence[str], source: str = "cluster") -> Cluster:
    """The cluster with these KEY=VALUE settings applied."""
    if not overrides:
        return cluster
    changed = _build(cluster_document(cluster), source, Path(), overrides, 0)
    return replace(
        changed, format=cluster.format, sources=cluster.sources + changed.sources, notes=cluster.notes
    )


def cluster_document(cluster: Cluster) -> dict[str, Any]:
    """The content of a native file that describes this cluster."""
    document: dict[str, Any] = {"agents": agents.write_entries(cluster)}
    if cluster.cpus_per_swf_processor != 1:
        document["cpus_per_swf_processor"] = cluster.cpus_per_swf_processor
    if cluster.slurm:
        document["slurm"] = cluster.slurm
    if cluster.elastic:
        document["elastic"] = write_elastic(cluster.elastic)
    return document


def _build(given: Any, source: str, folder: Path, overrides: Sequence[str], depth: int) -> Cluster:
    with v.in_file(source):
        document: dict[str, Any] = {"agents": []} | v.read_fields(given, _DOCUMENT)
        own = _check_naming(document["agents"])
        base = _load_base(document, folder, depth)
        inherited = cluster_document(base)
        for position, amendment in enumerate(document.get("amend", ()), 1):
            with v.within(v.entry_place("amend entry", position, amendment)):
                inherited["agents"] = changes.amend(inherited["agents"], amendment)
    slurm = base.slurm | document.get("slurm", {})
    document = inherited | document | {"agents": inherited["agents"] + document["agents"]}
    for setting in overrides:
        with v.in_file(f"{source}: --set {setting}"):
            if slurm_settings.is_setting(setting):
                slurm |= slurm_settings.read_override(setting)
            else:
                document = changes.override(document, setting)
    with v.in_file(f"{source} (with --set {' '.join(overrides)})" if overrides else source):
        cluster = _read_document(document, folder, own)
    return replace(cluster, slurm=slurm, sources=base.sources + cluster.sources, notes=base.notes)


def _check_naming(entries: list[Any]) -> dict[str, int]:
    """Each entry's position by name. Changes find entries by name, so these are checked first."""
    positions: dict[str, int] = {}
    total = 0
    for position, entry in enumerate(entries, 1):
        with v.within(v.entry_place("agents entry", position, entry)):
            if "name" not in v.keyed(entry):
                v.read_fields(entry, agents.FIELDS)  # it may be there, misspelt
            total += len(agents.hostnames(entry))
            _check_total(total)
            if positions.setdefault(entry["name"], position) != position:
                raise v.Invalid(f"name: duplicate of entry {positions[entry['name']]}")
    return positions


def _check_total(total: int) -> None:
    if total > limits.AGENTS:
        raise v.Invalid(f"more than the limit of {limits.AGENTS:,} agents")


def _load_base(document: dict[str, Any], folder: Path, depth: int) -> Cluster:
    if "base" not in document:
        if "amend" in document:
            raise v.Invalid('amend needs a file whose nodes it changes, such as base = "slurm.conf"')
        return Cluster(agents=())
    if depth >= limits.NESTING:
        raise v.Invalid(f"base: files build on each other in a loop, or more than {limits.NESTING} deep")
    source = Source(folder / document["base"])
    return read_cluster(source, cluster_format(source), depth=depth + 1)


def _read_document(document: dict[str, Any], folder: Path, positions: dict[str, int]) -> Cluster:
    specs: dict[str, AgentSpec] = {}
    remotes: dict[str, Remote] = {}
    for entry in document["agents"]:
        name = entry["name"]
        own = name in positions
        with v.within(
            v.entry_place("agents entry", positions[name], entry) if own else f"agent {v.shown(name)}"
        ):
            for agent, remote in agents.read_entry(entry, len(specs)):
                if specs.setdefault(agent.name, agent) is not agent:
                    raise v.Invalid(f"name: duplicate agent {v.shown(agent.name)}")
                if remote:
                    remotes[agent.name] = remote
            _check_total(len(specs))
    cluster = Cluster(
        agents=tuple(specs.values()),
        remotes=remotes,
        cpus_per_swf_processor=document.get("cpus_per_swf_processor", 1),
    )
    if "elastic" in document:
        with v.within("elastic"):
            elastic, sources = read_elastic(document["elastic"], folder)
        return replace(cluster, elastic=elastic, sources=sources)
    if not specs:
        raise v.Invalid("the cluster has no agents: add an [[agents]] entry or an [elastic] section")
    return cluster
