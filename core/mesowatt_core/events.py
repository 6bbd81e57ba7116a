"""The lines of a trace. docs/reference/trace.md describes them for readers.

Unlike the rest of the core, these are in users' units: seconds, CPUs, MiB, watts and joules.
`t` is the master's time; `at`, where present, is the time on the agent's synchronised clock.
A field that has its default is left out of the line. One field name has one type in every event.
"""

from typing import Any

from msgspec import Struct

ZERO = 0.0  # msgspec leaves a field out only if it is the very object that is its default
_USUAL_EXPONENT = 2.0

Ranges = list[tuple[int, int]]
"""Numbers in some order, each stretch that counts up by one given by its first and last."""


class Event(Struct, tag_field="event", omit_defaults=True, gc=False):
    t: float


# The run


class RunStarted(Event, tag="run_started"):
    """Always the first line."""

    format_version: int
    version: str
    mode: str  # virtual or live
    seed: int
    speed: float | None = None  # live only, as is the Unix time of t = 0
    wall_start: float | None = None
    budget_watts: float | None = None  # of one that moves, the highest
    fill: float | None = None  # the ratio of a packing experiment
    elastic: bool = False  # instances can be rented


class MasterRestarted(Event, tag="master_restarted"):
    pass


class RunEnded(Event, tag="run_ended"):
    reason: str  # complete, until, interrupted or error
    message: str = ""


class RunWarning(Event, tag="warning"):
    """Something that a reader must know, and that no other line shows."""

    message: str


class Tariff(Event, tag="tariff"):
    """A step function: `values[i]` holds from second `times[i]` of the run, the last until `valid_until`."""

    name: str  # carbon (grams per kWh) or electricity (price per kWh)
    times: tuple[float, ...]
    values: tuple[float, ...]
    valid_until: float | None = None
    message: str = ""  # the column that was used, and how its times line up with the run's


class BudgetSet(Event, tag="budget"):
    """The cluster, or one rack, may draw `values[i]` watts from second `times[i]`, and the last for ever.

    A run whose only budget is `run_started`'s constant has no such line.
    """

    times: tuple[float, ...]
    values: tuple[float, ...]
    within: float  # the seconds that a lowered budget may take to apply
    attribute: str = ""  # a rack is the agents in which this attribute
    rack: str = ""  # has this value
    message: str = ""  # the column that was used, and how its times line up with the run's


class MeasuredPower(Event, tag="measured_power"):
    """What the real cluster drew, to compare with: `watts[i]` from `times[i]` to the next. 0 is a gap."""

    times: tuple[float, ...]
    watts: tuple[float, ...]
    message: str = ""  # the column that was used, and how its times line up with the run's


class SavingsPlan(Event, tag="savings_plan"):
    family: str  # "*" is the cross-family plan
    price_per_hour: float


class TargetClass(Event, tag="target_class"):
    """With --fill, one class of the workload as it was read, by which fragmentation is judged."""

    cpus: float
    units: int  # how many ask for this
    gpus: float = 0.0
    gpu_models: tuple[str, ...] = ()


# Agents


class AgentRegistered(Event, tag="agent_registered"):
    """Written once for each agent, in the order that offers follow."""

    host: str
    cpus: float
    mem: float
    power: str  # modelled, measured or unknown
    power_class: str = ""
    watts: float | None = None
    idle_watts: float = 0.0
    power_curve: tuple[float, ...] = ()
    device_power: dict[str, float] = {}
    sleep_after: float | None = None
    sleep_watts: float = 0.0
    wake_time: float = 0.0
    gpus: float = 0.0
    gpu_model: str = ""
    resources: dict[str, float] = {}
    attributes: dict[str, str] = {}
    partitions: tuple[str, ...] = ()
    price_per_hour: float | None = None
    instance_type: str = ""
    executor: str = "emulated"
    exclusive: bool = False
    exclusive_partitions: tuple[str, ...] = ()
    cpu_step: float = ZERO
    consumable_mem: bool = True


class AgentDisconnected(Event, tag="agent_disconnected"):
    host: str
    silent: float = ZERO  # the seconds for which it had not been heard


class AgentUnreachable(Event, tag="agent_unreachable"):
    host: str


class AgentReturned(Event, tag="agent_returned"):
    host: str
    restarted: bool = False


class AgentSetAside(Event, tag="agent_set_aside"):
    """It could not start a task, and is offered to nobody until then."""

    host: str
    until: float
    reason: str


class InstanceLaunched(Event, tag="instance_launched"):
    """Follows the `agent_registered` of an elastic instance, which is paid for from `t`."""

    host: str
    framework: str
    instance_type: str
    physical_cores: int
    price_per_hour: float
    ready: float  # when it has booted
    spot: bool = False
    family_plan: float | None = None
    cross_family_plan: float | None = None


class InstanceEnded(Event, tag="instance_ended"):
    host: str
    reason: str  # idle, interrupted or run ended


class Power(Event, tag="power"):
    """The agent draws `watts` from `at` until its next such line; of lines with one `at`, the last holds.

    `energy` is the agent's own count up to `at`, which starts again at 0 after a line without it.
    With `lost` the agent was not heard, and `watts` is the master's estimate; 0 stands for its idle watts.
    """

    host: str
    at: float
    watts: float
    energy: float | None = None
    demand: float = 0.0  # what its tasks would draw above idle if nothing held them back
    asleep: bool = False
    lost: bool = False
    down: bool = False  # it has crashed, in a simulation


class CapsRequested(Event, tag="caps_requested"):
    """The master asked agents to draw no more than these watts, idle included."""

    caps: dict[str, float]


class CapApplied(Event, tag="cap"):
    """The cap in force on an agent."""

    host: str
    at: float
    cap: float  # a share of the agent's peak; 1 is no cap
    watts: float
    requested: float | None = None  # the watts that were asked for, where the agent cannot hold to those
    lapsed: bool = False  # the budget fell and the agent heard nothing, so it took the deepest cap


class CapsWanted(Event, tag="caps_wanted"):
    """A policy's caps, as shares of each agent's peak; 1 lifts one. The lowest that anyone wants is requested.

    An empty `framework` is a capper, on agents that a policy has capped too.
    """

    framework: str
    caps: dict[str, float]
    reason: str = ""  # where the master lifted them


class SleepRequested(Event, tag="sleep_requested"):
    """The master set about putting an agent to sleep, or waking it. An agent's own timer shows only in `power`."""

    host: str
    asleep: bool
    reason: str  # policy, launch, idle (for sleep_after) or budget
    framework: str = ""
    held: bool = False  # this wake waits for the budget, and a further line tells when it begins


class SleepChanged(Event, tag="sleep"):
    """The outcome of the agent's last `sleep_requested`, or a suspended host came back by itself."""

    host: str
    at: float
    asleep: bool
    ready: float = ZERO  # when it can start tasks, if it is awake
    message: str = ""  # why that is not what was asked for


class PowerRefused(Event, tag="power_refused"):
    framework: str
    host: str
    action: str  # cap, sleep or wake
    reason: str


# Frameworks and offers


class FrameworkRegistered(Event, tag="framework_registered"):
    framework: str
    policy: str
    role: str
    weight: float
    watts_as_resource: bool = False
    class_map_watts: bool = False
    capper: str = ""
    epoch: float | None = None  # the Unix time that t = 0 stands for, where the workload is dated
    fingerprint: str = ""  # live: a digest of its workload and options


class FrameworkDisconnected(Event, tag="framework_disconnected"):
    framework: str


class FrameworkReturned(Event, tag="framework_returned"):
    framework: str


class FrameworkEnded(Event, tag="framework_ended"):
    framework: str
    reason: str  # done, or removed after its failover timeout


class SamplesMissed(Event, tag="samples_missed"):
    """Further seconds of a live run whose samples did not reach the framework's capper in time."""

    framework: str
    seconds: int


class PolicySwitched(Event, tag="policy_switched"):
    """A choice of policy and window, which may be of the same policy as before."""

    framework: str
    at: float
    policy: str
    window: int | None = None


class PolicyFigures(Event, tag="policy_figures"):
    """Numbers that only the policy knows, such as a planner's `lambda`, `lower_bound` and `makespan`."""

    framework: str
    at: float
    figures: dict[str, float]


class OffersMade(Event, tag="offers_made"):
    framework: str
    hosts: list[str]


class OffersAccepted(Event, tag="offers_accepted"):
    framework: str
    hosts: list[str]


class OffersDeclined(Event, tag="offers_declined"):
    framework: str
    hosts: list[str]


class OffersRescinded(Event, tag="offers_rescinded"):
    framework: str
    hosts: list[str]


# Jobs and tasks


class JobsSkipped(Event, tag="jobs_skipped"):
    framework: str
    reason: str
    count: int
    cpu_seconds: float = 0.0
    first_lines: tuple[int, ...] = ()


class JobsSubmitted(Event, tag="jobs_submitted"):
    """A workload entry arrived: one job called `name`, or if `numbered`, `name-count` down to `name-1`."""

    framework: str
    name: str
    kind: str
    submit: float
    cpus: float  # this and the other amounts are per unit
    mem: float
    count: int = 1
    numbered: bool = False
    units: int = 1
    watts: float | None = None
    gpus: float = ZERO  # whole devices, or a share of one
    gpu_models: tuple[str, ...] = ()
    resources: dict[str, float] = {}
    duration: float | None = None  # None if it never ends
    estimate: float | None = None  # None if it is the duration
    recorded_wait: float | None = None
    one_unit_per_host: bool = False
    partitions: tuple[str, ...] = ()
    pin: str = ""
    cmd: str = ""
    image: str = ""
    coupled: bool = False  # it has several units, which advance and end together
    group: str = ""
    timed_out: bool = False
    # Where its units differ, these list them all, and the amounts above are their means.
    part_units: tuple[int, ...] = ()
    part_cpus: tuple[float, ...] = ()
    part_mem: tuple[float, ...] = ()
    user: str = ""
    account: str = ""
    qos: str = ""
    labels: dict[str, str] = {}
    priority: float = ZERO
    deadline: float | None = None
    after: dict[str, str] = {}  # the entries that must end first, and how: ok, notok or any
    think_time: float = ZERO
    checkpoint: float | None = None
    exponent: float = _USUAL_EXPONENT  # these three say what can slow it
    burst: float | None = None
    contends: bool = False
    part_gpus: tuple[float, ...] = ()  # as `part_cpus`, if any part has some
    class_watts: dict[str, float] = {}  # what it reserves in each power class, under --class-map-watts


class JobsReleased(Event, tag="jobs_released"):
    """The entry's dependencies were met at `at`, its think time included. Its jobs' wait counts from then."""

    framework: str
    name: str
    at: float


class JobWaiting(Event, tag="job_waiting"):
    """Why the entry's jobs wait, from `at` until its next such line or the launch of the last of them.

    It is written for entries that a gate holds and for the heads of a queue. An empty `code` lifts the reason.
    """

    framework: str
    name: str
    at: float
    code: str = ""
    detail: str = ""
    blockers: tuple[str, ...] = ()
    behind: str = ""  # of a head: the code of the jobs that would fit but for it, priority or reservation


class LimitSet(Event, tag="limit_set"):
    """The most that the framework lets some jobs hold at once. An empty list of names matches every job."""

    framework: str
    name: str
    most: dict[str, float]  # of jobs, cpus, mem, gpus or nodes
    per: str = ""  # user or account, if each has the limit to itself
    users: tuple[str, ...] = ()
    accounts: tuple[str, ...] = ()
    qos_names: tuple[str, ...] = ()
    partitions: tuple[str, ...] = ()


class JobsUnplaced(Event, tag="jobs_unplaced"):
    """`count` jobs of an entry will never run: those in `jobs`, and the numbers from `up_to` down to 1."""

    framework: str
    name: str
    count: int
    reason: str
    jobs: tuple[str, ...] = ()
    up_to: int = 0


class LaunchRefused(Event, tag="launch_refused"):
    framework: str
    job: str
    state: str  # dropped (an offer was void: it is queued again) or error
    reason: str
    attempt: int = 1


class LaunchHeld(Event, tag="launch_held"):
    """Why the master keeps a launched attempt from its agents, from `at` until its next such line or its end."""

    framework: str
    job: str
    at: float
    code: str = ""  # budget, or boot while a real host resumes; empty once it is sent
    detail: str = ""
    attempt: int = 1


class TaskLaunched(Event, tag="task_launched"):
    """The task holds these resources from `t` until the `t` of its `task_ended`."""

    task: str
    job: str
    kind: str
    framework: str
    host: str
    submit: float
    cpus: float
    mem: float
    colocated: list[str]  # the first 32 tasks that were on the host
    colocated_count: int = 0
    duration: float | None = None  # at speed 1; None if it never ends
    watts: float = ZERO  # reserved, which needs --watts-as-resource
    demand: float | None = None  # drawn at full supply; None if the agent's model decides
    units: int = 1
    attempt: int = 1
    part: int = 0
    parts: int = 1
    gpu_shares: tuple[float, ...] = ()  # by device number
    resources: dict[str, float] = {}
    cores: tuple[int, ...] = ()  # where the policy named them
    shape: int | None = None
    label: str = ""  # the policy's own, such as a planner's set
    due: float | None = None  # live: when it would have been launched, if messages and decisions took no time
    phases: int = 0  # how many it has; `demand` is then their mean, until a `demand_changed`
    peak: float | None = None  # the demand of its highest phase; None if the agent's model decides


class TaskStarted(Event, tag="task_started"):
    task: str
    at: float


class TaskEnded(Event, tag="task_ended"):
    task: str
    at: float
    state: str  # finished, failed, killed, lost or dropped (it never started)
    reason: str = ""
    exit_status: int | None = None


class StaleTaskKilled(Event, tag="stale_task_killed"):
    """A task that had been given up for lost was still running when its agent returned."""

    task: str
    host: str
    at: float


class SpeedChanged(Event, tag="speed_changed"):
    """A task of a job with checkpoints goes on at this speed. Before its first such line, the speed is 1."""

    task: str
    at: float
    speed: float
    work_left: float  # seconds at speed 1
    whole: bool = False  # it holds for all the tasks of a coupled job, and the work is that of the longest


class DemandChanged(Event, tag="demand_changed"):
    """From `at`, a task with phases has this demand, by which it shares its agent's energy with other tasks.

    Before its first such line it has that of its launch. While it is alone there, most changes are left out.
    """

    task: str
    at: float
    demand: float


class PreemptionRequested(Event, tag="preemption_requested"):
    """The attempt's tasks are being killed. It ends when they have: as preempted, unless they finished first."""

    framework: str
    job: str
    attempt: int = 1
    by: str = ""


class AttemptEnded(Event, tag="attempt_ended"):
    """The attempt can never finish the job, which waits again or fails. Its other tasks are killed."""

    framework: str
    job: str
    state: str  # lost, dropped, killed or preempted
    reason: str
    attempt: int = 1
    by: str = ""  # the job that it was pre-empted for
    work: float | None = None  # of a job with checkpoints: the seconds of work that this attempt did,
    kept: float = ZERO  # those of them that a checkpoint holds,
    done: float = ZERO  # and the share of the whole job that is now safe
    kept_at: float | None = None  # when that checkpoint was reached; all that it did later is lost


class JobEnded(Event, tag="job_ended"):
    framework: str
    job: str
    state: str  # finished or failed
    attempt: int = 1
    reason: str = ""


# Mesos frameworks. These lines hold what their master must know after a restart.


class MesosFramework(Event, tag="mesos_framework"):
    """How a Mesos framework last subscribed. For each role that it has had, it is one `framework` of the run."""

    framework: str
    role: str
    mesos_id: str
    name: str
    user: str
    roles: tuple[str, ...]
    capabilities: tuple[str, ...] = ()
    failover_timeout: float = 0.0
    checkpointing: bool = False


class MesosTask(Event, tag="mesos_task"):
    """Precedes a Mesos task's `task_launched`. Its job has the name `mesos_id`, with `#2` and so on if reused."""

    task: str
    framework: str
    job: str
    mesos_id: str
    name: str
    host: str
    resources: dict[str, float]  # the scalars that it asked for
    grace: float  # between SIGTERM and SIGKILL
    ports: tuple[int, ...] = ()
    labels: dict[str, str] = {}
    max_completion_time: float | None = None
    health_check: bool = False


class MesosAcknowledged(Event, tag="mesos_acknowledged"):
    """The framework has acknowledged the update with this Mesos state."""

    task: str
    state: str


class RoleWeighted(Event, tag="role_weighted"):
    """A weight that was set through `/weights`."""

    role: str
    weight: float


# Wide jobs. Each of these lines stands for several of those above, and `wide.Expander` gives those.
# An agent's number is its place among the `agent_registered` lines, from 0.


class TaskRun(Struct, omit_defaults=True, gc=False):
    """Equal tasks, one on each of these agents. The amounts are those of `TaskLaunched`."""

    agent_ranges: Ranges
    cpus: float
    mem: float
    duration: float | None = None
    watts: float = ZERO
    demand: float | None = None
    units: int = 1
    gpu_shares: tuple[float, ...] = ()
    resources: dict[str, float] = {}
    cores: tuple[int, ...] = ()
    phases: int = 0
    peak: float | None = None


class TasksLaunched(Event, tag="tasks_launched"):
    """An attempt of several tasks, whose parts count from 0 through the agents of its runs."""

    task: str  # the id of part 0, here and in the next two
    job: str
    kind: str
    framework: str
    submit: float
    parts: int
    runs: list[TaskRun]
    attempt: int = 1
    shape: int | None = None
    label: str = ""
    due: float | None = None


class TasksStarted(Event, tag="tasks_started"):
    task: str
    part_ranges: Ranges
    at: float


class TasksEnded(Event, tag="tasks_ended"):
    task: str
    part_ranges: Ranges
    at: float
    state: str
    reason: str = ""
    exit_status: int | None = None


class OffersChanged(Event, tag="offers_changed"):
    """In place of an `offers_STATE` line of many agents, once a wide job has been launched."""

    framework: str
    state: str  # made, accepted, declined or rescinded
    agent_ranges: Ranges


class PowersChanged(Event, tag="powers_changed"):
    """In place of many neighbouring `power` lines that differ only in host and energy, in the same runs."""

    agent_ranges: Ranges
    at: float
    watts: float
    energies: list[float]  # one for each agent
    demand: float
    asleep: bool = False


WIDE_TYPES: tuple[type[Event], ...] = (TasksLaunched, TasksStarted, TasksEnded, OffersChanged, PowersChanged)
EVENT_TYPES: tuple[type[Event], ...] = tuple(Event.__subclasses__())


def any_event_type() -> Any:
    """The union of all events, for a msgspec decoder."""
    union: Any = EVENT_TYPES[0]
    for event_type in EVENT_TYPES[1:]:
        union |= event_type
    return union
