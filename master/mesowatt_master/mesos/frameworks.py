"""Mesos frameworks coming and going: subscription, roles, failover and teardown."""

import ipaddress
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import count
from typing import Any

from mesowatt_core import events
from mesowatt_core.machine import Disconnected, Message
from mesowatt_core.messages import scheduler as wire
from mesowatt_master.mesos import schema
from mesowatt_master.mesos.offers import Offers
from mesowatt_master.mesos.records import HEARTBEAT, MESOS_VERSION, ApiState, Framework, Subscription
from mesowatt_master.mesos.resources import Json
from mesowatt_master.mesos.tasks import NOT_BACK, TORN_DOWN, Tasks
from mesowatt_master.mesos.updates import Updates
from mesowatt_master.offer_rules import OfferRules
from mesowatt_master.outside import SetRules, SetWeight, Teardown

HEARTBEAT_S = 15.0
MOST_FRAMEWORKS, MOST_ROLES = 200, 32  # at once, and for each of them
POLICY = "mesos"  # in the trace and the summary
_LONGEST_NAME = 200
_LONGEST_FAILOVER_S = 9e9  # about what Mesos's durations hold
_RETURN_AFTER_RESTART_S = 600.0  # at least, since it was not the framework that went away


class Frameworks:
    def __init__(self, api: ApiState, offers: Offers, tasks: Tasks, updates: Updates) -> None:
        self._api = api
        self._offers = offers
        self._tasks = tasks
        self._updates = updates
        self._numbers = count()
        self.handlers: dict[type, Callable[[Any], None]] = {
            events.MesosFramework: self._on_line,
            events.FrameworkEnded: self._on_ended,
            events.RoleWeighted: lambda line: api.weights.update({line.role: line.weight}),
        }

    # Calls

    def subscribe(self, call: schema.Subscribe, stream: str) -> None:
        api, info = self._api, call.framework_info
        given_id = info.id.value if info.id else ""
        known = api.frameworks.get(given_id)
        problem = "Framework has been removed" if given_id in api.removed else _problem_with(call, known)
        if not known and len(api.frameworks) >= MOST_FRAMEWORKS:
            problem = f"This master takes at most {MOST_FRAMEWORKS} frameworks at once"
        if api.master.config.fill is not None or any(
            f.info.fill is not None for f in api.master.frameworks.values()
        ):
            problem = "A run with --fill takes no further framework"
        if problem:
            api.end_stream(stream, problem)
            return
        # As in Mesos, an id that is not known is taken to be from an earlier master.
        framework = known or Framework(given_id or self._new_id(), registered_us=api.now_us)
        api.frameworks[framework.id] = framework
        if framework.stream is not None:
            api.end_stream(framework.stream, "Framework failed over")
            self._leave(framework)
        framework.stream, api.streams[stream] = stream, framework
        framework.streams += 1
        subscribed = {
            "framework_id": {"value": framework.id},
            "heartbeat_interval_seconds": HEARTBEAT_S,
            "master_info": master_info(api),
        }
        api.send(framework, "SUBSCRIBED", subscribed)
        api.step.send(stream, HEARTBEAT)
        self._configure(framework, call, connected=set())
        for task in framework.tasks.values():
            self._updates.send_next(task)

    def on_update(self, framework: Framework, call: schema.Subscribe) -> None:
        if problem := _problem_with(call, framework):
            raise schema.Refusal(400, f"Supplied FrameworkInfo is not valid: {problem}")
        self._configure(framework, call, connected=set(framework.subscriptions))

    def on_suppress(self, framework: Framework, call: schema.Roles | None) -> None:
        for subscription in _named(framework, call):
            framework.suppressed.add(subscription.role)
            self._api.ask(_rules(subscription))

    def on_revive(self, framework: Framework, call: schema.Roles | None) -> None:
        for subscription in _named(framework, call):
            framework.suppressed.discard(subscription.role)
            self._api.ask(_rules(subscription), wire.Revive(), by=subscription)

    def on_teardown(self, framework: Framework, _: None) -> None:
        self.remove(framework, TORN_DOWN)

    def set_weights(self, weights: list[schema.Weight]) -> None:
        api = self._api
        for each in weights:
            if problem := schema.problem_with_role(each.role):
                raise schema.Refusal(400, f"Failed to validate update weights request JSON: {problem}")
        for role, weight in {each.role: each.weight for each in weights}.items():
            api.weights[role] = weight
            api.ask(SetWeight(role, weight))
            if api.master.started:
                api.write(events.RoleWeighted(api.t, role, weight))

    # Going away

    def on_closed(self, stream: str) -> None:
        if framework := self._api.streams.get(stream):
            if framework.failover_s and self._api.master.started:
                self._leave(framework)
                self._await(framework, framework.failover_s)
            else:
                self.remove(framework, NOT_BACK)

    def remove(self, framework: Framework, reason: str) -> None:
        api = self._api
        if framework.stream is not None:
            api.end_stream(framework.stream)
            self._lose_stream(framework)
        for task in framework.tasks.values():
            self._tasks.stop(task, reason)
        api.ask(*(Teardown(each.name) for each in framework.subscriptions.values()))
        if not api.master.started:  # the master forgets it, so it may subscribe again
            del api.frameworks[framework.id]
            for each in framework.subscriptions.values():
                del api.subscriptions[each.name]

    def _leave(self, framework: Framework) -> None:
        self._lose_stream(framework)
        for subscription in framework.subscriptions.values():
            self._api.ask(Disconnected(), by=subscription)

    def _lose_stream(self, framework: Framework) -> None:
        del self._api.streams[framework.stream or ""]
        framework.stream = None
        self._offers.void(framework)

    def _await(self, framework: Framework, wall_s: float) -> None:
        self._api.at(
            self._api.now_us + self._api.wall_us(wall_s), partial(self._expire, framework, framework.streams)
        )

    def _expire(self, framework: Framework, streams: int) -> None:
        if framework.streams == streams and not framework.removed:
            self.remove(framework, NOT_BACK)

    def _on_ended(self, line: events.FrameworkEnded) -> None:
        api = self._api
        subscription = api.subscriptions.get(line.framework)
        if subscription and not (framework := subscription.framework).removed:
            framework.removed = True
            api.removed.add(framework.id)
            api.completed.append(api.frameworks.pop(framework.id))
            for task in list(framework.tasks.values()):
                task.state = task.state if task.ended else "TASK_KILLED"
                self._updates.forget(task)

    # The trace

    def record_all(self) -> None:
        """At the start, before which there is no trace."""
        api = self._api
        api.step.events += [events.RoleWeighted(api.t, *each) for each in api.weights.items()]
        for framework in api.frameworks.values():
            self._record(framework)

    def resume(self) -> None:
        api = self._api
        for name in [name for name in api.subscriptions if name not in api.master.frameworks]:
            subscription = api.subscriptions.pop(name)  # the trace stops before the master had it
            del subscription.framework.subscriptions[subscription.role]
        for subscription in api.subscriptions.values():
            api.ask(_rules(subscription))
            if subscription.framework.removed and not api.master.frameworks[subscription.name].ended:
                api.ask(Teardown(subscription.name))
        for framework in list(api.frameworks.values()):
            if framework.subscriptions:
                self._await(framework, max(framework.failover_s, _RETURN_AFTER_RESTART_S))
            else:
                del api.frameworks[framework.id]
        api.ask(*(SetWeight(*each) for each in api.weights.items()))

    def _record(self, framework: Framework) -> None:
        api = self._api
        for each in framework.subscriptions.values():
            line = events.MesosFramework(
                t=api.t,
                framework=each.name,
                role=each.role,
                mesos_id=framework.id,
                name=framework.name,
                user=framework.user,
                roles=framework.roles,
                capabilities=framework.capabilities,
                failover_timeout=framework.failover_s,
                checkpointing=framework.checkpoint,
            )
            api.write(line)
        if "GPU_RESOURCES" not in framework.capabilities and any(
            a.spec.gpus for a in api.master.agents.values()
        ):
            lack = "it has no GPU_RESOURCES capability"
            api.step.log("warning", "agents with GPUs are not offered", framework=framework.name, reason=lack)

    def _on_line(self, line: events.MesosFramework) -> None:
        api = self._api
        framework = api.frameworks.setdefault(
            line.mesos_id, Framework(line.mesos_id, registered_us=api.now_us)
        )
        framework.name, framework.user, framework.roles = line.name, line.user, line.roles
        framework.capabilities, framework.failover_s = line.capabilities, line.failover_timeout
        framework.checkpoint = line.checkpointing
        if line.framework not in api.subscriptions:
            self._add_subscription(line.framework, framework, line.role)

    # Subscribing with the master

    def _configure(self, framework: Framework, call: schema.Subscribe, connected: set[str]) -> None:
        """`connected` has the roles in which the master has it subscribed already."""
        api, info = self._api, call.framework_info
        framework.name, framework.user = info.name[:_LONGEST_NAME], info.user[:_LONGEST_NAME]
        framework.hostname, framework.webui_url = info.hostname, info.webui_url
        framework.capabilities = tuple(dict.fromkeys(each.type for each in info.capabilities))
        framework.failover_s, framework.checkpoint = max(0.0, info.failover_timeout), info.checkpoint
        framework.roles, framework.suppressed = tuple(_roles_of(info)), set(call.suppressed_roles)
        for role in framework.roles or ["*"]:
            if role not in framework.subscriptions:
                self._add_subscription(self._new_name(framework, role), framework, role)
        if api.master.started:
            self._record(framework)
        for role, subscription in framework.subscriptions.items():
            first: Message = (
                wire.Revive(keep_timed_filters=True) if role in connected else self._hello(subscription)
            )
            api.ask(first, _rules(subscription), by=subscription)
            if role in connected and role not in framework.roles:
                self._offers.rescind_role(subscription)

    def _add_subscription(self, name: str, framework: Framework, role: str) -> None:
        self._api.subscriptions[name] = framework.subscriptions[role] = Subscription(name, framework, role)

    def _hello(self, subscription: Subscription) -> wire.Subscribe:
        api, role = self._api, subscription.role
        # A role's weight may also come from one of our own frameworks.
        weights = (each.info.weight for each in api.master.frameworks.values() if each.role == role)
        return wire.Subscribe(
            name=subscription.name,
            policy=POLICY,
            role=role,
            weight=next(weights, api.weights.get(role, 1.0)),
            omit_starts=True,
            fingerprint="client=mesos",  # so that a gRPC client of the same name cannot take it over
        )

    def _new_id(self) -> str:
        api = self._api
        ids = (f"{api.master_id}-{number:04d}" for number in self._numbers)
        return next(each for each in ids if each not in api.frameworks and each not in api.removed)

    def _new_name(self, framework: Framework, role: str) -> str:
        api = self._api
        stem = (framework.name or "framework") + (f"/{role}" if len(framework.roles) > 1 else "")
        names = (f"{stem}#{number}" if number > 1 else stem for number in count(1))
        taken = (api.subscriptions, api.master.frameworks, api.kept_names)
        return next(name for name in names if not any(name in each for each in taken))


def master_info(api: ApiState) -> Json:
    address: Json = {"hostname": api.host, "port": api.port}
    number = 0
    with suppress(ValueError):
        number = int.from_bytes(ipaddress.IPv4Address(api.host).packed, "little")  # as Mesos packs it
        address["ip"] = api.host
    return {
        "id": api.master_id,
        "ip": number,
        "port": api.port,
        "pid": f"master@{api.host}:{api.port}",
        "hostname": api.host,
        "version": MESOS_VERSION,
        "address": address,
    }


def _rules(subscription: Subscription) -> SetRules:
    framework, role = subscription.framework, subscription.role
    suppressed = role in framework.suppressed or role not in framework.roles
    return SetRules(subscription.name, OfferRules(suppressed, "GPU_RESOURCES" in framework.capabilities))


def _named(framework: Framework, call: schema.Roles | None) -> list[Subscription]:
    """Mesos drops a call that names a role which the framework does not have."""
    roles = set(call.roles if call and call.roles else framework.roles)
    named = [each for role, each in framework.subscriptions.items() if role in roles]
    return named if roles.issubset(framework.roles) else []


def _is_multi_role(info: schema.FrameworkInfo) -> bool:
    return any(each.type == "MULTI_ROLE" for each in info.capabilities)


def _roles_of(info: schema.FrameworkInfo) -> list[str]:
    return info.roles if _is_multi_role(info) else ["*" if info.role is None else info.role]


def _problem_with(call: schema.Subscribe, known: Framework | None) -> str:
    info = call.framework_info
    roles = _roles_of(info)
    if info.id and info.id.value and (problem := schema.problem_with_id(info.id.value)):
        return f"Invalid framework ID: {problem}"
    if info.roles and not _is_multi_role(info):
        return "'FrameworkInfo.roles' must not be set when the framework is not MULTI_ROLE capable"
    if info.role not in (None, "*") and _is_multi_role(info):
        return "'FrameworkInfo.role' must not be set when the framework is MULTI_ROLE capable"
    if len({*roles, *(known.subscriptions if known else ())}) > MOST_ROLES:
        return f"A framework may have at most {MOST_ROLES} roles, counting those that it had before"
    if len(set(roles)) < len(roles):
        return "'FrameworkInfo.roles' contains duplicate items"
    if not set(call.suppressed_roles).issubset(roles):
        return "Suppressed roles are not contained in the set of roles"
    if not abs(info.failover_timeout) <= _LONGEST_FAILOVER_S:
        return f"The framework failover_timeout ({info.failover_timeout}) is invalid"
    if len(info.capabilities) > 64 or any(len(each.type) > 64 for each in info.capabilities):
        return "'FrameworkInfo.capabilities' is invalid"
    return next(filter(None, map(schema.problem_with_role, roles)), "")
