"""Slurm's job priority: priority/multifactor and priority/basic."""

from math import inf
from operator import itemgetter
from typing import TYPE_CHECKING, NamedTuple

from mesowatt_core.jobs import JobSpec
from mesowatt_core.messages.common import State
from mesowatt_core.slurm import AccountRows, QosRows, SlurmConf
from mesowatt_framework.api.gate import Gate
from mesowatt_framework.api.priority import Priority
from mesowatt_framework.api.registry import register
from mesowatt_framework.api.view import View
from mesowatt_framework.policies.slurm.accounts import Association
from mesowatt_framework.policies.slurm.needs import Size, size_held
from mesowatt_framework.policies.slurm.site import Site, job_id, label_number, submitted_us, time_limit_us
from mesowatt_framework.policies.slurm.values import MINUTE_US
from mesowatt_framework.state.host import RunningJob
from mesowatt_framework.state.queue import Entry

if TYPE_CHECKING:
    from mesowatt_framework.policies.slurm.fair_tree import FairTree

_FIRST_PRIORITY = 4_294_901_759  # priority/basic counts down from here


class _Known(NamedTuple):
    """What does not change while a job waits."""

    terms: tuple[float, ...]  # of the sum: the association's, size, partition, QOS and the rest
    association: Association
    eligible_us: int
    submitted_us: int


class History(Gate):
    """Holds nothing. It is a gate so as to hear of every start and end, also of those before a restart."""

    heeds_wakes = False

    def __init__(self) -> None:
        self.news: list[tuple[int, bool, RunningJob]] = []  # a time, and whether it is an end

    def holds(self, entry: Entry, view: View) -> None:
        return None

    def scope(self, job: JobSpec) -> None:
        return None

    def started(self, job: RunningJob, view: View) -> None:
        self.news.append((job.launched_us, False, job))

    def ended(self, job: RunningJob, view: View) -> None:
        self.news.append((max(job.ended_us or 0, job.launched_us), True, job))


@register("multifactor")
class Multifactor(Priority):
    """Slurm's, as the cluster's slurm.conf sets it: age, Fair Tree, size, partition and QOS."""

    conf: SlurmConf | None = None
    accounts: AccountRows | None = None
    qos: QosRows | None = None

    def __post_init__(self) -> None:
        self.site = self._slurm_site = Site(self.conf, self.accounts, self.qos)  # `slurm` gives it its own

    def prepare(self, view: View) -> None:
        site, settings = self.site, self.site.settings
        site.attach(view)
        self._age_weight = settings.weights["age"] * settings.is_multifactor
        self._share_weight = settings.weights["fairshare"] * settings.is_multifactor
        self._max_age_us = settings.max_age_us
        self._tick_us = site.origin_us  # the last one
        self._unannounced_us = inf  # a tick that the queue has not been told of
        self._is_alone = False
        self._known: dict[str, _Known] = {}
        self._ended_us: dict[str, int] = {}
        self._requeued: dict[str, RunningJob] = {}
        jobs = [entry.job for entry in view.queue.entries]
        self._parents = {name for job in jobs for name in job.after}
        in_order = () if settings.is_multifactor else sorted(jobs, key=submitted_us)
        self._places: dict[str, int] = {}
        for job in in_order:  # a log's attempts at one job share the first one's place
            self._places.setdefault(job_id(job), len(self._places))
        highest = {
            "assoc": max(each.priority for each in site.associations()),
            "part": max((each.job_factor for each in settings.partitions.values()), default=0),
            "qos": max((each.priority for each in site.qos.values()), default=0),
        }
        self._scales = {name: (settings.normalises(name) and most) or 1 for name, most in highest.items()}
        self.tree: FairTree | None = None
        if self._share_weight and site.accounts.users:
            from mesowatt_framework.policies.slurm import fair_tree

            period_us = int(settings.period_us)
            self.tree = fair_tree.FairTree(site.accounts, site.origin_us, period_us, settings.half_life_us)
        self._history = History()
        view.add_gate(self._history)

    def refresh_at(self, view: View) -> float | None:
        stale = bool(self._history.news) and self._take_news()
        period_us = int(self.site.settings.period_us)
        self._tick_us += (view.now_us - self._tick_us) // period_us * period_us
        if self.tree:
            self.tree.advance(view.now_us)
        # The key of a job that waits alone is of no use, and Fair Tree costs time.
        was_alone, self._is_alone = self._is_alone, view.queue.size < 2
        if self._is_alone:
            return None
        next_us = self._tick_us + period_us if self._age_weight or self._share_weight else None
        if not (stale or was_alone or self._unannounced_us <= view.now_us):
            self._unannounced_us = inf
            return next_us
        self._unannounced_us = next_us or inf
        if next_us and view.expects_news:
            view.wake_at(next_us)
        return view.now_us

    def _take_news(self) -> bool:
        """Returns whether a job came back, which has a new age."""
        news, self._history.news = self._history.news, []
        stale = False
        for time_us, is_end, running in sorted(news, key=itemgetter(0, 1)):
            job = running.entry.job
            self._known.pop(job.name, None)
            if not is_end:
                if self.tree:
                    terms = self.site.terms(job)
                    rate = self.site.billing(
                        size_held(running) or self.site.need(job).size, terms.partitions[0]
                    )
                    self.tree.start(running, terms.association, rate * terms.qos.usage_factor, time_us)
                continue
            if self.tree:
                self.tree.end(running, time_us)
            if running.requeued and running.outcome is not State.DROPPED and job.count == 1:
                self._requeued[job.name], stale = running, True
            elif job.name in self._parents:
                self._ended_us[job.name] = time_us
        return stale

    def key(self, job: JobSpec, view: View) -> tuple[int, int]:
        if self._is_alone:
            return 0, 0
        known = self._known.get(job.name) or self._learn(job)
        return -self.priority(job), known.submitted_us

    def priority(self, job: JobSpec) -> int:
        """As sprio shows it. Higher goes first."""
        terms, association, eligible_us, _ = self._known.get(job.name) or self._learn(job)
        assoc, size, partition, qos, rest = terms
        age = self._age_weight * min(max(self._tick_us - eligible_us, 0) / self._max_age_us, 1)
        share = self._share_weight * self.tree.factor(association) if self.tree else 0
        # In Slurm's order, since rounding decides the floor where the sum is whole.
        return max(int(age + assoc + share + size + partition + qos + rest), 1)

    def _learn(self, job: JobSpec) -> _Known:
        site, submitted = self.site, submitted_us(job)
        eligible_us = job.submit_us
        if attempt := self._requeued.get(job.name):
            submitted, eligible_us = site.handed_over_us(attempt), site.eligible_again_us(attempt)
        elif job.after:
            last_us = max(self._ended_us.get(name, 0) for name in job.after)
            eligible_us = max(eligible_us, last_us + job.think_us)
        if "accrue_always" in site.settings.flags:
            eligible_us = submitted
        if site.settings.is_multifactor:
            *terms, rest = self._fixed_terms(job)
        else:
            terms, rest = [0, 0, 0, 0], _FIRST_PRIORITY - self._places[job_id(job)]
        terms.append(rest - label_number(job, "nice"))
        known = self._known[job.name] = _Known(
            tuple(terms), site.terms(job).association, eligible_us, submitted
        )
        return known

    def _fixed_terms(self, job: JobSpec) -> list[float]:
        site, settings, weights = self.site, self.site.settings, self.site.settings.weights
        association, qos, (partition, *_) = site.terms(job)
        total = 0.0
        for name, weight in settings.resource_weights.items():
            size, whole = site.need(job).size, site.types.total(partition.name)
            asked, there = (
                site.billing(each, partition) if name == "billing" else getattr(each, name)
                for each in (size, whole)
            )
            total += weight * (asked if not settings.normalises("tres") else asked / there if there else 0)
        return [
            weights["assoc"] * (association.priority / self._scales["assoc"]),
            weights["jobsize"] and weights["jobsize"] * self._size_factor(job, site.need(job).size),
            weights["partition"] * (partition.job_factor / self._scales["part"]),
            weights["qos"] * (qos.priority / self._scales["qos"]),
            total,
        ]

    def _size_factor(self, job: JobSpec, size: Size) -> float:
        settings, whole = self.site.settings, self.site.types.total()
        of_nodes, of_cpus = size.nodes / (whole.nodes or 1), size.cpus / (whole.cpus or 1)
        if "small_relative_to_time" in settings.flags:
            share = max(of_nodes, of_cpus) / max(time_limit_us(job) / MINUTE_US, 1)
        else:
            share = (of_nodes + of_cpus) / 2
        return max(1 - share, 0) if settings.favors_small else min(share, 1)
