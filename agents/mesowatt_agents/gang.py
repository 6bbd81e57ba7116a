"""The tasks of a coupled job, which advance at the pace of the slowest and so end together."""

from copy import copy

from mesowatt_agents.timers import Timed, Timers
from mesowatt_core.messages.agent import Pace
from mesowatt_core.messages.common import Task
from mesowatt_core.progress import Progress


class Gang(Timed):
    """A coupled job's tasks in this group, with one progress and one timer for them all.

    Its work is the duration of the job's longest task. If the job is `spread` over several groups, the master
    holds the progress: this group says how fast its own tasks could go, and keeps a copy of the answer.
    """

    __slots__ = (
        "_changed", "_slowed", "_speed", "_speeds", "duration_us", "followed", "progress", "spread", "tasks",
        "was_slowed",
    )  # fmt: skip

    def __init__(self, duration_us: int, spread: bool, changed: dict["Gang", None]) -> None:
        self.tasks: dict[str, int] = {}  # the first id and the size of each run that has started
        self.progress = Progress(duration_us)
        self.spread = spread
        self.followed = False  # it is tracked or has phases
        self.was_slowed = False
        self.due_us = None
        self.duration_us = duration_us
        self._changed = changed  # the group's gangs that must be retimed
        self._slowed: dict[str, float] = {}  # the pace that each host allows the job, where that is under 1
        self._speeds: dict[
            float, int
        ] = {}  # how many of them allow each pace; the least is then cheap to find
        self._speed = 0.0

    def join(self, task_id: str, count: int) -> None:
        """A run has started. Its tasks are at full speed until `allow` says otherwise."""
        self.tasks[task_id] = count
        self._changed[self] = None

    def allow(self, host: str, duration_us: int, speed: float) -> None:
        """Take in the speed that a task has on its agent."""
        if duration_us != self.duration_us:  # with less work than the longest, it can afford to be slower
            speed = min(1.0, speed * self.duration_us / duration_us) if duration_us else 1.0
        if speed != self._slowed.get(host, 1.0):
            self._forget(host)
            if speed != 1.0:
                self._slowed[host] = speed
                self._speeds[speed] = self._speeds.get(speed, 0) + 1
            self._changed[self] = None

    def leave(self, task_id: str, task: Task) -> None:
        self.tasks.pop(task_id, None)
        if self._slowed:
            for host in (task.host, *task.more_hosts):
                self._forget(host)
        if not self.tasks:
            self.due_us = None

    def retime(self, now_us: int, timers: Timers) -> bool:
        """Move the end, if that is for this group to do. Returns whether the master must hear of it."""
        if not self.tasks or (speed := min(self._speeds) if self._speeds else 1.0) == self._speed:
            return False
        self._speed = speed
        if not (self.spread and self.progress.speed):
            self.was_slowed |= speed != 1.0
            timers.add(self, self.progress.run_at(speed, now_us))
            if self.followed:
                timers.moved[self] = None
        return self.spread

    def follow(self, progress: Progress, now_us: int, timers: Timers) -> None:
        self.progress = progress
        timers.add(self, max(now_us, progress.due_us))

    def pace(self, now_us: int) -> Pace:
        return Pace(
            next(iter(self.tasks)), sum(self.tasks.values()), now_us, self._speed, copy(self.progress)
        )

    def _forget(self, host: str) -> None:
        if (speed := self._slowed.pop(host, None)) is not None:
            self._speeds[speed] -= 1
            if not self._speeds[speed]:
                del self._speeds[speed]
