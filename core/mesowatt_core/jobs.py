"""What a workload is made of. Amounts are thousandths (of CPUs, MiB, watts and GPUs), and per unit."""

from msgspec import Struct
from msgspec.structs import replace

from mesowatt_core.cluster import Cluster
from mesowatt_core.resources import Scalars
from mesowatt_core.units import MILLI


class Shape(Struct, frozen=True, gc=False):
    """One way to run a moldable job."""

    cpus: int
    gpus: int  # a count of whole devices
    duration_us: int


class Part(Struct, frozen=True, gc=False):
    """Further units of a job, of another size than its own."""

    units: int
    cpus: int
    mem: int
    gpus: int = 0
    duration_us: int | None = None  # where an uncoupled job gives them back early


class Phase(Struct, frozen=True, gc=False):
    """A stretch of a job's work with a draw of its own. It gives `watts` or `cpu_use`, or neither for full use."""

    duration_us: int  # at speed 1
    watts: int | None = None
    cpu_use: float | None = (
        None  # the share of its CPUs that are busy; the agent's model says what that draws
    )


class JobSpec(Struct, frozen=True, kw_only=True, gc=False):
    """A workload entry: `count` equal jobs, named `name-count` down to `name-1` if `numbered`."""

    name: str
    kind: str = ""  # what results are grouped by; a run fills in the name
    count: int = 1
    numbered: bool = False
    cpus: int = 0
    mem: int = 0
    other: Scalars = ()
    gpus: int = 0  # a count of devices, with `gpu_share` of each
    gpu_share: int = MILLI
    gpu_models: tuple[str, ...] = ()
    units: int = 1
    one_unit_per_host: bool = False
    parts: tuple[Part, ...] = ()  # each on other agents than the rest of the job
    group: str = ""  # the jobs of one group are launched together, or not at all
    coupled: bool = True  # its tasks advance at the pace of the slowest, and end together
    shapes: tuple[Shape, ...] = ()  # for planners; other policies use `cpus`, `gpus` and `duration_us`
    host: str = ""  # the start of the hostnames that it may run on
    partitions: tuple[str, ...] = ()  # heeded only where the cluster has partitions
    submit_us: int = 0
    duration_us: int | None = None  # None until the default duration is filled in
    estimate_us: int | None = None  # None: the duration
    class_to_duration: dict[str, int] = {}
    watts: int | None = None
    class_to_watts: dict[str, int] = {}
    exponent: float = 2.0
    contention: float = 0.0
    burst: float | None = None  # the share of its run time spent at the agent's full draw
    image: str = ""
    cmd: str = ""
    recorded_wait_us: int | None = None  # what the job really waited, where a log says
    timed_out: bool = False  # its time limit cut it short, and its duration ends there
    user: str = ""
    account: str = ""
    qos: str = ""
    labels: dict[str, str] = {}
    priority: float = 0.0  # higher goes first, in a queue that heeds it
    deadline_us: int | None = None
    after: dict[str, str] = {}  # the entries that must end first, and how: ok, notok or any
    think_us: int = 0  # how long after the last of those it may start
    checkpoint_us: int | None = None  # of work between checkpoints; None starts again from nothing
    phases: tuple[Phase, ...] = ()  # if given, `duration_us` is their sum and `watts` their peak
    contention_by_kind: dict[str, float] = {}  # by a neighbour's kind; for other kinds `contention` holds

    def job_name(self, number: int) -> str:
        return f"{self.name}-{number}" if self.numbered else self.name


class Limit(Struct, frozen=True, kw_only=True):
    """The most that some jobs may hold at once. An empty list of names matches every job."""

    name: str
    most: dict[str, float]  # of jobs, cpus, mem (MiB), gpus or nodes, in whole units
    per: str = ""  # user or account, if each has the limit to itself
    users: tuple[str, ...] = ()
    accounts: tuple[str, ...] = ()
    qos_names: tuple[str, ...] = ()
    partitions: tuple[str, ...] = ()


def equal_parts(job: JobSpec) -> list[JobSpec]:
    """The job's own units and then each of its parts, as plain jobs under its name."""
    if not (job.parts or job.group):
        return [job]
    own = replace(job, parts=(), group="")
    return [own] + [
        replace(
            own,
            units=part.units,
            cpus=part.cpus,
            mem=part.mem,
            gpus=part.gpus,
            duration_us=job.duration_us if part.duration_us is None else part.duration_us,
        )
        for part in job.parts
    ]


class Dropped(Struct, frozen=True, gc=False):
    """One job that a reader dropped."""

    reason: str
    line: int
    cpu_seconds: float
    position: int  # how many kept jobs stand before it in the file
    submit_us: int | None


class Skipped(Struct, frozen=True, kw_only=True):
    """The jobs that a reader dropped for one reason."""

    reason: str
    count: int
    cpu_seconds: float = 0.0
    first_lines: tuple[int, ...] = ()


class Workload(Struct, frozen=True, kw_only=True):
    """A workload file, as read. No two of its jobs have the same name."""

    jobs: tuple[JobSpec, ...]
    format: str = "native"
    skipped: tuple[Skipped, ...] = ()
    dropped: tuple[Dropped, ...] = ()  # each of the jobs that `skipped` counts
    cluster: Cluster | None = None  # the machine that the file itself describes
    epoch_s: float | None = None  # the Unix time of second 0, where the file is dated
    sources: tuple[str, ...] = ()  # the files that were read
    notes: tuple[str, ...] = ()  # what the user should be told once
