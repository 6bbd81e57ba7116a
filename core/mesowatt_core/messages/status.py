"""What a live master says of itself when asked. Amounts are thousandths."""

from msgspec import Struct

from mesowatt_core.machine import Message
from mesowatt_core.messages.common import State
from mesowatt_core.resources import Resources

MOST_TASKS_LISTED = 1000


class AgentStatus(Struct, kw_only=True):
    host: str
    power_class: str
    state: str  # connected, disconnected or unreachable
    total: Resources
    used: Resources
    offered: Resources
    tasks: int
    watts: int | None  # its draw, where known
    cap: float


class FrameworkStatus(Struct, kw_only=True):
    name: str
    policy: str
    state: str  # connected, disconnected or ended
    offers: int
    submitted: int  # this and the rest count jobs
    running: int
    finished: int
    failed: int
    unplaced: int


class TaskStatus(Struct, kw_only=True):
    task: str
    job: str
    host: str
    state: State
    launched_us: int


class Status(Message, kw_only=True):
    now_us: int
    phase: str  # waiting, running or ended
    frameworks: list[FrameworkStatus]
    agent_count: int
    expected_agents: int
    task_count: int
    watts: int | None  # the cluster's draw, where known
    budget_watts: int | None = None
    agents: list[AgentStatus] = []  # these two are left out of a brief status
    tasks: list[TaskStatus] = []  # the oldest, up to MOST_TASKS_LISTED
