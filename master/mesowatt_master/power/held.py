"""Launches and wakes that wait for a budget or a suspended host, and what the trace says of that."""

from collections.abc import Iterable

from mesowatt_core import events
from mesowatt_core.units import SECOND_US
from mesowatt_master.dispatch import starting_together
from mesowatt_master.jobs import Jobs
from mesowatt_master.power.books import ASLEEP
from mesowatt_master.power.sleep import Sleep
from mesowatt_master.records import CONNECTED, AgentRecord, Attempt
from mesowatt_master.state import MasterState

_USUAL_WAIT_US = 100_000  # of wall time, for caps to be confirmed; a longer one is traced


def agents_of(attempts: Iterable[Attempt]) -> list[AgentRecord]:
    return list(dict.fromkeys(agent for attempt in attempts for agent in attempt.agents))


class HeldLaunches:
    def __init__(self, master: MasterState, jobs: Jobs, sleep: Sleep) -> None:
        self.codes: dict[Attempt, str] = {}  # why each waits, as the trace was last told
        self._master = master
        self._jobs = jobs
        self._sleep = sleep
        self._usual_us = _USUAL_WAIT_US * (master.config.speed or 0)

    def can_act_on(self, agent: AgentRecord) -> bool:
        """Whether it could be woken or sent a task now."""
        if self._sleep.is_suspended(agent):
            return self._master.power.sleep[agent] is ASLEEP
        return agent.presence is CONNECTED

    def wake_for(self, attempts: list[Attempt]) -> bool:
        """Returns whether their agents can now be sent the tasks."""
        states = self._master.power.sleep
        sleepers = [agent for agent in agents_of(attempts) if agent in states] if states else []
        for agent in sleepers:
            self._sleep.wake(agent, "launch", attempts[0].framework.name)
        if ready := not any(agent in states for agent in sleepers):
            return ready
        self.note(attempts, "boot", f"{sleepers[0].name} is being woken")
        return False

    def note(self, attempts: Iterable[Attempt], code: str, detail: str) -> None:
        master = self._master
        for attempt in attempts:
            if self.codes.get(attempt) != code:
                at_us = master.now_us if attempt in self.codes else attempt.launched_us
                self.codes[attempt] = code
                job, number = attempt.launch.job, attempt.launch.attempt
                master.step.events.append(
                    events.LaunchHeld(
                        master.t, attempt.framework.name, job, at_us / SECOND_US, code, detail, number
                    )
                )

    def dispatch(self, attempts: list[Attempt]) -> None:
        for attempt in attempts:
            if attempt not in self.codes and self._master.now_us - attempt.launched_us > self._usual_us:
                self.note([attempt], "budget", "agents had yet to confirm the cuts that pay for it")
            if attempt in self.codes:
                self.note([attempt], "", "")
                del self.codes[attempt]
            del self._jobs.held_back[attempt]
        self._jobs.dispatcher.dispatch_together(attempts)

    def forget_ended(self) -> None:
        if len(self.codes) > 2 * len(self._jobs.held_back):
            self.codes = {attempt: code for attempt, code in self.codes.items() if not attempt.over}

    def release(self) -> None:
        """Without a budget, all that they wait for is their hosts."""
        for agent, framework in list(self._master.power.wakes_wanted.items()):
            self._sleep.wake(agent, "policy", framework)
        for attempts in list(starting_together(self._jobs.held_back)):
            agents = agents_of(attempts)
            if self.wake_for(attempts) and all(agent.presence is CONNECTED for agent in agents):
                for attempt in attempts:
                    for task, some in attempt.runs:
                        for agent in some:
                            agent.load.add(task.watts, task.resources)
                    self.codes.setdefault(attempt, "")
                self.dispatch(attempts)
