"""What the jobs under a limit hold, for the gate `limits`."""

from collections import Counter
from collections.abc import Sequence

from mesowatt_core.jobs import JobSpec, Limit
from mesowatt_core.resources import Resources
from mesowatt_core.units import MILLI, milli, show_milli
from mesowatt_framework.state.host import Host, Plan, RunningJob

NOUNS = {"jobs": "jobs", "cpus": "CPUs", "mem": "MiB", "gpus": "GPUs", "nodes": "nodes"}

Amounts = dict[str, int]
"""Thousandths, by the keys of `Limit.most`."""


class Count:
    """What the jobs under one limit hold, or those of one owner. A node that several share counts once."""

    def __init__(self, limit: Limit, owner: str) -> None:
        self.most = {what: milli(most) for what, most in limit.most.items()}
        self.used: Counter[str] = Counter()
        self.jobs: dict[RunningJob, None] = {}
        self.nodes: dict[Host, Resources] = {}  # kept only if they are limited
        self._tasks: Counter[Host] = Counter()
        self._name = f"{limit.name} for {limit.per} {owner!r}" if owner else limit.name

    def exceeded(self, more: Amounts, alone: bool = False) -> str:
        """The first amount that would pass the limit, now or with nothing else running."""
        for what, most in self.most.items():
            if more[what] + (0 if alone else self.used[what]) > most:
                return what
        return ""

    def rule(self, what: str) -> str:
        return f"the limit of {show_milli(self.most[what])} {NOUNS[what]} ({self._name})"

    def change(self, asked: Amounts, plan: Plan, sign: int) -> None:
        for what, amount in asked.items():
            self.used[what] += sign * amount
        for _, host, _, need in plan if "nodes" in self.most else ():
            self._tasks[host] += sign
            held = self.nodes.get(host, host.nothing)
            self.nodes[host] = held + need if sign > 0 else held - need
            if not self._tasks[host]:
                del self._tasks[host], self.nodes[host]
        self.used["nodes"] = len(self.nodes) * MILLI


Excess = tuple[Count, str]


def first_excess(asked: dict[Count, Amounts], alone: bool = False) -> Excess | None:
    for count, amounts in asked.items():
        if what := count.exceeded(amounts, alone):
            return count, what
    return None


def requested(parts: Sequence[JobSpec]) -> Amounts:
    return {
        "jobs": len({part.name for part in parts}) * MILLI,
        "cpus": sum([part.cpus * part.units for part in parts]),
        "mem": sum([part.mem * part.units for part in parts]),
        "gpus": sum([part.gpus * part.gpu_share * part.units for part in parts]),
        "nodes": 0,
    }


def matches(limit: Limit, job: JobSpec) -> bool:
    return (
        (not limit.users or job.user in limit.users)
        and (not limit.accounts or job.account in limit.accounts)
        and (not limit.qos_names or job.qos in limit.qos_names)
        and (not limit.partitions or any(name in limit.partitions for name in job.partitions))
    )
