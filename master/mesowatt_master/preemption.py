"""Pre-emption: a victim's tasks are killed first, and its attempt ends only when they have.

Until then the job is still running, for the master and for its framework. So the framework hears of the end
together with the offer of what was freed, a command never runs beside its own next attempt, and a victim whose
tasks all finish before the kill reaches them has simply finished. The jobs of a group end together, since they
must be launched together again.
"""

from mesowatt_core import events
from mesowatt_core.messages.common import FINISHED, State
from mesowatt_master.allocator import Allocator
from mesowatt_master.jobs import Jobs
from mesowatt_master.records import STOPPING, Attempt, Preemption
from mesowatt_master.state import MasterState


def preempt(master: MasterState, jobs: Jobs, allocator: Allocator, attempt: Attempt, by: str) -> None:
    if attempt.stage is STOPPING:
        return
    if not attempt.dispatched:  # no agent has heard of it
        jobs.end_attempt(attempt, State.PREEMPTED, _reason(by), by)
        allocator.note_victim(attempt.framework, attempt.agents)
        return
    launch = attempt.launch
    master.step.events.append(
        events.PreemptionRequested(master.t, attempt.framework.name, launch.job, launch.attempt, by)
    )
    note_request(jobs, attempt, by, master.now_us)
    jobs.kill_tasks(list(attempt.task_records()))


def note_request(jobs: Jobs, attempt: Attempt, by: str, at_us: int) -> None:
    attempt.stage, attempt.preemption = STOPPING, Preemption(by, at_us)
    jobs.stopping[attempt] = None


def end_stopped(jobs: Jobs, allocator: Allocator) -> None:
    """End the victims that have no task left."""
    for attempt in jobs.stopping:
        allocator.note_victim(attempt.framework, attempt.agents)
    awaited = {(each.framework, each.launch.group) for each in jobs.stopping if each.unended}
    for attempt in [each for each in jobs.stopping if not each.unended]:
        assert attempt.preemption
        if attempt.stopped_us is None:
            jobs.end_attempt(attempt, FINISHED)
        elif not (attempt.launch.group and (attempt.framework, attempt.launch.group) in awaited):
            jobs.end_attempt(attempt, State.PREEMPTED, _reason(attempt.preemption.by), attempt.preemption.by)
        allocator.hurry(attempt.agents)


def _reason(by: str) -> str:
    return f"it was pre-empted for {by}" if by else "it was pre-empted"
