"""One agent's tasks, their progress and its draw."""

from collections.abc import Callable, Iterable, Iterator
from copy import copy
from enum import Enum, auto
from functools import lru_cache

from mesowatt_agents.gang import Gang
from mesowatt_agents.timers import Timed, Timers
from mesowatt_core import power
from mesowatt_core.cluster import AgentSpec
from mesowatt_core.ids import task_ids
from mesowatt_core.messages.agent import CapChange, PowerChange, RunJob
from mesowatt_core.messages.common import Task
from mesowatt_core.messages.local import Sample
from mesowatt_core.progress import Progress
from mesowatt_core.resources import NOTHING, minus, plus
from mesowatt_core.units import FOREVER_US, MILLI, SECOND_US

_IN_FULL = (1.0, 1.0)
_PER_JOULE = MILLI * SECOND_US  # milliwatt-microseconds


@lru_cache(256)
def _shared(model: tuple[object, ...]) -> tuple[object, ...]:
    return model


class TaskStage(Enum):
    """A task's on its agent. The transitions are in `runner`."""

    STAGED = auto()  # it waits for its job's agents to boot or wake
    SPAWNING = auto()  # the driver is starting its process
    STARTED = auto()
    ENDED = auto()


STAGED, SPAWNING, STARTED, ENDED = TaskStage  # a global is quicker to look up than a member


class Running(Timed):
    """A task on its agent, or a run of equal ones on several. Its progress is its own, or its gang's."""

    __slots__ = ("gang", "id", "job", "kill_sent", "name", "nodes", "progress", "stage", "task")

    def __init__(self, name: str, task: Task, job: RunJob, nodes: list["Node"], gang: Gang | None) -> None:
        self.name = name  # in reports
        self.id = name.rpartition("-")[0] if task.more_hosts else name  # of its first task
        self.task = task
        self.job = job
        self.nodes = nodes
        self.stage = STAGED
        self.kill_sent = False  # to its process, whose exit then counts as killed whatever its status
        self.gang = gang
        self.progress = Progress(task.duration_us)
        self.due_us = None  # its end or, until it has started, the end of its wait

    def start(self, unsettled: dict["Node", None], watched: bool) -> None:
        """Adds the agents whose speeds, draw or sleep this may change to `unsettled`, or if `watched`, all."""
        task, task_id, cpus = self.task, self.id, self.task.resources.cpus
        self.stage = STARTED
        if self.job.contention > 0 or self.job.contention_by_kind:
            for node in self.nodes:
                node.contended += 1
        before, after = None, NOTHING  # neighbours mostly have the same load
        for node in self.nodes:
            node.tasks[task_id] = self
            node.cpus += cpus
            if watched or node.sensitive or node.contended:
                if node.modelled:
                    load = node.load
                    if task.watts is not None:
                        load.stated += task.watts
                    else:
                        if load.unstated is not before:
                            before, after = load.unstated, plus(load.unstated, task.resources)
                        load.unstated = after
                if watched or node.contended or node.supplies is not _IN_FULL:
                    node.fresh.append(self)
                unsettled[node] = None

    def unstage(self, unsettled: dict["Node", None]) -> None:
        for node in self.nodes:
            del node.staged[self.id]
            unsettled[node] = None

    def stop(self, unsettled: dict["Node", None], watched: bool) -> None:
        task, task_id, cpus = self.task, self.id, self.task.resources.cpus
        self.due_us = None
        stage, self.stage = self.stage, ENDED
        if stage is not STARTED:
            self.unstage(unsettled)
            return
        before, after = None, NOTHING
        for node in self.nodes:
            del node.tasks[task_id]
            node.cpus -= cpus
            if node.sensitive or node.contended or watched:
                if self.job.contention > 0 or self.job.contention_by_kind:
                    node.contended -= 1
                if node.modelled:
                    load = node.load
                    if task.watts is not None:
                        load.stated -= task.watts
                    else:
                        if load.unstated is not before:
                            before, after = load.unstated, minus(load.unstated, task.resources)
                        load.unstated = after
                unsettled[node] = None
        if self.gang is not None:
            self.gang.leave(task_id, task)

    def apart(self, timers: Timers) -> list["Running"]:
        """Put one of these for each task in this run's place, on its agents, in its gang and among the timers."""
        pieces = []
        for task_id, task, node in zip(task_ids(self.name), self.task.apart(), self.nodes, strict=True):
            piece = Running(task_id, task, self.job, [node], self.gang)
            piece.stage, piece.progress = self.stage, copy(self.progress)
            held = node.tasks if self.stage is STARTED else node.staged
            del held[self.id]
            held[task_id] = piece
            node.fresh[:] = [piece if each is self else each for each in node.fresh]
            if self.gang is not None and self.stage is STARTED:
                self.gang.tasks[task_id] = 1
            if self.due_us is not None:
                timers.add(piece, self.due_us)
            pieces.append(piece)
        self.stage, self.due_us = ENDED, None
        return pieces

    def run_at(self, speed: float, now_us: int, timers: Timers) -> None:
        """For one that is in no gang."""
        if speed != self.progress.speed and self.task.duration_us != FOREVER_US:
            if self.task.phases or (self.job.tracked and (self.progress.speed or speed != 1.0)):
                timers.moved[self] = None
            timers.add(self, self.progress.run_at(speed, now_us))

    @property
    def kind(self) -> str:
        kinds = self.job.kinds
        return kinds[self.job.task_ids.index(self.name)] if len(kinds) > 1 else "".join(kinds)


class Node(Timed):
    """One agent of a group. Watts are milliwatts, and those of `limit` and of demand are above the idle draw."""

    __slots__ = (
        "_draw", "_energy_j", "_measured", "_meter", "asleep", "cap_serial", "cap_watts", "contended", "cpus",
        "fresh", "limit", "load", "model", "modelled", "ready_us", "sensitive", "spec", "staged", "supplies",
        "tasks",
    )  # fmt: skip

    def __init__(self, spec: AgentSpec, measured: bool, ready_us: int = 0) -> None:
        self.spec = spec
        self.tasks: dict[str, Running] = {}  # those that have started, by `Running.id`
        self.staged: dict[str, Running] = {}  # those that wait for it to boot or wake, or for their process
        self.fresh: list[Running] = []  # those whose end is yet to be worked out
        self.ready_us = ready_us
        self.due_us = None  # when it falls asleep
        self.asleep = False
        self.limit = spec.watts or 0  # what the cap that was asked for leaves for tasks
        self.cap_watts: int | None = None  # the cap in force, idle included
        self.cap_serial = 0
        self.modelled = spec.watts is not None
        self.sensitive = self.modelled or spec.sleep_after_us is not None  # to every start and end
        self.model = None  # one object for all whose draw follows in the same way from their load alone
        if self.modelled and not measured and spec.sleep_after_us is None:
            self.model = _shared(
                (spec.cpus, spec.gpus, spec.watts, spec.idle_watts, spec.power_curve, spec.device_power)
            )
        self.load = power.Load()  # kept only if it is modelled
        self._measured = measured
        self.cpus = 0  # held by the tasks that have started
        self.contended = 0  # how many of its tasks are slowed by others on the agent
        self.supplies = _IN_FULL  # the share of demand that the cap allows: on average, and in a burst
        self._draw: PowerChange | None = None  # agents may share one, so its host and energy are not read
        self._energy_j = 0.0  # by the model, until that draw began
        self._meter: tuple[int, float, float] | None = None  # a reading's time and value, and the first value

    def retime(
        self, now_us: int, demand: int, timers: Timers, split: Callable[[Running], None] | None
    ) -> None:
        """Bring speeds, and so ends, up to date after a change.

        `split` parts a run whose tasks may drift apart. It is None if the group has no runs.
        """
        watts = self.spec.watts
        if watts is not None and (demand > self.limit or watts > self.limit):
            supplies = (power.supply(demand, self.limit), power.burst_supply(demand, self.limit, watts))
        else:
            supplies = _IN_FULL
        if self.contended or supplies != self.supplies:
            self.fresh = list(self.tasks.values())
        self.supplies = supplies
        if not self.fresh:
            return
        hindered = self.contended or supplies is not _IN_FULL
        if split and hindered:
            for running in self.fresh:
                if running.task.more_hosts and running.gang is None and running.stage is STARTED:
                    split(running)
        # Most tasks have the speed of the one before: it goes by the exponent alone.
        speed, exponent = 1.0, None
        for running in self.fresh:
            if running.stage is not STARTED:
                continue
            if hindered and (
                (own := (job := running.job).contention or job.contention_by_kind or job.burst is not None)
                or job.exponent != exponent
            ):
                speed = self._speed(running)
                exponent = None if own else job.exponent
            if (gang := running.gang) is None:
                running.run_at(speed, now_us, timers)
            else:
                if running.id not in gang.tasks:  # see `TaskRunner._start`
                    gang.join(running.id, 1)
                gang.allow(self.spec.name, running.task.duration_us, speed)
        self.fresh.clear()

    def set_cap(self, watts: int, serial: int) -> None:
        self.limit, self.cap_serial = watts - self.spec.idle_watts, serial

    def least_cap(self, demand: int) -> int:
        """The cap that was asked for or, if that is out of reach, the draw at the deepest throttle."""
        return self.spec.idle_watts + max(self.limit, power.least_supplied(demand))

    def hold_cap(self, now_us: int, watts: int) -> CapChange:
        self.cap_watts, asked = watts, self.spec.idle_watts + self.limit
        return CapChange(self.spec.name, now_us, watts, self.cap_serial, None if watts == asked else asked)

    def idle_since(self, at_us: int) -> None:
        """Count energy from the draw that the master traced when the agent joined."""
        if self.modelled and not self._measured:
            watts = self.spec.sleep_watts if self.asleep else self.spec.idle_watts
            self._draw, self._energy_j = PowerChange(self.spec.name, at_us, watts, 0.0, 0, self.asleep), 0.0

    def modelled_change(self, now_us: int, demand: int) -> PowerChange | None:
        """The new draw, if the model's figures have changed."""
        if self._measured:
            return None
        spec, last = self.spec, self._draw
        if self.asleep:
            watts = spec.sleep_watts
        else:
            watts = spec.idle_watts + (demand if demand <= self.limit else power.supplied(demand, self.limit))
        if last and last.demand == demand and last.watts == watts and last.asleep == self.asleep:
            return None
        if last:
            self._energy_j += last.watts * (now_us - last.at_us) / _PER_JOULE
        self._draw = PowerChange(spec.name, now_us, watts, self._energy_j, demand, self.asleep)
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
            cap=round(min(1.0, self.cap_watts / peak), 4) if peak and self.cap_watts is not None else 1.0,
            cpus=sum(each.cpus for each in held),
            mem=sum(each.mem for each in held),
            gpus=sum(sum(each.gpus) for each in held),
            tasks=len(held),
        )

    def _speed(self, running: Running) -> float:
        others = (self.cpus - running.task.resources.cpus) / self.spec.cpus if self.cpus else 0.0
        job = running.job
        supply = self.supplies[job.burst is not None]
        contention = job.contention
        if job.contention_by_kind and others:
            beside = [
                (each.kind, each.task.resources.cpus) for each in self.tasks.values() if each is not running
            ]
            contention = power.mean_contention(job.contention_by_kind, contention, beside)
        return power.speed(supply, job.exponent, contention, others, job.burst)


def unlike_the_last(nodes: Iterable[Node], now_us: int, changes: list[PowerChange]) -> Iterator[Node]:
    """Of agents without caps, those that the caller must settle, each before it takes the next.

    The rest have the model and load of the last of those, and no speed to change. They get its draw here, and
    neighbours among them are reported in one change.
    """
    model, stated, unstated = None, 0, None
    draw, before, used_j = PowerChange("", now_us, 0, 0.0), None, 0.0
    hosts: list[str] = []
    energies_j: list[float] = []
    for node in nodes:
        load, last = node.load, node._draw
        if (
            load.unstated is not unstated
            or node.model is not model
            or load.stated != stated
            or node.supplies is not _IN_FULL
            or node.fresh
            or node.contended
            or last is None
        ):
            if hosts:
                changes.append(_for_all(draw, hosts, energies_j))
                hosts, energies_j = [], []
            yield node
            if node.model is not None and node.supplies is _IN_FULL and (own := node._draw) is not None:
                model, stated, unstated = node.model, load.stated, load.unstated
                draw, before = PowerChange("", now_us, own.watts, 0.0, own.demand), None
            continue
        if last is not before:
            if last.demand == draw.demand and last.watts == draw.watts:
                continue
            before, used_j = last, last.watts * (now_us - last.at_us) / _PER_JOULE
        node._draw = draw
        node._energy_j += used_j
        hosts.append(node.spec.name)
        energies_j.append(node._energy_j)
    if hosts:
        changes.append(_for_all(draw, hosts, energies_j))


def _for_all(draw: PowerChange, hosts: list[str], energies_j: list[float]) -> PowerChange:
    more = tuple(hosts[1:]), tuple(energies_j[1:])
    return PowerChange(hosts[0], draw.at_us, draw.watts, energies_j[0], draw.demand, False, *more)
