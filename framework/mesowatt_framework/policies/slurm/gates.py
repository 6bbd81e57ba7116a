"""What keeps a job out of Slurm's queue: the delay after a requeue, and limits."""

from collections.abc import Hashable
from itertools import islice
from math import inf
from typing import Any

from mesowatt_core.jobs import JobSpec
from mesowatt_core.messages.common import State
from mesowatt_framework.api.gate import Gate
from mesowatt_framework.api.view import View
from mesowatt_framework.policies.slurm.limits import Counter, Rulebook, amount_of
from mesowatt_framework.policies.slurm.needs import size_held
from mesowatt_framework.policies.slurm.site import Site, is_logged
from mesowatt_framework.state.host import RunningJob
from mesowatt_framework.state.queue import Entry
from mesowatt_framework.state.reasons import MOST_BLOCKERS, Reason

_SLACK = 1e-6  # amounts are floats

_Asked = Reason | tuple[tuple[Counter, float], ...]


class RequeueDelay(Gate):
    """A job that was pre-empted, or lost its node, is not eligible at once."""

    heeds_wakes = False

    def __init__(self, site: Site) -> None:
        self._site = site
        self._until_us: dict[str, int] = {}

    def holds(self, entry: Entry, view: View) -> Reason | None:
        # An entry is held as a whole, so one that has jobs which never ran is let through for their sake.
        if entry.again and not entry.next_number and self._until_us.get(entry.again[0], 0) > view.now_us:
            return Reason("policy", "Slurm's delay after a requeue", until_us=self._until_us[entry.again[0]])
        return None

    def scope(self, job: JobSpec) -> Hashable:
        return job.name if job.count > 1 else None

    def ended(self, job: RunningJob, view: View) -> None:
        if job.requeued and job.outcome is not State.DROPPED:
            self._until_us[job.name] = self._site.eligible_again_us(job)


class Limits(Gate):
    """Those of associations, QOS and partitions."""

    heeds_wakes = False

    def __init__(self, site: Site) -> None:
        self._site = site

    def prepare(self, view: View) -> None:
        self._book = Rulebook(self._site)
        self._groups: dict[str, list[JobSpec]] = {}
        for entry in view.queue.entries:
            if entry.job.group:
                self._groups.setdefault(entry.job.group, []).append(entry.job)
        scopes = self._book.scopes(self._groups.values())
        self._scopes = {owner: scopes[terms] for owner, terms in self._site.owners.items()}
        self._asked: dict[str, _Asked] = {}  # by waiting entry
        self._unseen = view.queue.by_arrival[::-1] if self._book.may_refuse else []
        self._running: dict[Entry, int] = {}
        for limit in self._book.declared([entry.job for entry in view.queue.entries]):
            view.record_limit(limit)

    def scope(self, job: JobSpec) -> Hashable:
        return self._scopes[job.user, job.account, job.qos, job.partitions]

    def holds(self, entry: Entry, view: View) -> Reason | None:
        asked = self._asked.get(entry.job.name) or self._learn(entry.job)
        if isinstance(asked, Reason):
            return asked
        for counter, amount in asked:
            if counter.used + amount > counter.most + _SLACK:
                # Naming the present holders each time would add a line to the trace for each job that ends.
                if (before := view.held.get(entry)) and before.detail == counter.setting:
                    return before
                return Reason(
                    "limit", counter.setting, [job.name for job in islice(counter.held, MOST_BLOCKERS)]
                )
        return None

    def _cohort(self, job: JobSpec) -> Hashable:
        return None if job.group else self._learn(job)

    def _room(self, cohort: Any) -> float:
        if isinstance(cohort, Reason):
            return 0
        rooms = [(counter.most + _SLACK - counter.used) // amount for counter, amount in cohort if amount]
        return max(0, min(rooms, default=inf))

    def _learn(self, job: JobSpec) -> _Asked:
        if (asked := self._asked.get(job.name)) is None:
            asked = self._asked[job.name] = self._ask(job)
        return asked

    def _ask(self, job: JobSpec) -> _Asked:
        asked: dict[Counter, float] = {}
        for member in self._groups.get(job.group, [job]):
            if broken := self._book.broken_by(member):
                return Reason("limit", f"it can never meet {broken.setting}")
            size = self._site.need(member).size
            for counter in self._book.rules(member).checked:
                amount = amount_of(counter.resource, member, size, self._site)
                asked[counter] = asked.get(counter, 0) + amount
        return tuple(asked.items())

    def started(self, job: RunningJob, view: View) -> None:
        spec = job.entry.job
        self._asked.pop(spec.name, None)
        if self._book.may_refuse:
            self._running[job.entry] = self._running.get(job.entry, 0) + 1
        if counters := self._book.rules(spec).counted:
            size = size_held(job) or self._site.need(spec).size
            for counter in counters:
                counter.held[job] = amount_of(counter.resource, spec, size, self._site)
                counter.used += counter.held[job]

    def ended(self, job: RunningJob, view: View) -> None:
        if self._book.may_refuse:
            self._running[job.entry] -= 1
        for counter in self._book.rules(job.entry.job).counted:
            counter.used -= counter.held.pop(job)

    def refuse_arrivals(self, view: View) -> None:
        """Give up the jobs that sbatch would have turned down. Those that wait for other jobs count too."""
        while self._unseen and self._unseen[-1].job.submit_us <= view.now_us:
            entry = self._unseen.pop()
            # A log's job was accepted, so it waits, even if this run's queue is longer than the real one was.
            is_new = entry.next_number == entry.job.count and not is_logged(entry.job)
            if is_new and (cause := self._refusal(entry)):
                view.give_up(entry, f"Slurm refuses it at submission: {cause}")
            else:
                for counter in self._book.rules(entry.job).submissions:
                    counter.entries.append(entry)

    def _refusal(self, entry: Entry) -> str:
        if (broken := self._book.broken_by(entry.job)) and broken.refuses:
            return broken.setting
        for counter in self._book.rules(entry.job).submissions_checked:
            counter.entries = list(filter(self._jobs_left, counter.entries))
            if sum(map(self._jobs_left, counter.entries)) + entry.job.count > counter.most:
                return counter.setting
        return ""

    def _jobs_left(self, entry: Entry) -> int:
        return entry.next_number + len(entry.again) + self._running.get(entry, 0)
