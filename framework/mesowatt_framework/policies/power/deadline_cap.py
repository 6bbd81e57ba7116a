from mesowatt_core.errors import InputError
from mesowatt_core.jobs import JobSpec
from mesowatt_framework.api.policy import Policy
from mesowatt_framework.api.registry import register
from mesowatt_framework.api.view import View
from mesowatt_framework.policies.power.model import PowerModel
from mesowatt_framework.policies.power.timetable import Timetable
from mesowatt_framework.state.host import Host


@register("deadline-cap")
class DeadlineCap(Policy):
    """Runs each job as slowly as the deadlines allow, where that saves energy."""

    spare: float = 0.25  # once an arrival has waited, it races unless this share of agents is idle
    notice: float = 0  # seconds before its arrival from which a job is known, for bounds
    margin: float = 0.0
    depth: int = 100
    whole_pool = watches = True

    def prepare(self, view: View) -> None:
        if len(view.pool) and all(host.spec.watts is None for host in view.pool):
            raise InputError("no agent can be capped: give the cluster's agents watts and idle_watts")
        if not 0 <= self.spare <= 1:
            raise InputError(f"spare must be a share from 0 to 1, not {self.spare:g}")
        self.crowded = False
        self.table = Timetable(view, margin=self.margin, depth=self.depth, notice_us=self.notice * 1e6)

    def schedule(self, view: View) -> None:
        self.table.plan()
        self.table.launch()
        now_us, waiting, open_until_us = view.now_us, self.table.waiting(), self.table.last_arrival_us()
        # The plan is for full speed. If all of it is slowed alike, the waiting jobs are in time down to this speed.
        pace = max(
            (self.speed_for(job, end_us - now_us, now_us) if end_us else 1 for job, end_us in waiting),
            default=0,
        )
        self.crowded |= any(entry.pending and entry.job.submit_us for entry in view.arrived)
        tight = self.crowded and sum(not host.jobs for host in view.pool) < self.spare * len(view.pool)
        if (view.queue or tight) and now_us < open_until_us:
            pace = 1  # the slack may be needed for jobs that are still to come
        left = {host: max(job.remaining_us for job in host.jobs.values()) for host in view.pool if host.jobs}
        on_for_us = max(open_until_us - now_us, *left.values(), 1)
        resting = sum(map(resting_watts, view.pool)) / max(sum(left.values()), 1)
        for host in view.pool:
            if host.spec.watts is not None and not (model := PowerModel(host)).shared:
                share = resting * left.get(host, 0)
                view.set_cap(host, self.cap(view, host, model, pace, on_for_us, share) if host.jobs else 1)

    def speed_for(self, job: JobSpec, work_us: float, start_us: int) -> float:
        due_us = self.table.due_us(job)
        return 1 if due_us is None else min(1, work_us / max(due_us - start_us - 1000, 1))

    def cap(
        self, view: View, host: Host, model: PowerModel, pace: float, on_for_us: int, share: float
    ) -> float:
        """Time costs what the host would save by sleeping and, if the run gets longer, a share of all resting watts."""
        last = max(host.jobs.values(), key=lambda job: job.remaining_us)
        fixed = host.spec.idle_watts - resting_watts(host)
        in_time = model.cap_for(last, last.remaining_us / on_for_us)
        cap = max(model.cheapest_cap(last, fixed), min(in_time, model.cheapest_cap(last, fixed + share)))
        for job in host.jobs.values():
            start_us = max(view.now_us, *(each.ready_us for each, _ in job.parts.values()))
            speed = max(pace, self.speed_for(job.entry.job, job.remaining_us * (1 + self.margin), start_us))
            cap = max(cap, model.cap_for(job, speed) if speed < self.table.sure_speed(job) else 1)
        capped, racing = ((fixed + model.watts(each)) / model.speed(last, each) for each in (cap, 1))
        return cap if capped < racing else 1


def resting_watts(host: Host) -> int:
    return host.spec.idle_watts if host.spec.sleep_after_us is None else host.spec.sleep_watts
