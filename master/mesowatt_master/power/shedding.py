"""What is done when a budget is under what its agents draw at their deepest caps.

Idle agents go to sleep. If that is not enough, jobs are pre-empted, the latest first. They wait again with their
checkpointed work and all their retries.
"""

from collections.abc import Callable

from mesowatt_core.power import Load, least_supplied
from mesowatt_master.allocator import Allocator
from mesowatt_master.jobs import Jobs
from mesowatt_master.power.books import ASLEEP, FALLING, Scope
from mesowatt_master.power.shares import peak_demand
from mesowatt_master.power.sleep import Sleep, is_busy
from mesowatt_master.preemption import preempt
from mesowatt_master.records import CONNECTED, AgentRecord, Attempt
from mesowatt_master.state import MasterState


class Shedding:
    """`base_of` gives what an agent draws while it is awake and has no tasks."""

    def __init__(
        self,
        master: MasterState,
        allocator: Allocator,
        jobs: Jobs,
        sleep: Sleep,
        base_of: Callable[[AgentRecord], int],
    ) -> None:
        self._master = master
        self._allocator = allocator
        self._jobs = jobs
        self._sleep = sleep
        self._base_of = base_of

    def shed(self, scope: Scope) -> None:
        """It may be called again before agents have confirmed, and counts on what is under way."""
        least = {agent: self._least(agent) for agent in scope.agents}
        excess = sum(least.values()) - scope.watts
        saving = {
            agent: self._base_of(agent) - agent.spec.sleep_watts
            for agent in reversed(scope.agents)
            if self._sleep.is_spare(agent) and self._base_of(agent) > agent.spec.sleep_watts
        }
        for agent in sorted(saving, key=is_busy):
            if excess > 0 and not _running_on(agent):
                excess -= saving.pop(agent)
                if not is_busy(agent):  # or else it is once its tasks have been killed
                    self._sleep.fall_asleep(agent, "budget")
        if excess <= 0 or len(scope.levels) == 1:
            return
        attempts = {each: None for a in scope.agents if a.presence is CONNECTED for each in _running_on(a)}
        for attempt in sorted(attempts, key=lambda attempt: attempt.launched_us)[::-1]:
            for member in self._group_of(attempt) if excess > 0 else ():
                self._master.warn(
                    f"the budget of {scope.name} fell below the deepest caps, so jobs were pre-empted"
                )
                preempt(self._master, self._jobs, self._allocator, member, "")
                for agent in filter(least.__contains__, member.agents):
                    before, least[agent] = least[agent], self._least(agent)
                    excess -= before - least[agent] + (0 if _running_on(agent) else saving.pop(agent, 0))

    def make_room(self, scope: Scope, wanted: list[AgentRecord]) -> bool:
        """Put one idle agent to sleep, for a launch on others. Returns whether there was one."""
        for agent in reversed(scope.agents):
            idle = agent not in wanted and not is_busy(agent)
            if idle and self._sleep.is_spare(agent) and self._base_of(agent) > agent.spec.sleep_watts:
                self._sleep.fall_asleep(agent, "budget")
                return True
        return False

    def _least(self, agent: AgentRecord) -> int:
        state = self._master.power.sleep.get(agent)
        if state is ASLEEP or (state is FALLING and agent.presence is CONNECTED):
            return agent.spec.sleep_watts
        load = Load()
        for attempt in _running_on(agent):
            task = attempt.task(attempt.part_on(agent))
            load.add(task.watts, task.resources)
        return self._base_of(agent) + least_supplied(peak_demand(agent, load))

    def _group_of(self, attempt: Attempt) -> list[Attempt]:
        if attempt.over:
            return []
        group = attempt.launch.group
        return (
            [each for each in attempt.framework.live.values() if each.launch.group == group]
            if group
            else [attempt]
        )


def _running_on(agent: AgentRecord) -> list[Attempt]:
    return [attempt for attempt in agent.tasks.values() if attempt.dispatched and not attempt.over]
