"""The progress of coupled jobs whose tasks are spread over several groups of agents.

Each group says how fast its own tasks could go. The job advances at the least of those speeds, and every
group is sent the resulting progress, from which it knows when to end its tasks. Groups keep that copy and
send it back when they register again, so a new master needs nothing from the trace.
"""

from copy import copy

from mesowatt_core.messages.agent import Pace, SetProgress
from mesowatt_master.progress import WHOLE, ProgressTracker
from mesowatt_master.records import Attempt, Gang
from mesowatt_master.state import MasterState


class Gangs:
    def __init__(self, master: MasterState, tracker: ProgressTracker) -> None:
        self.changed: dict[Attempt, int] = {}  # in this step, with the time of the latest change
        self._master = master
        self._tracker = tracker

    def on_pace(self, peer: str, pace: Pace) -> None:
        record = self._master.find_task(pace.task)
        if record is None or record.attempt.over or record.agent.link is not self._master.links.get(peer):
            return
        if not (pace.speed > 0 and pace.progress.speed > 0):
            return
        attempt = record.attempt
        if attempt.gang is None:
            links = [each.agent.link for each in attempt.task_records()]
            emulated = sum(link is None or link.executor == "emulated" for link in links)
            attempt.gang = Gang(copy(pace.progress), emulated)
        gang = attempt.gang
        if pace.task not in gang.speeds:
            gang.unheard -= pace.tasks
            if pace.progress.due_us > gang.progress.due_us:  # it started later, or is slower
                gang.progress = copy(pace.progress)
        gang.speeds[pace.task], gang.copies[pace.task] = pace.speed, pace.progress
        self.changed[attempt] = max(pace.at_us, self.changed.get(attempt, 0))

    def flush(self) -> None:
        for attempt, at_us in self.changed.items():
            assert attempt.gang
            self._advance(attempt.gang, at_us)
            self._tell_groups(attempt.gang)
            if attempt.speeds or attempt.gang.progress.speed != 1.0:
                self._tracker.on_change(attempt, WHOLE, copy(attempt.gang.progress))
        self.changed.clear()

    def _advance(self, gang: Gang, at_us: int) -> None:
        progress, speed = gang.progress, min(gang.speeds.values())
        if gang.unheard > 0:  # the slowest may be among those
            speed = min(speed, progress.speed)
        if speed != progress.speed and at_us < progress.due_us:
            progress.run_at(speed, max(at_us, progress.since_us))

    def _tell_groups(self, gang: Gang) -> None:
        progress = copy(gang.progress)
        for task, held in gang.copies.items():
            record = self._master.find_task(task)
            if held != progress and record and record.agent.link:
                gang.copies[task] = progress
                self._master.step.send(record.agent.link.peer, SetProgress(task, progress))
