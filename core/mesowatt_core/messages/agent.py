"""The agent stream. One stream serves a group: all the agents of one process."""

from msgspec import Struct

from mesowatt_core.cluster import AgentSpec
from mesowatt_core.machine import Message
from mesowatt_core.messages.common import State, Task
from mesowatt_core.progress import Progress
from mesowatt_core.units import SECOND_US

KILL_GRACE_US = 3 * SECOND_US
SHORTEST_WAKE_US = SECOND_US  # a host that a policy woke stays up this long, whatever its `sleep_after`

# From agents to the master


class Register(Message):
    """The first message of every stream."""

    incarnation: str  # new each time the process starts
    agents: list[AgentSpec]
    next_seq: int = 1  # of the oldest report that is not acknowledged
    running: list[str] = []  # the ids of its tasks that have not ended
    ended: list[str] = []  # those whose end is in a report that is not acknowledged
    executor: str = "emulated"
    measured: bool = False  # power comes from a meter
    hosts_instances: bool = False  # it will take elastic instances
    restarted: bool = True  # it has never been registered
    last_seq: int = 0  # of the newest report that it has made
    warnings: tuple[str, ...] = ()  # for the trace


class TaskUpdate(Struct, gc=False):
    """Tasks that reached one state at one time. DROPPED says that their host was unable to start them."""

    tasks: list[str]  # ids of tasks, or of runs (`ids.run_id`)
    state: State
    at_us: int
    reason: str = ""
    exit_status: int | None = None


class PowerChange(Struct, gc=False):
    host: str
    at_us: int
    watts: int  # from `at_us` on
    energy_j: float  # until `at_us`
    demand: int = 0
    asleep: bool = False
    more_hosts: tuple[str, ...] = ()  # whose draw is the same
    more_energies_j: tuple[float, ...] = ()  # one for each of those


class CapChange(Struct, gc=False):
    host: str
    at_us: int
    watts: int  # in force
    serial: int  # of the SetCaps that asked for it; 0 if the caps have lapsed
    requested: int | None = None  # the watts that were asked for, if the agent cannot hold to them


class SleepChange(Struct, gc=False):
    """The answer to SetSleep."""

    host: str
    at_us: int
    asleep: bool
    serial: int
    ready_us: int = 0


class SpeedChange(Struct, gc=False):
    """Of a tracked task, which starts at speed 1 unless one of these says otherwise."""

    task: str
    progress: Progress
    whole: bool = False  # it is that of the task's gang


class DemandChange(Struct, gc=False):
    """That of a task's present phase, where its agent's energy must be divided."""

    task: str
    at_us: int
    demand: int


class AgentReport(Message):
    """Numbered, and sent again until it is acknowledged."""

    seq: int = 0
    updates: list[TaskUpdate] = []
    power: list[PowerChange] = []
    caps: list[CapChange] = []
    sleep: list[SleepChange] = []
    speeds: list[SpeedChange] = []
    demands: list[DemandChange] = []
    # By capped host: how far its demand is now under that of its phases' peaks.
    below_peak: dict[str, int] = {}


class Pace(Message):
    """How fast this group's tasks of a spread gang could go. Sent at their start, each change and each return."""

    task: str  # the first of them, which stands for all
    tasks: int  # how many they are
    at_us: int
    speed: float
    progress: Progress  # this group's copy of the job's progress


# From the master to agents


class Registered(Message):
    """Sent once the run's clock is going."""

    at_us: int = 0  # since when the master has counted the idle draw of agents that have never reported
    asleep: list[str] = []  # those of a restarted group that sleep on
    times_sleep: bool = False  # the master keeps `sleep_after`, so agents sleep only when they are told to


class RunJob(Message):
    """Tasks that start together: an attempt's on this group's agents, or lone ones that never have to wait."""

    serial: int  # rises along a stream, so that a repeat starts nothing
    task_ids: list[str]  # one for each of `tasks`: a task's id, or a run's
    tasks: list[Task]
    exponent: float = 2.0
    contention: float = 0.0
    burst: float | None = None
    image: str = ""
    cmd: str = ""
    not_before_us: int = 0  # when the agents that have its other tasks will have booted or woken
    gang_duration_us: int | None = None  # if the tasks advance together: that of the attempt's longest
    spread: bool = False  # other groups have tasks of the gang too
    kinds: list[str] = []  # of the jobs: one for each of `tasks`, or one for all
    contention_by_kind: dict[str, float] = {}
    tracked: bool = False  # the master wants each change of speed
    kept_us: int = 0  # the work that earlier attempts left in checkpoints


class SetProgress(Message):
    """The progress of a spread gang. Its tasks end when that is due."""

    task: str  # the one that stands for this group's tasks, as in Pace
    progress: Progress


class KillTasks(Message):
    task_ids: list[str]
    grace_us: int = KILL_GRACE_US


class SetCaps(Message):
    serial: int
    watts: dict[str, int]  # by host: the most that it may draw, idle included


class LeaseCaps(Message):
    """A budget is due to fall. Unless a later lease has come by then, every agent takes its deepest cap."""

    until_us: int


class SetSleep(Message):
    serial: int
    host: str
    asleep: bool


class AddInstance(Message):
    agent: AgentSpec
    ready_us: int  # its tasks stay staging until then
    launched_us: int = 0


class RemoveInstance(Message):
    """Its tasks vanish with it, unreported."""

    host: str
