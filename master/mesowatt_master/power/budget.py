"""Power budgets that hold at every instant: the cluster's, and any racks' under it.

An agent's *base* is what it draws with no tasks: its idle watts or, once it has confirmed that it sleeps, its
sleeping watts. Real hardware may have a least cap above its idle draw, which is then its base. Its *limit* is its
cap less its base. That is never set below a sixteenth of the agent's demand, so the agent never draws more than its
cap. The most that may be drawn adds up to at most each budget: a cap is raised, an agent woken and a launch let
through only when the cuts that pay for it are confirmed.

Each rack shares out its own budget first. Those shares, and the caps that policies want, are then the ceilings
under which the cluster's is shared out. When a budget falls, `leases` sees to agents that cannot be told, and
`shedding` to what caps cannot save.
"""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import partial

from mesowatt_core.events import BudgetSet, CapApplied
from mesowatt_core.messages.common import State
from mesowatt_core.power import Load, least_supplied
from mesowatt_core.resources import Resources
from mesowatt_core.units import FOREVER_US, micros, milli, show_milli
from mesowatt_master.allocator import Allocator
from mesowatt_master.dispatch import starting_together
from mesowatt_master.jobs import Jobs
from mesowatt_master.power.books import ASLEEP, FALLING, WAKING, Scope
from mesowatt_master.power.caps import is_measured, set_bound, set_caps
from mesowatt_master.power.held import HeldLaunches, agents_of
from mesowatt_master.power.leases import Leases
from mesowatt_master.power.scopes import is_under, name_of
from mesowatt_master.power.shares import Shares
from mesowatt_master.power.shedding import Shedding
from mesowatt_master.power.sleep import Sleep
from mesowatt_master.records import CONNECTED, AgentRecord, Attempt
from mesowatt_master.state import MasterState

Blocked = dict[Scope, list[Attempt]]
"""The first launch that each budget cannot pay for. Later ones under it wait behind that."""


class Budget:
    def __init__(
        self,
        master: MasterState,
        allocator: Allocator,
        jobs: Jobs,
        sleep: Sleep,
        held: HeldLaunches,
        budgets: Sequence[BudgetSet],
    ) -> None:
        self._master = master
        self._jobs = jobs
        self._sleep = sleep
        self._held = held
        self._books = master.power
        self._scopes = [self._open(budget) for budget in budgets]
        self._cluster, *self._racks = self._scopes
        self._books.cluster = self._cluster
        self._shares = {rack: Shares(self._own_ceiling) for rack in self._racks}
        self._shares[self._cluster] = Shares(self._ceiling_in_cluster)
        self._cluster_shares = self._shares[self._cluster]
        self._shedding = Shedding(master, allocator, jobs, sleep, self._awake_base)
        moves = master.config.budget_moves
        self._leases = Leases(master, self._scopes, micros(budgets[0].within)) if moves else None
        self._lease_is_due = moves
        self._away: list[AgentRecord] | None = None
        self._unmet: dict[AgentRecord, None] = {}  # agents whose cap may still differ from their share
        self._rising: set[AgentRecord] = set()  # sleepers that count as awake, while cuts are made for them
        self._wake_is_near = False  # one that a policy wants waits only for such cuts
        self._bases: dict[AgentRecord, int] = {}  # as counted in the scopes
        self._least_caps: dict[
            AgentRecord, int
        ] = {}  # the lowest that hardware holds, if above its idle draw
        agents = master.agents.values()
        uncapped = [agent for agent in agents if agent.cap_watts is None]
        self._unproven = set(filter(is_measured, uncapped))  # real machines that have yet to confirm a cap
        for agent in agents:
            self._rebase(agent)
            set_bound(master, agent, agent.spec.peak_watts if agent in self._unproven else agent.cap_bound)
        set_caps(master, {agent: self._cap(agent) for agent in uncapped})

    def _open(self, budget: BudgetSet) -> Scope:
        agents = [agent for agent in self._master.agents.values() if is_under(agent.spec, budget)]
        scope = Scope(
            name_of(budget), agents, list(map(micros, budget.times)), list(map(milli, budget.values))
        )
        for agent in agents:
            self._books.scopes_of.setdefault(agent, []).append(scope)
        highest_from = [0]
        for level in reversed(scope.levels):
            highest_from.append(max(level, highest_from[-1]))
        self._move(scope, highest_from[::-1])
        return scope

    def _move(self, scope: Scope, highest_from: list[int]) -> None:
        at = bisect_right(scope.times_us, self._master.now_us) - 1
        scope.watts, scope.may_rise = scope.levels[at], highest_from[at] > scope.levels[at]
        self._away, self._lease_is_due = None, True
        if at + 1 < len(scope.levels):
            self._master.at(scope.times_us[at + 1], partial(self._move, scope, highest_from))

    def balance(self) -> None:
        if self._master.live:
            self._learn_least_caps()
        while self._balance_once():
            pass

    def may_pay_for_wakes(self) -> bool:
        wanted = filter(self._is_within_reach, self._books.wakes_wanted)
        scopes = {scope for agent in wanted for scope in self._books.scopes_of[agent]}
        return self._wake_is_near or any(scope.may_rise or self._is_falling_asleep(scope) for scope in scopes)

    # What each agent counts for

    def _learn_least_caps(self) -> None:
        """From the caps that real machines confirmed in this step."""
        for line in self._master.step.events:
            if isinstance(line, CapApplied) and is_measured(agent := self._master.agents[line.host]):
                asked, held = (
                    milli(line.watts if line.requested is None else line.requested),
                    milli(line.watts),
                )
                if asked == agent.cap_watts:
                    self._unproven.discard(agent)
                    if held > max(asked, self._awake_base(agent)):
                        self._least_caps[agent] = held
                        self._away = None  # so that every share is worked out again

    def _awake_base(self, agent: AgentRecord) -> int:
        return self._least_caps.get(agent, agent.spec.idle_watts)

    def _rebase(self, agent: AgentRecord) -> None:
        asleep = self._books.sleep.get(agent) is ASLEEP and agent not in self._rising
        base = agent.spec.sleep_watts if asleep else self._awake_base(agent)
        if change := base - self._bases.setdefault(agent, 0):
            self._bases[agent] = base
            for scope in self._books.scopes_of[agent]:
                scope.bases += change

    def _update(self, agent: AgentRecord) -> None:
        self._rebase(agent)
        for scope in self._books.scopes_of[agent]:
            self._shares[scope].update(agent)

    def _own_ceiling(self, agent: AgentRecord) -> int:
        if self._books.sleep.get(agent) is ASLEEP and agent not in self._rising:
            return 0
        if agent not in self._books.wanted_caps:
            return agent.spec.watts or 0
        return round(self._books.lowest_wanted(agent) * agent.spec.peak_watts) - agent.spec.idle_watts

    def _ceiling_in_cluster(self, agent: AgentRecord) -> int:
        ceiling = self._own_ceiling(agent)
        for rack in self._books.scopes_of[agent][1:] if self._racks else ():
            ceiling = min(ceiling, self._shares[rack].limits.get(agent, 0))
        return ceiling

    def _cap(self, agent: AgentRecord) -> int:
        """A real machine takes its whole peak to mean no cap, and could then draw more than that."""
        watts = self._awake_base(agent) + self._cluster_shares.limits.get(agent, 0)
        return max(0, min(watts, agent.spec.peak_watts - 1)) if is_measured(agent) else watts

    # Sharing out

    def _balance_once(self) -> bool:
        """Returns whether a launch was refused, which may make room for others."""
        books = self._books
        self._take_in_news()
        if any(agent.presence is CONNECTED for agent in self._unproven):
            self._away = None
            return False
        for scope in self._scopes:
            if self._shares[scope].floor > scope.room:
                self._shedding.shed(scope)
        admitted, blocked = self._admit()
        wakes = self._admit_wakes(blocked) if books.wakes_wanted else []
        for rack in self._racks:
            for agent in self._shares[rack].share_out(rack.room):
                self._cluster_shares.update(agent)
        self._unmet |= dict.fromkeys(self._cluster_shares.share_out(self._cluster.room))
        self._move_caps()
        self._release(admitted, wakes)
        if blocked:
            self._note_held(blocked)
        return bool(blocked) and not admitted and self._give_up_on(blocked)

    def _take_in_news(self) -> None:
        master, books, away = self._master, self._books, list(self._master.absent)
        if self._leases and away != self._away:
            self._note_deepest(self._leases.deepest, away)
        for agent in self._jobs.vacated if away == self._away else master.agents.values():
            self._update(agent)
        self._away = away
        if books.stirred or books.cap_unknown:
            for agent in books.stirred | books.cap_unknown:
                self._update(agent)
            books.stirred = {}
        for scope in self._scopes:
            scope.reserved = 0
        for agent in away:  # one that cannot be told of a cut keeps its share
            for scope in books.scopes_of[agent]:
                scope.reserved += books.bounds[agent] - self._bases[agent]

    def _note_deepest(self, deepest: dict[AgentRecord, int], away: list[AgentRecord]) -> None:
        for agent in [agent for agent in deepest if agent.presence is CONNECTED]:
            del deepest[agent]
        for agent in away:
            if agent not in deepest and agent.cap_serial and not is_measured(agent):
                demand = max(self._cluster_shares.demands.get(agent, 0), agent.load.demand(agent.spec))
                deepest[agent] = self._awake_base(agent) + least_supplied(demand)

    def _admit(self) -> tuple[list[list[Attempt]], Blocked]:
        """Add held launches to the demands, in order, while the deepest caps would still fit."""
        admitted: list[list[Attempt]] = []
        blocked: Blocked = {}
        for attempts in starting_together(self._jobs.held_back):
            agents = agents_of(attempts)
            if not all(map(self._held.can_act_on, agents)):
                continue
            scopes = self._scopes_of(agents)
            if blocked and (full := next(filter(blocked.__contains__, scopes), None)):
                self._held.note(attempts, "budget", _describe(full))
                continue
            sleepers = self._sleepers_among(agents)
            self._rising |= sleepers
            self._load(attempts, Load.add)
            if not (full := self._first_full(scopes)):
                admitted.append(attempts)
                continue
            self._rising -= sleepers
            self._load(attempts, Load.remove)
            blocked[full] = attempts
            self._held.note(attempts, "budget", _describe(full))
            if full is self._cluster:
                break
        return admitted, blocked

    def _admit_wakes(self, blocked: Blocked) -> list[AgentRecord]:
        """Launches go first."""
        admitted = []
        for agent in filter(self._held.can_act_on, self._books.wakes_wanted):
            scopes, sleepers = self._books.scopes_of[agent], self._sleepers_among([agent])
            self._rising |= sleepers
            self._update(agent)
            if self._first_full(scopes) or not blocked.keys().isdisjoint(scopes):
                self._rising -= sleepers
                self._update(agent)
            else:
                admitted.append(agent)
        return admitted

    def _scopes_of(self, agents: list[AgentRecord]) -> list[Scope]:
        if not self._racks:
            return self._scopes
        return list({scope: None for agent in agents for scope in self._books.scopes_of[agent]})

    def _sleepers_among(self, agents: list[AgentRecord]) -> set[AgentRecord]:
        states = self._books.sleep
        return {agent for agent in agents if states.get(agent) is ASLEEP} - self._rising if states else set()

    def _first_full(self, scopes: list[Scope]) -> Scope | None:
        """A rack is named before the cluster, since it holds up fewer."""
        return next((scope for scope in reversed(scopes) if self._shares[scope].floor > scope.room), None)

    def _load(self, attempts: list[Attempt], change: Callable[[Load, int | None, Resources], None]) -> None:
        for attempt in attempts:  # one that is held has all of its tasks
            for task, agents in attempt.runs:
                for agent in agents:
                    change(agent.load, task.watts, task.resources)
                    self._update(agent)

    def _move_caps(self) -> None:
        """Cuts go out at once, and rises and wakes as far as confirmed cuts pay for them."""
        books = self._books
        slack = {scope: max(0, scope.watts - scope.bounds) for scope in self._scopes}
        over = {scope for scope in self._scopes if scope.bounds > scope.watts}
        wanted, self._unmet = self._unmet, {}
        changes = {}
        for agent in wanted:
            watts, rising = self._cap(agent), agent in self._rising
            if (watts == agent.cap_watts and not rising) or agent.presence is not CONNECTED:
                continue
            is_free = books.sleep.get(agent) is ASLEEP and not rising
            cost = 0 if is_free else max(watts, agent.cap_bound) - books.bounds[agent]
            # Until a fall has been confirmed, a cap that is still in force pays for nothing.
            too_soon = over and watts > (agent.cap_watts or 0) and not over.isdisjoint(books.scopes_of[agent])
            if too_soon or cost > min(map(slack.__getitem__, books.scopes_of[agent])):
                self._unmet[agent] = None
                if watts < (agent.cap_watts or 0):  # a sleeper's old cap, which makes waking it dearer
                    changes[agent] = watts
                continue
            for scope in books.scopes_of[agent]:
                slack[scope] -= cost
            if watts != agent.cap_watts:
                changes[agent] = watts
        if books.cap_unknown:
            again = {
                a: a.cap_watts
                for a in books.cap_unknown
                if a.presence is CONNECTED and a.cap_watts is not None
            }
            books.cap_unknown = {agent: None for agent in books.cap_unknown if agent not in again}
            changes, self._lease_is_due = again | changes, True
        set_caps(self._master, changes)
        if self._leases and self._lease_is_due:
            self._leases.renew()
            self._lease_is_due = False

    def _release(self, admitted: list[list[Attempt]], wakes: list[AgentRecord]) -> None:
        for attempts in admitted:
            paid = not any(agent in self._unmet for attempt in attempts for agent in attempt.agents)
            if paid and self._held.wake_for(attempts):
                self._held.dispatch(attempts)
            else:
                self._load(attempts, Load.remove)
        self._wake_is_near = any(agent in self._unmet for agent in wakes)
        for agent in wakes:
            if agent not in self._unmet and agent in self._books.wakes_wanted:
                self._sleep.wake(agent, "policy", self._books.wakes_wanted[agent])
        if self._rising:
            self._books.stirred |= dict.fromkeys(sorted(self._rising, key=lambda agent: agent.index))
            self._rising = set()

    # Launches that cannot be paid for

    def _note_held(self, blocked: Blocked) -> None:
        if first := blocked.get(self._cluster):
            behind = []
            for attempt in reversed(self._jobs.held_back):
                if attempt is first[-1] or attempt in self._held.codes:
                    break
                behind.append(attempt)
            self._held.note(reversed(behind), "budget", _describe(self._cluster))

    def _give_up_on(self, blocked: Blocked) -> bool:
        """Unless something will leave more of the budget. Returns whether it did."""
        if self._tasks_will_end() or self._master.awaits_agents or WAKING in self._books.sleep.values():
            return False
        for scope, attempts in blocked.items():
            if self._is_falling_asleep(scope) or self._shedding.make_room(scope, agents_of(attempts)):
                continue
            if not scope.may_rise:
                of = "" if scope is self._cluster else f" for {scope.name}"
                reason = (
                    f"even at the deepest cap it would break the budget of {show_milli(scope.watts)} W{of}"
                )
                for attempt in attempts:
                    self._jobs.end_attempt(attempt, State.UNPLACED, reason)
                return True
        return False

    def _tasks_will_end(self) -> bool:
        return any(
            record.attempt.dispatched and (record.task.duration_us != FOREVER_US or record.attempt.over)
            for record in self._master.task_records()
        )

    def _is_falling_asleep(self, scope: Scope) -> bool:
        return any(
            state is FALLING and self._is_within_reach(agent) and scope in self._books.scopes_of[agent]
            for agent, state in self._books.sleep.items()
        )

    def _is_within_reach(self, agent: AgentRecord) -> bool:
        return agent.presence is CONNECTED


def _describe(scope: Scope) -> str:
    return f"the budget of {scope.name} is {show_milli(scope.watts)} W"
