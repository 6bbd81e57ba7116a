"""Status updates: sent in order, one at a time for each task, until they are acknowledged.

In Mesos the agent keeps that queue, so it outlives a master. Here the trace does: it has the events that made the
updates, and the acknowledgements. What Mesos's master says by itself has no uuid, and is sent once.
"""

from base64 import b64encode
from functools import partial
from hashlib import blake2b
from itertools import count
from uuid import UUID

from mesowatt_core import events
from mesowatt_core.units import SECOND_US
from mesowatt_master.mesos import schema
from mesowatt_master.mesos.records import ApiState, Framework, Status, Task
from mesowatt_master.mesos.resources import Json
from mesowatt_master.records import Presence

FIRST_RETRY_US, LONGEST_RETRY_US = 10 * SECOND_US, 600 * SECOND_US
_SHORTEST_RETRY_WALL_S = 1.0  # or a high --speed would bury a client in repeats
_BUSY_WALL_S = 0.5  # a client that acknowledged this recently is still working through its stream
_RETRY_STEP_WALL_S = (
    0.05  # so that the master does not wake for each update, though nearly all are acknowledged
)


class Updates:
    def __init__(self, api: ApiState) -> None:
        self._api = api
        self._places = count(1)

    def queue(self, task: Task, status: Status) -> None:
        task.state = status.state
        task.statuses.append(status)
        if task.unacknowledged is status:
            self.send_next(task)

    def on_acknowledge(self, framework: Framework, call: schema.Acknowledge) -> None:
        task = framework.tasks.get(call.task_id.value)
        status = task.unacknowledged if task else None
        if task and status and call.agent_id.value == task.agent.id and call.uuid == self._uuid(task):
            self._api.write(events.MesosAcknowledged(self._api.t, task.line.task, status.state))
            if task.place > framework.read_up_to:
                framework.read_up_to, framework.read_at_us = task.place, self._api.now_us
            self.note_acknowledged(task)

    def note_acknowledged(self, task: Task) -> None:
        task.acknowledged += 1
        if task.ended and not task.unacknowledged:
            self.forget(task)
        else:
            self.send_next(task)

    def forget(self, task: Task) -> None:
        """Its id is free from now on."""
        if not task.forgotten:
            task.forgotten = True
            del task.framework.tasks[task.id]
            task.framework.completed.append(task)
            self._api.ends[task.framework.seen_as(task.state)] += 1
        if task.ended:
            del self._api.tasks[task.line.task]

    def from_master(
        self,
        framework: Framework,
        task_id: str,
        agent_id: str | None,
        state: str,
        reason: str,
        message: str,
        unreachable_us: int | None = None,
        healthy: bool = False,
    ) -> None:
        status = Status(state, self._api.now_us, "SOURCE_MASTER", reason, message, healthy)
        body = self._body(framework, task_id, agent_id, status)
        if unreachable_us is not None:
            body["unreachable_time"] = {"nanoseconds": round(self._api.wall_time(unreachable_us) * 1e9)}
        self._api.send(framework, "UPDATE", {"status": body})

    def tell_state(self, task: Task, reason: str, message: str) -> None:
        """That of the update last sent, which may trail the newest."""
        sent = task.statuses[: task.acknowledged + 1]
        state = (
            "TASK_UNREACHABLE" if task.unreachable_us is not None else sent[-1].state if sent else task.state
        )
        healthy = state == "TASK_RUNNING" and sent[-1].healthy
        self.from_master(
            task.framework, task.id, task.agent.id, state, reason, message, task.unreachable_us, healthy
        )

    def on_reconcile(self, framework: Framework, call: schema.Reconcile) -> None:
        for named in call.tasks:
            self.reconcile(framework, named)
        for task in () if call.tasks else framework.tasks.values():
            self._reconcile_known(task)

    def reconcile(self, framework: Framework, named: schema.NamedTask) -> None:
        api = self._api
        if task := framework.tasks.get(named.task_id.value):
            self._reconcile_known(task)
            return
        agent_id = named.agent_id.value if named.agent_id else None
        agent = api.agents_by_id.get(agent_id or "")
        if agent in api.awaited or (agent_id is None and api.awaited):
            return
        record = api.master.agents.get(agent.name) if agent else None
        state, message, since_us = "TASK_UNKNOWN", "Task is unknown", None
        if record and record.presence is Presence.UNREACHABLE:
            state, message, since_us = "TASK_UNREACHABLE", "Task is unreachable", record.given_up_us
        elif record:
            state, message = "TASK_GONE", "Task is unknown to the agent"
        message = f"Reconciliation: {message}"
        self.from_master(framework, named.task_id.value, agent_id, state, "RECONCILIATION", message, since_us)

    def _reconcile_known(self, task: Task) -> None:
        if task.agent not in self._api.awaited:  # it may know better
            self.tell_state(task, "RECONCILIATION", "Reconciliation: Latest task state")

    def send_next(self, task: Task) -> None:
        """The oldest that is not acknowledged, if there is one and it can get through."""
        task.wait_us = max(FIRST_RETRY_US, self._api.wall_us(_SHORTEST_RETRY_WALL_S))
        task.place = next(self._places)
        self._send(task)

    def _send(self, task: Task) -> None:
        api, status = self._api, task.unacknowledged
        task.retry_us = 0
        if status is None or task.framework.stream is None or task.unreachable_us is not None:
            return
        body = self._body(task.framework, task.id, task.agent.id, status)
        body |= {"executor_id": {"value": task.id}, "uuid": b64encode(self._uuid(task)).decode()}
        api.send(task.framework, "UPDATE", {"status": body})
        self._retry_later(task)

    def _retry_later(self, task: Task) -> None:
        api = self._api
        step_us = max(1, api.wall_us(_RETRY_STEP_WALL_S))
        task.retry_us = -(-(api.now_us + task.wait_us) // step_us) * step_us
        api.at(task.retry_us, partial(self._retry, task, task.retry_us))

    def _retry(self, task: Task, due_us: int) -> None:
        if task.retry_us != due_us or task.forgotten:
            return
        api, framework = self._api, task.framework
        is_reading = framework.read_at_us is not None and api.now_us - framework.read_at_us < api.wall_us(
            _BUSY_WALL_S
        )
        if is_reading and framework.read_up_to < task.place:
            self._retry_later(task)  # it has yet to get that far, and repeats would put it further behind
        else:
            task.wait_us = max(task.wait_us, min(2 * task.wait_us, LONGEST_RETRY_US))
            self._send(task)

    def _uuid(self, task: Task) -> bytes:
        """Of the update that is being sent. A restarted master comes to the same."""
        text = f"{self._api.run_id} {task.line.task} {task.acknowledged}"
        return UUID(bytes=blake2b(text.encode(), digest_size=16).digest(), version=4).bytes

    def _body(self, framework: Framework, task_id: str, agent_id: str | None, status: Status) -> Json:
        body: Json = {
            "task_id": {"value": task_id},
            "state": framework.seen_as(status.state),
            "source": status.source,
            "timestamp": self._api.wall_time(status.at_us),
        }
        if agent_id is not None:
            body["agent_id"] = {"value": agent_id}
        if status.reason:
            body["reason"] = f"REASON_{status.reason}"
        if status.message:
            body["message"] = status.message
        if status.healthy:
            body["healthy"] = True
        return body
