"""Messages and parts that both streams use."""

from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace

from mesowatt_core.jobs import Phase
from mesowatt_core.machine import Message
from mesowatt_core.resources import Resources


class State(StrEnum):
    """Of a task, or of an attempt at a job."""

    STAGING = "staging"
    RUNNING = "running"
    UNREACHABLE = "unreachable"
    FINISHED = "finished"
    FAILED = "failed"
    KILLED = "killed"
    PREEMPTED = "preempted"  # of an attempt, whose tasks are then killed
    LOST = "lost"
    DROPPED = "dropped"  # it never started, through no fault of the job
    ERROR = "error"  # the launch was invalid
    UNPLACED = "unplaced"  # the launch can never be paid for from the power budget
    UNKNOWN = "unknown"


# Looking up an enum's member is slow enough to matter once or twice for every task.
STAGING, RUNNING, FINISHED, LOST = State.STAGING, State.RUNNING, State.FINISHED, State.LOST


class Task(Struct, gc=False):
    """A job's units on one agent. With `more_hosts` it is a *run*: equal tasks on several, in that order."""

    host: str
    resources: Resources
    duration_us: int  # at speed 1
    units: int = 1
    watts: int | None = None  # what it draws at full supply; None leaves that to the agent's model
    cores: tuple[int, ...] = ()  # where the policy names them
    more_hosts: tuple[str, ...] = ()
    phases: tuple[Phase, ...] = ()  # they add up to `duration_us`, and `watts` is their peak
    environment: tuple[str, ...] = ()  # NAME=VALUE, for a real command

    def apart(self) -> list["Task"]:
        """One task for each of its hosts."""
        if not self.more_hosts:
            return [self]
        return [replace(self, host=host, more_hosts=()) for host in (self.host, *self.more_hosts)]


class Launch(Struct, gc=False):
    """One attempt at a job: all of its tasks start, or none."""

    job: str
    kind: str
    tasks: list[Task]
    attempt: int = 1
    submit_us: int = 0
    exponent: float = 2.0
    contention: float = 0.0
    burst: float | None = None
    image: str = ""
    cmd: str = ""
    shape: int | None = None
    label: str = ""
    coupled: bool = True
    due_us: int | None = None  # live: when the pass that made it could have been made, at the earliest
    group: str = ""  # neighbouring launches of one Accept that have the same group start together
    checkpoint_us: int | None = None
    contention_by_kind: dict[str, float] = {}


class Acknowledge(Message):
    """Every report up to this one is in the trace."""

    seq: int


class Refused(Message):
    """The master will not have this peer, which should say why and stop."""

    message: str


class Shutdown(Message):
    """The run is over."""

    reason: str  # as in the trace's run_ended
    message: str = ""
