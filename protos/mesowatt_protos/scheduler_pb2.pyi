# mypy: ignore-errors
from mesowatt_protos import common_pb2 as _common_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class TermsRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Terms(_message.Message):
    __slots__ = ("json",)
    JSON_FIELD_NUMBER: _ClassVar[int]
    json: bytes
    def __init__(self, json: _Optional[bytes] = ...) -> None: ...

class SchedulerCalls(_message.Message):
    __slots__ = ("header", "messages")
    HEADER_FIELD_NUMBER: _ClassVar[int]
    MESSAGES_FIELD_NUMBER: _ClassVar[int]
    header: _common_pb2.Header
    messages: _containers.RepeatedCompositeFieldContainer[SchedulerCall]
    def __init__(self, header: _Optional[_Union[_common_pb2.Header, _Mapping]] = ..., messages: _Optional[_Iterable[_Union[SchedulerCall, _Mapping]]] = ...) -> None: ...

class SchedulerCall(_message.Message):
    __slots__ = ("subscribe", "accept", "decline", "suppress", "revive", "kill", "reconcile", "request_caps", "request_instance", "report", "waiting", "done", "abort", "samples_heard", "request_power")
    SUBSCRIBE_FIELD_NUMBER: _ClassVar[int]
    ACCEPT_FIELD_NUMBER: _ClassVar[int]
    DECLINE_FIELD_NUMBER: _ClassVar[int]
    SUPPRESS_FIELD_NUMBER: _ClassVar[int]
    REVIVE_FIELD_NUMBER: _ClassVar[int]
    KILL_FIELD_NUMBER: _ClassVar[int]
    RECONCILE_FIELD_NUMBER: _ClassVar[int]
    REQUEST_CAPS_FIELD_NUMBER: _ClassVar[int]
    REQUEST_INSTANCE_FIELD_NUMBER: _ClassVar[int]
    REPORT_FIELD_NUMBER: _ClassVar[int]
    WAITING_FIELD_NUMBER: _ClassVar[int]
    DONE_FIELD_NUMBER: _ClassVar[int]
    ABORT_FIELD_NUMBER: _ClassVar[int]
    SAMPLES_HEARD_FIELD_NUMBER: _ClassVar[int]
    REQUEST_POWER_FIELD_NUMBER: _ClassVar[int]
    subscribe: Subscribe
    accept: Accept
    decline: Decline
    suppress: Suppress
    revive: Revive
    kill: Kill
    reconcile: Reconcile
    request_caps: RequestCaps
    request_instance: RequestInstance
    report: FrameworkReport
    waiting: Waiting
    done: Done
    abort: Abort
    samples_heard: SamplesHeard
    request_power: RequestPower
    def __init__(self, subscribe: _Optional[_Union[Subscribe, _Mapping]] = ..., accept: _Optional[_Union[Accept, _Mapping]] = ..., decline: _Optional[_Union[Decline, _Mapping]] = ..., suppress: _Optional[_Union[Suppress, _Mapping]] = ..., revive: _Optional[_Union[Revive, _Mapping]] = ..., kill: _Optional[_Union[Kill, _Mapping]] = ..., reconcile: _Optional[_Union[Reconcile, _Mapping]] = ..., request_caps: _Optional[_Union[RequestCaps, _Mapping]] = ..., request_instance: _Optional[_Union[RequestInstance, _Mapping]] = ..., report: _Optional[_Union[FrameworkReport, _Mapping]] = ..., waiting: _Optional[_Union[Waiting, _Mapping]] = ..., done: _Optional[_Union[Done, _Mapping]] = ..., abort: _Optional[_Union[Abort, _Mapping]] = ..., samples_heard: _Optional[_Union[SamplesHeard, _Mapping]] = ..., request_power: _Optional[_Union[RequestPower, _Mapping]] = ...) -> None: ...

class Subscribe(_message.Message):
    __slots__ = ("name", "policy", "role", "weight", "whole_pool", "watts_as_resource", "class_map_watts", "capper", "skipped", "epoch_s", "next_seq", "omit_starts", "warnings", "needs_samples", "fingerprint", "seed", "fill", "agents", "record", "remembers_offers", "watching", "preempts")
    NAME_FIELD_NUMBER: _ClassVar[int]
    POLICY_FIELD_NUMBER: _ClassVar[int]
    ROLE_FIELD_NUMBER: _ClassVar[int]
    WEIGHT_FIELD_NUMBER: _ClassVar[int]
    WHOLE_POOL_FIELD_NUMBER: _ClassVar[int]
    WATTS_AS_RESOURCE_FIELD_NUMBER: _ClassVar[int]
    CLASS_MAP_WATTS_FIELD_NUMBER: _ClassVar[int]
    CAPPER_FIELD_NUMBER: _ClassVar[int]
    SKIPPED_FIELD_NUMBER: _ClassVar[int]
    EPOCH_S_FIELD_NUMBER: _ClassVar[int]
    NEXT_SEQ_FIELD_NUMBER: _ClassVar[int]
    OMIT_STARTS_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    NEEDS_SAMPLES_FIELD_NUMBER: _ClassVar[int]
    FINGERPRINT_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    FILL_FIELD_NUMBER: _ClassVar[int]
    AGENTS_FIELD_NUMBER: _ClassVar[int]
    RECORD_FIELD_NUMBER: _ClassVar[int]
    REMEMBERS_OFFERS_FIELD_NUMBER: _ClassVar[int]
    WATCHING_FIELD_NUMBER: _ClassVar[int]
    PREEMPTS_FIELD_NUMBER: _ClassVar[int]
    name: str
    policy: str
    role: str
    weight: float
    whole_pool: bool
    watts_as_resource: bool
    class_map_watts: bool
    capper: str
    skipped: _containers.RepeatedCompositeFieldContainer[Skipped]
    epoch_s: float
    next_seq: int
    omit_starts: bool
    warnings: _containers.RepeatedScalarFieldContainer[str]
    needs_samples: bool
    fingerprint: str
    seed: int
    fill: float
    agents: _containers.RepeatedCompositeFieldContainer[_common_pb2.AgentSpec]
    record: str
    remembers_offers: bool
    watching: bool
    preempts: bool
    def __init__(self, name: _Optional[str] = ..., policy: _Optional[str] = ..., role: _Optional[str] = ..., weight: _Optional[float] = ..., whole_pool: _Optional[bool] = ..., watts_as_resource: _Optional[bool] = ..., class_map_watts: _Optional[bool] = ..., capper: _Optional[str] = ..., skipped: _Optional[_Iterable[_Union[Skipped, _Mapping]]] = ..., epoch_s: _Optional[float] = ..., next_seq: _Optional[int] = ..., omit_starts: _Optional[bool] = ..., warnings: _Optional[_Iterable[str]] = ..., needs_samples: _Optional[bool] = ..., fingerprint: _Optional[str] = ..., seed: _Optional[int] = ..., fill: _Optional[float] = ..., agents: _Optional[_Iterable[_Union[_common_pb2.AgentSpec, _Mapping]]] = ..., record: _Optional[str] = ..., remembers_offers: _Optional[bool] = ..., watching: _Optional[bool] = ..., preempts: _Optional[bool] = ...) -> None: ...

class Skipped(_message.Message):
    __slots__ = ("reason", "count", "cpu_seconds", "first_lines")
    REASON_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    CPU_SECONDS_FIELD_NUMBER: _ClassVar[int]
    FIRST_LINES_FIELD_NUMBER: _ClassVar[int]
    reason: str
    count: int
    cpu_seconds: float
    first_lines: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, reason: _Optional[str] = ..., count: _Optional[int] = ..., cpu_seconds: _Optional[float] = ..., first_lines: _Optional[_Iterable[int]] = ...) -> None: ...

class Accept(_message.Message):
    __slots__ = ("serial", "offer_ids", "launches", "keep", "refuse_us")
    SERIAL_FIELD_NUMBER: _ClassVar[int]
    OFFER_IDS_FIELD_NUMBER: _ClassVar[int]
    LAUNCHES_FIELD_NUMBER: _ClassVar[int]
    KEEP_FIELD_NUMBER: _ClassVar[int]
    REFUSE_US_FIELD_NUMBER: _ClassVar[int]
    serial: int
    offer_ids: _containers.RepeatedScalarFieldContainer[int]
    launches: _containers.RepeatedCompositeFieldContainer[Launch]
    keep: bool
    refuse_us: int
    def __init__(self, serial: _Optional[int] = ..., offer_ids: _Optional[_Iterable[int]] = ..., launches: _Optional[_Iterable[_Union[Launch, _Mapping]]] = ..., keep: _Optional[bool] = ..., refuse_us: _Optional[int] = ...) -> None: ...

class Launch(_message.Message):
    __slots__ = ("job", "kind", "tasks", "attempt", "submit_us", "exponent", "contention", "image", "cmd", "shape", "label", "burst", "coupled", "due_us", "group", "checkpoint_us", "contention_by_kind")
    class ContentionByKindEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    JOB_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    TASKS_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    SUBMIT_US_FIELD_NUMBER: _ClassVar[int]
    EXPONENT_FIELD_NUMBER: _ClassVar[int]
    CONTENTION_FIELD_NUMBER: _ClassVar[int]
    IMAGE_FIELD_NUMBER: _ClassVar[int]
    CMD_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    LABEL_FIELD_NUMBER: _ClassVar[int]
    BURST_FIELD_NUMBER: _ClassVar[int]
    COUPLED_FIELD_NUMBER: _ClassVar[int]
    DUE_US_FIELD_NUMBER: _ClassVar[int]
    GROUP_FIELD_NUMBER: _ClassVar[int]
    CHECKPOINT_US_FIELD_NUMBER: _ClassVar[int]
    CONTENTION_BY_KIND_FIELD_NUMBER: _ClassVar[int]
    job: str
    kind: str
    tasks: _containers.RepeatedCompositeFieldContainer[_common_pb2.Task]
    attempt: int
    submit_us: int
    exponent: float
    contention: float
    image: str
    cmd: str
    shape: int
    label: str
    burst: float
    coupled: bool
    due_us: int
    group: str
    checkpoint_us: int
    contention_by_kind: _containers.ScalarMap[str, float]
    def __init__(self, job: _Optional[str] = ..., kind: _Optional[str] = ..., tasks: _Optional[_Iterable[_Union[_common_pb2.Task, _Mapping]]] = ..., attempt: _Optional[int] = ..., submit_us: _Optional[int] = ..., exponent: _Optional[float] = ..., contention: _Optional[float] = ..., image: _Optional[str] = ..., cmd: _Optional[str] = ..., shape: _Optional[int] = ..., label: _Optional[str] = ..., burst: _Optional[float] = ..., coupled: _Optional[bool] = ..., due_us: _Optional[int] = ..., group: _Optional[str] = ..., checkpoint_us: _Optional[int] = ..., contention_by_kind: _Optional[_Mapping[str, float]] = ...) -> None: ...

class Decline(_message.Message):
    __slots__ = ("offer_ids", "refuse_us", "turn", "least_cpus")
    OFFER_IDS_FIELD_NUMBER: _ClassVar[int]
    REFUSE_US_FIELD_NUMBER: _ClassVar[int]
    TURN_FIELD_NUMBER: _ClassVar[int]
    LEAST_CPUS_FIELD_NUMBER: _ClassVar[int]
    offer_ids: _containers.RepeatedScalarFieldContainer[int]
    refuse_us: int
    turn: int
    least_cpus: int
    def __init__(self, offer_ids: _Optional[_Iterable[int]] = ..., refuse_us: _Optional[int] = ..., turn: _Optional[int] = ..., least_cpus: _Optional[int] = ...) -> None: ...

class Suppress(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Revive(_message.Message):
    __slots__ = ("keep_timed_filters", "demand")
    KEEP_TIMED_FILTERS_FIELD_NUMBER: _ClassVar[int]
    DEMAND_FIELD_NUMBER: _ClassVar[int]
    keep_timed_filters: bool
    demand: Demand
    def __init__(self, keep_timed_filters: _Optional[bool] = ..., demand: _Optional[_Union[Demand, _Mapping]] = ...) -> None: ...

class Demand(_message.Message):
    __slots__ = ("jobs", "least_cpus", "least_mem", "most_cpus", "most_mem")
    JOBS_FIELD_NUMBER: _ClassVar[int]
    LEAST_CPUS_FIELD_NUMBER: _ClassVar[int]
    LEAST_MEM_FIELD_NUMBER: _ClassVar[int]
    MOST_CPUS_FIELD_NUMBER: _ClassVar[int]
    MOST_MEM_FIELD_NUMBER: _ClassVar[int]
    jobs: int
    least_cpus: int
    least_mem: int
    most_cpus: int
    most_mem: int
    def __init__(self, jobs: _Optional[int] = ..., least_cpus: _Optional[int] = ..., least_mem: _Optional[int] = ..., most_cpus: _Optional[int] = ..., most_mem: _Optional[int] = ...) -> None: ...

class Kill(_message.Message):
    __slots__ = ("job", "attempt", "lost", "requeue", "by")
    JOB_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    LOST_FIELD_NUMBER: _ClassVar[int]
    REQUEUE_FIELD_NUMBER: _ClassVar[int]
    BY_FIELD_NUMBER: _ClassVar[int]
    job: str
    attempt: int
    lost: bool
    requeue: bool
    by: str
    def __init__(self, job: _Optional[str] = ..., attempt: _Optional[int] = ..., lost: _Optional[bool] = ..., requeue: _Optional[bool] = ..., by: _Optional[str] = ...) -> None: ...

class Reconcile(_message.Message):
    __slots__ = ("jobs",)
    JOBS_FIELD_NUMBER: _ClassVar[int]
    jobs: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, jobs: _Optional[_Iterable[str]] = ...) -> None: ...

class RequestCaps(_message.Message):
    __slots__ = ("shares",)
    class SharesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    SHARES_FIELD_NUMBER: _ClassVar[int]
    shares: _containers.ScalarMap[str, float]
    def __init__(self, shares: _Optional[_Mapping[str, float]] = ...) -> None: ...

class RequestInstance(_message.Message):
    __slots__ = ("serial", "instance_type", "spot")
    SERIAL_FIELD_NUMBER: _ClassVar[int]
    INSTANCE_TYPE_FIELD_NUMBER: _ClassVar[int]
    SPOT_FIELD_NUMBER: _ClassVar[int]
    serial: int
    instance_type: str
    spot: bool
    def __init__(self, serial: _Optional[int] = ..., instance_type: _Optional[str] = ..., spot: _Optional[bool] = ...) -> None: ...

class FrameworkReport(_message.Message):
    __slots__ = ("seq", "at_us", "submitted", "unplaced", "given_up", "switches", "figures", "released", "waiting", "limits")
    class FiguresEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    SEQ_FIELD_NUMBER: _ClassVar[int]
    AT_US_FIELD_NUMBER: _ClassVar[int]
    SUBMITTED_FIELD_NUMBER: _ClassVar[int]
    UNPLACED_FIELD_NUMBER: _ClassVar[int]
    GIVEN_UP_FIELD_NUMBER: _ClassVar[int]
    SWITCHES_FIELD_NUMBER: _ClassVar[int]
    FIGURES_FIELD_NUMBER: _ClassVar[int]
    RELEASED_FIELD_NUMBER: _ClassVar[int]
    WAITING_FIELD_NUMBER: _ClassVar[int]
    LIMITS_FIELD_NUMBER: _ClassVar[int]
    seq: int
    at_us: int
    submitted: _containers.RepeatedCompositeFieldContainer[JobSpec]
    unplaced: _containers.RepeatedCompositeFieldContainer[Unplaced]
    given_up: _containers.RepeatedCompositeFieldContainer[GivenUp]
    switches: _containers.RepeatedCompositeFieldContainer[Switch]
    figures: _containers.ScalarMap[str, float]
    released: _containers.RepeatedCompositeFieldContainer[Released]
    waiting: _containers.RepeatedCompositeFieldContainer[WaitReason]
    limits: _containers.RepeatedCompositeFieldContainer[Limit]
    def __init__(self, seq: _Optional[int] = ..., at_us: _Optional[int] = ..., submitted: _Optional[_Iterable[_Union[JobSpec, _Mapping]]] = ..., unplaced: _Optional[_Iterable[_Union[Unplaced, _Mapping]]] = ..., given_up: _Optional[_Iterable[_Union[GivenUp, _Mapping]]] = ..., switches: _Optional[_Iterable[_Union[Switch, _Mapping]]] = ..., figures: _Optional[_Mapping[str, float]] = ..., released: _Optional[_Iterable[_Union[Released, _Mapping]]] = ..., waiting: _Optional[_Iterable[_Union[WaitReason, _Mapping]]] = ..., limits: _Optional[_Iterable[_Union[Limit, _Mapping]]] = ...) -> None: ...

class Released(_message.Message):
    __slots__ = ("name", "at_us")
    NAME_FIELD_NUMBER: _ClassVar[int]
    AT_US_FIELD_NUMBER: _ClassVar[int]
    name: str
    at_us: int
    def __init__(self, name: _Optional[str] = ..., at_us: _Optional[int] = ...) -> None: ...

class WaitReason(_message.Message):
    __slots__ = ("name", "code", "detail", "blockers", "behind")
    NAME_FIELD_NUMBER: _ClassVar[int]
    CODE_FIELD_NUMBER: _ClassVar[int]
    DETAIL_FIELD_NUMBER: _ClassVar[int]
    BLOCKERS_FIELD_NUMBER: _ClassVar[int]
    BEHIND_FIELD_NUMBER: _ClassVar[int]
    name: str
    code: str
    detail: str
    blockers: _containers.RepeatedScalarFieldContainer[str]
    behind: str
    def __init__(self, name: _Optional[str] = ..., code: _Optional[str] = ..., detail: _Optional[str] = ..., blockers: _Optional[_Iterable[str]] = ..., behind: _Optional[str] = ...) -> None: ...

class Limit(_message.Message):
    __slots__ = ("name", "most", "per", "users", "accounts", "qos_names", "partitions")
    class MostEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    MOST_FIELD_NUMBER: _ClassVar[int]
    PER_FIELD_NUMBER: _ClassVar[int]
    USERS_FIELD_NUMBER: _ClassVar[int]
    ACCOUNTS_FIELD_NUMBER: _ClassVar[int]
    QOS_NAMES_FIELD_NUMBER: _ClassVar[int]
    PARTITIONS_FIELD_NUMBER: _ClassVar[int]
    name: str
    most: _containers.ScalarMap[str, float]
    per: str
    users: _containers.RepeatedScalarFieldContainer[str]
    accounts: _containers.RepeatedScalarFieldContainer[str]
    qos_names: _containers.RepeatedScalarFieldContainer[str]
    partitions: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, name: _Optional[str] = ..., most: _Optional[_Mapping[str, float]] = ..., per: _Optional[str] = ..., users: _Optional[_Iterable[str]] = ..., accounts: _Optional[_Iterable[str]] = ..., qos_names: _Optional[_Iterable[str]] = ..., partitions: _Optional[_Iterable[str]] = ...) -> None: ...

class JobSpec(_message.Message):
    __slots__ = ("name", "kind", "count", "numbered", "cpus", "mem", "other", "gpus", "gpu_share", "gpu_models", "units", "one_unit_per_host", "shapes", "host", "partitions", "submit_us", "duration_us", "estimate_us", "class_to_duration", "watts", "class_to_watts", "exponent", "contention", "image", "cmd", "recorded_wait_us", "burst", "coupled", "parts", "group", "timed_out", "user", "account", "qos", "labels", "priority", "deadline_us", "after", "think_us", "checkpoint_us", "phases", "contention_by_kind")
    class OtherEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    class ClassToDurationEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    class ClassToWattsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    class LabelsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class AfterEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class ContentionByKindEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    NUMBERED_FIELD_NUMBER: _ClassVar[int]
    CPUS_FIELD_NUMBER: _ClassVar[int]
    MEM_FIELD_NUMBER: _ClassVar[int]
    OTHER_FIELD_NUMBER: _ClassVar[int]
    GPUS_FIELD_NUMBER: _ClassVar[int]
    GPU_SHARE_FIELD_NUMBER: _ClassVar[int]
    GPU_MODELS_FIELD_NUMBER: _ClassVar[int]
    UNITS_FIELD_NUMBER: _ClassVar[int]
    ONE_UNIT_PER_HOST_FIELD_NUMBER: _ClassVar[int]
    SHAPES_FIELD_NUMBER: _ClassVar[int]
    HOST_FIELD_NUMBER: _ClassVar[int]
    PARTITIONS_FIELD_NUMBER: _ClassVar[int]
    SUBMIT_US_FIELD_NUMBER: _ClassVar[int]
    DURATION_US_FIELD_NUMBER: _ClassVar[int]
    ESTIMATE_US_FIELD_NUMBER: _ClassVar[int]
    CLASS_TO_DURATION_FIELD_NUMBER: _ClassVar[int]
    WATTS_FIELD_NUMBER: _ClassVar[int]
    CLASS_TO_WATTS_FIELD_NUMBER: _ClassVar[int]
    EXPONENT_FIELD_NUMBER: _ClassVar[int]
    CONTENTION_FIELD_NUMBER: _ClassVar[int]
    IMAGE_FIELD_NUMBER: _ClassVar[int]
    CMD_FIELD_NUMBER: _ClassVar[int]
    RECORDED_WAIT_US_FIELD_NUMBER: _ClassVar[int]
    BURST_FIELD_NUMBER: _ClassVar[int]
    COUPLED_FIELD_NUMBER: _ClassVar[int]
    PARTS_FIELD_NUMBER: _ClassVar[int]
    GROUP_FIELD_NUMBER: _ClassVar[int]
    TIMED_OUT_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    ACCOUNT_FIELD_NUMBER: _ClassVar[int]
    QOS_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    PRIORITY_FIELD_NUMBER: _ClassVar[int]
    DEADLINE_US_FIELD_NUMBER: _ClassVar[int]
    AFTER_FIELD_NUMBER: _ClassVar[int]
    THINK_US_FIELD_NUMBER: _ClassVar[int]
    CHECKPOINT_US_FIELD_NUMBER: _ClassVar[int]
    PHASES_FIELD_NUMBER: _ClassVar[int]
    CONTENTION_BY_KIND_FIELD_NUMBER: _ClassVar[int]
    name: str
    kind: str
    count: int
    numbered: bool
    cpus: int
    mem: int
    other: _containers.ScalarMap[str, int]
    gpus: int
    gpu_share: int
    gpu_models: _containers.RepeatedScalarFieldContainer[str]
    units: int
    one_unit_per_host: bool
    shapes: _containers.RepeatedCompositeFieldContainer[Shape]
    host: str
    partitions: _containers.RepeatedScalarFieldContainer[str]
    submit_us: int
    duration_us: int
    estimate_us: int
    class_to_duration: _containers.ScalarMap[str, int]
    watts: int
    class_to_watts: _containers.ScalarMap[str, int]
    exponent: float
    contention: float
    image: str
    cmd: str
    recorded_wait_us: int
    burst: float
    coupled: bool
    parts: _containers.RepeatedCompositeFieldContainer[Part]
    group: str
    timed_out: bool
    user: str
    account: str
    qos: str
    labels: _containers.ScalarMap[str, str]
    priority: float
    deadline_us: int
    after: _containers.ScalarMap[str, str]
    think_us: int
    checkpoint_us: int
    phases: _containers.RepeatedCompositeFieldContainer[_common_pb2.Phase]
    contention_by_kind: _containers.ScalarMap[str, float]
    def __init__(self, name: _Optional[str] = ..., kind: _Optional[str] = ..., count: _Optional[int] = ..., numbered: _Optional[bool] = ..., cpus: _Optional[int] = ..., mem: _Optional[int] = ..., other: _Optional[_Mapping[str, int]] = ..., gpus: _Optional[int] = ..., gpu_share: _Optional[int] = ..., gpu_models: _Optional[_Iterable[str]] = ..., units: _Optional[int] = ..., one_unit_per_host: _Optional[bool] = ..., shapes: _Optional[_Iterable[_Union[Shape, _Mapping]]] = ..., host: _Optional[str] = ..., partitions: _Optional[_Iterable[str]] = ..., submit_us: _Optional[int] = ..., duration_us: _Optional[int] = ..., estimate_us: _Optional[int] = ..., class_to_duration: _Optional[_Mapping[str, int]] = ..., watts: _Optional[int] = ..., class_to_watts: _Optional[_Mapping[str, int]] = ..., exponent: _Optional[float] = ..., contention: _Optional[float] = ..., image: _Optional[str] = ..., cmd: _Optional[str] = ..., recorded_wait_us: _Optional[int] = ..., burst: _Optional[float] = ..., coupled: _Optional[bool] = ..., parts: _Optional[_Iterable[_Union[Part, _Mapping]]] = ..., group: _Optional[str] = ..., timed_out: _Optional[bool] = ..., user: _Optional[str] = ..., account: _Optional[str] = ..., qos: _Optional[str] = ..., labels: _Optional[_Mapping[str, str]] = ..., priority: _Optional[float] = ..., deadline_us: _Optional[int] = ..., after: _Optional[_Mapping[str, str]] = ..., think_us: _Optional[int] = ..., checkpoint_us: _Optional[int] = ..., phases: _Optional[_Iterable[_Union[_common_pb2.Phase, _Mapping]]] = ..., contention_by_kind: _Optional[_Mapping[str, float]] = ...) -> None: ...

class Part(_message.Message):
    __slots__ = ("units", "cpus", "mem", "gpus", "duration_us")
    UNITS_FIELD_NUMBER: _ClassVar[int]
    CPUS_FIELD_NUMBER: _ClassVar[int]
    MEM_FIELD_NUMBER: _ClassVar[int]
    GPUS_FIELD_NUMBER: _ClassVar[int]
    DURATION_US_FIELD_NUMBER: _ClassVar[int]
    units: int
    cpus: int
    mem: int
    gpus: int
    duration_us: int
    def __init__(self, units: _Optional[int] = ..., cpus: _Optional[int] = ..., mem: _Optional[int] = ..., gpus: _Optional[int] = ..., duration_us: _Optional[int] = ...) -> None: ...

class Shape(_message.Message):
    __slots__ = ("cpus", "gpus", "duration_us")
    CPUS_FIELD_NUMBER: _ClassVar[int]
    GPUS_FIELD_NUMBER: _ClassVar[int]
    DURATION_US_FIELD_NUMBER: _ClassVar[int]
    cpus: int
    gpus: int
    duration_us: int
    def __init__(self, cpus: _Optional[int] = ..., gpus: _Optional[int] = ..., duration_us: _Optional[int] = ...) -> None: ...

class Unplaced(_message.Message):
    __slots__ = ("name", "reason", "jobs", "up_to")
    NAME_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    JOBS_FIELD_NUMBER: _ClassVar[int]
    UP_TO_FIELD_NUMBER: _ClassVar[int]
    name: str
    reason: str
    jobs: _containers.RepeatedScalarFieldContainer[str]
    up_to: int
    def __init__(self, name: _Optional[str] = ..., reason: _Optional[str] = ..., jobs: _Optional[_Iterable[str]] = ..., up_to: _Optional[int] = ...) -> None: ...

class GivenUp(_message.Message):
    __slots__ = ("job", "reason")
    JOB_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    job: str
    reason: str
    def __init__(self, job: _Optional[str] = ..., reason: _Optional[str] = ...) -> None: ...

class Switch(_message.Message):
    __slots__ = ("policy", "window")
    POLICY_FIELD_NUMBER: _ClassVar[int]
    WINDOW_FIELD_NUMBER: _ClassVar[int]
    policy: str
    window: int
    def __init__(self, policy: _Optional[str] = ..., window: _Optional[int] = ...) -> None: ...

class Waiting(_message.Message):
    __slots__ = ("last_offer_id",)
    LAST_OFFER_ID_FIELD_NUMBER: _ClassVar[int]
    last_offer_id: int
    def __init__(self, last_offer_id: _Optional[int] = ...) -> None: ...

class Done(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Abort(_message.Message):
    __slots__ = ("message",)
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    message: str
    def __init__(self, message: _Optional[str] = ...) -> None: ...

class SamplesHeard(_message.Message):
    __slots__ = ("unheard",)
    UNHEARD_FIELD_NUMBER: _ClassVar[int]
    unheard: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, unheard: _Optional[_Iterable[str]] = ...) -> None: ...

class RequestPower(_message.Message):
    __slots__ = ("serial", "caps", "sleep", "wake")
    class CapsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    SERIAL_FIELD_NUMBER: _ClassVar[int]
    CAPS_FIELD_NUMBER: _ClassVar[int]
    SLEEP_FIELD_NUMBER: _ClassVar[int]
    WAKE_FIELD_NUMBER: _ClassVar[int]
    serial: int
    caps: _containers.ScalarMap[str, float]
    sleep: _containers.RepeatedScalarFieldContainer[str]
    wake: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, serial: _Optional[int] = ..., caps: _Optional[_Mapping[str, float]] = ..., sleep: _Optional[_Iterable[str]] = ..., wake: _Optional[_Iterable[str]] = ...) -> None: ...

class SchedulerEvents(_message.Message):
    __slots__ = ("header", "messages")
    HEADER_FIELD_NUMBER: _ClassVar[int]
    MESSAGES_FIELD_NUMBER: _ClassVar[int]
    header: _common_pb2.Header
    messages: _containers.RepeatedCompositeFieldContainer[SchedulerEvent]
    def __init__(self, header: _Optional[_Union[_common_pb2.Header, _Mapping]] = ..., messages: _Optional[_Iterable[_Union[SchedulerEvent, _Mapping]]] = ...) -> None: ...

class SchedulerEvent(_message.Message):
    __slots__ = ("subscribed", "offers", "rescind", "job_updates", "agent_added", "agent_removed", "instance_denied", "sharing", "stalled", "acknowledge", "refused", "shutdown", "power_news")
    SUBSCRIBED_FIELD_NUMBER: _ClassVar[int]
    OFFERS_FIELD_NUMBER: _ClassVar[int]
    RESCIND_FIELD_NUMBER: _ClassVar[int]
    JOB_UPDATES_FIELD_NUMBER: _ClassVar[int]
    AGENT_ADDED_FIELD_NUMBER: _ClassVar[int]
    AGENT_REMOVED_FIELD_NUMBER: _ClassVar[int]
    INSTANCE_DENIED_FIELD_NUMBER: _ClassVar[int]
    SHARING_FIELD_NUMBER: _ClassVar[int]
    STALLED_FIELD_NUMBER: _ClassVar[int]
    ACKNOWLEDGE_FIELD_NUMBER: _ClassVar[int]
    REFUSED_FIELD_NUMBER: _ClassVar[int]
    SHUTDOWN_FIELD_NUMBER: _ClassVar[int]
    POWER_NEWS_FIELD_NUMBER: _ClassVar[int]
    subscribed: Subscribed
    offers: Offers
    rescind: Rescind
    job_updates: JobUpdates
    agent_added: AgentAdded
    agent_removed: AgentRemoved
    instance_denied: InstanceDenied
    sharing: Sharing
    stalled: Stalled
    acknowledge: _common_pb2.Acknowledge
    refused: _common_pb2.Refused
    shutdown: _common_pb2.Shutdown
    power_news: PowerNews
    def __init__(self, subscribed: _Optional[_Union[Subscribed, _Mapping]] = ..., offers: _Optional[_Union[Offers, _Mapping]] = ..., rescind: _Optional[_Union[Rescind, _Mapping]] = ..., job_updates: _Optional[_Union[JobUpdates, _Mapping]] = ..., agent_added: _Optional[_Union[AgentAdded, _Mapping]] = ..., agent_removed: _Optional[_Union[AgentRemoved, _Mapping]] = ..., instance_denied: _Optional[_Union[InstanceDenied, _Mapping]] = ..., sharing: _Optional[_Union[Sharing, _Mapping]] = ..., stalled: _Optional[_Union[Stalled, _Mapping]] = ..., acknowledge: _Optional[_Union[_common_pb2.Acknowledge, _Mapping]] = ..., refused: _Optional[_Union[_common_pb2.Refused, _Mapping]] = ..., shutdown: _Optional[_Union[_common_pb2.Shutdown, _Mapping]] = ..., power_news: _Optional[_Union[PowerNews, _Mapping]] = ...) -> None: ...

class Subscribed(_message.Message):
    __slots__ = ("agents", "elastic", "shared", "budget_watts", "caps", "jobs", "live", "unplaced", "live_run", "power", "tariffs", "budgets")
    class CapsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    AGENTS_FIELD_NUMBER: _ClassVar[int]
    ELASTIC_FIELD_NUMBER: _ClassVar[int]
    SHARED_FIELD_NUMBER: _ClassVar[int]
    BUDGET_WATTS_FIELD_NUMBER: _ClassVar[int]
    CAPS_FIELD_NUMBER: _ClassVar[int]
    JOBS_FIELD_NUMBER: _ClassVar[int]
    LIVE_FIELD_NUMBER: _ClassVar[int]
    UNPLACED_FIELD_NUMBER: _ClassVar[int]
    LIVE_RUN_FIELD_NUMBER: _ClassVar[int]
    POWER_FIELD_NUMBER: _ClassVar[int]
    TARIFFS_FIELD_NUMBER: _ClassVar[int]
    BUDGETS_FIELD_NUMBER: _ClassVar[int]
    agents: _containers.RepeatedCompositeFieldContainer[_common_pb2.AgentSpec]
    elastic: Elastic
    shared: bool
    budget_watts: int
    caps: _containers.ScalarMap[str, float]
    jobs: _containers.RepeatedCompositeFieldContainer[JobUpdate]
    live: _containers.RepeatedCompositeFieldContainer[LiveJob]
    unplaced: _containers.RepeatedCompositeFieldContainer[Unplaced]
    live_run: bool
    power: PowerNews
    tariffs: _containers.RepeatedCompositeFieldContainer[Series]
    budgets: _containers.RepeatedCompositeFieldContainer[Series]
    def __init__(self, agents: _Optional[_Iterable[_Union[_common_pb2.AgentSpec, _Mapping]]] = ..., elastic: _Optional[_Union[Elastic, _Mapping]] = ..., shared: _Optional[bool] = ..., budget_watts: _Optional[int] = ..., caps: _Optional[_Mapping[str, float]] = ..., jobs: _Optional[_Iterable[_Union[JobUpdate, _Mapping]]] = ..., live: _Optional[_Iterable[_Union[LiveJob, _Mapping]]] = ..., unplaced: _Optional[_Iterable[_Union[Unplaced, _Mapping]]] = ..., live_run: _Optional[bool] = ..., power: _Optional[_Union[PowerNews, _Mapping]] = ..., tariffs: _Optional[_Iterable[_Union[Series, _Mapping]]] = ..., budgets: _Optional[_Iterable[_Union[Series, _Mapping]]] = ...) -> None: ...

class PowerNews(_message.Message):
    __slots__ = ("at_us", "energy_j", "watts", "draws", "hosts", "seen", "offer_id")
    class DrawsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    AT_US_FIELD_NUMBER: _ClassVar[int]
    ENERGY_J_FIELD_NUMBER: _ClassVar[int]
    WATTS_FIELD_NUMBER: _ClassVar[int]
    DRAWS_FIELD_NUMBER: _ClassVar[int]
    HOSTS_FIELD_NUMBER: _ClassVar[int]
    SEEN_FIELD_NUMBER: _ClassVar[int]
    OFFER_ID_FIELD_NUMBER: _ClassVar[int]
    at_us: int
    energy_j: float
    watts: int
    draws: _containers.ScalarMap[str, int]
    hosts: _containers.RepeatedCompositeFieldContainer[HostPower]
    seen: int
    offer_id: int
    def __init__(self, at_us: _Optional[int] = ..., energy_j: _Optional[float] = ..., watts: _Optional[int] = ..., draws: _Optional[_Mapping[str, int]] = ..., hosts: _Optional[_Iterable[_Union[HostPower, _Mapping]]] = ..., seen: _Optional[int] = ..., offer_id: _Optional[int] = ...) -> None: ...

class HostPower(_message.Message):
    __slots__ = ("host", "cap", "own_cap", "others_cap", "asleep", "pending", "ready_us", "others_demand")
    HOST_FIELD_NUMBER: _ClassVar[int]
    CAP_FIELD_NUMBER: _ClassVar[int]
    OWN_CAP_FIELD_NUMBER: _ClassVar[int]
    OTHERS_CAP_FIELD_NUMBER: _ClassVar[int]
    ASLEEP_FIELD_NUMBER: _ClassVar[int]
    PENDING_FIELD_NUMBER: _ClassVar[int]
    READY_US_FIELD_NUMBER: _ClassVar[int]
    OTHERS_DEMAND_FIELD_NUMBER: _ClassVar[int]
    host: str
    cap: float
    own_cap: float
    others_cap: float
    asleep: bool
    pending: bool
    ready_us: int
    others_demand: int
    def __init__(self, host: _Optional[str] = ..., cap: _Optional[float] = ..., own_cap: _Optional[float] = ..., others_cap: _Optional[float] = ..., asleep: _Optional[bool] = ..., pending: _Optional[bool] = ..., ready_us: _Optional[int] = ..., others_demand: _Optional[int] = ...) -> None: ...

class Series(_message.Message):
    __slots__ = ("name", "times_us", "values", "until_us", "attribute")
    NAME_FIELD_NUMBER: _ClassVar[int]
    TIMES_US_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    UNTIL_US_FIELD_NUMBER: _ClassVar[int]
    ATTRIBUTE_FIELD_NUMBER: _ClassVar[int]
    name: str
    times_us: _containers.RepeatedScalarFieldContainer[int]
    values: _containers.RepeatedScalarFieldContainer[float]
    until_us: int
    attribute: str
    def __init__(self, name: _Optional[str] = ..., times_us: _Optional[_Iterable[int]] = ..., values: _Optional[_Iterable[float]] = ..., until_us: _Optional[int] = ..., attribute: _Optional[str] = ...) -> None: ...

class Elastic(_message.Message):
    __slots__ = ("types", "boot_us", "idle_timeout_us", "batch_interval_us", "spot_below_us", "share", "hyperthreading", "max_instances", "burst_after_us", "spot_interruptions_per_hour", "commitments", "region", "priced_on")
    class CommitmentsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    TYPES_FIELD_NUMBER: _ClassVar[int]
    BOOT_US_FIELD_NUMBER: _ClassVar[int]
    IDLE_TIMEOUT_US_FIELD_NUMBER: _ClassVar[int]
    BATCH_INTERVAL_US_FIELD_NUMBER: _ClassVar[int]
    SPOT_BELOW_US_FIELD_NUMBER: _ClassVar[int]
    SHARE_FIELD_NUMBER: _ClassVar[int]
    HYPERTHREADING_FIELD_NUMBER: _ClassVar[int]
    MAX_INSTANCES_FIELD_NUMBER: _ClassVar[int]
    BURST_AFTER_US_FIELD_NUMBER: _ClassVar[int]
    SPOT_INTERRUPTIONS_PER_HOUR_FIELD_NUMBER: _ClassVar[int]
    COMMITMENTS_FIELD_NUMBER: _ClassVar[int]
    REGION_FIELD_NUMBER: _ClassVar[int]
    PRICED_ON_FIELD_NUMBER: _ClassVar[int]
    types: _containers.RepeatedCompositeFieldContainer[InstanceType]
    boot_us: int
    idle_timeout_us: int
    batch_interval_us: int
    spot_below_us: int
    share: bool
    hyperthreading: bool
    max_instances: int
    burst_after_us: int
    spot_interruptions_per_hour: float
    commitments: _containers.ScalarMap[str, float]
    region: str
    priced_on: str
    def __init__(self, types: _Optional[_Iterable[_Union[InstanceType, _Mapping]]] = ..., boot_us: _Optional[int] = ..., idle_timeout_us: _Optional[int] = ..., batch_interval_us: _Optional[int] = ..., spot_below_us: _Optional[int] = ..., share: _Optional[bool] = ..., hyperthreading: _Optional[bool] = ..., max_instances: _Optional[int] = ..., burst_after_us: _Optional[int] = ..., spot_interruptions_per_hour: _Optional[float] = ..., commitments: _Optional[_Mapping[str, float]] = ..., region: _Optional[str] = ..., priced_on: _Optional[str] = ...) -> None: ...

class InstanceType(_message.Message):
    __slots__ = ("name", "cores", "mem", "on_demand", "threads_per_core", "spot", "family_plan", "cross_family_plan", "gpus", "gpu_model", "watts", "idle_watts")
    NAME_FIELD_NUMBER: _ClassVar[int]
    CORES_FIELD_NUMBER: _ClassVar[int]
    MEM_FIELD_NUMBER: _ClassVar[int]
    ON_DEMAND_FIELD_NUMBER: _ClassVar[int]
    THREADS_PER_CORE_FIELD_NUMBER: _ClassVar[int]
    SPOT_FIELD_NUMBER: _ClassVar[int]
    FAMILY_PLAN_FIELD_NUMBER: _ClassVar[int]
    CROSS_FAMILY_PLAN_FIELD_NUMBER: _ClassVar[int]
    GPUS_FIELD_NUMBER: _ClassVar[int]
    GPU_MODEL_FIELD_NUMBER: _ClassVar[int]
    WATTS_FIELD_NUMBER: _ClassVar[int]
    IDLE_WATTS_FIELD_NUMBER: _ClassVar[int]
    name: str
    cores: int
    mem: int
    on_demand: float
    threads_per_core: int
    spot: float
    family_plan: float
    cross_family_plan: float
    gpus: int
    gpu_model: str
    watts: int
    idle_watts: int
    def __init__(self, name: _Optional[str] = ..., cores: _Optional[int] = ..., mem: _Optional[int] = ..., on_demand: _Optional[float] = ..., threads_per_core: _Optional[int] = ..., spot: _Optional[float] = ..., family_plan: _Optional[float] = ..., cross_family_plan: _Optional[float] = ..., gpus: _Optional[int] = ..., gpu_model: _Optional[str] = ..., watts: _Optional[int] = ..., idle_watts: _Optional[int] = ...) -> None: ...

class LiveJob(_message.Message):
    __slots__ = ("job", "launched_us", "tasks")
    JOB_FIELD_NUMBER: _ClassVar[int]
    LAUNCHED_US_FIELD_NUMBER: _ClassVar[int]
    TASKS_FIELD_NUMBER: _ClassVar[int]
    job: str
    launched_us: int
    tasks: _containers.RepeatedCompositeFieldContainer[_common_pb2.Task]
    def __init__(self, job: _Optional[str] = ..., launched_us: _Optional[int] = ..., tasks: _Optional[_Iterable[_Union[_common_pb2.Task, _Mapping]]] = ...) -> None: ...

class Offers(_message.Message):
    __slots__ = ("offers", "due_us", "turn", "gone", "afresh", "cut_to")
    OFFERS_FIELD_NUMBER: _ClassVar[int]
    DUE_US_FIELD_NUMBER: _ClassVar[int]
    TURN_FIELD_NUMBER: _ClassVar[int]
    GONE_FIELD_NUMBER: _ClassVar[int]
    AFRESH_FIELD_NUMBER: _ClassVar[int]
    CUT_TO_FIELD_NUMBER: _ClassVar[int]
    offers: _containers.RepeatedCompositeFieldContainer[Offer]
    due_us: int
    turn: int
    gone: _containers.RepeatedScalarFieldContainer[str]
    afresh: bool
    cut_to: Demand
    def __init__(self, offers: _Optional[_Iterable[_Union[Offer, _Mapping]]] = ..., due_us: _Optional[int] = ..., turn: _Optional[int] = ..., gone: _Optional[_Iterable[str]] = ..., afresh: _Optional[bool] = ..., cut_to: _Optional[_Union[Demand, _Mapping]] = ...) -> None: ...

class Offer(_message.Message):
    __slots__ = ("id", "host", "resources")
    ID_FIELD_NUMBER: _ClassVar[int]
    HOST_FIELD_NUMBER: _ClassVar[int]
    RESOURCES_FIELD_NUMBER: _ClassVar[int]
    id: int
    host: str
    resources: _common_pb2.Resources
    def __init__(self, id: _Optional[int] = ..., host: _Optional[str] = ..., resources: _Optional[_Union[_common_pb2.Resources, _Mapping]] = ...) -> None: ...

class Rescind(_message.Message):
    __slots__ = ("offer_ids",)
    OFFER_IDS_FIELD_NUMBER: _ClassVar[int]
    offer_ids: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, offer_ids: _Optional[_Iterable[int]] = ...) -> None: ...

class JobUpdates(_message.Message):
    __slots__ = ("updates",)
    UPDATES_FIELD_NUMBER: _ClassVar[int]
    updates: _containers.RepeatedCompositeFieldContainer[JobUpdate]
    def __init__(self, updates: _Optional[_Iterable[_Union[JobUpdate, _Mapping]]] = ...) -> None: ...

class JobUpdate(_message.Message):
    __slots__ = ("job", "attempt", "state", "reason", "ended_parts", "losses", "launched_us", "ended_us", "done", "progress", "preempting")
    JOB_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    ENDED_PARTS_FIELD_NUMBER: _ClassVar[int]
    LOSSES_FIELD_NUMBER: _ClassVar[int]
    LAUNCHED_US_FIELD_NUMBER: _ClassVar[int]
    ENDED_US_FIELD_NUMBER: _ClassVar[int]
    DONE_FIELD_NUMBER: _ClassVar[int]
    PROGRESS_FIELD_NUMBER: _ClassVar[int]
    PREEMPTING_FIELD_NUMBER: _ClassVar[int]
    job: str
    attempt: int
    state: _common_pb2.State
    reason: str
    ended_parts: _containers.RepeatedScalarFieldContainer[int]
    losses: int
    launched_us: int
    ended_us: int
    done: float
    progress: _common_pb2.Progress
    preempting: bool
    def __init__(self, job: _Optional[str] = ..., attempt: _Optional[int] = ..., state: _Optional[_Union[_common_pb2.State, str]] = ..., reason: _Optional[str] = ..., ended_parts: _Optional[_Iterable[int]] = ..., losses: _Optional[int] = ..., launched_us: _Optional[int] = ..., ended_us: _Optional[int] = ..., done: _Optional[float] = ..., progress: _Optional[_Union[_common_pb2.Progress, _Mapping]] = ..., preempting: _Optional[bool] = ...) -> None: ...

class AgentAdded(_message.Message):
    __slots__ = ("agent", "ready_us", "request")
    AGENT_FIELD_NUMBER: _ClassVar[int]
    READY_US_FIELD_NUMBER: _ClassVar[int]
    REQUEST_FIELD_NUMBER: _ClassVar[int]
    agent: _common_pb2.AgentSpec
    ready_us: int
    request: int
    def __init__(self, agent: _Optional[_Union[_common_pb2.AgentSpec, _Mapping]] = ..., ready_us: _Optional[int] = ..., request: _Optional[int] = ...) -> None: ...

class AgentRemoved(_message.Message):
    __slots__ = ("host", "offer_id")
    HOST_FIELD_NUMBER: _ClassVar[int]
    OFFER_ID_FIELD_NUMBER: _ClassVar[int]
    host: str
    offer_id: int
    def __init__(self, host: _Optional[str] = ..., offer_id: _Optional[int] = ...) -> None: ...

class InstanceDenied(_message.Message):
    __slots__ = ("request", "reason")
    REQUEST_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    request: int
    reason: str
    def __init__(self, request: _Optional[int] = ..., reason: _Optional[str] = ...) -> None: ...

class Sharing(_message.Message):
    __slots__ = ("shared",)
    SHARED_FIELD_NUMBER: _ClassVar[int]
    shared: bool
    def __init__(self, shared: _Optional[bool] = ...) -> None: ...

class Stalled(_message.Message):
    __slots__ = ("unreachable",)
    UNREACHABLE_FIELD_NUMBER: _ClassVar[int]
    unreachable: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, unreachable: _Optional[_Iterable[str]] = ...) -> None: ...
