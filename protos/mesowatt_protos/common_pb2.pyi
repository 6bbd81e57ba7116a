# mypy: ignore-errors
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class State(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    STATE_UNKNOWN: _ClassVar[State]
    STATE_STAGING: _ClassVar[State]
    STATE_RUNNING: _ClassVar[State]
    STATE_UNREACHABLE: _ClassVar[State]
    STATE_FINISHED: _ClassVar[State]
    STATE_FAILED: _ClassVar[State]
    STATE_KILLED: _ClassVar[State]
    STATE_LOST: _ClassVar[State]
    STATE_DROPPED: _ClassVar[State]
    STATE_ERROR: _ClassVar[State]
    STATE_UNPLACED: _ClassVar[State]
    STATE_PREEMPTED: _ClassVar[State]
STATE_UNKNOWN: State
STATE_STAGING: State
STATE_RUNNING: State
STATE_UNREACHABLE: State
STATE_FINISHED: State
STATE_FAILED: State
STATE_KILLED: State
STATE_LOST: State
STATE_DROPPED: State
STATE_ERROR: State
STATE_UNPLACED: State
STATE_PREEMPTED: State

class Header(_message.Message):
    __slots__ = ("protocol_version", "clock", "heartbeat_s")
    PROTOCOL_VERSION_FIELD_NUMBER: _ClassVar[int]
    CLOCK_FIELD_NUMBER: _ClassVar[int]
    HEARTBEAT_S_FIELD_NUMBER: _ClassVar[int]
    protocol_version: int
    clock: Clock
    heartbeat_s: float
    def __init__(self, protocol_version: _Optional[int] = ..., clock: _Optional[_Union[Clock, _Mapping]] = ..., heartbeat_s: _Optional[float] = ...) -> None: ...

class Clock(_message.Message):
    __slots__ = ("started", "now_us", "speed")
    STARTED_FIELD_NUMBER: _ClassVar[int]
    NOW_US_FIELD_NUMBER: _ClassVar[int]
    SPEED_FIELD_NUMBER: _ClassVar[int]
    started: bool
    now_us: int
    speed: float
    def __init__(self, started: _Optional[bool] = ..., now_us: _Optional[int] = ..., speed: _Optional[float] = ...) -> None: ...

class Resources(_message.Message):
    __slots__ = ("cpus", "mem", "watts", "gpus", "other")
    class OtherEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    CPUS_FIELD_NUMBER: _ClassVar[int]
    MEM_FIELD_NUMBER: _ClassVar[int]
    WATTS_FIELD_NUMBER: _ClassVar[int]
    GPUS_FIELD_NUMBER: _ClassVar[int]
    OTHER_FIELD_NUMBER: _ClassVar[int]
    cpus: int
    mem: int
    watts: int
    gpus: _containers.RepeatedScalarFieldContainer[int]
    other: _containers.ScalarMap[str, int]
    def __init__(self, cpus: _Optional[int] = ..., mem: _Optional[int] = ..., watts: _Optional[int] = ..., gpus: _Optional[_Iterable[int]] = ..., other: _Optional[_Mapping[str, int]] = ...) -> None: ...

class DevicePower(_message.Message):
    __slots__ = ("gpu_idle_watts", "gpu_max_watts", "socket_idle_watts", "socket_max_watts", "cores_per_socket", "threads_per_core")
    GPU_IDLE_WATTS_FIELD_NUMBER: _ClassVar[int]
    GPU_MAX_WATTS_FIELD_NUMBER: _ClassVar[int]
    SOCKET_IDLE_WATTS_FIELD_NUMBER: _ClassVar[int]
    SOCKET_MAX_WATTS_FIELD_NUMBER: _ClassVar[int]
    CORES_PER_SOCKET_FIELD_NUMBER: _ClassVar[int]
    THREADS_PER_CORE_FIELD_NUMBER: _ClassVar[int]
    gpu_idle_watts: int
    gpu_max_watts: int
    socket_idle_watts: int
    socket_max_watts: int
    cores_per_socket: int
    threads_per_core: int
    def __init__(self, gpu_idle_watts: _Optional[int] = ..., gpu_max_watts: _Optional[int] = ..., socket_idle_watts: _Optional[int] = ..., socket_max_watts: _Optional[int] = ..., cores_per_socket: _Optional[int] = ..., threads_per_core: _Optional[int] = ...) -> None: ...

class AgentSpec(_message.Message):
    __slots__ = ("name", "cpus", "mem", "rank", "power_class", "watts", "idle_watts", "power_curve", "device_power", "sleep_after_us", "sleep_watts", "wake_time_us", "gpus", "gpu_model", "other", "attributes", "partitions", "price_per_hour", "instance_type", "spot", "exclusive", "exclusive_partitions", "cpu_step", "consumable_mem")
    class OtherEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    class AttributesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    CPUS_FIELD_NUMBER: _ClassVar[int]
    MEM_FIELD_NUMBER: _ClassVar[int]
    RANK_FIELD_NUMBER: _ClassVar[int]
    POWER_CLASS_FIELD_NUMBER: _ClassVar[int]
    WATTS_FIELD_NUMBER: _ClassVar[int]
    IDLE_WATTS_FIELD_NUMBER: _ClassVar[int]
    POWER_CURVE_FIELD_NUMBER: _ClassVar[int]
    DEVICE_POWER_FIELD_NUMBER: _ClassVar[int]
    SLEEP_AFTER_US_FIELD_NUMBER: _ClassVar[int]
    SLEEP_WATTS_FIELD_NUMBER: _ClassVar[int]
    WAKE_TIME_US_FIELD_NUMBER: _ClassVar[int]
    GPUS_FIELD_NUMBER: _ClassVar[int]
    GPU_MODEL_FIELD_NUMBER: _ClassVar[int]
    OTHER_FIELD_NUMBER: _ClassVar[int]
    ATTRIBUTES_FIELD_NUMBER: _ClassVar[int]
    PARTITIONS_FIELD_NUMBER: _ClassVar[int]
    PRICE_PER_HOUR_FIELD_NUMBER: _ClassVar[int]
    INSTANCE_TYPE_FIELD_NUMBER: _ClassVar[int]
    SPOT_FIELD_NUMBER: _ClassVar[int]
    EXCLUSIVE_FIELD_NUMBER: _ClassVar[int]
    EXCLUSIVE_PARTITIONS_FIELD_NUMBER: _ClassVar[int]
    CPU_STEP_FIELD_NUMBER: _ClassVar[int]
    CONSUMABLE_MEM_FIELD_NUMBER: _ClassVar[int]
    name: str
    cpus: int
    mem: int
    rank: int
    power_class: str
    watts: int
    idle_watts: int
    power_curve: _containers.RepeatedScalarFieldContainer[int]
    device_power: DevicePower
    sleep_after_us: int
    sleep_watts: int
    wake_time_us: int
    gpus: int
    gpu_model: str
    other: _containers.ScalarMap[str, int]
    attributes: _containers.ScalarMap[str, str]
    partitions: _containers.RepeatedScalarFieldContainer[str]
    price_per_hour: float
    instance_type: str
    spot: bool
    exclusive: bool
    exclusive_partitions: _containers.RepeatedScalarFieldContainer[str]
    cpu_step: int
    consumable_mem: bool
    def __init__(self, name: _Optional[str] = ..., cpus: _Optional[int] = ..., mem: _Optional[int] = ..., rank: _Optional[int] = ..., power_class: _Optional[str] = ..., watts: _Optional[int] = ..., idle_watts: _Optional[int] = ..., power_curve: _Optional[_Iterable[int]] = ..., device_power: _Optional[_Union[DevicePower, _Mapping]] = ..., sleep_after_us: _Optional[int] = ..., sleep_watts: _Optional[int] = ..., wake_time_us: _Optional[int] = ..., gpus: _Optional[int] = ..., gpu_model: _Optional[str] = ..., other: _Optional[_Mapping[str, int]] = ..., attributes: _Optional[_Mapping[str, str]] = ..., partitions: _Optional[_Iterable[str]] = ..., price_per_hour: _Optional[float] = ..., instance_type: _Optional[str] = ..., spot: _Optional[bool] = ..., exclusive: _Optional[bool] = ..., exclusive_partitions: _Optional[_Iterable[str]] = ..., cpu_step: _Optional[int] = ..., consumable_mem: _Optional[bool] = ...) -> None: ...

class Task(_message.Message):
    __slots__ = ("host", "resources", "duration_us", "units", "watts", "cores", "more_hosts", "phases", "environment")
    HOST_FIELD_NUMBER: _ClassVar[int]
    RESOURCES_FIELD_NUMBER: _ClassVar[int]
    DURATION_US_FIELD_NUMBER: _ClassVar[int]
    UNITS_FIELD_NUMBER: _ClassVar[int]
    WATTS_FIELD_NUMBER: _ClassVar[int]
    CORES_FIELD_NUMBER: _ClassVar[int]
    MORE_HOSTS_FIELD_NUMBER: _ClassVar[int]
    PHASES_FIELD_NUMBER: _ClassVar[int]
    ENVIRONMENT_FIELD_NUMBER: _ClassVar[int]
    host: str
    resources: Resources
    duration_us: int
    units: int
    watts: int
    cores: _containers.RepeatedScalarFieldContainer[int]
    more_hosts: _containers.RepeatedScalarFieldContainer[str]
    phases: _containers.RepeatedCompositeFieldContainer[Phase]
    environment: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, host: _Optional[str] = ..., resources: _Optional[_Union[Resources, _Mapping]] = ..., duration_us: _Optional[int] = ..., units: _Optional[int] = ..., watts: _Optional[int] = ..., cores: _Optional[_Iterable[int]] = ..., more_hosts: _Optional[_Iterable[str]] = ..., phases: _Optional[_Iterable[_Union[Phase, _Mapping]]] = ..., environment: _Optional[_Iterable[str]] = ...) -> None: ...

class Phase(_message.Message):
    __slots__ = ("duration_us", "watts", "cpu_use")
    DURATION_US_FIELD_NUMBER: _ClassVar[int]
    WATTS_FIELD_NUMBER: _ClassVar[int]
    CPU_USE_FIELD_NUMBER: _ClassVar[int]
    duration_us: int
    watts: int
    cpu_use: float
    def __init__(self, duration_us: _Optional[int] = ..., watts: _Optional[int] = ..., cpu_use: _Optional[float] = ...) -> None: ...

class Progress(_message.Message):
    __slots__ = ("work", "speed", "since_us")
    WORK_FIELD_NUMBER: _ClassVar[int]
    SPEED_FIELD_NUMBER: _ClassVar[int]
    SINCE_US_FIELD_NUMBER: _ClassVar[int]
    work: float
    speed: float
    since_us: int
    def __init__(self, work: _Optional[float] = ..., speed: _Optional[float] = ..., since_us: _Optional[int] = ...) -> None: ...

class Acknowledge(_message.Message):
    __slots__ = ("seq",)
    SEQ_FIELD_NUMBER: _ClassVar[int]
    seq: int
    def __init__(self, seq: _Optional[int] = ...) -> None: ...

class Refused(_message.Message):
    __slots__ = ("message",)
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    message: str
    def __init__(self, message: _Optional[str] = ...) -> None: ...

class Shutdown(_message.Message):
    __slots__ = ("reason", "message")
    REASON_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    reason: str
    message: str
    def __init__(self, reason: _Optional[str] = ..., message: _Optional[str] = ...) -> None: ...
