"""The scheduler stream, between a framework and the master."""

from msgspec import Struct

from mesowatt_core.cluster import AgentSpec, Elastic
from mesowatt_core.jobs import JobSpec, Limit, Skipped
from mesowatt_core.machine import Message
from mesowatt_core.messages.common import Launch, State, Task
from mesowatt_core.progress import Progress
from mesowatt_core.resources import Resources
from mesowatt_core.units import FOREVER_US, SECOND_US

DEFAULT_REFUSE_US = 5 * SECOND_US
UNTIL_CHANGE_US = FOREVER_US  # refuse until more is free on the agent, or until a Revive

# From a framework to the master


class Subscribe(Message):
    """The first message of every stream. Subscribing under a known name takes that framework over."""

    name: str
    policy: str = ""
    role: str = ""  # empty: a role of its own
    weight: float = 1.0  # of the role
    whole_pool: bool = False  # beside other frameworks it needs turns at all that is free, as wide jobs do
    watts_as_resource: bool = False
    class_map_watts: bool = False
    capper: str = ""
    skipped: tuple[Skipped, ...] = ()
    epoch_s: float | None = None
    next_seq: int = 1  # of the oldest report that is not acknowledged
    omit_starts: bool = False  # send no JobUpdate that only says that a job is running
    warnings: tuple[str, ...] = ()  # for the trace
    needs_samples: bool = False  # its capper acts on telemetry, and it will send SamplesHeard
    fingerprint: str = ""  # of its workload and options; a known name may return only with the same
    # The rest is from a framework that is started by hand.
    seed: int | None = None  # it must be the run's
    fill: float | None = None  # the agents then take the order of their ranks in `agents`
    agents: list[AgentSpec] = []  # the cluster that its jobs were shaped for, if any
    record: str = ""  # JSON: its options and files, for the run folder
    remembers_offers: bool = False  # with `whole_pool`: it understands Offers that have a `turn`
    watching: bool = False  # its policy may read power and progress, so it is told of each change
    preempts: bool = False  # it is offered what its victims held, and told when nothing is free


class Accept(Message):
    """Launch jobs on offers. What is left is refused or, with `keep`, stays on offer.

    A kept remainder has the id of the last offer named for its agent.
    """

    serial: int  # rises along a stream, so that a repeat launches nothing
    offer_ids: list[int]
    launches: list[Launch]
    keep: bool = False
    refuse_us: int = DEFAULT_REFUSE_US


class Decline(Message):
    offer_ids: list[int]
    refuse_us: int = DEFAULT_REFUSE_US
    turn: int = 0  # hand back all that is left of this turn as well, until the next
    least_cpus: int = (
        0  # with `turn`: until a Revive, a turn is of no use unless some agent has this much free
    )


class Suppress(Message):
    """Make no offers until Revive."""


class Demand(Struct, frozen=True):
    """The waiting jobs of a framework that fills agents in the cluster's order, and needs only CPUs and memory."""

    jobs: int = 0
    least_cpus: int = 0
    least_mem: int = 0
    most_cpus: int = 0
    most_mem: int = 0


class Revive(Message):
    """Make offers again, and clear the filters."""

    keep_timed_filters: bool = False
    demand: Demand | None = None  # lets the master leave out the offers that these jobs would not use


class Kill(Message):
    """End an attempt, which can then never finish its job."""

    job: str
    attempt: int
    lost: bool = False  # it is given up because an agent was unreachable
    requeue: bool = False  # it is pre-empted, and the job waits again
    by: str = ""  # the job that it makes room for


class Reconcile(Message):
    """Ask for the state of some jobs, or of all live ones."""

    jobs: list[str] = []


class RequestCaps(Message):
    shares: dict[str, float]  # by host: a share of its peak; 1 lifts the cap


class RequestPower(Message):
    """What a policy wants of hosts. Answered by PowerNews, if the framework is watching."""

    serial: int
    caps: dict[str, float] = {}  # as in RequestCaps
    sleep: list[str] = []
    wake: list[str] = []


class RequestInstance(Message):
    """Answered by AgentAdded and an offer, or by InstanceDenied."""

    serial: int
    instance_type: str
    spot: bool = False


class Unplaced(Struct, gc=False):
    """See the trace's jobs_unplaced."""

    name: str
    reason: str
    jobs: tuple[str, ...] = ()
    up_to: int = 0


class GivenUp(Struct, gc=False):
    """A job that gets no further attempt."""

    job: str
    reason: str


class Switch(Struct, gc=False):
    policy: str
    window: int | None = None


class WaitReason(Struct, gc=False):
    """See the trace's job_waiting."""

    name: str
    code: str
    detail: str = ""
    blockers: tuple[str, ...] = ()
    behind: str = ""


class Released(Struct, gc=False):
    """An entry whose dependencies are met."""

    name: str
    at_us: int


class FrameworkReport(Message):
    """Numbered, and sent again until it is acknowledged."""

    seq: int = 0
    at_us: int = 0
    submitted: list[JobSpec] = []
    unplaced: list[Unplaced] = []
    given_up: list[GivenUp] = []
    switches: list[Switch] = []
    figures: dict[str, float] = {}
    released: list[Released] = []
    waiting: list[WaitReason] = []
    limits: list[Limit] = []


class SamplesHeard(Message):
    """One more second's samples reached the capper in time."""

    unheard: list[str] = []  # some of the agents that have never sent it a sample


class Waiting(Message):
    """Jobs are queued, and only the master's next message could start one."""

    last_offer_id: int


class Done(Message):
    """Every job has ended, is unplaced or runs for ever."""


class Abort(Message):
    """The framework broke, and the run with it."""

    message: str


# From the master to a framework


class JobUpdate(Struct, gc=False):
    """The state of a job's latest attempt. FINISHED and FAILED are final for the job."""

    job: str
    attempt: int
    state: State
    reason: str = ""
    ended_parts: tuple[int, ...] = ()  # the tasks that have ended while the others go on
    losses: int = 0  # how many of its attempts were lost
    launched_us: int = 0  # these two: of an attempt that has ended
    ended_us: int = 0
    done: float = 0.0  # the share of the job's work that its checkpoints hold
    progress: Progress | None = None  # of a live attempt, for a framework that is watching
    preempting: bool = False  # its tasks are being killed, and PREEMPTED will follow


class LiveJob(Struct, gc=False):
    job: str
    launched_us: int
    tasks: list[Task]


class HostPower(Struct, gc=False):
    host: str
    cap: float = 1.0  # this and the next two: shares of its peak
    own_cap: float = 1.0  # what this framework's policy wants
    others_cap: float = 1.0  # the lowest that a capper or another policy wants
    asleep: bool = False
    pending: bool = False  # it is to wake, but waits for the budget or the wake command
    ready_us: int = 0
    others_demand: int = 0  # of other frameworks' tasks, under a budget


class PowerNews(Message):
    """What has changed, for a framework that is watching."""

    at_us: int
    energy_j: float  # of the cluster, from second 0 until `at_us`
    watts: int | None  # None if some agent's draw is unknown
    draws: dict[str, int] = {}  # by host
    hosts: list[HostPower] = []
    seen: int = 0  # the serial of the last RequestPower that it takes in
    offer_id: int = 0  # as in AgentRemoved, where this may call for a pass


class Series(Struct, gc=False):
    """A step function, as in the trace's tariff and budget lines."""

    name: str  # a budget's is its rack
    times_us: list[int]
    values: list[float]
    until_us: int | None = None
    attribute: str = ""


class Subscribed(Message):
    """Sent once the run's clock is going. Older offers are void. A returning framework learns its jobs."""

    agents: list[AgentSpec]  # in the order that offers follow
    elastic: Elastic | None = None
    shared: bool = False
    budget_watts: int | None = None
    caps: dict[str, float] = {}
    jobs: list[JobUpdate] = []
    live: list[LiveJob] = []
    unplaced: list[Unplaced] = []
    live_run: bool = False  # the clock is a real one, so delays are measured
    power: PowerNews | None = None  # this and the rest: for a framework that is watching
    tariffs: list[Series] = []
    budgets: list[Series] = []  # in milliwatts, the cluster's first


class AgentAdded(Message):
    agent: AgentSpec
    ready_us: int = 0
    request: int = 0  # the serial of this framework's RequestInstance, if it asked


class AgentRemoved(Message):
    """An instance has ended."""

    host: str
    offer_id: int = 0  # numbered like an offer, so that a later Waiting shows that this was heard


class InstanceDenied(Message):
    request: int
    reason: str


class Offer(Struct, gc=False):
    """Resources that add to what the framework already holds on the agent. Ids only rise."""

    id: int
    host: str
    resources: Resources


class Offers(Message):
    """With a `turn`, the offers handed back from the last turn stand again, except on the hosts named here."""

    offers: list[Offer]
    due_us: int | None = None  # live: when they could have been made, at the earliest
    turn: int = 0  # numbered like an offer
    gone: list[str] = []  # hosts that have nothing on offer any more
    afresh: bool = False  # no earlier offer stands again
    cut_to: Demand | None = None  # the offers of no use to this demand were left out, and count as declined


class Rescind(Message):
    offer_ids: list[int]


class JobUpdates(Message):
    updates: list[JobUpdate]


class Sharing(Message):
    """Whether other frameworks want offers too. If so, those that go unused must be declined."""

    shared: bool


class Stalled(Message):
    """Nothing runs and nothing more will be offered, so the jobs that still wait are unplaced."""

    unreachable: list[str] = []
