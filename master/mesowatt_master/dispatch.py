"""From launches to the commands that start their tasks on agents."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import attrgetter

from msgspec.structs import replace

from mesowatt_core.ids import run_id
from mesowatt_core.messages.agent import RunJob
from mesowatt_core.messages.common import Task
from mesowatt_core.units import FOREVER_US
from mesowatt_master.progress import ProgressTracker
from mesowatt_master.records import (
    DISPATCHED,
    Attempt,
    Link,
)
from mesowatt_master.state import MasterState

_MOST_SHARING = 64  # tasks in one command, which an agent keeps in memory until the last has ended

_link_of = attrgetter("link")

Manner = tuple[float, float, float | None, str, str]  # the fields of a RunJob that follow its tasks


def starting_together(attempts: Iterable[Attempt]) -> Iterator[list[Attempt]]:
    """The attempts in order: those of one group together, and each of the others alone."""
    for _, members in groupby(attempts, lambda a: (a.framework, a.launch.group) if a.launch.group else a):
        yield list(members)


class Dispatcher:
    def __init__(self, master: MasterState, progress: ProgressTracker) -> None:
        self._master = master
        self._progress = progress
        self._shared: RunJob | None = None  # the last command that further lone tasks may join
        self._shared_manner: Manner | None = None

    def dispatch_together(self, attempts: Sequence[Attempt]) -> None:
        ready_us = max(map(self._wake, attempts)) if len(attempts) > 1 else 0
        for attempt in attempts:
            self.dispatch(attempt, ready_us)

    def dispatch(self, attempt: Attempt, not_before_us: int = 0) -> None:
        attempt.stage = DISPATCHED
        launch = attempt.launch
        manner = (launch.exponent, launch.contention, launch.burst, launch.image, launch.cmd)
        # The tasks of a command start together, so one that may have to wait would hold up the rest.
        if (
            len(attempt.agents) > 1
            or not_before_us
            or not (agent := attempt.agents[0]).always_ready
            or launch.checkpoint_us is not None
            or launch.contention_by_kind
        ):
            self._send_together(attempt, manner, not_before_us)
            return
        link, shared = agent.link, self._shared
        assert link is not None, "an agent that is away has no offers"
        sent = self._master.step.messages.get(link.peer)
        if (
            sent
            and sent[-1] is shared
            and manner == self._shared_manner
            and len(shared.tasks) < _MOST_SHARING
        ):
            shared.task_ids.append(attempt.id)
            shared.tasks.append(launch.tasks[0])
            shared.kinds.append(launch.kind)
            if attempt.framework.info.watching:  # the others' changes of speed are then reported needlessly
                shared.tracked = True
        else:
            self._shared = self._send(link, attempt.id, launch.tasks[0], attempt, manner)
            self._shared_manner = manner

    def _wake(self, attempt: Attempt) -> int:
        """Returns when all of its agents will have booted or woken."""
        ready_us = 0
        for agent in attempt.agents:
            if agent.asleep:
                agent.asleep, agent.ready_us = False, self._master.now_us + agent.spec.wake_time_us
            if agent.ready_us > ready_us:
                ready_us = agent.ready_us
        return ready_us

    def _send_together(self, attempt: Attempt, manner: Manner, not_before_us: int) -> None:
        by_link: dict[Link, RunJob] = {}
        launch, part = attempt.launch, 0
        for link, task in self._by_group(attempt):
            assert link is not None, "an agent that is away has no offers"
            count = 1 + len(task.more_hosts)
            if link in by_link:
                by_link[link].task_ids.append(run_id(attempt.id, part, count))
                by_link[link].tasks.append(task)
            else:
                by_link[link] = self._send(link, run_id(attempt.id, part, count), task, attempt, manner)
            part += count
        ready_us = self._wake(attempt) if self._master.some_must_wake else 0
        start_us = ready_us if ready_us > not_before_us else not_before_us
        if start_us > self._master.now_us:
            self._progress.expect_start(attempt, start_us)
        if launch.checkpoint_us is not None or launch.contention_by_kind:
            if (link := attempt.agents[0].link) and link.executor != "emulated":
                self._progress.real.add(attempt.agents[0].name)
            for command in by_link.values():
                command.tracked |= launch.checkpoint_us is not None
                command.kept_us = attempt.framework.completed.saved(launch.job).kept_us
                command.contention_by_kind = launch.contention_by_kind
        if len(by_link) > 1 or not_before_us:
            for command in by_link.values():
                command.not_before_us = start_us
        tasks = attempt.launch.tasks
        if attempt.launch.coupled and part > 1:
            longest_us = max([task.duration_us for task in tasks])
            for command in by_link.values() if longest_us != FOREVER_US else ():
                command.gang_duration_us, command.spread = longest_us, len(by_link) > 1

    def _by_group(self, attempt: Attempt) -> list[tuple[Link | None, Task]]:
        """The attempt's runs, cut where their agents belong to different groups."""
        if len(self._master.links) == 1:
            return [(agents[0].link, task) for task, agents in attempt.runs]
        pieces = []
        for task, agents in attempt.runs:
            for link, together in groupby(agents, _link_of):
                host, *more = [agent.name for agent in together]
                pieces.append((link, replace(task, host=host, more_hosts=tuple(more))))
        return pieces

    def _send(self, link: Link, task_id: str, task: Task, attempt: Attempt, manner: Manner) -> RunJob:
        command = RunJob(self._master.next_serial(), [task_id], [task], *manner)
        command.kinds.append(attempt.launch.kind)
        command.tracked = attempt.framework.info.watching
        self._master.step.send(link.peer, command)
        return command
