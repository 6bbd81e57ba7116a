"""The formats, and how each is told from a file's content."""

import re
from importlib import import_module
from types import ModuleType

from mesowatt.formats import slurm_others
from mesowatt.formats.files import Parquet, Source
from mesowatt_core.errors import InputError, suggestion

# The module that reads each format. They are imported only when a file needs them.
WORKLOAD_FORMATS = {
    "native": "native_workload",
    "swf": "swf",
    "batsim": "batsim",
    "sacct": "sacct",
    "job-csv": "job_csv",
    "alibaba-pods": "alibaba",
    "moldable": "moldable",
    "wfcommons": "wfcommons",
    "opendc": "opendc",
}
CLUSTER_FORMATS = {
    "native": "native_cluster",
    "slurm-conf": "slurm_conf",
    "scontrol": "scontrol",
    "accasim": "accasim",
    "alibaba-nodes": "alibaba",
    "opendc-topology": "opendc_topology",
}
WORKLOAD, CLUSTER = "workload", "cluster"
FORMATS = {WORKLOAD: WORKLOAD_FORMATS, CLUSTER: CLUSTER_FORMATS}

_JSON_KEYS = (
    ({"cpudata", "gpudata"}, WORKLOAD, "moldable"),
    ({"jobs", "profiles", "nb_res"}, WORKLOAD, "batsim"),
    ({"agents", "elastic", "base", "amend"}, CLUSTER, "native"),
    ({"groups", "equivalence", "system_name"}, CLUSTER, "accasim"),
    ({"workflow"}, WORKLOAD, "wfcommons"),
    ({"clusters"}, CLUSTER, "opendc-topology"),
)
_SACCT_TITLE = r"\b(Job[_ ]?ID(Raw)?|JobName|State|Submit|Start|Elapsed|NCPUS|AllocCPUS|AllocTRES)\b"
_SLURM_STATE = r"(?-i:COMPLETED|CANCELLED|FAILED|TIMEOUT|RUNNING|PENDING|NODE_FAIL|OUT_OF_ME)"
_JOB_CSV_TITLE = r"(num.?cores|max.?mem.?gb|num.?hosts|submit.?time|finish.?time)"
# The first line that shows one of these decides, since later lines may hold any text.
_TEXT_SIGNS = (
    (r"^(\[\[? *(agents|amend|elastic)\b|(agents|base|elastic) *=)", CLUSTER, "native"),
    (
        r"^(Configuration data as of|NodeName=\S+ (Arch=|CoresPerSocket=\d+ *($|CPUAlloc=)|.*\bCPUTot=))",
        CLUSTER,
        "scontrol",
    ),
    (r"^(NodeName|ClusterName|SlurmctldHost|PartitionName) *=", CLUSTER, "slurm-conf"),
    (r"^; *(Version|MaxProcs|MaxNodes|Computer) *:|^(-?[\d.]++\s++){17}-?\d", WORKLOAD, "swf"),
    (r"^\d++([;,|])(-?[\d.]++\1){10}([^;,|]*+\1){6}", WORKLOAD, "swf"),  # its reader says what is amiss
    (r'^"?[A-Z_]{6,}[^|;,\t]*[|;,\t] ?"?\d([^|;,\t]*+[|;,\t]){20}', WORKLOAD, "sacct"),
    (r"^(?=.*(num.?gpu|gpu.?milli)).*(cpu.?milli|memory.?mib)", WORKLOAD, "alibaba-pods"),
    (r"^(?=.*\b(sn|gpu)\b).*(cpu.?milli|memory.?mib)", CLUSTER, "alibaba-nodes"),
    (rf"{_JOB_CSV_TITLE}.*{_JOB_CSV_TITLE}", WORKLOAD, "job-csv"),
    (rf"{_SACCT_TITLE}.*{_SACCT_TITLE}", WORKLOAD, "sacct"),
    (rf"^(?=.*\b{_SLURM_STATE}).*\d:\d\d?\b", WORKLOAD, "sacct"),  # no header
    (r"^\d[\w.+]*\|.*\b\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\|", WORKLOAD, "sacct"),
)
_SHOWN = re.compile(r"(?m)^[^#\n]*?\b(CPUTot|TotalCPUs)=\d")  # no slurm.conf has these
_SUFFIXES = {".swf": (WORKLOAD, "swf"), ".toml": (CLUSTER, "native"), ".conf": (CLUSTER, "slurm-conf")}
_HEAD = 2**16
_LONGEST_HEADER = 4000


def reader(format: str) -> ModuleType:
    return import_module(f"mesowatt.formats.{(CLUSTER_FORMATS | WORKLOAD_FORMATS)[format]}")


def is_json(source: Source) -> bool:
    # A TOML file may open with a bracket too, but a name follows it.
    opening = r"\s*+(\{|\[[\s\[]*+(?![A-Za-z_][\w. -]*\]))"
    return bool(re.match(opening, source.text)) or ".json" in source.path.suffixes


def recognise(source: Source) -> tuple[str, str] | None:
    """Whether a file is a workload or a cluster, and its format."""
    if isinstance(source, Parquet):
        return WORKLOAD, "opendc"
    if is_json(source):
        if not isinstance(source.json, dict):
            return WORKLOAD, "native"
        if _is_slurm_json(source):
            return WORKLOAD, "sacct"
        return next(((role, name) for keys, role, name in _JSON_KEYS if keys & source.json.keys()), None)
    for line in map(str.strip, source.text[:_HEAD].split("\n")):
        if line.startswith("# "):
            continue
        if cause := slurm_others.cause_for(line[:_LONGEST_HEADER]):
            raise source.error(cause)
        for sign, role, name in _TEXT_SIGNS:
            if re.search(sign, line[:_LONGEST_HEADER], re.IGNORECASE):
                return role, "scontrol" if name == "slurm-conf" and _SHOWN.search(source.text) else name
    return next((_SUFFIXES[suffix] for suffix in source.path.suffixes if suffix in _SUFFIXES), None)


def _is_slurm_json(source: Source) -> bool:
    """Whether it is that of sacct. That of Slurm's other commands is refused."""
    document = source.json
    if "profiles" in document or "nb_res" in document:
        return False
    jobs = document.get("jobs")
    first = jobs[0] if isinstance(jobs, list) and jobs and isinstance(jobs[0], dict) else {}
    if "job_state" in first:
        raise source.error(f"the JSON of Slurm's squeue or scontrol {slurm_others.QUEUE}")
    if "meta" in document and document.keys() & {"nodes", "sinfo", "partitions"}:
        raise source.error(
            f"Slurm's JSON is read only from sacct. Export nodes with:\n{slurm_others.SCONTROL}"
        )
    return "job_id" in first or ("meta" in document and jobs is not None)


def format_as(role: str, source: Source, given: str | None = None) -> str:
    """The format of a file that is meant to be a workload, or a cluster."""
    known = FORMATS[role]
    if given is not None:
        if given.lower() not in known:
            raise InputError(f"--format: unknown {role} format {given!r}; {suggestion(given, known)}")
        return given.lower()
    found = recognise(source)
    if found is None:
        if is_json(source):
            return "native"  # whose reader says what is amiss
        raise source.error(f"not a {role} in any known format ({', '.join(known)})")
    if found[0] != role:
        raise source.error(f"this is a {found[0]} file, where a {role} is needed")
    return found[1]


def identify(source: Source, given: str | None = None) -> tuple[str, str]:
    """The role and format of a file that may be a workload or a cluster."""
    known = WORKLOAD_FORMATS | CLUSTER_FORMATS
    if given is None:
        if found := recognise(source):
            return found
        raise source.error(f"not a workload or cluster in any known format ({', '.join(known)})")
    name = given.lower()
    if name not in known:
        raise InputError(f"--format: unknown format {given!r}; {suggestion(given, known)}")
    if name == "native":
        return (WORKLOAD if is_json(source) and isinstance(source.json, list) else CLUSTER), name
    return (WORKLOAD if name in WORKLOAD_FORMATS else CLUSTER), name


def cluster_format(source: Source) -> str:
    return format_as(CLUSTER, source)
