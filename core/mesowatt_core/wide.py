"""Turns the trace's lines of wide jobs into a line for each task, as format 1 has them."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from mesowatt_core import events
from mesowatt_core.events import Event, Ranges
from mesowatt_core.ids import later_task_id

MOST_COLOCATED = 32  # a full list would grow with the square of the tasks on an agent

OffersLine = events.OffersMade | events.OffersAccepted | events.OffersDeclined | events.OffersRescinded
OFFERS_LINES: dict[str, type[OffersLine]] = {
    "made": events.OffersMade,
    "accepted": events.OffersAccepted,
    "declined": events.OffersDeclined,
    "rescinded": events.OffersRescinded,
}


class BadLine(ValueError):
    """A wide line names agents or tasks that the trace does not have."""


def ranges_of(numbers: Sequence[int]) -> Ranges:
    """There must be at least one number."""
    if type(numbers) is range:
        return [(numbers.start, numbers.stop - 1)]
    ranges = []
    first = expected = numbers[0]
    for number in numbers:
        if number != expected:
            ranges.append((first, expected - 1))
            first = number
        expected = number + 1
    ranges.append((first, expected - 1))
    return ranges


def count_in(ranges: Ranges, limit: int, what: str) -> int:
    """How many numbers they hold, all of which must be under the limit."""
    count = 0
    for first, last in ranges:
        if not 0 <= first <= last < limit:
            raise BadLine(f"it names {what} {first} to {last}, and there are {limit}, counted from 0")
        count += last - first + 1
    return count


def numbers_in(ranges: Ranges, limit: int, what: str) -> list[int]:
    count_in(ranges, limit, what)
    return [number for first, last in ranges for number in range(first, last + 1)]


def run_sizes(line: events.TasksLaunched, agents: int) -> list[int]:
    sizes = [count_in(run.agent_ranges, agents, "agents") for run in line.runs]
    if sum(sizes) != line.parts or line.parts > agents:
        raise BadLine(f"it has {line.parts} parts, its runs have {sum(sizes)}, and there are {agents} agents")
    return sizes


def launches_in(line: events.TasksLaunched, hosts: Sequence[str]) -> Iterator[events.TaskLaunched]:
    """`hosts` has the agents' names by number. The co-located tasks are left for the caller to fill in."""
    run_sizes(line, len(hosts))
    part = 0
    for run in line.runs:
        for number in numbers_in(run.agent_ranges, len(hosts), "agents"):
            yield events.TaskLaunched(
                line.t, later_task_id(line.task, part), line.job, line.kind, line.framework, hosts[number],
                line.submit, run.cpus, run.mem, [], 0, run.duration, run.watts or events.ZERO, run.demand,
                run.units, line.attempt, part, line.parts, run.gpu_shares, run.resources, run.cores,
                line.shape, line.label, line.due, run.phases, run.peak,
            )  # fmt: skip
            part += 1


def starts_in(line: events.TasksStarted, agents: int) -> list[events.TaskStarted]:
    return [events.TaskStarted(line.t, task, line.at) for task in _tasks_in(line, agents)]


def ends_in(line: events.TasksEnded, agents: int) -> list[events.TaskEnded]:
    outcome = (line.at, line.state, line.reason, line.exit_status)
    return [events.TaskEnded(line.t, task, *outcome) for task in _tasks_in(line, agents)]


def powers_in(line: events.PowersChanged, hosts: Sequence[str]) -> list[events.Power]:
    if count_in(line.agent_ranges, len(hosts), "agents") != len(line.energies):
        raise BadLine("it does not have one energy for each agent")
    names = [host for first, last in line.agent_ranges for host in hosts[first : last + 1]]
    t, at, watts, demand, asleep = line.t, line.at, line.watts, line.demand, line.asleep
    pairs = zip(names, line.energies, strict=True)
    return [events.Power(t, host, at, watts, energy, demand, asleep) for host, energy in pairs]


def _tasks_in(line: events.TasksStarted | events.TasksEnded, agents: int) -> list[str]:
    """No attempt has more tasks than the cluster has agents."""
    stem = line.task[:-1]
    return [f"{stem}{part}" for part in numbers_in(line.part_ranges, agents, "parts")]


class Expander:
    """It must see every line of a trace, in order, since it works out which tasks share an agent."""

    def __init__(self) -> None:
        self._hosts: list[str] = []
        self._tasks_on: dict[str, dict[str, None]] = {}  # by host, in launch order
        self._beside: dict[str, dict[str, None]] = {}  # the same dicts, by task

    def expand(self, line: Event) -> Sequence[Event]:
        """The lines that it stands for. Most stand for themselves."""
        if type(line) is events.TaskLaunched:
            self._add(line)
        elif type(line) is events.TaskEnded:
            self._remove(line.task)
        elif type(line) is events.AgentRegistered:
            self._hosts.append(line.host)
        elif type(line) is events.TasksLaunched:
            return self._launches(line)
        elif type(line) is events.TasksStarted:
            return starts_in(line, len(self._hosts))
        elif type(line) is events.TasksEnded:
            ends = ends_in(line, len(self._hosts))
            for end in ends:
                self._remove(end.task)
            return ends
        elif type(line) is events.PowersChanged:
            return powers_in(line, self._hosts)
        elif type(line) is events.OffersChanged:
            if line.state not in OFFERS_LINES:
                raise BadLine(f"offers cannot be {line.state!r}")
            hosts = [self._hosts[each] for each in numbers_in(line.agent_ranges, len(self._hosts), "agents")]
            return (OFFERS_LINES[line.state](line.t, line.framework, hosts),)
        return (line,)

    def _launches(self, line: events.TasksLaunched) -> list[events.TaskLaunched]:
        launches = list(launches_in(line, self._hosts))
        for launch in launches:
            if beside := self._tasks_on.get(launch.host):
                launch.colocated, launch.colocated_count = [*islice(beside, MOST_COLOCATED)], len(beside)
            self._add(launch)
        return launches

    def _add(self, launch: events.TaskLaunched) -> None:
        beside = self._beside[launch.task] = self._tasks_on.setdefault(launch.host, {})
        beside[launch.task] = None

    def _remove(self, task: str) -> None:
        if beside := self._beside.pop(task, None):
            del beside[task]


def expanded(lines: Iterable[Event]) -> Iterator[Event]:
    """A whole trace, with a line for each task."""
    expand = Expander().expand
    for line in lines:
        yield from expand(line)
