"""What a cluster is made of. Amounts are thousandths (of CPUs, MiB and watts); prices are per hour."""

from msgspec import Struct

from mesowatt_core.resources import Resources, Scalars
from mesowatt_core.units import MILLI, SECOND_US


class DevicePower(Struct, frozen=True, kw_only=True):
    """A power model in which each GPU and each CPU socket draws either its idle or its maximum figure."""

    gpu_idle_watts: int = 0
    gpu_max_watts: int = 0
    socket_idle_watts: int = 15_000
    socket_max_watts: int = 120_000
    cores_per_socket: int = 16
    threads_per_core: int = 2


class AgentSpec(Struct, frozen=True, kw_only=True):
    """One agent. `watts` is what it has for tasks above `idle_watts`, or None if it has no power model.

    With `power_curve` or `device_power`, `idle_watts` and `watts` follow from them: see `power.with_range`.
    """

    name: str
    cpus: int
    mem: int
    rank: int | None = None  # its place in the cluster file
    power_class: str = ""
    watts: int | None = None
    idle_watts: int = 0
    power_curve: tuple[int, ...] = ()  # the whole draw at evenly spaced loads from 0 to 100%
    device_power: DevicePower | None = None
    sleep_after_us: int | None = None
    sleep_watts: int = 0
    wake_time_us: int = 0
    gpus: int = 0  # a count of devices
    gpu_model: str = ""
    other: Scalars = ()
    attributes: dict[str, str] = {}
    partitions: tuple[str, ...] = ()
    price_per_hour: float | None = None
    instance_type: str = ""  # empty on premises
    spot: bool = False
    exclusive: bool = False  # a task holds all of its CPUs
    exclusive_partitions: tuple[
        str, ...
    ] = ()  # if given, a job that names a partition is exclusive only in these
    cpu_step: int = 0  # a task's CPUs are rounded up to a multiple of this
    consumable_mem: bool = True  # if not, a task must fit in `mem` but holds none of it

    @property
    def total(self) -> Resources:
        return Resources(self.cpus, self.mem, self.watts or 0, (MILLI,) * self.gpus, self.other)

    @property
    def peak_watts(self) -> int:
        return self.idle_watts + (self.watts or 0)


class InstanceType(Struct, frozen=True, kw_only=True):
    name: str
    cores: int  # a count of physical cores
    mem: int
    on_demand: float
    threads_per_core: int = 1
    spot: float | None = None
    family_plan: float | None = None  # the hourly price under each kind of savings plan
    cross_family_plan: float | None = None
    gpus: int = 0
    gpu_model: str = ""
    watts: int | None = None
    idle_watts: int = 0


class Elastic(Struct, frozen=True, kw_only=True):
    """The rules by which instances come and go."""

    types: tuple[InstanceType, ...]
    boot_us: int = 120 * SECOND_US
    idle_timeout_us: int = 240 * SECOND_US
    batch_interval_us: int = 120 * SECOND_US
    spot_below_us: int = 3600 * SECOND_US
    share: bool = False
    hyperthreading: bool = False
    max_instances: int | None = None  # alive at once
    burst_after_us: int = 0  # how long a job waits for on-premises agents before it goes to the cloud
    spot_interruptions_per_hour: float = 0.0  # of each spot instance
    commitments: dict[str, float] = {}  # savings plans per hour, by family; "*" is the cross-family plan
    region: str = ""
    priced_on: str = ""

    def agent(self, kind: InstanceType, spot: bool, name: str) -> AgentSpec:
        """The agent that an instance of this type is."""
        threads = kind.threads_per_core if self.hyperthreading else 1
        return AgentSpec(
            name=name,
            cpus=kind.cores * threads * MILLI,
            mem=kind.mem,
            watts=kind.watts,
            idle_watts=kind.idle_watts,
            gpus=kind.gpus,
            gpu_model=kind.gpu_model,
            price_per_hour=kind.spot if spot else kind.on_demand,
            instance_type=kind.name,
            spot=spot,
            attributes={"location": self.region or "cloud"},
        )


class Remote(Struct, frozen=True, kw_only=True):
    """How a live run starts one agent over SSH."""

    destination: str
    command: tuple[str, ...] = ("mesowatt",)
    ssh_options: tuple[str, ...] = ()
    agent_options: tuple[str, ...] = ()


class Cluster(Struct, frozen=True, kw_only=True):
    """A cluster file, as read."""

    agents: tuple[AgentSpec, ...]
    elastic: Elastic | None = None
    remotes: dict[str, Remote] = {}  # by agent name
    cpus_per_swf_processor: int = 1
    slurm: dict[str, str] = {}  # its scheduler's settings; see `slurm.py`
    format: str = "native"
    sources: tuple[str, ...] = ()  # the files that were read
    notes: tuple[str, ...] = ()  # what the user should be told once
