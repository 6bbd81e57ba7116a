"""All that a master or a group of agents needs to start, in a form that can be stored or sent."""

import secrets
from pathlib import Path
from types import GenericAlias

import msgspec
from msgspec.structs import replace

from mesowatt.launch.http import HttpPlan
from mesowatt.launch.locate import credentials_in
from mesowatt.launch.terms import Terms
from mesowatt.options import Options
from mesowatt.run_files import LIVE
from mesowatt.telemetry.broker import Broker
from mesowatt_core.cluster import AgentSpec
from mesowatt_core.errors import InputError
from mesowatt_core.events import Event, any_event_type
from mesowatt_core.version import AGENT_PROTOCOL_VERSION, VERSION
from mesowatt_master.config import MasterConfig
from mesowatt_protos.access import Credentials

PLAN_FILE = "plan.json"
SHORTEST_SILENCE_US = 500_000


class MasterPlan(msgspec.Struct, kw_only=True):
    config: MasterConfig
    listen: str
    log_level: str
    credentials: str | None = None  # a folder; otherwise they are the run's own, or the user's
    insecure: bool = False
    terms: Terms | None = None  # this and the next are of a master that is started by hand
    options: Options | None = None
    http: HttpPlan | None = None
    run_id: str = ""  # drawn when it is saved; samples carry it

    def __post_init__(self) -> None:
        if self.config.unreachable_after_us < SHORTEST_SILENCE_US:
            raise InputError("--unreachable-after: must be 0.5 or more in a live run")

    @staticmethod
    def is_in(run: Path) -> bool:
        """Whether the folder holds a live run that has not ended."""
        return (run / LIVE / PLAN_FILE).is_file()

    def save(self, run: Path) -> None:
        (run / LIVE).mkdir(mode=0o700, exist_ok=True)
        bare = replace(self, config=replace(self.config, preamble=()), run_id=secrets.token_hex(8))
        (run / LIVE / PLAN_FILE).touch(0o600)
        (run / LIVE / PLAN_FILE).write_bytes(msgspec.json.encode([bare, self.config.preamble]))

    @classmethod
    def load(cls, run: Path) -> "MasterPlan":
        path = run / LIVE / PLAN_FILE
        if not cls.is_in(run):
            raise InputError(f"{run}: there is no unfinished live run in that folder")
        stored = GenericAlias(tuple, (cls, GenericAlias(tuple, (any_event_type(), ...))))
        try:
            both: tuple[MasterPlan, tuple[Event, ...]] = msgspec.json.decode(path.read_bytes(), type=stored)
        except msgspec.DecodeError as error:
            raise InputError(f"{path}: {error}") from None
        plan, preamble = both
        plan.config.preamble = preamble
        return plan

    def read_credentials(self, run: Path) -> Credentials:
        return credentials_in(run, self.credentials, self.insecure, with_key=True)


class Versions(msgspec.Struct, kw_only=True):
    """What every version of Mesowatt can read of another's plan."""

    protocol_version: int = AGENT_PROTOCOL_VERSION
    version: str = VERSION


class GroupPlan(Versions, kw_only=True):
    agents: list[AgentSpec]
    hosts_instances: bool = False
    master: str = ""  # with a wildcard for its host: wherever the SSH connection came from
    token: str = ""
    certificate: str = ""
    broker: Broker | None = None
    log: str | None = None  # None: `run` keeps it
    log_level: str = "info"
    private: bool = True  # unless the workload is known to be open to all
    warnings: tuple[str, ...] = ()  # for the trace

    @classmethod
    def read(cls, line: bytes) -> "GroupPlan":
        try:
            theirs = msgspec.json.decode(line, type=Versions)
            if theirs.protocol_version != AGENT_PROTOCOL_VERSION:
                raise InputError(
                    f"its Mesowatt {VERSION} speaks protocol version {AGENT_PROTOCOL_VERSION}, "
                    f"and the master's {theirs.version} speaks {theirs.protocol_version}"
                )
            return msgspec.json.decode(line, type=cls)
        except msgspec.DecodeError as error:
            raise InputError(f"--supervised is for `mesowatt run`, which sends a plan: {error}") from None
