"""The options that only live runs have."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields

from msgspec.structs import replace

from mesowatt.launch.host_options import HostOptions
from mesowatt.options import Options, option
from mesowatt.telemetry.options import TelemetryOptions
from mesowatt_core.cluster import AgentSpec
from mesowatt_core.errors import InputError
from mesowatt_core.units import micros
from mesowatt_master.config import MasterConfig

FASTEST = 1e6
EMULATED_ONLY = "--insecure is for emulated agents only: --executor process and --power-meter need TLS"

# How the options of a run are divided between components that are started by hand.
_MASTER_ALONE = {"until", "allocation_interval", "offer_timeout", "unreachable_after"}
_MASTER_ALONE |= {"carbon", "carbon_column", "electricity_price", "price_column", "start_time"}
_MASTER_ALONE |= {"carbon_unit", "price_unit", "pue", "pue_column"}
_MASTER_ALONE |= {"measured", "measured_column", "measured_window"}
_BOTH = {"capper", "seed", "set", "timezone", "log_level"}
NOT_FOR_MASTER = {field.name for field in fields(Options)} - _MASTER_ALONE - _BOTH
NOT_FOR_FRAMEWORK = _MASTER_ALONE | {"fault", "trace"}


@dataclass(frozen=True, kw_only=True)
class ServerOptions:
    """How a master keeps time and is reached."""

    speed: float = option(1.0, "Seconds of the run for each second of the wall clock.", "X")
    listen: str | None = option(None, "The master's address. Port 0 picks a free one.", "HOST:PORT")
    http: str | None = option(None, "Also serve Mesos's scheduler API there.", "HOST:PORT")
    insecure: bool = option(False, "No TLS, and no token by hand or over --http. Emulated agents only.")
    sleep_command: str | None = option(
        None, "The master runs this to suspend a host: 'suspend {host}'.", "COMMAND"
    )
    wake_command: str | None = option(
        None, "And this to wake it: 'wakeonlan {mac}', by its attribute.", "COMMAND"
    )
    wake_timeout: float = option(300.0, "How long either command, and a host's return, may take.", "S")

    def with_commands(self, config: MasterConfig, agents: Sequence[AgentSpec]) -> MasterConfig:
        from mesowatt_master.power.commands import parse_command

        sleep = parse_command("--sleep-command", self.sleep_command, agents)
        wake = parse_command("--wake-command", self.wake_command, agents)
        return replace(
            config, sleep_command=sleep, wake_command=wake, wake_timeout_us=micros(self.wake_timeout)
        )

    def __post_init__(self) -> None:
        if (self.sleep_command is None) != (self.wake_command is None):
            raise InputError("--sleep-command and --wake-command go together")
        if self.sleep_command and (self.speed != 1 or self.insecure):
            raise InputError("--sleep-command is for real hosts, so it takes neither --speed nor --insecure")
        if not 0 < self.wake_timeout <= FASTEST:
            raise InputError(
                f"--wake-timeout: must be above 0 and at most {FASTEST:,.0f}, not {self.wake_timeout:g}"
            )
        if not 1 / FASTEST <= self.speed <= FASTEST:
            raise InputError(f"--speed: must be above 0 and at most {FASTEST:,.0f}, not {self.speed:g}")


@dataclass(frozen=True, kw_only=True, repr=False)  # the inherited repr hides a broker's password
class LiveOptions(TelemetryOptions, HostOptions, ServerOptions):
    """What `run` heeds beyond the options that it shares with `simulate`."""

    advertise: str | None = option(None, "This machine's name or address, as SSH hosts know it.", "HOST")
    agent_processes: int | None = option(None, "How many processes the local agents share.", "N")
    restarts: int = option(3, "How often each process is started again if it is killed.", "N")
    outside: int = option(0, "With --http: start the clock once this many Mesos frameworks are there.", "N")

    def __post_init__(self) -> None:
        HostOptions.__post_init__(self)
        ServerOptions.__post_init__(self)
        if self.speed != 1 and self.is_real:
            raise InputError("--speed: must be 1 with --executor process or --power-meter")
        if self.sleep_command and self.executor != "process":
            raise InputError("--sleep-command needs --executor process: emulated agents sleep without one")
        if self.insecure and self.is_real:
            raise InputError(EMULATED_ONLY)
        if self.agent_processes is not None and self.agent_processes < 1:
            raise InputError(f"--agent-processes: must be 1 or more, not {self.agent_processes}")
        if self.outside < 0 or (self.outside and not self.http):
            raise InputError("--outside: needs --http, and a count of 0 or more")
        if self.restarts < 0:
            raise InputError(f"--restarts: must be 0 or more, not {self.restarts}")

    def host_for(self, listening: str) -> str:
        """What SSH hosts are told to dial. A wildcard means wherever their SSH connection came from."""
        return (self.advertise or listening).strip("[]")


@dataclass(frozen=True, kw_only=True)
class ContactOptions:
    """How an agent or a framework reaches its master. Times are wall seconds."""

    master: str | None = option(None, "The master's address.  [default: 127.0.0.1:5050]", "ADDRESS")
    credentials: str | None = option(
        None, "A folder with the master's token and master.crt.  [default: ~/.mesowatt]", "DIR"
    )
    insecure: bool = option(False, "Join a master that has --insecure. Emulated agents only.")
    wait: float = option(10.0, "How long to wait for the master to appear.", "S")
    reconnect_for: float = option(120.0, "How long to wait for a lost master to return.", "S")

    def __post_init__(self) -> None:
        for flag, value in (("--wait", self.wait), ("--reconnect-for", self.reconnect_for)):
            if value < 0 or math.isnan(value):
                raise InputError(f"{flag}: must be 0 or more, not {value:g}")


@dataclass(frozen=True, kw_only=True, repr=False)
class PeerOptions(TelemetryOptions, ContactOptions):
    """What `agent` and `framework` share."""


@dataclass(frozen=True, kw_only=True)
class MasterOptions(ServerOptions):
    """Of a master that is started by hand."""

    cluster: str | None = option(None, "Wait for this file's agents, and follow its [elastic] rules.", "FILE")
    agents: int | None = option(None, "Start the clock once this many have registered.  [default: 1]", "N")
    frameworks: int = option(1, "And this many frameworks.", "N")
    seed: int | None = option(None, "Of everything random.  [default: the first framework's, or 0]", "N")
    credentials: str | None = option(
        None, "A folder with token, master.crt and master.key; made if new.  [default: ~/.mesowatt]", "DIR"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.frameworks < 1 or (self.agents or 0) < 0:
            raise InputError("--frameworks must be 1 or more, and --agents 0 or more")


@dataclass(frozen=True, kw_only=True)
class AgentOptions:
    """Of agents that are started by hand. The flags after --name are the keys of a cluster file's entry."""

    cluster: str | None = option(None, "Be this file's agents: all, or those that --name picks.", "FILE")
    name: tuple[str, ...] = option((), "[default: this machine's hostname]", "NAME")
    count: int | None = option(None, "Emulate this many: NAME-01, NAME-02, ...", "N")
    cpus: float | None = option(None, "[default: those that this process may use]", "X")
    mem: str | None = option(None, "Such as 16GiB; a bare number is MiB.  [default: detected]", "SIZE")
    watts: float | None = option(None, "What it has for tasks, above its idle draw.", "W")
    idle_watts: float | None = option(None, "Its draw with no tasks.", "W")
    power_class: str | None = option(None, "The class that jobs' class_to_watts refer to.", "NAME", "--class")
    gpus: int | None = option(None, "How many devices it has.", "N")
    gpu_model: str | None = option(None, "Their model.", "NAME")
    resource: tuple[str, ...] = option((), "A further resource, such as mic=2.", "NAME=X")
    attribute: tuple[str, ...] = option((), "Such as rack=r1.", "NAME=TEXT")
    log_level: str = option("info", "debug, info, warning or error.", "LEVEL")
