"""All that a master is given. Times are microseconds of the run, so a live driver scales the timeouts."""

from msgspec import Struct

from mesowatt_core.cluster import AgentSpec, Elastic
from mesowatt_core.events import BudgetSet, Event
from mesowatt_core.units import SECOND_US


class MasterConfig(Struct, kw_only=True):
    expected_agents: int = 1  # the clock starts when this many of each have registered
    expected_frameworks: int = 1
    serves: bool = False  # it runs until it is stopped, whether or not a framework is at work
    until_us: int | None = None
    seed: int = 0
    adopts_seed: bool = False  # it was given none, so the first framework's holds
    listed_agents: tuple[AgentSpec, ...] = ()  # an agent of one of these names must have these figures
    only_listed: bool = False  # no other may join before the start
    elastic: Elastic | None = None
    budget_watts: int | None = None  # milliwatts; of one that moves, the highest
    budgets: tuple[BudgetSet, ...] = ()  # the cluster's and then racks', unless there is only a constant
    sleep_command: tuple[str, ...] = ()  # these suspend and wake a host, and a live driver runs them
    wake_command: tuple[str, ...] = ()
    wake_timeout_us: int = 300 * SECOND_US
    allocation_interval_us: int = 0  # 0 allocates whenever something has changed
    offer_timeout_us: int | None = None
    unreachable_after_us: int = 5 * SECOND_US
    failover_timeout_us: int = 60 * SECOND_US  # how long a framework may stay away
    agent_wait_us: int = 60 * SECOND_US  # how long jobs wait for an absent agent before they are unplaced
    fill: float | None = None  # --fill, for the trace's first line
    preamble: tuple[Event, ...] = ()  # for the top of the trace, such as tariffs
    warnings: tuple[str, ...] = ()  # from the master's own set-up, also for the top of the trace
    acknowledge_every: int = 1  # how many reports; more than 1 only where none is lost and sent again
    draw_is_known: bool = False  # the driver says what absent agents draw, so nothing is estimated
    speed: float | None = None  # seconds of the run in one of the wall clock; None in virtual time
    wall_start: float | None = None  # the Unix time of second 0, which a live driver renews until the start

    @property
    def holds_launches(self) -> bool:
        """Whether a launch may have to wait in the master, for power or for a suspended host."""
        return self.budget_watts is not None or bool(self.sleep_command)

    @property
    def budget_moves(self) -> bool:
        return any(len(budget.values) > 1 for budget in self.budgets)
