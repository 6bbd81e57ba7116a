"""AccaSim's system configuration."""

from typing import Any

from msgspec.structs import replace

from mesowatt.formats import limits
from mesowatt.formats import values as v
from mesowatt.formats.files import Source
from mesowatt_core.cluster import AgentSpec, Cluster
from mesowatt_core.units import MILLI


def read_cluster(source: Source) -> Cluster:
    specs: list[AgentSpec] = []
    with v.in_file(source.path):
        document = v.keyed(source.json)
        groups = v.field(document, "groups", lambda value: v.each_value(value, _read_group))
        counts = v.field(document, "resources", lambda value: v.each_value(value, v.whole))
        if sum(counts.values()) > limits.AGENTS:
            raise v.Invalid(f"resources: more than the limit of {limits.AGENTS:,} agents")
        for group, count in counts.items():
            if group not in groups:
                raise v.Invalid(f"resources: {v.unknown_key(group, groups)}")
            ranks = range(len(specs), len(specs) + count)
            node = replace(groups[group], attributes={"group": group})
            specs += (replace(node, name=f"node_{rank + 1}", rank=rank) for rank in ranks)
        if not specs:
            raise v.Invalid("resources: the cluster has no nodes")
        cores = v.field(document, "equivalence", _read_equivalence) if "equivalence" in document else 1
    return Cluster(agents=tuple(specs), cpus_per_swf_processor=cores)


def _read_group(group: Any) -> AgentSpec:
    further = {key: value for key, value in v.keyed(group).items() if key not in ("core", "mem", "gpu")}
    given = {"mem": 0, "gpu": 0} | group
    return AgentSpec(
        name="",
        cpus=v.field(given, "core", v.POSITIVE_AMOUNT.read),
        # Kilobytes. Jobs round theirs down and nodes up, so what fits in AccaSim fits here.
        mem=int(-(-v.field(given, "mem", v.number) * MILLI // 1024)),
        gpus=v.field(given, "gpu", v.count_of(0, limits.GPUS).read),
        other=v.RESOURCES.read(further),
    )


def _read_equivalence(equivalence: Any) -> int:
    processor = v.field(v.keyed(equivalence), "processor", v.keyed)
    with v.within("processor"):
        return int(v.read_fields(processor, {"core": ("core", v.count_of(1))}, ["core"])["core"])
