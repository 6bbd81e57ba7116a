"""The master behind Mesos's scheduler API: one state machine that wraps the other.

Theory of operation
-------------------
To the master, a Mesos framework is one more subscriber. Its calls become the master's own messages, and the
master's offers and trace lines become its events. The translator invents what Mesos has no word for: a job for each
task, that job's submission and duration, and the framework's end.

A call steps the master at once, so the translator never checks a call against news that it has yet to hear. What
comes of it is kept for the next `step`, in which a driver finds the events under the name of their stream.

    frameworks    subscription, roles, failover and teardown
    offers        offers, and the answers to them; `launches` turns a task into a job
    tasks         a task's life, and its agent's
    updates       their delivery, and reconciliation
    endpoints     /state and /metrics/snapshot

The trace is this machine's journal too. A restart keeps frameworks' ids, tasks, ports, weights and the updates that
were not acknowledged. Streams, offers and filters are lost, as in Mesos.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from mesowatt_core import events
from mesowatt_core.machine import Inbox, Message, Step, earliest
from mesowatt_core.messages import scheduler as wire
from mesowatt_core.messages.common import Shutdown
from mesowatt_core.units import micros
from mesowatt_master.config import MasterConfig
from mesowatt_master.machine import Master
from mesowatt_master.mesos import schema
from mesowatt_master.mesos.frameworks import Frameworks
from mesowatt_master.mesos.offers import Offers
from mesowatt_master.mesos.records import PEER_PREFIX, ApiState, Framework, Setup, Subscription
from mesowatt_master.mesos.resources import Json
from mesowatt_master.mesos.schema import Refusal
from mesowatt_master.mesos.tasks import Tasks
from mesowatt_master.mesos.updates import Updates


class StreamClosed(Message):
    """From the driver, under the stream's id."""


class Translator:
    def __init__(self, config: MasterConfig, setup: Setup, journal: Iterable[events.Event] = ()) -> None:
        api = self.api = ApiState(setup, config.speed or 1.0)
        updates = Updates(api)
        tasks = self._tasks = Tasks(api, updates)
        offers = self._offers = Offers(api, tasks, updates)
        frameworks = self._frameworks = Frameworks(api, offers, tasks, updates)
        self._on_line: dict[type, Callable[[Any], None]] = {
            **tasks.handlers,
            **frameworks.handlers,
            events.RunStarted: self._on_run_started,
            events.MasterRestarted: lambda _: api.note_restart(),
        }
        # The other calls are about inverse offers, operations and executors, of which there are none.
        self._on_call: dict[str, Callable[[Framework, Any], None]] = {
            "ACCEPT": offers.on_accept,
            "DECLINE": offers.on_decline,
            "ACKNOWLEDGE": updates.on_acknowledge,
            "RECONCILE": updates.on_reconcile,
            "KILL": tasks.on_kill,
            "SHUTDOWN": tasks.on_shutdown,
            "SUPPRESS": frameworks.on_suppress,
            "REVIVE": frameworks.on_revive,
            "UPDATE_FRAMEWORK": frameworks.on_update,
            "TEARDOWN": frameworks.on_teardown,
        }
        self.master = Master(config, self._reading(journal))
        api.master, api.replaying = self.master.state, False
        self._resuming = self.master.started
        self._master_wake_us: int | None = 0

    def step(self, now_us: int, inbox: Inbox = ()) -> Step:
        api = self.api
        self._advance(now_us)
        for peer, messages in inbox:
            if messages and type(messages[0]) is StreamClosed:
                self._run_master()
                if self.master.outcome is None:
                    self._frameworks.on_closed(peer)
            elif messages:
                api.to_master.append((peer, list(messages)))
        self._run_master()
        step, api.step = api.step, Step()
        if self.master.outcome is None:
            step.wake_us = earliest(self._master_wake_us, api.timers[0][0] if api.timers else None)
        return step

    def subscribe(self, now_us: int, call: schema.Call, stream: str) -> None:
        """`stream` is a new id. A refused subscription gets its ERROR there."""
        self._begin_call(now_us)
        self._frameworks.subscribe(call.payload, stream)
        self._run_master()

    def call(self, now_us: int, call: schema.Call, stream: str | None) -> int:
        """Any other call, with its Mesos-Stream-Id. Returns its status, or raises a Refusal."""
        self._begin_call(now_us)
        framework = self.api.frameworks.get(call.framework_id.value if call.framework_id else "")
        if framework is None:
            raise Refusal(400, "Framework cannot be found")
        if framework.stream is None:
            raise Refusal(403, "Framework is not subscribed")
        if stream is None:
            raise Refusal(400, "All non-subscribe calls should include the 'Mesos-Stream-Id' header")
        if stream != framework.stream:
            raise Refusal(
                400, "The stream ID in this request does not match that of the framework's subscription"
            )
        if handler := self._on_call.get(call.type):
            handler(framework, call.payload)
            self._run_master()
        return 200 if call.type == "UPDATE_FRAMEWORK" else 202

    def set_weights(self, now_us: int, weights: list[schema.Weight]) -> None:
        self._begin_call(now_us)
        self._frameworks.set_weights(weights)
        self._run_master()

    def _begin_call(self, now_us: int) -> None:
        self._advance(now_us)
        if self.master.outcome is not None:
            raise Refusal(503, "The run has ended")

    def _advance(self, now_us: int) -> None:
        """Play out what is due, so that whatever comes next meets the present."""
        api = self.api
        api.now_us = max(now_us, api.now_us)
        if not self.master.started:
            api.wall_start = self.master.config.wall_start or 0.0
        if self._resuming:
            self._resuming, api.started_us = False, api.now_us
            self._frameworks.resume()
            self._tasks.resume()
        if self._master_wake_us is not None and self._master_wake_us <= api.now_us:
            self._step_master()
            self._run_master()
        if api.timers and self.master.outcome is None:
            api.run_timers()
            self._run_master()

    def _run_master(self) -> None:
        while self.api.to_master:
            self._step_master()

    def _step_master(self) -> None:
        api, was_started = self.api, self.master.started
        inbox, api.to_master = api.to_master, []
        step = self.master.step(api.now_us, inbox)
        self._master_wake_us = step.wake_us
        api.step.events += step.events
        api.step.notes += step.notes
        if self.master.started:
            for line in step.events:
                if handler := self._on_line.get(type(line)):
                    handler(line)
        self._pass_on(step.messages)
        if outcome := self.master.outcome:
            self._dismiss_all(outcome)
            return
        if self.master.started and not was_started:
            self._frameworks.record_all()
        self._tasks.settle()

    def _pass_on(self, messages: dict[str, list[Message]]) -> None:
        api = self.api
        made: list[tuple[Subscription, wire.Offers]] = []
        for peer, batch in messages.items():
            if not peer.startswith(PEER_PREFIX):
                api.step.messages.setdefault(peer, []).extend(batch)
            elif to := api.subscriptions.get(peer.removeprefix(PEER_PREFIX)):
                for message in batch:
                    if isinstance(message, wire.Offers):
                        made.append((to, message))
                    elif isinstance(message, wire.Rescind):
                        self._offers.on_rescind(to, message)
        # Offers come last, so that they get the ports of those that were rescinded.
        offers: dict[Framework, list[Json]] = defaultdict(list)
        for to, message in made:
            offers[to.framework] += self._offers.on_offers(to, message)
        for framework, listed in offers.items():
            api.send(framework, "OFFERS", {"offers": listed})

    def _dismiss_all(self, outcome: Shutdown) -> None:
        api = self.api
        api.to_master.clear()
        for stream, framework in api.streams.items():
            api.end_stream(stream, f"The run has ended ({outcome.message or outcome.reason})")
            framework.stream = None
        api.streams.clear()

    def _on_run_started(self, line: events.RunStarted) -> None:
        self.api.wall_start = line.wall_start or 0.0

    def _reading(self, journal: Iterable[events.Event]) -> Iterator[events.Event]:
        for line in journal:
            if handler := self._on_line.get(type(line)):
                self.api.now_us = micros(line.t)
                handler(line)
            yield line
