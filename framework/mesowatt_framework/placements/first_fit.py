"""The placement that a bare queue gets."""

from mesowatt_core.jobs import JobSpec
from mesowatt_framework.policy import Placement
from mesowatt_framework.pool import Slot, fill
from mesowatt_framework.registry import register
from mesowatt_framework.view import View


@register("first-fit")
class FirstFit(Placement):
    """The first agents with room, in the cluster's order."""

    def place(self, job: JobSpec, view: View) -> list[Slot] | None:
        if job.cpus * job.units > view.pool.free_cpus:
            return None
        return fill(job, view.pool.candidates(job))
