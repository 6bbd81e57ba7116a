"""The calls of Mesos's scheduler API, as far as they are heeded. Other fields are ignored, as Mesos would."""

from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct

DEEPEST = 64  # levels of nesting

Kind = TypeVar("Kind")
Int64 = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]


class Refusal(Exception):
    """An HTTP status, and the text of its body."""

    def __init__(self, status: int, text: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(text)
        self.status, self.headers = status, headers or {}


class Id(Struct):
    value: str


class Duration(Struct):
    nanoseconds: Int64


class KillPolicy(Struct):
    grace_period: Duration | None = None


class Capability(Struct):
    type: str = "UNKNOWN"


class FrameworkInfo(Struct):
    user: str
    name: str
    id: Id | None = None
    role: str | None = None
    roles: list[str] = []
    failover_timeout: float = 0.0
    checkpoint: bool = False
    hostname: str = ""
    webui_url: str = ""
    capabilities: list[Capability] = []


class Scalar(Struct):
    value: float


class Range(Struct):
    begin: int
    end: int


class Ranges(Struct):
    range: list[Range] = []


class AllocationInfo(Struct):
    role: str | None = None


class Resource(Struct):
    name: str
    type: str
    scalar: Scalar | None = None
    ranges: Ranges | None = None
    role: str = "*"
    allocation_info: AllocationInfo | None = None
    reservation: dict[str, Any] | None = None  # these are read only to be refused
    reservations: list[Any] = []
    disk: dict[str, Any] | None = None
    revocable: dict[str, Any] | None = None
    shared: dict[str, Any] | None = None


class Variable(Struct):
    name: str
    value: str | None = None  # a secret has none


class Environment(Struct):
    variables: list[Variable] = []


class Command(Struct):
    value: str | None = None
    shell: bool = True
    arguments: list[str] = []
    environment: Environment | None = None
    uris: list[Any] = []


class Docker(Struct):
    image: str


class ImageName(Struct):
    name: str


class Image(Struct):
    docker: ImageName | None = None
    appc: ImageName | None = None


class MesosContainer(Struct):
    image: Image | None = None


class Container(Struct):
    docker: Docker | None = None
    mesos: MesosContainer | None = None
    volumes: list[Any] = []

    @property
    def image(self) -> str:
        image = self.mesos.image if self.mesos else None
        named = (image.docker or image.appc) if image else None
        return named.name if named else self.docker.image if self.docker else ""


class Label(Struct):
    key: str
    value: str = ""


class Labels(Struct):
    labels: list[Label] = []


class TaskInfo(Struct):
    name: str
    task_id: Id
    agent_id: Id
    resources: list[Resource] = []
    command: Command | None = None
    executor: dict[str, Any] | None = None
    container: Container | None = None
    kill_policy: KillPolicy | None = None
    max_completion_time: Duration | None = None
    labels: Labels | None = None
    health_check: dict[str, Any] | None = None
    check: dict[str, Any] | None = None


class LaunchTasks(Struct):
    task_infos: list[TaskInfo] = []


class TaskGroup(Struct):
    tasks: list[TaskInfo] = []


class LaunchGroup(Struct):
    task_group: TaskGroup


class Operation(Struct):
    type: str
    launch: LaunchTasks | None = None
    launch_group: LaunchGroup | None = None


class Filters(Struct):
    refuse_seconds: float = 5.0


class Subscribe(Struct):
    framework_info: FrameworkInfo
    suppressed_roles: list[str] = []


class Accept(Struct):
    offer_ids: list[Id] = []
    operations: list[Operation] = []
    filters: Filters | None = None


class Decline(Struct):
    offer_ids: list[Id] = []
    filters: Filters | None = None


class Roles(Struct):
    roles: list[str] = []


class NamedTask(Struct):
    task_id: Id
    agent_id: Id | None = None
    kill_policy: KillPolicy | None = None


class Acknowledge(Struct):
    agent_id: Id
    task_id: Id
    uuid: Annotated[bytes, Meta(min_length=16, max_length=16)]


class Reconcile(Struct):
    tasks: list[NamedTask] = []


class ToExecutor(Struct):
    agent_id: Id
    executor_id: Id


class Call(Struct):
    type: str
    framework_id: Id | None = None
    subscribe: Subscribe | None = None
    update_framework: Subscribe | None = None
    accept: Accept | None = None
    decline: Decline | None = None
    revive: Roles | None = None
    suppress: Roles | None = None
    kill: NamedTask | None = None
    acknowledge: Acknowledge | None = None
    reconcile: Reconcile | None = None
    shutdown: ToExecutor | None = None
    message: ToExecutor | None = None
    request: dict[str, Any] | None = None
    accept_inverse_offers: dict[str, Any] | None = None
    decline_inverse_offers: dict[str, Any] | None = None
    acknowledge_operation_status: dict[str, Any] | None = None
    reconcile_operations: dict[str, Any] | None = None

    @property
    def payload(self) -> Any:
        return getattr(self, self.type.lower(), None)


class Weight(Struct):
    role: str
    weight: Annotated[float, Meta(ge=1e-9, le=1e9)]


CALL_TYPES = {"TEARDOWN", *(name.upper() for name in Call.__struct_fields__[2:])}
_NEED_NO_PAYLOAD = {"TEARDOWN", "REVIVE", "SUPPRESS"}


def read(body: bytes, kind: type[Kind]) -> Kind:
    """As Mesos does, it takes null for an absent field, and numbers in quotes."""
    try:
        document = msgspec.json.decode(body)
        if b"null" in body or body.count(b"{") + body.count(b"[") > DEEPEST:
            document = _without_nulls(document, DEEPEST)
        return msgspec.convert(document, kind, strict=False)
    except RecursionError:
        raise Refusal(400, f"Failed to parse body into JSON: it nests more than {DEEPEST} deep") from None
    except msgspec.ValidationError as error:
        raise Refusal(400, f"Failed to convert JSON into protobuf: {error}") from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise Refusal(400, f"Failed to parse body into JSON: {error}") from None


def read_call(body: bytes) -> Call:
    call = read(body, Call)
    if call.type == "UNKNOWN":
        raise Refusal(501, "Calls of type UNKNOWN are not implemented")
    if problem := _problem_with(call):
        raise Refusal(400, f"Failed to validate scheduler::Call: {problem}")
    return call


def _problem_with(call: Call) -> str:
    if call.type not in CALL_TYPES:
        return f"Expecting 'type' to be one of {', '.join(sorted(CALL_TYPES))}"
    if call.payload is None and call.type not in _NEED_NO_PAYLOAD:
        return f"Expecting '{call.type.lower()}' to be present"
    if call.type != "SUBSCRIBE" and call.framework_id is None:
        return "Expecting 'framework_id' to be present"
    if isinstance(call.payload, Subscribe):
        outer, inner = (
            each.value if each else "" for each in (call.framework_id, call.payload.framework_info.id)
        )
        if outer != inner:
            return f"'framework_id' differs from '{call.type.lower()}.framework_info.id'"
    for operation in call.payload.operations if call.type == "ACCEPT" else ():
        if operation.type not in ("LAUNCH", "LAUNCH_GROUP"):
            return (
                f"Operations of type {operation.type[:40]!r} are not supported: "
                "this master has no reservations, volumes or disks, and takes only LAUNCH"
            )
        if getattr(operation, operation.type.lower()) is None:
            return f"Expecting '{operation.type.lower()}' to be present"
    return ""


def problem_with_id(text: str) -> str:
    if not text:
        return "ID must not be empty"
    if len(text) > 255:
        return "ID must not be greater than 255 characters"
    if text in (".", ".."):
        return f"'{text}' is disallowed"
    if any(letter in "/\\\x7f" or letter < " " for letter in text):
        return f"{text!r} contains invalid characters"
    return ""


def problem_with_role(role: str) -> str:
    if len(role) > 255:
        return "A role must not be greater than 255 characters"
    odd = any(letter in "\\\x7f" or letter <= " " for letter in role)
    if role != "*" and (
        odd or any(part in ("", ".", "..", "*") or part[0] == "-" for part in role.split("/"))
    ):
        return f"Role {role!r} is invalid"
    return ""


def _without_nulls(node: Any, levels: int) -> Any:
    if type(node) is not dict and type(node) is not list:
        return node
    if not levels:
        raise RecursionError
    if type(node) is dict:
        return {key: _without_nulls(each, levels - 1) for key, each in node.items() if each is not None}
    return [_without_nulls(each, levels - 1) for each in node]
