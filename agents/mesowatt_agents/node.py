"""One agent's tasks, their progress and its draw."""

from mesowatt_core import power
from mesowatt_core.cluster import AgentSpec
from mesowatt_core.messages.agent import PowerChange, RunJob
from mesowatt_core.messages.common import Task
from mesowatt_core.messages.local import Sample
from mesowatt_core.units import FOREVER_US, MILLI, SECOND_US


class Running:
    """A task on its agent. Its work is microseconds at speed 1."""

    __slots__ = ("end_us", "id", "job", "killed", "node", "since_us", "speed", "started", "task", "work")

    def __init__(self, task_id: str, task: Task, job: RunJob, node: "Node") -> None:
        self.id = task_id
        self.task = task
        self.job = job
        self.node = node
        self.started = self.killed = False
        self.work: float = task.duration_us
        self.speed = 0.0
        self.since_us = 0
        self.end_us: int | None = None

    def run_at(self, speed: float, now_us: int) -> bool:
        """Change speed. Returns whether the end moved."""
        if speed == self.speed or self.task.duration_us == FOREVER_US:
            return False
        self.work = max(0.0, self.work - (now_us - self.since_us) * self.speed)
        self.speed, self.since_us = speed, now_us
        self.end_us = now_us + round(self.work / speed)
        return True


class Node:
    def __init__(self, spec: AgentSpec, measured: bool, ready_us: int = 0) -> None:
        self.spec = spec
        self.tasks: dict[str, Running] = {}  # those that have started
        self.staged: dict[str, Running] = {}  # those that wait for it to boot or wake, or for their process
        self.fresh: list[Running] = []  # started, and not yet given an end
        self.ready_us = ready_us
        self.timer_us: int | None = None  # when it falls asleep
        self.asleep = False
        self.cap_watts = spec.peak_watts
        self.modelled = spec.watts is not None
        self._measured = measured
        self._load = power.Load()
        self._cpus = 0
        self._contended = 0  # how many of its tasks feel their neighbours
        self._supplies = (1.0, 1.0)  # on the whole, and during a burst
        self._draw: PowerChange | None = None
        self._meter: tuple[int, float, float] | None = None  # a reading's time and value, and the first value

    def start(self, running: Running) -> None:
        running.started = True
        self.tasks[running.id] = running
        self.fresh.append(running)
        self._cpus += running.task.resources.cpus
        self._contended += running.job.contention > 0
        if self.modelled:
            self._load.add(running.task.watts, running.task.resources)

    def stop(self, running: Running) -> None:
        running.end_us = None
        if not running.started:
            del self.staged[running.id]
            return
        running.started = False
        del self.tasks[running.id]
        self._cpus -= running.task.resources.cpus
        self._contended -= running.job.contention > 0
        if self.modelled:
            self._load.remove(running.task.watts, running.task.resources)

    def retime(self, now_us: int) -> list[Running]:
        """Bring speeds up to date after a change. Returns the tasks whose end moved."""
        supply = burst_supply = 1.0
        if self.modelled:
            demand, limit, watts = self._load.demand(self.spec), self._limit, self.spec.watts or 0
            if demand > limit or watts > limit:
                supply, burst_supply = power.supply(demand, limit), power.burst_supply(demand, limit, watts)
        changed = self._contended or (supply, burst_supply) != self._supplies
        affected = list(self.tasks.values()) if changed else self.fresh
        self._supplies, self.fresh = (supply, burst_supply), []
        if burst_supply == 1 and not self._contended:
            return [task for task in affected if task.started and task.run_at(1.0, now_us)]
        return [task for task in affected if task.started and task.run_at(self._speed(task), now_us)]

    def idle_since(self, at_us: int) -> None:
        """The draw that the master wrote down when it enrolled the agent."""
        if self.modelled and not self._measured:
            self._draw = PowerChange(self.spec.name, at_us, self.spec.idle_watts, 0.0)

    def modelled_change(self, now_us: int) -> PowerChange | None:
        """The new draw, if the model's figures have changed."""
        if self._measured:
            return None
        spec, last = self.spec, self._draw
        demand = self._load.demand(spec)
        watts = spec.sleep_watts if self.asleep else spec.idle_watts + power.supplied(demand, self._limit)
        if last and (last.watts, last.demand, last.asleep) == (watts, demand, self.asleep):
            return None
        energy_j = last.energy_j + last.watts * (now_us - last.at_us) / (MILLI * SECOND_US) if last else 0.0
        self._draw = PowerChange(spec.name, now_us, watts, energy_j, demand, self.asleep)
        return self._draw

    def measured_change(self, now_us: int, reading_j: float) -> PowerChange | None:
        """The mean draw since the meter's last reading, dated from then."""
        if self._meter is None:
            self._meter = (now_us, reading_j, reading_j)
        since_us, last_j, first_j = self._meter
        if now_us <= since_us:
            return None
        self._meter = (now_us, reading_j, first_j)
        watts = round((reading_j - last_j) * MILLI * SECOND_US / (now_us - since_us))
        self._draw = PowerChange(self.spec.name, since_us, watts, last_j - first_j)
        return self._draw

    def sample(self, at_us: int) -> Sample:
        held = [running.task.resources for running in (*self.tasks.values(), *self.staged.values())]
        peak = self.spec.peak_watts
        return Sample(
            host=self.spec.name,
            at_us=at_us,
            watts=self._draw.watts if self._draw else None,
            cap=round(self.cap_watts / peak, 4) if peak else 1.0,
            cpus=sum(each.cpus for each in held),
            mem=sum(each.mem for each in held),
            gpus=sum(sum(each.gpus) for each in held),
            tasks=len(held),
        )

    @property
    def _limit(self) -> int:
        return self.cap_watts - self.spec.idle_watts

    def _speed(self, running: Running) -> float:
        others = (self._cpus - running.task.resources.cpus) / self.spec.cpus if self._cpus else 0.0
        job = running.job
        supply = self._supplies[job.burst is not None]
        return power.speed(supply, job.exponent, job.contention, others, job.burst)
