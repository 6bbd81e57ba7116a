"""A snapshot of the master for `mesowatt status` and the progress display."""

from itertools import islice

from mesowatt_core.messages.status import MOST_TASKS_LISTED, AgentStatus, FrameworkStatus, Status, TaskStatus
from mesowatt_core.resources import NOTHING
from mesowatt_master.power.caps import share_of
from mesowatt_master.records import (
    AgentRecord,
    FrameworkRecord,
    Presence,
    Standing,
)
from mesowatt_master.state import MasterState


def status_of(master: MasterState, ended: bool, brief: bool) -> Status:
    draws = [agent.watts for agent in master.agents.values() if agent.link]
    status = Status(
        now_us=master.now_us,
        phase="ended" if ended else "running" if master.started else "waiting",
        frameworks=list(map(_framework, master.frameworks.values())),
        agent_count=len(draws),
        expected_agents=master.config.expected_agents,
        task_count=sum(attempt.unended for attempt in master.attempts.values()),
        watts=None if None in draws or not draws else sum(filter(None, draws)),
        budget_watts=master.power.cluster.watts if master.power.cluster else master.config.budget_watts,
    )
    if not brief:
        status.agents = list(map(_agent, master.agents.values()))
        status.tasks = [
            TaskStatus(
                task=record.id,
                job=record.attempt.launch.job,
                host=record.agent.name,
                state=record.state,
                launched_us=record.attempt.launched_us,
            )
            for record in islice(master.task_records(), MOST_TASKS_LISTED)
        ]
    return status


def _agent(agent: AgentRecord) -> AgentStatus:
    offered = sum((offer.resources for offer in agent.offers.values()), NOTHING)
    return AgentStatus(
        host=agent.spec.name,
        power_class=agent.spec.power_class,
        state="connected"
        if agent.link
        else "unreachable"
        if agent.presence is Presence.UNREACHABLE
        else "disconnected",
        total=agent.spec.total,
        used=agent.spec.total - agent.free - offered,
        offered=offered,
        tasks=len(agent.tasks),
        watts=agent.watts if agent.link else None,
        cap=share_of(agent, agent.cap_watts),
    )


def _framework(framework: FrameworkRecord) -> FrameworkStatus:
    return FrameworkStatus(
        name=framework.name,
        policy=framework.info.policy,
        state="ended"
        if framework.ended
        else "disconnected"
        if framework.standing is Standing.AWAY
        else "connected",
        offers=len(framework.offers),
        submitted=framework.submitted,
        running=len(framework.live),
        finished=framework.finished,
        failed=framework.failed,
        unplaced=framework.unplaced,
    )
