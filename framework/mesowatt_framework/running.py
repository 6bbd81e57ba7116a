"""A job that has been launched and has not ended."""

from mesowatt_core.ids import attempt_id
from mesowatt_core.messages.common import Task
from mesowatt_framework.host import Host
from mesowatt_framework.queue import Entry


class RunningJob:
    __slots__ = ("_id", "attempt", "entry", "launched_us", "name", "parts")

    def __init__(self, framework: str, name: str, entry: Entry, attempt: int, launched_us: int) -> None:
        self.name = name
        self.entry = entry
        self.attempt = attempt
        self.launched_us = launched_us
        self.parts: dict[int, tuple[Host, Task]] = {}  # the tasks that have not ended
        self._id = attempt_id(framework, name, attempt)

    def task_id(self, part: int) -> str:
        return f"{self._id}.{part}"

    def add_part(self, part: int, host: Host, task: Task) -> None:
        self.parts[part] = (host, task)
        host.tasks[f"{self._id}.{part}"] = self

    def end_part(self, part: int) -> None:
        if ended := self.parts.pop(part, None):
            del ended[0].tasks[f"{self._id}.{part}"]

    def end(self) -> None:
        """Leave the hosts. `parts` stays, so that a policy can see where the job was."""
        for part, (host, _) in self.parts.items():
            del host.tasks[f"{self._id}.{part}"]
