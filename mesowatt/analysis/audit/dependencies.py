"""The audit of jobs that come after others."""

from collections import defaultdict

from msgspec import Struct

from mesowatt.analysis.audit.agreement import EntryOf
from mesowatt.analysis.audit.invariants import Broken, Invariant
from mesowatt_core import events

_ROUNDING_S = 2e-6

Key = tuple[str, str]  # a framework, and an entry's or a job's name


class _Fate(Struct, gc=False):
    """What has become of an entry's jobs."""

    entry: events.JobsSubmitted
    over: int = 0
    failed: bool = False
    # When the last of them was over. A framework gives a job up some time before the trace hears of that.
    earliest: float = 0.0
    latest: float | None = 0.0  # None if a framework that restarted may have taken any time since
    released: float | None = None


class DependencyAudit:
    EVENTS = frozenset(
        (
            *(events.JobsSubmitted, events.JobsReleased, events.JobsUnplaced),
            *(events.TaskLaunched, events.AttemptEnded, events.JobEnded),
        )
    )

    def __init__(self, entry_of: EntryOf, slack: float) -> None:
        self._entry_of, self._slack = entry_of, slack
        self._fates: dict[Key, _Fate] = {}
        self._groups: dict[Key, list[events.JobsSubmitted]] = defaultdict(list)
        self._stopped: dict[Key, float] = {}  # by job: when its last attempt was cut short

    def see(self, event: events.Event) -> None:
        if type(event) is events.TaskLaunched:
            self._on_launched(event)
        elif type(event) is events.JobEnded:
            self._on_ended(event)
        elif type(event) is events.JobsSubmitted:
            self._fates[event.framework, event.name] = _Fate(event)
            if event.group:
                self._groups[event.framework, event.group].append(event)
        elif type(event) is events.AttemptEnded:
            self._stopped[event.framework, event.job] = event.t
        elif type(event) is events.JobsReleased:
            self._on_released(event)
        elif type(event) is events.JobsUnplaced and (fate := self._fates.get((event.framework, event.name))):
            fate.over, fate.failed, fate.latest = fate.over + event.count, True, None

    def _on_launched(self, task: events.TaskLaunched) -> None:
        entry = self._entry_of(task.framework, task.job)
        if not entry.after:
            return
        released = self._fates[task.framework, entry.name].released
        if released is None or task.t + self._slack < released:
            raise Broken(
                Invariant.DEPENDENCY, f"job {task.job} is launched at {task.t}, before it is released"
            )

    def _on_ended(self, ended: events.JobEnded) -> None:
        entry = self._entry_of(ended.framework, ended.job)
        fate, finished = self._fates[ended.framework, entry.name], ended.state == "finished"
        stopped = self._stopped.pop((ended.framework, ended.job), entry.submit)
        fate.over += 1
        fate.failed |= entry.timed_out or not finished
        fate.earliest = max(fate.earliest, ended.t if finished else stopped)
        if fate.latest is not None:
            fate.latest = ended.t

    def _on_released(self, line: events.JobsReleased) -> None:
        fate = self._fates.get((line.framework, line.name))
        if fate is None or fate.released is not None:
            raise Broken(Invariant.DEPENDENCY, f"{line.name} is released again, or before it is submitted")
        fate.released, entry = line.at, fate.entry
        earliest = latest = entry.submit
        # A group is released when the last of its jobs may start.
        for child in self._groups[line.framework, entry.group] if entry.group else [entry]:
            for name, wanted in child.after.items():
                parent = self._met(line, name, wanted)
                over = line.t if parent.latest is None else parent.latest
                earliest = max(earliest, child.submit, parent.earliest + child.think_time)
                latest = max(latest, child.submit, over + child.think_time)
        latest = min(latest, line.t + self._slack)
        if not earliest - _ROUNDING_S <= line.at <= latest + _ROUNDING_S:
            due = earliest if line.at < earliest else latest
            raise Broken(
                Invariant.DEPENDENCY,
                f"{line.name} is released at {line.at}, but its parents' ends and think time give {due:.12g}",
            )

    def _met(self, line: events.JobsReleased, name: str, wanted: str) -> _Fate:
        parent = self._fates.get((line.framework, name))
        if parent is None or parent.over < parent.entry.count:
            raise Broken(Invariant.DEPENDENCY, f"{line.name} is released before all of {name} has ended")
        if wanted != "any" and parent.failed != (wanted == "notok"):
            raise Broken(Invariant.DEPENDENCY, f"{line.name} is released, but needs {name} to end {wanted}")
        return parent
