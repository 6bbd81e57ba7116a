# mypy: ignore-errors
from mesowatt_protos import common_pb2 as _common_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class AgentCalls(_message.Message):
    __slots__ = ("header", "messages")
    HEADER_FIELD_NUMBER: _ClassVar[int]
    MESSAGES_FIELD_NUMBER: _ClassVar[int]
    header: _common_pb2.Header
    messages: _containers.RepeatedCompositeFieldContainer[AgentCall]
    def __init__(self, header: _Optional[_Union[_common_pb2.Header, _Mapping]] = ..., messages: _Optional[_Iterable[_Union[AgentCall, _Mapping]]] = ...) -> None: ...

class AgentCall(_message.Message):
    __slots__ = ("register", "report", "pace")
    REGISTER_FIELD_NUMBER: _ClassVar[int]
    REPORT_FIELD_NUMBER: _ClassVar[int]
    PACE_FIELD_NUMBER: _ClassVar[int]
    register: Register
    report: AgentReport
    pace: Pace
    def __init__(self, register: _Optional[_Union[Register, _Mapping]] = ..., report: _Optional[_Union[AgentReport, _Mapping]] = ..., pace: _Optional[_Union[Pace, _Mapping]] = ...) -> None: ...

class Register(_message.Message):
    __slots__ = ("incarnation", "agents", "next_seq", "running", "ended", "executor", "measured", "hosts_instances", "restarted", "last_seq", "warnings")
    INCARNATION_FIELD_NUMBER: _ClassVar[int]
    AGENTS_FIELD_NUMBER: _ClassVar[int]
    NEXT_SEQ_FIELD_NUMBER: _ClassVar[int]
    RUNNING_FIELD_NUMBER: _ClassVar[int]
    ENDED_FIELD_NUMBER: _ClassVar[int]
    EXECUTOR_FIELD_NUMBER: _ClassVar[int]
    MEASURED_FIELD_NUMBER: _ClassVar[int]
    HOSTS_INSTANCES_FIELD_NUMBER: _ClassVar[int]
    RESTARTED_FIELD_NUMBER: _ClassVar[int]
    LAST_SEQ_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    incarnation: str
    agents: _containers.RepeatedCompositeFieldContainer[_common_pb2.AgentSpec]
    next_seq: int
    running: _containers.RepeatedScalarFieldContainer[str]
    ended: _containers.RepeatedScalarFieldContainer[str]
    executor: str
    measured: bool
    hosts_instances: bool
    restarted: bool
    last_seq: int
    warnings: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, incarnation: _Optional[str] = ..., agents: _Optional[_Iterable[_Union[_common_pb2.AgentSpec, _Mapping]]] = ..., next_seq: _Optional[int] = ..., running: _Optional[_Iterable[str]] = ..., ended: _Optional[_Iterable[str]] = ..., executor: _Optional[str] = ..., measured: _Optional[bool] = ..., hosts_instances: _Optional[bool] = ..., restarted: _Optional[bool] = ..., last_seq: _Optional[int] = ..., warnings: _Optional[_Iterable[str]] = ...) -> None: ...

class AgentReport(_message.Message):
    __slots__ = ("seq", "updates", "power", "caps", "sleep", "speeds", "below_peak", "demands")
    class BelowPeakEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    SEQ_FIELD_NUMBER: _ClassVar[int]
    UPDATES_FIELD_NUMBER: _ClassVar[int]
    POWER_FIELD_NUMBER: _ClassVar[int]
    CAPS_FIELD_NUMBER: _ClassVar[int]
    SLEEP_FIELD_NUMBER: _ClassVar[int]
    SPEEDS_FIELD_NUMBER: _ClassVar[int]
    BELOW_PEAK_FIELD_NUMBER: _ClassVar[int]
    DEMANDS_FIELD_NUMBER: _ClassVar[int]
    seq: int
    updates: _containers.RepeatedCompositeFieldContainer[TaskUpdate]
    power: _containers.RepeatedCompositeFieldContainer[PowerChange]
    caps: _containers.RepeatedCompositeFieldContainer[CapChange]
    sleep: _containers.RepeatedCompositeFieldContainer[SleepChange]
    speeds: _containers.RepeatedCompositeFieldContainer[SpeedChange]
    below_peak: _containers.ScalarMap[str, int]
    demands: _containers.RepeatedCompositeFieldContainer[DemandChange]
    def __init__(self, seq: _Optional[int] = ..., updates: _Optional[_Iterable[_Union[TaskUpdate, _Mapping]]] = ..., power: _Optional[_Iterable[_Union[PowerChange, _Mapping]]] = ..., caps: _Optional[_Iterable[_Union[CapChange, _Mapping]]] = ..., sleep: _Optional[_Iterable[_Union[SleepChange, _Mapping]]] = ..., speeds: _Optional[_Iterable[_Union[SpeedChange, _Mapping]]] = ..., below_peak: _Optional[_Mapping[str, int]] = ..., demands: _Optional[_Iterable[_Union[DemandChange, _Mapping]]] = ...) -> None: ...

class DemandChange(_message.Message):
    __slots__ = ("task", "at_us", "demand")
    TASK_FIELD_NUMBER: _ClassVar[int]
    AT_US_FIELD_NUMBER: _ClassVar[int]
    DEMAND_FIELD_NUMBER: _ClassVar[int]
    task: str
    at_us: int
    demand: int
    def __init__(self, task: _Optional[str] = ..., at_us: _Optional[int] = ..., demand: _Optional[int] = ...) -> None: ...

class SleepChange(_message.Message):
    __slots__ = ("host", "at_us", "asleep", "serial", "ready_us")
    HOST_FIELD_NUMBER: _ClassVar[int]
    AT_US_FIELD_NUMBER: _ClassVar[int]
    ASLEEP_FIELD_NUMBER: _ClassVar[int]
    SERIAL_FIELD_NUMBER: _ClassVar[int]
    READY_US_FIELD_NUMBER: _ClassVar[int]
    host: str
    at_us: int
    asleep: bool
    serial: int
    ready_us: int
    def __init__(self, host: _Optional[str] = ..., at_us: _Optional[int] = ..., asleep: _Optional[bool] = ..., serial: _Optional[int] = ..., ready_us: _Optional[int] = ...) -> None: ...

class TaskUpdate(_message.Message):
    __slots__ = ("tasks", "state", "at_us", "reason", "exit_status")
    TASKS_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    AT_US_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    EXIT_STATUS_FIELD_NUMBER: _ClassVar[int]
    tasks: _containers.RepeatedScalarFieldContainer[str]
    state: _common_pb2.State
    at_us: int
    reason: str
    exit_status: int
    def __init__(self, tasks: _Optional[_Iterable[str]] = ..., state: _Optional[_Union[_common_pb2.State, str]] = ..., at_us: _Optional[int] = ..., reason: _Optional[str] = ..., exit_status: _Optional[int] = ...) -> None: ...

class PowerChange(_message.Message):
    __slots__ = ("host", "at_us", "watts", "energy_j", "demand", "asleep", "more_hosts", "more_energies_j")
    HOST_FIELD_NUMBER: _ClassVar[int]
    AT_US_FIELD_NUMBER: _ClassVar[int]
    WATTS_FIELD_NUMBER: _ClassVar[int]
    ENERGY_J_FIELD_NUMBER: _ClassVar[int]
    DEMAND_FIELD_NUMBER: _ClassVar[int]
    ASLEEP_FIELD_NUMBER: _ClassVar[int]
    MORE_HOSTS_FIELD_NUMBER: _ClassVar[int]
    MORE_ENERGIES_J_FIELD_NUMBER: _ClassVar[int]
    host: str
    at_us: int
    watts: int
    energy_j: float
    demand: int
    asleep: bool
    more_hosts: _containers.RepeatedScalarFieldContainer[str]
    more_energies_j: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, host: _Optional[str] = ..., at_us: _Optional[int] = ..., watts: _Optional[int] = ..., energy_j: _Optional[float] = ..., demand: _Optional[int] = ..., asleep: _Optional[bool] = ..., more_hosts: _Optional[_Iterable[str]] = ..., more_energies_j: _Optional[_Iterable[float]] = ...) -> None: ...

class SpeedChange(_message.Message):
    __slots__ = ("task", "progress", "whole")
    TASK_FIELD_NUMBER: _ClassVar[int]
    PROGRESS_FIELD_NUMBER: _ClassVar[int]
    WHOLE_FIELD_NUMBER: _ClassVar[int]
    task: str
    progress: _common_pb2.Progress
    whole: bool
    def __init__(self, task: _Optional[str] = ..., progress: _Optional[_Union[_common_pb2.Progress, _Mapping]] = ..., whole: _Optional[bool] = ...) -> None: ...

class CapChange(_message.Message):
    __slots__ = ("host", "at_us", "watts", "serial", "requested")
    HOST_FIELD_NUMBER: _ClassVar[int]
    AT_US_FIELD_NUMBER: _ClassVar[int]
    WATTS_FIELD_NUMBER: _ClassVar[int]
    SERIAL_FIELD_NUMBER: _ClassVar[int]
    REQUESTED_FIELD_NUMBER: _ClassVar[int]
    host: str
    at_us: int
    watts: int
    serial: int
    requested: int
    def __init__(self, host: _Optional[str] = ..., at_us: _Optional[int] = ..., watts: _Optional[int] = ..., serial: _Optional[int] = ..., requested: _Optional[int] = ...) -> None: ...

class Pace(_message.Message):
    __slots__ = ("task", "tasks", "at_us", "speed", "progress")
    TASK_FIELD_NUMBER: _ClassVar[int]
    TASKS_FIELD_NUMBER: _ClassVar[int]
    AT_US_FIELD_NUMBER: _ClassVar[int]
    SPEED_FIELD_NUMBER: _ClassVar[int]
    PROGRESS_FIELD_NUMBER: _ClassVar[int]
    task: str
    tasks: int
    at_us: int
    speed: float
    progress: _common_pb2.Progress
    def __init__(self, task: _Optional[str] = ..., tasks: _Optional[int] = ..., at_us: _Optional[int] = ..., speed: _Optional[float] = ..., progress: _Optional[_Union[_common_pb2.Progress, _Mapping]] = ...) -> None: ...

class AgentEvents(_message.Message):
    __slots__ = ("header", "messages")
    HEADER_FIELD_NUMBER: _ClassVar[int]
    MESSAGES_FIELD_NUMBER: _ClassVar[int]
    header: _common_pb2.Header
    messages: _containers.RepeatedCompositeFieldContainer[AgentEvent]
    def __init__(self, header: _Optional[_Union[_common_pb2.Header, _Mapping]] = ..., messages: _Optional[_Iterable[_Union[AgentEvent, _Mapping]]] = ...) -> None: ...

class AgentEvent(_message.Message):
    __slots__ = ("registered", "run_job", "kill_tasks", "set_caps", "add_instance", "remove_instance", "acknowledge", "refused", "shutdown", "set_progress", "set_sleep", "lease_caps")
    REGISTERED_FIELD_NUMBER: _ClassVar[int]
    RUN_JOB_FIELD_NUMBER: _ClassVar[int]
    KILL_TASKS_FIELD_NUMBER: _ClassVar[int]
    SET_CAPS_FIELD_NUMBER: _ClassVar[int]
    ADD_INSTANCE_FIELD_NUMBER: _ClassVar[int]
    REMOVE_INSTANCE_FIELD_NUMBER: _ClassVar[int]
    ACKNOWLEDGE_FIELD_NUMBER: _ClassVar[int]
    REFUSED_FIELD_NUMBER: _ClassVar[int]
    SHUTDOWN_FIELD_NUMBER: _ClassVar[int]
    SET_PROGRESS_FIELD_NUMBER: _ClassVar[int]
    SET_SLEEP_FIELD_NUMBER: _ClassVar[int]
    LEASE_CAPS_FIELD_NUMBER: _ClassVar[int]
    registered: Registered
    run_job: RunJob
    kill_tasks: KillTasks
    set_caps: SetCaps
    add_instance: AddInstance
    remove_instance: RemoveInstance
    acknowledge: _common_pb2.Acknowledge
    refused: _common_pb2.Refused
    shutdown: _common_pb2.Shutdown
    set_progress: SetProgress
    set_sleep: SetSleep
    lease_caps: LeaseCaps
    def __init__(self, registered: _Optional[_Union[Registered, _Mapping]] = ..., run_job: _Optional[_Union[RunJob, _Mapping]] = ..., kill_tasks: _Optional[_Union[KillTasks, _Mapping]] = ..., set_caps: _Optional[_Union[SetCaps, _Mapping]] = ..., add_instance: _Optional[_Union[AddInstance, _Mapping]] = ..., remove_instance: _Optional[_Union[RemoveInstance, _Mapping]] = ..., acknowledge: _Optional[_Union[_common_pb2.Acknowledge, _Mapping]] = ..., refused: _Optional[_Union[_common_pb2.Refused, _Mapping]] = ..., shutdown: _Optional[_Union[_common_pb2.Shutdown, _Mapping]] = ..., set_progress: _Optional[_Union[SetProgress, _Mapping]] = ..., set_sleep: _Optional[_Union[SetSleep, _Mapping]] = ..., lease_caps: _Optional[_Union[LeaseCaps, _Mapping]] = ...) -> None: ...

class Registered(_message.Message):
    __slots__ = ("at_us", "asleep", "times_sleep")
    AT_US_FIELD_NUMBER: _ClassVar[int]
    ASLEEP_FIELD_NUMBER: _ClassVar[int]
    TIMES_SLEEP_FIELD_NUMBER: _ClassVar[int]
    at_us: int
    asleep: _containers.RepeatedScalarFieldContainer[str]
    times_sleep: bool
    def __init__(self, at_us: _Optional[int] = ..., asleep: _Optional[_Iterable[str]] = ..., times_sleep: _Optional[bool] = ...) -> None: ...

class RunJob(_message.Message):
    __slots__ = ("serial", "task_ids", "tasks", "exponent", "contention", "image", "cmd", "burst", "not_before_us", "gang_duration_us", "spread", "kinds", "contention_by_kind", "tracked", "kept_us")
    class ContentionByKindEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    SERIAL_FIELD_NUMBER: _ClassVar[int]
    TASK_IDS_FIELD_NUMBER: _ClassVar[int]
    TASKS_FIELD_NUMBER: _ClassVar[int]
    EXPONENT_FIELD_NUMBER: _ClassVar[int]
    CONTENTION_FIELD_NUMBER: _ClassVar[int]
    IMAGE_FIELD_NUMBER: _ClassVar[int]
    CMD_FIELD_NUMBER: _ClassVar[int]
    BURST_FIELD_NUMBER: _ClassVar[int]
    NOT_BEFORE_US_FIELD_NUMBER: _ClassVar[int]
    GANG_DURATION_US_FIELD_NUMBER: _ClassVar[int]
    SPREAD_FIELD_NUMBER: _ClassVar[int]
    KINDS_FIELD_NUMBER: _ClassVar[int]
    CONTENTION_BY_KIND_FIELD_NUMBER: _ClassVar[int]
    TRACKED_FIELD_NUMBER: _ClassVar[int]
    KEPT_US_FIELD_NUMBER: _ClassVar[int]
    serial: int
    task_ids: _containers.RepeatedScalarFieldContainer[str]
    tasks: _containers.RepeatedCompositeFieldContainer[_common_pb2.Task]
    exponent: float
    contention: float
    image: str
    cmd: str
    burst: float
    not_before_us: int
    gang_duration_us: int
    spread: bool
    kinds: _containers.RepeatedScalarFieldContainer[str]
    contention_by_kind: _containers.ScalarMap[str, float]
    tracked: bool
    kept_us: int
    def __init__(self, serial: _Optional[int] = ..., task_ids: _Optional[_Iterable[str]] = ..., tasks: _Optional[_Iterable[_Union[_common_pb2.Task, _Mapping]]] = ..., exponent: _Optional[float] = ..., contention: _Optional[float] = ..., image: _Optional[str] = ..., cmd: _Optional[str] = ..., burst: _Optional[float] = ..., not_before_us: _Optional[int] = ..., gang_duration_us: _Optional[int] = ..., spread: _Optional[bool] = ..., kinds: _Optional[_Iterable[str]] = ..., contention_by_kind: _Optional[_Mapping[str, float]] = ..., tracked: _Optional[bool] = ..., kept_us: _Optional[int] = ...) -> None: ...

class SetProgress(_message.Message):
    __slots__ = ("task", "progress")
    TASK_FIELD_NUMBER: _ClassVar[int]
    PROGRESS_FIELD_NUMBER: _ClassVar[int]
    task: str
    progress: _common_pb2.Progress
    def __init__(self, task: _Optional[str] = ..., progress: _Optional[_Union[_common_pb2.Progress, _Mapping]] = ...) -> None: ...

class KillTasks(_message.Message):
    __slots__ = ("task_ids", "grace_us")
    TASK_IDS_FIELD_NUMBER: _ClassVar[int]
    GRACE_US_FIELD_NUMBER: _ClassVar[int]
    task_ids: _containers.RepeatedScalarFieldContainer[str]
    grace_us: int
    def __init__(self, task_ids: _Optional[_Iterable[str]] = ..., grace_us: _Optional[int] = ...) -> None: ...

class SetCaps(_message.Message):
    __slots__ = ("serial", "watts")
    class WattsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    SERIAL_FIELD_NUMBER: _ClassVar[int]
    WATTS_FIELD_NUMBER: _ClassVar[int]
    serial: int
    watts: _containers.ScalarMap[str, int]
    def __init__(self, serial: _Optional[int] = ..., watts: _Optional[_Mapping[str, int]] = ...) -> None: ...

class LeaseCaps(_message.Message):
    __slots__ = ("until_us",)
    UNTIL_US_FIELD_NUMBER: _ClassVar[int]
    until_us: int
    def __init__(self, until_us: _Optional[int] = ...) -> None: ...

class SetSleep(_message.Message):
    __slots__ = ("serial", "host", "asleep")
    SERIAL_FIELD_NUMBER: _ClassVar[int]
    HOST_FIELD_NUMBER: _ClassVar[int]
    ASLEEP_FIELD_NUMBER: _ClassVar[int]
    serial: int
    host: str
    asleep: bool
    def __init__(self, serial: _Optional[int] = ..., host: _Optional[str] = ..., asleep: _Optional[bool] = ...) -> None: ...

class AddInstance(_message.Message):
    __slots__ = ("agent", "ready_us", "launched_us")
    AGENT_FIELD_NUMBER: _ClassVar[int]
    READY_US_FIELD_NUMBER: _ClassVar[int]
    LAUNCHED_US_FIELD_NUMBER: _ClassVar[int]
    agent: _common_pb2.AgentSpec
    ready_us: int
    launched_us: int
    def __init__(self, agent: _Optional[_Union[_common_pb2.AgentSpec, _Mapping]] = ..., ready_us: _Optional[int] = ..., launched_us: _Optional[int] = ...) -> None: ...

class RemoveInstance(_message.Message):
    __slots__ = ("host",)
    HOST_FIELD_NUMBER: _ClassVar[int]
    host: str
    def __init__(self, host: _Optional[str] = ...) -> None: ...
