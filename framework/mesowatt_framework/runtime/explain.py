"""Puts a pass into words: the scheduling trace of the framework's log, and --explain."""

from itertools import filterfalse, islice

from mesowatt_core.machine import LaunchNote, Note, Step
from mesowatt_core.messages.common import State
from mesowatt_core.messages.scheduler import JobUpdate, Kill, Unplaced, WaitReason
from mesowatt_core.units import FOREVER_US, SECOND_US
from mesowatt_framework.api.view import View
from mesowatt_framework.state.host import Host, RunningJob

_MOST_NAMED = 32
_MOST_REASONS = 3


class Explainer:
    def __init__(self, view: View, policy: str, logging: bool) -> None:
        self._view = view
        self._policy = policy
        self._logging = logging
        self._last_blocked: object = None

    def before_pass(self, step: Step) -> None:
        view = self._view
        for entry in view.arrived:
            self._say(step, f"queue    {entry.pending} x {entry.job.name}")
        for host in view.grown:
            self._say(step, f"offer    {host.name}: {host.free}")

    def after_pass(self, step: Step, shared: bool) -> None:
        """Call it before the offers are answered, while the pool still shows what was left."""
        view = self._view
        if self._logging:
            if view.decisions.launched:
                self._log_launches(step.notes)
            if view.grown and view.queue.size and view.queue.oldest() is not self._last_blocked:
                self._log_unused(step)
        if view.explaining:
            self._explain_pass(step, shared)

    def _log_launches(self, notes: list[Note | LaunchNote]) -> None:
        view = self._view
        t, wide = view.now_us / SECOND_US, view.pool.rules.wide
        for job, _ in view.decisions.launched:
            if wide or not job.whole or len((host := job.whole[0][1][0]).jobs) > _MOST_NAMED:
                notes.append(_launch_note(t, job, wide))
            else:  # what that comes to for a lone task, at a third of the cost
                earlier = [*host.jobs]
                del earlier[earlier.index(job.first_task_id) :]
                notes.append(LaunchNote("launched", "info", t, job.name, job.attempt, [host.name], earlier))

    def _explain_pass(self, step: Step, shared: bool) -> None:
        view = self._view
        for remark in view.decisions.remarks:
            self._say(step, f"policy   {remark}")
        for job, why in view.decisions.launched:
            hosts = ", ".join(host.name for host, _ in job.parts.values())
            self._say(step, f"launch   {job.name} on {hosts}: {why or f'chosen by {self._policy}'}")
        for call in view.decisions.calls:
            if isinstance(call, Kill) and call.requeue:
                self._say(step, f"pre-empt {call.job}{call.by and ': to make room for '}{call.by}")
        for host in view.grown | view.decisions.used | dict.fromkeys(view.decisions.refused):
            self._say(step, self._answer(host, shared))

    def ended(self, step: Step, update: JobUpdate) -> None:
        if self._view.explaining:
            self._say(step, f"{update.state:<8} {update.job}{update.reason and ': '}{update.reason}")

    def waiting(self, step: Step, news: list[WaitReason]) -> None:
        """Heads are left to the offers' lines, and a job that is let through to the queue's."""
        for each in news:
            if each.code and not each.behind:
                blockers = f"; it waits for {', '.join(each.blockers)}" if each.blockers else ""
                self._say(step, f"held     {each.name}: {each.detail or each.code}{blockers}")

    def unplaced(self, step: Step, entries: list[Unplaced]) -> None:
        for each in entries:
            step.log("info", "unplaced", t=self._view.now_us / SECOND_US, name=each.name, reason=each.reason)
            self.ended(step, JobUpdate(each.name, 0, State.UNPLACED, each.reason))

    def _log_unused(self, step: Step) -> None:
        """One line each time another job is the oldest to be kept waiting; --explain has every offer."""
        view = self._view
        unused = list(islice(filterfalse(view.decisions.used.__contains__, view.grown), _MOST_NAMED))
        if unused:
            self._last_blocked = view.queue.oldest()
            hosts = [host.name for host in unused]
            reason = self._why_unused(unused[0], 1)
            step.log("info", "offers unused", t=view.now_us / SECOND_US, hosts=hosts, reason=reason)

    def _answer(self, host: Host, shared: bool) -> str:
        decisions = self._view.decisions
        if not host.free:
            return f"full     {host.name}: nothing is left"
        if (for_us := decisions.refused.get(host, FOREVER_US)) != FOREVER_US:
            return f"refuse   the rest of {host.name} for {for_us / SECOND_US:g} s: {host.free}"
        return f"{'decline' if shared else 'hold':<8} {host.name}: {self._why_unused(host, _MOST_REASONS)}"

    def _why_unused(self, host: Host, most: int) -> str:
        queue = self._view.queue
        if not queue:
            return "every job that waits is held" if self._view.held else "no job is waiting"
        return "; ".join(
            f"{entry.job.name} fits, but {self._policy} does not put it there"
            if host.fits(entry.job)
            else f"{entry.job.name} {host.why_not(entry.job)}"
            for entry in ([queue.oldest()] if most == 1 else islice(queue, most))
        )

    def _say(self, step: Step, text: str) -> None:
        step.log("info", "explain", t=self._view.now_us / SECOND_US, text=text)


def _launch_note(t: float, job: RunningJob, wide: bool) -> LaunchNote:
    """It names the first of the job's agents, and of the tasks that were there. The trace has them all."""
    names: list[str] = []
    colocated: list[str] = []
    for _, hosts in job.whole or job.runs:
        for host in hosts if job.size <= _MOST_NAMED else hosts[: _MOST_NAMED - len(names)]:
            names.append(host.name)
            if len(host.jobs) > 1 and len(colocated) < _MOST_NAMED:
                earlier = [*islice(host.jobs, _MOST_NAMED - len(colocated)), job.first_task_id]
                del earlier[
                    earlier.index(job.first_task_id) :
                ]  # those after it were launched later in this pass
                if wide:
                    earlier = [(other := host.jobs[each]).task_id(other.part_on(host)) for each in earlier]
                colocated += earlier
    return LaunchNote("launched", "info", t, job.name, job.attempt, names, colocated, job.size - len(names))
