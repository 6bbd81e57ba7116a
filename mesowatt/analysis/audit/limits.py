"""The audit of the limits that a framework has said that it keeps."""

from collections import Counter, defaultdict

from mesowatt.analysis.audit.agreement import EntryOf
from mesowatt.analysis.audit.invariants import Broken, Invariant, thousandths
from mesowatt_core import events


class _Use:
    """What the jobs under one limit hold, or those of one owner. A node that several share counts once."""

    def __init__(self, limit: events.LimitSet, owner: str) -> None:
        self.limit, self.owner = limit, owner
        self.amounts: Counter[str] = Counter()  # in thousandths
        self._tasks: dict[str, Counter[str]] = {"jobs": Counter(), "nodes": Counter()}

    def change(self, task: events.TaskLaunched, entry: events.JobsSubmitted, sign: int) -> None:
        mem = task.mem or entry.mem * task.units  # an agent may hand out no memory, which still counts
        for what, amount in (("cpus", task.cpus), ("mem", mem), ("gpus", sum(task.gpu_shares))):
            self.amounts[what] += sign * thousandths(amount)
        for what, name in (("jobs", task.job), ("nodes", task.host)):
            tasks = self._tasks[what]
            tasks[name] += sign
            if not tasks[name]:
                del tasks[name]
            self.amounts[what] = 1000 * len(tasks)


class LimitAudit:
    """A task counts until it or its attempt ends: the framework cannot see one that is still being killed."""

    EVENTS = frozenset(
        (events.LimitSet, events.TaskLaunched, events.TaskEnded, events.AttemptEnded, events.JobEnded)
    )

    def __init__(self, entry_of: EntryOf) -> None:
        self._entry_of = entry_of
        self._limits: dict[str, list[tuple[events.LimitSet, dict[str, _Use]]]] = defaultdict(list)
        self._matched: dict[tuple[object, ...], list[_Use]] = {}
        self._tasks: dict[str, events.TaskLaunched] = {}
        self._of_job: dict[tuple[str, str], list[str]] = defaultdict(list)

    def see(self, event: events.Event) -> None:
        if type(event) is events.TaskLaunched:
            self._tasks[event.task] = event
            self._of_job[event.framework, event.job].append(event.task)
            if self._limits:
                self._take(event)
        elif type(event) is events.TaskEnded:
            self._give_back(event.task)
        elif type(event) is events.LimitSet:
            self._on_limit(event)
        elif isinstance(event, events.AttemptEnded | events.JobEnded):
            for task in self._of_job.pop((event.framework, event.job), ()):
                self._give_back(task)

    def _on_limit(self, limit: events.LimitSet) -> None:
        if limit.per not in ("", "user", "account"):
            raise Broken(Invariant.LIMIT, f"the limit {limit.name} is per {limit.per}, which no job has")
        uses: dict[str, _Use] = {}
        self._limits[limit.framework].append((limit, uses))
        self._matched.clear()
        for task in self._tasks.values():
            entry = self._entry_of(task.framework, task.job)
            if task.framework == limit.framework and (use := _use_by(entry, limit, uses)):
                use.change(task, entry, 1)

    def _take(self, task: events.TaskLaunched) -> None:
        entry = self._entry_of(task.framework, task.job)
        for use in self._uses(entry):
            use.change(task, entry, 1)
            for what, most in use.limit.most.items():
                if use.amounts[what] > thousandths(most):
                    whose = f" for {use.limit.per} {use.owner!r}" if use.limit.per else ""
                    raise Broken(
                        Invariant.LIMIT,
                        f"job {task.job} brings {what} to {use.amounts[what] / 1000:.12g} "
                        f"of {most:.12g} ({use.limit.name}{whose})",
                    )

    def _give_back(self, task_id: str) -> None:
        if (task := self._tasks.pop(task_id, None)) and self._limits:
            entry = self._entry_of(task.framework, task.job)
            for use in self._uses(entry):
                use.change(task, entry, -1)

    def _uses(self, entry: events.JobsSubmitted) -> list[_Use]:
        key = (entry.framework, entry.user, entry.account, entry.qos, entry.partitions)
        if key not in self._matched:
            found = (_use_by(entry, *each) for each in self._limits.get(entry.framework, ()))
            self._matched[key] = [use for use in found if use]
        return self._matched[key]


def _use_by(entry: events.JobsSubmitted, limit: events.LimitSet, uses: dict[str, _Use]) -> _Use | None:
    for names, name in (
        (limit.accounts, entry.account),
        (limit.users, entry.user),
        (limit.qos_names, entry.qos),
    ):
        if names and name not in names:
            return None
    if limit.partitions and set(limit.partitions).isdisjoint(entry.partitions):
        return None
    owner = getattr(entry, limit.per) if limit.per else ""
    if owner not in uses:
        uses[owner] = _Use(limit, owner)
    return uses[owner]
