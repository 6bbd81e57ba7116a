"""Joins the parts of `power` to the master: it checks what frameworks ask for, and draws the consequences."""

from collections.abc import Iterable, Iterator

from mesowatt_core import events
from mesowatt_core.messages import scheduler as wire
from mesowatt_core.units import SECOND_US, micros, milli
from mesowatt_master.allocator import Allocator
from mesowatt_master.jobs import Jobs
from mesowatt_master.power.books import WAKING
from mesowatt_master.power.budget import Budget
from mesowatt_master.power.held import HeldLaunches
from mesowatt_master.power.news import News
from mesowatt_master.power.scopes import budgets_in, has_sleep_figures
from mesowatt_master.power.sleep import Sleep
from mesowatt_master.power.wanted import WantedCaps
from mesowatt_master.records import AgentRecord, FrameworkRecord, Run
from mesowatt_master.state import MasterState


class PowerControl:
    def __init__(self, master: MasterState, allocator: Allocator, jobs: Jobs, sleep: Sleep) -> None:
        self.holds = master.config.holds_launches  # whether `settle` has anything to do
        self.reports = master.live  # likewise `report`; in a live run, a framework that watches may join late
        self.touched = self.holds  # whether launches must go through `before_launch`
        self.caps = WantedCaps(master)
        self._master = master
        self._allocator = allocator
        self._jobs = jobs
        self._sleep = sleep
        self._books = master.power
        self._news = News(master, allocator, sleep)
        self._held = HeldLaunches(master, jobs, sleep)
        self._budget: Budget | None = None
        self._wakes_told: set[AgentRecord] = set()  # the trace says that they are held

    def reading(self, journal: Iterable[events.Event]) -> Iterator[events.Event]:
        """Passes a trace on, and takes in each line once the master's records have."""
        config = self._master.config
        for line in journal:
            yield line
            self._news.read((line,))
            if isinstance(line, events.SleepRequested | events.SleepChanged):
                self._sleep.replay(line)
                self.touched = True
            elif isinstance(line, events.CapsWanted):
                self.caps.replay(line)
                self.touched = True
            elif isinstance(line, events.Tariff):  # a framework's dates may have moved these two
                config.preamble = (*(each for each in config.preamble if not _is_like(each, line)), line)
            elif isinstance(line, events.BudgetSet):
                config.budgets = tuple(line if each.rack == line.rack else each for each in config.budgets)

    def budgets(self) -> list[events.BudgetSet]:
        return budgets_in(self._master.config, [agent.spec for agent in self._master.agents.values()])

    def open(self, resumed: bool) -> None:
        master = self._master
        if resumed:
            self._sleep.resume()
            self.caps.apply(self._books.wanted_caps)
            self._wakes_told = set(self._books.wakes_wanted)
        else:
            for agent in master.agents.values():
                self._sleep.note_idle(agent)
        if budgets := self.budgets():
            self._budget = Budget(master, self._allocator, self._jobs, self._sleep, self._held, budgets)

    def on_framework_ended(self, framework: FrameworkRecord) -> None:
        """Its caps stay if they can slow nobody else."""
        if self._master.config.serves or not all(other.ended for other in self._master.frameworks.values()):
            self.caps.lift_all_of(framework)

    def close(self) -> None:
        self._sleep.wake_all()

    @property
    def is_awaited(self) -> bool:
        """Whether a host is on its way up, so that waiting jobs may yet start."""
        books = self._books
        if self._sleep.by_command and WAKING in books.sleep.values():
            return True
        return bool(books.wakes_wanted) and (self._budget is None or self._budget.may_pay_for_wakes())

    def settle(self) -> None:
        master = self._master
        if self._budget is None:
            self._held.release()
        else:
            self._budget.balance()
        self._held.forget_ended()
        for agent in self._jobs.vacated:
            self._sleep.note_idle(agent)
        if self._books.wakes_wanted or self._wakes_told:
            master.step.events += [
                events.SleepRequested(master.t, agent.name, False, "policy", framework, held=True)
                for agent, framework in self._books.wakes_wanted.items()
                if agent not in self._wakes_told
            ]
            self._wakes_told = set(self._books.wakes_wanted)

    def report(self) -> None:
        self._news.report(self._master.step.events)

    def welcome(self, framework: FrameworkRecord, subscribed: wire.Subscribed) -> None:
        subscribed.caps = self.caps.of_capper()
        self._news.seen[framework] = 0
        if framework.info.watching:
            self.reports = True
            subscribed.power = self._news.everything(framework)
            subscribed.tariffs = [
                wire.Series(
                    line.name,
                    _times_us(line.times),
                    list(line.values),
                    None if line.valid_until is None else micros(line.valid_until),
                )
                for line in self._master.config.preamble
                if isinstance(line, events.Tariff)
            ]
            subscribed.budgets = [
                wire.Series(
                    line.rack, _times_us(line.times), list(map(milli, line.values)), None, line.attribute
                )
                for line in self.budgets()
            ]

    # Requests

    def before_launch(self, framework: FrameworkRecord, runs: list[Run]) -> None:
        agents = [agent for _, some in runs for agent in some]
        self.caps.lift_for(framework, agents)
        for agent in filter(self._books.sleep.__contains__, agents):
            if self.holds:
                self._books.news[agent] = None
            else:
                self._sleep.wake(agent, "launch", framework.name)

    def on_request(self, framework: FrameworkRecord, request: wire.RequestPower) -> None:
        if request.serial <= self._news.seen.get(framework, 0):
            return
        self._news.seen[framework] = request.serial
        self.touched = True
        caps = {}
        for agent in self._known(request.caps):
            if problem := _problem_with_cap(framework, agent, request.caps[agent.name]):
                self._refuse(framework, agent, "cap", problem)
            else:
                caps[agent] = request.caps[agent.name]
        self.caps.set(framework.name, caps)
        for agent in self._known(request.sleep):
            self._put_to_sleep(framework, agent)
        for agent in self._known(request.wake):
            self._books.urgent = True
            if not self._sleep.sleeps(agent):
                continue
            if self.holds:
                self._books.wakes_wanted[agent] = framework.name
            else:
                self._sleep.wake(agent, "policy", framework.name)

    def _known(self, hosts: Iterable[str]) -> list[AgentRecord]:
        """Any other is an instance that has just ended. Each is answered, whatever comes of the request."""
        agents = list(filter(None, map(self._master.agents.get, hosts)))
        self._books.news |= dict.fromkeys(agents)
        return agents

    def _put_to_sleep(self, framework: FrameworkRecord, agent: AgentRecord) -> None:
        master = self._master
        if problem := self._sleep.why_it_cannot(agent):
            self._refuse(framework, agent, "sleep", problem)
            if agent.link and agent.link.measured and not self._sleep.by_command:
                master.warn("hosts whose draw is measured cannot sleep without --sleep-command")
        elif agent.tasks:
            owner = next(iter(agent.tasks.values())).framework
            self._refuse(framework, agent, "sleep", f"framework {owner.name!r} has a task there")
        elif agent in self._books.sleep:
            if self._books.wakes_wanted.pop(agent, None) is not None:
                self._sleep.withdraw_wake(agent, framework.name)
        else:
            if not has_sleep_figures(agent.spec):
                master.warn("hosts with no sleep_watts or wake_time were put to sleep: both are taken as 0")
            if agent.link and agent.link.executor == "process" and not self._sleep.by_command:
                master.warn("there is no --sleep-command, so hosts slept only in the power model")
            self._sleep.fall_asleep(agent, "policy", framework.name)

    def _refuse(self, framework: FrameworkRecord, agent: AgentRecord, action: str, reason: str) -> None:
        master = self._master
        master.step.events.append(events.PowerRefused(master.t, framework.name, agent.name, action, reason))
        master.step.log(
            "warning", f"{action} refused", framework=framework.name, host=agent.name, reason=reason
        )


def _problem_with_cap(framework: FrameworkRecord, agent: AgentRecord, share: float) -> str:
    if not 0 <= share <= 1:
        return "a cap is a share from 0 to 1"
    if agent.spec.watts is None or not agent.spec.peak_watts:
        return "it has no power figures"
    other = next((each.framework for each in agent.tasks.values() if each.framework is not framework), None)
    return f"framework {other.name!r} has a task there" if other and share < 1 else ""


def _times_us(times: Iterable[float]) -> list[int]:
    return [round(time * SECOND_US) for time in times]


def _is_like(line: events.Event, tariff: events.Tariff) -> bool:
    return isinstance(line, events.Tariff) and line.name == tariff.name
