"""All that a framework is given, and what it tells the master of that."""

from collections.abc import Sequence

from msgspec import Struct

from mesowatt_core.cluster import AgentSpec
from mesowatt_core.jobs import JobSpec, Workload
from mesowatt_core.messages.scheduler import Subscribe
from mesowatt_framework.api.cap_control import CapControl
from mesowatt_framework.api.policy import Policy
from mesowatt_framework.api.registry import is_preempting, is_watching


class FrameworkConfig(Struct, kw_only=True):
    workload: Workload  # every job has a duration
    policy: Policy
    policy_spec: str
    name: str = "main"
    role: str = ""
    weight: float = 1.0
    workload_as_read: Sequence[JobSpec] | None = None  # where --fill has changed it
    expected_agents: Sequence[AgentSpec] = ()  # where the cluster is known beforehand
    watts_as_resource: bool = False
    class_map_watts: bool = False
    capper: CapControl | None = None
    capper_spec: str = ""
    retries: int = 3
    forecast_error: float = 0.0  # of tariffs that have yet to begin, likewise
    seed: int = 0
    variation: float = 0.0  # of run times: their standard deviation over their mean
    explain: bool = False
    warnings: tuple[str, ...] = ()  # of its set-up, for the trace
    fingerprint: str = (
        ""  # live: a digest of its workload and options, which a process that takes over must match
    )
    record: str = ""  # if it is started by hand: its options and files as JSON, for the run folder
    fill: float | None = None  # --fill, which a master must be told of by a framework that is started by hand
    lossless: bool = False  # no message to the master can go missing
    log_schedule: bool = True  # False saves making notes that no log would keep


def subscribe_message(config: FrameworkConfig, whole_pool: bool, next_seq: int, first: bool) -> Subscribe:
    subscribe = Subscribe(
        name=config.name,
        policy=config.policy_spec,
        role=config.role,
        weight=config.weight,
        whole_pool=whole_pool,
        remembers_offers=whole_pool and not is_preempting(config.policy),
        preempts=is_preempting(config.policy),
        watts_as_resource=config.watts_as_resource,
        class_map_watts=config.class_map_watts,
        capper=config.capper_spec,
        skipped=config.workload.skipped,
        epoch_s=config.workload.epoch_s,
        next_seq=next_seq,
        omit_starts=True,
        warnings=config.warnings,
        needs_samples=config.capper is not None and config.capper.needs_samples,
        fingerprint=config.fingerprint,
        watching=is_watching(config.policy),
    )
    if config.record:
        subscribe.seed, subscribe.fill = config.seed, config.fill
        if first:  # these are large, and the master keeps them
            subscribe.agents, subscribe.record = list(config.expected_agents), config.record
    return subscribe
