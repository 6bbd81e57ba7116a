"""How far each attempt has got: what its checkpoints hold if it is stopped, and what a watching framework is told.

A task is taken to run at speed 1 from its start, so a run in which nothing is slowed needs no message. Agents
report each change from that, if the job has checkpoints or its framework is watching. Changes that bear on
checkpoints go into the trace. A new master hears of the others again when the agents return.

Work counts only up to the first time that a task stopped or its agent was last heard. Other agents may report
changes after that time, so all the changes of a job with checkpoints are kept until the attempt ends.
"""

from collections.abc import Sequence
from operator import attrgetter

from mesowatt_core import events
from mesowatt_core.ids import parts_named
from mesowatt_core.messages.agent import DemandChange, SpeedChange
from mesowatt_core.progress import Progress
from mesowatt_core.units import FOREVER_US, MILLI, SECOND_US
from mesowatt_master.records import AgentRecord, Attempt, Link
from mesowatt_master.state import MasterState

WHOLE = -1  # in place of a part's number: all the tasks of a gang


class ProgressTracker:
    def __init__(self, master: MasterState) -> None:
        self.changed: dict[Attempt, None] = {}  # those whose framework must be told in this step
        self.real: set[str] = set()  # agents that run commands, which may outlast their durations
        self._master = master

    def expect_start(self, attempt: Attempt, at_us: int | None) -> None:
        """It started, or will start, at another time than was thought. None if nobody knows when."""
        attempt.started_us = at_us
        if attempt.framework.info.watching:
            self.changed[attempt] = None

    def take_in(self, link: Link, changes: Sequence[SpeedChange]) -> None:
        for change in changes:
            if found := self._task_of(link, change.task):
                attempt, part = found
                self.on_change(attempt, WHOLE if change.whole else part, change.progress)

    def take_in_demands(self, link: Link, changes: Sequence[DemandChange]) -> None:
        self._master.step.events += [
            events.DemandChanged(self._master.t, change.task, change.at_us / SECOND_US, change.demand / MILLI)
            for change in changes
            if change.demand >= 0 and self._task_of(link, change.task)
        ]

    def _task_of(self, link: Link, task_id: str) -> tuple[Attempt, int] | None:
        first_id, parts = parts_named(task_id)
        attempt = self._master.attempts.get(first_id)
        if attempt and parts and parts[0] < len(attempt.agents) and attempt.agents[parts[0]].link is link:
            return attempt, parts[0]
        return None

    def on_change(self, attempt: Attempt, part: int, progress: Progress) -> None:
        if (
            not attempt.speeds
            and progress.speed == 1.0
            and progress.work == attempt.task(max(part, 0)).duration_us
        ):
            return  # the start of a task with phases, at the speed that is taken for granted
        if not (progress.speed > 0 and self.note(attempt, part, progress)):
            return
        if attempt.framework.info.watching:
            self.changed[attempt] = None
        if attempt.launch.checkpoint_us is not None:
            at, left = progress.since_us / SECOND_US, progress.work / SECOND_US
            task, whole = attempt.record(max(part, 0)).id, part == WHOLE
            line = events.SpeedChanged(self._master.t, task, at, progress.speed, left, whole)
            self._master.step.events.append(line)

    def note(self, attempt: Attempt, part: int, progress: Progress) -> bool:
        """Returns whether it was news. A returning agent repeats itself."""
        if attempt.speeds is None:
            attempt.speeds = {}
        known = attempt.speeds.setdefault(part, [])
        if known:
            last = known[-1]
            # The master's own record of a gang may go back in time, when it takes over a slower group's.
            if (progress.since_us < last.since_us and part != WHOLE) or (
                progress.since_us == last.since_us and progress.speed == last.speed
            ):
                return False
            if attempt.launch.checkpoint_us is None:
                known.clear()
        known.append(progress)
        return True

    def current(self, attempt: Attempt) -> Progress:
        """That of the task that will end last."""
        speeds, started_us = attempt.speeds or {}, attempt.started_us
        if started_us is None:
            return Progress(_longest_us(attempt))
        if WHOLE in speeds:
            return speeds[WHOLE][-1]
        if not speeds:
            return Progress(_longest_us(attempt), 1.0, started_us)
        if len(attempt.agents) == 1:
            return speeds[0][-1]
        each = [
            speeds[part][-1] if part in speeds else Progress(attempt.task(part).duration_us, 1.0, started_us)
            for part in range(len(attempt.agents))
        ]
        return max(each, key=attrgetter("due_us"))

    def note_stop(self, attempt: Attempt, at_us: int) -> None:
        if attempt.stopped_us is None or at_us < attempt.stopped_us:
            attempt.stopped_us = at_us

    def heard_until_us(self, agent: AgentRecord) -> int:
        return agent.last_heard_us if agent in self._master.absent else self._master.now_us

    def account(self, attempt: Attempt, line: events.AttemptEnded) -> None:
        """Fill in the work that an attempt did, if it has checkpoints."""
        every_us, longest_us = attempt.launch.checkpoint_us, _longest_us(attempt)
        if every_us is None:
            return
        work_us = self._work_us(attempt, longest_us)
        kept_us = work_us - work_us % every_us if every_us else work_us
        done = attempt.framework.completed.saved(attempt.launch.job).done
        if kept_us and longest_us != FOREVER_US:
            done = 1.0 if kept_us >= longest_us else done + (1 - done) * kept_us / longest_us
        line.work, line.kept = work_us / SECOND_US, kept_us / SECOND_US or events.ZERO
        line.done = done or events.ZERO
        if kept_us:
            stopped_us = attempt.stopped_us or 0
            reached_us = _reached_us(attempt, kept_us, stopped_us) if every_us else stopped_us
            line.kept_at = min(reached_us, stopped_us) / SECOND_US

    def _work_us(self, attempt: Attempt, longest_us: int) -> int:
        """The least share that any task has done, as work of the longest."""
        started_us = attempt.started_us
        if attempt.unstarted or started_us is None:
            return 0
        self.note_stop(attempt, self._master.now_us)
        for record in attempt.task_records():
            if not record.agent.link:
                self.note_stop(attempt, record.agent.last_heard_us)
        until_us = attempt.stopped_us or 0
        work: float = until_us - started_us
        if attempt.agents[0].name not in self.real:  # it may have finished unheard
            work = min(work, longest_us)
        for part, changes in (attempt.speeds or {}).items():
            duration_us = longest_us if part == WHOLE else attempt.task(part).duration_us
            last = next((each for each in reversed(changes) if each.since_us <= until_us), None)
            if last and duration_us:
                work = min(work, longest_us * (1 - last.left_at(until_us) / duration_us))
        return max(0, round(work))


def _reached_us(attempt: Attempt, work_us: int, until_us: int) -> int:
    """When the last of its tasks had done that work, which is counted as in `_work_us`."""
    longest_us, times_us = _longest_us(attempt), [(attempt.started_us or 0) + work_us]
    for part, changes in (attempt.speeds or {}).items():
        left = (longest_us if part == WHOLE else attempt.task(part).duration_us) * (1 - work_us / longest_us)
        before = (each for each in reversed(changes) if each.since_us <= until_us and each.work > left)
        if last := next(before, None):
            times_us.append(last.since_us + round((last.work - left) / last.speed))
    return max(times_us)


def _longest_us(attempt: Attempt) -> int:
    return max(task.duration_us for task in attempt.launch.tasks)
