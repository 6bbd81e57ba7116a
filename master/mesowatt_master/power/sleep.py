"""Puts agents to sleep and wakes them.

An emulated agent is told, and confirms. Its `SleepState` changes like this:

    (awake)         -- a policy, `sleep_after` or a budget asks ----> FALLING
    FALLING         -- it confirms ---------------------------------> ASLEEP
    FALLING, ASLEEP -- a policy or a launch asks -------------------> (awake)   tasks wait for its `wake_time`

A suspended host hears nothing, so with the user's commands it is the master's driver that acts:

    FALLING -- the sleep command succeeds --------------------------> ASLEEP
    FALLING -- it fails, and the agent is still there --------------> (awake)
    ASLEEP  -- a policy or a launch asks ---------------------------> WAKING
    ASLEEP  -- its agent registers of itself -----------------------> (awake)
    WAKING  -- the wake command succeeds, and the agent answers ----> (awake)
    WAKING  -- the command fails -----------------------------------> ASLEEP
    WAKING  -- `wake_timeout_us` passes ----------------------------> (awake), and absent like any other

In those three states a host may lose its stream, and stays CONNECTED and on offer.

Where launches are held, the master must know of a sleep before it happens, so it keeps `sleep_after` itself.
Elsewhere each agent does, and the master learns of that only from its draw.
"""

from collections.abc import Callable
from functools import partial

from mesowatt_core import events
from mesowatt_core.machine import LOCAL
from mesowatt_core.messages.agent import SHORTEST_WAKE_US, SetSleep, SleepChange
from mesowatt_core.messages.common import State
from mesowatt_core.messages.local import HostCommand, HostCommandEnded
from mesowatt_core.units import SECOND_US, micros
from mesowatt_master.jobs import Jobs
from mesowatt_master.power import draws
from mesowatt_master.power.books import ASLEEP, FALLING, WAKING, SleepState
from mesowatt_master.power.caps import is_measured
from mesowatt_master.power.scopes import has_sleep_figures
from mesowatt_master.records import CONNECTED, AgentRecord
from mesowatt_master.state import MasterState


def is_busy(agent: AgentRecord) -> bool:
    return any(attempt.dispatched for attempt in agent.tasks.values())


class Sleep:
    """`lose` makes an agent absent that has no stream."""

    def __init__(self, master: MasterState, jobs: Jobs, lose: Callable[[AgentRecord], None]) -> None:
        self.by_command = bool(master.config.sleep_command)
        self._master = master
        self._jobs = jobs
        self._lose = lose
        self._states = master.power.sleep
        self._keeps_timers = master.config.holds_launches
        self._unanswered: dict[AgentRecord, int] = {}  # the serial of the last SetSleep; 0 until one is sent
        self._due_us: dict[AgentRecord, int] = {}  # when an idle agent falls asleep, or a wake times out
        self._failed: set[AgentRecord] = set()  # their last sleep command did

    def is_suspended(self, agent: AgentRecord) -> bool:
        return self.by_command and agent in self._states

    def sleeps(self, agent: AgentRecord) -> bool:
        """By request, or by its own timer."""
        state = self._states.get(agent)
        return agent.asleep and not agent.tasks if state is None else state is not WAKING

    def why_it_cannot(self, agent: AgentRecord) -> str:
        """Why the agent cannot be put to sleep now, whatever its tasks."""
        if agent.spec.instance_type:
            return "it is an instance, which ends when it is idle"
        if agent.spec.watts is None:
            return "it has no power figures"
        if not self.by_command:
            return "its draw is measured, and there is no --sleep-command" if is_measured(agent) else ""
        if self._states.get(agent) is WAKING:
            return "it is still waking"
        return "" if agent.presence is CONNECTED else "it is away"

    def is_spare(self, agent: AgentRecord) -> bool:
        """Whether the master may put it to sleep once it is idle."""
        return (
            has_sleep_figures(agent.spec)
            and agent.presence is CONNECTED
            and agent not in self._states
            and agent not in self._failed
            and not self.why_it_cannot(agent)
        )

    # Requests

    def fall_asleep(self, agent: AgentRecord, reason: str, framework: str = "") -> None:
        master = self._master
        master.step.events.append(events.SleepRequested(master.t, agent.name, True, reason, framework))
        self._note_request(agent, True)
        if self.by_command:
            self._run_command(agent, True)
        else:
            self._tell(agent)

    def wake(self, agent: AgentRecord, reason: str, framework: str = "") -> None:
        """Under a budget, its power has been found."""
        master = self._master
        if self.by_command and self._states.get(agent) is not ASLEEP:
            return  # it is asked again once the sleep command has ended
        master.step.events.append(events.SleepRequested(master.t, agent.name, False, reason, framework))
        self._note_request(agent, False)
        if self.by_command:
            draws.suspend(master, agent, False)
            self._start_waking(agent)
        else:
            self._tell(agent)
            self.note_idle(agent, SHORTEST_WAKE_US)

    def withdraw_wake(self, agent: AgentRecord, framework: str) -> None:
        self._master.step.events.append(
            events.SleepRequested(self._master.t, agent.name, True, "policy", framework)
        )

    def note_idle(self, agent: AgentRecord, least_us: int = 0) -> None:
        after_us = agent.spec.sleep_after_us
        if self._keeps_timers and after_us is not None and not agent.tasks and agent not in self._states:
            due_us = self._due_us[agent] = max(self._master.now_us, agent.ready_us) + max(after_us, least_us)
            self._master.at(due_us, partial(self._on_idle_timer, agent, due_us))

    def _on_idle_timer(self, agent: AgentRecord, due_us: int) -> None:
        just_vacated = agent in self._jobs.vacated  # its timer is yet to be set again
        if self._due_us.get(agent) == due_us and not (agent.tasks or just_vacated) and self.is_spare(agent):
            self.fall_asleep(agent, "idle")

    def _note_request(self, agent: AgentRecord, asleep: bool) -> None:
        master = self._master
        agent.always_ready, master.some_must_wake = False, True
        master.power.wakes_wanted.pop(agent, None)
        self._due_us.pop(agent, None)
        self._enter(agent, FALLING if asleep else WAKING if self.by_command else None)
        if not asleep:
            agent.ready_us = master.now_us + agent.spec.wake_time_us
        if not self.by_command:
            agent.asleep &= asleep
            self._unanswered[agent] = 0

    def _enter(self, agent: AgentRecord, state: SleepState | None) -> None:
        books = self._master.power
        if state is None:
            self._states.pop(agent, None)
        else:
            self._states[agent] = state
        books.recount(agent)
        books.stirred[agent] = books.news[agent] = None
        books.urgent = True

    def _tell(self, agent: AgentRecord) -> None:
        """An agent that is away is told when it returns."""
        if agent.link:
            serial = self._unanswered[agent] = self._master.next_serial()
            asleep = self._states.get(agent) in (FALLING, ASLEEP)
            self._master.step.send(agent.link.peer, SetSleep(serial, agent.name, asleep))

    # Outcomes

    def on_change(self, agent: AgentRecord, change: SleepChange) -> None:
        if self._unanswered.get(agent) == change.serial:
            refused = self._states.get(agent) is FALLING and not change.asleep
            ready_us = self._master.now_us if self.by_command else change.ready_us
            self._conclude(agent, change.asleep, change.at_us, ready_us, "it still has tasks" * refused)

    def _conclude(
        self, agent: AgentRecord, asleep: bool, at_us: int, ready_us: int, problem: str = ""
    ) -> None:
        master, state = self._master, self._states.get(agent)
        ready = events.ZERO if asleep else ready_us / SECOND_US
        master.step.events.append(
            events.SleepChanged(master.t, agent.name, at_us / SECOND_US, asleep, ready, problem)
        )
        self._note_outcome(agent, asleep, ready_us)
        if self.by_command:
            draws.suspend(master, agent, asleep)
        if state is not None and not (asleep or problem):
            self.note_idle(agent, SHORTEST_WAKE_US)

    def _note_outcome(self, agent: AgentRecord, asleep: bool, ready_us: int) -> None:
        self._unanswered.pop(agent, None)
        if asleep or agent in self._states:
            self._enter(agent, ASLEEP if asleep else None)
        if not asleep:
            self._master.power.wakes_wanted.pop(agent, None)
            agent.ready_us = ready_us if self.by_command else max(agent.ready_us, ready_us)

    def on_return(self, agent: AgentRecord) -> None:
        master, state = self._master, self._states.get(agent)
        if self.by_command and state is ASLEEP:
            self._conclude(agent, False, master.now_us, master.now_us, "it came back of itself")
        elif agent in self._unanswered or (self.by_command and state is WAKING):
            self._tell(agent)

    # The user's commands

    def _run_command(self, agent: AgentRecord, asleep: bool) -> None:
        self._master.step.send(LOCAL, HostCommand(agent.name, asleep, agent.spec.attributes))

    def _start_waking(self, agent: AgentRecord) -> None:
        due_us = self._due_us[agent] = self._master.now_us + self._master.config.wake_timeout_us
        self._master.at(due_us, partial(self._on_wake_timeout, agent, due_us))
        self._run_command(agent, False)

    def on_command_ended(self, ended: HostCommandEnded) -> None:
        master = self._master
        agent, now_us = master.agents[ended.host], master.now_us
        if self._states.get(agent) is not (FALLING if ended.asleep else WAKING):
            return
        problem = ended.problem and f"the {'sleep' if ended.asleep else 'wake'} command {ended.problem}"
        if problem:
            master.warn(f"{agent.name}: {problem}")
            master.step.log("warning", "command failed", host=agent.name, reason=problem)
        if ended.asleep:
            # A command that suspends the host it is connected to often fails for that very reason.
            asleep = not problem or agent.link is None
            (self._failed.discard if asleep else self._failed.add)(agent)
            self._conclude(agent, asleep, now_us, now_us, problem)
        elif problem:
            self._conclude(agent, True, now_us, now_us, problem)
            self._jobs.aside.on_failed_start(agent, problem)
            for attempt in list(agent.tasks.values()):
                self._jobs.end_attempt(attempt, State.DROPPED, f"{agent.name} could not be woken")
        else:
            self._tell(agent)

    def _on_wake_timeout(self, agent: AgentRecord, due_us: int) -> None:
        master = self._master
        if self._due_us.get(agent) == due_us and self._states.get(agent) is WAKING:
            problem = (
                f"its agent did not answer within {master.config.wake_timeout_us / SECOND_US:g} s of a wake"
            )
            master.warn(f"{agent.name}: {problem}")
            self._conclude(agent, False, master.now_us, master.now_us, problem)
            if agent.link is None:
                self._lose(agent)

    def wake_all(self) -> None:
        """At the run's end, so that no host is left suspended."""
        for agent, state in self._states.items():
            if self.by_command and state is not WAKING:
                self._run_command(agent, False)

    # A restarted master

    def replay(self, line: events.SleepRequested | events.SleepChanged) -> None:
        agent = self._master.agents[line.host]
        if isinstance(line, events.SleepChanged):
            self._note_outcome(agent, line.asleep, micros(line.ready))
        elif line.held:
            self._master.power.wakes_wanted[agent] = line.framework
        elif line.asleep and agent in self._states:
            self._master.power.wakes_wanted.pop(agent, None)
        else:
            self._note_request(agent, line.asleep)

    def resume(self) -> None:
        """Nobody knows how far the last master's commands got."""
        master = self._master
        for agent, state in self._states.items() if self.by_command else ():
            draws.suspend(master, agent, state is ASLEEP)
            for record in agent.task_records():
                self._jobs.end_task(record, State.DROPPED, f"the launch did not reach {agent.name}")
            if state is WAKING:
                self._start_waking(agent)
            elif state is FALLING:
                master.at(master.now_us + master.config.unreachable_after_us, partial(self._find_out, agent))

    def _find_out(self, agent: AgentRecord) -> None:
        if self._states.get(agent) is FALLING:
            now_us = self._master.now_us
            self._conclude(agent, agent.link is None, now_us, now_us, "the master was restarted meanwhile")
