"""Messages between a state machine and its own driver, under the peer name LOCAL."""

from msgspec import Struct

from mesowatt_core.machine import Message
from mesowatt_core.messages.agent import PowerChange
from mesowatt_core.messages.common import Task

# From an agent group to its driver. It also passes on KillTasks and SetCaps, where they concern real things.


class Spawn(Message):
    """Run a real command."""

    task_id: str
    task: Task
    image: str
    cmd: str
    kept_us: int = 0  # the work that earlier attempts left in checkpoints


# From a driver to its agent group


class Spawned(Message):
    task_id: str


class Exited(Message):
    task_id: str
    exit_status: int | None  # None if it could not be started
    reason: str = ""
    hosts_fault: bool = False  # it could not be started here, but might be elsewhere


class MeterReading(Message):
    host: str
    energy_j: float  # since any fixed time; it never falls


class CapsInForce(Message):
    """What a meter made of a SetCaps."""

    serial: int
    watts: dict[str, int]  # by host


# Between the master and its live driver


class HostCommand(Message):
    """Run the user's command that suspends a host, or wakes it."""

    host: str
    asleep: bool
    attributes: dict[str, str]


class HostCommandEnded(Message):
    host: str
    asleep: bool
    problem: str = ""


# From the virtual driver to the master


class TrueDraw(Message):
    """What agents draw that the master cannot hear."""

    changes: list[PowerChange] = []  # of those that are cut off
    down: dict[str, int] = {}  # from now on, of those that have crashed


# Telemetry, from a driver to its framework


class Sample(Struct, gc=False):
    """An agent at one whole second of the run. Amounts are thousandths."""

    host: str
    at_us: int
    watts: int | None
    cap: float
    cpus: int  # this and the next two: held by tasks
    mem: int
    gpus: int
    tasks: int


def silence(host: str, at_us: int) -> Sample:
    """Stands for an agent that has stopped reporting."""
    return Sample(host, at_us, None, 1.0, 0, 0, 0, 0)


class Samples(Message):
    """One second's samples. An agent that is left out is as it was."""

    at_us: int
    samples: list[Sample]
