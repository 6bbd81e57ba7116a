"""A site's settings put together, and what they make of a job."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from mesowatt_core.jobs import JobSpec
from mesowatt_core.messages.common import State
from mesowatt_core.units import SECOND_US
from mesowatt_framework.api.view import View
from mesowatt_framework.policies.slurm.accounts import Accounts, Association, Qos, Row
from mesowatt_framework.policies.slurm.needs import Need, NodeTypes, Size
from mesowatt_framework.policies.slurm.settings import Partition, Settings
from mesowatt_framework.policies.slurm.values import DAY_US, MINUTE_US, rows_of
from mesowatt_framework.state.host import RunningJob
from mesowatt_framework.state.queue import estimate_us

Owner = tuple[str, str, str, tuple[str, ...]]
"""A job's user, account, QOS and partitions, as the workload has them."""

_LONGEST_US = 365 * DAY_US  # Slurm plans a job with no limit as a year


class Terms(NamedTuple):
    """What a job runs under."""

    association: Association
    qos: Qos
    partitions: tuple[Partition, ...]  # highest tier first; priority and limits go by that one


class Site:
    def __init__(
        self, conf: Mapping[str, str] | None, accounts: Sequence[Row] | None, qos: Sequence[Row] | None
    ) -> None:
        self.conf = conf or {}
        self.settings = Settings(self.conf)
        self.account_rows = [row for row in accounts or () if "name" not in row]
        self.accounts = Accounts(self.account_rows, self.conf)
        listed = {row["name"].lower(): row for row in qos or accounts or () if "name" in row}
        self.listed_qos = set(listed)
        changes = rows_of(self.conf, "qos")
        self.qos = {
            name: Qos(name, {**listed.get(name, {}), **changes.get(name, {})}, self.settings)
            for name in listed | changes
        }
        self.uptime_us = 0  # how long Slurm has run when the first job arrives
        self.handover_us = self.kill_handover_us = 0
        self.owners: dict[Owner, Terms] = {}
        self._default = [each for each in self.settings.partitions.values() if each.is_default][-1:]
        self._view: View | None = None

    def attach(self, view: View) -> None:
        """Each part that shares the site calls it in `prepare`."""
        if self._view is None:
            self._view = view
            self.types = NodeTypes(view.pool)
            if self._default and len(self.settings.partitions) > 1:
                view.note_default_partition(self._default[0].name)
            first_us = min((entry.job.submit_us for entry in view.queue.entries), default=0)
            self.origin_us = first_us - self.uptime_us  # of the timers
            self.take_in(entry.job for entry in view.queue.entries)

    def take_in(self, jobs: Iterable[JobSpec]) -> None:
        """Afterwards all associations, QOS and partitions are known."""
        for job in jobs:
            self.terms(job)

    def terms(self, job: JobSpec) -> Terms:
        owner = (job.user, job.account, job.qos, job.partitions)
        return self.owners.get(owner) or self.owners.setdefault(owner, self._terms(job))

    def _terms(self, job: JobSpec) -> Terms:
        named = sorted(map(self._partition, job.partitions), key=lambda partition: -partition.tier)
        partitions = named or self._default or [self._partition("")]
        association = self.accounts.find(job.account, job.user, partitions[0].name)
        allowed = association.inherited("qos")
        only = allowed if len(allowed) == 1 and allowed[0][0] not in "+-" else ["normal"]
        default = (association.inherited("defaultqos") or only)[0]
        name = job.qos.lower() or default
        if (forced := self.accounts.forced_qos(association)) and name not in forced:
            name = default if default in forced else forced[0]
        if name not in self.qos:
            self.qos[name] = Qos(name, {}, self.settings)
        return Terms(association, self.qos[name], tuple(partitions))

    def associations(self) -> list[Association]:
        return [*self.accounts.accounts.values(), *self.accounts.users.values()]

    def _partition(self, name: str) -> Partition:
        known = self.settings.partitions
        return known.get(name) or known.setdefault(name, Partition(name, {}, self.settings))

    def need(self, job: JobSpec) -> Need:
        """In its first partition."""
        return self.types.need(job, self.terms(job).partitions[0].name)

    def billing(self, size: Size, partition: Partition) -> float:
        if not partition.billing:
            return size.cpus
        costs = [weight * getattr(size, name, 0) for name, weight in partition.billing.items()]
        return max(costs) if "max_tres" in self.settings.flags else sum(costs)

    def next_tick_us(self, time_us: float, interval_us: float) -> int:
        """The first time from then on at which a timer of that interval rings."""
        return int(time_us + (self.origin_us - time_us) % interval_us)

    def handed_over_us(self, job: RunningJob) -> int:
        """When the nodes of a job that has ended can be used again."""
        is_stopped = (
            job.outcome is State.PREEMPTED or job.outcome is State.KILLED or is_cut_short(job.entry.job)
        )
        return (job.ended_us or 0) + (self.kill_handover_us if is_stopped else self.handover_us)

    def eligible_again_us(self, job: RunningJob) -> int:
        return self.handed_over_us(job) + self.settings.timers.requeue_delay_us


def is_logged(job: JobSpec) -> bool:
    """Whether a real scheduler is known to have accepted it, and let it run for its duration."""
    return job.recorded_wait_us is not None


def time_limit_us(job: JobSpec) -> int:
    """A log's reader raises the estimate of a job that overran. Limits are whole minutes, which undoes that."""
    limit_us = estimate_us(job)
    if job.timed_out and limit_us == job.duration_us and limit_us > MINUTE_US:
        return limit_us - limit_us % MINUTE_US
    return min(limit_us, _LONGEST_US)


def is_cut_short(job: JobSpec) -> bool:
    """Whether it is an attempt that its log shows being stopped. Any further one is another job of that log."""
    return job.labels.get("state") in ("PREEMPTED", "REQUEUED", "NODE_FAIL")


def was_released(job: JobSpec) -> bool:
    """Whether its log shows it becoming eligible after its submission."""
    return "held" in job.labels and is_logged(job)


def job_id(job: JobSpec) -> str:
    return job.name.partition("#")[0] if job.labels and is_cut_short(job) else job.name


def label_number(job: JobSpec, label: str) -> int:
    text = job.labels.get(label, "")
    return int(text) if len(text) < 19 and text.removeprefix("-").isdecimal() else 0


def submitted_us(job: JobSpec) -> int:
    """A log's job arrives when it became eligible, which may be later."""
    return job.submit_us - label_number(job, "held") * SECOND_US if job.labels else job.submit_us
