"""The offers that a framework holds, merged per agent."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import compress, zip_longest

from msgspec.structs import replace

from mesowatt_core.cluster import AgentSpec
from mesowatt_core.jobs import JobSpec
from mesowatt_core.messages.scheduler import Offer
from mesowatt_core.resources import NOTHING, Resources, minus, plus
from mesowatt_framework.state.fit_tree import FAN_OUT, FitTree, Point
from mesowatt_framework.state.host import FitRules, Host, Slot, goes_by_likeness

_new = tuple.__new__  # a third of the cost of calling Slot


class Pool:
    """Every agent, in the cluster file's order. One that has nothing on offer has an empty `free`."""

    def __init__(self, rules: FitRules) -> None:
        self.rules = rules
        self.hosts: dict[str, Host] = {}
        self.free_cpus = 0  # on offer over all agents
        self.version = 0  # rises whenever an on-premises agent comes or goes
        self._by_index: list[Host] = []
        self._cpus: list[int] = []  # on offer, by index
        self._tree = FitTree()
        self._unindexed: dict[Host, None] = {}  # they have grown since the tree was last asked
        self._offered_on: dict[int, Host] | None = (
            None  # by offer id, from the first time that one is rescinded
        )
        self._watchers: list[dict[Host, None]] = []

    def __iter__(self) -> Iterator[Host]:
        return iter(self.hosts.values())

    def __len__(self) -> int:
        return len(self.hosts)

    def on_offer(self, cpus: int = 0, mem: int = 0, gpus: int = 0) -> Iterator[Host]:
        """The agents that have an offer of at least this much. The others cost almost nothing."""
        if self._unindexed:
            tree, points, free, point, block = self._tree, self._tree.points, None, None, -1
            for host in self._unindexed:
                if host.free is not free:
                    point = point_of(free := host.free)
                if host.index // FAN_OUT == block:  # the nodes above it have just been told
                    points[host.index] = point
                else:
                    block = host.index // FAN_OUT
                    tree.put(host.index, point)
            self._unindexed.clear()
        return map(self._by_index.__getitem__, self._tree.under((-cpus, -mem, -gpus)))

    def candidates(self, job: JobSpec) -> Iterator[Host]:
        """The agents whose offer has the CPU, memory and GPU total of one unit. Ask `Host.room` next."""
        return self.on_offer(job.cpus, job.mem, job.gpus * job.gpu_share)

    def with_cpus(self) -> Iterator[Host]:
        """The agents that have any CPU on offer. It needs no index, but reads through all the others."""
        return compress(self._by_index, self._cpus)

    def watch(self) -> dict[Host, None]:
        """A set that each agent joins whenever it comes, goes or changes. The caller empties it."""
        self._watchers.append(dict.fromkeys(self))
        return self._watchers[-1]

    # The rest is the framework's, not for policies.

    def add_host(self, spec: AgentSpec, ready_us: int = 0) -> Host:
        host = self.hosts[spec.name] = Host(spec, self.rules, len(self._by_index), ready_us)
        if self._by_index and replace(self._by_index[-1].spec, name=spec.name, rank=spec.rank) == spec:
            host.like = self._by_index[-1].like
        self._by_index.append(host)
        self._cpus.append(0)
        self._tree.grow(len(self._by_index))
        self.version += not spec.instance_type
        self.rules.partitioned |= bool(spec.partitions)
        for watcher in self._watchers:
            watcher[host] = None
        return host

    def remove_host(self, host: Host) -> None:
        self.release(host)
        del self.hosts[host.name]
        self.version += not host.spec.instance_type

    def add_offers(self, offers: list[Offer]) -> dict[Host, None]:
        """Returns their agents."""
        hosts, by_index, cpus = self.hosts, self._cpus, 0
        before = added = after = NOTHING
        grown: dict[Host, None] = {}
        for offer in offers:
            host = hosts[offer.host]
            host.offers[offer.id] = more = offer.resources
            if host.free is not before or more is not added:  # neighbours mostly have the same
                # An offer may leave out the last devices, which `free` must have.
                before, added, after = (
                    host.free,
                    more,
                    more if host.free is NOTHING else plus(host.free, more),
                )
            host.free = after
            by_index[host.index] = after.cpus
            cpus += more.cpus
            grown[host] = None
        if self._offered_on is not None:
            self._offered_on |= {offer.id: hosts[offer.host] for offer in offers}
        self.free_cpus += cpus
        self._unindexed |= grown
        for watcher in self._watchers:
            watcher |= grown
        return grown

    def rescind(self, offer_id: int) -> None:
        if self._offered_on is None:
            self._offered_on = {each: host for host in self for each in host.offers}
        if host := self._offered_on.pop(offer_id, None):
            self.rules.gave_back = True
            self.use([host], host.offers.pop(offer_id))

    def use(self, hosts: list[Host], resources: Resources) -> None:
        """Take the same from each of the agents. One that is used up has `nothing` free."""
        if len(hosts) == 1 and (host := hosts[0]) in self._unindexed and not self._watchers:
            # The commonest case. The index will read this agent afresh anyway.
            after = host.free = host.nothing if host.free == resources else minus(host.free, resources)
            self._cpus[host.index], self._tree.points[host.index] = after.cpus, None
            self.free_cpus -= resources.cpus
            return
        before, points, by_index = None, self._tree.points, self._cpus
        for host in hosts:
            if host.free is not before and (before is None or host.free != before):
                before = host.free
                if before == resources:
                    after, point = host.nothing, None
                else:
                    after = minus(before, resources)
                    point = None if len(hosts) == 1 and host in self._unindexed else point_of(after)
                cpus = after.cpus
            host.free = after
            # It has only risen. One that has grown is put in afresh before the next search anyway.
            points[host.index] = point
            by_index[host.index] = cpus
        self.free_cpus -= resources.cpus * len(hosts)
        for watcher in self._watchers:
            for host in hosts:
                watcher[host] = None

    def set_free(self, free: Mapping[Host, Resources]) -> dict[Host, Resources]:
        """Show other amounts than are on offer. Returns what they were, to be put right before the pass ends."""
        before = {host: host.free for host in free}
        for host, amount in free.items():
            self.free_cpus += amount.cpus - host.free.cpus
            host.free, self._cpus[host.index] = amount, amount.cpus
        changed = dict.fromkeys(free)
        self._unindexed |= changed
        for watcher in self._watchers:
            watcher |= changed
        return before

    @contextmanager
    def supposing(self, free: Mapping[Host, Resources]) -> Iterator[None]:
        """To ask a placement what it would do if the agents had this much. Launch nothing meanwhile."""
        before = self.set_free(free)
        try:
            yield
        finally:
            self.set_free(before)

    def keep(self, hosts: Collection[Host]) -> list[int]:
        """Answer their offers, and keep what is left on each under its last id. Returns the ids."""
        offer_ids: list[int] = []
        for host in hosts:
            offer_ids += host.offers
            free = host.free
            if free is not NOTHING and (free.mem or free):
                host.offers = {offer_ids[-1]: free}
            else:
                host.offers.clear()
        if self._offered_on is not None:
            for offer_id in offer_ids:
                del self._offered_on[offer_id]
            self._offered_on |= {each: host for host in hosts for each in host.offers}
        return offer_ids

    def release(self, host: Host) -> list[int]:
        """Answer the host's offers and give up what is left. Returns the ids."""
        self.free_cpus -= host.free.cpus
        host.free, self.rules.gave_back = host.nothing, True
        self._cpus[host.index] = 0
        self._tree.points[host.index] = None
        for watcher in self._watchers:
            watcher[host] = None
        offer_ids = list(host.offers)
        host.offers.clear()
        if self._offered_on is not None:
            for offer_id in offer_ids:
                del self._offered_on[offer_id]
        return offer_ids


class SubPool(Pool):
    """Some of another pool's agents. They are the same objects, and `catch_up` takes in their changes."""

    def __init__(self, whole: Pool, chosen: Callable[[Host], bool]) -> None:
        super().__init__(whole.rules)
        self._whole = whole
        self._chosen = chosen
        self._changed = whole.watch()
        self._known: dict[Host, tuple[int, int]] = {}  # its place here, and its free CPUs as last seen
        self.catch_up()

    def catch_up(self) -> None:
        for host in self._changed:
            if host in self._known or self._chosen(host):
                self._take_in(host)
        self._changed.clear()

    def set_free(self, free: Mapping[Host, Resources]) -> dict[Host, Resources]:
        before = self._whole.set_free(free)
        self.catch_up()
        return before

    def _take_in(self, host: Host) -> None:
        place, counted = self._known.get(host, (len(self._by_index), 0))
        if place == len(self._by_index):
            self.hosts[host.name] = host
            self._by_index.append(host)
            self._cpus.append(0)
            self._tree.grow(place + 1)
            self.version += 1
        if self._whole.hosts.get(host.name) is not host and self.hosts.get(host.name) is host:
            del self.hosts[host.name]
            self.version += 1
        self._known[host] = (place, host.free.cpus)
        self.free_cpus += host.free.cpus - counted
        self._cpus[place] = host.free.cpus
        self._tree.put(place, point_of(host.free))
        for watcher in self._watchers:
            watcher[host] = None


def lesser(one: Resources, other: Resources) -> Resources:
    """The lesser of each amount."""
    return replace(
        one,
        cpus=min(one.cpus, other.cpus),
        mem=min(one.mem, other.mem),
        watts=min(one.watts, other.watts),
        gpus=tuple(map(min, zip_longest(one.gpus, other.gpus, fillvalue=0))),
        other=tuple([(name, min(amount, other.amount(name))) for name, amount in one.other]),
    )


def point_of(free: Resources) -> Point | None:
    """Where an agent stands in a pool's tree: the more it has, the lower."""
    return (-free.cpus, -free.mem, -sum(free.gpus)) if free.cpus or free.mem or free else None


def fill(job: JobSpec, hosts: Iterable[Host]) -> list[Slot] | None:
    """Give each host in turn as many of the job's units as it has room for. None if some are left over."""
    slots, left = [], job.units
    alike = left > 1 and goes_by_likeness(job)
    like, free, room = None, None, 0
    for host in hosts:
        if host.free is not free or host.like is not like:
            room = host.room(job)
            if alike:
                like, free = host.like, host.free
        if room >= left:
            slots.append(_new(Slot, (host, left, (), ())))
            return slots
        if room:
            slot = host._slot
            if slot is None or slot[1] != room:
                slot = host._slot = _new(Slot, (host, room, (), ()))
            slots.append(slot)
            left -= room
    return None
