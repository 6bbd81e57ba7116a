"""Which budgets a run has, which agents are under each, and whether they can be kept."""

from collections.abc import Collection, Sequence

from msgspec.structs import replace

from mesowatt_core.cluster import AgentSpec
from mesowatt_core.errors import suggestion
from mesowatt_core.events import BudgetSet
from mesowatt_core.units import MILLI, milli, show_milli
from mesowatt_master.config import MasterConfig

EVERY_RACK = "*"


def budgets_in(config: MasterConfig, agents: Collection[AgentSpec]) -> list[BudgetSet]:
    """The cluster's, and then one for each rack that has any."""
    if config.budget_watts is None:
        return []
    budgets = list(config.budgets or [BudgetSet(0.0, (0.0,), (config.budget_watts / MILLI,), 0.0)])
    for every in [each for each in budgets if each.rack == EVERY_RACK]:
        racks = dict.fromkeys(spec.attributes.get(every.attribute, "") for spec in agents)
        if others := [rack for rack in racks if rack]:
            budgets.remove(every)
            named = {each.rack for each in budgets}
            budgets += [replace(every, rack=rack) for rack in others if rack not in named]
    return budgets


def is_under(spec: AgentSpec, budget: BudgetSet) -> bool:
    return not budget.rack or spec.attributes.get(budget.attribute) == budget.rack


def name_of(budget: BudgetSet) -> str:
    return f"{budget.attribute} {budget.rack!r}" if budget.rack else "the cluster"


def has_sleep_figures(spec: AgentSpec) -> bool:
    """The master puts no other agent to sleep of its own accord."""
    return spec.sleep_after_us is not None or bool(spec.sleep_watts or spec.wake_time_us)


def problem_with_budgets(config: MasterConfig, agents: Sequence[AgentSpec]) -> str:
    budgets = budgets_in(config, agents) if agents else []
    if budgets and (unknown := next((spec for spec in agents if spec.watts is None), None)):
        return f"a power budget needs power figures for every agent, and {unknown.name!r} has none"
    return next(filter(None, (_problem_with(budget, agents) for budget in budgets)), "")


def _problem_with(budget: BudgetSet, agents: Sequence[AgentSpec]) -> str:
    specs = [spec for spec in agents if is_under(spec, budget)]
    if not specs:
        if racks := {spec.attributes.get(budget.attribute, "") for spec in agents} - {""}:
            return f"no agent is in {name_of(budget)}; {suggestion(budget.rack, sorted(racks))}"
        return f"a budget for each {budget.attribute} needs agents with the attribute {budget.attribute!r}"
    sleepers = list(filter(has_sleep_figures, specs))
    least = sum(spec.idle_watts for spec in specs) - sum(map(_saved_asleep, sleepers))
    lowest, highest = min(budget.values), milli(max(budget.values))
    if milli(lowest) < least:
        when = f" at {budget.times[budget.values.index(lowest)]:g} s" if len(budget.values) > 1 else ""
        draw = "draw" if sleepers else "idle draw"
        whose = f"the {draw} of {name_of(budget)}," if budget.rack else f"the cluster's {draw} of"
        asleep = " with all asleep that can sleep" if sleepers else ""
        return (
            f"a budget of {show_milli(milli(lowest))} W{when} is under {whose} {show_milli(least)} W{asleep}"
        )
    if sleepers and least + _saved_asleep(dearest := max(sleepers, key=_saved_asleep)) > highest:
        return (
            f"a budget of {show_milli(highest)} W for {name_of(budget)} can never pay for waking {dearest.name!r},"
            f" which takes {show_milli(least + _saved_asleep(dearest))} W"
        )
    return ""


def _saved_asleep(spec: AgentSpec) -> int:
    return spec.idle_watts - spec.sleep_watts
