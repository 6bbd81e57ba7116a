"""The master's state machine: it routes messages to its parts, and starts and ends the run.

Theory of operation
-------------------
The master offers agents' resources to frameworks, checks and passes on their launches, and writes the trace. It
never chooses where a job runs.

A run has three phases. Until it has `started`, the clock stands at 0 while the expected agents and frameworks
register, and one that leaves is forgotten. Then it runs. Once it has an `outcome`, that is its only answer.

A step first hands each message to the part that it concerns, which updates the records. Then `_settle` draws
the consequences, once and in a fixed order: timers, instances, the power budget, coupled jobs' progress, news for
frameworks, and last offers. So a framework hears of an end before it is offered what that freed, and a thousand
ends at one instant make one round of offers.

Each kind of record has its states in `records`, and its transitions at the top of one module:

    agents        an agent's Presence
    frameworks    a framework's Standing
    jobs          an attempt's Stage, and its tasks: one record, however many agents it spans
    allocator     resources: free, offered or held

A stream may break at any moment, and what was under way is then lost or sent again. So reports and commands are
numbered, a repeat changes nothing, and a peer that returns is reconciled with the records. The trace is also the
master's journal. A step's lines are written before its messages go out, so no peer knows what the trace does not,
and a new master rebuilds its records from it (`trace/replay`).

The run ends when no task that will end is left and every framework is done. If those that are not done are all
waiting, and nothing more can be offered, they are told Stalled and declare their queued jobs unplaced.
"""

from collections.abc import Callable, Iterable
from typing import Any

from mesowatt_core import events
from mesowatt_core.machine import Disconnected, Inbox, Interrupt, Step, earliest
from mesowatt_core.messages import scheduler as wire
from mesowatt_core.messages.agent import AgentReport, Pace, Register
from mesowatt_core.messages.common import STAGING, Refused, Shutdown
from mesowatt_core.messages.local import HostCommandEnded, TrueDraw
from mesowatt_core.messages.status import Status
from mesowatt_core.units import MILLI
from mesowatt_core.version import FORMAT_VERSION, VERSION
from mesowatt_master.admission import Admission
from mesowatt_master.agents import AgentRegistry
from mesowatt_master.allocator import Allocator
from mesowatt_master.calls import Calls
from mesowatt_master.config import MasterConfig
from mesowatt_master.frameworks import FrameworkRegistry
from mesowatt_master.gangs import Gangs
from mesowatt_master.instances import Instances
from mesowatt_master.jobs import Jobs
from mesowatt_master.outside import Outside
from mesowatt_master.power import draws
from mesowatt_master.power.control import PowerControl
from mesowatt_master.power.coverage import SampleCoverage
from mesowatt_master.power.scopes import problem_with_budgets
from mesowatt_master.preemption import end_stopped
from mesowatt_master.records import (
    WAITING,
    FrameworkRecord,
    Presence,
    Standing,
)
from mesowatt_master.state import MasterState
from mesowatt_master.status import status_of
from mesowatt_master.trace.replay import Replay

_MOST_AGENT_WAITS = 10


class Master:
    """A driver steps it until `outcome` is set. Its clock stands at 0 until `started`.

    Given the trace of a run that did not end, it continues that run, from no earlier than `now_us`.
    """

    def __init__(self, config: MasterConfig, journal: Iterable[events.Event] = ()) -> None:
        self.config = config
        self.outcome: Shutdown | None = None
        state = self._state = MasterState(config)
        allocator = self._allocator = Allocator(state)
        jobs = self._jobs = Jobs(state, allocator)
        self._agent_registry = AgentRegistry(state, allocator, jobs)
        self._admission = Admission(state)
        power = self._power = PowerControl(state, allocator, jobs, self._agent_registry.sleep)
        self._framework_registry = FrameworkRegistry(state, allocator, jobs, self._admission, power)
        self._instances = Instances(state, allocator, jobs, self._agent_registry)
        self._outside = Outside(state, allocator, jobs, self._framework_registry)
        self._gangs = Gangs(state, jobs.progress)
        self._coverage = SampleCoverage(state)
        self._idle_since_us: int | None = None  # since when only absent agents have kept the run going
        calls = Calls(state, allocator, jobs, power)
        self._from_peers: dict[type, Callable[[str, Any], None]] = {
            Register: self._on_register,
            AgentReport: self._agent_registry.on_report,
            Pace: self._gangs.on_pace,
            TrueDraw: lambda _, draw: draws.on_true_draw(state, draw),
            HostCommandEnded: lambda _, ended: self._agent_registry.sleep.on_command_ended(ended),
            wire.Subscribe: self._framework_registry.on_subscribe,
            wire.Abort: lambda _, abort: self._end("error", abort.message),
            Disconnected: self._on_disconnected,
            Interrupt: self._on_interrupt,
            **self._outside.handlers,
        }
        self._from_subscribers: dict[type, Callable[[FrameworkRecord, Any], None]] = {
            wire.Accept: calls.on_accept,
            wire.Decline: calls.on_decline,
            wire.Suppress: calls.on_suppress,
            wire.Revive: calls.on_revive,
            wire.Kill: calls.on_kill,
            wire.Reconcile: calls.on_reconcile,
            wire.RequestCaps: calls.on_request_caps,
            wire.RequestPower: power.on_request,
            wire.RequestInstance: self._instances.on_request,
            wire.FrameworkReport: calls.on_report,
            wire.SamplesHeard: self._coverage.on_heard,
            wire.Waiting: calls.on_waiting,
            wire.Done: lambda framework, _: self._framework_registry.end(framework, Standing.DONE),
        }
        replay = Replay(state, jobs, self._agent_registry, self._framework_registry, self._instances)
        replay.read(power.reading(self._admission.reading(journal)))
        self._replay = replay if state.started else None

    @property
    def started(self) -> bool:
        return self._state.started

    @property
    def state(self) -> MasterState:
        """For the Mesos translator to read."""
        return self._state

    @property
    def now_us(self) -> int:
        return self._state.now_us

    @property
    def seed(self) -> int | None:
        """None while a framework may still choose it."""
        return self._admission.seed

    def status(self, brief: bool = False) -> Status:
        return status_of(self._state, self.outcome is not None, brief)

    def expects_silence(self, peer: str) -> bool:
        """Whether its stream is that of suspended hosts."""
        link = self._state.links.get(peer)
        return bool(link and link.agents and all(map(self._agent_registry.sleep.is_suspended, link.agents)))

    def step(self, now_us: int, inbox: Inbox = ()) -> Step:
        state, until_us = self._state, self.config.until_us
        step = state.step = Step()
        if until_us is not None and now_us > until_us and self.outcome is None:
            state.set_time(max(until_us, state.now_us))
            self._end("until")
        if self.outcome is not None:
            for peer, _ in inbox:
                step.messages[peer] = [self.outcome]
            return step
        if now_us > state.now_us:
            state.set_time(now_us)
        state.due_us = state.now_us
        if self._replay is not None:
            self._coverage.resume(self._replay.last_line_us)
            self._replay.resume()
            self._replay = None
            self._power.open(resumed=True)
        for peer, messages in inbox:
            for message in messages:
                kind = type(message)
                if kind in self._from_peers:
                    self._from_peers[kind](peer, message)
                    if self.outcome is not None:
                        return step
                elif state.started and peer in state.subscribers:
                    self._from_subscribers[kind](state.subscribers[peer], message)
        if state.started or self._start_when_all_are_here():
            self._settle(step)
        return step

    def _on_register(self, peer: str, register: Register) -> None:
        state, admission = self._state, self._admission
        if peer not in state.links and (problem := admission.problem_with_agents(register)):
            state.step.send(peer, Refused(problem))
            state.step.log("warning", "agent refused", reason=problem)
            return
        self._agent_registry.on_register(peer, admission.as_in_the_run(register))
        admission.note_agents(peer)

    def _on_interrupt(self, _: str, why: Interrupt) -> None:
        reason = "error" if why.error else "complete" if self._outside.is_idle_server() else "interrupted"
        self._end(reason, why.error)

    def _on_disconnected(self, peer: str, gone: Disconnected) -> None:
        if peer in self._state.links:
            self._agent_registry.on_disconnected(peer, gone.silent_us)
        elif peer in self._state.subscribers:
            self._framework_registry.on_disconnected(peer, gone.silent_us)

    def _start_when_all_are_here(self) -> bool:
        state, config = self._state, self.config
        if len(state.agents) < config.expected_agents or len(state.frameworks) < config.expected_frameworks:
            return False
        if config.elastic and not state.provider:
            return False
        if self._framework_registry.dismiss_misfits():
            return False
        self._admission.settle()
        if problem := problem_with_budgets(config, [agent.spec for agent in state.agents.values()]):
            self._end("error", problem)
            return False
        self._open_trace()
        state.started = True
        self._agent_registry.start()
        self._framework_registry.start()
        self._power.open(resumed=False)
        state.step.log("info", "run started", agents=len(state.agents), frameworks=list(state.frameworks))
        return True

    def _open_trace(self) -> None:
        config = self.config
        started = events.RunStarted(
            t=0.0,
            format_version=FORMAT_VERSION,
            version=VERSION,
            mode="virtual" if config.speed is None else "live",
            seed=config.seed,
            speed=config.speed,
            wall_start=config.wall_start,
            fill=config.fill,
            elastic=config.elastic is not None,
            budget_watts=None if config.budget_watts is None else config.budget_watts / MILLI,
        )
        self._state.step.events += [started, *config.preamble]
        self._state.step.events += self._power.budgets() if config.budgets else ()
        self._state.step.events += [events.RunWarning(0.0, message) for message in self._state.warnings]

    def _settle(self, step: Step) -> None:
        """Everything that follows from this step's news is done once, here."""
        state, jobs, allocator = self._state, self._jobs, self._allocator
        if state.timers:
            state.run_timers()
        if self.config.elastic is not None or self._instances.asked:
            self._instances.tend()
        if self._power.holds:
            self._power.settle()
        if state.live:
            self._coverage.record_if_due()
        if self._gangs.changed:
            self._gangs.flush()
        if jobs.stopping:
            end_stopped(jobs, allocator)
        if jobs.has_news or jobs.progress.changed:
            jobs.flush()
        if self._power.reports:
            self._power.report()
        if allocator.changed or allocator.asking or self.config.allocation_interval_us:
            allocator.allocate()
        if state.finite_tasks or jobs.stopping:
            self._idle_since_us = None
        else:
            self._end_or_stall()
        if state.timers:
            step.wake_us = state.timers[0][0]
        if self.config.until_us is not None:
            step.wake_us = earliest(step.wake_us, self.config.until_us + 1)
        if allocator.next_cycle_us is not None:
            step.wake_us = earliest(step.wake_us, allocator.next_cycle_us)

    def _end_or_stall(self) -> None:
        state = self._state
        at_work = [framework for framework in state.frameworks.values() if not framework.ended]
        if not all(framework.standing is WAITING for framework in at_work):
            return
        if any(not agent.tasks for agent in self._instances.alive):
            return  # an idle instance is paid for until it times out, and its end may make room for another
        # Under constant faults some agent is always away, so waiting for agents must have a limit.
        if self._idle_since_us is None:
            self._idle_since_us = state.now_us
        idle_since_us = self._idle_since_us
        patient = state.now_us < idle_since_us + _MOST_AGENT_WAITS * self.config.agent_wait_us
        if not at_work:
            if self._outside.keeps_run_open():
                return
            if any(link.next_seq <= link.owed_seq for link in state.links.values()):
                return  # a group that has just returned has yet to say what it drew
            if any(
                task.state is STAGING and task.agent.link
                for attempt in state.attempts.values()
                if attempt.unstarted and attempt.dispatched
                for task in attempt.task_records()
            ):
                return  # a task that never ends must still start
            if all(
                agent.presence is Presence.UNREACHABLE or agent.absent_since_us > idle_since_us
                for agent in state.absent
            ):
                gone = [
                    name
                    for name, framework in state.frameworks.items()
                    if framework.standing is Standing.REMOVED
                ]
                message = f"framework {gone[0]!r} disconnected and did not come back" if gone else ""
                self._end("error" if gone else "complete", message)
        elif not (
            self._allocator.has_more_to_offer or self._power.is_awaited or (patient and state.awaits_agents)
        ):
            for framework in at_work:
                framework.stop_waiting()
                state.tell(framework, wire.Stalled([agent.name for agent in state.absent | state.aside]))

    def _end(self, reason: str, message: str = "") -> None:
        state = self._state
        if not state.started:
            self._open_trace()
        elif state.live:
            self._coverage.record()
        self._outside.before_the_end()
        self._power.close()
        for agent in state.absent:
            if not agent.link:
                draws.estimate(state, agent)
        state.step.events += [
            events.InstanceEnded(state.t, a.spec.name, "run ended") for a in self._instances.alive
        ]
        state.step.events.append(events.RunEnded(state.t, reason, message))
        state.step.log(
            "error" if reason == "error" else "info", "run ended", t=state.t, reason=reason, detail=message
        )
        self.outcome = Shutdown(reason, message)
        for peer in (*state.links, *state.subscribers):
            state.step.send(peer, self.outcome)
