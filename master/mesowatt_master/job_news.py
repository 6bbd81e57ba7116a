"""What frameworks are told of their jobs."""

from collections import defaultdict

from mesowatt_core.messages.common import RUNNING, STAGING, State
from mesowatt_core.messages.scheduler import JobUpdate, JobUpdates
from mesowatt_master.progress import ProgressTracker
from mesowatt_master.records import (
    OVER,
    STOPPING,
    AgentRecord,
    Attempt,
    FrameworkRecord,
    Presence,
)
from mesowatt_master.state import MasterState


class JobNews:
    """The part of `Jobs` that gathers a step's updates."""

    def __init__(self, master: MasterState) -> None:
        self.has_news = False  # whether `flush` has anything to do
        self.vacated: dict[AgentRecord, None] = {}  # where a task ended in this step
        self.progress = ProgressTracker(master)
        self._master = master
        # Those with news in this step, and their parts that ended:
        self._progressed: dict[Attempt, list[int]] = {}
        self._updates: dict[FrameworkRecord, list[JobUpdate]] = defaultdict(list)

    def state_of(self, attempt: Attempt) -> JobUpdate:
        launch = attempt.launch
        away = next(
            (
                record.agent
                for record in attempt.task_records()
                if record.agent.presence is Presence.UNREACHABLE
            ),
            None,
        )
        state = State.UNREACHABLE if away else STAGING if attempt.unstarted else RUNNING
        reason = f"agent {away.spec.name} is unreachable" if away else ""
        ended = tuple(part for part, agent in enumerate(attempt.agents) if attempt.id not in agent.tasks)
        update = JobUpdate(launch.job, launch.attempt, state, reason, ended, attempt.losses)
        update.done = attempt.framework.completed.saved(launch.job).done
        if attempt.stage is STOPPING:
            update.preempting, update.ended_parts = True, ended if attempt.unended else ()
        if attempt.framework.info.watching:
            update.progress = self.progress.current(attempt)
        return update

    def known_state(self, framework: FrameworkRecord, job: str) -> JobUpdate:
        if attempt := framework.live.get(job):
            return self.state_of(attempt)
        return framework.completed.get(job) or JobUpdate(job, 0, State.UNKNOWN)

    def report(self, framework: FrameworkRecord, update: JobUpdate) -> None:
        self._updates[framework].append(update)
        self.has_news = True

    def flush(self) -> None:
        """Send this step's news: one update a job, however many tasks it has."""
        if self.progress.changed:
            self._report_progress()
        if self._progressed:
            for attempt, parts in self._progressed.items():
                if attempt.stage not in OVER and attempt.unended:
                    launch, state = attempt.launch, STAGING if attempt.unstarted else RUNNING
                    self.report(
                        attempt.framework, JobUpdate(launch.job, launch.attempt, state, "", tuple(parts))
                    )
            self._progressed = {}
        if self._updates:
            for framework in self._updates:
                self._master.tell(framework, JobUpdates(self._updates[framework]))
            self._updates.clear()
        self.vacated.clear()
        self.has_news = False

    def _report_progress(self) -> None:
        for attempt in self.progress.changed:
            if attempt.stage not in OVER:
                progress = self.progress.current(attempt)
                launch, state = attempt.launch, STAGING if attempt.unstarted else RUNNING
                self.report(
                    attempt.framework, JobUpdate(launch.job, launch.attempt, state, progress=progress)
                )
        self.progress.changed.clear()
