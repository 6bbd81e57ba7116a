"""What the master does for outside frameworks, which reach it through the translator in `mesos`.

They subscribe, accept and decline as others do. The messages here are for what the scheduler stream cannot say,
mostly because it must also be done while the framework is away. They never cross the wire.

Each of their tasks is a job with one attempt. Nobody here will try it again, so any end but finishing fails the job.
"""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from mesowatt_core import events
from mesowatt_core.machine import Message
from mesowatt_core.messages.common import State
from mesowatt_core.units import SECOND_US
from mesowatt_master.allocator import Allocator
from mesowatt_master.calls import note_given_up
from mesowatt_master.frameworks import FrameworkRegistry
from mesowatt_master.jobs import Jobs
from mesowatt_master.offer_rules import OfferRules
from mesowatt_master.records import Presence, Standing
from mesowatt_master.state import MasterState


class SetRules(Message):
    """Marks the framework as an outside one, whose failover timeout is the translator's to keep."""

    framework: str
    rules: OfferRules


class Stop(Message):
    """Fail the job, and kill its task. Sent again, it can shorten the grace."""

    task: str
    reason: str
    grace_us: int


class GiveUp(Message):
    """Fail a job whose attempt was lost or dropped."""

    framework: str
    job: str
    reason: str


class Teardown(Message):
    framework: str


class SetWeight(Message):
    role: str
    weight: float


class Outside:
    def __init__(
        self, master: MasterState, allocator: Allocator, jobs: Jobs, registry: FrameworkRegistry
    ) -> None:
        self._master = master
        self._allocator = allocator
        self._jobs = jobs
        self._registry = registry
        self.handlers: dict[type, Callable[[str, Any], None]] = {
            SetRules: self._on_rules,
            Stop: self._on_stop,
            GiveUp: self._on_give_up,
            Teardown: self._on_teardown,
            SetWeight: self._on_weight,
        }

    def keeps_run_open(self) -> bool:
        """With no framework at work: whether more may come, or killed tasks have yet to end."""
        master = self._master
        return master.config.serves or any(
            attempt.framework.outside and attempt.agents[0].link for attempt in master.attempts.values()
        )

    def is_idle_server(self) -> bool:
        """To stop one cuts nothing short."""
        master = self._master
        at_work = any(not (each.outside or each.ended) for each in master.frameworks.values())
        return master.config.serves and master.started and not (master.attempts or at_work)

    def before_the_end(self) -> None:
        """Mesos waits for an unreachable task, but results must not count it as having run ever since."""
        for attempt in [each for each in self._master.attempts.values() if each.framework.outside]:
            agent = attempt.agents[0]
            if agent.presence is Presence.UNREACHABLE:
                reason, at = f"agent {agent.name} is unreachable", agent.given_up_us / SECOND_US
                self._jobs.end_tasks(attempt, (0,), State.LOST, reason, at, None)
                self._on_give_up("", GiveUp(attempt.framework.name, attempt.launch.job, reason))

    def _on_rules(self, _: str, message: SetRules) -> None:
        if framework := self._master.frameworks.get(message.framework):
            framework.outside = message.rules

    def _on_stop(self, _: str, stop: Stop) -> None:
        if attempt := self._master.attempts.get(stop.task):
            attempt.grace_us = stop.grace_us
            if attempt.over:
                self._jobs.kill_tasks(list(attempt.task_records()))
            else:
                self._jobs.end_attempt(attempt, State.FAILED, stop.reason)

    def _on_give_up(self, _: str, message: GiveUp) -> None:
        framework = self._master.frameworks[message.framework]
        known = framework.completed.get(message.job)
        if message.job not in framework.live and not (
            known and known.state in (State.FINISHED, State.FAILED)
        ):
            line = events.JobEnded(
                self._master.t, framework.name, message.job, State.FAILED, 1, message.reason
            )
            note_given_up(framework, line)
            self._master.step.events.append(line)

    def _on_teardown(self, _: str, teardown: Teardown) -> None:
        master = self._master
        framework = master.frameworks[teardown.framework]
        self._allocator.rescind_all(framework)
        if framework.peer is not None:
            del master.subscribers[framework.peer]
            framework.peer = None
        if master.started:
            self._registry.end(framework, Standing.DONE)
        else:
            del master.frameworks[framework.name]

    def _on_weight(self, _: str, message: SetWeight) -> None:
        everyone = self._master.frameworks.values()
        changed = [f for f in everyone if f.role == message.role and f.info.weight != message.weight]
        for framework in changed:
            framework.info = replace(framework.info, weight=message.weight)
        for framework in everyone if any(not each.ended for each in changed) else ():
            self._allocator.rescind_all(framework)
