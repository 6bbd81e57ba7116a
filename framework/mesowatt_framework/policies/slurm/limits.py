"""Which limits bind a job. Of each kind the first holds: the partition's QOS, the job's QOS, its associations."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

from mesowatt_core.jobs import JobSpec, Limit
from mesowatt_framework.policies.slurm.accounts import Association, Qos
from mesowatt_framework.policies.slurm.needs import Size
from mesowatt_framework.policies.slurm.site import Owner, Site, Terms, is_logged, time_limit_us
from mesowatt_framework.state.host import RunningJob
from mesowatt_framework.state.queue import Entry, estimate_us

_AUDITED = ("jobs", "cpus", "mem", "gpus", "nodes")


class Counter:
    """A limit on a sum over jobs."""

    def __init__(self, setting: str, resource: str, most: float) -> None:
        self.setting, self.resource, self.most = setting, resource, most
        self.used = 0.0
        self.held: dict[RunningJob, float] = {}
        self.entries: list[Entry] = []  # for a limit on submissions; some may have ended


class Bound(NamedTuple):
    """A limit on one job."""

    setting: str
    extent: str
    resource: str
    amount: float
    refuses: bool  # a job that breaks it is turned down; otherwise it waits for ever


class Rules(NamedTuple):
    """A job counts towards some limits that do not bind it, since a QOS overrides them."""

    counted: list[Counter]
    checked: list[Counter]
    submissions: list[Counter]
    submissions_checked: list[Counter]
    bounds: list[Bound]


def amount_of(resource: str, job: JobSpec, size: Size, site: Site) -> float:
    if resource == "billing":
        return int(site.billing(size, site.terms(job).partitions[0]))
    return 1 if resource == "jobs" else getattr(size, resource)


class Rulebook:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._counters: dict[Hashable, Counter] = {}
        self._rules = {terms: self._find(terms) for terms in dict.fromkeys(site.owners.values())}
        self._by_owner = {owner: self._rules[terms] for owner, terms in site.owners.items()}
        self.may_refuse = any(
            rules.submissions or any(bound.refuses for bound in rules.bounds)
            for rules in self._rules.values()
        )

    def rules(self, job: JobSpec) -> Rules:
        return self._by_owner[job.user, job.account, job.qos, job.partitions]

    def broken_by(self, job: JobSpec) -> Bound | None:
        """A limit that the job is over by itself. One that refuses it comes first."""
        for bound in self.rules(job).bounds:
            if bound.resource == "time":
                # With no limit of its own, or past it, a log's job tells nothing of what it asked for.
                is_told = not (is_logged(job) or job.timed_out) or estimate_us(job) != job.duration_us
                amount: float = time_limit_us(job) if is_told else 0
            else:
                size = self._site.need(job).size
                amount = amount_of(bound.resource, job, size, self._site)
                amount /= size.nodes if bound.extent == "node" else 1
            if amount < bound.amount if bound.extent == "least" else amount > bound.amount:
                return bound
        return None

    def _find(self, terms: Terms) -> Rules:
        rules = Rules([], [], [], [], [])
        rules.bounds.extend(self._of_partition(terms))
        if self._site.settings.enforces_limits:
            self._add_accounting(terms, rules)
        rules.bounds.sort(key=lambda bound: not bound.refuses)
        return rules

    def _of_partition(self, terms: Terms) -> Iterator[Bound]:
        """A job that names several partitions is kept out of each by the scheduler instead."""
        partition, flags = terms.partitions[0], terms.qos.flags
        values, refuses = partition.values, self._site.settings.refuses_over_partition_limits
        if len(terms.partitions) > 1:
            return
        if values.text("maxtime") and "partitiontimelimit" not in flags:
            yield Bound(values.shown("maxtime"), "job", "time", partition.max_time_us, refuses)
        if values.text("maxnodes") and "partitionmaxnodes" not in flags:
            yield Bound(values.shown("maxnodes"), "job", "nodes", partition.max_nodes, refuses)
        if partition.min_nodes > 1 and "partitionminnodes" not in flags:
            yield Bound(values.shown("minnodes"), "least", "nodes", partition.min_nodes, refuses)
        if key := closed_by(terms, 0):
            yield Bound(values.shown(key), "job", "jobs", 0, refuses and key != "state")

    def _add_accounting(self, terms: Terms, rules: Rules) -> None:
        association, qos, (partition, *_) = terms
        both = [each for each in dict.fromkeys((self._site.qos.get(partition.qos), qos)) if each]
        denies = any("denyonlimit" in each.flags for each in both)
        holders: list[Qos | Association] = [*(both[::-1] if "overpartqos" in qos.flags else both)]
        taken: set[tuple[str, str]] = set()
        for holder in [*holders, *association.lineage()]:
            is_qos = isinstance(holder, Qos)
            for (extent, resource), (amount, setting) in holder.limits.items():
                binds = (extent, resource) not in taken
                if not is_qos and extent == "user":
                    binds &= ("account", resource) not in taken
                if is_qos or extent != "group":  # the group limits of all the accounts above a job hold
                    taken.add((extent, resource))
                if binds and resource != "submitted":
                    rules.bounds.append(Bound(setting, extent, resource, amount, denies))
                if extent not in ("group", "user", "account") or not (binds or is_qos or extent == "group"):
                    continue
                user = f"user {association.user}" if is_qos else association.values.owner
                who = {"group": "", "user": user, "account": f"account {association.account}"}[extent]
                if not (counter := self._counters.get(key := (holder, extent, resource, who))):
                    name = setting + f", for {who}" * (bool(who) and holder is not association)
                    counter = self._counters[key] = Counter(name, resource, amount)
                counted, checked = rules[2:4] if resource == "submitted" else rules[:2]
                counted.append(counter)
                if binds:
                    checked.append(counter)

    def scopes(self, groups: Iterable[Sequence[JobSpec]]) -> dict[Terms, Hashable]:
        """Equal for jobs that share a counter, directly or through others."""
        leaders: dict[Hashable, Hashable] = {}

        def leader(each: Hashable) -> Hashable:
            while (above := leaders.setdefault(each, each)) != each:
                leaders[each] = leaders[above]
                each = above
            return each

        links: list[Sequence[Hashable]] = [[terms, *rules.counted] for terms, rules in self._rules.items()]
        grouped = [[self._site.terms(job) for job in group] for group in groups]
        for first, *others in [*links, *grouped]:
            for other in others:
                leaders[leader(first)] = leader(other)
        numbers = {leader(counter): number for number, counter in enumerate(self._counters.values())}
        return {terms: numbers.get(leader(terms)) for terms in self._rules}

    def declared(self, jobs: Sequence[JobSpec]) -> Iterator[Limit]:
        """For the audit, which knows jobs by the workload's names: those limits whose jobs such names single out."""
        bound: dict[Counter, list[Owner]] = {}
        by_account: dict[str, list[Owner]] = {}
        for owner, terms in self._site.owners.items():
            by_account.setdefault(owner[1], []).append(owner)
            for counter in self._rules[terms].checked:
                bound.setdefault(counter, []).append(owner)
        # How many nodes a job that spreads will get, and so how many whole cores, is known only once it has them.
        spreads = bound and any(job.units > 1 and not job.one_unit_per_host for job in jobs)
        unsure = ("nodes", *["cpus"] * self._site.types.rounds_cpus) if spreads else ()
        for counter, owners in bound.items():
            users, accounts, qos = map(set, zip(*(owner[:3] for owner in owners), strict=True))
            named = all(owner[3] for owner in owners)
            partitions = {name for owner in owners for name in owner[3]} if named else set()
            matched = sum(
                owner[0] in users and owner[2] in qos and not (named and partitions.isdisjoint(owner[3]))
                for account in accounts
                for owner in by_account[account]
            )
            if matched == len(owners) and counter.resource in _AUDITED and counter.resource not in unsure:
                yield Limit(
                    name=counter.setting + f" ({counter.resource})" * ("TRES" in counter.setting),
                    most={counter.resource: counter.most},
                    users=tuple(sorted(users)),
                    accounts=tuple(sorted(accounts)),
                    qos_names=tuple(sorted(qos)),
                    partitions=tuple(sorted(partitions)),
                )


def closed_by(terms: Terms, number: int) -> str:
    """The key by which that one of a job's partitions keeps it out, if any."""
    partition = terms.partitions[number]
    if not partition.is_up:
        return "state"
    accounts = {each.account for each in terms.association.lineage()}
    for what, names in (("accounts", accounts), ("qos", {terms.qos.name})):
        if (allowed := partition.values.words(f"allow{what}")) and allowed != ["all"]:
            if names.isdisjoint(allowed):
                return f"allow{what}"
        elif not names.isdisjoint(partition.values.words(f"deny{what}")):
            return f"deny{what}"
    return ""
