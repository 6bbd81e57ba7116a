"""The part of the view that starts jobs, and the record of what a pass asked for."""

from collections.abc import Sequence

from msgspec import Struct

from mesowatt_core.errors import PolicyError
from mesowatt_core.jobs import JobSpec
from mesowatt_core.machine import Message
from mesowatt_core.messages.common import Launch
from mesowatt_framework.api.power import PowerDesk
from mesowatt_framework.api.tasks import resumed, runs_in, stretched, task_holding, task_on
from mesowatt_framework.state.feasibility import in_shape
from mesowatt_framework.state.host import Host, Plan, Run, RunningJob, Slot
from mesowatt_framework.state.jobs import JobTable
from mesowatt_framework.state.pool import Pool
from mesowatt_framework.state.queue import Entry, Queue

_NO_RUNS: tuple[None, list[Run]] = (None, [])


class Decisions(Struct, gc=False):
    """What one pass asked for. The framework turns it into answers to offers."""

    launches: list[Launch] = []
    launched: list[tuple[RunningJob, str]] = []  # each with the policy's reason
    used: dict[Host, None] = {}
    refused: dict[Host, int] = {}  # for how many microseconds
    calls: list[Message] = []
    remarks: list[str] = []
    keeps_offers: bool = False


class LaunchView:
    """`View` extends it."""

    now_us: int
    queue: Queue
    pool: Pool
    decisions: Decisions
    subviews: Sequence[object]
    _job_table: JobTable
    _power: PowerDesk
    _last_runs: dict[Host, tuple[JobSpec | None, list[Run]]]

    def launch(
        self,
        entry: Entry,
        where: Host | Sequence[Slot],
        *,
        shape: int | None = None,
        label: str = "",
        why: str = "",
    ) -> RunningJob:
        """Start the entry's next job, whole on one agent or in slots on several.

        `shape` is an index into the job's shapes, `label` goes into the trace, and `why` into --explain.
        """
        job = entry.job if shape is None else in_shape(entry.job, entry.job.shapes[shape])
        if not entry.pending:
            cause = "is held back" if entry.held else "has no job waiting"
            raise PolicyError(f"asked to launch {job.name!r}, which {cause}")
        if self.pool.rules.joint and (job.parts or job.group):
            if not (plan := self.pool.rules.joint.plan(job)):
                raise PolicyError(f"asked to launch {entry.next_name!r}, but not all of its parts fit")
            return self.launch_jointly(entry, plan, label=label, why=why)[0]
        runs = (
            [(task_on(entry, job, where, job.units), [where])]
            if isinstance(where, Host)
            else runs_in(entry, job, where)
        )
        return self._start(entry, job, runs, shape, label, why)

    def _launch_fitting(self, entry: Entry, host: Host, why: str) -> None:
        """`launch` without its checks, for a caller that has just seen a waiting job fit whole on the agent."""
        job = entry.job
        last_job, runs = self._last_runs.get(host, _NO_RUNS)
        if (
            job is not last_job
        ):  # an entry's jobs make equal tasks on one agent, so they can share the objects
            if job.parts or job.group:
                self.launch(entry, host, why=why)
                return
            runs = [(task_holding(host.need(job, job.units), job, host, job.units), [host])]
            if entry.pending > 1 and not job.gpus:  # which devices it gets depends on what is free
                self._last_runs[host] = (job, runs)
        self._start(entry, job, runs, None, "", why)

    def launch_jointly(self, entry: Entry, plan: Plan, *, label: str = "", why: str = "") -> list[RunningJob]:
        """Start a job with its parts and the rest of its group. `launch` does this for on-premises agents."""
        started = []
        for member in self._job_table.groups.pop(entry.job.group, [entry]):
            self.queue.admit(member)
            runs = [
                (task_holding(need, part, host, units), [host])
                for part, host, units, need in plan
                if part.name == member.job.name
            ]
            started.append(self._start(member, member.job, runs, None, label, why))
        return started

    def _start(
        self, entry: Entry, job: JobSpec, runs: list[Run], shape: int | None, label: str, why: str
    ) -> RunningJob:
        running = self._job_table.start(entry, self.now_us)
        decisions, pool = self.decisions, self.pool
        if (variation := self._job_table.variation) or running.done:
            factor = variation(running.name) if variation else 1.0
            runs = [(resumed(stretched(task, factor), running.done), hosts) for task, hosts in runs]
        tasks, used, first_id = [], decisions.used, running.first_task_id
        for task, hosts in runs:
            tasks.append(task)
            pool.use(hosts, task.resources)
            running.size += len(hosts)
            for host in hosts:
                host.jobs[first_id] = running
                used[host] = None
        running.whole = runs
        if self._power.state.sleepers:
            self._power.state.on_launch(host for _, hosts in runs for host in hosts)
        if running.size > 1:
            pool.rules.wide = True
        decisions.launched.append((running, why))
        launch = Launch(
            running.name, job.kind, tasks, running.attempt, job.submit_us,
            job.exponent, job.contention, job.burst, job.image, job.cmd, shape, str(label), job.coupled,
            None, job.group, job.checkpoint_us, job.contention_by_kind,
        )  # fmt: skip
        decisions.launches.append(launch)
        if self._job_table.gated:
            self._job_table.keeper.on_start(running)
            for held in self._job_table.keeper.after_launch(running):
                self._tell_subviews(held)
        if self.subviews:
            self._tell_subviews(entry)
        return running

    def _tell_subviews(self, entry: Entry) -> None:
        raise NotImplementedError
