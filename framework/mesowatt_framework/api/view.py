"""What a policy sees in a pass, and what it can ask for."""

from collections.abc import Callable, Mapping, Sequence
from math import isfinite
from random import Random
from typing import Protocol

from mesowatt_core.cluster import Elastic, InstanceType
from mesowatt_core.errors import PolicyError
from mesowatt_core.jobs import JobSpec, Limit
from mesowatt_core.messages.scheduler import Kill, RequestInstance, Switch
from mesowatt_framework.api.launches import Decisions, LaunchView
from mesowatt_framework.api.power import PowerDesk, PowerView
from mesowatt_framework.state.feasibility import Feasibility
from mesowatt_framework.state.host import Host, RunningJob, Slot
from mesowatt_framework.state.jobs import JobTable
from mesowatt_framework.state.joint import Joint
from mesowatt_framework.state.pool import Pool, SubPool
from mesowatt_framework.state.queue import Entry, Queue, remainder
from mesowatt_framework.state.reasons import Reason


class Scheduler(Protocol):
    """A `Policy`, as far as a view needs to know it."""

    _gates: Sequence[object]

    def _attach_to(self, view: "View") -> None: ...
    def _run_pass(self, view: "View") -> None: ...


class View(LaunchView, PowerView):
    """The cluster and the workload. The same object is given to `prepare` and to every pass.

    Times are microseconds of the run, and amounts are thousandths.
    """

    def __init__(
        self,
        job_table: JobTable,
        pool: Pool,
        workload_as_read: Sequence[JobSpec],
        random: Random,
        explaining: bool,
        build_policy: Callable[[str], Scheduler],
    ) -> None:
        self.now_us = 0
        self.queue = job_table.queue
        self.pool = pool
        self.running = job_table.running  # by name, in launch order
        self.held: Mapping[Entry, Reason] = job_table.held  # by gates and dependencies, so not in `queue`
        self.workload_as_read = workload_as_read  # before --fill
        self.elastic: Elastic | None = None
        self.random = random  # seeded by --seed
        self.explaining = explaining

        # What changed since the last pass:
        self.arrived: Sequence[Entry] = ()  # entries with new jobs, or with jobs that came back
        self.ended: Sequence[RunningJob] = ()
        self.grown: dict[Host, None] = {}  # agents with more on offer
        self.instances: dict[int, Host | None] = {}  # answers to `request_instance`; None is a refusal
        self.woken = False  # a time given to `wake_at` has come

        self.decisions = Decisions()
        self.alarms_us: set[int] = set()
        self.open_requests: set[int] = set()
        self.subviews: list[Subview] = []
        self._requests = 0
        self._last_runs = {}
        self._build_policy = build_policy
        self._job_table = job_table
        self._power = PowerDesk(pool, self)

    def refuse(self, host: Host, for_us: float) -> None:
        """After this pass, give back what is left of the agent until that time is over or more is free."""
        if not isinstance(host, Host) or for_us < 0:
            raise PolicyError(
                f"asked to refuse {host!r} for {for_us} µs: give a Host of view.pool, and 0 or more"
            )
        self.decisions.refused[host] = round(for_us)

    def give_up(self, entry: Entry, reason: str) -> None:
        """Declare the entry's waiting or held jobs unplaced."""
        if entry.pending or entry.held:
            self._job_table.unplace(entry, str(reason), self.now_us)
            self._tell_subviews(entry)

    def kill(self, job: RunningJob) -> None:
        """Stop a job, which then counts as failed."""
        self.decisions.calls.append(Kill(job.name, job.attempt))

    def preempt(self, job: RunningJob, by: Entry | None = None) -> None:
        """Stop a job, and the rest of its group, to make room for `by`.

        In a later pass its resources are on offer and it waits again, with its checkpointed work and all its retries.
        """
        if not isinstance(job, RunningJob):
            raise PolicyError(f"asked to pre-empt {job!r}: give one of view.running.values()")
        running, group = self._job_table.running, job.entry.job.group
        for each in (
            [other for other in running.values() if other.entry.job.group == group] if group else [job]
        ):
            if running.get(each.name) is each and not each.preempting:
                each.preempting = True
                self.decisions.calls.append(
                    Kill(each.name, each.attempt, False, True, by.next_name if by else "")
                )

    def keep_offers(self) -> None:
        """Beside other frameworks, hand nothing back after this pass. Only for a policy that says `preempts`."""
        self.decisions.keeps_offers = True

    def next_job(self, entry: Entry) -> JobSpec:
        """The entry's job, with the duration that is left if the next to start resumes from a checkpoint."""
        table = self._job_table
        again = table.queue.entries[entry.index].again if table.done else ()
        return remainder(entry.job, table.done.get(again[0], 0)) if again else entry.job

    def add_gate(self, gate: object) -> None:
        """Have a `Gate` hold jobs back. Call it in `prepare`."""
        self._job_table.keeper.add(gate)
        self._job_table.gated = True

    def note_default_partition(self, name: str) -> None:
        """From `prepare`: tells `mesowatt why` where the policy keeps jobs that name no partition."""
        self._job_table.default_partition = name

    def note_waiting(self, entry: Entry, reason: Reason | None) -> None:
        """Tell the trace why the entry's jobs wait, until they start or it is told otherwise."""
        if not (reason is None or isinstance(reason, Reason)):
            raise PolicyError(f"asked to note {reason!r} as why a job waits: give a Reason, or None")
        if (entry := self._job_table.queue.entries[entry.index]).pending:
            self._job_table.reasons.changed[entry] = reason

    def record_limit(self, limit: Limit) -> None:
        """Tell the trace of a limit that the policy keeps, so that `mesowatt check` holds it to that."""
        self._job_table.report.limits.append(limit)

    def wake_at(self, time_us: float) -> None:
        """Ask for a pass at a later time."""
        time_us = round(time_us)  # `now_us + 5e6` is a float
        if time_us <= self.now_us:
            raise PolicyError(
                f"asked to be woken at {time_us} µs, which is not after the present {self.now_us}"
            )
        self.alarms_us.add(time_us)

    def request_instance(self, kind: InstanceType, spot: bool = False) -> int:
        """Ask for an instance. A later pass finds the answer in `instances`, under the number returned."""
        self._requests += 1
        self.open_requests.add(self._requests)
        self.decisions.calls.append(RequestInstance(self._requests, kind.name, spot))
        return self._requests

    def explain(self, remark: str) -> None:
        """Add a line to --explain."""
        if self.explaining:
            self.decisions.remarks.append(remark)

    def record(self, **figures: float) -> None:
        """Put numbers into the trace."""
        for name, figure in figures.items():
            if not isfinite(figure):
                raise PolicyError(f"asked to record {name}={figure}, which is not a finite number")
            self._job_table.report.figures[name] = float(figure)

    def record_switch(self, policy: str, window: int | None = None) -> None:
        self._job_table.report.switches.append(Switch(policy, window))

    def subview(
        self,
        hosts: Callable[[Host], bool],
        policy: Scheduler | str,
        turned_away: Callable[[Entry, str], None] | None = None,
    ) -> "Subview":
        """Let another policy, or the one that a spec names, run the agents for which `hosts` is true.

        Make it in `prepare`. What that policy gives up is unplaced, unless `turned_away` is there to hear of it.
        """
        inner = self._build_policy(policy) if isinstance(policy, str) else policy
        self.subviews.append(Subview(self, hosts, inner, turned_away or self.give_up))
        return self.subviews[-1]

    @property
    def expects_news(self) -> bool:
        """Whether a job has yet to arrive, or a running one to end."""
        table = self._job_table
        return (
            table.next_arrival_us is not None
            or len(table.running) > table.endless
            or any(reason.until_us is not None for reason in table.held.values())
        )

    def _tell_subviews(self, entry: Entry) -> None:
        for part in self.subviews:
            if part.queue.entries[entry.index].pending > entry.pending:
                part.show(entry)


class Subview(View):
    """Some of the agents and some of the waiting jobs, which an inner policy takes for all that there is.

    The outer policy calls `show` and `schedule`. The inner one has a queue of its own, with a copy of each entry
    that counts the jobs shown. Its launches and other requests go to the whole view.
    """

    def __init__(
        self,
        whole: View,
        hosts: Callable[[Host], bool],
        policy: Scheduler,
        turned_away: Callable[[Entry, str], None],
    ) -> None:
        pool = self._pool = SubPool(whole.pool, hosts)
        table = whole._job_table
        super().__init__(
            table, pool, whole.workload_as_read, whole.random, whole.explaining, whole._build_policy
        )
        self.now_us = whole.now_us
        self.queue = Queue([entry.job for entry in whole.queue.entries], pool.rules.watts_as_resource)
        self.running = {
            name: job
            for name, job in whole.running.items()
            if all(hosts(host) for _, some in job.runs for host in some)
        }
        self._whole, self._power = whole, whole._power
        self._policy = policy
        self._turned_away = turned_away
        self._joint = pool.rules.joint and Joint(pool, table.waiting_with)
        self._feasibility, self._pool_version = Feasibility(pool, None, pool.rules), pool.version
        self._shown: list[Entry] = []  # these two: since the inner policy's last pass
        self._ended: list[RunningJob] = []
        self._given_up: set[Entry] = set()
        for gate in policy._gates:
            whole.add_gate(gate)
        policy._attach_to(self)

    def could_hold(self, job: JobSpec) -> bool:
        """Whether the job fits these agents when they are empty. Instances do not count."""
        pool = self._pool
        pool.catch_up()
        if pool.version != self._pool_version:
            self._feasibility, self._pool_version = Feasibility(pool, None, pool.rules), pool.version
        return self._feasibility.fits_on_premises(job)

    def show(self, entry: Entry, jobs: int | None = None) -> bool:
        """Let the inner policy see that many of the entry's waiting jobs, by default all.

        Returns False, and shows none, if these agents could never hold one or the policy has given it up.
        """
        own = self.queue.entries[entry.index]
        jobs = entry.pending if jobs is None else max(0, min(jobs, entry.pending))
        if jobs > own.pending:
            if own in self._given_up or not self.could_hold(entry.job):
                return False
            self._shown.append(own)
        own.next_number = jobs
        self.queue.admit(own)
        self._tell_subviews(own)
        return True

    def schedule(self) -> None:
        """Give the inner policy a pass, with all the news since its last."""
        whole, rules = self._whole, self.pool.rules
        self._pool.catch_up()
        asked = whole.decisions
        self.decisions = Decisions(refused=asked.refused, calls=asked.calls, remarks=asked.remarks)
        self.now_us = whole.now_us
        self.arrived, self._shown = self._shown, []
        self.ended, self._ended = self._ended, []
        self.grown = {host: None for host in self.grown if self.pool.hosts.get(host.name) is host}
        # Hosts ask the shared rules for a joint job's plan, which must keep to these agents.
        outer, rules.joint = rules.joint, self._joint
        try:
            self._policy._run_pass(self)
        finally:
            rules.joint = outer
        self.grown, self.woken = {}, False

    def note_news(self) -> None:
        """Called as each pass of the whole view begins, so that nothing is missed between calls of `schedule`."""
        whole, running = self._whole, self.running
        self._ended += [running.pop(job.name) for job in whole.ended if running.get(job.name) is job]
        self.grown |= whole.grown
        self.woken |= whole.woken

    def launch(
        self,
        entry: Entry,
        where: Host | Sequence[Slot],
        *,
        shape: int | None = None,
        label: str = "",
        why: str = "",
    ) -> RunningJob:
        if not entry.pending:
            raise PolicyError(f"asked to launch {entry.job.name!r}, which has no job waiting")
        launched = self._whole.decisions.launched
        before = len(launched)
        self.queue.take(entry)
        job = self._whole.launch(self._original(entry), where, shape=shape, label=label, why=why)
        for each, _ in launched[before:]:  # the job, and the rest of its group
            self.running[each.name] = each
            self.decisions.launched.append((each, why))
            self.decisions.used.update({host: None for _, hosts in each.runs for host in hosts})
        self._pool.catch_up()
        self._tell_subviews(entry)
        return job

    def _launch_fitting(self, entry: Entry, host: Host, why: str) -> None:
        self.launch(entry, host, why=why)

    def give_up(self, entry: Entry, reason: str) -> None:
        if entry.pending:
            self.queue.clear(entry)
            self._given_up.add(entry)
            self._tell_subviews(entry)
            self._turned_away(self._original(entry), reason)

    def keep_offers(self) -> None:
        self._whole.keep_offers()

    def wake_at(self, time_us: float) -> None:
        self._whole.wake_at(time_us)

    def request_instance(self, kind: InstanceType, spot: bool = False) -> int:
        raise PolicyError("asked for an instance in a subview, which only the outer policy can do")

    def _original(self, entry: Entry) -> Entry:
        return self._whole.queue.entries[entry.index]
