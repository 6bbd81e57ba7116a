"""The waiting jobs in the order in which Slurm tries them."""

import re
from bisect import insort
from operator import attrgetter

from msgspec import Struct

from mesowatt_core.jobs import JobSpec, equal_parts
from mesowatt_framework.api.view import View
from mesowatt_framework.policies.slurm.limits import closed_by
from mesowatt_framework.policies.slurm.needs import Need, together
from mesowatt_framework.policies.slurm.settings import Partition
from mesowatt_framework.policies.slurm.site import Site, Terms, time_limit_us
from mesowatt_framework.state.host import is_joint
from mesowatt_framework.state.queue import Entry

_TASK_OF_ARRAY = re.compile(r"(\d+)_\d+")
_place_of = attrgetter("rank", "entry.position")


class Request(Struct, eq=False, gc=False):
    """A waiting entry in one of its partitions."""

    entry: Entry
    terms: Terms
    partition: Partition
    rank: float  # the lowest goes first
    members: int  # the partition's nodes
    need: Need
    limit_us: int
    array: str
    parts: list[JobSpec] | None  # of a job that is placed jointly, each kept to its partition's nodes


class Requests:
    def __init__(self, site: Site, view: View) -> None:
        self._site, self._view = site, view
        self._by_entry: dict[Entry, list[Request]] = {}
        self._order: list[Request] = []  # it may have some that no longer wait
        self._version = view.queue.version  # for which it is sorted
        self._preemptors = {
            qos.name: others
            for qos in site.qos.values()
            if site.settings.preempt_by == "qos"
            and qos.preempt_mode != "off"
            and (
                others := [each.name for each in site.qos.values() if qos.name in each.preempts - {each.name}]
            )
        }

    def add(self, entry: Entry) -> None:
        self.remove(entry)
        self._by_entry[entry] = self._requests(entry)
        for request in self._by_entry[entry]:
            insort(self._order, request, key=_place_of)

    def remove(self, entry: Entry) -> None:
        for request in self._by_entry.pop(entry, ()):
            self._order.remove(request)

    def has_none(self, job: JobSpec) -> bool:
        return not self._requests(Entry(job, 0))

    def sort(self) -> bool:
        """Returns whether new priorities have changed the order."""
        queue = self._view.queue
        if self._version == queue.version and len(self._by_entry) <= 2 * queue.size + 16:
            return False
        self._version = queue.version
        self._by_entry = {entry: own for entry, own in self._by_entry.items() if entry.pending}
        before = [each for each in self._order if each.entry.pending]
        self._order = sorted(before, key=_place_of)
        return self._order != before

    def in_order(self) -> list[Request]:
        return self._victims_last() if self._preemptors else self._order.copy()

    def _victims_last(self) -> list[Request]:
        """A job goes after all that could pre-empt it, whatever their priorities."""
        order = [request for request in self._order if request.entry.pending]
        last: dict[str, float] = {request.terms.qos.name: place for place, request in enumerate(order)}
        not_before = dict.fromkeys(last, -1.0)
        for _ in last:  # once for each link that a chain of QOS could have
            for name in last:
                for other in last.keys() & self._preemptors.get(name, ()):
                    not_before[name] = max(not_before[name], max(last[other], not_before[other]) + 1e-3)
        places = {each: max(place, not_before[each.terms.qos.name]) for place, each in enumerate(order)}
        return sorted(order, key=places.__getitem__)

    def _requests(self, entry: Entry) -> list[Request]:
        job, site = entry.job, self._site
        terms = site.terms(job)
        task = _TASK_OF_ARRAY.fullmatch(job.name)
        joint = self._view.pool.rules.joint
        parts = (joint.parts(job) if joint else equal_parts(job)) if is_joint(job) else None
        limit_us = max(map(time_limit_us, parts)) if parts else time_limit_us(job)
        requests = []
        for number, partition in enumerate(terms.partitions):
            need, members = site.types.need(job, partition.name), site.types.members(partition.name)
            if parts and job.group:
                need = together([site.need(part) for part in parts])
                members |= need.capable
            if need.least > need.capable.bit_count():
                continue
            if len(terms.partitions) > 1 and (
                closed_by(terms, number)
                or limit_us > partition.max_time_us
                or not partition.min_nodes <= need.nodes <= partition.max_nodes
            ):
                continue
            array = task[1] if task else job.name
            requests.append(
                Request(entry, terms, partition, -partition.tier, members, need, limit_us, array, parts)
            )
        return requests
