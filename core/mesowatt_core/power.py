"""The power model: what an agent's tasks ask for, what they get, and how that slows them.

All power here is in milliwatts. docs/models/models.md gives the formulas.
"""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from mesowatt_core.cluster import AgentSpec, DevicePower
from mesowatt_core.jobs import Phase
from mesowatt_core.resources import NOTHING, Resources, minus, plus
from mesowatt_core.units import MILLI

DEEPEST_THROTTLE = 16  # supply never falls below one part in this many


class Load:
    """The tasks on one agent, summed the way that demand depends on them."""

    __slots__ = ("stated", "unstated")

    def __init__(self) -> None:
        self.stated = 0  # the watts of tasks that give their own
        self.unstated = NOTHING  # what the others hold: the agent's model says what that draws

    def add(self, watts: int | None, held: Resources) -> None:
        if watts is None:
            self.unstated = plus(self.unstated, held)
        else:
            self.stated += watts

    def remove(self, watts: int | None, held: Resources) -> None:
        if watts is None:
            self.unstated = minus(self.unstated, held)
        else:
            self.stated -= watts

    def demand(self, agent: AgentSpec) -> int:
        return self.stated if self.unstated is NOTHING else self.stated + demand_of(agent, self.unstated)

    def highest(self, agent: AgentSpec) -> int:
        """The most that it may demand with no more CPUs busy than it holds: a curve may fall towards its end."""
        demand, curve = self.demand(agent), agent.power_curve
        if not (curve and self.unstated.cpus):
            return demand
        passed = curve[: self.unstated.cpus * (len(curve) - 1) // agent.cpus + 1]
        return max(demand, self.stated + max(passed) - curve[0])


def demand_of(agent: AgentSpec, held: Resources) -> int:
    """The draw above idle of tasks that hold this much and give no watts of their own."""
    if agent.device_power:
        return _device_demand(agent, agent.device_power, held)
    if not held.cpus:
        return 0
    if agent.power_curve:
        return _curve_demand(agent.power_curve, held.cpus, agent.cpus)
    return (agent.watts or 0) * held.cpus // agent.cpus


def mean_demand(agent: AgentSpec, held: Resources, phases: Sequence[Phase]) -> float:
    """Over a task's work. Curves and sockets do not add up by task, so busy CPUs count as on a straight line."""
    per_gpu = table.gpu_max_watts - table.gpu_idle_watts if (table := agent.device_power) else 0
    for_gpus = sum(held.gpus) * per_gpu / MILLI
    for_cpus = ((agent.watts or 0) - agent.gpus * per_gpu) * held.cpus / agent.cpus if held.cpus else 0
    used = 0.0
    for phase in phases:
        use = 1.0 if phase.cpu_use is None else phase.cpu_use
        used += phase.duration_us * (for_gpus + for_cpus * use if phase.watts is None else phase.watts)
    return used and used / sum([phase.duration_us for phase in phases])


def supplied(demand: int, limit: int) -> int:
    """Demand x supply: the part of the demand that is drawn."""
    return demand if demand <= limit else max(limit, least_supplied(demand))


def least_supplied(demand: int) -> int:
    return -(-demand // DEEPEST_THROTTLE)


def supply(demand: float, limit: float) -> float:
    return 1.0 if demand <= max(limit, 0) else max(limit / demand, 1 / DEEPEST_THROTTLE)


def burst_supply(demand: float, limit: float, watts: float) -> float:
    """The supply during a burst, which would take all of the agent's `watts`."""
    return supply(max(demand, watts), limit)


def speed(
    supply: float, exponent: float, contention: float, others_share: float, burst: float | None = None
) -> float:
    """A task's speed, given the share of the agent's CPUs that other tasks hold. Arrays work too.

    With `burst`, only that share of the run time is slowed, and `supply` is that of `burst_supply`.
    """
    powered: float = supply ** (1 / exponent)
    if burst is not None:
        powered = 1 / (1 - burst + burst / powered)
    return powered / (1 + contention * others_share)


def mean_contention(
    by_kind: Mapping[str, float], otherwise: float, beside: Sequence[tuple[str, int]]
) -> float:
    """A task's contention among neighbours of these kinds, each weighted by the CPUs that it holds."""
    weighted = sum(by_kind.get(kind, otherwise) * cpus for kind, cpus in beside)
    return weighted and weighted / sum(cpus for _, cpus in beside)


def with_range(agent: AgentSpec) -> AgentSpec:
    """The agent with the `idle_watts` and `watts` that its curve or device table implies."""
    if agent.power_curve:
        idle, peak = agent.power_curve[0], max(agent.power_curve)
    elif table := agent.device_power:
        sockets = _sockets_for(_cores(agent, table), table)
        idle = sockets * table.socket_idle_watts + agent.gpus * table.gpu_idle_watts
        peak = sockets * table.socket_max_watts + agent.gpus * table.gpu_max_watts
    else:
        return agent
    return replace(agent, idle_watts=idle, watts=peak - idle)


def _curve_demand(curve: tuple[int, ...], cpus: int, all_cpus: int) -> int:
    point, rest = divmod(cpus * (len(curve) - 1), all_cpus)
    between = (curve[point + 1] - curve[point]) * rest // all_cpus if rest else 0
    return curve[point] + between - curve[0]


def _device_demand(agent: AgentSpec, table: DevicePower, held: Resources) -> int:
    free_cores = (agent.cpus - held.cpus) // (table.threads_per_core * MILLI)
    sockets = _sockets_for(_cores(agent, table) - free_cores, table) if held.cpus else 0
    devices = len(held.gpus) - held.gpus.count(0)
    return sockets * (table.socket_max_watts - table.socket_idle_watts) + devices * (
        table.gpu_max_watts - table.gpu_idle_watts
    )


def _cores(agent: AgentSpec, table: DevicePower) -> int:
    return -(-agent.cpus // (table.threads_per_core * MILLI))


def _sockets_for(cores: int, table: DevicePower) -> int:
    return -(-cores // table.cores_per_socket)
