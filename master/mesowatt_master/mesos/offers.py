"""Offers as Mesos makes them: each can be used once, and what is left over counts as declined."""

from collections.abc import Iterable
from itertools import count

from mesowatt_core import events
from mesowatt_core.messages import scheduler as wire
from mesowatt_core.messages.common import State
from mesowatt_core.units import SECOND_US, micros
from mesowatt_master.mesos import schema
from mesowatt_master.mesos.launches import Invalid, translate
from mesowatt_master.mesos.records import AGENT_PORT, ApiState, Framework, Offer, Subscription
from mesowatt_master.mesos.resources import Holding, Json, as_attributes, as_resources
from mesowatt_master.mesos.tasks import Tasks
from mesowatt_master.mesos.updates import Updates

_LONGEST_REFUSE_S = 365 * 86400
_MESOS_CYCLE_US = SECOND_US


class Offers:
    def __init__(self, api: ApiState, tasks: Tasks, updates: Updates) -> None:
        self._api = api
        self._tasks = tasks
        self._updates = updates
        self._serials = count(1)

    # From the master

    def on_offers(self, to: Subscription, message: wire.Offers) -> list[Json]:
        api, framework = self._api, to.framework
        made = []
        for each in message.offers:
            agent = api.agents[each.host]
            offer = Offer(self._id(each.id), each.id, to, agent, Holding(each.resources) + agent.spare)
            agent.spare = Holding()
            framework.offers[offer.id] = offer
            made.append(as_json(api, offer))
        return made

    def on_rescind(self, to: Subscription, message: wire.Rescind) -> None:
        for offer in self._withdraw(to.framework, map(self._id, message.offer_ids)):
            self._api.send(to.framework, "RESCIND", {"offer_id": {"value": offer.id}})

    def void(self, framework: Framework) -> None:
        """When its stream ends. The master takes them back by itself."""
        self._withdraw(framework, list(framework.offers))

    def rescind_role(self, subscription: Subscription) -> None:
        numbers = [o.number for o in subscription.framework.offers.values() if o.subscription is subscription]
        self.on_rescind(subscription, wire.Rescind(numbers))
        self._api.ask(wire.Decline(numbers, 0), by=subscription)

    # From a framework

    def on_decline(self, framework: Framework, call: schema.Decline) -> None:
        self._decline(
            self._withdraw(framework, [each.value for each in call.offer_ids]), _refuse_us(call.filters)
        )

    def on_accept(self, framework: Framework, call: schema.Accept) -> None:
        api, ids = self._api, [each.value for each in call.offer_ids]
        problem = _problem_with_offers(framework, ids)
        offers = self._withdraw(framework, ids)
        infos = [(info, each.type != "LAUNCH") for each in call.operations for info in _tasks_of(each)]
        if problem:
            for info, _ in infos:
                message = f"Task launched with invalid offers: {problem}"
                self._refuse(framework, None, info, "TASK_DROPPED", "INVALID_OFFERS", message)
            self._decline(offers, 0)
            return
        by, agent = offers[0].subscription, offers[0].agent
        left = sum((offer.holding for offer in offers), Holding())
        specs, launches, names = [], [], set[str]()
        for info, grouped in infos:
            try:
                if grouped:
                    raise Invalid("Task groups are not supported: use LAUNCH")
                line, spec, launch, holding = translate(api, info, by, agent, left, names)
            except Invalid as error:
                reason = "TASK_GROUP_INVALID" if grouped else "TASK_INVALID"
                self._refuse(framework, by, info, "TASK_ERROR", reason, str(error))
                continue
            left -= holding
            names.add(spec.name)
            specs.append(spec)
            launches.append(launch)
            api.write(line)
            self._tasks.add(line)
        if not launches:
            self._decline(offers, _refuse_us(call.filters))
            return
        report = wire.FrameworkReport(api.master.frameworks[by.name].next_seq, api.now_us, specs)
        numbers = [offer.number for offer in offers]
        api.ask(
            report,
            wire.Accept(next(self._serials), numbers, launches, False, _refuse_us(call.filters)),
            by=by,
        )

    def _decline(self, offers: list[Offer], refuse_us: int) -> None:
        if not (refuse_us or self._api.master.config.allocation_interval_us):
            refuse_us = _MESOS_CYCLE_US  # or they would be offered and declined as fast as HTTP goes
        for by in dict.fromkeys(offer.subscription for offer in offers):
            numbers = [offer.number for offer in offers if offer.subscription is by]
            self._api.ask(wire.Decline(numbers, refuse_us), by=by)

    def _refuse(
        self,
        framework: Framework,
        by: Subscription | None,
        info: schema.TaskInfo,
        state: str,
        reason: str,
        message: str,
    ) -> None:
        api, task_id = self._api, info.task_id.value
        self._updates.from_master(framework, task_id, info.agent_id.value, state, reason, message)
        api.ends[framework.seen_as(state)] += 1
        if api.master.started:
            name = (by or next(iter(framework.subscriptions.values()))).name
            recorded = State.ERROR if state == "TASK_ERROR" else State.DROPPED
            # Attempt 0 tells it from a refusal by the master, which would be of a task that exists.
            api.write(events.LaunchRefused(api.t, name, task_id[:255], recorded, message, 0))

    def _withdraw(self, framework: Framework, ids: Iterable[str]) -> list[Offer]:
        offers = [offer for each in ids if (offer := framework.offers.pop(each, None))]
        for offer in offers:
            offer.agent.give_back(offer.holding)
        return offers

    def _id(self, number: int) -> str:
        return f"{self._api.master_id}-O{number}"


def as_json(api: ApiState, offer: Offer) -> Json:
    agent, framework = offer.agent, offer.subscription.framework
    if agent.attributes is None:
        record = api.master.agents.get(agent.name)
        agent.attributes = as_attributes(record.spec) if record else []
    allocation = {"allocation_info": {"role": offer.subscription.role}}
    unreserved = {} if "RESERVATION_REFINEMENT" in framework.capabilities else {"role": "*"}
    return {
        "id": {"value": offer.id},
        "framework_id": {"value": framework.id},
        "agent_id": {"value": agent.id},
        "hostname": agent.name,
        "url": {
            "scheme": "http",
            "address": {"hostname": agent.name, "port": AGENT_PORT},
            "path": "/slave(1)",
        },
        "resources": as_resources(offer.holding, unreserved | allocation),
        "attributes": agent.attributes,
        **allocation,
    }


def _tasks_of(operation: schema.Operation) -> list[schema.TaskInfo]:
    if operation.type == "LAUNCH":
        return operation.launch.task_infos if operation.launch else []
    return operation.launch_group.task_group.tasks if operation.launch_group else []


def _problem_with_offers(framework: Framework, ids: list[str]) -> str:
    if not ids:
        return "No offers specified"
    if len(set(ids)) < len(ids):
        return "Duplicate offer in offer list"
    if (unknown := next((each for each in ids if each not in framework.offers), None)) is not None:
        return f"Offer {unknown[:255]} is no longer valid"
    if len({(offer.agent, offer.subscription) for offer in map(framework.offers.__getitem__, ids)}) > 1:
        return "Aggregated offers must belong to one single agent and role"
    return ""


def _refuse_us(filters: schema.Filters | None) -> int:
    if filters is None or not filters.refuse_seconds >= 0:
        return wire.DEFAULT_REFUSE_US
    seconds = min(filters.refuse_seconds, _LONGEST_REFUSE_S)
    return max(1, micros(seconds)) if seconds else 0
