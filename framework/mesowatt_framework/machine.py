"""The framework's state machine: it keeps a workload's jobs, and has a policy place them on the master's offers.

Theory of operation
-------------------
A step has two halves, with at most one pass of the policy between them.

`begin_pass` takes in the news. Offers add to the pool, job updates end or requeue jobs, jobs whose time has come
join the queue, and alarms ring. If any of that could change a decision, it returns the view. Hearing everything
first means that jobs which end at one instant free their resources together.

Whoever plays the policy then calls the view's methods. They change the pool and the queue at once, so each
decision sees the last, and they collect in `view.decisions`. Nothing is sent yet.

`end_pass` sends the outcome in the order that the master needs: the report of new jobs, the launches, and then
what is handed back. If there is nothing left to do but wait, it says so, since the master ends the run.

`step` does all three with the configured policy. A driver may instead call the halves itself.

The state is in parts that change independently:

    runtime/subscription   whether the master is listening, and has been told Waiting or Done
    runtime/offers         whether the cluster is shared, and what the master holds back
    state/power            draws, caps and sleep, and what the policy has asked of them
    runtime/power          when those requests, and a capper's, are sent
    runtime/gates          which jobs are held back, by dependencies and gates
    state/jobs             each job, from its arrival to its end

Away from the master, the framework runs no pass and admits no job. The master's trace is the record, so on each
subscription the framework adopts the master's account of its jobs, and a new process can take over from an old
one. Reports wait in an outbox until they are acknowledged.

An error in a policy or capper never escapes a step. It is kept in `failure` and sent as Abort, so that the master
closes the trace with the cause.
"""

from collections.abc import Callable
from functools import partial
from random import Random
from typing import Any

from mesowatt_core.errors import InputError, MesowattError, PolicyError
from mesowatt_core.machine import MASTER, Connected, Disconnected, Inbox, Step, earliest
from mesowatt_core.messages import scheduler as wire
from mesowatt_core.messages.common import FINISHED, Acknowledge, Refused, Shutdown, State
from mesowatt_core.messages.local import Samples
from mesowatt_core.outbox import Outbox
from mesowatt_core.progress import run_time_factor
from mesowatt_framework.api.errors import blame, blamed_on
from mesowatt_framework.api.launches import Decisions
from mesowatt_framework.api.registry import build_policy
from mesowatt_framework.api.view import View
from mesowatt_framework.config import FrameworkConfig, subscribe_message
from mesowatt_framework.runtime.explain import Explainer
from mesowatt_framework.runtime.gates import Gatekeeper
from mesowatt_framework.runtime.offers import ALONE, SHARED, OfferReplies
from mesowatt_framework.runtime.power import PowerRequests
from mesowatt_framework.runtime.subscription import AWAY, SUBSCRIBED, WAITING, Subscription
from mesowatt_framework.runtime.unplaced import why_stalled
from mesowatt_framework.state.feasibility import Feasibility
from mesowatt_framework.state.host import FitRules, is_joint
from mesowatt_framework.state.jobs import JobTable
from mesowatt_framework.state.joint import Joint
from mesowatt_framework.state.pool import Pool


class Framework:
    """A driver steps it until `outcome` is set, and then raises `failure` if there is one."""

    def __init__(self, config: FrameworkConfig) -> None:
        self.config = config
        self.outcome: Shutdown | None = None
        self.failure: MesowattError | None = None
        jobs = config.workload.jobs
        self._what = f"policy {config.policy_spec!r}"
        whole_pool = config.policy.whole_pool or any(job.units > 1 for job in jobs)
        self._job_table = JobTable(config.name, jobs, config.watts_as_resource, config.retries)
        self._pool = Pool(FitRules(config.watts_as_resource, config.class_map_watts))
        if any(map(is_joint, jobs)):
            whole_pool = True
            self._pool.rules.joint = Joint(self._pool, self._job_table.waiting_with)
        random = Random(f"{config.seed} {config.name}")
        self._view = View(
            self._job_table, self._pool, config.workload_as_read or jobs, random, config.explain, build_policy
        )
        self._job_table.clock = self._view
        if config.variation:
            self._job_table.variation = partial(run_time_factor, config.variation, config.seed, config.name)
        self._view._power.forecast_error, self._view._power.seed = config.forecast_error, config.seed
        self._power = self._view._power.state
        self._gatekeeper = self._job_table.keeper = Gatekeeper(self._view, self._job_table)
        self._replies = OfferReplies(self._view, config.policy, whole_pool)
        self._explainer = Explainer(self._view, config.policy_spec, config.log_schedule)
        self._outbox: Outbox[wire.FrameworkReport] = Outbox(retries=not config.lossless)
        self._feasibility: Feasibility | None = None  # made when it is next needed
        self._subscription = Subscription()
        self._requests = PowerRequests(self._view, self._subscription, config.capper, config.capper_spec)
        self._prepared = False  # the policy's `prepare` has been called, as it is on the first subscription
        self._pass_due = False  # for a cause that the view does not list, such as an agent's removal
        self._open_pass: View | None = None  # between `begin_pass` and `end_pass`
        self._live = False  # the clock is a real one, so the master measures delays
        self._due_us = 0  # when the oldest of this step's offers, arrivals and alarms was due
        self._step = Step()
        self._handlers: dict[type, Callable[[Any], None]] = {
            Connected: self._on_connected,
            Disconnected: self._on_disconnected,
            Refused: self._on_refused,
            Shutdown: self._on_shutdown,
            Acknowledge: lambda ack: self._outbox.acknowledge(ack.seq, self._view.now_us),
            Samples: self._on_samples,
            wire.Subscribed: self._on_subscribed,
            wire.AgentAdded: self._on_agent_added,
            wire.AgentRemoved: self._on_agent_removed,
            wire.InstanceDenied: self._on_instance_denied,
            wire.Offers: self._on_offers,
            wire.Rescind: self._on_rescind,
            wire.JobUpdates: self._on_updates,
            wire.PowerNews: self._on_power_news,
            wire.Sharing: self._on_sharing,
            wire.Stalled: self._on_stalled,
        }
        with blamed_on(self._what):
            config.policy.rehearse(config.expected_agents, self._view)

    def step(self, now_us: int, inbox: Inbox = ()) -> Step:
        view = self.begin_pass(now_us, inbox)
        if view is not None:
            try:
                self.config.policy._run_pass(view)
            except (Exception, SystemExit) as error:
                return self.end_pass(error)
        return self.end_pass()

    def begin_pass(self, now_us: int, inbox: Inbox = ()) -> View | None:
        """Take in the news. Returns the view if there is something to decide. `end_pass` must follow either way."""
        assert self._open_pass is None, "the last pass has not been ended"
        self._step = Step()
        self._view.now_us = self._due_us = now_us
        try:
            for _, messages in inbox:
                for message in messages:
                    self._handlers[type(message)](message)
            if self._subscription.state in SUBSCRIBED:
                self._open_pass = self._view_if_due(now_us)
        except MesowattError as error:
            self._fail(error)
        return self._open_pass

    def end_pass(self, error: BaseException | None = None) -> Step:
        """Act on what was decided or, given what the policy raised, abort the run."""
        step, view, job_table = self._step, self._view, self._job_table
        if self._open_pass is not None:
            self._open_pass = None
            try:
                if error is not None:
                    raise self._blame_policy(error) from error
                if self._power.in_use:
                    self._requests.after_pass(step)
                self._send_decisions(step)
            except MesowattError as failure:
                self._fail(failure)
        if self._subscription.state not in SUBSCRIBED:
            return step
        if job_table.unsent is not None or job_table.reasons.changed:
            self._send_report()
        alarm_us = (
            min(view.alarms_us) if view.alarms_us and (view.queue or view.running or view.held) else None
        )
        if self._power.told is not None and (self._power.in_use or view.alarms_us):
            alarm_us = self._requests.tend(step)
        if job_table.gated:
            decided = job_table.dependencies and job_table.dependencies.decided  # by a policy's `give_up`
            alarm_us = earliest(alarm_us, self._gatekeeper.next_us, view.now_us + 1 if decided else None)
        if job_table.next_arrival_us is None and len(job_table.running) == job_table.endless:
            if not (view.queue or view.held):
                self._subscription.say_done(step)
            elif alarm_us is None and not view.open_requests:
                self._subscription.say_waiting(step)
        step.wake_us = job_table.next_arrival_us
        if alarm_us is not None or self._outbox.retry_at_us is not None:
            self._outbox.retry_if_due(view.now_us, step)
            step.wake_us = earliest(step.wake_us, alarm_us, self._outbox.retry_at_us)
        return step

    # Passes

    def _view_if_due(self, now_us: int) -> View | None:
        view, job_table = self._view, self._job_table
        if job_table.next_arrival_us is not None and job_table.next_arrival_us <= now_us:
            self._due_us = min(self._due_us, job_table.next_arrival_us)
            self._admit_arrivals(now_us)
        if view.alarms_us and min(view.alarms_us) <= now_us:
            self._due_us = min(self._due_us, *view.alarms_us)
            view.alarms_us = {time_us for time_us in view.alarms_us if time_us > now_us}
            view.woken = True
        if self._power.in_use:
            self._requests.before_pass()
        if job_table.gated:
            self._ask_gates()
        if not (view.grown or job_table.arrived or job_table.ended or view.woken or self._pass_due):
            return None
        if self._replies.company is SHARED and self._replies.is_out_of_turn():
            if view.queue or self._power.told is None:
                self._replies.wait_for_turn(
                    self._step, bool(job_table.arrived or view.woken or self._pass_due)
                )
                self._pass_due = view.woken = False
                return None
            self._replies.hide_offers()
        view.arrived, job_table.arrived = job_table.arrived, []
        view.ended, job_table.ended = job_table.ended, []
        if job_table.joint_waiting and (view.grown or view.arrived):
            self._note_joint_room()
        view.decisions = Decisions()
        if view.explaining:
            self._explainer.before_pass(self._step)
        return view

    def _ask_gates(self) -> None:
        view = self._view
        if (due_us := self._gatekeeper.next_us) is not None:
            self._due_us = min(self._due_us, due_us)
        waiting = view.queue.size
        try:
            self._gatekeeper.before_pass(
                bool(view.grown or self._job_table.ended or view.woken or self._pass_due)
            )
        except (Exception, SystemExit) as error:
            raise self._blame_policy(error) from error
        self._pass_due |= view.queue.size < waiting and bool(view.queue)  # the queue's head may be gone

    def _admit_arrivals(self, now_us: int) -> None:
        for entry in self._job_table.admit_due(now_us):
            if not entry.pending:
                continue  # an earlier process of this framework saw to it
            self._feasibility = self._feasibility or Feasibility(
                self._pool, self._view.elastic, self._pool.rules
            )
            if reason := self._feasibility.why_never(entry.job):
                self._job_table.unplace(entry, reason, now_us)
            else:
                self._job_table.arrived.append(entry)

    def _send_decisions(self, step: Step) -> None:
        view, job_table, replies = self._view, self._job_table, self._replies
        decisions = view.decisions
        self._explainer.after_pass(step, replies.company is SHARED)
        if job_table.unsent is not None or job_table.reasons.changed:
            self._send_report()  # the master must hear of a job before its launch
        if self._live:
            for launch in decisions.launches:
                launch.due_us = self._due_us
        if decisions.launches or decisions.refused or decisions.calls:
            replies.send(decisions, step)
        if replies.company is not ALONE:
            replies.hand_back(step, self._pass_due)
        view.grown, view.instances = {}, {}
        self._pass_due = view.woken = False
        if self._subscription.state is WAITING:
            self._subscription.stop_waiting()

    def _note_joint_room(self) -> None:
        """Room for one part makes room for a job on another agent, which a policy must then look at."""
        job_table, joint = self._job_table, self._pool.rules.joint
        assert joint is not None
        job_table.joint_waiting = {entry: None for entry in job_table.joint_waiting if entry.pending}
        for entry in job_table.joint_waiting:
            self._view.grown |= {share.host: None for share in joint.plan(entry.job) or ()}

    def _blame_policy(self, error: BaseException) -> MesowattError:
        if isinstance(error, InputError):
            return InputError(f"{self._what}: {error}")
        return blame(self._what, error)

    def _send_report(self) -> None:
        if self._job_table.reasons.changed and (news := self._job_table.reasons.take_news()):
            self._job_table.report.waiting += news
            if self._view.explaining:
                self._explainer.waiting(self._step, news)
        report, self._job_table.unsent = self._job_table.unsent, None
        if report:
            report.at_us = self._view.now_us
            if report.unplaced:
                self._explainer.unplaced(self._step, report.unplaced)
            self._outbox.put(report, report.at_us, self._step)

    # The stream

    def _fail(self, error: MesowattError) -> None:
        self.failure = error
        if self._subscription.state in SUBSCRIBED:
            self._send_report()
            self._step.send(MASTER, wire.Abort(str(error)))
        else:
            self.outcome = Shutdown("error", str(error))
        self._subscription.close()

    def _on_connected(self, _: Connected) -> None:
        if self.failure:
            self._step.send(MASTER, wire.Abort(str(self.failure)))
        else:
            whole_pool, next_seq = self._replies.whole_pool, self._outbox.next_seq
            self._step.send(MASTER, subscribe_message(self.config, whole_pool, next_seq, not self._prepared))

    def _on_disconnected(self, _: Disconnected) -> None:
        self._subscription.lose()
        self._outbox.close()
        if self.failure:
            self.outcome = Shutdown("error", str(self.failure))

    def _on_refused(self, refused: Refused) -> None:
        self._subscription.close()
        raise InputError(refused.message)

    def _on_shutdown(self, shutdown: Shutdown) -> None:
        self.outcome = shutdown
        self._subscription.close()

    def _on_subscribed(self, told: wire.Subscribed) -> None:
        if self._subscription.state is not AWAY:
            return
        view, pool = self._view, self._pool
        self._replies.subscribed(told.shared)
        present = {spec.name for spec in told.agents}
        for host in [host for host in pool if host.name not in present]:
            pool.remove_host(host)
        for spec in told.agents:
            if spec.name not in pool.hosts:
                pool.add_host(spec)
        view.elastic, view.grown, self._live = told.elastic, {}, told.live_run
        view.instances |= dict.fromkeys(sorted(view.open_requests))
        view.open_requests.clear()
        self._feasibility, self._pass_due = None, True
        with blamed_on(self._what):  # gates hear of the jobs
            updates = self._job_table.catch_up(told, pool, view.now_us)
        self._power.on_subscribed(told)
        self._subscription.open()
        self._outbox.open(view.now_us, self._step)
        self._prepare(told)
        self._on_updates(wire.JobUpdates(updates))

    def _prepare(self, told: wire.Subscribed) -> None:
        policy = self.config.policy
        self._requests.resume_capper(self._step, told)
        if self._prepared:
            return
        self._prepared = True
        try:
            for gate in policy._gates:
                self._view.add_gate(gate)
            policy._attach_to(self._view)
        except (Exception, SystemExit) as error:
            raise self._blame_policy(error) from error

    # News from the master

    def _on_agent_added(self, added: wire.AgentAdded) -> None:
        if added.agent.name in self._pool.hosts:
            return
        host = self._pool.add_host(added.agent, added.ready_us)
        if added.request in self._view.open_requests:
            self._view.open_requests.remove(added.request)
            self._view.instances[added.request] = host
            self._pass_due = True
        if not added.agent.instance_type:
            self._feasibility = None

    def _on_agent_removed(self, removed: wire.AgentRemoved) -> None:
        self._subscription.last_offer_id = max(self._subscription.last_offer_id, removed.offer_id)
        if host := self._pool.hosts.get(removed.host):
            self._pool.remove_host(host)
            self._view.grown.pop(host, None)
            self._pass_due = True

    def _on_instance_denied(self, denied: wire.InstanceDenied) -> None:
        if denied.request in self._view.open_requests:
            self._view.open_requests.remove(denied.request)
            self._view.instances[denied.request] = None
            self._pass_due = True

    def _on_offers(self, message: wire.Offers) -> None:
        if message.due_us is not None:
            self._due_us = min(self._due_us, message.due_us)
        if message.turn:
            if message.turn > self._subscription.last_offer_id:
                self._subscription.last_offer_id = message.turn
                self._replies.begin_turn(message)
            return
        if not message.offers:
            self._replies.note_nothing_free()
            self._pass_due = True
        if self._replies.turn and message.offers and message.offers[-1].id > self._subscription.last_offer_id:
            self._replies.leave_turns()
        offers, last_id = message.offers, self._subscription.last_offer_id
        if offers and offers[0].id <= last_id:  # ids only rise, so these are a repeat
            offers = [offer for offer in offers if offer.id > last_id]
        if offers:
            self._subscription.last_offer_id = offers[-1].id
            self._view.grown |= self._pool.add_offers(offers)
            if message.cut_to:
                self._replies.note_cut(message.cut_to)

    def _on_rescind(self, rescind: wire.Rescind) -> None:
        for offer_id in rescind.offer_ids:
            self._pool.rescind(offer_id)
        self._replies.note_rescind()

    def _on_updates(self, message: wire.JobUpdates) -> None:
        running = self._job_table.running
        for update in message.updates:
            job = running.get(update.job)
            if job is None or job.attempt != update.attempt:
                continue  # a repeat, or about a superseded attempt
            if update.state is not FINISHED:
                self._heed_trouble(update)
            try:
                self._job_table.apply(job, update)
            except (Exception, SystemExit) as error:  # in a gate's `ended`
                raise self._blame_policy(error) from error
            if self._view.explaining and update.job not in running:
                self._explainer.ended(self._step, update)

    def _heed_trouble(self, update: wire.JobUpdate) -> None:
        if update.state is State.ERROR:
            raise PolicyError(f"{self._what} asked to launch {update.job!r}, but {update.reason}")
        if update.state is State.UNREACHABLE:
            self._step.send(MASTER, wire.Kill(update.job, update.attempt, lost=True))

    def _on_power_news(self, news: wire.PowerNews) -> None:
        self._subscription.last_offer_id = max(self._subscription.last_offer_id, news.offer_id)
        self._power.on_news(news)

    def _on_samples(self, samples: Samples) -> None:
        if not self.failure:
            self._requests.on_samples(self._step, samples, self._live)

    def _on_sharing(self, sharing: wire.Sharing) -> None:
        self._replies.set_shared(sharing.shared)
        self._pass_due = True

    def _on_stalled(self, stalled: wire.Stalled) -> None:
        if self._subscription.state is not WAITING:
            return  # it crossed a pass, which may have started something
        if self._power.wake_for_stall():
            self._subscription.stop_waiting()
            return
        with blamed_on(self._what):
            reasons = why_stalled(self._view, self.config.policy, self._what, set(stalled.unreachable))
        for entry, reason in (reasons or self._gatekeeper.why_stalled()).items():
            self._job_table.unplace(entry, reason, self._view.now_us)
        self._pass_due = True
        self._subscription.stop_waiting()
