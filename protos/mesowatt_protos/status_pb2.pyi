# mypy: ignore-errors
from mesowatt_protos import common_pb2 as _common_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class StatusRequest(_message.Message):
    __slots__ = ("brief",)
    BRIEF_FIELD_NUMBER: _ClassVar[int]
    brief: bool
    def __init__(self, brief: _Optional[bool] = ...) -> None: ...

class Status(_message.Message):
    __slots__ = ("now_us", "phase", "frameworks", "agent_count", "expected_agents", "task_count", "watts", "budget_watts", "agents", "tasks")
    NOW_US_FIELD_NUMBER: _ClassVar[int]
    PHASE_FIELD_NUMBER: _ClassVar[int]
    FRAMEWORKS_FIELD_NUMBER: _ClassVar[int]
    AGENT_COUNT_FIELD_NUMBER: _ClassVar[int]
    EXPECTED_AGENTS_FIELD_NUMBER: _ClassVar[int]
    TASK_COUNT_FIELD_NUMBER: _ClassVar[int]
    WATTS_FIELD_NUMBER: _ClassVar[int]
    BUDGET_WATTS_FIELD_NUMBER: _ClassVar[int]
    AGENTS_FIELD_NUMBER: _ClassVar[int]
    TASKS_FIELD_NUMBER: _ClassVar[int]
    now_us: int
    phase: str
    frameworks: _containers.RepeatedCompositeFieldContainer[FrameworkStatus]
    agent_count: int
    expected_agents: int
    task_count: int
    watts: int
    budget_watts: int
    agents: _containers.RepeatedCompositeFieldContainer[AgentStatus]
    tasks: _containers.RepeatedCompositeFieldContainer[TaskStatus]
    def __init__(self, now_us: _Optional[int] = ..., phase: _Optional[str] = ..., frameworks: _Optional[_Iterable[_Union[FrameworkStatus, _Mapping]]] = ..., agent_count: _Optional[int] = ..., expected_agents: _Optional[int] = ..., task_count: _Optional[int] = ..., watts: _Optional[int] = ..., budget_watts: _Optional[int] = ..., agents: _Optional[_Iterable[_Union[AgentStatus, _Mapping]]] = ..., tasks: _Optional[_Iterable[_Union[TaskStatus, _Mapping]]] = ...) -> None: ...

class FrameworkStatus(_message.Message):
    __slots__ = ("name", "policy", "state", "offers", "submitted", "running", "finished", "failed", "unplaced")
    NAME_FIELD_NUMBER: _ClassVar[int]
    POLICY_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    OFFERS_FIELD_NUMBER: _ClassVar[int]
    SUBMITTED_FIELD_NUMBER: _ClassVar[int]
    RUNNING_FIELD_NUMBER: _ClassVar[int]
    FINISHED_FIELD_NUMBER: _ClassVar[int]
    FAILED_FIELD_NUMBER: _ClassVar[int]
    UNPLACED_FIELD_NUMBER: _ClassVar[int]
    name: str
    policy: str
    state: str
    offers: int
    submitted: int
    running: int
    finished: int
    failed: int
    unplaced: int
    def __init__(self, name: _Optional[str] = ..., policy: _Optional[str] = ..., state: _Optional[str] = ..., offers: _Optional[int] = ..., submitted: _Optional[int] = ..., running: _Optional[int] = ..., finished: _Optional[int] = ..., failed: _Optional[int] = ..., unplaced: _Optional[int] = ...) -> None: ...

class AgentStatus(_message.Message):
    __slots__ = ("host", "power_class", "state", "total", "used", "offered", "tasks", "watts", "cap")
    HOST_FIELD_NUMBER: _ClassVar[int]
    POWER_CLASS_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    TOTAL_FIELD_NUMBER: _ClassVar[int]
    USED_FIELD_NUMBER: _ClassVar[int]
    OFFERED_FIELD_NUMBER: _ClassVar[int]
    TASKS_FIELD_NUMBER: _ClassVar[int]
    WATTS_FIELD_NUMBER: _ClassVar[int]
    CAP_FIELD_NUMBER: _ClassVar[int]
    host: str
    power_class: str
    state: str
    total: _common_pb2.Resources
    used: _common_pb2.Resources
    offered: _common_pb2.Resources
    tasks: int
    watts: int
    cap: float
    def __init__(self, host: _Optional[str] = ..., power_class: _Optional[str] = ..., state: _Optional[str] = ..., total: _Optional[_Union[_common_pb2.Resources, _Mapping]] = ..., used: _Optional[_Union[_common_pb2.Resources, _Mapping]] = ..., offered: _Optional[_Union[_common_pb2.Resources, _Mapping]] = ..., tasks: _Optional[int] = ..., watts: _Optional[int] = ..., cap: _Optional[float] = ...) -> None: ...

class TaskStatus(_message.Message):
    __slots__ = ("task", "job", "host", "state", "launched_us")
    TASK_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    HOST_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    LAUNCHED_US_FIELD_NUMBER: _ClassVar[int]
    task: str
    job: str
    host: str
    state: _common_pb2.State
    launched_us: int
    def __init__(self, task: _Optional[str] = ..., job: _Optional[str] = ..., host: _Optional[str] = ..., state: _Optional[_Union[_common_pb2.State, str]] = ..., launched_us: _Optional[int] = ...) -> None: ...
