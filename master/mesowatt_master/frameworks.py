"""Frameworks coming and going: subscription, failover and removal.

A framework's `Standing` changes like this:

    (new), AWAY     -- Subscribe ---------------------------------------> ACTIVE
    ACTIVE          -- Waiting that names the last offer sent to it ----> WAITING
    WAITING         -- an offer, Stalled, or it launches or asks for more -> ACTIVE
    ACTIVE, WAITING -- its stream closes, or the master restarts -------> AWAY
    ACTIVE, WAITING -- Done --------------------------------------------> DONE
    AWAY            -- `failover_timeout_us` passes --------------------> REMOVED

Going away costs a framework its offers, and being removed fails its jobs. Whoever subscribes under a known name
takes that framework over, and is told how all of its jobs stand. One that is DONE may keep or renew its stream,
since its capper still works while others run.
"""

import math
from functools import partial

from msgspec.structs import replace

from mesowatt_core import events
from mesowatt_core.messages.common import Refused, State
from mesowatt_core.messages.scheduler import LiveJob, Sharing, Subscribe, Subscribed, Unplaced
from mesowatt_master.admission import Admission
from mesowatt_master.allocator import Allocator
from mesowatt_master.jobs import Jobs
from mesowatt_master.power.control import PowerControl
from mesowatt_master.records import (
    ACTIVE,
    FrameworkRecord,
    Standing,
)
from mesowatt_master.state import MasterState
from mesowatt_master.trace.convert import framework_lines


class FrameworkRegistry:
    def __init__(
        self, master: MasterState, allocator: Allocator, jobs: Jobs, admission: Admission, power: PowerControl
    ) -> None:
        self._power = power
        self._admission = admission
        self._master = master
        self._allocator = allocator
        self._jobs = jobs

    def on_subscribe(self, peer: str, info: Subscribe) -> None:
        master = self._master
        if peer in master.subscribers:
            return
        if problem := self._problem_with(info):
            self._refuse(peer, problem)
            return
        known = master.frameworks.get(info.name)
        if known and known.peer is not None:
            master.step.send(known.peer, Refused(f"framework {info.name!r} failed over to another process"))
            self.on_disconnected(known.peer, 0)
            known = master.frameworks.get(info.name)
        framework = known or master.frameworks.setdefault(
            info.name, FrameworkRecord(info.name, info, master.now_us)
        )
        self._set_weight(framework, info)
        framework.peer, framework.next_seq = peer, info.next_seq
        if not framework.ended:
            framework.standing = ACTIVE
        framework.last_accept = framework.last_request = framework.last_offer_id = 0
        framework.subscriptions += 1
        master.subscribers[peer] = framework
        for message in info.warnings:
            master.warn(message)
        master.step.log("info", "framework subscribed", framework=info.name, policy=info.policy)
        if master.started:
            returned = [events.FrameworkReturned(master.t, info.name)]
            master.step.events += returned if known else framework_lines(master.t, info)
            self.update_sharing(but=framework)
            self._welcome(framework)

    def dismiss_misfits(self) -> bool:
        """Just before the start, refuse those whose jobs were shaped for other agents. Returns whether any were."""
        master = self._master
        problems = {
            peer: self._admission.problem_with_cluster(f.info) for peer, f in master.subscribers.items()
        }
        for peer, problem in problems.items():
            if problem:
                self._refuse(peer, problem)
                del master.frameworks[master.subscribers.pop(peer).name]
        return any(problems.values())

    def start(self) -> None:
        master = self._master
        master.frameworks = dict(sorted(master.frameworks.items()))
        self._allocator.set_shared(len(master.frameworks) > 1)
        for framework in master.frameworks.values():
            master.step.events += framework_lines(master.t, framework.info)
            self._welcome(framework)

    def on_disconnected(self, peer: str, silent_us: int) -> None:
        master = self._master
        framework = master.subscribers.pop(peer)
        framework.peer = None
        if not framework.ended:
            framework.standing = Standing.AWAY
        master.step.log("warning", "framework disconnected", t=master.t, framework=framework.name)
        if not master.started:
            del master.frameworks[framework.name]
            return
        self._allocator.rescind_all(framework)
        master.step.events.append(events.FrameworkDisconnected(master.t, framework.name))
        self.await_return(framework, master.now_us - silent_us)

    def await_return(self, framework: FrameworkRecord, since_us: int) -> None:
        timeout_us = self._master.config.failover_timeout_us
        self._master.at(since_us + timeout_us, partial(self._remove, framework, framework.subscriptions))

    def end(self, framework: FrameworkRecord, standing: Standing) -> None:
        if framework.ended:
            return
        framework.standing, reason = standing, standing.name.lower()
        self._master.step.events.append(events.FrameworkEnded(self._master.t, framework.name, reason))
        self._power.on_framework_ended(framework)
        self.update_sharing()
        if not all(other.ended for other in self._master.frameworks.values()):
            self._allocator.rescind_all(framework)

    def update_sharing(self, but: FrameworkRecord | None = None) -> None:
        at_work = [framework for framework in self._master.frameworks.values() if not framework.ended]
        shared = len(at_work) > 1
        if shared != self._allocator.shared:
            self._allocator.set_shared(shared)
            for framework in at_work:
                if framework is not but:
                    self._master.tell(framework, Sharing(shared))
                    self._allocator.revive(framework, keep_timed_filters=True)

    def _remove(self, framework: FrameworkRecord, subscriptions: int) -> None:
        if (
            framework.standing is not Standing.AWAY
            or framework.subscriptions != subscriptions
            or framework.outside
        ):
            return
        for attempt in list(framework.live.values()):
            self._jobs.end_attempt(attempt, State.FAILED, "its framework did not come back")
        self.end(framework, Standing.REMOVED)

    def _refuse(self, peer: str, problem: str) -> None:
        self._master.step.send(peer, Refused(problem))
        self._master.step.log("warning", "framework refused", reason=problem)

    def _problem_with(self, info: Subscribe) -> str:
        known = self._master.frameworks.get(info.name)
        if not info.name or not 0 < info.weight < math.inf:
            return "a framework needs a name and a weight above 0"
        if known and known.standing is Standing.REMOVED:
            return f"framework {info.name!r} has been removed, since it stayed away past its failover timeout"
        if not known and info.next_seq > 1:
            return f"framework {info.name!r} belongs to another run; start it again"
        return self._admission.problem_with_framework(info)

    def _set_weight(self, framework: FrameworkRecord, info: Subscribe) -> None:
        """A weight belongs to the role. A new one takes effect at once, so all offers are made afresh."""
        everyone = self._master.frameworks.values()
        role = info.role or info.name
        outdated = [other for other in everyone if other.role == role and other.info.weight != info.weight]
        for other in outdated:
            other.info = replace(other.info, weight=info.weight)
        framework.info = info
        for other in everyone if outdated else ():
            self._allocator.rescind_all(other)

    def _welcome(self, framework: FrameworkRecord) -> None:
        master = self._master
        agents = master.agents.values()
        subscribed = Subscribed(
            agents=[agent.spec for agent in agents],
            elastic=master.config.elastic,
            shared=self._allocator.shared,
            budget_watts=master.config.budget_watts,
            jobs=[*framework.completed, *map(self._jobs.state_of, framework.live.values())],
            live=[
                LiveJob(
                    job,
                    attempt.launched_us,
                    [task for run in attempt.launch.tasks for task in replace(run, phases=()).apart()],
                )
                for job, attempt in framework.live.items()
            ],
            unplaced=[Unplaced(name, "", (), up_to) for name, up_to in framework.unplaced_up_to.items()],
            live_run=master.live,
        )
        self._power.welcome(framework, subscribed)
        master.tell(framework, subscribed)
        self._allocator.revive(framework)
