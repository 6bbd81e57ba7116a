"""What a subscribed framework asks for: answers to offers, kills, caps and its reports."""

from msgspec.structs import asdict

from mesowatt_core import events
from mesowatt_core.messages import scheduler as wire
from mesowatt_core.messages.common import Acknowledge, Launch, State
from mesowatt_core.units import SECOND_US, micros
from mesowatt_master.allocator import Allocator
from mesowatt_master.jobs import Jobs
from mesowatt_master.power.control import PowerControl
from mesowatt_master.preemption import preempt
from mesowatt_master.records import (
    ACTIVE,
    WAITING,
    FrameworkRecord,
    Presence,
)
from mesowatt_master.state import MasterState
from mesowatt_master.trace.convert import offers_line, submitted_line
from mesowatt_master.validation import CLOSED, problem_with, take


class Calls:
    def __init__(self, master: MasterState, allocator: Allocator, jobs: Jobs, power: PowerControl) -> None:
        self._power = power
        self._master = master
        self._allocator = allocator
        self._jobs = jobs

    # Offers

    def on_accept(self, framework: FrameworkRecord, accept: wire.Accept) -> None:
        if accept.serial <= framework.last_accept:
            return
        framework.last_accept = accept.serial
        if framework.standing is WAITING:
            framework.standing = ACTIVE
        master, allocator = self._master, self._allocator
        allocator.record(framework, accept.offer_ids)
        named = set(accept.offer_ids)
        if not (0 < len(named) == len(accept.offer_ids) and framework.offers.keys() >= named):
            for launch in accept.launches:
                self._refuse(framework, launch, State.DROPPED, "an offer was rescinded, used or named twice")
            self._rescind(framework, accept.offer_ids)
            return
        offered = allocator.withdraw(framework, accept.offer_ids)
        if accept.launches:
            master.step.events.append(offers_line(master, "accepted", framework.name, list(offered)))
        elif not accept.keep:
            master.step.events.append(offers_line(master, "declined", framework.name, list(offered)))
        all_valid, grouped = True, False
        for launch in accept.launches:
            if problem := problem_with(launch, framework, offered):
                self._refuse(framework, launch, State.ERROR, problem)
                all_valid = False
                continue
            runs = take(launch, offered)
            if self._power.touched:
                self._power.before_launch(framework, runs)
            self._jobs.launch(framework, launch, runs)
            if launch.group:
                grouped = True
        if grouped:
            self._jobs.dispatch_groups()
        if not accept.keep:
            allocator.refuse(offered.values(), accept.refuse_us)
            return
        allocator.keep(offered.values())
        if not all_valid:  # more is left than the framework thinks
            self._rescind(framework, [offer.id for offer in offered.values()])

    def on_decline(self, framework: FrameworkRecord, decline: wire.Decline) -> None:
        master, offer_ids = self._master, decline.offer_ids
        self._allocator.record(framework, offer_ids)
        if decline.turn:
            offer_ids = offer_ids + self._allocator.end_turn(framework, decline.turn, decline.least_cpus)
        if offered := self._allocator.withdraw(framework, offer_ids):
            master.step.events.append(offers_line(master, "declined", framework.name, list(offered)))
            self._allocator.refuse(offered.values(), decline.refuse_us)

    def on_suppress(self, framework: FrameworkRecord, _: wire.Suppress) -> None:
        framework.suppressed = True

    def on_revive(self, framework: FrameworkRecord, revive: wire.Revive) -> None:
        self._allocator.revive(framework, revive.keep_timed_filters, revive.demand)

    def on_waiting(self, framework: FrameworkRecord, waiting: wire.Waiting) -> None:
        if not framework.ended:  # if it has not heard the last offer yet, that may still start a job
            framework.standing = WAITING if waiting.last_offer_id == framework.last_offer_id else ACTIVE

    def _rescind(self, framework: FrameworkRecord, offer_ids: list[int]) -> None:
        self._allocator.rescind_named(framework, offer_ids)

    def _refuse(self, framework: FrameworkRecord, launch: Launch, state: State, reason: str) -> None:
        master = self._master
        master.step.events.append(
            events.LaunchRefused(master.t, framework.name, launch.job, state, reason, launch.attempt)
        )
        self._jobs.report(framework, wire.JobUpdate(launch.job, launch.attempt, state, reason))

    # Jobs and caps

    def on_kill(self, framework: FrameworkRecord, kill: wire.Kill) -> None:
        attempt = framework.live.get(kill.job)
        if attempt is None or attempt.launch.attempt != kill.attempt:
            self._jobs.report(framework, self._jobs.known_state(framework, kill.job))
        elif kill.lost:
            reason = self._jobs.state_of(attempt).reason or "an agent was unreachable"
            self._jobs.end_attempt(attempt, State.LOST, reason)
        elif kill.requeue:
            preempt(self._master, self._jobs, self._allocator, attempt, kill.by)
        else:
            self._jobs.end_attempt(attempt, State.KILLED, "its framework killed it")

    def on_reconcile(self, framework: FrameworkRecord, reconcile: wire.Reconcile) -> None:
        for job in reconcile.jobs or framework.live:
            attempt = framework.live.get(job)
            agents = [record.agent for record in attempt.task_records()] if attempt else []
            # An agent that is awaited may know better, and its return or loss will be reported anyway.
            if all(agent.link or agent.presence is Presence.UNREACHABLE for agent in agents):
                self._jobs.report(framework, self._jobs.known_state(framework, job))

    def on_request_caps(self, framework: FrameworkRecord, request: wire.RequestCaps) -> None:
        master = self._master
        shares = {}
        for host, share in request.shares.items():
            agent = master.agents.get(host)
            if agent and agent.spec.peak_watts and 0 <= share <= 1:
                shares[agent] = share
            else:
                master.step.log("warning", "cap ignored", framework=framework.name, host=host, cap=share)
                if agent:  # or else it is an instance that has just ended
                    master.warn(f"the master ignored caps that framework {framework.name!r} asked for")
        self._power.caps.set_for_capper(shares)

    # Reports

    def on_report(self, framework: FrameworkRecord, report: wire.FrameworkReport) -> None:
        if report.seq > framework.next_seq:
            return  # one before it went missing, and both will come again
        if report.seq == framework.next_seq:
            framework.next_seq += 1
            self._take_in(framework, report)
        if not report.seq % self._master.config.acknowledge_every:
            self._master.tell(framework, Acknowledge(framework.next_seq - 1))

    def _take_in(self, framework: FrameworkRecord, report: wire.FrameworkReport) -> None:
        """A restarted framework or master means hearing things twice, so a repeat must change nothing."""
        master = self._master
        for job in report.submitted:
            if job.name not in framework.entries:
                framework.entries.add(job.name)
                framework.submitted += job.count
                line = submitted_line(master.t, framework.name, job, framework.info.class_map_watts)
                master.step.events.append(line)
        if master.config.offer_timeout_us:
            self._allocator.timeouts.resume_if_needed(framework)
        if report.unplaced or report.given_up:
            self._close_jobs(framework, report)
        if report.waiting or report.released or report.limits:
            self._record_holds(framework, report)
        if report.switches or report.figures:
            self._record_remarks(framework, report)

    def _close_jobs(self, framework: FrameworkRecord, report: wire.FrameworkReport) -> None:
        t, name, lines = self._master.t, framework.name, self._master.step.events
        for unplaced in report.unplaced:
            jobs = tuple(job for job in unplaced.jobs if _is_open(framework, job))
            up_to = 0 if unplaced.name in framework.unplaced_up_to else unplaced.up_to
            if jobs or up_to:
                line = events.JobsUnplaced(
                    t, name, unplaced.name, len(jobs) + up_to, unplaced.reason, jobs, up_to
                )
                note_unplaced(framework, line)
                lines.append(line)
        for given_up in report.given_up:
            if (completed := framework.completed.get(given_up.job)) and _is_open(framework, given_up.job):
                ended = events.JobEnded(
                    t, name, given_up.job, State.FAILED, completed.attempt, given_up.reason
                )
                note_given_up(framework, ended)
                lines.append(ended)

    def _record_holds(self, framework: FrameworkRecord, report: wire.FrameworkReport) -> None:
        t, name, lines = self._master.t, framework.name, self._master.step.events
        for limit in report.limits:
            if limit.name not in framework.limits:
                framework.limits.add(limit.name)
                lines.append(events.LimitSet(t, name, **asdict(limit)))
        for released in report.released:
            if released.name not in framework.released:
                framework.released.add(released.name)
                lines.append(events.JobsReleased(t, name, released.name, released.at_us / SECOND_US))
        at = report.at_us / SECOND_US
        for why in report.waiting:
            lines.append(
                events.JobWaiting(t, name, why.name, at, why.code, why.detail, why.blockers, why.behind)
            )

    def _record_remarks(self, framework: FrameworkRecord, report: wire.FrameworkReport) -> None:
        t, name, lines = self._master.t, framework.name, self._master.step.events
        if (report.at_us, report.seq) > framework.last_remark:
            framework.last_remark = (report.at_us, report.seq)
            at = report.at_us / SECOND_US
            lines += [
                events.PolicySwitched(t, name, at, each.policy, each.window) for each in report.switches
            ]
            lines += [events.PolicyFigures(t, name, at, report.figures)] if report.figures else []


def note_unplaced(framework: FrameworkRecord, line: events.JobsUnplaced) -> None:
    framework.unplaced += line.count
    for job in line.jobs:
        framework.completed.add(wire.JobUpdate(job, 0, State.UNPLACED, line.reason, ended_us=micros(line.t)))
    if line.up_to:
        framework.unplaced_up_to[line.name] = line.up_to


def note_given_up(framework: FrameworkRecord, line: events.JobEnded) -> None:
    framework.failed += 1
    framework.completed.add(
        wire.JobUpdate(line.job, line.attempt, State.FAILED, line.reason, ended_us=micros(line.t))
    )


def _is_open(framework: FrameworkRecord, job: str) -> bool:
    completed = framework.completed.get(job)
    return job not in framework.live and (completed is None or completed.state not in CLOSED)
