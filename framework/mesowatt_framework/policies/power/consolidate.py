from collections import deque
from collections.abc import Iterable
from statistics import median

from mesowatt_core.errors import InputError
from mesowatt_core.jobs import JobSpec
from mesowatt_framework.api.policy import Placement, Policy
from mesowatt_framework.api.registry import register
from mesowatt_framework.api.view import View
from mesowatt_framework.policies.power.model import PowerModel
from mesowatt_framework.state.host import Host


@register("awake-first")
class AwakeFirst(Placement):
    """The busy agents with the fewest CPUs left, then the idle ones, and sleepers last."""

    exhaustive = watches = True

    def rank(self, job: JobSpec, view: View) -> Iterable[Host]:
        def order(host: Host) -> tuple[int, ...]:
            return (host.asleep, max(host.ready_us, view.now_us), not host.jobs, host.free.cpus)

        return sorted(view.pool.candidates(job), key=order)


@register("consolidate")
class Consolidate(Policy):
    """Packs jobs, sends idle agents to sleep, and wakes them for the work that it expects within a wake time."""

    queue: str = "easy"
    spare: int = 0  # idle agents that stay awake in any case
    whole_pool = watches = True

    def prepare(self, view: View) -> None:
        if self.spare < 0:
            raise InputError(f"spare is a number of agents, 0 or more, not {self.spare}")
        if len(view.pool) and not any(PowerModel(host).can_sleep for host in view.pool):
            raise InputError("no agent can sleep: give the cluster's agents watts, sleep_watts and wake_time")
        name, _, options = self.queue.partition(":")
        name = name if "+" in name else f"{name}+awake-first"
        self.part = view.subview(lambda host: True, f"{name}:{options}")
        self.arrivals: deque[JobSpec] = deque()

    def schedule(self, view: View) -> None:
        for entry in view.queue:
            self.part.show(entry)
        self.part.schedule()
        self.arrivals += [entry.job for entry in view.arrived]
        idle = [
            h for h in view.pool if not h.jobs and (model := PowerModel(h)).can_sleep and not model.shared
        ]
        wake_us = max((host.spec.wake_time_us for host in idle), default=0)
        cpus = self.cpus_needed(view, wake_us, idle) if wake_us else 0
        for number, host in enumerate(sorted(idle, key=lambda host: (host.asleep, host.ready_us))):
            if host.spec.wake_time_us and (cpus > 0 or number < self.spare):
                view.wake(host)
                cpus -= host.total.cpus
            elif host.asleep or host.is_ready(view.now_us):
                view.sleep(host)

    def cpus_needed(self, view: View, wake_us: int, idle: list[Host]) -> float:
        """Of idle agents, one wake time from now."""
        now_us, asked = view.now_us, [0, 0, 0]
        while self.arrivals and self.arrivals[0].submit_us <= now_us - len(asked) * wake_us:
            self.arrivals.popleft()
        for job in self.arrivals:  # the median of three wake times is not fooled by one burst
            asked[min((now_us - job.submit_us) // wake_us, 2)] += job.cpus * job.units * job.count
        free = sum(host.free.cpus for host in view.pool) - sum(host.free.cpus for host in idle)
        checks_us = [now_us + wake_us] if median(asked) else []
        for running in view.running.values():
            job = running.entry.job
            end_us = running.launched_us + (job.estimate_us or job.duration_us or 0)
            if end_us - wake_us <= now_us:
                free += job.cpus * job.units
            elif view.queue:
                checks_us.append(end_us - wake_us)
        if checks_us:
            view.wake_at(min(checks_us))
        head = next((entry.job.cpus * entry.job.units for entry in view.queue), 0)
        if head > free + sum(host.total.cpus for host in idle):
            return 0  # it cannot start that soon
        return head + median(asked) - free
