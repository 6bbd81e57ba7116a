"""The nodes and partitions of a slurm.conf, and its settings for the policy `slurm`."""

import math
import re
from collections.abc import Iterator
from difflib import get_close_matches
from functools import cache
from itertools import product
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from mesowatt.formats import limits, slurm_settings
from mesowatt.formats import values as v
from mesowatt.formats.files import Source
from mesowatt.formats.slurm_select import Selection
from mesowatt.paths import located
from mesowatt_core.cluster import AgentSpec, Cluster
from mesowatt_core.resources import scalars
from mesowatt_core.units import MILLI

_PAIR = re.compile(r'(?<!\S)(\w+)\s*=(?:(?:\s++(?!\w+=))?(?:"([^"]*)"|(\S+)))?')
_HOST_PATTERN = r"(?:[^\[\],\s]|\[[^\[\]]*\])++"
_RANGE = re.compile(r"\s*(\d{1,18})(?:-(\d{1,18}))?\s*")
_GRES = re.compile(r"([^:]+)((?::[^:]+)*?)(?::(\d{1,12})([KMGTP]?))?", re.IGNORECASE)
_CPU_KEYS = ("CPUs", "Procs", "Boards", "Sockets", "SocketsPerBoard", "CoresPerSocket", "ThreadsPerCore")
_NODE_KEYS = (*_CPU_KEYS, "RealMemory", "Gres", "Feature", "Features", "State")
_MOST_FILES = 1000

Pairs = dict[str, str]


class _Node(Struct, eq=False):
    spec: AgentSpec
    threads: int  # how many of its CPUs make one core
    sockets: int
    weight: int


def read_cluster(source: Source) -> Cluster:
    config = Config()
    for place, pairs in config.statements(source):
        with v.in_file(place):
            config.take(place, pairs)
    if not config.nodes:
        raise source.error("no NodeName line describes a node")
    whole = config.settings.keys() & {"slurmctldhost", "controlmachine"}
    return config.cluster(source, "before Slurm 23.11, add SelectType=select/linear" if whole else "")


def expand_hosts(hostlist: str) -> list[str]:
    """The names in a list such as login,rack[1-2]n[01-16,20]."""
    if re.sub(_HOST_PATTERN, "", hostlist).strip(", \t"):
        raise v.Invalid(f"the brackets of {v.shown(hostlist)} do not match")
    hosts: list[str] = []
    for pattern in re.findall(_HOST_PATTERN, hostlist):
        parts = re.split(r"[\[\]]", pattern)
        ranges = [list(map(_read_range, part.split(","))) for part in parts[1::2]]
        count = math.prod(sum(len(numbers) for numbers, _ in bracket) for bracket in ranges)
        _check_count(len(hosts) + count)
        choices = [[part] for part in parts]
        choices[1::2] = [
            [str(number).zfill(digits) for numbers, digits in bracket for number in numbers]
            for bracket in ranges
        ]
        hosts += map("".join, product(*choices))
    return hosts


def _read_range(span: str) -> tuple[range, int]:
    found = _RANGE.fullmatch(span)
    if not found or int(found[2] or found[1]) < int(found[1]):
        raise v.Invalid(f"{v.shown(span)} is not a range such as 01-16")
    return range(int(found[1]), int(found[2] or found[1]) + 1), len(found[1])


def _check_count(nodes: int) -> None:
    if nodes > limits.AGENTS:
        raise v.Invalid(f"more than the limit of {limits.AGENTS:,} agents")


class Config:
    def __init__(self) -> None:
        self.nodes: dict[str, AgentSpec] = {}
        self.future: set[str] = set()
        self.reset: list[str] = []  # nodes whose CPUs value Slurm would not heed
        self.down: list[str] = []  # host lists
        self.included: list[str] = []
        self.settings: Pairs = {}
        self.listed_in: dict[str, tuple[str, ...]] = {}  # partitions that a node names itself
        self._layouts: dict[str, _Node] = {}
        self._defaults: dict[str, Pairs] = {"nodename": {}, "partitionname": {}}
        self._partitions: list[tuple[str, Pairs]] = []
        self._node_sets: dict[str, Pairs] = {}

    def statements(self, source: Source, depth: int = 0) -> Iterator[tuple[str, Pairs]]:
        """The key=value pairs of each line, with its place, through included files."""
        for number, line in _logical_lines(source):
            if not (include := re.fullmatch(r"include\s+(.+)", line, re.IGNORECASE)):
                place = f"{source.path}: line {number}"
                with v.in_file(place):
                    pairs = _read_pairs(line)
                yield place, pairs
                continue
            if depth >= limits.NESTING or len(self.included) >= _MOST_FILES:
                raise source.error("Include: files include each other in a loop, or too many", number)
            path = self._included_path(source, include[1], number)
            self.included.append(str(path))
            if located(path).stat().st_size:
                yield from self.statements(Source(path), depth + 1)

    def _included_path(self, source: Source, written: str, line: int) -> Path:
        """A copy of the configuration is rarely where it was written for, so look beside it too."""
        path = Path(written.strip('"').replace("%c", self.settings.get("clustername", "")))
        for candidate in (source.path.parent / path, source.path.parent / path.name):
            if located(candidate).is_file():
                return candidate
        raise source.error(f"Include: {path} is not there; copy it beside this file", line)

    def take(self, place: str, pairs: Pairs) -> None:
        key = next(iter(pairs), "")
        if key == "nodename":
            _check_node_line(pairs)
        if key in self._defaults and pairs[key].upper() == "DEFAULT":
            self._defaults[key] |= pairs
        elif key == "nodename":
            self.add_nodes(self._defaults[key] | pairs)
        elif key == "partitionname":
            self._partitions.append((place, self._defaults[key] | pairs))
        elif key == "nodeset":
            self._node_sets[pairs[key]] = pairs
        elif key == "downnodes":
            self.down.append(pairs[key])
        elif key != "frontendname":
            self.settings |= pairs

    def cluster(self, source: Source, if_no_select_type: str) -> Cluster:
        partitions = self._partitions_by_node()
        with v.in_file(source.path):
            selection = Selection(
                self.settings, {pairs["partitionname"]: pairs for _, pairs in self._partitions}
            )
        # Slurm takes the nodes of least weight first.
        present = sorted(
            (name for name in self.nodes if name not in self.future),
            key=lambda name: self._layouts[name].weight,
        )
        if not present:
            raise source.error("every node is in state FUTURE")
        applied = cache(
            lambda node, member_of: selection.applied(
                replace(node.spec, partitions=member_of), node.threads, node.sockets
            )
        )
        specs = [
            replace(applied(self._layouts[name], partitions[name]), name=name, rank=rank)
            for rank, name in enumerate(present)
        ]
        notes = [f"nodes left out for being in state FUTURE: {len(self.future):,}"] if self.future else []
        if self.reset:
            notes.append(
                "nodes whose CPUs is not their count of sockets, cores or threads, and which get the last, "
                f"as in Slurm: {len(self.reset):,}, such as {v.shown(self.reset[0])}"
            )
        if 0 < (unstated := sum(not node.mem for node in specs)) < len(specs):
            notes.append(f"nodes with no RealMemory, which take no job that asks for memory: {unstated:,}")
        if selection.is_assumed and if_no_select_type:
            notes.append(
                f"no SelectType is given, so jobs share nodes and consume memory; {if_no_select_type}"
            )
        if shared := selection.oversubscribed():
            notes.append(
                f"OverSubscribe=FORCE is not modelled, so no two jobs share a CPU in: {', '.join(shared)}"
            )
        settings = slurm_settings.kept(
            self.settings | ({"downnodes": ",".join(self.down)} if self.down else {}),
            ({"state": "UP"} | pairs for _, pairs in self._partitions),
        )
        return Cluster(agents=tuple(specs), slurm=settings, sources=tuple(self.included), notes=tuple(notes))

    def add_nodes(self, pairs: Pairs) -> None:
        node = _read_node(pairs)
        with v.within("NodeName"):
            names = expand_hosts(v.name(pairs["nodename"]))
            _check_count(len(self.nodes) + len(names))
            for name in names:
                if name in self.nodes:
                    raise v.Invalid(f"duplicate node {v.shown(name)}")
                self.nodes[name], self._layouts[name] = replace(node.spec, name=name), node
        if _count(pairs, "CPUs", 0) not in (0, _topology(pairs)[0]):
            self.reset += names
        if pairs.get("state", "").upper() == "FUTURE":
            self.future.update(names)
        elif pairs.get("state", "").upper() in ("DOWN", "DRAIN", "FAIL", "FAILING"):
            self.down.append(pairs["nodename"])

    def _partitions_by_node(self) -> dict[str, tuple[str, ...]]:
        member_of: dict[str, tuple[str, ...]] = dict.fromkeys(self.nodes, ()) | self.listed_in
        for place, pairs in self._partitions:
            with v.in_file(place), v.within("Nodes"):
                for name in dict.fromkeys(self._members(pairs.get("nodes", ""))):
                    if name not in self.nodes:
                        raise v.Invalid(f"no NodeName line describes {v.shown(name)}")
                    member_of[name] += (pairs["partitionname"],)
        return member_of

    def _members(self, hostlist: str) -> Iterator[str]:
        for name in dict.fromkeys(expand_hosts(hostlist)):
            if name.upper() == "ALL":
                yield from self.nodes
            elif node_set := self._node_sets.get(name):
                listed = node_set.get("nodes", "")
                yield from self.nodes if listed.upper() == "ALL" else expand_hosts(listed)
                for node in self.nodes.values() if node_set.get("feature") else ():
                    if node_set["feature"] in node.attributes.get("features", "").split(","):
                        yield node.name
            else:
                yield name


def _logical_lines(source: Source) -> Iterator[tuple[int, str]]:
    """Lines without comments, joined where one ends in a backslash."""
    parts: list[str] = []
    for number, line in enumerate(source.lines(), 1):
        content = re.split(r"(?<!\\)#", line, maxsplit=1)[0].rstrip()
        parts.append(content.removesuffix("\\"))
        if not content.endswith("\\"):
            if joined := "".join(parts).strip():
                yield number + 1 - len(parts), joined
            parts = []
    if parts:
        yield number + 1 - len(parts), "".join(parts).strip()


def _read_pairs(line: str) -> Pairs:
    """Slurm would not start on the slips refused here, and to pass over them would shrink the cluster."""
    pairs = {key.lower(): quoted or bare for key, quoted, bare in _PAIR.findall(line)}
    first = next(iter(pairs), "")
    if first in ("nodename", "partitionname", "nodeset"):
        # A reason may have lost its closing quote to a comment sign.
        if stray := _PAIR.sub("", re.sub(r'="[^"]*$', "=", line)).split():
            raise v.Invalid(f"{v.shown(stray[0])} is not KEY=VALUE; a list has no spaces in it")
    elif pairs.keys() & map(str.lower, (*_CPU_KEYS, "RealMemory", "Gres")):
        raise v.Invalid(
            "describes a node, but does not begin with NodeName= or follow a line that ends in \\"
        )
    return pairs


def _check_node_line(pairs: Pairs) -> None:
    if len(pairs["nodename"].split()) > 1:
        raise v.wrong(pairs["nodename"], "a host list")
    for key in pairs.keys() - set(map(str.lower, _NODE_KEYS)):
        # Slurm keeps adding keys, so only a near miss of one that matters here is taken for a slip.
        if get_close_matches(key, [known.lower() for known in _NODE_KEYS], cutoff=0.8):
            raise v.unknown_key(key, _NODE_KEYS)


def _count(pairs: Pairs, key: str, absent: int = 1, least: int = 1) -> int:
    cell = pairs.get(key.lower())
    if cell is None:
        return absent
    with v.within(key):
        return v.whole(int(cell) if re.fullmatch(r"-?\d{1,18}", cell) else cell, least)


def _read_node(pairs: Pairs) -> _Node:
    cpus, sockets, threads = _topology(pairs)
    if pairs.get("cpuefctv"):
        cpus = _count(pairs, "CPUEfctv")
    else:
        cpus -= _reserved_cores(pairs, threads) * threads
    mem = _count(pairs, "RealMemory", 0)
    reserved_mem = _count(pairs, "MemSpecLimit", 0, 0) if mem else 0
    if cpus <= 0 or (mem and reserved_mem >= mem):
        raise v.Invalid("all of its CPUs or memory are set aside for the system")
    with v.within("Gres"):
        gpus, models, other = _read_gres(pairs.get("gres", ""))
    features = pairs.get("features") or pairs.get("feature")
    weight = (
        2**32
        if pairs.get("weight", "").upper() in ("INFINITE", "UNLIMITED")
        else _count(pairs, "Weight", 1, 0)
    )
    spec = AgentSpec(
        name="",
        cpus=v.amount(cpus),
        mem=(mem - reserved_mem) * MILLI,
        gpus=gpus,
        gpu_model="+".join(models),
        other=scalars(other),
        attributes=({"features": features} if features else {})
        | ({"weight": str(weight)} if weight != 1 else {}),
    )
    return _Node(spec, threads, sockets, weight)


def _topology(pairs: Pairs) -> tuple[int, int, int]:
    """CPUs, sockets, and CPUs to a core. Slurm resets a CPUs value that counts no level of the topology."""
    cores, threads = _count(pairs, "CoresPerSocket"), _count(pairs, "ThreadsPerCore")
    stated = _count(pairs, "CPUTot", 0) or _count(pairs, "CPUs", 0) or _count(pairs, "Procs", 0)
    sockets = _count(pairs, "Boards") * (_count(pairs, "SocketsPerBoard", 0) or _count(pairs, "Sockets", 0))
    sockets = sockets or max(stated // (cores * threads), _count(pairs, "Boards"))
    every = sockets * cores * threads
    cpus = stated if stated in (sockets, sockets * cores) or "cputot" in pairs else every
    return cpus, sockets, threads if cpus == every else 1


def _reserved_cores(pairs: Pairs, threads: int) -> int:
    if listed := pairs.get("cpuspeclist"):
        with v.within("CpuSpecList"):
            return len({int(cpu) // threads for cpu in expand_hosts(f"[{listed}]")})
    return _count(pairs, "CoreSpecCount", 0, 0)


def _read_gres(gres: str) -> tuple[int, list[str], dict[str, int]]:
    """GPUs, their models and further resources from text such as gpu:a100:4,mic:2."""
    gpus = 0
    models: list[str] = []
    other: dict[str, int] = {}
    for item in filter(None, re.sub(r"\([^()]*\)", "", gres).split(",")):
        found = _GRES.fullmatch(item)
        if not found or re.search(r":-\d", item):
            raise v.wrong(item, "NAME[:TYPE][:COUNT]")
        name, details = found[1], found[2].split(":")[1:]
        count = int(found[3] or 1) * 1024 ** " KMGTP".index((found[4] or " ").upper())
        if name.lower() == "gpu":
            gpus += count
            models += [model for model in details if model not in (*models, "no_consume")]
        elif "no_consume" not in details and name not in v.BUILT_IN_RESOURCES:
            other[name] = other.get(name, 0) + v.amount(min(count, limits.AMOUNT))
    return v.whole(gpus, 0, limits.GPUS), models, other
