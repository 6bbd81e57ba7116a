"""The master's side of the agent stream: registration, reports, absence and return.

An agent's `Presence` changes like this:

    (new)        -- Register -------------------------------------> CONNECTED
    CONNECTED    -- its stream closes, or the master restarts ----> DISCONNECTED   (so does CLEARING)
    DISCONNECTED -- `unreachable_after_us` passes ----------------> UNREACHABLE
    DISCONNECTED, UNREACHABLE -- Register ------------------------> CLEARING
    CLEARING     -- it has no stray tasks, which is often at once -> CONNECTED
    any          -- it is an instance, and ends ------------------> REMOVED

A short absence costs nothing: tasks run on, and their reports come later. Once an agent is unreachable, its
frameworks are told and may launch those jobs elsewhere. If it then returns, the old tasks are *strays*. They are
killed before the agent is offered again, since the master has already counted their resources as free.

A returning agent lists the tasks that it knows. One that is missing was lost in a restart, or never arrived.
"""

from functools import partial
from itertools import chain

from msgspec.structs import replace

from mesowatt_core import events
from mesowatt_core.cluster import AgentSpec
from mesowatt_core.ids import task_ids
from mesowatt_core.messages.agent import (
    AgentReport,
    CapChange,
    KillTasks,
    Register,
    Registered,
    RemoveInstance,
    TaskUpdate,
)
from mesowatt_core.messages.common import Acknowledge, Refused, State
from mesowatt_core.messages.scheduler import AgentAdded
from mesowatt_core.units import SECOND_US
from mesowatt_master.allocator import Allocator
from mesowatt_master.jobs import Jobs
from mesowatt_master.power import draws
from mesowatt_master.power.caps import on_cap_applied, set_caps
from mesowatt_master.power.sleep import Sleep
from mesowatt_master.records import (
    CONNECTED,
    AgentRecord,
    Link,
    Presence,
)
from mesowatt_master.state import MasterState
from mesowatt_master.trace.convert import agent_line


class AgentRegistry:
    def __init__(self, master: MasterState, allocator: Allocator, jobs: Jobs) -> None:
        self.vanished: list[AgentRecord] = []  # instances that their group no longer has
        self.sleep = Sleep(master, jobs, self._lose)
        self._master = master
        self._allocator = allocator
        self._jobs = jobs
        self._next_index = 0
        self._strays = 0  # on all agents, so that an ordinary update need not look for any

    # Joining

    def on_register(self, peer: str, register: Register) -> None:
        master = self._master
        if peer in master.links:
            return
        if problem := self._problem_with(register):
            master.step.send(peer, Refused(problem))
            master.step.log("warning", "agent refused", reason=problem)
            return
        link = Link(
            peer,
            register.incarnation,
            register.next_seq,
            register.executor,
            register.measured,
            register.last_seq,
        )
        for older in [old for old in master.links.values() if old.incarnation == link.incarnation]:
            self.on_disconnected(older.peer, 0)
        master.links[peer] = link
        for message in register.warnings:
            master.warn(message)
        if register.hosts_instances:
            master.provider = link
        registered = self._registered()
        if master.started:
            master.step.send(peer, registered)
        returning = []
        for spec in register.agents:
            if spec.name in master.agents:
                returning.append(master.agents[spec.name])
            elif spec.instance_type:
                master.step.send(peer, RemoveInstance(spec.name))
            else:
                self.add(spec, link)
        self._welcome_back(returning, link, register)
        if register.restarted:
            # An earlier Registered may have been lost. The group's idle draw then dates from that one.
            registered.at_us = min([master.now_us, *(a.drawn_us for a in returning if a.watts is not None)])
            registered.asleep = [agent.name for agent in returning if draws.sleeps_on(master, agent)]
        if register.hosts_instances:
            self.vanished += [agent for agent in master.absent if agent.spec.instance_type and not agent.link]
        master.step.log("info", "agents registered", count=len(register.agents), total=len(master.agents))

    def add(self, spec: AgentSpec, link: Link | None) -> AgentRecord:
        agent = self._master.agents[spec.name] = AgentRecord(spec, link=link, free=spec.total)
        self._master.some_must_wake |= not agent.always_ready
        if link:
            link.agents[agent] = None
            agent.presence, agent.incarnation = CONNECTED, link.incarnation
        if self._master.started:
            self._enrol(agent)
            if link:
                self.sleep.note_idle(agent)
            if link and not spec.instance_type:
                for framework in self._master.frameworks.values():
                    self._master.tell(framework, AgentAdded(spec))
        return agent

    def start(self) -> None:
        master = self._master
        ordered = sorted(
            master.agents.values(), key=lambda a: (a.spec.rank is None, a.spec.rank or 0, a.spec.name)
        )
        master.agents = {agent.spec.name: agent for agent in ordered}
        for agent in ordered:
            self._enrol(agent)
        for peer in master.links:
            master.step.send(peer, self._registered())

    def _registered(self) -> Registered:
        return Registered(self._master.now_us, times_sleep=self._master.config.holds_launches)

    def remove(self, agent: AgentRecord) -> None:
        """For an instance, once it has no tasks."""
        self._allocator.close_agent(agent)
        if agent.presence is not Presence.UNREACHABLE:
            self._allocator.total -= agent.spec.total
        agent.presence = Presence.REMOVED
        if agent.link:
            del agent.link.agents[agent]
        agent.link = None
        del self._master.agents[agent.spec.name]
        self._master.absent.pop(agent, None)

    def _enrol(self, agent: AgentRecord) -> None:
        agent.index, self._next_index = self._next_index, self._next_index + 1
        self._allocator.total += agent.spec.total
        self._allocator.open_agent(agent)
        if agent.link:  # or else it is being read back from the trace
            self._master.step.events.append(agent_line(self._master.t, agent.spec, agent.link))
            draws.start_metering(self._master, agent, agent.link)

    def _problem_with(self, register: Register) -> str:
        master = self._master
        if len({spec.name for spec in register.agents}) < len(register.agents):
            return "two of these agents have the same name"
        for spec in register.agents:
            known = master.agents.get(spec.name)
            if not spec.name or min(amount for _, amount in spec.total.named()) < 0:
                return f"agent {spec.name!r} has no name or a negative amount"
            if known and known.link and known.incarnation != register.incarnation:
                return f"an agent called {spec.name!r} is already connected; give this one another name"
            if known and replace(known.spec, rank=None) != replace(spec, rank=None):
                return f"agent {spec.name!r} was in this run with other figures; start it as before"
            if not known and not spec.instance_type and not register.restarted:
                return f"agent {spec.name!r} belongs to another run; start it again"
            if not known and master.started and master.config.budget_watts is not None:
                return f"agent {spec.name!r} cannot join a run whose power budget is already shared out"
        return ""

    # Absence and return

    def on_disconnected(self, peer: str, silent_us: int) -> None:
        master = self._master
        link = master.links.pop(peer)
        if master.provider is link:
            master.provider = None
        gone = [agent for agent in link.agents if not self.sleep.is_suspended(agent)]
        for agent in link.agents:
            agent.link = None
        for agent in gone:
            if master.started:
                self._close(agent, silent_us)
            else:
                del master.agents[agent.spec.name]
        if master.started:
            self.await_return(gone, max(0, master.now_us - silent_us))
        if gone or not link.agents:
            master.step.log("warning", "agents disconnected", t=master.t, hosts=[a.name for a in gone][:32])

    def _close(self, agent: AgentRecord, silent_us: int = 0) -> None:
        agent.presence = Presence.DISCONNECTED
        self._allocator.close_agent(agent)
        silent = silent_us / SECOND_US or events.ZERO
        self._master.step.events.append(events.AgentDisconnected(self._master.t, agent.name, silent))

    def _lose(self, agent: AgentRecord) -> None:
        """For a suspended host that did not come back."""
        self._close(agent)
        self.await_return([agent], self._master.now_us)

    def await_return(self, agents: list[AgentRecord], since_us: int) -> None:
        master, config = self._master, self._master.config
        for agent in filter(self.sleep.is_suspended, agents):  # as a restarted master finds them
            self.set_presence(agent, CONNECTED)
            self._allocator.open_agent(agent)
        agents = [agent for agent in agents if not self.sleep.is_suspended(agent)]
        for agent in agents:
            agent.absent_since_us = agent.last_heard_us = since_us
            self._strays -= len(agent.strays)
            agent.strays.clear()
            master.absent[agent] = None
        master.at(since_us + config.unreachable_after_us, partial(self._give_up_on, agents, since_us))
        master.at(since_us + config.agent_wait_us)  # only to wake up, and see whether the run has stalled

    def set_presence(self, agent: AgentRecord, presence: Presence) -> None:
        """Shares of the cluster are of the agents that are not unreachable, so that total follows."""
        if agent.presence is Presence.UNREACHABLE:
            self._allocator.total += agent.spec.total
        if presence is Presence.UNREACHABLE:
            self._allocator.total -= agent.spec.total
            agent.given_up_us = self._master.now_us
        agent.presence = presence

    def _give_up_on(self, agents: list[AgentRecord], since_us: int) -> None:
        master = self._master
        lost = [a for a in agents if a in master.absent and not a.link and a.absent_since_us == since_us]
        for agent in lost:
            if agent.presence is not Presence.UNREACHABLE:
                self.set_presence(agent, Presence.UNREACHABLE)
                master.step.events.append(events.AgentUnreachable(master.t, agent.spec.name))
        self.vanished += [agent for agent in lost if agent.spec.instance_type]
        self._tell_of_tasks(lost)

    def _tell_of_tasks(self, agents: list[AgentRecord]) -> None:
        """On their loss or return: kill the tasks of attempts that ended meanwhile, and report the others."""
        records = [record for agent in agents for record in agent.task_records()]
        self._jobs.kill_tasks([record for record in records if record.attempt.over])
        for attempt in dict.fromkeys(record.attempt for record in records if not record.attempt.over):
            self._jobs.report(attempt.framework, self._jobs.state_of(attempt))

    def _welcome_back(self, agents: list[AgentRecord], link: Link, register: Register) -> None:
        master = self._master
        remembered = {*register.running, *register.ended}
        missing = []
        for agent in agents:
            restarted = register.restarted and agent.incarnation != register.incarnation
            if restarted and not self.sleep.is_suspended(agent):
                draws.estimate(master, agent)
            agent.link, agent.incarnation, agent.below_peak = link, link.incarnation, 0
            link.agents[agent] = None
            self.set_presence(agent, Presence.CLEARING)
            master.step.events.append(events.AgentReturned(master.t, agent.spec.name, restarted))
            if restarted:
                draws.start_metering(master, agent, link)
            elif register.restarted and not (agent.always_ready or self.sleep.by_command):
                # It missed its first Registered, and may have been woken since.
                draws.start_metering(master, agent, link, energy_j=None)
            missing += [(record, restarted) for record in agent.task_records() if record.id not in remembered]
        for record, restarted in missing:
            if record.ended or not record.attempt.dispatched:
                continue
            if restarted or record.state is State.RUNNING:
                self._jobs.end_task(record, State.LOST, f"agent {record.agent.spec.name} was restarted")
            else:
                self._jobs.end_task(
                    record, State.DROPPED, f"the launch did not reach {record.agent.spec.name}"
                )
        self._kill_strays(link, register.running)
        self._tell_of_tasks(agents)
        if master.config.budget_moves:  # the last caps may be of a budget that is gone
            master.power.cap_unknown |= dict.fromkeys(agents)
        else:
            set_caps(master, {agent: agent.cap_watts for agent in agents if agent.cap_watts is not None})
        for agent in agents:
            self.sleep.on_return(agent)
            self._reopen_if_clear(agent)

    def _kill_strays(self, link: Link, running: list[str]) -> None:
        master = self._master
        strays = [task_id for task_id in running if master.abandoned.get(task_id) in master.agents]
        for task_id in strays:
            master.agents[master.abandoned[task_id]].strays.add(task_id)
        if strays:
            self._strays += len(strays)
            master.step.send(link.peer, KillTasks(strays))

    def _reopen_if_clear(self, agent: AgentRecord) -> None:
        if not agent.strays:
            agent.presence = CONNECTED
            self._master.absent.pop(agent, None)
            self._allocator.open_agent(agent)
            self.sleep.note_idle(agent)

    # Reports

    def on_report(self, peer: str, report: AgentReport) -> None:
        link = self._master.links.get(peer)
        if link is None or report.seq > link.next_seq:
            return  # one before it went missing, and both will come again
        # A new stream or master may be sent what is already in the trace, so a repeat must change nothing.
        if report.seq == link.next_seq:
            link.next_seq += 1
            if report.caps:
                self._take_in_caps(link, report.caps)
            if report.speeds:
                self._jobs.progress.take_in(link, report.speeds)
            if report.demands:
                self._jobs.progress.take_in_demands(link, report.demands)
            for update in report.updates:
                self._jobs.on_update(link, update)
                if self._strays and update.state is not State.RUNNING:
                    self._clear_strays(update)
            if report.power:
                draws.take_in(self._master, link, report.power)
            for host, watts in report.below_peak.items() if report.below_peak else ():
                if (agent := self._master.agents.get(host)) and agent.link is link:
                    agent.below_peak, self._master.power.stirred[agent] = max(0, watts), None
            for change in report.sleep:
                if (agent := self._master.agents.get(change.host)) and agent.link is link:
                    self.sleep.on_change(agent, change)
        if not report.seq % self._master.config.acknowledge_every:
            self._master.step.send(peer, Acknowledge(link.next_seq - 1))

    def _take_in_caps(self, link: Link, caps: list[CapChange]) -> None:
        for cap in caps:
            agent = self._master.agents.get(cap.host)
            if agent and agent.link is link and cap.at_us >= agent.capped_us:
                agent.capped_us = cap.at_us
                on_cap_applied(self._master, agent, cap)

    def _clear_strays(self, update: TaskUpdate) -> None:
        master = self._master
        for task_id in chain.from_iterable(map(task_ids, update.tasks)):
            agent = master.agents.get(master.abandoned.get(task_id, ""))
            if agent and task_id in agent.strays:
                agent.strays.remove(task_id)
                self._strays -= 1
                at = update.at_us / SECOND_US
                master.step.events.append(events.StaleTaskKilled(master.t, task_id, agent.spec.name, at))
                self._reopen_if_clear(agent)
